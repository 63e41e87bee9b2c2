//! The k-nearest-neighbour join.

use super::conditions::conditions;
use crate::data::{Batch, Columns, How, Points, Query, Shard};
use crate::execute::{LookedUp, Request, Right};
use crate::options::Options;
use crate::runtime::{Error, Result, Stats};

/// A request for the `k` nearest right rows of each left row, ordered by reference distance and then by row.
///
/// Rows count from 0. Without [`right`](Self::right) it is a self-join, which leaves each row out of its own list.
/// Rows that are equal to it stay.
///
/// ```
/// use nearjoin::{KnnJoin, Points};
///
/// let nearest = KnnJoin::new(Points::new(&[0.0, 1.0, 4.0], 1)?, 2).neighbors()?;
/// assert_eq!(nearest.indices, [1, 2, 0, 2, 1, 0]);
/// assert_eq!(nearest.distances, [1.0, 4.0, 1.0, 3.0, 3.0, 4.0]);
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct KnnJoin<'a> {
    pub(crate) request: Request<'a>,
    pub(crate) k: usize,
    pub(crate) max_distance: f64,
    pub(crate) include_self: bool,
}

/// A list of `k` neighbours for each left row, nearest first.
///
/// A missing neighbour has the right side's row count as its index, and an infinite distance.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Neighbors {
    /// The list of left row `i` is at `i * k..(i + 1) * k`.
    pub k: usize,
    /// Right rows.
    pub indices: Vec<u32>,
    /// Their reference distances.
    pub distances: Vec<f64>,
    /// How the join ran. Its `pairs` are the neighbours that are not missing.
    pub stats: Stats,
}

impl<'a> KnnJoin<'a> {
    /// A self-join. `k` is 1 or more, and may exceed the number of rows.
    pub fn new(left: Points<'a>, k: usize) -> Self {
        Self { request: Request::new(left), k, max_distance: f64::INFINITY, include_self: false }
    }

    /// Looks for neighbours among these rows instead of among the left rows.
    pub fn right(mut self, right: Points<'a>) -> Self {
        self.request.right = Right::Points(right);
        self
    }

    /// Leaves out neighbours that are further away than this.
    pub fn max_distance(mut self, max_distance: f64) -> Self {
        self.max_distance = max_distance;
        self
    }

    /// Puts each row of a self-join first in its own list, as one of the `k`.
    pub fn include_self(mut self, include_self: bool) -> Self {
        self.include_self = include_self;
        self
    }

    /// Chooses which rows [`stream`](Self::stream) keeps, as in a [`RangeJoin`](crate::RangeJoin::how).
    pub fn how(mut self, how: How) -> Self {
        self.request.how = how;
        self
    }

    conditions!();

    /// Keeps only shard `index` of `count`, from 0: the left rows `index`, `index + count` and so on. The shards together have each
    /// row of the whole result once. [`neighbors`](Self::neighbors) then has the lists of those rows alone.
    pub fn shard(mut self, index: usize, count: usize) -> Self {
        self.request.shard = Some(Shard { index, count });
        self
    }

    /// Sets how the join runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Returns every list. A result that cannot fit in memory is refused.
    pub fn neighbors(&self) -> Result<Neighbors> {
        if let Some(LookedUp { right, distances, stats, .. }) = self.request.look_up(self.query()?) {
            return Ok(Neighbors { k: self.k, indices: right, distances, stats });
        }
        let (Columns { right, distances, .. }, stats) = self.request.neighbors(self.query()?)?;
        Ok(Neighbors { k: self.k, indices: right, distances: distances.unwrap_or_default(), stats })
    }

    /// Hands `sink` the same neighbours as pairs, without the missing ones, batch by batch on this thread and in memory
    /// that does not grow with their number. An error from `sink` ends the join as [`Error::Sink`].
    pub fn stream(&self, mut sink: impl FnMut(Batch<'_>) -> std::io::Result<()>) -> Result<Stats> {
        self.request.stream(self.query()?, &mut sink)
    }

    /// Says in a few lines how the join would run, what else was considered, and how large its result would be.
    /// This builds the index, but no more.
    pub fn explain(&self) -> Result<String> {
        self.request.explain_nearest(self.query()?)
    }

    pub(crate) fn query(&self) -> Result<Query> {
        let query =
            Query::nearest(self.k, self.max_distance, self.request.is_self_join(), self.include_self)?;
        if self.include_self && self.request.conditions.not_by.is_some() {
            return Err(Error::InvalidArgument(
                "a row has its own key, so include_self does not go with not_by; drop one".into(),
            ));
        }
        self.request.checked(query)
    }
}
