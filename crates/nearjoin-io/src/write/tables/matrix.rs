//! Columns of one type of number as a two-dimensional .npy array. The header is written again once the length is known.

use std::io::{self, Seek, Write};

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use crate::Output;
use crate::write::npy::shaped_header;

pub struct Encoder {
    output: Output,
    descr: String,
    /// The bytes of one value.
    width: usize,
    shape: [usize; 2],
}

impl Encoder {
    /// All columns have the type of the first.
    pub fn new(output: Output, schema: &Schema) -> io::Result<Self> {
        let data_type = schema.fields().first().ok_or(io::Error::other("there is no column"))?.data_type();
        let width = data_type.primitive_width().unwrap_or_default();
        let order = if cfg!(target_endian = "little") { '<' } else { '>' };
        let integer = if data_type.is_signed_integer() { 'i' } else { 'u' };
        let kind = if data_type.is_floating() { 'f' } else { integer };
        let (descr, shape) = (format!("'{order}{kind}{width}'"), [0, schema.fields().len()]);
        let mut encoder = Self { output, descr, width, shape };
        encoder.write_header()?;
        Ok(encoder)
    }

    fn write_header(&mut self) -> io::Result<()> {
        let [rows, columns] = self.shape;
        self.output.write_all(&shaped_header(&self.descr, &format!("{rows}, {columns}")))
    }

    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let (width, row_bytes) = (self.width, self.width * batch.num_columns());
        let mut bytes = vec![0; row_bytes * batch.num_rows()];
        for (place, column) in batch.columns().iter().enumerate() {
            if column.null_count() > 0 {
                return Err(io::Error::other("a .npy file cannot hold a null; write a .parquet file"));
            }
            let data = column.to_data();
            let values = data.buffers()[0][data.offset() * width..].chunks_exact(width);
            for (row, value) in bytes.chunks_exact_mut(row_bytes).zip(values) {
                row[place * width..][..width].copy_from_slice(value);
            }
        }
        self.shape[0] += batch.num_rows();
        self.output.write_all(&bytes)
    }

    pub fn finish(mut self) -> io::Result<Output> {
        self.output.rewind()?;
        self.write_header()?;
        Ok(self.output)
    }
}
