//! The bins of a histogram of distances, and what falls in them.

use super::reference::Reference;
use crate::data::{Number, Sum};
use crate::runtime::TILE;

/// Bin `b` has the pairs with `edges[b] < distance <= edges[b + 1]`.
pub struct Bins<'a> {
    /// They ascend, and no pair that is offered lies beyond the last.
    pub edges: &'a [f64],
    /// Those of the left rows and of the right rows.
    pub weights: Option<[&'a [f64]; 2]>,
}

/// Each has a *slot* for the pairs before the first bin, and then one for each bin.
pub struct BinTotals {
    pub counts: Vec<u64>,
    /// Empty without weights.
    pub sums: Vec<Sum>,
}

impl Bins<'_> {
    /// What one set of totals takes. Weights of like sizes give a sum a few digits.
    pub fn bytes(&self) -> u64 {
        self.edges.len() as u64 * if self.weights.is_some() { 192 } else { 8 }
    }

    pub fn empty(&self) -> BinTotals {
        let slots = self.edges.len();
        BinTotals { counts: vec![0; slots], sums: vec![Sum::default(); self.weights.map_or(0, |_| slots)] }
    }

    #[inline(always)]
    pub fn slot(&self, distance: f64) -> usize {
        self.edges.partition_point(|&edge| edge < distance)
    }

    #[inline(always)]
    pub fn add(&self, slot: usize, [left, right]: [u32; 2], totals: &mut BinTotals) {
        totals.counts[slot] += 1;
        if let Some([own, others]) = self.weights {
            totals.sums[slot].add(Number::Float(own[left as usize] * others[right as usize]));
        }
    }

    /// Adds the pairs of one left row with the right rows of the lanes in `mask`.
    pub fn measure(
        &self,
        reference: Reference<'_>,
        left: u32,
        rights: &[u32; TILE],
        mask: u32,
        totals: &mut BinTotals,
    ) {
        let (distances, rows) = reference.of_lanes(left, rights, mask);
        for (distance, right) in distances.into_iter().zip(rows).take(mask.count_ones() as usize) {
            self.add(self.slot(distance), [left, right], totals);
        }
    }
}

impl BinTotals {
    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        self.counts.iter_mut().zip(other.counts).for_each(|(own, other)| *own += other);
        self.sums.iter_mut().zip(&other.sums).for_each(|(own, other)| own.merge(other, 1));
        self
    }
}
