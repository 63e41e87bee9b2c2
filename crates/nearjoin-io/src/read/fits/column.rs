//! One column of a FITS table: its type, its scaling and its nulls.

use std::ops::Range;
use std::slice::ChunksExact;
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, LargeBinaryArray, LargeStringArray, PrimitiveArray,
};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};
use fitsio_pure::bintable::{BinaryColumnDescriptor, BinaryColumnType as Type, extract_column_scaling};
use fitsio_pure::hdu::Hdu;
use fitsio_pure::value::Value;
use num_traits::{AsPrimitive, FromBytes};

use super::{text, value};
use crate::error::{Fault, excerpt};
use crate::read::reader::damaged;
use crate::read::sky;
use crate::{SYSTEM, UNIT};

type Records<'a> = ChunksExact<'a, u8>;

pub struct Column {
    pub field: Field,
    described: BinaryColumnDescriptor,
    /// Those of each record.
    bytes: Range<usize>,
    /// A stored value is multiplied by the first, and then has the second added.
    scaling: (f64, f64),
    null: Option<i64>,
}

impl Column {
    pub fn new(
        hdu: &Hdu,
        number: usize,
        described: BinaryColumnDescriptor,
        offset: usize,
    ) -> Result<Self, Fault> {
        if i32::try_from(described.repeat).is_err() {
            return Err(damaged("FITS", format_args!("column {number} is too wide")));
        }
        let name = described.name.as_deref().map_or(format!("col{number}"), |name| name.trim().into());
        let mut field = Field::new(name, DataType::Null, true);
        if let Some(unit) = text(hdu, &format!("TUNIT{number}")) {
            field.metadata_mut().insert(UNIT, if unit == "DEG" { "deg" } else { unit });
        }
        let of_table = frame(hdu).filter(|_| ["ra", "dec"].contains(&field.name().to_lowercase().as_str()));
        if let Some(system) = text(hdu, &format!("TSYS{number}")).map(String::from).or(of_table) {
            field.metadata_mut().insert(SYSTEM, system);
        }
        let null = match value(hdu, &format!("TNULL{number}")) {
            Some(&Value::Integer(null)) => Some(null),
            _ => None,
        };
        let (bytes, scaling) =
            (offset..offset.saturating_add(described.byte_width), extract_column_scaling(&hdu.cards, number));
        let mut column = Self { field, described, bytes, scaling, null };
        // One that cannot be read is refused only if it is asked for.
        let empty = column.decode([].chunks_exact(1), 0);
        column.field.set_data_type(empty.map_or(DataType::LargeBinary, |empty| empty.data_type().clone()));
        Ok(column)
    }

    /// `first` is the number of the first record.
    pub fn decode(&self, records: Records<'_>, first: usize) -> Result<ArrayRef, Fault> {
        let BinaryColumnDescriptor { col_type, repeat, ref tdim, .. } = self.described;
        let cells = records.clone().map(|record| &record[self.bytes.clone()]);
        let items: ArrayRef = match col_type {
            _ if repeat == 0 => return Ok(arrow_array::new_null_array(&DataType::Null, records.len())),
            Type::Ascii if tdim.as_ref().is_none_or(|sizes| sizes.len() < 2) => {
                let decode = |(cell, row): (_, usize)| {
                    padded(cell)
                        .map_err(|_| self.refuse(&format!("row {row} has text that is not ASCII or UTF-8")))
                };
                return Ok(Arc::new(
                    cells.zip(first..).map(decode).collect::<Result<LargeStringArray, _>>()?,
                ));
            }
            Type::Bit => return Ok(Arc::new(LargeBinaryArray::from_iter_values(cells))),
            Type::Logical => Arc::new(BooleanArray::from_iter(
                cells.flatten().map(|&flag| (flag != 0).then_some(flag == b'T')),
            )),
            Type::Byte => self.integers::<UInt8Type, Int8Type, 1>(records),
            Type::Short => self.integers::<Int16Type, UInt16Type, 2>(records),
            Type::Int => self.integers::<Int32Type, UInt32Type, 4>(records),
            Type::Long => self.integers::<Int64Type, UInt64Type, 8>(records),
            Type::Float => self.scaled(self.numbers::<Float32Type, 4>(records, f32::is_nan)),
            Type::Double => self.scaled(self.numbers::<Float64Type, 8>(records, f64::is_nan)),
            _ => {
                return Err(
                    self.refuse("complex numbers, lists of text and lists of varying length are not read")
                );
            }
        };
        if repeat == 1 {
            return Ok(items);
        }
        let item = Field::new_list_field(items.data_type().clone(), true);
        Ok(Arc::new(FixedSizeListArray::new(item.into(), repeat as i32, items, None)))
    }

    fn refuse(&self, problem: &str) -> Fault {
        Fault::Invalid(format!("column {}: {problem}; choose other columns", excerpt(self.field.name())))
    }

    fn numbers<T, const N: usize>(
        &self,
        records: Records<'_>,
        is_null: impl Fn(T::Native) -> bool,
    ) -> PrimitiveArray<T>
    where
        T: ArrowPrimitiveType<Native: FromBytes<Bytes = [u8; N]>>,
    {
        let mut values = Vec::with_capacity(records.len() * self.described.repeat);
        let cells = records.map(|record| record[self.bytes.clone()].as_chunks::<N>().0);
        if self.described.repeat == 1 {
            values.extend(cells.map(|cell| T::Native::from_be_bytes(&cell[0])));
        } else {
            cells.for_each(|cell| values.extend(cell.iter().map(T::Native::from_be_bytes)));
        }
        let has_nulls = values.iter().fold(false, |found, &value| found | is_null(value));
        let nulls = has_nulls.then(|| NullBuffer::from_iter(values.iter().map(|&value| !is_null(value))));
        PrimitiveArray::new(values.into(), nulls)
    }

    /// An offset of half the range is how FITS stores the `Other` integers of the same size.
    fn integers<T, Other, const N: usize>(&self, records: Records<'_>) -> ArrayRef
    where
        T: ArrowPrimitiveType<Native: FromBytes<Bytes = [u8; N]> + AsPrimitive<f64> + AsPrimitive<i64>>,
        Other: ArrowPrimitiveType,
        i64: AsPrimitive<Other::Native>,
    {
        let half = 1u64 << (8 * N - 1);
        let is_other = self.scaling == (1.0, if N == 1 { -(half as f64) } else { half as f64 });
        // By the standard, a null is a stored value, and writers choose one at an end. astropy gives the unsigned one.
        let null = self.null.map(|null| match null {
            0.. if is_other && N > 1 && null as u64 != half - 1 => (null as u64).wrapping_sub(half) as i64,
            _ => null,
        });
        let stored = self.numbers::<T, N>(records, |value| Some(value.as_()) == null);
        if !is_other {
            return self.scaled(stored);
        }
        Arc::new(stored.unary::<_, Other>(|value| (AsPrimitive::<i64>::as_(value) ^ 1 << (8 * N - 1)).as_()))
    }

    fn scaled<T: ArrowPrimitiveType<Native: AsPrimitive<f64>>>(&self, stored: PrimitiveArray<T>) -> ArrayRef {
        match self.scaling {
            (1.0, 0.0) => Arc::new(stored),
            (scale, zero) => Arc::new(stored.unary::<_, Float64Type>(|value| value.as_() * scale + zero)),
        }
    }
}

/// Text ends at a zero byte, and before its last spaces. None at all is null.
fn padded(cell: &[u8]) -> Result<Option<&str>, std::str::Utf8Error> {
    let text = str::from_utf8(cell.split(|&byte| byte == 0).next().unwrap_or_default())?;
    Ok(Some(text.trim_end_matches(' ')).filter(|text| !text.is_empty()))
}

/// The frame of a table's right ascension and declination, if its header names one.
fn frame(hdu: &Hdu) -> Option<String> {
    let equinox = match value(hdu, "EQUINOX") {
        Some(&Value::Float(year)) => Some(year),
        Some(&Value::Integer(year)) => Some(year as f64),
        _ => None,
    };
    Some(sky::frame(&text(hdu, "RADESYS").or(text(hdu, "RADECSYS"))?.to_uppercase(), equinox))
}
