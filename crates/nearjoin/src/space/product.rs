//! The error bound of the `matrix` kernels, which filter by `x.y - c(x) - c(y) + h` on coarsely rounded rows.
//! `docs/exactness.md` derives it, and `encode.cu` has the twins of [`Product::terms`] and [`Product::h`].
//!
//! A row is centred, scaled and rounded, and its rounding error `r` is measured. Its term `c` holds its squared
//! length and its share of every error, so an outlier loosens no other row's bound. Only `h` depends on the radius,
//! so each left row may have its own, and the right rows serve any. The sign alone says "surely out", and a value of at
//! least the sum of the gaps says "surely in".
//!
//! A row that is too long for the format is *wild*, and is drawn in towards the centre until it fits. That brings no two rows
//! further apart, so "surely out" still holds for it.

use bytemuck::{Pod, Zeroable};

use super::bound::Radius;
use super::problem::Problem;

/// How rows are rounded and multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// 16-bit integers, whose products add up exactly. For the CPU.
    Integer,
    /// FP16, added up in `f32` by tensor cores.
    Half,
}

/// What tensor cores may lose for each product added, as a share of the sum of all the terms' sizes.
/// The self-test checks it on each card.
pub const TENSOR_ERROR: f64 = 1.0 / (1 << 22) as f64;
/// Columns of the GPU's product that carry the two `c` terms.
pub const TERM_COLUMNS: usize = 8;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Product {
    /// From centred input values to the units of the product.
    pub scale: f64,
    /// `(a + b)^2 <= stretch * a^2 + weight * b^2`, which parts a distance `a` from a rounding error `b`.
    stretch: f64,
    weight: f64,
    /// The error of the result, as a share of the sizes of its terms, and then absolutely.
    summing: f64,
    slack: f64,
    /// No rounded row has a larger squared length.
    longest: f64,
    /// The length that a longer row is shortened to, before it is rounded.
    pub wild: f64,
    /// The leading columns that are multiplied. Their distance is a lower bound, which is SHORTC for blocks.
    pub columns: u64,
}

/// A row's part in the test.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub c: f64,
    pub gap: f64,
}

/// A radius's part in the test, which the left row carries.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Aim {
    pub h: f64,
    pub gap: f64,
}

impl Product {
    /// The bound holds at any radius, and is tightest at about the problem's.
    pub fn new(format: Format, problem: &Problem<'_>, columns: usize) -> Self {
        let Problem { frame, radius: usual, query, .. } = problem;
        let columns = columns.min(frame.columns.len());
        let typical = frame.typical_length(columns);
        // Integers have a fixed step, so typical rows fill as much of the range as leaves room for a long tail.
        let (target, longest, wild, summing, slack) = match format {
            Format::Integer => (
                7680.0 / (frame.long / typical.max(1e-300)).clamp(1.0, 3.75),
                ((1 << 29) - 1) as f64,
                // Two values must add up in 16 bits.
                16_000.0,
                0.0,
                1.0,
            ),
            Format::Half => {
                let products = (columns + TERM_COLUMNS).next_multiple_of(64) + 4;
                (
                    64.0,
                    (1 << 26) as f64,
                    8000.0,
                    products as f64 * TENSOR_ERROR * 1.05,
                    1.0 / (1 << 20) as f64,
                )
            }
        };
        let scale = if typical > 0.0 { (target / typical).clamp(1e-150, 1e150) } else { 1.0 };
        let error = format.usual_error_square(columns, target * target).sqrt();
        // A search for the nearest rows starts at long radii, and the distances of wide rows differ little.
        let most = if query.is_nearest() { 0.25 / (columns as f64).sqrt() } else { 1.0 };
        let ratio = (2.0 * error / (usual.outer * scale)).clamp(1.0 / 4096.0, most);
        let (stretch, weight) = ((1.0 + ratio) * (1.0 + 1e-9), (1.0 + 1.0 / ratio) * (1.0 + 1e-9));
        Self { scale, stretch, weight, summing, slack, longest, wild, columns: columns as u64 }
    }

    /// The same with no allowance for error.
    #[cfg(test)]
    pub fn reckless(self) -> Self {
        Self { stretch: 1.0, weight: 0.0, summing: 0.0, slack: 0.0, ..self }
    }

    /// The terms of a rounded row with this squared length and this squared rounding error.
    pub fn terms(&self, square: f64, error_square: f64, is_wild: bool) -> Terms {
        // The small parts cover the f64 arithmetic here, in the centring and in shortening a wild row.
        let r = error_square.sqrt() * (1.0 + 1e-9) + square.sqrt() * 1e-9;
        let rounding = self.weight * r * r;
        let errors = rounding + self.summing * (square + rounding) + self.slack;
        Terms { c: square / 2.0 - errors, gap: if is_wild { f64::INFINITY } else { 2.0 * errors } }
    }

    /// `h` for a radius in the units of the product. At its cap, every pair passes.
    #[inline(always)]
    pub fn h(&self, outer: f64) -> f64 {
        (self.stretch * (1.0 + self.summing) * outer * outer / 2.0).min(2.05 * self.longest)
    }

    /// The aim of a range join over rows of so many columns.
    pub fn aim(&self, radius: Radius, columns: usize) -> Aim {
        let (h, inner) = (self.h(radius.outer * self.scale), radius.inner * self.scale);
        let gap = (h * (1.0 + self.summing) - inner * inner / (2.0 * self.stretch)).max(0.0);
        Aim { h, gap: if inner > 0.0 && self.columns as usize == columns { gap } else { f64::INFINITY } }
    }

    /// The largest true distance, in the units of the product, of a pair whose gaps exceed its value without `h` by
    /// this much. All columns must have been multiplied.
    #[inline(always)]
    pub fn largest_distance(&self, excess: f64) -> f64 {
        (2.0 * self.stretch * excess.max(0.0)).sqrt()
    }

    /// For the planner: between which squared distances, in the units of the product, a row of this squared
    /// length is unsure against its like.
    pub fn unsure_band(&self, format: Format, aim: Aim, square: f64) -> [f64; 2] {
        let (is_wild, square) = (square > self.wild.powi(2), square.min(self.wild.powi(2)));
        let Terms { gap, .. } =
            self.terms(square, format.usual_error_square(self.columns as usize, square), false);
        let (top, gaps) = (2.0 * (aim.h + gap), 2.0 * gap + aim.gap);
        [if gaps.is_finite() && !is_wild { top - 2.5 * gaps } else { -1.0 }, top]
    }
}

impl Format {
    fn usual_error_square(self, columns: usize, square: f64) -> f64 {
        match self {
            Self::Integer => columns as f64 / 12.0,
            Self::Half => square / (1 << 24) as f64,
        }
    }
}
