//! A search for the nearest rows that is partitioned.
//!
//! The dense cells are at the deque's front, so GPUs get those and the CPU the sparse ones. A unit's rows meet one block after
//! another, and each block's lists are merged into theirs. Every cell meets the nearest block first, after which most of its
//! rows cannot reach any other.

use rayon::prelude::*;

use super::WorkerSet;
use super::blocks::BlockRunner;
use super::cells::{Cell, CellPart, batches};
use super::deque::WorkUnit;
use super::partition::Partition;
use super::slot::WorkerSlot;
use crate::backend::{Size, Stop, Task};
use crate::data::{NearestLists, Target};
use crate::runtime::{Progress, Result};
use crate::space::Radius;

impl WorkerSet<'_> {
    /// Returns false if these workers have failed, and there are others.
    pub(super) fn partition_nearest(
        &self,
        slots: &[&WorkerSlot],
        task: &Task,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<bool, Stop> {
        let lists = &NearestLists::new(self.problem.query, &task.rows, self.problem.absent(), target);
        self.partition(slots, task, progress, &|partition, runner, unit, progress| {
            fill(lists, partition, runner, unit, progress)
        })
    }
}

fn fill(
    lists: &NearestLists<'_>,
    partition: &Partition<'_>,
    runner: &BlockRunner<'_>,
    unit: &WorkUnit,
    progress: Progress<'_>,
) -> Result<(), Stop> {
    let (problem, boxes, cells) = (&runner.problem, partition.boxes, &partition.left[unit.own.clone()]);
    // SAFETY: the row is in one cell of this unit.
    let clear = |row: u32| unsafe { lists.write(row, &[]) };
    runner.context.stage("merge", || cells.par_iter().for_each(|cell| cell.rows.iter().for_each(clear)));
    if problem.sought() == 0 {
        return Ok(());
    }
    // SAFETY: the list was filled above, and its row is in one batch at a time.
    let farthest = |row: u32| unsafe { lists.farthest(row) }.min(problem.query.eps);
    let radius = |row: u32| Radius::new(problem.geometry.space.radius(farthest(row))).outer;

    let blocks = batches(&Vec::from_iter(partition.right.iter().map(CellPart::whole)), runner.block_rows);
    let gap = |cell: &Cell, parts: &[CellPart<'_>]| {
        parts.iter().map(|part| boxes.gap(&cell.bounds, &part.cell.bounds)).fold(f64::INFINITY, f64::min)
    };
    let crowd = |cell: &Cell, parts: &[CellPart<'_>]| {
        parts.iter().map(|part| partition.workload(cell, part.cell) * part.len() as f64).sum::<f64>()
    };
    let home = |cell: &&Cell| {
        let ranks = blocks.iter().map(|parts| (gap(cell, parts), crowd(cell, parts))).enumerate();
        ranks.min_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1))).map_or(0, |home| home.0)
    };
    let homes: Vec<_> = runner.context.pool.run(|| cells.par_iter().map(home).collect());
    for (round, (block, parts)) in blocks.iter().enumerate().cycle().take(2 * blocks.len()).enumerate() {
        let at_home = round < blocks.len();
        let due = cells.par_iter().zip(&homes).filter(|&(cell, &home)| {
            let widest = || cell.rows.iter().map(radius).fold(0.0, f64::max);
            (home == block) == at_home && (gap(cell, parts) == 0.0 || gap(cell, parts) <= widest())
        });
        let due: Vec<_> = runner.context.pool.run(|| due.map(|(cell, _)| CellPart::whole(cell)).collect());
        let work = batches(&due, runner.batch_rows);
        let rounds = if blocks.len() == 1 { 1.0 } else { 2.0 * blocks.len() as f64 };
        if work.is_empty() {
            continue;
        }
        let block = &runner.block(parts)?;
        let progress = progress.part(round as f64 / rounds, (round + 1) as f64 / rounds);
        runner.on_lanes(block, &work, progress, |lane, batch| {
            let left = runner.batch(boxes, batch, parts, radius);
            let eps =
                if at_home { problem.query.eps } else { left.rows.iter().map(farthest).fold(0.0, f64::max) };
            // SAFETY: the lists were written when the unit began, and a row is in one batch at a time.
            unsafe { runner.join(lane, Some(&left), eps, Size::default(), lists) }
        })?;
    }
    Ok(())
}
