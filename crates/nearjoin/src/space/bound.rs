//! The error bound of the `direct` kernel, which adds up differences of working values in `f32`.
//!
//! Let `x` and `y` be working rows and `t = |x - y|`, in the metric's norm.
//! Rounding to `f32` moved each by at most `u = 2^-24` times
//! its length, and `|y| <= |x| + t`. So `t` is within `2u|x| + ut` of the scaled true distance, and the limits
//! depend on the left row alone. The sum then has a relative error of at most `(columns + 2)u`, in any order,
//! fused or not. A small absolute slack covers underflow. Clamping only brings rows closer, so "surely out"
//! holds for clamped rows too; "surely in" is granted only where neither row can have been clamped.
//!
//! In a periodic column the two values, their difference, the period and the difference from that are each rounded by at
//! most `u` times the period. That adds a fixed error to `t`.
//!
//! In double precision the working values are the input's own, so each difference is the reference distance's, and only the
//! order of the sum is left to allow for.

use bytemuck::{Pod, Zeroable};

use super::frame::{CLAMP, Frame};
use super::norm::Norm;
use crate::data::{LEAST_RADIUS, Table};

/// Far more than the reference distance's own relative error, `(65,536 + 2) * 2^-53`.
const REFERENCE_ERROR: f64 = 1.0 / (1u64 << 30) as f64;
/// `f32`'s unit roundoff, with room for second-order terms.
const ROUNDOFF: f64 = 1.01 / (1u64 << 24) as f64;
/// Covers underflow in the working copy and its squares, even where subnormals are flushed to zero.
const WORKING_SLACK: f64 = 1.0 / (1u64 << 50) as f64;

/// How the direct kernel and a tree's boxes hold rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// In `f32`, centred and scaled by the frame. Rows that lie close together and far from the centre become alike.
    Single,
    /// In `f64`, as they are.
    Double,
}

/// More than the relative error of a sum over so many columns in `f64`, and of the way from a total to a reference distance and
/// back.
fn double_error(columns: usize) -> f64 {
    (columns + 64) as f64 / (1u64 << 50) as f64
}

/// In double precision: no pair that could rank before a pair with this total has a larger total, nor has any box round it.
#[inline(always)]
pub fn rival_total(total: f64, columns: usize) -> f64 {
    total * (1.0 + double_error(columns)) + LEAST_RADIUS * LEAST_RADIUS
}

/// True distances under the norm: every match is within `outer`, and all pairs within `inner` match.
#[derive(Clone, Copy, Debug)]
pub struct Radius {
    pub outer: f64,
    pub inner: f64,
}

impl Radius {
    pub fn new(radius: f64) -> Self {
        Self {
            outer: radius * (1.0 + REFERENCE_ERROR) + LEAST_RADIUS,
            inner: radius * (1.0 - REFERENCE_ERROR) - LEAST_RADIUS,
        }
    }
}

/// Takes a radius to a kernel's units, and widens it as [`Radius::outer`] is. `nearest.cuh` has its twin.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Scale {
    gain: f64,
    floor: f64,
}

impl Scale {
    /// For units that are `factor` times the input's.
    pub fn new(factor: f64) -> Self {
        Self { gain: factor * (1.0 + REFERENCE_ERROR), floor: factor * LEAST_RADIUS + WORKING_SLACK }
    }

    /// For a radius that is in the kernel's units already.
    pub const SAME: Self = Self { gain: 1.0, floor: 0.0 };

    /// For double precision.
    pub fn double(columns: usize) -> Self {
        Self { gain: 1.0 + double_error(columns), floor: LEAST_RADIUS }
    }

    #[inline(always)]
    pub fn outer(self, radius: f64) -> f64 {
        radius * self.gain + self.floor
    }

    /// Given a true distance in the kernel's units, one within which lies every row that could rank before a row there.
    #[inline(always)]
    pub fn rivals(self, distance: f64) -> f64 {
        distance * (1.0 + 3.0 * REFERENCE_ERROR) + 3.0 * self.floor
    }
}

/// Distances in working units. `bound.cuh` has the same layout and the same `limits`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Bound {
    outer: f64,
    inner: f64,
    /// The uncertainty of a distance for each unit of the left row's length.
    rounding: f64,
    /// The relative error of a computed sum.
    summing: f64,
    /// Rows no longer than this, and rows within `inner` of them, were not clamped.
    unclamped: f64,
    /// The uncertainty of any distance in a periodic box.
    walls: f64,
    norm: u64,
}

/// A computed sum above `maybe` is surely out, one of at most `sure` is surely in, and the rest are unsure.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub maybe: f32,
    pub sure: f32,
}

/// The direct kernel's limits for a pair with a radius of its own. Each line is a gain for that radius and an addend, and gives a distance
/// in working units, with room for the rounding of a few operations in `f32`.
#[derive(Clone, Copy, Debug)]
pub struct Slopes {
    /// A larger sum than the total of this is surely out.
    pub outer: [f64; 2],
    /// A sum is surely in if this is above 0, and the sum is at most its total and at most `sure`.
    pub inner: [f64; 2],
    pub sure: f32,
}

impl Bound {
    /// For left rows of at most this length. A true distance in working units is at most the first gain times the reference distance,
    /// plus `floor`, and at least the second gain times that.
    pub fn slopes(&self, [most, least]: [f64; 2], floor: f64, length: f64) -> Slopes {
        let (margin, blur) = (1.0 + 2.0 * self.summing + 16.0 * ROUNDOFF, self.blur(length) + floor);
        Slopes {
            outer: [most * margin, blur * margin],
            inner: [least / margin, -blur * margin],
            sure: self.limits(length).sure,
        }
    }

    pub fn new(radius: Radius, norm: Norm, frame: &Frame, left: &Table<'_>) -> Self {
        let (unclamped, walls) = (f64::from(CLAMP) / 4.0, 5.0 * ROUNDOFF * frame.walls);
        Self {
            outer: radius.outer * frame.scale + WORKING_SLACK,
            inner: (radius.inner * frame.scale).min(unclamped) - WORKING_SLACK - walls,
            rounding: if frame.exact && left.is_single() { 0.0 } else { 2.0 * ROUNDOFF },
            summing: (frame.columns.len() + 8) as f64 * ROUNDOFF,
            unclamped,
            walls,
            norm: norm as u64,
        }
    }

    /// The same for left rows that `f32` may not hold.
    pub fn with_rounding(self) -> Self {
        Self { rounding: 2.0 * ROUNDOFF, ..self }
    }

    /// For double precision.
    pub fn double(Radius { outer, inner }: Radius, norm: Norm, columns: usize) -> Self {
        let (summing, unclamped) = (double_error(columns), f64::INFINITY);
        Self { outer, inner, rounding: 0.0, summing, unclamped, walls: 0.0, norm: norm as u64 }
    }

    /// How far off a distance from a row of this length may be, for the rounding of the rows.
    pub fn blur(&self, length: f64) -> f64 {
        self.rounding * length + self.walls + WORKING_SLACK
    }

    #[inline(always)]
    pub fn norm(&self) -> Norm {
        [Norm::Squares, Norm::Sum, Norm::Largest][self.norm as usize]
    }

    /// The limits for left rows of at most this length.
    pub fn limits(&self, length: f64) -> Limits {
        let inner = self.inner - self.rounding * length;
        let sure = if inner > 0.0 && length <= self.unclamped {
            self.norm().total(inner) * (1.0 - self.summing)
        } else {
            -1.0
        };
        // Where the square underflows, rounding could raise it.
        let sure = (sure as f32).next_down();
        Limits { maybe: self.largest_sum(self.outer, length), sure }
    }

    /// The largest sum that a row of this length can have against a row within `outer`, in working units.
    #[inline(always)]
    pub fn largest_sum(&self, outer: f64, length: f64) -> f32 {
        (self.norm().total(outer + self.walls + self.rounding * length) * (1.0 + self.summing)) as f32
    }

    /// The largest true distance, in working units, at which a row of this length can have this sum.
    #[inline(always)]
    pub fn largest_distance(&self, sum: f32, length: f64) -> f64 {
        let distance = self.norm().distance(f64::from(sum) * (1.0 + 2.0 * self.summing))
            + self.rounding * length
            + self.walls
            + WORKING_SLACK;
        if distance.max(length) <= self.unclamped { distance } else { f64::INFINITY }
    }
}
