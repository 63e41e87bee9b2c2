//! A join in which only rows with equal keys match.
//!
//! A large group is a join of its own, with its own plan and crew. The rows of a small one are compared directly, since
//! planning would take longer. What they find is merged as for a task that is dealt.

use std::fmt;
use std::ops::Range;
use std::time::Instant;

use rayon::prelude::*;

use super::harvest::{Harvest, Room};
use super::pieces::{Piece, Sorter};
use super::table::Table;
use crate::budget::Budget;
use crate::context::Context;
use crate::equi::KeyGroups;
use crate::join::{Run, Sides};
use crate::monitor::Progress;
use crate::prepare::{Own, Problem, Rows, Wanted};
use crate::schedule::{Goal, Keep, Lists, Slice, Target, Task, Worker};
use crate::{Device, Result};

/// A group is small if comparing all its pairs takes no more than so many subtractions, or if it has so few right rows.
const SMALL_VALUES: usize = 600_000;
const SMALL_ROWS: usize = 8;
/// Groups of fewer values than this run side by side on the CPU, each on about one thread.
const MODEST_VALUES: usize = 1 << 17;
/// The left rows in one parallel task.
const CHUNK: usize = 2048;

pub struct Grouped<'a> {
    pub problem: Problem<'a>,
    pub groups: KeyGroups,
    pub device: Device,
    pub context: Context<'a>,
}

/// A task for the nearest rows.
struct Deferred<'g, 'a>(&'g Grouped<'a>, Task);

impl Grouped<'_> {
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
        visit: impl Fn(&Rows) -> Result<()> + Sync,
    ) -> Result<()> {
        let (rows, chunks) = (&task.rows, (0..task.rows.len()).into_par_iter().step_by(CHUNK));
        self.context.stage("refine", || {
            chunks.try_for_each(|start| {
                progress.check().and_then(|()| visit(&rows.part(start..rows.len().min(start + CHUNK))))
            })
        })
    }

    /// The right rows within eps of a left row, ascending and with their distances, if its group is small.
    fn compare(&self, row: u32) -> impl Iterator<Item = (f64, u32)> {
        let others = self
            .groups
            .of(row)
            .filter(|&group| self.is_small(group))
            .map_or(&[][..], |group| self.groups.right(group));
        let measured =
            others.iter().map(move |&other| (self.problem.reference().distance(row, other), other));
        measured.filter(|&(distance, _)| distance <= self.problem.eps)
    }

    /// Lets `finish` join each large group of a task, given its rows' numbers in the input. It is a self-join if it can be.
    fn each_large(
        &self,
        task: &Task,
        wanted: &(dyn Fn(usize, bool) -> Option<Wanted> + Sync),
        progress: Progress<'_>,
        finish: &(dyn Fn(&Run<'_>, [&Rows; 2]) -> Result<()> + Sync),
    ) -> Result<()> {
        let (Self { problem, groups, context, .. }, start) = (self, Instant::now());
        let large = |row: u32| Some((groups.of(row).filter(|&group| !self.is_small(group))?, row));
        let mut members: Vec<_> = task.rows.iter().filter_map(large).collect();
        context.pool.run(|| members.par_sort_unstable());
        let join = |members: &[(u32, u32)], device: Device, context: Context<'_>| {
            let (left, right) = (
                Rows::List(members.iter().map(|member| member.1).collect()),
                Rows::List(groups.right(members[0].0).to_vec()),
            );
            let same = problem.is_self_join() && left.len() == right.len();
            let bytes = (right.len() + if same { 0 } else { left.len() }) * problem.right.row_size();
            let _hold =
                context.budget.reserve(bytes as u64, "a copy of one group of rows with equal keys")?;
            let sides = context.stage("gather", || {
                Sides::new(
                    (!same).then(|| problem.left.part(&left)),
                    problem.right.part(&right),
                    problem.geometry,
                )
            });
            let pairs = sides.run((problem.eps, wanted(right.len(), same)), device, context, &mut |run| {
                finish(run, [&left, &right]).map(|()| 0)
            });
            pairs.map(drop)
        };
        let share = context.budget.free() / (2 * context.pool.threads() as u64);
        let modest = |members: &&[(u32, u32)]| {
            let values = (members.len() + groups.right(members[0].0).len()) * problem.columns();
            self.device != Device::Gpu && values < MODEST_VALUES && 64 * values as u64 <= share
        };
        let (modest, others): (Vec<_>, Vec<_>) = members.chunk_by(|a, b| a.0 == b.0).partition(modest);
        let quiet = Context { progress: progress.part(0.0, 0.0), ..*context };
        context.pool.run(|| {
            modest.par_iter().with_max_len(1).try_for_each(|members| {
                join(members, Device::Cpu, Context { budget: &Budget::new(Some(share)), ..quiet })
            })
        })?;
        if members.len() < task.rows.len() {
            context.recorder.delivered("cpu", start, (task.rows.len() - members.len()) as f64);
        }
        let count = others.len() as f64;
        others.into_iter().enumerate().try_for_each(|(place, members)| {
            join(
                members,
                self.device,
                Context {
                    progress: progress.part(place as f64 / count, (place + 1) as f64 / count),
                    ..*context
                },
            )
        })
    }

    fn range(&self, task: &Task, harvest: &Harvest<'_>, progress: Progress<'_>) -> Result<()> {
        self.in_chunks(task, progress, |rows| {
            let (mut piece, mut matches) = (Piece::default(), Vec::new());
            for row in rows.iter() {
                matches.clear();
                matches.extend(
                    self.compare(row).map(|(_, other)| other).filter(|&other| task.keep.admits(row, other)),
                );
                harvest.count(matches.len() as u64, matches.len() as u64);
                if task.goal != Goal::Total {
                    piece.push(row, &matches, task.goal != Goal::Counts);
                }
            }
            harvest.store(piece)
        })?;
        self.each_large(task, &|_, _| None, progress, &|run, numbers| {
            let keep = if run.problem().is_self_join() { Keep::All } else { task.keep };
            let sorter = Sorter { numbers, keep, both_ways: false, context: run.context };
            let own = run.task(&run.problem().left.usable, task.goal, task.keep)?;
            run.scheduler.slices(own, run.context.progress).try_for_each(|found| {
                found.and_then(|(slice, progress)| harvest.take(&slice, sorter, progress))
            })
        })
    }
}

impl Lists for Deferred<'_, '_> {
    fn write(&self, _: &[u64], _: Range<usize>, target: Target<'_>, progress: Progress<'_>) -> Result<()> {
        let Self(grouped, task) = self;
        let Some(table) = &Table::new(&grouped.problem, task, target) else { return Ok(()) };
        grouped.in_chunks(task, progress, |rows| {
            let (mut offers, mut old) = (Vec::new(), Vec::new());
            for row in rows.iter() {
                offers.clear();
                offers.extend(grouped.compare(row).map(|(distance, other)| (distance.to_bits(), other)));
                let k = table.wanted_of(offers.len()).k;
                if k < offers.len() {
                    offers.select_nth_unstable(k);
                }
                offers[..k].sort_unstable();
                // SAFETY: the row is in one chunk.
                unsafe {
                    table.clear(row);
                    table.merge(
                        row,
                        offers[..k].iter().map(|&(bits, other)| (f64::from_bits(bits), other)),
                        &mut old,
                    );
                }
            }
            Ok(())
        })?;
        let wanted = |rows: usize, same: bool| {
            Some(Wanted { own: if same { Own::First } else { Own::Unrelated }, ..table.wanted_of(rows) })
        };
        grouped.each_large(task, &wanted, progress, &|run, numbers| {
            let keep = if run.problem().wanted.is_some_and(|wanted| wanted.own == Own::First) {
                Keep::Others
            } else {
                Keep::All
            };
            // Their lists are held until they are merged.
            let (rows, k) = (&run.problem().left.usable, run.problem().sought() + 1);
            let step = (run.context.budget.free().min(1 << 30) as usize / 8 / (12 * k)).max(1);
            for start in (0..rows.len()).step_by(step) {
                let task = Task::new(rows.part(start..rows.len().min(start + step)), Goal::Nearest, keep);
                for found in run.scheduler.slices(
                    task,
                    run.context.progress.part(
                        start as f64 / rows.len() as f64,
                        (start + step).min(rows.len()) as f64 / rows.len() as f64,
                    ),
                ) {
                    let (slice, progress) = found?;
                    // SAFETY: every row was cleared above, and is in one group.
                    unsafe { table.take(&slice, numbers, run.context, progress)? };
                }
            }
            Ok(())
        })
    }
}

impl Worker for Grouped<'_> {
    fn join(&self, task: &Task, progress: Progress<'_>) -> Result<Option<Slice<'_>>> {
        if task.goal == Goal::Nearest {
            return Ok(Some(Table::deferred(&self.problem, task, Box::new(Deferred(self, task.clone())))));
        }
        let room = &Room::new(&self.problem, task, self.context);
        let harvest = Harvest::new(room);
        match self.range(task, &harvest, progress) {
            Err(error) if Room::overflowed(&error) => Ok(None),
            outcome => outcome.map(|()| Some(harvest.into_slice(task, self.problem, self.context))),
        }
    }

    fn load(&self, task: &Task) -> f64 {
        Room::load(&self.problem, task, 8.0, self.context)
    }

    fn slice_load(&self) -> f64 {
        0.45
    }

    fn leaves_host_idle(&self) -> bool {
        false
    }
}

impl fmt::Display for Grouped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Plan: one for each large group of equal keys; the CPU compares all pairs of a small one.\nRejected: nothing.")
    }
}
