//! The search of a tree for one row by itself: nearest box first, with its best neighbours in a heap.
//!
//! It serves a tree in double precision, and the look-up of a few rows in any tree. Its totals are the reference distance's, so
//! nothing is measured again.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::boxes::{self, Boxes, children_in};
use super::double::{self, GONE, Totals, at_most, least, with_norm};
use super::layout::{Directory, Layout};
use super::screen::Screen;
use super::sink::TilePair;
use crate::data::Neighbour;
use crate::index::TREE_COLUMNS;
use crate::runtime::{Kernel, Lanes, Line, TILE, ones};
use crate::space::{Geometry, Norm, Problem, Scale, rival_total};

/// Enough for 2^31 rows.
const MOST_LEVELS: usize = 7;

/// A thread's buffers.
#[derive(Default)]
pub struct Descent {
    /// Each neighbour has the bits of its total.
    heap: BinaryHeap<(Neighbour, u64)>,
    /// What the last search found, nearest first.
    pub found: Vec<Neighbour>,
}

/// Finds a point's nearest rows among some right positions, or in a range join all its matches. Returns the number of pairs
/// evaluated, or `None` if that would be more than `most`.
pub struct Descend<'a> {
    pub descent: &'a mut Descent,
    /// As the metric's norm sees it.
    pub point: &'a [f64],
    /// Its position among left rows, if it has one.
    pub left: Option<(&'a Layout, usize)>,
    /// A right row that is left out.
    pub own: Option<u32>,
    pub positions: Range<usize>,
    pub most: u64,
    /// It has a tree.
    pub right: &'a Layout,
    pub problem: &'a Problem<'a>,
}

/// A tree as one point sees it.
trait View {
    /// Whether its totals are minus the sums of products, and so are distances already.
    const HAS_PRODUCTS: bool = false;

    fn top(&self) -> usize;

    /// The totals of the gaps to a node's children, in the units of its boxes.
    fn gaps<L: Lanes>(&self, lanes: L, norm: Norm, level: usize, node: usize) -> Totals;

    /// No box with larger gaps than this holds a row within a total. It is finite.
    fn reach(&self, _: Norm, total: f64) -> f64 {
        total.min(f64::MAX)
    }

    /// The totals to the rows of a tile. If none is within `limit`, they may be partial.
    fn totals(&self, geometry: &Geometry, norm: Norm, point: &[f64], limit: f64, tile: usize) -> Totals;

    /// The tree, if its gaps are sure never to exceed a total.
    fn exact(&self) -> Option<&double::Tree> {
        None
    }
}

struct DoubleView<'a> {
    tree: &'a double::Tree,
    own: [[f64; 2]; TREE_COLUMNS],
}

impl View for DoubleView<'_> {
    fn top(&self) -> usize {
        self.tree.boxes.top()
    }

    #[inline(always)]
    fn gaps<L: Lanes>(&self, _: L, norm: Norm, level: usize, node: usize) -> Totals {
        double::gaps(norm, &self.tree.boxes.periods, self.tree.boxes.children(level, node), &self.own)
    }

    #[inline(always)]
    fn totals(&self, geometry: &Geometry, norm: Norm, point: &[f64], limit: f64, tile: usize) -> Totals {
        let lines = self.tree.tile(tile);
        double::totals(
            geometry,
            norm,
            point,
            limit,
            #[inline(always)]
            |column| lines[column],
        )
    }

    fn exact(&self) -> Option<&double::Tree> {
        Some(self.tree)
    }
}

/// Its boxes have all columns.
struct ProductView<'a> {
    tree: &'a double::Tree,
    point: &'a [f64],
}

impl View for ProductView<'_> {
    const HAS_PRODUCTS: bool = true;

    fn top(&self) -> usize {
        self.tree.boxes.top()
    }

    #[inline(always)]
    fn gaps<L: Lanes>(&self, _: L, _: Norm, level: usize, node: usize) -> Totals {
        double::products(self.point, self.tree.boxes.children(level, node).iter().map(|ends| ends.each_ref()))
    }

    #[inline(always)]
    fn totals(&self, _: &Geometry, _: Norm, point: &[f64], _: f64, tile: usize) -> Totals {
        double::products(point, self.tree.tile(tile).iter().map(|line| [line; 2]))
    }

    fn exact(&self) -> Option<&double::Tree> {
        Some(self.tree)
    }
}

/// Its tiles are too coarse, so rows are read from the input.
struct SingleView<'a> {
    boxes: &'a Boxes<f32>,
    own: [f32; TREE_COLUMNS],
    length: f64,
    right: &'a Layout,
    problem: &'a Problem<'a>,
}

impl View for SingleView<'_> {
    fn top(&self) -> usize {
        self.boxes.top()
    }

    #[inline(always)]
    fn gaps<L: Lanes>(&self, lanes: L, norm: Norm, level: usize, node: usize) -> Totals {
        let (children, own) = (self.boxes.children(level, node), self.own.iter().map(|&value| [value; 2]));
        lanes.store(boxes::gaps(lanes, norm, &self.boxes.periods, children, own)).0.map(f64::from)
    }

    #[inline(always)]
    fn reach(&self, norm: Norm, total: f64) -> f64 {
        let outer = Scale::new(self.problem.frame.scale).outer(norm.distance(total));
        self.problem.bound.largest_sum(outer, self.length).min(f32::MAX).into()
    }

    #[inline(always)]
    fn totals(&self, geometry: &Geometry, norm: Norm, point: &[f64], limit: f64, tile: usize) -> Totals {
        double::totals(
            geometry,
            norm,
            point,
            limit,
            #[inline(always)]
            |column| {
                let mut line = Line([0.0; TILE]);
                self.problem.right.column(self.right.rows_from(tile * TILE), column, &mut line.0);
                line
            },
        )
    }
}

impl Kernel for Descend<'_> {
    type Output = Option<u64>;

    #[inline(always)]
    fn run<L: Lanes>(mut self, lanes: L) -> Option<u64> {
        let Self { point, right, problem: problem @ Problem { frame, geometry, .. }, .. } = self;
        let sought = if problem.query.is_nearest() { problem.sought() } else { usize::MAX };
        let evaluated = match &right.directory {
            _ if self.positions.is_empty() || sought == 0 => Some(0),
            Directory::Double(tree) if geometry.scoring().is_some() => {
                self.search(lanes, geometry.norm, &ProductView { tree, point }, sought)
            }
            Directory::Double(tree) => {
                let mut view = DoubleView { tree, own: [[0.0; 2]; TREE_COLUMNS] };
                view.own.iter_mut().zip(&tree.sources).for_each(|(own, &source)| *own = [point[source]; 2]);
                with_norm!(norm = geometry.norm, self.search(lanes, norm, &view, sought))
            }
            Directory::Tree(boxes) => {
                let mut own = [0.0; TREE_COLUMNS];
                own.iter_mut()
                    .zip(&frame.columns)
                    .for_each(|(own, column)| *own = frame.working(column, point[column.source]));
                let norm = geometry.norm;
                let length = norm.length(own.iter().map(|&value| value.into()));
                self.search(lanes, norm, &SingleView { boxes, own, length, right, problem }, sought)
            }
            _ => unreachable!("it has a tree"),
        };
        let Descent { heap, found } = self.descent;
        found.clear();
        found.extend(heap.drain().map(|(neighbour, _)| neighbour));
        found.sort_unstable();
        evaluated
    }
}

impl Descend<'_> {
    #[inline(always)]
    fn search<L: Lanes, V: View>(&mut self, lanes: L, norm: Norm, view: &V, sought: usize) -> Option<u64> {
        let Self { descent: Descent { heap, .. }, point, left, own, positions, most, right, problem } = self;
        let Problem { geometry, query, radius, .. } = *problem;
        let mut limit = if V::HAS_PRODUCTS { query.eps } else { norm.total(radius.outer) };
        let mut reach = view.reach(norm, limit);
        // A child that is done with has infinite gaps.
        let mut waiting: [Totals; MOST_LEVELS] = [[0.0; TILE]; MOST_LEVELS];
        let (mut level, mut node, mut is_entered, mut evaluated) = (view.top(), 0, true, 0);
        loop {
            let children = &mut waiting[level];
            if std::mem::take(&mut is_entered) {
                *children = view.gaps(lanes, norm, level, node);
                ones(!children_in(level, node, positions) & 0xffff)
                    .for_each(|lane| children[lane] = f64::INFINITY);
            }
            let nearest = least(children);
            if nearest > reach {
                if level == view.top() {
                    return Some(evaluated);
                }
                (level, node) = (level + 1, node / TILE);
                continue;
            }
            let lane = at_most(lanes, children, nearest).trailing_zeros() as usize % TILE;
            children[lane] = f64::INFINITY;
            let child = node * TILE + lane;
            if let Some((tree, &(worst, total))) = view.exact().zip(heap.peek())
                && nearest >= f64::from_bits(total)
                && heap.len() == sought
            {
                let least = if V::HAS_PRODUCTS {
                    nearest
                } else if tree.is_point(level, node, lane) {
                    geometry.space.distance(nearest)
                } else {
                    geometry.space.least_distance(nearest)
                };
                if Neighbour::new(least, tree.lowest[level + 1][node][lane]) > worst {
                    continue;
                }
            }
            if level > 0 {
                (level, node, is_entered) = (level - 1, child, true);
                continue;
            }
            evaluated += TILE as u64;
            if evaluated > *most {
                return None;
            }
            let totals = view.totals(geometry, norm, point, limit, child);
            let mut within = at_most(lanes, &totals, limit) & TilePair::new(0..0, positions, child).inside;
            if let Some(left) = left.filter(|_| problem.has_conditions()) {
                let mut masks = std::array::from_fn(|lane| if lane == 0 { within } else { 0 });
                lanes.enter(Screen {
                    problem,
                    tiles: [left, (right, child * TILE)],
                    masks: &mut masks,
                    sums: None,
                });
                within = masks[0];
            }
            let rows =
                view.exact().map_or_else(|| right.rows_from(child * TILE), |tree| &tree.lowest[0][child]);
            for lane in ones(within) {
                let (total, other) = (totals[lane], rows[lane]);
                if total > limit || Some(other) == *own || other == GONE {
                    continue;
                }
                let distance = if V::HAS_PRODUCTS { total } else { geometry.space.distance(total) };
                let entry = (Neighbour::new(distance, other), total.to_bits());
                if entry.0.distance() > query.eps {
                    continue;
                }
                if heap.len() < sought {
                    heap.push(entry);
                } else if let Some(mut worst) = heap.peek_mut().filter(|worst| entry.0 < worst.0) {
                    *worst = entry;
                }
                if let Some(&(_, total)) = heap.peek().filter(|_| heap.len() == sought) {
                    let total = f64::from_bits(total);
                    limit = if V::HAS_PRODUCTS { total } else { rival_total(total, point.len()) };
                }
            }
            if within != 0 {
                reach = view.reach(norm, limit);
            }
        }
    }
}
