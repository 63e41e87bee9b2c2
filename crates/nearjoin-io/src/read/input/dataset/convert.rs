//! Gives an array the type that its column has in the whole data set. No value changes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, Float32Array, Float64Array, Int64Array, LargeListArray, ListArray,
    PrimitiveArray, StructArray, downcast_integer, make_array, new_null_array,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Fields, TimeUnit};

use super::outline::{has_only_empty_objects, is_null};
use crate::read::plain;

/// `None` if a value does not fit.
pub fn convert(array: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    use DataType::*;
    macro_rules! integers_as {
        ($to:ty) => {
            narrow::<$to>(&integers(array)?)?
        };
    }
    let nulls = array.nulls().cloned();
    Some(match (array.data_type(), to) {
        (from, _) if from == to => array.clone(),
        _ if is_null(array) => new_null_array(to, array.len()),
        (Dictionary(..), Dictionary(keys, values)) => {
            let own = array.as_any_dictionary();
            let keys = convert(&make_array(own.keys().to_data()), keys)?.to_data().into_builder();
            let values = convert(own.values(), values)?.to_data();
            make_array(keys.data_type(to.clone()).child_data(vec![values]).build().ok()?)
        }
        (from, _) if plain::data_type(from) != *from => convert(&plain::array(array.clone()).ok()?, to)?,
        (Float16, Float32) => {
            let floats: Float32Array = array.as_primitive::<Float16Type>().unary(f32::from);
            Arc::new(floats)
        }
        (_, Float64) => Arc::new(floats(array)?),
        (Timestamp(from, _), Timestamp(unit, _)) | (Duration(from), Duration(unit)) => {
            let factor = per_second(unit) / per_second(from);
            let ticks = Int64Array::from(array.to_data().into_builder().data_type(Int64).build().ok()?);
            let ticks: Int64Array = ticks.try_unary(|ticks| ticks.checked_mul(factor).ok_or(())).ok()?;
            make_array(ticks.into_data().into_builder().data_type(to.clone()).build().ok()?)
        }
        (List(_), List(item)) => {
            let lists = array.as_list::<i32>();
            let items = convert(lists.values(), item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, nulls).ok()?)
        }
        (FixedSizeList(..), FixedSizeList(item, size)) => {
            let items = convert(array.as_fixed_size_list().values(), item.data_type())?;
            Arc::new(FixedSizeListArray::try_new(item.clone(), *size, items, nulls).ok()?)
        }
        (_, LargeList(item)) => {
            let (ends, items) = large_lists(array)?;
            Arc::new(
                LargeListArray::try_new(item.clone(), ends, convert(items, item.data_type())?, nulls).ok()?,
            )
        }
        (_, Struct(fields)) => {
            Arc::new(StructArray::try_new(fields.clone(), members(array, fields)?, nulls).ok()?)
        }
        _ => downcast_integer! { to => (integers_as), _ => return None },
    })
}

fn integers(array: &ArrayRef) -> Option<Vec<Option<i128>>> {
    macro_rules! widen {
        ($from:ty) => {
            Some(array.as_primitive::<$from>().iter().map(|value| value.map(i128::from)).collect())
        };
    }
    downcast_integer! { array.data_type() => (widen), _ => None }
}

fn narrow<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(integers: &[Option<i128>]) -> Option<ArrayRef> {
    let values = integers.iter().map(|value| value.map(T::Native::try_from).transpose().ok());
    Some(Arc::new(values.collect::<Option<PrimitiveArray<T>>>()?))
}

fn floats(array: &ArrayRef) -> Option<Float64Array> {
    let exact = |value: i128| Some(value as f64).filter(|&float| float as i128 == value).ok_or(());
    match array.data_type() {
        DataType::Float16 => Some(array.as_primitive::<Float16Type>().unary(f64::from)),
        DataType::Float32 => Some(array.as_primitive::<Float32Type>().unary(f64::from)),
        _ => integers(array)?.into_iter().map(|value| value.map(exact).transpose().ok()).collect(),
    }
}

fn per_second(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// The offsets and the items of any kind of lists.
fn large_lists(array: &ArrayRef) -> Option<(OffsetBuffer<i64>, &ArrayRef)> {
    Some(match array.data_type() {
        DataType::LargeList(_) => (array.as_list::<i64>().offsets().clone(), array.as_list::<i64>().values()),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            (OffsetBuffer::new(lists.offsets().iter().map(|&end| i64::from(end)).collect()), lists.values())
        }
        &DataType::FixedSizeList(_, size) => (
            OffsetBuffer::from_repeated_length(size as usize, array.len()),
            array.as_fixed_size_list().values(),
        ),
        _ => return None,
    })
}

/// Null for each that the structs, or the JSON objects, lack.
fn members(array: &ArrayRef, fields: &Fields) -> Option<Vec<ArrayRef>> {
    let structs = if has_only_empty_objects(array) { None } else { Some(array.as_struct_opt()?) };
    let members = fields.iter().map(|field| match structs.and_then(|own| own.column_by_name(field.name())) {
        Some(member) => convert(member, field.data_type()),
        None => Some(new_null_array(field.data_type(), array.len())),
    });
    members.collect()
}
