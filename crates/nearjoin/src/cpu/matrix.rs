//! The `matrix` kernel: dot products of rows rounded to 16-bit integers, fused with the threshold.
//!
//! A tile has one line for each pair of columns, then a line of `-c` and a line of gaps (see `prepare/product.rs`).
//! No row that takes part is longer than 2^14.5, so the sums are exact in 32 bits and the only error is the
//! rounding of the rows, which is measured.

use std::ops::Range;

use bytemuck::cast_ref;

use super::hits::{Hits, inside};
use super::layout::Layout;
use super::simd::{Kernel, Lanes, Line, TILE, ones};
use crate::prepare::{Frame, Product, Table};

/// The gap of a row that is never sure.
const NEVER: u32 = 1 << 30;

pub fn lines_in_tile(product: &Product) -> usize {
    (product.columns as usize).div_ceil(2) + 2
}

/// Rounds up to a tile of rows into `tile`, which is zero.
pub fn encode(table: &Table<'_>, frame: &Frame, product: &Product, rows: &[u32], tile: &mut [Line]) {
    let tile: &mut [[u32; TILE]] = bytemuck::cast_slice_mut(tile);
    let [pairs @ .., terms, gaps] = tile else { return };
    // Lanes past the end are far from everything.
    terms.fill((-(1 << 28)) as u32);
    for (lane, &row) in rows.iter().enumerate() {
        let (mut square, mut error_square) = (0.0, 0.0);
        for (place, column) in frame.columns[..product.columns as usize].iter().enumerate() {
            let exact = (table.value(row, column.source) - column.median) * product.scale;
            // This saturates, and a row that saturates is wild.
            let rounded = (exact + 0.5f64.copysign(exact)) as i16;
            square += f64::from(rounded).powi(2);
            error_square += (exact - f64::from(rounded)).powi(2);
            pairs[place / 2][lane] |= u32::from(rounded as u16) << (place % 2 * 16);
        }
        if square > product.longest {
            pairs.iter_mut().for_each(|line| line[lane] = 0);
        }
        let found = product.terms(square, error_square);
        // Two terms and a dot product must fit 32 bits. This much already passes against every row.
        terms[lane] = (-found.c).ceil().min(f64::from(3 << 28)) as i32 as u32;
        gaps[lane] = ((found.gap + 2.0) as u32).min(NEVER);
    }
}

/// A block of left positions against ranges of right positions.
pub struct Matrix<'a, 'h> {
    pub block: Range<usize>,
    /// The block's tiles.
    pub tiles: &'a [Line],
    pub right: &'a Layout,
    pub ranges: &'a [Range<usize>],
    pub hits: &'a mut Hits<'h>,
}

impl Kernel for Matrix<'_, '_> {
    type Output = ();
    const DOTS: bool = true;

    #[inline(always)]
    fn run<L: Lanes>(mut self, lanes: L) {
        // Lines are aligned, and a store across two cache lines would cost twice.
        let mut lines = [[Line([0.0; TILE]); TILE]; 2];
        let sums = bytemuck::cast_mut(&mut lines);
        for range in self.ranges {
            let (mut tile, end) = (range.start / TILE, range.end.div_ceil(TILE));
            // Against two right tiles, each left value that is loaded serves twice.
            while L::ROOMY && tile + 1 < end {
                self.join_tiles::<L, 8, 2>(lanes, range, tile, sums);
                tile += 2;
            }
            for tile in tile..end {
                if L::ROOMY {
                    self.join_tiles::<L, 8, 1>(lanes, range, tile, sums);
                } else {
                    self.join_tiles::<L, 4, 1>(lanes, range, tile, sums);
                }
            }
        }
    }
}

impl Matrix<'_, '_> {
    /// The whole block against `TILES` right tiles, which stay in the nearest cache meanwhile. Registers hold the sums
    /// of `GROUP` left rows at a time.
    #[inline(always)]
    fn join_tiles<L: Lanes, const GROUP: usize, const TILES: usize>(
        &mut self,
        lanes: L,
        range: &Range<usize>,
        first: usize,
        sums: &mut [[[u32; TILE]; TILE]; 2],
    ) {
        let rights: [&[Line]; TILES] = std::array::from_fn(|tile| self.right.tile(first + tile));
        let width = rights[0].len();
        for (place, left) in self.tiles.chunks_exact(width).enumerate() {
            if place < TILES {
                self.right.prefetch(first + TILES + place);
            }
            let mut signs = [lanes.splat_int(u32::MAX); TILES];
            for group in 0..TILE / GROUP {
                let found = group_sums::<L, GROUP, TILES>(lanes, left, group, rights);
                for tile in 0..TILES {
                    for row in 0..GROUP {
                        signs[tile] = lanes.and(signs[tile], found[row][tile]);
                        sums[tile][group * GROUP + row] = lanes.store_ints(found[row][tile]);
                    }
                }
            }
            let mut reached = 0;
            for (tile, &signs) in signs.iter().enumerate() {
                reached |= u32::from(lanes.not_negative(signs) != 0) << tile;
            }
            for tile in ones(reached) {
                let start = self.block.start + place * TILE;
                let block = start..self.block.end.min(start + TILE);
                let (masks, unsure) = verdicts(
                    lanes,
                    &sums[tile],
                    cast_ref(&left[width - 1]),
                    cast_ref(&rights[tile][width - 1]),
                );
                self.hits.take(
                    lanes,
                    &block,
                    (first + tile) * TILE,
                    inside(range, first + tile),
                    masks,
                    unsure,
                );
            }
        }
    }
}

#[inline(always)]
fn group_sums<L: Lanes, const GROUP: usize, const TILES: usize>(
    lanes: L,
    left: &[Line],
    group: usize,
    rights: [&[Line]; TILES],
) -> [[L::Ints; TILES]; GROUP] {
    let pairs = left.len() - 2;
    let own = |line| -> &[u32; GROUP] { &cast_ref::<Line, [u32; TILE]>(line).as_chunks().0[group] };
    let mut sums = [[lanes.splat_int(0); TILES]; GROUP];
    for (sums, &term) in sums.iter_mut().zip(own(&left[pairs])) {
        for (sum, right) in sums.iter_mut().zip(rights) {
            *sum = lanes.add_ints(lanes.load_ints(cast_ref(&right[pairs])), lanes.splat_int(term));
        }
    }
    let rights = rights.map(|right| &right[..pairs]);
    for (pair, xs) in left[..pairs].iter().enumerate() {
        for (sums, &x) in sums.iter_mut().zip(own(xs)) {
            for (sum, right) in sums.iter_mut().zip(rights) {
                *sum = lanes.add_dots(*sum, lanes.load_ints(cast_ref(&right[pair])), lanes.splat_int(x));
            }
        }
    }
    sums
}

/// The pairs that are surely in, and those that are not surely out.
#[inline(always)]
fn verdicts<L: Lanes>(
    lanes: L,
    sums: &[[u32; TILE]; TILE],
    left_gaps: &[u32; TILE],
    right_gaps: &[u32; TILE],
) -> ([u32; TILE], [u32; TILE]) {
    let (mut sure, mut maybe) = ([0; TILE], [0; TILE]);
    let can_be_sure = !lanes.above(right_gaps, NEVER as i32 - 1);
    let less_gaps = lanes.load_ints(&right_gaps.map(u32::wrapping_neg));
    for lane in 0..TILE {
        let sums = lanes.load_ints(&sums[lane]);
        maybe[lane] = lanes.not_negative(sums);
        let limit = if left_gaps[lane] < NEVER { left_gaps[lane] as i32 } else { i32::MAX };
        sure[lane] = lanes.above(&lanes.store_ints(lanes.add_ints(sums, less_gaps)), limit)
            & maybe[lane]
            & can_be_sure;
    }
    (sure, maybe)
}
