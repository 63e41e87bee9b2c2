//! Record batches as CSV, Parquet or Arrow IPC.

mod csv;
mod parquet;

use std::io::{self, BufWriter};
use std::path::Path;

use arrow_array::{RecordBatch, new_empty_array};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{ArrowError, DataType, SchemaRef};

use crate::error::excerpt;
use crate::{Error, Output, Result, text};

/// A format for tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableFormat {
    /// Text with a header. A null is an empty cell, and empty text is `""`.
    Csv,
    /// Parquet, compressed with Snappy.
    Parquet,
    /// The Arrow IPC file format, uncompressed.
    Arrow,
}

impl TableFormat {
    /// The format that an extension names. A path without one, such as `/dev/null`, gets CSV.
    pub fn from_path(path: &Path) -> Result<Self> {
        match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            None | Some("csv" | "txt") => Ok(Self::Csv),
            Some("parquet") => Ok(Self::Parquet),
            Some("arrow" | "feather") => Ok(Self::Arrow),
            Some(other) => Err(Error::Invalid {
                path: path.to_owned(),
                message: format!(
                    "a table cannot be written as .{other}; end the name in .csv, .parquet or .arrow"
                ),
            }),
        }
    }

    fn can_hold(self, data_type: &DataType) -> bool {
        match self {
            Self::Csv => !data_type.is_nested() && text::printer(&new_empty_array(data_type)).is_some(),
            Self::Parquet => parquet::can_hold(data_type),
            Self::Arrow => true,
        }
    }
}

/// Writes record batches. No CSV reaches the output before the first batch or [`finish`](Self::finish).
pub struct TableWriter(Encoder);

enum Encoder {
    Csv(csv::Encoder),
    Parquet(Box<parquet::Encoder>),
    Arrow(Box<FileWriter<BufWriter<Output>>>),
}

impl TableWriter {
    /// A writer that formats text on `threads` threads, or on one for each core. A column that the format
    /// cannot hold is an [`Error::Columns`].
    pub fn new(
        output: Output,
        format: TableFormat,
        schema: SchemaRef,
        threads: Option<usize>,
    ) -> Result<Self> {
        let path = output.name().to_owned();
        if let Some(field) = schema.fields().iter().find(|field| !format.can_hold(field.data_type())) {
            let message = format!(
                "column {} is {}, which {} cannot hold; write an .arrow file, or choose other columns",
                excerpt(field.name()),
                field.data_type(),
                if format == TableFormat::Csv { "CSV" } else { "Parquet" }
            );
            return Err(Error::Columns { path, message });
        }
        let encoder = match format {
            TableFormat::Csv => Ok(Encoder::Csv(csv::Encoder::new(output, &schema, threads))),
            TableFormat::Parquet => parquet::Encoder::new(output, schema).map(Box::new).map(Encoder::Parquet),
            TableFormat::Arrow => FileWriter::try_new_buffered(output, &schema)
                .map(Box::new)
                .map(Encoder::Arrow)
                .map_err(from_arrow),
        };
        encoder.map(Self).map_err(|source| Error::Create { path, source })
    }

    /// Appends one batch, which has the writer's schema.
    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        match &mut self.0 {
            Encoder::Csv(encoder) => encoder.write(batch),
            Encoder::Parquet(writer) => writer.write(batch),
            Encoder::Arrow(writer) => writer.write(batch).map_err(from_arrow),
        }
    }

    /// Completes the contents, and gives the output back for [`Output::commit`].
    pub fn finish(self) -> io::Result<Output> {
        match self.0 {
            Encoder::Csv(encoder) => encoder.finish(),
            Encoder::Parquet(writer) => writer.finish(),
            Encoder::Arrow(writer) => Ok(writer.into_inner().map_err(from_arrow)?.into_inner()?),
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
