//! Arrow arrays in the few layouts that the engine takes.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, Float64Array, Int32Array, Int64Array, LargeBinaryArray, UInt8Array, make_array,
};
use arrow_buffer::ScalarBuffer;
use arrow_schema::{DataType, TimeUnit};
use nearjoin::Column;
use nearjoin_io::Store;

use crate::Result;
use crate::cells::{Decimal, NANOSECONDS_PER_DAY};

/// Owns what a [`Column`] borrows.
#[derive(Clone)]
pub struct Values {
    /// Integers, floats, `LargeUtf8` or `LargeBinary`.
    array: ArrayRef,
    /// Makes an array of `Int64` times.
    unit: Option<nearjoin::TimeUnit>,
    is_mapped: bool,
}

impl Values {
    /// Values that are equal where those of `array` are. It holds integers, floats, text, bytes or times.
    pub(crate) fn new(array: &ArrayRef) -> Self {
        let unit = time_unit(array.data_type());
        let array: ArrayRef = match array.data_type() {
            _ if unit.is_some() => Arc::new(Int64Array::new(ticks(array), array.nulls().cloned())),
            DataType::Null => Arc::new(Int64Array::new_null(array.len())),
            DataType::Boolean => {
                Arc::new(array.as_boolean().iter().map(|value| value.map(u8::from)).collect::<UInt8Array>())
            }
            DataType::FixedSizeBinary(_) => {
                Arc::new(array.as_fixed_size_binary().iter().collect::<LargeBinaryArray>())
            }
            _ => array.clone(),
        };
        Self { array, unit, is_mapped: false }
    }

    /// Numbers, or times in seconds, as text that is the same for equal values, whatever their type and scale.
    pub(crate) fn digits(array: &ArrayRef) -> Self {
        /// Every float has a decimal form with no more places.
        const PLACES: usize = 1074;
        let Self { array, unit, .. } = Self::new(array);
        let exact = |value: f64| format!("{value:.PLACES$}");
        let text = match (array.data_type(), unit) {
            (_, Some(unit)) => {
                let seconds = |ticks: i64| format!("{}e-9", i128::from(ticks) * nanoseconds(unit));
                array.as_primitive::<Int64Type>().iter().map(|ticks| ticks.map(seconds)).collect()
            }
            (data_type, _) if data_type.is_floating() => {
                floats(&array).iter().map(|value| value.map(exact)).collect()
            }
            _ => nearjoin_io::to_text(&array).expect("numbers can be printed"),
        };
        let digits = |text: &str| Decimal::parse(text).map_or(text.to_lowercase(), |value| value.to_string());
        Self {
            array: Arc::new(text.iter().map(|text| text.map(digits)).collect::<LargeBinaryArray>()),
            unit: None,
            is_mapped: false,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.array.len()
    }

    /// Notes whether they are still the buffers of a column that a store gave whole, and has in a temporary file.
    pub(crate) fn taken_from(self, store: &Store, column: &ArrayRef) -> Self {
        let start = |array: &ArrayRef| array.to_data().buffers().last().map(|buffer| buffer.as_ptr());
        Self { is_mapped: store.has_spilled() && start(&self.array) == start(column), ..self }
    }

    /// The bytes of memory that they take.
    pub fn bytes(&self) -> usize {
        if self.is_mapped {
            self.rows() / 8
        } else {
            self.array.to_data().get_slice_memory_size().unwrap_or(0)
        }
    }

    /// Whether a row is null.
    pub fn is_null(&self, row: usize) -> bool {
        self.array.is_null(row)
    }

    /// Borrows every row.
    pub fn column(&self) -> Result<Column<'_>> {
        self.part(0..self.rows())
    }

    /// Borrows some of the rows.
    pub fn part(&self, rows: Range<usize>) -> Result<Column<'_>> {
        let (array, start, ends) = (&self.array, rows.start, rows.start..=rows.end);
        let column = match (array.data_type(), self.unit) {
            (_, Some(unit)) => Column::times(&array.as_primitive::<Int64Type>().values()[rows], unit),
            (DataType::Int8, _) => numbers::<Int8Type>(array, rows),
            (DataType::Int16, _) => numbers::<Int16Type>(array, rows),
            (DataType::Int32, _) => numbers::<Int32Type>(array, rows),
            (DataType::Int64, _) => numbers::<Int64Type>(array, rows),
            (DataType::UInt8, _) => numbers::<UInt8Type>(array, rows),
            (DataType::UInt16, _) => numbers::<UInt16Type>(array, rows),
            (DataType::UInt32, _) => numbers::<UInt32Type>(array, rows),
            (DataType::UInt64, _) => numbers::<UInt64Type>(array, rows),
            (DataType::Float16, _) => numbers::<Float16Type>(array, rows),
            (DataType::Float32, _) => numbers::<Float32Type>(array, rows),
            (DataType::Float64, _) => numbers::<Float64Type>(array, rows),
            (DataType::LargeUtf8, _) => {
                let text = array.as_string::<i64>();
                Column::large_text(&text.value_offsets()[ends], text.value_data())?
            }
            _ => {
                let bytes = array.as_binary::<i64>();
                Column::large_text(&bytes.value_offsets()[ends], bytes.value_data())?
            }
        };
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => Ok(column.validity(nulls.validity(), nulls.offset() + start)?),
            None => Ok(column),
        }
    }
}

/// Borrows every row of each.
pub fn columns(values: &[Values]) -> Result<Vec<Column<'_>>> {
    values.iter().map(Values::column).collect()
}

fn numbers<T: ArrowPrimitiveType<Native: nearjoin::Coordinate>>(
    array: &ArrayRef,
    rows: Range<usize>,
) -> Column<'_> {
    Column::numbers(&array.as_primitive::<T>().values()[rows])
}

/// Floats of any width.
pub fn floats(array: &ArrayRef) -> Float64Array {
    match array.data_type() {
        DataType::Float16 => array.as_primitive::<Float16Type>().unary(f64::from),
        DataType::Float32 => array.as_primitive::<Float32Type>().unary(f64::from),
        _ => array.as_primitive().clone(),
    }
}

/// Floats or integers, rounded to `f64`.
pub fn numbers_of(array: &ArrayRef) -> Float64Array {
    let widen =
        |convert: fn(i64) -> f64| Int64Array::new(ticks(array), array.nulls().cloned()).unary(convert);
    match array.data_type() {
        DataType::Null => Float64Array::new_null(array.len()),
        DataType::UInt64 => widen(|bits| bits as u64 as f64),
        own if own.is_floating() => floats(array),
        _ => widen(|value| value as f64),
    }
}

/// In one tick of a date, a time or a duration.
pub fn tick_nanoseconds(data_type: &DataType) -> i128 {
    time_unit(data_type).map_or(1, nanoseconds)
}

fn nanoseconds(unit: nearjoin::TimeUnit) -> i128 {
    match unit {
        nearjoin::TimeUnit::Days => NANOSECONDS_PER_DAY,
        nearjoin::TimeUnit::Seconds => 1_000_000_000,
        nearjoin::TimeUnit::Milliseconds => 1_000_000,
        nearjoin::TimeUnit::Microseconds => 1_000,
        _ => 1,
    }
}

fn time_unit(data_type: &DataType) -> Option<nearjoin::TimeUnit> {
    use DataType::{Date32, Date64, Duration, Time32, Time64, Timestamp};
    Some(match data_type {
        Date32 => nearjoin::TimeUnit::Days,
        Date64 => nearjoin::TimeUnit::Milliseconds,
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => match unit {
            TimeUnit::Second => nearjoin::TimeUnit::Seconds,
            TimeUnit::Millisecond => nearjoin::TimeUnit::Milliseconds,
            TimeUnit::Microsecond => nearjoin::TimeUnit::Microseconds,
            TimeUnit::Nanosecond => nearjoin::TimeUnit::Nanoseconds,
        },
        _ => return None,
    })
}

/// The integers that an array of at most 64 bits a value stores. A `u64` keeps its bits.
pub fn ticks(array: &ArrayRef) -> ScalarBuffer<i64> {
    fn widen<T: arrow_buffer::ArrowNativeType + Into<i64>>(array: &ArrayRef) -> ScalarBuffer<i64> {
        array.to_data().buffer::<T>(0)[..array.len()].iter().map(|&value| value.into()).collect()
    }
    match (array.data_type().primitive_width(), array.data_type().is_unsigned_integer()) {
        (Some(1), false) => widen::<i8>(array),
        (Some(1), true) => widen::<u8>(array),
        (Some(2), false) => widen::<i16>(array),
        (Some(2), true) => widen::<u16>(array),
        (Some(4), false) => widen::<i32>(array),
        (Some(4), true) => widen::<u32>(array),
        _ => {
            let data = array.to_data();
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
    }
}

/// Times of this type, from ticks that it can hold.
pub fn from_ticks(ticks: Int64Array, data_type: &DataType) -> Result<ArrayRef> {
    let data = match data_type.primitive_width() {
        Some(4) => Int32Array::from_unary(&ticks, |ticks| ticks as i32).into_data(),
        _ => ticks.into_data(),
    };
    Ok(make_array(data.into_builder().data_type(data_type.clone()).build()?))
}
