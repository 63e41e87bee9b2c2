//! Logical types, which say what the stored values of a field mean, and how Parquet spells them.

use std::sync::Arc;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, IntervalUnit};
use parquet::basic::{ConvertedType, EdgeInterpolationAlgorithm as Edges, LogicalType};
use parquet::errors::ParquetError;
use parquet::schema::types::{Type, TypePtr};
use serde::{Deserialize, Serialize};

use crate::nested;

pub const UUID: &str = "arrow.uuid";
pub const JSON: &str = "arrow.json";
pub const BOOL8: &str = "arrow.bool8";
/// The key in a field's metadata that marks times of day as in UTC.
pub const ADJUSTED_TO_UTC: &str = "adjusted_to_utc";
/// The key of an [`Annotation`].
const ANNOTATION: &str = "PARQUET:logical_type";
/// Parquet's interval is months, days and milliseconds, each of 32 bits without a sign.
pub const INTERVAL_BYTES: i32 = 12;
pub const NANOSECONDS_PER_MILLISECOND: i64 = 1_000_000;

const EDGES: [Edges; 5] = [Edges::SPHERICAL, Edges::VINCENTY, Edges::THOMAS, Edges::ANDOYER, Edges::KARNEY];

/// A logical type of Parquet that Arrow lacks.
#[derive(Serialize, Deserialize)]
enum Annotation {
    Bson,
    Geometry { crs: Option<String> },
    Geography { crs: Option<String>, edges: Option<String> },
    Variant { version: Option<i8> },
}

impl Annotation {
    fn of(field: &Field) -> Option<Self> {
        serde_json::from_str(field.metadata().get(ANNOTATION)?).ok()
    }
}

/// The field, with metadata that says what Parquet's type does.
pub fn from_parquet(mut field: Field, stored: &Type) -> Field {
    let info = stored.get_basic_info();
    let annotation = match (info.logical_type_ref(), info.converted_type()) {
        (Some(LogicalType::Uuid), _) => return extended(field, UUID),
        (_, ConvertedType::JSON) => return extended(field, JSON),
        (_, ConvertedType::BSON) => Annotation::Bson,
        (Some(LogicalType::Geometry(geometry)), _) => Annotation::Geometry { crs: geometry.crs.clone() },
        (Some(LogicalType::Geography(geography)), _) => Annotation::Geography {
            crs: geography.crs.clone(),
            edges: geography.algorithm.map(|edges| edges.to_string()),
        },
        (Some(LogicalType::Variant(variant)), _) => {
            Annotation::Variant { version: variant.specification_version }
        }
        _ => return field,
    };
    field.metadata_mut().insert(ANNOTATION, serde_json::json!(annotation).to_string());
    field
}

fn extended(mut field: Field, name: &str) -> Field {
    if field.extension_type_name().is_none() {
        field.metadata_mut().extend([(EXTENSION_TYPE_NAME_KEY, name), (EXTENSION_TYPE_METADATA_KEY, "")]);
    }
    field
}

/// The inverse of [`from_parquet`].
pub fn to_parquet(field: &Field) -> Option<LogicalType> {
    match (field.extension_type_name(), nested::value_type(field.data_type())) {
        (Some(UUID), DataType::FixedSizeBinary(16)) => return Some(LogicalType::Uuid),
        (Some(JSON), text) if text.is_string() => return Some(LogicalType::Json),
        _ => {}
    }
    Some(match Annotation::of(field)? {
        Annotation::Bson => LogicalType::Bson,
        Annotation::Geometry { crs } => LogicalType::geometry(crs),
        Annotation::Geography { crs, edges } => {
            LogicalType::geography(crs, EDGES.into_iter().find(|known| Some(known.to_string()) == edges))
        }
        Annotation::Variant { version } => LogicalType::variant(version),
    })
}

/// If Parquet's type is a geometry, the reference system that it names.
pub fn geometry_system(field: &Field) -> Option<Option<String>> {
    match Annotation::of(field)? {
        Annotation::Geometry { crs } | Annotation::Geography { crs, .. } => Some(crs),
        _ => None,
    }
}

/// Whether a struct holds the pieces of a Parquet variant.
pub fn is_variant(field: &Field) -> bool {
    matches!(Annotation::of(field), Some(Annotation::Variant { .. }))
}

/// The same Parquet type with another logical type.
pub fn annotate(stored: &Type, logical: Option<LogicalType>) -> Result<TypePtr, ParquetError> {
    let info = stored.get_basic_info();
    let id = info.has_id().then(|| info.id());
    match stored {
        Type::PrimitiveType { physical_type, type_length, .. } => {
            let builder = Type::primitive_type_builder(info.name(), *physical_type).with_length(*type_length);
            builder.with_repetition(info.repetition()).with_id(id).with_logical_type(logical).build()
        }
        Type::GroupType { fields, .. } => {
            let builder = Type::group_type_builder(info.name()).with_fields(fields.clone());
            builder.with_repetition(info.repetition()).with_id(id).with_logical_type(logical).build()
        }
    }
    .map(Arc::new)
}

/// A field's type, for a message.
pub fn describe(field: &Field) -> String {
    match field.extension_type_name() {
        _ if is_variant(field) => "a Parquet variant".into(),
        Some(name) => {
            format!("{name} {}", field.extension_type_metadata().unwrap_or_default()).trim_end().into()
        }
        None => field.data_type().to_string(),
    }
}

/// Gives the rows of an array of any kind of interval.
pub fn intervals(array: &dyn Array) -> Option<impl Fn(usize) -> IntervalMonthDayNano + Sync> {
    let &DataType::Interval(unit) = array.data_type() else { return None };
    Some(move |row| match unit {
        IntervalUnit::YearMonth => {
            IntervalMonthDayNano::new(array.as_primitive::<IntervalYearMonthType>().value(row), 0, 0)
        }
        IntervalUnit::DayTime => {
            let IntervalDayTime { days, milliseconds } =
                array.as_primitive::<IntervalDayTimeType>().value(row);
            IntervalMonthDayNano::new(0, days, i64::from(milliseconds) * NANOSECONDS_PER_MILLISECOND)
        }
        IntervalUnit::MonthDayNano => array.as_primitive::<IntervalMonthDayNanoType>().value(row),
    })
}
