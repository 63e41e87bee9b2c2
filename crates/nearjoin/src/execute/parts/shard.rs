//! A shard: every so many left rows, against the whole right side.
//!
//! In a range self-join its left rows are mostly a task of the whole join. Otherwise they are copied. If
//! they would take much of the memory they come in *turns*, each of which is a join of its own.

use std::time::Instant;

use super::block::Numbers;
use crate::data::{Column, Query, Shard, Taken};
use crate::execute::request::{Request, Right, Visit};
use crate::options::Options;
use crate::runtime::{Budget, Error, Result, Side, Stats};

/// Some left rows of a shard: those of `shard` before `end`.
#[derive(Clone, Copy)]
struct Turn {
    shard: Shard,
    end: usize,
}

impl Request<'_> {
    /// Its shard, unless that is a task of the whole join. It can be in a range self-join, if the lists of its rows that such a
    /// join makes take little of the memory.
    pub fn copied_shard(&self, query: Query) -> Option<Shard> {
        let fits = |shard: &Shard| {
            12 * (self.left.rows() / shard.count.max(1)) as u64 <= self.options.memory.unwrap_or(u64::MAX) / 4
        };
        self.shard
            .filter(|shard| query.for_kind(self.how).is_nearest() || !self.is_self_join() || !fits(shard))
    }

    fn left_keys(&self) -> Vec<Column<'_>> {
        self.clone().left_columns().map(|column| *column).collect()
    }

    /// There is at least one.
    fn turns(&self, shard: Shard) -> Result<Vec<Turn>> {
        let all = self.left.rows();
        shard.check()?;
        self.options.check()?;
        self.left_keys().iter().try_for_each(|key| key.check_rows("keys or values", Side::Left, all))?;
        let (rows, room) = (shard.rows(all).len().max(1), Budget::new(self.options.memory).reservable() / 3);
        let step =
            rows.div_ceil(self.copy_bytes(Turn { shard, end: all }).div_ceil(room.max(1)).max(1) as usize);
        let row = |place: usize| shard.index + place * shard.count;
        let turn =
            |place| Turn { shard: Shard { index: row(place), ..shard }, end: row(place + step).min(all) };
        Ok((0..rows).step_by(step).map(turn).collect())
    }

    fn copy_bytes(&self, Turn { shard, end }: Turn) -> u64 {
        let points = shard.rows(end).len() * self.left.columns() * self.left.values.width();
        points as u64 + Taken::bytes_of(&self.left_keys(), shard.rows(end))
    }

    /// Lets `join` see a request for a turn's rows, numbered afresh.
    fn narrowed<T>(
        &self,
        turn: Turn,
        mut options: Options,
        join: impl FnOnce(Request<'_>) -> Result<T>,
    ) -> Result<T> {
        let (Turn { shard, end }, same) = (turn, self.is_self_join());
        options.set_aside(self.copy_bytes(turn))?;
        let taken = Taken::of_points(self.left, shard.rows(end));
        let keys: Vec<_> =
            self.left_keys().iter().map(|key| Taken::of_column(key, shard.rows(end))).collect();
        let left = taken.points(self.left.columns())?;
        let right = if same { Right::Points(self.left) } else { self.right };
        let mut request = Request { left, right, options, shard: None, ..self.clone() };
        request.left_columns().zip(&keys).for_each(|(column, taken)| *column = taken.column());
        join(request).map_err(|mut error| {
            if let Error::InvalidValue { side, row, .. } = &mut error {
                *row = if *side == Side::Left { shard.index + *row * shard.count } else { *row };
                *side = if same { Side::Left } else { *side };
            }
            error
        })
    }

    /// Lets `join` see each turn's first row and request. The report has their totals, and the plan of the last.
    pub fn in_turns(
        &self,
        shard: Shard,
        mut join: impl FnMut(usize, Request<'_>) -> Result<Stats>,
    ) -> Result<Stats> {
        let (began, turns, mut stats) = (Instant::now(), self.turns(shard)?, Stats::default());
        for (place, &turn) in turns.iter().enumerate() {
            let options = self.options.clone().monitor(self.options.monitor.in_turn(place, turns.len()));
            let mut own = self.narrowed(turn, options, |request| join(turn.shard.index, request))?;
            own.warnings.retain(|warning| !stats.warnings.contains(warning));
            stats = Stats {
                pairs: stats.pairs + own.pairs,
                skipped_left: stats.skipped_left + own.skipped_left,
                warnings: [stats.warnings, own.warnings].concat(),
                ..own
            };
        }
        if self.is_self_join() {
            stats.skipped_left = std::mem::take(&mut stats.skipped_right);
        }
        Ok(Stats { seconds: began.elapsed().as_secs_f64(), ..stats })
    }

    /// Describes a shard, followed by what `plan` says of its first turn's request.
    pub fn explain_shard(
        &self,
        shard: Shard,
        plan: impl FnOnce(Request<'_>) -> Result<String>,
    ) -> Result<String> {
        let turns = self.turns(shard)?;
        Ok(self.describe_shard(shard, turns.len(), &self.narrowed(turns[0], self.options.clone(), plan)?))
    }

    pub fn describe_shard(&self, shard: Shard, turns: usize, plan: &str) -> String {
        let (Shard { index, count }, all) = (shard, self.left.rows());
        let manner = if turns == 1 { String::new() } else { format!(", in {turns} turns to fit in memory") };
        let rows = shard.rows(all).len();
        format!(
            "Shard {index} of {count}: {rows} of the {all} left rows against all right rows{manner}\n{plan}"
        )
    }

    /// Visits a shard's left rows, by their numbers.
    pub fn visit_shard(&self, shard: Shard, query: Query, visit: Visit<'_>) -> Result<Stats> {
        self.in_turns(shard, |first, request| {
            let own = Numbers::Steps { first: first as u64, step: shard.count as u64 };
            request.visit_block(query, [&own, &Numbers::starting_at(0)], &mut |place, rights, distances| {
                visit((first + place as usize * shard.count) as u32, rights, distances)
            })
        })
    }
}
