//! A metric's space together with any periodic box round it.

use std::sync::Arc;

use super::bound::Radius;
use super::metrics::{Metric, Space};
use super::norm::Norm;
use super::scoring::Scoring;
use super::times::Clock;
use super::unit::Unit;
use crate::data::Embedding;
use crate::runtime::{Error, Result};

/// What the caller says of distance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpaceOptions {
    pub metric: Metric,
    pub unit: Option<Unit>,
    pub periods: Option<Vec<f64>>,
    /// If the one column counts time.
    pub clock: Option<Clock>,
}

#[derive(Clone)]
pub struct Geometry {
    pub metric: Metric,
    pub space: Arc<dyn Space>,
    /// The space's own, at hand for inner loops.
    pub norm: Norm,
    pub is_normalized: bool,
    pub(super) is_scored: bool,
    /// The box's side in each input column, or nothing if none is periodic. An open column's is infinite.
    pub periods: Arc<[f64]>,
}

impl Geometry {
    /// For input of so many columns.
    pub fn new(options: &SpaceOptions, columns: usize) -> Result<Self> {
        let refuse = |reason| Err(Error::InvalidArgument(reason));
        let is_plain = matches!(options.metric, Metric::Euclidean | Metric::Manhattan | Metric::Chebyshev);
        let space = match (options.clock, options.unit) {
            (Some(clock), _) if is_plain && columns == 1 && options.periods.is_none() => Arc::new(clock),
            (Some(_), _) => {
                return refuse(
                    "the distance between times is their difference; leave out the metric and the box".into(),
                );
            }
            (None, Some(unit)) if unit.is_time() => {
                return refuse(format!(
                    "the unit {unit} applies only to one column of times; choose such a column, or drop the unit"
                ));
            }
            (None, _) => options.metric.space(options, columns)?,
        };
        if let Some(unit) = options.unit.filter(|_| space.unit().is_none()) {
            return refuse(format!(
                "the unit {unit} applies only to the haversine metric; choose that metric, or drop the unit"
            ));
        }
        let periods = match options.periods.as_deref() {
            None => Vec::new(),
            Some(_) if space.is_normalized() || space.embedding().is_some() || space.scoring().is_some() => {
                return refuse("a periodic box serves only euclidean, manhattan and chebyshev; drop the box, or choose one of those".into());
            }
            Some(&[side]) => vec![side; columns],
            Some(sides) if sides.len() == columns => sides.to_vec(),
            Some(sides) => {
                return refuse(format!(
                    "the box has {} sides and the input has {columns} columns; give one side for all, or one for each",
                    sides.len()
                ));
            }
        };
        if let Some(side) =
            periods.iter().find(|&&side| side != f64::INFINITY && !(1e-150..=1e150).contains(&side))
        {
            return refuse(format!(
                "the box has a side of {side}; give a length from 1e-150 to 1e150, or inf for a column that does not wrap"
            ));
        }
        let periods =
            if periods.iter().all(|side| side.is_infinite()) { Arc::default() } else { periods.into() };
        Ok(Self {
            metric: options.metric,
            norm: space.norm(),
            is_normalized: space.is_normalized(),
            is_scored: space.scoring().is_some(),
            space,
            periods,
        })
    }

    /// [`Space::scoring`].
    #[inline(always)]
    pub fn scoring(&self) -> Option<&dyn Scoring> {
        if self.is_scored { self.space.scoring() } else { None }
    }

    pub fn compares_bits(&self) -> bool {
        self.scoring().is_some_and(Scoring::compares_bits)
    }

    /// Whether rows have a [`Scoring::size`].
    pub fn has_sizes(&self) -> bool {
        self.scoring().is_some_and(|scoring| scoring.size_formulas().is_some())
    }

    /// That of a reference distance.
    pub fn radius(&self, distance: f64) -> Radius {
        let radius = Radius::new(self.space.radius(distance));
        if self.is_scored { Radius { inner: -1.0, ..radius } } else { radius }
    }

    pub fn is_periodic(&self) -> bool {
        !self.periods.is_empty()
    }

    /// Whether a distance follows from a dot product.
    pub fn has_products(&self) -> bool {
        self.norm == Norm::Squares && !self.is_periodic()
    }

    pub fn period(&self, column: usize) -> f64 {
        self.periods.get(column).copied().unwrap_or(f64::INFINITY)
    }

    /// Takes rows into the box.
    pub fn wrapping(&self) -> Arc<dyn Embedding> {
        Arc::new(Wrapping(self.periods.clone()))
    }

    /// The reference distance of two points that are so far apart under the norm.
    pub fn distance(&self, apart: f64) -> f64 {
        self.space.distance(self.norm.total(apart))
    }

    /// No two points in some two boxes are nearer under the norm, up to the rounding that an outer radius allows for. Each item
    /// is a column, and the lowest and highest value of each box there.
    #[inline]
    pub fn gap(&self, columns: impl Iterator<Item = (usize, ([f64; 2], [f64; 2]))>) -> f64 {
        let gaps = columns.map(|(column, (a, b))| gap(a, b, self.period(column)));
        self.norm.length(gaps)
    }
}

struct Wrapping(Arc<[f64]>);

impl Embedding for Wrapping {
    fn value(&self, input: &dyn Fn(usize) -> f64, column: usize) -> f64 {
        wrapped(input(column), self.0[column])
    }
}

/// The difference of two wrapped values, to the nearest image.
#[inline(always)]
pub fn nearest_image(difference: f64, period: f64) -> f64 {
    difference.abs().min(period - difference.abs())
}

/// No larger than the difference between any two values in these ranges.
#[inline]
fn gap(a: [f64; 2], b: [f64; 2], period: f64) -> f64 {
    let (above, below) = (a[0] - b[1], b[0] - a[1]);
    above.max(below).min(period + above.min(below)).max(0.0)
}

/// A value's image from 0 up to its period.
#[inline]
fn wrapped(value: f64, period: f64) -> f64 {
    if period.is_infinite() || (0.0..period).contains(&value) {
        return value;
    }
    Some(value.rem_euclid(period)).filter(|&image| image != period).unwrap_or(0.0)
}
