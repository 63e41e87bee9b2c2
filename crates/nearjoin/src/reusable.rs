//! An index that is built once and queried many times.

use std::sync::{Arc, Mutex};

use crate::context::{Call, Context};
use crate::crew::Crew;
use crate::host::lock;
use crate::join::{Request, Right, TWINS_TO_TRIM};
use crate::plan::{Plan, Post};
use crate::prepare::{Base, EqualRows, Geometry, Own, Problem, Rows, Table, Wanted};
use crate::tune::Tune;
use crate::{Device, Error, KnnJoin, Monitor, Options, Points, RangeJoin, Result, Side, Stats};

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
    columns: usize,
    options: Options,
    post: Post,
    /// The distance that a typical query searches to.
    usual: f64,
    equal: Option<EqualRows>,
    /// If there are masses of equal rows: a second index without the surplus ones, for the last k or so.
    trimmed: Mutex<Option<Arc<Trimmed>>>,
    stats: Stats,
}

struct Trimmed {
    most_k: usize,
    rows: Rows,
    post: Post,
}

impl Index {
    /// Copies and indexes `points`. The metric, the device and the hints that choose an index or a kernel are fixed
    /// here.
    pub fn new(points: Points<'_>, options: Options) -> Result<Self> {
        let call = Call::new(&options, points.rows() * points.columns())?;
        let context = call.context();
        let prepare = || -> Result<_> {
            let geometry = Geometry::new(&options, points.columns())?;
            let table = Table::new(points, Side::Right, (&geometry, options.skip_invalid), context)?;
            context.budget.require(table.size(), "the index's copy of the points")?;
            let table = table.into_owned();
            let equal = EqualRows::find(&table, TWINS_TO_TRIM, context.budget);
            Ok((Base::new(table, geometry, true, context.tune.reorder), equal))
        };
        let (base, equal) = context.stage("prepare", prepare)?;
        context.recorder.edit(|stats| stats.skipped_right = base.table.skipped());
        context.progress.check()?;
        let wanted = Wanted { k: USUAL_K, own: Own::Dropped };
        let problem = Problem::new(&base.table, &base, f64::INFINITY, Some(wanted));
        let plan = context.stage("plan", || Plan::for_reuse(&problem, options.device, context))?;
        let (mut post, usual) = (index_on(problem, plan.posts()?, context)?, plan.usual());
        post.outline = post.outline.kept();
        let stats = call.finish(0);
        let options = options.monitor(Monitor::new());
        Ok(Self {
            base,
            columns: points.columns(),
            options,
            post,
            usual,
            equal,
            trimmed: Mutex::default(),
            stats,
        })
    }

    /// The number of points, those skipped as invalid included.
    pub fn rows(&self) -> usize {
        self.base.table.rows
    }

    /// The number of coordinates in each.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// How the index was built, and on which device it is.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// A range join of `queries`, on the left, with the indexed points.
    ///
    /// It starts with the index's options. Others may replace them, but must have the same metric, unit and box, and cannot move the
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
        Request { right: Right::Index(self), options: self.options.clone(), ..Request::new(left) }
    }

    /// About how many of its rows so many queries read, at the least.
    pub(crate) fn rows_read(&self, queries: usize) -> usize {
        if self.post.outline.method.is_scan() { self.rows() } else { self.rows().min(64 * queries) }
    }

    /// Lets `join` run with these rows on its right. The CPU stands in for a card that fails, unless the card was demanded.
    pub(crate) fn query(
        &self,
        left: &Table<'_>,
        geometry: &Geometry,
        (eps, wanted): (f64, Option<Wanted>),
        context: Context<'_>,
        join: impl FnOnce(&Problem<'_>, Vec<Post>, f64) -> Result<u64>,
    ) -> Result<u64> {
        let (own, metric) = (self.base.geometry.metric, geometry.metric);
        if *geometry != self.base.geometry {
            return Err(Error::InvalidArgument(match own == metric {
                true => "the index has another unit or box than the join; give the join the index's".into(),
                false => format!(
                    "the index has the metric {own:?} and the join asks for {metric:?}; give the join the index's metric"
                ),
            }));
        }
        context.recorder.edit(|stats| stats.skipped_right = self.base.table.skipped());
        let mut problem = Problem::new(left, &self.base, eps, wanted);
        let trimmed = wanted.map_or(Ok(None), |wanted| self.trimmed_for(wanted.k, problem, context))?;
        let right = trimmed.as_ref().map(|trimmed| self.base.table.only(trimmed.rows.clone()));
        problem.right = right.as_ref().unwrap_or(problem.right);
        let mut posts = vec![trimmed.as_ref().map_or(&self.post, |trimmed| &trimmed.post).clone()];
        if self.post.card.is_some() && self.options.device != Device::Gpu {
            posts.push(Post {
                name: "cpu".into(),
                outline: self.post.outline.on_cpu(),
                card: None,
                searching: 1e3 * self.post.searching,
                kept: None,
                ..self.post
            });
        }
        join(&problem, posts, self.usual)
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
        let post = index_on(
            Problem { left: &right, right: &right, ..problem },
            vec![Post { kept: None, ..self.post.clone() }],
            context,
        )?;
        let trimmed = Arc::new(Trimmed { most_k, rows: right.usable, post });
        Ok(Some(lock(&self.trimmed).insert(trimmed).clone()))
    }
}

/// Indexes all right rows on the first of `posts` that has room for them.
fn index_on(problem: Problem<'_>, mut posts: Vec<Post>, context: Context<'_>) -> Result<Post> {
    let context = Context { tune: &Tune { block_rows: None, ..context.tune.clone() }, ..context };
    loop {
        if let Some(post) =
            Crew::new(problem, posts.clone(), (Device::Auto, problem.eps), context)?.into_kept()
        {
            return Ok(post);
        }
        let name = posts.remove(0).name;
        if posts.is_empty() {
            return Err(Error::InvalidArgument(format!(
                "an index of these points does not fit the memory that {name} may use; allow more, or join them without an index"
            )));
        }
        context.recorder.warn(format!(
            "the index does not fit the memory that {name} may use, so it goes to {}",
            posts[0].name
        ));
    }
}

impl std::fmt::Debug for Index {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Index({} x {} on the {})", self.rows(), self.columns(), self.stats.device)
    }
}
