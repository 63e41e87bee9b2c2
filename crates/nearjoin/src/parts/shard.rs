//! A shard: every so many left rows, against the whole right side.
//!
//! In a range self-join its left rows are mostly a task of the whole join. Otherwise they are copied. If
//! they would take much of the memory they come in *turns*, each of which is a join of its own.

use std::io;
use std::time::Instant;

use super::Taken;
use super::meeting::{Meeting, Search, Twins, Visit};
use crate::budget::{Budget, Hold};
use crate::join::{Request, Right};
use crate::outer::Outer;
use crate::prepare::{Rows, Table};
use crate::sink::batch_pairs;
use crate::{Batch, Column, Error, Options, Result, Side, Stats};

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub fn check(self) -> Result<Self> {
        let Self { index, count } = self;
        if index < count && count <= u32::MAX as usize {
            return Ok(self);
        }
        Err(Error::InvalidArgument(format!(
            "there is no shard {index} of {count}; shards count from 0 to one less than their number, which is below 2^32"
        )))
    }

    /// Its share of so many left rows.
    pub fn rows(self, all: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        (self.index.min(all)..all).step_by(self.count)
    }

    /// Whether it is of a self-join, and the lists of its rows that a join makes would take little of the memory.
    pub fn can_be_listed(self, whole: &Request<'_>) -> bool {
        let bytes = 12 * (whole.left.rows() / self.count.max(1)) as u64;
        matches!(whole.right, Right::Same) && bytes <= whole.options.memory.unwrap_or(u64::MAX) / 4
    }

    /// A view in which only its own rows take part.
    pub fn among<'t>(self, table: &'t Table<'t>, budget: &Budget) -> Result<(Table<'t>, Hold)> {
        let hold =
            budget.reserve(12 * self.rows(table.rows).len() as u64, "the lists of the shard's rows")?;
        let is_usable = |&row: &u32| !table.usable.places(row..row + 1).is_empty();
        let rows = self.rows(table.rows).map(|row| row as u32).filter(is_usable).collect();
        Ok((table.only(Rows::List(rows)), hold))
    }

    /// Its left rows as shards of their own, each with the row at which it ends. There is at least one.
    fn turns(self, whole: &Request<'_>) -> Result<Vec<(Self, usize)>> {
        let (all, keys) = (whole.left.rows(), left_keys(whole));
        self.check()?;
        whole.options.check()?;
        if keys.iter().any(|key| key.rows() != all) {
            return Err(Error::InvalidArgument(
                "the left side has not as many keys as points; give each point a key".into(),
            ));
        }
        let (rows, room) = (self.rows(all).len().max(1), Budget::new(whole.options.memory).reservable() / 3);
        let step = rows.div_ceil(self.bytes(whole, all).div_ceil(room.max(1)).max(1) as usize);
        let row = |place: usize| self.index + place * self.count;
        let turn = |place| (Self { index: row(place), ..self }, row(place + step).min(all));
        Ok((0..rows).step_by(step).map(turn).collect())
    }

    /// Of a copy of its left rows before `end`.
    fn bytes(self, whole: &Request<'_>, end: usize) -> u64 {
        let points = self.rows(end).len() * whole.left.columns() * whole.left.values.width();
        points as u64 + Taken::bytes_of(left_keys(whole), self.rows(end))
    }

    /// Lets `join` see a request for its left rows before `end`, numbered afresh.
    fn narrowed<T>(
        self,
        (whole, end): (&Request<'_>, usize),
        mut options: Options,
        join: impl FnOnce(Request<'_>) -> Result<T>,
    ) -> Result<T> {
        options.set_aside(self.bytes(whole, end))?;
        let taken = Taken::of_points(whole.left, self.rows(end));
        let keys: Vec<_> = left_keys(whole).iter().map(|key| Taken::of_column(key, self.rows(end))).collect();
        join(Request {
            left: taken.points(whole.left.columns())?,
            right: if let Right::Same = whole.right { Right::Points(whole.left) } else { whole.right },
            keys: whole
                .keys
                .as_ref()
                .map(|[_, right]| [keys.iter().map(Taken::column).collect(), right.clone()]),
            options,
            how: whole.how,
            shard: None,
        })
        .map_err(|mut error| {
            if let Error::InvalidValue { side, row, .. } = &mut error {
                *row = if *side == Side::Left { self.index + *row * self.count } else { *row };
                *side = if let Right::Same = whole.right { Side::Left } else { *side };
            }
            error
        })
    }

    /// Lets `join` see each turn's first row and request. The report has their totals, and the plan of the last.
    pub fn in_turns(
        self,
        whole: &Request<'_>,
        mut join: impl FnMut(usize, Request<'_>) -> Result<Stats>,
    ) -> Result<Stats> {
        let (began, turns, mut stats) = (Instant::now(), self.turns(whole)?, Stats::default());
        for (place, &(turn, end)) in turns.iter().enumerate() {
            let options = whole.options.clone().monitor(whole.options.monitor.in_turn(place, turns.len()));
            let mut own = turn.narrowed((whole, end), options, |request| join(turn.index, request))?;
            own.warnings.retain(|warning| !stats.warnings.contains(warning));
            stats = Stats {
                pairs: stats.pairs + own.pairs,
                skipped_left: stats.skipped_left + own.skipped_left,
                warnings: [stats.warnings, own.warnings].concat(),
                ..own
            };
        }
        if let Right::Same = whole.right {
            stats.skipped_left = std::mem::take(&mut stats.skipped_right);
        }
        Ok(Stats { seconds: began.elapsed().as_secs_f64(), ..stats })
    }

    /// Describes it, followed by what `plan` says of the first turn's request.
    pub fn explain(
        self,
        whole: &Request<'_>,
        plan: impl FnOnce(Request<'_>) -> Result<String>,
    ) -> Result<String> {
        let turns = self.turns(whole)?;
        let plan = self.narrowed((whole, turns[0].1), whole.options.clone(), plan)?;
        Ok(self.describe(whole.left.rows(), turns.len(), &plan))
    }

    pub fn describe(self, all: usize, turns: usize, plan: &str) -> String {
        let Self { index, count } = self;
        let manner = match turns {
            1 => String::new(),
            turns => format!(", in {turns} turns to fit in memory"),
        };
        let rows = self.rows(all).len();
        format!(
            "Shard {index} of {count}: {rows} of the {all} left rows against all right rows{manner}\n{plan}"
        )
    }

    /// Visits its left rows, by their numbers.
    pub fn visit(self, whole: &Request<'_>, search: Search, visit: Visit<'_>) -> Result<Stats> {
        self.in_turns(whole, |first, request| {
            let twins = matches!(whole.right, Right::Same)
                .then_some(Twins { first: first as i64, step: self.count as i64 });
            Meeting { request, search, twins }.run(&mut |place, rights, distances| {
                visit((first + place as usize * self.count) as u32, rights, distances)
            })
        })
    }

    /// Hands `sink` its rows of the result.
    pub fn stream(
        self,
        whole: &Request<'_>,
        search: Search,
        sink: &mut dyn FnMut(Batch<'_>) -> io::Result<()>,
    ) -> Result<Stats> {
        let most = batch_pairs(&Budget::new(whole.options.memory)) as usize / 4;
        let mut outer = Outer::new(whole, search.has_distances(), sink);
        let mut columns = (Vec::new(), Vec::new(), Vec::new());
        let mut flush = |(left, right, distances): &mut (Vec<u32>, Vec<u32>, Vec<f64>)| {
            if !left.is_empty() {
                outer.take(Batch { left, right, distance: search.has_distances().then_some(distances) })?;
            }
            left.clear();
            right.clear();
            distances.clear();
            Ok(())
        };
        let stats = self.visit(whole, search.under(whole.how), &mut |row, rights, distances| {
            columns.0.resize(columns.0.len() + rights.len(), row);
            columns.1.extend_from_slice(rights);
            columns.2.extend_from_slice(distances);
            if columns.0.len() >= most { flush(&mut columns) } else { Ok(()) }
        })?;
        flush(&mut columns).map_err(Error::Sink)?;
        Ok(Stats { pairs: outer.finish()?, ..stats })
    }
}

fn left_keys<'r, 'a>(request: &'r Request<'a>) -> &'r [Column<'a>] {
    request.keys.as_ref().map_or(&[], |[left, _]| left)
}
