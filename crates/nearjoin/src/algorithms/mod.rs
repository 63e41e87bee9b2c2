//! What is built on joins: DBSCAN, spanning trees, HDBSCAN, deduplication, matching, neighbour lists,
//! aggregates, histograms and estimates.

mod aggregate;
mod dbscan;
mod dedup;
mod estimate;
mod hdbscan;
mod histogram;
mod matching;
mod neighbor_list;
mod spanning_tree;

pub use aggregate::{Aggregates, aggregate};
pub use dbscan::{Clusters, dbscan};
pub use dedup::{Verdicts, dedup};
pub use estimate::{Forecast, Forecasts, estimate};
pub use hdbscan::{ClusterSelection, Memberships, Selecting, hdbscan};
pub use histogram::{Histogram, histogram};
pub use matching::{Keep, stream_matches};
pub use neighbor_list::{Asked, Cell, Entries, Structures, image_query, neighbor_list, too_far};
pub use spanning_tree::{Tree, linkage, with_tree};
