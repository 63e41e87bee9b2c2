//! Output: pairs of rows or whole tables, streamed in the format that the file's name asks for.

mod csv;
mod npy;
mod output;
mod tables;

use std::io;
use std::path::Path;

use crate::{Error, Result};
pub use output::Output;
pub use tables::{TableFormat, TableWriter};

/// A format for pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Text with the header `left,right,distance`.
    Csv,
    /// A NumPy structured array with the fields `left` and `right` (int64) and `distance` (float64).
    Npy,
}

impl Format {
    /// The format that an extension names. A path without one, such as `/dev/null`, gets CSV.
    pub fn from_path(path: &Path) -> Result<Self> {
        match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            None | Some("csv" | "txt") => Ok(Self::Csv),
            Some("npy") => Ok(Self::Npy),
            Some(other) => Err(Error::Invalid {
                path: path.to_owned(),
                message: format!("there is no output format .{other}; end the name in .csv or .npy"),
            }),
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
    /// A writer that formats text on `threads` threads, or on one for each core.
    pub fn new(output: Output, format: Format, threads: Option<usize>) -> Result<Self> {
        let encoder = match format {
            Format::Csv => Encoder::Csv(csv::Encoder::new(threads)),
            Format::Npy if output.destination().is_some() => Encoder::Npy(npy::Encoder::default()),
            Format::Npy => {
                return Err(Error::Invalid {
                    path: output.name().to_owned(),
                    message: ".npy output needs an ordinary file, because its header is written last; \
                              send CSV to a pipe or a device"
                        .into(),
                });
            }
        };
        Ok(Self { output, encoder })
    }

    /// Keeps the buffers within about so many bytes. Those of .npy output take under 400 kB in any case.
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
        }
    }

    /// Completes the contents, and gives the output back for [`Output::commit`].
    pub fn finish(mut self) -> io::Result<Output> {
        match &mut self.encoder {
            Encoder::Csv(encoder) => encoder.begin(&mut self.output)?,
            Encoder::Npy(encoder) => encoder.finish(&mut self.output)?,
        }
        Ok(self.output)
    }
}
