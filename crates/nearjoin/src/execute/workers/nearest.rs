//! A search for the nearest rows that is partitioned.
//!
//! The dense cells are at the deque's front, so GPUs get those and the CPU the sparse ones. A unit's rows meet one block after
//! another, and each block's lists are merged into theirs. Every cell meets its *home*, the nearest block, first. After that few
//! of its rows can reach another block, and few of that block's rows need to be indexed for them.

use rayon::prelude::*;

use super::WorkerSet;
use super::blocks::{Batch, BlockRunner, Turn};
use super::cells::{Cell, CellPart, all_rows, batches};
use super::partition::Partition;
use super::slot::WorkerSlot;
use crate::backend::{Size, Stop, Task};
use crate::data::NearestLists;
use crate::runtime::{Progress, Result};

impl WorkerSet<'_> {
    /// Returns false if these workers have failed, and there are others.
    pub(super) fn partition_nearest(
        &self,
        slots: &[&WorkerSlot],
        task: &Task,
        lists: &NearestLists<'_>,
        progress: Progress<'_>,
    ) -> Result<bool, Stop> {
        self.partition(slots, task, progress, &|partition, runner, unit, progress| {
            Round { lists, partition, runner }.run(&partition.left[unit.own.clone()], progress)
        })
    }
}

/// One unit on one worker.
struct Round<'r> {
    lists: &'r NearestLists<'r>,
    partition: &'r Partition<'r>,
    runner: &'r BlockRunner<'r>,
}

impl<'r> Round<'r> {
    fn farthest(&self, row: u32) -> f64 {
        // SAFETY: `run` has filled the list, and its row is in one batch at a time.
        unsafe { self.lists.farthest(row) }.min(self.runner.problem.query.eps)
    }

    fn radius(&self, distance: f64) -> f64 {
        self.runner.problem.geometry.radius(distance).outer.min(f64::MAX)
    }

    fn gap(&self, cell: &Cell, parts: &[CellPart<'_>]) -> f64 {
        parts
            .iter()
            .map(|part| self.partition.boxes.gap(&cell.bounds, &part.cell.bounds))
            .fold(f64::INFINITY, f64::min)
    }

    /// Blocks of the right cells that overlap some left ones or are the nearest to one, and then of the others, nearest first.
    fn blocks(&self, left: &[CellPart<'_>]) -> [Vec<Vec<CellPart<'r>>>; 2] {
        let (right, most) = (self.partition.right, self.runner.block_rows);
        let whole = |cell| CellPart::whole(cell, self.runner.problem.radius.outer);
        if right.iter().map(Cell::len).sum::<usize>() <= most {
            return [vec![right.iter().map(whole).collect()], Vec::new()];
        }
        let mut gaps: Vec<_> = right.par_iter().map(|cell| (self.gap(cell, left), whole(cell))).collect();
        let nearest = |own: &CellPart<'_>| {
            let gaps = right.iter().map(|cell| self.partition.boxes.gap(&own.cell.bounds, &cell.bounds));
            gaps.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map(|nearest| nearest.0)
        };
        left.par_iter()
            .filter_map(nearest)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|cell| gaps[cell].0 = 0.0);
        gaps.sort_by(|a, b| a.0.total_cmp(&b.0));
        let homes = gaps.partition_point(|(gap, _)| *gap == 0.0);
        let parts: Vec<_> = gaps.into_iter().map(|(_, part)| part).collect();
        [batches(&parts[..homes], most), batches(&parts[homes..], most)]
    }

    fn home(&self, cell: &Cell, blocks: &[Vec<CellPart<'_>>]) -> usize {
        let crowd = |parts: &[CellPart<'_>]| {
            parts.iter().map(|part| self.partition.workload(cell, part.cell) * part.len() as f64).sum::<f64>()
        };
        let ranks = blocks.iter().map(|parts| (self.gap(cell, parts), crowd(parts))).enumerate();
        ranks.min_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1))).map_or(0, |home| home.0)
    }

    fn run(&self, cells: &[&Cell], progress: Progress<'_>) -> Result<(), Stop> {
        let (problem, context) = (&self.runner.problem, self.runner.context);
        let mut left: Vec<_> = cells.iter().map(|cell| CellPart::whole(cell, problem.radius.outer)).collect();
        // SAFETY: the row is in one cell of this unit.
        let clear = |row: u32| unsafe { self.lists.write(row, &[]) };
        context.stage("merge", || {
            left.par_iter().try_for_each(|part| part.rows().map(|rows| rows.iter().for_each(clear)))
        })?;
        if problem.sought() == 0 {
            return Ok(());
        }
        let [near, far] = context.stage("partition", || self.blocks(&left));
        let homes: Vec<_> =
            context.stage("partition", || cells.par_iter().map(|cell| self.home(cell, &near)).collect());
        let all = near.len() + far.len();
        let rounds = if all == 1 { 1 } else { near.len() + all };
        for (round, (block, parts)) in
            near.iter().enumerate().chain(near.iter().chain(&far).enumerate()).take(rounds).enumerate()
        {
            let at_home = round < near.len();
            // A list that is still short may have been filled since.
            let is_stale =
                |part: &&mut CellPart<'_>| round == near.len() || !at_home && part.radius == f64::MAX;
            let narrow = |part: &mut CellPart<'_>| {
                let widest = part.rows()?.iter().map(|row| self.farthest(row)).fold(0.0, f64::max);
                part.radius = self.radius(widest);
                Ok(())
            };
            context.stage("merge", || -> Result<()> {
                left.par_iter_mut().filter(is_stale).try_for_each(narrow)
            })?;
            let due = left.iter().zip(&homes).filter(|&(part, &home)| {
                (home == block) == at_home && self.partition.boxes.reaches(part, parts)
            });
            let due: Vec<_> = due.map(|(part, _)| part.clone()).collect();
            let [from, to] = [round, round + 1].map(|done| done as f64 / rounds as f64);
            // The more blocks a row has met, the fewer rows of the next will be among its nearest.
            let nearer = (!at_home).then(|| problem.sought() as f64 / block.max(1) as f64);
            self.meet(&due, parts, nearer, progress.part(from, to))?;
        }
        Ok(())
    }

    /// Merges in what some left rows find among some right ones. Away from home, about so many are `nearer` than a row's farthest.
    fn meet(
        &self,
        left: &[CellPart<'_>],
        right: &[CellPart<'_>],
        nearer: Option<f64>,
        progress: Progress<'_>,
    ) -> Result<(), Stop> {
        let (runner, boxes, at_home) = (self.runner, self.partition.boxes, nearer.is_none());
        if left.is_empty() {
            return Ok(());
        }
        let rows = || {
            if at_home {
                all_rows(right)
            } else {
                boxes.pick(runner.problem.right, right, left, |_| f64::INFINITY)
            }
        };
        let Some(block) = &runner.block(rows)? else { return Ok(()) };
        let radius = |row| if at_home { f64::INFINITY } else { self.radius(self.farthest(row)) };
        let stretches = batches(left, runner.picked_rows());
        stretches.iter().enumerate().try_for_each(|(step, left)| {
            let [from, to] = [step, step + 1].map(|done| done as f64 / stretches.len() as f64);
            let batches = runner.batches(runner.context.pool, boxes, [left, right], radius, |_| 0.0)?;
            let turn = |batch: &Batch| {
                let left = runner.gather(batch);
                let limits =
                    (!at_home).then(|| Vec::from_iter(left.rows.iter().map(|row| self.farthest(row))));
                let matches = nearer.unwrap_or(0.0) * left.rows.len() as f64;
                Turn { left: Some(left), limits, expected: Size { matches, records: matches } }
            };
            // SAFETY: the lists were written when the unit began, and a row is in one batch at a time.
            unsafe { runner.join_all(block, &batches, turn, self.lists, progress.part(from, to)) }
        })
    }
}
