//! The tree in double precision, for rows that `f32` cannot tell apart.
//!
//! Its tiles hold the input's own values in the input's order of columns, so the total of a pair is the reference distance's, bit
//! for bit. Boxes keep that order too, so their gaps round as the totals do and never exceed one. That lets a box be passed over when
//! it can at best tie, and its lowest row is too high.
//!
//! The loops are over plain arrays, which the compiler vectorises for each instruction set.

use std::ops::Range;

use rayon::prelude::*;

use super::boxes::{Boxes, Extent, Reach, span};
use super::hits::Hits;
use super::layout::tiles;
use super::sink::TilePair;
use crate::data::Table;
use crate::index::{TREE_COLUMNS, tree};
use crate::runtime::{Kernel, Lanes, Line, Progress, TILE};
use crate::space::{Frame, Geometry, Norm, Problem};

/// Columns between two looks at the totals.
const SHORTC_COLUMNS: usize = 8;

/// In place of a row that has been removed.
pub const GONE: u32 = u32::MAX;

pub type Totals = [f64; TILE];
/// A value for each position, then for each tile, and so on up to the root's children. They are grouped by their parents.
pub type Levels = Vec<Vec<[u32; TILE]>>;

pub struct Tree {
    pub boxes: Boxes<f64>,
    /// The input's column for each of the boxes', ascending.
    pub sources: Vec<usize>,
    /// The lowest row under each node.
    pub lowest: Levels,
    lines: Vec<Line<f64>>,
    columns: usize,
}

pub fn lowest(values: &[u32; TILE]) -> u32 {
    values.iter().fold(u32::MAX, |a, &b| a.min(b))
}

impl Tree {
    /// Puts `rows` in its order, within any `groups`.
    pub fn new(
        table: &Table<'_>,
        frame: &Frame,
        rows: &mut [u32],
        groups: &[u64],
        progress: Progress<'_>,
    ) -> Self {
        let mut frame = frame.clone();
        frame.columns.truncate(TREE_COLUMNS);
        frame.columns.sort_by_key(|column| column.source);
        tree::arrange::<f64>(table, &frame, rows, groups, TILE, progress);
        let lines = tiles(table, rows, [table.columns, 1], progress, |rows, lines| {
            lines.iter_mut().enumerate().for_each(|(column, line)| table.column(rows, column, &mut line.0));
        });
        let boxes = Boxes::new(table, &frame, rows, frame.sides(), progress);
        let sources = frame.columns.iter().map(|column| column.source).collect();
        let mut tree = Self { boxes, sources, lowest: Vec::new(), lines, columns: table.columns };
        tree.lowest = tree.levels(rows, |row| row, lowest);
        tree
    }

    /// `rows` are in its order. A node with too few children repeats its last.
    pub fn levels(
        &self,
        rows: &[u32],
        of_row: impl Fn(u32) -> u32 + Sync,
        of_children: impl Fn(&[u32; TILE]) -> u32 + Sync,
    ) -> Levels {
        fn level<T: Sync>(children: &[T], value: impl Fn(&T) -> u32 + Sync) -> Vec<[u32; TILE]> {
            let node = |own: &[T]| std::array::from_fn(|lane| value(&own[lane.min(own.len() - 1)]));
            children.par_chunks(TILE).with_min_len(256).map(node).collect()
        }
        let mut levels = vec![level(rows, |&row| of_row(row))];
        for below in 0..=self.boxes.top() {
            levels.push(level(&levels[below], &of_children));
        }
        levels
    }

    /// Whether all rows under a node's child are equal, so that the total of its gaps is theirs.
    pub fn is_point(&self, level: usize, node: usize, lane: usize) -> bool {
        let extents = self.boxes.children(level, node);
        extents.len() == self.columns && extents.iter().all(|[lows, highs]| lows.0[lane] == highs.0[lane])
    }

    /// Hides one of its `len` positions from descents, and shrinks the boxes above it.
    pub fn remove(&mut self, position: usize, len: usize) {
        let (mut child, mut children, mut row) = (position, len, GONE);
        for level in 0..self.lowest.len() {
            let (node, lanes) =
                (child / TILE, child % TILE..if child + 1 == children { TILE } else { child % TILE + 1 });
            self.lowest[level][node][lanes.clone()].fill(row);
            for (place, &source) in self.sources.iter().enumerate().filter(|_| level > 0) {
                let [lows, highs] = match level {
                    1 => [self.lines[child * self.columns + source]; 2],
                    _ => self.boxes.children(level - 2, child)[place],
                };
                let left = (0..TILE).filter(|&lane| self.lowest[level - 1][child][lane] != GONE);
                // The last tile's padding has no values.
                let extent = span(
                    left.filter(|lane| level > 1 || child * TILE + lane < len)
                        .map(|lane| [lows.0[lane], highs.0[lane]]),
                );
                self.boxes.set(level - 1, node, place, lanes.clone(), extent);
            }
            (child, children, row) = (node, children.div_ceil(TILE), lowest(&self.lowest[level][node]));
        }
    }

    #[inline(always)]
    pub fn tile(&self, tile: usize) -> &[Line<f64>] {
        &self.lines[tile * self.columns..][..self.columns]
    }

    /// Appends the values at a position.
    #[inline(always)]
    pub fn read(&self, position: usize, values: &mut Vec<f64>) {
        values.extend(self.tile(position / TILE).iter().map(|line| line.0[position % TILE]));
    }
}

/// The totals from a point to the rows of a tile, which has a `line` for each column. If none is within `limit`, they may be partial.
#[inline(always)]
pub fn totals(
    geometry: &Geometry,
    norm: Norm,
    point: &[f64],
    limit: f64,
    line: impl Fn(usize) -> Line<f64>,
) -> Totals {
    let mut totals = [0.0; TILE];
    for (column, &own) in point.iter().enumerate() {
        let line = line(column);
        if let Some(&period) = geometry.periods.get(column) {
            for (total, &other) in totals.iter_mut().zip(&line.0) {
                let difference = (own - other).abs();
                *total = norm.add(*total, smaller(difference, period - difference));
            }
        } else {
            for (total, &other) in totals.iter_mut().zip(&line.0) {
                *total = norm.add(*total, own - other);
            }
        }
        if (column + 1) % SHORTC_COLUMNS == 0 && least(&totals) > limit {
            break;
        }
    }
    totals
}

#[inline(always)]
fn smaller(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Any NaN must come after all numbers, as in a padded tile.
#[inline(always)]
pub fn least(totals: &Totals) -> f64 {
    let mut least = [0.0; 4];
    for lane in 0..4 {
        least[lane] =
            smaller(smaller(totals[lane], totals[lane + 4]), smaller(totals[lane + 8], totals[lane + 12]));
    }
    smaller(smaller(least[0], least[2]), smaller(least[1], least[3]))
}

/// The mask of the totals that are at most `limit`.
#[inline(always)]
pub fn at_most<L: Lanes>(lanes: L, totals: &Totals, limit: f64) -> u32 {
    let mut flags = [0; TILE];
    for (flag, &total) in flags.iter_mut().zip(totals) {
        *flag = u32::from(total <= limit);
    }
    lanes.above(&flags, 0)
}

/// The totals of the gaps between a box and each of a node's children.
#[inline(always)]
pub fn gaps(norm: Norm, periods: &[f64], children: &[Extent<f64>], own: &[[f64; 2]]) -> Totals {
    let mut totals = [0.0; TILE];
    for (column, ([lows, highs], &[low, high])) in children.iter().zip(own).enumerate() {
        let period = periods.get(column).copied().unwrap_or(f64::INFINITY);
        for (lane, total) in totals.iter_mut().enumerate() {
            let (above, below) = (lows.0[lane] - high, low - highs.0[lane]);
            let gap = smaller(larger(above, below), period + smaller(above, below));
            *total = norm.add(*total, larger(gap, 0.0));
        }
    }
    totals
}

/// Minus the sum of a point's products with each of a tile's rows or a node's children, at the least. Each column has its lows and highs.
#[inline(always)]
pub fn products<'l>(point: &[f64], columns: impl Iterator<Item = [&'l Line<f64>; 2]>) -> Totals {
    let mut sums = [0.0; TILE];
    for (&own, ends) in point.iter().zip(columns) {
        for (sum, other) in sums.iter_mut().zip(&ends[usize::from(own > 0.0)].0) {
            *sum += own * other;
        }
    }
    sums.map(|sum| 0.0 - sum)
}

/// Evaluates `$body` with `$norm` as a constant, so that the loops in it have no branch.
macro_rules! with_norm {
    ($norm:ident = $value:expr, $body:expr) => {
        match $value {
            $norm @ Norm::Squares => $body,
            $norm @ Norm::Sum => $body,
            $norm @ Norm::Largest => $body,
        }
    };
}
pub(super) use with_norm;

impl Reach for f64 {
    #[inline(always)]
    fn limit(problem: &Problem<'_>, _: f64) -> f64 {
        problem.geometry.norm.total(problem.radius.outer)
    }

    #[inline(always)]
    fn reached<L: Lanes>(
        lanes: L,
        norm: Norm,
        periods: &[f64],
        children: &[Extent<f64>],
        own: &[[f64; 2]],
        limit: f64,
    ) -> u32 {
        at_most(lanes, &with_norm!(norm = norm, gaps(norm, periods, children, own)), limit)
    }
}

/// The kernel of a range join: a block of up to a tile of left positions against ranges of right positions.
pub struct Double<'a, 'h> {
    pub block: Range<usize>,
    /// The block's, row by row.
    pub values: &'a [f64],
    pub right: &'a Tree,
    pub ranges: &'a [Range<usize>],
    pub problem: &'a Problem<'a>,
    pub hits: &'a mut Hits<'h>,
}

impl Kernel for Double<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { block, values, right, ranges, problem: Problem { geometry, radius, .. }, hits } = self;
        let [outer, inner] = [radius.outer, radius.inner.max(0.0)].map(|radius| geometry.norm.total(radius));
        for range in ranges {
            for tile in range.start / TILE..range.end.div_ceil(TILE) {
                let (lines, mut sure, mut maybe) = (right.tile(tile), [0; TILE], [0; TILE]);
                for (lane, row) in values.chunks_exact(right.columns).enumerate() {
                    let totals = with_norm!(
                        norm = geometry.norm,
                        totals(geometry, norm, row, outer, |column| lines[column])
                    );
                    maybe[lane] = at_most(lanes, &totals, outer);
                    if maybe[lane] != 0 {
                        sure[lane] = at_most(lanes, &totals, inner);
                    }
                }
                if lanes.above(&maybe, 0) != 0 {
                    hits.take(lanes, TilePair::new(block.clone(), range, tile), sure, maybe);
                }
            }
        }
    }
}
