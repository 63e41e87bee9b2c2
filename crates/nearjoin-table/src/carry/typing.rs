//! The type of a column of untyped text: one that every cell has, and that keeps different cells different.
//!
//! It depends on the whole column of the input and not on the rows of a result, so all shards of a join agree on it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, Int64Array, ListArray, PrimitiveArray};
use arrow_schema::{DataType, TimeUnit};
use nearjoin_io::list_items;
use xxhash_rust::xxh3::xxh3_64;

use crate::Result;
use crate::cells::{self, Decimal, Numeral};
use crate::source::Source;
use crate::values::{from_ticks, tick_nanoseconds};

/// A 64-bit float holds every number of so many digits.
const SURE_DIGITS: usize = 15;
/// What a value takes while its spellings are compared.
const ENTRY_BYTES: usize = 64;
const FLOAT_WORDS: [&str; 6] = ["nan", "inf", "-inf", "infinity", "-infinity", "-nan"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Number,
    Boolean,
    Local,
    Zoned,
    TimeOfDay,
    List,
}

/// One cell that has a type.
struct Cell {
    class: Class,
    /// Equal for cells that become one value.
    value: i128,
    /// Cells of one shape, or that are all spelt in the usual way, become one value only if they are equal.
    shape: u64,
    is_usual: bool,
}

/// What the cells of a column have been so far.
#[derive(Default)]
struct Survey {
    class: Option<Class>,
    is_text: bool,
    cells: usize,
    shape: Option<u64>,
    has_shapes: bool,
    has_unusual: bool,
    has_digits: bool,
    has_fractions: bool,
    /// Whole numbers as `1`, and as `1.0`.
    has_integers: bool,
    has_whole_floats: bool,
    has_negative: bool,
    /// Integers above the signed ones, and integers that no float equals.
    has_huge: bool,
    has_inexact: bool,
    has_clock: bool,
    has_nanoseconds: bool,
    has_distant_times: bool,
}

impl Survey {
    fn add(&mut self, source: &Source, text: &str) {
        match self.read(source, text) {
            Some(Cell { class, shape, is_usual, .. }) if *self.class.get_or_insert(class) == class => {
                self.cells += 1;
                self.has_shapes |= *self.shape.get_or_insert(shape) != shape;
                self.has_unusual |= !is_usual;
            }
            _ => self.is_text = true,
        }
    }

    fn read(&mut self, source: &Source, text: &str) -> Option<Cell> {
        let cell = |class, value, shape| Some(Cell { class, value, shape, is_usual: class == Class::List });
        if let Some(number) = self.number(&source.number(text)) {
            return Some(number);
        }
        if let Some(truth) = boolean(text) {
            return cell(
                Class::Boolean,
                truth.into(),
                text.bytes()
                    .take(2)
                    .map(|letter| u64::from(letter & 32))
                    .fold(0, |shape, case| 2 * shape + case),
            );
        }
        if let Some(mut items) = list_items(text) {
            // Quotes make text of a number, though not of what JSON has no number for.
            let has_text = text
                .split('"')
                .skip(1)
                .step_by(2)
                .any(|item| !FLOAT_WORDS.iter().any(|word| item.eq_ignore_ascii_case(word)));
            return (!has_text && items.all(|item| self.item(item))).then(|| cell(Class::List, 0, 0))?;
        }
        let (class, nanoseconds) = [Class::Local, Class::Zoned, Class::TimeOfDay]
            .into_iter()
            .find_map(|class| Some((class, time(text, class)?)))?;
        self.has_clock |= text.contains(':');
        self.has_nanoseconds |= nanoseconds % 1000 != 0;
        self.has_distant_times |= i64::try_from(nanoseconds).is_err();
        let zone =
            text.get(10..).and_then(|clock| Some(&clock[clock.find(['Z', '+', '-'])?..])).unwrap_or_default();
        let separator =
            if class == Class::TimeOfDay { 0 } else { text.as_bytes().get(10).copied().unwrap_or(0) };
        cell(class, nanoseconds, xxh3_64(zone.as_bytes()) ^ (text.len() as u64) << 8 ^ u64::from(separator))
    }

    fn number(&mut self, text: &str) -> Option<Cell> {
        let cell = |value: f64, shape: usize, is_usual| {
            Some(Cell { class: Class::Number, value: value.to_bits().into(), shape: shape as u64, is_usual })
        };
        let Some(numeral) = Numeral::parse(text) else {
            FLOAT_WORDS.iter().find(|word| text.eq_ignore_ascii_case(word))?;
            self.has_fractions = true;
            return cell(text.parse().ok()?, usize::MAX, true);
        };
        self.has_digits = true;
        let Numeral { whole, fraction, exponent, .. } = numeral;
        if fraction.is_empty() && exponent.is_none() && text != "-0" {
            let value = self.integer(text)?;
            return cell(value as f64, 0, true);
        }
        self.has_fractions = true;
        let value = cells::float::<f64>(text).ok()?;
        let digits = if whole.trim_start_matches('0').is_empty() {
            fraction.trim_start_matches('0').len()
        } else {
            whole.len() + fraction.len()
        };
        let is_sure = digits <= SURE_DIGITS && (value.is_normal() || digits == 0);
        let is_spelt = |printed: String| {
            Decimal::parse(&printed).zip(Decimal::parse(text)).is_some_and(|(ours, theirs)| ours == theirs)
        };
        let is_shortest = is_sure || is_spelt(format!("{value:e}"));
        if !is_shortest && !is_spelt(format!("{value:.*e}", digits.saturating_sub(1))) {
            return None;
        }
        self.has_whole_floats |= fraction == "0" && exponent.is_none();
        let is_padded = fraction.ends_with('0') && (fraction.len() > 1 || exponent.is_some());
        let needs_exponent = value != 0.0 && !(1e-4..1e16).contains(&value.abs());
        let is_usual = is_shortest && !is_padded && !whole.is_empty() && exponent.is_some() == needs_exponent;
        let marks = usize::from(exponent.is_some()) << 32 | usize::from(whole.is_empty()) << 33;
        cell(value, fraction.len() | marks, is_usual)
    }

    fn integer(&mut self, text: &str) -> Option<i128> {
        let value =
            text.parse::<i64>().map(i128::from).or_else(|_| text.parse::<u64>().map(i128::from)).ok()?;
        self.has_integers = true;
        self.has_negative |= value < 0;
        self.has_huge |= value > i64::MAX.into();
        self.has_inexact |= text.len() > SURE_DIGITS && value as f64 as i128 != value;
        Some(value)
    }

    /// Whether an item of a list is a number, or null.
    fn item(&mut self, text: &str) -> bool {
        let digits = text.strip_prefix('-').unwrap_or(text);
        if digits.bytes().all(|digit| digit.is_ascii_digit()) {
            return Numeral::parse(text).is_some() && self.integer(text).is_some();
        }
        self.has_fractions |= text != "null";
        text == "null" || (!text.starts_with('+') && cells::float::<f64>(text).is_ok())
    }

    fn data_type(&self) -> Option<DataType> {
        let number = match (self.has_fractions, self.has_huge) {
            (true, _) => (!self.has_inexact).then_some(DataType::Float64),
            (false, true) => (!self.has_negative).then_some(DataType::UInt64),
            (false, false) => Some(DataType::Int64),
        };
        let unit = if self.has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        let unit = Some(unit).filter(|_| !(self.has_nanoseconds && self.has_distant_times));
        match self.class.filter(|_| !self.is_text)? {
            Class::Number => number.filter(|_| self.has_digits),
            Class::Boolean => Some(DataType::Boolean),
            Class::Local if !self.has_clock => Some(DataType::Date32),
            Class::Local => Some(DataType::Timestamp(unit?, None)),
            Class::Zoned => Some(DataType::Timestamp(unit?, Some("UTC".into()))),
            Class::TimeOfDay => Some(DataType::Time64(unit?)),
            Class::List => Some(DataType::new_list(number?, true)),
        }
    }

    fn may_merge_cells(&self) -> bool {
        self.has_shapes && (self.has_unusual || self.has_integers && self.has_whole_floats)
    }
}

/// The type of each of some columns of one input.
pub fn survey(sources: &[Source]) -> Result<Vec<DataType>> {
    let Some(first) = sources.first() else { return Ok(Vec::new()) };
    let mut surveys: Vec<_> = sources.iter().map(|_| Survey::default()).collect();
    for part in first.input.open()?.read(&sources.iter().map(|source| source.position).collect::<Vec<_>>())? {
        let part = part?;
        for (survey, source) in surveys.iter_mut().zip(sources) {
            let mut cells = filled(part.column(source.position)).flatten();
            while let Some(cell) = cells.next().filter(|_| !survey.is_text) {
                survey.add(source, cell);
            }
        }
        if surveys.iter().all(|survey| survey.is_text) {
            break;
        }
    }
    let settle = |(survey, source): (&Survey, &Source)| {
        Ok(match survey.data_type() {
            Some(data_type) if !(survey.may_merge_cells() && merges_cells(source, survey.cells)?) => {
                data_type
            }
            _ => DataType::LargeUtf8,
        })
    };
    surveys.iter().zip(sources).map(settle).collect()
}

/// Whether two different cells have one value. The values take turns, so that those of one turn fit in memory.
fn merges_cells(source: &Source, cells: usize) -> Result<bool> {
    let turns = cells.div_ceil((source.input.options().room() / ENTRY_BYTES).max(1 << 18)) as u64;
    for turn in 0..turns {
        let (mut spellings, mut survey) = (HashMap::new(), Survey::default());
        for part in source.read()? {
            for text in filled(part?.column(source.position)).flatten() {
                let value = survey.read(source, text).map_or(0, |cell| cell.value);
                let spelling = xxh3_64(text.as_bytes());
                if xxh3_64(&value.to_le_bytes()) % turns == turn
                    && *spellings.entry(value).or_insert(spelling) != spelling
                {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

/// The cells without their padding. Some programs write a missing number as `""`.
fn filled(cells: &ArrayRef) -> impl Iterator<Item = Option<&str>> {
    cells.as_string::<i64>().iter().map(|cell| cell.map(str::trim_ascii).filter(|cell| !cell.is_empty()))
}

fn boolean(text: &str) -> Option<bool> {
    ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)).map(|truth| truth == 1)
}

fn time(text: &str, class: Class) -> Option<i128> {
    match class {
        // Without seconds, it may as well be minutes and seconds, or a chapter and a verse.
        Class::TimeOfDay => cells::time_of_day(text).ok().filter(|_| text.len() > 5),
        _ => cells::instant(text, class == Class::Zoned).ok(),
    }
}

/// Cells of a column in the type, other than text, that [`survey`] found for it.
pub fn parse(cells: &ArrayRef, data_type: &DataType, source: &Source) -> Result<ArrayRef> {
    fn numbers<T: ArrowPrimitiveType<Native: std::str::FromStr>>(
        cells: &ArrayRef,
        source: &Source,
    ) -> ArrayRef {
        let values = filled(cells).map(|cell| source.number(cell?).parse::<T::Native>().ok());
        Arc::new(values.collect::<PrimitiveArray<T>>())
    }
    fn lists<T: ArrowPrimitiveType<Native: std::str::FromStr>>(cells: &ArrayRef) -> ArrayRef {
        let lists = filled(cells).map(|cell| Some(list_items(cell?)?.map(|item| item.parse().ok())));
        Arc::new(ListArray::from_iter_primitive::<T, _, _>(lists))
    }
    Ok(match data_type {
        DataType::Int64 => numbers::<Int64Type>(cells, source),
        DataType::UInt64 => numbers::<UInt64Type>(cells, source),
        DataType::Float64 => numbers::<Float64Type>(cells, source),
        DataType::Boolean => Arc::new(filled(cells).map(|cell| boolean(cell?)).collect::<BooleanArray>()),
        DataType::List(item) => match item.data_type() {
            DataType::Int64 => lists::<Int64Type>(cells),
            DataType::UInt64 => lists::<UInt64Type>(cells),
            _ => lists::<Float64Type>(cells),
        },
        _ => {
            let class = match data_type {
                DataType::Time64(_) => Class::TimeOfDay,
                DataType::Timestamp(_, Some(_)) => Class::Zoned,
                _ => Class::Local,
            };
            let tick = tick_nanoseconds(data_type);
            let ticks = filled(cells).map(|cell| Some((time(cell?, class)? / tick) as i64));
            from_ticks(ticks.collect::<Int64Array>(), data_type)?
        }
    })
}
