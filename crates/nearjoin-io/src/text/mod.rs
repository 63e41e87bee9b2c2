//! Typed values as text: numbers in the shortest form that reads back exactly, and times as in ISO 8601.

mod pandas;
mod time;

use std::io::Write;

use arrow_array::builder::LargeStringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayAccessor, ArrayRef, ArrowPrimitiveType, LargeStringArray, downcast_run_array};
use arrow_schema::{DataType, Field};

use crate::logical::{BOOL8, UUID};

/// Appends the value of a row that is not null, in UTF-8.
pub type Printer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + Sync + 'a>;

/// The values as a CSV file would hold them, without quotes. `None` for a type that has no such form, as a list.
pub fn to_text(array: &dyn Array) -> Option<LargeStringArray> {
    to_text_of(&Field::new("", DataType::Null, true), array)
}

/// The same for values of a field's logical type, such as UUIDs. Only the field's metadata counts, so the array
/// may have any layout.
pub fn to_text_of(field: &Field, array: &dyn Array) -> Option<LargeStringArray> {
    let print = printer(field, array)?;
    let nulls = array.logical_nulls();
    let (mut builder, mut text) = (LargeStringBuilder::new(), Vec::new());
    for row in 0..array.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            builder.append_null();
        } else {
            text.clear();
            print(row, &mut text);
            builder.append_value(String::from_utf8_lossy(&text));
        }
    }
    Some(builder.finish())
}

/// A dictionary, or runs: values that rows share.
pub struct Shared<'a> {
    values: &'a ArrayRef,
    place: Box<dyn Fn(usize) -> usize + Sync + 'a>,
}

impl<'a> Shared<'a> {
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        if let Some(dictionary) = array.as_any_dictionary_opt() {
            let values = dictionary.values();
            let keys = if values.is_empty() { Vec::new() } else { dictionary.normalized_keys() };
            return Some(Self { values, place: Box::new(move |row| keys[row]) });
        }
        downcast_run_array!(
            array => Some(Self { values: array.values(), place: Box::new(|row| array.get_physical_index(row)) }),
            _ => None
        )
    }

    /// Prints the rows by what prints the values.
    pub fn print(self, printer: impl FnOnce(&'a dyn Array) -> Option<Printer<'a>>) -> Option<Printer<'a>> {
        let print = printer(self.values)?;
        Some(Box::new(move |row, text| print((self.place)(row), text)))
    }
}

pub fn printer<'a>(field: &Field, array: &'a dyn Array) -> Option<Printer<'a>> {
    if let Some(shared) = Shared::of(array) {
        return shared.print(|values| printer(field, values));
    }
    match (field.extension_type_name(), array.data_type()) {
        (Some(UUID), DataType::FixedSizeBinary(16)) => {
            let values = array.as_fixed_size_binary();
            Some(Box::new(|row, text| print_uuid(values.value(row), text)))
        }
        (Some(BOOL8), DataType::Int8) => {
            let values = array.as_primitive::<Int8Type>();
            Some(Box::new(|row, text| print_boolean(values.value(row) != 0, text)))
        }
        (Some(pandas::PERIOD), _) => pandas::periods(field, array),
        (Some(pandas::INTERVAL), _) => pandas::intervals(field, array),
        // There is no telling what the numbers stand for.
        (Some(_), storage) if storage.is_numeric() => None,
        _ => storage(field, array),
    }
}

fn storage<'a>(field: &Field, array: &'a dyn Array) -> Option<Printer<'a>> {
    Some(match *array.data_type() {
        DataType::Null => Box::new(|_, _| {}),
        DataType::Boolean => {
            let values = array.as_boolean();
            Box::new(|row, text| print_boolean(values.value(row), text))
        }
        DataType::Int8 => integers::<Int8Type>(array),
        DataType::Int16 => integers::<Int16Type>(array),
        DataType::Int32 => integers::<Int32Type>(array),
        DataType::Int64 => integers::<Int64Type>(array),
        DataType::UInt8 => integers::<UInt8Type>(array),
        DataType::UInt16 => integers::<UInt16Type>(array),
        DataType::UInt32 => integers::<UInt32Type>(array),
        DataType::UInt64 => integers::<UInt64Type>(array),
        DataType::Float16 => floats::<Float16Type, _>(array, f32::from),
        DataType::Float32 => floats::<Float32Type, _>(array, f32::from),
        DataType::Float64 => floats::<Float64Type, _>(array, f64::from),
        DataType::Decimal32(_, scale) => decimals::<Decimal32Type>(array, scale),
        DataType::Decimal64(_, scale) => decimals::<Decimal64Type>(array, scale),
        DataType::Decimal128(_, scale) => decimals::<Decimal128Type>(array, scale),
        DataType::Decimal256(_, scale) => decimals::<Decimal256Type>(array, scale),
        DataType::Utf8 => strings(array.as_string::<i32>()),
        DataType::LargeUtf8 => strings(array.as_string::<i64>()),
        DataType::Utf8View => strings(array.as_string_view()),
        DataType::Binary => bytes(array.as_binary::<i32>()),
        DataType::LargeBinary => bytes(array.as_binary::<i64>()),
        DataType::BinaryView => bytes(array.as_binary_view()),
        DataType::FixedSizeBinary(_) => bytes(array.as_fixed_size_binary()),
        _ => return time::printer(field, array),
    })
}

fn strings<'a>(values: impl ArrayAccessor<Item = &'a str> + 'a) -> Printer<'a> {
    Box::new(move |row, text| text.extend(values.value(row).as_bytes()))
}

fn bytes<'a>(values: impl ArrayAccessor<Item = &'a [u8]> + 'a) -> Printer<'a> {
    Box::new(move |row, text| print_bytes(values.value(row), text))
}

fn integers<T: ArrowPrimitiveType<Native: itoa::Integer>>(array: &dyn Array) -> Printer<'_> {
    let values: &[T::Native] = array.as_primitive::<T>().values();
    Box::new(|row, text| text.extend(itoa::Buffer::new().format(values[row]).as_bytes()))
}

fn floats<T: ArrowPrimitiveType, F: zmij::Float + 'static>(
    array: &dyn Array,
    widen: fn(T::Native) -> F,
) -> Printer<'_> {
    let values: &[T::Native] = array.as_primitive::<T>().values();
    Box::new(move |row, text| text.extend(zmij::Buffer::new().format(widen(values[row])).as_bytes()))
}

fn decimals<T: ArrowPrimitiveType<Native: ToString>>(array: &dyn Array, scale: i8) -> Printer<'_> {
    let values: &[T::Native] = array.as_primitive::<T>().values();
    let places = usize::from(scale.unsigned_abs());
    Box::new(move |row, text| {
        let unscaled = values[row].to_string();
        let (sign, digits) = unscaled.split_at(usize::from(unscaled.starts_with('-')));
        let _ = if scale > 0 {
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
            write!(text, "{sign}{whole:0>1}.{fraction:0>places$}")
        } else {
            write!(text, "{unscaled}{}", "0".repeat(if digits == "0" { 0 } else { places }))
        };
    })
}

/// Printable ASCII as it is, and any other byte, or a backslash, as `\xNN`.
fn print_bytes(bytes: &[u8], text: &mut Vec<u8>) {
    for &byte in bytes {
        if matches!(byte, b' '..=b'~') && byte != b'\\' {
            text.push(byte);
        } else {
            let _ = write!(text, "\\x{byte:02X}");
        }
    }
}

fn print_boolean(value: bool, text: &mut Vec<u8>) {
    text.extend(if value { "true" } else { "false" }.as_bytes());
}

fn print_uuid(bytes: &[u8], text: &mut Vec<u8>) {
    for (place, byte) in bytes.iter().enumerate() {
        text.extend(matches!(place, 4 | 6 | 8 | 10).then_some(b'-'));
        text.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
    }
}
