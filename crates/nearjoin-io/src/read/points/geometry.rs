//! A column of geometries as the x and y of its points. Heights and measures are left out.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};

use super::convert::{self, Items, Place};
use crate::error::{Fault, excerpt};

const MISSING: [f64; 2] = [f64::NAN; 2];

/// Reads WKB, or either of GeoArrow's own layouts. A null or empty geometry is missing.
pub fn points(array: &ArrayRef, name: &str, is_swapped: bool, place: Place<'_>) -> Result<Items, Fault> {
    let refuse = |row: usize, problem: &str| {
        Fault::Invalid(format!("{}, column {}: {problem}", place(row), excerpt(name)))
    };
    let mut points: Vec<[f64; 2]> = if let Some(cells) = array.as_binary_opt::<i64>() {
        let point = |(row, cell): (_, Option<_>)| {
            cell.map_or(Ok(MISSING), of_wkb).map_err(|problem| refuse(row, &problem))
        };
        cells.iter().enumerate().map(point).collect::<Result<_, _>>()?
    } else if let Some([x, y, ..]) = array.as_struct_opt().map(|members| members.columns()) {
        let [x, y] = [x, y].map(|axis| convert::numbers(axis, name, place));
        x?.into_iter().zip(y?).map(Into::into).collect()
    } else if let Some(lists) = array.as_fixed_size_list_opt().filter(|lists| lists.value_length() >= 2) {
        let (values, width) = (convert::numbers(lists.values(), name, place)?, lists.value_length() as usize);
        values.chunks_exact(width).map(|point| [point[0], point[1]]).collect()
    } else {
        let first = (0..array.len()).find(|&row| array.is_valid(row));
        first.map_or(Ok(vec![MISSING; array.len()]), |row| Err(refuse(row, &no_point("a shape, or text"))))?
    };
    for (row, point) in points.iter_mut().enumerate() {
        *point = if array.is_null(row) {
            MISSING
        } else {
            [point[usize::from(is_swapped)], point[usize::from(!is_swapped)]]
        };
    }
    let ranges = (0..points.len()).map(|row| 2 * row..2 * row + 2).collect();
    Ok(Items { values: points.into_flattened(), ranges: Some(ranges) })
}

fn no_point(what: &str) -> String {
    format!(
        "the geometry is {what}, and only points are joined; replace each by a point, such as its centroid"
    )
}

#[cfg(feature = "wkb")]
fn of_wkb(bytes: &[u8]) -> Result<[f64; 2], String> {
    use geo_traits::{CoordTrait, GeometryTrait, GeometryType, PointTrait};
    let geometry = wkb::reader::read_wkb(bytes)
        .map_err(|_| "the bytes are no geometry in WKB; choose numeric columns")?;
    match geometry.as_type() {
        GeometryType::Point(point) => Ok(point.coord().map_or(MISSING, |at| [at.x(), at.y()])),
        _ => Err(no_point(&format!("a {:?}", geometry.geometry_type()))),
    }
}

#[cfg(not(feature = "wkb"))]
fn of_wkb(_: &[u8]) -> Result<[f64; 2], String> {
    Err("this build does not read WKB; build it with the Cargo feature wkb".into())
}
