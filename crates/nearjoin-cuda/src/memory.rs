//! Memory on the card.
//!
//! Freeing card memory waits for every stream, so a dropped buffer goes to its stream's arena instead. Work on
//! that stream runs in order, which makes it safe to hand the block out again at once. The driver takes up to a millisecond
//! to allocate or free a block, so the card keeps a few [`Spares`] for later streams.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUresult};

use crate::error::check;
use crate::{Allowance, Card, Error, Result, lock};

#[derive(Clone, Copy)]
struct Block {
    address: u64,
    bytes: usize,
}

/// Takes the smallest block that has so many bytes, unless it has more than `most`.
fn take_fitting(blocks: &mut Vec<Block>, bytes: usize, most: usize) -> Option<Block> {
    let fitting = (0..blocks.len()).filter(|&i| (bytes..=most).contains(&blocks[i].bytes));
    let best = fitting.min_by_key(|&i| blocks[i].bytes)?;
    Some(blocks.remove(best))
}

/// Blocks that no stream uses, oldest first. They take at most a 64th of the card.
#[derive(Default)]
pub(crate) struct Spares(Mutex<Vec<Block>>);

impl Spares {
    const MOST_BLOCKS: usize = 256;

    pub fn bytes(&self) -> usize {
        lock(&self.0).iter().map(|block| block.bytes).sum()
    }

    /// Takes these blocks, and gives the oldest back to the driver until at most `room` bytes are left.
    fn trim(&self, card: &Card, blocks: Vec<Block>, room: usize) {
        let (small, mut freed): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|block| block.bytes <= room / 2);
        {
            let mut spares = lock(&self.0);
            spares.extend(small);
            let mut total = 0;
            let fits = |block: &&Block| {
                total += block.bytes;
                total <= room
            };
            let surplus = spares.len() - spares.iter().rev().take(Self::MOST_BLOCKS).take_while(fits).count();
            freed.extend(spares.drain(..surplus));
        }
        for block in freed {
            // SAFETY: no buffer refers to the block, and no work uses it.
            let _ = card.status(|| unsafe { sys::cuMemFree_v2(block.address) });
            *lock(&card.free) = None;
        }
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
            if card.finish().is_ok() && !self.allowance.is_limited() { card.info.memory / 64 } else { 0 };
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

impl<T> crate::Argument for Buffer<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.block.address)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        lock(&self.arena.idle).push(self.block);
    }
}
