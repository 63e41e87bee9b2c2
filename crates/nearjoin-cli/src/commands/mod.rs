//! The subcommands.

mod completions;
mod dbscan;
mod dedup;
mod devices;
mod equi;
mod estimate;
mod hdbscan;
mod histogram;
mod knn;
mod matching;
mod neighbors;
mod range;
mod spanning_tree;

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find every pair of rows within a distance
    #[command(after_help = range::EXAMPLES)]
    Range(Box<range::Range>),
    /// Find the k nearest neighbours of every row
    #[command(after_help = knn::EXAMPLES)]
    Knn(Box<knn::Knn>),
    /// Find one counterpart for each row: the nearest, mutually nearest or one to one
    #[command(after_help = matching::EXAMPLES)]
    Match(Box<matching::Match>),
    /// Count the pairs in bins of distance
    #[command(after_help = histogram::EXAMPLES)]
    Histogram(Box<histogram::Histogram>),
    /// List the neighbours of atoms in periodic cells, with shifts and vectors
    #[command(after_help = neighbors::EXAMPLES)]
    Neighbors(Box<neighbors::Neighbors>),
    /// Join two tables on equal keys
    #[command(after_help = equi::EXAMPLES)]
    Equi(Box<equi::Equi>),
    /// Find clusters with DBSCAN, or connected groups
    #[command(after_help = dbscan::EXAMPLES)]
    Dbscan(Box<dbscan::Dbscan>),
    /// Find clusters of any density with HDBSCAN
    #[command(after_help = hdbscan::EXAMPLES)]
    Hdbscan(Box<hdbscan::Hdbscan>),
    /// Find the minimum spanning tree
    #[command(after_help = spanning_tree::EXAMPLES)]
    SpanningTree(Box<spanning_tree::SpanningTree>),
    /// Drop rows that are near an earlier row, or near another set
    #[command(after_help = dedup::EXAMPLES)]
    Dedup(Box<dedup::Dedup>),
    /// Estimate the size of a range join at every eps, to choose one
    #[command(after_help = estimate::EXAMPLES)]
    Estimate(Box<estimate::Estimate>),
    /// Show the CPU and the GPUs that a join can use
    #[command(after_help = "Examples:\n  nearjoin devices")]
    Devices,
    /// Print a script that lets a shell complete commands and flags
    #[command(after_help = completions::EXAMPLES)]
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Range(range) => range.run(),
            Self::Knn(knn) => knn.run(),
            Self::Match(matching) => matching.run(),
            Self::Histogram(histogram) => histogram.run(),
            Self::Neighbors(neighbors) => neighbors.run(),
            Self::Equi(equi) => equi.run(),
            Self::Dbscan(dbscan) => dbscan.run(),
            Self::Hdbscan(hdbscan) => hdbscan.run(),
            Self::SpanningTree(tree) => tree.run(),
            Self::Dedup(dedup) => dedup.run(),
            Self::Estimate(estimate) => estimate.run(),
            Self::Devices => devices::run(),
            Self::Completions { shell } => completions::run(shell),
        }
    }
}
