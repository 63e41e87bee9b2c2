//! Columns, tables and files, on their way to and from `nearjoin-table`.

mod arrow;
mod column;
mod error;
mod input;
mod read;
mod rows;
mod text;

pub use arrow::{export_stream, import_arrow};
pub use column::{Column, Values};
pub use error::table_exception;
pub use input::{Input, data_files};
pub use read::{Tables, coordinates, key_names};
pub use rows::RowReader;
