//! Matching: one counterpart for each left row.

use super::conditions::conditions;
use super::range::Pairs;
use crate::algorithms::{Keep, stream_matches};
use crate::data::{Batch, Columns, How, Points, Query, Shard};
use crate::execute::{Eps, Request, Right};
use crate::options::Options;
use crate::runtime::{Budget, Result, Stats};

/// A request for at most one right row for each left row, among those within `eps`.
///
/// ```
/// use nearjoin::{Keep, Match, Points};
///
/// let join = Match::new(Points::new(&[0.0, 1.0], 1)?, Points::new(&[0.9, 2.5], 1)?, 3.0);
/// assert_eq!(join.pairs()?.right, [0, 0]);
/// assert_eq!(join.keep(Keep::OneToOne).pairs()?.right, [1, 0]);
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Match<'a> {
    request: Request<'a>,
    eps: f64,
    keep: Keep,
}

impl<'a> Match<'a> {
    /// For each left row's nearest. `eps` may be infinite.
    pub fn new(left: Points<'a>, right: Points<'a>, eps: f64) -> Self {
        Self {
            request: Request { right: Right::Points(right), ..Request::new(left) },
            eps,
            keep: Keep::Nearest,
        }
    }

    /// Chooses the rule.
    pub fn keep(mut self, keep: Keep) -> Self {
        self.keep = keep;
        self
    }

    /// Chooses which rows without a counterpart are kept, as in a [`RangeJoin`](crate::RangeJoin::how).
    pub fn how(mut self, how: How) -> Self {
        self.request.how = how;
        self
    }

    conditions!();

    /// Gives the rows radii of their own, as in a [`RangeJoin`](crate::RangeJoin::radii).
    pub fn radii(mut self, left: impl Into<Eps<'a>>, right: impl Into<Eps<'a>>) -> Self {
        self.request.conditions.radii = Some([left.into(), right.into()]);
        self
    }

    /// Keeps only one shard, as in a [`RangeJoin`](crate::RangeJoin::shard). Only [`Keep::Nearest`] has shards.
    pub fn shard(mut self, index: usize, count: usize) -> Self {
        self.request.shard = Some(Shard { index, count });
        self
    }

    /// Sets how the join runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Returns the pairs, sorted by left row.
    pub fn pairs(&self) -> Result<Pairs> {
        let (mut columns, mut join) = (Columns::new(true, self.request.how.has_right()), self.clone());
        let rows = self.request.listed_rows()? as u64
            + if self.request.how.keeps_right() { self.request.absent().into() } else { 0 };
        columns.charge_to(&Budget::new(self.request.options.memory));
        join.request.options.set_aside(columns.bytes(rows))?;
        let stats = columns.gather(0, |sink| join.stream(sink))?;
        Ok(Pairs {
            left: columns.left.unwrap_or_default(),
            right: columns.right,
            distance: columns.distances,
            stats,
        })
    }

    /// Hands `sink` the same pairs, batch by batch on this thread. An error from `sink` ends the join as
    /// [`Error::Sink`](crate::Error::Sink).
    pub fn stream(&self, mut sink: impl FnMut(Batch<'_>) -> std::io::Result<()>) -> Result<Stats> {
        stream_matches(&self.request, self.query()?, self.keep, &mut sink)
    }

    /// Says in a few lines how the search for each left row's nearest would run.
    pub fn explain(&self) -> Result<String> {
        self.request.explain_nearest(self.query()?)
    }

    fn query(&self) -> Result<Query> {
        Query::nearest(1, self.request.checked(Query::within(self.eps, false, How::Inner))?.eps, false, false)
    }
}
