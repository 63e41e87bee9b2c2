//! The k-nearest-neighbour join.

use rayon::prelude::*;

use crate::budget::Budget;
use crate::join::{Request, Right, Run};
use crate::outer::Outer;
use crate::parts::{Search, Shard};
use crate::plan::{NO_PLAN, rounded};
use crate::prepare::{Own, Wanted, check_radius};
use crate::schedule::{Scheduler, Task};
use crate::sink::{Columns, batch_pairs};
use crate::{Batch, Column, Error, How, Options, Points, Result, Stats};

/// A stream holds a table of this many bytes at a time, plus half as many as the left input has.
const STREAMED_BYTES: u64 = 96 << 20;

/// A request for the `k` nearest right rows of each left row, ordered by reference distance and then by row.
///
/// Rows count from 0. Without [`right`](Self::right) it is a self-join, which leaves each row out of its own list.
/// Rows that are equal to it stay.
///
/// ```
/// use nearjoin::{KnnJoin, Points};
///
/// let nearest = KnnJoin::new(Points::new(&[0.0, 1.0, 4.0], 1)?, 2).neighbors()?;
/// assert_eq!(nearest.indices, [1, 2, 0, 2, 1, 0]);
/// assert_eq!(nearest.distances, [1.0, 4.0, 1.0, 3.0, 3.0, 4.0]);
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct KnnJoin<'a> {
    pub(crate) request: Request<'a>,
    pub(crate) k: usize,
    pub(crate) max_distance: f64,
    pub(crate) include_self: bool,
}

/// A list of `k` neighbours for each left row, nearest first.
///
/// A missing neighbour has the right side's row count as its index, and an infinite distance.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Neighbors {
    /// The list of left row `i` is at `i * k..(i + 1) * k`.
    pub k: usize,
    /// Right rows.
    pub indices: Vec<u32>,
    /// Their reference distances.
    pub distances: Vec<f64>,
    /// How the join ran. Its `pairs` are the neighbours that are not missing.
    pub stats: Stats,
}

impl<'a> KnnJoin<'a> {
    /// A self-join. `k` is 1 or more, and may exceed the number of rows.
    pub fn new(left: Points<'a>, k: usize) -> Self {
        Self { request: Request::new(left), k, max_distance: f64::INFINITY, include_self: false }
    }

    /// Looks for neighbours among these rows instead of among the left rows.
    pub fn right(mut self, right: Points<'a>) -> Self {
        self.request.right = Right::Points(right);
        self
    }

    /// Leaves out neighbours that are further away than this.
    pub fn max_distance(mut self, max_distance: f64) -> Self {
        self.max_distance = max_distance;
        self
    }

    /// Puts each row of a self-join first in its own list, as one of the `k`.
    pub fn include_self(mut self, include_self: bool) -> Self {
        self.include_self = include_self;
        self
    }

    /// Chooses which rows are kept: inner, left, semi or anti. It applies to [`stream`](Self::stream).
    ///
    /// A left join gives each unmatched row one pair, with the right side's row count and an infinite distance. A semi or anti
    /// join has only left rows. In a self-join these three use both directions. A left row that is skipped as invalid has no match.
    pub fn how(mut self, how: How) -> Self {
        self.request.how = how;
        self
    }

    /// Matches only rows whose keys are equal, as in an [`EquiJoin`](crate::EquiJoin). A self-join gives its keys twice.
    pub fn by(mut self, left: &[Column<'a>], right: &[Column<'a>]) -> Self {
        self.request.keys = Some([left.to_vec(), right.to_vec()]);
        self
    }

    /// Keeps only shard `index` of `count`, from 0: the left rows `index`, `index + count` and so on. The shards together have each
    /// row of the whole result once. [`neighbors`](Self::neighbors) then has the lists of those rows alone.
    pub fn shard(mut self, index: usize, count: usize) -> Self {
        self.request.shard = Some(Shard { index, count });
        self
    }

    /// Sets how the join runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Returns every list. A result that cannot fit in memory is refused.
    pub fn neighbors(&self) -> Result<Neighbors> {
        if let Some(shard) = self.request.shard {
            return self.neighbors_in(shard.check()?);
        }
        let (mut table, wanted) = (Table::new(self.k, self.absent()), self.wanted(self.k)?);
        let (rows, size) = (self.request.left.rows(), self.size());
        table.columns.charge_to(&Budget::new(self.request.options.memory));
        table.columns.admit(size)?;
        let stats = self.request.run(self.max_distance, Some(wanted), |run| {
            table.columns.charge_to(run.context.budget);
            table.columns.expect(size)?;
            table.fill(run, run.scheduler, 0..rows as u32)?;
            Ok(table.present(run))
        })?;
        table.columns.pad_table(size as usize, table.absent, 0)?;
        table.columns.trim();
        let Columns { right: indices, distances, .. } = table.columns;
        Ok(Neighbors { k: self.k, indices, distances: distances.unwrap_or_default(), stats })
    }

    fn neighbors_in(&self, shard: Shard) -> Result<Neighbors> {
        let (search, mut columns) = (self.search()?, Columns::new(false, true));
        let size = (shard.rows(self.request.left.rows()).len() as u64).saturating_mul(self.k as u64);
        let mut request = Request { how: How::Inner, ..self.request.clone() };
        request.options.set_aside(columns.bytes(size))?;
        columns.charge_to(&Budget::new(self.request.options.memory));
        columns.pad_table(size as usize, self.absent(), 0)?;
        let (mut indices, mut distances, mut pairs) =
            (columns.right, columns.distances.unwrap_or_default(), 0);
        let stats = shard.visit(&request, search, &mut |row, rights, measured| {
            let start = row as usize / shard.count * self.k;
            indices[start..][..rights.len()].copy_from_slice(rights);
            distances[start..][..rights.len()].copy_from_slice(measured);
            pairs += rights.len() as u64;
            Ok(())
        })?;
        Ok(Neighbors { k: self.k, indices, distances, stats: Stats { pairs, ..stats } })
    }

    fn search(&self) -> Result<Search> {
        let &Self { k, max_distance, include_self, .. } = self;
        self.wanted(k).map(|_| Search::Nearest { k, max_distance, include_self })
    }

    /// Hands `sink` the same neighbours as pairs, without the missing ones, batch by batch on this thread and in memory
    /// that does not grow with their number. An error from `sink` ends the join as [`Error::Sink`].
    pub fn stream(&self, mut sink: impl FnMut(Batch<'_>) -> std::io::Result<()>) -> Result<Stats> {
        self.stream_to(&mut sink)
    }

    pub(crate) fn stream_to(&self, sink: &mut dyn FnMut(Batch<'_>) -> std::io::Result<()>) -> Result<Stats> {
        if let Some(shard) = self.request.shard {
            return shard.stream(&self.request, self.search()?, sink);
        }
        self.pour(Outer::new(&self.request, true, sink))
    }

    pub(crate) fn pour(&self, mut outer: Outer<'_>) -> Result<Stats> {
        let how = self.request.how;
        let k = if how.has_right() { self.k.min(self.absent().max(1) as usize) } else { self.k.min(1) };
        let stats = self.request.run(self.max_distance, Some(self.wanted(k)?), |run| {
            let (mut table, left) = (Table::new(k, self.absent()), run.problem().left);
            outer.list(|| left.usable.clone().into_rows());
            let bytes = (STREAMED_BYTES + left.size() / 2).min(run.context.budget.free() / 3);
            let (room, _hold) =
                ((bytes / table.columns.bytes(k as u64)) as usize, run.context.budget.hold(bytes));
            let step = room.min(run.context.tune.batch.map_or(usize::MAX, |batch| batch as usize / k)).max(1);
            for start in (0..left.rows).step_by(step) {
                let end = left.rows.min(start + step);
                let progress = run
                    .scheduler
                    .progress
                    .part(start as f64 / left.rows as f64, end as f64 / left.rows as f64);
                table.fill(
                    run,
                    Scheduler { progress: progress.part(0.0, 0.7), ..run.scheduler },
                    start as u32..end as u32,
                )?;
                table.stream(start as u32, batch_pairs(run.context.budget) / 4, |batch, share| {
                    progress.check()?;
                    outer.take(batch).map(|()| progress.reach(0.7 + 0.3 * share)).map_err(Error::Sink)
                })?;
            }
            Ok(0)
        })?;
        Ok(Stats { pairs: outer.finish()?, ..stats })
    }

    /// Says in a few lines how the join would run, what else was considered, and how large its result would be.
    /// This builds the index, but no more.
    pub fn explain(&self) -> Result<String> {
        let Some(shard) = self.request.shard else { return self.forecast(self.request.left.rows()) };
        let &Self { k, max_distance, .. } = self;
        self.wanted(k)?;
        shard.explain(&self.request, |request| {
            let rows = shard.rows(self.request.left.rows()).len();
            KnnJoin { request, k, max_distance, include_self: false }.forecast(rows)
        })
    }

    /// The plan, and the size of so many lists.
    fn forecast(&self, rows: usize) -> Result<String> {
        let mut plan = NO_PLAN.to_string();
        self.request.run(self.max_distance, Some(self.wanted(self.k)?), |run| {
            plan = run.outline.to_string();
            Ok(0)
        })?;
        let size = (rows as u64).saturating_mul(self.k as u64);
        let [size, bytes] =
            [size, Columns::new(false, true).bytes(size)].map(|number| rounded(number as f64));
        Ok(format!(
            "{plan}\nResult: up to {} pairs, or {} for each left row; {bytes}B in memory.",
            size.trim_end(),
            self.k
        ))
    }

    pub(crate) fn absent(&self) -> u32 {
        self.request.right_shape()[0] as u32
    }

    pub(crate) fn size(&self) -> u64 {
        (self.request.left.rows() as u64).saturating_mul(self.k as u64)
    }

    /// Checks the arguments, for lists of length `k`.
    pub(crate) fn wanted(&self, k: usize) -> Result<Wanted> {
        let refuse = |reason: &str| Err(Error::InvalidArgument(reason.into()));
        check_radius("max_distance", self.max_distance)?;
        match (self.request.right, self.include_self) {
            _ if k == 0 => refuse("k is 0; ask for 1 or more neighbours"),
            (Right::Same, true) => Ok(Wanted { k, own: Own::First }),
            (Right::Same, false) => Ok(Wanted { k, own: Own::Dropped }),
            (_, false) => Ok(Wanted { k, own: Own::Unrelated }),
            (_, true) => refuse("include_self applies only to a self-join; drop it, or give one input"),
        }
    }
}

impl Run<'_> {
    /// The number of neighbours, if no list can be short.
    pub fn neighbours_if_full(&self) -> Option<u64> {
        let (problem, k) = (self.problem(), self.problem().wanted?.k);
        let full = self.plain && problem.eps.is_infinite() && k < problem.right.usable.len();
        full.then(|| (problem.left.usable.len() * k) as u64)
    }
}

/// The lists of consecutive left rows.
struct Table {
    columns: Columns,
    k: usize,
    absent: u32,
}

impl Table {
    fn new(k: usize, absent: u32) -> Self {
        Self { columns: Columns::new(false, true), k, absent }
    }

    /// Replaces the lists with those of `span`. Rows at its end that take no part get none.
    fn fill(&mut self, run: &Run<'_>, scheduler: Scheduler<'_>, span: std::ops::Range<u32>) -> Result<()> {
        let Self { columns, k, absent } = self;
        let (rows, size) = (run.problem().left.usable.within(span.clone()), (span.len() * *k) as u64);
        columns.clear();
        let Some(wanted) = run.problem().wanted.filter(|_| rows.len() > 0 && !run.is_idle()) else {
            return Ok(());
        };
        let task = Task::nearest(rows, wanted);
        columns.fault_in_during(size, run.idle_threads(), || scheduler.start(task))?.finish(
            |slice, progress| {
                columns.pad_table((slice.span.start - span.start) as usize * *k, *absent, size)?;
                columns.append_table(&slice, size, progress)
            },
        )
    }

    /// The number of neighbours that are not missing.
    fn present(&self, run: &Run<'_>) -> u64 {
        if let Some(all) = run.neighbours_if_full() {
            return all;
        }
        let length = |list: &[u32]| list.partition_point(|&row| row != self.absent) as u64;
        run.context.pool.run(|| self.columns.right.par_chunks(self.k).with_min_len(1024).map(length).sum())
    }

    /// Hands `sink` the neighbours as batches of pairs, each with the share of the table that is then done.
    fn stream(
        &self,
        first_row: u32,
        batch: u64,
        mut sink: impl FnMut(Batch<'_>, f64) -> Result<()>,
    ) -> Result<()> {
        let (indices, distances) =
            (&self.columns.right, self.columns.distances.as_deref().unwrap_or_default());
        let lists = indices.chunks(self.k).zip(distances.chunks(self.k)).zip(first_row..);
        let (mut left, mut right, mut distance, mut done) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for ((list, distances), row) in lists {
            let length = list.partition_point(|&other| other != self.absent);
            left.resize(left.len() + length, row);
            right.extend_from_slice(&list[..length]);
            distance.extend_from_slice(&distances[..length]);
            done += self.k;
            if left.len() as u64 >= batch || done == indices.len() && !left.is_empty() {
                sink(
                    Batch { left: &left, right: &right, distance: Some(&distance) },
                    done as f64 / indices.len() as f64,
                )?;
                left.clear();
                right.clear();
                distance.clear();
            }
        }
        Ok(())
    }
}
