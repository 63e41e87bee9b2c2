//! Deduplication: a walk through the rows that keeps each one unless an earlier kept row is within eps.
//!
//! Each verdict depends on the earlier ones. So the walk goes in steps: a step's rows are joined against those kept so far, and
//! the survivors with each other, whose lists then settle them in order. A step is as long as leaves few pairs for each row that
//! it handles. Sparse input is therefore one self-join, and a mass of equal rows meets only its one kept row.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use crate::backend::{Backends, Output};
use crate::data::{Column, Columns, Query, Rows, Table};
use crate::execute::{Listed, PreparedJoin, Request, Sides};
use crate::runtime::{Context, Result, Stats};
use crate::space::{Geometry, Reference};

/// The pairs among a step's survivors that are worth listing: so many, and so many more for each row that is indexed.
const PAIRS: f64 = 1e6;
const PAIRS_FOR_ROW: f64 = 48.0;
/// So many times as many pairs show even in a tiny sample.
const GLUT: f64 = 16.0;

/// A verdict on each row. An absent row is its side's row count.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdicts {
    /// Whether each row is kept. One that was skipped as invalid is not.
    pub keep: Vec<bool>,
    /// The first kept row of the walk that is within `eps`, for a row that was dropped for that reason. Otherwise absent.
    pub duplicate_of: Vec<u32>,
    /// If there is another set: its nearest row within `eps`, or else absent.
    pub against: Option<Vec<u32>>,
    /// How the walk ran. Its `pairs` are the rows that were dropped for being near another.
    pub stats: Stats,
}

/// The request's right side, if it has one, is the other set. `query` is that of a self-join.
pub fn dedup(request: &Request<'_>, query: Query, prefer: Option<Column<'_>>) -> Result<Verdicts> {
    let ((call, geometry), rows) = (request.begin(0)?, request.left.rows());
    let (context, backends) = (call.context(), &call.backends);
    let _verdicts = context.budget.reserve(21 * rows as u64, "the verdict on each row")?;
    let Sides { left: ref table, right: others, .. } = request.sides(&geometry, context)?;
    let duplicate_of = (0..rows).map(|_| AtomicU32::new(rows as u32)).collect();
    let mut walk =
        Walk { table, geometry: &geometry, query, backends, duplicate_of, kept: Vec::new(), context };

    let mut order: Vec<u32> = table.usable.iter().collect();
    let against = others.map(|others| walk.nearest_of(others)).transpose()?;
    if let Some(nearest) = &against {
        order.retain(|&row| nearest[row as usize] == request.absent());
        walk.context = context.during(0.3, 1.0);
    }
    if let Some(values) = &prefer {
        context.stage("order", || order.par_sort_by(|&a, &b| values.falling(a, b)));
    }
    walk.run(&order)?;

    let mut keep = vec![false; rows];
    walk.kept.iter().for_each(|&row| keep[row as usize] = true);
    let stats = call.finish((table.usable.len() - walk.kept.len()) as u64);
    Ok(Verdicts {
        keep,
        duplicate_of: walk.duplicate_of.into_iter().map(AtomicU32::into_inner).collect(),
        against,
        stats,
    })
}

struct Walk<'w> {
    table: &'w Table<'w>,
    geometry: &'w Geometry,
    query: Query,
    backends: &'w Backends,
    duplicate_of: Vec<AtomicU32>,
    /// In the order of the walk.
    kept: Vec<u32>,
    context: Context<'w>,
}

impl Walk<'_> {
    fn is_open(&self, row: u32) -> bool {
        self.duplicate_of[row as usize].load(Relaxed) == self.table.rows as u32
    }

    /// The nearest of some other rows within eps, for each row.
    fn nearest_of(&self, others: Table<'_>) -> Result<Vec<u32>> {
        let (mut nearest, absent) = (Columns::new(false, true), others.rows as u32);
        let sides = Sides::new(self.table.only(self.table.usable.clone()), Some(others), self.geometry);
        let query = Query::nearest(1, self.query.eps, false, false)?;
        sides.run(query, self.backends, self.context.during(0.0, 0.3), &mut |join| {
            join.scheduler.nearest_table(0..self.table.rows as u32, &mut nearest).map(|()| 0)
        })?;
        nearest.pad_table(self.table.rows, absent).map(|()| nearest.right)
    }

    /// Some rows as a table. If their copy would take much of the budget, the join copies them block by block.
    fn part<'t>(&'t self, rows: &'t [u32]) -> Table<'t> {
        let (bytes, Context { budget, tune, .. }) = (self.table.copy_bytes(rows), self.context);
        if bytes > budget.reservable() / 4 || tune.block_rows.is_some_and(|most| rows.len() > most) {
            self.table.reordered(rows, budget)
        } else {
            Table { _hold: Some(budget.hold(bytes)), ..self.table.in_order(rows) }
        }
    }

    /// Joins some rows, each numbered by its place, against others or else with themselves.
    fn join(
        &self,
        left: &[u32],
        right: Option<&[u32]>,
        context: Context<'_>,
        mut finish: impl FnMut(&PreparedJoin<'_>) -> Result<u64>,
    ) -> Result<()> {
        let sides = context.stage("gather", || {
            Sides::new(self.part(left), right.map(|rows| self.part(rows)), self.geometry)
        });
        sides
            .run(
                if right.is_some() { self.query.of_two_sets() } else { self.query },
                self.backends,
                context,
                &mut finish,
            )
            .map(drop)
    }

    fn run(&mut self, order: &[u32]) -> Result<()> {
        let (mut done, mut length) = (0, order.len());
        while done < order.len() {
            let step = &order[done..order.len().min(done + length)];
            let quiet = self.context.during(0.0, 0.0);
            let mut survivors: Vec<_> = step.iter().copied().filter(|&row| self.is_open(row)).collect();
            self.drop_near(&mut survivors, &self.kept, quiet)?;
            let [from, to] = [done, done + step.len()].map(|rows| rows as f64 / order.len() as f64);
            let (mut settled, context) = (survivors.len(), self.context.during(from, to));
            let mut outcome = self.settle(&survivors, step.len(), context)?;
            while let Some(share) = outcome {
                settled = ((settled as f64 * share) as usize).max(1);
                outcome = self.settle(&survivors[..settled], 0, quiet)?;
            }
            let kept: Vec<_> =
                survivors[..settled].iter().copied().filter(|&row| self.is_open(row)).collect();
            self.kept.extend(kept);
            let passed = survivors
                .get(settled)
                .and_then(|next| step.iter().position(|row| row == next))
                .unwrap_or(step.len());
            (done, length) = (done + passed, passed * if passed == step.len() { 4 } else { 2 });
            self.context.progress.reach(done as f64 / order.len() as f64);
        }
        Ok(())
    }

    /// Marks and removes those of `rows` that have one of `kept` within eps.
    fn drop_near(&self, rows: &mut Vec<u32>, kept: &[u32], context: Context<'_>) -> Result<()> {
        if rows.is_empty() || kept.is_empty() {
            return Ok(());
        }
        self.join(rows, Some(kept), context, |join| {
            join.reduce(join.task(join.rows, Output::Lists)?, |lists: Listed<'_>| {
                let firsts = lists
                    .span
                    .clone()
                    .into_par_iter()
                    .with_min_len(1024)
                    .filter_map(|place| Some((place, lists.of(place).iter().min()?)));
                let mark = |(place, &first): (u32, &u32)| {
                    self.duplicate_of[rows[place as usize] as usize].store(kept[first as usize], Relaxed)
                };
                context.stage("mark", || firsts.for_each(mark));
                Ok(())
            })
        })?;
        rows.retain(|&row| self.is_open(row));
        Ok(())
    }

    /// The pairs among some rows, from a sample so small that it takes fewer distances than there are rows.
    fn rough_pairs(&self, rows: &[u32]) -> f64 {
        let Self { table, geometry, query, .. } = *self;
        let reference = Reference { left: table, right: table, geometry };
        let places = Rows::Span(0..rows.len() as u32).sample(rows.len().isqrt() / 8 + 1, 11);
        let sample: Vec<_> = places.into_iter().map(|place| rows[place as usize]).collect();
        let near = |(place, &row): (usize, &u32)| {
            sample[..place].iter().filter(|&&other| reference.distance(row, other) <= query.eps).count()
        };
        let found: usize = sample.par_iter().enumerate().map(near).sum();
        found as f64 * (rows.len() as f64 / sample.len() as f64).powi(2)
    }

    /// Marks the duplicates among rows that no kept row is near, after so many were `handled` to find them. If they have too many
    /// pairs, it returns the share of them to try instead.
    fn settle(&self, rows: &[u32], handled: usize, context: Context<'_>) -> Result<Option<f64>> {
        let usual = PAIRS + PAIRS_FOR_ROW * (handled.max(rows.len()) + self.kept.len()) as f64;
        let mut share = None;
        let worth = context.tune.batch.map_or(usual, |batch| batch as f64);
        if rows.len() < 2 {
            return Ok(None);
        }
        // The join's own estimate finds a share of the pairs, which takes too long if nearly all rows match.
        let pairs = context.stage("estimate", || self.rough_pairs(rows));
        if pairs > GLUT * worth {
            return Ok(Some((worth / pairs).sqrt()));
        }
        self.join(rows, None, context, |join| {
            let task = join.task(join.rows, Output::Lists)?;
            if task.expected_pairs() > 2.0 * worth {
                share = Some((worth / task.expected_pairs()).sqrt());
                return Ok(0);
            }
            join.reduce(task, |lists: Listed<'_>| {
                for place in lists.span.clone().filter(|&place| self.is_open(rows[place as usize])) {
                    let later = lists
                        .of(place)
                        .iter()
                        .map(|&other| rows[other as usize])
                        .filter(|&row| self.is_open(row));
                    later
                        .for_each(|row| self.duplicate_of[row as usize].store(rows[place as usize], Relaxed));
                }
                Ok(())
            })
        })?;
        Ok(share)
    }
}
