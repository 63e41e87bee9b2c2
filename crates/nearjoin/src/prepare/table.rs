//! One side of a join, validated.

use std::borrow::Cow;

use rayon::prelude::*;

use super::stored::{CHUNK, Fault, OnCard, Stored, owned, pick};
use super::{Geometry, Rows};
use crate::budget::Hold;
use crate::context::Context;
use crate::{Error, Flaw, Metric, Points, Result, Side, host};

/// The square of a difference of two such values, times the most columns, is still finite.
const LARGEST: f64 = 1e150;
/// Values that are checked between two looks at the monitor, and that many if they have to be converted first.
const CHECKED: usize = 1 << 27;
const CHECKED_RAW: usize = 1 << 20;

pub struct Table<'a> {
    pub values: Stored<'a>,
    pub rows: usize,
    pub columns: usize,
    /// The rows that take part.
    pub usable: Rows,
    /// Under cosine, the length that each row is divided by. Otherwise empty.
    pub lengths: Cow<'a, [f64]>,
    _hold: Option<Hold>,
}

impl<'a> Table<'a> {
    /// Input that needs converting stays raw if its copy would take much of the budget.
    pub fn new(
        points: Points<'a>,
        side: Side,
        (geometry, skip): (&Geometry, bool),
        context: Context<'_>,
    ) -> Result<Self> {
        let (rows, columns, budget) = (points.rows(), points.columns(), context.budget);
        let at = |first: usize| {
            move |(row, column, flaw)| Error::InvalidValue { side, row: first + row, column, flaw }
        };
        let (mut values, cosine) = (Stored::new(points).map_err(at(0))?, geometry.metric == Metric::Cosine);
        if let Stored::OnCard(_) = values {
            return Ok(Self::valid(values, Vec::new(), [rows, columns]));
        }
        let mut held = 8 * rows as u64 * u64::from(cosine);
        budget.require(held, &format!("the lengths of the {side} rows"))?;
        // Returns the bytes of the copy, if it makes one.
        let convert = |values: Stored<'a>, columns: usize, held: u64| {
            let copy = (rows * columns) as u64 * if values.is_wide() { 8 } else { 4 };
            if values.is_raw() && held + copy <= budget.reservable() / 3 {
                (values.converted(&|| context.progress.cancelled()), copy)
            } else {
                (values, 0)
            }
        };
        let (on_sphere, mut copy) = (geometry.metric == Metric::Haversine, 0);
        if !on_sphere {
            (values, copy) = convert(values, columns, held);
        }
        let step = (if values.is_raw() { CHECKED_RAW } else { CHECKED } / columns).max(1);
        let (mut lengths, mut listed, mut inside) =
            (host::zeros(if cosine { rows } else { 0 }), None::<Vec<u32>>, true);
        for first in (0..rows).step_by(step) {
            context.progress.check()?;
            let span = first as u32..rows.min(first + step) as u32;
            let lengths = lengths.get_mut(first..span.end as usize).unwrap_or_default();
            let (usable, within) = match &values.part(&Rows::Span(span.clone()), columns) {
                Stored::F32(values) => (
                    usable(values, (columns, on_sphere), lengths, skip, f32::is_finite),
                    in_box(values, &geometry.periods),
                ),
                Stored::F64(values) => (
                    usable(values, (columns, on_sphere), lengths, skip, |value| value.abs() <= LARGEST),
                    in_box(values, &geometry.periods),
                ),
                _ => unreachable!("a part is converted"),
            };
            let usable = usable.map_err(at(first))?;
            if usable.len() < span.len() && listed.is_none() {
                held += 4 * rows as u64;
                budget.require(held, &format!("the list of valid {side} rows"))?;
                listed = Some((0..span.start).collect());
            }
            listed.iter_mut().for_each(|listed| listed.extend(usable.iter().map(|row| span.start + row)));
            inside &= within;
        }
        let (usable, columns) =
            (listed.map_or(Rows::Span(0..rows as u32), Rows::List), columns + usize::from(on_sphere));
        if on_sphere || !inside {
            drop(values);
            (values, copy) = convert(Stored::Unplaced(points, geometry.clone()), columns, held);
        }
        context.progress.check()?;
        Ok(Self {
            values,
            rows,
            columns,
            usable,
            lengths: lengths.into(),
            _hold: Some(budget.hold(held + copy)),
        })
    }

    /// Rows that need no checking or converting.
    pub fn valid(values: Stored<'a>, lengths: Vec<f64>, [rows, columns]: [usize; 2]) -> Self {
        Self {
            values,
            rows,
            columns,
            usable: Rows::Span(0..rows as u32),
            lengths: lengths.into(),
            _hold: None,
        }
    }

    pub fn on_card(&self) -> Option<&'a OnCard> {
        if let Stored::OnCard(rows) = self.values { Some(rows) } else { None }
    }

    /// The rows that the host can take a sample from.
    pub fn readable(&self) -> &Table<'a> {
        self.on_card().map_or(self, |rows| &rows.sample)
    }

    /// The same table with no borrowed values.
    pub fn into_owned(self) -> Table<'static> {
        Table { values: self.values.into_owned(), lengths: owned(self.lengths), ..self }
    }

    /// A view in which only these rows take part.
    pub fn only(&self, usable: Rows) -> Table<'_> {
        Table {
            values: self.values.view(),
            usable,
            lengths: Cow::Borrowed(&self.lengths),
            _hold: None,
            ..*self
        }
    }

    /// Some rows as a table of their own, numbered afresh. It is never raw.
    pub fn part(&self, rows: &Rows) -> Table<'_> {
        let lengths = if self.lengths.is_empty() { Cow::default() } else { pick(&self.lengths, rows, 1) };
        let (values, usable) = (self.values.part(rows, self.columns), Rows::Span(0..rows.len() as u32));
        Table { values, rows: rows.len(), columns: self.columns, usable, lengths, _hold: None }
    }

    /// The same for rows in any order.
    pub fn in_order(&self, rows: &[u32]) -> Table<'_> {
        // Picking rows does not rely on their order.
        self.part(&as_span(rows).map_or_else(|| Rows::List(rows.to_vec()), Rows::Span))
    }

    /// The memory that such a table takes.
    pub fn copy_bytes(&self, rows: &[u32]) -> u64 {
        if self.values.is_raw() || as_span(rows).is_none() {
            (rows.len() * self.row_size()) as u64
        } else {
            0
        }
    }

    /// Whether the two are views of one table.
    pub fn shares_values(&self, other: &Table<'_>) -> bool {
        std::ptr::eq(self.readable().values.bytes(), other.readable().values.bytes())
            && self.rows == other.rows
    }

    /// Whether `f32` holds the values that the metric's norm sees.
    pub fn is_single(&self) -> bool {
        !self.values.is_wide() && self.readable().lengths.is_empty()
    }

    pub fn skipped(&self) -> usize {
        self.rows - self.usable.len()
    }

    /// A value as the metric's norm sees it.
    #[inline(always)]
    pub fn value(&self, row: u32, column: usize) -> f64 {
        let stored = self.values.get(row as usize, column, self.columns);
        if self.lengths.is_empty() { stored } else { stored / self.lengths[row as usize] }
    }

    /// The same for some rows, into the head of `target`.
    #[inline(always)]
    pub fn column(&self, rows: &[u32], column: usize, target: &mut [f64]) {
        let (slots, at) = (target.iter_mut().zip(rows), |row: u32| row as usize * self.columns + column);
        match &self.values {
            Stored::F32(values) if self.lengths.is_empty() => {
                slots.for_each(|(slot, &row)| *slot = values[at(row)].into())
            }
            Stored::F64(values) if self.lengths.is_empty() => {
                slots.for_each(|(slot, &row)| *slot = values[at(row)])
            }
            _ => slots.for_each(|(slot, &row)| *slot = self.value(row, column)),
        }
    }

    #[inline]
    pub fn prefetch(&self, row: u32) {
        let at = row as usize * self.columns;
        match &self.values {
            Stored::F32(values) => host::prefetch(&values[at]),
            Stored::F64(values) => host::prefetch(&values[at]),
            _ => {}
        }
    }

    /// The bytes of one converted row, with its length.
    pub fn row_size(&self) -> usize {
        self.columns * if self.values.is_wide() { 8 } else { 4 }
            + if self.readable().lengths.is_empty() { 0 } else { 8 }
    }

    /// The same for all rows.
    pub fn size(&self) -> u64 {
        self.rows as u64 * self.row_size() as u64
    }

    pub fn row_bytes(&self, row: u32) -> Cow<'_, [u8]> {
        if self.values.is_raw() {
            return (0..self.columns)
                .flat_map(|column| self.values.get(row as usize, column, 0).to_ne_bytes())
                .collect();
        }
        let width = self.values.bytes().len() / self.rows;
        self.values.bytes()[row as usize * width..][..width].into()
    }
}

fn as_span(rows: &[u32]) -> Option<std::ops::Range<u32>> {
    let first = *rows.first()?;
    Some(first..first + rows.len() as u32).filter(|span| rows.iter().copied().eq(span.clone()))
}

/// Whether no value needs wrapping.
fn in_box<T: Copy + Sync + Into<f64>>(values: &[T], periods: &[f64]) -> bool {
    let inside = |(&value, &period): (&T, &f64)| period.is_infinite() | (0.0..period).contains(&value.into());
    periods.is_empty()
        || values
            .par_chunks(periods.len())
            .with_min_len(CHUNK / 16)
            .all(|row| row.iter().zip(periods).all(inside))
}

/// Each row's length. The sums must run in column order, so several rows go side by side.
fn measure<T: Copy + Sync + Into<f64>>(values: &[T], columns: usize, lengths: &mut [f64]) {
    const ROWS: usize = 8;
    lengths.par_chunks_mut(ROWS).zip(values.par_chunks(ROWS * columns)).for_each(|(lengths, values)| {
        let rows: [&[T]; ROWS] =
            std::array::from_fn(|row| &values[row.min(lengths.len() - 1) * columns..][..columns]);
        let mut sums = [0.0f64; ROWS];
        for column in 0..columns {
            sums.iter_mut().zip(rows).for_each(|(sum, row)| *sum += row[column].into() * row[column].into());
        }
        lengths.iter_mut().zip(sums).for_each(|(length, sum)| *length = sum.sqrt());
    });
}

/// The rows whose values are all `sound` and whose length, if any, is not 0, or the first fault that cannot be skipped.
/// It fills `lengths`, unless that is empty.
fn usable<T: Copy + Sync + Into<f64>>(
    values: &[T],
    (columns, on_sphere): (usize, bool),
    lengths: &mut [f64],
    skip_invalid: bool,
    sound: impl Fn(T) -> bool + Sync,
) -> Result<Rows, Fault> {
    measure(values, columns, lengths);
    let rows = 0..(values.len() / columns) as u32;
    // Without a branch for each value, this loop is vectorised.
    let all_sound =
        || values.par_chunks(CHUNK).all(|chunk| chunk.iter().fold(true, |all, &value| all & sound(value)));
    // An ordinary length vouches for its row, which saves a second pass.
    if if lengths.is_empty() {
        all_sound()
            && (!on_sphere
                || values
                    .par_chunks(CHUNK)
                    .all(|chunk| chunk.iter().step_by(2).all(|&value| value.into().abs() <= 90.0)))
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
            .chain(
                Some(values[row as usize * columns].into())
                    .filter(|value| on_sphere && value.abs() > 90.0)
                    .map(|value| (row as usize, 0, Flaw::Latitude(value))),
            )
    };
    let skipped = |row| skip_invalid && faults(row).any(|fault| fault.2.can_skip());
    match rows.clone().into_par_iter().find_map_first(|row| faults(row).next().filter(|_| !skipped(row))) {
        Some(fault) => Err(fault),
        None => Ok(Rows::List(rows.into_par_iter().filter(|&row| !skipped(row)).collect())),
    }
}
