//! The CPU worker.
//!
//! Threads take blocks of left positions from a shared counter, and run a kernel over each block's candidates.
//! A range join keeps its matches as records, which are then expanded into each row's list. `nearest` has the other sink.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod boxes;
mod direct;
mod hits;
mod layout;
mod library;
mod lists;
mod matrix;
mod nearest;
mod recheck;
mod refine;
mod simd;
mod sink;
mod sort;

use std::sync::{Arc, OnceLock};

pub use simd::{Kernel, Lanes, Level};

use crate::Result;
use crate::context::Context;
use crate::monitor::Progress;
use crate::plan::Method;
use crate::prepare::{Problem, Rows};
use crate::schedule::{Goal, Keep, Kept, Slice, Task, Worker};

use hits::{Hits, Record};
use layout::Layout;
use lists::RecordLists;

pub struct CpuWorker<'a> {
    problem: Problem<'a>,
    method: Method,
    right: Arc<Layout>,
    context: Context<'a>,
    indexed: Arc<Indexed>,
}

struct Indexed {
    layout: Arc<Layout>,
    /// The index of the method's fallback, once a row has needed it.
    fallback: OnceLock<Kept>,
}

/// The bytes that indexing takes for each row.
pub fn row_bytes(columns: usize, method: &Method) -> usize {
    let width = method.product.as_ref().map_or(columns, matrix::lines_in_tile);
    4 * width
        + if method.is_scan() { 12 } else { 32 }
        + if method.fallback.is_some() { 4 * columns + 32 } else { 0 }
}

/// The bytes that a slice may hold: a fixed amount, a share of the input, and what the sink can spare, all within the budget.
pub fn room_bytes(problem: &Problem<'_>, spare_bytes: u64, context: Context<'_>) -> u64 {
    let left = problem.left;
    ((144 << 20) + 8 * left.rows as u64 + left.size() + spare_bytes).min(context.budget.free() / 5)
}

impl<'a> CpuWorker<'a> {
    pub fn new(problem: Problem<'a>, method: Method, kept: Option<&Kept>, context: Context<'a>) -> Self {
        let index = || {
            let layout =
                Layout::new(problem.right, &problem.right.usable, problem.frame, &method, context.progress);
            Arc::new(Indexed { layout: Arc::new(layout), fallback: OnceLock::new() })
        };
        let indexed = kept
            .and_then(|kept| kept.clone().downcast().ok())
            .unwrap_or_else(|| context.stage("index", index));
        Self { problem, method, right: indexed.layout.clone(), context, indexed }
    }

    /// Its index, for later joins against the same right rows.
    pub fn keep(&self) -> Kept {
        self.indexed.clone()
    }

    fn room_bytes(&self, spare_bytes: u64) -> u64 {
        room_bytes(&self.problem, spare_bytes, self.context)
    }

    /// The records that a task may hold.
    fn room(&self, task: &Task) -> u64 {
        self.context.tune.batch.unwrap_or(self.room_bytes(task.spare_bytes) / size_of::<Record>() as u64)
    }

    /// Puts some left rows in index order.
    fn arrange(&self, rows: &Rows) -> Result<Arc<Layout>> {
        let Problem { left, frame, .. } = self.problem;
        if self.problem.is_self_join() && rows.len() == self.right.len {
            return Ok(self.right.clone());
        }
        let Context { recorder, progress, .. } = self.context;
        let layout = recorder.time("index", || Layout::new(left, rows, frame, &self.method, progress));
        progress.check().map(|()| Arc::new(layout))
    }
}

/// The share of a task's records that is kept. A record is dropped only if all its matches are.
fn kept_records(task: &Task) -> f64 {
    let matches_each = (task.expected.matches / task.expected.records.max(1e-9)).max(1.0);
    if task.keep == Keep::Later { matches_each / (matches_each + 1.0) } else { 1.0 }
}

impl Worker for CpuWorker<'_> {
    fn join(&self, task: &Task, progress: Progress<'_>) -> Result<Option<Slice<'_>>> {
        if let Some(wanted) = self.problem.wanted {
            return Ok(Some(self.nearest(task, wanted)));
        }
        self.context.pool.run(|| {
            let (left, recorder) = (self.arrange(&task.rows)?, self.context.recorder);
            let Some(hits) = recorder.time("refine", || self.refine(task, &left, progress))? else {
                return Ok(None);
            };
            let sum = |field: fn(&Hits<'_>) -> u64| hits.iter().map(field).sum::<u64>();
            recorder.count("evaluated", sum(|hits| hits.evaluated));
            recorder.count("rechecked", sum(|hits| hits.rechecked));
            let (pairs, records) =
                (sum(|hits| hits.pairs), (sum(|hits| hits.records) as f64 / kept_records(task)) as u64);
            let mut slice =
                Slice { span: task.rows.span(), pairs, records, offsets: Vec::new(), lists: None };
            if task.goal != Goal::Total {
                let (buckets, sorted) =
                    (hits.into_iter().map(|hits| hits.buckets).collect(), task.goal == Goal::SortedLists);
                let (lists, offsets) = recorder
                    .time("order", || RecordLists::new(self, left, task.rows.span(), sorted, buckets));
                slice.pairs = offsets[offsets.len() - 1];
                slice.offsets = offsets;
                slice.lists = (task.goal != Goal::Counts).then(|| Box::new(lists) as _);
            }
            Ok(Some(slice))
        })
    }

    fn load(&self, task: &Task) -> f64 {
        let arranged = self.problem.is_self_join() && task.rows.len() == self.right.len;
        let each_row = 24 + if arranged { 0 } else { row_bytes(self.problem.columns(), &self.method) };
        let rows = (task.rows.len() * each_row) as f64 / (self.context.budget.free() / 4) as f64;
        if let Some(wanted) = self.problem.wanted {
            // Lists go straight to the sink, and take no room here.
            return self
                .context
                .tune
                .batch
                .map_or(0.0, |batch| task.rows.len() as f64 * wanted.k as f64 / batch as f64)
                .max(rows);
        }
        let needed = if self.context.tune.batch.is_some() {
            task.expected_pairs()
        } else {
            1.1 * kept_records(task) * task.expected.records
        };
        (needed / self.room(task) as f64).max(rows)
    }

    fn slice_load(&self) -> f64 {
        0.45
    }

    fn leaves_host_idle(&self) -> bool {
        false
    }
}
