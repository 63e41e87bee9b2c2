//! What the conditions of a join know of each row.

use std::borrow::Cow;

use super::nearest::{float_key, key_float};
use super::rows::Rows;
use super::stored::{owned, pick};

/// What a pair's two words must meet. Every test is the same from either side. `conditions.cuh` has their twins.
#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    Differ,
    /// They differ by at most this.
    Integers(u64),
    /// The same for [`float_word`]s.
    Floats(f64),
    /// They are the bits of floats, whose sum is at least the pair's reference distance.
    Radii,
}

/// A float as a word that orders as it does.
pub fn float_word(value: f64) -> u64 {
    float_key(value) as u64 ^ 1 << 63
}

impl Test {
    /// `distance` is read only by a test of radii.
    #[inline(always)]
    pub fn holds(self, [a, b]: [u64; 2], distance: f64) -> bool {
        let float = |word: u64| key_float((word ^ 1 << 63) as i64);
        match self {
            Self::Differ => a != b,
            Self::Integers(width) => a.abs_diff(b) <= width,
            Self::Floats(width) => a == b || (float(a) - float(b)).abs() <= width,
            Self::Radii => distance <= f64::from_bits(a) + f64::from_bits(b),
        }
    }
}

/// One side's part in a condition. Both sides have the same tests in the same order.
pub struct Operand<'a> {
    pub test: Test,
    /// One for each row.
    pub words: Cow<'a, [u64]>,
    /// Whether the join is still to be cut into parts by it, if that spares pairs.
    pub may_cut: bool,
}

impl Operand<'_> {
    pub fn view(&self) -> Operand<'_> {
        Operand { words: Cow::Borrowed(&self.words), ..*self }
    }

    pub fn part(&self, rows: &Rows) -> Operand<'_> {
        Operand { words: pick(&self.words, rows, 1), ..*self }
    }

    pub fn into_owned(self) -> Operand<'static> {
        Operand { words: owned(self.words), ..self }
    }
}
