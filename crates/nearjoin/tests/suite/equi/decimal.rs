//! Exact sums by schoolbook decimal arithmetic. The standard library's parser does the one rounding.

use std::collections::BTreeMap;

const BASE: i128 = 1_000_000_000;
/// Every float, and every point half-way between two, has fewer decimal places.
const PLACES: i32 = 1080;

/// The coefficient of each power of two.
#[derive(Default)]
pub struct Sum(BTreeMap<i32, i128>);

impl Sum {
    pub fn add_integer(&mut self, value: i128) {
        *self.0.entry(0).or_default() += value;
    }

    pub fn add_finite(&mut self, value: f64) {
        let (field, fraction) = ((value.to_bits() >> 52 & 0x7ff) as i32, value.to_bits() & ((1 << 52) - 1));
        let mantissa = i128::from(if field == 0 { fraction } else { fraction + (1 << 52) });
        if mantissa != 0 {
            *self.0.entry(field.max(1) - 1075).or_default() += if value < 0.0 { -mantissa } else { mantissa };
        }
    }

    /// The float nearest to the sum over `divisor`.
    pub fn divided_by(&self, divisor: usize) -> f64 {
        // Horner's rule leaves an integer to be multiplied by 2^power, and 2^-n is 5^n over 10^n.
        let mut number = Digits::default();
        let mut power = self.0.keys().next_back().copied().unwrap_or(0);
        for (&next, &coefficient) in self.0.iter().rev() {
            number.multiply_by_power(2, power - next);
            number.multiply_and_add(1, coefficient);
            power = next;
        }
        number.multiply_by_power(if power < 0 { 5 } else { 2 }, power.abs());
        let sign = if number.take_sign() { "-" } else { "" };

        let (mut text, mut remainder) = (format!("{sign}0"), 0);
        let mut exponent = power.min(0);
        let mut digits = number.0.iter().rev();
        while digits.len() > 0 || (remainder != 0 && exponent > -PLACES) {
            exponent -= if digits.len() == 0 { 9 } else { 0 };
            remainder = remainder * BASE + digits.next().unwrap_or(&0);
            text += &format!("{:09}", (remainder / divisor as i128) as u32);
            remainder %= divisor as i128;
        }
        // A last digit stands for whatever remains, which decides a near tie.
        format!("{text}{}e{}", u8::from(remainder != 0), exponent - 1).parse().unwrap()
    }
}

/// Signed digits of `BASE`, the least first.
#[derive(Default)]
struct Digits(Vec<i128>);

impl Digits {
    fn multiply_and_add(&mut self, factor: i128, mut carry: i128) {
        for digit in &mut self.0 {
            carry += *digit * factor;
            (*digit, carry) = (carry % BASE, carry / BASE);
        }
        while carry != 0 {
            self.0.push(carry % BASE);
            carry /= BASE;
        }
    }

    fn multiply_by_power(&mut self, base: i128, exponent: i32) {
        for done in (0..exponent).step_by(36) {
            self.multiply_and_add(base.pow((exponent - done).min(36) as u32), 0);
        }
    }

    /// Whether the number was negative. Leaves its magnitude, with no negative digit.
    fn take_sign(&mut self) -> bool {
        let sign = self.0.iter().rfind(|&&digit| digit != 0).map_or(1, |digit| digit.signum());
        let mut carry = 0;
        for digit in &mut self.0 {
            carry += *digit * sign;
            (*digit, carry) = (carry.rem_euclid(BASE), carry.div_euclid(BASE));
        }
        sign < 0
    }
}

/// One addition and one division are rounded once by the processor too.
#[test]
fn agrees_with_single_operations() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let bits = rng.u64(..0x7fe << 52) >> rng.choice([0, 0, 12]).unwrap();
        let [a, b] = [bits, bits ^ rng.u64(..1 << 58)].map(|bits| f64::from_bits(bits | rng.u64(..2) << 63));
        let (mut sum, divisor) = (Sum::default(), rng.usize(1..20));
        sum.add_finite(a);
        assert_eq!(sum.divided_by(divisor), a / divisor as f64, "{a:e} over {divisor}");
        if b.is_finite() {
            sum.add_finite(b);
            assert_eq!(sum.divided_by(1), a + b, "{a:e} plus {b:e}");
        }
    }
}
