//! The working copy of the `matrix` kernel: rows rounded to integers of 16 or 8 bits. No sum leaves 32 bits, so the only error is
//! that rounding, which is measured.
//!
//! A tile has one line for each word of two or four columns, two for each look, then two lines of terms and a line of gaps (see
//! `space/product.rs`). Looks and terms come in two forms. The second is plain: `-c`, or half the squared length of the columns
//! still to come. The first allows for a *surplus*, which a quicker way to multiply adds and which belongs to one row:
//!
//! - Winograd's inner product trades half of the multiplications for additions. For two words `p` and `q`, `(xp + yq)(xq + yp)`
//!   is `xp yp + xq yq` plus `xp xq` and `yp yq`. Sums may wrap on the way, since the total fits.
//! - x86 multiplies unsigned bytes by signed ones. So bytes are stored with 128 added, and the left row's surplus is 128 times its sum.

use bytemuck::cast_mut;

use crate::data::Table;
use crate::runtime::{Lanes, Line, TILE};
use crate::space::{Aim, Frame, Product, Rotated, Rotation, Rounding};

/// The gap of a row that is never sure.
pub const NEVER: u32 = 1 << 30;
/// What is added to four bytes.
const BIAS: u32 = 0x8080_8080;

/// How a tile's lines divide.
#[derive(Clone, Copy)]
pub struct Shape {
    pub has_bytes: bool,
    pub words: usize,
    /// The words from one look to the next, which is even.
    pub step: usize,
    pub looks: usize,
}

impl Shape {
    pub fn of(product: &Product) -> Self {
        let has_bytes = product.has_bytes();
        let words = (product.columns as usize).div_ceil(if has_bytes { 4 } else { 2 });
        let step = (words / 16 * 2).max(32);
        Self { has_bytes, words, step, looks: words.saturating_sub(step / 2) / step }
    }

    #[inline(always)]
    pub fn without_looks(self) -> Self {
        Self { looks: 0, ..self }
    }

    pub fn lines(self) -> usize {
        self.words + 2 * self.looks + 3
    }

    /// The form of the left rows' looks and terms, and of the right rows'.
    #[inline(always)]
    pub fn forms<L: Lanes>(self, lanes: L) -> [usize; 2] {
        if self.has_bytes { [lanes.drop_bias().into(), 1] } else { [(!lanes.multiplies_slowly()).into(); 2] }
    }

    /// Readies a copy of some tiles for the left side.
    pub fn make_left(self, tiles: &mut [Line]) {
        for tile in tiles.chunks_exact_mut(self.lines()).filter(|_| self.has_bytes) {
            bytemuck::cast_slice_mut::<Line, u32>(&mut tile[..self.words])
                .iter_mut()
                .for_each(|word| *word ^= BIAS);
        }
    }

    /// The squares of two words' values, and their surplus.
    #[inline]
    fn totals(self, [p, q]: [u32; 2]) -> [i32; 2] {
        if self.has_bytes {
            let values = [p, q].map(|word| word.to_le_bytes().map(|byte| i32::from(byte as i8)));
            values
                .as_flattened()
                .iter()
                .fold([0; 2], |[square, surplus], value| [square + value * value, surplus + 128 * value])
        } else {
            let [[a, b], [c, d]] = [p, q].map(|word| [word as i16, (word >> 16) as i16].map(i32::from));
            [a * a + b * b + c * c + d * d, a * c + b * d]
        }
    }
}

/// Rounds the rows of one table.
#[derive(Clone, Copy)]
pub struct Encoder<'a> {
    pub table: &'a Table<'a>,
    pub frame: &'a Frame,
    pub product: &'a Product,
    pub rotation: Option<&'a Rotation>,
}

impl Encoder<'_> {
    /// Fills `tiles`, which are zero.
    pub fn encode(self, rows: &[u32], tiles: &mut [Line]) {
        let Self { table, frame, product, rotation } = self;
        let (columns, rotated) =
            (product.columns as usize, rotation.map(|own| own.apply(table, frame, rows)));
        let (mut centred, mut values) = (vec![[0.0; TILE]; columns], vec![0.0; table.columns]);
        let tiles = rows.chunks(TILE).zip(tiles.chunks_mut(Shape::of(product).lines()));
        for (first, (rows, tile)) in (0..).step_by(TILE).zip(tiles) {
            let mut errors = [0.0; TILE];
            for (lane, &row) in rows.iter().enumerate() {
                if let Some(Rotated { values, errors: all }) = &rotated {
                    let (own, unit) =
                        (centred.iter_mut().zip(&values[(first + lane) * columns..]), 1.0 / frame.scale);
                    own.for_each(|(line, &value)| line[lane] = f64::from(value) * unit);
                    errors[lane] = all[first + lane] * unit;
                } else {
                    table.row(row, &mut values);
                    let own = centred.iter_mut().zip(&frame.columns);
                    own.for_each(|(line, column)| {
                        line[lane] = values[column.source] - product.centre(column)
                    });
                }
            }
            fill(product, &centred, &errors[..rows.len()], bytemuck::cast_slice_mut(tile));
        }
    }
}

/// Fills one tile, for rows that have these `errors` already. Both are in input units.
fn fill(product: &Product, centred: &[[f64; TILE]], errors: &[f64], tile: &mut [[u32; TILE]]) {
    let shape = Shape::of(product);
    let (words, [looks @ .., crossed, terms, gaps]) = tile.split_at_mut(shape.words) else { return };
    // Lanes past the end are far from everything.
    terms.fill((-(1 << 28)) as u32);
    for (lane, (rounding, error)) in round(product, centred, words).into_iter().zip(errors).enumerate() {
        let found = product.terms(Rounding { error: rounding.error + error * product.scale, ..rounding });
        terms[lane] = (-found.c).ceil() as i32 as u32;
        gaps[lane] = ((found.gap + 2.0) as u32).min(NEVER);
    }
    // From the last word back.
    let (mut squares, mut surplus) = ([0u32; TILE], [0u32; TILE]);
    for (place, two) in words.chunks(2).enumerate().rev() {
        let [p, q] = [&two[0], two.get(1).unwrap_or(&[0; TILE])];
        for lane in 0..TILE {
            let [square, more] = shape.totals([p[lane], q[lane]]);
            squares[lane] += square as u32;
            surplus[lane] = surplus[lane].wrapping_add(more as u32);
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
    words.as_flattened_mut().iter_mut().filter(|_| shape.has_bytes).for_each(|word| *word ^= BIAS);
}

/// Scales centred rows, and rounds them into `words`, which are zero.
fn round(product: &Product, centred: &[[f64; TILE]], words: &mut [[u32; TILE]]) -> [Rounding; TILE] {
    let mut lengths = [0.0; TILE];
    centred
        .iter()
        .for_each(|line| lengths.iter_mut().zip(line).for_each(|(square, value)| *square += value * value));
    let scales = lengths.map(|square: f64| product.scale.min(product.wild / square.sqrt()));
    let ([low, high], bits) = (product.range, if product.has_bytes() { 8 } else { 16 });
    let [mut squares, mut errors, mut clamped] = [[0.0; TILE]; 3];
    for (place, line) in centred.iter().enumerate() {
        let (words, shift) = (&mut words[place * bits / 32], place * bits % 32);
        for lane in 0..TILE {
            // Adding this rounds to an integer, which is then the low bits.
            const ROUNDER: f64 = (3u64 << 51) as f64;
            let scaled = line[lane] * scales[lane];
            let exact = if scaled > low { scaled } else { low };
            let exact = if exact < high { exact } else { high };
            let rounded = exact + ROUNDER - ROUNDER;
            squares[lane] += rounded * rounded;
            errors[lane] += (exact - rounded) * (exact - rounded);
            clamped[lane] += (scaled - exact) * (scaled - exact);
            words[lane] |= ((exact + ROUNDER).to_bits() as u32 & ((1 << bits) - 1)) << shift;
        }
    }
    std::array::from_fn(|lane| Rounding {
        square: squares[lane],
        error: errors[lane].sqrt(),
        moved: if scales[lane] < product.scale { f64::INFINITY } else { clamped[lane].sqrt() },
    })
}

/// Gives the rows of some left tiles one radius.
pub fn aim(tiles: &mut [Line], product: &Product, aim: Aim) {
    let (h, gap) = (aim.h.ceil() as u32, ((aim.gap + 2.0) as u32).min(NEVER));
    for tile in tiles.chunks_exact_mut(Shape::of(product).lines()) {
        let [.., crossed, terms, gaps] = tile else { return };
        for line in [crossed, terms] {
            cast_mut::<Line, [u32; TILE]>(line).iter_mut().for_each(|term| *term = term.wrapping_add(h));
        }
        cast_mut::<Line, [u32; TILE]>(gaps).iter_mut().for_each(|own| *own = (*own + gap).min(NEVER));
    }
}
