//! One side of a join, validated, and stored row by row as floats that hold its values exactly.

use std::borrow::Cow;

use rayon::prelude::*;

use super::Rows;
use crate::points::Values;
use crate::{Error, Flaw, Metric, Options, Points, Result, Side, host};

/// The square of a difference of two such values, times the most columns, is still finite.
const LARGEST: f64 = 1e150;
/// Values that one parallel task handles.
const CHUNK: usize = 1 << 16;

pub enum Stored<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
}

pub struct Table<'a> {
    pub values: Stored<'a>,
    pub rows: usize,
    pub columns: usize,
    /// The rows that take part.
    pub usable: Rows,
    /// Under cosine, the length that each row is divided by. Otherwise empty.
    pub lengths: Cow<'a, [f64]>,
}

impl<'a> Table<'a> {
    pub fn new(points: Points<'a>, side: Side, options: &Options) -> Result<Self> {
        let (rows, columns) = (points.rows(), points.columns());
        let at = |(row, column, flaw)| Error::InvalidValue { side, row, column, flaw };
        let values = match points.values {
            Values::F32(values) if !points.column_major => Stored::F32(values.into()),
            Values::F64(values) if !points.column_major => Stored::F64(values.into()),
            Values::F32(values) => Stored::F32(convert(&points, values, |value| value)),
            Values::F64(values) => Stored::F64(convert(&points, values, |value| value)),
            Values::F16(values) => Stored::F32(convert(&points, values, f32::from)),
            Values::I8(values) => Stored::F32(convert(&points, values, f32::from)),
            Values::U8(values) => Stored::F32(convert(&points, values, f32::from)),
            Values::I16(values) => Stored::F32(convert(&points, values, f32::from)),
            Values::U16(values) => Stored::F32(convert(&points, values, f32::from)),
            Values::I32(values) => integers(&points, values, f64::from).map_err(at)?,
            Values::U32(values) => integers(&points, values, f64::from).map_err(at)?,
            Values::I64(values) => integers(&points, values, |value| value as f64).map_err(at)?,
            Values::U64(values) => integers(&points, values, |value| value as f64).map_err(at)?,
        };
        let lengths = match &values {
            _ if options.metric != Metric::Cosine => Vec::new(),
            Stored::F32(values) => lengths(values, columns),
            Stored::F64(values) => lengths(values, columns),
        };
        let skip = options.skip_invalid;
        let usable = match &values {
            Stored::F32(values) => usable(values, columns, &lengths, skip, f32::is_finite),
            Stored::F64(values) => usable(values, columns, &lengths, skip, |value| value.abs() <= LARGEST),
        };
        Ok(Self { values, rows, columns, usable: usable.map_err(at)?, lengths: lengths.into() })
    }

    /// The same table with no borrowed values.
    pub fn into_owned(self) -> Table<'static> {
        let values = match self.values {
            Stored::F32(values) => Stored::F32(owned(values)),
            Stored::F64(values) => Stored::F64(owned(values)),
        };
        Table { values, lengths: owned(self.lengths), ..self }
    }

    /// A view in which only these rows take part.
    pub fn only(&self, usable: Rows) -> Table<'_> {
        let values = match &self.values {
            Stored::F32(values) => Stored::F32(Cow::Borrowed(values)),
            Stored::F64(values) => Stored::F64(Cow::Borrowed(values)),
        };
        Table { values, usable, lengths: Cow::Borrowed(&self.lengths), ..*self }
    }

    /// A copy of some rows, numbered afresh.
    pub fn extract(&self, rows: &[u32]) -> Table<'static> {
        fn pick<T: Copy>(values: &[T], width: usize, rows: &[u32]) -> Cow<'static, [T]> {
            let row = |&row: &u32| values.iter().skip(row as usize * width).take(width);
            rows.iter().flat_map(row).copied().collect()
        }
        let values = match &self.values {
            Stored::F32(values) => Stored::F32(pick(values, self.columns, rows)),
            Stored::F64(values) => Stored::F64(pick(values, self.columns, rows)),
        };
        let (usable, lengths) = (Rows::Span(0..rows.len() as u32), pick(&self.lengths, 1, rows));
        Table { values, rows: rows.len(), columns: self.columns, usable, lengths }
    }

    /// Whether the two are views of one table.
    pub fn shares_values(&self, other: &Table<'_>) -> bool {
        std::ptr::eq(self.bytes(), other.bytes()) && self.rows == other.rows
    }

    /// Whether `f32` holds the values that the metric's norm sees.
    pub fn is_single(&self) -> bool {
        matches!(self.values, Stored::F32(_)) && self.lengths.is_empty()
    }

    pub fn skipped(&self) -> usize {
        self.rows - self.usable.len()
    }

    /// A value as the metric's norm sees it.
    #[inline(always)]
    pub fn value(&self, row: u32, column: usize) -> f64 {
        let at = row as usize * self.columns + column;
        let stored = match &self.values {
            Stored::F32(values) => values[at].into(),
            Stored::F64(values) => values[at],
        };
        if self.lengths.is_empty() { stored } else { stored / self.lengths[row as usize] }
    }

    #[inline]
    pub fn prefetch(&self, row: u32) {
        let at = row as usize * self.columns;
        match &self.values {
            Stored::F32(values) => host::prefetch(&values[at]),
            Stored::F64(values) => host::prefetch(&values[at]),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.values {
            Stored::F32(values) => bytemuck::cast_slice(values),
            Stored::F64(values) => bytemuck::cast_slice(values),
        }
    }

    pub fn row_bytes(&self, row: u32) -> &[u8] {
        let width = self.bytes().len() / self.rows;
        &self.bytes()[row as usize * width..][..width]
    }
}

fn owned<T: Copy + Send + Sync>(values: Cow<'_, [T]>) -> Cow<'static, [T]> {
    Cow::Owned(match values {
        Cow::Owned(values) => values,
        Cow::Borrowed(values) => {
            let mut copy = host::roomy(values.len());
            copy.par_extend(values.par_iter().with_min_len(CHUNK).copied());
            copy
        }
    })
}

/// A row, a column and what is wrong there.
type Fault = (usize, usize, Flaw);

fn convert<T: Copy + Sync, U: bytemuck::Pod + Send>(
    points: &Points<'_>,
    values: &[T],
    widen: impl Fn(T) -> U + Sync,
) -> Cow<'static, [U]> {
    let (rows, columns) = (points.rows(), points.columns());
    let chunk_rows = (CHUNK / columns).max(16);
    let mut converted = host::zeros(values.len());
    converted.par_chunks_mut(chunk_rows * columns).enumerate().for_each(|(chunk, target)| {
        let first = chunk * chunk_rows;
        if points.column_major {
            for column in 0..columns {
                let source = &values[column * rows + first..];
                target
                    .chunks_exact_mut(columns)
                    .zip(source)
                    .for_each(|(row, &value)| row[column] = widen(value));
            }
        } else {
            target.iter_mut().zip(&values[first * columns..]).for_each(|(slot, &value)| *slot = widen(value));
        }
    });
    converted.into()
}

/// Stores wide integers as `f32` if all are small, else as `f64` if that holds them all.
fn integers<T: Copy + Sync + Into<i128>>(
    points: &Points<'_>,
    values: &[T],
    widen: impl Fn(T) -> f64 + Sync,
) -> Result<Stored<'static>, Fault> {
    if values.par_chunks(CHUNK).all(|chunk| chunk.iter().all(|&value| value.into().abs() <= 1 << 24)) {
        return Ok(Stored::F32(convert(points, values, |value| widen(value) as f32)));
    }
    let (rows, columns) = (points.rows(), points.columns());
    let inexact = |value: T| value.into().abs() > 1 << 53 && widen(value) as i128 != value.into();
    let place = |at| if points.column_major { (at % rows, at / rows) } else { (at / columns, at % columns) };
    let faults = values.par_iter().enumerate().filter(|&(_, &value)| inexact(value));
    match faults.map(|(at, &value)| (place(at), value.into())).min() {
        Some(((row, column), value)) => Err((row, column, Flaw::InexactInteger(value))),
        None => Ok(Stored::F64(convert(points, values, widen))),
    }
}

/// Each row's length. The sums must run in column order, so several rows go side by side.
fn lengths<T: Copy + Sync + Into<f64>>(values: &[T], columns: usize) -> Vec<f64> {
    const ROWS: usize = 8;
    let mut lengths = host::zeros(values.len() / columns);
    lengths.par_chunks_mut(ROWS).zip(values.par_chunks(ROWS * columns)).for_each(|(lengths, values)| {
        let rows: [&[T]; ROWS] =
            std::array::from_fn(|row| &values[row.min(lengths.len() - 1) * columns..][..columns]);
        let mut sums = [0.0f64; ROWS];
        for column in 0..columns {
            sums.iter_mut().zip(rows).for_each(|(sum, row)| *sum += row[column].into() * row[column].into());
        }
        lengths.iter_mut().zip(sums).for_each(|(length, sum)| *length = sum.sqrt());
    });
    lengths
}

/// The rows whose values are all `sound` and whose length, if any, is not 0, or the first fault that cannot be skipped.
fn usable<T: Copy + Sync + Into<f64>>(
    values: &[T],
    columns: usize,
    lengths: &[f64],
    skip_invalid: bool,
    sound: impl Fn(T) -> bool + Sync,
) -> Result<Rows, Fault> {
    let rows = 0..(values.len() / columns) as u32;
    // Without a branch for each value, this loop is vectorised.
    let all_sound =
        || values.par_chunks(CHUNK).all(|chunk| chunk.iter().fold(true, |all, &value| all & sound(value)));
    // An ordinary length vouches for its row, which saves a second pass.
    if if lengths.is_empty() {
        all_sound()
    } else {
        lengths.iter().all(|&length| length > 0.0 && length < LARGEST)
    } {
        return Ok(Rows::Span(rows));
    }
    let faults = |row: u32| {
        let unsound = values[row as usize * columns..][..columns]
            .iter()
            .enumerate()
            .filter(|&(_, &value)| !sound(value));
        unsound
            .map(move |(column, &value)| match value.into() {
                value if value.is_nan() => (row as usize, column, Flaw::NotANumber),
                value if value.is_infinite() => (row as usize, column, Flaw::Infinite),
                value => (row as usize, column, Flaw::TooLarge(value)),
            })
            .chain((lengths.get(row as usize) == Some(&0.0)).then_some((row as usize, 0, Flaw::ZeroVector)))
    };
    let skipped = |row| skip_invalid && faults(row).any(|fault| fault.2.can_skip());
    match rows.clone().into_par_iter().find_map_first(|row| faults(row).next().filter(|_| !skipped(row))) {
        Some(fault) => Err(fault),
        None => Ok(Rows::List(rows.into_par_iter().filter(|&row| !skipped(row)).collect())),
    }
}
