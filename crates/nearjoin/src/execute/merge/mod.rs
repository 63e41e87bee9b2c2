//! How partial results combine.
//!
//! A block against a batch, and the islands of an input, are each a *small join* between copies of some rows. A [`Merge`] takes
//! what it finds: `partial` for a range join, and `nearest` for the nearest rows. `rows` then adds the rows without a match.

mod nearest;
mod partial;
mod pieces;
mod rows;
mod spilled;

use super::scheduler::Scheduler;
use crate::backend::{Size, Stop};
use crate::data::Rows;
use crate::runtime::Context;
pub use partial::{PartialLists, Room};
pub use rows::RowWriter;

/// A join between some rows of each side, which are numbered afresh. Its query is [`Query::of_part`] of the whole one.
#[derive(Clone, Copy)]
pub struct SmallJoin<'s> {
    /// The numbers that they have in the inputs.
    pub left: &'s Rows,
    pub right: &'s Rows,
    /// Its own numbers of the left rows that are to be joined.
    pub wanted: &'s Rows,
    /// Whether the right rows get their pairs too.
    pub both_ways: bool,
    pub expected: Size,
    /// The bytes that its lists of nearest rows may take until they are merged.
    pub room: u64,
}

/// The last of the host's work on a small join, which needs no worker.
pub type Remainder<'m> = Box<dyn FnOnce(SmallJoin<'_>, Context<'_>) -> Result<(), Stop> + Send + 'm>;

/// The result of one task, while it is put together from small joins.
pub trait Merge: Sync {
    /// Runs a small join, and takes in what it finds. That is complete once the remainder has been called with the same join.
    ///
    /// # Safety
    /// No other thread may merge for the same left rows until then, if they have lists of nearest rows. Those must be written.
    unsafe fn absorb(&self, join: SmallJoin<'_>, scheduler: Scheduler<'_>) -> Result<Remainder<'_>, Stop>;
}
