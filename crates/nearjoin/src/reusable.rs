//! An index that is built once and queried many times.

use std::sync::{Arc, Mutex};

use crate::context::{Call, Context};
use crate::host::lock;
use crate::join::{Request, Right, TWINS_TO_TRIM};
use crate::plan::{Outline, Plan};
use crate::prepare::{Base, EqualRows, Own, Problem, Rows, Table, Wanted};
use crate::schedule::{Kept, Worker};
use crate::{Error, KnnJoin, Metric, Monitor, Options, Points, RangeJoin, Result, Side, Stats};

/// The index is laid out for queries like its own rows that ask for this many neighbours.
const USUAL_K: usize = 10;

/// A copy of some points, indexed on one device, to serve as the right side of many joins.
///
/// Queries may lie anywhere and may come from several threads at once. On a GPU the index stays on the card until it is
/// dropped.
///
/// ```
/// use nearjoin::{Index, Options, Points};
///
/// let index = Index::new(Points::new(&[0.0, 1.0, 4.0], 1)?, Options::new())?;
/// let query = Points::new(&[3.0], 1)?;
/// assert_eq!(index.knn(query, 2).neighbors()?.indices, [2, 1]);
/// assert_eq!(index.range(query, 1.5).pairs()?.right, [2]);
/// # Ok::<(), nearjoin::Error>(())
/// ```
pub struct Index {
    base: Base<'static>,
    options: Options,
    outline: Outline,
    kept: Kept,
    equal: Option<EqualRows>,
    /// If there are masses of equal rows: a second index without the surplus ones, for the last k or so.
    trimmed: Mutex<Option<Arc<Trimmed>>>,
    stats: Stats,
}

struct Trimmed {
    most_k: usize,
    rows: Rows,
    kept: Kept,
}

impl Index {
    /// Copies and indexes `points`. The metric, the device and the hints that choose an index or a kernel are fixed
    /// here.
    pub fn new(points: Points<'_>, options: Options) -> Result<Self> {
        let call = Call::new(&options, points.rows() * points.columns())?;
        let context = call.context();
        let prepare = || -> Result<_> {
            let table = Table::new(points, Side::Right, &options)?.into_owned();
            let equal = EqualRows::find(&table, TWINS_TO_TRIM);
            Ok((Base::new(table, options.metric, true, context.tune.reorder), equal))
        };
        let (base, equal) = context.stage("prepare", prepare)?;
        context.recorder.edit(|stats| stats.skipped_right = base.table.skipped());
        context.progress.check()?;
        let wanted = Wanted { k: USUAL_K, own: Own::Dropped };
        let problem = Problem::new(&base.table, &base, f64::INFINITY, Some(wanted));
        let plan = context.stage("plan", || Plan::for_reuse(&problem, options.device, context))?;
        let (kept, outline) = plan.start().map(|(worker, outline)| (worker.keep(), outline.kept()))?;
        context.progress.check()?;
        let stats = call.finish(0);
        let options = options.monitor(Monitor::new());
        Ok(Self { base, options, outline, kept, equal, trimmed: Mutex::default(), stats })
    }

    /// The number of points, those skipped as invalid included.
    pub fn rows(&self) -> usize {
        self.base.table.rows
    }

    /// The number of coordinates in each.
    pub fn columns(&self) -> usize {
        self.base.table.columns
    }

    /// How the index was built, and on which device it is.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// A range join of `queries`, on the left, with the indexed points.
    ///
    /// It starts with the index's options. Others may replace them, but must have the same metric, and cannot move the
    /// join to another device.
    pub fn range<'a>(&'a self, queries: Points<'a>, eps: f64) -> RangeJoin<'a> {
        let mut join = RangeJoin::new(queries, eps);
        join.request = self.request(queries);
        join
    }

    /// The `k` nearest indexed points of each query. Its options are as for [`range`](Self::range).
    pub fn knn<'a>(&'a self, queries: Points<'a>, k: usize) -> KnnJoin<'a> {
        let mut join = KnnJoin::new(queries, k);
        join.request = self.request(queries);
        join
    }

    fn request<'a>(&'a self, left: Points<'a>) -> Request<'a> {
        Request { left, right: Right::Index(self), options: self.options.clone() }
    }

    /// About how many of its rows so many queries read, at the least.
    pub(crate) fn rows_read(&self, queries: usize) -> usize {
        if self.outline.method.is_scan() { self.rows() } else { self.rows().min(64 * queries) }
    }

    /// Lets `join` run on a worker that has these rows on its right.
    pub(crate) fn query(
        &self,
        left: &Table<'_>,
        metric: Metric,
        (eps, wanted): (f64, Option<Wanted>),
        context: Context<'_>,
        join: impl FnOnce(&Problem<'_>, (Box<dyn Worker + '_>, Outline)) -> Result<u64>,
    ) -> Result<u64> {
        if metric != self.base.metric {
            return Err(Error::InvalidArgument(format!(
                "the index has the metric {:?} and the join asks for {metric:?}; give the join the index's metric",
                self.base.metric
            )));
        }
        context.recorder.edit(|stats| stats.skipped_right = self.base.table.skipped());
        let mut problem = Problem::new(left, &self.base, eps, wanted);
        let trimmed = wanted.map_or(Ok(None), |wanted| self.trimmed_for(wanted.k, problem, context))?;
        let right = trimmed.as_ref().map(|trimmed| self.base.table.only(trimmed.rows.clone()));
        problem.right = right.as_ref().unwrap_or(problem.right);
        let kept = trimmed.as_ref().map_or(&self.kept, |trimmed| &trimmed.kept);
        join(&problem, (self.outline.start(problem, Some(kept), context)?, self.outline.clone()))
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
        let kept = self.outline.start(Problem { right: &right, ..problem }, None, context)?.keep();
        // A cancelled build leaves a poor order.
        context.progress.check()?;
        let trimmed = Arc::new(Trimmed { most_k, rows: right.usable, kept });
        Ok(Some(lock(&self.trimmed).insert(trimmed).clone()))
    }
}

impl std::fmt::Debug for Index {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Index({} x {} on the {})", self.rows(), self.columns(), self.stats.device)
    }
}
