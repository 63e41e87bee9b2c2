//! An Arrow column as numbers: one for each row, or a list of them.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, OffsetSizeTrait};
use arrow_schema::DataType;

use crate::error::{Fault, excerpt};
use crate::read::cell::{self, Refusal};
use crate::read::reader::item_type;
use crate::text::to_text;

/// Tells where a row is, for a message.
pub type Place<'a> = &'a dyn Fn(usize) -> String;

/// The numbers in a column, with NaN for null.
pub struct Items {
    pub values: Vec<f64>,
    /// Those of each row, unless each has one. A null list has none.
    pub ranges: Option<Vec<Range<usize>>>,
}

impl Items {
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.ranges.iter().flatten().map(Range::len)
    }
}

/// Whether `f32` holds every value of this type, or of its items.
pub fn is_narrow(data_type: &DataType) -> bool {
    use DataType::*;
    let number = item_type(data_type).unwrap_or(data_type);
    matches!(number, Float16 | Float32 | Int8 | Int16 | UInt8 | UInt16 | Boolean)
}

pub fn items(
    array: &ArrayRef,
    name: &str,
    has_decimal_comma: bool,
    place: Place<'_>,
) -> Result<Items, Fault> {
    if let Some(text) = array.as_string_opt::<i64>() {
        return written(text.iter(), name, has_decimal_comma, place);
    }
    if *array.data_type() == DataType::Null {
        return Ok(Items { values: Vec::new(), ranges: Some(vec![0..0; array.len()]) });
    }
    let Some((items, ranges)) = lists(array) else {
        return Ok(Items { values: numbers(array, name, place)?, ranges: None });
    };
    let row_of = |item| ranges.iter().position(|range| range.contains(&item)).unwrap_or_default();
    Ok(Items { values: numbers(&items, name, &|item| place(row_of(item)))?, ranges: Some(ranges) })
}

/// The items of a column and their number in each row, if they lie row after row, and no row is null.
pub fn rectangle(array: &ArrayRef) -> Option<(ArrayRef, usize)> {
    if let Some(lists) = array.as_fixed_size_list_opt().filter(|lists| lists.null_count() == 0) {
        return (!lists.is_empty()).then(|| (lists.values().clone(), lists.value_length() as usize));
    }
    let Some((items, ranges)) = lists(array) else { return Some((array.clone(), 1)) };
    let width = ranges.first()?.len();
    (0..).zip(ranges).all(|(row, range)| range == (row * width..(row + 1) * width)).then_some((items, width))
}

/// The items that a column of lists uses, and those of each row among them.
pub fn lists(array: &ArrayRef) -> Option<(ArrayRef, Vec<Range<usize>>)> {
    fn between<O: OffsetSizeTrait>(offsets: &[O]) -> Vec<Range<usize>> {
        offsets.windows(2).map(|ends| ends[0].as_usize()..ends[1].as_usize()).collect()
    }
    fn viewed<O: OffsetSizeTrait>(array: &ArrayRef) -> (&ArrayRef, Vec<Range<usize>>) {
        let lists = array.as_list_view::<O>();
        let ranges = lists.offsets().iter().zip(lists.sizes());
        (lists.values(), ranges.map(|(&start, &size)| start.as_usize()..(start + size).as_usize()).collect())
    }
    let (items, mut ranges) = match *array.data_type() {
        DataType::List(_) => (array.as_list::<i32>().values(), between(array.as_list::<i32>().offsets())),
        DataType::LargeList(_) => {
            (array.as_list::<i64>().values(), between(array.as_list::<i64>().offsets()))
        }
        DataType::ListView(_) => viewed::<i32>(array),
        DataType::LargeListView(_) => viewed::<i64>(array),
        DataType::FixedSizeList(_, width) => {
            let (lists, width) = (array.as_fixed_size_list(), width as usize);
            (lists.values(), (0..array.len()).map(|row| row * width..(row + 1) * width).collect())
        }
        _ => return None,
    };
    let first = ranges.iter().map(|range| range.start).min().unwrap_or(0);
    let last = ranges.iter().map(|range| range.end).max().unwrap_or(0);
    for (row, range) in ranges.iter_mut().enumerate() {
        *range = if array.is_null(row) { 0..0 } else { range.start - first..range.end - first };
    }
    Some((items.slice(first, last - first), ranges))
}

pub fn numbers(array: &dyn Array, name: &str, place: Place<'_>) -> Result<Vec<f64>, Fault> {
    fn widen<T: ArrowPrimitiveType>(array: &dyn Array, widen: impl Fn(T::Native) -> f64) -> Vec<f64> {
        let mut values: Vec<_> =
            array.as_primitive::<T>().values().iter().map(|&value| widen(value)).collect();
        for (value, is_valid) in values.iter_mut().zip(array.nulls().into_iter().flatten()) {
            *value = if is_valid { *value } else { f64::NAN };
        }
        values
    }
    let is_exact = |values: &Vec<f64>| !values.iter().any(|value| value.abs() >= 2f64.powi(53));
    let values = match array.data_type() {
        DataType::Float16 => Some(widen::<Float16Type>(array, f64::from)),
        DataType::Float32 => Some(widen::<Float32Type>(array, f64::from)),
        DataType::Float64 => Some(widen::<Float64Type>(array, f64::from)),
        DataType::Int8 => Some(widen::<Int8Type>(array, f64::from)),
        DataType::Int16 => Some(widen::<Int16Type>(array, f64::from)),
        DataType::Int32 => Some(widen::<Int32Type>(array, f64::from)),
        DataType::Int64 => Some(widen::<Int64Type>(array, |value| value as f64)).filter(is_exact),
        DataType::UInt8 => Some(widen::<UInt8Type>(array, f64::from)),
        DataType::UInt16 => Some(widen::<UInt16Type>(array, f64::from)),
        DataType::UInt32 => Some(widen::<UInt32Type>(array, f64::from)),
        DataType::UInt64 => Some(widen::<UInt64Type>(array, |value| value as f64)).filter(is_exact),
        DataType::Boolean => {
            Some(array.as_boolean().iter().map(|truth| truth.map_or(f64::NAN, f64::from)).collect())
        }
        _ => None,
    };
    if let Some(values) = values {
        return Ok(values);
    }
    // By way of their digits, decimals are rounded once, and long integers are exact or refused.
    let text = to_text(array).filter(|_| !array.data_type().is_nested()).ok_or_else(|| {
        Fault::Columns(format!(
            "column {} holds {}; choose numeric columns",
            excerpt(name),
            array.data_type()
        ))
    })?;
    let value = |(row, cell): (usize, Option<&str>)| {
        let cell = cell.unwrap_or_default().as_bytes().trim_ascii();
        cell::parse(cell).map_err(|refusal| refusal.at(&place(row), name, cell))
    };
    text.iter().enumerate().map(value).collect()
}

/// The items of a list that is written as JSON or Python has it, `[1, 2.5]`, or as NumPy prints it, `[1.  2.5]`.
pub fn list_items(text: &str) -> Option<impl Iterator<Item = &str>> {
    let inside = text.trim().strip_prefix('[')?.strip_suffix(']')?.trim();
    let has_commas = inside.contains(',');
    let items = inside.split_terminator(
        move |letter: char| if has_commas { letter == ',' } else { letter.is_whitespace() },
    );
    Some(items.map(|item| item.trim().trim_matches('"')).filter(move |item| has_commas || !item.is_empty()))
}

/// Lists in text. A bare number is a list of one.
fn written<'a>(
    cells: impl Iterator<Item = Option<&'a str>>,
    name: &str,
    has_decimal_comma: bool,
    place: Place<'_>,
) -> Result<Items, Fault> {
    let (mut values, mut ranges) = (Vec::new(), Vec::new());
    for (row, text) in cells.enumerate() {
        let (text, start) = (text.unwrap_or_default().trim(), values.len());
        let parse = |item: &str| {
            let parse = if has_decimal_comma { cell::parse_with_comma } else { cell::parse };
            parse(item.as_bytes()).map_err(|refusal| match refusal {
                Refusal::Text if item == "..." => Fault::Invalid(format!(
                    "{}, column {}: the list was cut short with \"...\" when it was printed; save the whole lists, as \
                     Parquet does",
                    place(row),
                    excerpt(name)
                )),
                _ => refusal.at(&place(row), name, item.as_bytes()),
            })
        };
        match list_items(text) {
            Some(mut items) => items.try_for_each(|item| parse(item).map(|value| values.push(value)))?,
            None => values.extend(Some(parse(text)?).filter(|value| !value.is_nan())),
        }
        ranges.push(start..values.len());
    }
    Ok(Items { values, ranges: Some(ranges) })
}
