//! The results of a search for the nearest rows: a table, each row's list in turn, and a forecast.

use std::ops::Range;

use rayon::prelude::*;

use super::prepared::PreparedJoin;
use super::request::{Request, Visit};
use crate::backend::{Output, Slice, Task};
use crate::data::{BatchSink, Columns, Query};
use crate::plan::NO_PLAN;
use crate::runtime::{Budget, Context, Error, Result, Stats, rounded};

/// A stream holds a table of this many bytes at a time, plus half as many as the left input has.
const STREAMED_BYTES: u64 = 96 << 20;

/// The nearest rows of some left rows.
enum Found<'f> {
    /// From a worker that goes by place.
    Slice(&'f Slice<'f>, Context<'f>),
    /// With a list for each row of a span.
    Table(&'f Columns, Range<u32>, PreparedJoin<'f>),
}

impl Request<'_> {
    /// The left rows that have a list in its table.
    pub fn listed_rows(&self) -> Result<usize> {
        self.shard.map_or(Ok(self.left.rows()), |shard| Ok(shard.check()?.rows(self.left.rows()).len()))
    }

    /// A list of `k` entries for each of those.
    pub fn neighbors(&self, query: Query) -> Result<(Columns, Stats)> {
        let (k, mut table) = (query.length(), Columns::new(false, true));
        let size = (self.listed_rows()? as u64).saturating_mul(k as u64);
        table.charge_to(&Budget::new(self.options.memory));
        table.admit(size)?;
        let Some(shard) = self.shard else {
            let stats = self.run(query, |join| {
                table.charge_to(join.context().budget);
                join.scheduler.nearest_table(0..self.left.rows() as u32, &mut table)?;
                let length = |list: &[u32]| list.partition_point(|&row| row != self.absent()) as u64;
                let count = || {
                    join.context().pool.run(|| table.right.par_chunks(k).with_min_len(1024).map(length).sum())
                };
                Ok(join.neighbours_if_full().unwrap_or_else(count))
            })?;
            return table.pad_table(size as usize, self.absent()).map(|()| (table, stats));
        };
        let (mut request, mut pairs) = (self.clone(), 0);
        request.options.set_aside(table.bytes(size))?;
        table.pad_table(size as usize, self.absent())?;
        let stats = request.visit_shard(shard, query, &mut |row, rights, measured| {
            let start = row as usize / shard.count * k;
            table.right[start..][..rights.len()].copy_from_slice(rights);
            table
                .distances
                .iter_mut()
                .for_each(|distances| distances[start..][..rights.len()].copy_from_slice(measured));
            pairs += rights.len() as u64;
            Ok(())
        })?;
        Ok((table, Stats { pairs, ..stats }))
    }

    /// Hands `take` the lists of the left rows in order, in memory that does not grow with their number.
    fn search_nearest(&self, query: Query, mut take: impl FnMut(Found<'_>) -> Result<()>) -> Result<Stats> {
        let k = query.length().min(self.absent().max(1) as usize);
        self.run(Query { k: Some(k), ..query }, |join| {
            if join.scheduler.worker.by_place().is_some() {
                let task = Task::new(join.problem().query, join.rows.clone(), Output::Lists);
                let take = |slice: Slice<'_>, context: Context<'_>| take(Found::Slice(&slice, context));
                return join.scheduler.start(task)?.finish(take).map(|()| 0);
            }
            let (mut table, left, Context { budget, tune, .. }) =
                (Columns::new(false, true), join.problem().left, join.context());
            let bytes = (STREAMED_BYTES + left.size() / 2).min(budget.free() / 3);
            let (room, _hold) = ((bytes / table.bytes(k as u64)) as usize, budget.hold(bytes));
            let step = room.min(tune.batch.map_or(usize::MAX, |batch| batch as usize / k)).max(1);
            for start in (0..left.rows).step_by(step) {
                let span = start as u32..left.rows.min(start + step) as u32;
                let join =
                    join.during(start as f64 / left.rows as f64, f64::from(span.end) / left.rows as f64);
                join.scheduler.during(0.0, 0.7).nearest_table(span.clone(), &mut table)?;
                take(Found::Table(&table, span, join.during(0.7, 1.0)))?;
            }
            Ok(0)
        })
    }

    /// Hands `sink` the neighbours, with their distances.
    pub fn nearest_batches(&self, query: Query, sink: BatchSink<'_>) -> Result<Stats> {
        let mut columns = Columns::new(true, true);
        self.search_nearest(query, |found| match found {
            Found::Slice(slice, context) => slice.stream(&mut columns, context, sink),
            Found::Table(table, span, join) => table.stream_table(
                span.start,
                join.problem().query.length(),
                self.absent(),
                join.context(),
                sink,
            ),
        })
    }

    /// Visits each left row that has neighbours, and perhaps others.
    pub fn visit_nearest(&self, query: Query, visit: Visit<'_>) -> Result<Stats> {
        let (absent, mut columns) = (self.absent(), Columns::new(true, true));
        self.search_nearest(query, |found| match found {
            Found::Slice(slice, context) => slice.stream(&mut columns, context, &mut |batch| {
                batch.lists().try_for_each(|(row, rights, distances)| visit(row, rights, distances))
            }),
            Found::Table(table, span, join) => {
                let (rows, k) = (&join.problem().left.usable, join.problem().query.length());
                let (progress, distances) =
                    (join.context().progress, table.distances.as_deref().unwrap_or_default());
                for row in rows.places(span.clone()).map(|place| rows.get(place)) {
                    let place = (row - span.start) as usize;
                    if place.is_multiple_of(1024) {
                        progress.reach(place as f64 / span.len() as f64);
                    }
                    progress.check()?;
                    let list = &table.right[place * k..][..k];
                    let length = list.partition_point(|&other| other != absent);
                    visit(row, &list[..length], &distances[place * k..][..length]).map_err(Error::Sink)?;
                }
                Ok(())
            }
        })
    }

    pub fn explain_nearest(&self, query: Query) -> Result<String> {
        let size = (self.listed_rows()? as u64).saturating_mul(query.length() as u64);
        let forecast = |request: &Request<'_>, query: Query| {
            let mut plan = NO_PLAN.to_string();
            request.run(query, |join| {
                plan = join.plan.to_string();
                Ok(0)
            })?;
            let [size, bytes] =
                [size, Columns::new(false, true).bytes(size)].map(|number| rounded(number as f64));
            let (size, k) = (size.trim_end(), query.length());
            Ok(format!("{plan}\nResult: up to {size} pairs, or {k} for each left row; {bytes}B in memory."))
        };
        match self.shard {
            Some(shard) => self.explain_shard(shard, |request| forecast(&request, query.of_two_sets())),
            None => forecast(self, query),
        }
    }
}

impl PreparedJoin<'_> {
    /// The number of neighbours, if no list can be short.
    pub fn neighbours_if_full(&self) -> Option<u64> {
        let (problem, k) = (self.problem(), self.problem().query.k?);
        let full = problem.right.groups.is_none()
            && problem.right.operands.is_empty()
            && problem.query.eps.is_infinite()
            && k < problem.right.usable.len();
        full.then(|| (problem.left.usable.len() * k) as u64)
    }
}
