//! The range join: all pairs within a distance.

mod whole;

use crate::budget::Budget;
use crate::join::{Request, Right, Run};
use crate::outer::Outer;
use crate::parts::{Search, Shard};
use crate::plan::{NO_PLAN, rounded};
use crate::prepare::check_radius;
use crate::schedule::{Goal, Keep, Task};
use crate::sink::Columns;
use crate::{Batch, Column, How, KnnJoin, Options, Points, Result, Stats};

/// A request for all pairs of rows whose reference distance is at most `eps`.
///
/// Rows count from 0. Without [`right`](Self::right) it is a self-join.
#[derive(Clone, Debug)]
#[must_use]
pub struct RangeJoin<'a> {
    pub(crate) request: Request<'a>,
    pub(crate) eps: f64,
    pub(crate) distances: bool,
}

/// Pairs, sorted by left row and then right row. A self-join has each pair once, with `left < right`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pairs {
    /// The left row of each pair.
    pub left: Vec<u32>,
    /// The right row of each pair. It is empty in a semi or anti join, which has no distances either.
    pub right: Vec<u32>,
    /// The reference distance of each pair, unless distances were switched off.
    pub distance: Option<Vec<f64>>,
    /// How the join ran.
    pub stats: Stats,
}

/// Neighbour lists in compressed sparse row form. A self-join has both directions and no diagonal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Graph {
    /// The neighbours of left row `i` are at `offsets[i]..offsets[i + 1]`.
    pub offsets: Vec<u64>,
    /// Right rows, ascending within each list.
    pub indices: Vec<u32>,
    /// The reference distance of each entry, unless distances were switched off.
    pub distances: Option<Vec<f64>>,
    /// How the join ran.
    pub stats: Stats,
}

/// The number of pairs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Count {
    /// A self-join counts each pair once.
    pub pairs: u64,
    /// How the join ran.
    pub stats: Stats,
}

/// The number of neighbours of each left row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RowCounts {
    /// The lengths of the lists of the [`Graph`].
    pub counts: Vec<u64>,
    /// How the join ran.
    pub stats: Stats,
}

impl<'a> RangeJoin<'a> {
    /// A self-join. `eps` is a distance, never a squared one; 0 finds equal rows.
    pub fn new(left: Points<'a>, eps: f64) -> Self {
        Self { request: Request::new(left), eps, distances: true }
    }

    /// Joins the left rows against these instead of against themselves.
    pub fn right(mut self, right: Points<'a>) -> Self {
        self.request.right = Right::Points(right);
        self
    }

    /// Whether results carry distances. They do by default.
    pub fn distances(mut self, distances: bool) -> Self {
        self.distances = distances;
        self
    }

    /// Chooses which rows are kept: inner, left, semi or anti. It applies to [`pairs`](Self::pairs), [`count`](Self::count) and
    /// [`stream`](Self::stream).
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
    /// row of the whole result once. It applies to [`pairs`](Self::pairs), [`count`](Self::count) and [`stream`](Self::stream).
    pub fn shard(mut self, index: usize, count: usize) -> Self {
        self.request.shard = Some(Shard { index, count });
        self
    }

    /// Sets how the join runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Returns all pairs. A result that cannot fit in memory is refused.
    pub fn pairs(&self) -> Result<Pairs> {
        let mut columns = Columns::new(true, self.distances);
        let stats = match self.request.how {
            How::Semi | How::Anti => {
                let mut left = Vec::new();
                let stats = self.stream(|batch| {
                    left.extend_from_slice(batch.left);
                    Ok(())
                })?;
                return Ok(Pairs { left, right: Vec::new(), distance: None, stats });
            }
            _ if self.copied_shard().is_some() => {
                // Its size is not known ahead, so the result and the search get half of any limit each.
                let (mut join, half) = (self.clone(), self.request.options.memory.map(|memory| memory / 2));
                join.request.options.set_aside(half.unwrap_or(0))?;
                columns.charge_to(&Budget::new(half));
                columns.gather(0, |sink| join.stream_to(sink))?
            }
            How::Inner => self.run_shard(|run| run.collect(self.lists(), Keep::Later, &mut columns, None))?,
            _ => {
                let mut stats = self.run_shard(|run| {
                    let task = run.admitted(self.lists(), Keep::Others, &mut columns)?;
                    let guess = task.expected_pairs() as u64 + task.rows.len() as u64;
                    columns.gather(guess, |sink| {
                        let mut outer = Outer::new(&self.request, self.distances, sink);
                        self.pour(run, task, &mut outer).and_then(|()| outer.finish())
                    })
                })?;
                // Without a valid left row, nothing has run.
                if stats.pairs == 0 {
                    stats.pairs =
                        columns.gather(0, |sink| Outer::new(&self.request, self.distances, sink).finish())?;
                }
                stats
            }
        };
        Ok(Pairs {
            left: columns.left.unwrap_or_default(),
            right: columns.right,
            distance: columns.distances,
            stats,
        })
    }

    /// Returns the neighbours of each left row. A result that cannot fit in memory is refused.
    pub fn graph(&self) -> Result<Graph> {
        let (mut columns, mut offsets) = (Columns::new(false, self.distances), vec![0]);
        let stats = self.run(|run| {
            run.collect(self.lists(), Keep::Others, &mut columns, Some(&mut offsets)).map(|n| run.once(n))
        })?;
        offsets.resize(self.request.left.rows() + 1, columns.right.len() as u64);
        Ok(Graph { offsets, indices: columns.right, distances: columns.distances, stats })
    }

    /// Counts the pairs, in memory that does not grow with their number.
    pub fn count(&self) -> Result<Count> {
        if let Some(shard) = self.request.shard {
            let stats = if let Right::Same = self.request.right {
                // Only a row's list shows which of its pairs are its own.
                let unordered = self.request.options.clone().unordered(true);
                self.clone().distances(false).options(unordered).stream(|_| Ok(()))?
            } else {
                shard.in_turns(&self.request, |_, request| {
                    Ok(RangeJoin { request, eps: self.eps, distances: false }.count()?.stats)
                })?
            };
            return Ok(Count { pairs: stats.pairs, stats });
        }
        let stats = match self.request.how {
            How::Inner => self.run(|run| run.count().map(|entries| run.once(entries)))?,
            How::Semi | How::Anti => self.stream(|_| Ok(()))?,
            _ => {
                // Every left row has one, and a further one for each match after its first.
                let stats = self.run(|run| {
                    Ok(run.count_rows(run.equal_rows())?.iter().map(|count| count.saturating_sub(1)).sum())
                })?;
                Stats { pairs: stats.pairs + self.request.left.rows() as u64, ..stats }
            }
        };
        Ok(Count { pairs: stats.pairs, stats })
    }

    /// Counts the neighbours of each left row.
    pub fn count_per_row(&self) -> Result<RowCounts> {
        let mut counts = Vec::new();
        let stats = self.run(|run| {
            counts = run.count_rows(run.equal_rows())?;
            Ok(run.once(counts.iter().sum()))
        })?;
        counts.resize(self.request.left.rows(), 0);
        Ok(RowCounts { counts, stats })
    }

    /// Hands `sink` the same pairs as [`pairs`](Self::pairs), batch by batch on this thread, in memory that does
    /// not grow with their number. An error from `sink` ends the join as [`Error::Sink`].
    pub fn stream(&self, mut sink: impl FnMut(Batch<'_>) -> std::io::Result<()>) -> Result<Stats> {
        self.stream_to(&mut sink)
    }

    fn stream_to(&self, sink: &mut dyn FnMut(Batch<'_>) -> std::io::Result<()>) -> Result<Stats> {
        let how = self.request.how;
        check_radius("eps", self.eps)?;
        if let Some(shard) = self.copied_shard() {
            return shard.stream(
                &self.request,
                Search::Range { eps: self.eps, distances: self.distances },
                sink,
            );
        }
        if !how.has_right() {
            // One match settles a row, however many it has.
            let mut nearest = KnnJoin::new(self.request.left, 1).max_distance(self.eps);
            nearest.request = self.request.clone();
            return nearest.stream_to(sink);
        }
        let keep = if how == How::Inner { Keep::Later } else { Keep::Others };
        let mut outer = Outer::new(&self.request, self.distances, sink);
        let stats = self.run_shard(|run| {
            self.pour(run, run.task(run.rows, self.lists(), keep)?, &mut outer).map(|()| 0)
        })?;
        Ok(Stats { pairs: outer.finish()?, ..stats })
    }

    /// Its shard, unless that is a task of the whole join.
    fn copied_shard(&self) -> Option<Shard> {
        self.request
            .shard
            .filter(|shard| !(self.request.how.has_right() && shard.can_be_listed(&self.request)))
    }

    fn pour(&self, run: &Run<'_>, task: Task, outer: &mut Outer<'_>) -> Result<()> {
        let mut columns = Columns::new(true, self.distances);
        if !run.is_idle() {
            run.scheduler.start(task)?.finish(|slice, progress| {
                columns.stream(&slice, run.context, progress, &mut |batch| outer.take(batch))
            })?;
        }
        Ok(())
    }

    /// Says in a few lines how the join would run, what else was considered, and how large its result would be.
    /// This builds the index and joins a sample, but no more.
    pub fn explain(&self) -> Result<String> {
        let Some(shard) = self.request.shard else { return self.forecast(false, 1.0) };
        if self.copied_shard().is_none() {
            return self.forecast(false, 1.0).map(|plan| shard.describe(self.request.left.rows(), 1, &plan));
        }
        let same = matches!(self.request.right, Right::Same);
        shard.explain(&self.request, |request| {
            let turns = shard.rows(self.request.left.rows()).len() as f64 / request.left.rows().max(1) as f64;
            let scale = if same && request.how == How::Inner { turns / 2.0 } else { turns };
            RangeJoin { request, eps: self.eps, distances: self.distances }.forecast(same, scale)
        })
    }

    /// The plan, and `scale` times the size of the result. With `twins`, each left row is among the right ones, which makes no pair.
    fn forecast(&self, twins: bool, scale: f64) -> Result<String> {
        let mut text = format!("{NO_PLAN}\nEstimated result: 0 pairs.");
        self.run_shard(|run| {
            let rows = run.rows;
            let own = if twins { rows.len() as f64 } else { 0.0 };
            let entries = (run.scheduler.estimate(rows, 1)?.matches - own).max(0.0);
            let pairs = (entries * scale) as u64;
            let pairs = if self.request.how == How::Left { pairs } else { run.once(pairs) };
            text = format!(
                "{}\nEstimated result: about {} pairs, or {} neighbours for each left row; {}B in memory.",
                run.outline,
                rounded(pairs as f64).trim_end(),
                rounded(entries / rows.len() as f64).trim_end(),
                rounded(Columns::new(true, self.distances).bytes(pairs) as f64),
            );
            Ok(0)
        })?;
        Ok(text)
    }

    pub(crate) fn run(&self, finish: impl FnMut(&Run<'_>) -> Result<u64>) -> Result<Stats> {
        check_radius("eps", self.eps)?;
        self.request.run(self.eps, None, finish)
    }

    fn run_shard(&self, finish: impl FnMut(&Run<'_>) -> Result<u64>) -> Result<Stats> {
        check_radius("eps", self.eps)?;
        self.request.run_shard(self.eps, None, finish)
    }

    pub(crate) fn lists(&self) -> Goal {
        if self.request.options.unordered { Goal::Lists } else { Goal::SortedLists }
    }
}
