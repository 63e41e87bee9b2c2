//! The extension types of pandas, as pandas prints them.

use std::io::Write;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::{DataType, Field};

use super::time::{SECONDS_PER_DAY, print_date, print_year};
use super::{Printer, printer};

pub const PERIOD: &str = "pandas.period";
pub const INTERVAL: &str = "pandas.interval";

const WEEKDAYS: [&str; 7] = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];

/// What a period's number counts, from the one that holds the start of 1970.
#[derive(Clone, Copy)]
enum Frequency {
    Years,
    Quarters,
    Months,
    /// That end so many days after Monday.
    Weeks(i64),
    BusinessDays,
    Days,
    /// Of so many minutes.
    Minutes(i64),
    /// With so many decimal places.
    Seconds(u32),
}

impl Frequency {
    /// A multiple, as in `2M`, makes a period longer and leaves its number as it is. So does a year's last month.
    fn parse(name: &str) -> Option<Self> {
        let name = name.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let (unit, end) = name.split_once('-').unwrap_or((name, "SUN"));
        Some(match unit {
            "Y" | "A" => Self::Years,
            "Q" => Self::Quarters,
            "M" => Self::Months,
            "W" => Self::Weeks(WEEKDAYS.iter().position(|&day| day == end)? as i64),
            "B" => Self::BusinessDays,
            "D" => Self::Days,
            "h" | "H" => Self::Minutes(60),
            "min" | "T" => Self::Minutes(1),
            "s" | "S" => Self::Seconds(0),
            "ms" | "L" => Self::Seconds(3),
            "us" | "U" => Self::Seconds(6),
            "ns" | "N" => Self::Seconds(9),
            _ => return None,
        })
    }

    fn print(self, period: i64, text: &mut Vec<u8>) {
        // No calendar reaches so far, and the sums below stay in range.
        let coarse = period.clamp(-1 << 56, 1 << 56);
        match self {
            Self::Years => print_year(1970 + coarse, text),
            Self::Quarters => {
                print_year(1970 + coarse.div_euclid(4), text);
                let _ = write!(text, "Q{}", coarse.rem_euclid(4) + 1);
            }
            Self::Months => {
                print_year(1970 + coarse.div_euclid(12), text);
                let _ = write!(text, "-{:02}", coarse.rem_euclid(12) + 1);
            }
            Self::Weeks(end) => {
                let last = 7 * coarse + (end + 1) % 7 - 4;
                print_date(last - 6, text);
                text.push(b'/');
                print_date(last, text);
            }
            Self::BusinessDays => {
                print_date(7 * (coarse + 3).div_euclid(5) + (coarse + 3).rem_euclid(5) - 3, text)
            }
            Self::Days => print_date(coarse, text),
            Self::Minutes(length) => print_minute(coarse * length, text),
            Self::Seconds(places) => {
                let (seconds, fraction) =
                    (period.div_euclid(10i64.pow(places)), period.rem_euclid(10i64.pow(places)));
                print_minute(seconds.div_euclid(60), text);
                let _ = write!(text, ":{:02}", seconds.rem_euclid(60));
                if places > 0 {
                    let _ = write!(text, ".{fraction:0places$}", places = places as usize);
                }
            }
        }
    }
}

fn print_minute(minutes: i64, text: &mut Vec<u8>) {
    const PER_DAY: i64 = SECONDS_PER_DAY / 60;
    print_date(minutes.div_euclid(PER_DAY), text);
    let _ = write!(text, " {:02}:{:02}", minutes.rem_euclid(PER_DAY) / 60, minutes.rem_euclid(60));
}

fn parameter(field: &Field, name: &str) -> Option<String> {
    let parameters: serde_json::Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
    parameters[name].as_str().map(String::from)
}

pub fn periods<'a>(field: &Field, array: &'a dyn Array) -> Option<Printer<'a>> {
    let frequency = Frequency::parse(&parameter(field, "freq")?)?;
    let periods = array.as_primitive_opt::<Int64Type>()?;
    Some(Box::new(move |row, text| frequency.print(periods.value(row), text)))
}

/// As `(0, 1]`.
pub fn intervals<'a>(field: &Field, array: &'a dyn Array) -> Option<Printer<'a>> {
    let [open, close] = match parameter(field, "closed")?.as_str() {
        "left" => *b"[)",
        "right" => *b"(]",
        "both" => *b"[]",
        _ => *b"()",
    };
    let [left, right] = array.as_struct_opt()?.columns() else { return None };
    let plain = Field::new("", DataType::Null, true);
    let (left, right) = (printer(&plain, left)?, printer(&plain, right)?);
    Some(Box::new(move |row, text| {
        text.push(open);
        left(row, text);
        text.extend(b", ");
        right(row, text);
        text.push(close);
    }))
}
