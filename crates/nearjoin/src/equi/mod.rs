//! The equi-join: all pairs of rows with equal keys.
//!
//! One side's keys are coded (`encode`) and put in a hash table (`cpu`, `cuda`) by each worker (`plan`, `workers`), whole or
//! block by block (`held`, `blocks`). The other side is probed in slices (`probe`), which keeps its order. A device finds
//! one leader for each probe row. The host turns leaders into pairs (`members`, `pairs`) or aggregates (`aggregate`), so
//! that is written once.

mod aggregate;
mod blocks;
mod cpu;
mod cuda;
mod encode;
mod finder;
mod groups;
mod held;
mod lookup;
mod members;
mod pairs;
mod plan;
mod probe;
mod request;
mod shard;
mod sort;
mod table;
mod workers;

pub use aggregate::{Aggregate, Grouping, Groups, Measured, Totals};
pub use groups::group_by_keys;
pub use request::{KeyPairs, KeyRequest};
pub use shard::{Share, shards_of};
pub use table::KeyTable;
