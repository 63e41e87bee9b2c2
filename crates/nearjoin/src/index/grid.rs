//! The grid of GPU-Join. `grid.cuh` is its twin on the card.
//!
//! Each axis cuts one column into steps, and a row's key is its step on each axis, packed. Sorting by key makes
//! every non-empty cell one run of positions, and empty cells take no space. Steps are eps wide, except that the
//! last axis is finer under SORTIDU, which sorts each cell on that column. With no axes it is the `scan` index:
//! every right row is a candidate.
//!
//! Keys come from the input values, not from the working copy. The step function never falls, and rows within
//! eps are at most `window` steps apart, also where values beyond the ends are clamped or steps were widened to
//! fit the key. So a poor sample costs time and never a pair.
//!
//! On a periodic axis a whole number of steps fills the box, and the last is beside the first.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::data::Table;
use crate::space::FrameColumn;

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
    /// The bits that it has there, and the last step.
    mask: u32,
    last: u32,
    window: u32,
    wraps: u32,
}

impl Axis {
    #[inline]
    pub fn step(&self, value: f64) -> u32 {
        (((value - self.low) * self.steps_per_unit) as u32).min(self.last)
    }

    /// The nearest value at which a step begins.
    pub fn edge_near(&self, value: f64) -> f64 {
        self.low + ((value - self.low) * self.steps_per_unit).round() / self.steps_per_unit
    }

    /// The steps in reach of those from one key's to another's, as two ascending runs. The second is mostly empty.
    #[inline]
    fn around(&self, keys: [u64; 2]) -> [Range<u32>; 2] {
        let ([first, last], steps) = (keys.map(|key| (key >> self.shift) as u32 & self.mask), self.last + 1);
        let (low, high) = (first.saturating_sub(self.window), last + self.window + 1);
        match self.wraps != 0 {
            true if last - first + 2 * self.window >= self.last => [0..steps, 0..0],
            true if first < self.window => [0..high, steps + first - self.window..steps],
            true if high > steps => [0..high - steps, low..steps],
            _ => [low..high.min(steps), 0..0],
        }
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Grid {
    axes: [Axis; MOST_CELL_AXES + 1],
    count: u32,
    /// The length of a key, without its group.
    pub bits: u32,
}

impl Grid {
    /// Cells on the first `cell_axes` columns, sorted on the next if asked and if there is one. Above them, a key
    /// has room for the `group_bits` of its row's group.
    pub fn new(columns: &[FrameColumn], reach: f64, cell_axes: usize, sorted: bool, group_bits: u32) -> Self {
        let columns = &columns[..(cell_axes + usize::from(sorted)).min(columns.len())];
        let side = reach * MARGIN;
        let fineness = |axis| if axis < cell_axes { 1.0 } else { SORTED_STEPS };
        let wraps = |axis: usize| columns[axis].period.is_finite();
        let span = |axis: usize| {
            if wraps(axis) { columns[axis].period } else { columns[axis].high - columns[axis].low }
        };
        let wanted = |axis| (span(axis) / side * fineness(axis) + 1.0).log2().ceil().clamp(1.0, 31.0) as u32;
        let mut bits: Vec<u32> = (0..columns.len()).map(wanted).collect();
        while bits.iter().sum::<u32>() > 63 - group_bits {
            bits.iter_mut().max().into_iter().for_each(|most| *most -= 1);
        }
        let mut grid = Self { count: columns.len() as u32, ..Self::zeroed() };
        for (axis, column) in columns.iter().enumerate().rev() {
            let mut steps = f64::from(1u32 << bits[axis]);
            let mut steps_per_unit = (fineness(axis) / side).min(steps / span(axis));
            if wraps(axis) {
                steps = (steps_per_unit * span(axis)).floor().clamp(1.0, steps);
                steps_per_unit = steps / span(axis);
            }
            grid.axes[axis] = Axis {
                low: if wraps(axis) { 0.0 } else { column.low },
                steps_per_unit,
                column: column.source as u32,
                shift: grid.bits,
                mask: (1 << bits[axis]) - 1,
                last: steps as u32 - 1,
                wraps: wraps(axis).into(),
                window: ((side * steps_per_unit).ceil() as u32).clamp(1, fineness(axis) as u32),
            };
            grid.bits += bits[axis];
        }
        grid
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes[..self.count as usize]
    }

    /// Adds each row's cell to its key.
    pub fn add_keys(&self, table: &Table<'_>, rows: &[u32], keys: &mut [u64]) {
        let mut values = [0.0; 64];
        for (rows, keys) in rows.chunks(values.len()).zip(keys.chunks_mut(values.len())) {
            for axis in self.axes() {
                table.column(rows, axis.column as usize, &mut values);
                keys.iter_mut()
                    .zip(&values)
                    .for_each(|(key, &value)| *key += u64::from(axis.step(value)) << axis.shift);
            }
        }
    }

    /// The rows of one block must agree in their keys above this bit: on all axes but the last.
    pub fn cell_shift(&self) -> u32 {
        self.axes().last().map_or(0, |axis| axis.mask.count_ones())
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
        let (last, cell_axes) = self.axes().split_last().expect("a scan has no cells");
        let cell = block[0] >> self.cell_shift();
        if adjacent.cell.replace(cell) != Some(cell) {
            adjacent.runs.clear();
            let group = block[0] >> self.bits << self.bits;
            descend(cell_axes, block[0], keys, from..keys.len(), group, &mut adjacent.runs);
        }
        let reach = last.around(block);
        for Run { prefix, positions, reached } in &mut adjacent.runs {
            let first = positions.start.max(from).min(positions.end);
            for steps in reach.iter().take_while(|steps| !steps.is_empty()) {
                let [low, high] = [steps.start, steps.end].map(|step| *prefix + u64::from(step));
                // Only a block at a periodic wall looks back.
                let start = if *reached > first && (last.wraps == 0 || keys[*reached - 1] < low) {
                    *reached
                } else {
                    first
                };
                *reached = start + count_below(&keys[start..positions.end], low);
                let end = *reached + count_below(&keys[*reached..positions.end], high);
                match ranges.last_mut() {
                    _ if end == *reached => {}
                    Some(before) if before.end == *reached => before.end = end,
                    _ => ranges.push(*reached..end),
                }
            }
        }
    }
}

/// A cell: the first key that it could have, its positions, and where the last block's candidates began among them.
struct Run {
    prefix: u64,
    positions: Range<usize>,
    reached: usize,
}

/// The non-empty cells beside one cell, which all its blocks share.
#[derive(Default)]
pub struct Adjacent {
    cell: Option<u64>,
    runs: Vec<Run>,
}

/// Narrows `within`, whose keys are at least `prefix`, one axis at a time, so empty regions are never visited.
fn descend(
    axes: &[Axis],
    own: u64,
    keys: &[u64],
    mut within: Range<usize>,
    prefix: u64,
    runs: &mut Vec<Run>,
) {
    let Some((axis, rest)) = axes.split_first() else {
        return runs.push(Run { prefix, reached: within.start, positions: within });
    };
    let key = |step: u32| prefix + (u64::from(step) << axis.shift);
    for steps in axis.around([own; 2]).into_iter().take_while(|steps| !steps.is_empty()) {
        within.start += count_below(&keys[within.clone()], key(steps.start));
        for step in steps {
            let end = within.start + count_below(&keys[within.clone()], key(step + 1));
            if end > within.start {
                descend(rest, own, keys, within.start..end, key(step), runs);
            }
            within.start = end;
        }
    }
}

/// The answer is mostly near the start, where the keys are in cache already, so gallop from there.
pub fn count_below(keys: &[u64], limit: u64) -> usize {
    let (mut known, mut stride) = (0, 16);
    while keys.get(known + stride).is_some_and(|&key| key < limit) {
        known += stride;
        stride *= 4;
    }
    known + keys[known..keys.len().min(known + stride)].partition_point(|&key| key < limit)
}
