//! The type of a column of untyped text: one that every cell has, and that keeps different cells different.
//!
//! It depends on the whole column of the input and not on the rows of a result, so all shards of a join agree on it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, FixedSizeBinaryArray, Int64Array, ListArray, PrimitiveArray,
    new_null_array,
};
use arrow_schema::{DataType, TimeUnit};
use nearjoin_io::list_items;
use xxhash_rust::xxh3::xxh3_64;

use crate::Result;
use crate::cells::{self, Decimal, Numeral};
use crate::source::{Source, TYPESET_MINUS};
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
    /// Equal for cells that become one value. `None` if its spelling does not matter, as in a list or in `NaN`.
    value: Option<i128>,
    /// Cells of one shape, or that are all spelt in the usual way, become one value only if they are equal.
    shape: Shape,
    is_usual: bool,
}

/// How a value is spelt.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Plain,
    Fraction {
        places: usize,
        has_whole: bool,
    },
    /// With one digit other than 0 before the point.
    Scientific {
        places: usize,
        is_capital: bool,
        exponent_length: usize,
    },
    /// The zone is hashed.
    Time {
        length: usize,
        separator: Option<u8>,
        zone: u64,
    },
    /// The hash of a cell that follows no pattern.
    Other(u64),
}

impl Shape {
    fn other(text: &str) -> Self {
        Self::Other(xxh3_64(text.as_bytes()))
    }
}

impl Cell {
    fn unchecked(class: Class) -> Self {
        Self { class, value: None, shape: Shape::Plain, is_usual: true }
    }

    fn number(value: f64, shape: Shape, is_usual: bool) -> Self {
        Self { class: Class::Number, value: Some(value.to_bits().into()), shape, is_usual }
    }
}

/// What the cells of a column have been so far.
#[derive(Default)]
struct Survey {
    class: Option<Class>,
    is_text: bool,
    cells: usize,
    shape: Option<Shape>,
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
        if let Some(number) = self.number(&source.number(text)) {
            let unusual = |cell| Cell { shape: Shape::other(text), is_usual: false, ..cell };
            return Some(if text.starts_with(TYPESET_MINUS) { unusual(number) } else { number });
        }
        if let Some(truth) = cells::truth(text) {
            let is_usual = text.bytes().all(|letter| letter.is_ascii_lowercase());
            return Some(Cell {
                class: Class::Boolean,
                value: Some(truth.into()),
                shape: Shape::other(text),
                is_usual,
            });
        }
        self.list(text).or_else(|| self.time(text))
    }

    fn list(&mut self, text: &str) -> Option<Cell> {
        let mut items = list_items(text)?;
        // Quotes make text of a number, though not of what JSON has no number for.
        let mut quoted = text.split('"').skip(1).step_by(2);
        (quoted.all(is_float_word) && items.all(|item| self.item(item))).then(|| Cell::unchecked(Class::List))
    }

    fn time(&mut self, text: &str) -> Option<Cell> {
        const DATE_LENGTH: usize = "2024-01-31".len();
        let read = |class| Some((class, time(text, class)?));
        let (class, nanoseconds) =
            [Class::Local, Class::Zoned, Class::TimeOfDay].into_iter().find_map(read)?;
        self.has_clock |= text.contains(':');
        self.has_nanoseconds |= nanoseconds % 1000 != 0;
        self.has_distant_times |= i64::try_from(nanoseconds).is_err();
        let clock = if class == Class::TimeOfDay { "" } else { &text[DATE_LENGTH..] };
        let zone = clock.find(['Z', '+', '-']).map_or("", |start| &clock[start..]);
        let shape = Shape::Time {
            length: text.len(),
            separator: clock.bytes().next(),
            zone: xxh3_64(zone.as_bytes()),
        };
        Some(Cell { class, value: Some(nanoseconds), shape, is_usual: false })
    }

    fn number(&mut self, text: &str) -> Option<Cell> {
        let Some(numeral) = Numeral::parse(text) else {
            let is_word = is_float_word(text);
            self.has_fractions |= is_word;
            return is_word.then(|| Cell::unchecked(Class::Number));
        };
        self.has_digits = true;
        if numeral.fraction.is_empty() && numeral.exponent.is_none() && text != "-0" {
            return Some(Cell::number(self.integer(text)? as f64, Shape::Plain, true));
        }
        self.has_fractions = true;
        self.has_whole_floats |= numeral.fraction == "0" && numeral.exponent.is_none();
        float(text, &numeral)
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

fn is_float_word(text: &str) -> bool {
    FLOAT_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// `None` unless the nearest float, printed with as many digits or with the fewest, is that number again.
fn float(text: &str, &Numeral { whole, fraction, exponent, .. }: &Numeral<'_>) -> Option<Cell> {
    let value = cells::float::<f64>(text).ok()?;
    let is_below_one = matches!(whole, "" | "0");
    let digits =
        if is_below_one { fraction.trim_start_matches('0').len() } else { whole.len() + fraction.len() };
    let is_spelt =
        |printed: String| Decimal::parse(&printed).is_some_and(|ours| Some(ours) == Decimal::parse(text));
    let is_sure = digits <= SURE_DIGITS && (value.is_normal() || digits == 0);
    let is_shortest = is_sure || is_spelt(format!("{value:e}"));
    if !is_shortest && !is_spelt(format!("{value:.*e}", digits.saturating_sub(1))) {
        return None;
    }
    let places = fraction.len();
    let needs_exponent = value != 0.0 && !(1e-4..1e16).contains(&value.abs());
    let (shape, is_usual) = match exponent {
        None => {
            let has_whole = !whole.is_empty();
            let is_padded = places > 1 && fraction.ends_with('0');
            (Shape::Fraction { places, has_whole }, has_whole && places > 0 && !is_padded && !needs_exponent)
        }
        Some(exponent) if whole.len() == 1 && !is_below_one => {
            let shape =
                Shape::Scientific { places, is_capital: text.contains('E'), exponent_length: exponent.len() };
            (shape, needs_exponent && !fraction.ends_with('0'))
        }
        Some(_) => (Shape::other(text), false),
    };
    Some(Cell::number(value, shape, is_usual && is_shortest))
}

/// The type of each of some columns of one input. It is `Null` for one whose cells are all blank.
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
            None if survey.cells == 0 && !survey.is_text => DataType::Null,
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
                let Some(value) = survey.read(source, text).and_then(|cell| cell.value) else { continue };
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

fn time(text: &str, class: Class) -> Option<i128> {
    match class {
        // Without seconds, it may as well be minutes and seconds, or a chapter and a verse.
        Class::TimeOfDay => cells::time_of_day(text).ok().filter(|_| text.len() > 5),
        _ => cells::instant(text, class == Class::Zoned).ok(),
    }
}

/// Cells of a column in the type that [`survey`] found for it, or as UUIDs.
pub fn parse(cells: ArrayRef, data_type: &DataType, source: &Source) -> Result<ArrayRef> {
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
    if cells.data_type() == data_type {
        return Ok(cells);
    }
    let cells = &cells;
    Ok(match data_type {
        DataType::Int64 => numbers::<Int64Type>(cells, source),
        DataType::UInt64 => numbers::<UInt64Type>(cells, source),
        DataType::Float64 => numbers::<Float64Type>(cells, source),
        DataType::Boolean => {
            Arc::new(filled(cells).map(|cell| cells::truth(cell?)).collect::<BooleanArray>())
        }
        DataType::Null => new_null_array(data_type, cells.len()),
        &DataType::FixedSizeBinary(width) => {
            let uuids = filled(cells).map(|cell| cells::uuid(cell?).ok());
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, width)?)
        }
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
