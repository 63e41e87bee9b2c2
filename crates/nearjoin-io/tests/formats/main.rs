//! The readers and writers, through the public interface.

mod csv;
mod dialects;
mod folders;
mod habits;
mod json;
mod logical;
mod mangled;
mod npy;
mod npz;
mod output;
mod spill;
mod tables;
mod vecs;

use std::io::{Cursor, Write};
use std::path::Path;

use nearjoin_io::{Input, Layout, ReadOptions, Result, Table, find_column, with_values};

/// Reads `bytes` as a file of that name. `columns` is a list with commas, or empty for all.
fn read(name: &str, bytes: impl AsRef<[u8]>, columns: &str) -> Result<Table> {
    read_with(name, bytes, columns, &ReadOptions::default())
}

fn read_with(name: &str, bytes: impl AsRef<[u8]>, columns: &str, options: &ReadOptions) -> Result<Table> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    read_path(&path, columns, options)
}

fn read_path(path: &Path, columns: &str, options: &ReadOptions) -> Result<Table> {
    let file = Input::file(path, options.clone()).open()?;
    let names: Vec<_> = file.fields().iter().map(|field| field.name()).collect();
    let find = |name| {
        find_column(name, &names)
            .map_err(|message| nearjoin_io::Error::Columns { path: path.into(), message })
    };
    let chosen = columns.split_terminator(',').map(find).collect::<Result<Vec<_>>>()?;
    Ok(file.points((!chosen.is_empty()).then_some(&chosen), &[])?.0)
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

fn utf16(text: &str, encode: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(encode).collect()
}

/// A .xlsx file of named sheets, whose cells are parted by `|`. `change` may alter the XML of each.
fn workbook(sheets: &[(&str, &str)], mut change: impl FnMut(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    const SCHEMA: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let (mut list, mut links, mut members) = (String::new(), String::new(), Vec::new());
    for (id, (name, text)) in (1..).zip(sheets) {
        list += &format!(r#"<sheet name="{name}" sheetId="{id}" r:id="r{id}"/>"#);
        links +=
            &format!(r#"<Relationship Id="r{id}" Type="{SCHEMA}/worksheet" Target="worksheets/{id}.xml"/>"#);
        let mut xml = String::from("<worksheet><sheetData>");
        for (row, line) in (1..).zip(text.lines()) {
            xml += &format!(r#"<row r="{row}">"#);
            for (column, cell) in ('A'..).zip(line.split('|')).filter(|(_, cell)| !cell.is_empty()) {
                xml += &match cell.parse::<f64>() {
                    Ok(_) => format!(r#"<c r="{column}{row}"><v>{cell}</v></c>"#),
                    Err(_) => format!(r#"<c r="{column}{row}" t="inlineStr"><is><t>{cell}</t></is></c>"#),
                };
            }
            xml += "</row>";
        }
        members.push((format!("xl/worksheets/{id}.xml"), change((xml + "</sheetData></worksheet>").into())));
    }
    let book = format!(r#"<workbook xmlns:r="{SCHEMA}"><sheets>{list}</sheets></workbook>"#);
    let root = format!(r#"<Relationship Id="r" Type="{SCHEMA}/officeDocument" Target="xl/workbook.xml"/>"#);
    members.push(("xl/workbook.xml".into(), book.into()));
    for (name, links) in [("_rels/.rels", root), ("xl/_rels/workbook.xml.rels", links)] {
        members.push((name.into(), format!("<Relationships>{links}</Relationships>").into()));
    }
    let members: Vec<_> = members.iter().map(|(name, xml)| (name.as_str(), xml.clone())).collect();
    zip_file(zip::CompressionMethod::Stored, &members)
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
