//! The units and reference systems that coordinates say they have. Angles become degrees on the sphere, and elsewhere unlike units are refused.

use std::collections::HashMap;
use std::f64::consts::PI;

use crate::source::Source;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    /// In metres.
    Length(f64),
    /// In degrees.
    Angle(f64),
}

fn parse(name: &str) -> Option<Unit> {
    use Unit::{Angle, Length};
    let name = if name.len() > 3 { name.to_lowercase() } else { name.into() };
    Some(match name.strip_suffix('s').filter(|word| word.len() > 3).unwrap_or(&name) {
        "deg" | "°" | "degree" | "degrees_north" | "degrees_east" | "degree_north" | "degree_east" => {
            Angle(1.0)
        }
        "rad" | "radian" => Angle(180.0 / PI),
        "arcmin" => Angle(1.0 / 60.0),
        "arcsec" => Angle(1.0 / 3600.0),
        "mas" => Angle(1.0 / 3.6e6),
        "hourangle" => Angle(15.0),
        "m" | "meter" | "metre" => Length(1.0),
        "km" | "kilometer" | "kilometre" => Length(1e3),
        "cm" => Length(1e-2),
        "mm" => Length(1e-3),
        "um" | "µm" | "micron" => Length(1e-6),
        "nm" => Length(1e-9),
        "angstrom" | "AA" | "Å" => Length(1e-10),
        "ft" | "foot" | "feet" => Length(0.3048),
        "mi" | "mile" => Length(1609.344),
        "AU" | "au" => Length(1.495_978_707e11),
        "lyr" => Length(9.460_730_472_580_8e15),
        "pc" => Length(3.085_677_581_491_367e16),
        "kpc" => Length(3.085_677_581_491_367e19),
        "Mpc" => Length(3.085_677_581_491_367e22),
        "Gpc" => Length(3.085_677_581_491_367e25),
        _ => return None,
    })
}

pub fn is_same_unit(ours: &str, theirs: &str) -> bool {
    ours == theirs || parse(ours).is_some_and(|unit| Some(unit) == parse(theirs))
}

/// The degrees in one of a column's units.
pub fn degrees(source: &Source) -> Result<f64> {
    match source.unit().map(|name| (name, parse(name))) {
        None => Ok(1.0),
        Some((_, Some(Unit::Angle(degrees)))) => Ok(degrees),
        Some((name, _)) => Err(source.refuse(
            None,
            &format!("it is in {name}, but haversine takes angles; convert it to degrees, or choose another --metric"),
        )),
    }
}

/// How a column's values become distances on the sphere, if it has a unit: they are multiplied by a factor, and are then in a unit.
pub fn on_sphere(source: &Source) -> Result<Option<(f64, nearjoin::Unit)>> {
    let Some(name) = source.unit() else { return Ok(None) };
    match (name.parse::<nearjoin::Unit>(), parse(name)) {
        (Ok(unit), Some(_)) => Ok(Some((1.0, unit))),
        (_, Some(Unit::Angle(degrees))) => Ok(Some((degrees, nearjoin::Unit::Degree))),
        (_, Some(Unit::Length(metres))) => Ok(Some((metres, nearjoin::Unit::Meter))),
        _ => Err(source
            .refuse(None, &format!("it is in {name}, but a radius is a length or an angle; convert it"))),
    }
}

/// Refuses two columns that say they have unlike units.
pub fn check_pair(ours: &Source, theirs: &Source) -> Result<()> {
    match ours.unit().zip(theirs.unit()) {
        Some((own, other)) if !is_same_unit(own, other) => Err(Error::Invalid(format!(
            "{} is in {own}, but {} is in {other}; convert them to one unit",
            ours.describe(),
            theirs.describe()
        ))),
        _ => Ok(()),
    }
}

/// Refuses two sides whose coordinates are in different reference systems, as far as `system_of` tells.
pub fn check_systems(
    left: &[Source],
    right: &[Source],
    system_of: impl Fn(&Source) -> Option<String>,
) -> Result<()> {
    let system = |sources: &[Source]| {
        sources.iter().find_map(|source| system_of(source).map(|own| (source.describe(), own)))
    };
    match system(left).zip(system(right)) {
        Some(((ours, own), (theirs, other))) if own != other => Err(Error::Invalid(format!(
            "{ours} is in {own}, but {theirs} is in {other}; convert them to one reference system"
        ))),
        _ => Ok(()),
    }
}

/// Refuses coordinates that are subtracted from each other, or are lengths or angles that are added up, in unlike units.
pub fn check(left: &[Source], right: &[Source]) -> Result<()> {
    // A column of lists stands against several.
    let count = if left.is_empty() || right.is_empty() { 0 } else { left.len().max(right.len()) };
    (0..count).try_for_each(|at| check_pair(&left[at % left.len()], &right[at % right.len()]))?;
    let dimension = |source: &Source| Some(std::mem::discriminant(&parse(source.unit()?)?));
    let mut firsts = HashMap::new();
    for source in left.iter().chain(right) {
        if let Some(dimension) = dimension(source) {
            check_pair(firsts.entry(dimension).or_insert(source), source)?;
        }
    }
    Ok(())
}
