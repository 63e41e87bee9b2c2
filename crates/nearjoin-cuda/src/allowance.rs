//! What some streams may take of a card and of the host.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use crate::memory::Arena;
use crate::{Card, Result, lock};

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

    pub(crate) fn is_limited(&self) -> bool {
        self.accounts().any(|account| account.limit < usize::MAX)
    }

    pub(crate) fn copiers(&self) -> usize {
        self.0.copiers
    }

    pub(crate) fn enrol(&self, arena: &Arc<Arena>) {
        let mut arenas = lock(&self.0.arenas);
        arenas.retain(|arena| arena.strong_count() > 0);
        arenas.push(Arc::downgrade(arena));
    }

    /// Counts so many more bytes as used, unless that would pass a limit.
    pub(crate) fn charge(&self, bytes: usize) -> bool {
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

    pub(crate) fn refund(&self, bytes: usize) {
        self.accounts().for_each(|account| _ = account.used.fetch_sub(bytes, Relaxed));
    }

    fn accounts(&self) -> impl Iterator<Item = &Account> {
        std::iter::successors(Some(self), |part| part.0.whole.as_ref()).map(|allowance| &*allowance.0)
    }

    fn arenas(&self) -> Vec<Arc<Arena>> {
        lock(&self.0.arenas).iter().filter_map(Weak::upgrade).collect()
    }
}
