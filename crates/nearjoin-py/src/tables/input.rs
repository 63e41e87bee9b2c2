//! A table as the table layer reads it: columns, a matrix or a path.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_schema::Schema;
use nearjoin_io::{Header, InputFormat, Layout, Matrix, ReadOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::column::{batches, malformed};
use super::error::as_keywords;
use super::{Column, table_exception};
use crate::call::Settings;

/// The budget is divided by this to give the most for the coordinates of one file, and for its other columns.
const INPUT_PART: u64 = 4;

type Messages = Arc<Mutex<Vec<String>>>;

#[pyclass(frozen, module = "nearjoin._native")]
pub struct Input {
    pub input: nearjoin_io::Input,
    notes: Messages,
    warnings: Messages,
}

/// How to read a file, from the attributes of `nearjoin.File`.
#[derive(FromPyObject)]
pub struct File {
    path: PathBuf,
    delimiter: Option<String>,
    decimal: Option<String>,
    /// Its text, since it is a number or a word.
    #[pyo3(from_py_with = as_text)]
    header: Option<String>,
    encoding: Option<String>,
    sheet: Option<String>,
    format: Option<String>,
    null: Vec<String>,
}

fn as_text(value: &Bound<'_, PyAny>) -> PyResult<Option<String>> {
    (!value.is_none()).then(|| Ok(value.str()?.to_string())).transpose()
}

impl From<nearjoin_io::Input> for Input {
    fn from(input: nearjoin_io::Input) -> Self {
        Self { input, notes: Messages::default(), warnings: Messages::default() }
    }
}

#[pymethods]
impl Input {
    #[staticmethod]
    fn of_columns(
        name: &str,
        columns: Vec<(String, Column)>,
        has_names: bool,
        metadata: HashMap<String, String>,
    ) -> PyResult<Self> {
        let (schema, batches) = batches(columns, metadata).map_err(malformed)?;
        Ok(nearjoin_io::Input::batches(name, schema, batches, has_names, ReadOptions::default()).into())
    }

    /// `values` are all the numbers, row after row unless `column_major`. Each column gets their metadata.
    #[staticmethod]
    fn of_matrix(
        name: &str,
        values: Column,
        column_major: bool,
        names: Vec<String>,
        has_names: bool,
    ) -> Self {
        let fields: Vec<_> = names.into_iter().map(|name| values.field.clone().with_name(name)).collect();
        let layout = if column_major { Layout::ColumnMajor } else { Layout::RowMajor };
        let matrix = Matrix {
            values: values.chunks[0].clone(),
            layout,
            schema: Schema::new(fields).into(),
            has_names,
        };
        nearjoin_io::Input::matrix(name, matrix, ReadOptions::default()).into()
    }

    /// Reading it can be interrupted.
    #[staticmethod]
    fn of_file(file: File, settings: Settings, keep_empty_rows: bool) -> PyResult<Self> {
        fn parse<T>(
            name: &str,
            text: Option<String>,
            parse: fn(&str) -> Result<T, &'static str>,
        ) -> PyResult<Option<T>> {
            let refuse = |remedy| {
                PyValueError::new_err(format!(
                    "{name} cannot be {:?}; {remedy}",
                    text.as_deref().unwrap_or_default()
                ))
            };
            text.as_deref().map(parse).transpose().map_err(refuse)
        }
        let teller = |messages: &Messages| {
            let messages = Arc::clone(messages);
            Arc::new(move |path: &Path, text: &str| {
                let mut messages = messages.lock().unwrap_or_else(PoisonError::into_inner);
                let text = as_keywords(&format!("{}: {text}", path.display()));
                if !messages.contains(&text) {
                    messages.push(text);
                }
            })
        };
        let (notes, warnings) = (Messages::default(), Messages::default());
        let is_interrupted =
            || Python::attach(|py| py.check_signals().map_err(|error| error.restore(py)).is_err());
        let options = ReadOptions {
            format: parse("format", file.format, InputFormat::parse)?,
            delimiter: parse("delimiter", file.delimiter, ReadOptions::parse_delimiter)?,
            decimal_comma: parse("decimal", file.decimal, ReadOptions::parse_decimal)?,
            header: parse("header", file.header, Header::parse)?,
            encoding: file.encoding,
            sheet: file.sheet,
            nulls: file.null,
            keep_empty_rows,
            first_row: 0,
            threads: settings.threads,
            room: Some(settings.budget() / INPUT_PART),
            note: Some(teller(&notes)),
            renumbered: Some(teller(&warnings)),
            guessed: Some(teller(&warnings)),
            never_map: true,
            cancelled: Some(Arc::new(is_interrupted)),
        };
        Ok(Self { input: nearjoin_io::Input::file(file.path, options), notes, warnings })
    }

    /// All rows of one of them, with a type for untyped text. `keyword` is the one that gave the name.
    fn column(&self, py: Python<'_>, name: &str, keyword: &str) -> PyResult<Column> {
        let column = py.detach(|| nearjoin_table::typed_column(&self.input.open()?, name, keyword, false));
        column.map(|(field, chunk)| Column { field, chunks: vec![chunk] }).map_err(table_exception)
    }

    /// Its columns without rows, and whether they have names.
    fn empty_columns(&self) -> PyResult<(Vec<Column>, bool)> {
        let file = self.input.open().map_err(table_exception)?;
        let empty = |field: &arrow_schema::Field| Column {
            field: field.clone(),
            chunks: vec![arrow_array::new_empty_array(field.data_type())],
        };
        Ok((file.fields().iter().map(empty).collect(), file.has_names()))
    }

    /// What its reader has decided unasked, and then its warnings: guesses, and rows left out from among the others.
    fn messages(&self) -> [Vec<String>; 2] {
        [&self.notes, &self.warnings]
            .map(|messages| messages.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

/// The files that a path stands for, in order, each with the keys and values of its `key=value` folders.
#[pyfunction]
pub fn data_files(path: PathBuf) -> PyResult<Vec<(PathBuf, Partition)>> {
    let files = nearjoin_io::input_files(&path).map_err(table_exception)?;
    Ok(files.into_iter().map(|file| (file.clone(), nearjoin_io::partitions(&path, &file))).collect())
}

type Partition = Vec<(String, Option<String>)>;
