//! Several joins behind the interface of one worker. No two find the same pair, and what they find is merged.

use std::fmt::Display;

use rayon::prelude::*;

use super::merge::{Merge, PartialLists, Room, SmallJoin};
use super::prepared::{Finish, PreparedJoin};
use super::scheduler::Scheduler;
use crate::backend::{Lists, Size, Slice, Stop, Task, Worker};
use crate::data::{NearestLists, Rows, Target};
use crate::runtime::{Context, Progress, Result};
use crate::space::Problem;

pub struct Combined<'a> {
    pub problem: Problem<'a>,
    /// There is at least one.
    pub parts: Vec<PartJoin<'a>>,
    pub context: Context<'a>,
}

/// Its query is [`Query::of_part`](crate::data::Query::of_part) of the whole one.
#[derive(Clone, Copy)]
pub struct PartJoin<'a> {
    pub join: PreparedJoin<'a>,
    /// The input's row for each of its own, on each side.
    pub rows: &'a [Rows; 2],
}

impl Combined<'_> {
    /// Lets `finish` join some rows through it.
    pub fn run(&self, rows: &Rows, plan: &(dyn Display + Sync), finish: Finish<'_>) -> Result<u64> {
        let scheduler = Scheduler::new(&self.problem, self, self.context);
        PreparedJoin { scheduler, backends: self.parts[0].join.backends, plan, rows, guess: None }
            .finish(finish)
    }

    /// Any lists of nearest rows must be written.
    fn join(&self, task: &Task, merge: &dyn Merge, progress: Progress<'_>) -> Result<(), Stop> {
        let pairs = |part: &PartJoin<'_>| part.join.rows.len() as f64 * part.join.problem().met();
        let (total, mut done) = (self.parts.iter().map(pairs).sum::<f64>(), 0.0);
        for part @ PartJoin { join, rows: [left, right] } in &self.parts {
            let places = left.places(task.rows.span());
            let own = join.rows.places(places.start as u32..places.end as u32);
            let wanted = &match &task.rows {
                Rows::Span(_) => join.rows.part(own),
                rows if rows.len() < own.len() => {
                    let places =
                        rows.iter().flat_map(|row| left.places(row..row + 1)).map(|place| place as u32);
                    Rows::List(places.filter(|&place| join.rows.contains(place)).collect())
                }
                rows => {
                    let places = own.map(|at| join.rows.get(at));
                    Rows::List(places.filter(|&place| rows.contains(left.get(place as usize))).collect())
                }
            };
            let progress = progress.part(done / total, (done + pairs(part)) / total);
            done += pairs(part);
            if wanted.len() == 0 {
                continue;
            }
            let expected = if self.problem.query.is_nearest() {
                Size::default()
            } else if (1.0..=task.rows.len() as f64).contains(&task.expected.matches) {
                // So few would fit even if one part had them all.
                task.expected
            } else {
                join.task(wanted, task.output)?.expected
            };
            let room = self.context.budget.free().min(1 << 30) / 8;
            let scheduler =
                Scheduler::new(join.problem(), join.scheduler.worker, Context { progress, ..self.context });
            let small = SmallJoin { left, right, wanted, both_ways: false, expected, room };
            // SAFETY: the parts run in turn.
            let remainder = unsafe { merge.absorb(small, scheduler)? };
            remainder(small, self.context)?;
        }
        Ok(())
    }
}

impl Worker for Combined<'_> {
    fn range(&self, task: &Task, progress: Progress<'_>) -> Result<Slice<'_>, Stop> {
        let room = &Room::new(&self.problem, task, self.context);
        let lists = PartialLists::new(task, room);
        self.join(task, &lists, progress)?;
        Ok(lists.into_slice(self.problem, self.context))
    }

    fn nearest(
        &self,
        task: &Task,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<Box<dyn Lists + '_>>, Stop> {
        let lists = NearestLists::new(self.problem.query, &task.rows, self.problem.absent(), target);
        // SAFETY: each place has another row.
        let clear = |place: usize| unsafe { lists.write(task.rows.get(place), &[]) };
        self.context
            .stage("merge", || (0..task.rows.len()).into_par_iter().with_min_len(1024).for_each(clear));
        self.join(task, &lists, progress).map(|()| None)
    }

    fn load(&self, task: &Task) -> f64 {
        Room::load(&self.problem, task, 8.0, self.context)
    }
}
