//! An index that is built once and queried many times.

use super::knn::KnnJoin;
use super::range::RangeJoin;
use crate::data::{How, Points, Query, Table};
use crate::execute::{LookedUp, Request, ReusableIndex, Right};
use crate::options::Options;
use crate::runtime::{Result, Stats};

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
pub struct Index(ReusableIndex);

impl Index {
    /// Copies and indexes `points`. The metric, the device and the hints that choose an index or a kernel are fixed
    /// here.
    pub fn new(points: Points<'_>, options: Options) -> Result<Self> {
        ReusableIndex::new(points, options, Table::into_owned).map(Self)
    }

    /// The same for points that outlive it, which it copies only if it must convert them. It serves the Python package, and is no
    /// part of the public interface.
    #[doc(hidden)]
    pub fn borrowing(points: Points<'static>, options: Options) -> Result<Self> {
        ReusableIndex::new(
            points,
            options,
            |table| if table.values.is_raw() { table.into_owned() } else { table },
        )
        .map(Self)
    }

    /// The number of points, those skipped as invalid included.
    pub fn rows(&self) -> usize {
        self.0.rows()
    }

    /// The number of coordinates in each.
    pub fn columns(&self) -> usize {
        self.0.columns
    }

    /// How the index was built, and on which device it is.
    pub fn stats(&self) -> &Stats {
        &self.0.stats
    }

    /// A range join of `queries`, on the left, with the indexed points.
    ///
    /// It starts with the index's options. Others may replace them, but must have the same metric, unit and box, and cannot move the
    /// join to another device.
    pub fn range<'a>(&'a self, queries: Points<'a>, eps: f64) -> RangeJoin<'a> {
        RangeJoin { request: self.request(queries), eps }
    }

    /// The `k` nearest indexed points of each query. Its options are as for [`range`](Self::range).
    pub fn knn<'a>(&'a self, queries: Points<'a>, k: usize) -> KnnJoin<'a> {
        KnnJoin { request: self.request(queries), ..KnnJoin::new(queries, k) }
    }

    /// What the `k` nearest rows within `eps`, or without a `k` all of them, would be, if the queries are so few and so ordinary
    /// that this takes microseconds. It serves the Python package, and is no part of the public interface.
    #[doc(hidden)]
    pub fn look_up(&self, queries: Points<'_>, eps: f64, k: Option<usize>) -> Option<LookedUp> {
        let query = k.map_or_else(
            || Ok(Query::within(eps, false, How::Inner)),
            |k| Query::nearest(k, eps, false, false),
        );
        self.0.look_up(queries, query.and_then(|query| self.0.options.space.metric.check(query)).ok()?)
    }

    pub(super) fn request<'a>(&'a self, left: Points<'a>) -> Request<'a> {
        Request { right: Right::Index(&self.0), options: self.0.options.clone(), ..Request::new(left) }
    }
}

impl std::fmt::Debug for Index {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
