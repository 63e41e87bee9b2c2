//! Typed values as text: numbers in the shortest form that reads back exactly, and times as in ISO 8601.

use std::io::Write;

use arrow_array::builder::LargeStringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, LargeStringArray};
use arrow_buffer::ScalarBuffer;
use arrow_schema::{DataType, TimeUnit};

const SECONDS_PER_DAY: i64 = 86_400;

/// Appends the value of a row that is not null, in UTF-8.
pub type Printer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + Sync + 'a>;

/// The values as a CSV file would hold them, without quotes. `None` for a type that has no such form, as a list.
pub fn to_text(array: &dyn Array) -> Option<LargeStringArray> {
    let print = printer(array)?;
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

pub fn printer(array: &dyn Array) -> Option<Printer<'_>> {
    Some(match *array.data_type() {
        DataType::Null => Box::new(|_, _| {}),
        DataType::Boolean => {
            let values = array.as_boolean();
            Box::new(|row, text| text.extend(if values.value(row) { "true" } else { "false" }.as_bytes()))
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
        DataType::Utf8 => {
            let values = array.as_string::<i32>();
            Box::new(|row, text| text.extend(values.value(row).as_bytes()))
        }
        DataType::LargeUtf8 => {
            let values = array.as_string::<i64>();
            Box::new(|row, text| text.extend(values.value(row).as_bytes()))
        }
        DataType::LargeBinary => {
            let values = array.as_binary::<i64>();
            Box::new(|row, text| print_bytes(values.value(row), text))
        }
        DataType::FixedSizeBinary(_) => {
            let values = array.as_fixed_size_binary();
            Box::new(|row, text| print_bytes(values.value(row), text))
        }
        DataType::Date32 => times(array, print_date),
        DataType::Date64 => {
            times(array, |ticks, text| print_date(ticks.div_euclid(1000 * SECONDS_PER_DAY), text))
        }
        DataType::Time32(unit) | DataType::Time64(unit) => {
            times(array, move |ticks, text| print_time(ticks, unit, text))
        }
        DataType::Timestamp(unit, ref zone) => times(array, move |ticks, text| {
            let day = SECONDS_PER_DAY * per_second(unit);
            print_date(ticks.div_euclid(day), text);
            text.push(b'T');
            print_time(ticks.rem_euclid(day), unit, text);
            text.extend(zone.as_ref().map(|_| b'Z'));
        }),
        DataType::Duration(unit) => times(array, move |ticks, text| {
            let seconds = (ticks / per_second(unit)).unsigned_abs();
            let _ = write!(text, "{}PT{seconds}", if ticks < 0 { "-" } else { "" });
            print_fraction((ticks % per_second(unit)).abs(), unit, text);
            text.push(b'S');
        }),
        _ => return None,
    })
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

fn times<'a>(array: &dyn Array, print: impl Fn(i64, &mut Vec<u8>) + Sync + 'a) -> Printer<'a> {
    let data = array.to_data();
    let ticks: ScalarBuffer<i64> = match data.data_type().primitive_width() {
        Some(4) => data.buffer::<i32>(0)[..data.len()].iter().map(|&ticks| i64::from(ticks)).collect(),
        _ => ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()),
    };
    Box::new(move |row, text| print(ticks[row], text))
}

fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// Howard Hinnant's `civil_from_days`. Unlike a calendar library, it takes every day that a file can hold.
fn print_date(days_since_1970: i64, text: &mut Vec<u8>) {
    // Years start in March here, so that a leap day is the last of its year. An era is 400 years.
    let days = days_since_1970 + 719_468;
    let (era, day) = (days.div_euclid(146_097), days.rem_euclid(146_097));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    let day = day - (153 * month + 2) / 5 + 1;
    let (year, month) = (400 * era + year + i64::from(month >= 10), (month + 2) % 12 + 1);
    let _ = match year {
        0..=9999 => write!(text, "{year:04}-{month:02}-{day:02}"),
        _ => write!(text, "{year:+05}-{month:02}-{day:02}"),
    };
}

fn print_time(ticks: i64, unit: TimeUnit, text: &mut Vec<u8>) {
    let seconds = ticks.div_euclid(per_second(unit));
    let _ = write!(text, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    print_fraction(ticks.rem_euclid(per_second(unit)), unit, text);
}

fn print_fraction(ticks: i64, unit: TimeUnit, text: &mut Vec<u8>) {
    if ticks != 0 {
        let _ = write!(text, ".{ticks:0places$}", places = per_second(unit).ilog10() as usize);
        while text.pop_if(|digit| *digit == b'0').is_some() {}
    }
}
