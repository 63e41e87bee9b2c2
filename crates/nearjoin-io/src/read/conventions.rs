//! What a table says in its metadata alone: an index that counts, units, masks and geometries.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, FixedSizeListArray, Int64Array};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use arrow_select::nullif::nullif;
use serde::Deserialize;

use super::reader::{Decoded, Decoder, ascending, damaged};
use super::{astropy, geometry};
use crate::UNIT;
use crate::error::Fault;

pub struct Conventions {
    /// Those of the file, and then that of the index.
    pub fields: Vec<Field>,
    sources: Vec<Source>,
}

#[derive(Clone, Copy)]
enum Source {
    Stored { column: usize, mask: Option<usize> },
    Counted { start: i64, step: i64 },
}

/// A pandas `RangeIndex` with a name.
#[derive(Deserialize)]
struct RangeIndex {
    name: String,
    start: i64,
    stop: i64,
    step: i64,
}

impl RangeIndex {
    /// A table that was cut after it left pandas keeps an index that no longer fits.
    fn of(schema: &Schema, rows: u64) -> Option<Self> {
        let pandas: serde_json::Value = serde_json::from_str(schema.metadata().get("pandas")?).ok()?;
        let index = Self::deserialize(&pandas["index_columns"][0]).ok()?;
        let span = (i128::from(index.stop) - i128::from(index.start)) * i128::from(index.step.signum());
        let fits = index.step != 0 && (span.max(0) as u64).div_ceil(index.step.unsigned_abs()) == rows;
        (fits && schema.index_of(&index.name).is_err()).then_some(index)
    }
}

impl Conventions {
    pub fn of(schema: &Schema, rows: Option<u64>) -> Self {
        Self::described(schema, schema.metadata().get("table_meta_yaml").map(String::as_str), rows)
    }

    /// Only a table with astropy's `yaml` has masks.
    pub fn described(schema: &Schema, yaml: Option<&str>, rows: Option<u64>) -> Self {
        let units = yaml.map(astropy::units).unwrap_or_default();
        let (mut fields, mut sources) = (Vec::new(), Vec::new());
        for (column, mut field) in geometry::fields(schema).into_iter().enumerate() {
            if let Some((_, unit)) = units.iter().find(|(name, _)| name == field.name()) {
                field.metadata_mut().insert(UNIT, unit);
            }
            let mask = yaml.and_then(|_| schema.column_with_name(&format!("{}.mask", field.name())));
            let mask =
                mask.filter(|(_, mask)| covers(mask.data_type(), field.data_type())).map(|(mask, _)| mask);
            field.set_nullable(field.is_nullable() || mask.is_some());
            fields.push(field);
            sources.push(Source::Stored { column, mask });
        }
        if let Some(RangeIndex { name, start, step, .. }) = rows.and_then(|rows| RangeIndex::of(schema, rows))
        {
            fields.push(Field::new(name, DataType::Int64, true));
            sources.push(Source::Counted { start, step });
        }
        Self { fields, sources }
    }

    /// The file's own columns that these are made of, ascending.
    pub fn stored(&self, columns: &[usize]) -> Vec<usize> {
        let needs = columns.iter().flat_map(|&column| match self.sources[column] {
            Source::Stored { column, mask } => [Some(column), mask],
            Source::Counted { .. } => [None, None],
        });
        ascending(&needs.flatten().collect::<Vec<_>>())
    }

    /// Makes these columns of the [`stored`](Self::stored) ones, which `decoder` gives from `first_row` on.
    pub fn apply(&self, columns: &[usize], first_row: u64, decoder: Decoder) -> Decoder {
        let stored = self.stored(columns);
        let sources: Vec<_> = columns.iter().map(|&column| self.sources[column]).collect();
        let mut done = first_row as i64;
        Box::new(decoder.map(move |part| {
            let part = part?;
            let rows = done..done + part.rows as i64;
            done = rows.end;
            let array = |column| &part.columns[stored.partition_point(|&other| other < column)];
            let make = |source: &Source| match *source {
                Source::Stored { column, mask: None } => Ok(array(column).clone()),
                Source::Stored { column, mask: Some(mask) } => {
                    hide(array(column), array(mask)).map_err(|error| damaged("mask's", error))
                }
                Source::Counted { start, step } => {
                    let numbers = rows.clone().map(|row| start.wrapping_add(step.wrapping_mul(row)));
                    Ok(Arc::new(Int64Array::from_iter_values(numbers)) as ArrayRef)
                }
            };
            Ok(Decoded { columns: sources.iter().map(make).collect::<Result<_, Fault>>()?, ..part })
        }))
    }
}

/// Whether a mask has a flag for each value.
fn covers(mask: &DataType, values: &DataType) -> bool {
    match (mask, values) {
        (DataType::FixedSizeList(flag, flags), DataType::FixedSizeList(item, items)) => {
            flags == items && item.is_nullable() && covers(flag.data_type(), item.data_type())
        }
        _ => *mask == DataType::Boolean,
    }
}

fn hide(values: &ArrayRef, mask: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let Some(flags) = mask.as_fixed_size_list_opt() else { return nullif(values, mask.as_boolean()) };
    let (item, size, items, nulls) = values.as_fixed_size_list().clone().into_parts();
    Ok(Arc::new(FixedSizeListArray::try_new(item, size, hide(&items, flags.values())?, nulls)?))
}
