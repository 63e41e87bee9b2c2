//! The reference distance, which alone decides a match. `gpu/reference.cuh` is its twin on the card.

use std::mem::MaybeUninit;

use super::{Stored, Table};

#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub left: &'a Table<'a>,
    pub right: &'a Table<'a>,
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
        let columns = self.left.columns;
        match (&self.left.values, &self.right.values) {
            (Stored::F32(a), Stored::F32(b)) => euclidean(a, b, columns, left, rights),
            (Stored::F32(a), Stored::F64(b)) => euclidean(a, b, columns, left, rights),
            (Stored::F64(a), Stored::F32(b)) => euclidean(a, b, columns, left, rights),
            (Stored::F64(a), Stored::F64(b)) => euclidean(a, b, columns, left, rights),
        }
    }
}

/// Each sum must run in column order, so several pairs go side by side to hide the latency of the additions.
#[inline(always)]
fn euclidean<A: Copy + Into<f64>, B: Copy + Into<f64>, const N: usize>(
    a: &[A],
    b: &[B],
    columns: usize,
    left: u32,
    rights: [u32; N],
) -> [f64; N] {
    let x = &a[left as usize * columns..][..columns];
    let ys = rights.map(|right| &b[right as usize * columns..][..columns]);
    let mut sums = [0.0; N];
    for (column, &x) in x.iter().enumerate() {
        for (sum, y) in sums.iter_mut().zip(ys) {
            let difference = x.into() - y[column].into();
            *sum += difference * difference;
        }
    }
    sums.map(f64::sqrt)
}
