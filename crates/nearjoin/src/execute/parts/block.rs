//! Some left rows against one block of right rows.

use crate::data::{Pairing, Query};
use crate::execute::request::{Request, Visit};
use crate::runtime::{Result, Stats};

/// In a self-join: left row `i` is right row `first + i * step`, which may lie outside the block.
#[derive(Clone, Copy)]
pub struct OwnRows {
    pub first: i64,
    pub step: i64,
}

impl Request<'_> {
    /// Visits the left rows in order, with what the query of the whole join finds in this block. Rows without a match may be left
    /// out.
    pub fn visit_block(&self, query: Query, own_rows: OwnRows, visit: Visit<'_>) -> Result<Stats> {
        let (absent, mut rights, mut distances) = (self.absent(), Vec::new(), Vec::new());
        let mut filter = |row: u32, found: &[u32], measured: &[f64]| {
            let own = own_rows.first + i64::from(row) * own_rows.step;
            let is_admitted = |other: &u32| query.pairing.admits(own, i64::from(*other));
            // The later rows of a sorted list need no copying.
            if query.pairing == Pairing::All || query.pairing == Pairing::Later && !self.options.unordered {
                let from = found.partition_point(|other| !is_admitted(other));
                return visit(row, &found[from..], measured.get(from..).unwrap_or_default());
            }
            rights.clear();
            distances.clear();
            if query.pairing == Pairing::SelfFirst && (0..absent.into()).contains(&own) {
                rights.push(own as u32);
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
