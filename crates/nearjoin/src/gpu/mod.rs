//! The GPU worker.
//!
//! The inputs go to the card once, and are indexed there. For each task a filter kernel writes records; further
//! kernels settle the unsure pairs and build each row's list. The lists leave on a second stream, so that they
//! overlap with the next task.

mod filter;
mod layout;
mod lists;
mod programs;
mod self_test;
mod tiling;

use nearjoin_cuda::{Card, Module, Stream};

use crate::Result;
use crate::host::Pool;
use crate::monitor::Progress;
use crate::plan::Method;
use crate::prepare::Problem;
use crate::schedule::{Goal, Slice, Task, Worker};
use crate::stats::Recorder;
use crate::tune::Tune;
use layout::{CardTable, Layout, TableView};
pub use tiling::DEEPEST_RESIDENT;
use tiling::Tiling;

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
    method: Method,
    /// If the kernel is `matrix`.
    tiling: Option<Tiling>,
    filter: Module,
    lists: Module,

    /// The left table, and the right one if it is another.
    tables: Vec<CardTable>,
    /// `Reference` in `reference.cuh`.
    reference: [TableView; 2],
    right: Layout,
    room: Room,
}

impl<'a> GpuWorker<'a> {
    /// Whether the card can run the matrix kernel over so many columns, and has passed its self-test.
    pub fn can_multiply(columns: usize, tune: &Tune, pool: &Pool, recorder: &Recorder) -> Result<bool> {
        let card = recorder.time("start", || Card::open(0))?;
        let Some(tiling) = Tiling::new(columns, &card.info, tune.wgmma) else { return Ok(false) };
        let passed =
            recorder.time("compile", || pool.run(|| self_test::passes(&Stream::new(card)?, tiling.wgmma)))?;
        if !passed {
            recorder.warn(
                "this GPU's tensor cores failed the self-test of the error bound, so they are not used"
                    .into(),
            );
        }
        Ok(passed)
    }

    pub fn new(
        problem: &'a Problem<'a>,
        method: Method,
        tune: &'a Tune,
        pool: &'a Pool,
        recorder: &'a Recorder,
    ) -> Result<Self> {
        let start = || -> nearjoin_cuda::Result<Self> {
            let card = recorder.time("start", || Card::open(0))?;
            recorder.choice("card", &card.info.name);
            let tiling = method
                .product
                .and_then(|product| Tiling::new(product.columns as usize, &card.info, tune.wgmma));
            let filter = match tiling {
                Some(tiling) => programs::matrix(&method.index, problem.columns(), tiling),
                None => {
                    programs::direct(&method.index, problem.columns(), problem.metric.norm(), tune.shortc)
                }
            };
            let (lists, primitives) =
                (programs::lists(problem.metric, tiling.is_some()), nearjoin_cuda::primitives_program());
            let all = [filter, lists, primitives, programs::layout(), programs::tree(), programs::encode()];
            let [filter, lists, ..] = recorder.time("compile", || card.modules(all))?;
            let stream = Stream::new(card)?;
            let sides = [&problem.left, problem.right()];
            let upload = sides[..if problem.is_self_join() { 1 } else { 2 }]
                .iter()
                .map(|table| CardTable::upload(&stream, table, &problem.frame));
            let tables: Vec<_> = recorder.time("upload", || upload.collect::<nearjoin_cuda::Result<_>>())?;
            let right_table = &tables[tables.len() - 1];

            let right = recorder.time("index", || {
                Layout::new(&stream, right_table, &problem.right().usable, &method, tiling)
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
                method,
                tiling,
                filter,
                lists,
                reference: [tables[0].view.table, right_table.view.table],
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
            own = self.recorder.time("index", || {
                Layout::new(&self.stream, &self.tables[0], &task.rows, &self.method, self.tiling)
            })?;
            &own
        };
        let records = self.recorder.time("refine", || self.filter(task, left, progress))?;
        records.map_or(Ok(None), |records| self.finish(task, left, records, progress))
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

    fn leaves_host_idle(&self) -> bool {
        true
    }
}
