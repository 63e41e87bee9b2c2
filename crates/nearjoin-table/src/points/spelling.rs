//! How a column of text spells bits.

use std::ops::RangeInclusive;

use super::packed::Writer;
use crate::cells::truth;

/// The digits of the 64-bit integers that are too long for the hexadecimal text of 64 bits.
const LONG_DECIMALS: RangeInclusive<usize> = 17..=20;
/// Up to so many zeros and ones are read as hexadecimal. That gives the same distances, and pairs up with other hexadecimal text.
const LONGEST_HASH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Hexadecimal,
    /// A digit for each bit.
    Binary,
    /// 64-bit integers of either sign.
    Decimal,
    Flags,
    /// Hexadecimal or decimal.
    Unclear,
}

/// How zeros and ones are read, since they are digits of every spelling.
#[derive(Clone, Copy)]
pub enum ZerosAndOnes {
    /// By their number, in one of several columns or in the only one.
    Usual {
        is_one_of_several: bool,
    },
    As(Spelling),
}

impl Spelling {
    /// Goes by all the cells that have some spelling. Only those that are `untyped` may be booleans or short numbers.
    pub fn of<'c, I: Iterator<Item = &'c str>>(
        all: impl Fn() -> I,
        untyped: bool,
        simple: ZerosAndOnes,
    ) -> Self {
        let is_hexadecimal = |cell: &str| without_prefix(cell).bytes().all(|digit| digit.is_ascii_hexdigit());
        let is_signed = |cell: &str| cell.starts_with(['+', '-']) && cell.parse::<i128>().is_ok();
        let cells = || all().filter(|cell| !cell.is_empty() && (is_hexadecimal(cell) || is_signed(cell)));
        let length = cells().next().map_or(0, str::len);
        let is_even = cells().all(|cell| cell.len() == length);
        let is_padded = cells().any(|cell| cell.len() > 1 && cell.starts_with('0'));
        if untyped && all().all(|cell| truth(cell).is_some()) {
            return Self::Flags;
        }
        if is_even && cells().all(|cell| cell.bytes().all(|digit| matches!(digit, b'0' | b'1'))) {
            return match simple {
                ZerosAndOnes::As(spelling) if spelling != Self::Decimal || !is_padded => spelling,
                ZerosAndOnes::Usual { is_one_of_several: false } if length == 1 => Self::Decimal,
                _ if length > LONGEST_HASH || length % 2 == 1 => Self::Binary,
                _ => Self::Hexadecimal,
            };
        }
        if cells().any(|cell| cell.bytes().any(|digit| digit.is_ascii_alphabetic())) {
            return Self::Hexadecimal;
        }
        match length {
            _ if cells().any(is_signed) => Self::Decimal,
            _ if !is_even || length % 2 == 1 => [Self::Decimal, Self::Hexadecimal][usize::from(is_padded)],
            _ if LONG_DECIMALS.contains(&length) && (is_padded || !untyped) => Self::Unclear,
            _ if is_padded => Self::Hexadecimal,
            _ if length > *LONG_DECIMALS.end() && !length.is_power_of_two() => Self::Unclear,
            _ if length > *LONG_DECIMALS.end() || !untyped => Self::Hexadecimal,
            8 | 16 => Self::Unclear,
            _ => Self::Decimal,
        }
    }

    /// The error follows the cell in a message.
    pub fn write(self, cell: &str, writer: &mut Writer) -> Result<(), &'static str> {
        if cell.contains('.') && cell.parse::<f64>().is_ok() {
            return Err(
                "is a float, and this metric compares bits; give integers, booleans or hexadecimal text, and keep a \
                        spreadsheet from reading those as numbers",
            );
        }
        match self {
            Self::Hexadecimal => {
                let digits = without_prefix(cell);
                for digit in digits.chars().map(|digit| digit.to_digit(16)) {
                    let digit = digit.ok_or("is not hexadecimal; give only the digits 0 to 9 and a to f")?;
                    writer.push(digit.into(), 4, if digits.len() == 16 { 8 } else { 1 });
                }
                if digits.len() % 2 == 1 {
                    return Err(
                        "has an odd number of hexadecimal digits; give two for each byte, with any leading zeros",
                    );
                }
            }
            Self::Binary => cell.bytes().for_each(|digit| writer.push((digit == b'1').into(), 1, 1)),
            Self::Decimal => {
                let value = cell.parse::<u64>().or_else(|_| cell.parse::<i64>().map(i64::cast_unsigned));
                writer.push(
                    value.map_err(|_| "is no 64-bit integer; write longer rows in hexadecimal")?,
                    64,
                    8,
                );
            }
            Self::Flags => writer.push((truth(cell) == Some(true)).into(), 1, 1),
            Self::Unclear => {
                return Err(
                    "may be decimal or hexadecimal, like all of its column; put 0x before hexadecimal digits, or + before \
                            a decimal number",
                );
            }
        }
        Ok(())
    }
}

fn without_prefix(cell: &str) -> &str {
    cell.strip_prefix("0x").or(cell.strip_prefix("0X")).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::Spelling::{self, *};
    use super::ZerosAndOnes;

    #[test]
    fn a_column_is_read_by_all_its_cells() {
        let alone = ZerosAndOnes::Usual { is_one_of_several: false };
        let long = "01".repeat(40);
        for (cells, expected) in [
            (&["1234567890123456", "123456789012345f"][..], Hexadecimal),
            (&["1234567890123456", "0234567890123456"], Hexadecimal),
            (&["0x12345678"], Hexadecimal),
            (&["1234567890123456", "9234567890123456"], Unclear),
            (&["+1234567890123456", "9234567890123456"], Decimal),
            (&["-1", "9223372036854775807", "0"], Decimal),
            (&["10", "12"], Decimal),
            (&["1", "0"], Decimal),
            (&["101", "001"], Binary),
            (&[&long], Binary),
            (&["00000000000000000015"], Unclear),
            (&["42535295865117307932921825928971026432"], Unclear),
            (&["123", "\\N", "1.23457E+18", "45"], Decimal),
            (&["True", "false"], Flags),
        ] {
            assert_eq!(Spelling::of(|| cells.iter().copied(), true, alone), expected, "{cells:?}");
        }
        for (cell, expected) in
            [("1234567890123456", Hexadecimal), ("13835058055282163712", Unclear), ("-46", Decimal)]
        {
            assert_eq!(Spelling::of(|| [cell].into_iter(), false, alone), expected, "typed {cell}");
        }
    }
}
