//! Tables with named columns for nearjoin: which columns are coordinates, how keys compare, how rows rank, and which
//! columns a result has. It works on Arrow arrays. The command and the Python package both call it, so a file and a data
//! frame with the same content give the same answer or the same refusal.
//!
//! This crate is an internal part of those two, and its interface may change with any version. Its messages name options
//! as the command's flags.
//!
//! | Module | Job |
//! |---|---|
//! | `points` | Reads the inputs of a join on distance, and chooses their coordinates |
//! | `equi`, `keyed` | Join two inputs on equal keys, in bounded memory or read whole |
//! | `keys`, `ranking`, `quantities`, `measures` | Turn columns into values that are equal, ordered, subtracted or added up as their meanings are |
//! | `catalog`, `selection` | Name and choose the columns of a result |
//! | `gather`, `carry` | Take the rows of a result, and give them their types and metadata |

mod carry;
mod catalog;
mod cells;
pub mod equi;
mod error;
mod file_metadata;
mod gather;
mod keyed;
mod keys;
mod measures;
mod points;
mod quantities;
mod ranking;
mod selection;
mod source;
mod units;
mod values;

pub use carry::{Target, typed_column};
pub use error::{Error, Result};
pub use keyed::KeyedTables;
pub use keys::{KeyNames, Keys};
pub use measures::Measure;
pub use points::{Columns, Further, FurtherValues, Packing, PointRequest, PointTable, PointTables};
pub use ranking::ranks;
pub use selection::{Form, Item, Select, Selection, cluster_fields, membership_fields, verdict_fields};
pub use source::{EXACT, Kind};
pub use values::{Values, columns};
