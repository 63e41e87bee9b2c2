//! Deduplication.

use super::index::Index;
use crate::algorithms::{Verdicts, dedup};
use crate::data::{Column, How, Points, Query};
use crate::execute::{Request, Right};
use crate::options::Options;
use crate::runtime::{Error, Result};

/// A request to drop each row that has an earlier kept row within `eps`.
///
/// ```
/// use nearjoin::{Dedup, Points};
///
/// let verdicts = Dedup::new(Points::new(&[0.0, 2.0, 4.0, 6.0, 20.0], 1)?, 2.0).verdicts()?;
/// assert_eq!(verdicts.keep, [true, false, true, false, true]);
/// assert_eq!(verdicts.duplicate_of, [5, 0, 5, 2, 5]);
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dedup<'a> {
    request: Request<'a>,
    eps: f64,
    prefer: Option<Column<'a>>,
}

impl<'a> Dedup<'a> {
    /// A walk in the order of the rows.
    pub fn new(points: Points<'a>, eps: f64) -> Self {
        Self { request: Request::new(points), eps, prefer: None }
    }

    /// Walks from the largest of these values down instead, one for each row. Ties go by row, and nulls and NaN come last.
    pub fn prefer(mut self, values: Column<'a>) -> Self {
        self.prefer = Some(values);
        self
    }

    /// First drops every row that is within `eps` of one of these. Such a row makes no other a duplicate.
    pub fn against(mut self, others: Points<'a>) -> Self {
        self.request.right = Right::Points(others);
        self
    }

    /// The same for the points of an index, which saves indexing them for each new batch. It sets the index's options, and any
    /// others must keep its metric, unit and box.
    pub fn against_index(mut self, index: &'a Index) -> Self {
        self.request = Request { keys: self.request.keys, ..index.request(self.request.left) };
        self
    }

    /// Compares only rows whose keys are equal, as in an [`EquiJoin`](crate::EquiJoin). `others` are the keys of the other set, or
    /// the same again if there is none. A row with a null key is kept.
    pub fn by(mut self, keys: &[Column<'a>], others: &[Column<'a>]) -> Self {
        self.request.keys = Some([keys.to_vec(), others.to_vec()]);
        self
    }

    /// Sets the metric, and how the walk runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Judges every row, in memory that does not grow with the number of pairs.
    pub fn verdicts(&self) -> Result<Verdicts> {
        let (query, rows) = (
            self.request.options.space.metric.check(Query::within(self.eps, true, How::Inner))?,
            self.request.left.rows(),
        );
        if let Some(values) = self.prefer.filter(|values| values.rows() != rows) {
            return Err(Error::InvalidArgument(format!(
                "there are {rows} points and {} values to prefer them by; give each point one",
                values.rows()
            )));
        }
        dedup(&self.request, query, self.prefer)
    }
}
