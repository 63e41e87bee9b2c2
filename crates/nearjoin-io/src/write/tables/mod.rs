//! Record batches as CSV, JSON Lines, Parquet, Arrow IPC, FITS, a workbook or a .npy matrix.

mod csv;
#[cfg(feature = "fits")]
mod fits;
mod formula;
mod json;
mod lines;
mod matrix;
mod parquet;
mod pipeline;
#[cfg(feature = "xlsx-output")]
mod xlsx;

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
    /// A binary table of FITS. What is no number, flag or list of numbers is text, as in CSV.
    #[cfg(feature = "fits")]
    Fits,
    /// A workbook of one sheet. Text is never a formula.
    #[cfg(feature = "xlsx-output")]
    Xlsx,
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
            #[cfg(feature = "fits")]
            Self::Fits => "FITS",
            #[cfg(feature = "xlsx-output")]
            Self::Xlsx => ".xlsx",
            Self::Matrix => ".npy, as a matrix of numbers,",
        }
    }

    fn can_hold(self, field: &Field) -> bool {
        let data_type = field.data_type();
        match self {
            Self::Parquet => parquet::can_hold(data_type),
            Self::Arrow => true,
            Self::Matrix => data_type.is_integer() || data_type.is_floating(),
            _ => json::can_hold(field),
        }
    }
}

/// Writes record batches. No text reaches the output before the first batch or [`finish`](Self::finish).
///
/// Text and Parquet are encoded and written behind the caller, so a later call may report a batch's error.
pub struct TableWriter(Box<dyn Encode>);

/// What the writer of each format provides. [`TableWriter`] describes the methods.
trait Encode: Send {
    fn limit(&mut self, _bytes: usize) {}

    fn escaped(&self) -> u64 {
        0
    }

    fn write(&mut self, batch: &RecordBatch) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<Output>;
}

impl Encode for FileWriter<BufWriter<Output>> {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        FileWriter::write(self, batch).map_err(from_arrow)
    }

    fn finish(self: Box<Self>) -> io::Result<Output> {
        Ok(self.into_inner().map_err(from_arrow)?.into_inner()?)
    }
}

fn boxed(encoder: impl Encode + 'static) -> Box<dyn Encode> {
    Box::new(encoder)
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
        let lines = |output, syntax| Ok(boxed(lines::Encoder::new(output, syntax, &schema, threads)));
        let encoder = match format {
            TableFormat::Csv => lines(output, Syntax::Csv { escape_formulas: true }),
            TableFormat::VerbatimCsv => lines(output, Syntax::Csv { escape_formulas: false }),
            TableFormat::JsonLines => lines(output, Syntax::Json),
            TableFormat::Parquet => parquet::Encoder::new(output, &schema, threads).map(boxed),
            TableFormat::Arrow => {
                FileWriter::try_new_buffered(output, &schema).map(boxed).map_err(from_arrow)
            }
            #[cfg(feature = "fits")]
            TableFormat::Fits => fits::Encoder::new(output, &schema).map(boxed),
            #[cfg(feature = "xlsx-output")]
            TableFormat::Xlsx => xlsx::Encoder::new(output, &schema).map(boxed),
            TableFormat::Matrix => {
                super::ordinary_file(&output, ".npy")?;
                matrix::Encoder::new(output, &schema).map(boxed)
            }
        };
        encoder.map(Self).map_err(|source| Error::Create { path, source })
    }

    /// Keeps the buffers within about so many bytes, besides one batch.
    pub fn limit(&mut self, bytes: u64) {
        self.0.limit(bytes.try_into().unwrap_or(usize::MAX));
    }

    /// How many cells and names have been escaped as formulas. It waits until all batches so far are written.
    pub fn escaped(&self) -> u64 {
        self.0.escaped()
    }

    /// Appends one batch, which has the writer's schema.
    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.0.write(batch)
    }

    /// Completes the contents, and gives the output back for [`Output::commit`].
    pub fn finish(self) -> io::Result<Output> {
        self.0.finish()
    }
}

/// Recovers the system's own error, so that a closed pipe is known as one.
fn from_arrow(error: ArrowError) -> io::Error {
    match error {
        ArrowError::IoError(_, error) => error,
        other => io::Error::other(other),
    }
}
