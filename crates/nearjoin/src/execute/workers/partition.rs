//! Whether a task is shared, and how one that is partitioned runs: its cells, their workloads, and a thread for each worker.

use std::ops::Range;

use rayon::prelude::*;

use super::WorkerSet;
use super::blocks::BlockRunner;
use super::cells::{BoxColumns, Cell};
use super::deque::{Deque, Taker, WorkUnit};
use super::slot::WorkerSlot;
use crate::backend::{Output, Stop, Task, Worker};
use crate::data::{Rows, Table};
use crate::execute::merge::Room;
use crate::runtime::{Context, Pool, Progress, Result, run_ahead};

/// The most cells of a side. Workloads are worked out for all pairs of them.
const CELLS: usize = 256;
const CELLS_OF_MANY_ROWS: usize = 1024;
/// Seconds of one core that partitioning costs for each left value, and that merging costs for each entry of the result.
const PARTITIONING: f64 = 150e-9;
const MERGING: f64 = 40e-9;
/// What a row costs under an index, as so many pairs.
const ROW_PAIRS: f64 = 32.0;

type UnitWork<'w> =
    dyn Fn(&Partition<'_>, &BlockRunner<'_>, &WorkUnit, Progress<'_>) -> Result<(), Stop> + Sync + 'w;

/// A task in cells.
pub struct Partition<'d> {
    pub task: &'d Task,
    pub boxes: &'d BoxColumns,
    /// In the deque's order.
    pub left: Vec<&'d Cell>,
    pub right: &'d [Cell],
    /// Whether each pair is evaluated once.
    pub mirrored: bool,
    /// The outer radius of the join, and that of a typical row.
    radii: [f64; 2],
    /// Whether all workers scan.
    pub scanning: bool,
    /// The workload of all left cells against all right ones.
    pub total: f64,
}

impl Partition<'_> {
    /// The work of one row of a cell against one row of another, in no particular unit.
    pub fn workload(&self, a: &Cell, b: &Cell) -> f64 {
        let ([radius, usual], (rows, others)) = (self.radii, (a.len() as f64, b.len() as f64));
        if self.boxes.gap(&a.bounds, &b.bounds) > radius.min(2.0 * usual).min(f64::MAX) {
            0.0
        } else if self.scanning {
            1.0
        } else {
            self.boxes.closeness(&a.bounds, &b.bounds, usual) + ROW_PAIRS / (rows * others).sqrt()
        }
    }
}

impl<'a> WorkerSet<'a> {
    /// The seconds that a worker would take for a task on its own, and the share of them that goes into the result.
    fn seconds(&self, slot: &WorkerSlot, task: &Task) -> [f64; 2] {
        let mut searching =
            slot.plan.searching * task.rows.len() as f64 / self.problem.left.usable.len() as f64;
        if self.problem.is_self_join() && slot.method().mirrored && !task.mirrored {
            searching *= 1.8;
        }
        let writing = self.entries(task) * slot.plan.writing;
        [searching + writing, writing / (searching + writing)]
    }

    fn entries(&self, task: &Task) -> f64 {
        if task.output.has_lists() { task.expected_pairs() } else { 0.0 }
    }

    /// Whether a task that is partitioned still evaluates each pair once. An indexed accelerator finds a pair again far sooner than
    /// the host would turn it round.
    fn stays_mirrored(&self, task: &Task) -> bool {
        let leader = &self.slots[self.roster.leader()];
        let finds_again = task.output.has_lists() && !leader.is_host() && !leader.method().is_scan();
        task.mirrored
            && task.output != Output::Counts
            && !self.problem.query.is_nearest()
            && !(finds_again && leader.needs_blocks())
    }

    /// The workers that would be quicker together than the leader is `alone`.
    pub(super) fn sharers(&self, task: &Task, alone: Option<&dyn Worker>) -> Option<Vec<&WorkerSlot>> {
        let mut slots: Vec<_> = self.roster.healthy().map(|number| &self.slots[number]).collect();
        if slots.len() < 2 {
            return None;
        }
        if let Some(forced) = self.context.tune.share {
            return forced.then_some(slots);
        }
        let mirrored = self.stays_mirrored(task) && (alone.is_none() || self.partitioned_load(task) <= 1.0);
        let partitioned = &Task { mirrored, rows: Rows::Span(0..task.rows.len() as u32), ..*task };
        let whole = alone.is_some_and(|worker| worker.load(task) <= 1.0);
        let [lead, _] = self.seconds(slots[0], if whole { task } else { partitioned });
        // The CPU's workers share its threads, and one cell of a very slow worker would keep all the others waiting.
        let host = slots.iter().find(|slot| slot.is_host()).map(|slot| slot.number);
        slots.retain(|slot| {
            (!slot.is_host() || Some(slot.number) == host) && self.seconds(slot, partitioned)[0] < 64.0 * lead
        });
        let pace: f64 = slots.iter().map(|slot| 1.0 / self.seconds(slot, partitioned)[0]).sum();
        let values = (task.rows.len() * (4 + self.problem.columns().min(32))) as f64;
        let together = 0.02
            + 1.2 / pace
            + (values * PARTITIONING + self.entries(task) * MERGING) / self.context.pool.threads() as f64;
        (slots.len() > 1 && together * if self.eager { 1.0 } else { 1.15 } < lead).then_some(slots)
    }

    pub(super) fn partitioned_load(&self, task: &Task) -> f64 {
        Room::load(&self.problem, task, 0.0, self.context)
    }

    /// Whether its rows are all the right rows.
    fn has_right_cells(&self, task: &Task) -> bool {
        self.problem.is_self_join() && task.rows.len() == self.problem.right.usable.len()
    }

    pub(super) fn boxes(&self, slots: &[&WorkerSlot]) -> BoxColumns {
        let axes = slots.iter().map(|slot| slot.method().index.axes()).max_by_key(|axes| axes.len());
        BoxColumns::new(&self.problem, axes.unwrap_or_default())
    }

    fn cut(&self, slots: &[&WorkerSlot], table: &Table<'_>, rows: &Rows) -> Result<Vec<Cell>> {
        let count = if rows.len() > 1 << 22 && self.is_in_blocks() || rows.len() > 1 << 24 {
            CELLS_OF_MANY_ROWS
        } else {
            (rows.len() / 4).next_power_of_two().min(CELLS)
        };
        let meets_all = slots.iter().all(|slot| slot.method().is_scan()) && table.groups.is_none();
        let cut = if meets_all { BoxColumns::runs } else { BoxColumns::cut };
        self.context.stage("partition", || cut(&self.boxes(slots), table, rows, count, self.context))
    }

    pub(super) fn right_cells(&self, slots: &[&WorkerSlot]) -> Result<&[Cell]> {
        if let Some(cells) = self.right_cells.get() {
            return Ok(cells);
        }
        let cells = self.cut(slots, self.problem.right, &self.problem.right.usable)?;
        Ok(self.right_cells.get_or_init(|| cells))
    }

    /// The cells of a task's rows, unless they are the right ones.
    pub(super) fn own_cells(&self, slots: &[&WorkerSlot], task: &Task) -> Result<Option<Vec<Cell>>> {
        (!self.has_right_cells(task)).then(|| self.cut(slots, self.problem.left, &task.rows)).transpose()
    }

    /// Has `slots` run `work` on all units of a task. It must leave no trace of a unit that fails. Returns false if they have
    /// all failed, and there are others.
    pub(super) fn partition(
        &self,
        slots: &[&WorkerSlot],
        task: &Task,
        progress: Progress<'_>,
        work: &UnitWork<'_>,
    ) -> Result<bool, Stop> {
        let (problem, boxes) = (&self.problem, &self.boxes(slots));
        let scanning = slots.iter().all(|slot| slot.method().is_scan());
        if let Some(device) = slots.iter().find(|slot| !slot.is_host()).filter(|_| scanning) {
            let worth = |bytes: &&[u8]| {
                (1 << 26..self.context.budget.reservable() / 2).contains(&(bytes.len() as u64))
            };
            let pin =
                |table: &'a Table<'a>| device.plan.backend.pin(Some(table.values.bytes()).filter(worth)?);
            self.pinned.get_or_init(|| {
                self.context.recorder.time("lock", || [self.problem.right, self.problem.left].map(pin))
            });
        }
        let (right, own) = (self.right_cells(slots)?, self.own_cells(slots, task)?);
        let radii = [problem.radius.outer, problem.within(self.usual.min(problem.query.eps)).radius.outer];
        let (left, mirrored) = (own.as_deref().unwrap_or(right), self.stays_mirrored(task));
        let mut partition =
            Partition { task, boxes, left: Vec::new(), right, mirrored, radii, scanning, total: 0.0 };

        let against = |a: &Cell| right.iter().map(|b| partition.workload(a, b) * b.len() as f64).collect();
        let for_row: Vec<Vec<f64>> =
            self.context.stage("partition", || left.par_iter().map(against).collect());
        let density: Vec<f64> = for_row.iter().map(|loads| loads.iter().sum()).collect();
        let mut order: Vec<usize> = (0..left.len()).collect();
        if slots.len() > 1 && !scanning {
            order.sort_by(|&a, &b| density[b].total_cmp(&density[a]));
        }
        partition.left = order.iter().map(|&cell| &left[cell]).collect();
        partition.total = left
            .iter()
            .zip(&density)
            .map(|(cell, density)| cell.len() as f64 * density)
            .sum::<f64>()
            .max(1e-300);
        let share = |place: usize, rest: Range<usize>| {
            let (cell, rows) = (order[place], left[order[place]].len() as f64);
            if problem.query.is_nearest() {
                // A crowd costs its rows no more, since they search less far.
                rows / task.rows.len() as f64
            } else if mirrored {
                rows * (2.0 * rest.map(|other| for_row[cell][order[other]]).sum::<f64>()
                    - for_row[cell][cell])
                    / partition.total
            } else {
                rows * density[cell] / partition.total
            }
        };
        let taker = |(place, slot): (usize, &&WorkerSlot)| {
            let from_front = !slot.is_host() || place == 0 && slots.iter().all(|slot| slot.is_host());
            Taker::new(from_front, self.seconds(slot, task)[0])
        };
        let deque = &Deque::new(left.len(), slots.iter().enumerate().map(taker).collect(), &share);

        let take_part = |place: usize, mut unit: Option<WorkUnit>, pool: &Pool| {
            let (slot, context, _closer) = (slots[place], Context { pool, ..self.context }, Closer(deque));
            let mut runner = None;
            while let Some(own) = unit.take().or_else(|| deque.next(place)) {
                let Range { start: from, end: to } = own.share;
                let done = self.attempt(slot, ((to - from) * task.rows.len() as f64).max(1e-9), || {
                    let runner = match &runner {
                        Some(runner) => runner,
                        None => {
                            runner.insert(BlockRunner::new(self, slot, &partition, slots.len(), context)?)
                        }
                    };
                    work(&partition, runner, &own, progress.part(from, to))
                });
                if done.inspect_err(|_| deque.close())?.is_none() {
                    deque.give_back(place, own);
                    break;
                }
            }
            Ok::<_, Stop>(())
        };
        if let [_] = slots {
            take_part(0, None, self.context.pool)?;
        } else {
            let pools = self.threads(slots, task).into_iter().map(Pool::new).collect::<Result<Vec<_>>>()?;
            let firsts: Vec<_> = (0..slots.len()).map(|place| (place, deque.first(place))).collect();
            run_ahead(
                firsts.into_iter(),
                slots.len(),
                |_, (place, first)| take_part(place, first, &pools[place]),
                |outcome| outcome,
            )?;
        }
        Ok(deque.is_done())
    }

    /// The threads of each worker. An accelerator's are idle while it searches, so the host gives up only those that its results keep busy.
    fn threads(&self, slots: &[&WorkerSlot], task: &Task) -> Vec<usize> {
        let all = self.context.pool.threads();
        let others = || slots.iter().filter(|slot| !slot.is_host());
        let (devices, hosts) = (others().count(), slots.len() - others().count());
        let draining =
            others().map(|slot| self.seconds(slot, task)[1] * all as f64).sum::<f64>().round() as usize;
        let kept = draining.max(devices).min(all / 2);
        let own = |slot: &&WorkerSlot| match slot.is_host() {
            false if hosts == 0 => all / devices,
            false => kept.max(all / 4) / devices,
            true => (all - kept) / hosts,
        };
        slots.iter().map(|slot| own(slot).max(1)).collect()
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
