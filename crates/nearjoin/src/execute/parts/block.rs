//! Some left rows against one block of right rows.

use crate::data::{Pairing, Query};
use crate::execute::request::{Request, Visit};
use crate::runtime::{Result, Stats};

/// The numbers that some rows have in the whole input. They ascend.
#[derive(Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Numbers {
    Steps { first: u64, step: u64 },
    Listed(Vec<u64>),
}

impl Numbers {
    /// Those of consecutive rows.
    pub fn starting_at(first: u64) -> Self {
        Self::Steps { first, step: 1 }
    }

    /// A place past the end of a list has the highest number.
    #[inline]
    pub(super) fn get(&self, place: usize) -> u64 {
        match self {
            Self::Steps { first, step } => first + place as u64 * step,
            Self::Listed(list) => list.get(place).copied().unwrap_or(u64::MAX),
        }
    }

    /// Where a number is among so many rows, if it is there.
    fn place(&self, number: u64, rows: u32) -> Option<u32> {
        let place = match self {
            Self::Steps { first, step } => number.checked_sub(*first)? / step,
            Self::Listed(list) => list.partition_point(|&other| other < number) as u64,
        };
        (place < rows.into() && self.get(place as usize) == number).then_some(place as u32)
    }
}

impl Request<'_> {
    /// Visits the left rows in order, with what the query of the whole join finds in this block. Rows without a match may be left
    /// out. A self-join needs the numbers of each side.
    pub fn visit_block(&self, query: Query, [left, right]: [&Numbers; 2], visit: Visit<'_>) -> Result<Stats> {
        let (absent, mut rights, mut distances) = (self.absent(), Vec::new(), Vec::new());
        let mut filter = |row: u32, found: &[u32], measured: &[f64]| {
            let own = left.get(row as usize);
            let is_admitted = |other: &u32| query.pairing.admits(own, right.get(*other as usize));
            // The later rows of a sorted list need no copying.
            if query.pairing == Pairing::All || query.pairing == Pairing::Later && !self.options.unordered {
                let from = found.partition_point(|other| !is_admitted(other));
                return visit(row, &found[from..], measured.get(from..).unwrap_or_default());
            }
            rights.clear();
            distances.clear();
            if query.pairing == Pairing::SelfFirst
                && let Some(itself) = right.place(own, absent)
            {
                rights.push(itself);
                distances.push(0.0);
            }
            let room = query.k.unwrap_or(usize::MAX) - rights.len();
            for (at, &other) in found.iter().enumerate().filter(|(_, other)| is_admitted(other)).take(room) {
                rights.push(other);
                distances.extend(measured.get(at));
            }
            visit(row, &rights, &distances)
        };
        match query.of_part(absent as usize, false) {
            own if own.is_nearest() => self.visit_nearest(own, &mut filter),
            own => self.batches(own, &mut |batch| {
                batch.lists().try_for_each(|(row, found, measured)| filter(row, found, measured))
            }),
        }
    }
}
