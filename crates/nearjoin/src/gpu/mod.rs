//! The GPU worker.
//!
//! The inputs go to the card once, and are indexed there. For each task a filter kernel writes records; further
//! kernels settle the unsure pairs and build each row's list. The lists leave on a second stream, so that they
//! overlap with the next task.

mod filter;
mod layout;
mod lists;
mod programs;

use nearjoin_cuda::{Card, Kernel, Module, Stream};

use crate::Result;
use crate::host::Pool;
use crate::index::Grid;
use crate::monitor::Progress;
use crate::prepare::Problem;
use crate::schedule::{Goal, Slice, Task, Worker};
use crate::stats::Recorder;
use crate::tune::Tune;
use layout::{CardTable, Indexer, Layout, TableView};

/// What one task may hold on the card.
struct Room {
    records: usize,
    pairs: usize,
}

pub struct GpuWorker<'a> {
    problem: &'a Problem<'a>,
    tune: &'a Tune,
    pool: &'a Pool,
    recorder: &'a Recorder,
    /// Finds pairs.
    stream: Stream,
    /// Sends them to the host.
    drain: Stream,
    /// Reads progress while a kernel runs.
    watch: Stream,
    kernel: Kernel,
    lists: Module,
    indexer: Indexer,
    /// The left table, and the right one if it is another.
    tables: Vec<CardTable>,
    /// `Reference` in `reference.cuh`.
    reference: [TableView; 2],
    right: Layout,
    room: Room,
}

impl<'a> GpuWorker<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        grid: Grid,
        tune: &'a Tune,
        pool: &'a Pool,
        recorder: &'a Recorder,
    ) -> Result<Self> {
        let start = || -> nearjoin_cuda::Result<Self> {
            let card = recorder.time("start", || Card::open(0))?;
            recorder.choice("card", &card.info.name);
            let direct = programs::direct(problem.columns(), tune.shortc);
            let [direct, lists, ..] = recorder.time("compile", || {
                card.modules([
                    direct,
                    programs::lists(),
                    programs::layout(),
                    nearjoin_cuda::primitives_program(),
                ])
            })?;
            let stream = Stream::new(card)?;
            let sides = [&problem.left, problem.right()];
            let upload = sides[..if problem.is_self_join() { 1 } else { 2 }]
                .iter()
                .map(|table| CardTable::upload(&stream, table));
            let tables: Vec<_> = recorder.time("upload", || upload.collect::<nearjoin_cuda::Result<_>>())?;
            let right_table = &tables[tables.len() - 1];
            let indexer = Indexer::new(&stream, &problem.frame, grid)?;
            let right = recorder.time("index", || {
                indexer
                    .layout(&stream, right_table, &problem.right().usable)
                    .and_then(|right| stream.finish().map(|()| right))
            })?;
            // Records may take two fifths of the card, and each of two slices' lists one fifth.
            let fifth = stream.available_memory()? / 5;
            let room = match tune.batch {
                Some(batch) => Room {
                    records: (batch as usize).min(2 * fifth / filter::RECORD_BYTES),
                    pairs: batch as usize,
                },
                None => Room { records: 2 * fifth / filter::RECORD_BYTES, pairs: fifth / size_of::<u32>() },
            };
            Ok(Self {
                problem,
                tune,
                pool,
                recorder,
                stream,
                drain: Stream::new(card)?,
                watch: Stream::new(card)?,
                kernel: direct.kernel("direct")?,
                lists,
                indexer,
                reference: [tables[0].view, right_table.view],
                tables,
                right,
                room,
            })
        };
        Ok(pool.run(start)?)
    }

    fn attempt(&self, task: &Task, progress: Progress<'_>) -> nearjoin_cuda::Result<Option<Slice<'_>>> {
        let own;
        let left = if self.problem.is_self_join() && task.rows.len() == self.right.len() {
            &self.right
        } else {
            own = self
                .recorder
                .time("index", || self.indexer.layout(&self.stream, &self.tables[0], &task.rows))?;
            &own
        };
        let records = self.recorder.time("refine", || self.filter(task, left, progress))?;
        records.map(|records| self.finish(task, left, records)).transpose()
    }
}

impl Worker for GpuWorker<'_> {
    fn join(&self, task: &Task, progress: Progress<'_>) -> Result<Option<Slice<'_>>> {
        let outcome = self.pool.run(|| self.attempt(task, progress));
        progress.check()?;
        match outcome {
            Err(nearjoin_cuda::Error::OutOfMemory(_)) if task.rows.len() > 1 => Ok(None),
            outcome => Ok(outcome?),
        }
    }

    fn load(&self, task: &Task) -> f64 {
        let pairs = if task.goal == Goal::Counts { 0.0 } else { task.expected_pairs() };
        (self.expected_records(task) / self.room.records as f64).max(pairs / self.room.pairs as f64)
    }

    fn slice_load(&self) -> f64 {
        // Small enough that little waits for the first slice, and large enough to fill the card's cores.
        0.125
    }
}
