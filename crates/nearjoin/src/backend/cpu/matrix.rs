//! The `matrix` kernel: exact dot products of rounded rows, fused with the threshold. `rounded.rs` has the form of its tiles.
//!
//! *Looks* are SHORTC for radii that shrink. The columns still to come add at most half of each row's squared length in them.
//! If even that leaves a group of pairs out of reach, the kernel drops it.

use std::ops::Range;

use bytemuck::{cast_mut, cast_ref};

use super::layout::Layout;
use super::rounded::{NEVER, Shape};
use super::sink::{ProductSink, Square, TilePair};
use crate::runtime::{Kernel, Lanes, Line, TILE, ones};

/// A block of left positions against ranges of right positions.
pub struct Matrix<'a, S> {
    pub block: Range<usize>,
    /// The block's tiles.
    pub tiles: &'a [Line],
    pub right: &'a Layout,
    pub ranges: &'a [Range<usize>],
    pub shape: Shape,
    pub sink: &'a mut S,
}

impl<S: ProductSink> Kernel for Matrix<'_, S> {
    type Output = ();
    const DOTS: bool = true;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        // Narrow rows are quicker without the code for looks.
        match (S::OWN_RADII && self.shape.looks > 0, self.shape.has_bytes) {
            (true, true) => self.scan::<L, true, true>(lanes),
            (true, false) => self.scan::<L, true, false>(lanes),
            (false, true) => self.scan::<L, false, true>(lanes),
            (false, false) => self.scan::<L, false, false>(lanes),
        }
    }
}

impl<S: ProductSink> Matrix<'_, S> {
    #[inline(always)]
    fn scan<L: Lanes, const LOOKS: bool, const BYTES: bool>(mut self, lanes: L) {
        let shape = Shape { has_bytes: BYTES, ..if LOOKS { self.shape } else { self.shape.without_looks() } };
        // Lines are aligned, and a store across two cache lines would cost twice.
        let mut lines = [[Line([0.0; TILE]); TILE]; 2];
        let sums = cast_mut(&mut lines);
        for range in self.ranges {
            let (mut tile, end) = (range.start / TILE, range.end.div_ceil(TILE));
            // Against two right tiles, each left value that is loaded serves twice.
            while L::ROOMY && tile + 1 < end {
                self.join_tiles::<L, 8, 2>(lanes, shape, range, tile, sums);
                tile += 2;
            }
            for tile in tile..end {
                if L::ROOMY {
                    self.join_tiles::<L, 8, 1>(lanes, shape, range, tile, sums);
                } else {
                    self.join_tiles::<L, 4, 1>(lanes, shape, range, tile, sums);
                }
            }
        }
    }

    /// The whole block against `TILES` right tiles, which stay in the nearest cache meanwhile. Registers hold the sums
    /// of `GROUP` left rows at a time.
    #[inline(always)]
    fn join_tiles<L: Lanes, const GROUP: usize, const TILES: usize>(
        &mut self,
        lanes: L,
        shape: Shape,
        range: &Range<usize>,
        first: usize,
        sums: &mut [Square; 2],
    ) {
        let rights: [&[Line]; TILES] = std::array::from_fn(|tile| self.right.tile(first + tile));
        let width = rights[0].len();
        assert!(shape.words < width && width >= 3);
        let right_h: [_; TILES] = std::array::from_fn(|tile| self.sink.right_h(first + tile));
        for (place, left) in self.tiles.chunks_exact(width).enumerate() {
            if place < TILES {
                self.right.prefetch(first + TILES + place);
            }
            let left_h = self.sink.left_h(place);
            let mut signs = [lanes.splat_int(u32::MAX); TILES];
            let mut largest = [lanes.splat_int(i32::MIN as u32); TILES];
            for group in 0..TILE / GROUP {
                let found =
                    group_sums::<L, GROUP, TILES>(lanes, shape, left, group, rights, &left_h, &right_h);
                for tile in 0..TILES {
                    for row in 0..GROUP {
                        let mut value = found[row][tile];
                        sums[tile][group * GROUP + row] = lanes.store_ints(value);
                        if S::OWN_RADII {
                            largest[tile] = lanes.max_ints(largest[tile], value);
                            value = lanes.add_ints(value, lanes.splat_int(left_h[group * GROUP + row]));
                        }
                        signs[tile] = lanes.and(signs[tile], value);
                    }
                }
            }
            let mut reached = 0;
            for tile in 0..TILES {
                if let Some(h) = &right_h[tile] {
                    signs[tile] = lanes.and(signs[tile], lanes.add_ints(largest[tile], lanes.load_ints(h)));
                }
                reached |= u32::from(lanes.not_negative(signs[tile]) != 0) << tile;
            }
            for tile in ones(reached) {
                let start = self.block.start + place * TILE;
                let pair = TilePair::new(start..self.block.end.min(start + TILE), range, first + tile);
                self.sink.take_products(
                    lanes,
                    pair,
                    &sums[tile],
                    [&left[width - 1], &rights[tile][width - 1]],
                );
            }
        }
    }
}

/// The sums for one group of left rows. If none is in reach, they may be upper bounds that are not in reach either.
#[inline(always)]
fn group_sums<L: Lanes, const GROUP: usize, const TILES: usize>(
    lanes: L,
    shape: Shape,
    left: &[Line],
    group: usize,
    rights: [&[Line]; TILES],
    left_h: &[u32; TILE],
    right_h: &[Option<[u32; TILE]>; TILES],
) -> [[L::Ints; TILES]; GROUP] {
    let [form, right_form] = shape.forms(lanes);
    let terms = left.len() - 3;
    let mut sums = [[lanes.splat_int(0); TILES]; GROUP];
    for (sums, &term) in sums.iter_mut().zip(own::<GROUP>(&left[terms + form], group)) {
        for (sum, right) in sums.iter_mut().zip(rights) {
            *sum =
                lanes.add_ints(lanes.load_ints(cast_ref(&right[terms + right_form])), lanes.splat_int(term));
        }
    }
    for look in 0..shape.looks {
        add_products(
            lanes,
            shape,
            &mut sums,
            look * shape.step..(look + 1) * shape.step,
            left,
            group,
            rights,
        );
        let (line, mut signs) = (shape.words + 2 * look, lanes.splat_int(u32::MAX));
        let own_h = lanes.splat_int(left_h.as_chunks::<GROUP>().0[group].into_iter().fold(0, u32::max));
        let mut bounds = [lanes.splat_int(i32::MIN as u32); TILES];
        for (tile, bound) in bounds.iter_mut().enumerate() {
            for (sums, &rest) in sums.iter().zip(own::<GROUP>(&left[line + form], group)) {
                *bound = lanes.max_ints(*bound, lanes.add_ints(sums[tile], lanes.splat_int(rest)));
            }
            *bound = lanes.add_ints(*bound, lanes.load_ints(cast_ref(&rights[tile][line + right_form])));
            let h = lanes.max_ints(own_h, lanes.load_ints(right_h[tile].as_ref().unwrap_or(&[0; TILE])));
            signs = lanes.and(signs, lanes.add_ints(*bound, h));
        }
        if lanes.not_negative(signs) == 0 {
            return [bounds; GROUP];
        }
    }
    add_products(lanes, shape, &mut sums, shape.looks * shape.step..shape.words, left, group, rights);
    sums
}

/// A group's part of a line.
#[inline(always)]
fn own<const GROUP: usize>(line: &Line, group: usize) -> &[u32; GROUP] {
    &cast_ref::<Line, [u32; TILE]>(line).as_chunks().0[group]
}

/// `lines` start at an even one.
#[inline(always)]
fn add_products<L: Lanes, const GROUP: usize, const TILES: usize>(
    lanes: L,
    shape: Shape,
    sums: &mut [[L::Ints; TILES]; GROUP],
    lines: Range<usize>,
    left: &[Line],
    group: usize,
    rights: [&[Line]; TILES],
) {
    let (left, rights) = (&left[lines.clone()], rights.map(|right| &right[lines.clone()]));
    let crossed = if lanes.multiplies_slowly() && !shape.has_bytes { left.len() / 2 } else { 0 };
    for (place, [ps, qs]) in left.as_chunks().0[..crossed].iter().enumerate() {
        for ((sums, &xp), &xq) in sums.iter_mut().zip(own::<GROUP>(ps, group)).zip(own::<GROUP>(qs, group)) {
            for (sum, right) in sums.iter_mut().zip(rights) {
                let [yp, yq] = &right.as_chunks().0[place];
                let a = lanes.add_halves(lanes.splat_int(xp), lanes.load_ints(cast_ref(yq)));
                let b = lanes.add_halves(lanes.splat_int(xq), lanes.load_ints(cast_ref(yp)));
                *sum = lanes.add_dots(*sum, a, b);
            }
        }
    }
    for (word, xs) in left.iter().enumerate().skip(2 * crossed) {
        for (sums, &x) in sums.iter_mut().zip(own::<GROUP>(xs, group)) {
            for (sum, right) in sums.iter_mut().zip(rights) {
                let (ys, x) = (lanes.load_ints(cast_ref(&right[word])), lanes.splat_int(x));
                *sum =
                    if shape.has_bytes { lanes.add_quads(*sum, ys, x) } else { lanes.add_dots(*sum, ys, x) };
            }
        }
    }
}

/// The pairs that are surely in, and those that are not surely out.
#[inline(always)]
pub fn verdicts<L: Lanes>(lanes: L, sums: &Square, gaps: [&Line; 2]) -> ([u32; TILE], [u32; TILE]) {
    let [left_gaps, right_gaps]: [&[u32; TILE]; 2] = gaps.map(cast_ref);
    let (mut sure, mut maybe) = ([0; TILE], [0; TILE]);
    let can_be_sure = !lanes.above(right_gaps, NEVER as i32 - 1);
    let right_gaps = lanes.load_ints(right_gaps);
    for lane in 0..TILE {
        let sums = lanes.load_ints(&sums[lane]);
        maybe[lane] = lanes.not_negative(sums);
        let limit = if left_gaps[lane] < NEVER { left_gaps[lane] as i32 } else { i32::MAX };
        sure[lane] = lanes.above(&lanes.store_ints(lanes.sub_ints(sums, right_gaps)), limit)
            & maybe[lane]
            & can_be_sure;
    }
    (sure, maybe)
}
