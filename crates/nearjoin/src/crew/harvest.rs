//! Gathers the pieces of a range task within its room, and makes them its slice.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::pieces::{Merged, Piece, Sorter};
use crate::context::Context;
use crate::host::lock;
use crate::monitor::Progress;
use crate::prepare::Problem;
use crate::schedule::{Goal, Keep, Slice, Task};
use crate::{Error, Result};

/// The bytes that a task's pieces may still take.
pub struct Room(AtomicU64);

pub struct Harvest<'r> {
    room: &'r Room,
    pieces: Mutex<Vec<Piece>>,
    /// The pairs matter only for a total.
    pairs: AtomicU64,
    records: AtomicU64,
}

impl Room {
    pub fn new(problem: &Problem<'_>, task: &Task, context: Context<'_>) -> Self {
        let batch = context.tune.batch.map_or(u64::MAX, |batch| batch.saturating_mul(64));
        let bytes = crate::cpu::room_bytes(problem, task.spare_bytes, context).min(batch);
        Self(if task.rows.len() == 1 { u64::MAX } else { bytes }.into())
    }

    /// The share of its room that a task is expected to fill, if it takes so many bytes for each row besides.
    pub fn load(problem: &Problem<'_>, task: &Task, each_row: f64, context: Context<'_>) -> f64 {
        let rows = task.rows.len() as f64;
        let (pairs, bytes) = match (problem.wanted, task.goal) {
            (Some(wanted), _) => (rows * wanted.k as f64, 0.0),
            (_, Goal::Total) => (0.0, 0.0),
            (_, Goal::Counts) => (0.0, 8.0 * rows + 16.0 * task.expected_pairs().min(8.0 * rows)),
            // A piece keeps the room of the pairs that it drops, and a row has a run for each block that it meets.
            _ => {
                let stored = if task.mirrored { task.expected_pairs() } else { task.expected.matches };
                (
                    task.expected_pairs(),
                    8.0 * rows + 4.5 * stored + 16.0 * task.expected_pairs().min(8.0 * rows),
                )
            }
        };
        let load =
            (bytes + rows * each_row) / crate::cpu::room_bytes(problem, task.spare_bytes, context) as f64;
        context.tune.batch.map_or(load, |batch| load.max(pairs / batch as f64))
    }

    /// Whether an error says that it was too small.
    pub fn overflowed(error: &Error) -> bool {
        matches!(error, Error::ResultTooLarge { .. })
    }
}

impl<'r> Harvest<'r> {
    pub fn new(room: &'r Room) -> Self {
        Self { room, pieces: Mutex::default(), pairs: 0.into(), records: 0.into() }
    }

    pub fn count(&self, pairs: u64, records: u64) {
        self.pairs.fetch_add(pairs, Relaxed);
        self.records.fetch_add(records, Relaxed);
    }

    pub fn store(&self, piece: Piece) -> Result<()> {
        let bytes = piece.bytes();
        let full = Error::ResultTooLarge { pairs: 0, bytes, available: 0 };
        self.room.0.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes)).map_err(|_| full)?;
        lock(&self.pieces).extend(Some(piece).filter(|piece| !piece.is_empty()));
        Ok(())
    }

    /// Takes a slice of a small join.
    pub fn take(&self, slice: &Slice<'_>, sorter: Sorter<'_>, progress: Progress<'_>) -> Result<()> {
        let times = 1 + u64::from(sorter.both_ways);
        let is_total = slice.offsets.is_empty() && sorter.keep == Keep::Others;
        let own = slice
            .span
            .clone()
            .filter(|_| is_total)
            .filter(|&place| sorter.meets_itself(place as usize))
            .count();
        self.count(times * slice.pairs - own as u64, times * slice.records);
        sorter.take(slice, progress, |piece| self.store(piece))
    }

    /// Moves all that another has into this one.
    pub fn absorb(&self, other: Harvest<'_>) {
        self.count(other.pairs.load(Relaxed), other.records.load(Relaxed));
        lock(&self.pieces).append(&mut lock(&other.pieces));
    }

    pub fn into_slice<'a>(self, task: &Task, problem: Problem<'a>, context: Context<'a>) -> Slice<'a> {
        let (span, pairs, records) = (task.rows.span(), self.pairs.load(Relaxed), self.records.load(Relaxed));
        if task.goal == Goal::Total {
            return Slice { span, pairs, records, offsets: Vec::new(), lists: None };
        }
        let (pieces, sorted) = (std::mem::take(&mut *lock(&self.pieces)), task.goal == Goal::SortedLists);
        let merged = Merged { pieces, first_row: span.start, sorted, problem, context };
        let offsets = context.stage("merge", || merged.offsets(span.len()));
        let lists = (task.goal != Goal::Counts).then(|| Box::new(merged) as _);
        Slice { pairs: offsets[span.len()], span, records, offsets, lists }
    }
}

/// What a failed unit found is dropped, which frees its room.
impl Drop for Harvest<'_> {
    fn drop(&mut self) {
        self.room.0.fetch_add(lock(&self.pieces).iter().map(Piece::bytes).sum(), Relaxed);
    }
}
