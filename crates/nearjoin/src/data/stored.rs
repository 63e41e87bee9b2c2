//! The values of one side, row by row, as floats that hold them exactly or as words of bits.

use std::borrow::Cow;
use std::sync::Arc;

use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use super::points::{Points, Values};
use super::rows::Rows;
use super::table::Table;
use crate::runtime::{Flaw, host};

/// Values that one parallel task handles.
pub const CHUNK: usize = 1 << 16;
/// So many scattered rows ahead are fetched.
pub const AHEAD: usize = 24;

/// A row, a column and what is wrong there.
pub type Fault = (usize, usize, Flaw);

/// Says whether to leave a long conversion unfinished.
pub type Interrupt<'a> = &'a (dyn Fn() -> bool + Sync);
const NEVER: Interrupt<'static> = &|| false;

pub enum Stored<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
    /// Rows of bits, with a column for each word of them.
    Bits(Cow<'a, [u32]>),
    /// Input that is still to be converted, to `f64` if `wide`. No worker reads it: they get [`part`](Self::part)s.
    Raw {
        points: Points<'a>,
        wide: bool,
    },
    /// The same for input that is still to be embedded.
    Unembedded(Points<'a>, Arc<dyn Embedding>),
    /// The same for some rows of other values, which are still to be copied in this order.
    Reordered(&'a Stored<'a>, &'a [u32]),
    /// Only that card's worker reads them. The planner reads their sample.
    OnCard(&'a OnCard),
}

/// How an input row, given as a function from column to value, becomes the point that is compared.
pub trait Embedding: Send + Sync {
    /// The columns of a point, for so many of the input.
    fn columns(&self, input: usize) -> usize {
        input
    }

    fn value(&self, input: &dyn Fn(usize) -> f64, column: usize) -> f64;

    fn point(&self, input: &dyn Fn(usize) -> f64, point: &mut [f64]) {
        point.iter_mut().enumerate().for_each(|(column, slot)| *slot = self.value(input, column));
    }
}

/// Valid rows that lie on a card.
pub struct OnCard {
    /// The addresses of what [`Table`] has on the host. There are no lengths at 0.
    pub values: u64,
    pub lengths: u64,
    /// That of their groups' numbers, if the host has none.
    pub groups: Option<u64>,
    /// A uniform sample, on the host.
    pub(crate) sample: Table<'static>,
}

const NOT_HERE: &str = "the host reads only the sample of rows that lie on a card";

/// Evaluates `$body` with the slice inside some [`Values`], and a function that widens one of them.
macro_rules! with_values {
    ($source:expr, |$values:ident, $widen:ident| $body:expr) => {
        with_values!(@each $source, $values, $widen, $body; F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    (@each $source:expr, $values:ident, $widen:ident, $body:expr; $($variant:ident $type:ty),*) => {
        match $source {
            Values::F16($values) => {
                let $widen = |value: half::f16| f64::from(value.to_f32());
                $body
            }
            $(Values::$variant($values) => {
                let $widen = |value: $type| value as f64;
                $body
            })*
            Values::OnCard(_) => unreachable!("{NOT_HERE}"),
        }
    };
}

impl<'a> Stored<'a> {
    /// Borrows the input. Wide integers are to be `f32` if all are small, and otherwise `f64` if that holds them all.
    pub fn new(points: Points<'a>) -> Result<Self, Fault> {
        let wide = match points.values {
            Values::F32(values) if !points.column_major => return Ok(Self::F32(values.into())),
            Values::F64(values) if !points.column_major => return Ok(Self::F64(values.into())),
            Values::OnCard(rows) => return Ok(Self::OnCard(rows)),
            Values::F64(_) => true,
            Values::I32(values) => needs_width(&points, values)?,
            Values::U32(values) => needs_width(&points, values)?,
            Values::I64(values) => needs_width(&points, values)?,
            Values::U64(values) => needs_width(&points, values)?,
            _ => false,
        };
        Ok(Self::Raw { points, wide })
    }

    pub fn is_raw(&self) -> bool {
        matches!(self, Self::Raw { .. } | Self::Unembedded(..) | Self::Reordered(..))
    }

    pub fn is_wide(&self) -> bool {
        match self {
            Self::OnCard(rows) => rows.sample.values.is_wide(),
            Self::Reordered(values, _) => values.is_wide(),
            _ => matches!(self, Self::F64(_) | Self::Raw { wide: true, .. } | Self::Unembedded(..)),
        }
    }

    pub fn view(&self) -> Stored<'_> {
        match self {
            Self::F32(values) => Stored::F32(Cow::Borrowed(values)),
            Self::F64(values) => Stored::F64(Cow::Borrowed(values)),
            Self::Bits(words) => Stored::Bits(Cow::Borrowed(words)),
            &Self::Raw { points, wide } => Stored::Raw { points, wide },
            Self::Unembedded(points, embedding) => Stored::Unembedded(*points, embedding.clone()),
            Self::Reordered(values, order) => Stored::Reordered(values, order),
            Self::OnCard(rows) => Stored::OnCard(rows),
        }
    }

    /// Some rows, converted. They are borrowed where they can be.
    pub fn part(&self, rows: &Rows, columns: usize) -> Stored<'_> {
        match self {
            Self::F32(values) => Stored::F32(pick(values, rows, columns)),
            Self::F64(values) => Stored::F64(pick(values, rows, columns)),
            Self::Bits(words) => Stored::Bits(pick(words, rows, columns)),
            &Self::Raw { points, wide } => convert(points, rows, wide, NEVER),
            Self::Unembedded(points, embedding) => place(points, rows, &**embedding, NEVER),
            Self::Reordered(values, order) => {
                values.part(&Rows::List(rows.iter().map(|row| order[row as usize]).collect()), columns)
            }
            Self::OnCard(_) => unreachable!("{NOT_HERE}"),
        }
    }

    /// All rows, converted, or none if it is told to `stop`.
    pub fn converted(self, stop: Interrupt<'_>) -> Self {
        match self {
            Self::Raw { points, wide } => convert(points, &Rows::Span(0..points.rows() as u32), wide, stop),
            Self::Unembedded(points, embedding) => {
                place(&points, &Rows::Span(0..points.rows() as u32), &*embedding, stop)
            }
            floats => floats,
        }
    }

    pub fn into_owned(self) -> Stored<'static> {
        match self {
            Self::F32(values) => Stored::F32(owned(values)),
            Self::F64(values) => Stored::F64(owned(values)),
            Self::Bits(words) => Stored::Bits(owned(words)),
            Self::OnCard(_) => unreachable!("{NOT_HERE}"),
            Self::Reordered(..) => unreachable!("no index keeps such a view"),
            raw => raw.converted(NEVER).into_owned(),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize, columns: usize) -> f64 {
        match self {
            Self::F32(values) => values[row * columns + column].into(),
            Self::F64(values) => values[row * columns + column],
            raw => raw.get_raw(row, column, columns),
        }
    }

    #[inline(never)]
    fn get_raw(&self, row: usize, column: usize, columns: usize) -> f64 {
        match self {
            Self::F32(_) | Self::F64(_) => self.get(row, column, columns),
            Self::Bits(words) => words[row * columns + column].into(),
            Self::Reordered(values, order) => values.get(order[row] as usize, column, columns),
            Self::Raw { points, .. } => raw_value(points, row, column),
            Self::Unembedded(points, embedding) => {
                embedding.value(&|input| raw_value(points, row, input), column)
            }
            Self::OnCard(_) => unreachable!("{NOT_HERE}"),
        }
    }

    /// Empty if they are raw or on a card.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::F32(values) => bytemuck::cast_slice(values),
            Self::F64(values) => bytemuck::cast_slice(values),
            Self::Bits(words) => bytemuck::cast_slice(words),
            _ => &[],
        }
    }
}

#[inline]
fn raw_value(points: &Points<'_>, row: usize, column: usize) -> f64 {
    let at = if points.column_major { column * points.rows() + row } else { row * points.columns() + column };
    with_values!(points.values, |values, widen| widen(values[at]))
}

fn place(
    points: &Points<'_>,
    rows: &Rows,
    embedding: &dyn Embedding,
    stop: Interrupt<'_>,
) -> Stored<'static> {
    let columns = embedding.columns(points.columns());
    Stored::F64(by_rows(rows, columns, stop, |first, target| {
        for (point, place) in target.chunks_exact_mut(columns).zip(first..) {
            let row = rows.get(place) as usize;
            embedding.point(&|column| raw_value(points, row, column), point);
        }
    }))
}

pub fn owned<T: Copy + Send + Sync>(values: Cow<'_, [T]>) -> Cow<'static, [T]> {
    Cow::Owned(match values {
        Cow::Owned(values) => values,
        Cow::Borrowed(values) => {
            let mut copy = host::roomy(values.len());
            copy.par_extend(values.par_iter().with_min_len(CHUNK).copied());
            copy
        }
    })
}

/// Some rows of an array that is stored row by row.
pub fn pick<'v, T: bytemuck::Pod + Send + Sync>(
    values: &'v [T],
    rows: &Rows,
    columns: usize,
) -> Cow<'v, [T]> {
    match rows {
        Rows::Span(span) => values[span.start as usize * columns..span.end as usize * columns].into(),
        Rows::List(_) => gather(values, rows, NEVER, columns, |from, to| to.copy_from_slice(from)),
    }
}

fn convert(points: Points<'_>, rows: &Rows, wide: bool, stop: Interrupt<'_>) -> Stored<'static> {
    let columns = points.columns();
    if let (Values::F16(values), false) = (points.values, points.column_major) {
        return Stored::F32(gather(values, rows, stop, columns, HalfFloatSliceExt::convert_to_f32_slice));
    }
    with_values!(points.values, |values, widen| match wide {
        true => Stored::F64(widened(values, &points, rows, stop, widen)),
        false => Stored::F32(widened(values, &points, rows, stop, |value| widen(value) as f32)),
    })
}

/// Some rows of `points`, which has these `values`.
fn widened<T: Copy + Sync, U: bytemuck::Pod + Send>(
    values: &[T],
    points: &Points<'_>,
    rows: &Rows,
    stop: Interrupt<'_>,
    widen: impl Fn(T) -> U + Sync,
) -> Cow<'static, [U]> {
    let columns = points.columns();
    if !points.column_major {
        let run = |from: &[T], to: &mut [U]| {
            to.iter_mut().zip(from).for_each(|(slot, &value)| *slot = widen(value))
        };
        return gather(values, rows, stop, columns, run);
    }
    by_rows(rows, columns, stop, |first, target| {
        for (column, values) in values.chunks(points.rows()).enumerate() {
            for (row, place) in target.chunks_exact_mut(columns).zip(first..) {
                row[column] = widen(values[rows.get(place) as usize]);
            }
        }
    })
}

/// Some rows of an array that is stored row by row. `copy` takes runs of values.
fn gather<T: Sync, U: bytemuck::Pod + Send>(
    values: &[T],
    rows: &Rows,
    stop: Interrupt<'_>,
    columns: usize,
    copy: impl Fn(&[T], &mut [U]) + Sync,
) -> Cow<'static, [U]> {
    by_rows(rows, columns, stop, |first, target| {
        let Rows::List(rows) = rows else {
            return copy(&values[rows.get(first) as usize * columns..][..target.len()], target);
        };
        for (target, place) in target.chunks_exact_mut(columns).zip(first..) {
            rows.get(place + AHEAD).inspect(|&&later| host::prefetch(&values[later as usize * columns]));
            copy(&values[rows[place] as usize * columns..][..columns], target);
        }
    })
}

/// A table that `fill` makes in parallel, given the place of a first row and some rows from there on.
fn by_rows<U: bytemuck::Pod + Send>(
    rows: &Rows,
    columns: usize,
    stop: Interrupt<'_>,
    fill: impl Fn(usize, &mut [U]) + Sync,
) -> Cow<'static, [U]> {
    let step = (CHUNK / 4 / columns).max(16);
    host::in_chunks(rows.len() * columns, step * columns, stop, |chunk, target| fill(chunk * step, target))
        .into()
}

/// Whether some integers need `f64`.
fn needs_width<T: Copy + Sync + Into<i128>>(points: &Points<'_>, values: &[T]) -> Result<bool, Fault> {
    if values.par_chunks(CHUNK).all(|chunk| chunk.iter().all(|&value| value.into().abs() <= 1 << 24)) {
        return Ok(false);
    }
    let (rows, columns) = (points.rows(), points.columns());
    let inexact = |value: i128| value.abs() > 1 << 53 && value as f64 as i128 != value;
    let place = |at| if points.column_major { (at % rows, at / rows) } else { (at / columns, at % columns) };
    let faults = values.par_iter().enumerate().filter(|&(_, &value)| inexact(value.into()));
    let first = faults.map(|(at, &value)| (place(at), value.into())).min();
    first.map_or(Ok(true), |((row, column), value)| Err((row, column, Flaw::InexactInteger(value))))
}
