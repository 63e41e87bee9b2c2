//! The flags that say how distance is measured.

use nearjoin::{Metric, Options, Unit};

use crate::failure::{Failure, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Distance")]
pub struct SpaceFlags {
    /// The distance: euclidean, cosine, manhattan, chebyshev, haversine for latitude and longitude in degrees, dot for minus the inner product, or hamming or jaccard for bits [default: euclidean, or haversine for geographic points; columns named like latitude and longitude need a choice]
    #[arg(long, value_name = "M")]
    pub metric: Option<Metric>,
    /// Unit of haversine distances: km, m, mi, nmi, deg, arcmin, arcsec, mas or rad; or for a column of times ns, us, ms, s, min, h or d [default: as in the limit, or km]
    #[arg(long, value_name = "U")]
    unit: Option<Unit>,
    /// Wrap around a periodic box: one side for all columns, or one for each; inf leaves a column open
    #[arg(long = "box", value_name = "L[,L...]", value_delimiter = ',', allow_hyphen_values = true, value_parser = parse_side)]
    sides: Option<Vec<f64>>,
}

/// What a pair must meet, as it was typed.
#[derive(Clone, Copy)]
pub enum Limit {
    Distance(f64, Option<Unit>),
    Similarity(f64),
}

/// The flag that stands in for a limit on distance, which must be in the group `limit` too.
#[derive(clap::Args)]
pub struct SimilarityFlag {
    /// Least similarity that matches, in place of a distance: the cosine, the inner product under dot, or the Tanimoto coefficient under jaccard
    #[arg(long, value_name = "S", allow_hyphen_values = true, group = "limit")]
    min_similarity: Option<f64>,
}

impl SimilarityFlag {
    pub fn or(&self, distance: Option<Limit>) -> Option<Limit> {
        self.min_similarity.map(Limit::Similarity).or(distance)
    }
}

const DISTANCES: &str = "a distance must be a number that is 0 or more, such as 0.5; under haversine it may end in km, m, mi, \
                         nmi, deg, arcmin, arcsec, mas or rad, for times in ns, us, ms, s, min, h or d, and under dot it may be negative";

/// Catches the usual slips before a long file is read. The join checks its own limits.
pub fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    Unit::split(text)
        .ok()
        .filter(|(value, _)| !value.is_nan())
        .map(|(value, unit)| Limit::Distance(value, unit))
        .ok_or(DISTANCES)
}

fn parse_side(text: &str) -> Result<f64, &'static str> {
    let side = text.trim().parse().ok().filter(|&side| side > 0.0);
    side.ok_or("a side of the box must be a number above 0, or inf for a column that does not wrap")
}

impl SpaceFlags {
    /// For a command that has none of them.
    pub fn of(metric: Metric) -> Self {
        Self { metric: Some(metric), unit: None, sides: None }
    }

    /// The unit in which the join reports, if it or one of its limits names one. Whether a length or an angle suits the metric shows only once the
    /// inputs are open.
    pub fn unit(&self, limits: &[Limit]) -> Result<Option<Unit>> {
        let own =
            limits.iter().filter_map(|limit| if let Limit::Distance(_, unit) = *limit { unit } else { None });
        let units = Vec::from_iter(self.unit.into_iter().chain(own));
        let is_sphere = self.metric == Some(Metric::Haversine);
        match units.iter().find(|unit| unit.is_time() != units[0].is_time() || unit.is_time() && is_sphere) {
            Some(unit) if is_sphere && unit.is_time() => Err(Failure::BadInput(format!(
                "the unit {unit} is one of time; under haversine, give a length or an angle"
            ))),
            Some(unit) => Err(Failure::BadInput(format!(
                "the units {} and {unit} measure different things; give all distances as times, or none",
                units[0]
            ))),
            None => Ok(units.first().copied()),
        }
    }

    /// Refuses a limit that does not suit the metric, before a long file is read.
    pub fn check(&self, limit: Option<Limit>) -> Result<()> {
        match self.measure(limit, None)? {
            eps @ ..0.0 if self.metric != Some(Metric::Dot) => Err(Failure::BadInput(format!(
                "invalid value '{eps}' for --eps or --max-distance: {DISTANCES}"
            ))),
            _ => Ok(()),
        }
    }

    /// The number of coordinates, if the box has a side for each.
    pub fn width(&self) -> Option<usize> {
        self.sides.as_ref().map(Vec::len)
    }

    /// The limit as a distance, in the `unit` in which the join reports.
    pub fn measure(&self, limit: Option<Limit>, unit: Option<Unit>) -> Result<f64> {
        Ok(match limit {
            None => f64::INFINITY,
            Some(Limit::Distance(value, own)) => {
                own.zip(unit).map_or(value, |(own, unit)| own.convert(value, unit))
            }
            Some(Limit::Similarity(least)) => {
                let eps = self.metric.unwrap_or_default().eps_for(least);
                eps.map_err(|error| {
                    Failure::BadInput(error.to_string().replace("min_similarity", "--min-similarity"))
                })?
            }
        })
    }

    /// How a result under this limit gets its similarities, if it has any.
    pub fn similarity(&self, limit: Option<Limit>) -> Option<fn(f64) -> f64> {
        self.metric?.similarity().filter(|_| matches!(limit, Some(Limit::Similarity(_))))
    }

    pub fn apply(&self, options: Options) -> Options {
        self.sides.iter().cloned().fold(options.metric(self.metric.unwrap_or_default()), Options::periodic)
    }
}
