//! Tasks of a join in blocks that are too large for memory.
//!
//! A slice of rows lies all over the input, so it would index every block again. Instead one task takes most rows or all, and what
//! it finds may spill. Only then is it cut into slices.

use super::blocks::{BlockRunner, Subset, Turn};
use super::cells::{CellPart, all_rows, batches, count_rows};
use super::slot::WorkerSlot;
use super::{Route, WorkerSet};
use crate::backend::{ByPlace, Output, Size, Slices, Stop, Task};
use crate::data::{Columns, NearestLists, Rows};
use crate::execute::merge::{PartialLists, Room};
use crate::runtime::Progress;
use crate::space::Problem;

impl ByPlace for WorkerSet<'_> {
    fn slices(&self, task: &Task, progress: Progress<'_>) -> Result<Slices<'_>, Stop> {
        self.until_done(task, |route| {
            let slots = &match route {
                Route::Partitioned(slots) => slots,
                Route::Straight(slot, _) => vec![slot],
            };
            let room = &Room::spilling(&self.problem, task, self.context);
            let lists = match self.problem.query.k {
                Some(_) => self.nearest_by_place(slots, task, room, progress),
                None => self.partition_range(slots, task, room, progress),
            };
            Ok(lists?.map(|lists| lists.into_slices(self.problem, self.context)))
        })
    }

    fn spilling_load(&self, task: &Task) -> f64 {
        Room::spilling_load(&self.problem, task)
    }

    /// Indexing all right rows would cost as much as the join, so more left rows meet one block of sampled right ones.
    fn estimate(&self, rows: &Rows, sampled: usize) -> Result<Size, Stop> {
        let (Problem { left, right, query, .. }, all) = (self.problem, self.problem.right.usable.len());
        let (task, context) = (&Task::new(query, rows.clone(), Output::Total), self.context.during(0.0, 0.0));
        self.until_done(task, |_| {
            let slot = &self.slots[self.roster.leader()];
            self.attempt(slot, 0.0, || {
                let runner = BlockRunner::alone(self, slot, context)?;
                let others = runner.block_rows.min((all / 16).max(1 << 12)).min(all);
                let Some(block) = &runner.block(|| Ok(Rows::List(right.usable.sample(others, 4))))? else {
                    return Ok(Size::default());
                };
                let own = Rows::List(rows.sample(sampled * (all / others).min(64), 3));
                let room = &Room::new(&self.problem, task, context);
                let found = PartialLists::new(task, room);
                let batches = Vec::from_iter((0..own.len()).step_by(runner.batch_rows));
                let turn = |&start: &usize| Turn {
                    left: Some(Subset::new(left, own.part(start..own.len().min(start + runner.batch_rows)))),
                    limits: None,
                    expected: Size::default(),
                };
                // SAFETY: these are no lists of nearest rows.
                unsafe { runner.join_all(block, &batches, turn, &found, context.progress)? };
                Ok(found.size().times(rows.len() as f64 / own.len() as f64 * all as f64 / others as f64))
            })
        })
    }
}

impl WorkerSet<'_> {
    /// Finds the nearest rows for one group of cells after another, each as large as leaves room for its lists.
    fn nearest_by_place<'r>(
        &self,
        slots: &[&WorkerSlot],
        task: &'r Task,
        room: &'r Room,
        progress: Progress<'_>,
    ) -> Result<Option<PartialLists<'r>>, Stop> {
        let (query, absent, context) = (self.problem.query, self.problem.absent(), self.context);
        let (own, all, mut table) =
            (self.own_cells(slots, task)?, PartialLists::new(task, room), Columns::new(false, true));
        let cells = own.as_deref().map_or_else(|| self.right_cells(slots), Ok)?;
        let each_row = table.bytes(query.length() as u64) + 32;
        let most = (context.budget.free() / 4 / each_row).min(context.tune.batch.unwrap_or(u64::MAX)).max(1);
        let groups =
            batches(&Vec::from_iter(cells.iter().map(|cell| CellPart::whole(cell, 0.0))), most as usize);
        for (place, group) in groups.iter().enumerate() {
            let _hold = context.budget.hold(count_rows(group) as u64 * each_row);
            let task = &task.part(context.stage("gather", || all_rows(group))?);
            let [from, to] = [place, place + 1].map(|done| done as f64 / groups.len() as f64);
            let target = table.room_for(task.rows.len() * query.length(), 0)?;
            let lists = &NearestLists::packed(query, &task.rows, absent, target);
            if !self.partition_nearest(slots, task, lists, progress.part(from, to))? {
                return Ok(None);
            }
            // SAFETY: all lists have been written, and no worker is left.
            let list = |place| unsafe { lists.found(place) };
            context.stage("merge", || all.take_lists(&task.rows, list, context))?;
        }
        Ok(Some(all))
    }
}
