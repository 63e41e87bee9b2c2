//! One part of a join that is spread over several processes.
//!
//! A part is some left rows against all right rows. `meeting` joins them with one block of the right rows, as two sets, and puts
//! back what a self-join does about a row's own number. A `shard` meets the whole right side and streams its result. A [`Part`]
//! meets block after block, and merges. An equi-join is parted by `keys` instead.
//!
//! This serves the command and the Python package. It is no part of the public interface, and may change with any version.

mod keys;
mod meeting;
mod merged;
mod shard;
mod taken;

pub use keys::{Share, shards_of};
pub use meeting::Search;
pub use merged::{Part, PartRows};
pub(crate) use shard::Shard;
pub(crate) use taken::Taken;
