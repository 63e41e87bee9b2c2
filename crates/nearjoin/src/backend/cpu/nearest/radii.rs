//! Between a kernel's numbers and true distances, for rows that have radii of their own.
//!
//! A *key* is a signed number that rises with distance: the bits of the direct kernel's sum, or minus the matrix
//! kernel's value. Radii are in the kernel's units. Under a scoring, keys are those of `scored.rs`, and radii are reference distances.

use crate::backend::cpu::CpuWorker;
use crate::backend::cpu::direct::lengths;
use crate::backend::cpu::layout::Layout;
use crate::backend::cpu::recheck::Quick;
use crate::backend::cpu::rounded::NEVER;
use crate::backend::cpu::scored::{self, Scores};
use crate::backend::cpu::spans::Spans;
use crate::runtime::{Level, Line, TILE};
use crate::space::{Problem, Product, Scale};

pub struct RadiusBounds<'a> {
    pub problem: &'a Problem<'a>,
    pub left: &'a Layout,
    pub right: &'a Layout,
    pub spans: &'a Spans,
    pub product: Option<Product>,
    scores: Option<Scores<'a>>,
    pub simd: Level,
    pub scale: Scale,
    /// From input distances to the kernel's units, with no margin.
    pub unit: f64,
    pub quick: Option<Quick<'a>>,
    /// Whether a row is left out of its own list.
    pub drops_own: bool,
    /// Whether a row's own pair is known by its positions, and so never reaches its shortlist.
    pub skips_diagonal: bool,
    /// Whether another search follows for the rows that find too few.
    pub reports_short: bool,
    /// The neighbours that a list needs.
    pub sought: usize,
    /// The entries that a shortlist needs, to be sure of those.
    pub rank: usize,
    /// The entries that it takes between two prunings, and the length that it may reach that way.
    pub step: usize,
    pub most: usize,
}

impl<'a> RadiusBounds<'a> {
    pub fn new(worker: &'a CpuWorker<'a>, left: &'a Layout, spans: &'a Spans, drops_own: bool) -> Self {
        let (problem, right, product) = (&worker.problem, &*worker.right, worker.method.product);
        let scale = worker.method.scale(problem.frame);
        let (sought, skips_diagonal) = (problem.sought(), drops_own && std::ptr::eq(left, right));
        let rank = (sought + usize::from(drops_own && !skips_diagonal)).max(1);
        // Bytes leave several times as many in doubt, which makes each pruning dearer.
        let coarseness = if product.is_some_and(|product| product.has_bytes()) { 3 } else { 1 };
        let step = rank.max(TILE) / 2 * coarseness;
        // Wide rows are dear to measure, and their distances lie close together, so more of them may stay in doubt.
        let most = rank + step + (step / 2).max(rank * problem.columns().min(256) / 64);
        let reports_short = worker.method.fallback.is_some();
        Self {
            problem,
            left,
            right,
            spans,
            product,
            scores: Scores::new(worker, left),
            simd: worker.context.tune.simd,
            scale,
            unit: product.map_or(problem.frame.scale, |product| product.scale),
            quick: Quick::new(problem),
            drops_own,
            skips_diagonal,
            reports_short,
            sought,
            rank,
            step,
            most,
        }
    }

    /// What each row of a left tile adds to the error of its keys: its length, or its gap.
    pub fn errors(&self, tile: &[Line]) -> [f64; TILE] {
        if self.product.is_none() {
            return lengths(self.problem.geometry.norm, tile).map(f64::from);
        }
        tile[tile.len() - 1]
            .0
            .map(f32::to_bits)
            .map(|gap| if gap < NEVER { gap.into() } else { f64::INFINITY })
    }

    /// The radius that holds every row whose reference distance is at most this.
    #[inline(always)]
    pub fn radius_for(&self, distance: f64) -> f64 {
        if self.scores.is_some() {
            return distance;
        }
        self.scale.outer(self.problem.geometry.space.radius(distance))
    }

    /// The largest key of a pair within `radius`.
    #[inline(always)]
    pub fn limit(&self, radius: f64, error: f64) -> i32 {
        match &self.product {
            _ if self.scores.is_some() => scored::key(radius),
            None => self.problem.bound.largest_sum(radius, error).to_bits() as i32,
            Some(product) => product.h(radius) as i32 + 1,
        }
    }

    /// A key with the right row's share of the error added, or `i32::MAX` if there is no telling.
    #[inline(always)]
    pub fn upper(&self, key: u32, left: usize, position: u32) -> u32 {
        if let Some(scores) = &self.scores {
            return scores.upper(key as i32, left, position as usize) as u32;
        }
        let gap = self.right.gap(position as usize);
        if gap < NEVER { (key as i32).saturating_add(gap as i32) as u32 } else { i32::MAX as u32 }
    }

    /// The radius that holds every row which could rank before one with this upper key.
    #[inline(always)]
    pub fn radius_at(&self, upper: u32, error: f64) -> f64 {
        if self.scores.is_some() {
            return scored::largest(upper as i32);
        }
        self.scale.rivals(match &self.product {
            None => self.problem.bound.largest_distance(f32::from_bits(upper), error),
            Some(_) if upper == i32::MAX as u32 => f64::INFINITY,
            Some(product) => product.largest_distance(f64::from(upper as i32) + error),
        })
    }
}
