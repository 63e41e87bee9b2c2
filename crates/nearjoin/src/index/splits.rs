//! Space cut into *leaves* by nested median splits of a sample. Leaves with adjacent numbers tend to be near each other.
//!
//! Rows of different groups never meet, so a split parts groups wherever that leaves both sides enough.

use super::grid::Axis;
use super::tree::TREE_COLUMNS;
use crate::data::{Rows, Table};

/// Each step of a descent waits for the one before, so this many rows go side by side.
const TOGETHER: usize = 64;

/// A row's values in the columns, and then its group.
type Point = [f64; TREE_COLUMNS + 1];

pub struct Splits<'c> {
    /// Those of a table that it looks at.
    columns: &'c [usize],
    /// The place in a [`Point`], and the value, at which each node splits. The root is 1, and a node's children are `2 * node` and the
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
            let group = f64::from(table.group(row));
            std::array::from_fn(|place| columns.get(place).map_or(group, |&column| table.value(row, column)))
        };
        let mut own = Self { columns, nodes: vec![(0, 0.0); leaves] };
        own.split(&mut Vec::from_iter(sample.iter().map(point)), 1, axes);
        own
    }

    fn split(&mut self, sample: &mut [Point], node: usize, axes: &[Axis]) {
        if node >= self.nodes.len() || sample.is_empty() {
            return;
        }
        let (column, value, middle) = self.by_group(sample).unwrap_or_else(|| self.by_place(sample, axes));
        self.nodes[node] = (column, value);
        if middle < sample.len() {
            sample.select_nth_unstable_by(middle, |a, b| a[column].total_cmp(&b[column]));
        }
        let (low, high) = sample.split_at_mut(middle);
        self.split(low, 2 * node, axes);
        self.split(high, 2 * node + 1, axes);
    }

    /// The place and the value of a split, and the points below it.
    fn by_group(&self, sample: &mut [Point]) -> Option<(usize, f64, usize)> {
        let (place, middle) = (self.columns.len(), sample.len() / 2);
        let median = median(sample, place);
        let splits = [median, median + 1.0].map(|value| (place, value, below(sample, place, value)));
        let best = splits.into_iter().min_by_key(|split| split.2.abs_diff(middle));
        best.filter(|split| split.2.abs_diff(middle) < middle / 2)
    }

    fn by_place(&self, sample: &mut [Point], axes: &[Axis]) -> (usize, f64, usize) {
        let spread = |column: usize| {
            let values = || sample.iter().step_by(sample.len().div_ceil(64)).map(|point| point[column]);
            let mean = values().sum::<f64>() / values().count() as f64;
            (column, values().map(|value| (value - mean).abs()).sum::<f64>())
        };
        let columns = if axes.is_empty() { self.columns.len() } else { axes.len() };
        let widest = (0..columns).map(spread).max_by(|a, b| a.1.total_cmp(&b.1));
        let (column, middle) = (widest.map_or(0, |widest| widest.0), sample.len() / 2);
        let median = median(sample, column);
        let edge = axes.get(column).map(|axis| axis.edge_near(median));
        edge.map(|edge| (column, edge, below(sample, column, edge)))
            .filter(|split| split.2.abs_diff(middle) <= middle / 2)
            .unwrap_or((column, median, middle))
    }

    /// The lowest and the highest value that a leaf's rows may have in each column.
    pub fn region(&self, leaf: usize) -> Vec<[f64; 2]> {
        let (mut region, mut node) =
            (vec![[f64::NEG_INFINITY, f64::INFINITY]; self.columns.len()], self.nodes.len() + leaf);
        while node > 1 {
            let (column, value) = self.nodes[node / 2];
            if let Some([low, high]) = region.get_mut(column) {
                (*low, *high) = if node % 2 == 1 { (low.max(value), *high) } else { (*low, high.min(value)) };
            }
            node /= 2;
        }
        region
    }

    /// Visits some rows in order, each with its leaf, and its values followed by its group.
    #[inline]
    pub fn descend(&self, table: &Table<'_>, rows: &Rows, mut visit: impl FnMut(u32, usize, &[f64])) {
        let (width, leaves, mut values) = (self.columns.len() + 1, self.nodes.len(), [0.0; TOGETHER]);
        let mut points = vec![0.0; TOGETHER * width];
        for first in (0..rows.len()).step_by(TOGETHER) {
            let own: [u32; TOGETHER] = std::array::from_fn(|at| rows.get((first + at).min(rows.len() - 1)));
            for (place, &column) in self.columns.iter().enumerate() {
                table.column(&own, column, &mut values);
                values.iter().enumerate().for_each(|(at, &value)| points[at * width + place] = value);
            }
            own.iter()
                .enumerate()
                .for_each(|(at, &row)| points[(at + 1) * width - 1] = table.group(row).into());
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

fn median(sample: &mut [Point], place: usize) -> f64 {
    sample.select_nth_unstable_by(sample.len() / 2, |a, b| a[place].total_cmp(&b[place])).1[place]
}

fn below(sample: &[Point], place: usize, value: f64) -> usize {
    sample.iter().filter(|point| point[place] < value).count()
}
