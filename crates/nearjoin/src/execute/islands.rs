//! A join whose input has [`Islands`]. Each is a small join with a frame and a plan of its own, and so are the other left rows
//! against all right rows. What they find is merged.

use std::fmt;

use rayon::prelude::*;

use super::merge::{Merge, PartialLists, Room, SmallJoin};
use super::prepared::Sides;
use crate::backend::{Backends, Lists, Output, Size, Slice, Stop, Task, Worker};
use crate::data::{NearestLists, Rows, Target};
use crate::options::Device;
use crate::runtime::{Budget, Context, Progress, Result};
use crate::space::{Islands, Problem};

/// Joins that compare fewer values than this run side by side on the CPU, each on about one thread.
const MODEST_VALUES: f64 = 2e9;

pub struct IslandJoin<'a> {
    pub problem: Problem<'a>,
    pub islands: Islands,
    pub backends: &'a Backends,
    pub context: Context<'a>,
}

/// Some left rows of a task, and all the right rows that they can want.
struct Part<'p> {
    left: Rows,
    right: &'p Rows,
}

impl Part<'_> {
    fn pairs(&self) -> f64 {
        self.left.len() as f64 * self.right.len() as f64
    }
}

impl IslandJoin<'_> {
    /// It is a self-join if it can be.
    ///
    /// # Safety
    /// As for [`Merge::absorb`].
    unsafe fn join_part(
        &self,
        Part { left, right }: &Part<'_>,
        output: Output,
        merge: &dyn Merge,
        backends: &Backends,
        context: Context<'_>,
    ) -> Result<(), Stop> {
        let problem = &self.problem;
        let same = problem.is_self_join() && left.len() == right.len();
        let copied = left.len() + if same || matches!(right, Rows::Span(_)) { 0 } else { right.len() };
        let _hold =
            context.budget.hold((copied * problem.left.row_size().max(problem.right.row_size())) as u64);
        let room = context.budget.free().min(1 << 30) / 8;
        let copy = || {
            Sides::new(problem.left.part(left), (!same).then(|| problem.right.part(right)), problem.geometry)
        };
        let (query, mut outcome) = (problem.query.of_part(right.len(), same), Ok(()));
        context.stage("gather", copy).run(query, backends, context, &mut |join| {
            let expected =
                if query.is_nearest() { Size::default() } else { join.task(join.rows, output)?.expected };
            // SAFETY: by the caller's promise.
            outcome = unsafe {
                merge.absorb(SmallJoin { left, right, both_ways: false, expected, room }, join.scheduler)
            };
            Ok(0)
        })?;
        outcome
    }

    /// Any lists of nearest rows must be written.
    fn join(&self, task: &Task, merge: &dyn Merge, progress: Progress<'_>) -> Result<(), Stop> {
        let (Self { problem, islands, backends, .. }, context) = (self, Context { progress, ..self.context });
        let all = islands.islands.iter().map(|island| (&island.left, &island.right));
        let parts = all.chain([(&islands.rest, &problem.right.usable)]).map(|(left, right)| {
            let own = left.places(task.rows.span()).map(|place| left.get(place));
            Part { left: Rows::List(own.filter(|&row| task.rows.contains(row)).collect()), right }
        });
        // SAFETY: a left row is in one part.
        let join = |part: &Part<'_>, backends, context: Context<'_>| unsafe {
            self.join_part(part, task.output, merge, backends, context)
        };
        let (share, host) =
            (context.budget.free() / (2 * context.pool.threads() as u64), &backends.only_host());
        let is_modest = |part: &Part<'_>| {
            let (values, columns) = (part.left.len() + part.right.len(), problem.columns());
            let is_small = part.pairs() * (columns as f64) < MODEST_VALUES
                && part.right.len() < problem.right.usable.len() / 8;
            backends.device != Device::Gpu && is_small && 64 * (values * columns) as u64 <= share
        };
        let (modest, others): (Vec<_>, Vec<_>) =
            parts.filter(|part| part.left.len() > 0).partition(is_modest);
        context.pool.run(|| {
            modest.par_iter().with_max_len(1).try_for_each(|part| {
                join(part, host, Context { budget: &Budget::new(Some(share)), ..context.during(0.0, 0.0) })
            })
        })?;
        let (total, mut done) = (others.iter().map(Part::pairs).sum::<f64>().max(1.0), 0.0);
        others.iter().try_for_each(|part| {
            done += part.pairs();
            join(part, backends, context.during((done - part.pairs()) / total, done / total))
        })
    }
}

impl Worker for IslandJoin<'_> {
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

impl fmt::Display for IslandJoin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.islands.islands.len();
        write!(
            f,
            "Plan: one for each tight clump of rows, of which there are {count}, and one for the other rows."
        )?;
        f.write_str("\nRejected: one plan for all rows, whose filter could not tell those of a clump apart.")
    }
}
