//! Deduplication: a walk through the rows that keeps each one unless an earlier kept row is within eps.
//!
//! Each verdict depends on the earlier ones. So the walk goes in steps: a step's rows are joined against those kept so far, and
//! the survivors with each other, whose lists then settle them in order. A step is as long as leaves few pairs for each row that
//! it handles. Sparse input is therefore one self-join, and a mass of equal rows meets only its one kept row.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use crate::backend::{Backends, Output};
use crate::data::{Column, Columns, Query, Rows, Table};
use crate::equi::group_by_keys;
use crate::execute::{Listed, PreparedJoin, Request, Sides};
use crate::runtime::{Context, Result, Stats};
use crate::space::{Geometry, Metric, Reference};

/// The pairs among a step's survivors that are worth listing: so many, and so many more for each row that is indexed.
const PAIRS: f64 = 1e6;
const PAIRS_FOR_ROW: f64 = 48.0;
/// So many times as many pairs show even in a tiny sample.
const GLUT: f64 = 16.0;
/// Rows at such a cosine distance are nearly unrelated, while such a similarity is the usual limit for duplicates.
const LIKE_A_SIMILARITY: Range<f64> = 0.8..1.0;

/// A verdict on each row. An absent row is its side's row count.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdicts {
    /// Whether each row is kept. One that was skipped as invalid is not.
    pub keep: Vec<bool>,
    /// The first kept row of the walk that is within `eps`, for a row that was dropped for that reason. Otherwise absent.
    pub duplicate_of: Vec<u32>,
    /// The distance to that row, or infinity.
    pub distance: Vec<f64>,
    /// If there is another set: its nearest row within `eps`, or else absent.
    pub against: Option<Vec<u32>>,
    /// The distance to that row, or infinity.
    pub against_distance: Option<Vec<f64>>,
    /// How the walk ran. Its `pairs` are the rows that were dropped for being near another.
    pub stats: Stats,
}

/// The request's right side, if it has one, is the other set. Its keys, if it has any, apply to that too. `query` is that of a self-join.
pub fn dedup(request: &Request<'_>, query: Query, prefer: Option<Column<'_>>) -> Result<Verdicts> {
    let ((call, geometry), rows) = (request.begin(0)?, request.left.rows());
    let (context, backends) = (call.context(), &call.backends);
    if request.options.space.metric == Metric::Cosine && LIKE_A_SIMILARITY.contains(&query.eps) {
        context.recorder.warn(format!(
            "eps is a distance, so {0} drops rows whose cosine similarity is only {1:.2}; if a similarity of {0} is meant, give min_similarity instead",
            query.eps,
            1.0 - query.eps
        ));
    }
    let each = if request.is_self_join() { 21 } else { 29 };
    let _verdicts = context.budget.reserve(each * rows as u64, "the verdict on each row")?;
    let Sides { left: mut table, right: others, .. } = request.sides(&geometry, &call)?;
    let mut order: Vec<u32> = table.usable.iter().collect();
    let mut against = None;
    if !request.is_self_join() {
        let sides = Sides::new(table.only(table.usable.clone()), others, &geometry);
        let nearest =
            against.insert(nearest_of(request, sides, query.eps, backends, context.during(0.0, 0.3))?);
        order.retain(|&row| nearest.right[row as usize] == request.absent());
        // So far, the rows whose keys the other set lacks were one group.
        if let Some([keys, _]) = &request.keys {
            context
                .recorder
                .time("prepare", || group_by_keys([keys; 2], &mut table, None, backends, context))?;
        }
    }
    let (table, context) = (&table, context.during(if against.is_some() { 0.3 } else { 0.0 }, 1.0));
    let duplicate_of = (0..rows).map(|_| AtomicU32::new(rows as u32)).collect();
    let mut walk =
        Walk { table, geometry: &geometry, query, backends, duplicate_of, kept: Vec::new(), context };
    if let Some(values) = &prefer {
        context.stage("order", || order.par_sort_by(|&a, &b| values.falling(a, b)));
    }
    walk.run(&order)?;

    let mut keep = vec![false; rows];
    walk.kept.iter().for_each(|&row| keep[row as usize] = true);
    let dropped = (table.usable.len() - walk.kept.len()) as u64;
    let duplicate_of = Vec::from_iter(walk.duplicate_of.into_iter().map(AtomicU32::into_inner));
    drop((order, walk.kept));
    let reference = Reference { left: table, right: table, geometry: &geometry };
    let measure = |(row, &first): (usize, &u32)| {
        if first as usize == rows { f64::INFINITY } else { reference.distance(row as u32, first) }
    };
    let distance = context
        .stage("write", || duplicate_of.par_iter().enumerate().with_min_len(1024).map(measure).collect());
    let (against, against_distance) =
        against.map_or((None, None), |nearest| (Some(nearest.right), nearest.distances));
    Ok(Verdicts { keep, duplicate_of, distance, against, against_distance, stats: call.finish(dropped) })
}

/// The nearest row of the other set within eps, for each row.
fn nearest_of(
    request: &Request<'_>,
    sides: Sides<'_>,
    eps: f64,
    backends: &Backends,
    context: Context<'_>,
) -> Result<Columns> {
    let (mut nearest, rows) = (Columns::new(false, true), request.left.rows());
    request.join(sides, Query::nearest(1, eps, false, false)?, backends, context, &mut |join| {
        join.scheduler.nearest_table(0..rows as u32, &mut nearest).map(|()| 0)
    })?;
    nearest.pad_table(rows, request.absent()).map(|()| nearest)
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

    /// Joins some rows, each numbered by its place, against others or else with themselves.
    fn join(
        &self,
        left: &[u32],
        right: Option<&[u32]>,
        context: Context<'_>,
        mut finish: impl FnMut(&PreparedJoin<'_>) -> Result<u64>,
    ) -> Result<()> {
        let sides = context.stage("gather", || {
            Sides::new(
                self.table.chosen(left, context),
                right.map(|rows| self.table.chosen(rows, context)),
                self.geometry,
            )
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
            join.scheduler.reduce(join.task(join.rows, Output::Lists)?, |lists: Listed<'_>| {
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
            let met = sample[..place].iter().filter(|&&other| table.group(other) == table.group(row));
            met.filter(|&&other| reference.distance(row, other) <= query.eps).count()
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
            join.scheduler.reduce(task, |lists: Listed<'_>| {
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
