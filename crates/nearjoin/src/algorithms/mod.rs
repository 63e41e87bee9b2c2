//! What is built on joins: DBSCAN, deduplication and estimates.

mod dbscan;
mod dedup;
mod estimate;

pub use dbscan::{Clusters, dbscan};
pub use dedup::{Verdicts, dedup};
pub use estimate::{Forecast, Forecasts, estimate};
