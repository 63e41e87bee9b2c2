//! Reads one cell as a number.

use crate::error::{Fault, excerpt};

/// How R, spreadsheets, databases and Python write a missing number.
const MISSING: [&[u8]; 8] = [b"", b"NA", b"N/A", b"n/a", b"#N/A", b"null", b"NULL", b"None"];

/// What a spreadsheet shows in place of a number that it could not work out.
const FAILED: [&[u8]; 6] = [b"#DIV/0!", b"#VALUE!", b"#NUM!", b"#REF!", b"#NAME?", b"#NULL!"];

/// Integers with fewer digits are below 2^53, and so exact.
const FIRST_INEXACT_DIGITS: usize = 16;

/// Why a cell is no coordinate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Text,
    InexactInteger,
    /// Reading it as infinity would let real data be skipped as invalid.
    Overflow,
}

impl Refusal {
    /// `place` is a line or a row.
    pub fn at(self, place: &str, column: &str, cell: &[u8]) -> Fault {
        let place = format!("{place}, column {}: {}", excerpt(column), excerpt(cell));
        match self {
            Self::Text if look(cell) == Look::Number => Fault::Invalid(format!(
                "{place} has another decimal mark than was expected; correct it, or name the mark with --decimal"
            )),
            Self::Text => Fault::Columns(format!(
                "{place} is not a number; correct it, name it with --null, or choose numeric columns"
            )),
            Self::InexactInteger => Fault::Invalid(format!(
                "{place} is an integer beyond 2^53 and has no exact f64 form; subtract a common offset, \
                 or make it a float, such as with a decimal point, to accept the rounding"
            )),
            Self::Overflow => {
                Fault::Invalid(format!("{place} is too large for f64; divide the data by a common factor"))
            }
        }
    }
}

/// What a cell seems to hold, with either decimal mark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    Missing,
    Number,
    /// `true` or `false`.
    Flag,
    Text,
}

pub fn look(cell: &[u8]) -> Look {
    match parse(cell).or_else(|_| parse_with_comma(cell)) {
        Ok(value) if value.is_nan() => Look::Missing,
        Ok(_) if flag(cell).is_some() => Look::Flag,
        Err(Refusal::Text) if parse(cell) == Err(Refusal::Text) => Look::Text,
        _ => Look::Number,
    }
}

fn flag(cell: &[u8]) -> Option<bool> {
    let is_true = cell.eq_ignore_ascii_case(b"true");
    (is_true || cell.eq_ignore_ascii_case(b"false")).then_some(is_true)
}

/// Whether a cell is a list of numbers or flags, as JSON writes it or as NumPy prints it, perhaps cut short.
pub fn is_list(cell: &[u8]) -> bool {
    let [b'[', inside @ .., b']'] = cell else { return false };
    let mut items = inside.split(|&byte| byte == b',' || byte.is_ascii_whitespace());
    items.all(|item| item == b"..." || look(item) != Look::Text)
}

/// Whether the mark in a number stands where one between thousands would, as in `12,345`.
pub fn may_be_thousands(number: &[u8]) -> bool {
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    (5..=7).contains(&digits.len()) && digits[0] != b'0' && b".,".contains(&digits[digits.len() - 4])
}

/// Like [`parse`]. A point is refused, since it may part thousands.
pub fn parse_with_comma(cell: &[u8]) -> Result<f64, Refusal> {
    let Some(comma) = cell.iter().position(|&byte| byte == b',') else {
        return if cell.contains(&b'.') { Err(Refusal::Text) } else { parse(cell) };
    };
    if !cell.get(comma + 1).is_some_and(u8::is_ascii_digit) {
        return Err(Refusal::Text);
    }
    let mut copy = cell.to_vec();
    copy[comma] = b'.';
    parse(&copy)
}

/// The nearest `f64`, 1 or 0 for a flag, or NaN for a missing value.
#[inline]
pub fn parse(cell: &[u8]) -> Result<f64, Refusal> {
    let Ok(value) = fast_float2::parse::<f64, _>(cell) else { return parse_other(cell) };
    if value.is_infinite() && cell.iter().any(u8::is_ascii_digit) {
        Err(Refusal::Overflow)
    } else if value.abs() >= 1e15 && is_rounded_integer(cell, value) {
        Err(Refusal::InexactInteger)
    } else {
        Ok(value)
    }
}

fn parse_other(cell: &[u8]) -> Result<f64, Refusal> {
    // Numbers that were copied from a page have the typeset minus sign.
    match cell.strip_prefix("\u{2212}".as_bytes()) {
        Some(digits @ [b'0'..=b'9' | b'.', ..]) => parse(digits).map(|value| -value),
        _ if MISSING.contains(&cell) || FAILED.contains(&cell) => Ok(f64::NAN),
        _ => flag(cell).map(f64::from).ok_or(Refusal::Text),
    }
}

fn is_rounded_integer(cell: &[u8], value: f64) -> bool {
    let padding = cell.iter().take_while(|byte| matches!(byte, b'+' | b'-' | b'0')).count();
    let digits = &cell[padding..];
    digits.len() >= FIRST_INEXACT_DIGITS
        && digits.iter().all(u8::is_ascii_digit)
        && digits != format!("{:.0}", value.abs()).as_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_exact_or_refused() {
        assert_eq!(parse(b"9007199254740992"), Ok(2f64.powi(53)));
        assert_eq!(parse(b"-001152921504606846976"), Ok(-(2f64.powi(60))));
        assert_eq!(parse(b"9007199254740993"), Err(Refusal::InexactInteger));
        assert_eq!(parse(b"+1152921504606847076"), Err(Refusal::InexactInteger));
        assert_eq!(parse(b"9007199254740993.0"), Ok(2f64.powi(53)));
    }

    #[test]
    fn missing_infinite_and_text_are_told_apart() {
        for cell in ["", "NA", "nan", "NaN", "null", "#DIV/0!"] {
            assert!(parse(cell.as_bytes()).unwrap().is_nan(), "{cell}");
        }
        assert_eq!(parse(b"-inf"), Ok(f64::NEG_INFINITY));
        assert_eq!(parse("\u{2212}1.5".as_bytes()), Ok(-1.5));
        assert_eq!(parse(b"1e999"), Err(Refusal::Overflow));
        for cell in ["1,5", "1.5 m", "0x10", "-", ".", "1e", "info"] {
            assert_eq!(parse(cell.as_bytes()), Err(Refusal::Text), "{cell}");
        }
    }
}
