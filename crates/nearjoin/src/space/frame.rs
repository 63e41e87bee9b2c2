//! The frame of the working copy: the order of its columns, its centre and its scale.
//!
//! It comes from a sample, and any frame gives the same answer. Outliers are trimmed, so that one wild value
//! does not make the rest of the data look like a point.

use rayon::prelude::*;

use super::geometry::Geometry;
use crate::data::Table;
use crate::runtime::host;

/// Working values are clamped to this size, so that no sum of squares overflows `f32`.
pub const CLAMP: f32 = (1u64 << 50) as f32;

/// Some rows of a table, column by column.
pub struct Sample {
    pub rows: Vec<u32>,
    values: Vec<f64>,
    columns: usize,
}

impl Sample {
    /// Up to `rows` rows; fewer if they are very wide.
    pub fn of(table: &Table<'_>, rows: usize, seed: u64) -> Self {
        let table = table.readable();
        let chosen = table.usable.sample(rows.min((1 << 19) / table.columns), seed);
        const COLUMNS: usize = 16;
        let values = host::in_chunks(
            chosen.len() * table.columns,
            chosen.len() * COLUMNS,
            || false,
            |chunk, values| {
                for (place, &row) in chosen.iter().enumerate() {
                    chosen.get(place + 16).into_iter().for_each(|&ahead| table.prefetch(ahead));
                    for (column, value) in values[place..].iter_mut().step_by(chosen.len()).enumerate() {
                        *value = table.value(row, chunk * COLUMNS + column);
                    }
                }
            },
        );
        Self { rows: chosen, values, columns: table.columns }
    }

    pub fn column(&self, column: usize) -> &[f64] {
        &self.values[column * self.rows.len()..][..self.rows.len()]
    }
}

/// One column of the working copy.
#[derive(Clone, Copy, Debug)]
pub struct FrameColumn {
    /// The input column that it holds.
    pub source: usize,
    /// What is subtracted from the input.
    pub centre: f64,
    pub median: f64,
    /// Nearly all input values lie between this and `high`.
    pub low: f64,
    pub high: f64,
    /// The box's side, or infinity.
    pub period: f64,
    variance: f64,
}

pub struct Frame {
    pub columns: Vec<FrameColumn>,
    /// A power of two that brings the data's spread near 1.
    pub scale: f64,
    /// Whether working values hold `f32` input without rounding, because the frame has no centre.
    pub exact: bool,
    /// Hardly a row is further than this from the medians.
    pub long: f64,
    /// The length of the box's periodic sides under the norm, in working units.
    pub walls: f64,
}

impl Frame {
    pub fn new(sample: &Sample, geometry: &Geometry, exact: bool, reorder: bool) -> Self {
        let describe = |source| FrameColumn {
            period: geometry.period(source),
            ..FrameColumn::new(source, sample.column(source), exact)
        };
        let mut columns: Vec<_> = (0..sample.columns).into_par_iter().with_min_len(4).map(describe).collect();
        if reorder {
            columns.sort_by(|a, b| b.variance.total_cmp(&a.variance));
        }
        // No periodic value may be clamped.
        let spread = columns
            .iter()
            .map(|column| if column.period.is_finite() { column.period } else { column.high - column.low })
            .fold(0.0, f64::max);
        let exponent = if spread > 0.0 { spread.log2().clamp(-500.0, 500.0) as i32 } else { 0 };
        let mut squares = vec![0.0; sample.rows.len()];
        for FrameColumn { source, median, .. } in &columns {
            squares
                .iter_mut()
                .zip(sample.column(*source))
                .for_each(|(square, value)| *square += (value - median).powi(2));
        }
        let long = squares.len().checked_sub(1 + squares.len() / 256);
        let long = long.map_or(0.0, |place| squares.select_nth_unstable_by(place, f64::total_cmp).1.sqrt());
        let (scale, norm) = (f64::from_bits(((1023 - exponent) as u64) << 52), geometry.norm);
        let sides = geometry.periods.iter().filter(|side| side.is_finite());
        let walls = norm.distance(sides.fold(0.0, |total, side| norm.add(total, side * scale)));
        Self { columns, scale, exact, long, walls }
    }

    /// How far a typical row is from the medians, in the leading `columns`.
    pub fn typical_length(&self, columns: usize) -> f64 {
        self.columns[..columns].iter().map(|column| column.variance).sum::<f64>().sqrt()
    }

    /// The working copy's periods, or nothing if it has none.
    pub fn periods(&self) -> Vec<f32> {
        let periodic = self.columns.iter().any(|column| column.period.is_finite());
        self.columns.iter().filter(|_| periodic).map(|column| (column.period * self.scale) as f32).collect()
    }

    /// The working value of an input value.
    #[inline]
    pub fn working(&self, column: &FrameColumn, value: f64) -> f32 {
        (((value - column.centre) * self.scale) as f32).clamp(-CLAMP, CLAMP)
    }
}

impl FrameColumn {
    fn new(source: usize, values: &[f64], exact: bool) -> Self {
        if values.is_empty() {
            return Self {
                source,
                centre: 0.0,
                median: 0.0,
                low: 0.0,
                high: 0.0,
                period: f64::INFINITY,
                variance: 0.0,
            };
        }
        let mut ranked = values.to_vec();
        let (trim, last) = (values.len() / 64, values.len() - 1);
        let mut rank = |place| *ranked.select_nth_unstable_by(place, f64::total_cmp).1;
        let (from, to, median) = (rank(trim), rank(last - trim), rank(last / 2));
        let (least, most) =
            values.iter().fold((from, to), |(least, most), &value| (least.min(value), most.max(value)));
        let trimmed = || values.iter().map(|value| value.clamp(from, to) - median);
        let mean = trimmed().sum::<f64>() / values.len() as f64;
        let variance = trimmed().map(|value| (value - mean).powi(2) / values.len() as f64).sum();
        let (low, high) = (least.max(from - 2.0 * (to - from)), most.min(to + 2.0 * (to - from)));
        // The rows outside the sample reach a little further.
        let margin = (high - low) * 2.0 / values.len() as f64;
        Self {
            source,
            centre: if exact { 0.0 } else { median },
            median,
            low: low - margin,
            high: high + margin,
            period: f64::INFINITY,
            variance,
        }
    }
}
