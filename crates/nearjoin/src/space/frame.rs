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
    /// The mean square of a value's distance from the median, on the side where that is larger.
    square: f64,
}

/// How far rows lie from their centre.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spread {
    /// The length of a typical row, and one that hardly any exceeds.
    pub typical: f64,
    pub long: f64,
    /// Few rows have a larger value in any column.
    pub peak: f64,
}

impl Spread {
    /// The share of rows that do.
    pub const CLAMPED_ROWS: f64 = 1.0 / 16.0;
}

#[derive(Clone)]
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
    /// [`Spread::peak`].
    pub peak: f64,
    /// If all sampled values are signed bytes, or unsigned ones: what makes them signed.
    pub byte_centre: Option<f64>,
    /// If it was stretched: a typical right row's length, as a share of a left row's.
    pub balance: Option<f64>,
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
        let long = quantile(&mut squares(&columns, sample), 1.0 / 256.0).sqrt();
        let (scale, norm) = (f64::from_bits(((1023 - exponent) as u64) << 52), geometry.norm);
        let sides = geometry.periods.iter().filter(|side| side.is_finite());
        let walls = norm.length(sides.map(|side| side * scale));
        let peak = quantile(
            &mut over_rows(&columns, sample, |peak, value| peak.max(value.abs())),
            Spread::CLAMPED_ROWS,
        );
        let are_bytes = |centre: &f64| {
            sample.values.iter().all(|value| f64::from((value - centre) as i8) + centre == *value)
        };
        Self {
            columns,
            scale,
            exact,
            long,
            walls,
            peak,
            byte_centre: [0.0, 128.0].into_iter().find(are_bytes),
            balance: None,
        }
    }

    /// Makes room for a left side whose rows lie much further from the medians than the right rows do. Its outliers get none.
    pub fn stretch(&mut self, left: &Sample) {
        let (squares, before) = (squares(&self.columns, left), self.typical_length(self.columns.len()));
        let [usual, most] = [0.5, 1.0 / 8.0].map(|above| quantile(&mut squares.clone(), above));
        if usual <= 4.0 * before.powi(2) {
            return;
        }
        let count = squares.iter().filter(|&&square| square <= most).count() as f64;
        for column in &mut self.columns {
            let values =
                left.column(column.source).iter().zip(&squares).filter(|(_, square)| **square <= most);
            let square = values.map(|(value, _)| (value - column.median).powi(2) / count).sum();
            column.square = column.square.max(square);
        }
        self.long = self.long.max(most.sqrt());
        self.balance = Some(before / self.typical_length(self.columns.len()));
    }

    /// How far a typical row is from the medians, in the leading `columns`.
    pub fn typical_length(&self, columns: usize) -> f64 {
        self.columns[..columns].iter().map(|column| column.square).sum::<f64>().sqrt()
    }

    /// That centre, if the values are large enough to be multiplied as they are. Small ones are better scaled up.
    pub fn plain_bytes(&self) -> Option<f64> {
        self.byte_centre.filter(|_| self.peak >= 32.0)
    }

    /// That of the leading `columns`.
    pub fn spread(&self, columns: usize) -> Spread {
        Spread { typical: self.typical_length(columns), long: self.long, peak: self.peak }
    }

    /// The medians, in the input's order of columns.
    pub fn medians(&self) -> Vec<f64> {
        let mut medians = vec![0.0; self.columns.len()];
        self.columns.iter().for_each(|column| medians[column.source] = column.median);
        medians
    }

    /// Some rows less the medians, in working units, row by row and in the input's order of columns.
    pub fn centred(&self, table: &Table<'_>, rows: &[u32]) -> Vec<f32> {
        let (medians, mut values) = (self.medians(), vec![0.0; table.columns]);
        let mut centred = Vec::with_capacity(rows.len() * table.columns);
        for (place, &row) in rows.iter().enumerate() {
            rows.get(place + 2).into_iter().for_each(|&ahead| table.prefetch(ahead));
            table.row(row, &mut values);
            let working =
                |(value, median): (&f64, &f64)| (((value - median) * self.scale) as f32).clamp(-CLAMP, CLAMP);
            centred.extend(values.iter().zip(&medians).map(working));
        }
        centred
    }

    /// The box's side in each of its columns, or nothing if none is periodic.
    pub fn sides(&self) -> Vec<f64> {
        let periodic = self.columns.iter().any(|column| column.period.is_finite());
        self.columns.iter().filter(|_| periodic).map(|column| column.period).collect()
    }

    /// The same in working units.
    pub fn periods(&self) -> Vec<f32> {
        self.sides().into_iter().map(|side| (side * self.scale) as f32).collect()
    }

    /// The working value of an input value.
    #[inline]
    pub fn working(&self, column: &FrameColumn, value: f64) -> f32 {
        (((value - column.centre) * self.scale) as f32).clamp(-CLAMP, CLAMP)
    }
}

/// The square of each sampled row's distance from the medians.
fn squares(columns: &[FrameColumn], sample: &Sample) -> Vec<f64> {
    over_rows(columns, sample, |square, value| square + value * value)
}

/// Folds the values of each sampled row, less the medians.
fn over_rows(columns: &[FrameColumn], sample: &Sample, add: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let mut totals = vec![0.0; sample.rows.len()];
    for FrameColumn { source, median, .. } in columns {
        let values = totals.iter_mut().zip(sample.column(*source));
        values.for_each(|(total, value)| *total = add(*total, value - median));
    }
    totals
}

/// The value that this share of them is above, or 0 if there is none.
pub fn quantile(values: &mut [f64], above: f64) -> f64 {
    let place = values.len().checked_sub(1 + (values.len() as f64 * above) as usize);
    place.map_or(0.0, |place| *values.select_nth_unstable_by(place, f64::total_cmp).1)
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
                square: 0.0,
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
            square: variance,
        }
    }
}
