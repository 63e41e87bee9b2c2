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

use crate::execute::Request;
use crate::runtime::Result;
pub use forecasts::{Forecast, Forecasts};
use ladder::Sampler;

/// The neighbour whose distance is plotted unless another is named. It suits DBSCAN's usual 5 samples, which count the row.
const USUAL_K: usize = 4;

/// `neighbors` is a mean number of neighbours whose eps is wanted.
pub fn estimate(request: &Request<'_>, neighbors: Option<f64>, plot: bool) -> Result<Forecasts> {
    let (call, geometry) = request.begin(0)?;
    let (context, sides) = (call.context(), request.sides(&geometry, &call)?);
    let sampler = Sampler {
        left: &sides.left,
        right: sides.right.as_ref(),
        geometry: &geometry,
        backends: &call.backends,
    };
    let (whole, split) = (sampler.whole(), if plot { 0.6 } else { 1.0 });
    neighbors.map(|neighbors| whole.check_neighbors(neighbors)).transpose()?;
    let mut forecasts =
        Forecasts::new(whole, sampler.climb(context.during(0.0, split))?, neighbors, &geometry)?;
    if plot {
        let k = neighbors.map_or(USUAL_K, |neighbors| neighbors.ceil() as usize).min(whole.others());
        forecasts.svg =
            Some(svg::draw(&forecasts, k, &sampler.kth_distances(k, context.during(split, 1.0))?));
    }
    forecasts.stats = call.finish(forecasts.levels.iter().map(|level| level.last().hits).sum());
    Ok(forecasts)
}
