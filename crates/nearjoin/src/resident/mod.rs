//! Inputs that lie on a card, and results that stay there.
//!
//! This serves the Python package's tensors. It is no part of the public interface, and may change with any version.

mod input;
mod output;

pub use input::{CardPoints, Number, download, wait_for};
pub use output::{CardArray, CardLists};
