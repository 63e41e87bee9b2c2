//! What every distance join does first: prepare, plan and index.

use crate::context::{Call, Context};
use crate::crew::Crew;
use crate::plan::{Plan, Post};
use crate::prepare::{Base, EqualRows, Problem, Table, Wanted};
use crate::schedule::Scheduler;
use crate::{Error, Index, Options, Points, Result, Side, Stats};

/// A search for the nearest rows drops surplus equal rows once the average row has this many twins.
pub const TWINS_TO_TRIM: usize = 64;

#[derive(Clone, Copy, Debug)]
pub enum Right<'a> {
    /// A self-join.
    Same,
    Points(Points<'a>),
    Index(&'a Index),
}

/// The inputs and options of a join.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub left: Points<'a>,
    pub right: Right<'a>,
    pub options: Options,
}

/// A join that is ready to run.
pub struct Run<'a> {
    pub scheduler: Scheduler<'a>,
    pub context: Context<'a>,
    /// The plan in words.
    pub outline: &'a dyn std::fmt::Display,
}

impl<'a> Run<'a> {
    pub fn problem(&self) -> &'a Problem<'a> {
        self.scheduler.problem
    }

    /// The host threads that have nothing to do while the worker joins.
    pub fn idle_threads(&self) -> usize {
        if self.scheduler.worker.leaves_host_idle() { self.context.pool.threads() * 3 / 4 } else { 0 }
    }
}

impl<'a> Request<'a> {
    pub fn new(left: Points<'a>) -> Self {
        Self { left, right: Right::Same, options: Options::new() }
    }

    /// The rows and columns of the right side.
    pub fn right_shape(&self) -> [usize; 2] {
        match self.right {
            Right::Same => [self.left.rows(), self.left.columns()],
            Right::Points(right) => [right.rows(), right.columns()],
            Right::Index(index) => [index.rows(), index.columns()],
        }
    }

    /// Prepares, plans and indexes, and then lets `finish` join and return the number of pairs. It is not called if a
    /// side has no rows.
    pub fn run(
        &self,
        eps: f64,
        wanted: Option<Wanted>,
        finish: impl FnOnce(&Run<'_>) -> Result<u64>,
    ) -> Result<Stats> {
        let [rows, columns] = self.right_shape();
        if columns != self.left.columns() {
            return Err(Error::WidthMismatch { left: self.left.columns(), right: columns });
        }
        let read =
            if let Right::Index(index) = self.right { index.rows_read(self.left.rows()) } else { rows };
        Call::run(&self.options, (self.left.rows() + read) * columns, |context| {
            let progress = context.progress;
            let join = |problem: &Problem<'_>, posts: Vec<Post>, usual: f64| {
                let crew = Crew::new(*problem, posts, (self.options.device, usual), context)?;
                let pairs = if problem.left.usable.len() == 0 || problem.right.usable.len() == 0 {
                    0
                } else {
                    finish(&Run {
                        scheduler: Scheduler::new(problem, &crew, context),
                        context,
                        outline: &crew,
                    })?
                };
                context.recorder.time("release", || drop(crew));
                Ok(pairs)
            };
            let left =
                context.stage("prepare", || Table::new(self.left, Side::Left, &self.options, context))?;
            context.recorder.edit(|stats| stats.skipped_left = left.skipped());
            let (metric, single) = (self.options.metric, left.is_single());
            let frame =
                |table| context.stage("prepare", || Base::new(table, metric, single, context.tune.reorder));
            let (left, base) = match self.right {
                Right::Index(index) => {
                    progress.check()?;
                    return index.query(&left, metric, (eps, wanted), context, join);
                }
                Right::Same => (None, frame(left)),
                Right::Points(right) => {
                    let right = context
                        .stage("prepare", || Table::new(right, Side::Right, &self.options, context))?;
                    context.recorder.edit(|stats| stats.skipped_right = right.skipped());
                    (Some(left), frame(right))
                }
            };
            let trimmed = wanted.and_then(|Wanted { k, .. }| {
                let twins = TWINS_TO_TRIM.max(k.saturating_mul(2));
                context.stage("prepare", || {
                    Some(base.table.only(EqualRows::find(&base.table, twins, context.budget)?.contenders(k)))
                })
            });
            let whole = Problem::new(left.as_ref().unwrap_or(&base.table), &base, eps, wanted);
            let problem = &Problem { right: trimmed.as_ref().unwrap_or(whole.right), ..whole };
            progress.check()?;
            let plan = context.stage("plan", || Plan::new(problem, self.options.device, context))?;
            join(problem, plan.posts()?, plan.usual())
        })
    }
}
