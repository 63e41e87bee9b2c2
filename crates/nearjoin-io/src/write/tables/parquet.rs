//! Record batches as Parquet, in types that other programs understand.

use std::io;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, DataType, IntervalUnit, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::Output;

/// A row group is held in memory until it is full.
const ROW_GROUP_BYTES: usize = 16 << 20;
const MILLISECONDS_PER_DAY: i64 = 86_400_000;

pub struct Encoder(ArrowWriter<Output>);

/// The library would panic on a union, and fail on the others only once it has rows.
pub fn can_hold(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Union(..) | Interval(IntervalUnit::MonthDayNano) => false,
        Struct(fields) => !fields.is_empty() && fields.iter().all(|field| can_hold(field.data_type())),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => can_hold(item.data_type()),
        FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => can_hold(item.data_type()),
        Dictionary(_, values) => can_hold(values),
        _ => true,
    }
}

impl Encoder {
    pub fn new(output: Output, schema: SchemaRef) -> io::Result<Self> {
        let schema = storable(&RecordBatch::new_empty(schema)).map_err(io::Error::other)?.schema();
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .build();
        ArrowWriter::try_new(output, schema, Some(properties)).map(Self).map_err(into_io)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.0.write(&storable(batch).map_err(io::Error::other)?).map_err(into_io)
    }

    pub fn finish(self) -> io::Result<Output> {
        self.0.into_inner().map_err(into_io)
    }
}

/// Parquet has no times in seconds and no dates in milliseconds. They would be written as bare integers.
fn storable(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let beyond = || {
            let name = field.name();
            ArrowError::CastError(format!(
                "a time in {name:?} is beyond Parquet's range; write an .arrow file"
            ))
        };
        let array: ArrayRef = match array.data_type() {
            DataType::Timestamp(TimeUnit::Second, zone) => {
                let finer = |seconds: i64| seconds.checked_mul(1000).ok_or_else(beyond);
                let times = array
                    .as_primitive::<TimestampSecondType>()
                    .try_unary::<_, TimestampMillisecondType, _>(finer)?;
                Arc::new(times.with_timezone_opt(zone.clone()))
            }
            DataType::Time32(TimeUnit::Second) => {
                let finer = |seconds: i32| seconds.checked_mul(1000).ok_or_else(beyond);
                Arc::new(
                    array
                        .as_primitive::<Time32SecondType>()
                        .try_unary::<_, Time32MillisecondType, _>(finer)?,
                )
            }
            DataType::Date64 => {
                let days =
                    |ticks: i64| i32::try_from(ticks.div_euclid(MILLISECONDS_PER_DAY)).map_err(|_| beyond());
                Arc::new(array.as_primitive::<Date64Type>().try_unary::<_, Date32Type, _>(days)?)
            }
            _ => array.clone(),
        };
        fields.push(field.as_ref().clone().with_data_type(array.data_type().clone()));
        columns.push(array);
    }
    RecordBatch::try_new(Arc::new(arrow_schema::Schema::new(fields)), columns)
}

/// Recovers the system's own error, so that a closed pipe is known as one.
fn into_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(error) => error.downcast().map_or_else(io::Error::other, |error| *error),
        other => io::Error::other(other),
    }
}
