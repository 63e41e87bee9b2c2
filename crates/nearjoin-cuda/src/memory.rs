//! Memory on the card, and the limits on it.
//!
//! Freeing card memory waits for every stream, so a dropped buffer goes to its stream's arena instead. Work on
//! that stream runs in order, which makes it safe to hand the block out again at once.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use cudarc::driver::sys::{self, CUresult};

use crate::card::{Block, take_fitting};
use crate::error::check;
use crate::{Argument, Card, Error, Result, lock};

/// A limit that the streams made from it share. Clones are the same allowance.
#[derive(Clone)]
pub struct Allowance(Arc<Account>);

struct Account {
    card: &'static Card,
    limit: usize,
    copiers: usize,
    whole: Option<Allowance>,
    /// Idle blocks count as used.
    used: AtomicUsize,
    peak: AtomicUsize,
    arenas: Mutex<Vec<Weak<Arena>>>,
}

impl Allowance {
    /// At most `limit` bytes on the card. A transfer takes at most `copiers` host threads, each with 4 MiB of page-locked
    /// memory.
    pub fn new(card: &'static Card, limit: usize, copiers: usize) -> Self {
        Self::within(None, card, limit, copiers)
    }

    /// All that the card has.
    pub fn unlimited(card: &'static Card) -> Self {
        Self::new(card, usize::MAX, usize::MAX)
    }

    /// A further limit for some streams, whose memory counts here too.
    pub fn part(&self, limit: usize) -> Self {
        Self::within(Some(self.clone()), self.card(), limit, self.copiers())
    }

    fn within(whole: Option<Self>, card: &'static Card, limit: usize, copiers: usize) -> Self {
        let (used, peak) = (0.into(), 0.into());
        Self(Arc::new(Account { card, limit, copiers, whole, used, peak, arenas: Mutex::default() }))
    }

    /// The card that it is on.
    pub fn card(&self) -> &'static Card {
        self.0.card
    }

    /// The bytes that could still be allocated.
    pub fn available(&self) -> Result<usize> {
        let left = |account: &Account| account.limit.saturating_sub(account.used.load(Relaxed));
        let free = self.accounts().map(left).fold(self.card().free_memory()?, usize::min);
        Ok(free + self.arenas().iter().map(|arena| arena.idle_bytes()).sum::<usize>())
    }

    /// The most bytes that were allocated at once.
    pub fn peak(&self) -> usize {
        self.0.peak.load(Relaxed)
    }

    /// Gives the memory that its streams have finished with back to the card.
    pub fn release(&self) {
        self.arenas().iter().for_each(|arena| arena.release());
    }

    fn is_limited(&self) -> bool {
        self.accounts().any(|account| account.limit < usize::MAX)
    }

    pub(crate) fn copiers(&self) -> usize {
        self.0.copiers
    }

    fn enrol(&self, arena: &Arc<Arena>) {
        let mut arenas = lock(&self.0.arenas);
        arenas.retain(|arena| arena.strong_count() > 0);
        arenas.push(Arc::downgrade(arena));
    }

    /// Counts so many more bytes as used, unless that would pass a limit.
    fn charge(&self, bytes: usize) -> bool {
        let Account { limit, whole, used, peak, .. } = &*self.0;
        let raised = |used: usize| used.checked_add(bytes).filter(|total| total <= limit);
        let Ok(before) = used.fetch_update(Relaxed, Relaxed, raised) else { return false };
        if whole.as_ref().is_some_and(|whole| !whole.charge(bytes)) {
            used.fetch_sub(bytes, Relaxed);
            return false;
        }
        peak.fetch_max(before + bytes, Relaxed);
        true
    }

    fn refund(&self, bytes: usize) {
        self.accounts().for_each(|account| _ = account.used.fetch_sub(bytes, Relaxed));
    }

    fn accounts(&self) -> impl Iterator<Item = &Account> {
        std::iter::successors(Some(self), |part| part.0.whole.as_ref()).map(|allowance| &*allowance.0)
    }

    fn arenas(&self) -> Vec<Arc<Arena>> {
        lock(&self.0.arenas).iter().filter_map(Weak::upgrade).collect()
    }
}

/// The blocks that one stream has finished with. They return to the card when the arena is dropped.
pub(crate) struct Arena {
    pub allowance: Allowance,
    idle: Mutex<Vec<Block>>,
}

impl Arena {
    pub fn new(allowance: &Allowance) -> Arc<Self> {
        let arena = Arc::new(Self { allowance: allowance.clone(), idle: Mutex::default() });
        allowance.enrol(&arena);
        arena
    }

    pub fn allocate<T>(self: &Arc<Self>, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>()).max(1);
        let idle = take_fitting(&mut lock(&self.idle), bytes, bytes.saturating_mul(2));
        let block = idle.map_or_else(|| self.fresh(bytes), Ok)?;
        Ok(Buffer { block, len, arena: self.clone(), element: PhantomData })
    }

    fn fresh(&self, wanted: usize) -> Result<Block> {
        // Large requests that differ a little, as those of consecutive batches do, should share a block.
        let roomy = if wanted > 1 << 24 { wanted.saturating_add(wanted / 16) } else { wanted };
        let card = self.allowance.card();
        let most = if self.allowance.is_limited() { roomy } else { roomy.saturating_add(wanted / 8) };
        let spare = take_fitting(&mut lock(&card.spares.0), wanted, most);
        match spare {
            Some(block) if self.allowance.charge(block.bytes) => return Ok(block),
            Some(block) => lock(&card.spares.0).push(block),
            None => {}
        }
        for (attempt, bytes) in [roomy, wanted].into_iter().enumerate() {
            if attempt > 0 {
                self.allowance.release();
                card.spares.trim(card, Vec::new(), 0);
            }
            if !self.allowance.charge(bytes) {
                continue;
            }
            let mut address = 0;
            // SAFETY: the pointer is to a live local.
            let status = card.status(|| unsafe { sys::cuMemAlloc_v2(&mut address, bytes) });
            *lock(&card.free) = None;
            match status {
                CUresult::CUDA_SUCCESS => return Ok(Block { address, bytes }),
                status => {
                    self.allowance.refund(bytes);
                    if status != CUresult::CUDA_ERROR_OUT_OF_MEMORY {
                        check(status, "allocating")?;
                    }
                }
            }
        }
        Err(Error::OutOfMemory(wanted))
    }

    pub fn idle_bytes(&self) -> usize {
        lock(&self.idle).iter().map(|block| block.bytes).sum()
    }

    pub fn release(&self) {
        let (card, blocks) = (self.allowance.card(), std::mem::take(&mut *lock(&self.idle)));
        if blocks.is_empty() {
            return;
        }
        blocks.iter().for_each(|block| self.allowance.refund(block.bytes));
        // Any stream may still use them, even another library's if they held a result. A card that fails keeps none,
        // and neither does one whose use is limited.
        let room =
            if card.finish().is_ok() && !self.allowance.is_limited() { card.info.memory / 16 } else { 0 };
        card.spares.trim(card, blocks, room);
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.release();
    }
}

/// An array on the card. As a kernel argument it is a pointer.
///
/// Another stream than the one that made it may use it, if that work is finished before it is dropped.
pub struct Buffer<T> {
    block: Block,
    len: usize,
    arena: Arc<Arena>,
    element: PhantomData<T>,
}

impl<T> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The same with only the first `len` elements.
    pub fn truncated(mut self, len: usize) -> Self {
        self.len = self.len.min(len);
        self
    }

    /// The address of an element, or of the end.
    pub fn at(&self, index: usize) -> u64 {
        assert!(index <= self.len, "element {index} is outside a buffer of {}", self.len);
        self.block.address + (index * size_of::<T>()) as u64
    }
}

impl<T> Argument for Buffer<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.block.address)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        lock(&self.arena.idle).push(self.block);
    }
}
