//! A column by which rows are preferred, as values that sort in the way that its cells read.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, UInt64Array};
use arrow_schema::DataType;
use nearjoin::Side;
use nearjoin_io::{Input, Part, excerpt, to_text};

use crate::carry::Categories;
use crate::cells::{self, Decimal};
use crate::source::{Kind, NULL_REMEDY, Source, TYPESET_MINUS};
use crate::values::Values;
use crate::{Error, Result};

pub const FLAG: &str = "--prefer";

/// The ranks that the only column of an input gives.
pub fn ranks(input: &Input) -> Result<Values> {
    let source = check(Source::new(&input.open()?, Side::Left, 0))?;
    values(&source, &source.read()?.whole()?)
}

pub fn check(source: Source) -> Result<Source> {
    match source.kind() {
        Some(_) => Ok(source),
        None => Err(Error::Type(format!(
            "{FLAG}: {} has no order; choose a column of numbers, text or times",
            source.describe()
        ))),
    }
}

pub fn values(source: &Source, part: &Part) -> Result<Values> {
    let array = part.column(source.position);
    if source.stored.dict_is_ordered() == Some(true)
        && let Some(categories) = Categories::read([source].into_iter())?
    {
        return Ok(Values::new(&(Arc::new(categories.codes(array)) as ArrayRef)));
    }
    let ranks = match array.data_type() {
        DataType::LargeUtf8 => of_text(source, array.as_string(), part)?,
        _ if source.kind() == Some(Kind::Decimal) => {
            of_text(source, &to_text(array).expect("numbers can be printed"), part)?
        }
        _ => array.clone(),
    };
    Ok(Values::new(&ranks))
}

/// Numbers, booleans and ISO times rank by value. Other text ranks byte by byte, unless that would misorder what it spells.
fn of_text(source: &Source, text: &LargeStringArray, part: &Part) -> Result<ArrayRef> {
    if let Some(values) = by_value(source, text) {
        return Ok(values);
    }
    let Some((row, reason)) = misordered(source, text) else { return Ok(Arc::new(text.clone())) };
    let place = part.place(row).unwrap_or_else(|| format!("row {row}"));
    Err(source.refuse(Some(place), &format!("{} {reason}", excerpt(text.value(row)))))
}

/// `None` unless all cells have values of one kind.
fn by_value(source: &Source, text: &LargeStringArray) -> Option<ArrayRef> {
    let short_float = |cell: &str| float(source, cell).filter(|_| cell.len() <= f64::DIGITS as usize);
    let instant = |cell: &str, zoned| cells::instant(cell, zoned).ok().map(Rank::Time);
    parse::<_, Int64Array>(text, |cell| cell.parse::<i64>().ok())
        .or_else(|| parse::<_, UInt64Array>(text, |cell| cell.parse::<u64>().ok()))
        .or_else(|| parse::<_, Float64Array>(text, short_float))
        .or_else(|| parse::<_, BooleanArray>(text, cells::truth))
        .or_else(|| sorted(text, |cell| number(&source.number(cell))))
        .or_else(|| sorted(text, |cell| instant(cell, false)))
        .or_else(|| sorted(text, |cell| instant(cell, true)))
        .or_else(|| sorted(text, |cell| cells::time_of_day(cell).ok().map(Rank::Time)))
}

fn float(source: &Source, cell: &str) -> Option<f64> {
    source.number(cell).parse().ok()
}

/// A row that shows that the cells should not be ranked as text, and why.
fn misordered(source: &Source, text: &LargeStringArray) -> Option<(usize, String)> {
    let filled = || (0..).zip(text).filter_map(|(row, cell)| Some((row, cell?.trim_ascii())));
    let is_mostly = |count: usize| 2 * count >= filled().count();
    // "Nan" and "Infinity" may be names.
    let numbers = filled().filter(|(_, cell)| float(source, cell).is_some_and(f64::is_finite)).count();
    if is_mostly(numbers) || (numbers > 0 && source.kind() == Some(Kind::Untyped)) {
        let (row, _) = filled().find(|(_, cell)| float(source, cell).is_none())?;
        return Some((row, format!("is not a number, as other values of {FLAG} are; {NULL_REMEDY}")));
    }
    let mut spelt = filled().filter(|(_, cell)| cells::has_digit(cell));
    let (row, first) = spelt.clone().next().filter(|_| is_mostly(spelt.clone().count()))?;
    let reason = format!(
        "would be ranked as text, which may not be the order that it spells; give {FLAG} plain numbers, such as 9.5, or \
         times, such as 2024-01-31"
    );
    spelt.any(|(_, cell)| !sorts_as_it_reads(first, cell)).then_some((row, reason))
}

/// Whether two cells differ only in digits at the same places, which count for less from left to right, or are hashes.
fn sorts_as_it_reads(first: &str, cell: &str) -> bool {
    let is_hash =
        |cell: &str| cell.len() >= 16 && cell.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    if first == cell || (first.len() == cell.len() && is_hash(first) && is_hash(cell)) {
        return true;
    }
    let [shape, other] = [first, cell].map(|cell| cell.replace(|letter: char| letter.is_ascii_digit(), "0"));
    let before = shape.split('0').next().unwrap_or_default();
    let is_signed = before.trim_start().starts_with(['-', '(', TYPESET_MINUS])
        || (before.ends_with('-') && !before.starts_with(char::is_alphabetic));
    // There, 12:30 comes before 01:00.
    let has_twelve_hours = shape.contains(':') && shape.trim_end_matches('.').ends_with(['M', 'm']);
    let runs: Vec<_> = shape.split(|letter| letter != '0').map(str::len).filter(|&run| run > 0).collect();
    // A date that does not start with its year has three runs, or ends with one of four digits.
    let is_falling = match runs[..] {
        [_] | [4, ..] => true,
        [_, last] => last != 4 && !shape.contains('/'),
        _ => false,
    };
    shape == other && is_falling && !is_signed && !has_twelve_hours
}

/// A value in a form that sorts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    MinusInfinity,
    Number(Decimal),
    Infinity,
    Time(i128),
    /// It ranks with the nulls.
    NotANumber,
}

fn number(cell: &str) -> Option<Rank> {
    Some(match (Decimal::parse(cell), cell.parse::<f64>().ok()?) {
        (Some(exact), _) => Rank::Number(exact),
        (None, f64::INFINITY) => Rank::Infinity,
        (None, f64::NEG_INFINITY) => Rank::MinusInfinity,
        (None, _) => Rank::NotANumber,
    })
}

/// `None` unless every cell that is not null can be read.
fn read<T>(text: &LargeStringArray, read: impl Fn(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
    let cells = text.iter().map(|cell| cell.map(str::trim_ascii).filter(|cell| !cell.is_empty()));
    cells.map(|cell| cell.map_or(Some(None), |cell| read(cell).map(Some))).collect()
}

fn parse<T, A: FromIterator<Option<T>> + Array + 'static>(
    text: &LargeStringArray,
    parse: impl Fn(&str) -> Option<T>,
) -> Option<ArrayRef> {
    Some(Arc::new(read(text, parse)?.into_iter().collect::<A>()))
}

/// Each cell's place among the sorted values.
fn sorted(text: &LargeStringArray, rank: impl Fn(&str) -> Option<Rank>) -> Option<ArrayRef> {
    let ranks = read(text, rank)?;
    let mut order: Vec<_> = ranks.iter().flatten().collect();
    order.sort_unstable();
    let place = |rank: &Rank| {
        (*rank != Rank::NotANumber).then(|| order.partition_point(|&other| other < rank) as u64)
    };
    Some(Arc::new(ranks.iter().map(|rank| place(rank.as_ref()?)).collect::<UInt64Array>()))
}
