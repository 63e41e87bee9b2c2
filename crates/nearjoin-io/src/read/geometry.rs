//! Which columns hold geometries, and in which reference system, by what GeoParquet, GeoArrow or Parquet's own types say.

use arrow_schema::{Field, Schema};
use serde_json::Value;

use super::{AXES, SHAPES, SYSTEM, UNIT};
use crate::logical;

/// What both formats mean where they name no system.
const LONGITUDE_AND_LATITUDE: &str = "OGC:CRS84";
/// Those on a plane, and those on the Earth.
const ALL_AXES: [&str; 2] = ["x,y", "longitude,latitude"];

/// The fields of a table. Those of geometries get the keys [`AXES`], [`SHAPES`], [`SYSTEM`] and [`UNIT`], as far as is known.
pub fn fields(schema: &Schema) -> Vec<Field> {
    let geo = parse(schema.metadata().get("geo").map(String::as_str));
    schema.fields().iter().map(|field| described(field.as_ref().clone(), &geo)).collect()
}

/// A field without what [`fields`] adds, which would go stale in an output.
pub fn unmarked(field: &Field) -> Field {
    let mut field = field.clone();
    if field.metadata().get(AXES).is_some_and(|axes| ALL_AXES.contains(&axes.as_str())) {
        field.metadata_mut().retain(|key, _| ![AXES, SHAPES, SYSTEM, UNIT].contains(&key.as_str()));
    }
    field
}

fn parse(json: Option<&str>) -> Value {
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

fn described(mut field: Field, geo: &Value) -> Field {
    let (column, extension) =
        (&geo["columns"][field.name()], field.extension_type_name().unwrap_or_default());
    let mut has_shapes = false;
    let crs = if column.is_object() {
        let mut types = column["geometry_types"].as_array().into_iter().flatten().filter_map(Value::as_str);
        has_shapes = types.any(|name| !name.starts_with("Point"));
        column.get("crs").cloned().unwrap_or(LONGITUDE_AND_LATITUDE.into())
    } else if let Some(crs) = logical::geometry_system(&field) {
        crs.unwrap_or(LONGITUDE_AND_LATITUDE.into()).into()
    } else if extension.starts_with("geoarrow.") || extension == "ogc.wkb" {
        parse(field.extension_type_metadata()).get("crs").cloned().unwrap_or_default()
    } else {
        return field;
    };
    let System { name, unit, is_geographic } = System::of(&crs);
    let axes = ALL_AXES[usize::from(is_geographic)];
    for (key, value) in [(AXES, Some(axes.into())), (SYSTEM, name), (UNIT, unit)] {
        match value {
            Some(value) => drop(field.metadata_mut().insert(key, value)),
            None => drop(field.metadata_mut().remove(key)),
        }
    }
    if has_shapes {
        field.metadata_mut().insert(SHAPES, "");
    }
    field
}

/// A horizontal reference system. A geometry has the longitude or the easting first, whatever the system's own order is.
#[derive(Default)]
struct System {
    name: Option<String>,
    /// `None` if it is known by name alone, or is no map of the Earth.
    unit: Option<String>,
    is_geographic: bool,
}

impl System {
    /// `crs` is PROJJSON, the text of that, or a name.
    fn of(crs: &Value) -> Self {
        if let Some(text) = crs.as_str() {
            return match parse(Some(text)) {
                described @ Value::Object(_) => Self::of(&described),
                _ => Self::named(text.replace("srid:", "EPSG:")),
            };
        }
        if let Some(inner) = crs.get("source_crs").or(crs["components"].get(0)) {
            return Self::of(inner);
        }
        let name = match (crs["id"]["authority"].as_str(), &crs["id"]["code"], crs["name"].as_str()) {
            (Some(authority), Value::String(code), _) => format!("{authority}:{code}"),
            (Some(authority), code, _) => format!("{authority}:{code}"),
            // Projections that users define are all named "unknown".
            (None, _, Some(name)) => {
                let parameters = crs["conversion"]["parameters"].as_array().into_iter().flatten();
                let values = Vec::from_iter(
                    parameters.map(|parameter| parameter["value"].as_f64().unwrap_or_default()),
                );
                format!(
                    "{name} ({} {values:?})",
                    crs["conversion"]["method"]["name"].as_str().unwrap_or_default()
                )
            }
            _ => return Self::default(),
        };
        let (axes, named) = (&crs["coordinate_system"], Self::named(name));
        let is_geocentric = crs["type"] == "GeodeticCRS" && axes["subtype"] != "ellipsoidal";
        if is_geocentric || crs["id"]["authority"].as_str().is_some_and(|own| own.starts_with("IAU")) {
            return named;
        }
        let unit = &axes["axis"][0]["unit"];
        Self {
            name: named.name,
            unit: unit.as_str().or(unit["name"].as_str()).map(String::from).or(named.unit),
            is_geographic: named.is_geographic || axes["subtype"] == "ellipsoidal",
        }
    }

    fn named(name: String) -> Self {
        match name.to_uppercase().as_str() {
            "" | "EPSG:0" => Self::default(),
            LONGITUDE_AND_LATITUDE | "EPSG:4326" | "EPSG:4979" => {
                Self { name: Some("EPSG:4326".into()), unit: Some("degree".into()), is_geographic: true }
            }
            _ => Self { name: Some(name), ..Self::default() },
        }
    }
}
