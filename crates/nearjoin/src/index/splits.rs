//! Space cut into *leaves* by nested median splits of a sample. Leaves with adjacent numbers tend to be near each other.

use super::grid::Axis;
use super::tree::TREE_COLUMNS;
use crate::data::{Rows, Table};

/// Each step of a descent waits for the one before, so this many rows go side by side.
const TOGETHER: usize = 64;

type Point = [f64; TREE_COLUMNS];

pub struct Splits<'c> {
    /// Those of a table that it looks at.
    columns: &'c [usize],
    /// The place among those, and the value, at which each node splits. The root is 1, and a node's children are `2 * node` and the
    /// next.
    nodes: Vec<(usize, f64)>,
}

impl<'c> Splits<'c> {
    /// `leaves` is a power of two. With the `axes` of a grid, splits keep to those and prefer the edges of its cells.
    pub fn new(
        table: &Table<'_>,
        sample: &[u32],
        columns: &'c [usize],
        axes: &[Axis],
        leaves: usize,
    ) -> Self {
        let point = |&row: &u32| {
            std::array::from_fn(|place| columns.get(place).map_or(0.0, |&column| table.value(row, column)))
        };
        let mut own = Self { columns, nodes: vec![(0, 0.0); leaves] };
        own.split(&mut Vec::from_iter(sample.iter().map(point)), 1, axes);
        own
    }

    fn split(&mut self, sample: &mut [Point], node: usize, axes: &[Axis]) {
        if node >= self.nodes.len() || sample.is_empty() {
            return;
        }
        let spread = |column: usize| {
            let values = || sample.iter().step_by(sample.len().div_ceil(64)).map(|point| point[column]);
            let mean = values().sum::<f64>() / values().count() as f64;
            (column, values().map(|value| (value - mean).abs()).sum::<f64>())
        };
        let columns = if axes.is_empty() { self.columns.len() } else { axes.len() };
        let widest = (0..columns).map(spread).max_by(|a, b| a.1.total_cmp(&b.1));
        let (column, middle) = (widest.map_or(0, |widest| widest.0), sample.len() / 2);
        let median = sample.select_nth_unstable_by(middle, |a, b| a[column].total_cmp(&b[column])).1[column];
        let below = |value: f64| sample.iter().filter(|point| point[column] < value).count();
        let edge = axes
            .get(column)
            .map(|axis| (axis.edge_near(median), below(axis.edge_near(median))))
            .filter(|&(_, below)| below.abs_diff(middle) <= middle / 2);
        let (value, middle) = edge.unwrap_or((median, middle));
        self.nodes[node] = (column, value);
        if edge.is_some() && middle < sample.len() {
            sample.select_nth_unstable_by(middle, |a, b| a[column].total_cmp(&b[column]));
        }
        let (low, high) = sample.split_at_mut(middle);
        self.split(low, 2 * node, axes);
        self.split(high, 2 * node + 1, axes);
    }

    /// The lowest and the highest value that a leaf's rows may have in each column.
    pub fn region(&self, leaf: usize) -> Vec<[f64; 2]> {
        let (mut region, mut node) =
            (vec![[f64::NEG_INFINITY, f64::INFINITY]; self.columns.len()], self.nodes.len() + leaf);
        while node > 1 {
            let (column, value) = self.nodes[node / 2];
            let [low, high] = region[column];
            region[column] = if node % 2 == 1 { [low.max(value), high] } else { [low, high.min(value)] };
            node /= 2;
        }
        region
    }

    /// Visits some rows in order, each with its leaf and its values.
    #[inline]
    pub fn descend(&self, table: &Table<'_>, rows: &Rows, mut visit: impl FnMut(u32, usize, &[f64])) {
        let (width, leaves, mut values) = (self.columns.len(), self.nodes.len(), [0.0; TOGETHER]);
        let mut points = vec![0.0; TOGETHER * width];
        for first in (0..rows.len()).step_by(TOGETHER) {
            let own: [u32; TOGETHER] = std::array::from_fn(|at| rows.get((first + at).min(rows.len() - 1)));
            for (place, &column) in self.columns.iter().enumerate() {
                table.column(&own, column, &mut values);
                values.iter().enumerate().for_each(|(at, &value)| points[at * width + place] = value);
            }
            let mut nodes = [1; TOGETHER];
            for _ in 0..leaves.ilog2() {
                for (at, node) in nodes.iter_mut().enumerate() {
                    let (column, value) = self.nodes[*node];
                    *node = 2 * *node + usize::from(points[at * width + column] >= value);
                }
            }
            for at in 0..TOGETHER.min(rows.len() - first) {
                visit(own[at], nodes[at] - leaves, &points[at * width..][..width]);
            }
        }
    }
}
