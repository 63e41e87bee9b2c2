//! The share of pairs that a tree would leave as candidates, from a tree over the sample.
//!
//! The sample's tree ends well above the real leaves. So each of some sampled rows takes the box of its sampled
//! node, and halves it round itself until it would hold a block of real rows.

use std::sync::Mutex;

use crate::index::{TREE_COLUMNS, widest};
use crate::runtime::lock;
use crate::space::{Norm, Problem, Sample};

/// Sampled rows that still say something of their box.
const FEWEST: usize = 8;
const LEFT_PROBES: usize = 16;

type Point = [f64; TREE_COLUMNS];

/// The lows, then the highs.
type Extent = [Point; 2];

/// A sampled row, and the boxes of the nodes above it from the root down, each with its number of real rows.
struct Probe {
    point: Point,
    nodes: Vec<(Extent, f64)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Question {
    Share([f64; 2]),
    FromLeft(f64),
}

pub struct Overlap {
    probes: Vec<Probe>,
    /// Sampled left rows, if the nearest rows of another side are sought and the tree has every column.
    left: Vec<Point>,
    /// The place of the last neighbour sought among the probes, from 0.
    last: usize,
    sought: Option<usize>,
    columns: usize,
    /// All columns, as a multiple of those.
    all_columns: f64,
    norm: Norm,
    limit: f64,
    /// The answers so far, since the cost model asks again for each plan.
    known: Mutex<Vec<(Question, f64)>>,
}

impl Overlap {
    /// `effort` is the predicted time of the join, in seconds of one core.
    pub fn sample(problem: &Problem<'_>, effort: f64) -> Self {
        let (frame, sample, columns) = (problem.frame, problem.sample, problem.columns().min(TREE_COLUMNS));
        let point = |sample: &Sample, row: usize| {
            let mut point = [0.0; TREE_COLUMNS];
            let values = point.iter_mut().zip(&frame.columns);
            values.for_each(|(value, column)| *value = sample.column(column.source)[row]);
            point
        };
        let all = |sample: &Sample| (0..sample.rows.len()).map(|row| point(sample, row)).collect::<Vec<_>>();
        let has_left = problem.query.is_nearest() && !problem.is_self_join() && columns == problem.columns();
        let left = if has_left { all(&Sample::of(problem.left, LEFT_PROBES, 8)) } else { Vec::new() };
        let mut points = all(sample);
        let every = (points.len() / if effort > 0.2 { 256 } else { 96 }).max(1);
        let weight = problem.met() / points.len().max(1) as f64;
        let mut probes = Vec::new();
        descend(&mut points, 0, every, columns, weight, &mut Vec::new(), &mut probes);
        let norm = problem.geometry.norm;
        Self {
            last: (problem.sought() as f64 * probes.len() as f64 / problem.met().max(1.0)) as usize,
            sought: problem.query.k.map(|_| problem.sought()),
            probes,
            left,
            columns,
            all_columns: problem.columns() as f64 / columns as f64,
            norm,
            limit: norm.total(problem.radius.outer),
            known: Mutex::default(),
        }
    }

    /// The share of pairs that lie in nodes of these two sizes whose boxes are in reach of each other.
    pub fn share(&self, sizes: [f64; 2]) -> f64 {
        self.once(Question::Share(sizes), || self.count(sizes))
    }

    fn once(&self, question: Question, work_out: impl FnOnce() -> f64) -> f64 {
        let known = lock(&self.known).iter().find(|known| known.0 == question).map(|known| known.1);
        known.unwrap_or_else(|| {
            let share = work_out();
            lock(&self.known).push((question, share));
            share
        })
    }

    /// About the most that left rows reach, as a share of the nodes of this size. Each has its own radius, taken from the probes.
    /// A row far from the right side has a long one, and yet reaches only the nodes that face it.
    pub fn reached_from_left(&self, size: f64) -> f64 {
        if self.left.is_empty() || self.last >= self.probes.len() {
            return 1.0;
        }
        self.once(Question::FromLeft(size), || self.count_from_left(size))
    }

    fn count_from_left(&self, size: f64) -> f64 {
        let nodes: Vec<_> = self.probes.iter().map(|probe| probe.extent(size, self.columns)).collect();
        let reached = |&point: &Point| {
            let gap = |extent: &Extent| self.gap(&[point; 2], extent);
            let mut totals: Vec<_> = self.probes.iter().map(|probe| gap(&[probe.point; 2])).collect();
            let limit = *totals.select_nth_unstable_by(self.last, f64::total_cmp).1;
            nodes.iter().filter(|node| gap(node) <= limit).count()
        };
        self.left.iter().map(reached).sum::<usize>() as f64 / (self.left.len() * nodes.len()) as f64
    }

    /// The norm's total of the gaps between two boxes.
    #[inline]
    fn gap(&self, a: &Extent, b: &Extent) -> f64 {
        let gaps = (0..self.columns.min(TREE_COLUMNS)).map(|c| {
            let (above, below) = (a[0][c] - b[1][c], b[0][c] - a[1][c]);
            let gap = if above > below { above } else { below };
            if gap > 0.0 { gap } else { 0.0 }
        });
        gaps.fold(0.0, |total, gap| self.norm.add(total, gap))
    }

    /// A row in a clump searches less far than usual for its nearest: not across a box that holds enough of them.
    fn limit_of(&self, probe: &Probe) -> f64 {
        let across = |sought: usize| {
            let [lows, highs] = probe.extent(2.0 * sought.max(FEWEST) as f64, self.columns);
            self.gap(&[lows; 2], &[highs; 2]) * self.all_columns
        };
        self.sought.map_or(self.limit, |sought| self.limit.min(across(sought)))
    }

    fn count(&self, sizes: [f64; 2]) -> f64 {
        let [left, right] = sizes
            .map(|size| self.probes.iter().map(|probe| probe.extent(size, self.columns)).collect::<Vec<_>>());
        // Each pair of probes is tried once, and none against itself.
        let count = |(i, a): (usize, &Extent)| {
            let limit = self.limit_of(&self.probes[i]);
            right[i + 1..].iter().filter(|b| self.gap(a, b) <= limit).count()
        };
        let pairs = self.probes.len() * self.probes.len().saturating_sub(1) / 2;
        left.iter().enumerate().map(count).sum::<usize>() as f64 / pairs.max(1) as f64
    }
}

/// Splits `points`, which start at place `first`, and makes a probe of the point at every `every`-th place.
fn descend(
    points: &mut [Point],
    first: usize,
    every: usize,
    columns: usize,
    weight: f64,
    path: &mut Vec<(Extent, f64)>,
    probes: &mut Vec<Probe>,
) {
    let mut extent = [[f64::MAX; TREE_COLUMNS], [f64::MIN; TREE_COLUMNS]];
    for point in points.iter() {
        for (c, &value) in point.iter().enumerate().take(columns) {
            extent[0][c] = if value < extent[0][c] { value } else { extent[0][c] };
            extent[1][c] = if value > extent[1][c] { value } else { extent[1][c] };
        }
    }
    path.push((extent, points.len() as f64 * weight));
    if points.len() < 2 * FEWEST {
        let chosen = points.iter().zip(first..).filter(|(_, place)| place % every == 0);
        probes.extend(chosen.map(|(&point, _)| Probe { point, nodes: path.clone() }));
    } else {
        let (len, middle) = (points.len(), points.len() / 2);
        let column = widest(columns, (0..len as u32).step_by(len.div_ceil(32)), &|row, column| {
            points[row as usize][column]
        });
        points.select_nth_unstable_by(middle, |a, b| a[column].total_cmp(&b[column]));
        let (lower, upper) = points.split_at_mut(middle);
        descend(lower, first, every, columns, weight, path, probes);
        descend(upper, first + middle, every, columns, weight, path, probes);
    }
    path.pop();
}

impl Probe {
    /// The box of the node of about `size` real rows that holds this row.
    fn extent(&self, size: f64, columns: usize) -> Extent {
        let (mut extent, mut rows) =
            self.nodes[self.nodes.partition_point(|node| node.1 > size * 1.4).min(self.nodes.len() - 1)];
        // A few rows span less than their node does.
        let [lows, highs] = &mut extent;
        for (low, high) in lows.iter_mut().zip(highs).take(columns) {
            let margin = (*high - *low) / (2 * FEWEST) as f64;
            (*low, *high) = (*low - margin, *high + margin);
        }
        while rows > size * 1.4 {
            let width = |c: &usize| extent[1][*c] - extent[0][*c];
            let c = (0..columns).max_by(|a, b| width(a).total_cmp(&width(b))).unwrap_or(0);
            let middle = (extent[0][c] + extent[1][c]) / 2.0;
            extent[usize::from(self.point[c] < middle)][c] = middle;
            rows /= 2.0;
        }
        extent
    }
}
