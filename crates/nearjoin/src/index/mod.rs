//! What the devices share of an index, which puts near rows side by side and gives each block of left rows its ranges of candidate right rows.
//!
//! A *position* is a place in that order; a *row* is always a row number of the input. If rows have groups, the group is the
//! leading key of every index, so the right rows that a left row may meet are one *span* of positions.

mod grid;
mod method;
mod splits;
pub mod tree;

pub use grid::{Adjacent, Axis, Grid, MOST_CELL_AXES, count_below};
pub use method::Method;
pub use splits::Splits;
pub use tree::{Real, TREE_COLUMNS, widest};

use crate::space::Precision;

/// How both sides of a join are ordered. A scan is a grid with no axes.
#[derive(Clone, Debug)]
pub enum Structure {
    Grid(Box<Grid>),
    Tree(Precision),
}

impl Structure {
    /// Those of a grid, on the leading columns.
    pub fn axes(&self) -> &[Axis] {
        if let Self::Grid(grid) = self { grid.axes() } else { &[] }
    }

    /// A position's key has its group from this bit on.
    pub fn group_shift(&self) -> u32 {
        if let Self::Grid(grid) = self { grid.bits } else { 0 }
    }

    pub fn scan() -> Self {
        Self::Grid(Box::new(Grid::new(&[], 0.0, 0, false, 0)))
    }
}

/// A step round so many places that visits each once, and whose every prefix is spread evenly: about their golden section. A scan
/// for the nearest rows goes by it, since in sorted input each row could be nearer than the last.
pub fn golden_stride(len: u64) -> u64 {
    let is_coprime = |&stride: &u64| {
        std::iter::successors(Some((stride, len)), |&(a, b)| (b > 0).then(|| (b, a % b))).last()
            == Some((1, 0))
    };
    ((len as f64 * 0.618_033_988_749_895) as u64..).find(is_coprime).unwrap_or(1)
}
