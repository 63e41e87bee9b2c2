//! The scan under a metric that has a [`Scoring`].
//!
//! A kernel tells how far apart rows are, and a sink has a limit on the reference distance of each row. This stands between them. For
//! each run of right rows, whose sizes are alike, it turns the limits into the kernel's, and skips the run if that leaves it out of
//! reach. What the kernel keeps becomes *keys*: the leading bits of the least that a reference distance can be.

use std::ops::Range;

use super::CpuWorker;
use super::bits::{Bits, forms};
use super::hits::Masks;
use super::layout::Layout;
use super::rounded::NEVER;
use super::sink::{MOST_TILES, ProductSink, Square, TilePair};
use super::sizes::RUN;
use crate::data::{float_key, key_float};
use crate::runtime::{Lanes, Line, TALLIED_WORDS, TILE, ones};
use crate::space::{Each, Problem, Product, Scoring};

/// It never falls as the distance rises.
#[inline(always)]
pub fn key(distance: f64) -> i32 {
    (float_key(distance) >> 32) as i32
}

/// The largest distance that has a key, or a smaller one.
#[inline(always)]
pub fn largest(key: i32) -> f64 {
    let [least, most] = [f64::NEG_INFINITY, f64::INFINITY].map(float_key);
    key_float((i64::from(key) << 32 | 0xffff_ffff).clamp(least, most))
}

pub trait KeySink {
    /// The largest key that each row of one of the block's tiles wants.
    fn left_limits(&self, place: usize) -> [i32; TILE];

    /// The same for a right tile, if its rows want the pairs too.
    fn right_limits(&self, _tile: usize) -> Option<[i32; TILE]> {
        None
    }

    /// Takes the keys of the pairs that were `kept`. All others are `i32::MAX`. In a range join, some are `sure` to match.
    fn take_keys(&mut self, pair: TilePair, keys: &Square, kept: Masks, sure: Masks);
}

/// Between the products of two layouts' positions and their reference distances.
#[derive(Clone, Copy)]
pub struct Scores<'a> {
    scoring: &'a dyn Scoring,
    /// That of directions. Bits are counted exactly.
    product: Option<&'a Product>,
    left: &'a Layout,
    right: &'a Layout,
}

impl<'a> Scores<'a> {
    pub fn new(worker: &'a CpuWorker<'a>, left: &'a Layout) -> Option<Self> {
        Some(Self {
            scoring: worker.problem.geometry.scoring()?,
            product: worker.method.product.as_ref(),
            left,
            right: &worker.right,
        })
    }

    /// The least and the most that the reference distance of two positions can be, given minus their product.
    #[inline]
    fn distances(&self, negated: f64, left: usize, right: usize) -> [f64; 2] {
        let apart = self.product.map_or([negated; 2], |product| {
            let gaps = [self.left.gap(left), self.right.gap(right)]
                .map(|gap| if gap < NEVER { gap.into() } else { f64::INFINITY });
            product.half_squares(negated, gaps[0] + gaps[1])
        });
        self.scoring.distances(apart, [self.left.sizes.at(left), self.right.sizes.at(right)])
    }

    /// A key that is no smaller than that of the reference distance of two positions, given the one that they got.
    #[inline]
    pub fn upper(&self, lower: i32, left: usize, right: usize) -> i32 {
        let Some(product) = self.product else { return lower };
        let apart =
            self.scoring.reach(largest(lower), self.left.sizes.at(left), [self.right.sizes.at(right); 2]);
        key(self.distances(product.h_of_half_square(apart), left, right)[1])
    }

    /// The kernel's `h` for rows that have some limits and sizes, and whether any reaches the `others`.
    #[inline(always)]
    fn h(&self, limits: [i32; TILE], sizes: &Each, others: [f64; 2]) -> ([u32; TILE], bool) {
        let reach = self.scoring.reaches(&limits.map(largest), sizes, others);
        let h = match self.product {
            Some(product) => reach.map(|apart| product.h_of_half_square(apart) as u32 + 1),
            None => reach.map(|apart| apart.min(f64::from(NEVER)) as u32),
        };
        (h, reach.iter().any(|&apart| apart >= 0.0))
    }
}

/// One block against one run of right positions at a time.
struct Scan<'a> {
    scores: Scores<'a>,
    problem: &'a Problem<'a>,
    block: Range<usize>,
    /// The least and the largest size in the block, and in the run.
    own: [f64; 2],
    others: [f64; 2],
    left_h: [[u32; TILE]; MOST_TILES],
    right_h: [Option<[u32; TILE]>; RUN / TILE],
    sink: &'a mut dyn KeySink,
}

impl CpuWorker<'_> {
    /// Joins a block, whose rows are in `tiles`, against ranges of right positions. Returns the number of pairs evaluated.
    pub(super) fn run_scored(
        &self,
        scores: Scores<'_>,
        block: Range<usize>,
        tiles: &[Line],
        ranges: &[Range<usize>],
        sink: &mut dyn KeySink,
    ) -> u64 {
        let (right, own, tune) = (&*self.right, scores.left.sizes.in_block(block.clone()), self.context.tune);
        let runs_of = |range: &Range<usize>| {
            let Range { start, end } = *range;
            (start / RUN..end.div_ceil(RUN)).map(move |run| start.max(run * RUN)..end.min((run + 1) * RUN))
        };
        let mut runs = Vec::from_iter(ranges.iter().flat_map(runs_of));
        // The likeliest go first, so that limits soon fall.
        let nearest = scores.scoring.nearest_size(own[1]);
        let first = runs.iter().take_while(|run| right.sizes.in_run(run.start)[0] > nearest).count();
        runs[..first].reverse();
        runs.rotate_left(first);
        let words = Vec::from_iter(tiles.iter().filter(|_| scores.product.is_none()).map(forms));
        let (left_h, right_h) = ([[0; TILE]; MOST_TILES], [None; RUN / TILE]);
        let (sink, mut evaluated) = (
            &mut Scan {
                scores,
                problem: &self.problem,
                block: block.clone(),
                own,
                others: own,
                left_h,
                right_h,
                sink,
            },
            0,
        );
        for range in runs {
            if !sink.aim(&range) {
                continue;
            }
            evaluated += (block.len() * range.len()) as u64;
            if !self.multiply(block.clone(), tiles, std::slice::from_ref(&range), sink) {
                let most = sink.left_h[0].into_iter().max().unwrap_or(0);
                let needed = ((1.5 * f64::from(most) + 8.0) / self.method.differing).ceil() as usize;
                let stride =
                    if tune.shortc && needed < self.problem.columns() * 3 / 4 { needed } else { usize::MAX };
                tune.simd.run(Bits {
                    block: block.clone(),
                    tiles: &words,
                    right,
                    range,
                    stride: stride.clamp(1, TALLIED_WORDS),
                    sink,
                });
            }
        }
        evaluated
    }
}

impl Scan<'_> {
    /// Works out `h` for a run, and returns whether it is in reach.
    fn aim(&mut self, run: &Range<usize>) -> bool {
        let sizes = &self.scores.right.sizes;
        self.others = sizes.in_run(run.start);
        let mut reaches =
            (0..self.block.len().div_ceil(TILE)).fold(false, |any, place| self.aim_left(place) | any);
        for tile in run.start / TILE..run.end.div_ceil(TILE) {
            let found = self
                .sink
                .right_limits(tile)
                .map(|limits| self.scores.h(limits, sizes.from(tile * TILE), self.own));
            reaches |= found.is_some_and(|found| found.1);
            self.right_h[tile % (RUN / TILE)] = found.map(|found| found.0);
        }
        reaches
    }

    fn aim_left(&mut self, place: usize) -> bool {
        let sizes = self.scores.left.sizes.from(self.block.start + place * TILE);
        let (h, reaches) = self.scores.h(self.sink.left_limits(place), sizes, self.others);
        self.left_h[place] = h;
        reaches
    }

    /// Makes keys of the products that were `kept`.
    #[inline(never)]
    fn take(&mut self, pair: TilePair, products: &Square, mut kept: Masks) {
        let (Scores { left, right, .. }, query) = (self.scores, self.problem.query);
        let (mut keys, mut sure, place) =
            ([[i32::MAX as u32; TILE]; TILE], [0; TILE], (pair.block.start - self.block.start) / TILE);
        for (lane, position) in pair.block.clone().enumerate() {
            for other in ones(std::mem::take(&mut kept[lane])) {
                let differing = |word: usize| {
                    left.tile(position / TILE)[word].0[position % TILE].to_bits()
                        ^ right.tile(pair.right / TILE)[word].0[other].to_bits()
                };
                if self.problem.hash_table.is_none_or(|table| table.has(differing)) {
                    let [least, most] = self.scores.distances(
                        -f64::from(products[lane][other] as i32),
                        position,
                        pair.right + other,
                    );
                    keys[lane][other] = key(least) as u32;
                    kept[lane] |= u32::from(least <= query.eps) << other;
                    sure[lane] |= u32::from(most <= query.eps) << other;
                }
            }
        }
        if kept != [0; TILE] {
            let limits = self.sink.left_limits(place);
            self.sink.take_keys(pair, &keys, kept, sure);
            if limits != self.sink.left_limits(place) {
                self.aim_left(place);
            }
        }
    }
}

impl ProductSink for Scan<'_> {
    const OWN_RADII: bool = true;

    #[inline(always)]
    fn left_h(&self, place: usize) -> [u32; TILE] {
        self.left_h[place]
    }

    #[inline(always)]
    fn right_h(&self, tile: usize) -> Option<[u32; TILE]> {
        self.right_h[tile % (RUN / TILE)]
    }

    /// A product that is out of reach may be only a bound, and so gets no key.
    #[inline(always)]
    fn take_products<L: Lanes>(&mut self, lanes: L, pair: TilePair, products: &Square, _: [&Line; 2]) {
        let left_h = &self.left_h[(pair.block.start - self.block.start) / TILE];
        let (right_h, mut kept) =
            (lanes.load_ints(&self.right_h(pair.right / TILE).unwrap_or([0; TILE])), [0; TILE]);
        for lane in 0..pair.block.len() {
            let h = lanes.max_ints(lanes.splat_int(left_h[lane]), right_h);
            kept[lane] =
                lanes.not_negative(lanes.add_ints(lanes.load_ints(&products[lane]), h)) & pair.inside;
        }
        self.take(pair, products, kept);
    }
}
