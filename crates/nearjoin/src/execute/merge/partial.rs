//! Gathers the pieces of a range task within its room, and makes them its slice.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::pieces::{Merged, Piece, Renumbering};
use super::{Merge, SmallJoin};
use crate::backend::{Output, Slice, Stop, Task};
use crate::data::Pairing;
use crate::execute::scheduler::Scheduler;
use crate::runtime::{Context, Result, lock};
use crate::space::Problem;

/// The bytes that a task's pieces may still take.
pub struct Room(AtomicU64);

pub struct PartialLists<'r> {
    task: &'r Task,
    room: &'r Room,
    pieces: Mutex<Vec<Piece>>,
    /// The pairs matter only for a total.
    pairs: AtomicU64,
    records: AtomicU64,
}

impl Room {
    pub fn new(problem: &Problem<'_>, task: &Task, context: Context<'_>) -> Self {
        let batch = context.tune.batch.map_or(u64::MAX, |batch| batch.saturating_mul(64));
        let bytes = task.host_room(problem.left, context.budget).min(batch);
        Self(if task.rows.len() == 1 { u64::MAX } else { bytes }.into())
    }

    /// The share of its room that a task is expected to fill, if it takes so many bytes for each row besides.
    pub fn load(problem: &Problem<'_>, task: &Task, each_row: f64, context: Context<'_>) -> f64 {
        let rows = task.rows.len() as f64;
        let (pairs, bytes) = match (problem.query.k, task.output) {
            (Some(k), _) => (rows * k as f64, 0.0),
            (_, Output::Total) => (0.0, 0.0),
            (_, Output::Counts) => (0.0, 8.0 * rows + 16.0 * task.expected_pairs().min(8.0 * rows)),
            // A piece keeps the room of the pairs that it drops, and a row has a run for each block that it meets.
            _ => {
                let stored = if task.mirrored { task.expected_pairs() } else { task.expected.matches };
                (
                    task.expected_pairs(),
                    8.0 * rows + 4.5 * stored + 16.0 * task.expected_pairs().min(8.0 * rows),
                )
            }
        };
        let load = (bytes + rows * each_row) / task.host_room(problem.left, context.budget) as f64;
        context.tune.batch.map_or(load, |batch| load.max(pairs / batch as f64))
    }
}

impl<'r> PartialLists<'r> {
    pub fn new(task: &'r Task, room: &'r Room) -> Self {
        Self { task, room, pieces: Mutex::default(), pairs: 0.into(), records: 0.into() }
    }

    fn count(&self, pairs: u64, records: u64) {
        self.pairs.fetch_add(pairs, Relaxed);
        self.records.fetch_add(records, Relaxed);
    }

    fn store(&self, piece: Piece) -> Result<(), Stop> {
        self.room
            .0
            .fetch_update(Relaxed, Relaxed, |room| room.checked_sub(piece.bytes()))
            .map_err(|_| Stop::Full)?;
        lock(&self.pieces).extend(Some(piece).filter(|piece| !piece.is_empty()));
        Ok(())
    }

    /// Moves all that another has into this one.
    pub fn append(&self, other: PartialLists<'_>) {
        self.count(other.pairs.load(Relaxed), other.records.load(Relaxed));
        lock(&self.pieces).append(&mut lock(&other.pieces));
    }

    pub fn into_slice<'a>(self, problem: Problem<'a>, context: Context<'a>) -> Slice<'a> {
        let task = self.task;
        let (span, pairs, records) = (task.rows.span(), self.pairs.load(Relaxed), self.records.load(Relaxed));
        if task.output == Output::Total {
            return Slice { span, pairs, records, offsets: Vec::new(), lists: None };
        }
        let (pieces, sorted) = (std::mem::take(&mut *lock(&self.pieces)), task.output == Output::SortedLists);
        let merged = Merged { pieces, first_row: span.start, sorted, problem, context };
        let offsets = context.stage("merge", || merged.offsets(span.len()));
        let lists = task.output.has_lists().then(|| Box::new(merged) as _);
        Slice { pairs: offsets[span.len()], span, records, offsets, lists }
    }
}

impl Merge for PartialLists<'_> {
    unsafe fn absorb(&self, join: SmallJoin<'_>, scheduler: Scheduler<'_>) -> Result<(), Stop> {
        let (problem, times) = (scheduler.problem, 1 + u64::from(join.both_ways));
        let task = Task {
            expected: join.expected,
            ..Task::new(problem.query, join.wanted.clone(), self.task.output)
        };
        // A self-join has applied the pairing itself.
        let pairing = if problem.is_self_join() { Pairing::All } else { self.task.pairing };
        scheduler.nested().start(task)?.finish(|slice, context| {
            let renumbering = Renumbering { join, pairing, context };
            let counted =
                join.wanted.within(if slice.offsets.is_empty() { slice.span.clone() } else { 0..0 });
            let own = counted.iter().filter(|&place| renumbering.counts_itself(place as usize)).count();
            self.count(times * slice.pairs - own as u64, times * slice.records);
            renumbering.take(&slice, |piece| self.store(piece))
        })
    }
}

/// What a failed unit found is dropped, which frees its room.
impl Drop for PartialLists<'_> {
    fn drop(&mut self) {
        self.room.0.fetch_add(lock(&self.pieces).iter().map(Piece::bytes).sum(), Relaxed);
    }
}
