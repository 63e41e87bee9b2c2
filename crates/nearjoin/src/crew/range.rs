//! A range join that is dealt.
//!
//! A unit joins its cells against the right cells in reach. In a mirrored join its cells are the blocks instead. Each is joined
//! with itself and with the cells that come after it, and a pair between the two goes to both its rows.

use super::Crew;
use super::cells::{Part, batches};
use super::deal::{Deal, Stop};
use super::deque::Unit;
use super::harvest::{Harvest, Room};
use super::member::Member;
use super::pieces::Sorter;
use super::shift::{Block, Excerpt, Shift};
use crate::Result;
use crate::monitor::Progress;
use crate::prepare::Problem;
use crate::schedule::{Keep, Slice, Task};

/// One unit on one member.
struct Round<'r> {
    deal: &'r Deal<'r>,
    shift: &'r Shift<'r>,
    harvest: Harvest<'r>,
}

impl Crew<'_> {
    /// Returns `None` if the pieces outgrow their room.
    pub(super) fn deal_range(
        &self,
        members: &[&Member],
        task: &Task,
        progress: Progress<'_>,
    ) -> Result<Option<Slice<'_>>, Stop> {
        let room = &Room::new(&self.problem, task, self.context);
        let all = Harvest::new(room);
        let outcome = self.run(members, task, progress, &|deal, shift, unit, progress| {
            let round = Round { deal, shift, harvest: Harvest::new(room) };
            round.run(unit, progress).map(|()| all.absorb(round.harvest))
        });
        match outcome {
            Err(Stop::Failed(error)) if Room::overflowed(&error) => Ok(None),
            outcome => outcome.map(|()| Some(all.into_slice(task, self.problem, self.context))),
        }
    }
}

impl Round<'_> {
    fn reaches(&self, part: &Part<'_>, others: &[Part<'_>]) -> bool {
        let (space, radius) = (self.deal.space, self.shift.problem.radius.outer);
        others.iter().any(|other| space.gap(&part.cell.bounds, &other.cell.bounds) <= radius)
    }

    /// The share of the whole task's workload that lies between these rows.
    fn share(&self, left: &[Part<'_>], right: &[Part<'_>]) -> f64 {
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        pairs.map(|(a, b)| self.deal.workload(a.cell, b.cell) * a.len() as f64 * b.len() as f64).sum::<f64>()
            / self.deal.total
    }

    /// The blocks of a unit that is not mirrored.
    fn right_blocks(&self, own: &[Part<'_>]) -> Vec<Vec<Part<'_>>> {
        let task = self.deal.task;
        let first = if task.keep == Keep::Later { task.rows.span().start + 1 } else { 0 };
        let right = self.deal.right.iter().filter(|cell| cell.rows.span().end > first).map(Part::whole);
        batches(&Vec::from_iter(right.filter(|part| self.reaches(part, own))), self.shift.block_rows)
    }

    fn run(&self, unit: &Unit, progress: Progress<'_>) -> Result<()> {
        let Self { deal, shift, .. } = *self;
        let [own, mut others] = [&unit.own, &unit.others]
            .map(|cells| Vec::from_iter(deal.left[cells.clone()].iter().map(|cell| Part::whole(cell))));
        others.retain(|part| deal.mirrored && self.reaches(part, &own));
        let mut blocks =
            if deal.mirrored { batches(&own, shift.block_rows) } else { self.right_blocks(&own) };
        let (mirrored, [few, many]) = (
            if deal.mirrored { blocks.len() } else { 0 },
            [&own, &others].map(|parts| parts.iter().map(Part::len).sum::<usize>()),
        );
        // Each left row searches the index, so the larger side is best indexed.
        if few < many && many <= shift.block_rows {
            blocks.push(std::mem::take(&mut others));
        }
        let left_of = |place: usize| {
            let later = || blocks[place + 1..mirrored].iter().flatten().chain(&others).cloned().collect();
            let mut left = if place < mirrored { later() } else { own.clone() };
            left.retain(|part| self.reaches(part, &blocks[place]));
            left
        };
        // The first blocks of a mirrored join have the most rows after them.
        let done = |steps: usize| {
            1.0 - (1.0 - steps as f64 / blocks.len() as f64).powi(1 + i32::from(deal.mirrored))
        };
        for (place, parts) in blocks.iter().enumerate() {
            let (block, from, to) = (&shift.block(parts)?, done(place), done(place + 1));
            let mut work: Vec<_> = (place < mirrored).then_some(None).into_iter().collect();
            work.extend(batches(&left_of(place), shift.batch_rows).into_iter().map(Some));
            shift.on_lanes(&work, |lane, step, batch| {
                let progress = progress
                    .part(from, to)
                    .part(step as f64 / work.len() as f64, (step + 1) as f64 / work.len() as f64);
                let Some(batch) = batch else {
                    return self.meet((lane, block), None, self.share(parts, parts), progress);
                };
                let left = shift.batch(deal.space, [batch, parts], |_| shift.problem.radius.outer);
                self.meet((lane, block), Some(&left), self.share(batch, parts), progress)
            })?;
        }
        Ok(())
    }

    /// Joins a batch, or else the block itself, against a block.
    fn meet(
        &self,
        (lane, block): (usize, &Block<'_>),
        batch: Option<&Excerpt<'_>>,
        share: f64,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (&Self { deal, shift, .. }, whole) = (self, self.deal.task);
        let (left, right) = (batch.unwrap_or(&block.right), &block.right);
        if left.rows.len() == 0 {
            return Ok(());
        }
        let (keep, filter) = if batch.is_some() { (Keep::All, whole.keep) } else { (whole.keep, Keep::All) };
        let task = Task {
            expected: whole.expected.times(share),
            ..Task::new(left.table.usable.clone(), whole.goal, keep)
        };
        let both_ways = deal.mirrored && batch.is_some();
        let sorter =
            Sorter { numbers: [&left.rows, &right.rows], keep: filter, both_ways, context: shift.context };
        let problem = Problem { left: &left.table, right: &right.table, ..shift.problem };
        shift.join((lane, block), problem, task, progress, |slice, progress| {
            self.harvest.take(&slice, sorter, progress)
        })
    }
}
