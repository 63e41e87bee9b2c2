//! The subcommands.

mod devices;
mod equi;
mod knn;
mod range;

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find every pair of rows within a distance
    #[command(after_help = range::EXAMPLES)]
    Range(Box<range::Range>),
    /// Find the k nearest neighbours of every row
    #[command(after_help = knn::EXAMPLES)]
    Knn(Box<knn::Knn>),
    /// Join two tables on equal keys
    #[command(after_help = equi::EXAMPLES)]
    Equi(Box<equi::Equi>),
    /// Show the CPU and the GPUs that a join can use
    Devices,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Range(range) => range.run(),
            Self::Knn(knn) => knn.run(),
            Self::Equi(equi) => equi.run(),
            Self::Devices => devices::run(),
        }
    }
}
