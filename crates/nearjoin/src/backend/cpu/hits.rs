//! The sink of a range join: settles the unsure pairs, and counts or records the matches.

use std::ops::Range;

use super::layout::Layout;
use super::matrix::verdicts;
use super::recheck::Recheck;
use super::sink::{Sink, Square, TilePair};
use crate::backend::worker::{Output, Task};
use crate::data::Pairing;
use crate::runtime::{Lanes, Line, TILE, ones};
use crate::space::{Limits, Problem};

/// Records are filed by their left position, in buckets of this many positions.
pub const BUCKET: usize = 2048;

/// Some matches of one left row: those of the right positions `first + lane` for the lanes in `mask`.
#[derive(Clone, Copy, Default)]
pub struct Record(u64);

impl Record {
    pub fn mask(self) -> u32 {
        (self.0 as u16).into()
    }

    /// The left position, within its bucket.
    pub fn owner(self) -> usize {
        ((self.0 >> 16) as u16).into()
    }

    pub fn first(self) -> usize {
        (self.0 >> 32) as usize
    }
}

/// A mask of right lanes for each left lane.
pub type Masks = [u32; TILE];

/// One thread's matches.
pub struct Hits<'a> {
    problem: &'a Problem<'a>,
    task: &'a Task,
    left: &'a Layout,
    right: &'a Layout,
    /// The direct kernel's, for the current block.
    pub limits: Limits,
    pub buckets: Vec<Vec<Record>>,
    /// Only for [`Output::Total`].
    pub pairs: u64,
    pub records: u64,
    pub evaluated: u64,
    pub rechecked: u64,
}

impl<'a> Hits<'a> {
    pub fn new(problem: &'a Problem<'a>, task: &'a Task, left: &'a Layout, right: &'a Layout) -> Self {
        let buckets =
            vec![Vec::new(); if task.output == Output::Total { 0 } else { left.len.div_ceil(BUCKET) }];
        let limits = problem.bound.limits(0.0);
        Self { problem, task, left, right, limits, buckets, pairs: 0, records: 0, evaluated: 0, rechecked: 0 }
    }

    /// The first right position that a block needs.
    pub fn first_candidate(&self, block: &Range<usize>) -> usize {
        if self.task.mirrored { block.start + 1 } else { 0 }
    }

    /// `masks` has the pairs that are surely in, and `unsure` all that are not surely out.
    #[inline(always)]
    fn take<L: Lanes>(&mut self, lanes: L, pair: TilePair, mut masks: Masks, mut unsure: Masks) {
        let TilePair { block, right, inside } = pair;
        let left = block.start;
        let mut allowed: Masks =
            std::array::from_fn(|lane| if (lane as u32) < block.len() as u32 { inside } else { 0 });
        if self.task.mirrored && block.end > right {
            for position in left.max(right)..block.end {
                allowed[position - left] &= !1 << (position - right).min(TILE);
            }
        }
        for lane in 0..TILE {
            masks[lane] &= allowed[lane];
            unsure[lane] &= allowed[lane] & !masks[lane];
        }
        let (left_rows, right_rows) = (self.left.rows_from(left), self.right.rows_from(right));
        for lane in ones(lanes.above(&unsure, 0)) {
            self.rechecked += u64::from(unsure[lane].count_ones());
            masks[lane] |= lanes.enter(Recheck {
                problem: self.problem,
                row: left_rows[lane],
                others: right_rows,
                unsure: unsure[lane],
            });
        }
        if self.task.mirrored && self.task.output == Output::Total {
            self.pairs += 2 * count(&masks);
            return;
        }
        let (own, found) = (lanes.load_ints(left_rows), lanes.load_ints(&masks));
        let (mut later, mut earlier) = (lanes.splat_int(0), lanes.splat_int(0));
        let (forward, backward) = match (self.task.pairing, self.task.mirrored) {
            (Pairing::Later, _) => {
                for &row in right_rows.iter().rev() {
                    later = lanes.push_above(later, lanes.splat_int(row), own);
                }
                let forward = lanes.and(found, later);
                (forward, lanes.sub_ints(found, forward))
            }
            (Pairing::Others, false) => {
                for &row in right_rows.iter().rev() {
                    later = lanes.push_above(later, lanes.splat_int(row), own);
                    earlier = lanes.push_above(earlier, own, lanes.splat_int(row));
                }
                (lanes.and(found, lanes.add_ints(later, earlier)), found)
            }
            _ => (found, found),
        };
        self.offer(lanes, left, right, &lanes.store_ints(forward));
        if self.task.mirrored {
            self.offer(lanes, right, left, &lanes.store_ints(lanes.transpose(backward)));
        }
    }

    /// Files the matches of the positions from `owner`, which lie in one bucket, among those from `first`.
    #[inline(always)]
    fn offer<L: Lanes>(&mut self, lanes: L, owner: usize, first: usize, masks: &Masks) {
        let filled = lanes.above(masks, 0);
        self.records += u64::from(filled.count_ones());
        if self.task.output == Output::Total {
            self.pairs += count(masks);
            return;
        }
        // Which masks are empty is unpredictable, so write a whole tile of records and take the excess back.
        let mut packed = [0; TILE];
        lanes.compress(
            &std::array::from_fn(|lane| masks[lane] | ((owner % BUCKET + lane) as u32) << 16),
            filled,
            &mut packed,
        );
        let bucket = &mut self.buckets[owner / BUCKET];
        let len = bucket.len() + filled.count_ones() as usize;
        bucket.extend_from_slice(&packed.map(|packed| Record(u64::from(packed) | (first as u64) << 32)));
        bucket.truncate(len);
    }
}

impl Sink for Hits<'_> {
    const OWN_RADII: bool = false;

    #[inline(always)]
    fn largest_sum(&self, _: usize) -> f32 {
        self.limits.maybe
    }

    #[inline(always)]
    fn take_sums<L: Lanes>(&mut self, lanes: L, pair: TilePair, sums: &[L::Floats; TILE]) {
        // No sum is negative, so their bits compare as they do. Gathered by right lane, the verdicts never leave the vector.
        let maybe = lanes.splat_int(self.limits.maybe.to_bits());
        let sure = lanes.splat_int(self.limits.sure.to_bits());
        let (mut out, mut not_sure) = (lanes.splat_int(0), lanes.splat_int(0));
        for &sums in sums.iter().rev() {
            let sums = lanes.load_ints(&bytemuck::cast(lanes.store(sums)));
            (out, not_sure) = (lanes.push_above(out, sums, maybe), lanes.push_above(not_sure, sums, sure));
        }
        let (out, mut both) = (lanes.store_ints(out), lanes.store_ints(not_sure));
        for lane in 0..TILE {
            both[lane] = !(both[lane] | out[lane] << TILE);
        }
        let both = lanes.store_ints(lanes.transpose(lanes.load_ints(&both)));
        let (mut masks, mut unsure) = ([0; TILE], [0; TILE]);
        for lane in 0..TILE {
            (masks[lane], unsure[lane]) = (both[lane] & 0xffff, both[lane] >> TILE);
        }
        self.take(lanes, pair, masks, unsure);
    }

    #[inline(always)]
    fn take_products<L: Lanes>(&mut self, lanes: L, pair: TilePair, products: &Square, gaps: [&Line; 2]) {
        let (masks, unsure) = verdicts(lanes, products, gaps);
        self.take(lanes, pair, masks, unsure);
    }
}

#[inline(always)]
fn count(masks: &Masks) -> u64 {
    masks.iter().map(|mask| mask.count_ones()).sum::<u32>().into()
}
