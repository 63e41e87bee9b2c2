//! Rows cut into a few hundred cells, each with a box round it.
//!
//! Under an index, cells are compact: they come from nested median splits of a sample. Under a scan, or where a list of all
//! rows would not fit, they are runs of consecutive rows, which need no copy and are still compact in sorted input. Boxes are
//! taken from the rows afterwards, so any cut gives the same answer.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use rayon::prelude::*;

use crate::data::{Rows, Table};
use crate::index::{Axis, TREE_COLUMNS};
use crate::runtime::Progress;
use crate::space::{Geometry, Problem};

/// The lowest and the highest value in each leading column.
#[derive(Clone, Copy)]
pub struct Bounds([[f64; 2]; TREE_COLUMNS]);

pub struct Cell {
    pub rows: Rows,
    pub bounds: Bounds,
}

/// Some of a cell's rows.
#[derive(Clone)]
pub struct CellPart<'c> {
    pub cell: &'c Cell,
    places: Range<usize>,
}

/// The columns that boxes have, and how distances add up.
pub struct BoxColumns {
    columns: Vec<usize>,
    /// Those of the workers' grid, if any. A cut across its cells would leave their blocks half empty.
    axes: Vec<Axis>,
    geometry: Geometry,
}

impl Bounds {
    const EMPTY: Self = Self([[f64::INFINITY, f64::NEG_INFINITY]; TREE_COLUMNS]);

    fn cover(&mut self, other: &[[f64; 2]]) {
        self.0
            .iter_mut()
            .zip(other)
            .for_each(|(own, other)| *own = [own[0].min(other[0]), own[1].max(other[1])]);
    }
}

impl BoxColumns {
    pub fn new(problem: &Problem<'_>, axes: &[Axis]) -> Self {
        let columns = problem.frame.columns.iter().take(TREE_COLUMNS).map(|column| column.source).collect();
        Self { columns, axes: axes.to_vec(), geometry: problem.geometry.clone() }
    }

    #[inline]
    pub fn point(&self, table: &Table<'_>, row: u32) -> Bounds {
        let mut point = Bounds::EMPTY;
        point
            .0
            .iter_mut()
            .zip(&self.columns)
            .for_each(|(ends, &column)| *ends = [table.value(row, column); 2]);
        point
    }

    /// [`Geometry::gap`].
    #[inline]
    pub fn gap(&self, a: &Bounds, b: &Bounds) -> f64 {
        self.geometry.gap(self.columns.iter().copied().zip(a.0.iter().copied().zip(b.0.iter().copied())))
    }

    /// Roughly the share of their pairs that are within `radius` in every column.
    pub fn closeness(&self, a: &Bounds, b: &Bounds, radius: f64) -> f64 {
        let share = |(a, b): (&[f64; 2], &[f64; 2])| {
            let [a, b, both] = [a[1] - a[0], b[1] - b[0], a[1].min(b[1]) - a[0].max(b[0])]
                .map(|length| length + 2.0 * radius);
            let share = 2.0 * radius / a * (both / b);
            if share.is_nan() { 1.0 } else { share.clamp(1e-9, 1.0) }
        };
        a.0.iter().zip(&b.0).take(self.columns.len()).map(share).product()
    }

    /// About `count` cells, a power of two, none of them empty. Neighbours in the list tend to be near each other.
    /// They are incomplete if it is cancelled.
    pub fn cut(
        &self,
        table: &Table<'_>,
        rows: &Rows,
        count: usize,
        compact: bool,
        progress: Progress<'_>,
    ) -> Vec<Cell> {
        let (len, usual) = (rows.len(), rows.len().div_ceil(count).max(1));
        let runs = |rows: &Rows, size: usize| -> Vec<_> {
            (0..rows.len())
                .step_by(size)
                .map(|start| rows.part(start..rows.len().min(start + size)))
                .collect()
        };
        if !compact {
            let cell = |rows: Rows| {
                let mut bounds = Bounds::EMPTY;
                rows.iter()
                    .take_while(|_| !progress.cancelled())
                    .for_each(|row| bounds.cover(&self.point(table, row).0[..self.columns.len()]));
                Cell { rows, bounds }
            };
            return runs(rows, usual).into_par_iter().map(cell).collect();
        }
        let mut sample: Vec<_> =
            rows.sample(16 * count, 9).into_iter().map(|row| self.point(table, row)).collect();
        let mut splits = vec![(0, 0.0); count];
        self.split(&mut sample, 1, &mut splits);
        let size = len.div_ceil(rayon::current_num_threads()).max(1 << 14);
        let sort_out = |chunk: usize| {
            let mut cells = vec![(Vec::new(), Bounds::EMPTY); count];
            for row in (chunk * size..len.min((chunk + 1) * size))
                .take_while(|_| !progress.cancelled())
                .map(|place| rows.get(place))
            {
                let (point, mut node) = (self.point(table, row), 1);
                while node < count {
                    node = 2 * node + usize::from(point.0[splits[node].0][0] >= splits[node].1);
                }
                cells[node - count].0.push(row);
                cells[node - count].1.cover(&point.0[..self.columns.len()]);
            }
            cells
        };
        let chunks: Vec<_> = (0..len.div_ceil(size)).into_par_iter().map(sort_out).collect();
        let gather = |cell: usize| {
            let (mut rows, mut bounds) = (Vec::new(), Bounds::EMPTY);
            for (own, own_bounds) in chunks.iter().map(|cells| &cells[cell]) {
                rows.extend_from_slice(own);
                bounds.cover(&own_bounds.0);
            }
            // No split parts equal rows.
            runs(&Rows::List(rows), 3 * usual).into_iter().map(move |rows| Cell { rows, bounds })
        };
        (0..count).into_par_iter().flat_map_iter(gather).collect()
    }

    /// Fills in the column and the value at which a node and those below it split. Its children are `2 * node` and the next.
    fn split(&self, sample: &mut [Bounds], node: usize, splits: &mut [(usize, f64)]) {
        if node >= splits.len() || sample.is_empty() {
            return;
        }
        let spread = |column: usize| {
            let values = || sample.iter().step_by(sample.len().div_ceil(64)).map(|point| point.0[column][0]);
            let mean = values().sum::<f64>() / values().count() as f64;
            (column, values().map(|value| (value - mean).abs()).sum::<f64>())
        };
        let columns = if self.axes.is_empty() { self.columns.len() } else { self.axes.len() };
        let widest = (0..columns).map(spread).max_by(|a, b| a.1.total_cmp(&b.1));
        let (column, middle) = (widest.map_or(0, |widest| widest.0), sample.len() / 2);
        sample.sort_unstable_by(|a, b| a.0[column][0].total_cmp(&b.0[column][0]));
        let median = sample[middle].0[column][0];
        let below = |value: f64| sample.partition_point(|point| point.0[column][0] < value);
        let edge = self
            .axes
            .get(column)
            .map(|axis| axis.edge_near(median))
            .filter(|&edge| below(edge).abs_diff(middle) <= middle / 2);
        splits[node] = (column, edge.unwrap_or(median));
        let middle = edge.map_or(middle, below);
        let (low, high) = sample.split_at_mut(middle);
        self.split(low, 2 * node, splits);
        self.split(high, 2 * node + 1, splits);
    }
}

impl<'c> CellPart<'c> {
    pub fn whole(cell: &'c Cell) -> Self {
        Self { cell, places: 0..cell.rows.len() }
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn rows(&self) -> Rows {
        self.cell.rows.part(self.places.clone())
    }
}

/// Some parts in their order, in as few batches of even size as leave at most `most` rows in each.
pub fn batches<'c>(parts: &[CellPart<'c>], most: usize) -> Vec<Vec<CellPart<'c>>> {
    let total: usize = parts.iter().map(CellPart::len).sum();
    let size = total.div_ceil(total.div_ceil(most).max(1));
    let (mut batches, mut room) = (Vec::<Vec<_>>::new(), 0);
    for CellPart { cell, places } in parts {
        let mut start = places.start;
        while start < places.end {
            if room == 0 {
                batches.push(Vec::new());
                room = size;
            }
            let end = places.end.min(start + room);
            batches
                .last_mut()
                .into_iter()
                .for_each(|batch| batch.push(CellPart { cell, places: start..end }));
            (room, start) = (room - (end - start), end);
        }
    }
    batches
}

/// All the rows in some choices that do not overlap.
pub fn union(choices: Vec<Rows>) -> Rows {
    let len = choices.iter().map(Rows::len).sum();
    let spans = choices.iter().filter(|rows| rows.len() > 0).map(Rows::span);
    let span: Range<u32> = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
    if span.len() == len {
        return Rows::Span(span);
    }
    // Each thread marks the rows of one stretch, and reads the marks back in order.
    const STRETCH: usize = 1 << 18;
    let stretch = |start: u32| {
        let within = start..span.end.min(start + STRETCH as u32);
        let mut marks = FixedBitSet::with_capacity(STRETCH.min(span.len()));
        for rows in &choices {
            rows.places(within.clone()).for_each(|place| marks.insert((rows.get(place) - start) as usize));
        }
        let mut list = Vec::with_capacity(marks.count_ones(..));
        list.extend(marks.ones().map(|at| start + at as u32));
        list
    };
    Rows::List(span.clone().into_par_iter().step_by(STRETCH).map(stretch).collect::<Vec<_>>().concat())
}
