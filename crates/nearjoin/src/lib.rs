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

// The layers, from the top. Each imports only from those after it: see docs/architecture.md.
mod api;

mod algorithms;

mod execute;

mod equi;

mod plan;

mod backend;

mod options;

mod index;

mod space;

mod data;

mod runtime;

#[cfg(test)]
mod tests;

pub use algorithms::{
    Aggregates, Cell, ClusterSelection, Clusters, Entries, Forecast, Forecasts, Histogram, Keep, Memberships,
    Verdicts,
};
pub use api::{
    Count, Dbscan, Dedup, Devices, EquiJoin, Estimate, Graph, Hdbscan, Index, KnnJoin, Match, NeighborList,
    Neighbors, Pairs, RangeHistogram, RangeJoin, RowCounts, SpanningTree, devices,
};
pub use data::{Batch, Column, Coordinate, How, Points, TimeUnit};
pub use equi::{Aggregate, Grouping, Groups, KeyPairs, KeyTable, Measured};
pub use execute::{Eps, Width};
pub use options::{Device, Options};
pub use runtime::{Error, Flaw, Monitor, Result, Side, Stats};
pub use space::{Metric, Times, Unit};
/// This serves the Python package. It is no part of the public interface, and may change with any version.
#[doc(hidden)]
pub use {algorithms::linkage, api::add_compiler_directory};
/// This serves the command and the Python package. It is no part of the public interface, and may change with any version.
#[doc(hidden)]
pub use {execute::Conditions, space::Clock};

/// One part of a join that is spread over several processes.
///
/// This serves the command and the Python package. It is no part of the public interface, and may change with any version.
#[doc(hidden)]
pub mod parts {
    pub use crate::data::{Query, Shard};
    pub use crate::equi::{Share, shards_of};
    pub use crate::execute::{Boxes, Numbers, Part, PartJob, PartRows};
}

/// Inputs that lie on a card, and results that stay there.
///
/// This serves the Python package's tensors. It is no part of the public interface, and may change with any version.
#[doc(hidden)]
pub mod resident {
    pub use crate::api::{
        CardArray, CardClusters, CardEntries, CardKeys, CardLists, CardMatrix, CardPoints, Number, download,
        wait_for,
    };
}

// Runs the README's example. Cargo gives its path, which differs in the packaged crate.
#[cfg(doctest)]
#[doc = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", env!("CARGO_PKG_README")))]
struct Readme;
