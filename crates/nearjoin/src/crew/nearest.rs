//! A search for the nearest rows that is dealt.
//!
//! The dense cells are at the deque's front, so GPUs get those and the CPU the sparse ones. A unit's rows meet one block after
//! another, and each block's lists are merged into theirs. Every cell meets the nearest block first, after which most of its
//! rows cannot reach any other.

use std::mem::MaybeUninit;
use std::ops::Range;

use rayon::prelude::*;

use super::cells::{Part, batches};
use super::deal::{Deal, Stop};
use super::deque::Unit;
use super::shift::{Block, Excerpt, Shift};
use super::{Crew, Route};
use crate::Result;
use crate::host::Scattered;
use crate::monitor::Progress;
use crate::prepare::{Own, Problem, Radius, Wanted};
use crate::schedule::{Goal, Keep, Lists, Slice, Target, Task};
use crate::sink::Columns;

/// A task whose search waits until there is somewhere to put its lists.
struct Deferred<'c, 'a> {
    crew: &'c Crew<'a>,
    task: Task,
}

/// The lists of a span of rows, which are sorted and padded at all times. Only the unit that has a row touches its list.
struct Table<'t> {
    first_row: u32,
    wanted: Wanted,
    absent: u32,
    right: Scattered<'t, u32>,
    distances: Scattered<'t, f64>,
}

impl Crew<'_> {
    pub(super) fn defer_nearest(&self, task: &Task) -> Slice<'_> {
        let (span, lists) = (task.rows.span(), Box::new(Deferred { crew: self, task: task.clone() }));
        let pairs = span.len() as u64 * self.problem.wanted.map_or(0, |wanted| wanted.k as u64);
        Slice { span, pairs, records: 0, offsets: Vec::new(), lists: Some(lists) }
    }
}

impl Lists for Deferred<'_, '_> {
    fn write(
        &self,
        _: &[u64],
        _: Range<usize>,
        mut target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (Self { crew, task }, absent) = (self, self.crew.problem.right.rows as u32);
        let Some(wanted) = crew.problem.wanted else { return Ok(()) };
        if task.rows.len() < task.rows.span().len() {
            target.fill_missing(absent);
        }
        let (right, distances) =
            (Scattered::new(target.right), Scattered::new(target.distances.unwrap_or_default()));
        let table = &Table { first_row: task.rows.span().start, wanted, absent, right, distances };
        loop {
            let members = match crew.route(task) {
                Route::Straight(member, _) => vec![member],
                Route::Dealt(members) => members,
            };
            match crew.run(&members, task, progress, &|deal, shift, unit, progress| {
                table.fill(deal, shift, unit, progress)
            }) {
                Ok(()) => return Ok(()),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Retired) => {}
            }
        }
    }
}

impl Table<'_> {
    /// # Safety
    /// No other thread may use the same row meanwhile.
    #[allow(clippy::mut_from_ref)]
    unsafe fn list(&self, row: u32) -> (&mut [MaybeUninit<u32>], &mut [MaybeUninit<f64>]) {
        let (k, start) = (self.wanted.k, (row - self.first_row) as usize * self.wanted.k);
        // SAFETY: each row has a range of its own.
        unsafe { (self.right.part(start, k), self.distances.part(start, k)) }
    }

    fn fill(&self, deal: &Deal<'_>, shift: &Shift<'_>, unit: &Unit, progress: Progress<'_>) -> Result<()> {
        let (problem, space, cells) = (&shift.problem, deal.space, &deal.left[unit.own.clone()]);
        let clear = |row: u32| {
            // SAFETY: the row is in one cell of this unit.
            let (right, distances) = unsafe { self.list(row) };
            right.fill(MaybeUninit::new(self.absent));
            distances.fill(MaybeUninit::new(f64::INFINITY));
            if self.wanted.own == Own::First {
                (right[0], distances[0]) = (MaybeUninit::new(row), MaybeUninit::new(0.0));
            }
        };
        shift.context.stage("merge", || cells.par_iter().for_each(|cell| cell.rows.iter().for_each(clear)));
        if problem.sought() == 0 {
            return Ok(());
        }
        // SAFETY: the list was filled above, and its row is in one batch at a time.
        let farthest =
            |row: u32| unsafe { self.list(row).1[self.wanted.k - 1].assume_init() }.min(problem.eps);
        let radius = |row: u32| Radius::new(problem.metric.radius(farthest(row))).outer;

        let blocks = batches(&Vec::from_iter(deal.right.iter().map(Part::whole)), shift.block_rows);
        let crowd = |cell, parts: &[Part<'_>]| {
            parts.iter().map(|part| deal.workload(cell, part.cell) * part.len() as f64).sum::<f64>()
        };
        let home = |cell| {
            (0..blocks.len())
                .map(|block| (block, crowd(cell, &blocks[block])))
                .min_by(|a, b| b.1.total_cmp(&a.1))
        };
        let homes: Vec<_> = cells.iter().map(|cell| home(cell).map_or(0, |home| home.0)).collect();
        for (round, (block, parts)) in blocks.iter().enumerate().cycle().take(2 * blocks.len()).enumerate() {
            let at_home = round < blocks.len();
            let due = cells.par_iter().zip(&homes).filter(|&(cell, &home)| {
                let widest = || cell.rows.iter().map(radius).fold(0.0, f64::max);
                let gap = || {
                    parts
                        .iter()
                        .map(|part| space.gap(&cell.bounds, &part.cell.bounds))
                        .fold(f64::INFINITY, f64::min)
                };
                (home == block) == at_home && (gap() == 0.0 || gap() <= widest())
            });
            let due: Vec<_> = shift.context.pool.run(|| due.map(|(cell, _)| Part::whole(cell)).collect());
            let (work, rounds) = (
                batches(&due, shift.batch_rows),
                if blocks.len() == 1 { 1.0 } else { 2.0 * blocks.len() as f64 },
            );
            if work.is_empty() {
                continue;
            }
            let (block, progress) =
                (&shift.block(parts)?, progress.part(round as f64 / rounds, (round + 1) as f64 / rounds));
            shift.on_lanes(&work, |lane, step, batch| {
                let left = shift.batch(space, [batch, parts], radius);
                let eps =
                    if at_home { problem.eps } else { left.rows.iter().map(farthest).fold(0.0, f64::max) };
                let progress =
                    progress.part(step as f64 / work.len() as f64, (step + 1) as f64 / work.len() as f64);
                self.meet(shift, (lane, block), (&left, eps), progress)
            })?;
        }
        Ok(())
    }

    /// Merges a block's rows within `eps` into a batch's lists.
    fn meet(
        &self,
        shift: &Shift<'_>,
        (lane, block): (usize, &Block<'_>),
        (left, eps): (&Excerpt<'_>, f64),
        progress: Progress<'_>,
    ) -> Result<()> {
        if left.rows.len() == 0 {
            return Ok(());
        }
        // A row may find itself.
        let (right, related) = (&block.right, self.wanted.own != Own::Unrelated);
        let k = (shift.problem.sought() + usize::from(related)).min(right.table.usable.len());
        let wanted = Some(Wanted { k, own: Own::Unrelated });
        let problem = Problem { left: &left.table, right: &right.table, wanted, ..shift.problem }.within(eps);
        let (task, mut found) =
            (Task::new(left.table.usable.clone(), Goal::Nearest, Keep::All), Columns::new(false, true));
        shift.join((lane, block), problem, task, progress, |slice, progress| {
            found.clear();
            found.append_table(&slice, 0, progress)?;
            let lists =
                found.right.par_chunks(k).zip(found.distances.as_deref().unwrap_or_default().par_chunks(k));
            let merge = |merged: &mut Vec<_>, (place, (others, distances)): (usize, (&[u32], &[f64]))| {
                let row = left.rows.get(slice.span.start as usize + place);
                let offers = distances
                    .iter()
                    .zip(others)
                    .take_while(|(_, other)| (**other as usize) < right.table.rows);
                let offers = offers.map(|(&distance, &other)| (distance, right.rows.get(other as usize)));
                self.merge(row, offers.filter(|offer| !related || offer.1 != row), merged);
            };
            shift
                .context
                .stage("merge", || lists.enumerate().with_min_len(256).for_each_init(Vec::new, merge));
            Ok(())
        })
    }

    /// `offers` are sorted as a list is.
    fn merge(&self, row: u32, offers: impl Iterator<Item = (f64, u32)>, old: &mut Vec<(f64, u32)>) {
        // SAFETY: the row is in one batch at a time.
        let ((right, distances), given) = (unsafe { self.list(row) }, self.wanted.given());
        old.clear();
        // SAFETY: its list was filled when its unit began.
        old.extend(
            distances
                .iter()
                .zip(&*right)
                .skip(given)
                .map(|(distance, other)| unsafe { (distance.assume_init(), other.assume_init()) }),
        );
        let (mut offers, mut kept) = (offers.peekable(), 0);
        for (slot, distance) in right.iter_mut().zip(distances).skip(given) {
            let next = offers.next_if(|offer| *offer < old[kept]).unwrap_or_else(|| {
                kept += 1;
                old[kept - 1]
            });
            (*distance, *slot) = (MaybeUninit::new(next.0), MaybeUninit::new(next.1));
        }
    }
}
