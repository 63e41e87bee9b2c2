//! The CPU worker.
//!
//! Threads take blocks of left positions from a shared counter, and run a kernel over each block's candidates.
//! Matches are kept as records, which are then expanded into each row's list.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod direct;
mod hits;
mod layout;
mod lists;
mod simd;
mod sort;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;
pub use simd::Level;

use crate::Result;
use crate::host::Pool;
use crate::index::Grid;
use crate::monitor::Progress;
use crate::prepare::Problem;
use crate::schedule::{Goal, Keep, Slice, Task, Worker};
use crate::stats::Recorder;
use crate::tune::Tune;
use direct::Direct;
use hits::{Hits, Record};
use layout::Layout;
use lists::RecordLists;
use simd::TILE;

/// A block's candidates are dealt out in stripes of this many positions when blocks are too few for the threads.
const STRIPE: usize = 64 * TILE;

pub struct CpuWorker<'a> {
    problem: &'a Problem<'a>,
    grid: Grid,
    right: Arc<Layout>,
    tune: &'a Tune,
    pool: &'a Pool,
    recorder: &'a Recorder,
}

impl<'a> CpuWorker<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        grid: Grid,
        tune: &'a Tune,
        pool: &'a Pool,
        recorder: &'a Recorder,
    ) -> Self {
        let index = || Layout::new(problem.right(), &problem.right().usable, &problem.frame, &grid);
        let right = Arc::new(recorder.time("index", || pool.run(index)));
        Self { problem, grid, right, tune, pool, recorder }
    }

    /// The records that a task may hold: a fixed amount, and shares of the input and of the kept result.
    fn room(&self, task: &Task) -> u64 {
        let left = &self.problem.left;
        let bytes = (144 << 20) + 8 * left.rows as u64 + left.bytes().len() as u64 + task.kept_bytes / 5 * 2;
        self.tune.batch.unwrap_or(bytes / size_of::<Record>() as u64)
    }

    /// Runs the kernel over all blocks. Returns each thread's hits, or `None` if they outgrew the room.
    fn refine<'t>(
        &'t self,
        task: &'t Task,
        left: &'t Layout,
        progress: Progress<'_>,
    ) -> Result<Option<Vec<Hits<'t>>>> {
        let starts = left.block_starts(&self.grid, TILE);
        let (blocks, threads) = (starts.len() - 1, self.pool.threads());
        let parts = (4 * threads).div_ceil(blocks).min(self.right.len.div_ceil(STRIPE));
        let units = blocks * parts;
        // Neighbouring blocks share their candidates, so a thread takes several at a time.
        let run = (units / (64 * threads)).clamp(1, 32);
        let room = if task.goal == Goal::Total || left.len == 1 { u64::MAX } else { self.room(task) };
        let (next, records) = (AtomicUsize::new(0), AtomicU64::new(0));

        let work = |_| {
            let mut hits = Hits::new(self.problem, task, left, &self.right);
            let (mut ranges, mut tile, mut reported) = (Vec::new(), Vec::new(), 0);
            loop {
                let first = next.fetch_add(run, Relaxed);
                // In a mirrored join the first blocks tend to have the most candidates left.
                let share = (first as f64 / units as f64).min(1.0);
                progress.reach(if task.mirrored { share * (1.5 - 0.5 * share) } else { share });
                for unit in first..first + run {
                    if unit >= units || progress.cancelled() || records.load(Relaxed) > room {
                        records.fetch_add(hits.records - reported, Relaxed);
                        return hits;
                    }
                    let block = starts[unit / parts] as usize..starts[unit / parts + 1] as usize;
                    let from = if task.mirrored { block.start + 1 } else { 0 };
                    ranges.clear();
                    self.grid.candidates(
                        [left.keys[block.start], left.keys[block.end - 1]],
                        &self.right.keys,
                        from,
                        &mut ranges,
                    );
                    if parts > 1 {
                        ranges = stripes(&ranges, unit % parts, parts);
                    }
                    hits.evaluated += (block.len() * ranges.iter().map(Range::len).sum::<usize>()) as u64;
                    left.gather(block.clone(), &mut tile);
                    let (right, bound, shortc) = (&*self.right, &self.problem.bound, self.tune.shortc);
                    self.tune.simd.run(Direct {
                        block,
                        tile: &tile,
                        right,
                        ranges: &ranges,
                        bound,
                        shortc,
                        hits: &mut hits,
                    });
                    if hits.records - reported > (room / 1024).min(1 << 16) {
                        records.fetch_add(
                            hits.records - std::mem::replace(&mut reported, hits.records),
                            Relaxed,
                        );
                    }
                }
            }
        };
        let hits = (0..threads.min(units)).into_par_iter().with_max_len(1).map(work).collect();
        progress.check()?;
        Ok((records.into_inner() <= room).then_some(hits))
    }
}

/// The pieces of `ranges` that lie in every `parts`-th stripe, from stripe `part` on.
fn stripes(ranges: &[Range<usize>], part: usize, parts: usize) -> Vec<Range<usize>> {
    let pieces = |range: &Range<usize>| {
        let Range { start, end } = *range;
        let own = (start / STRIPE..end.div_ceil(STRIPE)).filter(move |stripe| stripe % parts == part);
        own.map(move |stripe| start.max(stripe * STRIPE)..end.min((stripe + 1) * STRIPE))
    };
    ranges.iter().flat_map(pieces).collect()
}

impl Worker for CpuWorker<'_> {
    fn join(&self, task: &Task, progress: Progress<'_>) -> Result<Option<Slice<'_>>> {
        self.pool.run(|| {
            let (problem, recorder) = (self.problem, self.recorder);
            let left = if problem.is_self_join() && task.rows.len() == self.right.len {
                self.right.clone()
            } else {
                Arc::new(
                    recorder
                        .time("index", || Layout::new(&problem.left, &task.rows, &problem.frame, &self.grid)),
                )
            };
            let Some(hits) = recorder.time("refine", || self.refine(task, &left, progress))? else {
                return Ok(None);
            };
            let sum = |field: fn(&Hits<'_>) -> u64| hits.iter().map(field).sum::<u64>();
            recorder.count("evaluated", sum(|hits| hits.evaluated));
            recorder.count("rechecked", sum(|hits| hits.rechecked));
            let (pairs, records) = (sum(|hits| hits.pairs), sum(|hits| hits.records));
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
        // A record is dropped only if all its matches are, so keeping half the matches keeps more than half the records.
        let matches_each = task.expected.matches / task.expected.records.max(1e-9);
        let kept = if task.keep == Keep::Later { matches_each / (matches_each + 1.0) } else { 1.0 };
        let needed = if self.tune.batch.is_some() {
            task.expected_pairs()
        } else {
            1.1 * kept * task.expected.records
        };
        needed / self.room(task) as f64
    }

    fn slice_load(&self) -> f64 {
        0.45
    }
}
