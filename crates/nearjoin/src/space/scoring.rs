//! Metrics that no norm gives.
//!
//! The distance of two rows then follows from their *sizes*, and from how far *apart* they are: the number of bits that differ, or
//! one minus the cosine. A kernel bounds how far apart they are. Rows are sorted by size, so that one limit serves a run of them.

use super::metrics::{Formulas, Similarity, Space};
use super::norm::Norm;
use crate::data::Table;
use crate::runtime::TILE;

/// A value for each row of a tile.
pub type Each = [f64; TILE];

pub trait Scoring: Send + Sync {
    /// Otherwise it compares directions: rows divided by their [lengths](Self::length).
    fn compares_bits(&self) -> bool;

    /// Whether the distance is minus the sum of the products of two rows' values, which a box round one of them bounds.
    fn is_product(&self) -> bool {
        false
    }

    /// What a row is divided by, given its length as computed and whether all its values are 0. It is above 0.
    fn length(&self, computed: f64, _is_zero: &dyn Fn() -> bool) -> f64 {
        computed
    }

    /// No distance is smaller.
    fn least(&self) -> f64 {
        0.0
    }

    /// Fills `distances` with the reference distances from one left row to each of `rights`.
    fn measure(&self, tables: [&Table<'_>; 2], left: u32, rights: &[u32], distances: &mut [f64]);

    /// `None` for every row, if sizes do not matter.
    fn size(&self, table: &Table<'_>, row: u32) -> Option<f64>;

    /// The size of the rows that tend to be nearest to a row of this size.
    fn nearest_size(&self, size: f64) -> f64 {
        size
    }

    /// The least and the most that the reference distance can be, given the same of how far apart two rows are.
    fn distances(&self, apart: [f64; 2], sizes: [f64; 2]) -> [f64; 2];

    /// How far apart from a row of this size another can be and still be within a distance, given the least and the largest size of the
    /// `others`. It is negative if none can.
    fn reach(&self, distance: f64, size: f64, others: [f64; 2]) -> f64;

    /// The same for a tile of rows.
    fn reaches(&self, distances: &Each, sizes: &Each, others: [f64; 2]) -> Each {
        std::array::from_fn(|lane| self.reach(distances[lane], sizes[lane], others))
    }

    fn similarity(&self) -> Option<Similarity> {
        None
    }

    /// For kernels that are compiled at run time, which take the reach as `constant + radius * (shift + weight)`.
    ///
    /// The `total` of the distance is the number of bits that differ, beside which there are the bits in `either` row, or else the sum of
    /// the products. The radius may use the left row's `size`. Without sizes it is the whole reach, and exact.
    fn formulas(&self) -> Formulas;

    fn size_formulas(&self) -> Option<SizeFormulas> {
        None
    }
}

/// Expressions in C.
pub struct SizeFormulas {
    /// Of `measure`: a row's set bits, or its length.
    pub size: &'static str,
    /// Of the left row's `size`, as is [`Scoring::nearest_size`].
    pub shift: &'static str,
    pub nearest_size: &'static str,
    /// Of the right row's `size`. It is not negative.
    pub weight: &'static str,
}

/// The space of such a metric. No gap between boxes rules a pair out.
pub struct Scored<S>(pub S);

impl<S: Scoring> Space for Scored<S> {
    fn norm(&self) -> Norm {
        if self.0.compares_bits() { Norm::Sum } else { Norm::Squares }
    }

    fn is_normalized(&self) -> bool {
        !self.0.compares_bits()
    }

    fn scoring(&self) -> Option<&dyn Scoring> {
        Some(&self.0)
    }

    fn similarity(&self) -> Option<Similarity> {
        self.0.similarity()
    }

    fn distance(&self, _: f64) -> f64 {
        self.0.least()
    }

    fn radius(&self, _: f64) -> f64 {
        f64::INFINITY
    }

    fn formulas(&self) -> Formulas {
        self.0.formulas()
    }
}

/// The set bits in what `combine` makes of the words of two rows.
#[inline(always)]
pub fn count_bits(rows: [&[u32]; 2], combine: impl Fn(u32, u32) -> u32) -> u32 {
    rows[0].iter().zip(rows[1]).map(|(&a, &b)| combine(a, b).count_ones()).sum()
}
