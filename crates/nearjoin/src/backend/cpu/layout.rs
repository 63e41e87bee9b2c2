//! Rows in index order, with their working copy in tiles.

use std::ops::Range;

use rayon::prelude::*;

use super::boxes::{BoxSearch, Boxes};
use super::hits::BUCKET;
use super::sort::sort_by_key;
use super::{CpuWorker, matrix};
use crate::data::{Rows, Table};
use crate::index::{Adjacent, Grid, Method, Structure, tree};
use crate::runtime::{Line, Progress, TILE, host};
use crate::space::Frame;

/// What an index keeps to find candidates.
enum Directory {
    Grid { grid: Box<Grid>, keys: Vec<u64> },
    Tree(Boxes),
}

pub struct Layout {
    pub len: usize,
    /// The row at each position, then a tile of padding.
    rows: Vec<u32>,
    directory: Directory,
    /// `width` lines for each tile, in the form that the kernel reads.
    lines: Vec<Line>,
    width: usize,
    /// [`Frame::periods`].
    pub periods: Vec<f32>,
}

impl Layout {
    /// If cancelled, it returns early with one that must not be searched.
    pub fn new(
        table: &Table<'_>,
        chosen: &Rows,
        frame: &Frame,
        method: &Method,
        progress: Progress<'_>,
    ) -> Self {
        let len = chosen.len();
        let mut padded = host::zeros(len + TILE);
        let rows = &mut padded[..len];
        rows.par_iter_mut()
            .enumerate()
            .with_min_len(1 << 16)
            .for_each(|(place, row)| *row = chosen.get(place));
        let directory = match &method.index {
            Structure::Grid(grid) => {
                let mut keys = host::zeros(len);
                let chunks =
                    keys.par_chunks_mut(4096).zip(rows.par_chunks(4096)).filter(|_| !progress.cancelled());
                chunks.for_each(|(keys, rows)| grid.add_keys(table, rows, keys));
                sort_by_key(&mut keys, rows, grid.bits, progress);
                Directory::Grid { grid: grid.clone(), keys }
            }
            Structure::Tree => {
                tree::arrange(table, frame, rows, TILE, progress);
                Directory::Tree(Boxes::new(table, frame, rows, progress))
            }
        };

        let width = method.product.as_ref().map_or(table.columns, matrix::lines_in_tile);
        let mut lines = host::roomy(len.div_ceil(TILE) * width);
        for _ in (0..len.div_ceil(TILE) * width).step_by(1 << 21).take_while(|_| !progress.cancelled()) {
            let more = (len.div_ceil(TILE) * width - lines.len()).min(1 << 21);
            lines.par_extend(rayon::iter::repeat_n(Line([0.0; TILE]), more).with_min_len(1 << 15));
        }
        let tiles = lines
            .par_chunks_mut(width)
            .zip(rows.par_chunks(TILE))
            .enumerate()
            .with_min_len(1024usize.div_ceil(width));
        tiles.filter(|_| !progress.cancelled()).for_each(|(tile, (lines, own))| {
            rows.iter().skip((tile + 1) * TILE).take(TILE).for_each(|&row| table.prefetch(row));
            match &method.product {
                Some(product) => matrix::encode(table, frame, product, own, lines),
                None => copy_rows(table, frame, own, lines),
            }
        });
        Self { len, rows: padded, directory, lines, width, periods: frame.periods() }
    }

    pub fn rows(&self) -> &[u32] {
        &self.rows[..self.len]
    }

    pub fn boxes(&self) -> Option<&Boxes> {
        if let Directory::Tree(boxes) = &self.directory { Some(boxes) } else { None }
    }

    /// The last line of a position's tile, at its lane. For the matrix kernel that is its gap.
    #[inline(always)]
    pub fn gap(&self, position: usize) -> u32 {
        self.lines[(position / TILE + 1) * self.width - 1].0[position % TILE].to_bits()
    }

    /// The rows at a tile's worth of positions, which need not be aligned.
    #[inline(always)]
    pub fn rows_from(&self, position: usize) -> &[u32; TILE] {
        &self.rows[position..position + TILE].as_chunks().0[0]
    }

    #[inline(always)]
    pub fn tile(&self, tile: usize) -> &[Line] {
        &self.lines[tile * self.width..][..self.width]
    }

    /// Starts fetching a tile, which need not exist.
    #[inline(always)]
    pub fn prefetch(&self, tile: usize) {
        let first = self.lines.as_ptr().wrapping_add(tile * self.width);
        (0..self.width).for_each(|line| host::prefetch(first.wrapping_add(line)));
    }

    /// Copies a block into tiles of its own, padded with its last position.
    pub fn gather(&self, block: Range<usize>, tiles: &mut Vec<Line>) {
        tiles.clear();
        for start in block.clone().step_by(TILE) {
            if start.is_multiple_of(TILE) && start + TILE <= block.end {
                tiles.extend_from_slice(self.tile(start / TILE));
                continue;
            }
            let positions: [usize; TILE] = std::array::from_fn(|lane| (start + lane).min(block.end - 1));
            let places = positions.map(|position| position / TILE * self.width * TILE + position % TILE);
            let values: &[f32] = bytemuck::cast_slice(&self.lines);
            tiles.extend((0..self.width).map(|line| Line(places.map(|place| values[place + line * TILE]))));
        }
    }

    /// Where each block of at most `size` positions starts, and then the end. No block spans two cells or two
    /// buckets.
    pub fn block_starts(&self, size: usize) -> Vec<u32> {
        let mut starts = Vec::with_capacity(self.len / size + 2);
        let mut start = 0;
        while start < self.len {
            starts.push(start as u32);
            let mut end = self.len.min(start + size).min((start / BUCKET + 1) * BUCKET);
            if let Directory::Grid { grid, keys } = &self.directory {
                let same_cell = |key: &u64| key >> grid.cell_shift() == keys[start] >> grid.cell_shift();
                if !same_cell(&keys[end - 1]) {
                    end = start + keys[start..end].partition_point(same_cell);
                }
            }
            start = end;
        }
        starts.push(self.len as u32);
        starts
    }

    /// Appends, in ascending order, a block's candidates among the positions of `right` from `from` on.
    pub fn candidates(
        &self,
        block: Range<usize>,
        right: &Self,
        from: usize,
        worker: &CpuWorker<'_>,
        adjacent: &mut Adjacent,
        ranges: &mut Vec<Range<usize>>,
    ) {
        match (&self.directory, &right.directory) {
            (Directory::Grid { keys: own, .. }, Directory::Grid { grid, keys }) => {
                grid.candidates([own[block.start], own[block.end - 1]], keys, from, adjacent, ranges);
            }
            (Directory::Tree(left), Directory::Tree(right)) => worker.context.tune.simd.run(BoxSearch {
                left,
                block,
                right,
                from,
                bound: &worker.problem.bound,
                ranges,
            }),
            _ => unreachable!("both sides of a join have one index"),
        }
    }
}

/// The working copy of up to a tile of rows. Lanes past the end hold a far-away point.
pub fn copy_rows(table: &Table<'_>, frame: &Frame, rows: &[u32], tile: &mut [Line]) {
    for (line, column) in tile.iter_mut().zip(&frame.columns) {
        let mut values = [f64::NEG_INFINITY; TILE];
        table.column(rows, column.source, &mut values);
        line.0 = values.map(|value| frame.working(column, value));
    }
}
