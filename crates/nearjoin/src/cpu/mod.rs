//! The CPU worker.
//!
//! Threads take blocks of left positions from a shared counter, and run a kernel over each block's candidates.
//! Matches are kept as records, which are then expanded into each row's list.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod boxes;
mod direct;
mod hits;
mod layout;
mod library;
mod lists;
mod matrix;
mod recheck;
mod refine;
mod simd;
mod sort;

use std::sync::Arc;

pub use simd::Level;

use crate::Result;
use crate::host::Pool;
use crate::monitor::Progress;
use crate::plan::Method;
use crate::prepare::Problem;
use crate::schedule::{Goal, Keep, Slice, Task, Worker};
use crate::stats::Recorder;
use crate::tune::Tune;

use hits::{Hits, Record};
use layout::Layout;
use lists::RecordLists;

pub struct CpuWorker<'a> {
    problem: &'a Problem<'a>,
    method: Method,
    right: Arc<Layout>,
    tune: &'a Tune,
    pool: &'a Pool,
    recorder: &'a Recorder,
}

impl<'a> CpuWorker<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        method: Method,
        tune: &'a Tune,
        pool: &'a Pool,
        recorder: &'a Recorder,
    ) -> Self {
        let index = || Layout::new(problem.right(), &problem.right().usable, &problem.frame, &method);
        let right = Arc::new(recorder.time("index", || pool.run(index)));
        Self { problem, method, right, tune, pool, recorder }
    }

    /// The records that a task may hold: a fixed amount, a share of the input, and what the sink can spare.
    fn room(&self, task: &Task) -> u64 {
        let left = &self.problem.left;
        let bytes = (144 << 20) + 8 * left.rows as u64 + left.bytes().len() as u64 + task.spare_bytes;
        self.tune.batch.unwrap_or(bytes / size_of::<Record>() as u64)
    }
}

/// The share of a task's records that is kept. A record is dropped only if all its matches are.
fn kept_records(task: &Task) -> f64 {
    let matches_each = (task.expected.matches / task.expected.records.max(1e-9)).max(1.0);
    if task.keep == Keep::Later { matches_each / (matches_each + 1.0) } else { 1.0 }
}

impl Worker for CpuWorker<'_> {
    fn join(&self, task: &Task, progress: Progress<'_>) -> Result<Option<Slice<'_>>> {
        self.pool.run(|| {
            let (problem, recorder) = (self.problem, self.recorder);
            let left =
                if problem.is_self_join() && task.rows.len() == self.right.len {
                    self.right.clone()
                } else {
                    Arc::new(recorder.time("index", || {
                        Layout::new(&problem.left, &task.rows, &problem.frame, &self.method)
                    }))
                };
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
        let needed = if self.tune.batch.is_some() {
            task.expected_pairs()
        } else {
            1.1 * kept_records(task) * task.expected.records
        };
        needed / self.room(task) as f64
    }

    fn slice_load(&self) -> f64 {
        0.45
    }

    fn leaves_host_idle(&self) -> bool {
        false
    }
}
