//! The search for each left row's nearest right rows.
//!
//! The kernels are those of the range join, with a radius for each row that shrinks as its shortlist fills. A block
//! that meets all its candidates on one thread is ranked at once. Otherwise the shortlists of all rows are shared, and
//! are ranked at the end.

mod judge;
mod selection;
mod shortlist;
mod walk;

use std::mem::MaybeUninit;
use std::ops::Range;

use rayon::prelude::*;

use super::CpuWorker;
use super::layout::Layout;
use super::refine::{Scratch, UNIT_VALUES};
use super::simd::{Line, TILE};
use crate::Result;
use crate::host::{Scattered, lock};
use crate::monitor::Progress;
use crate::prepare::{Rows, Wanted};
use crate::schedule::{Keep, Lists, Slice, Target, Task};
use judge::Judge;
use selection::{Selection, Slot};
use shortlist::{Rank, Ranking};
use walk::Walk;

/// A grid hands over the rows that have more candidates than this, beyond what their lists need.
const CROWD: u64 = 1 << 15;

/// A task whose search waits until there is somewhere to put its lists.
struct Deferred<'a> {
    worker: &'a CpuWorker<'a>,
    task: Task,
    wanted: Wanted,
}

/// The lists of a span of rows.
pub struct Output<'a> {
    first_row: u32,
    wanted: Wanted,
    absent: u32,
    right: Scattered<'a, u32>,
    distances: Scattered<'a, f64>,
}

impl Lists for Deferred<'_> {
    fn write(
        &self,
        _: &[u64],
        _: Range<usize>,
        mut target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let Self { worker, task, wanted } = self;
        let (span, absent) = (task.rows.span(), worker.problem.right.rows as u32);
        if task.rows.len() < span.len() {
            target.fill_missing(absent);
        }
        let (right, distances) = (target.right, target.distances.unwrap_or_default());
        let (right, distances) = (Scattered::new(right), Scattered::new(distances));
        let output = Output { first_row: span.start, wanted: *wanted, absent, right, distances };
        worker.context.pool.run(|| worker.search(task, &output, progress))
    }
}

impl Output<'_> {
    fn prefetch(&self, row: u32) {
        let start = (row - self.first_row) as usize * self.wanted.k;
        crate::host::prefetch(self.right.address(start));
        crate::host::prefetch(self.distances.address(start));
        crate::host::prefetch(self.distances.address(start + self.wanted.k - 1));
    }

    /// # Safety
    /// No other thread may write the same row meanwhile.
    #[inline(always)]
    unsafe fn write(&self, row: u32, nearest: &[(u64, u32)]) {
        let (k, given) = (self.wanted.k, self.wanted.given());
        let start = (row - self.first_row) as usize * k;
        // SAFETY: each row has a range of its own.
        let (right, distances) = unsafe { (self.right.part(start, k), self.distances.part(start, k)) };
        let own = std::iter::repeat_n((0, row), given);
        let missing = std::iter::repeat((f64::INFINITY.to_bits(), self.absent));
        let mut slots = right.iter_mut().zip(distances);
        own.chain(nearest.iter().copied()).chain(missing.take(k - given - nearest.len())).for_each(
            |(bits, other)| {
                if let Some((row, distance)) = slots.next() {
                    (*row, *distance) = (MaybeUninit::new(other), MaybeUninit::new(f64::from_bits(bits)));
                }
            },
        );
    }
}

/// One thread's state.
#[derive(Default)]
struct Searcher {
    /// The shortlists of the current block, unless they are shared.
    slots: Vec<Slot>,
    walk: Walk,
    ranking: Ranking,
    evaluated: u64,
}

impl CpuWorker<'_> {
    pub(super) fn nearest(&self, task: &Task, wanted: Wanted) -> Slice<'_> {
        let span = task.rows.span();
        let lists = Some(Box::new(Deferred { worker: self, task: task.clone(), wanted }) as _);
        let pairs = span.len() as u64 * wanted.k as u64;
        Slice { span, pairs, records: 0, offsets: Vec::new(), lists }
    }

    fn search(&self, task: &Task, output: &Output<'_>, progress: Progress<'_>) -> Result<()> {
        let (left, recorder) = (self.arrange(&task.rows)?, self.context.recorder);
        let first_share = if self.method.fallback.is_some() { 0.7 } else { 1.0 };
        let searchers =
            recorder.time("refine", || self.select(task, &left, output, progress.part(0.0, first_share)))?;
        recorder.count("evaluated", searchers.iter().map(|searcher| searcher.evaluated).sum());
        recorder.count("rechecked", searchers.iter().map(|searcher| searcher.ranking.measured).sum());
        let Some(fallback) = &self.method.fallback else { return Ok(()) };
        let mut short: Vec<u32> = searchers.into_iter().flat_map(|searcher| searcher.ranking.short).collect();
        recorder.count("handed-over", short.len() as u64);
        if short.is_empty() {
            return Ok(());
        }
        short.par_sort_unstable();
        let worker = CpuWorker::new(
            self.problem.within(fallback.eps),
            Clone::clone(fallback),
            self.indexed.fallback.get(),
            self.context,
        );
        progress.check()?;
        self.indexed.fallback.get_or_init(|| worker.keep());
        worker.search(
            &Task::new(Rows::List(short), task.goal, task.keep),
            output,
            progress.part(first_share, 1.0),
        )
    }

    /// Runs the kernel over the ranges of `scratch`, piece by piece if they hold so many pairs that it would take long.
    fn run_stoppably(
        &self,
        block: Range<usize>,
        scratch: &Scratch,
        pairs: u64,
        selection: &mut Selection<'_, '_>,
        progress: Progress<'_>,
    ) {
        let (Scratch { tiles, ranges, .. }, step) =
            (scratch, (UNIT_VALUES / self.problem.columns()).next_multiple_of(TILE));
        if pairs <= (step * block.len()) as u64 {
            return self.run_kernel(block, tiles, ranges, selection);
        }
        let pieces = ranges.iter().flat_map(|range| {
            range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
        });
        for piece in pieces.take_while(|_| !progress.cancelled()) {
            self.run_kernel(block.clone(), tiles, std::slice::from_ref(&piece), selection);
        }
    }

    fn select(
        &self,
        task: &Task,
        left: &Layout,
        output: &Output<'_>,
        progress: Progress<'_>,
    ) -> Result<Vec<Searcher>> {
        let judge = &Judge::new(self, left, task.keep == Keep::Others);
        let can_share = self.method.is_scan()
            && Slot::bytes(judge).saturating_mul(left.len.div_ceil(TILE) as u64) <= self.room_bytes(0);
        let mut units = self.units(left, task.mirrored && self.method.mirrored && can_share);
        if !can_share {
            units.parts = 1;
        }
        let rank = |slots: &[Slot], ranking: &mut Ranking| {
            for slot in slots {
                self.context.tune.simd.run(Rank { judge, lists: &mut lock(&slot.lists), ranking, output });
            }
        };
        let shared: Vec<Slot> = if units.mirrored || units.parts > 1 {
            let slot = |tile: usize| {
                let mut slot = Slot::default();
                slot.reset(judge, tile * TILE..left.len.min((tile + 1) * TILE), left.tile(tile));
                slot
            };
            (0..left.len.div_ceil(TILE)).into_par_iter().map(slot).collect()
        } else {
            Vec::new()
        };

        let mut searchers = units.run(progress, Searcher::default, |searcher, scratch, unit| {
            let Searcher { slots, walk, ranking, evaluated } = searcher;
            let block = unit.block.clone();
            left.gather(block.clone(), &mut scratch.tiles);
            let mut selection = if shared.is_empty() {
                left.rows()[block.clone()].iter().for_each(|&row| output.prefetch(row));
                Selection::new(judge, own_slots(slots, judge, &block, &scratch.tiles), None, ranking)
            } else {
                let own = &shared[block.start / TILE..block.end.div_ceil(TILE)];
                Selection::new(judge, own, units.mirrored.then_some((&shared, block.end)), ranking)
            };
            if self.right.boxes().is_some() {
                *evaluated += walk.run(self, left, block, &scratch.tiles, &mut selection, progress);
            } else {
                let pairs =
                    self.find_candidates(left, &unit, if units.mirrored { block.start } else { 0 }, scratch);
                // A crowd that the sample missed is better left to the tree.
                if !judge.reports_short || pairs / block.len() as u64 <= CROWD + 64 * judge.rank as u64 {
                    *evaluated += pairs;
                    self.run_stoppably(block, scratch, pairs, &mut selection, progress);
                }
            }
            if shared.is_empty() {
                rank(selection.slots, ranking);
            }
            true
        })?;
        searchers.par_extend(shared.par_chunks(4).fold(Searcher::default, |mut searcher, slots| {
            if !progress.cancelled() {
                rank(slots, &mut searcher.ranking);
            }
            searcher
        }));
        progress.check().map(|()| searchers)
    }
}

/// Empty shortlists for a block, in reused room.
fn own_slots<'s>(
    slots: &'s mut Vec<Slot>,
    judge: &Judge<'_>,
    block: &Range<usize>,
    tiles: &[Line],
) -> &'s [Slot] {
    let count = block.len().div_ceil(TILE);
    slots.resize_with(slots.len().max(count), Slot::default);
    for ((slot, start), tile) in
        slots.iter_mut().zip(block.clone().step_by(TILE)).zip(tiles.chunks(tiles.len() / count))
    {
        slot.reset(judge, start..block.end.min(start + TILE), tile);
    }
    &slots[..count]
}
