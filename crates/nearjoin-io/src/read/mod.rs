//! Input: recognises a file by its first bytes, or failing that its name, and hands it to the reader for its format.

mod csv;
mod npy;
mod npz;
mod select;
mod source;
mod spool;
mod tables;
mod vecs;

use std::fs::File;
use std::io;
use std::path::Path;

use crate::error::Fault;
use crate::{Error, Result, Table};
use source::Source;
use spool::Spool;
pub use tables::{Part, Parts, TableFile};

/// The first bytes of formats that would otherwise be taken for garbled CSV.
const UNSUPPORTED: [(&[u8], &str); 8] = [
    (tables::PARQUET_MAGIC, "Parquet"),
    (tables::ARROW_MAGIC, "Arrow"),
    (b"\x89HDF", "HDF5"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (source::GZIP_MAGIC, "gzipped twice"),
    (b"\xff\xfe", "UTF-16 text"),
    (b"\xfe\xff", "UTF-16 text"),
];

/// Reads the coordinates in a .npy, .npz, .fvecs, .bvecs, .ivecs or CSV file, which may be gzipped and may be
/// a pipe. The path `FILE.npz:NAME` picks one array of several.
///
/// `columns` chooses columns and their order: by name or, in a file without names, by number from 0.
/// `None` takes them all. A missing value is read as NaN.
///
/// A .npy file is mapped into memory where possible, so it must not change while the table lives.
pub fn read_points(path: impl AsRef<Path>, columns: Option<&[String]>) -> Result<Table> {
    read_points_within(path, columns, u64::MAX)
}

/// Like [`read_points`], but values that must be copied and take more than `bytes` go to an unnamed file in the
/// system's temporary folder, which is mapped.
pub fn read_points_within(path: impl AsRef<Path>, columns: Option<&[String]>, bytes: u64) -> Result<Table> {
    let (path, array) = npz::split(path.as_ref());
    let file = open(path).map_err(|source| Error::Open { path: path.to_owned(), source })?;
    let mut source = Source::new(file).map_err(|error| Fault::from(error).at(path))?;
    source.room = bytes.try_into().unwrap_or(usize::MAX);
    read_source(source, path, array, columns).map_err(|fault| fault.at(path))
}

/// The file that [`read_points`] opens for `path`: the path itself, less the `:NAME` of an array.
pub fn input_file(path: &Path) -> &Path {
    npz::split(path).0
}

fn open(path: &Path) -> io::Result<File> {
    if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) }
}

fn read_source(
    source: Source,
    path: &Path,
    array: Option<&str>,
    columns: Option<&[String]>,
) -> Result<Table, Fault> {
    let start = source.start();
    if npz::MAGICS.iter().any(|magic| start.starts_with(magic)) {
        return npz::read(source, array, columns);
    }
    if start.starts_with(npy::MAGIC) && array.is_none() {
        return npy::read(source, columns);
    }
    if let Some(scalar) = vecs::scalar(path) {
        return vecs::read(source, scalar, columns);
    }
    if let Some(&(_, what)) = UNSUPPORTED.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(Fault::Invalid(format!("the file is {what}; save it as .npy or as CSV in UTF-8")));
    }
    for (extension, writer) in [("npy", "numpy.save"), ("npz", "numpy.savez")] {
        if path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension)) {
            return Err(Fault::Invalid(format!(
                "the file does not start like a .{extension} file; write it with {writer}, or rename it if it \
                 is CSV"
            )));
        }
    }
    if start.contains(&0) {
        return Err(Fault::Invalid(
            "the file is in an unknown binary format; save it as .npy or as CSV in UTF-8, or if it is .fvecs, \
             .bvecs or .ivecs, give it that extension"
                .into(),
        ));
    }
    csv::read(Spool::new(source.room), source.into_text(), columns)
}
