//! What can go wrong, in words that name the cause and the remedy.

use std::fmt;

use super::text::rounded;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One of the two inputs. A self-join has only a left side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The first input.
    Left,
    /// The second input.
    Right,
}

/// Why a value cannot be a coordinate.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Flaw {
    /// NaN, which is also how a missing coordinate is stored.
    NotANumber,
    /// Infinity of either sign.
    Infinite,
    /// A magnitude above 1e150, whose square could overflow.
    TooLarge(f64),
    /// An integer that `f64` cannot hold exactly.
    InexactInteger(i128),
    /// A whole row whose length is 0 in `f64`, under the cosine metric. It is reported at column 0.
    ZeroVector,
    /// A latitude beyond 90 degrees, under the haversine metric.
    Latitude(f64),
}

/// A failed join.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is out of range.
    #[error("{0}")]
    InvalidArgument(String),
    /// A value cannot be joined. Rows and columns count from 0.
    #[error("{side} input, row {row}{}: {flaw}{}",
        if *flaw == Flaw::ZeroVector { String::new() } else { format!(", column {column}") },
         if flaw.can_skip() { "; remove the row or set skip_invalid" } else { "" })]
    #[non_exhaustive]
    InvalidValue {
        /// The input that holds the value.
        side: Side,
        /// Its row.
        row: usize,
        /// Its column.
        column: usize,
        /// What is wrong with it.
        flaw: Flaw,
    },
    /// The two inputs have different numbers of columns.
    #[error("the left input has {left} columns and the right input has {right}; give both the same columns")]
    #[non_exhaustive]
    WidthMismatch {
        /// Columns of the left input.
        left: usize,
        /// Columns of the right input.
        right: usize,
    },
    /// Two key columns hold values that cannot be compared.
    #[error(
        "key {key} has {left} on the left and {right} on the right, which cannot be compared; convert one side"
    )]
    #[non_exhaustive]
    KeyMismatch {
        /// Its place among the key columns, from 0.
        key: usize,
        /// `"numbers"`, `"text"` or `"times"`.
        left: &'static str,
        /// The same for the right side.
        right: &'static str,
    },
    /// A group's exact sum does not fit its type.
    #[error(
        "the sum of measure {measure} overflows 64 bits; scale the values down, or convert integers to floats"
    )]
    #[non_exhaustive]
    Overflow {
        /// Its place among the measures, from 0.
        measure: usize,
    },
    /// The whole result does not fit in memory.
    #[error(
        "the result, about {pairs} pairs in {}B, does not fit in the {}B of memory that it may use; stream it (the command \
         with `-o FILE`, for a range join `range_batches` in Python, or `stream` in Rust), ask for fewer pairs, or only count the pairs",
        rounded(*bytes as f64), rounded(*available as f64)
    )]
    #[non_exhaustive]
    ResultTooLarge {
        /// The estimated number of pairs.
        pairs: u64,
        /// Their size.
        bytes: u64,
        /// The memory that was free for it, within any limit that was set.
        available: u64,
    },
    /// What did not fit in memory could not be kept in a temporary file either.
    #[error(
        "the join does not fit in memory, and its temporary file in {} failed: {cause}; set TMPDIR to a folder with room, or \
         allow more memory",
        folder.display()
    )]
    #[non_exhaustive]
    Spill {
        /// The temporary folder.
        folder: std::path::PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A GPU was demanded and none is usable. The text says what is missing.
    #[error("no usable GPU: {0}")]
    NoGpu(String),
    /// A device, or the operating system, failed during the join.
    #[error("{0}")]
    Device(String),
    /// [`Monitor::cancel`](crate::Monitor::cancel) was called.
    #[error("the join was cancelled")]
    Cancelled,
    /// The caller's own sink returned this error.
    #[error(transparent)]
    Sink(std::io::Error),
}

impl Flaw {
    /// Whether [`Options::skip_invalid`](crate::Options::skip_invalid) leaves such a row out.
    /// A value that is merely beyond a limit is real data, and is never dropped.
    pub fn can_skip(self) -> bool {
        matches!(self, Self::NotANumber | Self::Infinite | Self::ZeroVector)
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Left => "left",
            Self::Right => "right",
        })
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotANumber => f.write_str("the value is NaN or missing"),
            Self::Infinite => f.write_str("the value is infinite"),
            Self::ZeroVector => {
                f.write_str("the row is a zero vector, which has no direction for cosine to compare")
            }
            Self::Latitude(value) => write!(
                f,
                "the latitude {value} is beyond 90 degrees; give the latitude first and the longitude second, both in degrees"
            ),
            Self::TooLarge(value) => {
                write!(
                    f,
                    "{value:e} is beyond the limit of 1e150; divide the data, and any distance that limits the join, by a common factor"
                )
            }
            Self::InexactInteger(value) => write!(
                f,
                "the integer {value} is beyond 2^53 and has no exact f64 form; subtract a common offset, \
                 or convert to floats to accept the rounding"
            ),
        }
    }
}
