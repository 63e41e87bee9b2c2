//! Rows cut into a few hundred cells, each with a box round it.
//!
//! Under an index or with groups, cells are compact: they come from nested median splits of a sample, and their lists of rows may spill. Otherwise
//! they are runs of consecutive rows, which need no copy. Boxes are taken from the rows afterwards, so any cut gives the
//! same answer.
//!
//! A compact cell may also list its *rim*: the rows that lie near its splits. A block beside it need look at no others.

use std::ops::Range;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rayon::prelude::*;

use crate::data::{AHEAD, Rows, Table};
use crate::index::{Axis, Splits, TREE_COLUMNS};
use crate::runtime::{Context, Result, Spill, SpillList, host};
use crate::space::{Geometry, Problem};

/// The fewest rows that are sorted into cells at a time.
const ROUND: usize = 1 << 18;

/// A row's values in the leading columns, and then its group.
type Point = [f64; TREE_COLUMNS + 1];

/// The lowest and the highest of each.
#[derive(Clone, Copy)]
pub struct Bounds([[f64; 2]; TREE_COLUMNS + 1]);

pub struct Cell {
    rows: CellRows,
    /// None of its rows is this one or a later one.
    pub end: u32,
    pub bounds: Bounds,
    /// Its rim, and a box round all its other rows.
    rim: Option<(Arc<SpillList>, Bounds)>,
}

/// What some rows add to each leaf. The boxes lie one after another.
struct Sorted {
    rows: Vec<[Vec<u32>; 2]>,
    bounds: Vec<[f64; 2]>,
}

enum CellRows {
    Run(Rows),
    Listed(Arc<SpillList>, Range<usize>),
}

/// Some of a cell's rows.
#[derive(Clone)]
pub struct CellPart<'c> {
    pub cell: &'c Cell,
    places: Range<usize>,
    /// None of them has a pair further apart than this under the norm. It is finite.
    pub radius: f64,
}

/// The columns that boxes have, and how distances add up.
pub struct BoxColumns {
    columns: Vec<usize>,
    /// Those of the workers' grid, if any. A cut across its cells would leave their blocks half empty.
    axes: Vec<Axis>,
    geometry: Geometry,
    /// The outer radius of the join.
    radius: f64,
}

impl Bounds {
    const EMPTY: Self = Self([[f64::INFINITY, f64::NEG_INFINITY]; TREE_COLUMNS + 1]);

    #[inline]
    fn cover(&mut self, other: impl Iterator<Item = [f64; 2]>) {
        self.0
            .iter_mut()
            .zip(other)
            .for_each(|(own, other)| *own = [own[0].min(other[0]), own[1].max(other[1])]);
    }
}

impl Cell {
    pub fn len(&self) -> usize {
        match &self.rows {
            CellRows::Run(rows) => rows.len(),
            CellRows::Listed(_, places) => places.len(),
        }
    }
}

impl BoxColumns {
    pub fn new(problem: &Problem<'_>, axes: &[Axis]) -> Self {
        let columns = problem.frame.columns.iter().take(TREE_COLUMNS).map(|column| column.source).collect();
        Self {
            columns,
            axes: axes.to_vec(),
            geometry: problem.geometry.clone(),
            radius: problem.radius.outer,
        }
    }

    #[inline]
    fn point(&self, table: &Table<'_>, row: u32) -> Point {
        let mut point = [table.group(row).into(); TREE_COLUMNS + 1];
        point.iter_mut().zip(&self.columns).for_each(|(value, &column)| *value = table.value(row, column));
        point
    }

    #[inline]
    fn around<'p>(&self, point: &'p Point) -> impl Iterator<Item = [f64; 2]> + use<'p> {
        point[..=self.columns.len()].iter().map(|&value| [value; 2])
    }

    /// Whether some rows may have a pair with any `others`.
    pub fn reaches(&self, part: &CellPart<'_>, others: &[CellPart<'_>]) -> bool {
        others
            .iter()
            .any(|other| self.gap(&part.cell.bounds, &other.cell.bounds) <= part.radius.min(other.radius))
    }

    /// Those rows of some `parts` of a table that may have one of `others` within their own `radius`, and perhaps more.
    pub fn pick(
        &self,
        table: &Table<'_>,
        parts: &[CellPart<'_>],
        others: &[CellPart<'_>],
        radius: impl Fn(u32) -> f64 + Sync,
    ) -> Result<Rows> {
        self.pick_each(table, parts, others, radius).map(union)
    }

    /// The same for each part.
    pub fn pick_each(
        &self,
        table: &Table<'_>,
        parts: &[CellPart<'_>],
        others: &[CellPart<'_>],
        radius: impl Fn(u32) -> f64 + Sync,
    ) -> Result<Vec<Rows>> {
        let pick = |own: &CellPart<'_>| {
            let apart = others.iter().map(|other| (self.gap(&own.cell.bounds, &other.cell.bounds), other));
            let mut near: Vec<_> =
                apart.filter(|(gap, other)| *gap <= own.radius.min(other.radius)).collect();
            near.sort_by(|a, b| a.0.total_cmp(&b.0));
            let Some(&(least, _)) = near.first() else { return Ok(Rows::Span(0..0)) };
            let is_far = |inner: &Bounds| {
                near.iter()
                    .all(|(_, other)| self.gap(inner, &other.cell.bounds) > own.radius.min(other.radius))
            };
            let rows = match &own.cell.rim {
                Some((rim, inner)) if is_far(inner) => own.among(rim)?,
                _ => match own.rows()? {
                    Rows::List(rows) if least > 0.0 => rows,
                    // A run of rows is cheaper whole than picked over, and so is a cell that overlaps another.
                    rows => return Ok(rows),
                },
            };
            let (mut all, mut widest) = (Bounds::EMPTY, 0.0f64);
            for (_, other) in &near {
                all.cover(other.cell.bounds.0.into_iter());
                widest = widest.max(own.radius.min(other.radius));
            }
            let reaches = |&(place, &row): &(usize, &u32)| {
                rows.get(place + AHEAD).inspect(|&&later| table.prefetch(later));
                let point = self.point(table, row);
                let gap = |bounds: &Bounds| {
                    self.geometry.gap(
                        self.columns.iter().copied().zip(self.around(&point).zip(bounds.0.iter().copied())),
                    )
                };
                gap(&all) <= widest && {
                    let radius = radius(row).min(own.radius);
                    let mut near = near.iter().take_while(|near| near.0 <= radius);
                    near.any(|(_, other)| gap(&other.cell.bounds) <= radius.min(other.radius))
                }
            };
            Ok(Rows::List(rows.iter().enumerate().filter(reaches).map(|(_, &row)| row).collect()))
        };
        parts.par_iter().map(pick).collect()
    }

    /// [`Geometry::gap`], or infinite if they share no group.
    #[inline]
    pub fn gap(&self, a: &Bounds, b: &Bounds) -> f64 {
        let groups = [a, b].map(|bounds| bounds.0[self.columns.len()]);
        if groups[0][1] < groups[1][0] || groups[1][1] < groups[0][0] {
            return f64::INFINITY;
        }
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

    /// About `count` runs of rows, none of them empty.
    pub fn runs(
        &self,
        table: &Table<'_>,
        rows: &Rows,
        count: usize,
        context: Context<'_>,
    ) -> Result<Vec<Cell>> {
        let cell = |places| {
            let (rows, mut bounds) = (rows.part(places), Bounds::EMPTY);
            for row in rows.iter().take_while(|_| !context.progress.cancelled()) {
                bounds.cover(self.around(&self.point(table, row)));
            }
            context.progress.check().map(|()| Cell {
                end: rows.span().end,
                rows: CellRows::Run(rows),
                bounds,
                rim: None,
            })
        };
        stretches(0..rows.len(), rows.len().div_ceil(count)).into_par_iter().map(cell).collect()
    }

    /// About `count` compact cells, a power of two, none of them empty. Neighbours in the list tend to be near each other.
    pub fn cut(
        &self,
        table: &Table<'_>,
        rows: &Rows,
        count: usize,
        context: Context<'_>,
    ) -> Result<Vec<Cell>> {
        let (sample, width) = (rows.sample(16 * count, 9), self.columns.len() + 1);
        let splits = &Splits::new(table, &sample, &self.columns, &self.axes, count);
        let margin = 1.01 * self.radius;
        let any_group = [f64::NEG_INFINITY, f64::INFINITY];
        let regions = (0..count).flat_map(|leaf| splits.region(leaf).into_iter().chain([any_group]));
        let inner = &Vec::from_iter(regions.map(|[low, high]| [low + margin, high - margin]));
        let on_rims = self.sort_out(table, &Rows::List(sample.clone()), splits, inner, count).rows;
        let has_rims = margin.is_finite()
            && 3 * on_rims.iter().map(|[_, rim]| rim.len()).sum::<usize>() < 2 * sample.len();
        let inner = if has_rims { &inner[..] } else { &[] };

        let spill = &Spill::new(context);
        let mut cells =
            Vec::from_iter((0..count).map(|_| ([spill; 2].map(SpillList::new), 0, Bounds::EMPTY)));
        let round = (context.budget.free() as usize / 128).clamp(ROUND, ROUND << 6);
        for places in stretches(0..rows.len(), round) {
            context.progress.check()?;
            let size = places.len().div_ceil(rayon::current_num_threads()).max(1 << 14);
            let sort_out = |places| self.sort_out(table, &rows.part(places), splits, inner, count);
            let chunks: Vec<_> = stretches(places, size).into_par_iter().map(sort_out).collect();
            cells.par_iter_mut().enumerate().try_for_each(|(leaf, ([list, rim], end, bounds))| {
                chunks
                    .iter()
                    .for_each(|chunk| bounds.cover(chunk.bounds[leaf * width..][..width].iter().copied()));
                let [own, on_rim] = [0, 1].map(|kind| {
                    Vec::from_iter(chunks.iter().map(|chunk| &chunk.rows[leaf][kind][..])).concat()
                });
                *end = own.last().map_or(*end, |last| last + 1);
                list.extend(own, context).and_then(|()| rim.extend(on_rim, context))
            })?;
        }
        // No split parts equal rows.
        let most = 3 * rows.len().div_ceil(count);
        let parts = |(leaf, (lists, end, bounds)): (usize, ([SpillList; 2], u32, Bounds))| {
            let [list, rim] = lists.map(Arc::new);
            let rim = (has_rims && list.len() <= most).then(|| {
                let mut others = bounds;
                for (own, &[low, high]) in others.0.iter_mut().zip(&inner[leaf * width..][..width]) {
                    *own = [own[0].max(low), own[1].min(high)];
                }
                (rim, others)
            });
            let places = stretches(0..list.len(), most).into_iter();
            places.map(move |places| Cell {
                rows: CellRows::Listed(list.clone(), places),
                end,
                bounds,
                rim: rim.clone(),
            })
        };
        Ok(cells.into_iter().enumerate().flat_map(parts).collect())
    }

    /// A row is on the rim if it lies outside its leaf's `inner` box, unless there are no such boxes.
    fn sort_out(
        &self,
        table: &Table<'_>,
        rows: &Rows,
        splits: &Splits<'_>,
        inner: &[[f64; 2]],
        leaves: usize,
    ) -> Sorted {
        let (width, usual) = (self.columns.len() + 1, rows.len() / leaves / 4 * 5);
        let mut sorted = Sorted {
            rows: (0..leaves).map(|_| [Vec::with_capacity(usual), Vec::new()]).collect(),
            bounds: vec![Bounds::EMPTY.0[0]; leaves * width],
        };
        splits.descend(table, rows, |row, leaf, point| {
            let ([all, rim], own) = (&mut sorted.rows[leaf], leaf * width..(leaf + 1) * width);
            for ([low, high], &value) in sorted.bounds[own.clone()].iter_mut().zip(point) {
                (*low, *high) =
                    (if value < *low { value } else { *low }, if value > *high { value } else { *high });
            }
            all.push(row);
            let limits = inner.get(own).unwrap_or_default().iter().zip(point);
            let is_inner = limits
                .fold(true, |is_inner, (&[low, high], &value)| is_inner & (low <= value) & (value <= high));
            // No branch could foresee it.
            rim.push(row);
            rim.truncate(rim.len() - usize::from(is_inner));
        });
        sorted
    }
}

/// Some places in runs of `size`.
fn stretches(places: Range<usize>, size: usize) -> Vec<Range<usize>> {
    places.clone().step_by(size.max(1)).map(|start| start..places.end.min(start + size)).collect()
}

impl<'c> CellPart<'c> {
    pub fn whole(cell: &'c Cell, radius: f64) -> Self {
        Self { cell, places: 0..cell.len(), radius: radius.min(f64::MAX) }
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Those of its rows that a list of its cell's has.
    fn among(&self, list: &SpillList) -> Result<Vec<u32>> {
        let mut rows = list.read(0..list.len())?;
        if self.len() < self.cell.len() {
            let own = self.rows()?.span();
            rows.retain(|row| own.contains(row));
        }
        Ok(rows)
    }

    pub fn rows(&self) -> Result<Rows> {
        let Range { start, end } = self.places;
        match &self.cell.rows {
            CellRows::Run(rows) => Ok(rows.part(start..end)),
            CellRows::Listed(list, own) => list.read(own.start + start..own.start + end).map(Rows::List),
        }
    }
}

pub fn count_rows(parts: &[CellPart<'_>]) -> usize {
    parts.iter().map(CellPart::len).sum()
}

pub fn all_rows(parts: &[CellPart<'_>]) -> Result<Rows> {
    parts.par_iter().map(CellPart::rows).collect::<Result<_>>().map(union)
}

/// Some parts in their order, in as few batches of even size as leave at most `most` rows in each.
pub fn batches<'c>(parts: &[CellPart<'c>], most: usize) -> Vec<Vec<CellPart<'c>>> {
    let total = count_rows(parts);
    let size = total.div_ceil(total.div_ceil(most).max(1));
    let (mut batches, mut room) = (Vec::<Vec<_>>::new(), 0);
    for part @ CellPart { places, .. } in parts {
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
                .for_each(|batch| batch.push(CellPart { places: start..end, ..*part }));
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
    if span.len() / 256 > len {
        let mut list = Vec::from_iter(choices.iter().flat_map(Rows::iter));
        // These sorts merge the runs that they find.
        if len < 1 << 16 {
            list.sort()
        } else {
            list.par_sort()
        }
        return Rows::List(list);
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
    Rows::List(host::concat(&span.clone().into_par_iter().step_by(STRETCH).map(stretch).collect::<Vec<_>>()))
}
