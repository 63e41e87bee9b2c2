//! Borrowed columns of keys, and the values in them.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use super::points::{Coordinate, Values, each_type, sealed};
use crate::runtime::{Error, Result, Side, prefetch};

/// What the numbers of a column of times count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeUnit {
    /// A date, which compares as its midnight.
    Days,
    /// Seconds.
    Seconds,
    /// Milliseconds.
    Milliseconds,
    /// Microseconds.
    Microseconds,
    /// Nanoseconds.
    Nanoseconds,
}

impl TimeUnit {
    pub(crate) fn nanoseconds(self) -> i128 {
        match self {
            Self::Days => 86_400_000_000_000,
            Self::Seconds => 1_000_000_000,
            Self::Milliseconds => 1_000_000,
            Self::Microseconds => 1000,
            Self::Nanoseconds => 1,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Data<'a> {
    Numbers(Values<'a>),
    Text(&'a [i32], &'a [u8]),
    LargeText(&'a [i64], &'a [u8]),
    Times(&'a [i64], TimeUnit),
}

/// One column of keys or values, laid out as Apache Arrow has it. A join borrows it and never changes it.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub(crate) data: Data<'a>,
    /// A bitmap, and the bit of row 0.
    pub(crate) validity: Option<(&'a [u8], usize)>,
    pub(crate) rows: usize,
}

/// A value in the form that decides equality.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    /// Also a float that equals an integer of any input type.
    Integer(i128),
    /// The bits of any other float, with one NaN for all.
    Float(u64),
    Text(&'a [u8]),
    /// Nanoseconds.
    Time(i128),
}

impl Value<'_> {
    #[inline]
    pub fn float(value: f64) -> Self {
        if value.abs() <= u64::MAX as f64 && value.trunc() == value {
            Self::Integer(value as i128)
        } else {
            Self::Float(if value.is_nan() { f64::NAN } else { value }.to_bits())
        }
    }

    /// A number, rounded to `f64`. Any other value gives NaN.
    #[inline]
    fn to_float(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(bits) => f64::from_bits(bits),
            _ => f64::NAN,
        }
    }
}

/// Values of one column are hashed in a fixed place, so the kind need not be.
impl Hash for Value<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match *self {
            Self::Null => state.write_u8(0x5a),
            Self::Integer(value) | Self::Time(value) => state.write_i128(value),
            Self::Float(bits) => state.write_u64(bits),
            Self::Text(bytes) => bytes.hash(state),
        }
    }
}

impl<'a> Column<'a> {
    fn new(data: Data<'a>, rows: usize) -> Self {
        Self { data, validity: None, rows }
    }

    /// Integers or floats. They compare by their exact values, whatever their types.
    pub fn numbers<T: Coordinate>(values: &'a [T]) -> Self {
        Self::new(Data::Numbers(T::erase(values)), values.len())
    }

    /// Strings, compared as bytes. Row `i` is `bytes[offsets[i]..offsets[i + 1]]`.
    pub fn text(offsets: &'a [i32], bytes: &'a [u8]) -> Result<Self> {
        check_offsets(offsets, bytes).map(|rows| Self::new(Data::Text(offsets, bytes), rows))
    }

    /// The same with 64-bit offsets.
    pub fn large_text(offsets: &'a [i64], bytes: &'a [u8]) -> Result<Self> {
        check_offsets(offsets, bytes).map(|rows| Self::new(Data::LargeText(offsets, bytes), rows))
    }

    /// Dates or timestamps, counted from the start of 1970. They compare by instant, whatever their units.
    pub fn times(values: &'a [i64], unit: TimeUnit) -> Self {
        Self::new(Data::Times(values, unit), values.len())
    }

    /// Makes row `i` null if bit `offset + i` of `bitmap` is 0. The bits of a byte count from the least significant.
    pub fn validity(self, bitmap: &'a [u8], offset: usize) -> Result<Self> {
        if offset.checked_add(self.rows).is_none_or(|bits| bits.div_ceil(8) > bitmap.len()) {
            return Err(Error::InvalidArgument(format!(
                "a validity bitmap of {} bytes is too short for {} rows from bit {offset}",
                bitmap.len(),
                self.rows
            )));
        }
        Ok(Self { validity: Some((bitmap, offset)), ..self })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Orders two rows from the largest value down. Nulls and NaN come last.
    pub(crate) fn falling(&self, a: u32, b: u32) -> std::cmp::Ordering {
        // A float that equals an integer is one here, so an integer's own value only settles ties between large ones.
        let rank = |row: u32| match self.value(row as usize) {
            Value::Integer(value) | Value::Time(value) => Some((value as f64, value, &[][..])),
            Value::Float(bits) => Some((f64::from_bits(bits), 0, &[][..])).filter(|rank| !rank.0.is_nan()),
            Value::Text(bytes) => Some((0.0, 0, bytes)),
            Value::Null => None,
        };
        rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal)
    }

    pub(crate) fn slice(self, rows: Range<usize>) -> Self {
        let data = match self.data {
            // An empty column of text may have no offsets at all.
            _ if rows.len() == self.rows => return self,
            Data::Numbers(numbers) => {
                Data::Numbers(each_type!(numbers, |values| sealed::Sealed::erase(&values[rows.clone()])))
            }
            Data::Text(offsets, bytes) => Data::Text(&offsets[rows.start..=rows.end], bytes),
            Data::LargeText(offsets, bytes) => Data::LargeText(&offsets[rows.start..=rows.end], bytes),
            Data::Times(ticks, unit) => Data::Times(&ticks[rows.clone()], unit),
        };
        let validity = self.validity.map(|(bitmap, offset)| (bitmap, offset + rows.start));
        Self { data, validity, rows: rows.len() }
    }

    /// The same nulls over as many other values.
    pub(crate) fn with_numbers<T: Coordinate>(self, values: &'a [T]) -> Self {
        Self { data: Data::Numbers(T::erase(values)), ..self }
    }

    pub(crate) fn has_floats(&self) -> bool {
        matches!(self.data, Data::Numbers(Values::F16(_) | Values::F32(_) | Values::F64(_)))
    }

    /// Refuses it unless it has a value for each of a side's rows. `what` is a plural.
    pub(crate) fn check_rows(&self, what: &str, side: Side, rows: usize) -> Result<()> {
        if self.rows == rows {
            return Ok(());
        }
        Err(Error::InvalidArgument(format!(
            "the {side} side has {rows} points and {} {what}; give each point one",
            self.rows
        )))
    }

    /// Refuses it unless it has a finite number for each of a side's rows.
    pub(crate) fn to_weights(self, side: Side, rows: usize) -> Result<Vec<f64>> {
        self.check_rows("weights", side, rows)?;
        let weights = Vec::from_iter((0..rows).map(|row| self.float(row)));
        match weights.iter().position(|weight| !weight.is_finite()) {
            None => Ok(weights),
            Some(row) => Err(Error::InvalidArgument(format!(
                "{side} input, row {row}: its weight is missing or no finite number; give it one, such as 0"
            ))),
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self.data {
            Data::Numbers(_) => "numbers",
            Data::Text(..) | Data::LargeText(..) => "text",
            Data::Times(..) => "times",
        }
    }

    #[inline]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.validity
            .is_some_and(|(bitmap, offset)| bitmap[(offset + row) / 8] >> ((offset + row) % 8) & 1 == 0)
    }

    pub(crate) fn has_nulls(&self, rows: Range<usize>) -> bool {
        let Some((bitmap, offset)) = self.validity else { return false };
        let bytes =
            bitmap.get((offset + rows.start).div_ceil(8)..(offset + rows.end) / 8).unwrap_or_default();
        let mut ends = rows.clone().take(8).chain(rows.rev().take(8));
        ends.any(|row| self.is_null(row)) || bytes.iter().fold(u8::MAX, |all, byte| all & byte) != u8::MAX
    }

    /// Starts to fetch a row's number, or the place of its text.
    #[inline]
    pub(crate) fn prefetch(&self, row: usize) {
        match self.data {
            Data::Numbers(numbers) => each_type!(numbers, |values| prefetch(&values[row])),
            Data::Text(offsets, _) => prefetch(&offsets[row]),
            Data::LargeText(ticks, _) | Data::Times(ticks, _) => prefetch(&ticks[row]),
        }
    }

    /// The same for its text, once that place has come.
    #[inline]
    pub(crate) fn prefetch_text(&self, row: usize) {
        match self.data {
            Data::Text(offsets, bytes) => prefetch(bytes.as_ptr().wrapping_add(offsets[row] as usize)),
            Data::LargeText(offsets, bytes) => prefetch(bytes.as_ptr().wrapping_add(offsets[row] as usize)),
            _ => {}
        }
    }

    /// [`Value::to_float`] for a row.
    #[inline(always)]
    pub(crate) fn float(&self, row: usize) -> f64 {
        match self.data {
            Data::Numbers(Values::F32(values)) if !self.is_null(row) => f64::from(values[row]) + 0.0,
            Data::Numbers(Values::F64(values)) if !self.is_null(row) => values[row] + 0.0,
            _ => self.value(row).to_float(),
        }
    }

    #[inline(always)]
    pub(crate) fn value(&self, row: usize) -> Value<'a> {
        match self.data {
            _ if self.is_null(row) => Value::Null,
            Data::Numbers(Values::F16(values)) => Value::float(values[row].into()),
            Data::Numbers(Values::F32(values)) => Value::float(values[row].into()),
            Data::Numbers(Values::F64(values)) => Value::float(values[row]),
            Data::Numbers(Values::I8(values)) => Value::Integer(values[row].into()),
            Data::Numbers(Values::I16(values)) => Value::Integer(values[row].into()),
            Data::Numbers(Values::I32(values)) => Value::Integer(values[row].into()),
            Data::Numbers(Values::I64(values)) => Value::Integer(values[row].into()),
            Data::Numbers(Values::U8(values)) => Value::Integer(values[row].into()),
            Data::Numbers(Values::U16(values)) => Value::Integer(values[row].into()),
            Data::Numbers(Values::U32(values)) => Value::Integer(values[row].into()),
            Data::Numbers(Values::U64(values)) => Value::Integer(values[row].into()),
            Data::Numbers(Values::OnCard(_)) => unreachable!("a column is on the host"),
            Data::Text(offsets, bytes) => {
                Value::Text(&bytes[offsets[row] as usize..offsets[row + 1] as usize])
            }
            Data::LargeText(offsets, bytes) => {
                Value::Text(&bytes[offsets[row] as usize..offsets[row + 1] as usize])
            }
            Data::Times(values, unit) => Value::Time(i128::from(values[row]) * unit.nanoseconds()),
        }
    }
}

impl std::fmt::Debug for Column<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Column({} rows of {})", self.rows, self.kind())
    }
}

/// Returns the number of rows.
fn check_offsets<T: Copy + Into<i64>>(offsets: &[T], bytes: &[u8]) -> Result<usize> {
    let inside = |offset: &T| usize::try_from((*offset).into()).is_ok_and(|offset| offset <= bytes.len());
    if offsets.first().is_none_or(inside)
        && offsets.last().is_none_or(inside)
        && offsets.is_sorted_by_key(|&offset| offset.into())
    {
        return Ok(offsets.len().saturating_sub(1));
    }
    Err(Error::InvalidArgument("the offsets of a text column must ascend, and lie within its bytes".into()))
}

/// The number of rows that some columns of one side share.
pub fn common_rows(columns: &[Column<'_>], side: Side) -> Result<usize> {
    let refuse = |reason| Err(Error::InvalidArgument(reason));
    let Some(rows) = columns.first().map(Column::rows) else {
        return refuse(format!("the {side} side has no key column; give at least one"));
    };
    match columns.iter().find(|column| column.rows != rows) {
        Some(other) => refuse(format!(
            "the {side} side has columns of {rows} and of {} rows; give them one length",
            other.rows
        )),
        None if rows > i32::MAX as usize => refuse(format!(
            "the {side} side has {rows} rows, and the limit is 2^31 - 1 at a time; join it in parts"
        )),
        None => Ok(rows),
    }
}

/// Checks that two sides can be joined, and returns their numbers of rows.
pub fn check_keys(left: &[Column<'_>], right: &[Column<'_>]) -> Result<[usize; 2]> {
    let rows = [common_rows(left, Side::Left)?, common_rows(right, Side::Right)?];
    if left.len() != right.len() {
        return Err(Error::InvalidArgument(format!(
            "the left side has {} key columns and the right side has {}; give both the same number",
            left.len(),
            right.len()
        )));
    }
    let mut kinds = left.iter().zip(right).map(|(left, right)| (left.kind(), right.kind())).enumerate();
    kinds
        .find(|(_, (left, right))| left != right)
        .map_or(Ok(rows), |(key, (left, right))| Err(Error::KeyMismatch { key, left, right }))
}

/// The same rows of each column.
pub fn slice<'a>(columns: &[Column<'a>], rows: Range<usize>) -> Vec<Column<'a>> {
    columns.iter().map(|column| column.slice(rows.clone())).collect()
}

/// Whether two rows have the same values, nulls included.
#[inline]
pub fn same(a: &[Column<'_>], a_row: u32, b: &[Column<'_>], b_row: u32) -> bool {
    a.iter().zip(b).all(|(a, b)| a.value(a_row as usize) == b.value(b_row as usize))
}
