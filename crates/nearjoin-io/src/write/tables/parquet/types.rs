//! Arrow's types as those of Parquet that other programs understand.

use std::io;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray};
use arrow_schema::{ArrowError, DataType, Field, IntervalUnit, Schema, TimeUnit};
use parquet::arrow::ArrowSchemaConverter;
use parquet::errors::ParquetError;
use parquet::schema::types::{Type, TypePtr};

use crate::error::excerpt;
use crate::logical::{self, INTERVAL_BYTES, NANOSECONDS_PER_MILLISECOND};
use crate::nested;

const MILLISECONDS_PER_DAY: i64 = 86_400_000;

/// A column of the table, which has a column of the file for each leaf.
pub struct Column {
    /// That of the arrays that [`storable`](Self::storable) gives.
    pub field: Field,
    pub stored: TypePtr,
}

/// The library would panic on a union.
pub fn can_hold(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Union(..) => false,
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            *scale >= 0
        }
        Struct(fields) => !fields.is_empty() && fields.iter().all(|field| can_hold(field.data_type())),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => can_hold(item.data_type()),
        FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => can_hold(item.data_type()),
        Dictionary(_, values) => can_hold(values),
        _ => true,
    }
}

pub fn root(columns: Vec<TypePtr>) -> Result<TypePtr, ParquetError> {
    Type::group_type_builder("schema").with_fields(columns).build().map(Arc::new)
}

impl Column {
    pub fn new(field: &Field) -> Result<Self, ParquetError> {
        let with_intervals = |interval: DataType| {
            nested::map_leaves(field, &mut |leaf| {
                leaf.clone().with_data_type(storable(leaf.data_type(), &interval))
            })
        };
        // The library declares intervals, but has no way to write all three of their parts.
        let declared = Schema::new(vec![with_intervals(DataType::Interval(IntervalUnit::DayTime))]);
        let plain = ArrowSchemaConverter::new().convert(&declared)?.root_schema().get_fields()[0].clone();
        let annotate = |stored: &TypePtr, field: &Field| match logical::to_parquet(field) {
            None => Ok(stored.clone()),
            logical => logical::annotate(stored, logical),
        };
        let mut leaves = nested::leaves(field).into_iter();
        let stored = nested::map_parquet_leaves(&plain, &mut |stored| {
            annotate(stored, &leaves.next().expect("both types have the same leaves"))
        })?;
        let stored = annotate(&stored, field)?;
        Ok(Self { field: with_intervals(DataType::FixedSizeBinary(INTERVAL_BYTES)), stored })
    }

    pub fn storable(&self, array: &ArrayRef) -> io::Result<ArrayRef> {
        nested::retype(array, self.field.data_type(), &convert).map_err(|error| {
            let ArrowError::CastError(what) = error else { return io::Error::other(error) };
            io::Error::other(format!(
                "column {} has {what}, which Parquet cannot hold; write an .arrow file",
                excerpt(self.field.name())
            ))
        })
    }
}

/// Parquet has no times in seconds and no dates in milliseconds. They would be written as bare integers.
fn storable(leaf: &DataType, interval: &DataType) -> DataType {
    use DataType::*;
    match leaf {
        Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Time32(TimeUnit::Second) => Time32(TimeUnit::Millisecond),
        Date64 => Date32,
        Interval(_) => interval.clone(),
        Dictionary(keys, values) => Dictionary(keys.clone(), storable(values, interval).into()),
        RunEndEncoded(ends, values) => RunEndEncoded(
            ends.clone(),
            values.as_ref().clone().with_data_type(storable(values.data_type(), interval)).into(),
        ),
        other => other.clone(),
    }
}

fn convert(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let beyond = || ArrowError::CastError("a time millions of years away".into());
    if let Some(interval) = logical::intervals(array) {
        let rows = (0..array.len())
            .map(|row| array.is_valid(row).then(|| interval_bytes(interval(row))).transpose());
        let rows: Vec<_> = rows.collect::<Result<_, _>>()?;
        return Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
            rows.into_iter(),
            INTERVAL_BYTES,
        )?));
    }
    Ok(match array.data_type() {
        DataType::Timestamp(_, zone) => {
            let finer = |seconds: i64| seconds.checked_mul(1000).ok_or_else(beyond);
            let times = array
                .as_primitive::<TimestampSecondType>()
                .try_unary::<_, TimestampMillisecondType, _>(finer)?;
            Arc::new(times.with_timezone_opt(zone.clone()))
        }
        DataType::Time32(_) => {
            let late = || ArrowError::CastError("a time of day past midnight".into());
            let finer = |seconds: i32| seconds.checked_mul(1000).ok_or_else(late);
            Arc::new(
                array.as_primitive::<Time32SecondType>().try_unary::<_, Time32MillisecondType, _>(finer)?,
            )
        }
        _ => {
            let days =
                |ticks: i64| i32::try_from(ticks.div_euclid(MILLISECONDS_PER_DAY)).map_err(|_| beyond());
            Arc::new(array.as_primitive::<Date64Type>().try_unary::<_, Date32Type, _>(days)?)
        }
    })
}

fn interval_bytes(interval: IntervalMonthDayNano) -> Result<[u8; INTERVAL_BYTES as usize], ArrowError> {
    let IntervalMonthDayNano { months, days, nanoseconds } = interval;
    let refuse = |what: &str| Err(ArrowError::CastError(format!("an interval with {what}")));
    if months < 0 || days < 0 || nanoseconds < 0 {
        return refuse("a negative part");
    }
    if nanoseconds % NANOSECONDS_PER_MILLISECOND != 0 {
        return refuse("a fraction of a millisecond");
    }
    let Ok(milliseconds) = u32::try_from(nanoseconds / NANOSECONDS_PER_MILLISECOND) else {
        return refuse("more than 1,193 hours");
    };
    Ok(bytemuck::cast([months as u32, days as u32, milliseconds].map(u32::to_le)))
}
