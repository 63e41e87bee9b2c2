//! How a column of text spells bits.

use super::bits::Writer;
use crate::cells::truth;

/// The most digits of a 64-bit integer.
const LONGEST_DECIMAL: usize = 20;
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

impl Spelling {
    /// Goes by all the cells. Only those that are `untyped` may be numbers or booleans.
    pub fn of<'c, I: Iterator<Item = &'c str>>(
        cells: impl Fn() -> I,
        untyped: bool,
        is_one_of_several: bool,
    ) -> Self {
        let length = cells().next().map_or(0, str::len);
        let is_even = cells().all(|cell| cell.len() == length);
        let all = |is_digit: fn(u8) -> bool| cells().all(|cell| cell.bytes().all(is_digit));
        if is_even && all(|digit| matches!(digit, b'0' | b'1')) && (length > 1 || is_one_of_several) {
            return if length > LONGEST_HASH || length % 2 == 1 { Self::Binary } else { Self::Hexadecimal };
        }
        if untyped && cells().all(|cell| truth(cell).is_some()) {
            return Self::Flags;
        }
        let has_letters = !all(|digit| digit.is_ascii_digit() || b"+-.".contains(&digit));
        if !untyped
            || has_letters
            || length > LONGEST_DECIMAL
            || cells().any(|cell| cell.len() > 1 && cell.starts_with('0') && !cell.contains('.'))
        {
            Self::Hexadecimal
        } else if is_even && [8, 16].contains(&length) && all(|digit| digit.is_ascii_digit()) {
            Self::Unclear
        } else {
            Self::Decimal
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
                let digits = cell.strip_prefix("0x").or(cell.strip_prefix("0X")).unwrap_or(cell);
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

#[cfg(test)]
mod tests {
    use super::Spelling::{self, *};

    #[test]
    fn a_column_is_read_by_all_its_cells() {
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
            (&["True", "false"], Flags),
        ] {
            assert_eq!(Spelling::of(|| cells.iter().copied(), true, false), expected, "{cells:?}");
        }
        assert_eq!(Spelling::of(|| ["1234567890123456"].into_iter(), false, false), Hexadecimal);
    }
}
