//! What every distance join does first: prepare, plan and index.

use std::ops::Range;

use crate::context::{Call, Context};
use crate::crew::{Crew, Grouped};
use crate::equi::KeyGroups;
use crate::parts::Shard;
use crate::plan::{Plan, Post};
use crate::prepare::{Base, EqualRows, Geometry, Problem, Rows, Table, Wanted};
use crate::schedule::{Goal, Keep, Scheduler, Size, Slice, Task};
use crate::sink::{Columns, batch_pairs, row_runs};
use crate::{Column, Device, Error, How, Index, Options, Points, Result, Side, Stats};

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
    /// The keys of each side, if only rows with equal ones match.
    pub keys: Option<[Vec<Column<'a>>; 2]>,
    pub how: How,
    pub shard: Option<Shard>,
}

/// A join that is ready to run.
pub struct Run<'a> {
    pub scheduler: Scheduler<'a>,
    pub context: Context<'a>,
    /// The plan in words.
    pub outline: &'a (dyn std::fmt::Display + Sync),
    /// Whether equal rows have equal matches, which keys would spoil.
    pub plain: bool,
    /// The left rows whose results are wanted.
    pub rows: &'a Rows,
    /// [`Plan::guess`].
    pub guess: Option<f64>,
}

/// The lists of consecutive left rows. One that takes no part has an empty list.
pub struct Listed<'a> {
    pub span: Range<u32>,
    offsets: &'a [u64],
    /// All of them.
    pub right: &'a [u32],
}

impl<'a> Listed<'a> {
    #[inline]
    pub fn of(&self, row: u32) -> &'a [u32] {
        let at = |row: u32| (self.offsets[(row - self.span.start) as usize] - self.offsets[0]) as usize;
        &self.right[at(row)..at(row + 1)]
    }
}

/// The validated inputs of a join. A self-join has no left table.
pub struct Sides<'a> {
    pub left: Option<Table<'a>>,
    pub right: Table<'a>,
    pub geometry: Geometry,
    pub keys: Option<[&'a [Column<'a>]; 2]>,
    /// If only some rows of a self-join are wanted.
    pub shard: Option<Shard>,
}

/// Joins, and returns the number of pairs.
pub type Finish<'f> = &'f mut dyn FnMut(&Run<'_>) -> Result<u64>;

impl<'a> Run<'a> {
    pub fn problem(&self) -> &'a Problem<'a> {
        self.scheduler.problem
    }

    /// The number of pairs behind a number of graph entries.
    pub fn once(&self, entries: u64) -> u64 {
        if self.problem().is_self_join() { entries / 2 } else { entries }
    }

    /// The size of the result for these rows, if the join is too small to be worth an estimate.
    pub fn guessed(&self, rows: &Rows) -> Option<Size> {
        let (left, right) = (rows.len() as f64, self.problem().right.usable.len() as f64);
        let matches = left * self.guess.or((left * right <= 4e6).then_some(right))?.min(right);
        Some(Size { matches, records: matches })
    }

    /// A task with its size estimated. `keep` applies if this is a self-join.
    pub fn task(&self, rows: &Rows, goal: Goal, keep: Keep) -> Result<Task> {
        let recorder = self.scheduler.recorder;
        let expected = match self.context.tune.estimate {
            _ if goal == Goal::Total => Size::default(),
            Some(pairs) => Size { matches: pairs as f64, records: pairs as f64 },
            None => self
                .guessed(rows)
                .map_or_else(|| recorder.time("estimate", || self.scheduler.estimate(rows, 1)), Ok)?,
        };
        let keep = if self.problem().is_self_join() { keep } else { Keep::All };
        Ok(Task { expected, ..Task::new(rows.clone(), goal, keep) })
    }

    /// Hands `visit` the lists of a task's rows in order, a few million entries at a time.
    pub fn each_list(&self, task: Task, visit: impl FnMut(Listed<'_>) -> Result<()>) -> Result<()> {
        self.each_list_unless(task, |_| false, visit)
    }

    /// The same for the slices that `takes` leaves.
    pub fn each_list_unless(
        &self,
        task: Task,
        mut takes: impl FnMut(&Slice<'_>) -> bool,
        mut visit: impl FnMut(Listed<'_>) -> Result<()>,
    ) -> Result<()> {
        let (context, mut columns) = (self.context, Columns::new(false, false));
        self.scheduler.start(task)?.finish(|slice, progress| {
            if takes(&slice) {
                return Ok(());
            }
            let (offsets, first) = (&slice.offsets, slice.span.start);
            let runs: Vec<_> =
                row_runs(offsets, 0..slice.span.len(), 4 * batch_pairs(context.budget)).collect();
            // Rows at the end that have no match are visited too.
            let last = runs.last().map_or(0, |run| run.end)..slice.span.len();
            for rows in runs.into_iter().chain([last]).filter(|rows| !rows.is_empty()) {
                progress.check()?;
                columns.clear();
                columns.append(&slice, rows.clone(), 0, context.pool, progress.part(0.0, 0.0))?;
                let span = first + rows.start as u32..first + rows.end as u32;
                visit(Listed { span, offsets: &offsets[rows.start..=rows.end], right: &columns.right })?;
            }
            Ok(())
        })
    }

    /// Whether there is nothing to search, because the right side has no rows.
    pub fn is_idle(&self) -> bool {
        self.problem().right.usable.len() == 0
    }

    /// The host threads that have nothing to do while the worker joins.
    pub fn idle_threads(&self) -> usize {
        if self.scheduler.worker.leaves_host_idle() { self.context.pool.threads() * 3 / 4 } else { 0 }
    }
}

impl<'a> Request<'a> {
    pub fn new(left: Points<'a>) -> Self {
        Self { left, right: Right::Same, options: Options::new(), keys: None, how: How::Inner, shard: None }
    }

    /// The rows and columns of the right side.
    pub fn right_shape(&self) -> [usize; 2] {
        match self.right {
            Right::Same => [self.left.rows(), self.left.columns()],
            Right::Points(right) => [right.rows(), right.columns()],
            Right::Index(index) => [index.rows(), index.columns()],
        }
    }

    pub fn check_how(&self) -> Result<()> {
        let refusal =
            "a distance join can be inner, left, semi or anti; exchange the inputs to keep the right rows";
        if matches!(self.how, How::Right | How::Full) {
            Err(Error::InvalidArgument(refusal.into()))
        } else {
            Ok(())
        }
    }

    /// Prepares, plans and indexes, and then calls `finish`. It is not called without left rows, nor in an inner join without
    /// right rows.
    pub fn run(
        &self,
        eps: f64,
        wanted: Option<Wanted>,
        finish: impl FnMut(&Run<'_>) -> Result<u64>,
    ) -> Result<Stats> {
        if self.shard.is_some() {
            return Err(Error::InvalidArgument(
                "a shard has pairs, their count or neighbours; leave it out to get this result".into(),
            ));
        }
        self.run_shard(eps, wanted, finish)
    }

    /// The same for a `finish` that keeps to [`Run::rows`], and so can do a shard of a self-join.
    pub fn run_shard(
        &self,
        eps: f64,
        wanted: Option<Wanted>,
        mut finish: impl FnMut(&Run<'_>) -> Result<u64>,
    ) -> Result<Stats> {
        let ([rows, columns], options) = (self.right_shape(), &self.options);
        if columns != self.left.columns() {
            return Err(Error::WidthMismatch { left: self.left.columns(), right: columns });
        }
        self.check_how()?;
        let shard = self.shard.map(Shard::check).transpose()?;
        let geometry = Geometry::new(options, columns)?;
        let read =
            if let Right::Index(index) = self.right { index.rows_read(self.left.rows()) } else { rows };
        let finish =
            &mut |run: &Run<'_>| if run.is_idle() && self.how == How::Inner { Ok(0) } else { finish(run) };
        let ranked = wanted.map_or(0, |wanted| wanted.k.min(rows).saturating_mul(self.left.rows()));
        let read = self.left.rows() + read;
        Call::run(options, ranked.saturating_add(read * columns), |context| {
            let table = |points, side| {
                context
                    .stage("prepare", || Table::new(points, side, (&geometry, options.skip_invalid), context))
            };
            let left = table(self.left, Side::Left)?;
            context.recorder.edit(|stats| stats.skipped_left = left.skipped());
            let (left, right) = match self.right {
                Right::Index(_) if self.keys.is_some() => {
                    return Err(Error::InvalidArgument(
                        "an index cannot match by keys; join the points themselves".into(),
                    ));
                }
                Right::Index(index) => {
                    return index.query(&left, &geometry, (eps, wanted), context, |problem, posts, usual| {
                        run_crew(problem, posts, (options.device, usual), context, finish)
                    });
                }
                Right::Same => (None, left),
                Right::Points(right) => {
                    let right = table(right, Side::Right)?;
                    context.recorder.edit(|stats| stats.skipped_right = right.skipped());
                    (Some(left), right)
                }
            };
            let keys = self.keys.as_ref().map(|keys| keys.each_ref().map(|keys| &keys[..]));
            Sides { keys, shard, ..Sides::new(left, right, &geometry) }.run(
                (eps, wanted),
                options.device,
                context,
                finish,
            )
        })
    }
}

impl<'a> Sides<'a> {
    pub fn new(left: Option<Table<'a>>, right: Table<'a>, geometry: &Geometry) -> Self {
        Self { left, right, geometry: geometry.clone(), keys: None, shard: None }
    }

    pub fn run(
        self,
        (eps, wanted): (f64, Option<Wanted>),
        device: Device,
        context: Context<'_>,
        finish: Finish<'_>,
    ) -> Result<u64> {
        let Self { left, right, geometry, keys, shard } = self;
        let single = left.as_ref().is_none_or(Table::is_single);
        let base = context.stage("prepare", || Base::new(right, geometry, single, context.tune.reorder));
        let whole = Problem::new(left.as_ref().unwrap_or(&base.table), &base, eps, wanted);
        let own = shard.map(|shard| shard.among(whole.left, context.budget)).transpose()?;
        let rows = own.as_ref().map_or(&whole.left.usable, |own| &own.0.usable);
        if let Some(keys) = keys {
            if device == Device::Gpu {
                context.cards.check(0)?;
            }
            context.recorder.edit(|stats| stats.device = "cpu".into());
            let groups = context
                .recorder
                .time("prepare", || KeyGroups::new(keys, [whole.left, whole.right], context))?;
            let grouped = &Grouped { problem: whole, groups, device, context };
            let run = Run {
                scheduler: Scheduler::new(&whole, grouped, context),
                context,
                outline: grouped,
                plain: false,
                rows,
                guess: None,
            };
            return if rows.len() == 0 { Ok(0) } else { finish(&run) };
        }
        let trimmed = wanted.and_then(|Wanted { k, .. }| {
            let twins = TWINS_TO_TRIM.max(k.saturating_mul(2));
            context.stage("prepare", || {
                Some(base.table.only(EqualRows::find(&base.table, twins, context.budget)?.contenders(k)))
            })
        });
        let problem = &Problem { right: trimmed.as_ref().unwrap_or(whole.right), ..whole };
        context.progress.check()?;
        let planned = &Problem { left: own.as_ref().map_or(problem.left, |own| &own.0), ..*problem };
        let plan = context.stage("plan", || Plan::new(planned, device, context))?;
        let (mut posts, guess) = (plan.posts()?, plan.guess());
        posts.iter_mut().for_each(|post| {
            post.searching *= problem.left.usable.len().max(1) as f64 / rows.len().max(1) as f64
        });
        run_crew(problem, posts, (device, plan.usual()), context, &mut |run| {
            if rows.len() == 0 { Ok(0) } else { finish(&Run { rows, guess, ..*run }) }
        })
    }
}

fn run_crew(
    problem: &Problem<'_>,
    posts: Vec<Post>,
    terms: (Device, f64),
    context: Context<'_>,
    finish: Finish<'_>,
) -> Result<u64> {
    let crew = Crew::new(*problem, posts, terms, context)?;
    let (scheduler, rows) = (Scheduler::new(problem, &crew, context), &problem.left.usable);
    let run = Run { scheduler, context, outline: &crew, plain: true, rows, guess: None };
    let pairs = if rows.len() == 0 { 0 } else { finish(&run)? };
    context.recorder.time("release", || drop(crew));
    Ok(pairs)
}
