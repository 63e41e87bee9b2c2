//! The `matrix` kernel: dot products of rows rounded to 16-bit integers, fused with the threshold.
//!
//! A tile has one line for each pair of columns, two for each look, then two lines of terms and a line of gaps (see
//! `space/product.rs`).
//! No row is longer than 2^14, so the sums are exact in 32 bits and the only error is the
//! rounding of the rows, which is measured.
//!
//! The second line of terms is `-c`. The first serves Winograd's inner product, which trades half of the multiplications for
//! additions: for two lines `p` and `q`, `(xp + yq)(xq + yp)` is `xp yp + xq yq` plus `xp xq` and `yp yq`. Each of those belongs
//! to one row, and is taken off its term. Sums may wrap on the way, since the total fits.
//!
//! *Looks* are SHORTC for radii that shrink. The columns still to come add at most half of each row's squared length in them,
//! which a look's lines hold, in the same two forms. If even that leaves a group of pairs out of reach, the kernel drops it.

use std::ops::Range;

use bytemuck::{cast_mut, cast_ref};

use super::layout::Layout;
use super::sink::{Sink, Square, TilePair};
use crate::data::Table;
use crate::runtime::{Kernel, Lanes, Line, TILE, ones};
use crate::space::{Aim, Frame, Product};

/// The gap of a row that is never sure.
pub const NEVER: u32 = 1 << 30;

/// How a tile's lines divide.
#[derive(Clone, Copy)]
pub struct Shape {
    pairs: usize,
    /// The lines of pairs from one look to the next, which is even.
    step: usize,
    looks: usize,
}

impl Shape {
    pub fn of(product: &Product) -> Self {
        let pairs = (product.columns as usize).div_ceil(2);
        let step = (pairs / 16 * 2).max(32);
        Self { pairs, step, looks: pairs.saturating_sub(step / 2) / step }
    }

    pub fn without_looks(self) -> Self {
        Self { looks: 0, ..self }
    }
}

pub fn lines_in_tile(product: &Product) -> usize {
    let Shape { pairs, looks, .. } = Shape::of(product);
    pairs + 2 * looks + 3
}

/// Rounds up to a tile of rows into `tile`, which is zero.
pub fn encode(table: &Table<'_>, frame: &Frame, product: &Product, rows: &[u32], tile: &mut [Line]) {
    let tile: &mut [[u32; TILE]] = bytemuck::cast_slice_mut(tile);
    let shape = Shape::of(product);
    let (pairs, [looks @ .., crossed, terms, gaps]) = tile.split_at_mut(shape.pairs) else { return };
    // Lanes past the end are far from everything.
    terms.fill((-(1 << 28)) as u32);
    let mut scales = [product.scale; TILE];
    let mut rounded = round(table, frame, product, rows, scales, pairs);
    // Rounding moves no row by as much as this margin, so only those beyond it can be wild.
    if !rounded.squares.iter().all(|&square| square < (product.wild - 256.0).powi(2)) {
        for (scale, &row) in scales.iter_mut().zip(rows) {
            let columns = frame.columns[..product.columns as usize].iter();
            let square: f64 =
                columns.map(|column| (table.value(row, column.source) - column.median).powi(2)).sum();
            *scale = scale.min(product.wild / square.sqrt());
        }
        pairs.fill([0; TILE]);
        rounded = round(table, frame, product, rows, scales, pairs);
    }
    for lane in 0..rows.len() {
        let found = product.terms(rounded.squares[lane], rounded.errors[lane], scales[lane] < product.scale);
        terms[lane] = (-found.c).ceil() as i32 as u32;
        gaps[lane] = ((found.gap + 2.0) as u32).min(NEVER);
    }
    // From the last line back: the squares of the rows, and what Winograd's product adds.
    let (mut squares, mut surplus) = ([0u32; TILE], [0u32; TILE]);
    let halves = |pair: u32| [pair as i16, (pair >> 16) as i16].map(i32::from);
    for (place, two) in pairs.chunks(2).enumerate().rev() {
        let [p, q] = [&two[0], two.get(1).unwrap_or(&[0; TILE])];
        for lane in 0..TILE {
            let ([a, b], [c, d]) = (halves(p[lane]), halves(q[lane]));
            squares[lane] += (a * a + b * b + c * c + d * d) as u32;
            surplus[lane] = surplus[lane].wrapping_add((a * c + b * d) as u32);
        }
        if (2 * place).is_multiple_of(shape.step)
            && let Some(look) = (2 * place / shape.step).checked_sub(1)
            && let Some([crossed, plain]) = looks.as_chunks_mut().0.get_mut(look)
        {
            *plain = squares.map(|square| square.div_ceil(2));
            *crossed = std::array::from_fn(|lane| plain[lane].wrapping_add(surplus[lane]));
        }
    }
    *crossed = std::array::from_fn(|lane| terms[lane].wrapping_sub(surplus[lane]));
}

/// The squared length of each rounded row, and of its rounding error.
struct Rounded {
    squares: [f64; TILE],
    errors: [f64; TILE],
}

/// Centres up to a tile of rows, scales each by its own factor, and rounds them into `pairs`, which is zero.
fn round(
    table: &Table<'_>,
    frame: &Frame,
    product: &Product,
    rows: &[u32],
    scales: [f64; TILE],
    pairs: &mut [[u32; TILE]],
) -> Rounded {
    let (mut squares, mut errors) = ([0.0; TILE], [0.0; TILE]);
    for (place, column) in frame.columns[..product.columns as usize].iter().enumerate() {
        let mut values = [column.median; TILE];
        table.column(rows, column.source, &mut values);
        for lane in 0..TILE {
            // Adding this rounds to an integer, which is then the low bits.
            const ROUNDER: f64 = (3u64 << 51) as f64;
            let exact = (values[lane] - column.median) * scales[lane];
            let rounded = exact + ROUNDER - ROUNDER;
            squares[lane] += rounded * rounded;
            errors[lane] += (exact - rounded) * (exact - rounded);
            pairs[place / 2][lane] |= ((exact + ROUNDER).to_bits() as u32 & 0xffff) << (place % 2 * 16);
        }
    }
    Rounded { squares, errors }
}

/// Gives the rows of some left tiles one radius.
pub fn aim(tiles: &mut [Line], product: &Product, aim: Aim) {
    let (h, gap) = (aim.h.ceil() as u32, ((aim.gap + 2.0) as u32).min(NEVER));
    for tile in tiles.chunks_exact_mut(lines_in_tile(product)) {
        let [.., crossed, terms, gaps] = tile else { return };
        for line in [crossed, terms] {
            cast_mut::<Line, [u32; TILE]>(line).iter_mut().for_each(|term| *term = term.wrapping_add(h));
        }
        cast_mut::<Line, [u32; TILE]>(gaps).iter_mut().for_each(|own| *own = (*own + gap).min(NEVER));
    }
}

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

impl<S: Sink> Kernel for Matrix<'_, S> {
    type Output = ();
    const DOTS: bool = true;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        // Narrow rows are quicker without the code for looks.
        if S::OWN_RADII && self.shape.looks > 0 {
            self.scan::<L, true>(lanes)
        } else {
            self.scan::<L, false>(lanes)
        }
    }
}

impl<S: Sink> Matrix<'_, S> {
    #[inline(always)]
    fn scan<L: Lanes, const LOOKS: bool>(mut self, lanes: L) {
        // Lines are aligned, and a store across two cache lines would cost twice.
        let mut lines = [[Line([0.0; TILE]); TILE]; 2];
        let sums = cast_mut(&mut lines);
        for range in self.ranges {
            let (mut tile, end) = (range.start / TILE, range.end.div_ceil(TILE));
            // Against two right tiles, each left value that is loaded serves twice.
            while L::ROOMY && tile + 1 < end {
                self.join_tiles::<L, 8, 2, LOOKS>(lanes, range, tile, sums);
                tile += 2;
            }
            for tile in tile..end {
                if L::ROOMY {
                    self.join_tiles::<L, 8, 1, LOOKS>(lanes, range, tile, sums);
                } else {
                    self.join_tiles::<L, 4, 1, LOOKS>(lanes, range, tile, sums);
                }
            }
        }
    }

    /// The whole block against `TILES` right tiles, which stay in the nearest cache meanwhile. Registers hold the sums
    /// of `GROUP` left rows at a time.
    #[inline(always)]
    fn join_tiles<L: Lanes, const GROUP: usize, const TILES: usize, const LOOKS: bool>(
        &mut self,
        lanes: L,
        range: &Range<usize>,
        first: usize,
        sums: &mut [Square; 2],
    ) {
        let rights: [&[Line]; TILES] = std::array::from_fn(|tile| self.right.tile(first + tile));
        let shape = if LOOKS { self.shape } else { self.shape.without_looks() };
        let width = rights[0].len();
        assert!(shape.pairs < width && width >= 3);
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
    let form = usize::from(!lanes.multiplies_slowly());
    let terms = left.len() - 3 + form;
    let mut sums = [[lanes.splat_int(0); TILES]; GROUP];
    for (sums, &term) in sums.iter_mut().zip(own::<GROUP>(&left[terms], group)) {
        for (sum, right) in sums.iter_mut().zip(rights) {
            *sum = lanes.add_ints(lanes.load_ints(cast_ref(&right[terms])), lanes.splat_int(term));
        }
    }
    for look in 0..shape.looks {
        add_products(lanes, &mut sums, look * shape.step..(look + 1) * shape.step, left, group, rights);
        let (line, mut signs) = (shape.pairs + 2 * look + form, lanes.splat_int(u32::MAX));
        let own_h = lanes.splat_int(left_h.as_chunks::<GROUP>().0[group].into_iter().fold(0, u32::max));
        let mut bounds = [lanes.splat_int(i32::MIN as u32); TILES];
        for (tile, bound) in bounds.iter_mut().enumerate() {
            for (sums, &rest) in sums.iter().zip(own::<GROUP>(&left[line], group)) {
                *bound = lanes.max_ints(*bound, lanes.add_ints(sums[tile], lanes.splat_int(rest)));
            }
            *bound = lanes.add_ints(*bound, lanes.load_ints(cast_ref(&rights[tile][line])));
            let h = lanes.max_ints(own_h, lanes.load_ints(right_h[tile].as_ref().unwrap_or(&[0; TILE])));
            signs = lanes.and(signs, lanes.add_ints(*bound, h));
        }
        if lanes.not_negative(signs) == 0 {
            return [bounds; GROUP];
        }
    }
    add_products(lanes, &mut sums, shape.looks * shape.step..shape.pairs, left, group, rights);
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
    sums: &mut [[L::Ints; TILES]; GROUP],
    lines: Range<usize>,
    left: &[Line],
    group: usize,
    rights: [&[Line]; TILES],
) {
    let (left, rights) = (&left[lines.clone()], rights.map(|right| &right[lines.clone()]));
    let crossed = if lanes.multiplies_slowly() { left.len() / 2 } else { 0 };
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
    for (pair, xs) in left.iter().enumerate().skip(2 * crossed) {
        for (sums, &x) in sums.iter_mut().zip(own::<GROUP>(xs, group)) {
            for (sum, right) in sums.iter_mut().zip(rights) {
                *sum = lanes.add_dots(*sum, lanes.load_ints(cast_ref(&right[pair])), lanes.splat_int(x));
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
