//! Puts the matches of a range join in the bins of a histogram, so that none is stored.
//!
//! The direct kernel's sum mostly settles a pair's bin: its leading bits pick a *cell* of a table, which names the bin unless an
//! edge may lie in the cell. The reference distance settles the rest, and all pairs of the other kernels. Two tiles whose
//! least and greatest sums are in one bin are counted whole.

use super::hits::Masks;
use crate::runtime::{Lanes, TILE, ones};
use crate::space::{BinTotals, Bins, Limits, Problem};

/// A cell has the sums that are equal but for so many bits, and the table spans 16 factors of two.
const SHIFT: u32 = 13;
const CELLS: usize = 1 << 14;
const UNSURE: u16 = u16::MAX;

/// One thread's part of a histogram.
pub struct Binning<'a> {
    bins: &'a Bins<'a>,
    problem: &'a Problem<'a>,
    pub totals: BinTotals,
    /// The slot of each cell, for left rows of at most `length`. The first and the last cell reach beyond the others.
    table: Box<[u16; CELLS]>,
    length: f64,
    /// The leading bits of the first cell.
    first: u32,
}

impl<'a> Binning<'a> {
    pub fn new(bins: &'a Bins<'a>, problem: &'a Problem<'a>) -> Self {
        Self { bins, problem, totals: bins.empty(), table: Box::new([UNSURE; CELLS]), length: -1.0, first: 0 }
    }

    #[inline(always)]
    fn cell(&self, bits: u32) -> usize {
        ((bits >> SHIFT).saturating_sub(self.first) as usize).min(CELLS - 1)
    }

    /// Makes the table suit left rows of at most this length.
    pub fn aim(&mut self, length: f64) {
        if (self.length / 256.0..=self.length).contains(&length) || self.bins.edges.len() > CELLS / 16 {
            return;
        }
        self.length = 4.0 * length;
        let limits = |&edge: &f64| match edge < 0.0 {
            true => Limits { maybe: -1.0, sure: -1.0 },
            false => self.problem.within(edge).bound.limits(self.length),
        };
        let limits = Vec::from_iter(self.bins.edges.iter().map(limits));
        let largest = limits.iter().map(|own| own.maybe).filter(|sum| sum.is_finite()).fold(0.0, f32::max);
        self.first = ((largest.to_bits() >> SHIFT) + 2).saturating_sub(CELLS as u32);
        self.table.fill(UNSURE);
        let mut start = 0;
        for (slot, Limits { maybe, sure }) in (0..).zip(limits) {
            let end = if sure > 0.0 { self.cell(sure.to_bits()) } else { 0 };
            self.table[start.min(end)..end].fill(slot);
            start = if maybe < 0.0 { 0 } else { self.cell(maybe.to_bits()) + 1 };
        }
    }

    /// Takes the matches between two tiles of rows, with the direct kernel's sums for each left lane if it found them.
    #[inline(always)]
    pub fn take<L: Lanes>(
        &mut self,
        lanes: L,
        [left, right]: [&[u32; TILE]; 2],
        masks: &Masks,
        sums: Option<&[L::Floats; TILE]>,
    ) {
        let (bins, reference) = (self.bins, self.problem.reference());
        let Some(sums) = sums else {
            for lane in ones(lanes.above(masks, 0)) {
                bins.measure(reference, left[lane], right, masks[lane], &mut self.totals);
            }
            return;
        };
        if bins.weights.is_none() && masks[0] == 0xffff {
            let ends = sums.iter().fold(
                [sums[0]; 2],
                #[inline(always)]
                |[low, high], &own| [lanes.min(low, own), lanes.max(high, own)],
            );
            let [lows, highs]: [[u32; TILE]; 2] =
                [bytemuck::cast(lanes.store(ends[0])), bytemuck::cast(lanes.store(ends[1]))];
            let slot = self.table[self.cell(lows.into_iter().fold(u32::MAX, u32::min))];
            if slot != UNSURE && slot == self.table[self.cell(highs.into_iter().fold(0, u32::max))] {
                self.totals.counts[slot as usize] +=
                    u64::from(masks.iter().map(|mask| mask.count_ones()).sum::<u32>());
                return;
            }
        }
        // Each pair's sum gives up its last bits for the pair's lanes.
        let (mut pairs, mut len) = ([0; TILE * (TILE + 1)], 0);
        for (own, &mask) in masks.iter().enumerate() {
            let bits: [u32; TILE] = bytemuck::cast(lanes.store(sums[own]));
            let named = std::array::from_fn(|lane| bits[lane] & !0xff | (own * TILE + lane) as u32);
            lanes.compress(&named, mask, &mut pairs[len..len + TILE].as_chunks_mut().0[0]);
            len += mask.count_ones() as usize;
        }
        for &pair in &pairs[..len] {
            let rows = [left[pair as usize / TILE % TILE], right[pair as usize % TILE]];
            let slot = match self.table[self.cell(pair)] {
                UNSURE => bins.slot(reference.distance(rows[0], rows[1])),
                slot => slot.into(),
            };
            bins.add(slot, rows, &mut self.totals);
        }
    }
}
