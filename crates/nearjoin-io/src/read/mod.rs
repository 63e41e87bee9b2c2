//! Input: recognises a file by its first bytes and hands it to the reader for its format.

mod csv;
mod npy;
mod select;
mod source;

use std::fs::File;
use std::io;
use std::path::Path;

use crate::error::Fault;
use crate::{Error, Result, Table};
use source::Source;

/// The first bytes of formats that would otherwise be taken for garbled CSV.
const UNSUPPORTED: [(&[u8], &str); 9] = [
    (b"PK\x03\x04", "a zip archive, such as .npz or .xlsx"),
    (b"PAR1\x15", "Parquet"),
    (b"ARROW1\0", "Arrow"),
    (b"\x89HDF", "HDF5"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"\x1f\x8b", "gzipped twice"),
    (b"\xff\xfe", "UTF-16 text"),
    (b"\xfe\xff", "UTF-16 text"),
];

/// Reads the coordinates in a .npy or CSV file, which may be gzipped and may be a pipe.
///
/// `columns` chooses columns and their order: by name or, in a file without names, by number from 0.
/// `None` takes them all. A missing value is read as NaN.
///
/// A .npy file is mapped into memory where possible, so it must not change while the table lives.
pub fn read_points(path: impl AsRef<Path>, columns: Option<&[String]>) -> Result<Table> {
    let path = path.as_ref();
    let file = open(path).map_err(|source| Error::Open { path: path.to_owned(), source })?;
    read_file(file, path, columns).map_err(|fault| fault.at(path))
}

fn open(path: &Path) -> io::Result<File> {
    if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) }
}

fn read_file(file: File, path: &Path, columns: Option<&[String]>) -> Result<Table, Fault> {
    let source = Source::new(file)?;
    let start = source.start();
    if start.starts_with(npy::MAGIC) {
        return npy::read(source, columns);
    }
    let unsupported =
        |what| Err(Fault::Invalid(format!("the file is {what}; save it as .npy or as CSV in UTF-8")));
    if let Some(&(_, what)) = UNSUPPORTED.iter().find(|(magic, _)| start.starts_with(magic)) {
        return unsupported(what);
    }
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
        return Err(Fault::Invalid(
            "the file does not start like a .npy file; write it with numpy.save, or rename it if it is CSV"
                .into(),
        ));
    }
    if start.contains(&0) {
        return unsupported("in an unknown binary format");
    }
    csv::read(source.into_text(), columns)
}
