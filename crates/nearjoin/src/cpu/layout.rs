//! Rows in index order, with their working copy in tiles.

use std::ops::Range;

use rayon::prelude::*;

use super::hits::BUCKET;
use super::simd::{Line, TILE};
use super::sort::sort_by_key;
use crate::host;
use crate::index::Grid;
use crate::prepare::{CLAMP, Frame, Rows, Table};

pub struct Layout {
    pub len: usize,
    /// The row at each position, then a tile of padding.
    rows: Vec<u32>,
    pub keys: Vec<u64>,
    /// For each tile, one line for each column. Positions past the end hold a far-away point.
    lines: Vec<Line>,
    columns: usize,
}

impl Layout {
    pub fn new(table: &Table<'_>, chosen: &Rows, frame: &Frame, grid: &Grid) -> Self {
        let (len, columns) = (chosen.len(), table.columns);
        let (mut keys, mut rows) = (host::zeros(len), host::zeros(len + TILE));
        keys.par_iter_mut().zip(&mut rows).enumerate().with_min_len(4096).for_each(|(place, (key, row))| {
            *row = chosen.get(place);
            *key = grid.key(table, *row);
        });
        sort_by_key(&mut keys, &mut rows[..len], grid.bits);

        let mut lines = host::roomy(len.div_ceil(TILE) * columns);
        let line = |at: usize| {
            let (first, column) = (at / columns * TILE, &frame.columns[at % columns]);
            let mut line = Line([-CLAMP; TILE]);
            for (slot, &row) in line.0.iter_mut().zip(&rows[first..len]) {
                *slot = frame.working(column, table.value(row, column.source));
            }
            line
        };
        (0..len.div_ceil(TILE) * columns)
            .into_par_iter()
            .with_min_len(1024)
            .map(line)
            .collect_into_vec(&mut lines);
        Self { len, rows, keys, lines, columns }
    }

    pub fn rows(&self) -> &[u32] {
        &self.rows[..self.len]
    }

    /// The rows at a tile's worth of positions, which need not be aligned.
    #[inline(always)]
    pub fn rows_from(&self, position: usize) -> &[u32; TILE] {
        &self.rows[position..position + TILE].as_chunks().0[0]
    }

    #[inline(always)]
    pub fn tile(&self, tile: usize) -> &[Line] {
        &self.lines[tile * self.columns..][..self.columns]
    }

    /// Copies up to a tile of positions into a tile of their own, padded with the last of them.
    pub fn gather(&self, positions: Range<usize>, tile: &mut Vec<Line>) {
        tile.clear();
        if positions.start.is_multiple_of(TILE) && positions.len() == TILE {
            return tile.extend_from_slice(self.tile(positions.start / TILE));
        }
        let lanes: [usize; TILE] =
            std::array::from_fn(|lane| (positions.start + lane).min(positions.end - 1));
        let value = |position: usize, column: usize| {
            self.lines[position / TILE * self.columns + column].0[position % TILE]
        };
        tile.extend((0..self.columns).map(|column| Line(lanes.map(|position| value(position, column)))));
    }

    /// Where each block of at most `size` positions starts, and then the end. No block spans two cells
    /// or two buckets.
    pub fn block_starts(&self, grid: &Grid, size: usize) -> Vec<u32> {
        let shift = grid.cell_shift();
        let mut starts = Vec::with_capacity(self.len / size + 2);
        let mut start = 0;
        while start < self.len {
            starts.push(start as u32);
            let keys = &self.keys[start..self.len.min(start + size).min((start / BUCKET + 1) * BUCKET)];
            let same_cell = |key: &u64| key >> shift == keys[0] >> shift;
            start +=
                if same_cell(&keys[keys.len() - 1]) { keys.len() } else { keys.partition_point(same_cell) };
        }
        starts.push(self.len as u32);
        starts
    }
}
