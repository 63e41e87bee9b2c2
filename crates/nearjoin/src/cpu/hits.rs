//! Takes a kernel's verdicts tile by tile: settles the unsure pairs, and counts or records the matches.

use std::ops::Range;

use super::layout::Layout;
use super::simd::{Lanes, TILE, ones};
use crate::prepare::Problem;
use crate::schedule::{Goal, Keep, Task};

/// Records are filed by their left position, in buckets of this many positions.
pub const BUCKET: usize = 2048;

/// Some matches of one left row: those of the right positions `first + lane` for the lanes in `mask`.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub first: u32,
    pub mask: u16,
    /// The left position, within its bucket.
    pub owner: u16,
}

/// A mask of right lanes for each left lane.
pub type Masks = [u32; TILE];

/// One thread's matches.
pub struct Hits<'a> {
    problem: &'a Problem<'a>,
    task: &'a Task,
    left: &'a Layout,
    right: &'a Layout,
    pub buckets: Vec<Vec<Record>>,
    /// Only for [`Goal::Total`].
    pub pairs: u64,
    pub records: u64,
    pub evaluated: u64,
    pub rechecked: u64,
}

impl<'a> Hits<'a> {
    pub fn new(problem: &'a Problem<'a>, task: &'a Task, left: &'a Layout, right: &'a Layout) -> Self {
        let buckets = vec![Vec::new(); if task.goal == Goal::Total { 0 } else { left.len.div_ceil(BUCKET) }];
        Self { problem, task, left, right, buckets, pairs: 0, records: 0, evaluated: 0, rechecked: 0 }
    }

    /// Takes the verdicts on a block of at most a tile against the lanes `inside` of the tile at position `right`.
    /// `masks` has the pairs that are surely in, and `unsure` all that are not surely out.
    #[inline(always)]
    pub fn take<L: Lanes>(
        &mut self,
        lanes: L,
        block: &Range<usize>,
        right: usize,
        inside: u32,
        mut masks: Masks,
        mut unsure: Masks,
    ) {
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
            masks[lane] |= self.settle(left_rows[lane], right_rows, unsure[lane]);
        }
        let masks = &masks;
        let owners = lanes.above(masks, 0);
        if self.task.goal == Goal::Total && self.task.mirrored {
            self.pairs += 2 * u64::from(masks.iter().map(|mask| mask.count_ones()).sum::<u32>());
            return;
        }
        let mut reached = 0;
        for lane in ones(owners) {
            reached |= masks[lane];
            self.offer(left + lane, right, masks[lane] & self.kept(lanes, left_rows[lane], right_rows));
        }
        if self.task.mirrored {
            for lane in ones(reached) {
                let mask = lanes.having(masks, 1 << lane);
                self.offer(right + lane, left, mask & self.kept(lanes, right_rows[lane], left_rows));
            }
        }
    }

    /// The lanes of `unsure` that match by the reference distance.
    #[cold]
    fn settle(&mut self, row: u32, others: &[u32; TILE], unsure: u32) -> u32 {
        self.rechecked += u64::from(unsure.count_ones());
        let (reference, eps) = (self.problem.reference(), self.problem.eps);
        ones(unsure).map(|lane| u32::from(reference.distance(row, others[lane]) <= eps) << lane).sum()
    }

    #[inline(always)]
    fn kept<L: Lanes>(&self, lanes: L, row: u32, others: &[u32; TILE]) -> u32 {
        match self.task.keep {
            Keep::Later => lanes.above(others, row as i32),
            Keep::Others if !self.task.mirrored => {
                lanes.above(others, row as i32) | !lanes.above(others, row as i32 - 1)
            }
            _ => u32::MAX,
        }
    }

    #[inline(always)]
    fn offer(&mut self, position: usize, first: usize, mask: u32) {
        self.records += u64::from(mask != 0);
        if self.task.goal == Goal::Total {
            self.pairs += u64::from(mask.count_ones());
        } else {
            // Whether a mask is empty is unpredictable, so write it and take it back.
            let bucket = &mut self.buckets[position / BUCKET];
            bucket.push(Record { first: first as u32, mask: mask as u16, owner: (position % BUCKET) as u16 });
            bucket.truncate(bucket.len() - usize::from(mask == 0));
        }
    }
}
