//! The share of pairs that a tree would leave as candidates, from a tree over the sample.
//!
//! The sample's tree ends well above the real leaves. So each of some sampled rows takes the box of its sampled
//! node, and halves it round itself until it would hold a block of real rows.

use std::sync::Mutex;

use rayon::prelude::*;

use crate::index::{TREE_COLUMNS, widest};
use crate::runtime::lock;
use crate::space::{Norm, Problem};

/// Sampled rows that still say something of their box.
const FEWEST: usize = 8;

/// The lows, then the highs.
type Extent = [[f32; TREE_COLUMNS]; 2];

/// A sampled row, and the boxes of the nodes above it from the root down, each with its number of real rows.
struct Probe {
    point: [f32; TREE_COLUMNS],
    nodes: Vec<(Extent, f64)>,
}

pub struct Overlap {
    probes: Vec<Probe>,
    columns: usize,
    norm: Norm,
    limit: f32,
    /// The answers so far, since the cost model asks again for each plan.
    known: Mutex<Vec<([f64; 2], f64)>>,
}

impl Overlap {
    /// `effort` is the predicted time of the join, in seconds of one core.
    pub fn sample(problem: &Problem<'_>, effort: f64) -> Self {
        let (frame, sample, columns) = (problem.frame, problem.sample, problem.columns().min(TREE_COLUMNS));
        let point = |row: usize| {
            let mut point = [0.0; TREE_COLUMNS];
            point.iter_mut().zip(&frame.columns).for_each(|(value, column)| {
                *value = frame.working(column, sample.column(column.source)[row])
            });
            point
        };
        let mut points: Vec<_> = (0..sample.rows.len()).map(point).collect();
        let every = (points.len() / if effort > 0.2 { 256 } else { 96 }).max(1);
        let weight = problem.right.usable.len() as f64 / points.len().max(1) as f64;
        let mut probes = Vec::new();
        descend(&mut points, 0, every, columns, weight, &mut Vec::new(), &mut probes);
        let norm = problem.geometry.norm;
        Self {
            probes,
            columns,
            norm,
            limit: norm.total(problem.radius.outer * frame.scale) as f32,
            known: Mutex::default(),
        }
    }

    /// The share of pairs that lie in nodes of these two sizes whose boxes are in reach of each other.
    pub fn share(&self, sizes: [f64; 2]) -> f64 {
        let known = lock(&self.known).iter().find(|known| known.0 == sizes).copied();
        known.map_or_else(
            || {
                let share = self.count(sizes);
                lock(&self.known).push((sizes, share));
                share
            },
            |known| known.1,
        )
    }

    fn count(&self, sizes: [f64; 2]) -> f64 {
        let [left, right] = sizes
            .map(|size| self.probes.iter().map(|probe| probe.extent(size, self.columns)).collect::<Vec<_>>());
        let in_reach = |a: &Extent, b: &Extent| {
            let gaps: [f32; TREE_COLUMNS] =
                std::array::from_fn(|c| (a[0][c] - b[1][c]).max(b[0][c] - a[1][c]).max(0.0));
            gaps[..self.columns].iter().fold(0.0, |total, &gap| self.norm.add(total, gap.into())) as f32
                <= self.limit
        };
        // Each pair of probes is tried once, and none against itself.
        let count = |(i, a): (usize, &Extent)| right[i + 1..].iter().filter(|b| in_reach(a, b)).count();
        let pairs = self.probes.len() * self.probes.len().saturating_sub(1) / 2;
        left.par_iter().enumerate().with_min_len(16).map(count).sum::<usize>() as f64 / pairs.max(1) as f64
    }
}

/// Splits `points`, which start at place `first`, and makes a probe of the point at every `every`-th place.
fn descend(
    points: &mut [[f32; TREE_COLUMNS]],
    first: usize,
    every: usize,
    columns: usize,
    weight: f64,
    path: &mut Vec<(Extent, f64)>,
    probes: &mut Vec<Probe>,
) {
    let mut extent = [[f32::MAX; TREE_COLUMNS], [f32::MIN; TREE_COLUMNS]];
    for point in points.iter() {
        extent = [
            std::array::from_fn(|c| extent[0][c].min(point[c])),
            std::array::from_fn(|c| extent[1][c].max(point[c])),
        ];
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
        for (low, high) in lows.iter_mut().zip(highs) {
            let margin = (*high - *low) / (2 * FEWEST) as f32;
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
