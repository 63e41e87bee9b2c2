//! Scales and numbers, for the chart in a terminal and for the plot.

use super::forecasts::Forecasts;

/// An axis of eps is logarithmic if its ends differ by more than this factor.
const WIDE: f64 = 20.0;

#[derive(Clone, Copy)]
pub struct Axis {
    pub low: f64,
    pub high: f64,
    is_log: bool,
}

impl Axis {
    /// It has an end at 0 if it would otherwise have no length.
    pub fn linear(low: f64, high: f64) -> Self {
        if high - low > high.abs() * 1e-9 {
            Self { low, high, is_log: false }
        } else if high < 0.0 {
            Self { low: 2.0 * high, high: 0.0, is_log: false }
        } else {
            Self { low: 0.0, high: if high > 0.0 { 2.0 * high } else { 1.0 }, is_log: false }
        }
    }

    /// For eps and for neighbours, if the table has rows.
    pub fn of(forecasts: &Forecasts) -> Option<[Self; 2]> {
        let (first, last) = (forecasts.table.first()?, forecasts.table.last()?);
        let eps = match forecasts.table.iter().find(|row| row.eps > 0.0) {
            Some(least) if first.eps >= 0.0 && last.eps > WIDE * least.eps => {
                Self { low: least.eps, high: last.eps, is_log: true }
            }
            _ => Self::linear(first.eps, last.eps),
        };
        let [low, high] = [decade(first.neighbors), decade(last.neighbors * 0.75) + 1];
        let [low, high] = [low, high.max(low + 1)].map(|power| tidy(libm::exp10(power.into())));
        Some([eps, Self { low, high: high.max(last.neighbors), is_log: true }])
    }

    /// Where a value lies, from 0 to 1. One beyond an end lies at that end.
    pub fn place(self, value: f64) -> f64 {
        let scaled = |value| if self.is_log { libm::log10(value) } else { value };
        (scaled(value.clamp(self.low, self.high)) - scaled(self.low)) / (scaled(self.high) - scaled(self.low))
    }

    /// The reverse.
    pub fn value(self, place: f64) -> f64 {
        match self.is_log {
            _ if place >= 1.0 => self.high,
            true => self.low * libm::pow(self.high / self.low, place),
            false => self.low + (self.high - self.low) * place,
        }
    }

    /// A few round values.
    pub fn ticks(self) -> Vec<f64> {
        let multiples = |power: i32| [1.0, 2.0, 5.0, 10.0].map(|digit| digit * libm::exp10(power.into()));
        let ticks: Vec<_> = if self.is_log {
            let (first, last) = (decade(self.low), decade(self.high));
            let each = if self.high < 300.0 * self.low { 3 } else { 1 };
            let powers = (first..=last).step_by(1 + (last - first) as usize / 8);
            powers.flat_map(|power| multiples(power).into_iter().take(each)).collect()
        } else {
            let least = (self.high - self.low) / 7.0;
            let step = multiples(decade(least)).into_iter().find(|&step| step >= least).unwrap_or(least);
            (0..9).map(|i| ((self.low / step).floor() + f64::from(i)) * step).collect()
        };
        ticks.into_iter().map(tidy).filter(|tick| (self.low..=self.high).contains(tick)).collect()
    }
}

/// The power of ten of the first digit.
pub fn decade(value: f64) -> i32 {
    libm::log10(value).floor() as i32
}

pub fn to_digits(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// Drops the rounding error of a product of round numbers.
pub fn tidy(value: f64) -> f64 {
    to_digits(value, 14)
}

/// With all its digits, in a form that can be typed.
pub fn number(value: f64) -> String {
    if value == 0.0 || (1e-4..1e7).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
}

/// With commas between the thousands.
pub fn count(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// A mean number of neighbours.
pub fn mean(value: f64) -> String {
    if value >= 100.0 { count(value.round() as u64) } else { number(to_digits(value, 3)) }
}
