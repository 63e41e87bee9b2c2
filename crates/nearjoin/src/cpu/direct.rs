//! The `direct` kernel: subtract coordinates and add them up, a tile of left rows against a tile of right rows.
//!
//! The right tile fills the lanes, and the sums of several left rows stay in registers. Sums only grow, so under
//! SHORTC a group of rows is dropped as soon as all its sums are out of reach.

use std::ops::Range;

use super::hits::{Hits, inside};
use super::layout::Layout;
use super::simd::{Kernel, Lanes, Line, TILE};
use crate::metric::Norm;
use crate::prepare::{Bound, Limits};

/// Columns between two looks at the sums under SHORTC.
const SHORTC_COLUMNS: usize = 8;

/// One block of left positions against ranges of right positions.
pub struct Direct<'a, 'h> {
    /// At most a tile.
    pub block: Range<usize>,
    pub tile: &'a [Line],
    pub right: &'a Layout,
    pub ranges: &'a [Range<usize>],
    pub bound: &'a Bound,
    pub shortc: bool,
    pub hits: &'a mut Hits<'h>,
}

impl Kernel for Direct<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        // Each call is inlined with its norm as a constant.
        match self.bound.norm() {
            Norm::Squares if L::ROOMY => self.scan::<L, 8>(lanes, Norm::Squares),
            Norm::Squares => self.scan::<L, 4>(lanes, Norm::Squares),
            Norm::Sum => self.scan::<L, 4>(lanes, Norm::Sum),
            Norm::Largest => self.scan::<L, 4>(lanes, Norm::Largest),
        }
    }
}

/// [`Norm::add`] in every lane.
#[inline(always)]
pub fn add_difference<L: Lanes>(lanes: L, norm: Norm, totals: L::Floats, difference: L::Floats) -> L::Floats {
    match norm {
        Norm::Squares => lanes.mul_add(difference, difference, totals),
        Norm::Sum => lanes.add(totals, lanes.abs(difference)),
        Norm::Largest => lanes.max(totals, lanes.abs(difference)),
    }
}

impl Direct<'_, '_> {
    #[inline(always)]
    fn limits<L: Lanes>(&self, lanes: L, norm: Norm) -> Limits {
        let mut totals = lanes.splat(0.0);
        for line in self.tile {
            totals = add_difference(lanes, norm, totals, lanes.load(line));
        }
        self.bound.limits(norm.distance(lanes.store(totals).0.into_iter().fold(0.0, f32::max).into()))
    }

    #[inline(always)]
    fn scan<L: Lanes, const GROUP: usize>(self, lanes: L, norm: Norm) {
        let limits = self.limits(lanes, norm);
        let (maybe, sure) = (lanes.splat(limits.maybe), lanes.splat(limits.sure));
        let stride = if self.shortc { SHORTC_COLUMNS } else { self.tile.len() };
        let groups = self.block.len().div_ceil(GROUP).min(TILE / GROUP);
        let mut sums = [lanes.splat(0.0); TILE];
        for range in self.ranges {
            for tile in range.start / TILE..range.end.div_ceil(TILE) {
                let right = self.right.tile(tile);
                let mut near = 0;
                for group in 0..groups {
                    let (found, reached) =
                        group_sums::<L, GROUP>(lanes, norm, self.tile, group, right, stride, maybe);
                    sums[group * GROUP..][..GROUP].copy_from_slice(&found);
                    near |= reached;
                }
                let inside = inside(range, tile);
                if near & inside == 0 {
                    continue;
                }
                let (mut masks, mut unsure) = ([0; TILE], [0; TILE]);
                for lane in 0..TILE {
                    masks[lane] = lanes.at_most(sums[lane], sure);
                    unsure[lane] = lanes.at_most(sums[lane], maybe);
                }
                self.hits.take(lanes, &self.block, tile * TILE, inside, masks, unsure);
            }
        }
    }
}

/// The sums for one group of left rows, and the right lanes that are in reach of any. If none is, the sums may
/// be partial.
#[inline(always)]
fn group_sums<L: Lanes, const GROUP: usize>(
    lanes: L,
    norm: Norm,
    left: &[Line],
    group: usize,
    right: &[Line],
    stride: usize,
    maybe: L::Floats,
) -> ([L::Floats; GROUP], u32) {
    let mut sums = [lanes.splat(0.0); GROUP];
    let mut done = 0;
    loop {
        // A last few columns cost less than another look.
        let end = if left.len() - done < stride + stride / 2 { left.len() } else { done + stride };
        for (xs, ys) in left[done..end].iter().zip(&right[done..end]) {
            let ys = lanes.load(ys);
            for (sum, &x) in sums.iter_mut().zip(&xs.0.as_chunks::<GROUP>().0[group]) {
                *sum = add_difference(lanes, norm, *sum, lanes.sub(ys, lanes.splat(x)));
            }
        }
        let mut nearest = sums[0];
        for &sum in &sums[1..] {
            nearest = lanes.min(nearest, sum);
        }
        let reached = lanes.at_most(nearest, maybe);
        if end == left.len() || reached == 0 {
            return (sums, reached);
        }
        done = end;
    }
}
