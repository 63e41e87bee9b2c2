//! The error bound of the `direct` kernel, which adds up differences of working values in `f32`.
//!
//! Let `x` and `y` be working rows and `t = |x - y|`, in the metric's norm.
//! Rounding to `f32` moved each by at most `u = 2^-24` times
//! its length, and `|y| <= |x| + t`. So `t` is within `2u|x| + ut` of the scaled true distance, and the limits
//! depend on the left row alone. The sum then has a relative error of at most `(columns + 2)u`, in any order,
//! fused or not. A small absolute slack covers underflow. Clamping only brings rows closer, so "surely out"
//! holds for clamped rows too; "surely in" is granted only where neither row can have been clamped.

use bytemuck::{Pod, Zeroable};

use super::Frame;
use super::frame::CLAMP;
use crate::metric::Norm;
use crate::{Error, Result};

/// Squares of smaller differences underflow in the reference distance itself.
const SLACK: f64 = 1e-150;
/// Far more than the reference distance's own relative error, `(65,536 + 2) * 2^-53`.
const REFERENCE_ERROR: f64 = 1.0 / (1u64 << 30) as f64;
/// `f32`'s unit roundoff, with room for second-order terms.
const ROUNDOFF: f64 = 1.01 / (1u64 << 24) as f64;
/// Covers underflow in the working copy and its squares, even where subnormals are flushed to zero.
const WORKING_SLACK: f64 = 1.0 / (1u64 << 50) as f64;

pub fn check_eps(eps: f64) -> Result<()> {
    if eps.is_nan() || eps < 0.0 {
        Err(Error::InvalidArgument(format!(
            "eps is {eps}; it is a distance, so give a number that is 0 or more"
        )))
    } else if eps > 0.0 && eps < SLACK {
        Err(Error::InvalidArgument(format!(
            "eps is {eps:e}, below the limit of 1e-150; use 0, or multiply the data and eps by a common factor"
        )))
    } else {
        Ok(())
    }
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
            outer: radius * (1.0 + REFERENCE_ERROR) + SLACK,
            inner: radius * (1.0 - REFERENCE_ERROR) - SLACK,
        }
    }
}

/// Distances in working units. `gpu/bound.cuh` has the same layout and the same `limits`.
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
    norm: u64,
}

/// A computed sum above `maybe` is surely out, one of at most `sure` is surely in, and the rest are unsure.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub maybe: f32,
    pub sure: f32,
}

impl Bound {
    pub fn new(radius: Radius, norm: Norm, frame: &Frame) -> Self {
        let unclamped = f64::from(CLAMP) / 4.0;
        Self {
            outer: radius.outer * frame.scale + WORKING_SLACK,
            inner: (radius.inner * frame.scale).min(unclamped) - WORKING_SLACK,
            rounding: if frame.exact { 0.0 } else { 2.0 * ROUNDOFF },
            summing: (frame.columns.len() + 8) as f64 * ROUNDOFF,
            unclamped,
            norm: norm as u64,
        }
    }

    pub fn norm(&self) -> Norm {
        [Norm::Squares, Norm::Sum, Norm::Largest][self.norm as usize]
    }

    /// The limits for left rows of at most this length.
    pub fn limits(&self, length: f64) -> Limits {
        let (outer, inner) = (self.outer + self.rounding * length, self.inner - self.rounding * length);
        let sure = if inner > 0.0 && length <= self.unclamped {
            self.norm().total(inner) * (1.0 - self.summing)
        } else {
            -1.0
        };
        // Where the square underflows, rounding could raise it.
        let sure = (sure as f32).next_down();
        Limits { maybe: (self.norm().total(outer) * (1.0 + self.summing)) as f32, sure }
    }
}
