//! Files with types: writes them as inputs, and looks into results.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use nearjoin_io::{Format, Input, Output, Table, TableFile, TableWriter, to_text};

use crate::Folder;

pub fn array(values: impl Array + 'static) -> ArrayRef {
    Arc::new(values)
}

impl Folder {
    /// Adds a file in the format that its name asks for.
    pub fn with_table(self, name: &str, columns: &[(&str, ArrayRef)]) -> Self {
        self.with_batches(name, &[RecordBatch::try_from_iter(columns.to_vec()).unwrap()])
    }

    pub fn with_fields(self, name: &str, columns: impl IntoIterator<Item = (Field, ArrayRef)>) -> Self {
        let (fields, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        self.with_batches(name, &[RecordBatch::try_new(Schema::new(fields).into(), columns).unwrap()])
    }

    pub fn with_batches(self, name: &str, batches: &[RecordBatch]) -> Self {
        let path = self.path(name);
        let Ok(Format::Table(format)) = Format::from_path(&path) else { panic!("{name} is no table") };
        let output = Output::create(&path).unwrap();
        let mut writer = TableWriter::new(output, format, batches[0].schema(), None).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        writer.finish().unwrap().commit().unwrap();
        self
    }

    /// The lines that `equi` prints, with spaces between them.
    #[track_caller]
    pub fn equi(&self, arguments: &str) -> String {
        self.run(&format!("equi {arguments}")).0.lines().collect::<Vec<_>>().join(" ")
    }

    /// All columns of a file, as coordinates.
    pub fn points(&self, name: &str) -> Table {
        self.open(name).points(None, &[]).unwrap().0
    }

    /// The name may also be a whole path.
    pub fn open(&self, name: impl AsRef<Path>) -> TableFile {
        Input::file(self.0.path().join(name), Default::default()).open().unwrap()
    }

    pub fn fields(&self, name: &str) -> Vec<Field> {
        self.open(name).fields().to_vec()
    }

    /// The types of a file's columns.
    pub fn types(&self, name: &str) -> Vec<String> {
        self.fields(name).iter().map(|field| field.data_type().to_string()).collect()
    }

    /// The values in one column of a file, with spaces between them.
    pub fn column(&self, name: &str, position: usize) -> String {
        let rows = self.open(name).read(&[position]).unwrap().whole().unwrap();
        let text = to_text(rows.column(position)).unwrap();
        text.iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join(" ")
    }
}
