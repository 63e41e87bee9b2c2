//! Reads the text of a cell as a number or a time, exactly.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use chrono::NaiveDate;

pub const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;
pub const NANOSECONDS_PER_DAY: i128 = 86_400 * NANOSECONDS_PER_SECOND;

/// Why a cell gives no value of some type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is not written as one.
    Malformed,
    /// It is of the right kind, but no value of the type equals it.
    Beyond,
}

/// A number of any size. Equal numbers print alike.
#[derive(Default, PartialEq, Eq)]
pub struct Decimal {
    negative: bool,
    /// Without a zero at either end, so empty for 0.
    digits: String,
    exponent: i64,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = i64::from(exponent.parse::<i32>().ok()?);
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = [whole, fraction].concat();
        if !is_digits(&all) {
            return None;
        }
        let zeros = all.len() - all.trim_end_matches('0').len();
        Some(match all.trim_matches('0') {
            "" => Self::default(),
            digits => Self {
                negative: text.starts_with('-'),
                digits: digits.into(),
                exponent: exponent + zeros as i64 - fraction.len() as i64,
            },
        })
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let sign = |value: &Self| if value.negative { -1 } else { i8::from(!value.digits.is_empty()) };
        let [own, theirs] =
            [self, other].map(|value| (value.exponent + value.digits.len() as i64, &value.digits));
        sign(self).cmp(&sign(other)).then(if self.negative { theirs.cmp(&own) } else { own.cmp(&theirs) })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}e{}", if self.negative { "-" } else { "" }, self.digits, self.exponent)
    }
}

/// A number as programs write one: with no plus sign, no leading zero, and digits after any point. `1E5` is rather a code.
pub struct Numeral<'a> {
    pub negative: bool,
    pub whole: &'a str,
    pub fraction: &'a str,
    pub exponent: Option<&'a str>,
}

impl<'a> Numeral<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text.strip_prefix('-').unwrap_or(text));
        let (fraction, rest) = match rest.strip_prefix('.') {
            Some(rest) => Some(digits(rest)).filter(|(fraction, _)| !fraction.is_empty())?,
            None => ("", rest),
        };
        let exponent = match rest.strip_prefix(['e', 'E']) {
            Some(exponent) => {
                let size = exponent.strip_prefix(['+', '-']).or((!fraction.is_empty()).then_some(exponent))?;
                Some(is_digits(size).then_some(exponent)?)
            }
            None => rest.is_empty().then_some(None)?,
        };
        let is_padded = whole.len() > 1 && whole.starts_with('0');
        (!is_padded && whole.len() + fraction.len() > 0).then_some(Self {
            negative: text.starts_with('-'),
            whole,
            fraction,
            exponent,
        })
    }
}

pub fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Whether a cell is how some program writes a missing value.
pub fn is_missing(cell: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "NaN", "NaT", "null", "None"].iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// The 16 bytes of 32 hexadecimal digits, which may have hyphens among them and braces round them.
pub fn uuid(text: &str) -> Result<[u8; 16], Refusal> {
    let digits = text.trim_ascii().trim_start_matches('{').trim_end_matches('}').replace('-', "");
    let is_whole = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    u128::from_str_radix(&digits, 16)
        .ok()
        .filter(|_| is_whole)
        .map(u128::to_be_bytes)
        .ok_or(Refusal::Malformed)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A whole number, which may be written as `5.0` or `5e3`.
pub fn integer<T: FromStr + TryFrom<i128>>(text: &str) -> Result<T, Refusal> {
    if let Ok(value) = text.parse() {
        return Ok(value);
    }
    let decimal = Decimal::parse(text).filter(|decimal| decimal.exponent >= 0).ok_or(Refusal::Malformed)?;
    let value = || {
        let digits: i128 = if decimal.digits.is_empty() { 0 } else { decimal.digits.parse().ok()? };
        let size = digits.checked_mul(10i128.checked_pow(decimal.exponent.try_into().ok()?)?)?;
        T::try_from(if decimal.negative { -size } else { size }).ok()
    };
    value().ok_or(Refusal::Beyond)
}

/// The nearest float. But a finite number never becomes infinite, and plain digits are never rounded.
pub fn float<T: FromStr + Into<f64> + Copy>(text: &str) -> Result<T, Refusal> {
    /// Even 16-bit floats hold every integer below this.
    const ALL_EXACT: f64 = 2048.0;
    let value: T = text.parse().map_err(|_| Refusal::Malformed)?;
    let size = value.into().abs();
    let digits = text.trim_start_matches(['+', '-', '0']);
    let overflowed = size.is_infinite() && has_digit(text);
    let rounded = size >= ALL_EXACT && is_digits(digits) && digits != format!("{size:.0}");
    if overflowed || rounded { Err(Refusal::Beyond) } else { Ok(value) }
}

/// `true` or `false`, in any case.
pub fn truth(text: &str) -> Option<bool> {
    ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)).map(|place| place == 1)
}

/// The same words, or 1 and 0.
pub fn boolean(text: &str) -> Result<u8, Refusal> {
    match text {
        "0" => Ok(0),
        "1" => Ok(1),
        _ => truth(text).map(u8::from).ok_or(Refusal::Malformed),
    }
}

/// Nanoseconds since 1970, from `YYYY-MM-DD`, then perhaps `T` or a space and a time. `zoned` says whether that
/// must end in `Z`, `UTC` or an offset, or must not.
pub fn instant(text: &str, zoned: bool) -> Result<i128, Refusal> {
    let (date, rest) = text.split_once(['T', ' ']).unwrap_or((text, "00:00"));
    let rest = rest.strip_suffix(" UTC").map_or(rest.into(), |rest| Cow::Owned(format!("{rest}Z")));
    let (time, zone) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
    let offset = if zoned { offset(zone) } else { zone.is_empty().then_some(0) };
    let (days, offset) = days(date).zip(offset).ok_or(Refusal::Malformed)?;
    Ok(days * NANOSECONDS_PER_DAY + time_of_day(time.trim_end())? - offset * 60 * NANOSECONDS_PER_SECOND)
}

/// Nanoseconds since midnight, from `HH:MM`, then perhaps `:SS` and a fraction.
pub fn time_of_day(text: &str) -> Result<i128, Refusal> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let may_omit_seconds = clock == text;
    let seconds =
        seconds(clock, may_omit_seconds).filter(|_| is_digits(fraction)).ok_or(Refusal::Malformed)?;
    let fraction = fraction.trim_end_matches('0');
    let places = 9usize.checked_sub(fraction.len()).ok_or(Refusal::Beyond)?;
    Ok(seconds * NANOSECONDS_PER_SECOND + fraction.parse().unwrap_or(0) * 10i128.pow(places as u32))
}

fn seconds(clock: &str, may_omit_seconds: bool) -> Option<i128> {
    let (hours, rest) = clock.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':').or(may_omit_seconds.then_some((rest, "00")))?;
    Some((two_digits(hours, 24)? * 60 + two_digits(minutes, 60)?) * 60 + two_digits(seconds, 60)?)
}

fn days(date: &str) -> Option<i128> {
    let (year, rest) = date.split_once('-').filter(|(year, _)| year.len() == 4 && is_digits(year))?;
    let (month, day) = rest.split_once('-')?;
    let date = NaiveDate::from_ymd_opt(
        year.parse().ok()?,
        two_digits(month, 13)? as u32,
        two_digits(day, 32)? as u32,
    )?;
    Some((date - NaiveDate::from_ymd_opt(1970, 1, 1)?).num_days().into())
}

/// Minutes east of UTC, from `Z`, `+HH`, `+HHMM` or `+HH:MM`.
fn offset(zone: &str) -> Option<i128> {
    if zone == "Z" {
        return Some(0);
    }
    let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { "00" } else { minutes.strip_prefix(':').unwrap_or(minutes) };
    let size = two_digits(hours, 24)? * 60 + two_digits(minutes, 60)?;
    Some(if zone.starts_with('-') { -size } else { size })
}

fn two_digits(text: &str, limit: i128) -> Option<i128> {
    text.parse().ok().filter(|&value| text.len() == 2 && is_digits(text) && value < limit)
}

#[cfg(test)]
mod tests {
    use super::Refusal::{Beyond, Malformed};
    use super::*;

    #[test]
    fn integers_never_pass_through_a_float() {
        assert_eq!(integer("9007199254740993.0"), Ok(9_007_199_254_740_993i64));
        assert_eq!(["007", "+7", "70e-1", "-0.0", "-1.2e3"].map(integer::<i64>), [7, 7, 7, 0, -1200].map(Ok));
        assert_eq!(["-1", "18446744073709551616", "1e400"].map(integer::<u64>), [Err(Beyond); 3]);
        assert_eq!(["1.5", "", ".", "e1", "--1", "0x1", "nan"].map(integer::<i64>), [Err(Malformed); 7]);
    }

    #[test]
    fn floats_round_only_what_is_written_as_one() {
        assert_eq!(
            ["0.1", "16777217.0", "-inf"].map(float),
            [0.1f32, 16_777_216.0, f32::NEG_INFINITY].map(Ok)
        );
        assert_eq!(["16777217", "1e39"].map(float::<f32>), [Err(Beyond); 2]);
    }

    #[test]
    fn times_follow_iso_8601() {
        let second = NANOSECONDS_PER_SECOND;
        assert_eq!(instant("1969-12-31", false), Ok(-NANOSECONDS_PER_DAY));
        assert_eq!(instant("1970-01-01 00:01:02.5", false), Ok(62 * second + second / 2));
        for text in [
            "1970-01-01T00:00Z",
            "1970-01-01T05:30:00+05:30",
            "1969-12-31 23:00:00 -0100",
            "1970-01-01 02:00+02",
        ] {
            assert_eq!((instant(text, true), instant(text, false)), (Ok(0), Err(Malformed)), "{text}");
        }
        for text in
            ["2023-02-29", "1/2/2023", "2023-1-2", "2023-01-02T24:00", "2023-01-02T10", "2023-01-02T10:00.5"]
        {
            assert_eq!(instant(text, false), Err(Malformed), "{text}");
        }
        assert_eq!(time_of_day("00:00:00.0000000001"), Err(Beyond));
    }
}
