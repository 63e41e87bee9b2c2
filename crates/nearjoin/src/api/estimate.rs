//! The size of a range join, before it is run.

use crate::algorithms::{Forecasts, estimate};
use crate::data::Points;
use crate::execute::{Request, Right};
use crate::options::Options;
use crate::runtime::Result;

/// A request for the number of pairs that a [`RangeJoin`](crate::RangeJoin) would find, at every `eps`.
///
/// ```
/// use nearjoin::{Estimate, Points};
///
/// let forecasts = Estimate::new(Points::new(&[0.0, 1.0, 2.0, 3.0, 10.0], 1)?).forecasts()?;
/// assert_eq!(forecasts.at(2.5)?.pairs, 5);
/// assert_eq!(forecasts.eps_for(2.0)?, 2.0);
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Estimate<'a> {
    request: Request<'a>,
    neighbors: Option<f64>,
    plot: bool,
}

impl<'a> Estimate<'a> {
    /// For a self-join.
    pub fn new(left: Points<'a>) -> Self {
        Self { request: Request::new(left), neighbors: None, plot: false }
    }

    /// For a join of the left rows against these instead.
    pub fn right(mut self, right: Points<'a>) -> Self {
        self.request.right = Right::Points(right);
        self
    }

    /// Adds the eps that gives this mean number of neighbours to the table, and marks it in the plot.
    pub fn neighbors(mut self, neighbors: f64) -> Self {
        self.neighbors = Some(neighbors);
        self
    }

    /// Whether to draw [`Forecasts::svg`]. Its k-distance plot takes a search of all right rows for 1,000 left rows, where k is
    /// [`neighbors`](Self::neighbors) rounded up, or else 4.
    pub fn plot(mut self, plot: bool) -> Self {
        self.plot = plot;
        self
    }

    /// Sets the metric, and how the samples are joined.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Checks every row, and joins the samples.
    pub fn forecasts(&self) -> Result<Forecasts> {
        estimate(&self.request, self.neighbors, self.plot)
    }
}
