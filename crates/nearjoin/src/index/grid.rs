//! The grid of GPU-Join. `gpu/grid.cuh` is its twin on the card.
//!
//! Each axis cuts one column into steps, and a row's key is its step on each axis, packed. Sorting by key makes
//! every non-empty cell one run of positions, and empty cells take no space. Steps are eps wide, except that the
//! last axis is finer under SORTIDU, which sorts each cell on that column. With no axes it is the `scan` index:
//! every right row is a candidate.
//!
//! Keys come from the input values, not from the working copy. The step function never falls, and rows within
//! eps are at most `window` steps apart, also where values beyond the ends are clamped or steps were widened to
//! fit the key. So a poor sample costs time and never a pair.

use std::ops::{Range, RangeInclusive};

use bytemuck::{Pod, Zeroable};

use crate::prepare::{Column, Table};

pub const MOST_CELL_AXES: usize = 8;
/// Steps for each eps on the sorted axis.
const SORTED_STEPS: f64 = 16.0;
/// A step number below 2^31 is computed to within 2^-21 of a step, which this margin covers.
const MARGIN: f64 = 1.0 + 1.0 / 65536.0;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    low: f64,
    steps_per_unit: f64,
    column: u32,
    /// Where the step lies in a key.
    shift: u32,
    /// The last step, one less than a power of two.
    last: u32,
    window: u32,
}

impl Axis {
    #[inline]
    pub fn step(&self, value: f64) -> u32 {
        (((value - self.low) * self.steps_per_unit) as u32).min(self.last)
    }

    /// The steps in reach of a key's own.
    fn around(&self, key: u64) -> RangeInclusive<u32> {
        let step = (key >> self.shift) as u32 & self.last;
        step.saturating_sub(self.window)..=(step + self.window).min(self.last)
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Grid {
    axes: [Axis; MOST_CELL_AXES + 1],
    count: u32,
    /// The length of a key.
    pub bits: u32,
}

impl Grid {
    /// Cells on the first `cell_axes` columns, sorted on the next if asked and if there is one.
    pub fn new(columns: &[Column], reach: f64, cell_axes: usize, sorted: bool) -> Self {
        let columns = &columns[..(cell_axes + usize::from(sorted)).min(columns.len())];
        let side = reach * MARGIN;
        let fineness = |axis| if axis < cell_axes { 1.0 } else { SORTED_STEPS };
        let span = |axis: usize| columns[axis].high - columns[axis].low;
        let wanted = |axis| (span(axis) / side * fineness(axis) + 1.0).log2().ceil().clamp(1.0, 31.0) as u32;
        let mut bits: Vec<u32> = (0..columns.len()).map(wanted).collect();
        while bits.iter().sum::<u32>() > 63 {
            bits.iter_mut().max().into_iter().for_each(|most| *most -= 1);
        }
        let mut grid = Self { count: columns.len() as u32, ..Self::zeroed() };
        for (axis, column) in columns.iter().enumerate().rev() {
            let steps_per_unit = (fineness(axis) / side).min(f64::from(1u32 << bits[axis]) / span(axis));
            grid.axes[axis] = Axis {
                low: column.low,
                steps_per_unit,
                column: column.source as u32,
                shift: grid.bits,
                last: (1 << bits[axis]) - 1,
                window: ((side * steps_per_unit).ceil() as u32).clamp(1, fineness(axis) as u32),
            };
            grid.bits += bits[axis];
        }
        grid
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes[..self.count as usize]
    }

    #[inline]
    pub fn key(&self, table: &Table<'_>, row: u32) -> u64 {
        let part = |axis: &Axis| u64::from(axis.step(table.value(row, axis.column as usize))) << axis.shift;
        self.axes().iter().map(part).sum()
    }

    /// The rows of one block must agree in their keys above this bit: on all axes but the last.
    pub fn cell_shift(&self) -> u32 {
        self.axes().last().map_or(0, |axis| axis.last.count_ones())
    }

    /// Appends, in ascending order, the candidates among the sorted `keys` at positions from `from` on, for a
    /// block whose first and last keys are given. Calls that share `adjacent` must come in the order of their blocks.
    pub fn candidates(
        &self,
        block: [u64; 2],
        keys: &[u64],
        from: usize,
        adjacent: &mut Adjacent,
        ranges: &mut Vec<Range<usize>>,
    ) {
        let Some((last, cell_axes)) = self.axes().split_last() else { return ranges.push(from..keys.len()) };
        let cell = block[0] >> self.cell_shift();
        if adjacent.cell.replace(cell) != Some(cell) {
            adjacent.runs.clear();
            descend(cell_axes, block[0], keys, from..keys.len(), 0, &mut adjacent.runs);
        }
        let (low, high) = (*last.around(block[0]).start(), *last.around(block[1]).end() + 1);
        for (prefix, run) in &mut adjacent.runs {
            run.start = run.start.max(from).min(run.end);
            run.start += count_below(&keys[run.clone()], *prefix + u64::from(low));
            let end = run.start + count_below(&keys[run.clone()], *prefix + u64::from(high));
            match ranges.last_mut() {
                _ if end == run.start => {}
                Some(before) if before.end == run.start => before.end = end,
                _ => ranges.push(run.start..end),
            }
        }
    }
}

/// The non-empty cells beside one cell, which all its blocks share: the first key that each could have, and those
/// of its positions that later blocks may still reach.
#[derive(Default)]
pub struct Adjacent {
    cell: Option<u64>,
    runs: Vec<(u64, Range<usize>)>,
}

/// Narrows `within`, whose keys are at least `prefix`, one axis at a time, so empty regions are never visited.
fn descend(
    axes: &[Axis],
    own: u64,
    keys: &[u64],
    mut within: Range<usize>,
    prefix: u64,
    runs: &mut Vec<(u64, Range<usize>)>,
) {
    let Some((axis, rest)) = axes.split_first() else { return runs.push((prefix, within)) };
    let key = |step: u32| prefix + (u64::from(step) << axis.shift);
    within.start += count_below(&keys[within.clone()], key(*axis.around(own).start()));
    for step in axis.around(own) {
        let end = within.start + count_below(&keys[within.clone()], key(step + 1));
        if end > within.start {
            descend(rest, own, keys, within.start..end, key(step), runs);
        }
        within.start = end;
    }
}

/// The answer is mostly near the start, where the keys are in cache already, so gallop from there.
fn count_below(keys: &[u64], limit: u64) -> usize {
    let (mut known, mut stride) = (0, 16);
    while keys.get(known + stride).is_some_and(|&key| key < limit) {
        known += stride;
        stride *= 4;
    }
    known + keys[known..keys.len().min(known + stride)].partition_point(|&key| key < limit)
}
