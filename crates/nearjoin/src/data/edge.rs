//! The edges of a spanning tree, and a round of Borůvka's algorithm as a search for them sees it.

use std::sync::atomic::AtomicU64;

use super::forest::OUTSIDE;

/// Edges order by weight, then by their lower row and then by their higher one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    /// The bits of its weight, which is not negative.
    pub key: u64,
    pub rows: [u32; 2],
}

impl Edge {
    /// It comes after every true edge.
    pub const NONE: Self = Self { key: u64::MAX, rows: [u32::MAX; 2] };

    #[inline(always)]
    pub fn new(weight: f64, row: u32, other: u32) -> Self {
        Self { key: (weight + 0.0).to_bits(), rows: [row.min(other), row.max(other)] }
    }

    /// That of a key. It is infinite for none.
    #[inline(always)]
    pub fn weight_of(key: u64) -> f64 {
        f64::from_bits(key.min(f64::INFINITY.to_bits()))
    }
}

/// The component that a sample has most often.
pub fn commonest(mut components: Vec<u32>) -> Option<u32> {
    components.retain(|&own| own != OUTSIDE);
    components.sort_unstable();
    components.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map(|run| run[0])
}

/// Each has an entry for every row.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    /// No edge of a row is lighter than its *core distance*.
    pub cores: &'a [f64],
    /// The first row of each one's component, or [`OUTSIDE`] if it takes no part.
    pub components: &'a [u32],
    /// Whether it may have an edge out of its component that comes before all that are known.
    pub in_doubt: &'a [bool],
    /// At a component's first row: the least key that is known for an edge out of it. A search may lower it.
    pub bounds: &'a [AtomicU64],
}
