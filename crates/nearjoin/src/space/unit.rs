//! The units of a distance on a sphere, or in time.

use std::f64::consts::PI;
use std::fmt;
use std::str::FromStr;

use crate::runtime::{Error, Result};

/// The Earth's mean radius.
const EARTH_KM: f64 = 6371.0088;

/// A length on the Earth, taken as a sphere of radius 6371.0088 km, an angle, or a span of time. Each is written as its documentation begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// `km`.
    #[default]
    Kilometer,
    /// `m`.
    Meter,
    /// `mi`: 1,609.344 m.
    Mile,
    /// `nmi`: 1,852 m.
    NauticalMile,
    /// `deg`.
    Degree,
    /// `arcmin`.
    Arcminute,
    /// `arcsec`.
    Arcsecond,
    /// `mas`: a thousandth of an arcsecond.
    Milliarcsecond,
    /// `rad`.
    Radian,
    /// `ns`.
    Nanosecond,
    /// `us`.
    Microsecond,
    /// `ms`.
    Millisecond,
    /// `s`.
    Second,
    /// `min`.
    Minute,
    /// `h`.
    Hour,
    /// `d`: 24 hours.
    Day,
}

#[derive(Clone, Copy, PartialEq)]
enum Dimension {
    Length,
    Angle,
    Time,
}

const NAMES: [(Unit, &str); 16] = [
    (Unit::Kilometer, "km"),
    (Unit::Meter, "m"),
    (Unit::Mile, "mi"),
    (Unit::NauticalMile, "nmi"),
    (Unit::Degree, "deg"),
    (Unit::Arcminute, "arcmin"),
    (Unit::Arcsecond, "arcsec"),
    (Unit::Milliarcsecond, "mas"),
    (Unit::Radian, "rad"),
    (Unit::Nanosecond, "ns"),
    (Unit::Microsecond, "us"),
    (Unit::Millisecond, "ms"),
    (Unit::Second, "s"),
    (Unit::Minute, "min"),
    (Unit::Hour, "h"),
    (Unit::Day, "d"),
];
/// Other spellings, which may also end in an s.
const WORDS: [(Unit, &str); 7] = [
    (Unit::Microsecond, "µs"),
    (Unit::Second, "sec"),
    (Unit::Second, "second"),
    (Unit::Minute, "minute"),
    (Unit::Hour, "hr"),
    (Unit::Hour, "hour"),
    (Unit::Day, "day"),
];

impl Unit {
    /// Reads a number and the unit that may follow it, as in `10km`, `2 arcsec` or `0.5`.
    pub fn split(text: &str) -> Result<(f64, Option<Self>)> {
        if let Ok(value) = text.trim().parse() {
            return Ok((value, None));
        }
        let (number, name) = text.trim().split_at(text.trim().trim_end_matches(char::is_alphabetic).len());
        let refusal = |_| {
            Error::InvalidArgument(format!(
                "{text:?} is not a distance; write a number such as 0.5, or one with a unit such as 10km"
            ))
        };
        Ok((number.trim().parse().map_err(refusal)?, Some(name.parse()?)))
    }

    /// Whether it measures time.
    pub fn is_time(self) -> bool {
        self.size().1 == Dimension::Time
    }

    /// Those in one of it, if it measures time.
    pub(crate) fn nanoseconds(self) -> Option<u64> {
        self.is_time().then(|| self.size().0 as u64)
    }

    /// A distance in this unit, in another. It is NaN if just one of them measures time.
    pub fn convert(self, distance: f64, to: Self) -> f64 {
        match (self.size(), to.size()) {
            _ if self == to => distance,
            // A decimal such as 1.001 s stands for a whole number of nanoseconds, which its product may just miss.
            ((own, Dimension::Time), (other, Dimension::Time)) => {
                let (near, whole) = (distance * own, (distance * own).round());
                (if (near - whole).abs() <= 2.0 * f64::EPSILON * whole.abs() { whole } else { near }) / other
            }
            ((own, kind), (other, other_kind)) if kind == other_kind => distance * own / other,
            _ if self.is_time() || to.is_time() => f64::NAN,
            _ => distance / self.radius() * to.radius(),
        }
    }

    /// Its size in millimetres, milliarcseconds or nanoseconds. These are whole numbers, so that 1km is 1000m.
    fn size(self) -> (f64, Dimension) {
        match self {
            Self::Kilometer => (1e6, Dimension::Length),
            Self::Meter => (1e3, Dimension::Length),
            Self::Mile => (1_609_344.0, Dimension::Length),
            Self::NauticalMile => (1_852_000.0, Dimension::Length),
            Self::Degree => (3.6e6, Dimension::Angle),
            Self::Arcminute => (6e4, Dimension::Angle),
            Self::Arcsecond => (1e3, Dimension::Angle),
            Self::Milliarcsecond => (1.0, Dimension::Angle),
            Self::Radian => (648e6 / PI, Dimension::Angle),
            Self::Nanosecond => (1.0, Dimension::Time),
            Self::Microsecond => (1e3, Dimension::Time),
            Self::Millisecond => (1e6, Dimension::Time),
            Self::Second => (1e9, Dimension::Time),
            Self::Minute => (6e10, Dimension::Time),
            Self::Hour => (3.6e12, Dimension::Time),
            Self::Day => (8.64e13, Dimension::Time),
        }
    }

    /// The sphere's radius in this unit.
    pub(crate) fn radius(self) -> f64 {
        match self.size() {
            (size, Dimension::Angle) => 648e6 / PI / size,
            (size, _) => EARTH_KM * (1e6 / size),
        }
    }
}

impl FromStr for Unit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let spelt = |spellings: &[(Self, &str)], name: &str| {
            spellings.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)).map(|&(unit, _)| unit)
        };
        let known = spelt(&NAMES, name).or(spelt(&WORDS, name)).or(spelt(&WORDS, name.trim_end_matches('s')));
        known.ok_or_else(|| {
            Error::InvalidArgument(format!(
                "unknown unit {name:?}; use one of {}",
                NAMES.map(|(_, name)| name).join(", ")
            ))
        })
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}
