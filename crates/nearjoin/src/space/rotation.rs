//! The rotation onto principal axes, after which a few columns hold most of a distance. `docs/exactness.md` derives its bound, and
//! `rotate.cu` has the twin of [`Rotation::apply`].
//!
//! A rotated row is its *head*, along some axes, and one more column with the length of its *tail*, which is the rest. Two
//! such rows are no further apart than the input rows are. That holds for any axes that lengthen no vector, so poor ones
//! cost time and never a pair.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::frame::{Frame, Spread, quantile};
use super::matrices::{Matrix, dot, orthonormalize};
use super::problem::Problem;
use crate::data::Table;

/// The rounding of wider rows would outweigh that of the filter.
pub const MOST_ROTATED_COLUMNS: usize = 4096;
/// Rounds of orthogonal iteration. A third would add a hundredth to the variance in the head.
const ROUNDS: usize = 2;
/// The sampled rows in one parallel task, and those that show the spread of rotated rows.
const BLOCK: usize = 128;

/// Roughly the principal axes of the right rows, the strongest first.
pub struct Axes {
    /// Each is a row of input columns.
    values: Vec<f32>,
    columns: usize,
    /// Some of the rows that they come from, centred.
    sample: Vec<f32>,
}

#[derive(Debug)]
pub struct Rotation {
    /// Row by row, for input columns in their own order.
    pub axes: Vec<f32>,
    pub limits: Limits,
    /// Of rotated rows, in input units.
    pub spread: Spread,
}

/// In working units. `Limits` in `rotate.cu`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Limits {
    /// A longer row is first drawn in to this length, since its error grows with it.
    longest: f64,
    /// The error of a head, as a share of its row's length.
    error: f64,
    /// What is subtracted from the length of a tail.
    tail: f64,
}

/// Some rows after a rotation, in working units.
pub struct Rotated {
    /// Row by row.
    pub values: Vec<f32>,
    /// How far each may be from its true place.
    pub errors: Vec<f64>,
}

impl Axes {
    /// So many of them, from so many sampled rows.
    pub fn sample(problem: &Problem<'_>, count: usize, rows: usize) -> Self {
        let (right, columns, longest) = (problem.right.readable(), problem.columns(), longest(problem.frame));
        let mut rows = right.usable.sample(rows, 16);
        fastrand::Rng::with_seed(17).shuffle(&mut rows);
        let block = |rows: &[u32]| {
            let mut values = problem.frame.centred(right, rows);
            for row in values.chunks_mut(columns) {
                let factor = (longest / dot(row, row).sqrt()).min(1.0) as f32;
                row.iter_mut().for_each(|value| *value *= factor);
            }
            values
        };
        let blocks: Vec<_> = rows.par_chunks(BLOCK).map(block).collect();
        let mut values: Vec<f32> = blocks.iter().flatten().copied().take(count * columns).collect();
        values.resize(count * columns, 0.0);
        for _ in 0..ROUNDS {
            let add = |mut sum: Vec<f32>, block: &Vec<f32>| {
                let (block, axes) = (Matrix::new(block, columns), Matrix::new(&values, columns));
                let shares = block.times(axes.transposed());
                Matrix::new(&shares, count).transposed().add_times(block, 1.0, &mut sum);
                sum
            };
            let sum = |mut all: Vec<f32>, one: Vec<f32>| {
                all.iter_mut().zip(one).for_each(|(all, one)| *all += one);
                all
            };
            let sums = blocks
                .par_iter()
                .with_min_len(blocks.len() / rayon::current_num_threads())
                .fold(|| vec![0.0; count * columns], add)
                .reduce_with(sum);
            values = sums.unwrap_or(values);
            orthonormalize(&mut values, columns);
        }
        // One pass leaves weak axes askew.
        orthonormalize(&mut values, columns);
        let sample = problem.frame.centred(right, &right.usable.sample(BLOCK, 18));
        Self { values, columns, sample }
    }

    /// The heads of centred rows along all of them.
    pub fn heads(&self, centred: &[f32]) -> Vec<f32> {
        Matrix::new(centred, self.columns).times(Matrix::new(&self.values, self.columns).transposed())
    }

    /// The rotation that gives rows of so many columns, the tail's included. If `mixed`, its head is turned once more, so that all
    /// columns vary alike and one step suits them all.
    pub fn rotation(&self, width: usize, mixed: bool, frame: &Frame) -> Rotation {
        let (count, columns) = (width - 1, self.columns);
        let mut axes = self.values[..count * columns].to_vec();
        for _ in (0..=count.next_power_of_two().ilog2()).filter(|_| mixed) {
            axes = mix(&axes, columns);
        }
        // The last part covers rounding the axes again, and the arithmetic of their norm.
        let factor = 1.0 / (largest_stretch(&axes, columns).max(1.0) * (1.0 + 1e-5));
        axes.iter_mut().for_each(|value| *value = (f64::from(*value) * factor) as f32);
        let error = (columns + 8) as f64 * ROUNDING * (count as f64).sqrt();
        let limits = Limits { longest: longest(frame), error, tail: 0.0 };
        let mut rotation = Rotation { axes, limits, spread: Spread::default() };

        let mut values = rotation.rotate(&self.sample, columns).values;
        let mut tails: Vec<f64> = values.chunks(width).map(|row| row[count].into()).collect();
        rotation.limits.tail = quantile(&mut tails, 0.5);
        values.chunks_mut(width).for_each(|row| row[count] -= rotation.limits.tail as f32);
        let of_rows = |measure: &dyn Fn(&[f32]) -> f64, above: f64| {
            quantile(&mut Vec::from_iter(values.chunks(width).map(measure)), above) / frame.scale
        };
        let peak = |row: &[f32]| row[..count].iter().fold(0.0f32, |peak, value| peak.max(value.abs())).into();
        let length = |row: &[f32]| dot(row, row).sqrt();
        rotation.spread = Spread {
            typical: of_rows(&length, 0.5),
            long: of_rows(&length, 1.0 / 64.0),
            peak: of_rows(&peak, Spread::CLAMPED_ROWS),
        };
        rotation
    }
}

/// `f32`'s relative error, with a margin for what it compounds to.
const ROUNDING: f64 = 1.01 / (1 << 24) as f64;

fn longest(frame: &Frame) -> f64 {
    (4.0 * frame.long * frame.scale).clamp(1.0, 1e6)
}

/// Replaces each row of the first half and its like in the second by their sum and their difference, side by side.
fn mix(rows: &[f32], columns: usize) -> Vec<f32> {
    let half = rows.len() / columns / 2 * columns;
    let mut mixed = rows[2 * half..].to_vec();
    for (a, b) in rows[..half].chunks(columns).zip(rows[half..].chunks(columns)) {
        for sign in [1.0, -1.0] {
            mixed.extend(a.iter().zip(b).map(|(a, b)| (a + sign * b) * std::f32::consts::FRAC_1_SQRT_2));
        }
    }
    mixed
}

/// No vector gets longer by more than this factor, by Gershgorin's theorem on the rows' dot products.
fn largest_stretch(rows: &[f32], columns: usize) -> f64 {
    let (wide, count) = (Vec::from_iter(rows.iter().map(|&value| f64::from(value))), rows.len() / columns);
    let largest = |own: &[f64]| {
        let dots = Matrix::new(own, columns).times(Matrix::new(&wide, columns).transposed());
        dots.chunks(count).map(|dots| dots.iter().map(|dot| dot.abs()).sum()).fold(0.0, f64::max)
    };
    wide.par_chunks(64 * columns).map(largest).reduce(|| 0.0, f64::max).sqrt()
}

impl Rotation {
    pub fn apply(&self, table: &Table<'_>, frame: &Frame, rows: &[u32]) -> Rotated {
        self.rotate(&frame.centred(table, rows), table.columns)
    }

    fn rotate(&self, centred: &[f32], columns: usize) -> Rotated {
        let (count, Limits { longest, error, tail: centre }) = (self.axes.len() / columns, self.limits);
        let heads = Matrix::new(centred, columns).times(Matrix::new(&self.axes, columns).transposed());
        let (mut values, mut errors) = (Vec::with_capacity(2 * heads.len()), Vec::new());
        for (row, head) in centred.chunks(columns).zip(heads.chunks(count)) {
            let (square, head_square) = (dot(row, row), dot(head, head));
            let (length, tail) = (square.sqrt(), (square - head_square).max(0.0).sqrt());
            let factor = (longest / length).min(1.0);
            values.extend(head.iter().map(|&value| (f64::from(value) * factor) as f32));
            values.push((tail * factor - centre) as f32);
            // The last part covers underflow.
            let in_head = error * length + 1e-30;
            let in_square = in_head * (2.0 * head_square.sqrt() + in_head) + 1e-12 * square;
            let in_tail = in_square / tail.max(in_square.sqrt());
            errors
                .push(factor * (in_head.hypot(in_tail) + 4.0 * ROUNDING * length) + 2.0 * ROUNDING * centre);
        }
        Rotated { values, errors }
    }
}
