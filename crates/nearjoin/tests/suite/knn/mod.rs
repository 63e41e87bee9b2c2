//! The k-nearest-neighbour join.
//!
//! On the GPU these tests keep to 1, 2, 3, 19 and 200 columns, and to 19 under the other metrics, but for the real
//! data and one very wide join.

// The harness.
mod bury;
pub mod check;

// The tests.
mod bound;
mod cases;
mod control;
mod data;
pub mod errors;
mod explain;
mod gaps;
mod nominees;
mod properties;
mod sanitizer;
mod sizes;
mod ties;
