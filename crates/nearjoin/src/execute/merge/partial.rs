//! Gathers the pieces of a task within its room, and makes them its slices.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::pieces::{Fetched, Merged, Piece, Renumbering, Run};
use super::spilled::{Pieces, WrittenPiece};
use super::{Merge, Remainder, SmallJoin};
use crate::backend::{Output, Size, Slice, Slices, Stop, Task};
use crate::data::{Pairing, Rows};
use crate::execute::scheduler::Scheduler;
use crate::runtime::{Context, Result, SpillFile, lock};
use crate::space::Problem;

/// The matches that a task which spills should have, for each row of the two sides. With so many, indexing those again for the
/// next task costs little beside them. It keeps the file in proportion to the input, whatever the size of the result.
const SPILLED_MATCHES: f64 = 32.0;

/// The bytes that a task's pieces may still take, in memory and in its file.
pub struct Room {
    held: AtomicU64,
    written: AtomicU64,
    file: Arc<SpillFile>,
}

pub struct PartialLists<'r> {
    task: &'r Task,
    room: &'r Room,
    pieces: Mutex<Vec<Piece>>,
    written: Mutex<Vec<WrittenPiece>>,
    /// The pairs are exact only for a total.
    pairs: AtomicU64,
    records: AtomicU64,
}

impl Room {
    pub fn new(problem: &Problem<'_>, task: &Task, context: Context<'_>) -> Self {
        let batch = context.tune.batch.map_or(u64::MAX, |batch| batch.saturating_mul(64));
        let bytes = task.host_room(problem.left, context.budget).min(batch);
        let held = if task.rows.len() == 1 { u64::MAX } else { bytes };
        Self { held: held.into(), written: 0.into(), file: Arc::default() }
    }

    /// With a file for what does not fit. A result that is collected in memory may be held about twice, if there is room.
    pub fn spilling(problem: &Problem<'_>, task: &Task, context: Context<'_>) -> Self {
        let roomy = &Task {
            spare_bytes: task.spare_bytes.saturating_mul(4),
            rows: Rows::Span(0..task.rows.len() as u32),
            ..*task
        };
        Self {
            written: (16 * Self::spilled_matches(problem) as u64).into(),
            ..Self::new(problem, roomy, context)
        }
    }

    fn spilled_matches(problem: &Problem<'_>) -> f64 {
        SPILLED_MATCHES * (problem.left.usable.len() + problem.right.usable.len()) as f64
    }

    /// The share of that file which a task is expected to fill.
    pub fn spilling_load(problem: &Problem<'_>, task: &Task) -> f64 {
        let listed = if task.output.has_lists() { task.expected_pairs() } else { 0.0 };
        problem.query.k.map_or(listed, |k| (k * task.rows.len()) as f64) / Self::spilled_matches(problem)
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
        Self {
            task,
            room,
            pieces: Mutex::default(),
            written: Mutex::default(),
            pairs: 0.into(),
            records: 0.into(),
        }
    }

    fn count(&self, pairs: u64, records: u64) {
        self.pairs.fetch_add(pairs, Relaxed);
        self.records.fetch_add(records, Relaxed);
    }

    /// What a task for a total has found.
    pub fn size(&self) -> Size {
        Size { matches: self.pairs.load(Relaxed) as f64, records: self.records.load(Relaxed) as f64 }
    }

    fn store(&self, piece: Piece, context: Context<'_>) -> Result<(), Stop> {
        let takes = |room: &AtomicU64| {
            room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(piece.bytes())).is_ok()
        };
        if takes(&self.room.held) {
            lock(&self.pieces).extend(Some(piece).filter(|piece| !piece.is_empty()));
        } else if takes(&self.room.written) {
            let written =
                context.recorder.time("spill", || WrittenPiece::write(&piece, &self.room.file, context))?;
            lock(&self.written).push(written);
        } else {
            return Err(Stop::Full);
        }
        Ok(())
    }

    /// Takes the whole list of each of some rows, which `list` gives for its place among them.
    pub fn take_lists<'l>(
        &self,
        rows: &Rows,
        list: impl Fn(usize) -> &'l [u32],
        context: Context<'_>,
    ) -> Result<(), Stop> {
        let mut piece = Piece::default();
        for (place, row) in rows.iter().enumerate() {
            let list = list(place);
            piece.runs.extend((!list.is_empty()).then_some(Run {
                row,
                len: list.len() as u32,
                start: piece.right.len(),
            }));
            piece.right.extend_from_slice(list);
            if place + 1 == rows.len() || piece.bytes() > context.budget.free() / 64 {
                self.count(piece.right.len() as u64, 0);
                piece.right.shrink_to_fit();
                self.store(std::mem::take(&mut piece), context)?;
            }
        }
        Ok(())
    }

    /// Moves all that another has into this one.
    pub fn append(&self, other: PartialLists<'_>) {
        self.count(other.pairs.load(Relaxed), other.records.load(Relaxed));
        lock(&self.pieces).append(&mut lock(&other.pieces));
        lock(&self.written).append(&mut lock(&other.written));
    }

    pub fn into_slice<'a>(self, problem: Problem<'a>, context: Context<'a>) -> Slice<'a> {
        let task = self.task;
        let (span, pairs, records) = (task.rows.span(), self.pairs.load(Relaxed), self.records.load(Relaxed));
        if task.output == Output::Total {
            return Slice { span, pairs, records, offsets: Vec::new(), lists: None };
        }
        let merged = Merged {
            pieces: self.held(),
            first_row: span.start,
            sorted: task.output == Output::SortedLists,
            problem,
            context,
        };
        Slice { records, ..merged.into_slice(span.len(), task.output) }
    }

    /// The same in as many slices as memory requires, for a task that is not a total.
    pub fn into_slices<'a>(self, problem: Problem<'a>, context: Context<'a>) -> Slices<'a> {
        let (written, file) = (std::mem::take(&mut *lock(&self.written)), self.room.file.clone());
        let pieces = Pieces { held: self.held(), written, file, output: self.task.output, problem, context };
        let each = pieces.spans(self.task.rows.span()).into_iter().map(move |rows| pieces.slice(rows));
        Slices { pairs: self.pairs.load(Relaxed), each: Box::new(each) }
    }

    fn held(&self) -> Vec<Arc<Piece>> {
        lock(&self.pieces).drain(..).map(Arc::new).collect()
    }
}

impl Merge for PartialLists<'_> {
    unsafe fn absorb(&self, join: SmallJoin<'_>, scheduler: Scheduler<'_>) -> Result<Remainder<'_>, Stop> {
        let (problem, times) = (scheduler.problem, 1 + u64::from(join.both_ways));
        let task = Task {
            expected: join.expected,
            ..Task::new(problem.query, join.wanted.clone(), self.task.output)
        };
        // A self-join has applied the pairing itself.
        let pairing = if problem.is_self_join() { Pairing::All } else { self.task.pairing };
        let mut last = None;
        scheduler.nested().start(task)?.finish(|slice, context| {
            let renumbering = Renumbering { join, pairing, problem, context };
            // Two sides that both get their pairs have no row in common.
            let is_total = slice.offsets.is_empty() && !join.both_ways;
            let counted = join.wanted.within(if is_total { slice.span.clone() } else { 0..0 });
            let own = counted.iter().filter(|&place| renumbering.counts_itself(place as usize)).count();
            self.count(times * slice.pairs - own as u64, times * slice.records);
            renumbering.take(&slice, &mut last, &|piece| self.store(piece, context))
        })?;
        Ok(Box::new(move |join, context| {
            Fetched::store(last, join, pairing, context, &|piece| self.store(piece, context))
        }))
    }
}

/// What a failed unit found is dropped, which frees its room.
impl Drop for PartialLists<'_> {
    fn drop(&mut self) {
        self.room.held.fetch_add(lock(&self.pieces).iter().map(Piece::bytes).sum(), Relaxed);
    }
}
