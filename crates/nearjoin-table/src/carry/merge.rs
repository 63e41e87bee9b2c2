//! One type for a key column that takes its values from both inputs.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, Decimal128Array, Float64Array, Int64Array, LargeBinaryArray, UInt64Array, new_null_array,
};
use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, Field};
use nearjoin_io::Origin;

use super::typing;
use crate::Result;
use crate::keys::compare_by_value;
use crate::source::{Kind, Source};
use crate::values::{floats, from_ticks, tick_nanoseconds, ticks};

/// A 64-bit float holds every integer up to this.
const LAST_EXACT: i64 = 1 << f64::MANTISSA_DIGITS;

/// For a result with types: the fields that each side's values are read as, and the one that they are then brought to.
/// `typed` are those that the sides would have alone.
pub fn settle(sources: [&Source; 2], typed: [Field; 2]) -> Result<([Field; 2], Field)> {
    let as_written = || {
        let fields = sources.map(|source| source.field.clone());
        let common = common_field(&fields);
        Ok((fields, common))
    };
    if let Some(uuid) = sources.iter().find(|source| source.kind() == Some(Kind::Uuid))
        && sources.iter().any(|source| source.is_text())
    {
        let uuid = uuid.field.clone().with_nullable(true);
        return Ok(([uuid.clone(), uuid.clone()], uuid));
    }
    let types = typed.each_ref().map(Field::data_type);
    // Keys that are compared as text, such as 1.1 and 1.10, must stay apart.
    if sources.iter().all(|source| source.origin == Origin::Cell)
        && !types.contains(&&DataType::Null)
        && !types.iter().all(|data_type| data_type.is_integer())
        && !compare_by_value(sources)?
    {
        return as_written();
    }
    let mut common = common_field(&typed);
    if *common.data_type() == DataType::LargeUtf8
        && types.iter().any(|data_type| data_type.is_floating())
        && let Some(side) = types.iter().position(|data_type| data_type.is_integer())
        && fits_floats(sources[side], types[side])?
    {
        common.set_data_type(DataType::Float64);
    }
    match common.data_type() {
        DataType::LargeUtf8 | DataType::Null | DataType::List(_) => as_written(),
        _ => Ok((typed, common)),
    }
}

/// Whether every value of a column of integers is sure to equal a float.
fn fits_floats(source: &Source, data_type: &DataType) -> Result<bool> {
    let least = if data_type.is_unsigned_integer() { 0 } else { -LAST_EXACT };
    for part in source.read()? {
        let values = typing::parse(part?.column(source.position).clone(), data_type, source)?;
        if integers(&values).iter().flatten().any(|value| !(least..=LAST_EXACT).contains(&value)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A field, with the name of the first, that holds any value of either.
pub fn common_field([own, other]: &[Field; 2]) -> Field {
    if own.data_type() == other.data_type() && own.metadata() == other.metadata() {
        return own.clone();
    }
    let has_extension = [own, other].iter().any(|field| field.extension_type_name().is_some());
    match (own.data_type(), other.data_type()) {
        (DataType::Null, _) => other.clone().with_name(own.name()).with_nullable(true),
        (_, DataType::Null) => own.clone().with_nullable(true),
        _ if has_extension => Field::new(own.name(), DataType::LargeUtf8, true),
        (left, right) => Field::new(own.name(), common_type(left, right), true),
    }
}

/// A type that holds the values of two types exactly. The last resort is their text.
fn common_type(left: &DataType, right: &DataType) -> DataType {
    use DataType::*;
    let both = |test: fn(&DataType) -> bool| test(left) && test(right);
    match (left, right) {
        _ if left == right => left.clone(),
        (Date32, finer @ (Date64 | Timestamp(_, None))) | (finer @ (Date64 | Timestamp(_, None)), Date32) => {
            finer.clone()
        }
        (Timestamp(left, zone), Timestamp(right, _)) => Timestamp(*left.max(right), zone.clone()),
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) | (Duration(_), Duration(_)) => {
            std::cmp::min_by_key(left, right, |side| tick_nanoseconds(side)).clone()
        }
        _ if both(DataType::is_unsigned_integer) => UInt64,
        _ if both(|side| side.is_integer() && *side != UInt64) => Int64,
        _ if both(|side| side.is_floating() || (side.is_integer() && !matches!(side, Int64 | UInt64))) => {
            Float64
        }
        _ if both(is_bytes) => LargeBinary,
        _ => common_decimal(left, right).unwrap_or(LargeUtf8),
    }
}

/// The most digits that a decimal or an integer has before its point, and after it.
struct Digits {
    whole: i16,
    places: i8,
}

impl Digits {
    fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let (precision, places) = match *data_type {
            Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal128(precision, scale) => {
                (precision, scale)
            }
            Int8 | UInt8 => (3, 0),
            Int16 | UInt16 => (5, 0),
            Int32 | UInt32 => (10, 0),
            Int64 => (19, 0),
            UInt64 => (20, 0),
            _ => return None,
        };
        Some(Self { whole: i16::from(precision) - i16::from(places), places })
    }
}

fn common_decimal(left: &DataType, right: &DataType) -> Option<DataType> {
    let (left, right) = Digits::of(left).zip(Digits::of(right))?;
    let places = left.places.max(right.places);
    let precision = u8::try_from(left.whole.max(right.whole) + i16::from(places)).ok()?;
    (precision <= DECIMAL128_MAX_PRECISION).then_some(DataType::Decimal128(precision, places))
}

fn integers(array: &ArrayRef) -> Int64Array {
    Int64Array::new(ticks(array), array.nulls().cloned())
}

fn is_bytes(data_type: &DataType) -> bool {
    matches!(data_type, DataType::LargeUtf8 | DataType::LargeBinary | DataType::FixedSizeBinary(_))
}

/// Gives values of `source` their own type or that of a [`common_field`].
pub fn convert(array: ArrayRef, field: &Field, to: &DataType, source: &Source) -> Result<ArrayRef> {
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => array,
        (DataType::Null, _) => new_null_array(to, array.len()),
        (from, _) if to.is_temporal() => {
            let factor = (tick_nanoseconds(from) / tick_nanoseconds(to)) as i64;
            let finer = integers(&array).try_unary(|ticks| ticks.checked_mul(factor).ok_or(()));
            let reason = "a time is out of the range of the other key's unit; save both keys in one unit";
            from_ticks(finer.map_err(|()| source.refuse(None, reason))?, to)?
        }
        (from, DataType::Float64) if from.is_floating() => Arc::new(floats(&array)),
        (_, DataType::Float64) => Arc::new(Float64Array::from_unary(&integers(&array), |value| value as f64)),
        (_, DataType::Int64) => Arc::new(integers(&array)),
        (_, DataType::UInt64) => Arc::new(UInt64Array::from_unary(&integers(&array), |value| value as u64)),
        (DataType::LargeUtf8, DataType::LargeBinary) => {
            Arc::new(LargeBinaryArray::from(array.as_string::<i64>().clone()))
        }
        (_, DataType::LargeBinary) => {
            Arc::new(array.as_fixed_size_binary().iter().collect::<LargeBinaryArray>())
        }
        (_, &DataType::Decimal128(_, places)) => Arc::new(rescale(&array, places).with_data_type(to.clone())),
        _ => Arc::new(nearjoin_io::to_text_of(field, &array).expect("every type of key can be printed")),
    })
}

/// Integers or decimals, with at least as many places as they had.
fn rescale(array: &ArrayRef, places: i8) -> Decimal128Array {
    let unscaled = match array.data_type() {
        DataType::Decimal128(..) => array.as_primitive::<Decimal128Type>().clone(),
        DataType::UInt64 => array.as_primitive::<UInt64Type>().unary(i128::from),
        _ => integers(array).unary(i128::from),
    };
    let added = places - Digits::of(array.data_type()).map_or(0, |digits| digits.places);
    // Only what lies under a null can overflow.
    unscaled.unary(|value| value.wrapping_mul(10i128.pow(added as u32)))
}
