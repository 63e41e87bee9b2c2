//! File formats for nearjoin: coordinates in and pairs of rows out, and tables of any columns both ways, as
//! Arrow record batches. Nothing here knows how to join.
//!
//! This crate is an internal part of the `nearjoin` command, and its interface may change with any version.
//!
//! ```
//! use nearjoin_io::{Input, ReadOptions, Values};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("places.csv");
//! std::fs::write(&path, "name,x,y\nhome,0,0\nwork,5,12\n")?;
//!
//! let (table, _) = Input::file(&path, ReadOptions::default()).open()?.points(Some(&[1, 2]), &[])?;
//! assert_eq!(table.values(), Values::F64(&[0.0, 0.0, 5.0, 12.0]));
//! assert_eq!(table.line(1), Some(3));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod lines;
mod logical;
mod nested;
mod read;
mod table;
mod take;
mod text;
mod write;

pub use error::{Error, Result, counted, excerpt};
pub use read::{
    AXES, COORDINATES, Content, Frame, Header, Input, InputFormat, Matrix, Origin, Part, Parts, ReadOptions,
    SHAPES, SYSTEM, Store, TableFile, Trajectory, UNIT, find_column, fold, input_files, list, list_items,
    partitions, plain, unmarked,
};
pub use table::{Layout, Table, Values};
pub use take::take;
pub use text::{to_text, to_text_of};
pub use write::{Format, Output, PairWriter, TableFormat, TableWriter};
