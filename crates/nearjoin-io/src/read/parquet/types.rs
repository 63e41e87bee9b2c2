//! The Arrow type of each column, where the library's choice would lose something.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::IntervalMonthDayNano;
use arrow_array::{Array, ArrayRef, IntervalMonthDayNanoArray};
use arrow_schema::{DataType, Field, IntervalUnit, Schema, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::file::SharedFile;
use super::{damaged, int96};
use crate::error::{Fault, excerpt};
use crate::logical::{self, ADJUSTED_TO_UTC, INTERVAL_BYTES, NANOSECONDS_PER_MILLISECOND};
use crate::nested;

pub struct Footer {
    /// The columns as they are given out.
    pub schema: Schema,
    /// What the library decodes by. It gives intervals as their bytes, for [`intervals`].
    pub decoding: ArrowReaderMetadata,
    /// Those of each column.
    pub leaves: Vec<Range<usize>>,
    /// The leaves with times that no unit holds.
    inexact: Vec<usize>,
}

impl Footer {
    pub fn read(file: &SharedFile) -> Result<Self, Fault> {
        Self::try_read(file).map_err(damaged)
    }

    fn try_read(file: &SharedFile) -> Result<Self, ParquetError> {
        let original = ArrowReaderMetadata::load(file, ArrowReaderOptions::new())?;
        let (stored, hints) = (original.parquet_schema(), hints(original.metadata()));
        let mut decoding = match readable(stored)? {
            Some(schema) => {
                ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_parquet_schema(schema))?
            }
            None => original.clone(),
        };
        let (mut units, mut inexact) = (vec![None; stored.num_columns()], Vec::new());
        for leaf in (0..units.len()).filter(|&leaf| stored.column(leaf).physical_type() == Physical::INT96) {
            // Spark has microseconds, and so all files of a data set get the same type, whatever their dates.
            let preferred = match hints.get(leaf).map(Field::data_type) {
                Some(DataType::Timestamp(TimeUnit::Nanosecond, _)) => TimeUnit::Nanosecond,
                _ => TimeUnit::Microsecond,
            };
            units[leaf] = int96::unit(file, decoding.metadata(), leaf, preferred)?;
            inexact.extend(units[leaf].is_none().then_some(leaf));
        }
        let decoded = map_leaves(decoding.schema(), |leaf, field| {
            let data_type =
                decoded_type(field.data_type(), &stored.column(leaf), hints.get(leaf), units[leaf]);
            field.clone().with_data_type(data_type)
        });
        if decoded != **decoding.schema() {
            let options = ArrowReaderOptions::new().with_schema(decoded.clone().into());
            decoding = ArrowReaderMetadata::try_new(decoding.metadata().clone(), options)?;
        }
        let schema = map_leaves(&decoded, |leaf, field| given(field, &stored.column(leaf), hints.get(leaf)));
        let (mut fields, mut leaves) = (Vec::new(), Vec::<Range<usize>>::new());
        for field in schema.fields() {
            let start = leaves.last().map_or(0, |leaves| leaves.end);
            leaves.push(start..start + nested::leaves(field).len());
            let (field, root) = (field.as_ref().clone(), stored.get_column_root(start));
            fields.push(if root.is_group() { logical::from_parquet(field, root) } else { field });
        }
        Ok(Self { schema: Schema::new_with_metadata(fields, schema.metadata), decoding, leaves, inexact })
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.decoding.metadata().row_groups()
    }

    /// As the file states them.
    pub fn rows(&self) -> u64 {
        self.groups().iter().map(|group| group.num_rows() as u64).fold(0, u64::saturating_add)
    }

    /// Refuses columns that cannot be read exactly.
    pub fn check(&self, columns: &[usize]) -> Result<(), Fault> {
        let is_inexact =
            |&&column: &&usize| self.inexact.iter().any(|leaf| self.leaves[column].contains(leaf));
        let Some(&column) = columns.iter().find(is_inexact) else { return Ok(()) };
        Err(Fault::Columns(format!(
            "column {} has both nanoseconds and years outside 1677 to 2262, which no time of 64 bits holds; write \
             it again in microseconds, or choose other columns",
            excerpt(self.schema.field(column).name())
        )))
    }
}

/// The leaves of the Arrow schema that the file's writer had, if it stored one.
fn hints(metadata: &ParquetMetaData) -> Vec<Field> {
    let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let text = pairs.find(|pair| pair.key == ARROW_SCHEMA_META_KEY).and_then(|pair| pair.value.as_ref());
    let bytes = text.and_then(|text| BASE64_STANDARD.decode(text).ok());
    let schema = bytes.and_then(|bytes| arrow_ipc::convert::try_schema_from_ipc_buffer(&bytes).ok());
    schema.iter().flat_map(|schema| schema.fields().iter().flat_map(|field| nested::leaves(field))).collect()
}

/// Another schema for the same bytes, if one is needed. The library drops the months of an interval, gives an
/// enum as bytes, and does not check that JSON is UTF-8.
fn readable(stored: &SchemaDescriptor) -> Result<Option<Arc<SchemaDescriptor>>, ParquetError> {
    let root = nested::map_parquet_leaves(&stored.root_schema_ptr(), &mut |leaf| match leaf
        .get_basic_info()
        .converted_type()
    {
        ConvertedType::INTERVAL => logical::annotate(leaf, None),
        ConvertedType::ENUM | ConvertedType::JSON => logical::annotate(leaf, Some(LogicalType::String)),
        _ => Ok(leaf.clone()),
    })?;
    Ok((*root != *stored.root_schema()).then(|| SchemaDescriptor::new(root).into()))
}

fn map_leaves(schema: &Schema, mut change: impl FnMut(usize, &Field) -> Field) -> Schema {
    let mut count = 0;
    let mut leaf = |field: &Field| {
        count += 1;
        change(count - 1, field)
    };
    let fields: Vec<_> = schema.fields().iter().map(|field| nested::map_leaves(field, &mut leaf)).collect();
    Schema::new_with_metadata(fields, schema.metadata().clone())
}

fn decoded_type(
    found: &DataType,
    stored: &ColumnDescriptor,
    hint: Option<&Field>,
    int96: Option<TimeUnit>,
) -> DataType {
    // Only a dictionary of text or bytes is stored as it was. Any other would come in the order of its rows.
    let is_bytes = stored.physical_type() == Physical::BYTE_ARRAY && !nested::value_type(found).is_numeric();
    let hinted_zone = hint.and_then(|hint| match nested::value_type(hint.data_type()) {
        DataType::Timestamp(_, zone) => zone.clone(),
        _ => None,
    });
    match if is_bytes { found } else { nested::value_type(found) } {
        // The library forgets the zone of times whose unit changed as they were written.
        DataType::Timestamp(unit, zone) => {
            DataType::Timestamp(int96.unwrap_or(*unit), hinted_zone.or(zone.clone()))
        }
        DataType::Date64 if stored.physical_type() == Physical::INT32 => DataType::Date32,
        other => other.clone(),
    }
}

fn given(decoded: &Field, stored: &ColumnDescriptor, hint: Option<&Field>) -> Field {
    let mut field = logical::from_parquet(decoded.clone(), stored.self_type());
    // Arrow's writers have long marked every time of day as in UTC, so their own schema counts for more.
    if hint.is_none()
        && matches!(stored.logical_type_ref(), Some(LogicalType::Time(time)) if time.is_adjusted_to_u_t_c)
    {
        field.metadata_mut().insert(ADJUSTED_TO_UTC, "");
    }
    if stored.converted_type() == ConvertedType::INTERVAL {
        field.set_data_type(DataType::Interval(IntervalUnit::MonthDayNano));
    }
    field
}

/// Decodes the bytes of intervals.
pub fn intervals(bytes: &ArrayRef) -> ArrayRef {
    let intervals =
        bytes.as_fixed_size_binary().value_data().chunks_exact(INTERVAL_BYTES as usize).map(|bytes| {
            let [months, days, milliseconds] =
                bytemuck::pod_read_unaligned::<[u32; 3]>(bytes).map(u32::from_le);
            IntervalMonthDayNano::new(
                months as i32,
                days as i32,
                i64::from(milliseconds) * NANOSECONDS_PER_MILLISECOND,
            )
        });
    Arc::new(IntervalMonthDayNanoArray::new(intervals.collect(), bytes.nulls().cloned()))
}
