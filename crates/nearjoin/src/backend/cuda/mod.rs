//! An NVIDIA GPU.
//!
//! The inputs go to the card once, and are indexed there. For each task a filter kernel writes records; further
//! kernels settle the unsure pairs and build each row's list. The lists leave on a second stream, so that they
//! overlap with the next task. `nearest.rs` has the search for the nearest rows.

mod ahead;
mod bins;
mod card;
mod components;
mod conditions;
mod filter;
mod hashed;
mod hierarchy;
mod layout;
mod lists;
mod nearest;
pub mod programs;
mod rates;
mod scores;
mod self_test;
mod spanning;
mod table;
mod tiling;

use std::sync::{Arc, Mutex, OnceLock};

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Allowance, Buffer, Module, Stream};

use super::quota::Quota;
use super::slice::{Lists, Slice};
use super::worker::{Connected, Output, Stop, Task, Worker};
use crate::data::{Rows, Table, Target};
use crate::index::{Method, Structure};
use crate::runtime::{Context, Error, Progress, Result};
use crate::space::{BinTotals, Bins, Problem, Product};
use ahead::SentAhead;
pub use card::Accelerator;
pub use components::DeviceComponents;
use conditions::{Conditions, ConditionsView};
use filter::Pass;
use hashed::Hashed;
use layout::Layout;
pub use lists::DeviceLists;
use programs::{Extra, Source};
pub use spanning::DeviceEdges;
use table::CardTable;
pub use table::{TableView, address};
use tiling::{Tiling, Width};

/// What one task may hold on the card.
struct Room {
    records: usize,
    pairs: usize,
    /// For the left rows, and for what a step needs on the way, in bytes.
    rows: usize,
    scratch: usize,
}

/// Why a step of a task did not finish.
enum Halt {
    /// It needs more room than the card has, or the join was cancelled.
    Full,
    Overrun,
    Failed(nearjoin_cuda::Error),
}

impl From<nearjoin_cuda::Error> for Halt {
    fn from(error: nearjoin_cuda::Error) -> Self {
        Self::Failed(error)
    }
}

/// The right rows on the card.
struct Indexed {
    table: Arc<CardTable>,
    layout: Layout,
    /// If the kernel is `matrix`.
    tiling: Option<Tiling>,
    /// The index of the method's fallback, once a row has needed it.
    fallback: OnceLock<Arc<Indexed>>,
    /// What its rows are [renumbered](Lists::renumber) to.
    numbers: Mutex<Option<Buffer<u32>>>,
}

/// `Reference` in `reference.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ReferenceView {
    tables: [TableView; 2],
    conditions: ConditionsView,
}

/// What a new worker finds on the card.
#[derive(Default)]
struct Given {
    index: Option<Arc<Indexed>>,
    tables: Option<[Arc<CardTable>; 2]>,
    ahead: Option<Arc<SentAhead>>,
    /// In place of the problem's.
    conditions: Option<Conditions>,
}

/// Where workers run, one after another. Each reuses the memory that the last has finished with.
#[derive(Clone)]
struct Streams([Arc<Stream>; 3]);

impl Streams {
    fn new(allowance: &Allowance) -> Result<Self> {
        let stream = || Stream::new(allowance).map(Arc::new);
        Ok(Self([stream()?, stream()?, stream()?]))
    }
}

/// The bytes that indexing takes on the card for each row, beside its values.
fn row_bytes(problem: &Problem<'_>, method: &Method) -> usize {
    let direct = 4 * layout::words(method.precision()) * problem.columns();
    let sorting = if problem.right.groups.is_some() || problem.geometry.has_sizes() {
        56
    } else if method.is_scan() {
        24
    } else {
        48
    };
    let hashed = method.hash_tables.as_ref().map(|tables| Hashed::row_bytes(tables, problem.columns()));
    let working = hashed.or(Width::of(problem, method).map(Width::row_bytes)).unwrap_or(direct);
    working + method.rotated_bytes() + sorting + if method.fallback.is_some() { direct + 16 } else { 0 }
}

fn source(problem: &Problem<'_>, method: &Method) -> Source {
    match method.index {
        Structure::Tree(precision) => Source::Tree(precision),
        _ if problem.query.is_nearest() && method.is_scan() && method.hash_tables.is_none() => Source::Rounds,
        _ => Source::Grid,
    }
}

pub struct CudaWorker<'a> {
    problem: Problem<'a>,
    context: Context<'a>,
    method: Method,
    /// The filter kernel, or the tree search for the nearest rows.
    filter: Module,
    /// What turns its findings into lists.
    lists: Module,
    /// What keeps lists of nearest rows, if those are asked for.
    select: Option<Module>,

    left: Arc<CardTable>,
    right: Arc<Indexed>,
    conditions: Option<Conditions>,
    reference: ReferenceView,
    room: Room,

    // The streams are dropped last, so that they free every buffer which is not kept.
    /// Finds pairs.
    stream: Arc<Stream>,
    /// Sends them to the host.
    drain: Arc<Stream>,
    /// Reads progress while a kernel runs.
    watch: Arc<Stream>,
}

impl<'a> CudaWorker<'a> {
    /// As many of a search kernel's `resident` blocks as may run.
    fn allowed(&self, resident: usize) -> usize {
        (resident as f64 * self.context.tune.gpu_share).ceil() as usize
    }

    fn source(&self) -> Source {
        source(&self.problem, &self.method)
    }

    fn start(
        problem: Problem<'a>,
        method: Method,
        Given { index: built, tables, ahead, conditions }: Given,
        Streams([stream, drain, watch]): Streams,
        context: Context<'a>,
    ) -> nearjoin_cuda::Result<Self> {
        let Context { tune, recorder, .. } = context;
        let card = stream.card();
        recorder.choice("card", &card.info.name);
        let tiling = match &built {
            Some(built) => built.tiling,
            None => Width::of(&problem, &method).and_then(|width| Tiling::new(width, &card.info, tune)),
        };
        let (geometry, columns, nearest) = (problem.geometry, problem.columns(), problem.query.is_nearest());
        let (source, precision) = (source(&problem, &method), method.precision());
        let filter = match tiling {
            Some(tiling) => programs::matrix(source, columns, geometry, tiling),
            None if method.hash_tables.is_some() => programs::hashed(columns),
            None if nearest && source == Source::Tree(precision) => {
                programs::walk(geometry, columns, tune.shortc, precision, problem.sought())
            }
            None => programs::direct(source, columns, geometry, tune.shortc, Extra::None),
        };
        let mut all = vec![filter, programs::lists(geometry, columns, tiling.is_some(), nearest)];
        all.extend(nearest.then(|| programs::select(geometry, columns)));
        let has_conditions = conditions.is_some() || problem.has_conditions();
        let mut all =
            Vec::from_iter(all.into_iter().map(|program| programs::conditioned(program, has_conditions)));
        all.extend([
            nearjoin_cuda::primitives_program(),
            programs::layout(),
            programs::tree(precision),
            programs::encode(precision),
        ]);
        all.extend(geometry.scoring().map(|_| programs::scores(geometry)));
        all.extend(method.rotation.as_ref().map(|_| programs::rotate()));
        let modules = recorder.time("compile", || card.modules(&all))?;

        let upload = |table: &Table<'_>| {
            recorder.time("upload", || {
                let sent = ahead.as_ref().and_then(|ahead| ahead.take(table.values.bytes()));
                sent.iter().for_each(|sent| recorder.count("sent-ahead", sent.done as u64));
                CardTable::upload([&stream, &drain], table, sent, &problem, method.rotation.as_deref())
                    .map(Arc::new)
            })
        };
        let [left, table] = match (tables, &built) {
            (Some(tables), _) => tables,
            (None, Some(built)) if problem.is_self_join() => [built.table.clone(), built.table.clone()],
            (None, Some(built)) => [upload(problem.left)?, built.table.clone()],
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
            let layout = Layout::new(&stream, &table, rows, &problem, &method, tiling)?;
            stream.finish().map(|()| {
                Arc::new(Indexed { table, layout, tiling, fallback: OnceLock::new(), numbers: None.into() })
            })
        };
        let right = built.map_or_else(|| recorder.time("index", index), Ok)?;
        let conditions = match conditions {
            None => Conditions::of(&stream, problem.left, [&left, &right.table])?,
            given => given,
        };
        // The left rows take from a fifth of the card to half. Records may take half of the rest, and each of two slices' lists a quarter.
        let available = stream.allowance().available()?;
        let all_left = problem.left.usable.len() * (40 + row_bytes(&problem, &method));
        let rows = if all_left <= available / 2 && !problem.is_self_join() { all_left } else { 0 }
            .max(available / 5);
        let quarter = (available - rows) / 4;
        let key = if source == Source::Rounds && tiling.is_some() { size_of::<f32>() } else { 0 };
        let mut room = Room {
            records: 2 * quarter / (filter::RECORD_BYTES + key),
            pairs: quarter / (size_of::<u32>() + key),
            rows,
            scratch: quarter,
        };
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
            select: nearest.then(|| modules[2]),
            reference: ReferenceView {
                tables: [left.view.table, right.table.view.table],
                conditions: Conditions::view(&conditions),
            },
            conditions,
            left,
            right,
            room,
        })
    }

    /// Another worker on its streams and tables, and with its conditions unless there are others.
    fn beside(
        &self,
        problem: Problem<'a>,
        method: Method,
        index: Option<Arc<Indexed>>,
        conditions: Option<Conditions>,
    ) -> nearjoin_cuda::Result<Self> {
        let tables = Some([self.left.clone(), self.right.table.clone()]);
        let streams = Streams([&self.stream, &self.drain, &self.watch].map(Clone::clone));
        Self::start(problem, method, Given { index, tables, ahead: None, conditions }, streams, self.context)
    }

    /// The worker of its method's fallback, if it has one.
    fn fallback(&self) -> nearjoin_cuda::Result<Option<Self>> {
        let Some(method) = self.method.fallback.as_deref() else { return Ok(None) };
        let kept = self.right.fallback.get().cloned();
        let worker = self.beside(self.problem.within(method.eps), method.clone(), kept, None)?;
        self.right.fallback.get_or_init(|| worker.right.clone());
        Ok(Some(worker))
    }

    /// Pairs that fail a condition would be spent from a task's quota, and say nothing against its plan.
    fn quota(&self, task: &Task) -> Quota {
        if self.conditions.is_some() { Quota::default() } else { task.quota }
    }

    /// Whether its index has these left rows in order already.
    fn is_arranged(&self, rows: &Rows) -> bool {
        self.problem.is_self_join() && rows.len() == self.right.layout.len()
    }

    /// Lets `join` see a task's rows in index order.
    fn arranged<T>(&self, task: &Task, join: impl FnOnce(&Layout) -> Result<T, Halt>) -> Result<T, Halt> {
        if self.is_arranged(&task.rows) {
            return join(&self.right.layout);
        }
        let rows = layout::numbered(&self.stream, &task.rows)?;
        join(&self.context.recorder.time("index", || self.lay_out(rows))?)
    }

    fn lay_out(&self, left_rows: Buffer<u32>) -> nearjoin_cuda::Result<Layout> {
        let method = Method { product: self.method.product.map(Product::for_left), ..self.method.clone() };
        Layout::new(&self.stream, &self.left, left_rows, &self.problem, &method, self.right.tiling)
    }

    fn attempt<T: Send>(
        &self,
        task: &Task,
        progress: Progress<'_>,
        work: impl FnOnce() -> Result<T, Halt> + Send,
    ) -> Result<T, Stop> {
        let outcome = self.context.pool.run(work);
        progress.check()?;
        outcome.map_err(|halt| match halt {
            Halt::Full => Stop::Full,
            Halt::Overrun => Stop::Overrun,
            Halt::Failed(nearjoin_cuda::Error::OutOfMemory(_)) if task.rows.len() > 1 => Stop::Full,
            Halt::Failed(error) => Error::from(error).into(),
        })
    }
}

impl Worker for CudaWorker<'_> {
    fn range(&self, task: &Task, progress: Progress<'_>) -> Result<Slice<'_>, Stop> {
        self.attempt(task, progress, || {
            self.arranged(task, |left| {
                let pass = &Pass::whole(left, &self.right.layout);
                let records = self.context.recorder.time("refine", || self.filter(task, pass, progress))?;
                self.finish(task, pass, records, progress)
            })
        })
    }

    fn nearest(
        &self,
        task: &Task,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<Box<dyn Lists + '_>>, Stop> {
        let search = || self.attempt(task, progress, || self.search(task, progress)).map(Some);
        if task.stays_on_device {
            search()
        } else {
            target.fault_in_during(&mut [], self.context.pool, search)
        }
    }

    fn connect(&self, task: &Task, degree: u32, progress: Progress<'_>) -> Result<Option<Connected>, Stop> {
        // Its kernels connect one group, in batches of blocks.
        let is_whole = self.problem.right.groups.is_none() && self.method.hash_tables.is_none();
        is_whole.then(|| self.attempt(task, progress, || self.components(task, degree, progress))).transpose()
    }

    fn histogram(
        &self,
        task: &Task,
        bins: &Bins<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<BinTotals>, Stop> {
        let bin = || self.arranged(task, |left| self.bin(task, left, bins, progress));
        self.method.hash_tables.is_none().then(|| self.attempt(task, progress, bin)).transpose()
    }

    fn span(
        &self,
        task: &Task,
        min_samples: usize,
        progress: Progress<'_>,
    ) -> Result<Option<DeviceEdges>, Stop> {
        self.attempt(task, progress, || self.spanning_tree(task, min_samples, progress))
    }

    fn load(&self, task: &Task) -> f64 {
        let arranged = self.is_arranged(&task.rows);
        let on_card = 32 + if arranged { 0 } else { row_bytes(&self.problem, &self.method) };
        // The host gets an offset for each row.
        let each_row =
            (on_card as f64 / self.room.rows as f64).max(8.0 / (self.context.budget.free() / 4) as f64);
        let rows = task.rows.len() as f64 * each_row;
        if self.problem.query.is_nearest() {
            return self.nearest_load(task).max(rows);
        }
        let pairs = if task.output == Output::Counts { 0.0 } else { task.expected_pairs() };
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
