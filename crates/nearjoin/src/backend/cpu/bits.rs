//! The `bits` kernel: counts the bits in which a block of left rows differs from each tile of right rows.
//!
//! A tile has a line for each word. Counts only grow, so a group of rows is dropped as soon as all of them are out of reach.

use std::ops::Range;

use bytemuck::cast_ref;

use super::layout::Layout;
use super::sink::{ProductSink, TilePair};
use crate::runtime::{Kernel, Lanes, Line, TILE};

/// The left rows whose counts stay in registers.
const GROUP: usize = 4;

/// One word of a tile of left rows: whole, and as the low and the high halves of its bytes.
pub type Forms = [[u32; TILE]; 3];

pub fn forms(line: &Line) -> Forms {
    let words: [u32; TILE] = *cast_ref(line);
    [words, words.map(|word| word & 0x0f0f_0f0f), words.map(|word| word >> 4 & 0x0f0f_0f0f)]
}

/// Its products are minus the counts, so that the sink's `h` is the most bits that may differ.
pub struct Bits<'a, S> {
    pub block: Range<usize>,
    pub tiles: &'a [Forms],
    pub right: &'a Layout,
    pub range: Range<usize>,
    /// The words between two looks at the counts, up to [`TALLIED_WORDS`](crate::runtime::TALLIED_WORDS).
    pub stride: usize,
    pub sink: &'a mut S,
}

impl<S: ProductSink> Kernel for Bits<'_, S> {
    type Output = ();
    const COUNTS: bool = true;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { block, tiles, right, range, stride, sink } = self;
        let mut products = [[0; TILE]; TILE];
        for tile in range.start / TILE..range.end.div_ceil(TILE) {
            let (words, right_h) =
                (right.tile(tile), lanes.load_ints(&sink.right_h(tile).unwrap_or([0; TILE])));
            for (place, left) in tiles.chunks_exact(words.len()).enumerate() {
                let (left_h, start, mut reached) = (sink.left_h(place), block.start + place * TILE, 0);
                for group in 0..(block.end - start).div_ceil(GROUP).min(TILE / GROUP) {
                    let own_h = &left_h.as_chunks().0[group];
                    if let Some(counts) = group_counts(lanes, left, group, words, stride, own_h, right_h) {
                        for row in 0..GROUP {
                            products[group * GROUP + row] =
                                lanes.store_ints(lanes.sub_ints(lanes.splat_int(0), counts[row]));
                        }
                        reached |= 1 << group;
                    }
                }
                if reached != 0 {
                    for group in (0..TILE / GROUP).filter(|group| reached & 1 << group == 0) {
                        products[group * GROUP..][..GROUP].fill([i32::MIN as u32; TILE]);
                    }
                    let pair = TilePair::new(start..block.end.min(start + TILE), &range, tile);
                    sink.take_products(lanes, pair, &products, [&words[0]; 2]);
                }
            }
        }
    }
}

/// The counts of one group of left rows, unless none is in reach.
#[inline(always)]
fn group_counts<L: Lanes>(
    lanes: L,
    left: &[Forms],
    group: usize,
    right: &[Line],
    stride: usize,
    own_h: &[u32; GROUP],
    right_h: L::Ints,
) -> Option<[L::Ints; GROUP]> {
    let (mut counts, mut done) = ([lanes.splat_int(0); GROUP], 0);
    while done < left.len() {
        let (end, mut tallies) = (left.len().min(done + stride), [lanes.splat_int(0); GROUP]);
        for (own, others) in left[done..end].iter().zip(&right[done..end]) {
            let ([whole, low, high], others) = (
                own.each_ref().map(|form| &form.as_chunks::<GROUP>().0[group]),
                lanes.load_ints(cast_ref(others)),
            );
            let halves = lanes.nibbles(others);
            for (row, tally) in tallies.iter_mut().enumerate() {
                if let Some([lows, highs]) = halves {
                    *tally = lanes.tally_bits(*tally, lanes.xor(lows, lanes.splat_int(low[row])));
                    *tally = lanes.tally_bits(*tally, lanes.xor(highs, lanes.splat_int(high[row])));
                } else {
                    *tally = lanes.tally_bits(*tally, lanes.xor(others, lanes.splat_int(whole[row])));
                }
            }
        }
        let mut signs = lanes.splat_int(u32::MAX);
        for row in 0..GROUP {
            counts[row] = lanes.add_ints(counts[row], lanes.tallied(tallies[row]));
            signs = lanes.and(
                signs,
                lanes.sub_ints(lanes.max_ints(lanes.splat_int(own_h[row]), right_h), counts[row]),
            );
        }
        if lanes.not_negative(signs) == 0 {
            return None;
        }
        done = end;
    }
    Some(counts)
}
