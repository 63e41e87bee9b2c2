//! A spanning tree on the card, by the rounds of `algorithms/spanning_tree`. The kernels are in `spanning.cu` and `bridges.cu`.
//!
//! Rows in doubt go through the tree, if the worker has one. After a scan they are searched for again instead, for the one nearest row in
//! another component under the edges' weights.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Argument, Buffer, Module, Result, Shape, Stream};

use super::conditions::{Check, Condition, Conditions};
use super::filter::Totals;
use super::layout::{self, TILE};
use super::programs::Source;
use super::{CudaWorker, Halt, programs};
use crate::backend::quota::Quota;
use crate::backend::worker::Task;
use crate::data::{Edge, OUTSIDE, Query, Rows, commonest};
use crate::runtime::{Progress, host};
use crate::space::{Bound, Problem, Scale};

/// As in `bridges.cu`.
const UNIT_TILES: usize = 4;
/// The rows whose components show which is the largest.
const SAMPLED: usize = 256;
/// One search of the tree is given up beyond about so many evaluated and measured pairs for each row. Only the host's passes over ties.
const MOST_EVALUATED: f32 = 1e5;
const MOST_MEASURED: f32 = 3e3;

/// The edges of a spanning tree, in order, on a card. No work on them is pending.
pub struct DeviceEdges {
    pub left: Buffer<u32>,
    pub right: Buffer<u32>,
    pub weights: Buffer<f64>,
    pub(super) stream: Stream,
}

impl DeviceEdges {
    /// Brings them to the host, on the threads of the current pool.
    pub fn fetch(&self) -> crate::runtime::Result<Vec<Edge>> {
        let (weights, left, right) =
            (self.download(&self.weights)?, self.download(&self.left)?, self.download(&self.right)?);
        Ok(host::atomics(left.len(), |at| Edge::new(weights[at], left[at], right[at])))
    }

    pub(super) fn download<T: Pod>(&self, column: &Buffer<T>) -> Result<Vec<T>> {
        self.stream.fetch_into(column, host::roomy(column.len()))
    }
}

/// `Lists` in `spanning.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ListsView {
    others: u64,
    weights: u64,
    length: u32,
    absent: u32,
}

/// `Bridging` in `bridges.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Bridging {
    labels: u64,
    node_labels: u64,
    next: u64,
    scale: Scale,
    bound: Bound,
    quota: Quota,
}

struct Forest<'a, 'w> {
    worker: &'a CudaWorker<'w>,
    module: Module,
    rows: usize,
    /// `Forest` in `spanning.cuh`, and its arrays.
    view: [u64; 11],
    cores: Buffer<f64>,
    first_keys: Buffer<u64>,
    first_rows: Buffer<u64>,
    _others: ([Buffer<u32>; 4], [Buffer<u64>; 2], Buffer<u8>),
}

impl CudaWorker<'_> {
    /// The task is for the nearest rows of all rows of a self-join. `None` if a search was given up.
    pub(super) fn spanning_tree(
        &self,
        task: &Task,
        min_samples: usize,
        progress: Progress<'_>,
    ) -> Result<Option<DeviceEdges>, Halt> {
        let (stream, recorder, problem) = (&self.stream, self.context.recorder, &self.problem);
        let task = &Task { rows: Rows::Span(0..problem.left.rows as u32), ..task.clone() };
        let table = self.nearest_table(task, &self.right.layout, &None, progress.part(0.0, 0.5))?;
        let (forest, progress) = (&Forest::new(self)?, progress.part(0.5, 1.0));
        let (lists, parents) =
            (&forest.lists(&table, problem.query.length()), &stream.allocate::<u32>(forest.rows)?);
        forest.launch("find_cores", &[lists, &(min_samples as u32), parents])?;
        stream.launch(
            forest.module.kernel("weigh_lists")?,
            Shape::covering(table.0.len()),
            &[&forest.view, lists],
        )?;
        let gather = || forest.launch("advance", &[lists]).and_then(|()| forest.launch("break_ties", &[]));

        let (all, mut roots) = (self.right.layout.len(), self.right.layout.len());
        while roots > 1 {
            progress.reach(1.0 - (roots as f64).ln() / (all as f64).ln());
            if progress.cancelled() {
                return Err(Halt::Full);
            }
            recorder.count("rounds", 1);
            if 2 * recorder.time("cluster", || gather().and_then(|()| forest.count("find_doubts", &[])))?
                > roots
            {
                forest.launch("spare", &[&forest.largest()?])?;
                match recorder.time("bridge", || forest.search(task, progress.part(0.0, 0.0))) {
                    Err(Halt::Overrun) => return Ok(None),
                    outcome => outcome.and_then(|()| Ok(gather()?))?,
                }
            }
            roots -= recorder.time("cluster", || forest.count("hook", &[parents]))?;
            forest.launch("flatten", &[parents])?;
        }
        Ok(Some(recorder.time("order", || forest.sorted_edges(all - 1))?))
    }
}

impl<'a, 'w> Forest<'a, 'w> {
    fn new(worker: &'a CudaWorker<'w>) -> Result<Self> {
        let (stream, rows) = (&worker.stream, worker.problem.left.rows);
        let module =
            worker.context.recorder.time("compile", || stream.card().module(&programs::spanning()))?;
        let (narrow, wide) = (|| stream.allocate::<u32>(rows), || stream.allocate::<u64>(rows));
        let (cores, first_keys, first_rows) = (stream.allocate(rows)?, wide()?, wide()?);
        let others =
            ([narrow()?, narrow()?, narrow()?, narrow()?], [wide()?, wide()?], stream.allocate(rows)?);
        let [components, nexts, horizons, waits] = others.0.each_ref().map(|own| own.at(0));
        let [next_keys, horizon_keys] = others.1.each_ref().map(|own| own.at(0));
        let view = [
            cores.at(0),
            components,
            next_keys,
            nexts,
            horizon_keys,
            horizons,
            first_keys.at(0),
            first_rows.at(0),
            waits,
            others.2.at(0),
            rows as u64,
        ];
        Ok(Self { worker, module, rows, view, cores, first_keys, first_rows, _others: others })
    }

    fn lists(&self, (others, weights): &(Buffer<u32>, Buffer<f64>), length: usize) -> ListsView {
        let absent = self.worker.problem.absent();
        ListsView { others: others.at(0), weights: weights.at(0), length: length as u32, absent }
    }

    /// Launches a kernel with a thread for each row. The forest comes before its other arguments.
    fn launch(&self, name: &'static str, arguments: &[&dyn Argument]) -> Result<()> {
        let arguments = [&[&self.view as &dyn Argument], arguments].concat();
        self.worker.stream.launch(self.module.kernel(name)?, Shape::covering(self.rows), &arguments)
    }

    /// The same for one whose last argument is a count.
    fn count(&self, name: &'static str, arguments: &[&dyn Argument]) -> Result<usize> {
        let count = self.worker.stream.zeros::<u64>(1)?;
        self.launch(name, &[arguments, &[&count]].concat())?;
        self.worker.stream.read(&count, 0).map(|[count]| count as usize)
    }

    /// The component that seems to have the most rows.
    fn largest(&self) -> Result<u32> {
        let (stream, kernel) = (&self.worker.stream, self.module.kernel("sample_components")?);
        let sample = stream.allocate::<u32>(SAMPLED)?;
        stream.launch(kernel, Shape::covering(SAMPLED), &[&self.view, &(SAMPLED as u32), &sample])?;
        Ok(commonest(stream.fetch_into(&sample, Vec::new())?).unwrap_or(OUTSIDE))
    }

    /// Gives the rows in doubt some edges, among which is the first of each of their components.
    fn search(&self, task: &Task, progress: Progress<'_>) -> Result<(), Halt> {
        if self.worker.source() == Source::Rounds && self.worker.method.fallback.is_none() {
            return self.scan(task, progress);
        }
        self.walk(self.worker.fallback()?.as_ref().unwrap_or(self.worker), progress)
    }

    fn scan(&self, task: &Task, progress: Progress<'_>) -> Result<(), Halt> {
        let (worker, stream) = (self.worker, &self.worker.stream);
        let (rows, count) = (stream.allocate::<u32>(self.rows)?, stream.zeros::<u32>(1)?);
        let (words, limits) = (stream.allocate::<u64>(self.rows)?, stream.allocate::<f64>(self.rows)?);
        self.launch("list_doubts", &[&rows, &count, &words, &limits])?;
        let [count] = stream.read(&count, 0)?;
        if count == 0 {
            return Ok(());
        }
        let conditions = [(Check::Differ, words.at(0)), (Check::Cores, self.cores.at(0))]
            .map(|(check, words)| Condition { words: [words; 2], check, width: 0 });
        let problem = Problem { query: Query { k: Some(1), ..worker.problem.query }, ..worker.problem };
        let conditions = Some(Conditions::new(stream, &conditions)?);
        let bridging =
            worker.beside(problem, worker.method.clone(), Some(worker.right.clone()), conditions)?;
        let (left, task) =
            (bridging.lay_out(rows.truncated(count as usize))?, Task { mirrored: false, ..task.clone() });
        let found = bridging.nearest_table(&task, &left, &Some(limits), progress)?;
        Ok(self.launch("take_found", &[&self.lists(&found, 1)])?)
    }

    /// The `worker` has a tree.
    fn walk(&self, worker: &CudaWorker<'_>, progress: Progress<'_>) -> Result<(), Halt> {
        let CudaWorker { stream, problem, method, reference, .. } = worker;
        let (view, len) = (&worker.right.layout.view(), worker.right.layout.len());
        let program = programs::bridges(
            problem.geometry,
            problem.columns(),
            worker.context.tune.shortc,
            method.precision(),
        );
        let module = stream.card().module(&program)?;
        let labels = stream.allocate::<u32>(len)?;
        let node_labels =
            stream.zeros::<u32>(layout::levels(len).map(|nodes| nodes.next_multiple_of(32)).sum())?;
        stream.launch(
            module.kernel("label_positions")?,
            Shape::covering(len),
            &[&self.view, view, &labels],
        )?;
        let (mut below, mut children, mut start) = (labels.at(0), len, 0);
        for nodes in layout::levels(len) {
            let level = node_labels.at(start);
            stream.launch(
                module.kernel("label_nodes")?,
                Shape::covering(32 * nodes),
                &[&below, &(children as u32), &level],
            )?;
            (below, children, start) = (level, nodes, start + nodes.next_multiple_of(32));
        }
        stream.launch(
            module.kernel("seed_keys")?,
            Shape::covering(len),
            &[&self.view, view, reference, &labels],
        )?;

        let (next, totals) = (stream.zeros::<u32>(1)?, stream.zeros::<Totals>(1)?);
        let rows = len.max(1 << 16) as f32;
        let search = Bridging {
            labels: labels.at(0),
            node_labels: node_labels.at(0),
            next: next.at(0),
            scale: worker.scale(),
            bound: method.bound(problem),
            quota: Quota {
                evaluated: (MOST_EVALUATED * rows).recip(),
                rechecked: (MOST_MEASURED * rows).recip(),
            },
        };
        let (kernel, shape, units) =
            (module.kernel("bridge")?, Shape::new(0, 64), len.div_ceil(TILE * UNIT_TILES));
        let blocks = worker.allowed(kernel.resident_blocks(shape)?).min(units.div_ceil(2));
        stream.finish()?;
        stream.launch(
            kernel,
            Shape { blocks, ..shape },
            &[&self.view, view, reference, &search, &(units as u32), &totals],
        )?;
        worker.watch(&next, units, 2 * blocks, progress)?;
        match worker.totals(&totals)? {
            totals if totals.is_overrun != 0 => Err(Halt::Overrun),
            _ if progress.cancelled() => Err(Halt::Full),
            _ => Ok(()),
        }
    }

    /// Every root but the last has kept one of the `count` edges. What the other rows have sorts after those.
    fn sorted_edges(&self, count: usize) -> Result<DeviceEdges> {
        let (stream, bits) = (&self.worker.stream, self.rows.next_power_of_two().ilog2());
        let mut order = layout::numbered(stream, &Rows::Span(0..self.rows as u32))?;
        let mut words = stream.allocate(self.rows)?;
        stream.copy(&self.first_rows, words.at(0))?;
        stream.sort(&mut words, &mut order, 0..bits)?;
        stream.sort(&mut words, &mut order, 32..32 + bits)?;
        let (pick, shape) = (self.module.kernel("pick_words")?, Shape::covering(self.rows));
        stream.launch(pick, shape, &[&self.first_keys, &order, &(self.rows as u32), &words])?;
        stream.sort(&mut words, &mut order, 0..64)?;

        // The result may outlive the worker, and must not keep its other memory from being reused.
        let own = Stream::new(stream.allowance())?;
        let (left, right, weights) = (own.allocate(count)?, own.allocate(count)?, own.allocate(count)?);
        stream.launch(
            self.module.kernel("part_edges")?,
            shape,
            &[&self.first_rows, &order, &(count as u32), &left, &right],
        )?;
        stream.copy(&words.truncated(count), weights.at(0))?;
        stream.finish().map(|()| DeviceEdges { left, right, weights, stream: own })
    }
}
