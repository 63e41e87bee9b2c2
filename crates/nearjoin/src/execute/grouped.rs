//! A join in which only rows with equal keys match.
//!
//! A large group is a join of its own, with its own plan and workers. The rows of a small one are compared directly, since
//! planning would take longer. What they find is merged.

use std::fmt;
use std::time::Instant;

use rayon::prelude::*;

use super::merge::{Merge, PartialLists, Piece, Room, SmallJoin};
use super::prepared::Sides;
use crate::backend::{Backend, Backends, Lists, Output, Size, Slice, Stop, Task, Worker};
use crate::data::{Column, NearestLists, Neighbour, Rows, Target};
use crate::equi::KeyGroups;
use crate::options::Device;
use crate::runtime::{Budget, Context, Progress, Result};
use crate::space::Problem;

/// A group is small if comparing all its pairs takes no more than so many subtractions, or if it has so few right rows.
const SMALL_VALUES: usize = 600_000;
const SMALL_ROWS: usize = 8;
/// Groups of fewer values than this run side by side on the CPU, each on about one thread.
const MODEST_VALUES: usize = 1 << 17;
/// The left rows in one parallel task.
const CHUNK: usize = 2048;

pub struct Grouped<'a> {
    problem: Problem<'a>,
    groups: KeyGroups,
    backends: &'a Backends,
    context: Context<'a>,
}

impl<'a> Grouped<'a> {
    pub fn new(
        problem: Problem<'a>,
        keys: [&[Column<'_>]; 2],
        backends: &'a Backends,
        context: Context<'a>,
    ) -> Result<Self> {
        if backends.device == Device::Gpu {
            backends.accelerators[0].check()?;
        }
        let groups = || KeyGroups::new(keys, [problem.left, problem.right], backends, context);
        Ok(Self { problem, groups: context.recorder.time("prepare", groups)?, backends, context })
    }

    fn is_small(&self, group: u32) -> bool {
        let (left, right) = (self.groups.left_size(group), self.groups.right(group).len());
        // A hint about the index is for the sake of using it.
        let values = if self.context.tune.index.is_some() { 0 } else { SMALL_VALUES };
        right <= SMALL_ROWS || (left * right).saturating_mul(self.problem.columns() + 4) <= values
    }

    /// Hands `visit` a task's rows in runs, in parallel.
    fn in_chunks(
        &self,
        task: &Task,
        progress: Progress<'_>,
        visit: impl Fn(&Rows) -> Result<(), Stop> + Sync,
    ) -> Result<(), Stop> {
        let (rows, chunks) = (&task.rows, (0..task.rows.len()).into_par_iter().step_by(CHUNK));
        self.context.stage("refine", || {
            chunks.try_for_each(|start| {
                progress.check()?;
                visit(&rows.part(start..rows.len().min(start + CHUNK)))
            })
        })
    }

    /// The right rows within eps of a left row, ascending and with their distances, if its group is small.
    fn compare(&self, row: u32) -> impl Iterator<Item = Neighbour> {
        let others = self
            .groups
            .of(row)
            .filter(|&group| self.is_small(group))
            .map_or(&[][..], |group| self.groups.right(group));
        let reference = self.problem.reference();
        let measured = others.iter().map(move |&other| Neighbour::new(reference.distance(row, other), other));
        measured.filter(|other| other.distance() <= self.problem.query.eps)
    }

    /// Joins one large group, given as its number and a left row for each of those. It is a self-join if it can be.
    ///
    /// # Safety
    /// As for [`Merge::absorb`].
    unsafe fn join_group(
        &self,
        members: &[(u32, u32)],
        output: Output,
        merge: &dyn Merge,
        backends: &Backends,
        context: Context<'_>,
    ) -> Result<(), Stop> {
        let (problem, right) = (&self.problem, &Rows::List(self.groups.right(members[0].0).to_vec()));
        let left = &Rows::List(members.iter().map(|member| member.1).collect());
        let same = problem.is_self_join() && left.len() == right.len();
        let bytes = (left.len() + if same { 0 } else { right.len() }) * problem.right.row_size();
        let _hold = context.budget.reserve(bytes as u64, "a copy of one group of rows with equal keys")?;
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

    /// Joins the large groups of a task. Any lists of nearest rows must be written.
    fn join_large(&self, task: &Task, merge: &dyn Merge, progress: Progress<'_>) -> Result<(), Stop> {
        let (Self { problem, groups, backends, .. }, start) = (self, Instant::now());
        let context = Context { progress, ..self.context };
        let large = |row: u32| Some((groups.of(row).filter(|&group| !self.is_small(group))?, row));
        let mut members: Vec<_> = task.rows.iter().filter_map(large).collect();
        context.pool.run(|| members.par_sort_unstable());
        // SAFETY: a row is in one group.
        let join = |members, backends, context: Context<'_>| unsafe {
            self.join_group(members, task.output, merge, backends, context)
        };
        let share = context.budget.free() / (2 * context.pool.threads() as u64);
        let host = &backends.only_host();
        let modest = |members: &&[(u32, u32)]| {
            let values = (members.len() + groups.right(members[0].0).len()) * problem.columns();
            backends.device != Device::Gpu && values < MODEST_VALUES && 64 * values as u64 <= share
        };
        let (modest, others): (Vec<_>, Vec<_>) = members.chunk_by(|a, b| a.0 == b.0).partition(modest);
        context.pool.run(|| {
            modest.par_iter().with_max_len(1).try_for_each(|members| {
                join(members, host, Context { budget: &Budget::new(Some(share)), ..context.during(0.0, 0.0) })
            })
        })?;
        if members.len() < task.rows.len() {
            context.recorder.delivered("cpu", start, (task.rows.len() - members.len()) as f64);
        }
        let done = |groups: usize| groups as f64 / others.len() as f64;
        (0..others.len())
            .try_for_each(|place| join(others[place], backends, context.during(done(place), done(place + 1))))
    }
}

impl Worker for Grouped<'_> {
    fn range(&self, task: &Task, progress: Progress<'_>) -> Result<Slice<'_>, Stop> {
        let room = &Room::new(&self.problem, task, self.context);
        let lists = PartialLists::new(task, room);
        self.in_chunks(task, progress, |rows| {
            let (mut piece, mut matches) = (Piece::default(), Vec::new());
            for row in rows.iter() {
                matches.clear();
                matches.extend(
                    self.compare(row).map(|other| other.row).filter(|&other| task.pairing.admits(row, other)),
                );
                lists.count(matches.len() as u64, matches.len() as u64);
                if task.output != Output::Total {
                    piece.push(row, &matches, task.output.has_lists());
                }
            }
            lists.store(piece)
        })?;
        self.join_large(task, &lists, progress)?;
        Ok(lists.into_slice(self.problem, self.context))
    }

    fn nearest(
        &self,
        task: &Task,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<Box<dyn Lists + '_>>, Stop> {
        let (query, sought) = (self.problem.query, self.problem.sought());
        let lists = NearestLists::new(query, &task.rows, self.problem.absent(), target);
        self.in_chunks(task, progress, |rows| {
            let mut found = Vec::new();
            for row in rows.iter() {
                found.clear();
                found.extend(self.compare(row).filter(|other| query.pairing.admits(row, other.row)));
                if sought < found.len() {
                    found.select_nth_unstable(sought);
                    found.truncate(sought);
                }
                found.sort_unstable();
                // SAFETY: the row is in one chunk.
                unsafe { lists.write(row, &found) };
            }
            Ok(())
        })?;
        self.join_large(task, &lists, progress).map(|()| None)
    }

    fn load(&self, task: &Task) -> f64 {
        Room::load(&self.problem, task, 8.0, self.context)
    }
}

impl fmt::Display for Grouped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Plan: one for each large group of equal keys; the CPU compares all pairs of a small one.\nRejected: nothing.")
    }
}
