//! The rules of the table layer, each as a table of inputs and outcomes.

mod coordinates;
mod ranks;
mod types;

use nearjoin_io::{Input, ReadOptions};
use tempfile::TempDir;

/// A CSV file, and the folder that keeps it.
fn csv(text: &str, options: ReadOptions) -> (TempDir, Input) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.csv");
    std::fs::write(&path, text).unwrap();
    (folder, Input::file(path, options))
}

/// A CSV file whose first column, `v`, has these cells. Bars part them.
fn column(cells: &str) -> (TempDir, Input) {
    let line = |cell: &str| match cell {
        "" => ",1\n".to_owned(),
        _ => format!("\"{}\",1\n", cell.replace('"', "\"\"")),
    };
    let lines: String = cells.split('|').map(line).collect();
    csv(&format!("v,one\n{lines}"), ReadOptions { decimal_comma: Some(false), ..ReadOptions::default() })
}
