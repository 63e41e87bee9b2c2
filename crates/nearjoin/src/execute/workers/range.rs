//! A range join that is partitioned.
//!
//! A unit joins its cells against the right cells in reach. In a mirrored join its cells are the blocks instead. Each is joined
//! with itself and with the cells that come after it, and a pair between the two goes to both its rows.

use super::WorkerSet;
use super::blocks::{Batch, BlockRunner, Turn, compact_records};
use super::cells::{Cell, CellPart, all_rows, batches, count_rows};
use super::deque::WorkUnit;
use super::partition::Partition;
use super::slot::WorkerSlot;
use crate::backend::{Size, Stop, Task};
use crate::data::Pairing;
use crate::execute::merge::{PartialLists, Room};
use crate::runtime::{Pool, Progress, Result};

/// One unit on one worker.
struct Round<'r> {
    partition: &'r Partition<'r>,
    runner: &'r BlockRunner<'r>,
    lists: PartialLists<'r>,
}

impl WorkerSet<'_> {
    /// Returns `None` if these workers have failed, and there are others.
    pub(super) fn partition_range<'r>(
        &self,
        slots: &[&WorkerSlot],
        task: &'r Task,
        room: &'r Room,
        progress: Progress<'_>,
    ) -> Result<Option<PartialLists<'r>>, Stop> {
        let all = PartialLists::new(task, room);
        let is_done = self.partition(slots, task, progress, &|partition, runner, unit, progress| {
            let round = Round { partition, runner, lists: PartialLists::new(task, room) };
            round.run(unit, progress).map(|()| all.append(round.lists))
        })?;
        Ok(is_done.then_some(all))
    }
}

impl Round<'_> {
    fn whole<'c>(&self, cell: &'c Cell) -> CellPart<'c> {
        CellPart::whole(cell, self.runner.problem.radius.outer)
    }

    fn reaches(&self, part: &CellPart<'_>, others: &[CellPart<'_>]) -> bool {
        self.partition.boxes.reaches(part, others)
    }

    /// The share of the whole task's workload that lies between these rows.
    fn share(&self, left: &[CellPart<'_>], right: &[CellPart<'_>]) -> f64 {
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        pairs
            .map(|(a, b)| self.partition.workload(a.cell, b.cell) * a.len() as f64 * b.len() as f64)
            .sum::<f64>()
            / self.partition.total
    }

    /// What so many left rows should find, given that share.
    fn expected(&self, share: f64, rows: usize) -> Size {
        let Size { matches, records } = self.partition.task.expected.times(share);
        let compact = rows as f64 * compact_records(matches / rows as f64);
        Size { matches, records: if self.partition.scanning { records } else { records.min(compact) } }
    }

    /// The blocks of a unit that is not mirrored.
    fn right_blocks(&self, own: &[CellPart<'_>]) -> Vec<Vec<CellPart<'_>>> {
        let task = self.partition.task;
        let first = if task.pairing == Pairing::Later { task.rows.span().start + 1 } else { 0 };
        let right = self.partition.right.iter().filter(|cell| cell.end > first).map(|cell| self.whole(cell));
        batches(&Vec::from_iter(right.filter(|part| self.reaches(part, own))), self.runner.block_rows)
    }

    fn run(&self, unit: &WorkUnit, progress: Progress<'_>) -> Result<(), Stop> {
        let Self { partition, runner, .. } = *self;
        let [own, mut others] = [&unit.own, &unit.others]
            .map(|cells| Vec::from_iter(partition.left[cells.clone()].iter().map(|cell| self.whole(cell))));
        others.retain(|part| partition.mirrored && self.reaches(part, &own));
        let records = partition.task.expected.records * partition.task.pairing.share()
            / partition.task.rows.len() as f64;
        let mut blocks = if partition.mirrored {
            batches(&own, runner.mirrored_rows(records))
        } else {
            self.right_blocks(&own)
        };
        let mirrored = if partition.mirrored { blocks.len() } else { 0 };
        let [few, many] = [&own, &others].map(|parts| count_rows(parts));
        // Each left row searches the index, so the larger side is best indexed.
        if few < many && many <= runner.block_rows {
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
            1.0 - (1.0 - steps as f64 / blocks.len() as f64).powi(1 + i32::from(partition.mirrored))
        };
        let pick = |pool: &Pool, place: usize, left: &[CellPart<'_>]| {
            let share = |own: &CellPart<'_>| self.share(std::slice::from_ref(own), &blocks[place]);
            runner.batches(pool, partition.boxes, [left, &blocks[place]], |_| f64::INFINITY, share)
        };
        let prepare = |pool: &Pool, place: usize| {
            let stretches = batches(&left_of(place), runner.picked_rows());
            let first = pick(pool, place, stretches.first().map_or(&[], Vec::as_slice))?;
            Ok((place, runner.gather_block(pool, || all_rows(&blocks[place]))?, stretches, first))
        };
        runner.for_blocks(blocks.len(), prepare, |prepared: Result<_>| {
            let (place, Some(right), stretches, first) = prepared? else { return Ok(()) };
            let (block, parts) = (&runner.index(right)?, &blocks[place]);
            let (steps, progress) = (stretches.len().max(1), progress.part(done(place), done(place + 1)));
            let later = stretches.iter().skip(1).map(|left| pick(runner.context.pool, place, left));
            for (step, batches) in [Ok(first)].into_iter().chain(later).enumerate() {
                let batches = batches?;
                let itself = (place < mirrored && step == 0).then_some(None);
                let work = Vec::from_iter(itself.into_iter().chain(batches.iter().map(Some)));
                let [from, to] = [step, step + 1].map(|done| done as f64 / steps as f64);
                let turn = |batch: &Option<&Batch>| {
                    let left = batch.map(|batch| runner.gather(batch));
                    let share = batch.map_or_else(|| self.share(parts, parts), |batch| batch.share);
                    let expected = self.expected(share, left.as_ref().unwrap_or(&block.right).rows.len());
                    Turn { left, limits: None, expected }
                };
                // SAFETY: these are no lists of nearest rows.
                unsafe { runner.join_all(block, &work, turn, &self.lists, progress.part(from, to))? };
            }
            Ok(())
        })
    }
}
