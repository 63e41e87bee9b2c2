//! The error bound of the `matrix` kernels, which filter by `x.y - c(x) - c(y)` on coarsely rounded rows.
//! `docs/exactness.md` derives it, and `gpu/encode.cu` has the twin of [`Product::terms`].
//!
//! A row is centred, scaled and rounded, and its rounding error `r` is measured. Its term `c` holds its squared
//! length, its share of the threshold, and its share of every error. So the sign alone says "surely out", and an
//! outlier loosens no other row's bound. A value of at least `gap(x) + gap(y)` says "surely in".

use bytemuck::{Pod, Zeroable};

use super::{Frame, Radius};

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
    outer: f64,
    /// Negative if nothing is sure.
    inner: f64,
    /// The error of the result, as a share of the sizes of its terms, and then absolutely.
    summing: f64,
    slack: f64,
    /// The largest squared length of a row that takes part. Longer rows are *wild*: unsure against every row.
    pub longest: f64,
    /// Multiplies `r`. It is 1, except in the test which shows that the bound is needed.
    caution: f64,
    /// The leading columns that are multiplied. Their distance is a lower bound, which is SHORTC for blocks.
    pub columns: u64,
}

/// A row's part in the test.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub c: f64,
    pub gap: f64,
}

impl Product {
    pub fn new(format: Format, frame: &Frame, radius: Radius, columns: usize) -> Self {
        let whole = columns >= frame.columns.len();
        let columns = columns.min(frame.columns.len());
        let typical = frame.typical_length(columns);
        // Integers have a fixed step, so typical rows fill as much of the range as leaves room for a long tail.
        let (target, longest, summing, slack) = match format {
            Format::Integer => (2048.0, ((1 << 29) - 1) as f64, 0.0, 1.0),
            Format::Half => {
                let products = (columns + TERM_COLUMNS).next_multiple_of(64) + 4;
                (64.0, (1 << 26) as f64, products as f64 * TENSOR_ERROR * 1.05, 1.0 / (1 << 20) as f64)
            }
        };
        let scale = if typical > 0.0 { (target / typical).clamp(1e-150, 1e150) } else { 1.0 };
        let inner = if whole { (radius.inner * scale).min(4.0 * longest.sqrt()) } else { -1.0 };
        let outer = (radius.outer * scale).min(4.0 * longest.sqrt());
        Self { scale, outer, inner, summing, slack, longest, caution: 1.0, columns: columns as u64 }
    }

    /// The same with no allowance for error.
    #[cfg(test)]
    pub fn reckless(self) -> Self {
        Self { summing: 0.0, slack: 0.0, caution: 0.0, ..self }
    }

    /// The terms of a rounded row with this squared length and this squared rounding error.
    pub fn terms(&self, square: f64, error_square: f64) -> Terms {
        // A `c` this low passes against every row, so lower ones are not needed.
        let lowest = -2.0 * self.longest;
        if square > self.longest {
            return Terms { c: lowest, gap: f64::INFINITY };
        }
        // The small parts cover the f64 arithmetic here and in the centring.
        let r = (error_square.sqrt() * (1.0 + 1e-9) + square.sqrt() * 1e-9) * self.caution;
        let error = self.summing * (square + (self.outer + 2.0 * r).powi(2)) + self.slack;
        let c = ((square - self.outer.powi(2) / 2.0) / 2.0 - r * (self.outer + r) - error).max(lowest);
        let sure = (square - self.inner.powi(2) / 2.0) / 2.0 + r * self.inner + error;
        Terms { c, gap: if self.inner > 0.0 { (sure - c).max(0.0) } else { f64::INFINITY } }
    }

    /// For the planner: between which squared distances, in the units of the product, a row of this squared
    /// length is unsure against its like.
    pub fn unsure_band(&self, format: Format, square: f64) -> [f64; 2] {
        let error_square = match format {
            Format::Integer => self.columns as f64 / 12.0,
            Format::Half => square / (1 << 24) as f64,
        };
        let Terms { c, gap } = self.terms(square, error_square);
        let top = if square > self.longest { f64::INFINITY } else { 2.0 * square - 4.0 * c };
        [if gap.is_finite() { top - 5.0 * gap } else { -1.0 }, top]
    }
}
