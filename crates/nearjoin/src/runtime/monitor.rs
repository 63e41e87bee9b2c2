//! Progress and cancellation across threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::error::{Error, Result};

/// A handle on a running join. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    state: Arc<State>,
    /// If a call runs several joins in turn: how many there are before this one, and after it.
    others: [usize; 2],
}

#[derive(Debug, Default)]
struct State {
    cancelled: AtomicBool,
    /// The bits of an `f64` from 0 to 1, which order as the numbers do.
    fraction: AtomicU64,
}

impl Monitor {
    /// A monitor at no progress.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the join, and any later one with this monitor, end with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.state.cancelled.store(true, Relaxed);
    }

    /// The estimated share of the join that is done, from 0 to 1. It never falls during a join.
    pub fn fraction(&self) -> f64 {
        f64::from_bits(self.state.fraction.load(Relaxed))
    }

    /// The same monitor, for the join at this place among so many that share its scale.
    pub(crate) fn in_turn(&self, place: usize, count: usize) -> Self {
        Self { state: self.state.clone(), others: [place, count - place - 1] }
    }

    /// Starts over, for a new join.
    pub(crate) fn restart(&self) {
        if self.others[0] == 0 {
            self.state.fraction.store(0, Relaxed);
        }
    }

    /// The whole of a join's progress. `abandoned` stops that join alone.
    pub(crate) fn progress<'a>(&'a self, abandoned: &'a AtomicBool) -> Progress<'a> {
        let [before, after] = self.others.map(|joins| joins as f64);
        let [start, end] = [before, before + 1.0].map(|joins| joins / (before + 1.0 + after));
        Progress { state: &self.state, abandoned, start, length: end - start }
    }
}

/// The stretch of a monitor's scale that one stage fills.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    state: &'a State,
    abandoned: &'a AtomicBool,
    start: f64,
    length: f64,
}

impl Progress<'_> {
    /// The part of this stretch between two of its fractions.
    pub fn part(self, from: f64, to: f64) -> Self {
        Self { start: self.start + from * self.length, length: (to - from) * self.length, ..self }
    }

    /// The part of this stretch that has not been reached.
    pub fn rest(self) -> Self {
        let end = self.start + self.length;
        let start = f64::from_bits(self.state.fraction.load(Relaxed)).max(self.start).min(end);
        Self { start, length: end - start, ..self }
    }

    pub fn reach(self, fraction: f64) {
        let whole = (self.start + fraction.min(1.0) * self.length).clamp(0.0, 1.0);
        self.state.fraction.fetch_max(whole.to_bits(), Relaxed);
    }

    /// Stops the rest of this join, because one part of it has failed.
    pub fn abandon(self) {
        self.abandoned.store(true, Relaxed);
    }

    pub fn cancelled(self) -> bool {
        self.state.cancelled.load(Relaxed) || self.abandoned.load(Relaxed)
    }

    pub fn check(self) -> Result<()> {
        if self.cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
