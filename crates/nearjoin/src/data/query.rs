//! What a join on distance asks for each left row.

use super::how::How;
use crate::runtime::{Error, Result};

/// Squares of smaller differences underflow in the reference distance itself.
pub const LEAST_RADIUS: f64 = 1e-150;

/// All right rows within a distance, or the nearest of those.
#[derive(Clone, Copy, Debug)]
pub struct Query {
    /// No pair further apart than this is wanted.
    pub(crate) eps: f64,
    /// The length of each list of nearest rows. `None` in a range join.
    pub(crate) k: Option<usize>,
    pub(crate) pairing: Pairing,
    /// Whether the matches only serve to connect rows, so that most of those in a dense region need not be found.
    pub(crate) connects: bool,
}

/// Which pairs count, by their row numbers. Only a self-join leaves any out. The values are shared with the GPU kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    All = 0,
    /// All but a row with itself.
    Others = 1,
    /// Those whose right row is the later one, so that each pair comes once.
    Later = 2,
    /// As `Others`, but a row heads its own list of nearest rows.
    SelfFirst = 3,
}

impl Pairing {
    /// Whether a search is to find this pair.
    #[inline]
    pub fn admits<R: Ord>(self, row: R, other: R) -> bool {
        self == Self::All || other > row || self != Self::Later && other < row
    }

    /// Moves the right rows that it admits to the head of a row's list, and returns their number.
    #[inline]
    pub fn retain(self, row: u32, list: &mut [u32]) -> usize {
        match self {
            Self::All => list.len(),
            Self::Later => (0..list.len()).fold(0, |len, entry| {
                list[len] = list[entry];
                len + usize::from(list[len] > row)
            }),
            _ => list.iter().position(|&other| other == row).map_or(list.len(), |own| {
                list.copy_within(own + 1.., own);
                list.len() - 1
            }),
        }
    }

    /// The share of all matches that count, on average.
    pub fn share(self) -> f64 {
        if self == Self::Later { 0.5 } else { 1.0 }
    }
}

impl Query {
    /// The query of a range join of some kind. `same` says that it is a self-join.
    pub fn within(eps: f64, same: bool, how: How) -> Self {
        let own = if how == How::Inner { Pairing::Later } else { Pairing::Others };
        Self { eps, k: None, pairing: if same { own } else { Pairing::All }, connects: false }
    }

    /// The query for the `k` nearest rows.
    pub fn nearest(k: usize, max_distance: f64, same: bool, include_self: bool) -> Result<Self> {
        let refuse = |reason: &str| Err(Error::InvalidArgument(reason.into()));
        let pairing = match (same, include_self) {
            _ if k == 0 => return refuse("k is 0; ask for 1 or more neighbours"),
            (true, true) => Pairing::SelfFirst,
            (true, false) => Pairing::Others,
            (false, false) => Pairing::All,
            (false, true) => {
                return refuse("include_self applies only to a self-join; drop it, or give one input");
            }
        };
        Ok(Self { eps: max_distance, k: Some(k), pairing, connects: false })
    }

    /// With each pair of a self-join in the lists of both its rows.
    pub(crate) fn both_ways(self) -> Self {
        if self.pairing == Pairing::Later { Self { pairing: Pairing::Others, ..self } } else { self }
    }

    pub(crate) fn of_two_sets(self) -> Self {
        Self { pairing: Pairing::All, ..self }
    }

    /// One match settles a row of a semi or anti join, however many it has.
    pub(crate) fn for_kind(self, how: How) -> Self {
        if how.has_right() { self } else { Self { k: Some(1), ..self } }
    }

    /// What to ask of some of the right rows, numbered afresh. Unless they are the `same` table as the left rows, a row may
    /// find itself among them, and the caller then applies the pairing.
    pub(crate) fn of_part(self, right_rows: usize, same: bool) -> Self {
        let more = usize::from(self.pairing == Pairing::Others);
        let own = if self.is_nearest() { Pairing::SelfFirst } else { self.pairing };
        let k = self.k.map(|k| k.saturating_add(more).min(right_rows.max(1)));
        Self { k, pairing: if same { own } else { Pairing::All }, ..self }
    }

    pub(crate) fn is_nearest(self) -> bool {
        self.k.is_some()
    }

    /// `k`, or 0 in a range join.
    pub(crate) fn length(self) -> usize {
        self.k.unwrap_or(0)
    }

    /// The places at the head of a list that need no search.
    pub(crate) fn given(self) -> usize {
        usize::from(self.pairing == Pairing::SelfFirst)
    }
}
