//! The samples, and the searches that are run on them.

use std::collections::HashSet;

use super::level::{Hit, Level, Shape, Step};
use crate::backend::{Backends, Output};
use crate::data::{Columns, Pairing, Query, Table};
use crate::execute::Sides;
use crate::runtime::{Context, Result};
use crate::space::Geometry;

/// The rows of the largest sample, times the cube root of the columns. Two cores then take one to a few seconds.
const ROWS: f64 = 240_000.0;
/// No sample has more rows than this, nor more values.
const MOST_ROWS: usize = 1 << 20;
const MOST_VALUES: usize = 1 << 25;
/// The hits that a sample may have: so many for each row, within these bounds. The smallest has no more pairs than the first.
const HITS_FOR_ROW: u64 = 24;
const HITS: [u64; 2] = [250_000, 1_000_000];
/// Each hit costs a reference distance, so wide rows may have only this many over their columns, or else the second number.
const HIT_VALUES: u64 = 1 << 26;
const FEWEST_HITS: u64 = 20_000;
/// The left rows in the k-distance plot, unless that would make more neighbours than the second number.
const PLOTTED_ROWS: usize = 1000;
const PLOTTED_NEIGHBORS: usize = 1 << 22;

pub struct Sampler<'a> {
    pub left: &'a Table<'a>,
    /// `None` in a self-join.
    pub right: Option<&'a Table<'a>>,
    pub geometry: &'a Geometry,
    pub backends: &'a Backends,
}

impl Sampler<'_> {
    pub fn whole(&self) -> Shape {
        Shape { left: self.left.usable.len(), right: self.right.map(|right| right.usable.len()) }
    }

    /// The hits that a sample of so many rows may have.
    fn most_hits(&self, rows: usize) -> u64 {
        let affordable = FEWEST_HITS.max(HIT_VALUES / self.left.columns as u64);
        (HITS_FOR_ROW * rows as u64).clamp(HITS[0], HITS[1]).min(affordable)
    }

    /// The sizes of the samples, ascending. Each has about four times the pairs of the one before.
    fn shapes(&self) -> Vec<Shape> {
        let (whole, columns) = (self.whole(), self.left.columns);
        let most = MOST_ROWS.min(MOST_VALUES / columns);
        let usual = most.min((ROWS / libm::cbrt(columns as f64)) as usize);
        // What a short side does not use goes to the other.
        let rows = |own: usize, other: usize| {
            own.min((usual as u64 * usual as u64 / other.clamp(1, usual) as u64).min(most as u64) as usize)
        };
        let largest = Shape {
            left: rows(whole.left, whole.right.unwrap_or(whole.left)),
            right: whole.right.map(|right| rows(right, whole.left)),
        };
        let halved = |Shape { left, right }| match right {
            Some(right) if right > left => Shape { left, right: Some(right / 2) },
            _ => Shape { left: left / 2, right },
        };
        let smaller = |&shape: &Shape| {
            let half = (shape.pairs() > self.most_hits(0)).then(|| halved(shape))?;
            Some(if shape.right.is_some() { halved(half) } else { half })
        };
        let mut shapes: Vec<_> = std::iter::successors(Some(largest), smaller).collect();
        shapes.reverse();
        shapes
    }

    /// Joins each sample at the radius that the one before allows. The first has all its pairs.
    pub fn climb(&self, context: Context<'_>) -> Result<Vec<Level>> {
        let (shapes, mut levels) = (self.shapes(), Vec::<Level>::new());
        let (work, mut done) = (shapes.iter().map(|shape| shape.pairs() as f64).sum::<f64>().max(1.0), 0.0);
        for shape in shapes {
            let most = self.most_hits(shape.left + shape.right.unwrap_or(0)).min(shape.pairs());
            let radius = levels.last().map_or(Some(f64::INFINITY), |level| {
                level.radius_for(shape, most, self.geometry.metric.least())
            });
            let Some(radius) = radius else { break };
            let from = done;
            done += shape.pairs() as f64 / work;
            let context = Context { progress: context.progress.part(from, done.min(1.0)), ..context };
            // Only the whole input keeps a step for each hit.
            let each = size_of::<Hit>() + if shape == self.whole() { size_of::<Step>() } else { 0 };
            // A smaller budget must not change the answer, so what does not fit is refused.
            let _hits = context.budget.reserve(most * each as u64, "the pairs of a sample")?;
            let hits = self.join(shape, radius, context)?;
            let whole = self.whole();
            levels.push(context.stage("order", || Level::new(shape, whole, radius, hits)));
        }
        Ok(levels)
    }

    fn join(&self, shape: Shape, radius: f64, context: Context<'_>) -> Result<Vec<Hit>> {
        let mut hits = Vec::new();
        if shape.pairs() == 0 {
            return Ok(hits);
        }
        // The seeds differ, so that a set against a copy of itself does not draw the same rows twice.
        let left = draw(self.left, shape.left, 1, context)?;
        let right = self.right.zip(shape.right).map(|(right, rows)| draw(right, rows, 2, context));
        let query = Query {
            eps: radius,
            k: None,
            pairing: if right.is_some() { Pairing::All } else { Pairing::Later },
            connects: false,
        };
        Sides::new(left, right.transpose()?, self.geometry).run(
            query,
            self.backends,
            context,
            &mut |join| {
                join.stream(join.task(join.rows, Output::Lists)?, true, &mut |batch| {
                    let pairs = batch.left.iter().zip(batch.right).zip(batch.distance.unwrap_or_default());
                    hits.extend(pairs.map(|((&left, &right), &distance)| Hit { distance, left, right }));
                    Ok(())
                })?;
                Ok(0)
            },
        )?;
        Ok(hits)
    }

    /// The distances from some left rows to their `k`-th nearest of all right rows, ascending. `k` rows must be there.
    pub fn kth_distances(&self, k: usize, context: Context<'_>) -> Result<Vec<f64>> {
        let mut distances = Vec::new();
        if k == 0 {
            return Ok(distances);
        }
        // In a self-join a row finds itself too.
        let (k, right) = (k + usize::from(self.right.is_none()), self.right.unwrap_or(self.left));
        let rows = (PLOTTED_NEIGHBORS / k).clamp(1, PLOTTED_ROWS).min(self.left.usable.len());
        let sides = Sides::new(
            draw(self.left, rows, 3, context)?,
            Some(right.only(right.usable.clone())),
            self.geometry,
        );
        sides.run(Query::nearest(k, f64::INFINITY, false, false)?, self.backends, context, &mut |join| {
            let mut table = Columns::new(false, true);
            let step = (context.budget.reservable() as usize / 24 / k).max(1);
            table.charge_to(context.budget);
            for start in (0..rows).step_by(step) {
                join.scheduler.nearest_table(start as u32..rows.min(start + step) as u32, &mut table)?;
                distances.extend(table.distances.iter().flatten().skip(k - 1).step_by(k));
            }
            Ok(0)
        })?;
        distances.sort_by(f64::total_cmp);
        Ok(distances)
    }
}

/// So many of the usable rows, by Floyd's method. Every choice is as likely as any other: one row from each stretch, as
/// `Rows::sample` takes, would miss the near pairs of sorted input.
fn draw<'t>(table: &'t Table<'t>, count: usize, seed: u64, context: Context<'_>) -> Result<Table<'t>> {
    let (all, mut random) = (table.usable.len() as u32, fastrand::Rng::with_seed(seed << 32 | count as u64));
    let mut places = HashSet::with_capacity_and_hasher(count, foldhash::fast::FixedState::default());
    for last in all - count as u32..all {
        if !places.insert(random.u32(..=last)) {
            places.insert(last);
        }
    }
    let mut rows: Vec<_> = places.into_iter().map(|place| table.usable.get(place as usize)).collect();
    rows.sort_unstable();
    let hold = context.budget.reserve(table.copy_bytes(&rows), "a sample of the rows")?;
    Ok(Table { _hold: Some(hold), ..context.stage("gather", || table.in_order(&rows)) })
}
