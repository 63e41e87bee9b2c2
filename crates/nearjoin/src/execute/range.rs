//! The results of a range join: pairs, a graph, counts, and a forecast.

use super::merge::RowWriter;
use super::prepared::PreparedJoin;
use super::request::Request;
use crate::backend::{Output, Task};
use crate::data::{BatchSink, Columns, How, Pairing, Query};
use crate::plan::NO_PLAN;
use crate::runtime::{Budget, Context, Error, Hold, Result, Stats, host, rounded};
use crate::space::EqualRows;

/// A count groups equal rows once the average row has this many twins.
const TWINS_TO_GROUP: usize = 1024;

impl Request<'_> {
    /// What its pairs need of a worker.
    pub fn output(&self) -> Output {
        if self.options.unordered { Output::Lists } else { Output::SortedLists }
    }

    /// All rows of the result.
    pub fn pairs(&self, query: Query) -> Result<(Columns, Stats)> {
        let mut columns = Columns::new(true, self.distances && self.how.has_right());
        let stats = match self.how {
            How::Semi | How::Anti => columns.gather(0, |sink| self.stream(query, sink))?,
            _ if self.copied_shard(query).is_some() => {
                // Its size is not known ahead, so the result and the search get half of any limit each.
                let (mut request, half) = (self.clone(), self.options.memory.map(|memory| memory / 2));
                request.options.set_aside(half.unwrap_or(0))?;
                columns.charge_to(&Budget::new(half));
                columns.gather(0, |sink| request.stream(query, sink))?
            }
            How::Inner => self.run_shard(query, |join| join.collect(self.output(), &mut columns, None))?,
            _ => {
                let mut stats = self.run_shard(query, |join| {
                    let task = join.admitted(self.output(), &mut columns)?;
                    columns.gather(task.expected_pairs() as u64 + task.rows.len() as u64, |sink| {
                        let mut rows = RowWriter::new(self, sink);
                        join.stream(task, self.distances, &mut |batch| rows.take(batch))
                            .and_then(|()| rows.finish())
                    })
                })?;
                // If a side has no valid row, nothing has run.
                if stats.pairs == 0 {
                    stats.pairs = columns.gather(0, |sink| RowWriter::new(self, sink).finish())?;
                }
                stats
            }
        };
        Ok((columns, stats))
    }

    /// Fills `offsets` and `columns` with the list of each left row.
    pub fn graph(&self, query: Query, offsets: &mut Vec<u64>, columns: &mut Columns) -> Result<Stats> {
        let stats = self.run(query.both_ways(), |join| {
            Ok(join.pairs_in(join.collect(self.output(), columns, Some(offsets))?))
        })?;
        offsets.resize(self.left.rows() + 1, columns.right.len() as u64);
        Ok(stats)
    }

    /// The report's `pairs` is the number of rows of the result.
    pub fn count(&self, query: Query) -> Result<Stats> {
        match (self.shard, self.how) {
            (Some(shard), how) if !self.is_self_join() => {
                how.check_for_part()?;
                self.in_turns(shard, |_, request| request.count(query))
            }
            (Some(_), _) | (_, How::Semi | How::Anti | How::Right | How::Full) => {
                // In a shard, only a row's list shows which of its pairs are its own.
                let options = self.options.clone().unordered(true);
                Self { distances: false, options, ..self.clone() }.stream(query, &mut |_| Ok(()))
            }
            (None, How::Inner) => self.run(query, |join| Ok(join.pairs_in(join.count()?))),
            (None, _) => {
                // Every left row has one, and a further one for each match after its first.
                let further = |counts: Vec<u64>| counts.iter().map(|count| count.saturating_sub(1)).sum();
                let stats = self.run(query, |join| join.count_rows(join.equal_rows()).map(further))?;
                Ok(Stats { pairs: stats.pairs + self.left.rows() as u64, ..stats })
            }
        }
    }

    pub fn count_per_row(&self, query: Query) -> Result<(Vec<u64>, Stats)> {
        let mut counts = Vec::new();
        let stats = self.run(query, |join| {
            counts = join.count_rows(join.equal_rows())?;
            Ok(join.pairs_in(counts.iter().sum()))
        })?;
        counts.resize(self.left.rows(), 0);
        Ok((counts, stats))
    }

    /// Hands `sink` the matches alone.
    pub fn batches(&self, query: Query, sink: BatchSink<'_>) -> Result<Stats> {
        self.run_shard(query, |join| {
            join.stream(join.task(join.rows, self.output())?, self.distances, sink).map(|()| 0)
        })
    }

    pub fn explain_range(&self, query: Query) -> Result<String> {
        let Some(shard) = self.shard else { return self.forecast(query, false, 1.0) };
        if self.copied_shard(query).is_none() {
            return self.forecast(query, false, 1.0).map(|plan| self.describe_shard(shard, 1, &plan));
        }
        self.explain_shard(shard, |request| {
            let turns = shard.rows(self.left.rows()).len() as f64 / request.left.rows().max(1) as f64;
            request.forecast(query.of_two_sets(), self.is_self_join(), turns * query.pairing.share())
        })
    }

    /// The plan, and `scale` times the size of the result. With `twins`, each left row is among the right ones, which makes no pair.
    fn forecast(&self, query: Query, twins: bool, scale: f64) -> Result<String> {
        let mut text = format!("{NO_PLAN}\nEstimated result: 0 pairs.");
        self.run_shard(query, |join| {
            let rows = join.rows.len() as f64;
            let entries =
                (join.scheduler.estimate(join.rows, 1)?.matches - if twins { rows } else { 0.0 }).max(0.0);
            let pairs = (entries * scale) as u64;
            let pairs = if query.pairing == Pairing::Others { pairs } else { join.pairs_in(pairs) };
            text = format!(
                "{}\nEstimated result: about {} pairs, or {} neighbours for each left row; {}B in memory.",
                join.plan,
                rounded(pairs as f64).trim_end(),
                rounded(entries / rows).trim_end(),
                rounded(Columns::new(true, self.distances).bytes(pairs) as f64),
            );
            Ok(0)
        })?;
        Ok(text)
    }
}

impl PreparedJoin<'_> {
    /// Hands `sink` the pairs of a task that has lists.
    pub fn stream(&self, task: Task, distances: bool, sink: BatchSink<'_>) -> Result<()> {
        let mut columns = Columns::new(true, distances);
        self.scheduler.start(task)?.finish(|slice, context| slice.stream(&mut columns, context, sink))
    }

    /// The task of a whole result, which has room in `columns`.
    fn admitted(&self, output: Output, columns: &mut Columns) -> Result<Task> {
        let (rows, Context { tune, budget, .. }) = (self.rows, self.context());
        columns.charge_to(budget);
        let mut task = self.task(rows, output)?;
        let most = rows.len() as u64 * self.problem().most_met() as u64;
        // A guess is no ground for a refusal, nor for going ahead with what may not fit.
        if tune.estimate.is_none()
            && self.guessed(rows).is_some()
            && columns.bytes(most) > budget.reservable()
        {
            task.expected = self.scheduler.estimate(rows, 1)?;
        }
        // One crowded row can mislead a small sample, so look closer unless the result is hopeless.
        let fits = |share: u64| columns.admit(task.expected_pairs() as u64 / share).is_ok();
        if !fits(1) && (tune.estimate.is_some() || fits(256)) {
            task.expected = self.scheduler.estimate(rows, 16)?;
        }
        let expected = task.expected_pairs() as u64;
        columns.expect(expected)?;
        task.spare_bytes = columns.spare_bytes(expected);
        Ok(task)
    }

    /// Fills `columns`, and `offsets` if given, and returns their length.
    fn collect(
        &self,
        output: Output,
        columns: &mut Columns,
        mut offsets: Option<&mut Vec<u64>>,
    ) -> Result<u64> {
        let _offsets = offsets.is_some().then(|| self.hold_numbers()).transpose()?;
        let task = self.admitted(output, columns)?;
        let expected = task.expected_pairs() as u64;
        let ahead = if self.scheduler.worker.leaves_host_idle() { expected as usize } else { 0 };
        let started = columns.fault_in_during(ahead, self.context().pool, || self.scheduler.start(task))?;
        started.finish(|slice, context| {
            let so_far = columns.right.len() as u64 + slice.pairs;
            let guess = if slice.span.end == self.rows.span().end { 0 } else { expected.max(so_far) / 4 * 5 };
            slice.append_to(columns, 0..slice.span.len(), guess, context)?;
            if let Some(offsets) = &mut offsets {
                slice.extend_offsets(offsets);
            }
            Ok::<_, Error>(())
        })?;
        columns.trim();
        Ok(columns.right.len() as u64)
    }

    /// Reserves a result's number for each left row.
    fn hold_numbers(&self) -> Result<Hold> {
        self.context()
            .budget
            .reserve(8 * self.problem().left.rows as u64, "the result's number for each left row")
    }

    fn equal_rows(&self) -> Option<EqualRows> {
        let (left, context) = (self.problem().left, self.context());
        context.stage("prepare", || EqualRows::find(left, TWINS_TO_GROUP, context.budget))
    }

    /// The number of entries in the graph.
    fn count(&self) -> Result<u64> {
        if let Some(equal) = self.equal_rows() {
            return Ok(self.count_rows(Some(equal))?.iter().sum());
        }
        let mut total = 0;
        self.scheduler.start(self.task(self.rows, Output::Total)?)?.finish(|slice, _| {
            total += slice.pairs;
            Ok::<_, Error>(())
        })?;
        Ok(total)
    }

    fn count_rows(&self, equal: Option<EqualRows>) -> Result<Vec<u64>> {
        let _counts = self.hold_numbers()?;
        let mut counts: Vec<u64> = host::zeros(self.problem().left.rows);
        let rows = equal.as_ref().map_or(self.rows, |equal| &equal.leaders);
        self.scheduler.start(self.task(rows, Output::Counts)?)?.finish(|slice, _| {
            let lengths = slice.offsets.windows(2).map(|ends| ends[1] - ends[0]);
            counts[slice.span.start as usize..]
                .iter_mut()
                .zip(lengths)
                .for_each(|(count, length)| *count = length);
            Ok::<_, Error>(())
        })?;
        for &(row, leader) in equal.iter().flat_map(|equal| &equal.followers) {
            counts[row as usize] = counts[leader as usize];
        }
        Ok(counts)
    }
}
