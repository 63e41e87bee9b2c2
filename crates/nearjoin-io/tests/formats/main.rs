//! The readers and writers, through the public interface.

mod csv;
mod mangled;
mod npy;
mod npz;
mod output;
mod spill;
mod tables;
mod vecs;

use std::io::{Cursor, Write};

use nearjoin_io::{Layout, Result, Table, read_points, with_values};

/// Reads `bytes` as a file of that name. `columns` is a list with commas, or empty for all.
fn read(name: &str, bytes: impl AsRef<[u8]>, columns: &str) -> Result<Table> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    let wanted: Vec<String> = columns.split(',').map(String::from).collect();
    read_points(path, (!columns.is_empty()).then_some(&wanted))
}

#[track_caller]
fn assert_refused(result: Result<Table>, phrases: &[&str]) {
    let message = result.expect_err("the file should be refused").to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in {message:?}");
    }
}

/// The rows as text, such as `1 2; 3 4`, whatever the type and layout.
fn show(table: &Table) -> String {
    let cells: Vec<String> =
        with_values!(table.values(), slice => slice.iter().map(|v| v.to_string()).collect());
    assert_eq!(cells.len(), table.rows() * table.columns());
    let cell = |row: usize, column: usize| match table.layout() {
        Layout::RowMajor => cells[row * table.columns() + column].as_str(),
        Layout::ColumnMajor => cells[column * table.rows() + row].as_str(),
    };
    let row = |row| (0..table.columns()).map(|column| cell(row, column)).collect::<Vec<_>>().join(" ");
    (0..table.rows()).map(row).collect::<Vec<_>>().join("; ")
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// An archive with 64-bit sizes, as NumPy writes it.
fn zip_file(method: zip::CompressionMethod, members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let options = zip::write::SimpleFileOptions::default().compression_method(method).large_file(true);
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        writer.start_file(*name, options).unwrap();
        writer.write_all(contents).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A .fvecs, .bvecs or .ivecs file, according to `encode`.
fn vecs_file<const N: usize>(rows: &[impl AsRef<[u8]>], encode: fn(u8) -> [u8; N]) -> Vec<u8> {
    let mut file = Vec::new();
    for row in rows.iter().map(AsRef::as_ref) {
        file.extend((row.len() as i32).to_le_bytes());
        file.extend(row.iter().flat_map(|&value| encode(value)));
    }
    file
}

/// A .npy file whose values start `shift` bytes after an aligned offset.
fn npy_file(descr: &str, fortran: bool, shape: &str, shift: usize, values: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}");
    let text = format!("{text:width$}\n", width = 117 + shift);
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), values].concat()
}
