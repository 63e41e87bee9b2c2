//! The GPU worker.
//!
//! The inputs go to the card once, and are indexed there. For each task a filter kernel writes records; further
//! kernels settle the unsure pairs and build each row's list. The lists leave on a second stream, so that they
//! overlap with the next task. `nearest.rs` has the search for the nearest rows.

mod clusters;
mod filter;
mod layout;
mod lists;
mod nearest;
pub mod programs;
mod self_test;
mod tiling;

use std::sync::{Arc, OnceLock};

use nearjoin_cuda::{Allowance, Module, Stream};

use crate::Result;
use crate::context::Context;
use crate::index::Structure;
use crate::monitor::Progress;
use crate::plan::Method;
use crate::prepare::{Problem, Table};
use crate::schedule::{Goal, Kept, Slice, Task, Worker};
use filter::Pass;
use layout::{CardTable, Layout};
pub use layout::{TableView, address};
pub use nearest::{LONGEST_SHARED_HEAP, MIRROR_SAMPLE, Nomination};
use programs::Source;
pub use tiling::DEEPEST_RESIDENT;
use tiling::Tiling;

/// What one task may hold on the card.
struct Room {
    records: usize,
    pairs: usize,
    /// For the left rows, in bytes.
    rows: usize,
}

/// The right rows on the card.
struct Indexed {
    table: Arc<CardTable>,
    layout: Layout,
    /// If the kernel is `matrix`.
    tiling: Option<Tiling>,
    /// The index of the method's fallback, once a row has needed it.
    fallback: OnceLock<Arc<Indexed>>,
}

/// Where workers run, one after another. Each reuses the memory that the last has finished with.
#[derive(Clone)]
pub struct Streams([Arc<Stream>; 3]);

impl Streams {
    pub fn new(allowance: &Allowance) -> Result<Self> {
        let stream = || Stream::new(allowance).map(Arc::new);
        Ok(Self([stream()?, stream()?, stream()?]))
    }
}

/// The bytes that indexing takes on the card for each row, beside its values.
pub fn row_bytes(columns: usize, method: &Method) -> usize {
    let (direct, sorting) = (4 * columns, if method.is_scan() { 24 } else { 48 });
    let working = method.product.map_or(direct, |product| Tiling::row_bytes(product.columns as usize));
    working + sorting + if method.fallback.is_some() { direct + 16 } else { 0 }
}

pub struct GpuWorker<'a> {
    problem: Problem<'a>,
    context: Context<'a>,
    method: Method,
    /// The filter kernel, or the tree search for the nearest rows.
    filter: Module,
    /// What turns its findings into lists.
    lists: Module,

    left: Arc<CardTable>,
    right: Arc<Indexed>,
    /// `Reference` in `reference.cuh`.
    reference: [TableView; 2],
    room: Room,

    // The streams are dropped last, so that they free every buffer which is not kept.
    /// Finds pairs.
    stream: Arc<Stream>,
    /// Sends them to the host.
    drain: Arc<Stream>,
    /// Reads progress while a kernel runs.
    watch: Arc<Stream>,
}

impl<'a> GpuWorker<'a> {
    /// Whether the card can run the matrix kernel over so many columns, and has passed its self-test.
    pub fn can_multiply(allowance: &Allowance, columns: usize, context: Context<'_>) -> Result<bool> {
        let card = allowance.card();
        let Some(tiling) = Tiling::new(columns, &card.info, context.tune.wgmma) else { return Ok(false) };
        let passed =
            context.recorder.time("compile", || self_test::passes(allowance, context.pool, tiling.wgmma))?;
        if !passed {
            let warning =
                "this GPU's tensor cores failed the self-test of the error bound, so they are not used";
            context.recorder.warn(warning.into());
        }
        Ok(passed)
    }

    pub fn new(
        problem: Problem<'a>,
        method: Method,
        kept: Option<&Kept>,
        streams: &Streams,
        context: Context<'a>,
    ) -> Result<Self> {
        let kept = kept.and_then(|kept| kept.clone().downcast().ok());
        Ok(context.pool.run(|| Self::start(problem, method, kept, None, streams.clone(), context))?)
    }

    /// Its index, for later joins against the same right rows.
    pub fn keep(&self) -> Kept {
        self.right.clone()
    }

    /// As many of a search kernel's `resident` blocks as may run.
    fn allowed(&self, resident: usize) -> usize {
        (resident as f64 * self.context.tune.gpu_share).ceil() as usize
    }

    /// `kept` and `tables` are what is on the card already.
    fn start(
        problem: Problem<'a>,
        method: Method,
        kept: Option<Arc<Indexed>>,
        tables: Option<[Arc<CardTable>; 2]>,
        Streams([stream, drain, watch]): Streams,
        context: Context<'a>,
    ) -> nearjoin_cuda::Result<Self> {
        let Context { tune, recorder, .. } = context;
        let card = stream.card();
        recorder.choice("card", &card.info.name);
        let tiling = match &kept {
            Some(kept) => kept.tiling,
            None => method
                .product
                .and_then(|product| Tiling::new(product.columns as usize, &card.info, tune.wgmma)),
        };
        let (geometry, columns, nearest) = (problem.geometry, problem.columns(), problem.wanted.is_some());
        let source = match method.index {
            Structure::Tree => Source::Tree,
            _ if nearest && method.is_scan() => Source::Rounds,
            _ => Source::Grid,
        };
        let filter = match tiling {
            Some(tiling) => programs::matrix(source, columns, tiling),
            None if nearest && source == Source::Tree => programs::walk(geometry, columns, tune.shortc),
            None => programs::direct(source, columns, geometry, tune.shortc),
        };
        let mut all = vec![filter, programs::lists(geometry, tiling.is_some(), nearest)];
        all.extend([
            nearjoin_cuda::primitives_program(),
            programs::layout(),
            programs::tree(),
            programs::encode(),
        ]);
        all.extend(nearest.then(|| programs::select(geometry)));
        let modules = recorder.time("compile", || card.modules(&all))?;

        let upload = |table: &Table<'_>| {
            recorder.time("upload", || CardTable::upload(&stream, table, &problem).map(Arc::new))
        };
        let [left, table] = match (tables, &kept) {
            (Some(tables), _) => tables,
            (None, Some(kept)) if problem.is_self_join() => [kept.table.clone(), kept.table.clone()],
            (None, Some(kept)) => [upload(problem.left)?, kept.table.clone()],
            (None, None) if problem.left.shares_values(problem.right) => {
                upload(problem.left).map(|both| [both.clone(), both])?
            }
            (None, None) => [upload(problem.left)?, upload(problem.right)?],
        };
        let index = || {
            let mut rows = layout::numbered(&stream, &problem.right.usable)?;
            if source == Source::Rounds {
                rows = layout::shuffled(&stream, &rows)?;
            }
            let layout = Layout::new(&stream, &table, rows, &method, tiling)?;
            stream.finish().map(|()| Arc::new(Indexed { table, layout, tiling, fallback: OnceLock::new() }))
        };
        let right = kept.map_or_else(|| recorder.time("index", index), Ok)?;
        // Records may take two fifths of the card, each of two slices' lists one fifth, and the left rows the last.
        let fifth = stream.allowance().available()? / 5;
        let mut room =
            Room { records: 2 * fifth / filter::RECORD_BYTES, pairs: fifth / size_of::<u32>(), rows: fifth };
        if let Some(batch) = tune.batch.filter(|_| !nearest) {
            room = Room { records: room.records.min(batch as usize), pairs: batch as usize, ..room };
        }
        Ok(Self {
            problem,
            context,
            stream,
            drain,
            watch,
            method,
            filter: modules[0],
            lists: modules[1],
            reference: [left.view.table, right.table.view.table],
            left,
            right,
            room,
        })
    }

    /// Lets `join` see a task's rows in index order.
    fn arranged<T>(
        &self,
        task: &Task,
        join: impl FnOnce(&Layout) -> nearjoin_cuda::Result<T>,
    ) -> nearjoin_cuda::Result<T> {
        if self.problem.is_self_join() && task.rows.len() == self.right.layout.len() {
            return join(&self.right.layout);
        }
        let rows = layout::numbered(&self.stream, &task.rows)?;
        join(&self.context.recorder.time("index", || self.lay_out(rows))?)
    }

    fn lay_out(&self, left_rows: nearjoin_cuda::Buffer<u32>) -> nearjoin_cuda::Result<Layout> {
        Layout::new(&self.stream, &self.left, left_rows, &self.method, self.right.tiling)
    }

    fn attempt(&self, task: &Task, progress: Progress<'_>) -> nearjoin_cuda::Result<Option<Slice<'_>>> {
        if let Some(wanted) = self.problem.wanted {
            return self.nearest(task, wanted, progress);
        }
        self.arranged(task, |left| {
            let pass = &Pass::whole(left, &self.right.layout);
            let records = self.context.recorder.time("refine", || self.filter(task, pass, progress))?;
            records.map_or(Ok(None), |records| self.finish(task, pass, records, progress))
        })
    }
}

impl Worker for GpuWorker<'_> {
    fn join(&self, task: &Task, progress: Progress<'_>) -> Result<Option<Slice<'_>>> {
        let outcome = self.context.pool.run(|| self.attempt(task, progress));
        progress.check()?;
        match outcome {
            Err(nearjoin_cuda::Error::OutOfMemory(_)) if task.rows.len() > 1 => Ok(None),
            outcome => Ok(outcome?),
        }
    }

    fn load(&self, task: &Task) -> f64 {
        let arranged = self.problem.is_self_join() && task.rows.len() == self.right.layout.len();
        let on_card = 32 + if arranged { 0 } else { row_bytes(self.problem.columns(), &self.method) };
        // The host gets an offset for each row.
        let each_row =
            (on_card as f64 / self.room.rows as f64).max(8.0 / (self.context.budget.free() / 4) as f64);
        let rows = task.rows.len() as f64 * each_row;
        if let Some(wanted) = self.problem.wanted {
            return self.nearest_load(task, wanted).max(rows);
        }
        let pairs = if task.goal == Goal::Counts { 0.0 } else { task.expected_pairs() };
        (self.expected_records(task) / self.room.records as f64).max(pairs / self.room.pairs as f64).max(rows)
    }

    fn slice_load(&self) -> f64 {
        // Small enough that little waits for the first slice, and large enough to fill the card's cores.
        0.125
    }

    fn leaves_host_idle(&self) -> bool {
        true
    }
}
