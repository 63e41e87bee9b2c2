//! Arrow columns as coordinates: numbers in several columns, or lists of them in one.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use crate::error::{Fault, excerpt};
use crate::read::csv::cell::{self, Refusal};
use crate::text::printer;

/// Tells where a row is, for a message.
pub type Place<'a> = &'a dyn Fn(usize) -> String;

/// The type of the items, if the values are lists.
pub fn item_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

/// Whether `f32` holds every value of this type, or of its items.
pub fn is_narrow(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(item_type(data_type).unwrap_or(data_type), Float16 | Float32 | Int8 | Int16 | UInt8 | UInt16)
}

/// The values of one column, with NaN for null.
pub fn numbers(array: &dyn Array, name: &str, place: Place<'_>) -> Result<Vec<f64>, Fault> {
    fn widen<T: ArrowPrimitiveType<Native: Into<f64>>>(array: &dyn Array) -> Vec<f64> {
        array.as_primitive::<T>().iter().map(|value| value.map_or(f64::NAN, Into::into)).collect()
    }
    Ok(match array.data_type() {
        DataType::Float16 => widen::<Float16Type>(array),
        DataType::Float32 => widen::<Float32Type>(array),
        DataType::Float64 => widen::<Float64Type>(array),
        DataType::Int8 => widen::<Int8Type>(array),
        DataType::Int16 => widen::<Int16Type>(array),
        DataType::Int32 => widen::<Int32Type>(array),
        DataType::UInt8 => widen::<UInt8Type>(array),
        DataType::UInt16 => widen::<UInt16Type>(array),
        DataType::UInt32 => widen::<UInt32Type>(array),
        DataType::Boolean => {
            array.as_boolean().iter().map(|truth| truth.map_or(f64::NAN, f64::from)).collect()
        }
        // By way of their digits, decimals are rounded once, and long integers are exact or refused.
        data_type => {
            let print = printer(array).ok_or_else(|| {
                Fault::Columns(format!("column {} holds {data_type}; choose numeric columns", excerpt(name)))
            })?;
            let (nulls, mut text) = (array.logical_nulls(), Vec::new());
            let value = |row| {
                text.clear();
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    print(row, &mut text);
                }
                cell::parse(text.trim_ascii()).map_err(|refusal| refusal.at(&place(row), name, &text))
            };
            (0..array.len()).map(value).collect::<Result<_, _>>()?
        }
    })
}

/// The items of a column of lists, and those of each row. A null has none.
pub fn lists(array: &ArrayRef, name: &str, place: Place<'_>) -> Result<(Vec<f64>, Vec<Range<usize>>), Fault> {
    let (items, ends): (_, Vec<usize>) = match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            (lists.values(), lists.offsets().iter().map(|&end| end as usize).collect())
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            (lists.values(), lists.offsets().iter().map(|&end| end as usize).collect())
        }
        &DataType::FixedSizeList(_, width) => {
            (array.as_fixed_size_list().values(), (0..=array.len()).map(|row| row * width as usize).collect())
        }
        _ => return written_lists(array, name, place),
    };
    let (first, last) = (ends[0], ends[array.len()]);
    let place_of_item = |item: usize| place(ends.partition_point(|&end| end <= first + item) - 1);
    let values = numbers(&items.slice(first, last - first), name, &place_of_item)?;
    let range = |row: usize| if array.is_null(row) { 0..0 } else { ends[row] - first..ends[row + 1] - first };
    Ok((values, (0..array.len()).map(range).collect()))
}

/// Lists in text, as `[1, 2.5]`.
fn written_lists(
    array: &ArrayRef,
    name: &str,
    place: Place<'_>,
) -> Result<(Vec<f64>, Vec<Range<usize>>), Fault> {
    let (mut values, mut ranges) = (Vec::new(), Vec::new());
    for (row, text) in array.as_string::<i64>().iter().enumerate() {
        let (text, start) = (text.unwrap_or("[]").trim(), values.len());
        let refuse = |refusal: Refusal, text: &str| refusal.at(&place(row), name, text.as_bytes());
        let inside = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        for item in inside.ok_or_else(|| refuse(Refusal::Text, text))?.split_terminator(',').map(str::trim) {
            values.push(cell::parse(item.as_bytes()).map_err(|refusal| refuse(refusal, item))?);
        }
        ranges.push(start..values.len());
    }
    Ok((values, ranges))
}
