//! The tree's bounding boxes, and the search through them.
//!
//! A node has 16 children, whose boxes lie side by side in the lanes. The gap between two boxes is no larger than
//! the difference between any of their rows, so the `direct` kernel's bound holds for it.

use std::ops::Range;

use rayon::prelude::*;

use super::direct::add_difference;
use super::layout::Wanted;
use crate::data::Table;
use crate::index::{Real, TREE_COLUMNS};
use crate::runtime::{Kernel, Lanes, Line, Progress, TILE, ones};
use crate::space::{Frame, Norm, Problem};

/// The lowest and the highest value in one column, for each child of a node.
pub type Extent<R> = [Line<R>; 2];

pub struct Boxes<R> {
    /// From the parents of the tiles up to the root: for each node, an extent for each column.
    levels: Vec<Vec<Extent<R>>>,
    columns: usize,
    /// Those of the working values, or nothing if they have none.
    pub periods: Vec<R>,
}

impl<R: Real> Boxes<R> {
    pub fn new(
        table: &Table<'_>,
        frame: &Frame,
        rows: &[u32],
        periods: Vec<R>,
        progress: Progress<'_>,
    ) -> Self {
        let columns = table.columns.min(TREE_COLUMNS);
        let level = |children: usize, extent: &(dyn Fn(usize, usize) -> [R; 2] + Sync)| -> Vec<Extent<R>> {
            let node = |at: usize| {
                let child =
                    |lane: usize| extent((at / columns * TILE + lane).min(children - 1), at % columns);
                let extents: [[R; 2]; TILE] = std::array::from_fn(child);
                [0, 1].map(|end| Line(extents.map(|extent| extent[end])))
            };
            (0..children.div_ceil(TILE) * columns).into_par_iter().with_min_len(16).map(node).collect()
        };
        let mut levels = vec![level(rows.len().div_ceil(TILE), &|tile, column| {
            if column == 0 {
                rows.iter().skip((tile + 2) * TILE).take(TILE).for_each(|&row| table.prefetch(row));
            }
            let column = &frame.columns[column];
            let values = rows[tile * TILE..]
                .iter()
                .take(if progress.cancelled() { 0 } else { TILE })
                .map(|&row| R::working(frame, column, table.value(row, column.source)));
            span(values.map(|value| [value; 2]))
        })];
        while let Some(below) = levels.last().filter(|below| below.len() > columns) {
            levels.push(level(below.len() / columns, &|child, column| {
                let [low, high] = &below[child * columns + column];
                span(low.0.iter().zip(high.0).map(|(&low, high)| [low, high]))
            }));
        }
        Self { levels, columns, periods }
    }

    /// The level of the root. The children of level 0 are tiles.
    pub fn top(&self) -> usize {
        self.levels.len() - 1
    }

    /// The boxes of a node's children.
    #[inline(always)]
    pub fn children(&self, level: usize, node: usize) -> &[Extent<R>] {
        &self.levels[level][node * self.columns..][..self.columns]
    }

    /// Gives some of them another extent in one column.
    pub fn set(&mut self, level: usize, node: usize, column: usize, lanes: Range<usize>, extent: [R; 2]) {
        for (line, end) in self.levels[level][node * self.columns + column].iter_mut().zip(extent) {
            line.0[lanes.clone()].fill(end);
        }
    }

    /// The box of some tiles, in one column.
    fn extent(&self, tiles: Range<usize>, column: usize) -> [R; 2] {
        span(
            tiles.map(|tile| {
                self.levels[0][tile / TILE * self.columns + column].map(|line| line.0[tile % TILE])
            }),
        )
    }
}

/// The mask of a node's children that hold any of some positions, of which there is at least one.
#[inline(always)]
pub fn children_in(level: usize, node: usize, positions: &Range<usize>) -> u32 {
    let shift = 4 * (level + 1);
    let below = |child: usize| !(u32::MAX << child.saturating_sub(node * TILE).min(TILE));
    below(((positions.end - 1) >> shift) + 1) & !below(positions.start >> shift)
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

/// The totals of the gaps between a box and each of a node's children.
#[inline(always)]
pub fn gaps<L: Lanes>(
    lanes: L,
    norm: Norm,
    periods: &[f32],
    children: &[Extent<f32>],
    own: impl Iterator<Item = [f32; 2]>,
) -> L::Floats {
    let mut totals = lanes.splat(0.0);
    for (column, ([low, high], own)) in children.iter().zip(own).enumerate() {
        let own = [lanes.splat(own[0]), lanes.splat(own[1])];
        totals = add_gap(lanes, norm, periods.get(column), totals, [lanes.load(low), lanes.load(high)], own);
    }
    totals
}

pub fn span<R: Real>(extents: impl Iterator<Item = [R; 2]>) -> [R; 2] {
    let [lowest, highest] = R::INFINITIES;
    extents.fold([highest, lowest], |[low, high], one| {
        [if one[0] < low { one[0] } else { low }, if one[1] > high { one[1] } else { high }]
    })
}

/// How boxes of one precision are tested.
pub trait Reach: Real {
    /// The largest total of the gaps between a box of this length and one that may hold a match.
    fn limit(problem: &Problem<'_>, length: f64) -> Self;

    /// The mask of a node's children whose gaps from a box are within that.
    fn reached<L: Lanes>(
        lanes: L,
        norm: Norm,
        periods: &[Self],
        children: &[Extent<Self>],
        own: &[[Self; 2]],
        limit: Self,
    ) -> u32;
}

impl Reach for f32 {
    #[inline(always)]
    fn limit(problem: &Problem<'_>, length: f64) -> f32 {
        problem.bound.limits(length).maybe
    }

    #[inline(always)]
    fn reached<L: Lanes>(
        lanes: L,
        norm: Norm,
        periods: &[f32],
        children: &[Extent<f32>],
        own: &[[f32; 2]],
        limit: f32,
    ) -> u32 {
        lanes.at_most(gaps(lanes, norm, periods, children, own.iter().copied()), lanes.splat(limit))
    }
}

/// Appends, in ascending order, the wanted right positions whose tiles are in reach of a block.
pub struct BoxSearch<'a, R> {
    pub left: &'a Boxes<R>,
    pub block: Range<usize>,
    pub right: &'a Boxes<R>,
    pub wanted: Wanted<'a>,
    pub problem: &'a Problem<'a>,
    pub ranges: &'a mut Vec<Range<usize>>,
}

impl<R: Reach> Kernel for BoxSearch<'_, R> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { left, block, right, wanted: Wanted { mut positions, pass_over, .. }, problem, ranges } =
            self;
        let (columns, norm) = (right.columns, problem.geometry.norm);
        let mut own = [R::INFINITIES; TREE_COLUMNS];
        let mut furthest = 0.0;
        for (column, own) in own[..columns].iter_mut().enumerate() {
            *own = left.extent(block.start / TILE..block.end.div_ceil(TILE), column);
            furthest = norm.add(furthest, f64::max(own[0].into().abs(), own[1].into().abs()));
        }
        let limit = R::limit(problem, norm.distance(furthest));

        let mut stack = Vec::with_capacity(4 * TILE);
        stack.push((right.top(), 0));
        while let Some((level, node)) = stack.pop() {
            let size = TILE << (4 * level);
            if let Some(pass_over) = pass_over {
                positions.start = pass_over(positions.start.max(node * TILE * size));
            }
            if positions.is_empty() {
                return;
            }
            let reached = R::reached(lanes, norm, &right.periods, right.children(level, node), &own, limit);
            let depth = stack.len();
            for child in ones(reached & children_in(level, node, &positions)).map(|lane| node * TILE + lane) {
                let found = positions.start.max(child * size)..positions.end.min((child + 1) * size);
                match ranges.last_mut() {
                    _ if level > 0 => stack.push((level - 1, child)),
                    Some(last) if last.end == found.start => last.end = found.end,
                    _ => ranges.push(found),
                }
            }
            stack[depth..].reverse();
        }
    }
}
