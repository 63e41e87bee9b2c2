//! The `direct` kernel: subtract coordinates and add them up, a tile of left rows against a tile of right rows.
//!
//! The right tile fills the lanes, and the sums of several left rows stay in registers. Sums only grow, so under
//! SHORTC a group of rows is dropped as soon as all its sums are out of reach.

use std::ops::Range;

use super::layout::Layout;
use super::sink::{Sink, TilePair};
use crate::runtime::{Kernel, Lanes, Line, TILE};
use crate::space::Norm;

/// Columns between two looks at the sums under SHORTC.
const SHORTC_COLUMNS: usize = 8;

/// One block of left positions against ranges of right positions.
pub struct Direct<'a, S> {
    /// At most a tile.
    pub block: Range<usize>,
    pub tile: &'a [Line],
    pub right: &'a Layout,
    pub ranges: &'a [Range<usize>],
    pub norm: Norm,
    pub shortc: bool,
    pub sink: &'a mut S,
}

impl<S: Sink> Kernel for Direct<'_, S> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        // Each call is inlined with its norm as a constant.
        match self.norm {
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

/// The length of each row of a tile.
pub fn lengths(norm: Norm, tile: &[Line]) -> [f32; TILE] {
    let mut totals = [0.0f32; TILE];
    for line in tile {
        let pairs = totals.iter_mut().zip(line.0);
        match norm {
            Norm::Squares => pairs.for_each(|(total, value)| *total += value * value),
            Norm::Sum => pairs.for_each(|(total, value)| *total += value.abs()),
            Norm::Largest => pairs.for_each(|(total, value)| *total = total.max(value.abs())),
        }
    }
    if norm == Norm::Squares { totals.map(f32::sqrt) } else { totals }
}

impl<S: Sink> Direct<'_, S> {
    #[inline(always)]
    fn scan<L: Lanes, const GROUP: usize>(self, lanes: L, norm: Norm) {
        let stride = if self.shortc { SHORTC_COLUMNS } else { self.tile.len() };
        let groups = self.block.len().div_ceil(GROUP).min(TILE / GROUP);
        let mut sums = [lanes.splat(0.0); TILE];
        let adding = Adding { norm, periods: &self.right.periods, stride };
        for range in self.ranges {
            for tile in range.start / TILE..range.end.div_ceil(TILE) {
                let (right, maybe) = (self.right.tile(tile), lanes.splat(self.sink.largest_sum(tile)));
                let mut nearest = lanes.splat(f32::INFINITY);
                for group in 0..groups {
                    let (found, least) =
                        group_sums::<L, GROUP>(lanes, adding, self.tile, group, right, maybe);
                    sums[group * GROUP..][..GROUP].copy_from_slice(&found);
                    nearest = lanes.min(nearest, least);
                }
                let pair = TilePair::new(self.block.clone(), range, tile);
                if lanes.at_most(nearest, maybe) & pair.inside != 0 {
                    self.sink.take_sums(lanes, pair, &sums);
                }
            }
        }
    }
}

/// How differences add up.
#[derive(Clone, Copy)]
struct Adding<'a> {
    norm: Norm,
    periods: &'a [f32],
    /// The columns between two looks at the sums.
    stride: usize,
}

/// The sums for one group of left rows, and each right lane's least. If none is in reach, they may be partial.
#[inline(always)]
fn group_sums<L: Lanes, const GROUP: usize>(
    lanes: L,
    Adding { norm, periods, stride }: Adding<'_>,
    left: &[Line],
    group: usize,
    right: &[Line],
    maybe: L::Floats,
) -> ([L::Floats; GROUP], L::Floats) {
    let mut sums = [lanes.splat(0.0); GROUP];
    let mut done = 0;
    loop {
        // A last few columns cost less than another look.
        let end = if left.len() - done < stride + stride / 2 { left.len() } else { done + stride };
        let columns =
            left[done..end].iter().map(|xs| &xs.0.as_chunks::<GROUP>().0[group]).zip(&right[done..end]);
        if periods.is_empty() {
            for (xs, ys) in columns {
                let ys = lanes.load(ys);
                for (sum, &x) in sums.iter_mut().zip(xs) {
                    *sum = add_difference(lanes, norm, *sum, lanes.sub(ys, lanes.splat(x)));
                }
            }
        } else {
            for ((xs, ys), &period) in columns.zip(&periods[done..]) {
                let (ys, period) = (lanes.load(ys), lanes.splat(period));
                for (sum, &x) in sums.iter_mut().zip(xs) {
                    let difference = lanes.abs(lanes.sub(ys, lanes.splat(x)));
                    *sum = add_difference(
                        lanes,
                        norm,
                        *sum,
                        lanes.min(difference, lanes.sub(period, difference)),
                    );
                }
            }
        }
        let mut nearest = sums[0];
        for &sum in &sums[1..] {
            nearest = lanes.min(nearest, sum);
        }
        if end == left.len() || lanes.at_most(nearest, maybe) == 0 {
            return (sums, nearest);
        }
        done = end;
    }
}
