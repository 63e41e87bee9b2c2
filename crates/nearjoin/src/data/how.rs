//! The kinds of join.

use std::str::FromStr;

use crate::runtime::{Error, Result};

/// Which rows a join keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum How {
    /// The matching pairs.
    #[default]
    Inner,
    /// Those, and each left row that has no match.
    Left,
    /// The matching pairs, and each right row that has no match.
    Right,
    /// The matching pairs, and the rows of both sides that have no match.
    Full,
    /// Each left row that has a match, once.
    Semi,
    /// Each left row that has none.
    Anti,
}

impl How {
    /// Whether left rows without a match are kept.
    pub(crate) fn keeps_left(self) -> bool {
        matches!(self, Self::Left | Self::Full | Self::Anti)
    }

    pub(crate) fn keeps_right(self) -> bool {
        matches!(self, Self::Right | Self::Full)
    }

    /// Refuses one that some of the left rows cannot do by themselves.
    pub(crate) fn check_for_part(self) -> Result<()> {
        if !self.keeps_right() {
            return Ok(());
        }
        let refusal = "a distance join in shards or on a cluster can be inner, left, semi or anti; exchange the inputs to keep the right rows";
        Err(Error::InvalidArgument(refusal.into()))
    }

    pub(crate) fn has_right(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti)
    }

    /// The rows of the result for a left row with so many matches.
    pub(crate) fn lines(self, matches: usize) -> usize {
        match self {
            _ if matches == 0 => usize::from(self.keeps_left()),
            Self::Semi => 1,
            Self::Anti => 0,
            _ => matches,
        }
    }

    /// The same join with the sides exchanged. A semi or anti join then needs to know the unmatched build rows.
    pub(crate) fn swapped(self) -> Self {
        match self {
            Self::Left | Self::Semi | Self::Anti => Self::Right,
            Self::Right => Self::Left,
            other => other,
        }
    }
}

impl FromStr for How {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "inner" => Ok(Self::Inner),
            "left" => Ok(Self::Left),
            "right" => Ok(Self::Right),
            "full" => Ok(Self::Full),
            "semi" => Ok(Self::Semi),
            "anti" => Ok(Self::Anti),
            "outer" => Err(Error::InvalidArgument(
                "unknown join \"outer\"; use full, which keeps the rows of both sides".into(),
            )),
            _ => Err(Error::InvalidArgument(format!(
                "unknown join {name:?}; use inner, left, right, full, semi or anti"
            ))),
        }
    }
}
