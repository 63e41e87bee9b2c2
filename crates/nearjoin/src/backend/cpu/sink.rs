//! What a kernel hands its sums to. The sink owns the pruning bound, so range and nearest joins share the kernels.

use std::ops::Range;

use super::scored::KeySink;
use crate::runtime::{Lanes, Line, TILE};

/// The most tiles in a block.
pub const MOST_TILES: usize = 8;

/// A value for each right lane, for each left lane.
pub type Square = [[u32; TILE]; TILE];

/// Up to a tile of left positions against the lanes `inside` of one right tile.
pub struct TilePair {
    pub block: Range<usize>,
    /// The first position of the right tile.
    pub right: usize,
    pub inside: u32,
}

impl TilePair {
    /// With the part of a right tile that lies in `range`.
    #[inline(always)]
    pub fn new(block: Range<usize>, range: &Range<usize>, tile: usize) -> Self {
        let right = tile * TILE;
        let inside =
            u32::MAX << range.start.saturating_sub(right) & !(u32::MAX << (range.end - right).min(TILE));
        Self { block, right, inside }
    }
}

pub trait Sink: ProductSink + KeySink {
    /// For the direct kernel: no larger sum against this right tile is wanted.
    fn largest_sum(&self, tile: usize) -> f32;

    fn take_sums<L: Lanes>(&mut self, lanes: L, pair: TilePair, sums: &[L::Floats; TILE]);
}

pub trait ProductSink {
    /// Whether rows have radii of their own. Otherwise the matrix kernel finds `h` in the left rows' terms.
    const OWN_RADII: bool;

    /// `h` of the rows in one of the block's tiles.
    fn left_h(&self, _place: usize) -> [u32; TILE] {
        [0; TILE]
    }

    /// The same for a right tile, if its rows want the pairs too.
    fn right_h(&self, _tile: usize) -> Option<[u32; TILE]> {
        None
    }

    /// `gaps` are those of the left and the right tile.
    fn take_products<L: Lanes>(&mut self, lanes: L, pair: TilePair, products: &Square, gaps: [&Line; 2]);
}
