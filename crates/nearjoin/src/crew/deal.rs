//! Whether a task is shared, and how a task that is dealt runs: its cells, their workloads, and a thread for each member.

use std::ops::Range;
use std::time::Instant;

use rayon::prelude::*;

use super::Crew;
use super::cells::{Cell, Space};
use super::deque::{Deque, Taker, Unit};
use super::harvest::Room;
use super::member::Member;
use super::shift::Shift;
use crate::context::Context;
use crate::host::Pool;
use crate::monitor::Progress;
use crate::prepare::{Rows, Table};
use crate::schedule::{Goal, Task, Worker};
use crate::{Error, Result};

/// The most cells of a side. Workloads are worked out for all pairs of them.
const CELLS: usize = 256;
const CELLS_OF_MANY_ROWS: usize = 1024;
/// Seconds of one core that dealing costs for each left value, and that merging costs for each entry of the result.
const DEALING: f64 = 150e-9;
const MERGING: f64 = 40e-9;
/// What a row costs under an index, as so many pairs.
const ROW_PAIRS: f64 = 32.0;

/// Why a task that was dealt has no result.
pub enum Stop {
    /// Its members have failed, and there are others.
    Retired,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A task in cells.
pub struct Deal<'d> {
    pub task: &'d Task,
    pub space: &'d Space,
    /// In the deque's order.
    pub left: Vec<&'d Cell>,
    pub right: &'d [Cell],
    /// Whether each pair is evaluated once.
    pub mirrored: bool,
    /// The outer radius of the join, and that of a typical row.
    radii: [f64; 2],
    /// Whether all members scan.
    scanning: bool,
    /// The workload of all left cells against all right ones.
    pub total: f64,
}

impl Deal<'_> {
    /// The work of one row of a cell against one row of another, in no particular unit.
    pub fn workload(&self, a: &Cell, b: &Cell) -> f64 {
        let ([radius, usual], (rows, others)) = (self.radii, (a.rows.len() as f64, b.rows.len() as f64));
        if self.space.gap(&a.bounds, &b.bounds) > radius.min(2.0 * usual) {
            0.0
        } else if self.scanning {
            1.0
        } else {
            self.space.closeness(&a.bounds, &b.bounds, usual) + ROW_PAIRS / (rows * others).sqrt()
        }
    }
}

impl<'a> Crew<'a> {
    /// The seconds that a member would take for a task on its own, and the share of them that goes into the result.
    fn seconds(&self, member: &Member, task: &Task) -> [f64; 2] {
        let mut searching =
            member.post.searching * task.rows.len() as f64 / self.problem.left.usable.len() as f64;
        if self.problem.is_self_join() && member.post.outline.method.mirrored && !task.mirrored {
            searching *= 1.8;
        }
        let writing = self.entries(task) * member.post.writing;
        [searching + writing, writing / (searching + writing)]
    }

    fn entries(&self, task: &Task) -> f64 {
        if matches!(task.goal, Goal::Lists | Goal::SortedLists) { task.expected_pairs() } else { 0.0 }
    }

    /// Whether a task that is dealt still evaluates each pair once.
    fn stays_mirrored(task: &Task) -> bool {
        task.mirrored && !matches!(task.goal, Goal::Counts | Goal::Nearest)
    }

    /// The members that would be quicker together than the leader is `alone`.
    pub(super) fn sharers(&self, task: &Task, alone: Option<&dyn Worker>) -> Option<Vec<&Member>> {
        let (mut members, threads): (Vec<_>, _) = (
            self.members.iter().filter(|member| !member.is_retired()).collect(),
            self.context.pool.threads() as f64,
        );
        if members.len() < 2 {
            return None;
        }
        if let Some(forced) = self.context.tune.share {
            return forced.then_some(members);
        }
        let mirrored = Self::stays_mirrored(task) && self.dealt_load(task) <= 1.0;
        let dealt = &Task {
            mirrored,
            expected: task.expected,
            ..Task::new(Rows::Span(0..task.rows.len() as u32), task.goal, task.keep)
        };
        let whole = alone.is_some_and(|worker| worker.load(task) <= 1.0);
        let [lead, _] = self.seconds(members[0], if whole { task } else { dealt });
        // The CPU's workers share its threads, and one cell of a very slow member would keep all the others waiting.
        members.retain(|member| {
            (member.post.card.is_some() || member.post.name == "cpu")
                && self.seconds(member, dealt)[0] < 64.0 * lead
        });
        let pace: f64 = members.iter().map(|member| 1.0 / self.seconds(member, dealt)[0]).sum();
        let values = (task.rows.len() * (4 + self.problem.columns().min(32))) as f64;
        let together = 0.02 + 1.2 / pace + (values * DEALING + self.entries(task) * MERGING) / threads;
        (members.len() > 1 && together * if self.eager { 1.0 } else { 1.15 } < lead).then_some(members)
    }

    pub(super) fn dealt_load(&self, task: &Task) -> f64 {
        Room::load(&self.problem, task, if self.has_right_cells(task) { 0.0 } else { 8.0 }, self.context)
    }

    /// Whether its rows are all the right rows.
    fn has_right_cells(&self, task: &Task) -> bool {
        self.problem.is_self_join() && task.rows.len() == self.problem.right.usable.len()
    }

    fn cut(&self, space: &Space, table: &Table<'_>, rows: &Rows, scanning: bool) -> Vec<Cell> {
        let count = if rows.len() > 1 << 24 {
            CELLS_OF_MANY_ROWS
        } else {
            (rows.len() / 4).next_power_of_two().min(CELLS)
        };
        let compact = !scanning && 12 * rows.len() as u64 <= self.context.budget.free() / 4;
        self.context.stage("deal", || space.cut(table, rows, (count, compact), self.context.progress))
    }

    /// Has `members` run `work` on all units of a task. It must leave no trace of a unit that fails.
    pub(super) fn run(
        &self,
        members: &[&Member],
        task: &Task,
        progress: Progress<'_>,
        work: &(dyn Fn(&Deal<'_>, &Shift<'_>, &Unit, Progress<'_>) -> Result<()> + Sync),
    ) -> Result<(), Stop> {
        let axes = members
            .iter()
            .map(|member| member.post.outline.method.index.axes())
            .max_by_key(|axes| axes.len());
        let (problem, space) = (&self.problem, &Space::new(&self.problem, axes.unwrap_or_default()));
        let scanning = members.iter().all(|member| member.post.outline.method.is_scan());
        if let Some(card) = members.iter().find_map(|member| member.post.card.as_ref()).filter(|_| scanning) {
            let worth = |bytes: &&[u8]| {
                (1 << 26..self.context.budget.reservable() / 2).contains(&(bytes.len() as u64))
            };
            let lock = |table: &'a Table<'a>| card.card().lock(Some(table.values.bytes()).filter(worth)?);
            self.locked.get_or_init(|| {
                self.context.recorder.time("lock", || [self.problem.right, self.problem.left].map(lock))
            });
        }
        let right =
            self.right_cells.get_or_init(|| self.cut(space, problem.right, &problem.right.usable, scanning));
        let own = (!self.has_right_cells(task)).then(|| self.cut(space, problem.left, &task.rows, scanning));
        progress.check()?;
        let _hold = self
            .context
            .budget
            .hold(right.iter().chain(own.iter().flatten()).map(|cell| cell.rows.bytes()).sum());
        let radii = [problem.radius.outer, problem.within(self.usual.min(problem.eps)).radius.outer];
        let (left, mirrored) = (own.as_ref().unwrap_or(right), Self::stays_mirrored(task));
        let mut deal = Deal { task, space, left: Vec::new(), right, mirrored, radii, scanning, total: 0.0 };

        let against = |a: &Cell| right.iter().map(|b| deal.workload(a, b) * b.rows.len() as f64).collect();
        let for_row: Vec<Vec<f64>> = self.context.stage("deal", || left.par_iter().map(against).collect());
        let density: Vec<f64> = for_row.iter().map(|loads| loads.iter().sum()).collect();
        let mut order: Vec<usize> = (0..left.len()).collect();
        if members.len() > 1 && !scanning {
            order.sort_by(|&a, &b| density[b].total_cmp(&density[a]));
        }
        deal.left = order.iter().map(|&cell| &left[cell]).collect();
        deal.total = left
            .iter()
            .zip(&density)
            .map(|(cell, density)| cell.rows.len() as f64 * density)
            .sum::<f64>()
            .max(1e-300);
        let share = |place: usize, rest: Range<usize>| {
            let (cell, rows) = (order[place], left[order[place]].rows.len() as f64);
            match task.goal {
                // A crowd costs its rows no more, since they search less far.
                Goal::Nearest => rows / task.rows.len() as f64,
                _ if mirrored => {
                    rows * (2.0 * rest.map(|other| for_row[cell][order[other]]).sum::<f64>()
                        - for_row[cell][cell])
                        / deal.total
                }
                _ => rows * density[cell] / deal.total,
            }
        };
        let on_gpu = |member: &Member| member.post.card.is_some();
        let taker = |(place, member): (usize, &&Member)| {
            let from_front = on_gpu(member) || place == 0 && !members.iter().any(|member| on_gpu(member));
            Taker::new(from_front, self.seconds(member, task)[0])
        };
        let deque = &Deque::new(left.len(), members.iter().enumerate().map(taker).collect(), &share);

        let take_part = |place: usize, first: Option<Unit>, pool: &Pool| -> Result<()> {
            let (member, context, mut unit) = (members[place], Context { pool, ..self.context }, first);
            let _closer = Closer(deque);
            let mut shift = None;
            while let Some(own) = unit.take().or_else(|| deque.next(place)) {
                let (start, Range { start: from, end: to }) = (Instant::now(), own.share.clone());
                let mut attempt = || {
                    let shift = match &shift {
                        Some(shift) => shift,
                        None => {
                            shift.insert(Shift::new(member, *problem, (mirrored, members.len()), context)?)
                        }
                    };
                    work(&deal, shift, &own, progress.part(from, to))
                };
                if let Err(error) = attempt() {
                    self.retire(member, error).inspect_err(|_| deque.close())?;
                    deque.give_back(place, own);
                    break;
                }
                context.recorder.delivered(
                    &member.post.name,
                    start,
                    ((to - from) * task.rows.len() as f64).max(1e-9),
                );
            }
            Ok(())
        };
        if let [_] = members {
            take_part(0, None, self.context.pool)?;
        } else {
            let pools = self.threads(members, task).into_iter().map(Pool::new).collect::<Result<Vec<_>>>()?;
            let firsts: Vec<_> = (0..members.len()).map(|place| deque.first(place)).collect();
            std::thread::scope(|scope| {
                let shifts = firsts.into_iter().zip(&pools).enumerate();
                let shifts: Vec<_> = shifts
                    .map(|(place, (first, pool))| scope.spawn(move || take_part(place, first, pool)))
                    .collect();
                shifts.into_iter().try_for_each(|shift| {
                    shift.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
            })?;
        }
        if deque.is_done() { Ok(()) } else { Err(Stop::Retired) }
    }

    /// The threads of each member. A GPU's are idle while it searches, so the CPU gives up only those that its results keep busy.
    fn threads(&self, members: &[&Member], task: &Task) -> Vec<usize> {
        let all = self.context.pool.threads();
        let gpus = || members.iter().filter(|member| member.post.card.is_some());
        let (cards, cpus) = (gpus().count(), members.len() - gpus().count());
        let draining =
            gpus().map(|member| self.seconds(member, task)[1] * all as f64).sum::<f64>().round() as usize;
        let kept = draining.max(cards).min(all / 2);
        let own = |member: &&Member| match member.post.card {
            Some(_) if cpus == 0 => all / cards,
            Some(_) => kept.max(all / 4) / cards,
            None => (all - kept) / cpus,
        };
        members.iter().map(|member| own(member).max(1)).collect()
    }
}

/// Closes the deque if its thread panics, so that no other waits for ever.
struct Closer<'d, 'w>(&'d Deque<'w>);

impl Drop for Closer<'_, '_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.close();
        }
    }
}
