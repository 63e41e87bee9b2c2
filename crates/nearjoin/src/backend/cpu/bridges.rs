//! The search of a tree in double precision for the edges between components, as in ArborX (arXiv 2207.00514).
//!
//! A node whose rows are all in one component is passed over by that component's rows. Those of them that share a tile go down the
//! tree together, nearest box first, no further than the lightest edge that their component is known to have.

use std::cmp::Reverse;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::boxes::children_in;
use super::double::{self, Levels, Tree, at_most, lowest};
use crate::backend::Bridges;
use crate::data::{Edge, OUTSIDE, Round};
use crate::index::TREE_COLUMNS;
use crate::runtime::{Context, Hold, Kernel, Lanes, Result, TILE, ones};
use crate::space::Problem;

/// Boxes in more columns prune too little.
const MOST_COLUMNS: usize = 8;
/// The component of a node that has several.
const MIXED: u32 = OUTSIDE - 1;

/// A node that is still to be searched: its level, its number there, the total of its gaps, and its lowest row.
type Step = (usize, usize, f64, u32);

/// Those of a key, which order as it does.
#[inline(always)]
fn leading_bits(key: u64) -> u32 {
    (key >> 32).min(i32::MAX as u64) as u32
}

pub struct BridgeTree<'a> {
    problem: Problem<'a>,
    context: Context<'a>,
    /// The row at each position.
    rows: Vec<u32>,
    tree: Tree,
    /// The [`leading_bits`] of the least core distance under each node. Those are the same in every round.
    lightest: OnceLock<Levels>,
    _hold: Hold,
}

impl<'a> BridgeTree<'a> {
    /// `None` if it does not suit the rows, or does not fit.
    pub fn new(problem: Problem<'a>, context: Context<'a>) -> Result<Option<Self>> {
        let (Problem { right: table, frame, geometry, .. }, progress) = (problem, context.progress);
        let suits = table.columns <= MOST_COLUMNS && geometry.scoring().is_none();
        let bytes = ((9 * table.columns + 42) * table.usable.len()) as u64;
        let Some(Ok(_hold)) = suits.then(|| context.budget.reserve(bytes, "the tree")) else {
            return Ok(None);
        };
        let mut rows = Vec::from_iter(table.usable.iter());
        let tree = context.stage("index", || Tree::new(table, frame, &mut rows, &[], progress));
        progress
            .check()
            .map(|()| Some(Self { problem, context, rows, tree, lightest: OnceLock::new(), _hold }))
    }
}

impl Bridges for BridgeTree<'_> {
    fn search(&self, round: Round<'_>) -> Result<Vec<Edge>> {
        let Context { tune, progress, recorder, .. } = self.context;
        let (edges, evaluated): (Vec<_>, Vec<_>) = self.context.stage("refine", || {
            let shared = |own: &[u32; TILE]| if *own == [own[0]; TILE] { own[0] } else { MIXED };
            let labels = &self.tree.levels(&self.rows, |row| round.components[row as usize], shared);
            let core = |row: u32| leading_bits((round.cores[row as usize] + 0.0).to_bits());
            let lightest = self.lightest.get_or_init(|| self.tree.levels(&self.rows, core, lowest));
            let search = |(mut edges, mut evaluated, mut stack): (Vec<Edge>, u64, Vec<Step>),
                          (tile, rows): (usize, &[u32])| {
                let mask_of = |test: &dyn Fn(usize) -> bool| {
                    (0..rows.len()).map(|lane| u32::from(test(lane)) << lane).sum::<u32>()
                };
                let mut waiting = mask_of(&|lane| round.in_doubt[rows[lane] as usize]);
                while waiting != 0 && !progress.cancelled() {
                    let component = labels[0][tile][waiting.trailing_zeros() as usize];
                    let group = waiting & mask_of(&|lane| labels[0][tile][lane] == component);
                    let descent = Descent {
                        index: self,
                        round,
                        labels,
                        lightest,
                        tile,
                        group,
                        component,
                        stack: &mut stack,
                    };
                    let (edge, own) = tune.simd.run(descent);
                    edges.extend((edge != Edge::NONE).then_some(edge));
                    (waiting, evaluated) = (waiting & !group, evaluated + own);
                }
                (edges, evaluated, stack)
            };
            let found = self.rows.par_chunks(TILE).enumerate().fold(Default::default, search);
            found.map(|(edges, evaluated, _)| (edges, evaluated)).unzip()
        });
        recorder.count("evaluated", evaluated.into_iter().sum());
        progress.check().map(|()| edges.concat())
    }
}

/// Finds the first edge of some rows of one tile and one component, and counts the pairs evaluated.
struct Descent<'a> {
    index: &'a BridgeTree<'a>,
    round: Round<'a>,
    /// The component under each node.
    labels: &'a Levels,
    lightest: &'a Levels,
    tile: usize,
    /// Their lanes.
    group: u32,
    component: u32,
    stack: &'a mut Vec<Step>,
}

impl Kernel for Descent<'_> {
    type Output = (Edge, u64);

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> (Edge, u64) {
        let Self {
            index: BridgeTree { problem, rows, tree, .. },
            round,
            labels,
            lightest,
            stack,
            tile,
            group,
            component,
        } = self;
        let (Problem { geometry, .. }, columns) = (*problem, problem.columns());
        let (norm, bound, own_lines) = (geometry.norm, &round.bounds[component as usize], tree.tile(tile));
        let mut own = [[f64::INFINITY, f64::NEG_INFINITY]; TREE_COLUMNS];
        // Each row as a box.
        let mut points = [[own_lines[0]; 2]; MOST_COLUMNS];
        for ((own, point), &line) in own.iter_mut().zip(&mut points).zip(own_lines) {
            *point = [line; 2];
            let values = ones(group).map(|lane| line.0[lane]);
            *own = values.fold(*own, |[low, high], value| [low.min(value), high.max(value)]);
        }
        let foreign =
            |labels: &[u32; TILE]| lanes.above(&labels.map(|label| u32::from(label != component)), 0);
        let own_lowest = ones(group).fold(u32::MAX, |least, lane| least.min(rows[tile * TILE + lane]));
        let (mut best, mut evaluated, mut seen) = (Edge::NONE, 0, u64::MAX);
        // No total beyond `limit` can match the bound, and none below `close` can tie with it.
        let (mut limit, mut close) = (f64::MAX, f64::MAX);
        stack.push((tree.boxes.top() + 1, 0, 0.0, 0));
        while let Some((level, node, gap, row)) = stack.pop() {
            if bound.load(Relaxed) < seen {
                seen = bound.load(Relaxed);
                let radius = geometry.radius(Edge::weight_of(seen));
                [limit, close] =
                    [radius.outer, radius.inner.max(0.0)].map(|own| norm.total(own).min(f64::MAX));
            }
            let is_too_late = || {
                let first = Edge::new(geometry.space.least_distance(gap), own_lowest, row);
                first.key > seen || first >= best
            };
            if gap > limit || gap >= close && is_too_late() {
                continue;
            }
            // No edge is lighter than either of its rows' core distances.
            let light =
                |level: usize, node: usize| !lanes.above(&lightest[level][node], leading_bits(seen) as i32);
            let (group, others) =
                (group & light(0, tile), foreign(&labels[level][node]) & light(level, node));
            if group == 0 || others == 0 {
                continue;
            }
            if level > 0 {
                let gaps =
                    double::gaps(norm, &tree.boxes.periods, tree.boxes.children(level - 1, node), &own);
                let wanted =
                    at_most(lanes, &gaps, limit) & others & children_in(level - 1, node, &(0..rows.len()));
                let depth = stack.len();
                let child =
                    |lane| (level - 1, node * TILE + lane, gaps[lane], tree.lowest[level][node][lane]);
                stack.extend(ones(wanted).map(child));
                stack[depth..].sort_unstable_by_key(|child| Reverse((child.2.to_bits(), child.3)));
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
