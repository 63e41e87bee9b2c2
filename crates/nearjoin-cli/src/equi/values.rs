//! Arrow arrays in the few layouts that the engine takes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, Int32Array, Int64Array, LargeBinaryArray, UInt8Array, make_array};
use arrow_buffer::ScalarBuffer;
use arrow_schema::{DataType, TimeUnit};
use nearjoin::Column;

use super::cells::Decimal;
use crate::failure::Result;

/// Owns what a [`Column`] borrows.
pub struct Values {
    /// Integers, floats, `LargeUtf8` or `LargeBinary`.
    array: ArrayRef,
    /// Makes an array of `Int64` times.
    unit: Option<nearjoin::TimeUnit>,
}

impl Values {
    /// Values that are equal where those of `array` are. It has the type of some [`Kind`](super::keys::Kind).
    pub fn new(array: &ArrayRef) -> Self {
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
            decimal if decimal.is_decimal() => return Self::digits(array),
            _ => array.clone(),
        };
        Self { array, unit }
    }

    /// Integers or decimals as text that is the same for equal numbers, whatever their scale.
    pub fn digits(array: &ArrayRef) -> Self {
        let text = nearjoin_io::to_text(array).expect("numbers can be printed");
        let digits = text.iter().map(|text| Some(Decimal::parse(text?)?.to_string()));
        Self { array: Arc::new(digits.collect::<LargeBinaryArray>()), unit: None }
    }

    pub fn column(&self) -> Result<Column<'_>> {
        let array = &self.array;
        let column = match (array.data_type(), self.unit) {
            (_, Some(unit)) => Column::times(array.as_primitive::<Int64Type>().values(), unit),
            (DataType::Int8, _) => numbers::<Int8Type>(array),
            (DataType::Int16, _) => numbers::<Int16Type>(array),
            (DataType::Int32, _) => numbers::<Int32Type>(array),
            (DataType::Int64, _) => numbers::<Int64Type>(array),
            (DataType::UInt8, _) => numbers::<UInt8Type>(array),
            (DataType::UInt16, _) => numbers::<UInt16Type>(array),
            (DataType::UInt32, _) => numbers::<UInt32Type>(array),
            (DataType::UInt64, _) => numbers::<UInt64Type>(array),
            (DataType::Float16, _) => numbers::<Float16Type>(array),
            (DataType::Float32, _) => numbers::<Float32Type>(array),
            (DataType::Float64, _) => numbers::<Float64Type>(array),
            (DataType::LargeUtf8, _) => {
                let text = array.as_string::<i64>();
                Column::large_text(text.value_offsets(), text.value_data())?
            }
            _ => {
                let bytes = array.as_binary::<i64>();
                Column::large_text(bytes.value_offsets(), bytes.value_data())?
            }
        };
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => Ok(column.validity(nulls.validity(), nulls.offset())?),
            None => Ok(column),
        }
    }
}

pub fn columns(values: &[Values]) -> Result<Vec<Column<'_>>> {
    values.iter().map(Values::column).collect()
}

fn numbers<T: ArrowPrimitiveType<Native: nearjoin::Coordinate>>(array: &ArrayRef) -> Column<'_> {
    Column::numbers(array.as_primitive::<T>().values())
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

pub fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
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
