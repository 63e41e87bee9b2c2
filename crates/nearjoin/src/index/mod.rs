//! What the devices share of an index, which puts near rows side by side and gives each block of left rows its ranges of candidate right rows.
//!
//! A *position* is a place in that order; a *row* is always a row number of the input.

mod grid;
mod method;
pub mod tree;

pub use grid::{Adjacent, Axis, Grid, MOST_CELL_AXES};
pub use method::Method;
pub use tree::{TREE_COLUMNS, widest};

/// How both sides of a join are ordered. A scan is a grid with no axes.
#[derive(Clone, Debug)]
pub enum Structure {
    Grid(Box<Grid>),
    Tree,
}

impl Structure {
    /// Those of a grid, on the leading columns.
    pub fn axes(&self) -> &[Axis] {
        if let Self::Grid(grid) = self { grid.axes() } else { &[] }
    }

    pub fn scan() -> Self {
        Self::Grid(Box::new(Grid::new(&[], 0.0, 0, false)))
    }
}
