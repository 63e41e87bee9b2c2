//! The arc between two places on a sphere, from the chord between their unit vectors.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use super::{Formulas, Limit, Space};
use crate::data::Embedding;
use crate::runtime::{Error, Flaw, Result};
use crate::space::geometry::SpaceOptions;
use crate::space::norm::Norm;
use crate::space::unit::Unit;

#[derive(Clone, Copy)]
pub struct Sphere {
    unit: Unit,
    diameter: f64,
}

pub fn space(options: &SpaceOptions, columns: usize) -> Result<Sphere> {
    if columns != 2 {
        return Err(Error::InvalidArgument(format!(
            "haversine needs 2 columns, a latitude and then a longitude in degrees, and the input has {columns}; choose those two"
        )));
    }
    let unit = options.unit.unwrap_or_default();
    Ok(Sphere { unit, diameter: 2.0 * unit.radius() })
}

impl Space for Sphere {
    fn norm(&self) -> Norm {
        Norm::Squares
    }

    fn embedding(&self) -> Option<Arc<dyn Embedding>> {
        Some(Arc::new(*self))
    }

    fn limit(&self) -> Option<Limit> {
        Some(Limit { column: 0, most: 90.0, flaw: Flaw::Latitude })
    }

    fn unit(&self) -> Option<Unit> {
        Some(self.unit)
    }

    #[inline(always)]
    fn distance(&self, total: f64) -> f64 {
        self.diameter * arcsine((total.sqrt() / 2.0).min(1.0))
    }

    /// The rounded arcsine may fall by a last bit where its argument rises.
    fn least_distance(&self, total: f64) -> f64 {
        self.distance(total) * (1.0 - 16.0 * f64::EPSILON)
    }

    fn radius(&self, distance: f64) -> f64 {
        if distance < self.diameter * FRAC_PI_2 {
            2.0 * libm::sin(distance / self.diameter)
        } else {
            f64::INFINITY
        }
    }

    fn formulas(&self) -> Formulas {
        Formulas {
            distance: "constant * arcsine(fmin(sqrt(total) / 2, 1.0))",
            radius: "distance < constant * 1.5707963 ? 2 * sin(distance / constant) : infinity()",
            constant: self.diameter,
        }
    }
}

impl Embedding for Sphere {
    fn columns(&self, _: usize) -> usize {
        3
    }

    fn value(&self, input: &dyn Fn(usize) -> f64, column: usize) -> f64 {
        unit_vector(input(0), input(1))[column]
    }

    fn point(&self, input: &dyn Fn(usize) -> f64, point: &mut [f64]) {
        point.copy_from_slice(&unit_vector(input(0), input(1)));
    }
}

/// The point of a latitude and a longitude in degrees.
#[inline]
fn unit_vector(latitude: f64, longitude: f64) -> [f64; 3] {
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
/// in `reference.cuh` gives the same bits, which no library's does.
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
