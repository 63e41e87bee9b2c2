//! A column by which rows are preferred, as values that sort in the way that its cells read.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, LargeStringArray, UInt64Array};
use arrow_schema::DataType;
use nearjoin::Side;
use nearjoin_io::{Input, Part, excerpt, to_text};

use crate::carry::Categories;
use crate::cells::{self, Decimal};
use crate::source::{Kind, NULL_REMEDY, Source};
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

/// Numbers and ISO times rank by value. Other text ranks byte by byte, unless that would misorder what it spells.
fn of_text(source: &Source, text: &LargeStringArray, part: &Part) -> Result<ArrayRef> {
    let float = |cell: &str| source.number(cell).parse::<f64>().ok();
    let instant = |cell: &str, zoned| Some(Rank::Time(cells::instant(cell, zoned).ok()?));
    let numbers = parse::<_, Int64Array>(text, |cell| cell.parse::<i64>().ok())
        .or_else(|| parse::<_, UInt64Array>(text, |cell| cell.parse::<u64>().ok()))
        .or_else(|| {
            parse::<_, Float64Array>(text, |cell| float(cell).filter(|_| cell.len() <= f64::DIGITS as usize))
        })
        .or_else(|| sorted(text, |cell| number(&source.number(cell))))
        .or_else(|| sorted(text, |cell| instant(cell, false)))
        .or_else(|| sorted(text, |cell| instant(cell, true)));
    if let Some(numbers) = numbers {
        return Ok(numbers);
    }
    let cells = || (0..).zip(text).filter_map(|(row, cell)| Some((row, cell?.trim_ascii())));
    let refuse = |row: usize, reason: &str| {
        let place = part.place(row).unwrap_or_else(|| format!("row {row}"));
        Err(source.refuse(Some(place), &format!("{} {reason}", excerpt(text.value(row)))))
    };
    let has_digit = |cell: &str| cell.contains(|letter: char| letter.is_ascii_digit());
    // "Nan" and "Infinity" may be names.
    let numeric = cells().filter(|(_, cell)| float(cell).is_some_and(f64::is_finite)).count();
    let is_mostly = |count: usize| 2 * count >= cells().count();
    if let Some((row, _)) = cells().find(|(_, cell)| float(cell).is_none())
        && (numeric > 0 && source.kind() == Some(Kind::Untyped) || is_mostly(numeric))
    {
        return refuse(row, &format!("is not a number, as other values of {FLAG} are; {NULL_REMEDY}"));
    }
    let mut spelt = cells().filter(|(_, cell)| has_digit(cell));
    if is_mostly(spelt.clone().count())
        && let Some((row, first)) = spelt.next()
        && spelt.any(|(_, cell)| !sorts_as_it_reads(first, cell))
    {
        return refuse(
            row,
            &format!(
                "would be ranked as text, which may not be the order that it spells; give {FLAG} plain numbers, such as \
                 9.5, or times, such as 2024-01-31"
            ),
        );
    }
    Ok(Arc::new(text.clone()))
}

/// Whether two cells differ only in digits at the same places, which count for less from left to right, or are hashes.
fn sorts_as_it_reads(first: &str, cell: &str) -> bool {
    let is_hash =
        |cell: &str| cell.len() >= 16 && cell.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let shape = |cell: &'_ str| cell.replace(|letter: char| letter.is_ascii_digit(), "0");
    let own = shape(first);
    let runs: Vec<_> = own.split(|letter| letter != '0').filter(|run| !run.is_empty()).collect();
    let before = own.split('0').next().unwrap_or_default();
    let is_signed = before.trim_start().starts_with(['-', '(', '−'])
        || before.ends_with('-') && !before.starts_with(char::is_alphabetic);
    // A date that does not start with its year has three runs, or ends with one of four digits.
    let is_falling = runs.len() == 1
        || runs[0].len() == 4
        || (runs.len() == 2 && runs[1].len() != 4 && !own.contains('/'));
    first == cell
        || (first.len() == cell.len() && is_hash(first) && is_hash(cell))
        || (own == shape(cell) && is_falling && !is_signed)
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
