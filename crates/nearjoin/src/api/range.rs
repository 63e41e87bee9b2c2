//! The range join: all pairs within a distance.

use super::conditions::conditions;
use crate::algorithms::{Aggregates, aggregate};
use crate::data::{Batch, Column, Columns, How, Points, Query, Shard};
use crate::equi::Aggregate;
use crate::execute::{Eps, LookedUp, Request, Right};
use crate::options::Options;
use crate::runtime::{Result, Stats};

/// A request for all pairs of rows whose reference distance is at most `eps`.
///
/// Rows count from 0. Without [`right`](Self::right) it is a self-join.
#[derive(Clone, Debug)]
#[must_use]
pub struct RangeJoin<'a> {
    pub(crate) request: Request<'a>,
    pub(crate) eps: f64,
}

/// Pairs, sorted by left row and then right row. A self-join has each pair once, with `left < right`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pairs {
    /// The left row of each pair.
    pub left: Vec<u32>,
    /// The right row of each pair. It is empty in a semi or anti join, which has no distances either.
    pub right: Vec<u32>,
    /// The reference distance of each pair, unless distances were switched off.
    pub distance: Option<Vec<f64>>,
    /// How the join ran.
    pub stats: Stats,
}

/// Neighbour lists in compressed sparse row form. A self-join has both directions and no diagonal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Graph {
    /// The neighbours of left row `i` are at `offsets[i]..offsets[i + 1]`.
    pub offsets: Vec<u64>,
    /// Right rows, ascending within each list.
    pub indices: Vec<u32>,
    /// The reference distance of each entry, unless distances were switched off.
    pub distances: Option<Vec<f64>>,
    /// How the join ran.
    pub stats: Stats,
}

/// The number of pairs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Count {
    /// A self-join counts each pair once.
    pub pairs: u64,
    /// How the join ran.
    pub stats: Stats,
}

/// The number of neighbours of each left row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RowCounts {
    /// The lengths of the lists of the [`Graph`].
    pub counts: Vec<u64>,
    /// How the join ran.
    pub stats: Stats,
}

impl<'a> RangeJoin<'a> {
    /// A self-join. `eps` is a distance, never a squared one; 0 finds equal rows.
    pub fn new(left: Points<'a>, eps: f64) -> Self {
        Self { request: Request::new(left), eps }
    }

    /// Joins the left rows against these instead of against themselves.
    pub fn right(mut self, right: Points<'a>) -> Self {
        self.request.right = Right::Points(right);
        self
    }

    /// Whether results carry distances. They do by default.
    pub fn distances(mut self, distances: bool) -> Self {
        self.request.distances = distances;
        self
    }

    /// Chooses which rows are kept. It applies to [`pairs`](Self::pairs), [`count`](Self::count) and
    /// [`stream`](Self::stream).
    ///
    /// A left join gives each unmatched row one pair, with the right side's row count and an infinite distance. A right join
    /// does the same for the right rows, after all other pairs, and a full join does both. A semi or anti join has only left rows. In
    /// a self-join all these use both directions. A row that is skipped as invalid has no match.
    pub fn how(mut self, how: How) -> Self {
        self.request.how = how;
        self
    }

    conditions!();

    /// Gives the rows radii of their own, in place of `eps`. A pair matches when its distance is at most the sum of its two. A
    /// self-join then has both directions of each pair that matches both ways.
    ///
    /// ```
    /// use nearjoin::{Column, Points, RangeJoin};
    ///
    /// let join = RangeJoin::new(Points::new(&[0.0, 1.0, 5.0], 1)?, 0.0);
    /// let pairs = join.radii(Column::numbers(&[0.5, 1.0, 4.0]), 0.0).pairs()?;
    /// assert_eq!((pairs.left, pairs.right), (vec![1, 2], vec![0, 1]));
    /// # Ok::<(), nearjoin::Error>(())
    /// ```
    pub fn radii(mut self, left: impl Into<Eps<'a>>, right: impl Into<Eps<'a>>) -> Self {
        self.request.conditions.radii = Some([left.into(), right.into()]);
        self
    }

    /// Keeps only shard `index` of `count`, from 0: the left rows `index`, `index + count` and so on. The shards together have each
    /// row of the whole result once. It applies to [`pairs`](Self::pairs), [`count`](Self::count) and [`stream`](Self::stream).
    pub fn shard(mut self, index: usize, count: usize) -> Self {
        self.request.shard = Some(Shard { index, count });
        self
    }

    /// Sets how the join runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Returns all pairs. A result that cannot fit in memory is refused.
    pub fn pairs(&self) -> Result<Pairs> {
        if let Some(found) = self.request.look_up(self.query()?) {
            let (left, distance) = (found.left(), self.request.distances.then_some(found.distances));
            return Ok(Pairs { left, right: found.right, distance, stats: found.stats });
        }
        let (Columns { left, right, distances, .. }, stats) = self.request.pairs(self.query()?)?;
        Ok(Pairs { left: left.unwrap_or_default(), right, distance: distances, stats })
    }

    /// Returns the neighbours of each left row. A result that cannot fit in memory is refused.
    pub fn graph(&self) -> Result<Graph> {
        if let Some(LookedUp { offsets, right, distances, stats }) = self.request.look_up(self.query()?) {
            return Ok(Graph {
                offsets,
                indices: right,
                distances: self.request.distances.then_some(distances),
                stats,
            });
        }
        let (mut offsets, mut columns) = (vec![0], Columns::new(false, self.request.distances));
        let stats = self.request.graph(self.query()?, &mut offsets, &mut columns)?;
        Ok(Graph { offsets, indices: columns.right, distances: columns.distances, stats })
    }

    /// Counts the pairs, in memory that does not grow with their number.
    pub fn count(&self) -> Result<Count> {
        self.request.count(self.query()?).map(|stats| Count { pairs: stats.pairs, stats })
    }

    /// Counts the neighbours of each left row.
    pub fn count_per_row(&self) -> Result<RowCounts> {
        self.request.count_per_row(self.query()?).map(|(counts, stats)| RowCounts { counts, stats })
    }

    /// Measures, for each left row, columns of the right rows that it matches, in memory that does not grow with their number. A
    /// self-join uses both directions, and leaves each row out of its own measures.
    ///
    /// ```
    /// use nearjoin::{Aggregate, Column, Measured, Points, RangeJoin};
    ///
    /// let prices = Column::numbers(&[10, 20, 40, 80]);
    /// let around = RangeJoin::new(Points::new(&[0.0, 1.0, 2.0, 9.0], 1)?, 1.0).aggregate(&[(Aggregate::Mean, prices)])?;
    /// assert_eq!(around.measures, [Measured::Float(vec![Some(20.0), Some(25.0), Some(20.0), None])]);
    /// # Ok::<(), nearjoin::Error>(())
    /// ```
    pub fn aggregate(&self, measures: &[(Aggregate, Column<'_>)]) -> Result<Aggregates> {
        aggregate(&self.request, self.query()?, measures)
    }

    /// Hands `sink` the same pairs as [`pairs`](Self::pairs), batch by batch on this thread, in memory that does
    /// not grow with their number. An error from `sink` ends the join as [`Error::Sink`].
    pub fn stream(&self, mut sink: impl FnMut(Batch<'_>) -> std::io::Result<()>) -> Result<Stats> {
        self.request.stream(self.query()?, &mut sink)
    }

    /// Says in a few lines how the join would run, what else was considered, and how large its result would be.
    /// This builds the index and joins a sample, but no more.
    pub fn explain(&self) -> Result<String> {
        self.request.explain_range(self.query()?)
    }

    pub(crate) fn query(&self) -> Result<Query> {
        let query =
            self.request.checked(Query::within(self.eps, self.request.is_self_join(), self.request.how))?;
        let is_directed = self.request.conditions.radii.is_some();
        Ok(if is_directed { query.both_ways() } else { query })
    }
}
