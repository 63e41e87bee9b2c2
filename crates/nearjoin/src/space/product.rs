//! The error bound of the `matrix` kernels, which filter by `x.y - c(x) - c(y) + h` on coarsely rounded rows.
//! `docs/exactness.md` derives it, and `encode.cu` has the twins of [`Product::terms`] and [`Product::h`], with what a lopsided product adds.
//!
//! A row is centred, scaled and rounded, and its rounding error `r` is measured. Its term `c` holds its squared
//! length and its share of every error, so an outlier loosens no other row's bound. Only `h` depends on the radius,
//! so each left row may have its own, and the right rows serve any. The sign alone says "surely out", and a value of at
//! least the sum of the gaps says "surely in".
//!
//! A row that is too long for the format is *wild*, and is drawn in towards the centre until it fits. Bytes are clamped
//! instead. Neither brings two rows further apart, so "surely out" still holds.
//!
//! Where the left rows are far longer than the right ones, their distances differ by less than a left row's rounding error. A
//! *lopsided* product bounds the error of `x.y` instead, in which each row's error is multiplied by the other's length.

use bytemuck::{Pod, Zeroable};

use super::bound::Radius;
use super::frame::FrameColumn;
use super::problem::Problem;
use super::rotation::Rotation;

/// How rows are rounded and multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// 16-bit integers, whose products add up exactly. For the CPU.
    Short,
    /// FP16, added up in `f32` by tensor cores.
    Half,
    /// 8-bit integers of up to this size, whose products add up exactly.
    Byte(u8),
}

/// What the matrix kernel multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter {
    pub format: Format,
    /// The leading columns. Their distance is a lower bound, which is SHORTC for blocks.
    pub columns: usize,
    /// Whether those are the columns of a [`Rotation`].
    pub is_rotated: bool,
}

impl Filter {
    pub fn has_bytes(self) -> bool {
        matches!(self.format, Format::Byte(_))
    }

    /// Whether it has all of a distance between rows of so many columns.
    pub fn is_whole(self, columns: usize) -> bool {
        !self.is_rotated && self.columns == columns
    }
}

/// What tensor cores may lose for each product added, as a share of the sum of all the terms' sizes.
/// The self-test checks it on each card.
pub const TENSOR_ERROR: f64 = 1.0 / (1 << 22) as f64;
/// Sums of more bytes could leave 32 bits.
pub const MOST_BYTE_COLUMNS: usize = 8192;
/// About how far FP16 moves a row, as a share of its length.
const HALF_ERROR: f64 = 1.0 / (1 << 12) as f64;
/// Columns of a product in FP16 that carry the two `c` terms.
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
    /// Twice `h`, as a multiple of the radius's square.
    reach: f64,
    /// What a left row's `weight` and `summing` are multiplied by.
    left_share: f64,
    /// If it is lopsided: the error of the result as a share of the left row's term. Otherwise 0.
    aiming: f64,
    /// No rounded row has a larger squared length.
    longest: f64,
    /// The length that a longer row is shortened to, before it is rounded.
    pub wild: f64,
    /// For bytes: the range that values are clamped to. For any other format it is infinite.
    pub range: [f64; 2],
    /// What is subtracted in every column, or NaN for each column's median.
    centre: f64,
    pub columns: u32,
    /// Whether they hold all of a distance.
    is_whole: u32,
}

/// What became of a row, in the units of the product.
#[derive(Clone, Copy, Default)]
pub struct Rounding {
    /// Its squared length afterwards.
    pub square: f64,
    /// How far rounding has moved it.
    pub error: f64,
    /// How far drawing it in or clamping it has moved it before that, at most.
    pub moved: f64,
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
    pub fn new(filter: Filter, problem: &Problem<'_>, rotation: Option<&Rotation>) -> Self {
        let (Filter { format, columns, is_rotated }, Problem { frame, radius: usual, query, .. }) =
            (filter, problem);
        let spread = rotation.map_or_else(|| frame.spread(columns), |rotation| rotation.spread);
        let fitting =
            |own: f64, target: f64| if own > 0.0 { (target / own).clamp(1e-150, 1e150) } else { 1.0 };
        // Whole numbers stay whole under a whole scale.
        let whole = |scale: f64| {
            if frame.byte_centre.is_some() && !is_rotated && scale >= 2.0 { scale.floor() } else { scale }
        };
        let mut product = Self {
            wild: f64::INFINITY,
            range: [f64::NEG_INFINITY, f64::INFINITY],
            centre: f64::NAN,
            slack: 1.0,
            left_share: 1.0,
            columns: columns as u32,
            is_whole: filter.is_whole(problem.columns()).into(),
            ..Self::zeroed()
        };
        match format {
            Format::Short => {
                // Integers have a fixed step, so typical rows fill as much of the range as leaves room for a long tail.
                let scale = fitting(
                    spread.typical,
                    7680.0 / (spread.long / spread.typical.max(1e-300)).clamp(1.0, 3.75),
                );
                product.scale = whole(scale);
                // Two values must add up in 16 bits.
                (product.wild, product.longest) = (16_000.0, 16_256.0 * 16_256.0);
            }
            Format::Half => {
                let products = (columns + TERM_COLUMNS).next_multiple_of(64) + 4;
                (product.scale, product.wild, product.longest) =
                    (fitting(spread.typical, 64.0), 8000.0, (1 << 26) as f64);
                (product.summing, product.slack) =
                    (products as f64 * TENSOR_ERROR * 1.05, 1.0 / (1 << 20) as f64);
                if let Some(balance) = frame.balance.filter(|_| query.is_nearest()) {
                    debug_assert!(!is_rotated && !problem.is_self_join());
                    return product.lopsided(balance);
                }
            }
            Format::Byte(most) => {
                (product.scale, product.longest) =
                    (whole(fitting(spread.peak, most.into())), (columns << 14) as f64);
                product.range = [-f64::from(most), most.into()];
                if let Some(centre) = frame.plain_bytes().filter(|_| most == 127 && !is_rotated) {
                    (product.scale, product.centre, product.range[0]) = (1.0, centre, -128.0);
                }
            }
        }
        let error = product.usual_error((spread.typical * product.scale).powi(2));
        // A search for the nearest rows starts at long radii, and the distances of wide rows differ little.
        let most = if query.is_nearest() { 0.4 / (columns as f64).sqrt() } else { 1.0 };
        let ratio = (2.0 * error / (usual.outer * product.scale)).clamp(1.0 / 4096.0, most);
        let stretch = (1.0 + ratio) * (1.0 + 1e-9);
        Self {
            stretch,
            weight: (1.0 + 1.0 / ratio) * (1.0 + 1e-9),
            reach: stretch * (1.0 + product.summing),
            ..product
        }
    }

    /// For right rows whose length is about this share of the left rows'. It can only rule pairs out.
    fn lopsided(self, balance: f64) -> Self {
        let summing = (HALF_ERROR + 3.0 * self.summing) / 2.0;
        // A long right row must keep most of its square.
        let balance = balance.max(4.0 * summing).min(0.5);
        Self {
            scale: self.scale * balance.powf(-0.5).min(16.0),
            stretch: 1.0,
            reach: 1.0 + 1e-9,
            weight: (1.0 + 1.0 / HALF_ERROR) / 2.0 / balance,
            summing: summing / balance,
            left_share: balance * balance,
            aiming: self.summing,
            ..self
        }
    }

    /// The same for rounding left rows.
    pub fn for_left(self) -> Self {
        Self { weight: self.weight * self.left_share, summing: self.summing * self.left_share, ..self }
    }

    /// The same with no allowance for error.
    #[cfg(test)]
    pub fn reckless(self) -> Self {
        Self { stretch: 1.0, reach: 1.0, weight: 0.0, summing: 0.0, slack: 0.0, ..self }
    }

    pub fn has_bytes(&self) -> bool {
        self.range[1].is_finite()
    }

    /// What is subtracted from a column.
    pub fn centre(&self, column: &FrameColumn) -> f64 {
        if self.centre.is_nan() { column.median } else { self.centre }
    }

    /// About how far rounding moves a row of this squared length.
    fn usual_error(&self, square: f64) -> f64 {
        match self {
            Self { centre, .. } if !centre.is_nan() => 0.0,
            Self { summing: 0.0, .. } => (f64::from(self.columns) / 12.0).sqrt(),
            _ => square.sqrt() * HALF_ERROR,
        }
    }

    pub fn terms(&self, Rounding { square, error, moved }: Rounding) -> Terms {
        // The small parts cover the f64 arithmetic here, in the centring and in shortening a wild row.
        let r = error * (1.0 + 1e-9) + square.sqrt() * 1e-9;
        let rounding = self.weight * r * r;
        let errors = rounding + self.summing * (square + rounding) + self.slack;
        let moved = moved * (1.0 + 1e-9);
        let gap = 2.0 * errors + self.weight * moved * (moved + 2.0 * r);
        // At its cap, every pair of the row passes.
        Terms {
            c: square / 2.0 - errors.min(2.05 * self.longest),
            gap: if self.is_whole == 1 && moved.is_finite() { gap } else { f64::INFINITY },
        }
    }

    /// `h` for a radius in the units of the product. At its cap, every pair passes.
    #[inline(always)]
    pub fn h(&self, outer: f64) -> f64 {
        (self.reach * outer * outer / 2.0).min(2.05 * self.longest)
    }

    /// The same for a radius in input units, given as half its square.
    #[inline(always)]
    pub fn h_of_half_square(&self, half_square: f64) -> f64 {
        let [gain, cap] = self.h_slope();
        (gain * half_square).min(cap)
    }

    /// What that multiplies by, and its cap.
    #[inline(always)]
    pub fn h_slope(&self) -> [f64; 2] {
        [self.reach * self.scale * self.scale, 2.05 * self.longest]
    }

    /// The least and the most that half the square of a true distance can be in input units, given minus a pair's value without `h`, and
    /// the sum of its gaps.
    #[inline(always)]
    pub fn half_squares(&self, negated: f64, gaps: f64) -> [f64; 2] {
        [negated / self.reach, self.stretch * (negated + gaps)].map(|square| square / self.scale / self.scale)
    }

    /// The aim of a range join.
    pub fn aim(&self, radius: Radius) -> Aim {
        let (h, inner) = (self.h(radius.outer * self.scale), radius.inner * self.scale);
        let gap = (h * (1.0 + self.summing) - inner * inner / (2.0 * self.stretch)).max(0.0);
        Aim { h, gap: if inner > 0.0 && self.is_whole == 1 { gap } else { f64::INFINITY } }
    }

    /// The largest true distance, in the units of the product, of a pair whose gaps exceed its value without `h` by
    /// this much. All columns must have been multiplied.
    #[inline(always)]
    pub fn largest_distance(&self, excess: f64) -> f64 {
        (2.0 * self.stretch * excess.max(0.0)).sqrt()
    }

    /// For the planner: between which squared distances, in the units of the product, a row of this squared
    /// length is unsure against its like.
    pub fn unsure_band(&self, aim: Aim, square: f64) -> [f64; 2] {
        let (is_wild, square) = (square > self.wild.powi(2), square.min(self.wild.powi(2)));
        let Terms { gap, .. } =
            self.for_left().terms(Rounding { square, error: self.usual_error(square), moved: 0.0 });
        let (top, gaps) = (2.0 * (aim.h + gap), 2.0 * gap + if self.aiming > 0.0 { 0.0 } else { aim.gap });
        [if gaps.is_finite() && !is_wild { top - 2.5 * gaps } else { -1.0 }, top]
    }
}
