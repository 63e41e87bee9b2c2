//! The public builders and their results. They say what is asked, and leave how it runs to the layers below.

mod conditions;
mod cuda;
mod dbscan;
mod dedup;
mod equi;
mod estimate;
mod hierarchy;
mod histogram;
mod index;
mod knn;
mod matching;
mod neighbor_list;
mod range;

pub use cuda::{
    CardArray, CardClusters, CardEntries, CardKeys, CardLists, CardMatrix, CardPoints, Devices, Number,
    add_compiler_directory, devices, download, wait_for,
};
pub use dbscan::Dbscan;
pub use dedup::Dedup;
pub use equi::EquiJoin;
pub use estimate::Estimate;
pub use hierarchy::{Hdbscan, SpanningTree};
pub use histogram::RangeHistogram;
pub use index::Index;
pub use knn::{KnnJoin, Neighbors};
pub use matching::Match;
pub use neighbor_list::NeighborList;
pub use range::{Count, Graph, Pairs, RangeJoin, RowCounts};
