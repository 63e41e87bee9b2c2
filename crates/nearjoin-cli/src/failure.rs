//! The ways a command ends early, and their exit statuses.

use std::io;
use std::path::Path;

pub const BAD_INPUT: u8 = 2;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why a command ended early.
pub enum Failure {
    /// The user can fix it in the arguments or the files.
    BadInput(String),
    /// The system or a device failed.
    Other(String),
    /// This signal arrived.
    Signal(u8),
    /// The reader of the output, such as `head`, has seen enough.
    ClosedPipe,
}

impl Failure {
    /// A failure to write to `output`.
    pub fn writing(output: &Path, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Other(format!("cannot write to {}: {error}", output.display())),
        }
    }

    pub fn message(&self) -> Option<&str> {
        match self {
            Self::BadInput(message) | Self::Other(message) => Some(message),
            Self::Signal(_) | Self::ClosedPipe => None,
        }
    }

    pub fn status(&self) -> u8 {
        match self {
            Self::ClosedPipe => 0,
            Self::Other(_) => 1,
            Self::BadInput(_) => BAD_INPUT,
            Self::Signal(signal) => 128 + signal,
        }
    }
}

impl From<nearjoin_io::Error> for Failure {
    fn from(error: nearjoin_io::Error) -> Self {
        match error {
            nearjoin_io::Error::Read { .. } => Self::Other(error.to_string()),
            _ => Self::BadInput(error.to_string()),
        }
    }
}

impl From<nearjoin::Error> for Failure {
    fn from(error: nearjoin::Error) -> Self {
        use nearjoin::Error::{InvalidArgument, InvalidValue, NoGpu, WidthMismatch};
        match error {
            InvalidArgument(_) | InvalidValue { .. } | WidthMismatch { .. } => {
                Self::BadInput(error.to_string())
            }
            NoGpu(_) => Self::BadInput(format!("{error}; --device cpu gives the same result")),
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<nearjoin_table::Error> for Failure {
    fn from(error: nearjoin_table::Error) -> Self {
        use nearjoin_table::Error::*;
        match error {
            Invalid(message) | Type(message) | Overflow(message) => Self::BadInput(message),
            File(error) => error.into(),
            Engine(error) => error.into(),
            Output { name, source } => Self::writing(&name, source),
            Arrow(_) => Self::Other(error.to_string()),
        }
    }
}

/// Stops a stream whose sink has failed, and keeps the cause.
pub fn keep_failure(outcome: Result<()>, failure: &mut Option<Failure>) -> std::io::Result<()> {
    *failure = outcome.err();
    failure.as_ref().map_or(Ok(()), |_| Err(std::io::ErrorKind::Other.into()))
}
