//! The search of a tree in double precision for the edges between components, as in ArborX (arXiv 2207.00514).
//!
//! A node whose rows are all in one component is passed over by that component's rows. Those of them that share a tile go down the
//! tree together, nearest box first, no further than the lightest edge that their component is known to have.

use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::boxes::children_in;
use super::double::{self, Tree, at_most};
use crate::backend::Bridges;
use crate::data::{Edge, OUTSIDE, Round};
use crate::index::{TREE_COLUMNS, tree};
use crate::runtime::{Context, Hold, Kernel, Lanes, Result, TILE, ones};
use crate::space::Problem;

/// Boxes in more columns prune too little.
const MOST_COLUMNS: usize = 8;
/// The component of a node that has several.
const MIXED: u32 = OUTSIDE - 1;

pub struct BridgeTree<'a> {
    problem: Problem<'a>,
    context: Context<'a>,
    /// The row at each position.
    rows: Vec<u32>,
    tree: Tree,
    _hold: Hold,
}

impl<'a> BridgeTree<'a> {
    /// `None` if it does not suit the rows, or does not fit.
    pub fn new(problem: Problem<'a>, context: Context<'a>) -> Result<Option<Self>> {
        let (Problem { right: table, frame, geometry, .. }, progress) = (problem, context.progress);
        let suits = table.columns <= MOST_COLUMNS && geometry.scoring().is_none();
        let bytes = ((9 * table.columns + 32) * table.usable.len()) as u64;
        let Some(Ok(_hold)) = suits.then(|| context.budget.reserve(bytes, "the tree")) else {
            return Ok(None);
        };
        let mut rows = Vec::from_iter(table.usable.iter());
        let tree = context.stage("index", || {
            tree::arrange::<f64>(table, frame, &mut rows, &[], TILE, progress);
            Tree::new(table, frame, &rows, progress)
        });
        progress.check().map(|()| Some(Self { problem, context, rows, tree, _hold }))
    }

    /// The component at each position, then of each tile, and so on up to the root's children. They are grouped by their parents.
    fn label(&self, components: &[u32]) -> Vec<Vec<[u32; TILE]>> {
        fn level<T: Sync>(children: &[T], label: impl Fn(&T) -> u32 + Sync) -> Vec<[u32; TILE]> {
            let node = |own: &[T]| std::array::from_fn(|lane| label(&own[lane.min(own.len() - 1)]));
            children.par_chunks(TILE).with_min_len(256).map(node).collect()
        }
        let mut levels = vec![level(&self.rows, |&row| components[row as usize])];
        for below in 0..=self.tree.boxes.top() {
            levels.push(level(&levels[below], |own| if *own == [own[0]; TILE] { own[0] } else { MIXED }));
        }
        levels
    }
}

impl Bridges for BridgeTree<'_> {
    fn search(&self, round: Round<'_>) -> Result<Vec<Edge>> {
        let Context { tune, progress, recorder, .. } = self.context;
        let (edges, evaluated): (Vec<_>, Vec<_>) = self.context.stage("refine", || {
            let labels = &self.label(round.components);
            let search = |(mut edges, mut evaluated): (Vec<Edge>, u64), (tile, rows): (usize, &[u32])| {
                let mask_of = |test: &dyn Fn(usize) -> bool| {
                    (0..rows.len()).map(|lane| u32::from(test(lane)) << lane).sum::<u32>()
                };
                let mut waiting = mask_of(&|lane| round.in_doubt[rows[lane] as usize]);
                while waiting != 0 && !progress.cancelled() {
                    let component = labels[0][tile][waiting.trailing_zeros() as usize];
                    let group = waiting & mask_of(&|lane| labels[0][tile][lane] == component);
                    let (edge, own) =
                        tune.simd.run(Descent { index: self, round, labels, tile, group, component });
                    edges.extend((edge != Edge::NONE).then_some(edge));
                    (waiting, evaluated) = (waiting & !group, evaluated + own);
                }
                (edges, evaluated)
            };
            self.rows.par_chunks(TILE).enumerate().fold(Default::default, search).unzip()
        });
        recorder.count("evaluated", evaluated.into_iter().sum());
        progress.check().map(|()| edges.concat())
    }
}

/// Finds the first edge of some rows of one tile and one component, and counts the pairs evaluated.
struct Descent<'a> {
    index: &'a BridgeTree<'a>,
    round: Round<'a>,
    labels: &'a [Vec<[u32; TILE]>],
    tile: usize,
    /// Their lanes.
    group: u32,
    component: u32,
}

impl Kernel for Descent<'_> {
    type Output = (Edge, u64);

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> (Edge, u64) {
        let Self { index: BridgeTree { problem, rows, tree, .. }, round, labels, tile, group, component } =
            self;
        let (Problem { geometry, frame, .. }, columns) = (*problem, problem.columns());
        let (norm, bound, own_lines) = (geometry.norm, &round.bounds[component as usize], tree.tile(tile));
        let mut own = [[f64::INFINITY, f64::NEG_INFINITY]; TREE_COLUMNS];
        // Each row as a box.
        let mut points = [[own_lines[0]; 2]; MOST_COLUMNS];
        for ((own, point), column) in own.iter_mut().zip(&mut points).zip(frame.columns.iter()) {
            *point = [own_lines[column.source]; 2];
            let values = ones(group).map(|lane| own_lines[column.source].0[lane]);
            *own = values.fold(*own, |[low, high], value| [low.min(value), high.max(value)]);
        }
        let foreign =
            |labels: &[u32; TILE]| lanes.above(&labels.map(|label| u32::from(label != component)), 0);
        let (mut best, mut evaluated, mut seen, mut limit) = (Edge::NONE, 0, u64::MAX, f64::MAX);
        // Each has its level in `labels`, its number there, and the total of its gaps.
        let mut stack = vec![(tree.boxes.top() + 1, 0, 0.0)];
        while let Some((level, node, gap)) = stack.pop() {
            if bound.load(Relaxed) < seen {
                seen = bound.load(Relaxed);
                limit = norm.total(geometry.radius(Edge::weight_of(seen)).outer).min(f64::MAX);
            }
            if gap > limit {
                continue;
            }
            let others = foreign(&labels[level][node]);
            if level > 0 {
                let gaps =
                    double::gaps(norm, &tree.boxes.periods, tree.boxes.children(level - 1, node), &own);
                let wanted =
                    at_most(lanes, &gaps, limit) & others & children_in(level - 1, node, &(0..rows.len()));
                let depth = stack.len();
                stack.extend(ones(wanted).map(|lane| (level - 1, node * TILE + lane, gaps[lane])));
                stack[depth..].sort_unstable_by_key(|child| !child.2.to_bits());
                continue;
            }
            let (others, lines) =
                (others & !(u32::MAX << (rows.len() - node * TILE).min(TILE)), tree.tile(node));
            // The rows' own box may be far larger than any one row needs.
            let mut leaf = [[0.0; 2]; MOST_COLUMNS];
            leaf.iter_mut()
                .zip(tree.boxes.children(0, node / TILE))
                .for_each(|(leaf, ends)| *leaf = [ends[0].0[node % TILE], ends[1].0[node % TILE]]);
            let near =
                at_most(lanes, &double::gaps(norm, &tree.boxes.periods, &points[..columns], &leaf), limit);
            for lane in ones(group & near) {
                let (row, mut point) = (rows[tile * TILE + lane], [0.0; MOST_COLUMNS]);
                point.iter_mut().zip(own_lines).for_each(|(value, line)| *value = line.0[lane]);
                let totals = double::totals(
                    geometry,
                    norm,
                    &point[..columns],
                    limit,
                    #[inline(always)]
                    |column| lines[column],
                );
                for lane in ones(at_most(lanes, &totals, limit) & others) {
                    let other = rows[node * TILE + lane];
                    let least = round.cores[row as usize].max(round.cores[other as usize]);
                    best = best.min(Edge::new(geometry.space.distance(totals[lane]).max(least), row, other));
                }
                evaluated += TILE as u64;
            }
            if best.key < seen {
                bound.fetch_min(best.key, Relaxed);
            }
        }
        (best, evaluated)
    }
}
