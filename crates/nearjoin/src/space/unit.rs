//! The units of a distance on a sphere.

use std::f64::consts::PI;
use std::fmt;
use std::str::FromStr;

use crate::runtime::{Error, Result};

/// The Earth's mean radius.
const EARTH_KM: f64 = 6371.0088;

/// A length on the Earth, taken as a sphere of radius 6371.0088 km, or an angle. Each is written as its documentation begins.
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
}

const NAMES: [(Unit, &str); 9] = [
    (Unit::Kilometer, "km"),
    (Unit::Meter, "m"),
    (Unit::Mile, "mi"),
    (Unit::NauticalMile, "nmi"),
    (Unit::Degree, "deg"),
    (Unit::Arcminute, "arcmin"),
    (Unit::Arcsecond, "arcsec"),
    (Unit::Milliarcsecond, "mas"),
    (Unit::Radian, "rad"),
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

    /// A distance in this unit, in another.
    pub fn convert(self, distance: f64, to: Self) -> f64 {
        match (self.size(), to.size()) {
            _ if self == to => distance,
            ((own, kind), (other, other_kind)) if kind == other_kind => distance * own / other,
            _ => distance / self.radius() * to.radius(),
        }
    }

    /// Its size in millimetres or, if it is an angle, in milliarcseconds. These are whole numbers, so that 1km is 1000m.
    fn size(self) -> (f64, bool) {
        match self {
            Self::Kilometer => (1e6, false),
            Self::Meter => (1e3, false),
            Self::Mile => (1_609_344.0, false),
            Self::NauticalMile => (1_852_000.0, false),
            Self::Degree => (3.6e6, true),
            Self::Arcminute => (6e4, true),
            Self::Arcsecond => (1e3, true),
            Self::Milliarcsecond => (1.0, true),
            Self::Radian => (648e6 / PI, true),
        }
    }

    /// The sphere's radius in this unit.
    pub(crate) fn radius(self) -> f64 {
        match self.size() {
            (size, true) => 648e6 / PI / size,
            (size, false) => EARTH_KM * (1e6 / size),
        }
    }
}

impl FromStr for Unit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = NAMES.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)).map(|&(unit, _)| unit);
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
