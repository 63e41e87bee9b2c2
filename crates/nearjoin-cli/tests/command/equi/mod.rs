//! `nearjoin equi`.

mod bad_input;
mod blocks;
mod groups;
mod keys;
mod real_data;
mod shards;
mod tables;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use nearjoin_io::{Format, Input, Output, TableWriter};

use crate::Folder;

fn array(values: impl Array + 'static) -> ArrayRef {
    Arc::new(values)
}

impl Folder {
    /// Adds a file in the format that its name asks for.
    fn with_table(self, name: &str, columns: &[(&str, ArrayRef)]) -> Self {
        let (path, batch) = (self.path(name), RecordBatch::try_from_iter(columns.to_vec()).unwrap());
        let Ok(Format::Table(format)) = Format::from_path(&path) else { panic!("{name} is no table") };
        let output = Output::create(&path).unwrap();
        let mut writer = TableWriter::new(output, format, batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        writer.finish().unwrap().commit().unwrap();
        self
    }

    /// The lines that `equi` prints, with spaces between them.
    #[track_caller]
    fn equi(&self, arguments: &str) -> String {
        self.run(&format!("equi {arguments}")).0.lines().collect::<Vec<_>>().join(" ")
    }

    /// The types of a file's columns.
    fn types(&self, name: &str) -> Vec<String> {
        let file = Input::file(self.path(name), Default::default()).open().unwrap();
        file.fields().iter().map(|field| field.data_type().to_string()).collect()
    }
}
