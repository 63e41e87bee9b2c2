//! All the workers of a join, behind the interface of one.
//!
//! Mostly one worker leads, with all right rows indexed, and a task goes straight to it. Otherwise the task is *partitioned*:
//! its rows are cut into cells, workers take them from a deque and join them as small joins of their own, and the host
//! merges what they find. That one way serves several devices at once, and a device that is too small for the input. A
//! worker that fails is retired, and its work is done again by the others.

mod blocks;
mod by_place;
mod cells;
mod connect;
mod deque;
mod nearest;
mod partition;
mod range;
mod slot;
mod watched;

use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use super::merge::Room;
use super::prepared::{Finish, PreparedJoin};
use super::scheduler::Scheduler;
use crate::backend::{
    Backends, ByPlace, Connected, DeviceEdges, DeviceLists, Lists, Output, Slice, Stop, Task, Worker,
};
use crate::data::{NearestLists, Target};
use crate::options::Device;
use crate::plan::DevicePlan;
use crate::runtime::{Context, Error, Progress, Result, Roster, lock};
use crate::space::{BinTotals, Bins, Problem};
use cells::Cell;
use slot::WorkerSlot;

pub struct WorkerSet<'a> {
    problem: Problem<'a>,
    context: Context<'a>,
    /// Whether the caller asked for several workers, so that any gain is reason enough to use them.
    eager: bool,
    /// The distance that a typical row searches to.
    usual: f64,
    /// For each slot that has led: its worker on the whole problem, unless that does not fit.
    whole: Vec<OnceLock<Option<Box<dyn Worker + 'a>>>>,
    starting: Mutex<()>,
    slots: Vec<WorkerSlot>,
    roster: Roster,
    right_cells: OnceLock<Vec<Cell>>,
    /// The inputs, if a device reads them so often that they were pinned.
    pinned: OnceLock<[Option<Box<dyn Send + Sync + 'a>>; 2]>,
}

enum Route<'c> {
    Straight(&'c WorkerSlot, &'c dyn Worker),
    Partitioned(Vec<&'c WorkerSlot>),
}

impl<'a> WorkerSet<'a> {
    /// Starts the first of `plans` that works. `usual` is the distance that a typical row searches to.
    pub fn new(
        problem: Problem<'a>,
        mut plans: Vec<DevicePlan>,
        device: Device,
        usual: f64,
        context: Context<'a>,
    ) -> Result<Self> {
        // Rows that lie on a card can go neither to another device nor into blocks.
        let is_resident = problem.left.on_card().or(problem.right.on_card()).is_some();
        if is_resident {
            plans.truncate(1);
            context.recorder.count("resident", 1);
        }
        let set = Self {
            problem,
            context,
            eager: device != Device::Auto,
            usual,
            whole: plans.iter().map(|_| OnceLock::new()).collect(),
            starting: Mutex::default(),
            roster: Roster::new(plans.iter().map(|plan| plan.backend.name().into()).collect(), context.tune),
            slots: plans
                .into_iter()
                .enumerate()
                .map(|(number, plan)| WorkerSlot::new(number, plan))
                .collect(),
            right_cells: OnceLock::new(),
            pinned: OnceLock::new(),
        };
        set.start_leader()?;
        if is_resident && set.whole_worker(0).is_none() {
            let refusal = "the GPU has no room for the index beside the input; free some of its memory, or move the input to the host";
            return Err(Error::Device(refusal.into()));
        }
        Ok(set)
    }

    /// Lets `finish` join all left rows, unless a side has none.
    pub fn run(self, backends: &Backends, finish: Finish<'_>) -> Result<u64> {
        let (problem, context) = (self.problem, self.context);
        let scheduler = Scheduler::new(&problem, &self, context);
        let pairs =
            PreparedJoin { scheduler, backends, plan: &self, rows: &problem.left.usable, guess: None }
                .finish(finish)?;
        context.recorder.time("release", || drop(self));
        Ok(pairs)
    }

    /// The leader's plan with its index, unless the right rows do not fit its device.
    pub fn into_indexed(self) -> Option<DevicePlan> {
        self.slots[self.roster.leader()].plan_with_index()
    }

    /// A slot's worker on the whole problem, if it has one.
    fn whole_worker(&self, slot: usize) -> Option<&(dyn Worker + 'a)> {
        self.whole[slot].get()?.as_deref()
    }

    fn is_in_blocks(&self) -> bool {
        self.whole_worker(self.roster.leader()).is_none()
    }

    fn start_leader(&self) -> Result<()> {
        loop {
            let (_starting, leader) = (lock(&self.starting), self.roster.leader());
            if self.whole[leader].get().is_some() {
                return Ok(());
            }
            let (slot, context) = (&self.slots[leader], self.context);
            slot.plan.chosen.record(context);
            if let Some(worker) =
                self.roster.attempt(leader, context.recorder, || slot.start_whole(self.problem, context))?
            {
                _ = self.whole[leader].set(worker);
            }
        }
    }

    fn route(&self, task: &Task) -> Route<'_> {
        let leader = self.roster.leader();
        let alone = self.whole_worker(leader);
        match (self.sharers(task, alone), alone) {
            (Some(slots), _) => Route::Partitioned(slots),
            (None, Some(worker)) => Route::Straight(&self.slots[leader], worker),
            (None, None) => Route::Partitioned(vec![&self.slots[leader]]),
        }
    }

    /// Runs a task until it is done. `attempt` gives `None` if its workers have failed, and there are others.
    fn until_done<'s, T>(
        &'s self,
        task: &Task,
        mut attempt: impl FnMut(Route<'s>) -> Result<Option<T>, Stop>,
    ) -> Result<T, Stop> {
        loop {
            self.start_leader()?;
            if let Some(done) = attempt(self.route(task))? {
                return Ok(done);
            }
        }
    }

    /// Credits a slot with so many rows once `work` is done, or retires it and gives `None`.
    fn attempt<T>(
        &self,
        slot: &WorkerSlot,
        rows: f64,
        work: impl FnOnce() -> Result<T, Stop>,
    ) -> Result<Option<T>, Stop> {
        let (start, recorder) = (Instant::now(), self.context.recorder);
        match self.roster.step(slot.number).map_err(Stop::from).and_then(|()| work()) {
            Err(Stop::Failed(error)) => {
                Ok(self.roster.retire(slot.number, error, recorder).map(|()| None)?)
            }
            outcome => {
                outcome.inspect(|_| recorder.delivered(slot.plan.backend.name(), start, rows)).map(Some)
            }
        }
    }

    fn guard<'s>(
        &'s self,
        slot: &'s WorkerSlot,
        task: &Task,
        lists: Option<Box<dyn Lists + 's>>,
    ) -> Option<Box<dyn Lists + 's>> {
        lists.map(|lists| Box::new(Guarded { set: self, slot, task: task.clone(), lists }) as _)
    }

    /// Does some rows of a failed worker's slice again, into the place where it was to write them.
    fn redo(
        &self,
        task: &Task,
        rows: Range<u32>,
        mut target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        self.start_leader()?;
        let scheduler = Scheduler::new(&self.problem, self, Context { progress, ..self.context }).nested();
        let task = Task { spare_bytes: 0, ..task.part(task.rows.within(rows.clone())) };
        if self.problem.query.is_nearest() {
            return scheduler.nearest(task, rows.start, target, |mut slice, progress| slice.write(progress));
        }
        if task.rows.len() == 0 {
            return Ok(());
        }
        scheduler.start(task)?.finish(|slice, context| {
            let (target, rows) = (target.take(slice.pairs as usize), 0..slice.span.len());
            slice.lists.map_or(Ok(()), |lists| lists.write(&slice.offsets, rows, target, context.progress))
        })
    }
}

impl Worker for WorkerSet<'_> {
    fn range(&self, task: &Task, progress: Progress<'_>) -> Result<Slice<'_>, Stop> {
        self.until_done(task, |route| match route {
            Route::Partitioned(slots) => {
                let room = &Room::new(&self.problem, task, self.context);
                let lists = self.partition_range(&slots, task, room, progress)?;
                Ok(lists.map(|lists| lists.into_slice(self.problem, self.context)))
            }
            Route::Straight(slot, worker) => self.attempt(slot, task.rows.len() as f64, || {
                worker
                    .range(task, progress)
                    .map(|slice| Slice { lists: self.guard(slot, task, slice.lists), ..slice })
            }),
        })
    }

    fn nearest(
        &self,
        task: &Task,
        mut target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<Box<dyn Lists + '_>>, Stop> {
        self.until_done(task, |route| {
            let target = target.part(0..target.right.len());
            match route {
                Route::Partitioned(slots) => {
                    let lists =
                        &NearestLists::new(self.problem.query, &task.rows, self.problem.absent(), target);
                    Ok(self.partition_nearest(&slots, task, lists, progress)?.then_some(None))
                }
                Route::Straight(slot, worker) => self.attempt(slot, task.rows.len() as f64, || {
                    worker.nearest(task, target, progress).map(|lists| self.guard(slot, task, lists))
                }),
            }
        })
    }

    fn connect(&self, task: &Task, degree: u32, progress: Progress<'_>) -> Result<Option<Connected>, Stop> {
        self.until_done(task, |_| {
            let leader = self.roster.leader();
            if self.context.tune.share == Some(true) {
                return Ok(Some(None));
            }
            let slot = &self.slots[leader];
            self.attempt(slot, task.rows.len() as f64, || match self.whole_worker(leader) {
                Some(worker) => worker.connect(task, degree, progress),
                None => self.connect_by_place(slot, degree, progress),
            })
        })
    }

    fn histogram(
        &self,
        task: &Task,
        bins: &Bins<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<BinTotals>, Stop> {
        self.until_done(task, |route| match route {
            Route::Partitioned(_) => Ok(Some(None)),
            Route::Straight(slot, worker) => {
                self.attempt(slot, task.rows.len() as f64, || worker.histogram(task, bins, progress))
            }
        })
    }

    fn span(
        &self,
        task: &Task,
        min_samples: usize,
        progress: Progress<'_>,
    ) -> Result<Option<DeviceEdges>, Stop> {
        self.until_done(task, |_| {
            let leader = self.roster.leader();
            let is_able = |_: &_| !self.slots[leader].is_host() && self.context.tune.share != Some(true);
            let Some(worker) = self.whole_worker(leader).filter(is_able) else { return Ok(Some(None)) };
            self.attempt(&self.slots[leader], task.rows.len() as f64, || {
                worker.span(task, min_samples, progress)
            })
        })
    }

    fn by_place(&self) -> Option<&dyn ByPlace> {
        self.slots[self.roster.leader()].needs_blocks().then_some(self)
    }

    fn load(&self, task: &Task) -> f64 {
        match self.route(task) {
            Route::Straight(_, worker) => worker.load(task),
            Route::Partitioned(_) => self.partitioned_load(task),
        }
    }

    fn slice_load(&self) -> f64 {
        self.whole_worker(self.roster.leader()).map_or(0.45, Worker::slice_load)
    }

    fn leaves_host_idle(&self) -> bool {
        !self.slots[self.roster.leader()].is_host()
    }
}

/// The plan, and how the workers would go about it.
impl fmt::Display for WorkerSet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let leader = self.roster.leader();
        write!(f, "{}", self.slots[leader].plan.chosen)?;
        if self.is_in_blocks() {
            f.write_str(
                "\nMemory: the inputs and their index do not fit, and are joined block against block.",
            )?;
        }
        match self.route(&Task::new(self.problem.query, self.problem.left.usable.clone(), Output::Total)) {
            Route::Partitioned(slots) if slots.len() > 1 => {
                let names =
                    slots.iter().map(|slot| slot.plan.backend.name()).collect::<Vec<_>>().join(" and ");
                write!(f, "\nWorkers: {names} share the search, unless merging its result would cost more.")
            }
            _ => Ok(()),
        }
    }
}

/// Lists that are still on their worker's device, which may yet fail.
struct Guarded<'c, 'a> {
    set: &'c WorkerSet<'a>,
    slot: &'c WorkerSlot,
    task: Task,
    lists: Box<dyn Lists + 'c>,
}

impl Lists for Guarded<'_, '_> {
    fn on_device(&self) -> Option<&DeviceLists<'_>> {
        self.lists.on_device().filter(|_| self.set.roster.is_healthy(self.slot.number))
    }

    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        mut target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (Self { set, slot, task, lists }, start) = (self, Instant::now());
        let (recorder, first) = (set.context.recorder, task.rows.span().start);
        let write = || lists.write(offsets, rows.clone(), target.part(0..target.right.len()), progress);
        if set.roster.is_healthy(slot.number) && set.roster.attempt(slot.number, recorder, write)?.is_some() {
            recorder.delivered(slot.plan.backend.name(), start, 0.0);
            return Ok(());
        }
        set.redo(task, first + rows.start as u32..first + rows.end as u32, target, progress)
    }
}
