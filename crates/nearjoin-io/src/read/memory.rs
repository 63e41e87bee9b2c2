//! Tables that are in the caller's memory.

use std::collections::HashMap;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, SchemaRef};

use super::array::Array;
use super::reader::{Decoded, Decoder, Reader};
use crate::error::Fault;
use crate::lines::Lines;
use crate::table::{Scalar, Storage};
use crate::{Layout, Table};

#[derive(Clone)]
pub struct Batches {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    pub has_names: bool,
}

impl Reader for Batches {
    fn fields(&self) -> Vec<Field> {
        super::geometry::fields(&self.schema)
    }

    fn rows(&self) -> Option<u64> {
        Some(self.batches.iter().map(|batch| batch.num_rows() as u64).sum())
    }

    fn metadata(&self) -> HashMap<String, String> {
        self.schema.metadata().iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    fn has_names(&self) -> bool {
        self.has_names
    }

    fn resident(&self, column: usize) -> Option<&ArrayRef> {
        if let [only] = &self.batches[..] { Some(only.column(column)) } else { None }
    }

    /// The batches are not cut, so that a whole column is not copied.
    fn read(self: Box<Self>, columns: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        Ok(Box::new(self.batches.into_iter().map(move |batch| {
            let columns = columns.iter().map(|&column| batch.column(column).clone()).collect();
            Ok(Decoded { columns, rows: batch.num_rows(), lines: Lines::default(), values: Vec::new() })
        })))
    }
}

/// Numbers of one type, in rows and columns.
#[derive(Clone)]
pub struct Matrix {
    /// All of them, without nulls.
    pub values: ArrayRef,
    /// Their order.
    pub layout: Layout,
    /// A field of their type for each column, of which there is at least one.
    pub schema: SchemaRef,
    /// Whether the fields have names other than their numbers.
    pub has_names: bool,
}

impl Matrix {
    pub(super) fn reader(&self) -> Result<Box<dyn Reader>, Fault> {
        let table = shared(&self.values, self.schema.fields().len(), self.layout)
            .ok_or_else(|| Fault::Invalid(format!("a matrix cannot hold {}", self.values.data_type())))?;
        let header = Batches { schema: self.schema.clone(), batches: Vec::new(), has_names: self.has_names };
        Ok(Box::new(Named { array: Array(table), header }))
    }
}

/// The values where they lie, if they are of a type that a table has, and none is null.
pub fn shared(values: &ArrayRef, columns: usize, layout: Layout) -> Option<Table> {
    let scalar = Scalar::of(values.data_type()).filter(|_| values.null_count() == 0)?;
    let (data, size) = (values.to_data(), scalar.size());
    let storage =
        Storage::Shared(data.buffers()[0].slice_with_length(data.offset() * size, data.len() * size));
    let rows = data.len().checked_div(columns)?;
    Some(Table { storage, scalar, rows, columns, layout, names: None, lines: Lines::default() })
}

/// An array, with a table that has its columns and no rows.
struct Named {
    array: Array,
    header: Batches,
}

impl Reader for Named {
    fn fields(&self) -> Vec<Field> {
        self.header.fields()
    }

    fn rows(&self) -> Option<u64> {
        self.array.rows()
    }

    fn metadata(&self) -> HashMap<String, String> {
        self.header.metadata()
    }

    fn has_names(&self) -> bool {
        self.header.has_names
    }

    fn array(&self) -> Option<&Table> {
        self.array.array()
    }

    fn into_array(self: Box<Self>) -> Option<Table> {
        Some(self.array.0)
    }

    fn read(self: Box<Self>, columns: Vec<usize>, coordinates: Vec<usize>) -> Result<Decoder, Fault> {
        Box::new(self.array).read(columns, coordinates)
    }
}
