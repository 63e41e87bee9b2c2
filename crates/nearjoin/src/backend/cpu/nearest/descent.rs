//! The search of a tree in double precision. Each left row goes down by itself, nearest box first, and keeps its best neighbours
//! in a heap. The tree's totals are the reference distance's, so nothing is measured again.

use std::collections::BinaryHeap;
use std::ops::Range;

use crate::backend::cpu::boxes::children_in;
use crate::backend::cpu::double::{Totals, Tree, at_most, gaps, least, with_norm};
use crate::backend::cpu::layout::Layout;
use crate::backend::cpu::sink::TilePair;
use crate::data::{Neighbour, Pairing};
use crate::index::TREE_COLUMNS;
use crate::runtime::{Kernel, Lanes, TILE, ones};
use crate::space::{Norm, Problem, rival_total};

/// Enough for 2^31 rows.
const MOST_LEVELS: usize = 7;

/// A thread's buffers.
#[derive(Default)]
pub struct Descent {
    /// The row's.
    pub values: Vec<f64>,
    /// Each neighbour has the bits of its total.
    heap: BinaryHeap<(Neighbour, u64)>,
    /// What the last search found, nearest first.
    pub found: Vec<Neighbour>,
}

/// Finds one row's nearest among some right positions, and returns the number of pairs evaluated.
pub struct Descend<'a> {
    pub descent: &'a mut Descent,
    pub row: u32,
    pub pairing: Pairing,
    pub positions: Range<usize>,
    pub right: &'a Layout,
    pub tree: &'a Tree,
    pub problem: &'a Problem<'a>,
}

impl Kernel for Descend<'_> {
    type Output = u64;

    #[inline(always)]
    fn run<L: Lanes>(mut self, lanes: L) -> u64 {
        let is_idle = self.positions.is_empty() || self.problem.sought() == 0;
        let evaluated =
            if is_idle { 0 } else { with_norm!(norm = self.problem.geometry.norm, self.search(lanes, norm)) };
        let Descent { heap, found, .. } = self.descent;
        found.clear();
        found.extend(heap.drain().map(|(neighbour, _)| neighbour));
        found.sort_unstable();
        evaluated
    }
}

impl Descend<'_> {
    #[inline(always)]
    fn search<L: Lanes>(&mut self, lanes: L, norm: Norm) -> u64 {
        let Self { descent: Descent { values, heap, .. }, row, pairing, positions, right, tree, problem } =
            self;
        let (Problem { geometry, query, frame, radius, .. }, boxes) = (*problem, &tree.boxes);
        let (sought, mut own) = (problem.sought(), [[0.0; 2]; TREE_COLUMNS]);
        own.iter_mut().zip(&frame.columns).for_each(|(own, column)| *own = [values[column.source]; 2]);
        // No total is infinite, so that marks the children which are done with.
        let mut limit = norm.total(radius.outer).min(f64::MAX);
        let mut waiting: [Totals; MOST_LEVELS] = [[0.0; TILE]; MOST_LEVELS];
        let (mut level, mut node, mut is_entered, mut evaluated) = (boxes.top(), 0, true, 0);
        loop {
            let children = &mut waiting[level];
            if std::mem::take(&mut is_entered) {
                *children = gaps(norm, &boxes.periods, boxes.children(level, node), &own);
                ones(!children_in(level, node, positions) & 0xffff)
                    .for_each(|lane| children[lane] = f64::INFINITY);
            }
            let nearest = least(children);
            if nearest > limit {
                if level == boxes.top() {
                    return evaluated;
                }
                (level, node) = (level + 1, node / TILE);
                continue;
            }
            let lane = at_most(lanes, children, nearest).trailing_zeros() as usize % TILE;
            children[lane] = f64::INFINITY;
            let child = node * TILE + lane;
            if level > 0 {
                (level, node, is_entered) = (level - 1, child, true);
                continue;
            }
            evaluated += TILE as u64;
            let totals = tree.totals(geometry, norm, values, child, limit);
            for lane in ones(at_most(lanes, &totals, limit) & TilePair::new(0..0, positions, child).inside) {
                let (total, other) = (totals[lane], right.rows_from(child * TILE)[lane]);
                if total > limit || !pairing.admits(*row, other) {
                    continue;
                }
                let entry = (Neighbour::new(geometry.space.distance(total), other), total.to_bits());
                if entry.0.distance() > query.eps {
                    continue;
                }
                if heap.len() < sought {
                    heap.push(entry);
                } else if let Some(mut worst) = heap.peek_mut().filter(|worst| entry.0 < worst.0) {
                    *worst = entry;
                }
                if let Some(&(_, total)) = heap.peek().filter(|_| heap.len() == sought) {
                    limit = rival_total(f64::from_bits(total), values.len());
                }
            }
        }
    }
}
