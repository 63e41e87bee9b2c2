//! From the caller's points to a table: every value checked, and converted or embedded if there is room.

use rayon::prelude::*;

use super::bits;
use super::geometry::Geometry;
use super::metrics::Limit;
use super::scoring::Scoring;
use crate::data::{CHUNK, Fault, Points, Rows, Stored, Table};
use crate::runtime::{Context, Error, Flaw, Result, Side, host};

/// The square of a difference of two such values, times the most columns, is still finite.
const LARGEST: f64 = 1e150;
/// Values that are checked between two looks at the monitor, and that many if they have to be converted first.
const CHECKED: usize = 1 << 27;
const CHECKED_RAW: usize = 1 << 20;

/// What makes the rows of one input valid.
struct Rules<'s> {
    scoring: Option<&'s dyn Scoring>,
    columns: usize,
    limit: Option<Limit>,
    skip_invalid: bool,
}

impl Geometry {
    /// Input that needs converting stays raw if its copy would take much of the budget.
    pub fn table<'a>(
        &self,
        points: Points<'a>,
        side: Side,
        skip_invalid: bool,
        context: Context<'_>,
    ) -> Result<Table<'a>> {
        if self.compares_bits() {
            return bits::table(points, side, context);
        }
        let (rows, columns, budget) = (points.rows(), points.columns(), context.budget);
        let at = |first: usize| {
            move |(row, column, flaw)| Error::InvalidValue { side, row: first + row, column, flaw }
        };
        let mut values = Stored::new(points).map_err(at(0))?;
        if let Stored::OnCard(_) = values {
            return Ok(Table::valid(values, Vec::new(), rows, columns));
        }
        let mut held = 8 * rows as u64 * u64::from(self.is_normalized);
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
        let (embedding, mut copy) = (self.space.embedding(), 0);
        if embedding.is_none() {
            (values, copy) = convert(values, columns, held);
        }
        let step = (if values.is_raw() { CHECKED_RAW } else { CHECKED } / columns).max(1);
        let rules = Rules { scoring: self.scoring(), columns, limit: self.space.limit(), skip_invalid };
        let mut lengths = host::zeros(if self.is_normalized { rows } else { 0 });
        let (mut listed, mut inside) = (None::<Vec<u32>>, true);
        for first in (0..rows).step_by(step) {
            context.progress.check()?;
            let span = first as u32..rows.min(first + step) as u32;
            let lengths = lengths.get_mut(first..span.end as usize).unwrap_or_default();
            let (usable, within) = match &values.part(&Rows::Span(span.clone()), columns) {
                Stored::F32(values) => {
                    (rules.usable(values, lengths, f32::is_finite), in_box(values, &self.periods))
                }
                Stored::F64(values) => {
                    (rules.usable(values, lengths, is_sound), in_box(values, &self.periods))
                }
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
        let embedding = embedding.or_else(|| (!inside).then(|| self.wrapping()));
        let columns = embedding.as_ref().map_or(columns, |embedding| embedding.columns(columns));
        if let Some(embedding) = embedding {
            drop(values);
            (values, copy) = convert(Stored::Unembedded(points, embedding), columns, held);
        }
        context.progress.check()?;
        let usable = listed.map_or(Rows::Span(0..rows as u32), Rows::List);
        let hold = Some(budget.hold(held + copy));
        Ok(Table { usable, _hold: hold, ..Table::valid(values, lengths, rows, columns) })
    }

    /// One row as the norm sees it, unless it is invalid.
    pub fn point(&self, row: &[f64]) -> Option<Vec<f64>> {
        let is_within = |Limit { column, most, .. }| row[column].abs() <= most;
        if !row.iter().all(|&value| is_sound(value)) || !self.space.limit().is_none_or(is_within) {
            return None;
        }
        if let Some(embedding) =
            self.space.embedding().or_else(|| self.is_periodic().then(|| self.wrapping()))
        {
            let mut point = vec![0.0; embedding.columns(row.len())];
            embedding.point(&|column| row[column], &mut point);
            return Some(point);
        }
        let length = if self.is_normalized {
            row.iter().fold(0.0, |sum, value| sum + value * value).sqrt()
        } else {
            1.0
        };
        (length > 0.0).then(|| row.iter().map(|value| value / length).collect())
    }
}

fn is_sound(value: f64) -> bool {
    value.abs() <= LARGEST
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
            // The hardware does not foresee so many short runs.
            host::prefetch(values.as_ptr().wrapping_add(ROWS * (columns + column)));
            sums.iter_mut().zip(rows).for_each(|(sum, row)| *sum += row[column].into() * row[column].into());
        }
        lengths.iter_mut().zip(sums).for_each(|(length, sum)| *length = sum.sqrt());
    });
}

impl Rules<'_> {
    /// The rows whose values are all `sound` and whose length, if any, is not 0, or the first fault that cannot be skipped.
    /// It fills `lengths`, unless that is empty.
    fn usable<T: Copy + Sync + Into<f64>>(
        &self,
        values: &[T],
        lengths: &mut [f64],
        sound: impl Fn(T) -> bool + Sync,
    ) -> Result<Rows, Fault> {
        let Self { scoring, columns, limit, skip_invalid } = *self;
        measure(values, columns, lengths);
        if let Some(scoring) = scoring {
            for (length, row) in lengths.iter_mut().zip(values.chunks(columns)) {
                *length = scoring.length(*length, &|| row.iter().all(|&value| value.into() == 0.0));
            }
        }
        let rows = 0..(values.len() / columns) as u32;
        // An ordinary length vouches for its row. Without a branch for each value, the other loop is vectorised.
        let all_sound = match lengths.is_empty() {
            true => values
                .par_chunks(CHUNK)
                .all(|chunk| chunk.iter().fold(true, |all, &value| all & sound(value))),
            false => lengths.par_iter().with_min_len(CHUNK).all(|&length| length > 0.0 && length < LARGEST),
        };
        let all_within = |Limit { column, most, .. }| {
            let within = |chunk: &[T]| {
                chunk[column..].iter().step_by(columns).all(|&value| value.into().abs() <= most)
            };
            values.par_chunks(CHUNK.next_multiple_of(columns)).all(within)
        };
        if all_sound && limit.is_none_or(all_within) {
            return Ok(Rows::Span(rows));
        }
        let faults = |row: u32| {
            let (row, own) = (row as usize, &values[row as usize * columns..][..columns]);
            let unsound = own.iter().enumerate().filter(|&(_, &value)| !sound(value));
            let unsound = unsound.map(move |(column, &value)| match value.into() {
                value if value.is_nan() => (row, column, Flaw::NotANumber),
                value if value.is_infinite() => (row, column, Flaw::Infinite),
                value => (row, column, Flaw::TooLarge(value)),
            });
            let beyond = limit.filter(|limit| own[limit.column].into().abs() > limit.most);
            unsound
                .chain((lengths.get(row) == Some(&0.0)).then_some((row, 0, Flaw::ZeroVector)))
                .chain(beyond.map(|Limit { column, flaw, .. }| (row, column, flaw(own[column].into()))))
        };
        let skipped = |row| skip_invalid && faults(row).any(|fault| fault.2.can_skip());
        match rows.clone().into_par_iter().find_map_first(|row| faults(row).next().filter(|_| !skipped(row)))
        {
            Some(fault) => Err(fault),
            None => Ok(Rows::List(rows.into_par_iter().filter(|&row| !skipped(row)).collect())),
        }
    }
}
