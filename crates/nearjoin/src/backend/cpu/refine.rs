//! Runs a kernel over all blocks of a task. Threads take blocks from a shared counter.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::direct::{Direct, lengths};
use super::hits::Hits;
use super::layout::Layout;
use super::matrix::Matrix;
use super::sink::Sink;
use super::{CpuWorker, matrix};
use crate::backend::worker::{Output, Task};
use crate::index::Adjacent;
use crate::runtime::{Line, Progress, Result, TILE};

/// A block's candidates are dealt out in stripes of this many positions when blocks are too few for the threads.
const STRIPE: usize = 64 * TILE;
/// The most values of right rows that one unit of work reads, so that a join can stop between units.
pub const UNIT_VALUES: usize = 1 << 26;

/// A thread's buffers.
#[derive(Default)]
pub struct Scratch {
    adjacent: Adjacent,
    pub ranges: Vec<Range<usize>>,
    /// The block's own.
    pub tiles: Vec<Line>,
}

/// A block of left positions against one of `parts` shares of its candidates.
pub struct Unit {
    pub block: Range<usize>,
    part: usize,
    parts: usize,
}

/// The units of a task.
pub struct Units {
    starts: Vec<u32>,
    pub parts: usize,
    pub mirrored: bool,
}

impl Units {
    /// Runs `work` on every unit, on all threads, until it returns `false`. Returns each thread's state.
    pub fn run<T: Send>(
        &self,
        progress: Progress<'_>,
        start: impl Fn() -> T + Sync,
        work: impl Fn(&mut T, &mut Scratch, Unit) -> bool + Sync,
    ) -> Result<Vec<T>> {
        let Self { starts, parts, mirrored } = self;
        let (units, threads, next) =
            ((starts.len() - 1) * parts, rayon::current_num_threads(), AtomicUsize::new(0));
        // Neighbouring blocks share their candidates, so a thread takes several at a time.
        let run = (units / (64 * threads)).clamp(1, 256);
        let thread = |_| {
            let (mut state, mut scratch) = (start(), Scratch::default());
            let runs = std::iter::repeat_with(|| {
                let first = next.fetch_add(run, Relaxed);
                // In a mirrored join the first blocks tend to have the most candidates left.
                let share = (first as f64 / units as f64).min(1.0);
                progress.reach(if *mirrored { share * (1.5 - 0.5 * share) } else { share });
                first..first + run
            });
            for unit in runs.flatten().take_while(|&unit| unit < units && !progress.cancelled()) {
                let block = starts[unit / parts] as usize..starts[unit / parts + 1] as usize;
                if !work(&mut state, &mut scratch, Unit { block, part: unit % parts, parts: *parts }) {
                    break;
                }
            }
            state
        };
        let states = (0..threads.min(units)).into_par_iter().with_max_len(1).map(thread).collect();
        progress.check().map(|()| states)
    }
}

impl CpuWorker<'_> {
    pub(super) fn units(&self, left: &Layout, mirrored: bool) -> Units {
        let starts = left.block_starts(self.method.block_rows);
        let for_stopping =
            if self.method.is_scan() { self.right.len * self.problem.columns() / UNIT_VALUES } else { 0 };
        let for_threads = (4 * self.context.pool.threads()).div_ceil(starts.len() - 1);
        Units { starts, parts: for_threads.max(for_stopping).min(self.right.len.div_ceil(STRIPE)), mirrored }
    }

    /// Returns each thread's hits, or `None` if they outgrew the room.
    pub(super) fn refine<'t>(
        &'t self,
        task: &'t Task,
        left: &'t Layout,
        progress: Progress<'_>,
    ) -> Result<Option<Vec<Hits<'t>>>> {
        let problem = &self.problem;
        let room = if task.output == Output::Total || left.len == 1 { u64::MAX } else { self.room(task) };
        let records = AtomicU64::new(0);
        let start = || (Hits::new(problem, task, left, &self.right), 0);
        let threads =
            self.units(left, task.mirrored).run(progress, start, |(hits, reported), scratch, unit| {
                hits.evaluated +=
                    self.find_candidates(left, &unit, hits.first_candidate(&unit.block), scratch);
                left.gather(unit.block.clone(), &mut scratch.tiles);
                if let Some(product) = &self.method.product {
                    matrix::aim(&mut scratch.tiles, product, product.aim(problem.radius, problem.columns()));
                } else {
                    let longest =
                        lengths(problem.geometry.norm, &scratch.tiles).into_iter().fold(0.0, f32::max);
                    hits.limits = problem.bound.limits(longest.into());
                }
                self.run_kernel(unit.block, &scratch.tiles, &scratch.ranges, hits);
                if hits.records - *reported > (room / 1024).min(1 << 16) {
                    records.fetch_add(hits.records - *reported, Relaxed);
                    *reported = hits.records;
                }
                records.load(Relaxed) <= room
            })?;
        let hits: Vec<_> = threads.into_iter().map(|(hits, _)| hits).collect();
        Ok((hits.iter().map(|hits| hits.records).sum::<u64>() <= room).then_some(hits))
    }

    /// Sets the ranges of `scratch` to a unit's candidates from position `from` on, and returns the number of pairs.
    pub(super) fn find_candidates(
        &self,
        left: &Layout,
        unit: &Unit,
        from: usize,
        scratch: &mut Scratch,
    ) -> u64 {
        let Scratch { adjacent, ranges, .. } = scratch;
        ranges.clear();
        left.candidates(unit.block.clone(), &self.right, from, self, adjacent, ranges);
        if unit.parts > 1 {
            *ranges = stripes(ranges, unit.part, unit.parts);
        }
        (unit.block.len() * ranges.iter().map(Range::len).sum::<usize>()) as u64
    }

    /// Joins a block, whose rows are in `tiles`, against ranges of right positions.
    pub(super) fn run_kernel(
        &self,
        block: Range<usize>,
        tiles: &[Line],
        ranges: &[Range<usize>],
        sink: &mut impl Sink,
    ) {
        let (right, tune) = (&*self.right, self.context.tune);
        if let Some(shape) = self.method.product.as_ref().map(matrix::Shape::of) {
            let shape = if tune.shortc { shape } else { shape.without_looks() };
            tune.simd.run(Matrix { block, tiles, right, ranges, shape, sink });
        } else {
            let norm = self.problem.geometry.norm;
            tune.simd.run(Direct { block, tile: tiles, right, ranges, norm, shortc: tune.shortc, sink });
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
