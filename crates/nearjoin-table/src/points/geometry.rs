//! Columns of geometries as coordinates: when one is chosen, and what its reference system settles.

use nearjoin::{Metric, Unit};
use nearjoin_io::{AXES, Content, SHAPES, SYSTEM, TableFile, UNIT};

use super::choose::{self, Doubt};
use super::names;
use crate::Result;
use crate::file_metadata::parse;
use crate::source::Source;

/// The table's primary geometry, or its only one.
fn primary(file: &TableFile, keys: &[usize]) -> Option<usize> {
    let (fields, geo) = (file.fields(), parse(&file.metadata(), "geo").unwrap_or_default());
    let all = Vec::from_iter(
        (0..fields.len()).filter(|at| fields[*at].metadata().contains_key(AXES) && !keys.contains(at)),
    );
    let only = if let [only] = all[..] { Some(only) } else { None };
    only.or(all.into_iter().find(|&at| geo["primary_column"] == fields[at].name().as_str()))
}

pub fn is_geographic(file: &TableFile, position: usize) -> bool {
    file.axes(position).is_some_and(|axes| choose::place_among(&axes).is_some())
}

/// Chooses coordinates that were not named. Points come before columns of numbers, which may be older than their last projection.
/// Embeddings come before both, and so do a latitude and a longitude beside points that are not known to be those.
pub fn unnamed(file: &TableFile, keys: &[usize], metric: Option<Metric>) -> Result<Vec<usize>, Doubt> {
    let is_spatial = metric.is_none_or(|metric| metric.similarity().is_none() && !metric.compares_bits());
    let Some(own) = primary(file, keys).filter(|_| is_spatial) else {
        return choose::unnamed(file, keys, metric);
    };
    let is_list = |at: usize| file.content(at) == Content::List && file.axes(at).is_none();
    let yields = file.fields()[own].metadata().contains_key(SHAPES)
        || match metric {
            Some(Metric::Haversine) => !is_geographic(file, own),
            _ => (0..file.fields().len()).any(is_list),
        };
    let others = yields.then(|| choose::unnamed(file, &[keys, &[own]].concat(), metric).ok());
    Ok(others.flatten().unwrap_or(vec![own]))
}

/// Refuses points whose system is known by its name alone, since they may be degrees or lengths.
pub fn check_known(source: &Source) -> Result<()> {
    let metadata = source.field.metadata();
    match metadata.get(SYSTEM).filter(|_| metadata.contains_key(AXES) && !metadata.contains_key(UNIT)) {
        None => Ok(()),
        Some(system) => Err(source.refuse(
            None,
            &format!("it is in {system}, of which the input says no more; give --metric haversine if that is geographic, or else --metric euclidean"),
        )),
    }
}

/// Distances between points on the sky are angles.
pub fn unit(source: &Source) -> Option<Unit> {
    names::sky(source.field.metadata().get(AXES)?.split(',').next()?).map(|_| Unit::Degree)
}
