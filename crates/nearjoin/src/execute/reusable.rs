//! Right rows that stay indexed from one call to the next.

use std::sync::{Arc, Mutex};

use super::prepared::{Finish, Sides};
use super::workers::WorkerSet;
use crate::backend::{Backends, Call};
use crate::data::{Points, Query, Rows, Table};
use crate::options::{Device, Options};
use crate::plan::{ChosenPlan, DevicePlan, Plan, ScoredPlan};
use crate::runtime::{Context, Error, Monitor, Result, Side, Stats, Tune, lock};
use crate::space::{Base, EqualRows, Geometry, Problem, TWINS_TO_TRIM};

/// The index is laid out for queries like its own rows that ask for this many neighbours.
const USUAL_K: usize = 10;

pub struct ReusableIndex {
    pub(super) base: Base<'static>,
    pub columns: usize,
    /// That of its input's values.
    pub integer_width: Option<usize>,
    pub options: Options,
    pub stats: Stats,
    pub(super) plan: DevicePlan,
    /// How the host goes on if that plan's device fails.
    stand_in: Option<ChosenPlan>,
    /// The distance that a typical query searches to.
    usual: f64,
    equal: Option<EqualRows>,
    /// If there are masses of equal rows: a second index without the surplus ones, for the last k or so.
    trimmed: Mutex<Option<Arc<Trimmed>>>,
}

struct Trimmed {
    most_k: usize,
    rows: Rows,
    plan: DevicePlan,
}

impl ReusableIndex {
    /// `keep` makes the validated points last.
    pub fn new<'a>(
        points: Points<'a>,
        options: Options,
        keep: fn(Table<'a>) -> Table<'static>,
    ) -> Result<Self> {
        let (call, columns) = (Call::new(&options, points.rows() * points.columns())?, points.columns());
        let context = call.context();
        let prepare = || -> Result<_> {
            let geometry = Geometry::new(&options.space, columns)?;
            let table = geometry.table(points, Side::Right, options.skip_invalid, context)?;
            context.budget.require(table.size(), "the index's copy of the points")?;
            let table = keep(table);
            let equal = EqualRows::find(&table, TWINS_TO_TRIM, context.budget);
            Ok((Base::new(table, None, geometry, context.tune.reorder), equal))
        };
        let (base, equal) = context.stage("prepare", prepare)?;
        context.recorder.edit(|stats| stats.skipped_right = base.table.skipped());
        context.progress.check()?;
        let problem = Problem::new(&base.table, &base, Query::nearest(USUAL_K, f64::INFINITY, true, false)?);
        let (devices, usual) = if let Some(scoring) = base.geometry.scoring() {
            (
                context
                    .stage("plan", || ScoredPlan::new(&problem, scoring, true, &call.backends, context))?
                    .devices,
                f64::INFINITY,
            )
        } else {
            let choices = context.stage("plan", || Plan::for_reuse(&problem, &call.backends, context))?;
            (choices.devices()?, choices.usual())
        };
        let stand_in = match base.geometry.scoring() {
            Some(_) => {
                devices.iter().find(|own| own.backend.is_host()).map(|own| own.chosen.clone().for_reuse())
            }
            None => (options.device != Device::Gpu).then(|| ChosenPlan::cpu_fallback(columns)),
        };
        let mut plan = index_on(problem, devices, context)?;
        let stand_in = stand_in.filter(|_| !plan.backend.is_host());
        (plan.chosen, plan.second) = (plan.chosen.for_reuse(), None);
        let (stats, options) = (call.finish(0), options.monitor(Monitor::new()));
        Ok(Self {
            base,
            columns,
            integer_width: points.values.integer_width(),
            options,
            stats,
            plan,
            stand_in,
            usual,
            equal,
            trimmed: Mutex::default(),
        })
    }

    pub fn rows(&self) -> usize {
        self.base.table.rows
    }

    /// About how many of its rows so many queries read, at the least.
    pub fn rows_read(&self, queries: usize) -> usize {
        if self.plan.chosen.method.is_scan() { self.rows() } else { self.rows().min(64 * queries) }
    }

    /// As [`Sides::run`], with these rows on the right. The host stands in for a device that fails, unless that was demanded.
    pub fn run(
        &self,
        sides: Sides<'_>,
        query: Query,
        backends: &Backends,
        context: Context<'_>,
        finish: Finish<'_>,
    ) -> Result<u64> {
        let (refuse, own, asked) =
            (|reason| Err(Error::InvalidArgument(reason)), &self.base.geometry, &sides.geometry);
        if own.metric != asked.metric {
            let [own, asked] = [own.metric, asked.metric].map(|metric| format!("{metric:?}").to_lowercase());
            return refuse(format!(
                "the index has the metric {own} and the join asks for {asked}; give the join the index's metric"
            ));
        }
        if own.space.unit() != asked.space.unit()
            || own.periods != asked.periods
            || own.space.radius(1.0) != asked.space.radius(1.0)
        {
            return refuse(
                "the index has another unit or box than the join; give the join the index's".into(),
            );
        }
        context.recorder.edit(|stats| stats.skipped_right = self.base.table.skipped());
        let mut problem = Problem::new(&sides.left, &self.base, query);
        let trimmed = query.k.map_or(Ok(None), |k| self.trimmed_for(k, problem, context))?;
        let right = trimmed.as_ref().map(|trimmed| self.base.table.only(trimmed.rows.clone()));
        problem.right = right.as_ref().unwrap_or(problem.right);
        let mut plans = vec![trimmed.as_ref().map_or(&self.plan, |trimmed| &trimmed.plan).clone()];
        if let Some(chosen) = self.stand_in.clone() {
            plans.push(DevicePlan {
                backend: backends.host(0),
                chosen,
                searching: 1e3 * self.plan.searching,
                index: None,
                second: None,
                ..self.plan
            });
        }
        WorkerSet::new(problem, plans, backends.device, self.usual, context)?.run(backends, finish)
    }

    fn trimmed_for(
        &self,
        k: usize,
        problem: Problem<'_>,
        context: Context<'_>,
    ) -> Result<Option<Arc<Trimmed>>> {
        let Some(equal) = &self.equal else { return Ok(None) };
        let most_k = k.max(TWINS_TO_TRIM);
        let suits = |trimmed: &Arc<Trimmed>| (most_k..=most_k.saturating_mul(4)).contains(&trimmed.most_k);
        if let Some(trimmed) = lock(&self.trimmed).clone().filter(suits) {
            return Ok(Some(trimmed));
        }
        let right = self.base.table.only(context.stage("prepare", || equal.contenders(most_k)));
        let plan = index_on(
            Problem { left: &right, right: &right, ..problem },
            vec![DevicePlan { index: None, ..self.plan.clone() }],
            context,
        )?;
        let trimmed = Arc::new(Trimmed { most_k, rows: right.usable, plan });
        Ok(Some(lock(&self.trimmed).insert(trimmed).clone()))
    }
}

/// Indexes all right rows on the first of `plans` that has room for them.
fn index_on(problem: Problem<'_>, mut plans: Vec<DevicePlan>, context: Context<'_>) -> Result<DevicePlan> {
    let context = Context { tune: &Tune { block_rows: None, ..context.tune.clone() }, ..context };
    loop {
        if let Some(plan) =
            WorkerSet::new(problem, plans.clone(), Device::Auto, problem.query.eps, context)?.into_indexed()
        {
            return Ok(plan);
        }
        let name = plans.remove(0).backend.name().to_string();
        if plans.is_empty() {
            return Err(Error::InvalidArgument(format!(
                "an index of these points does not fit the memory that {name} may use; allow more, or join them without an index"
            )));
        }
        context.recorder.warn(format!(
            "the index does not fit the memory that {name} may use, so it goes to {}",
            plans[0].backend.name()
        ));
    }
}

impl std::fmt::Debug for ReusableIndex {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Index({} x {} on the {})", self.rows(), self.columns, self.stats.device)
    }
}
