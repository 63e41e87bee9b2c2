//! Columns of numbers as a two-dimensional .npy array. The header is written again once the length is known.

use std::io::{self, Seek, Write};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type};
use arrow_array::{Array, Float64Array, RecordBatch, downcast_integer_array};
use arrow_schema::{DataType, Schema};

use crate::Output;
use crate::error::excerpt;
use crate::write::npy::shaped_header;

pub struct Encoder {
    output: Output,
    data_type: DataType,
    descr: String,
    /// The bytes of one value.
    width: usize,
    shape: [usize; 2],
}

impl Encoder {
    /// Columns whose types differ are written as 64-bit floats.
    pub fn new(output: Output, schema: &Schema) -> io::Result<Self> {
        let first = schema.fields().first().ok_or(io::Error::other("there is no column"))?.data_type();
        let is_uniform = schema.fields().iter().all(|field| field.data_type() == first);
        let data_type = if is_uniform { first.clone() } else { DataType::Float64 };
        let width = data_type.primitive_width().unwrap_or_default();
        let order = if cfg!(target_endian = "little") { '<' } else { '>' };
        let integer = if data_type.is_signed_integer() { 'i' } else { 'u' };
        let kind = if data_type.is_floating() { 'f' } else { integer };
        let (descr, shape) = (format!("'{order}{kind}{width}'"), [0, schema.fields().len()]);
        let mut encoder = Self { output, data_type, descr, width, shape };
        encoder.write_header()?;
        Ok(encoder)
    }

    fn write_header(&mut self) -> io::Result<()> {
        let [rows, columns] = self.shape;
        self.output.write_all(&shaped_header(&self.descr, &format!("{rows}, {columns}")))
    }
}

impl super::Encode for Encoder {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let (width, row_bytes) = (self.width, self.width * batch.num_columns());
        let mut bytes = vec![0; row_bytes * batch.num_rows()];
        for (place, column) in batch.columns().iter().enumerate() {
            if column.null_count() > 0 {
                return Err(io::Error::other("a .npy file cannot hold a null; write a .parquet file"));
            }
            let data = if *column.data_type() == self.data_type {
                column.to_data()
            } else {
                as_floats(column, batch.schema_ref().field(place).name())?.into_data()
            };
            let values = data.buffers()[0][data.offset() * width..].chunks_exact(width);
            for (row, value) in bytes.chunks_exact_mut(row_bytes).zip(values) {
                row[place * width..][..width].copy_from_slice(value);
            }
        }
        self.shape[0] += batch.num_rows();
        self.output.write_all(&bytes)
    }

    fn finish(mut self: Box<Self>) -> io::Result<Output> {
        self.output.rewind()?;
        self.write_header()?;
        Ok(self.output)
    }
}

/// An integer that would be rounded is an error.
fn as_floats(column: &dyn Array, name: &str) -> io::Result<Float64Array> {
    let exact = |value: i128| {
        Some(value as f64).filter(|&float| float as i128 == value).ok_or_else(|| {
            io::Error::other(format!(
                "column {} has {value}, which a matrix of floats cannot hold; write a .parquet file",
                excerpt(name)
            ))
        })
    };
    downcast_integer_array!(
        column => column.try_unary(|value| exact(value.into())),
        DataType::Float16 => Ok(column.as_primitive::<Float16Type>().unary(f64::from)),
        _ => Ok(column.as_primitive::<Float32Type>().unary(f64::from)),
    )
}
