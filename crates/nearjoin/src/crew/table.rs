//! Lists of nearest rows that are merged from several small joins, in the place where they are wanted.

use std::mem::MaybeUninit;

use rayon::prelude::*;

use crate::Result;
use crate::context::Context;
use crate::host::Scattered;
use crate::monitor::Progress;
use crate::prepare::{Own, Problem, Rows, Wanted};
use crate::schedule::{Lists, Slice, Target, Task};
use crate::sink::Columns;

/// The lists of a span of rows. Once it has been cleared, a list is sorted and padded at all times.
pub struct Table<'t> {
    first_row: u32,
    wanted: Wanted,
    absent: u32,
    right: Scattered<'t, u32>,
    distances: Scattered<'t, f64>,
}

impl<'t> Table<'t> {
    /// The slice of a task whose search waits until `lists` has somewhere to put them.
    pub fn deferred<'l>(problem: &Problem<'_>, task: &Task, lists: Box<dyn Lists + 'l>) -> Slice<'l> {
        let span = task.rows.span();
        let pairs = span.len() as u64 * problem.wanted.map_or(0, |wanted| wanted.k as u64);
        Slice { span, pairs, records: 0, offsets: Vec::new(), lists: Some(lists) }
    }

    /// The task's own rows are still to be cleared.
    pub fn new(problem: &Problem<'_>, task: &Task, mut target: Target<'t>) -> Option<Self> {
        let (span, absent) = (task.rows.span(), problem.right.rows as u32);
        if task.rows.len() < span.len() {
            target.fill_missing(absent);
        }
        let (right, distances) = (Scattered::new(target.right), Scattered::new(target.distances?));
        Some(Self { first_row: span.start, wanted: problem.wanted?, absent, right, distances })
    }

    /// What to ask of so many right rows, among which a row may find itself.
    pub fn wanted_of(&self, rows: usize) -> Wanted {
        Wanted {
            k: (self.wanted.k + usize::from(self.wanted.own == Own::Dropped)).min(rows),
            own: Own::Unrelated,
        }
    }

    /// # Safety
    /// No other thread may use the same row meanwhile.
    #[allow(clippy::mut_from_ref)]
    unsafe fn list(&self, row: u32) -> (&mut [MaybeUninit<u32>], &mut [MaybeUninit<f64>]) {
        let (k, start) = (self.wanted.k, (row - self.first_row) as usize * self.wanted.k);
        // SAFETY: each row has a range of its own.
        unsafe { (self.right.part(start, k), self.distances.part(start, k)) }
    }

    /// # Safety
    /// No other thread may use the same row meanwhile.
    pub unsafe fn clear(&self, row: u32) {
        // SAFETY: by the caller's promise.
        let (right, distances) = unsafe { self.list(row) };
        right.fill(MaybeUninit::new(self.absent));
        distances.fill(MaybeUninit::new(f64::INFINITY));
        if self.wanted.own == Own::First {
            (right[0], distances[0]) = (MaybeUninit::new(row), MaybeUninit::new(0.0));
        }
    }

    /// # Safety
    /// The row must have been cleared, and no other thread may use it meanwhile.
    pub unsafe fn farthest(&self, row: u32) -> f64 {
        // SAFETY: by the caller's promise.
        unsafe { self.list(row).1[self.wanted.k - 1].assume_init() }
    }

    /// Merges in `offers`, which are sorted as a list is. `old` is scratch space.
    ///
    /// # Safety
    /// As for [`farthest`](Self::farthest).
    pub unsafe fn merge(
        &self,
        row: u32,
        offers: impl Iterator<Item = (f64, u32)>,
        old: &mut Vec<(f64, u32)>,
    ) {
        // SAFETY: by the caller's promise.
        let ((right, distances), given) = (unsafe { self.list(row) }, self.wanted.given());
        old.clear();
        // SAFETY: clearing filled the list.
        old.extend(
            distances
                .iter()
                .zip(&*right)
                .skip(given)
                .map(|(distance, other)| unsafe { (distance.assume_init(), other.assume_init()) }),
        );
        let (mut offers, mut kept) =
            (offers.filter(|offer| self.wanted.own == Own::Unrelated || offer.1 != row).peekable(), 0);
        for (slot, distance) in right.iter_mut().zip(distances).skip(given) {
            let next = offers.next_if(|offer| *offer < old[kept]).unwrap_or_else(|| {
                kept += 1;
                old[kept - 1]
            });
            (*distance, *slot) = (MaybeUninit::new(next.0), MaybeUninit::new(next.1));
        }
    }

    /// Merges in a slice of a small join, whose rows have these numbers in the input.
    ///
    /// # Safety
    /// As for [`farthest`](Self::farthest), for all its left rows.
    pub unsafe fn take(
        &self,
        slice: &Slice<'_>,
        [left, right]: [&Rows; 2],
        context: Context<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (mut found, first, k) =
            (Columns::new(false, true), slice.span.start as usize, slice.pairs as usize / slice.span.len());
        found.append_table(slice, 0, progress)?;
        let lists =
            found.right.par_chunks(k).zip(found.distances.as_deref().unwrap_or_default().par_chunks(k));
        let merge = |old: &mut Vec<_>, (place, (others, distances)): (usize, (&[u32], &[f64]))| {
            let offers =
                distances.iter().zip(others).take_while(|(_, other)| (**other as usize) < right.len());
            // SAFETY: by the caller's promise, and each place is another row.
            unsafe {
                self.merge(
                    left.get(first + place),
                    offers.map(|(&distance, &other)| (distance, right.get(other as usize))),
                    old,
                )
            };
        };
        context.stage("merge", || lists.enumerate().with_min_len(256).for_each_init(Vec::new, merge));
        Ok(())
    }
}
