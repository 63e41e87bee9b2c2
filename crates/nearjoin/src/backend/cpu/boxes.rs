//! The tree's bounding boxes, and the search through them.
//!
//! A node has 16 children, whose boxes lie side by side in the lanes. The gap between two boxes is no larger than
//! the difference between any of their rows, so the `direct` kernel's bound holds for it.

use std::ops::Range;

use rayon::prelude::*;

use super::direct::add_difference;
use crate::data::Table;
use crate::index::TREE_COLUMNS;
use crate::runtime::{Kernel, Lanes, Line, Progress, TILE, ones};
use crate::space::{Bound, Frame, Norm};

/// The lowest and the highest value in one column, for each child of a node.
pub type Extent = [Line; 2];

pub struct Boxes {
    /// From the parents of the tiles up to the root: for each node, an extent for each column.
    levels: Vec<Vec<Extent>>,
    columns: usize,
    len: usize,
    /// [`Frame::periods`].
    pub periods: Vec<f32>,
}

impl Boxes {
    pub fn new(table: &Table<'_>, frame: &Frame, rows: &[u32], progress: Progress<'_>) -> Self {
        let columns = table.columns.min(TREE_COLUMNS);
        let level = |children: usize, extent: &(dyn Fn(usize, usize) -> [f32; 2] + Sync)| -> Vec<Extent> {
            let node = |at: usize| {
                let child =
                    |lane: usize| extent((at / columns * TILE + lane).min(children - 1), at % columns);
                let extents: [[f32; 2]; TILE] = std::array::from_fn(child);
                [0, 1].map(|end| Line(extents.map(|extent| extent[end])))
            };
            (0..children.div_ceil(TILE) * columns).into_par_iter().with_min_len(16).map(node).collect()
        };
        let mut levels = vec![level(rows.len().div_ceil(TILE), &|tile, column| {
            let column = &frame.columns[column];
            let values = rows[tile * TILE..]
                .iter()
                .take(if progress.cancelled() { 0 } else { TILE })
                .map(|&row| frame.working(column, table.value(row, column.source)));
            span(values.map(|value| [value; 2]))
        })];
        while let Some(below) = levels.last().filter(|below| below.len() > columns) {
            levels.push(level(below.len() / columns, &|child, column| {
                let [low, high] = &below[child * columns + column];
                span(low.0.iter().zip(high.0).map(|(&low, high)| [low, high]))
            }));
        }
        Self { levels, columns, len: rows.len(), periods: frame.periods() }
    }

    /// The level of the root. The children of level 0 are tiles.
    pub fn top(&self) -> usize {
        self.levels.len() - 1
    }

    /// The boxes of a node's children, and the mask of those that exist.
    #[inline(always)]
    pub fn children(&self, level: usize, node: usize) -> (&[Extent], u32) {
        let count = (self.len.div_ceil(TILE << (4 * level)) - node * TILE).min(TILE);
        (&self.levels[level][node * self.columns..][..self.columns], !(u32::MAX << count))
    }

    /// The box of some tiles, in one column.
    fn extent(&self, tiles: Range<usize>, column: usize) -> [f32; 2] {
        span(
            tiles.map(|tile| {
                self.levels[0][tile / TILE * self.columns + column].map(|line| line.0[tile % TILE])
            }),
        )
    }
}

/// Adds one column's gap between two boxes, each given as its lows and highs. With a period, that may be the gap
/// across the wall.
#[inline(always)]
pub fn add_gap<L: Lanes>(
    lanes: L,
    norm: Norm,
    period: Option<&f32>,
    totals: L::Floats,
    a: [L::Floats; 2],
    b: [L::Floats; 2],
) -> L::Floats {
    let (above, below) = (lanes.sub(a[0], b[1]), lanes.sub(b[0], a[1]));
    let mut gap = lanes.max(above, below);
    if let Some(&period) = period {
        gap = lanes.min(gap, lanes.add(lanes.splat(period), lanes.min(above, below)));
    }
    add_difference(lanes, norm, totals, lanes.max(gap, lanes.splat(0.0)))
}

fn span(extents: impl Iterator<Item = [f32; 2]>) -> [f32; 2] {
    extents.fold([f32::INFINITY, f32::NEG_INFINITY], |all, one| [all[0].min(one[0]), all[1].max(one[1])])
}

/// Appends, in ascending order, the right positions from `from` on whose tiles are in reach of a block.
pub struct BoxSearch<'a> {
    pub left: &'a Boxes,
    pub block: Range<usize>,
    pub right: &'a Boxes,
    pub from: usize,
    pub bound: &'a Bound,
    pub ranges: &'a mut Vec<Range<usize>>,
}

impl Kernel for BoxSearch<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { left, block, right, from, bound, ranges } = self;
        let (columns, norm) = (right.columns, bound.norm());
        let mut own = [[0.0; 2]; TREE_COLUMNS];
        let mut furthest = 0.0;
        for (column, own) in own[..columns].iter_mut().enumerate() {
            *own = left.extent(block.start / TILE..block.end.div_ceil(TILE), column);
            furthest = norm.add(furthest, own[0].abs().max(own[1].abs()).into());
        }
        let limit = lanes.splat(bound.limits(norm.distance(furthest)).maybe);

        let mut stack = Vec::with_capacity(4 * TILE);
        stack.push((right.top(), 0));
        while let Some((level, node)) = stack.pop() {
            let mut totals = lanes.splat(0.0);
            for (column, ([low, high], own)) in right.children(level, node).0.iter().zip(&own).enumerate() {
                let own = [lanes.splat(own[0]), lanes.splat(own[1])];
                totals = add_gap(
                    lanes,
                    norm,
                    right.periods.get(column),
                    totals,
                    [lanes.load(low), lanes.load(high)],
                    own,
                );
            }
            let size = TILE << (4 * level);
            let depth = stack.len();
            for child in ones(lanes.at_most(totals, limit)).map(|lane| node * TILE + lane) {
                let positions = from.max(child * size)..right.len.min((child + 1) * size);
                match ranges.last_mut() {
                    _ if positions.is_empty() => {}
                    _ if level > 0 => stack.push((level - 1, child)),
                    Some(last) if last.end == positions.start => last.end = positions.end,
                    _ => ranges.push(positions),
                }
            }
            stack[depth..].reverse();
        }
    }
}
