//! The CPU.
//!
//! Threads take blocks of left positions from a shared counter, and run a kernel over each block's candidates.
//! A range join keeps its matches as records, which are then expanded into each row's list. `nearest` has the other sink.

mod binning;
mod bits;
mod boxes;
mod bridges;
mod descent;
mod direct;
mod double;
mod hits;
mod layout;
mod links;
mod lists;
mod matrix;
mod nearest;
mod rates;
mod recheck;
mod refine;
mod rounded;
mod scored;
mod screen;
mod shrinking;
mod sink;
mod sizes;
mod sort;
mod spans;
mod units;

use std::sync::{Arc, OnceLock};

use super::rates::Rates;
use super::slice::{Lists, Slice};
use super::worker::{Band, Connected, Output, Stop, Task, Worker};
use super::{Backend, Bridges, Built, BuiltIndex, Shrinking};
use crate::data::{NearestLists, Neighbour, Pairing, Rows, Target};
use crate::index::{Method, golden_stride};
use crate::runtime::{Context, Level, Progress, Result};
use crate::space::{BinTotals, Bins, Precision, Problem};
use bridges::BridgeTree;
use descent::{Descend, Descent};
use hits::{Hits, Record, Search};
use layout::{Directory, Layout};
use lists::RecordLists;
use shrinking::TreePair;
use spans::Spans;

pub struct CpuWorker<'a> {
    problem: Problem<'a>,
    method: Method,
    right: Arc<Layout>,
    context: Context<'a>,
    index: CpuIndex,
}

#[derive(Clone)]
struct CpuIndex {
    layout: Arc<Layout>,
    /// The index of the method's fallback, once a row has needed it.
    fallback: Arc<OnceLock<CpuIndex>>,
}

pub struct CpuBackend(String);

impl CpuBackend {
    pub fn new(number: usize) -> Self {
        Self(if number == 0 { "cpu".into() } else { format!("cpu{number}") })
    }
}

impl Backend for CpuBackend {
    fn name(&self) -> &str {
        &self.0
    }

    fn is_host(&self) -> bool {
        true
    }

    fn rates(&self, context: Context<'_>) -> Rates {
        rates::rates(context.pool.threads(), context.tune.simd)
    }

    fn available(&self, context: Context<'_>) -> Result<u64> {
        Ok(context.budget.reservable())
    }

    /// It reads the values where they are.
    fn row_bytes(&self, problem: &Problem<'_>, method: &Method) -> u64 {
        row_bytes(problem, method) as u64
    }

    fn build<'a>(&self, problem: Problem<'a>, method: Method, context: Context<'a>) -> Result<Built<'a>> {
        let index = CpuIndex::new(&problem, &method, context)?;
        Ok(Built { worker: index.worker(problem, method, 0, context)?, index: Arc::new(index) })
    }

    fn bridges<'a>(
        &self,
        problem: Problem<'a>,
        context: Context<'a>,
    ) -> Result<Option<Box<dyn Bridges + 'a>>> {
        Ok(BridgeTree::new(problem, context)?.map(|tree| Box::new(tree) as _))
    }

    fn shrinking<'a>(
        &self,
        problem: Problem<'a>,
        context: Context<'a>,
    ) -> Result<Option<Box<dyn Shrinking + 'a>>> {
        Ok(TreePair::new(problem, context)?.map(|trees| Box::new(trees) as _))
    }
}

fn row_bytes(problem: &Problem<'_>, method: &Method) -> usize {
    let columns = problem.columns();
    let width = method.product.as_ref().map_or(columns, |product| rounded::Shape::of(product).lines());
    4 * width
        + 8 * problem.right.operands.len()
        + if method.precision() == Precision::Double { 5 * columns + 5 } else { 0 }
        + if problem.right.groups.is_some() || problem.geometry.scoring().is_some() { 20 } else { 0 }
        + if method.is_scan() { 12 } else { 32 }
        + if method.fallback.is_some() { 4 * columns + 32 } else { 0 }
}

impl CpuIndex {
    fn new(problem: &Problem<'_>, method: &Method, context: Context<'_>) -> Result<Self> {
        let right = problem.right;
        let shuffles = method.is_scan() && problem.query.is_nearest() && right.groups.is_none();
        let stride = if shuffles { golden_stride(right.usable.len() as u64) as usize } else { 1 };
        let layout = context
            .stage("index", || Layout::new(right, &right.usable, stride, problem, method, context.progress));
        // A cancelled build leaves a poor order.
        context.progress.check().map(|()| Self { layout: Arc::new(layout), fallback: Arc::default() })
    }
}

impl BuiltIndex for CpuIndex {
    fn worker<'a>(
        &self,
        problem: Problem<'a>,
        method: Method,
        _: usize,
        context: Context<'a>,
    ) -> Result<Box<dyn Worker + 'a>> {
        context.recorder.choice("simd", context.tune.simd.name());
        Ok(Box::new(CpuWorker::new(problem, method, self.clone(), context)))
    }

    fn look_up(&self, problem: &Problem<'_>, point: &[f64], most: u64) -> Option<(Vec<Neighbour>, u64)> {
        let (right, descent) = (&*self.layout, &mut Descent::default());
        let has_tree = matches!(right.directory, Directory::Tree(_) | Directory::Double(_));
        let search =
            Descend { descent, point, left: None, own: None, positions: 0..right.len, most, right, problem };
        let evaluated = has_tree.then(|| Level::best().run(search))??;
        Some((std::mem::take(&mut descent.found), evaluated))
    }
}

impl<'a> CpuWorker<'a> {
    fn new(problem: Problem<'a>, method: Method, index: CpuIndex, context: Context<'a>) -> Self {
        Self { problem, method, right: index.layout.clone(), context, index }
    }

    /// The records that a task may hold.
    fn room(&self, task: &Task) -> u64 {
        let bytes = task.host_room(self.problem.left, self.context.budget);
        self.context.tune.batch.unwrap_or(bytes / size_of::<Record>() as u64)
    }

    fn range_search<'s>(&'s self, task: &'s Task, left: &'s Layout, spans: &'s Spans) -> Search<'s> {
        let Self { problem, right, context, .. } = self;
        Search { problem, task, left, right, spans, simd: context.tune.simd, links: None, bins: None }
    }

    /// Whether its index has these left rows in order already.
    fn is_arranged(&self, rows: &Rows) -> bool {
        self.problem.is_self_join() && rows.len() == self.right.len
    }

    /// Puts some left rows in index order.
    fn arrange(&self, rows: &Rows) -> Result<Arc<Layout>> {
        if self.is_arranged(rows) {
            return Ok(self.right.clone());
        }
        let Context { recorder, progress, .. } = self.context;
        let layout = recorder
            .time("index", || Layout::new(self.problem.left, rows, 1, &self.problem, &self.method, progress));
        progress.check().map(|()| Arc::new(layout))
    }
}

/// The share of a task's records that is kept. A record is dropped only if all its matches are.
fn kept_records(task: &Task) -> f64 {
    let matches_each = (task.expected.matches / task.expected.records.max(1e-9)).max(1.0);
    if task.pairing == Pairing::Later { matches_each / (matches_each + 1.0) } else { 1.0 }
}

impl Worker for CpuWorker<'_> {
    fn range(&self, task: &Task, progress: Progress<'_>) -> Result<Slice<'_>, Stop> {
        self.context.pool.run(|| {
            let (left, recorder) = (self.arrange(&task.rows)?, self.context.recorder);
            let spans = &Spans::new(&left, &self.right);
            let search = self.range_search(task, &left, spans);
            let hits =
                recorder.time("refine", || self.refine(search, Band::Whole, self.room(task), progress))?;
            let sum = |field: fn(&Hits<'_>) -> u64| hits.iter().map(field).sum::<u64>();
            let pairs = sum(|hits| hits.pairs);
            let records = (sum(|hits| hits.records) as f64 / kept_records(task)) as u64;
            let mut slice =
                Slice { span: task.rows.span(), pairs, records, offsets: Vec::new(), lists: None };
            if task.output != Output::Total {
                let buckets = hits.into_iter().map(|hits| hits.buckets).collect();
                let sorted = task.output == Output::SortedLists;
                let (lists, offsets) = recorder
                    .time("order", || RecordLists::new(self, left, task.rows.span(), sorted, buckets));
                slice.pairs = offsets[offsets.len() - 1];
                slice.offsets = offsets;
                slice.lists = task.output.has_lists().then(|| Box::new(lists) as _);
            }
            Ok(slice)
        })
    }

    fn nearest(
        &self,
        task: &Task,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<Box<dyn Lists + '_>>, Stop> {
        let lists = NearestLists::new(self.problem.query, &task.rows, self.problem.absent(), target);
        self.context.pool.run(|| self.search(task, &lists, progress))?;
        Ok(None)
    }

    fn connect(&self, task: &Task, degree: u32, progress: Progress<'_>) -> Result<Option<Connected>, Stop> {
        Ok(self.context.pool.run(|| self.components(task, degree, progress))?.map(Connected::Host))
    }

    fn histogram(
        &self,
        task: &Task,
        bins: &Bins<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<BinTotals>, Stop> {
        self.context.pool.run(|| {
            let left = self.arrange(&task.rows)?;
            let spans = &Spans::new(&left, &self.right);
            let search = Search { bins: Some(bins), ..self.range_search(task, &left, spans) };
            let hits = self
                .context
                .recorder
                .time("refine", || self.refine(search, Band::Whole, u64::MAX, progress))?;
            let each = hits.into_iter().filter_map(|hits| hits.binning).map(|binning| binning.totals);
            Ok(Some(each.fold(bins.empty(), BinTotals::merge)))
        })
    }

    fn load(&self, task: &Task) -> f64 {
        let arranged = self.is_arranged(&task.rows);
        let each_row = 24 + if arranged { 0 } else { row_bytes(&self.problem, &self.method) };
        let rows = (task.rows.len() * each_row) as f64 / (self.context.budget.free() / 4) as f64;
        if let Some(k) = self.problem.query.k {
            // Lists go straight to their target, and take no room here.
            let entries = task.rows.len() as f64 * k as f64;
            return self.context.tune.batch.map_or(0.0, |batch| entries / batch as f64).max(rows);
        }
        let needed = if self.context.tune.batch.is_some() {
            task.expected_pairs()
        } else {
            1.1 * kept_records(task) * task.expected.records
        };
        (needed / self.room(task) as f64).max(rows)
    }
}
