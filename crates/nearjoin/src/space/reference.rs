//! The reference distance, which alone decides a match. `reference.cuh` is its twin on the card.

use std::mem::MaybeUninit;

use super::geometry::{Geometry, nearest_image};
use super::norm::Norm;
use crate::data::{Stored, Table};
use crate::runtime::{TILE, host, ones};

#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub left: &'a Table<'a>,
    pub right: &'a Table<'a>,
    pub geometry: &'a Geometry,
}

impl Reference<'_> {
    pub fn distance(self, left: u32, right: u32) -> f64 {
        if let Some(scoring) = self.geometry.scoring() {
            let mut distance = [0.0];
            scoring.measure([self.left, self.right], left, &[right], &mut distance);
            return distance[0];
        }
        self.geometry.space.distance(self.batch(left, [right])[0])
    }

    /// Fills `distances` with those from one left row to each of `rights`.
    pub fn distances(self, left: u32, rights: &[u32], distances: &mut [MaybeUninit<f64>]) {
        let distances = &mut distances[..rights.len()];
        if let Some(scoring) = self.geometry.scoring() {
            distances.fill(MaybeUninit::new(0.0));
            // SAFETY: each was just written.
            return scoring
                .measure([self.left, self.right], left, rights, unsafe { host::filled(distances) });
        }
        let (batches, rest) = rights.as_chunks::<4>();
        let (targets, rest_targets) = distances.as_chunks_mut::<4>();
        for (&batch, target) in batches.iter().zip(targets) {
            *target = self.batch(left, batch).map(MaybeUninit::new);
        }
        for (&right, target) in rest.iter().zip(rest_targets) {
            target.write(self.batch(left, [right])[0]);
        }
        // SAFETY: each was just written.
        self.geometry.space.distances(unsafe { host::filled(distances) });
    }

    /// The distances to the right rows of the lanes in `mask`, and those rows, side by side.
    #[inline]
    pub fn of_lanes(self, left: u32, rights: &[u32; TILE], mask: u32) -> ([f64; TILE], [u32; TILE]) {
        let (mut distances, mut rows) = ([MaybeUninit::new(0.0); TILE], [0; TILE]);
        rows.iter_mut().zip(ones(mask)).for_each(|(row, lane)| *row = rights[lane]);
        self.distances(left, &rows[..mask.count_ones() as usize], &mut distances);
        // SAFETY: all were initialised to begin with.
        (distances.map(|distance| unsafe { distance.assume_init() }), rows)
    }

    /// The totals under the norm.
    #[inline(always)]
    fn batch<const N: usize>(self, left: u32, rights: [u32; N]) -> [f64; N] {
        match (&self.left.values, &self.right.values) {
            (Stored::F32(a), Stored::F32(b)) => self.typed(a, b, left, rights),
            (Stored::F32(a), Stored::F64(b)) => self.typed(a, b, left, rights),
            (Stored::F64(a), Stored::F32(b)) => self.typed(a, b, left, rights),
            (Stored::F64(a), Stored::F64(b)) => self.typed(a, b, left, rights),
            _ => rights.map(|right| self.of_raw(left, right)),
        }
    }

    #[inline(never)]
    fn of_raw(self, left: u32, right: u32) -> f64 {
        let difference = |column| {
            nearest_image(
                self.left.value(left, column) - self.right.value(right, column),
                self.geometry.period(column),
            )
        };
        (0..self.left.columns).fold(0.0, |total, column| self.geometry.norm.add(total, difference(column)))
    }

    #[inline(always)]
    fn typed<A: Copy + Into<f64>, B: Copy + Into<f64>, const N: usize>(
        self,
        a: &[A],
        b: &[B],
        left: u32,
        rights: [u32; N],
    ) -> [f64; N] {
        let columns = self.left.columns;
        let x = &a[left as usize * columns..][..columns];
        let ys = rights.map(|right| &b[right as usize * columns..][..columns]);
        let subtract = |x, y, _| x - y;
        let divided = || {
            let own = self.left.lengths[left as usize];
            let others = rights.map(|row| self.right.lengths[row as usize]);
            move |x, y, (_, pair): (usize, usize)| x / own - y / others[pair]
        };
        let Geometry { norm, is_normalized, periods, .. } = self.geometry;
        // The usual cases each get a loop of their own.
        match (*norm, is_normalized) {
            (norm, _) if !periods.is_empty() => {
                totals(norm, x, ys, |x, y, (column, _)| nearest_image(x - y, periods[column]))
            }
            (Norm::Squares, false) => totals(Norm::Squares, x, ys, subtract),
            (Norm::Sum, false) => totals(Norm::Sum, x, ys, subtract),
            (Norm::Largest, false) => totals(Norm::Largest, x, ys, subtract),
            (Norm::Squares, true) => totals(Norm::Squares, x, ys, divided()),
            (norm, true) => totals(norm, x, ys, divided()),
        }
    }
}

/// Each total must run in column order, so several pairs go side by side to hide the latency of the additions.
#[inline(always)]
fn totals<A: Copy + Into<f64>, B: Copy + Into<f64>, const N: usize>(
    norm: Norm,
    x: &[A],
    ys: [&[B]; N],
    difference: impl Fn(f64, f64, (usize, usize)) -> f64,
) -> [f64; N] {
    let mut totals = [0.0; N];
    for (column, &x) in x.iter().enumerate() {
        for (pair, total) in totals.iter_mut().enumerate() {
            *total = norm.add(*total, difference(x.into(), ys[pair][column].into(), (column, pair)));
        }
    }
    totals
}
