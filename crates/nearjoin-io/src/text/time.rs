//! Dates, times and spans of time as in ISO 8601.

use std::io::Write;

use arrow_array::Array;
use arrow_array::types::IntervalMonthDayNano;
use arrow_buffer::ScalarBuffer;
use arrow_schema::{DataType, Field, TimeUnit};

use super::Printer;
use crate::logical::{self, ADJUSTED_TO_UTC};

pub const SECONDS_PER_DAY: i64 = 86_400;

pub fn printer<'a>(field: &Field, array: &'a dyn Array) -> Option<Printer<'a>> {
    Some(match *array.data_type() {
        DataType::Date32 => times(array, print_date),
        DataType::Date64 => {
            times(array, |ticks, text| print_date(ticks.div_euclid(1000 * SECONDS_PER_DAY), text))
        }
        DataType::Time32(unit) | DataType::Time64(unit) => {
            let zone = field.metadata().contains_key(ADJUSTED_TO_UTC).then_some(b'Z');
            times(array, move |ticks, text| {
                print_time(ticks, unit, text);
                text.extend(zone);
            })
        }
        DataType::Timestamp(unit, ref zone) => times(array, move |ticks, text| {
            let day = SECONDS_PER_DAY * per_second(unit);
            print_date(ticks.div_euclid(day), text);
            text.push(b'T');
            print_time(ticks.rem_euclid(day), unit, text);
            text.extend(zone.as_ref().map(|_| b'Z'));
        }),
        DataType::Duration(unit) => times(array, move |ticks, text| {
            text.extend(if ticks < 0 { "-PT" } else { "PT" }.as_bytes());
            print_seconds(ticks, unit, text);
        }),
        DataType::Interval(_) => {
            let interval = logical::intervals(array)?;
            Box::new(move |row, text| print_interval(interval(row), text))
        }
        _ => return None,
    })
}

fn times<'a>(array: &dyn Array, print: impl Fn(i64, &mut Vec<u8>) + Sync + 'a) -> Printer<'a> {
    let data = array.to_data();
    let buffer = data.buffers()[0].clone();
    if data.data_type().primitive_width() == Some(4) {
        let ticks = ScalarBuffer::<i32>::new(buffer, data.offset(), data.len());
        Box::new(move |row, text| print(ticks[row].into(), text))
    } else {
        let ticks = ScalarBuffer::<i64>::new(buffer, data.offset(), data.len());
        Box::new(move |row, text| print(ticks[row], text))
    }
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
pub fn print_date(days_since_1970: i64, text: &mut Vec<u8>) {
    // Years start in March here, so that a leap day is the last of its year. An era is 400 years.
    let days = days_since_1970 + 719_468;
    let (era, day) = (days.div_euclid(146_097), days.rem_euclid(146_097));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    let day = day - (153 * month + 2) / 5 + 1;
    let (year, month) = (400 * era + year + i64::from(month >= 10), (month + 2) % 12 + 1);
    print_year(year, text);
    for part in [month, day] {
        text.push(b'-');
        print_padded(part, 2, text);
    }
}

pub fn print_year(year: i64, text: &mut Vec<u8>) {
    match year {
        0..=9999 => print_padded(year, 4, text),
        _ => drop(write!(text, "{year:+05}")),
    }
}

fn print_time(ticks: i64, unit: TimeUnit, text: &mut Vec<u8>) {
    let seconds = ticks.div_euclid(per_second(unit));
    print_padded(seconds / 3600, 2, text);
    for part in [seconds / 60 % 60, seconds % 60] {
        text.push(b':');
        print_padded(part, 2, text);
    }
    print_fraction(ticks.rem_euclid(per_second(unit)), unit, text);
}

/// Each part has its own sign, since neither a month nor a day has a fixed length.
fn print_interval(interval: IntervalMonthDayNano, text: &mut Vec<u8>) {
    text.push(b'P');
    for (count, unit) in [(interval.months, 'M'), (interval.days, 'D')] {
        if count != 0 {
            let _ = write!(text, "{count}{unit}");
        }
    }
    if interval.nanoseconds != 0 || interval == IntervalMonthDayNano::ZERO {
        text.extend(if interval.nanoseconds < 0 { "T-" } else { "T" }.as_bytes());
        print_seconds(interval.nanoseconds, TimeUnit::Nanosecond, text);
    }
}

/// Without the sign.
fn print_seconds(ticks: i64, unit: TimeUnit, text: &mut Vec<u8>) {
    text.extend(itoa::Buffer::new().format((ticks / per_second(unit)).unsigned_abs()).as_bytes());
    print_fraction((ticks % per_second(unit)).abs(), unit, text);
    text.push(b'S');
}

fn print_fraction(ticks: i64, unit: TimeUnit, text: &mut Vec<u8>) {
    if ticks != 0 {
        text.push(b'.');
        print_padded(ticks, per_second(unit).ilog10() as usize, text);
        while text.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn print_padded(number: i64, places: usize, text: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    text.extend((digits.len()..places).map(|_| b'0'));
    text.extend(digits.as_bytes());
}
