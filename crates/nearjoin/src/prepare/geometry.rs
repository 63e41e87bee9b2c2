//! A metric with its settings: how rows become points under a norm, and how a distance there becomes the one reported.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use crate::metric::Norm;
use crate::{Error, Metric, Options, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Geometry {
    pub metric: Metric,
    /// Of the sphere, in the unit that is reported.
    pub diameter: f64,
    /// The box's side in each input column, or nothing if none is periodic. An open column's is infinite.
    pub periods: Arc<[f64]>,
}

impl Geometry {
    /// For input of so many columns.
    pub fn new(options: &Options, columns: usize) -> Result<Self> {
        let (refuse, metric) = (|reason| Err(Error::InvalidArgument(reason)), options.metric);
        if metric == Metric::Haversine && columns != 2 {
            return refuse(format!(
                "haversine needs 2 columns, a latitude and then a longitude in degrees, and the input has {columns}; choose those two"
            ));
        }
        if let Some(unit) = options.unit.filter(|_| metric != Metric::Haversine) {
            return refuse(format!(
                "the unit {unit} applies only to the haversine metric; choose that metric, or drop the unit"
            ));
        }
        let periods = match options.periods.as_deref() {
            None => Vec::new(),
            Some(_) if matches!(metric, Metric::Cosine | Metric::Haversine) => {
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
        Ok(Self { metric, diameter: 2.0 * options.unit.unwrap_or_default().radius(), periods })
    }

    pub fn norm(&self) -> Norm {
        match self.metric {
            Metric::Euclidean | Metric::Cosine | Metric::Haversine => Norm::Squares,
            Metric::Manhattan => Norm::Sum,
            Metric::Chebyshev => Norm::Largest,
        }
    }

    pub fn is_periodic(&self) -> bool {
        !self.periods.is_empty()
    }

    /// Whether a distance follows from a dot product.
    pub fn has_products(&self) -> bool {
        self.norm() == Norm::Squares && !self.is_periodic()
    }

    pub fn period(&self, column: usize) -> f64 {
        self.periods.get(column).copied().unwrap_or(f64::INFINITY)
    }

    /// The distance under the norm that corresponds to `eps`.
    #[inline(always)]
    pub fn radius(&self, eps: f64) -> f64 {
        match self.metric {
            Metric::Cosine => (2.0 * eps).sqrt(),
            Metric::Haversine if eps < self.diameter * FRAC_PI_2 => 2.0 * libm::sin(eps / self.diameter),
            Metric::Haversine => f64::INFINITY,
            _ => eps,
        }
    }

    /// The haversine distance of two unit vectors, from the square of their chord.
    #[inline(always)]
    pub fn arc(&self, square: f64) -> f64 {
        self.diameter * arcsine((square.sqrt() / 2.0).min(1.0))
    }
}

/// The difference of two wrapped values, to the nearest image.
#[inline(always)]
pub fn nearest_image(difference: f64, period: f64) -> f64 {
    difference.abs().min(period - difference.abs())
}

/// No larger than the difference between any two values in these ranges.
#[inline]
pub fn gap(a: [f64; 2], b: [f64; 2], period: f64) -> f64 {
    let (above, below) = (a[0] - b[1], b[0] - a[1]);
    above.max(below).min(period + above.min(below)).max(0.0)
}

/// A value's image from 0 up to its period.
#[inline]
pub fn wrapped(value: f64, period: f64) -> f64 {
    if period.is_infinite() || (0.0..period).contains(&value) {
        return value;
    }
    Some(value.rem_euclid(period)).filter(|&image| image != period).unwrap_or(0.0)
}

/// The point of a latitude and a longitude in degrees.
#[inline]
pub fn unit_vector(latitude: f64, longitude: f64) -> [f64; 3] {
    let ([sine, cosine], [y, x]) = (sine_and_cosine(latitude), sine_and_cosine(longitude));
    [cosine * x, cosine * y, sine]
}

/// Whole quarter turns are taken off exactly, so that one place has one vector, however its longitude is written.
#[inline]
fn sine_and_cosine(degrees: f64) -> [f64; 2] {
    let degrees = if degrees.abs() <= 360.0 { degrees } else { degrees % 360.0 };
    let quarters = [-315.0, -225.0, -135.0, -45.0, 45.0, 135.0, 225.0, 315.0]
        .map(|start| i32::from(degrees >= start))
        .iter()
        .sum::<i32>();
    let (sine, cosine) = libm::sincos((degrees - f64::from(90 * (quarters - 4))).to_radians());
    [[sine, cosine], [cosine, -sine], [-sine, -cosine], [-cosine, sine]][quarters as usize % 4]
}

/// For `x` from 0 to 1, to within two units in the last place. It is the Taylor series in basic operations, so that its twin
/// in `gpu/reference.cuh` gives the same bits, which no library's does.
#[inline(always)]
fn arcsine(x: f64) -> f64 {
    #[inline(always)]
    fn series<const TERMS: u32>(x: f64) -> f64 {
        let ratio = |n: u32| f64::from((2 * n - 1).pow(2)) / f64::from(2 * n * (2 * n + 1));
        x + x * (1..TERMS + 1).rev().fold(0.0, |rest, n| x * x * ratio(n) * (1.0 + rest))
    }
    match x {
        ..0.0009765625 => series::<2>(x),
        ..0.0625 => series::<6>(x),
        ..=0.5 => series::<24>(x),
        _ => FRAC_PI_2 - 2.0 * series::<24>(((1.0 - x) / 2.0).sqrt()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arcsine_is_within_two_units_of_a_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for x in (0..200_000).map(|i| random.f64().powi(1 + i % 8)).chain([0.0, 0.5, 1.0]) {
            assert!(arcsine(x).to_bits().abs_diff(libm::asin(x).to_bits()) <= 2, "at {x}");
        }
    }

    #[test]
    fn one_place_has_one_vector() {
        for longitude in [0.0, 45.0, 135.0, 180.0, 12.5] {
            let own = unit_vector(33.0, longitude);
            assert!([-720.0, -360.0, 360.0].iter().all(|turn| unit_vector(33.0, longitude + turn) == own));
            assert_eq!(unit_vector(-90.0, longitude), [0.0, 0.0, -1.0]);
        }
    }
}
