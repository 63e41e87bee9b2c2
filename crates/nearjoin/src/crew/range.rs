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

/// A block, the left rows that meet it, and whether it meets itself.
struct Step<'c> {
    right: Vec<Part<'c>>,
    left: Vec<Part<'c>>,
    itself: bool,
}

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

    fn step<'c>(&self, right: Vec<Part<'c>>, mut left: Vec<Part<'c>>, itself: bool) -> Step<'c> {
        left.retain(|part| self.reaches(part, &right));
        Step { right, left, itself }
    }

    fn steps<'c>(&'c self, own: Vec<Part<'c>>) -> Vec<Step<'c>> {
        let task = self.deal.task;
        let first = if task.keep == Keep::Later { task.rows.span().start + 1 } else { 0 };
        let right = self.deal.right.iter().filter(|cell| cell.rows.span().end > first).map(Part::whole);
        let blocks =
            batches(&Vec::from_iter(right.filter(|part| self.reaches(part, &own))), self.shift.block_rows);
        blocks.into_iter().map(|right| self.step(right, own.clone(), false)).collect()
    }

    fn mirrored_steps<'c>(&self, own: &[Part<'c>], mut others: Vec<Part<'c>>) -> Vec<Step<'c>> {
        others.retain(|part| self.reaches(part, own));
        let ([few, many], blocks) = (
            [own, &others].map(|parts| parts.iter().map(Part::len).sum::<usize>()),
            batches(own, self.shift.block_rows),
        );
        // Each left row searches the index, so the larger side is best indexed.
        let last = (few < many && many <= self.shift.block_rows)
            .then(|| self.step(std::mem::take(&mut others), own.to_vec(), false));
        let after = |place: usize| [&blocks[place + 1..].concat()[..], &others].concat();
        (0..blocks.len())
            .map(|place| self.step(blocks[place].clone(), after(place), true))
            .chain(last)
            .collect()
    }

    fn run(&self, unit: &Unit, progress: Progress<'_>) -> Result<()> {
        let Self { deal, shift, .. } = *self;
        let [own, others] = [&unit.own, &unit.others]
            .map(|cells| Vec::from_iter(deal.left[cells.clone()].iter().map(|cell| Part::whole(cell))));
        let steps = if deal.mirrored { self.mirrored_steps(&own, others) } else { self.steps(own) };
        let weights: Vec<_> = steps.iter().map(|step| self.share(&step.left, &step.right) + 1e-9).collect();
        let (total, mut to) = (weights.iter().sum::<f64>(), 0.0);
        for (Step { right: parts, left, itself }, weight) in steps.iter().zip(weights) {
            let (block, from) = (&shift.block(parts)?, to);
            to += weight / total;
            let mut work: Vec<_> = itself.then_some(None).into_iter().collect();
            work.extend(batches(left, shift.batch_rows).into_iter().map(Some));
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
