//! The equi-join: all pairs of rows with equal keys.

use super::range::Count;
use crate::data::{Column, How, Shard};
use crate::equi::{Grouping, Groups, KeyPairs, KeyRequest, KeyTable};
use crate::options::Options;
use crate::runtime::Result;

/// A request for the pairs of rows whose keys are equal.
///
/// Numbers compare by their exact values, `-0.0` equals `0.0`, and all NaNs are one value. A null matches nothing
/// unless [`nulls_equal`](Self::nulls_equal) is set.
///
/// ```
/// use nearjoin::{Column, EquiJoin, How};
///
/// let (left, right) = (Column::numbers(&[30, 10, 20]), Column::numbers(&[10u8, 30, 10]));
/// let pairs = EquiJoin::new(&[left], &[right]).how(How::Left).pairs()?;
/// assert_eq!(pairs.left, [0, 1, 1, 2]);
/// assert_eq!(pairs.right, Some(vec![1, 0, 2, 3]));
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct EquiJoin<'a>(KeyRequest<'a>);

impl<'a> EquiJoin<'a> {
    /// An inner join on one or more key columns of each side.
    pub fn new(left: &[Column<'a>], right: &[Column<'a>]) -> Self {
        let (left, right) = (left.to_vec(), right.to_vec());
        Self(KeyRequest {
            left,
            right,
            how: How::Inner,
            nulls_equal: false,
            options: Options::new(),
            shard: None,
        })
    }

    /// Chooses which rows are kept.
    pub fn how(mut self, how: How) -> Self {
        self.0.how = how;
        self
    }

    /// Lets a null match a null.
    pub fn nulls_equal(mut self, nulls_equal: bool) -> Self {
        self.0.nulls_equal = nulls_equal;
        self
    }

    /// Sets how the join runs. The metric and `skip_invalid` have no effect here.
    pub fn options(mut self, options: Options) -> Self {
        self.0.options = options;
        self
    }

    /// Keeps only shard `index` of `count`, from 0: the rows of both sides whose keys hash to it. The shards together have each
    /// row of the whole result once, with the same row numbers. A key's shard depends on its value alone, in every release.
    ///
    /// It applies to [`pairs`](Self::pairs), [`count`](Self::count) and [`explain`](Self::explain), and takes a copy of its keys.
    pub fn shard(mut self, index: usize, count: usize) -> Self {
        self.0.shard = Some(Shard { index, count });
        self
    }

    /// Returns all rows of the result. One that cannot fit in memory is refused.
    pub fn pairs(&self) -> Result<KeyPairs> {
        self.0.pairs()
    }

    /// Counts the rows of the result, in time and memory that do not grow with their number.
    pub fn count(&self) -> Result<Count> {
        self.0.count().map(|stats| Count { pairs: stats.pairs, stats })
    }

    /// Groups the rows of the result and measures each group, without listing them.
    pub fn aggregate(&self, grouping: &Grouping<'_>) -> Result<Groups> {
        self.0.aggregate(grouping)
    }

    /// Says in a few lines how [`pairs`](Self::pairs) would run, and how large its result would be. This builds the table
    /// and probes a sample, but no more, unless the table does not fit in memory: then it counts the result.
    pub fn explain(&self) -> Result<String> {
        self.0.explain()
    }

    /// Builds a table of the right keys, for a left side that comes in parts and has about so many rows in all, or 0 if that is
    /// unknown. This join's own left columns give only their types, and may be empty.
    pub fn table(&self, expected_left_rows: u64) -> Result<KeyTable<'a>> {
        self.0.table(expected_left_rows)
    }
}
