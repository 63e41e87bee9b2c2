//! The reference distance, which alone decides a match. `gpu/reference.cuh` is its twin on the card.

use std::mem::MaybeUninit;

use super::geometry::nearest_image;
use super::{Geometry, Rows, Stored, Table};
use crate::Metric;
use crate::metric::Norm;

#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub left: &'a Table<'a>,
    pub right: &'a Table<'a>,
    pub geometry: &'a Geometry,
}

impl Reference<'_> {
    pub fn distance(self, left: u32, right: u32) -> f64 {
        self.batch(left, [right])[0]
    }

    /// Fills `distances` with those from one left row to each of `rights`.
    pub fn distances(self, left: u32, rights: &[u32], distances: &mut [MaybeUninit<f64>]) {
        let ((batches, rest), (targets, rest_targets)) =
            (rights.as_chunks::<4>(), distances.as_chunks_mut::<4>());
        for (&batch, target) in batches.iter().zip(targets) {
            *target = self.batch(left, batch).map(MaybeUninit::new);
        }
        for (&right, target) in rest.iter().zip(rest_targets) {
            target.write(self.distance(left, right));
        }
    }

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

    #[cold]
    fn of_raw(self, left: u32, right: u32) -> f64 {
        let (left, right) =
            (&self.left.part(&Rows::Span(left..left + 1)), &self.right.part(&Rows::Span(right..right + 1)));
        Reference { left, right, geometry: self.geometry }.distance(0, 0)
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
        let (geometry, norm) = (self.geometry, self.geometry.norm());
        match geometry.metric {
            _ if geometry.is_periodic() => {
                totals(norm, x, ys, |x, y, (column, _)| nearest_image(x - y, geometry.periods[column]))
                    .map(|total| norm.distance(total))
            }
            Metric::Haversine => totals(Norm::Squares, x, ys, subtract).map(|square| geometry.arc(square)),
            Metric::Euclidean => totals(Norm::Squares, x, ys, subtract).map(f64::sqrt),
            Metric::Manhattan => totals(Norm::Sum, x, ys, subtract),
            Metric::Chebyshev => totals(Norm::Largest, x, ys, subtract),
            Metric::Cosine => {
                let (own, others) =
                    (self.left.lengths[left as usize], rights.map(|row| self.right.lengths[row as usize]));
                totals(Norm::Squares, x, ys, |x, y, (_, pair)| x / own - y / others[pair])
                    .map(|total| total / 2.0)
            }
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
