//! Runs a kernel over all blocks of a task. Threads take blocks from a shared counter.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::CpuWorker;
use super::direct::Direct;
use super::hits::Hits;
use super::layout::Layout;
use super::matrix::Matrix;
use super::simd::{Line, TILE};
use crate::Result;
use crate::index::Adjacent;
use crate::monitor::Progress;
use crate::schedule::{Goal, Task};

/// A block's candidates are dealt out in stripes of this many positions when blocks are too few for the threads.
const STRIPE: usize = 64 * TILE;
/// The most values of right rows that one unit of work reads, so that a join can stop between units.
const UNIT_VALUES: usize = 1 << 26;

/// A thread's buffers.
#[derive(Default)]
struct Scratch {
    adjacent: Adjacent,
    ranges: Vec<Range<usize>>,
    tiles: Vec<Line>,
}

impl CpuWorker<'_> {
    /// Returns each thread's hits, or `None` if they outgrew the room.
    pub(super) fn refine<'t>(
        &'t self,
        task: &'t Task,
        left: &'t Layout,
        progress: Progress<'_>,
    ) -> Result<Option<Vec<Hits<'t>>>> {
        let starts = left.block_starts(self.method.block_rows);
        let (blocks, threads) = (starts.len() - 1, self.pool.threads());
        let for_stopping =
            if self.method.is_scan() { self.right.len * self.problem.columns() / UNIT_VALUES } else { 0 };
        let parts = (4 * threads).div_ceil(blocks).max(for_stopping).min(self.right.len.div_ceil(STRIPE));
        let units = blocks * parts;
        // Neighbouring blocks share their candidates, so a thread takes several at a time.
        let run = (units / (64 * threads)).clamp(1, 256);
        let room = if task.goal == Goal::Total || left.len == 1 { u64::MAX } else { self.room(task) };
        let (next, records) = (AtomicUsize::new(0), AtomicU64::new(0));

        let work = |_| {
            let mut hits = Hits::new(self.problem, task, left, &self.right);
            let (mut scratch, mut reported) = (Scratch::default(), 0);
            let runs = std::iter::repeat_with(|| {
                let first = next.fetch_add(run, Relaxed);
                // In a mirrored join the first blocks tend to have the most candidates left.
                let share = (first as f64 / units as f64).min(1.0);
                progress.reach(if task.mirrored { share * (1.5 - 0.5 * share) } else { share });
                first..first + run
            });
            for unit in runs.flatten() {
                if unit >= units || progress.cancelled() || records.load(Relaxed) > room {
                    break;
                }
                let block = starts[unit / parts] as usize..starts[unit / parts + 1] as usize;
                self.join_block(left, block, [unit % parts, parts], &mut scratch, &mut hits);
                if hits.records - reported > (room / 1024).min(1 << 16) {
                    records.fetch_add(hits.records - reported, Relaxed);
                    reported = hits.records;
                }
            }
            records.fetch_add(hits.records - reported, Relaxed);
            hits
        };
        let hits = (0..threads.min(units)).into_par_iter().with_max_len(1).map(work).collect();
        progress.check()?;
        Ok((records.into_inner() <= room).then_some(hits))
    }

    fn join_block(
        &self,
        left: &Layout,
        block: Range<usize>,
        [part, parts]: [usize; 2],
        scratch: &mut Scratch,
        hits: &mut Hits<'_>,
    ) {
        let (right, bound, simd) = (&*self.right, &self.problem.bound, self.tune.simd);
        let Scratch { adjacent, ranges, tiles } = scratch;
        ranges.clear();
        left.candidates(
            block.clone(),
            (right, hits.first_candidate(&block)),
            (bound, simd),
            adjacent,
            ranges,
        );
        if parts > 1 {
            *ranges = stripes(ranges, part, parts);
        }
        hits.evaluated += (block.len() * ranges.iter().map(Range::len).sum::<usize>()) as u64;
        left.gather(block.clone(), tiles);
        if self.method.product.is_some() {
            simd.run(Matrix { block, tiles, right, ranges, hits });
        } else {
            simd.run(Direct { block, tile: tiles, right, ranges, bound, shortc: self.tune.shortc, hits });
        }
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
