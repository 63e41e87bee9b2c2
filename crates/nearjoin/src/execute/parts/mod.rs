//! One part of a join that is spread over several processes.
//!
//! A part is some left rows against all right rows. `block` joins them with one block of the right rows, as two sets, and then
//! applies the pairing of a self-join. A `shard` meets the whole right side and streams its result. A [`Part`] meets block after
//! block, and merges; `boxes` place rows, and tell which are out of its reach.

mod block;
mod boxes;
mod part;
mod shard;

pub use block::Numbers;
pub use boxes::Boxes;
pub use part::{Part, PartJob, PartRows};
