//! Leads a block through the tree, nearest boxes first, while its rows' radii shrink.
//!
//! A box is entered only if some row of the block can reach it. Where the left rows are not the right rows, a block may
//! span much of the tree, so each row first takes a radius from the leaf that it would fall in.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::radii::RadiusBounds;
use super::selection::Selection;
use crate::backend::cpu::CpuWorker;
use crate::backend::cpu::boxes::{Boxes, add_gap, children_in, gaps};
use crate::backend::cpu::direct::lengths;
use crate::backend::cpu::layout::{Layout, copy_rows};
use crate::backend::cpu::sort::{PADDING, sort_list};
use crate::index::TREE_COLUMNS;
use crate::runtime::{Kernel, Lanes, Line, Progress, TILE, lock};
use crate::space::{Norm, Scale};

/// A child that is still to be visited, and the total of its gaps from the block's box.
#[derive(Clone, Copy)]
struct Waiting {
    level: u32,
    child: u32,
    gap: f32,
}

#[derive(Default)]
pub struct Walk {
    stack: Vec<Waiting>,
    /// The block's rows in the tree's columns, and the lowest and highest value in each.
    lines: Vec<Line>,
    extents: Vec<[f32; 2]>,
}

impl Walk {
    /// Joins a block of at most a tile, and returns the number of pairs evaluated.
    pub fn run(
        &mut self,
        worker: &CpuWorker<'_>,
        left: &Layout,
        block: Range<usize>,
        tiles: &[Line],
        selection: &mut Selection<'_, '_>,
        progress: Progress<'_>,
    ) -> u64 {
        let (bounds, simd) = (selection.bounds, worker.context.tune.simd);
        let (problem, rows, Some(boxes)) =
            (bounds.problem, &left.rows()[block.clone()], bounds.right.boxes())
        else {
            return 0;
        };
        let (columns, norm) = (problem.columns().min(TREE_COLUMNS), problem.geometry.norm);
        self.lines.resize(columns, Line([0.0; TILE]));
        if bounds.product.is_some() {
            copy_rows(problem.left, problem.frame, rows, &mut self.lines);
        } else {
            self.lines.copy_from_slice(&tiles[..columns]);
        }
        self.extents.clear();
        self.extents.extend(self.lines.iter().map(|line| {
            line.0[..rows.len()].iter().fold([f32::MAX, f32::MIN], |[low, high], &value| {
                [if value < low { value } else { low }, if value > high { value } else { high }]
            })
        }));
        let positions = &bounds.spans.of(&block);
        if positions.is_empty() {
            return 0;
        }
        // Under conditions, the rows that lie around one need not be its neighbours.
        if !std::ptr::eq(left, bounds.right) && !problem.has_conditions() {
            let mut distances = [f64::INFINITY; TILE];
            for (lane, position) in block.clone().enumerate() {
                let positions = &bounds.spans.of(&(position..position + 1));
                if bounds.rank <= positions.len() {
                    let leaf = simd.run(Leaf { lines: &self.lines, lane, positions, boxes, norm });
                    distances[lane] = furthest_around(bounds, rows[lane], leaf, positions);
                }
            }
            selection.seed(&distances[..rows.len()]);
        }

        // Boxes are in working units, whatever the kernel.
        let to_working = bounds.product.map(|product| Scale::new(problem.frame.scale / product.scale));
        let lengths = lengths(norm, &self.lines);
        let (mut limits, mut largest, mut changes, mut evaluated) = (Line([-1.0; TILE]), 0.0, 0, 0);
        self.stack.clear();
        self.stack.push(Waiting { level: boxes.top() as u32 + 1, child: 0, gap: 0.0 });
        loop {
            if changes != selection.changes {
                changes = selection.changes;
                let lists = lock(&selection.slots[0].lists);
                for (lane, limit) in limits.0[..rows.len()].iter_mut().enumerate() {
                    *limit = match to_working {
                        None => f32::from_bits(lists.limits[lane] as u32),
                        Some(scale) => {
                            problem.bound.largest_sum(scale.outer(lists.radii[lane]), lengths[lane].into())
                        }
                    };
                }
                largest = f32::from_bits(
                    limits.0.iter().fold(0, |most, limit| most.max(limit.to_bits() as i32)) as u32,
                );
            }
            let Some(tile) = simd
                .run(Next { walk: self, positions, boxes, norm, limits: &limits, largest })
                .filter(|_| !progress.cancelled())
            else {
                return evaluated;
            };
            let range = positions.start.max(tile * TILE)..positions.end.min((tile + 1) * TILE);
            evaluated += (block.len() * range.len()) as u64;
            worker.run_kernel(left, block.clone(), tiles, std::slice::from_ref(&range), selection);
        }
    }
}

/// The largest reference distance from a left row to enough of some right positions, in and around a leaf.
fn furthest_around(bounds: &RadiusBounds<'_>, row: u32, leaf: usize, positions: &Range<usize>) -> f64 {
    let start = (leaf * TILE + TILE / 2).saturating_sub(bounds.rank / 2);
    let start = start.clamp(positions.start, positions.end - bounds.rank);
    let mut furthest = 0.0;
    for others in bounds.right.rows()[start..start + bounds.rank].chunks(TILE) {
        let mut distances = [MaybeUninit::new(0.0); TILE];
        bounds.problem.reference().distances(row, others, &mut distances[..others.len()]);
        // SAFETY: all were initialised to begin with.
        furthest =
            distances.iter().map(|distance| unsafe { distance.assume_init() }).fold(furthest, f64::max);
    }
    furthest
}

/// Keys that order the lanes in `mask` by their totals, each with its lane in the last bits.
#[inline(always)]
fn keys(totals: Line, mask: u32) -> [u32; TILE] {
    std::array::from_fn(|lane| {
        if mask & 1 << lane != 0 { totals.0[lane].to_bits() & !15 | lane as u32 } else { PADDING }
    })
}

/// The leaf among some positions that one row of a block reaches by always taking the nearest box.
struct Leaf<'a> {
    lines: &'a [Line],
    lane: usize,
    positions: &'a Range<usize>,
    boxes: &'a Boxes<f32>,
    norm: Norm,
}

impl Kernel for Leaf<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> usize {
        let (Self { lines, lane, positions, boxes, norm }, mut node) = (self, 0);
        for level in (0..=boxes.top()).rev() {
            let own = lines.iter().map(|line| [line.0[lane]; 2]);
            let totals = lanes.store(gaps(lanes, norm, &[], boxes.children(level, node), own));
            let nearest =
                keys(totals, children_in(level, node, positions)).into_iter().fold(PADDING, u32::min);
            node = node * TILE + nearest as usize % TILE;
        }
        node
    }
}

/// The next tile that some row can reach.
struct Next<'a> {
    walk: &'a mut Walk,
    positions: &'a Range<usize>,
    boxes: &'a Boxes<f32>,
    norm: Norm,
    limits: &'a Line,
    largest: f32,
}

impl Kernel for Next<'_> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> Option<usize> {
        let Self { walk: Walk { stack, lines, extents }, positions, boxes, norm, limits, largest } = self;
        loop {
            let Waiting { level, child, gap } = stack.pop()?;
            let (level, child) = (level as usize, child as usize);
            if gap > largest {
                continue;
            }
            if level <= boxes.top() {
                let mut totals = lanes.splat(0.0);
                for (column, (extent, line)) in
                    boxes.children(level, child / TILE).iter().zip(&*lines).enumerate()
                {
                    let low = lanes.splat(extent[0].0[child % TILE]);
                    let high = lanes.splat(extent[1].0[child % TILE]);
                    totals = add_gap(
                        lanes,
                        norm,
                        boxes.periods.get(column),
                        totals,
                        [low, high],
                        [lanes.load(line); 2],
                    );
                }
                if lanes.at_most(totals, lanes.load(limits)) == 0 {
                    continue;
                }
            }
            if level == 0 {
                return Some(child);
            }
            let (children, exist) =
                (boxes.children(level - 1, child), children_in(level - 1, child, positions));
            let totals = gaps(lanes, norm, &boxes.periods, children, extents.iter().copied());
            let reached = lanes.at_most(totals, lanes.splat(largest)) & exist;
            let from_centre = gaps(
                lanes,
                norm,
                &boxes.periods,
                children,
                extents.iter().map(|extent| [(extent[0] + extent[1]) / 2.0; 2]),
            );
            let (mut order, totals) = ([keys(lanes.store(from_centre), reached)], lanes.store(totals));
            sort_list(lanes, &mut order);
            stack.extend(order[0][..reached.count_ones() as usize].iter().rev().map(|&key| {
                let lane = key as usize % TILE;
                Waiting { level: level as u32 - 1, child: (child * TILE + lane) as u32, gap: totals.0[lane] }
            }));
        }
    }
}
