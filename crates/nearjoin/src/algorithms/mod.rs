//! What is built on joins: DBSCAN, deduplication, matching, aggregates, histograms and estimates.

mod aggregate;
mod dbscan;
mod dedup;
mod estimate;
mod histogram;
mod matching;

pub use aggregate::{Aggregates, aggregate};
pub use dbscan::{Clusters, dbscan};
pub use dedup::{Verdicts, dedup};
pub use estimate::{Forecast, Forecasts, estimate};
pub use histogram::{Histogram, histogram};
pub use matching::{Keep, stream_matches};
