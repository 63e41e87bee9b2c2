//! The sizes of a layout's rows, under a metric that has them. The largest come first.

use std::ops::Range;

use rayon::prelude::*;

use crate::data::Table;
use crate::runtime::TILE;
use crate::space::{Each, Scoring};

/// The positions that share their limits.
pub const RUN: usize = 16 * TILE;

#[derive(Default)]
pub struct Sizes {
    /// At each position, and then a tile of padding. Empty if there are none, and then all count as 0.
    each: Vec<f64>,
    /// The least and the largest in each run.
    runs: Vec<[f64; 2]>,
}

impl Sizes {
    pub const RANK_BITS: u32 = 24;

    /// What rows are sorted by.
    pub fn rank(size: f64) -> u64 {
        !(size.to_bits() << 1) >> (64 - Self::RANK_BITS)
    }

    pub fn new(table: &Table<'_>, rows: &[u32], scoring: Option<&dyn Scoring>) -> Self {
        let each = scoring.and_then(|scoring| {
            rows.par_iter()
                .with_min_len(1 << 12)
                .map(|&row| scoring.size(table, row))
                .collect::<Option<Vec<_>>>()
        });
        let Some(mut each) = each else { return Self::default() };
        let runs = each.chunks(RUN).map(extremes).collect();
        each.extend([0.0; TILE]);
        Self { each, runs }
    }

    #[inline(always)]
    pub fn at(&self, position: usize) -> f64 {
        self.each.get(position).copied().unwrap_or(0.0)
    }

    /// Those of a tile's worth of positions.
    #[inline(always)]
    pub fn from(&self, position: usize) -> &Each {
        self.each.get(position..).and_then(<[f64]>::first_chunk).unwrap_or(&[0.0; TILE])
    }

    pub fn in_block(&self, block: Range<usize>) -> [f64; 2] {
        self.each.get(block).map_or([0.0; 2], extremes)
    }

    /// The least and the largest in the run of a position.
    pub fn in_run(&self, position: usize) -> [f64; 2] {
        self.runs.get(position / RUN).copied().unwrap_or_default()
    }
}

fn extremes(sizes: &[f64]) -> [f64; 2] {
    sizes.iter().fold([f64::INFINITY, 0.0], |[least, most], &size| [least.min(size), most.max(size)])
}
