//! Exact joins on CPU and NVIDIA GPU.
//!
//! The answer never depends on how it was computed: device, index, SIMD level and thread count change
//! the time, never a byte of the result. A pair matches when its *reference distance* is at most `eps`.
//! The Euclidean one widens the stored values to `f64`, adds the squared differences in column order and takes
//! the square root, which equals SciPy's `cdist` bit for bit.
//!
//! ```
//! use nearjoin::{Points, RangeJoin};
//!
//! let points = Points::new(&[0.0, 0.0, 5.0, 12.0, 5.0, 12.5], 2)?;
//! let pairs = RangeJoin::new(points, 13.0).pairs()?;
//! assert_eq!(pairs.left, [0, 1]);
//! assert_eq!(pairs.right, [1, 2]);
//! assert_eq!(pairs.distance, Some(vec![13.0, 0.5]));
//! # Ok::<(), nearjoin::Error>(())
//! ```

mod budget;
mod cards;
mod context;
mod cpu;
mod crew;
mod dbscan;
mod dedup;
mod devices;
mod drill;
mod equi;
mod error;
mod estimate;
mod gpu;
mod host;
mod index;
mod join;
mod knn;
mod metric;
mod monitor;
mod options;
mod outer;
#[doc(hidden)]
pub mod parts;
mod plan;
mod points;
mod prepare;
mod range;
mod relay;
#[doc(hidden)]
pub mod resident;
mod reusable;
mod schedule;
mod sink;
mod stats;
#[cfg(test)]
mod tests;
mod tune;
mod unit;

pub use dbscan::{Clusters, Dbscan};
pub use dedup::{Dedup, Verdicts};
pub use devices::{Devices, devices};
pub use equi::{Aggregate, Column, EquiJoin, Grouping, Groups, How, KeyPairs, KeyTable, Measured, TimeUnit};
pub use error::{Error, Flaw, Result, Side};
pub use estimate::{Estimate, Forecast, Forecasts};
pub use knn::{KnnJoin, Neighbors};
pub use metric::Metric;
pub use monitor::Monitor;
/// This serves the Python package. It is no part of the public interface, and may change with any version.
#[doc(hidden)]
pub use nearjoin_cuda::add_compiler_directory;
pub use options::{Device, Options};
pub use points::{Coordinate, Points};
pub use range::{Count, Graph, Pairs, RangeJoin, RowCounts};
pub use reusable::Index;
pub use sink::Batch;
pub use stats::Stats;
pub use unit::Unit;

// Runs the README's example. Cargo gives its path, which differs in the packaged crate.
#[cfg(doctest)]
#[doc = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", env!("CARGO_PKG_README")))]
struct Readme;
