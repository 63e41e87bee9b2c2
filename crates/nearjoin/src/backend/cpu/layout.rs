//! Rows in index order, with their working copy in tiles.

use std::ops::Range;

use rayon::prelude::*;

use super::boxes::{BoxSearch, Boxes};
use super::hits::BUCKET;
use super::rounded::{Encoder, Shape};
use super::sizes::Sizes;
use super::sort::sort_by_key;
use super::spans::Spans;
use super::{CpuWorker, double};
use crate::data::{Operand, Rows, Table};
use crate::index::{Adjacent, Grid, Method, Structure, tree};
use crate::runtime::{Line, Progress, TILE, host};
use crate::space::{Frame, Precision, Problem, Scoring};

/// The tiles that are rotated at once.
const ENCODED_TILES: usize = 8;

/// What an index keeps to find candidates, beside its keys.
pub enum Directory {
    Scan,
    Grid(Box<Grid>),
    Tree(Boxes<f32>),
    /// It has a working copy of its own.
    Double(double::Tree),
}

pub struct Layout {
    pub len: usize,
    /// The row at each position, then a tile of padding.
    rows: Vec<u32>,
    /// At each position, ascending: its cell in a grid or the rank of its size, and from `group_shift` on any group and any hash. Empty if it has none.
    pub keys: Vec<u64>,
    pub group_shift: Option<u32>,
    pub directory: Directory,
    /// `width` lines for each tile, in the form that the kernel reads.
    lines: Vec<Line>,
    width: usize,
    /// If that is the matrix kernel.
    pub shape: Option<Shape>,
    /// [`Frame::periods`].
    pub periods: Vec<f32>,
    pub sizes: Sizes,
    /// The word of each operand at each position, then a tile of padding.
    operands: Vec<Vec<u64>>,
}

/// What a block's candidates are limited to.
pub struct Wanted<'a> {
    pub positions: Range<usize>,
    pub spans: &'a Spans,
    /// Whether they are a near band, which is too short to be worth looking up in a grid.
    pub is_near: bool,
    /// Given a position, the first from there on that may still be of use.
    pub pass_over: Option<&'a dyn Fn(usize) -> usize>,
}

impl Layout {
    /// A scan takes the rows at this `stride`. If cancelled, it returns early with one that must not be searched.
    pub fn new(
        table: &Table<'_>,
        chosen: &Rows,
        stride: usize,
        problem: &Problem<'_>,
        method: &Method,
        progress: Progress<'_>,
    ) -> Self {
        let (len, frame, scoring) = (chosen.len(), problem.frame, problem.geometry.scoring());
        let mut padded = host::zeros(len + TILE);
        let rows = &mut padded[..len];
        rows.par_iter_mut().enumerate().with_min_len(1 << 16).for_each(|(place, row)| {
            *row = chosen.get(if stride == 1 { place } else { place * stride % len })
        });
        let (keys, group_shift) = sorted_keys(table, rows, problem, &method.index, progress);
        let sizes = Sizes::new(table, rows, scoring.filter(|_| method.is_scan()));
        let directory = match &method.index {
            Structure::Grid(_) if method.is_scan() => Directory::Scan,
            Structure::Grid(grid) => Directory::Grid(grid.clone()),
            Structure::Tree(Precision::Single) => {
                tree::arrange::<f32>(table, frame, rows, &keys, TILE, progress);
                Directory::Tree(Boxes::new(table, frame, rows, frame.periods(), progress))
            }
            Structure::Tree(Precision::Double) => {
                // Products are of the rows as they are, and not of their directions.
                let lengths = if scoring.is_some() { &[] } else { &table.lengths[..] }.into();
                let table = &Table { lengths, ..table.only(Rows::Span(0..0)) };
                Directory::Double(double::Tree::new(table, frame, rows, &keys, progress))
            }
        };
        let shape = method.product.as_ref().map(Shape::of);
        let (width, rotation) = (shape.map_or(table.columns, Shape::lines), method.rotation.as_deref());
        let copied = if method.precision() == Precision::Single { &*rows } else { &[] };
        let together = if shape.is_some() { ENCODED_TILES } else { 1 };
        let lines = tiles(table, copied, [width, together], progress, |rows, lines| match &method.product {
            Some(product) => Encoder { table, frame, product, rotation }.encode(rows, lines),
            None if scoring.is_some_and(Scoring::compares_bits) => copy_words(table, rows, lines),
            None => copy_rows(table, frame, rows, lines),
        });
        let words = |operand: &Operand<'_>| {
            padded
                .par_iter()
                .with_min_len(1 << 14)
                .map(|&row| operand.words.get(row as usize).copied().unwrap_or(0))
                .collect()
        };
        Self {
            operands: table.operands.iter().map(words).collect(),
            len,
            rows: padded,
            keys,
            group_shift,
            directory,
            lines,
            width,
            shape,
            periods: frame.periods(),
            sizes,
        }
    }

    pub fn rows(&self) -> &[u32] {
        &self.rows[..self.len]
    }

    pub fn boxes(&self) -> Option<&Boxes<f32>> {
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

    /// The same for the words of one operand.
    #[inline(always)]
    pub fn operand_from(&self, place: usize, position: usize) -> &[u64; TILE] {
        &self.operands[place][position..position + TILE].as_chunks().0[0]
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
        self.shape.into_iter().for_each(|shape| shape.make_left(tiles));
    }

    /// Where each block of at most `size` positions starts, and then the end. No block spans two cells or two
    /// buckets.
    pub fn block_starts(&self, size: usize) -> Vec<u32> {
        let mut starts = Vec::with_capacity(self.len / size + 2);
        let mut start = 0;
        while start < self.len {
            starts.push(start as u32);
            let mut end = self.len.min(start + size).min((start / BUCKET + 1) * BUCKET);
            if let (Directory::Grid(grid), keys) = (&self.directory, &self.keys) {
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

    /// Where a block's near band ends. In a grid that is within its cell, and a block that is all of its cell has none.
    pub fn near_end(&self, block: &Range<usize>, width: u32) -> usize {
        let end = self.len.min(block.start + width as usize);
        let Directory::Grid(grid) = &self.directory else { return end };
        let same_cell = |key: &u64| key >> grid.cell_shift() == self.keys[block.start] >> grid.cell_shift();
        let has = |position: usize| self.keys.get(position).is_some_and(same_cell);
        if has(block.end) || has(block.start.wrapping_sub(1)) {
            block.start + self.keys[block.start..end].partition_point(same_cell)
        } else {
            block.start + 1
        }
    }

    /// Appends, in ascending order, a block's candidates among the worker's right positions.
    pub fn candidates(
        &self,
        block: Range<usize>,
        wanted: Wanted<'_>,
        worker: &CpuWorker<'_>,
        adjacent: &mut Adjacent,
        ranges: &mut Vec<Range<usize>>,
    ) {
        let (problem, simd, Range { start, end }) =
            (&worker.problem, worker.context.tune.simd, wanted.positions.clone());
        match (&self.directory, &worker.right.directory) {
            _ if start >= end => {}
            (Directory::Scan, _) => wanted.spans.cut(block, start..end, ranges),
            (Directory::Grid(_), _) if wanted.is_near => ranges.push(start..end),
            (Directory::Grid(grid), _) => {
                let own = [self.keys[block.start], self.keys[block.end - 1]];
                grid.candidates(own, &worker.right.keys, start, adjacent, ranges);
                while ranges.pop_if(|last| last.start >= end).is_some() {}
                ranges.last_mut().into_iter().for_each(|last| last.end = last.end.min(end));
            }
            (Directory::Tree(left), Directory::Tree(right)) => {
                simd.run(BoxSearch { left, block, right, wanted, problem, ranges })
            }
            (Directory::Double(left), Directory::Double(right)) => {
                simd.run(BoxSearch { left: &left.boxes, block, right: &right.boxes, wanted, problem, ranges })
            }
            _ => unreachable!("both sides of a join have one index"),
        }
    }
}

/// Sorts rows by their groups, and then by their cells, their sizes or their hashes. Returns those as keys, and the bit from which two
/// rows' keys must be equal for them to meet, if there is any.
fn sorted_keys(
    table: &Table<'_>,
    rows: &mut [u32],
    problem: &Problem<'_>,
    index: &Structure,
    progress: Progress<'_>,
) -> (Vec<u64>, Option<u32>) {
    let sized = problem
        .geometry
        .scoring()
        .filter(|_| matches!(index, Structure::Grid(_)))
        .filter(|scoring| rows.first().is_some_and(|&row| scoring.size(table, row).is_some()));
    let shift = match (problem.hash_table, sized) {
        (Some(hash_table), _) => hash_table.bits(),
        (None, Some(_)) => Sizes::RANK_BITS,
        (None, None) if table.groups.is_none() && index.axes().is_empty() => return (Vec::new(), None),
        (None, None) => index.group_shift(),
    };
    let mut keys = host::zeros(rows.len());
    let chunks = keys.par_chunks_mut(4096).zip(rows.par_chunks(4096)).filter(|_| !progress.cancelled());
    chunks.for_each(|(keys, rows): (&mut [u64], _)| {
        if table.groups.is_some() {
            keys.iter_mut().zip(rows).for_each(|(key, &row)| *key = u64::from(table.group(row)) << shift);
        }
        let each = keys.iter_mut().zip(rows);
        match (problem.hash_table, sized, index) {
            (Some(hash_table), ..) => each.for_each(|(key, &row)| *key |= hash_table.hash(table.words(row))),
            (_, Some(scoring), _) => {
                each.for_each(|(key, &row)| *key |= scoring.size(table, row).map_or(0, Sizes::rank))
            }
            (.., Structure::Grid(grid)) => grid.add_keys(table, rows, keys),
            _ => {}
        }
    });
    if !keys.is_sorted() {
        sort_by_key(&mut keys, rows, shift + table.group_sizes().bits, progress);
    }
    (keys, problem.hash_table.map(|_| 0).or(table.groups.is_some().then_some(shift)))
}

/// A working copy with `width` lines for each tile of rows. `fill` gets the rows of so many tiles `together`, and their lines of zeros.
pub fn tiles<T: Copy + Default + Send + Sync>(
    table: &Table<'_>,
    rows: &[u32],
    [width, together]: [usize; 2],
    progress: Progress<'_>,
    fill: impl Fn(&[u32], &mut [Line<T>]) + Sync,
) -> Vec<Line<T>> {
    let count = rows.len().div_ceil(TILE) * width;
    let mut lines = host::roomy(count);
    for _ in (0..count).step_by(1 << 21).take_while(|_| !progress.cancelled()) {
        let more = (count - lines.len()).min(1 << 21);
        lines.par_extend(rayon::iter::repeat_n(Line([T::default(); TILE]), more).with_min_len(1 << 15));
    }
    let tiles = lines
        .par_chunks_mut(width * together)
        .zip(rows.par_chunks(TILE * together))
        .enumerate()
        .with_min_len(1024usize.div_ceil(width * together));
    tiles.filter(|_| !progress.cancelled()).for_each(|(tile, (lines, own))| {
        rows.iter().skip((tile + 1) * own.len()).take(own.len()).for_each(|&row| table.prefetch(row));
        fill(own, lines);
    });
    lines
}

/// The working copy of up to a tile of rows. Lanes past the end hold a far-away point.
pub fn copy_rows(table: &Table<'_>, frame: &Frame, rows: &[u32], tile: &mut [Line]) {
    for (line, column) in tile.iter_mut().zip(&frame.columns) {
        let mut values = [f64::NEG_INFINITY; TILE];
        table.column(rows, column.source, &mut values);
        line.0 = values.map(|value| frame.working(column, value));
    }
}

/// The same for rows of bits.
fn copy_words(table: &Table<'_>, rows: &[u32], tile: &mut [Line]) {
    for (lane, &row) in rows.iter().enumerate() {
        tile.iter_mut().zip(table.words(row)).for_each(|(line, &word)| line.0[lane] = f32::from_bits(word));
    }
}
