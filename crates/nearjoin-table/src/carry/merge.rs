//! One type for a key column that takes its values from both inputs.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{
    Array, ArrayRef, Decimal128Array, Float64Array, Int64Array, LargeBinaryArray, UInt64Array, new_null_array,
};
use arrow_schema::{DataType, Field};

use crate::Result;
use crate::source::Source;
use crate::values::{floats, from_ticks, tick_nanoseconds, ticks};

/// Holds every `i64` and every `u64`.
const ANY_INTEGER: DataType = DataType::Decimal128(20, 0);

/// A type that holds the values of two different types exactly. The last resort is their text.
pub fn common_type(left: &Field, right: &Field) -> DataType {
    let has_extension = [left, right].iter().any(|field| field.extension_type_name().is_some());
    let (left, right) = (left.data_type(), right.data_type());
    use DataType::{Date32, Float64, Int64, LargeUtf8, Null, Timestamp, UInt64};
    let both = |test: fn(&DataType) -> bool| test(left) && test(right);
    match (left, right) {
        (Null, only) | (only, Null) => only.clone(),
        _ if has_extension => LargeUtf8,
        (Date32, time @ Timestamp(_, None)) | (time @ Timestamp(_, None), Date32) => time.clone(),
        (Timestamp(left, zone), Timestamp(right, _)) => Timestamp(*left.max(right), zone.clone()),
        _ if both(DataType::is_unsigned_integer) => UInt64,
        _ if both(|side| side.is_integer() && *side != UInt64) => Int64,
        _ if both(DataType::is_integer) => ANY_INTEGER,
        _ if both(|side| side.is_floating() || (side.is_integer() && !matches!(side, Int64 | UInt64))) => {
            Float64
        }
        _ if both(is_bytes) => DataType::LargeBinary,
        _ => LargeUtf8,
    }
}

fn is_bytes(data_type: &DataType) -> bool {
    matches!(data_type, DataType::LargeUtf8 | DataType::LargeBinary | DataType::FixedSizeBinary(_))
}

/// Gives values of `source` their own type or one from [`common_type`].
pub fn convert(array: ArrayRef, from: &Field, to: &DataType, source: &Source) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => array,
        (DataType::Null, _) => new_null_array(to, array.len()),
        (from, DataType::Timestamp(..)) => {
            let factor = (tick_nanoseconds(from) / tick_nanoseconds(to)) as i64;
            let finer =
                Int64Array::new(ticks(&array), nulls).try_unary(|ticks| ticks.checked_mul(factor).ok_or(()));
            let reason = "a time is out of the range of the other key's unit; save both keys in one unit";
            from_ticks(finer.map_err(|()| source.refuse(None, reason))?, to)?
        }
        (from, DataType::Float64) if from.is_floating() => Arc::new(floats(&array)),
        (_, DataType::Float64) => {
            Arc::new(Float64Array::new(ticks(&array).iter().map(|&value| value as f64).collect(), nulls))
        }
        (_, DataType::Int64) => Arc::new(Int64Array::new(ticks(&array), nulls)),
        (_, DataType::UInt64) => Arc::new(UInt64Array::new(ticks(&array).into_inner().into(), nulls)),
        (DataType::LargeUtf8, DataType::LargeBinary) => {
            Arc::new(LargeBinaryArray::from(array.as_string::<i64>().clone()))
        }
        (_, DataType::LargeBinary) => {
            Arc::new(array.as_fixed_size_binary().iter().collect::<LargeBinaryArray>())
        }
        (from, &ANY_INTEGER) => {
            let values = match from {
                DataType::UInt64 => array
                    .as_primitive::<UInt64Type>()
                    .values()
                    .iter()
                    .map(|&value| i128::from(value))
                    .collect(),
                _ => ticks(&array).iter().map(|&value| i128::from(value)).collect(),
            };
            Arc::new(Decimal128Array::new(values, nulls).with_data_type(ANY_INTEGER))
        }
        _ => Arc::new(nearjoin_io::to_text_of(from, &array).expect("every type of key can be printed")),
    })
}
