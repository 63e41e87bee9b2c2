//! Two columns of untyped text as keys. They compare by value if all cells of both are numbers, all are times or all are
//! booleans, and otherwise as text. Comparing by value is comparing the text of each value's one plain spelling.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, LargeStringArray};
use nearjoin_io::Origin;

use crate::cells::{self, NANOSECONDS_PER_DAY};
use crate::source::Source;
use crate::{Error, Result};

/// Whole numbers past these digits are not written with an exponent without loss.
const MOST_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    Number,
    Boolean,
    Local,
    Zoned,
    TimeOfDay,
}

/// What a cell means, and the spelling that all cells with its value share. `007` and `1.10` are codes, and mean nothing.
fn read<'c>(source: &Source, cell: &'c str) -> Option<(Meaning, Cow<'c, str>)> {
    if source.origin == Origin::Cell && cell == cell.trim_ascii() {
        let number = match source.number(cell) {
            Cow::Borrowed(text) => number(text),
            Cow::Owned(text) => number(&text).map(|text| text.into_owned().into()),
        };
        if let Some(number) = number {
            return Some((Meaning::Number, number));
        }
        if let Some(truth) = cells::truth(cell) {
            return Some((Meaning::Boolean, if truth { "true" } else { "false" }.into()));
        }
    }
    let (meaning, nanoseconds) = cells::instant(cell, false)
        .map(|instant| (Meaning::Local, instant))
        .or_else(|_| cells::instant(cell, true).map(|instant| (Meaning::Zoned, instant)))
        .or_else(|_| cells::time_of_day(cell).map(|time| (Meaning::TimeOfDay, time)))
        .ok()?;
    let is_date = meaning == Meaning::Local && nanoseconds % NANOSECONDS_PER_DAY == 0;
    Some((meaning, if is_date { cell[..10].into() } else { format!("T{nanoseconds}").into() }))
}

fn number(text: &str) -> Option<Cow<'_, str>> {
    let numeral = cells::Numeral::parse(text).filter(|numeral| !numeral.whole.is_empty())?;
    match numeral.exponent {
        None if numeral.fraction.bytes().all(|digit| digit == b'0') => {
            let whole = &text[..usize::from(numeral.negative) + numeral.whole.len()];
            // Without a mark, a part is taken to be spelt plainly.
            (text != "-0").then(|| if whole == "-0" { "0" } else { whole }.into())
        }
        None => (!text.ends_with('0')).then(|| text.into()),
        // R writes 100000 as 1e+05.
        Some(exponent) if exponent.starts_with('+') => {
            let whole = cells::integer::<i64>(text).ok()?.to_string();
            (whole.len() <= MOST_DIGITS).then(|| whole.into())
        }
        Some(_) => None,
    }
}

/// Whether numbers in these cells are spelt plainly, if there are any, and none is `""`, which among numbers is null.
pub fn is_plain(cells: &ArrayRef) -> bool {
    let cells = cells.as_string::<i64>();
    let offsets = cells.offsets();
    let bytes = &cells.value_data()[offsets[0] as usize..offsets[offsets.len() - 1] as usize];
    // Without a branch for each byte, a whole run is looked at in a few instructions.
    let is_plain =
        |run: &[u8]| run.iter().fold(true, |all, &byte| all & (byte.is_ascii_digit() | (byte == b'-')));
    let has_empty = || {
        offsets.windows(2).fold(false, |any, ends| any | (ends[0] == ends[1]))
            && cells.iter().flatten().any(str::is_empty)
    };
    bytes.chunks(4096).all(is_plain) && !has_empty()
}

pub fn respell<'c>(source: &Source, cell: &'c str) -> Cow<'c, str> {
    read(source, cell).map_or(cell.into(), |(_, spelling)| spelling)
}

pub fn respell_all(source: &Source, cells: &ArrayRef) -> LargeStringArray {
    let cells = cells.as_string::<i64>().iter().map(|cell| cell.filter(|cell| !cell.is_empty()));
    cells.map(|cell| cell.map(|cell| respell(source, cell))).collect()
}

/// Reads both columns as far as it takes to know whether they compare by value.
pub fn compare_by_value([left, right]: [&Source; 2]) -> Result<bool> {
    let Some(own) = meaning(left)? else { return Ok(false) };
    match (own, meaning(right)?) {
        (Meaning::Local, Some(Meaning::Zoned)) | (Meaning::Zoned, Some(Meaning::Local)) => Err(Error::Type(
            format!("cannot compare {} with {}: {}", left.describe(), right.describe(), super::ZONE_REMEDY),
        )),
        (own, theirs) => Ok(Some(own) == theirs),
    }
}

/// What all cells of a column mean, but for those that mark a missing value.
fn meaning(source: &Source) -> Result<Option<Meaning>> {
    let mut common = None;
    for part in source.read()? {
        for cell in part?.column(source.position).as_string::<i64>().iter().flatten() {
            match read(source, cell) {
                Some((meaning, _)) if *common.get_or_insert(meaning) == meaning => {}
                None if cells::is_missing(cell) => {}
                _ => return Ok(None),
            }
        }
    }
    Ok(common)
}
