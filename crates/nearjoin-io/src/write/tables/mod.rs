//! Record batches as CSV, JSON Lines, Parquet, Arrow IPC or a .npy matrix.

mod csv;
mod formula;
mod json;
mod lines;
mod matrix;
mod parquet;
mod pipeline;

use std::io::{self, BufWriter};
use std::thread;

use arrow_array::RecordBatch;
use arrow_ipc::writer::FileWriter;
use arrow_schema::{ArrowError, Field, SchemaRef};

use crate::error::excerpt;
use crate::{Error, Output, Result, logical};
use lines::Syntax;

/// Rows as CSV or JSON Lines.
#[derive(Default)]
pub struct Lines {
    text: Vec<u8>,
    /// The cells that were taken for formulas.
    escaped: u64,
}

/// A format for tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableFormat {
    /// Text with a header. A null is an empty cell, and empty text is `""`. Lists and structs are JSON. Text that
    /// a spreadsheet would run as a formula gets an apostrophe before it.
    Csv,
    /// The same, without the apostrophes.
    VerbatimCsv,
    /// A JSON object on each line.
    JsonLines,
    /// Parquet, compressed with Snappy.
    Parquet,
    /// The Arrow IPC file format, uncompressed.
    Arrow,
    /// A two-dimensional .npy array, for columns of numbers without nulls. If their types differ, it has 64-bit floats.
    Matrix,
}

impl TableFormat {
    fn name(self) -> &'static str {
        match self {
            Self::Csv | Self::VerbatimCsv => "CSV",
            Self::JsonLines => "JSON Lines",
            Self::Parquet => "Parquet",
            Self::Arrow => "Arrow",
            Self::Matrix => ".npy, as a matrix of numbers,",
        }
    }

    fn can_hold(self, field: &Field) -> bool {
        let data_type = field.data_type();
        match self {
            Self::Csv | Self::VerbatimCsv | Self::JsonLines => json::can_hold(field),
            Self::Parquet => parquet::can_hold(data_type),
            Self::Arrow => true,
            Self::Matrix => data_type.is_integer() || data_type.is_floating(),
        }
    }
}

/// Writes record batches. No text reaches the output before the first batch or [`finish`](Self::finish).
///
/// Text and Parquet are encoded and written behind the caller, so a later call may report a batch's error.
pub struct TableWriter(Encoder);

enum Encoder {
    Lines(Box<lines::Encoder>),
    Parquet(Box<parquet::Encoder>),
    Arrow(Box<FileWriter<BufWriter<Output>>>),
    Matrix(matrix::Encoder),
}

impl TableWriter {
    /// A writer that encodes on `threads` threads, or on one for each core. A column that the format
    /// cannot hold is an [`Error::Columns`].
    pub fn new(
        output: Output,
        format: TableFormat,
        schema: SchemaRef,
        threads: Option<usize>,
    ) -> Result<Self> {
        let path = output.name().to_owned();
        if let Some(field) = schema.fields().iter().find(|field| !format.can_hold(field)) {
            let message = format!(
                "column {} is {}, which {} cannot hold; write an .arrow file, or choose other columns",
                excerpt(field.name()),
                logical::describe(field),
                format.name()
            );
            return Err(Error::Columns { path, message });
        }
        let threads = threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
        let lines = |output, syntax| {
            Ok(Encoder::Lines(Box::new(lines::Encoder::new(output, syntax, &schema, threads))))
        };
        let encoder = match format {
            TableFormat::Csv => lines(output, Syntax::Csv { escape_formulas: true }),
            TableFormat::VerbatimCsv => lines(output, Syntax::Csv { escape_formulas: false }),
            TableFormat::JsonLines => lines(output, Syntax::Json),
            TableFormat::Parquet => {
                parquet::Encoder::new(output, &schema, threads).map(Box::new).map(Encoder::Parquet)
            }
            TableFormat::Arrow => FileWriter::try_new_buffered(output, &schema)
                .map(Box::new)
                .map(Encoder::Arrow)
                .map_err(from_arrow),
            TableFormat::Matrix => {
                super::ordinary_file(&output, ".npy")?;
                matrix::Encoder::new(output, &schema).map(Encoder::Matrix)
            }
        };
        encoder.map(Self).map_err(|source| Error::Create { path, source })
    }

    /// Keeps the buffers within about so many bytes, besides one batch.
    pub fn limit(&mut self, bytes: u64) {
        let bytes = bytes.try_into().unwrap_or(usize::MAX);
        match &mut self.0 {
            Encoder::Lines(encoder) => encoder.limit(bytes),
            Encoder::Parquet(encoder) => encoder.limit(bytes),
            Encoder::Arrow(_) | Encoder::Matrix(_) => {}
        }
    }

    /// How many cells and names have been escaped as formulas. It waits until all batches so far are written.
    pub fn escaped(&self) -> u64 {
        match &self.0 {
            Encoder::Lines(encoder) => encoder.escaped(),
            _ => 0,
        }
    }

    /// Appends one batch, which has the writer's schema.
    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        match &mut self.0 {
            Encoder::Lines(encoder) => encoder.write(batch),
            Encoder::Parquet(writer) => writer.write(batch),
            Encoder::Arrow(writer) => writer.write(batch).map_err(from_arrow),
            Encoder::Matrix(encoder) => encoder.write(batch),
        }
    }

    /// Completes the contents, and gives the output back for [`Output::commit`].
    pub fn finish(self) -> io::Result<Output> {
        match self.0 {
            Encoder::Lines(encoder) => encoder.finish(),
            Encoder::Parquet(writer) => writer.finish(),
            Encoder::Arrow(writer) => Ok(writer.into_inner().map_err(from_arrow)?.into_inner()?),
            Encoder::Matrix(encoder) => encoder.finish(),
        }
    }
}

/// Recovers the system's own error, so that a closed pipe is known as one.
fn from_arrow(error: ArrowError) -> io::Error {
    match error {
        ArrowError::IoError(_, error) => error,
        other => io::Error::other(other),
    }
}
