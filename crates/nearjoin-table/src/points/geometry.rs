//! Columns of geometries as coordinates: when one is chosen, and what its reference system settles.

use nearjoin::{Metric, Unit};
use nearjoin_io::{AXES, Content, SHAPES, SYSTEM, TableFile, UNIT, excerpt, fold};

use super::choose::{self, Doubt};
use super::names;
use crate::Result;
use crate::file_metadata::parse;
use crate::source::Source;

/// The table's primary geometry, or its only one.
fn primary(file: &TableFile, keys: &[usize]) -> Option<usize> {
    let fields = file.fields();
    let all = Vec::from_iter(
        (0..fields.len()).filter(|at| fields[*at].metadata().contains_key(AXES) && !keys.contains(at)),
    );
    if all.len() < 2 {
        return all.first().copied();
    }
    let geo = parse(&file.metadata(), "geo")?;
    all.into_iter().find(|&at| geo["primary_column"] == fields[at].name().as_str())
}

pub fn is_geographic(file: &TableFile, position: usize) -> bool {
    file.axes(position).is_some_and(|axes| choose::place_among(&axes).is_some())
}

/// Whether two names say that the northward axis comes first.
pub fn is_north_first(names: &[&str]) -> bool {
    let is_north = |name: &str| {
        names::place(name)
            .map_or(["y", "northing", "north"].contains(&fold(name).as_str()), |place| place.is_latitude)
    };
    matches!(*names, [first, second] if is_north(first) && !is_north(second))
}

/// Chooses coordinates that were not named. Points come before columns of numbers, which may be older than their last projection.
/// A list, or columns that are named like coordinates, come before shapes, and on the sphere before points that may be projected.
pub fn unnamed(file: &TableFile, keys: &[usize], metric: Option<Metric>) -> Result<Vec<usize>, Doubt> {
    let Some(own) = primary(file, keys) else { return choose::unnamed(file, keys, metric) };
    let others = || choose::unnamed(file, &[keys, &[own]].concat(), metric);
    if metric.is_some_and(|metric| metric.similarity().is_some() || metric.compares_bits()) {
        return others();
    }
    let (is_sphere, name) = (metric == Some(Metric::Haversine), |at: usize| file.fields()[at].name());
    let is_list =
        |at: usize| file.content(at) == Content::List && file.axes(at).is_none() && !keys.contains(&at);
    if file.fields()[own].metadata().contains_key(SHAPES) || is_sphere && !is_geographic(file, own) {
        let is_plain =
            |&at: &usize| is_list(at) || names::axis(name(at)).is_some() || names::place(name(at)).is_some();
        return Ok(others().ok().filter(|others| others.iter().all(is_plain)).unwrap_or(vec![own]));
    }
    match (0..file.fields().len()).find(|&at| is_list(at) && !is_sphere) {
        None => Ok(vec![own]),
        Some(list) => Err(Doubt::Names(format!(
            "column {} has points, and column {} has lists of numbers; choose one",
            excerpt(name(own)),
            excerpt(name(list))
        ))),
    }
}

/// Refuses points whose system is known by its name alone, since they may be degrees or lengths.
pub fn check_known(source: &Source) -> Result<()> {
    let metadata = source.field.metadata();
    match metadata.get(SYSTEM).filter(|_| metadata.contains_key(AXES) && !metadata.contains_key(UNIT)) {
        None => Ok(()),
        Some(system) => Err(source.refuse(
            None,
            &format!("it is in {system}, which may be no map of the Earth; give --metric haversine for longitudes and latitudes, or else --metric euclidean"),
        )),
    }
}

/// The name of a geometry's first axis.
pub fn first_axis(source: &Source) -> Option<&str> {
    source.field.metadata().get(AXES)?.split(',').next()
}

/// Distances between points on the sky are angles.
pub fn unit(source: &Source) -> Option<Unit> {
    names::sky(first_axis(source)?).map(|_| Unit::Degree)
}
