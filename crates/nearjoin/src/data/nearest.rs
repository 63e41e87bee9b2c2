//! Lists of nearest rows, which many threads fill in the place where they are wanted.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::columns::Target;
use super::query::Query;
use super::rows::{Directory, Rows};
use crate::runtime::{Scattered, host, prefetch};

/// A right row at some distance. They order by distance, of either sign, and then by row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbour<R = u32> {
    key: i64,
    pub row: R,
}

impl<R> Neighbour<R> {
    #[inline(always)]
    pub fn new(distance: f64, row: R) -> Self {
        Self { key: float_key(distance), row }
    }

    #[inline(always)]
    pub fn distance(&self) -> f64 {
        key_float(self.key)
    }

    #[inline(always)]
    pub fn is_nearer(&self, other: &Self) -> bool {
        self.key < other.key
    }
}

/// An integer that orders as a float does. Both zeros have one.
#[inline(always)]
pub fn float_key(value: f64) -> i64 {
    mirrored((value + 0.0).to_bits() as i64)
}

#[inline(always)]
pub fn key_float(key: i64) -> f64 {
    f64::from_bits(mirrored(key) as u64)
}

/// Turns the order of the negative ones round.
#[inline(always)]
fn mirrored(bits: i64) -> i64 {
    bits ^ (bits >> 63 & i64::MAX)
}

/// Merges `offers` into one sorted list, which keeps its length. They are sorted too. `old` is scratch space.
pub fn merge_list<R: Copy + Ord>(
    rows: &mut [R],
    distances: &mut [f64],
    offers: impl Iterator<Item = Neighbour<R>>,
    old: &mut Vec<Neighbour<R>>,
) {
    old.clear();
    old.extend(distances.iter().zip(&*rows).map(|(&distance, &row)| Neighbour::new(distance, row)));
    let (mut offers, mut kept) = (offers.peekable(), 0);
    for (row, distance) in rows.iter_mut().zip(distances) {
        let next = offers.next_if(|offer| *offer < old[kept]).unwrap_or_else(|| {
            kept += 1;
            old[kept - 1]
        });
        (*row, *distance) = (next.row, next.distance());
    }
}

/// The lists of a span of rows. Once it has been written, a list is sorted and padded at all times.
pub struct NearestLists<'t> {
    pub query: Query,
    first_row: u32,
    /// The only rows that have a list, unless all of the span do.
    packed: Option<Directory<'t>>,
    absent: u32,
    right: Scattered<'t, u32>,
    distances: Scattered<'t, f64>,
}

impl<'t> NearestLists<'t> {
    /// `target` has a list for each row of the span of `rows`. Those of `rows` themselves are still to be written.
    pub fn new(query: Query, rows: &Rows, absent: u32, mut target: Target<'t>) -> Self {
        let span = rows.span();
        if rows.len() < span.len() {
            target.fill_missing(absent);
        }
        let distances = Scattered::new(target.distances.unwrap_or_default());
        Self {
            query,
            first_row: span.start,
            packed: None,
            absent,
            right: Scattered::new(target.right),
            distances,
        }
    }

    /// `target` has a list for each of `rows`, and for no other.
    pub fn packed(query: Query, rows: &'t Rows, absent: u32, target: Target<'t>) -> Self {
        let packed = if let Rows::List(rows) = rows { Some(Directory::new(rows)) } else { None };
        Self { packed, ..Self::new(query, &Rows::Span(rows.span()), absent, target) }
    }

    /// The neighbours in the list at some place.
    ///
    /// # Safety
    /// As for [`farthest`](Self::farthest).
    pub unsafe fn found(&self, place: usize) -> &[u32] {
        // SAFETY: by the caller's promise.
        let list = unsafe { host::filled(self.right.part(place * self.query.length(), self.query.length())) };
        &list[..list.partition_point(|&row| row != self.absent)]
    }

    #[inline(always)]
    fn places(&self, row: u32) -> Range<usize> {
        let place = self.packed.as_ref().map_or((row - self.first_row) as usize, |rows| rows.place(row));
        let start = place * self.query.length();
        start..start + self.query.length()
    }

    pub fn prefetch(&self, row: u32) {
        let places = self.places(row);
        prefetch(self.right.address(places.start));
        prefetch(self.distances.address(places.start));
        prefetch(self.distances.address(places.end - 1));
    }

    /// # Safety
    /// No other thread may use the same row meanwhile.
    #[allow(clippy::mut_from_ref)]
    #[inline(always)]
    unsafe fn list(&self, row: u32) -> (&mut [MaybeUninit<u32>], &mut [MaybeUninit<f64>]) {
        let places = self.places(row);
        // SAFETY: each row has a range of its own.
        unsafe {
            (self.right.part(places.start, places.len()), self.distances.part(places.start, places.len()))
        }
    }

    /// Makes a row's list of what a search has found for it, which may be nothing.
    ///
    /// # Safety
    /// No other thread may use the same row meanwhile.
    #[inline(always)]
    pub unsafe fn write(&self, row: u32, found: &[Neighbour]) {
        // SAFETY: by the caller's promise.
        let ((right, distances), given) = (unsafe { self.list(row) }, self.query.given());
        let own = std::iter::repeat_n(Neighbour::new(0.0, row), given);
        let missing = std::iter::repeat_n(
            Neighbour::new(f64::INFINITY, self.absent),
            right.len() - given - found.len(),
        );
        let mut slots = right.iter_mut().zip(distances);
        own.chain(found.iter().copied()).chain(missing).for_each(|entry| {
            if let Some((row, distance)) = slots.next() {
                (*row, *distance) = (MaybeUninit::new(entry.row), MaybeUninit::new(entry.distance()));
            }
        });
    }

    /// # Safety
    /// The row must have been written, and no other thread may use it meanwhile.
    pub unsafe fn farthest(&self, row: u32) -> f64 {
        // SAFETY: by the caller's promise.
        unsafe { self.list(row).1[self.query.length() - 1].assume_init() }
    }

    /// Merges in those of some sorted `offers` that the query admits. `old` is scratch space.
    ///
    /// # Safety
    /// As for [`farthest`](Self::farthest).
    pub unsafe fn merge(&self, row: u32, offers: impl Iterator<Item = Neighbour>, old: &mut Vec<Neighbour>) {
        let given = self.query.given();
        let offers = offers.filter(|offer| self.query.pairing.admits(row, offer.row));
        // SAFETY: by the caller's promise.
        unsafe {
            let (right, distances) = self.list(row);
            merge_list(host::filled(&mut right[given..]), host::filled(&mut distances[given..]), offers, old);
        }
    }
}
