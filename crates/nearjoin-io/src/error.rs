//! What can go wrong with a file, in words that name the cause and the remedy.

use std::io;
use std::path::{Path, PathBuf};

/// The result of opening or reading a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A file that cannot be read or created.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input cannot be opened.
    #[error("cannot open {path}: {source}")]
    Open {
        /// The input.
        path: PathBuf,
        /// What the operating system said.
        source: io::Error,
    },
    /// The system failed part of the way through an input.
    #[error("cannot read {path}: {source}")]
    Read {
        /// The input.
        path: PathBuf,
        /// What the operating system said.
        source: io::Error,
    },
    /// The file is damaged, or of a kind that is not supported.
    #[error("{path}: {message}")]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The place, the cause and the remedy.
        message: String,
    },
    /// Another choice of columns may help. The text ends so that a caller can add "with" and its option.
    #[error("{path}: {message}")]
    Columns {
        /// The input.
        path: PathBuf,
        /// The place, the cause and the remedy.
        message: String,
    },
    /// The caller asked to stop.
    #[error("the reading was cancelled")]
    Cancelled,
    /// An output cannot be created.
    #[error("cannot create {path}: {source}")]
    Create {
        /// The output.
        path: PathBuf,
        /// What the operating system said.
        source: io::Error,
    },
}

/// A reader's error, before the path is attached.
#[derive(Debug)]
pub(crate) enum Fault {
    Io(io::Error),
    Invalid(String),
    Columns(String),
}

impl Fault {
    pub fn at(self, path: &Path) -> Error {
        let path = path.to_owned();
        match self {
            Self::Io(source) => Error::Read { path, source },
            Self::Invalid(message) => Error::Invalid { path, message },
            Self::Columns(message) => Error::Columns { path, message },
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        // A decompressor can report damage only through `Read`, and marks it with this kind.
        match error.kind() {
            io::ErrorKind::InvalidData => Self::Invalid(error.to_string()),
            _ => Self::Io(error),
        }
    }
}

impl From<std::collections::TryReserveError> for Fault {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::Io(io::ErrorKind::OutOfMemory.into())
    }
}

/// Text from a file, made safe and short enough for a message.
pub fn excerpt(text: impl AsRef<[u8]>) -> String {
    const SHOWN: usize = 40;
    let text = String::from_utf8_lossy(text.as_ref());
    let start: String = text.chars().take(SHOWN).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

/// A number and its noun, such as "1 row" or "2 rows".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
