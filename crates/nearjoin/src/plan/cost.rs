//! The time that a join should take. The rates were fitted on a Xeon and an H100; only their ratios matter much.

use super::crowding::Crowding;
use crate::prepare::Problem;

/// Seconds that a whole device takes for each thing.
pub struct Machine {
    start: f64,
    /// Rows in a block of left rows, and in a tile of right rows.
    tile: f64,
    /// The fewest left rows that the kernel handles at once.
    step: f64,
    /// Indexing one row, and then one value.
    row: f64,
    value: f64,
    /// Finding one cell for one block.
    lookup: f64,
    /// Whether every adjacent cell is looked up, empty or not.
    blind: bool,
    /// One pair, and then each of its columns.
    pair: f64,
    column: f64,
}

impl Machine {
    pub fn cpu(threads: usize) -> Self {
        let nanosecond = 1e-9 / threads as f64;
        Self {
            start: 0.0,
            tile: 16.0,
            step: 8.0,
            row: 80.0 * nanosecond,
            value: 3.0 * nanosecond,
            lookup: 60.0 * nanosecond,
            blind: false,
            pair: 0.1 * nanosecond,
            column: 0.04 * nanosecond,
        }
    }

    pub fn gpu(started: bool) -> Self {
        Self {
            start: if started { 3e-3 } else { 0.6 },
            tile: 32.0,
            step: 32.0,
            row: 1e-9,
            value: 0.2e-9,
            lookup: 0.2e-9,
            blind: true,
            pair: 0.3e-12,
            column: 0.1e-12,
        }
    }

    pub fn seconds(
        &self,
        problem: &Problem<'_>,
        crowding: &Crowding,
        cell_axes: Option<usize>,
        sortidu: bool,
    ) -> f64 {
        let (left, right) = (problem.left.usable.len() as f64, problem.right().usable.len() as f64);
        let (columns, axes) = (problem.columns() as f64, cell_axes.unwrap_or(0));
        let sorted = sortidu && cell_axes.is_some() && axes < problem.columns();
        // Without a sorted axis, the last cell axis is searched as one run.
        let runs = if sorted { axes } else { axes.saturating_sub(1) };
        let for_one_row = |shares: &Vec<super::crowding::Shares>| {
            let cell_rows = 1.0 + shares[runs].own * left;
            let block_rows = cell_rows / (cell_rows / self.tile).ceil();
            let nearby = shares[runs].adjacent * right;
            let needed = right * if sorted { shares[axes].sorted } else { shares[axes].adjacent };
            let cells = 3f64.powi(runs as i32);
            // A block reaches along the last axis as far as its rows are spread, and reads whole tiles.
            let candidates =
                needed + (nearby - needed).max(0.0) * block_rows / cell_rows + cells.min(nearby) * self.tile;
            let lanes = (block_rows / self.step).ceil() * self.step;
            let lookups = if self.blind { cells } else { cells.min(nearby + runs as f64) };
            (candidates * lanes * (self.pair + self.column * columns) + lookups * self.lookup) / block_rows
        };
        let mean = crowding.0.iter().map(for_one_row).sum::<f64>() / crowding.0.len().max(1) as f64;
        let (indexed, share) = if problem.is_self_join() { (right, 0.5) } else { (left + right, 1.0) };
        let sorting = if cell_axes.is_some() { self.row } else { 0.0 };
        self.start + indexed * (sorting + self.value * columns) + left * mean * share
    }
}
