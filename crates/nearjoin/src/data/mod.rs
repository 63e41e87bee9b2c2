//! What goes in and comes out: points, key columns, row numbers, the query, and lists of matches.

mod column;
mod columns;
mod edge;
mod forest;
mod groups;
mod hierarchy;
mod how;
mod nearest;
mod operands;
mod points;
mod query;
mod rows;
mod shard;
mod stored;
mod sum;
mod table;
mod taken;

pub use column::{Column, Data, TimeUnit, Value, check_keys, common_rows, same, slice};
pub use columns::{Batch, BatchSink, Columns, Target, batch_pairs, row_runs};
pub use edge::{Edge, Round, commonest};
pub use forest::{Components, Forest, OUTSIDE};
pub use groups::{GroupSizes, RowGroups};
pub use hierarchy::{Cluster, Hierarchy};
pub use how::How;
pub use nearest::{NearestLists, Neighbour, float_key, key_float, merge_list};
pub use operands::{Operand, Test, float_word};
pub(crate) use points::each_type;
pub use points::{Coordinate, MOST_COLUMNS, Points, Values};
pub use query::{LEAST_RADIUS, Pairing, Query};
pub use rows::Rows;
pub use shard::Shard;
pub use stored::{AHEAD, CHUNK, Embedding, Fault, OnCard, Stored};
pub use sum::{Number, Sum};
pub use table::Table;
pub use taken::Taken;
