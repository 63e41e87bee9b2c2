//! A search for the nearest rows that is dealt.
//!
//! The dense cells are at the deque's front, so GPUs get those and the CPU the sparse ones. A unit's rows meet one block after
//! another, and each block's lists are merged into theirs. Every cell meets the nearest block first, after which most of its
//! rows cannot reach any other.

use std::ops::Range;

use rayon::prelude::*;

use super::cells::{Cell, Part, batches};
use super::deal::{Deal, Stop};
use super::deque::Unit;
use super::shift::{Block, Excerpt, Shift};
use super::table::Table;
use super::{Crew, Route};
use crate::Result;
use crate::monitor::Progress;
use crate::prepare::{Problem, Radius};
use crate::schedule::{Goal, Keep, Lists, Slice, Target, Task};

/// A task whose search waits until there is somewhere to put its lists.
struct Deferred<'c, 'a> {
    crew: &'c Crew<'a>,
    task: Task,
}

impl Crew<'_> {
    pub(super) fn defer_nearest(&self, task: &Task) -> Slice<'_> {
        Table::deferred(&self.problem, task, Box::new(Deferred { crew: self, task: task.clone() }))
    }
}

impl Lists for Deferred<'_, '_> {
    fn write(&self, _: &[u64], _: Range<usize>, target: Target<'_>, progress: Progress<'_>) -> Result<()> {
        let Self { crew, task } = self;
        let Some(table) = &Table::new(&crew.problem, task, target) else { return Ok(()) };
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
    fn fill(&self, deal: &Deal<'_>, shift: &Shift<'_>, unit: &Unit, progress: Progress<'_>) -> Result<()> {
        let (problem, space, cells) = (&shift.problem, deal.space, &deal.left[unit.own.clone()]);
        // SAFETY: the row is in one cell of this unit.
        let clear = |row: u32| unsafe { self.clear(row) };
        shift.context.stage("merge", || cells.par_iter().for_each(|cell| cell.rows.iter().for_each(clear)));
        if problem.sought() == 0 {
            return Ok(());
        }
        // SAFETY: the list was filled above, and its row is in one batch at a time.
        let farthest = |row: u32| unsafe { self.farthest(row) }.min(problem.eps);
        let radius = |row: u32| Radius::new(problem.geometry.radius(farthest(row))).outer;

        let blocks = batches(&Vec::from_iter(deal.right.iter().map(Part::whole)), shift.block_rows);
        let gap = |cell: &Cell, parts: &[Part<'_>]| {
            parts.iter().map(|part| space.gap(&cell.bounds, &part.cell.bounds)).fold(f64::INFINITY, f64::min)
        };
        let crowd = |cell: &Cell, parts: &[Part<'_>]| {
            parts.iter().map(|part| deal.workload(cell, part.cell) * part.len() as f64).sum::<f64>()
        };
        let home = |cell: &&Cell| {
            let ranks = blocks.iter().map(|parts| (gap(cell, parts), crowd(cell, parts))).enumerate();
            ranks
                .min_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1)))
                .map_or(0, |home| home.0)
        };
        let homes: Vec<_> = shift.context.pool.run(|| cells.par_iter().map(home).collect());
        for (round, (block, parts)) in blocks.iter().enumerate().cycle().take(2 * blocks.len()).enumerate() {
            let at_home = round < blocks.len();
            let due = cells.par_iter().zip(&homes).filter(|&(cell, &home)| {
                let widest = || cell.rows.iter().map(radius).fold(0.0, f64::max);
                (home == block) == at_home && (gap(cell, parts) == 0.0 || gap(cell, parts) <= widest())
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
        let right = &block.right;
        let wanted = Some(self.wanted_of(right.table.usable.len()));
        let problem = Problem { left: &left.table, right: &right.table, wanted, ..shift.problem }.within(eps);
        let task = Task::new(left.table.usable.clone(), Goal::Nearest, Keep::All);
        // SAFETY: the lists were cleared when the unit began, and a row is in one batch at a time.
        shift.join((lane, block), problem, task, progress, |slice, progress| unsafe {
            self.take(&slice, [&left.rows, &right.rows], shift.context, progress)
        })
    }
}
