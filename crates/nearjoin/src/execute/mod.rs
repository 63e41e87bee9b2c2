//! Runs a join on distance.
//!
//! A `request` is checked and `prepared`. The `scheduler` cuts its left rows into slices for one worker, which may stand for
//! several (`workers`) or for the `combined` joins of `islands`, of `hashed` rows or of the `cuts` that
//! `conditions` allow. `merge` combines what small joins find, and `range`,
//! `nearest` and `reduce` turn slices into results. `parts` spreads a join over processes.

mod combined;
mod conditions;
mod cuts;
mod hashed;
mod islands;
mod look_up;
mod merge;
mod nearest;
mod parts;
mod prepared;
mod range;
mod reduce;
mod request;
mod reusable;
mod scheduler;
#[cfg(test)]
mod tests;
mod workers;

pub use conditions::{Conditions, Eps, Width};
pub use cuts::Survey;
pub use look_up::LookedUp;
pub use parts::{Boxes, Numbers, Part, PartJob, PartRows};
pub use prepared::{PreparedJoin, Sides};
pub use reduce::Listed;
pub use request::{Request, Right};
pub use reusable::ReusableIndex;
