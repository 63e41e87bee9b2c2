//! The search for each left row's nearest right rows.
//!
//! The kernels are those of the range join, with a radius for each row that shrinks as its shortlist fills. A block
//! that meets all its candidates on one thread is ranked at once. Otherwise the shortlists of all rows are shared, and
//! are ranked at the end.

mod radii;
mod selection;
mod shortlist;
mod walk;

use std::ops::Range;

use rayon::prelude::*;

use super::descent::{Descend, Descent};
use super::layout::{Directory, Layout, Wanted};
use super::spans::Spans;
use super::units::{Scratch, UNIT_VALUES};
use super::{CpuIndex, CpuWorker};
use crate::backend::worker::{Stop, Task};
use crate::data::{NearestLists, Pairing, Rows};
use crate::index::Method;
use crate::runtime::{Line, Progress, Result, TILE, lock};
use crate::space::Precision;
use radii::RadiusBounds;
use selection::{Selection, Slot};
use shortlist::{Rank, Ranking};
use walk::Walk;

/// A grid hands over the rows that have more candidates than this, beyond what their lists need.
const CROWD: u64 = 1 << 15;

/// One thread's state.
#[derive(Default)]
struct Searcher {
    /// The shortlists of the current block, unless they are shared.
    slots: Vec<Slot>,
    walk: Walk,
    ranking: Ranking,
}

impl CpuWorker<'_> {
    pub(super) fn search(
        &self,
        task: &Task,
        output: &NearestLists<'_>,
        progress: Progress<'_>,
    ) -> Result<(), Stop> {
        let (left, recorder) = (self.arrange(&task.rows)?, self.context.recorder);
        let spans = &Spans::new(&left, &self.right);
        if self.method.precision() == Precision::Double {
            return recorder.time("refine", || self.descend(task, &left, spans, output, progress));
        }
        let first_share = if self.method.fallback.is_some() { 0.7 } else { 1.0 };
        let searchers = recorder
            .time("refine", || self.select(task, &left, spans, output, progress.part(0.0, first_share)))?;
        let Some(fallback) = &self.method.fallback else { return Ok(()) };
        let mut short: Vec<u32> = searchers.into_iter().flat_map(|searcher| searcher.ranking.short).collect();
        recorder.count("handed-over", short.len() as u64);
        if short.is_empty() {
            return Ok(());
        }
        short.par_sort_unstable();
        let (problem, kept) = (self.problem.within(fallback.eps), &self.index.fallback);
        let index =
            kept.get().cloned().map_or_else(|| CpuIndex::new(&problem, fallback, self.context), Ok)?;
        let worker = CpuWorker::new(
            problem,
            Method::clone(fallback),
            kept.get_or_init(|| index).clone(),
            self.context,
        );
        worker.search(
            &Task { mirrored: false, ..task.part(Rows::List(short)) },
            output,
            progress.part(first_share, 1.0),
        )
    }

    fn descend(
        &self,
        task: &Task,
        left: &Layout,
        spans: &Spans,
        output: &NearestLists<'_>,
        progress: Progress<'_>,
    ) -> Result<(), Stop> {
        let (Self { problem, right, context, .. }, mut units) = (self, self.units(task, left, false));
        let Directory::Double(tree) = &left.directory else {
            unreachable!("both sides of a join have one index")
        };
        units.parts = 1;
        let run = units.run(progress, Descent::default, |descent, scratch, unit| {
            for position in unit.block {
                let (row, positions) = (left.rows()[position], spans.of(&(position..position + 1)));
                output.prefetch(row);
                scratch.values.clear();
                tree.read(position, &mut scratch.values);
                let (point, own) = (&scratch.values, (task.pairing == Pairing::Others).then_some(row));
                let search = Descend {
                    descent,
                    point,
                    left: Some((left, position)),
                    own,
                    positions,
                    most: u64::MAX,
                    right,
                    problem,
                };
                scratch.counters.evaluated += context.tune.simd.run(search).unwrap_or(0);
                // SAFETY: a row is at one position only.
                unsafe { output.write(row, &descent.found) };
            }
            true
        });
        run.map(drop)
    }

    /// Runs the kernel over the ranges of `scratch`, piece by piece if they hold so many pairs that it would take long. Returns
    /// the number evaluated.
    fn run_stoppably(
        &self,
        block: Range<usize>,
        scratch: &Scratch,
        pairs: u64,
        selection: &mut Selection<'_, '_>,
        progress: Progress<'_>,
    ) -> u64 {
        let (Scratch { tiles, ranges, .. }, left) = (scratch, selection.bounds.left);
        let step = (UNIT_VALUES / self.problem.columns()).next_multiple_of(TILE);
        if pairs <= (step * block.len()) as u64 {
            return self.run_kernel(left, block, tiles, ranges, selection);
        }
        let pieces = ranges.iter().flat_map(|range| {
            range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
        });
        let pieces = pieces.take_while(|_| !progress.cancelled());
        pieces
            .map(|piece| self.run_kernel(left, block.clone(), tiles, std::slice::from_ref(&piece), selection))
            .sum()
    }

    fn select(
        &self,
        task: &Task,
        left: &Layout,
        spans: &Spans,
        output: &NearestLists<'_>,
        progress: Progress<'_>,
    ) -> Result<Vec<Searcher>, Stop> {
        let bounds = &RadiusBounds::new(self, left, spans, task.pairing == Pairing::Others);
        let can_share = self.method.is_scan()
            && Slot::bytes(bounds).saturating_mul(left.len.div_ceil(TILE) as u64)
                <= task.host_room(self.problem.left, self.context.budget);
        let mut units = self.units(task, left, task.mirrored && self.method.mirrored && can_share);
        if !can_share {
            units.parts = 1;
        }
        let rank = |slots: &[Slot], ranking: &mut Ranking| {
            for slot in slots {
                self.context.tune.simd.run(Rank { bounds, lists: &mut lock(&slot.lists), ranking, output });
            }
        };
        let shared: Vec<Slot> = if units.mirrored || units.parts > 1 {
            let slot = |tile: usize| {
                let mut slot = Slot::default();
                slot.reset(bounds, tile * TILE..left.len.min((tile + 1) * TILE), left.tile(tile));
                slot
            };
            (0..left.len.div_ceil(TILE)).into_par_iter().map(slot).collect()
        } else {
            Vec::new()
        };

        let mut searchers = units.run(progress, Searcher::default, |searcher, scratch, unit| {
            let Searcher { slots, walk, ranking } = searcher;
            let block = unit.block.clone();
            left.gather(block.clone(), &mut scratch.tiles);
            let mut selection = if shared.is_empty() {
                left.rows()[block.clone()].iter().for_each(|&row| output.prefetch(row));
                Selection::new(bounds, own_slots(slots, bounds, &block, &scratch.tiles), None, ranking)
            } else {
                let own = &shared[block.start / TILE..block.end.div_ceil(TILE)];
                Selection::new(bounds, own, units.mirrored.then_some((&shared, block.end)), ranking)
            };
            if self.right.boxes().is_some() {
                scratch.counters.evaluated +=
                    walk.run(self, left, block, &scratch.tiles, &mut selection, progress);
            } else {
                let (span, first) = (spans.of(&block), if units.mirrored { block.start } else { 0 });
                let wanted = Wanted {
                    positions: span.start.max(first)..span.end,
                    spans,
                    is_near: false,
                    pass_over: None,
                };
                let pairs = self.find_candidates(left, &unit, wanted, scratch);
                // A crowd that the sample missed is better left to the tree.
                if !bounds.reports_short || pairs / block.len() as u64 <= CROWD + 64 * bounds.rank as u64 {
                    scratch.counters.evaluated +=
                        self.run_stoppably(block, scratch, pairs, &mut selection, progress);
                }
            }
            if shared.is_empty() {
                rank(selection.slots, ranking);
            }
            scratch.counters.rechecked += std::mem::take(&mut ranking.measured);
            true
        })?;
        searchers.par_extend(shared.par_chunks(4).fold(Searcher::default, |mut searcher, slots| {
            if !progress.cancelled() {
                rank(slots, &mut searcher.ranking);
            }
            searcher
        }));
        self.context
            .recorder
            .count("rechecked", searchers.iter().map(|searcher| searcher.ranking.measured).sum());
        Ok(progress.check().map(|()| searchers)?)
    }
}

/// Empty shortlists for a block, in reused room.
fn own_slots<'s>(
    slots: &'s mut Vec<Slot>,
    bounds: &RadiusBounds<'_>,
    block: &Range<usize>,
    tiles: &[Line],
) -> &'s [Slot] {
    let count = block.len().div_ceil(TILE);
    slots.resize_with(slots.len().max(count), Slot::default);
    for ((slot, start), tile) in
        slots.iter_mut().zip(block.clone().step_by(TILE)).zip(tiles.chunks(tiles.len() / count))
    {
        slot.reset(bounds, start..block.end.min(start + TILE), tile);
    }
    &slots[..count]
}
