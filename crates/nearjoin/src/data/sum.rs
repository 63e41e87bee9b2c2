//! Exact sums of integers and floats, which no order of addition can change.

use num_bigint::BigInt;
use num_rational::Ratio;
use num_traits::ToPrimitive;

/// A value of a measured column.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

/// A sum in fixed point. Each digit stands for 32 bits and has room for many carries, so an addition touches only the
/// few that its value covers, and only the digits between the smallest and the largest value exist.
#[derive(Clone, Debug, Default)]
pub struct Sum {
    digits: Vec<i128>,
    /// The first digit counts `2^(32 * lowest)`.
    lowest: i32,
    /// The sum of the values that are not finite, or 0.
    special: f64,
}

impl Sum {
    /// Digits that cover every finite `f64`, and the power of 2^32 that the first counts.
    pub const FLOAT_DIGITS: usize = 67;
    pub const LOWEST_DIGIT: i32 = -34;

    /// From digits whose first counts `2^(32 * lowest)`, and the sum of the values that are not finite.
    pub fn from_digits(digits: &[u64], lowest: i32, special: f64) -> Self {
        let start = digits.iter().position(|&digit| digit != 0).unwrap_or(0);
        let end = digits.iter().rposition(|&digit| digit != 0).map_or(0, |last| last + 1);
        Self {
            digits: digits[start..end].iter().map(|&digit| (digit as i64).into()).collect(),
            lowest: lowest + start as i32,
            special,
        }
    }

    /// A digit gains less than 2^32 for each value, and there are fewer than 2^64 of them.
    #[inline]
    pub fn add(&mut self, value: Number) {
        let (mantissa, exponent) = match value {
            Number::Integer(value) => (value, 0),
            Number::Float(value) if !value.is_finite() => return self.special += value,
            Number::Float(value) => {
                let (mantissa, exponent, sign) = num_traits::Float::integer_decode(value);
                (i128::from(sign) * i128::from(mantissa), i32::from(exponent))
            }
        };
        if mantissa != 0 {
            let shifted = mantissa << exponent.rem_euclid(32);
            let pieces = [shifted & 0xffff_ffff, shifted >> 32 & 0xffff_ffff, shifted >> 64];
            self.add_digits(exponent.div_euclid(32), &pieces, 1);
        }
    }

    /// Adds another sum so many times.
    pub fn merge(&mut self, other: &Self, times: u64) {
        self.special += other.special;
        self.add_digits(other.lowest, &other.digits, times);
    }

    #[inline]
    fn add_digits(&mut self, lowest: i32, digits: &[i128], times: u64) {
        if self.digits.is_empty() {
            self.lowest = lowest;
        } else if lowest < self.lowest && !digits.is_empty() {
            self.digits.splice(..0, std::iter::repeat_n(0, (self.lowest - lowest) as usize));
            self.lowest = lowest;
        }
        let start = (lowest - self.lowest).max(0) as usize;
        if self.digits.len() < start + digits.len() {
            self.digits.resize(start + digits.len(), 0);
        }
        self.digits[start..]
            .iter_mut()
            .zip(digits)
            .for_each(|(own, digit)| *own += digit * i128::from(times));
    }

    /// The sum divided by `count`.
    fn exact(&self, count: u64) -> Ratio<BigInt> {
        let whole = self.digits.iter().rev().fold(BigInt::ZERO, |higher, &digit| (higher << 32u32) + digit);
        let [up, down] = [self.lowest, -self.lowest].map(|digits| 32 * digits.max(0) as u32);
        Ratio::new_raw(whole << up, BigInt::from(count) << down)
    }

    /// Whether a sum of finite values is below 0.
    pub fn is_negative(&self) -> bool {
        self.digits.iter().fold(0, |carry, digit| (carry + digit) >> 32) < 0
    }

    /// A sum of integers.
    pub fn integer(&self) -> Option<i128> {
        self.exact(1).to_integer().to_i128()
    }

    /// The sum divided by `count`, rounded once, or `None` if finite values overflow.
    pub fn float(&self, count: u64) -> Option<f64> {
        if self.special.is_nan() {
            return Some(f64::NAN);
        }
        if self.special != 0.0 {
            Some(self.special)
        } else {
            self.exact(count).to_f64().filter(|value| value.is_finite())
        }
    }
}
