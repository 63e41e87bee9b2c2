//! The size of a range join at every eps, from samples.
//!
//! A small sample sees too few near pairs, and a large one has too many far ones. So `ladder` joins ever larger samples at
//! ever smaller radii, and each eps is read from the largest sample that reaches it. Only sizes steer this, never the clock,
//! so the answer is the same on every device.

mod axis;
mod forecasts;
mod ladder;
mod level;
mod svg;
mod text;

pub use forecasts::{Forecast, Forecasts};

use crate::context::{Call, Context};
use crate::prepare::{Geometry, Table};
use crate::{Error, Metric, Options, Points, Result, Side};
use ladder::Sampler;

/// The neighbour whose distance is plotted unless another is named. It suits DBSCAN's usual 5 samples, which count the row.
const USUAL_K: usize = 4;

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
    left: Points<'a>,
    right: Option<Points<'a>>,
    neighbors: Option<f64>,
    plot: bool,
    options: Options,
}

impl<'a> Estimate<'a> {
    /// For a self-join.
    pub fn new(left: Points<'a>) -> Self {
        Self { left, right: None, neighbors: None, plot: false, options: Options::new() }
    }

    /// For a join of the left rows against these instead.
    pub fn right(mut self, right: Points<'a>) -> Self {
        self.right = Some(right);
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
        self.options = options;
        self
    }

    /// Checks every row, and joins the samples.
    pub fn forecasts(&self) -> Result<Forecasts> {
        let (Self { left, right, options, .. }, columns) = (self, self.left.columns());
        if let Some(right) = right.filter(|right| right.columns() != columns) {
            return Err(Error::WidthMismatch { left: columns, right: right.columns() });
        }
        let geometry = &Geometry::new(options, columns)?;
        let read = left.rows() + right.map_or(0, |right| right.rows());
        let call = Call::new(options, read * columns)?;
        let context = call.context();
        let prepare = |points, side| {
            context.stage("prepare", || Table::new(points, side, (geometry, options.skip_invalid), context))
        };
        let left = &prepare(*left, Side::Left)?;
        let right = right.map(|right| prepare(right, Side::Right)).transpose()?;
        context.recorder.edit(|stats| {
            (stats.skipped_left, stats.skipped_right) =
                (left.skipped(), right.as_ref().map_or(0, Table::skipped));
            stats.device = "cpu".into();
        });
        let sampler = Sampler { left, right: right.as_ref(), geometry, device: options.device };
        let whole = sampler.whole();
        self.neighbors.map(|neighbors| whole.check_neighbors(neighbors)).transpose()?;

        let split = if self.plot { 0.6 } else { 1.0 };
        let part = |from, to| Context { progress: context.progress.part(from, to), ..context };
        let unit = (options.metric == Metric::Haversine).then(|| options.unit.unwrap_or_default());
        let mut forecasts = Forecasts::new(whole, sampler.climb(part(0.0, split))?, self.neighbors, unit)?;
        if self.plot {
            let k = self.neighbors.map_or(USUAL_K, |neighbors| neighbors.ceil() as usize).min(whole.others());
            let distances = sampler.kth_distances(k, part(split, 1.0))?;
            forecasts.svg = Some(svg::draw(&forecasts, k, &distances));
        }
        forecasts.stats = call.finish(forecasts.levels.iter().map(|level| level.last().hits).sum());
        Ok(forecasts)
    }
}
