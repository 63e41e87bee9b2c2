//! Deduplication: a walk through the rows that keeps each one unless an earlier kept row is within eps.
//!
//! Each verdict depends on the earlier ones. So the walk goes in steps: a step's rows are joined against those kept so far, and
//! the survivors with each other, whose lists then settle them in order. A step is as long as leaves few pairs for each row that
//! it handles. Sparse input is therefore one self-join, and a mass of equal rows meets only its one kept row.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use crate::context::{Call, Context};
use crate::join::{Run, Sides};
use crate::prepare::{Geometry, Own, Reference, Rows, Table, Wanted, check_radius};
use crate::schedule::{Goal, Keep, Task};
use crate::sink::Columns;
use crate::{Column, Device, Error, Options, Points, Result, Side, Stats};

/// The pairs among a step's survivors that are worth listing: so many, and so many more for each row that is indexed.
const PAIRS: f64 = 1e6;
const PAIRS_FOR_ROW: f64 = 48.0;
/// So many times as many pairs show even in a tiny sample.
const GLUT: f64 = 16.0;

/// A request to drop each row that has an earlier kept row within `eps`.
///
/// ```
/// use nearjoin::{Dedup, Points};
///
/// let verdicts = Dedup::new(Points::new(&[0.0, 2.0, 4.0, 6.0, 20.0], 1)?, 2.0).verdicts()?;
/// assert_eq!(verdicts.keep, [true, false, true, false, true]);
/// assert_eq!(verdicts.duplicate_of, [5, 0, 5, 2, 5]);
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dedup<'a> {
    points: Points<'a>,
    eps: f64,
    prefer: Option<Column<'a>>,
    against: Option<Points<'a>>,
    options: Options,
}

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

impl<'a> Dedup<'a> {
    /// A walk in the order of the rows.
    pub fn new(points: Points<'a>, eps: f64) -> Self {
        Self { points, eps, prefer: None, against: None, options: Options::new() }
    }

    /// Walks from the largest of these values down instead, one for each row. Ties go by row, and nulls and NaN come last.
    pub fn prefer(mut self, values: Column<'a>) -> Self {
        self.prefer = Some(values);
        self
    }

    /// First drops every row that is within `eps` of one of these. Such a row makes no other a duplicate.
    pub fn against(mut self, others: Points<'a>) -> Self {
        self.against = Some(others);
        self
    }

    /// Sets the metric, and how the walk runs.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Judges every row, in memory that does not grow with the number of pairs.
    pub fn verdicts(&self) -> Result<Verdicts> {
        let (Self { points, eps, options, .. }, rows, columns) =
            (self, self.points.rows(), self.points.columns());
        check_radius("eps", *eps)?;
        if let Some(others) = self.against.filter(|others| others.columns() != columns) {
            return Err(Error::WidthMismatch { left: columns, right: others.columns() });
        }
        if let Some(values) = self.prefer.filter(|values| values.rows() != rows) {
            return Err(Error::InvalidArgument(format!(
                "there are {rows} points and {} values to prefer them by; give each point one",
                values.rows()
            )));
        }
        let geometry = &Geometry::new(options, columns)?;
        let read = rows + self.against.map_or(0, |others| others.rows());
        let call = Call::new(options, read * columns)?;
        let context = call.context();
        let _verdicts = context.budget.reserve(21 * rows as u64, "the verdict on each row")?;
        let prepare = |points, side| {
            context.stage("prepare", || Table::new(points, side, (geometry, options.skip_invalid), context))
        };
        let table = &prepare(*points, Side::Left)?;
        context.recorder.edit(|stats| (stats.skipped_left, stats.device) = (table.skipped(), "cpu".into()));
        let duplicate_of = (0..rows).map(|_| AtomicU32::new(rows as u32)).collect();
        let mut walk = Walk {
            table,
            geometry,
            eps: *eps,
            device: options.device,
            duplicate_of,
            kept: Vec::new(),
            context,
        };

        let (mut order, mut against): (Vec<u32>, _) = (table.usable.iter().collect(), None);
        if let Some(others) = self.against {
            let others = prepare(others, Side::Right)?;
            context.recorder.edit(|stats| stats.skipped_right = others.skipped());
            let (absent, nearest) = (others.rows as u32, against.insert(walk.nearest_of(others)?));
            order.retain(|&row| nearest[row as usize] == absent);
            walk.context.progress = context.progress.part(0.3, 1.0);
        }
        if let Some(values) = &self.prefer {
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
}

struct Walk<'w> {
    table: &'w Table<'w>,
    geometry: &'w Geometry,
    eps: f64,
    device: Device,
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
        let (mut nearest, all) =
            (vec![others.rows as u32; self.table.rows], self.table.only(self.table.usable.clone()));
        let context = Context { progress: self.context.progress.part(0.0, 0.3), ..self.context };
        let search = (self.eps, Some(Wanted { k: 1, own: Own::Unrelated }));
        Sides::new(Some(all), others, self.geometry).run(search, self.device, context, &mut |run| {
            let task = Task::new(run.problem().left.usable.clone(), Goal::Nearest, Keep::All);
            for found in
                (!run.is_idle()).then(|| run.scheduler.slices(task, context.progress)).into_iter().flatten()
            {
                let ((slice, progress), mut table) = (found?, Columns::new(false, true));
                table.append_table(&slice, 0, progress)?;
                nearest[slice.span.start as usize..slice.span.end as usize].copy_from_slice(&table.right);
            }
            Ok(0)
        })?;
        Ok(nearest)
    }

    /// Joins some rows, each numbered by its place, against others or else with themselves.
    fn join(
        &self,
        left: Option<&[u32]>,
        right: &[u32],
        context: Context<'_>,
        mut finish: impl FnMut(&Run<'_>) -> Result<()>,
    ) -> Result<()> {
        let copied = left.map_or(0, |rows| self.table.copy_bytes(rows)) + self.table.copy_bytes(right);
        let _copies = context.budget.hold(copied);
        let sides = context.stage("gather", || {
            Sides::new(left.map(|rows| self.table.in_order(rows)), self.table.in_order(right), self.geometry)
        });
        sides.run((self.eps, None), self.device, context, &mut |run| finish(run).map(|()| 0)).map(drop)
    }

    fn run(&mut self, order: &[u32]) -> Result<()> {
        // The most rows in a copy.
        let most = (self.context.budget.reservable() as usize / 4 / self.table.row_size())
            .clamp(1, self.context.tune.block_rows.unwrap_or(usize::MAX));
        let (mut done, mut length) = (0, order.len());
        while done < order.len() {
            let step = &order[done..order.len().min(done + length.min(most))];
            let quiet = Context { progress: self.context.progress.part(0.0, 0.0), ..self.context };
            let mut survivors: Vec<_> = step.iter().copied().filter(|&row| self.is_open(row)).collect();
            for kept in self.kept.chunks(most) {
                self.drop_near(&mut survivors, kept, quiet)?;
            }
            let [from, to] = [done, done + step.len()].map(|rows| rows as f64 / order.len() as f64);
            let (mut settled, context) =
                (survivors.len(), Context { progress: self.context.progress.part(from, to), ..quiet });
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
        if rows.is_empty() {
            return Ok(());
        }
        self.join(Some(rows), kept, context, |run| {
            run.each_list(run.task(&run.problem().left.usable, Goal::Lists, Keep::All)?, |lists| {
                let firsts = lists
                    .span
                    .clone()
                    .into_par_iter()
                    .with_min_len(1024)
                    .filter_map(|place| Some((place, lists.of(place).iter().min()?)));
                let mark = |(place, &first): (u32, &u32)| {
                    self.duplicate_of[rows[place as usize] as usize].store(kept[first as usize], Relaxed)
                };
                context.stage("judge", || firsts.for_each(mark));
                Ok(())
            })
        })?;
        rows.retain(|&row| self.is_open(row));
        Ok(())
    }

    /// The pairs among some rows, from a sample so small that it takes fewer distances than there are rows.
    fn rough_pairs(&self, rows: &[u32]) -> f64 {
        let Self { table, geometry, eps, .. } = *self;
        let reference = Reference { left: table, right: table, geometry };
        let places = Rows::Span(0..rows.len() as u32).sample(rows.len().isqrt() / 8 + 1, 11);
        let sample: Vec<_> = places.into_iter().map(|place| rows[place as usize]).collect();
        let near = |(place, &row): (usize, &u32)| {
            sample[..place].iter().filter(|&&other| reference.distance(row, other) <= eps).count()
        };
        let found: usize = sample.par_iter().enumerate().map(near).sum();
        found as f64 * (rows.len() as f64 / sample.len() as f64).powi(2)
    }

    /// Marks the duplicates among rows that no kept row is near, after so many were `handled` to find them. If they have too many
    /// pairs, it returns the share of them to try instead.
    fn settle(&self, rows: &[u32], handled: usize, context: Context<'_>) -> Result<Option<f64>> {
        let (usual, mut share) =
            (PAIRS + PAIRS_FOR_ROW * (handled.max(rows.len()) + self.kept.len()) as f64, None);
        let worth = context.tune.batch.map_or(usual, |batch| batch as f64);
        if rows.len() < 2 {
            return Ok(None);
        }
        // The join's own estimate finds a share of the pairs, which takes too long if nearly all rows match.
        let pairs = context.stage("estimate", || self.rough_pairs(rows));
        if pairs > GLUT * worth {
            return Ok(Some((worth / pairs).sqrt()));
        }
        self.join(None, rows, context, |run| {
            let task = run.task(&run.problem().left.usable, Goal::Lists, Keep::Later)?;
            if task.expected_pairs() > 2.0 * worth {
                share = Some((worth / task.expected_pairs()).sqrt());
                return Ok(());
            }
            run.each_list(task, |lists| {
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
