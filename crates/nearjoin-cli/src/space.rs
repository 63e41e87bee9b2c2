//! The flags that say how distance is measured.

use nearjoin::{Metric, Options, Unit};

use crate::console::Console;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Distance")]
pub struct SpaceFlags {
    /// The distance: euclidean, cosine, manhattan, chebyshev, or haversine for latitude and longitude in degrees [default: euclidean, but columns named like latitude and longitude need a choice]
    #[arg(long, value_name = "M")]
    pub metric: Option<Metric>,
    /// Unit of haversine distances: km, m, mi, nmi, deg, arcmin, arcsec, mas or rad [default: as in the limit, or km]
    #[arg(long, value_name = "U")]
    unit: Option<Unit>,
    /// Wrap around a periodic box: one side for all columns, or one for each; inf leaves a column open
    #[arg(long = "box", value_name = "L[,L...]", value_delimiter = ',', allow_hyphen_values = true, value_parser = parse_side)]
    sides: Option<Vec<f64>>,
}

/// The largest distance that matches, as it was typed.
#[derive(Clone, Copy)]
pub struct Limit(f64, Option<Unit>);

/// Catches the usual slips before a long file is read. The join checks its own limits.
pub fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    match Unit::split(text) {
        Ok((value, unit)) if value >= 0.0 => Ok(Limit(value, unit)),
        _ => Err(
            "a distance must be a number that is 0 or more, such as 0.5; under haversine it may end in km, m, mi, \
                  nmi, deg, arcmin, arcsec, mas or rad",
        ),
    }
}

fn parse_side(text: &str) -> Result<f64, &'static str> {
    let side = text.trim().parse().ok().filter(|&side| side > 0.0);
    side.ok_or("a side of the box must be a number above 0, or inf for a column that does not wrap")
}

impl SpaceFlags {
    /// The unit in which the join reports, if one was named.
    fn unit(&self, limit: Option<Limit>) -> Option<Unit> {
        self.unit.or(limit.and_then(|limit| limit.1))
    }

    /// Refuses a unit where it has no meaning, and says which applies where none is named.
    pub fn check(&self, limit: Option<Limit>, console: Console) -> Result<()> {
        match (self.metric == Some(Metric::Haversine), self.unit(limit)) {
            (false, Some(unit)) => {
                return Err(Failure::BadInput(format!(
                    "the unit {unit} applies only along great circles; add --metric haversine, or leave the unit out"
                )));
            }
            (true, None) => console.note("distances are in km; --unit chooses another unit"),
            _ => {}
        }
        Ok(())
    }

    /// The number of coordinates, if the box has a side for each.
    pub fn width(&self) -> Option<usize> {
        self.sides.as_ref().map(Vec::len)
    }

    /// The limit in the unit in which the join reports.
    pub fn measure(&self, Limit(value, own): Limit) -> f64 {
        own.zip(self.unit).map_or(value, |(own, unit)| own.convert(value, unit))
    }

    pub fn apply(&self, options: Options, limit: Option<Limit>) -> Options {
        let options =
            self.unit(limit).into_iter().fold(options.metric(self.metric.unwrap_or_default()), Options::unit);
        self.sides.iter().cloned().fold(options, Options::periodic)
    }
}
