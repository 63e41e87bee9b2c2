//! What can go wrong with a table, in words that name the place, the cause and the remedy.

use std::io;
use std::path::PathBuf;

use arrow_schema::ArrowError;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A table that cannot be joined as asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A name or a value is wrong.
    #[error("{0}")]
    Invalid(String),
    /// A column holds the wrong kind of value.
    #[error("{0}")]
    Type(String),
    /// A total does not fit its type.
    #[error("{0}")]
    Overflow(String),
    /// An input cannot be read.
    #[error(transparent)]
    File(#[from] nearjoin_io::Error),
    /// The join itself failed.
    #[error(transparent)]
    Engine(#[from] nearjoin::Error),
    /// The caller's sink could not write the result.
    #[error("cannot write to {name}: {source}")]
    Output {
        /// What it writes to.
        name: PathBuf,
        /// What the operating system said.
        source: io::Error,
    },
    /// The rows of the result could not be taken.
    #[error("cannot put the result together: {0}")]
    Arrow(#[from] ArrowError),
}
