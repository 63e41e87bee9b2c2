//! Some left rows against one block of right rows.

use std::io;

use crate::join::{Request, Right};
use crate::outer::Outer;
use crate::{Batch, How, KnnJoin, RangeJoin, Result, Stats};

/// What each left row looks for.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Search {
    Range { eps: f64, distances: bool },
    Nearest { k: usize, max_distance: f64, include_self: bool },
}

impl Search {
    /// One match settles a row of a semi or anti join, however many it has.
    pub(super) fn under(self, how: How) -> Self {
        match self {
            _ if how.has_right() => self,
            Self::Range { eps, .. } => Self::Nearest { k: 1, max_distance: eps, include_self: false },
            Self::Nearest { max_distance, include_self, .. } => {
                Self::Nearest { k: 1, max_distance, include_self }
            }
        }
    }

    pub(super) fn has_distances(self) -> bool {
        !matches!(self, Self::Range { distances: false, .. })
    }
}

/// In a self-join: left row `i` is right row `first + i * step`, which may lie outside the block.
#[derive(Clone, Copy)]
pub struct Twins {
    pub first: i64,
    pub step: i64,
}

pub struct Meeting<'a> {
    /// It has two sides, and the kind of the whole join.
    pub request: Request<'a>,
    pub search: Search,
    pub twins: Option<Twins>,
}

/// Takes a left row, its right rows, and their distances if there are any.
pub type Visit<'v> = &'v mut dyn FnMut(u32, &[u32], &[f64]) -> io::Result<()>;

impl Meeting<'_> {
    /// Visits the left rows in order. Those without a match may be left out.
    pub fn run(&self, visit: Visit<'_>) -> Result<Stats> {
        self.request.check_how()?;
        let (inner, absent) = (self.request.how == How::Inner, self.request.right_shape()[0] as u32);
        let (mut rights, mut distances) = (Vec::new(), Vec::new());
        // The later rows of a sorted list need no copying.
        let later = inner && matches!(self.search, Search::Range { .. }) && !self.request.options.unordered;
        let mut sink = |batch: Batch<'_>| {
            let mut start = 0;
            while let Some(run) = first_run(&batch.left[start..]) {
                let entries = start..start + if batch.right[start] == absent { 0 } else { run.len() };
                start += run.len();
                let (found, measured) =
                    (&batch.right[entries.clone()], batch.distance.map_or(&[][..], |all| &all[entries]));
                let Some(twins) = self.twins else {
                    visit(run[0], found, measured)?;
                    continue;
                };
                let own = twins.first + i64::from(run[0]) * twins.step;
                if later {
                    let from = found.partition_point(|&row| i64::from(row) <= own);
                    visit(run[0], &found[from..], measured.get(from..).unwrap_or_default())?;
                    continue;
                }
                rights.clear();
                distances.clear();
                let (most, least) = match self.search {
                    Search::Range { .. } => (usize::MAX, if inner { own } else { 0 }),
                    Search::Nearest { k, include_self, .. } => {
                        if include_self && (0..absent.into()).contains(&own) {
                            rights.push(own as u32);
                            distances.push(0.0);
                        }
                        (k - rights.len(), 0)
                    }
                };
                let kept = found
                    .iter()
                    .enumerate()
                    .filter(|&(_, &row)| i64::from(row) >= least && i64::from(row) != own);
                for (at, &row) in kept.take(most) {
                    rights.push(row);
                    distances.extend(measured.get(at));
                }
                visit(run[0], &rights, &distances)?;
            }
            Ok(())
        };
        // A row with a null key finds nothing, and is still first in its own list. An invalid one is not.
        let sparse = !matches!(self.search, Search::Nearest { include_self: true, .. });
        let request =
            Request { how: if sparse { How::Inner } else { How::Left }, shard: None, ..self.request.clone() };
        debug_assert!(!matches!(request.right, Right::Same));
        match self.search {
            Search::Range { eps, distances } => RangeJoin { request, eps, distances }.stream(sink),
            Search::Nearest { k, max_distance, .. } => {
                let k = k.saturating_add(self.twins.is_some().into());
                let outer = Outer::of_valid_rows(&request, true, &mut sink);
                KnnJoin { request, k, max_distance, include_self: false }.pour(outer)
            }
        }
    }
}

/// The entries of the first of some ascending rows. Lists can be long, so this gallops.
fn first_run(rows: &[u32]) -> Option<&[u32]> {
    let first = rows.first()?;
    let beyond = (2..).map(|power| 1 << power).find(|&place| rows.get(place) != Some(first))?;
    Some(&rows[..rows[..beyond.min(rows.len())].partition_point(|row| row == first)])
}
