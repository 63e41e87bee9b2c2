//! Output: pairs of rows or whole tables, streamed in the format that the file's name asks for.

mod compression;
mod csv;
mod npy;
mod npz;
mod output;
mod tables;

use std::io;
use std::path::Path;

use crate::{Error, Result};
use compression::Compression;
pub use output::Output;
pub use tables::{TableFormat, TableWriter};

/// A format for output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One that holds any columns, through a [`TableWriter`].
    Table(TableFormat),
    /// Pairs as an array; see [`PairWriter::npy`].
    Npy,
    /// Pairs as a sparse matrix; see [`PairWriter::npz`].
    Npz,
}

impl Format {
    /// The format that an extension names, before any that asks for compression. A path without one, such as `/dev/null`, gets CSV.
    pub fn from_path(path: &Path) -> Result<Self> {
        let is_compressed = Compression::of(path).is_some();
        let name = path.file_stem().filter(|_| is_compressed).map_or(path, Path::new);
        let refuse = |message| Err(Error::Invalid { path: path.to_owned(), message });
        match name.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            None | Some("csv" | "txt") => Ok(Self::Table(TableFormat::Csv)),
            Some("jsonl" | "ndjson") => Ok(Self::Table(TableFormat::JsonLines)),
            _ if is_compressed => refuse(
                "only CSV and JSON Lines are compressed; end the name as in .csv.gz or .jsonl.zst, or leave off its last part".into(),
            ),
            Some("parquet") => Ok(Self::Table(TableFormat::Parquet)),
            Some("arrow" | "feather") => Ok(Self::Table(TableFormat::Arrow)),
            #[cfg(feature = "fits")]
            Some("fits" | "fit" | "fts") => Ok(Self::Table(TableFormat::Fits)),
            #[cfg(feature = "xlsx-output")]
            Some("xlsx") => Ok(Self::Table(TableFormat::Xlsx)),
            Some("npy") => Ok(Self::Npy),
            Some("npz") => Ok(Self::Npz),
            Some(other) => refuse(format!(
                "there is no output format .{other}; end the name in .csv, .jsonl, .parquet, .arrow, .fits or .xlsx or, for \
                 pairs with distances, in .npy or .npz"
            )),
        }
    }
}

/// Writes batches of pairs. Nothing reaches the output before the first batch or [`finish`](Self::finish).
pub struct PairWriter {
    output: Output,
    encoder: Encoder,
}

enum Encoder {
    Csv(csv::Encoder),
    Npy(npy::Encoder),
    Npz(npz::Encoder),
}

/// Columns of equal length.
#[derive(Clone, Copy)]
struct Pairs<'a> {
    left: &'a [u32],
    right: &'a [u32],
    distance: &'a [f64],
}

impl<'a> Pairs<'a> {
    fn len(self) -> usize {
        self.left.len()
    }

    fn chunks(self, size: usize) -> impl Iterator<Item = Self> {
        let columns = self.left.chunks(size).zip(self.right.chunks(size)).zip(self.distance.chunks(size));
        columns.map(|((left, right), distance)| Self { left, right, distance })
    }

    fn iter(self) -> impl Iterator<Item = (u32, u32, f64)> + 'a {
        let columns = self.left.iter().zip(self.right).zip(self.distance);
        columns.map(|((&left, &right), &distance)| (left, right, distance))
    }
}

impl PairWriter {
    /// Text with the header `left,right,distance`, formatted on `threads` threads, or on one for each core.
    pub fn csv(output: Output, threads: Option<usize>) -> Self {
        Self { output, encoder: Encoder::Csv(csv::Encoder::new(threads)) }
    }

    /// A NumPy structured array with the fields `left` and `right` (int64) and `distance` (float64).
    pub fn npy(output: Output) -> Result<Self> {
        ordinary_file(&output, ".npy")?;
        Ok(Self { output, encoder: Encoder::Npy(npy::Encoder::default()) })
    }

    /// The distances as a matrix of compressed sparse rows, which `scipy.sparse.load_npz` opens. `shape` has the
    /// numbers of left and right rows. The pairs must come in the order of their left rows. One whose right row is
    /// past the last stands for no match, and is left out.
    pub fn npz(output: Output, shape: [usize; 2]) -> Result<Self> {
        let encoder = npz::Encoder::new(ordinary_file(&output, ".npz")?, shape)
            .map_err(|source| Error::Create { path: output.name().to_owned(), source })?;
        Ok(Self { output, encoder: Encoder::Npz(encoder) })
    }

    /// Keeps the buffers within about so many bytes. Those of .npy and .npz output take under 400 kB in any case.
    pub fn limit(&mut self, bytes: u64) {
        if let Encoder::Csv(encoder) = &mut self.encoder {
            encoder.limit(bytes.try_into().unwrap_or(usize::MAX));
        }
    }

    /// Appends one batch.
    ///
    /// # Panics
    /// If the three columns differ in length.
    pub fn write(&mut self, left: &[u32], right: &[u32], distance: &[f64]) -> io::Result<()> {
        assert!(left.len() == right.len() && left.len() == distance.len(), "the columns differ in length");
        let pairs = Pairs { left, right, distance };
        match &mut self.encoder {
            Encoder::Csv(encoder) => encoder.write(&mut self.output, pairs),
            Encoder::Npy(encoder) => encoder.write(&mut self.output, pairs),
            Encoder::Npz(encoder) => encoder.write(pairs),
        }
    }

    /// Completes the contents, and gives the output back for [`Output::commit`].
    pub fn finish(mut self) -> io::Result<Output> {
        match &mut self.encoder {
            Encoder::Csv(encoder) => encoder.begin(&mut self.output)?,
            Encoder::Npy(encoder) => encoder.finish(&mut self.output)?,
            Encoder::Npz(encoder) => encoder.finish(&mut self.output)?,
        }
        Ok(self.output)
    }
}

/// Where the output will be, unless it is a pipe or a device.
fn ordinary_file<'a>(output: &'a Output, extension: &str) -> Result<&'a Path> {
    output.destination().ok_or_else(|| Error::Invalid {
        path: output.name().to_owned(),
        message: format!(
            "{extension} output needs an ordinary file, because its header is written last; send CSV to a pipe or a device"
        ),
    })
}
