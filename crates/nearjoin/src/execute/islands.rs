//! A join whose input has [`Islands`]. They are one small join, with a frame and a plan of its own, and the other left rows against all
//! right rows are another. What the two find is merged.

use std::fmt;

use rayon::prelude::*;

use super::merge::{Merge, PartialLists, Room, SmallJoin};
use super::prepared::{Finish, PreparedJoin, Sides};
use super::scheduler::Scheduler;
use crate::backend::{Backends, Lists, Size, Slice, Stop, Task, Worker};
use crate::data::{NearestLists, Rows, Target};
use crate::runtime::{Context, Progress, Result};
use crate::space::{Islands, Problem};

struct IslandJoin<'a> {
    problem: Problem<'a>,
    /// The islands, and then any other rows.
    parts: Vec<PartJoin<'a>>,
    count: usize,
    context: Context<'a>,
}

#[derive(Clone, Copy)]
struct PartJoin<'a> {
    join: PreparedJoin<'a>,
    /// The input's row for each of its own, on each side.
    rows: &'a [Rows; 2],
}

/// Prepares both small joins, and lets `finish` join some `rows` through them. They lie within so many others, their `depth`.
pub fn run(
    problem: Problem<'_>,
    rows: &Rows,
    islands: Islands,
    depth: usize,
    backends: &Backends,
    context: Context<'_>,
    finish: Finish<'_>,
) -> Result<u64> {
    let (Problem { left, right, query, .. }, count) = (problem, islands.count());
    context.recorder.count("islands", count as u64);
    let mut finish = |parts: Vec<PartJoin<'_>>| {
        let worker = &IslandJoin { problem, parts, count, context };
        let scheduler = Scheduler::new(&problem, worker, context);
        PreparedJoin { scheduler, backends, plan: worker, rows, guess: None }.finish(finish)
    };
    let (own, others, geometry) = context.stage("gather", || islands.moved(&problem, context.budget));
    context.progress.check()?;
    let (moved, all) = (&islands.rows(), &[left, right].map(|table| Rows::Span(0..table.rows as u32)));
    let own_query = query.of_part(moved[1].len(), others.is_none());
    Sides { depth, ..Sides::new(own, others, &geometry) }.run(own_query, backends, context, &mut |&first| {
        if islands.rest.len() == 0 {
            return finish(vec![PartJoin { join: first, rows: moved }]);
        }
        let rest = Sides::new(
            left.only(islands.rest.clone()),
            Some(right.only(right.usable.clone())),
            problem.geometry,
        );
        Sides { depth, ..rest }.run(
            query.of_part(right.usable.len(), false),
            backends,
            context,
            &mut |&join| finish(vec![PartJoin { join: first, rows: moved }, PartJoin { join, rows: all }]),
        )
    })
}

impl IslandJoin<'_> {
    /// Any lists of nearest rows must be written.
    fn join(&self, task: &Task, merge: &dyn Merge, progress: Progress<'_>) -> Result<(), Stop> {
        let pairs = |part: &PartJoin<'_>| part.join.rows.len() as f64 * part.join.problem().met();
        let (total, mut done) = (self.parts.iter().map(pairs).sum::<f64>(), 0.0);
        for part @ PartJoin { join, rows: [left, right] } in &self.parts {
            let places = left.places(task.rows.span());
            let own = join.rows.within(places.start as u32..places.end as u32);
            let wanted = &Rows::List(
                own.iter().filter(|&place| task.rows.contains(left.get(place as usize))).collect(),
            );
            let progress = progress.part(done / total, (done + pairs(part)) / total);
            done += pairs(part);
            if wanted.len() == 0 {
                continue;
            }
            let expected = if self.problem.query.is_nearest() {
                Size::default()
            } else {
                join.task(wanted, task.output)?.expected
            };
            let room = self.context.budget.free().min(1 << 30) / 8;
            let scheduler =
                Scheduler::new(join.problem(), join.scheduler.worker, Context { progress, ..self.context });
            // SAFETY: the parts run in turn.
            unsafe {
                merge
                    .absorb(SmallJoin { left, right, wanted, both_ways: false, expected, room }, scheduler)?
            };
        }
        Ok(())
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
        let share = 100.0 * self.parts[0].join.rows.len() as f64 / self.problem.left.usable.len() as f64;
        let plan = self.parts[self.parts.len() - 1].join.plan;
        write!(
            f,
            "{plan}\nClumps: {share:.0}% of the left rows lie in tight clumps, {} in all, which are joined apart.",
            self.count
        )
    }
}
