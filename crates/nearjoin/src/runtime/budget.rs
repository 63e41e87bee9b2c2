//! The host memory that one call may use. What is large is reserved here before it is allocated, and scratch space is
//! sized by what is left.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::error::{Error, Result};
use super::limits;
use super::text::rounded;

/// Clones are the same budget.
#[derive(Clone)]
pub struct Budget(Arc<Account>);

struct Account {
    total: u64,
    held: AtomicU64,
}

impl Budget {
    /// The caller's own limit as far as `ulimit` allows it, or else most of what is free.
    pub fn new(limit: Option<u64>) -> Self {
        let total = limit.map_or_else(
            || limits::recently_available_memory() / 8 * 7,
            |limit| limit.min(limits::address_space()),
        );
        Self(Arc::new(Account { total: total.min(1 << 60), held: 0.into() }))
    }

    pub fn total(&self) -> u64 {
        self.0.total
    }

    /// What is not reserved, but never less than the eighth that is kept for scratch space.
    pub fn free(&self) -> u64 {
        self.reservable() + self.total() / 8
    }

    /// What could still be reserved.
    pub fn reservable(&self) -> u64 {
        (self.total() / 8 * 7).saturating_sub(self.0.held.load(Relaxed))
    }

    /// Refuses what cannot be done in parts, if it does not fit.
    pub fn require(&self, bytes: u64, what: &str) -> Result<()> {
        if bytes <= self.reservable() {
            return Ok(());
        }
        let [needed, total] = [bytes, self.total()].map(|bytes| rounded(bytes as f64));
        Err(Error::InvalidArgument(format!(
            "{what} would take {needed}B, too much of the {total}B of memory that the join may use; allow more memory, or give fewer rows"
        )))
    }

    /// The same, and reserves it.
    pub fn reserve(&self, bytes: u64, what: &str) -> Result<Hold> {
        self.require(bytes, what).map(|()| self.hold(bytes))
    }

    /// Reserves so many bytes. Whether they fit is for the caller to ask first.
    pub fn hold(&self, bytes: u64) -> Hold {
        let mut hold = Hold { budget: self.clone(), bytes: 0 };
        hold.raise(bytes);
        hold
    }
}

/// A reservation, which ends when this is dropped.
pub struct Hold {
    budget: Budget,
    bytes: u64,
}

impl Hold {
    /// The most that it could be raised to.
    pub fn most(&self) -> u64 {
        self.bytes + self.budget.reservable()
    }

    pub fn add(&mut self, bytes: u64) {
        self.raise(self.bytes + bytes);
    }

    /// Makes it at least so large.
    pub fn raise(&mut self, bytes: u64) {
        let more = bytes.min(self.budget.total()).saturating_sub(self.bytes);
        self.budget.0.held.fetch_add(more, Relaxed);
        self.bytes += more;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.budget.0.held.fetch_sub(self.bytes, Relaxed);
    }
}
