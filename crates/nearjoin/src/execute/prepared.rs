//! From validated inputs to a join that is ready to run: the frame, the plan and the index.

use std::fmt::Display;

use super::scheduler::Scheduler;
use super::workers::WorkerSet;
use super::{cuts, hashed, islands};
use crate::backend::{Backends, Connected, DeviceEdges, Output, Size, Stop, Task};
use crate::data::{Query, Rows, Shard, Table};
use crate::plan::{Plan, ScoredPlan};
use crate::runtime::{Budget, Context, Result};
use crate::space::{
    Base, BinTotals, Bins, EqualRows, Geometry, Problem, Sample, TWINS_TO_TRIM, TWINS_TO_TRIM_ON_HOST,
};

/// Islands may lie within islands, but no deeper than this.
const DEEPEST: usize = 4;

/// The validated inputs of a join. A self-join has no right table.
pub struct Sides<'a> {
    pub left: Table<'a>,
    pub right: Option<Table<'a>>,
    pub geometry: Geometry,
    /// If only some rows of a self-join are wanted.
    pub shard: Option<Shard>,
    /// The joins of islands that this one is a part of.
    pub depth: usize,
}

/// A join that is ready to run. Both its sides have rows.
#[derive(Clone, Copy)]
pub struct PreparedJoin<'a> {
    pub scheduler: Scheduler<'a>,
    /// For any further joins that its caller needs.
    pub backends: &'a Backends,
    /// The plan in words.
    pub plan: &'a (dyn Display + Sync),
    /// The left rows whose results are wanted.
    pub rows: &'a Rows,
    /// [`Plan::guess`].
    pub guess: Option<f64>,
}

/// Joins, and returns the number of pairs.
pub type Finish<'f> = &'f mut dyn FnMut(&PreparedJoin<'_>) -> Result<u64>;

impl<'a> Sides<'a> {
    pub fn new(left: Table<'a>, right: Option<Table<'a>>, geometry: &Geometry) -> Self {
        Self { left, right, geometry: geometry.clone(), shard: None, depth: 0 }
    }

    pub fn run(
        self,
        query: Query,
        backends: &Backends,
        context: Context<'_>,
        finish: Finish<'_>,
    ) -> Result<u64> {
        let (Self { left, right, geometry, shard, depth }, budget) = (self, context.budget);
        let (left, right) = match right {
            Some(right) => (Some(left), right),
            None => (None, left),
        };
        let base =
            context.stage("prepare", || Base::new(right, left.as_ref(), geometry, context.tune.reorder));
        let whole = Problem::new(left.as_ref().unwrap_or(&base.table), &base, query);
        let own = shard.map(|shard| shard_of(whole.left, shard, budget)).transpose()?;
        let rows = own.as_ref().map_or(&whole.left.usable, |own| &own.usable);
        let trim = |k: usize| {
            let twins = if backends.may_lead() { TWINS_TO_TRIM } else { TWINS_TO_TRIM_ON_HOST };
            let equal = EqualRows::find(&base.table, twins.max(k.saturating_mul(2)), budget)?;
            let right = base.table.only(equal.contenders(k));
            let sample = Sample::of(&right, whole.sample.rows.len(), 1);
            Some((right, sample))
        };
        let trimmed = query.k.and_then(|k| context.stage("prepare", || trim(k)));
        let problem = trimmed.as_ref().map_or(whole, |(right, sample)| Problem { right, sample, ..whole });
        context.progress.check()?;
        if let Some(parts) = (depth == 0).then(|| cuts::parts(&problem, backends, context)).flatten() {
            return cuts::run(problem, rows, parts, backends, context, finish);
        }
        let planned = &Problem { left: own.as_ref().unwrap_or(problem.left), ..problem };
        let (mut devices, usual, guess) = if let Some(scoring) = problem.geometry.scoring() {
            let plan =
                context.stage("plan", || ScoredPlan::new(planned, scoring, false, backends, context))?;
            if let Some(tables) = &plan.hash_tables {
                return hashed::run(problem, rows, tables, &plan.devices, backends, context, finish);
            }
            (plan.devices, query.eps, None)
        } else {
            let plan = context.stage("plan", || Plan::new(planned, backends, context))?;
            let devices = plan.devices()?;
            if let Some(islands) = (depth < DEEPEST).then(|| plan.islands(&devices[0])).flatten() {
                return islands::run(problem, rows, islands, depth + 1, backends, context, finish);
            }
            (devices, plan.usual(), plan.guess())
        };
        let share = rows.len().max(1) as f64 / problem.left.usable.len().max(1) as f64;
        devices.iter_mut().for_each(|device| device.searching /= share);
        let workers = WorkerSet::new(problem, devices, backends.device, usual, context)?;
        workers.run(backends, &mut |join| PreparedJoin { rows, guess, ..*join }.finish(finish))
    }
}

/// A view in which only a shard's rows take part.
fn shard_of<'t>(table: &'t Table<'t>, shard: Shard, budget: &Budget) -> Result<Table<'t>> {
    let hold = budget.reserve(12 * shard.rows(table.rows).len() as u64, "the lists of the shard's rows")?;
    let rows =
        shard.rows(table.rows).map(|row| row as u32).filter(|&row| table.usable.contains(row)).collect();
    Ok(Table { _hold: Some(hold), ..table.only(Rows::List(rows)) })
}

/// A worker that has no room for some work leaves it to the host.
fn unless_full<T>(outcome: Result<Option<T>, Stop>) -> Result<Option<T>> {
    match outcome {
        Err(Stop::Failed(error)) => Err(error),
        outcome => Ok(outcome.ok().flatten()),
    }
}

impl<'a> PreparedJoin<'a> {
    /// Calls `finish`, unless a side has no rows.
    pub fn finish(&self, finish: Finish<'_>) -> Result<u64> {
        if self.rows.len() == 0 || self.problem().right.usable.len() == 0 { Ok(0) } else { finish(self) }
    }

    pub fn problem(&self) -> &'a Problem<'a> {
        self.scheduler.problem
    }

    pub fn context(&self) -> Context<'a> {
        self.scheduler.context
    }

    /// The same for the stretch of its progress between two fractions.
    pub fn during(self, from: f64, to: f64) -> Self {
        Self { scheduler: self.scheduler.during(from, to), ..self }
    }

    /// The number of pairs behind a number of graph entries.
    pub fn pairs_in(&self, entries: u64) -> u64 {
        if self.problem().is_self_join() { entries / 2 } else { entries }
    }

    /// The size of the result for these rows, if the join is too small to be worth an estimate.
    pub fn guessed(&self, rows: &Rows) -> Option<Size> {
        let (left, right) = (rows.len() as f64, self.problem().most_met() as f64);
        let matches = left * self.guess.or((left * right <= 4e6).then_some(right))?.min(right);
        Some(Size { matches, records: matches })
    }

    /// [`Worker::connect`](crate::backend::Worker::connect) for a self-join, unless its worker needs lists for that.
    pub fn connect(&self, degree: u32, stays_on_device: bool) -> Result<Option<Connected>> {
        let task = Task { mirrored: true, stays_on_device, ..self.task(self.rows, Output::Counts)? };
        unless_full(self.scheduler.worker.connect(&task, degree, self.context().progress))
    }

    /// [`Worker::histogram`](crate::backend::Worker::histogram), unless its worker needs lists for that.
    pub fn histogram(&self, bins: &Bins<'_>) -> Result<Option<BinTotals>> {
        let task = Task { mirrored: self.problem().is_self_join(), ..self.task(self.rows, Output::Total)? };
        let (worker, Context { tune, progress, .. }) = (self.scheduler.worker, self.context());
        if worker.load(&task) > 1.0 || task.mirrored && tune.symmetry == Some(false) {
            return Ok(None);
        }
        unless_full(worker.histogram(&task, bins, progress))
    }

    /// [`Worker::span`](crate::backend::Worker::span), unless its worker needs the host for that.
    pub fn span(&self, min_samples: usize) -> Result<Option<DeviceEdges>> {
        let (worker, problem, Context { tune, progress, .. }) =
            (self.scheduler.worker, self.problem(), self.context());
        let task = Task::new(problem.query, self.rows.clone(), Output::SortedLists);
        let task = Task { mirrored: tune.symmetry != Some(false), stays_on_device: true, ..task };
        if !problem.is_self_join() || worker.load(&task) > 1.0 && tune.batch.is_none() {
            return Ok(None);
        }
        unless_full(worker.span(&task, min_samples, progress))
    }

    /// A range task with its size estimated.
    pub fn task(&self, rows: &Rows, output: Output) -> Result<Task> {
        let Context { tune, recorder, .. } = self.context();
        let expected = match tune.estimate {
            _ if output == Output::Total => Size::default(),
            Some(pairs) => Size { matches: pairs as f64, records: pairs as f64 },
            None => self
                .guessed(rows)
                .map_or_else(|| recorder.time("estimate", || self.scheduler.estimate(rows, 1)), Ok)?,
        };
        Ok(Task { expected, ..Task::new(self.problem().query, rows.clone(), output) })
    }
}
