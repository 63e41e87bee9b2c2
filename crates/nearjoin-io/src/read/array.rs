//! An array as a table whose columns are named 0, 1, 2 and so on.

use std::ops::Range;

use arrow_array::types::*;
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_schema::Field;

use super::reader::{Decoded, Decoder, PART_BYTES, PART_ROWS, Reader};
use crate::error::Fault;
use crate::lines::Lines;
use crate::{Layout, Table, Values};

/// An array without rows may claim any width at all. Columns past these can only be coordinates.
const MAX_FIELDS: usize = 65_536;

pub struct Array(pub Table);

pub fn column(array: &Table, column: usize, rows: Range<usize>) -> ArrayRef {
    let (start, step) = match array.layout() {
        Layout::RowMajor => (column, array.columns()),
        Layout::ColumnMajor => (column * array.rows(), 1),
    };
    let places = rows.map(|row| start + row * step);
    match array.values() {
        Values::F16(values) => gather::<Float16Type>(values, places),
        Values::F32(values) => gather::<Float32Type>(values, places),
        Values::F64(values) => gather::<Float64Type>(values, places),
        Values::I8(values) => gather::<Int8Type>(values, places),
        Values::I16(values) => gather::<Int16Type>(values, places),
        Values::I32(values) => gather::<Int32Type>(values, places),
        Values::I64(values) => gather::<Int64Type>(values, places),
        Values::U8(values) => gather::<UInt8Type>(values, places),
        Values::U16(values) => gather::<UInt16Type>(values, places),
        Values::U32(values) => gather::<UInt32Type>(values, places),
        Values::U64(values) => gather::<UInt64Type>(values, places),
    }
}

fn gather<T: ArrowPrimitiveType>(values: &[T::Native], places: impl Iterator<Item = usize>) -> ArrayRef {
    std::sync::Arc::new(PrimitiveArray::<T>::from_iter_values(places.map(|place| values[place])))
}

impl Reader for Array {
    fn fields(&self) -> Vec<Field> {
        let data_type = column(&self.0, 0, 0..0).data_type().clone();
        (0..self.0.columns().min(MAX_FIELDS))
            .map(|column| Field::new(column.to_string(), data_type.clone(), true))
            .collect()
    }

    fn rows(&self) -> Option<u64> {
        Some(self.0.rows() as u64)
    }

    fn has_names(&self) -> bool {
        false
    }

    fn array(&self) -> Option<&Table> {
        Some(&self.0)
    }

    fn into_array(self: Box<Self>) -> Option<Table> {
        Some(self.0)
    }

    fn read(self: Box<Self>, columns: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        if self.0.columns() > MAX_FIELDS {
            return Err(Fault::Invalid(format!(
                "the array has {} columns, beyond the limit of {MAX_FIELDS}; save only those that are needed",
                self.0.columns()
            )));
        }
        let part_rows = (PART_BYTES / size_of::<u64>() / columns.len().max(1)).min(PART_ROWS);
        Ok(Box::new((0..self.0.rows()).step_by(part_rows).map(move |start| {
            let rows = start..self.0.rows().min(start + part_rows);
            let columns = columns.iter().map(|&position| column(&self.0, position, rows.clone())).collect();
            Ok(Decoded { columns, rows: rows.len(), lines: Lines::default(), values: Vec::new() })
        })))
    }
}
