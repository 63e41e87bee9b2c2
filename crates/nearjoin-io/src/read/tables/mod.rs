//! Tables with named columns of any type, read in parts of bounded size.

mod guard;
mod ipc;
mod npy;
mod parquet;
mod part;
mod plain;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::{fmt, iter};

use arrow_array::{ArrayRef, RecordBatch, new_empty_array};
use arrow_schema::{DataType, Field};

use super::csv::table::Csv;
use super::source::Source;
use crate::error::Fault;
use crate::table::Lines;
use crate::{Error, Result};
pub use part::Part;

pub const PARQUET_MAGIC: &[u8] = b"PAR1\x15";
pub const ARROW_MAGIC: &[u8] = b"ARROW1\0";
const ARROW_STREAM_MAGIC: &[u8] = b"\xff\xff\xff\xff";

/// A part ends at about one of these.
pub const PART_ROWS: usize = 1 << 17;
pub const PART_BYTES: usize = 4 << 20;

/// A file of some format, open up to its first row.
pub trait Reader {
    fn fields(&self) -> Vec<Field>;

    /// The number of rows, if the file states it.
    fn rows(&self) -> Option<u64> {
        None
    }

    /// `columns` are ascending.
    fn read(self: Box<Self>, columns: Vec<usize>) -> Result<Decoder, Fault>;
}

pub type Decoder = Box<dyn Iterator<Item = Result<Decoded, Fault>>>;

/// Consecutive rows, in the types that the file has.
pub struct Decoded {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
    pub lines: Lines,
}

impl From<RecordBatch> for Decoded {
    fn from(batch: RecordBatch) -> Self {
        let (_, columns, rows) = batch.into_parts();
        Self { columns, rows, lines: Lines::default() }
    }
}

/// An open Parquet, Arrow IPC, .npy or CSV file, which may be gzipped and may be a pipe.
///
/// Each kind of value has one layout: text is `LargeUtf8`, bytes of varying length are `LargeBinary`, and a
/// dictionary is replaced by its values. Every column of a CSV file is text.
///
/// The libraries that decode Parquet and Arrow panic on some damaged files. That is returned as an error, and
/// the first use of this type wraps the process's panic hook so that such a panic prints nothing.
pub struct TableFile {
    path: PathBuf,
    fields: Vec<Field>,
    is_csv: bool,
    expected_rows: Option<u64>,
    reader: Box<dyn Reader>,
}

impl TableFile {
    /// Reads the names and types of the columns. In CSV the first line is the header, and an unquoted cell is
    /// null if it is empty or one of `nulls`.
    pub fn open(path: impl AsRef<Path>, nulls: &[String]) -> Result<Self> {
        let path = path.as_ref();
        let file = super::open(path).map_err(|source| Error::Open { path: path.to_owned(), source })?;
        guard::catch(|| Self::recognise(file, path, nulls)).map_err(|fault| fault.at(path))
    }

    fn recognise(file: File, path: &Path, nulls: &[String]) -> Result<Self, Fault> {
        let lines = estimate_lines(&file)?;
        let source = Source::new(file)?;
        let starts = |magic| source.start().starts_with(magic);
        let (reader, is_csv): (Box<dyn Reader>, _) = if starts(PARQUET_MAGIC) {
            (Box::new(parquet::Parquet::open(source.into_file()?)?), false)
        } else if starts(ARROW_MAGIC) {
            (Box::new(ipc::Ipc::open_file(source.into_file()?)?), false)
        } else if starts(ARROW_STREAM_MAGIC) {
            (Box::new(ipc::Ipc::open_stream(source)?), false)
        } else if starts(super::npy::MAGIC) {
            (Box::new(npy::Npy::open(source)?), false)
        } else {
            check_is_text(source.start(), path)?;
            (Box::new(Csv::open(source.into_text(), nulls)?), true)
        };
        let plain = |field: Field| {
            let data_type = plain::data_type(field.data_type());
            field.with_data_type(data_type).with_nullable(true)
        };
        let fields = reader.fields().into_iter().map(plain).collect();
        let expected_rows = if is_csv { lines.map(|lines| lines.saturating_sub(1)) } else { reader.rows() };
        Ok(Self { path: path.to_owned(), fields, is_csv, expected_rows, reader })
    }

    /// The path that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The columns. Those of a .npy file are named 0, 1, 2 and so on.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Whether the columns are text only because the format has no types.
    pub fn is_csv(&self) -> bool {
        self.is_csv
    }

    /// About how many rows there are. `None` for CSV from a pipe and for an Arrow stream.
    pub fn expected_rows(&self) -> Option<u64> {
        self.expected_rows
    }

    /// Starts to read the columns at these positions. The others are not decoded.
    ///
    /// # Panics
    /// If there is no such column.
    pub fn read(self, columns: &[usize]) -> Result<Parts> {
        let mut columns = columns.to_vec();
        columns.sort_unstable();
        columns.dedup();
        let types = columns.iter().map(|&column| self.fields[column].data_type().clone()).collect();
        match guard::catch(|| self.reader.read(columns.clone())) {
            Ok(decoder) => Ok(Parts { path: self.path, positions: columns, types, decoder }),
            Err(fault) => Err(fault.at(&self.path)),
        }
    }
}

/// Scales up the lines at the start of an ordinary file, which is left where it was.
fn estimate_lines(mut file: &File) -> io::Result<Option<u64>> {
    const SAMPLE_BYTES: u64 = 1 << 20;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Ok(None);
    }
    let start = file.stream_position()?;
    let mut sample = Vec::new();
    Source::new(file.try_clone()?)?.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    let used = file.stream_position()? - start;
    file.seek(SeekFrom::Start(start))?;
    let count = |end: u8| sample.iter().filter(|&&byte| byte == end).count() as u64;
    Ok(count(b'\n').max(count(b'\r')).saturating_mul(metadata.len()).checked_div(used))
}

/// Refuses what would be taken for garbled CSV.
fn check_is_text(start: &[u8], path: &Path) -> Result<(), Fault> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let what = match super::UNSUPPORTED.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, what)) => format!("is {what}"),
        None if super::npz::MAGICS.iter().any(|magic| start.starts_with(magic)) => "is a zip archive".into(),
        None if ["parquet", "arrow", "arrows", "feather", "npy"].contains(&extension.as_str()) => {
            return Err(Fault::Invalid(format!(
                "the file does not start like a .{extension} file; write it again, or rename it if it is CSV"
            )));
        }
        None if start.contains(&0) => "is in an unknown binary format".into(),
        None => return Ok(()),
    };
    Err(Fault::Invalid(format!("the file {what}; save it as Parquet, as Arrow or as CSV in UTF-8")))
}

/// The fault of a file that a decoder gave up on.
fn damaged(format: &str, reason: impl fmt::Display) -> Fault {
    Fault::Invalid(format!(
        "the {format} data is truncated, damaged or of an unsupported kind ({reason}); copy or write the file again"
    ))
}

/// The rows of a [`TableFile`], in order. An error is the last item.
pub struct Parts {
    path: PathBuf,
    positions: Vec<usize>,
    types: Vec<DataType>,
    decoder: Decoder,
}

impl Parts {
    /// A part with these columns and no rows.
    pub fn empty(&self) -> Part {
        let columns = self.types.iter().map(new_empty_array).collect();
        Part {
            path: self.path.clone(),
            positions: self.positions.clone(),
            columns,
            rows: 0,
            lines: Lines::default(),
        }
    }

    /// All the remaining rows as one part.
    pub fn whole(mut self) -> Result<Part> {
        let parts = self.by_ref().collect::<Result<_>>()?;
        self.empty().followed_by(parts)
    }

    fn read(&mut self) -> Result<Option<Part>, Fault> {
        let Some(Decoded { columns, rows, lines }) = self.decoder.next().transpose()? else {
            return Ok(None);
        };
        let columns: Vec<_> = columns.into_iter().map(plain::array).collect::<Result<_, _>>()?;
        if !columns
            .iter()
            .map(|column| (column.data_type(), column.len()))
            .eq(self.types.iter().zip(iter::repeat(rows)))
        {
            return Err(damaged("file's", "the columns do not fit the schema"));
        }
        Ok(Some(Part { path: self.path.clone(), positions: self.positions.clone(), columns, rows, lines }))
    }
}

impl Iterator for Parts {
    type Item = Result<Part>;

    fn next(&mut self) -> Option<Result<Part>> {
        let part = guard::catch(|| self.read());
        if part.is_err() {
            self.decoder = Box::new(iter::empty());
        }
        part.map_err(|fault| fault.at(&self.path)).transpose()
    }
}
