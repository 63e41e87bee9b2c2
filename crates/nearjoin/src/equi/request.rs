//! An equi-join as the caller gives it: which side gets the table, and each kind of result.

use std::time::Instant;

use rayon::prelude::*;

use super::aggregate::{Aggregator, Grouping, Groups};
use super::held::{Held, Terms};
use super::shard::Share;
use super::table::KeyTable;
use super::{held, sort};
use crate::backend::Call;
use crate::data::{Column, Columns, How, Shard, check_keys};
use crate::options::Options;
use crate::runtime::{Context, Error, Result, Side, Stats, rounded};

#[derive(Clone, Debug)]
pub struct KeyRequest<'a> {
    pub left: Vec<Column<'a>>,
    pub right: Vec<Column<'a>>,
    pub how: How,
    pub nulls_equal: bool,
    pub options: Options,
    pub shard: Option<Shard>,
}

/// The rows of an equi-join, sorted by left row and then right row. An absent row is its side's row count, so unmatched
/// right rows come last.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeyPairs {
    /// The left row of each.
    pub left: Vec<u32>,
    /// The right row of each, unless it is a semi or anti join.
    pub right: Option<Vec<u32>>,
    /// How the join ran.
    pub stats: Stats,
}

impl<'a> KeyRequest<'a> {
    pub fn pairs(&self) -> Result<KeyPairs> {
        if self.shard.is_some() {
            return self.narrowed(|request, shares, began| {
                let mut pairs = request.pairs()?;
                for (rows, share) in std::iter::once(&mut pairs.left).chain(&mut pairs.right).zip(shares) {
                    rows.iter_mut().for_each(|row| *row = share.number(*row));
                }
                pairs.stats.seconds = began.elapsed().as_secs_f64();
                Ok(pairs)
            });
        }
        let (mut left, mut right) = (Vec::new(), None);
        let stats = self.run(self.needs_sorting(), true, |held, probe, swapped, context| {
            if swapped && !self.how.has_right() {
                left = self.rows_kept(held, probe, context)?;
                return Ok(left.len() as u64);
            }
            let columns = held.collect(probe, context)?;
            (left, right) = match columns.left {
                None => (columns.right, None),
                Some(probed) if swapped => (columns.right, Some(probed)),
                Some(probed) => (probed, Some(columns.right)),
            };
            if let Some(right) = right.as_mut().filter(|_| swapped && self.needs_sorting()) {
                // Sorting takes a copy.
                let mut copy = Columns::new(true, false);
                copy.charge_to(context.budget);
                copy.admit(left.len() as u64)?;
                context.stage("order", || sort_pairs(&mut left, right, context))?;
            }
            Ok(left.len() as u64)
        })?;
        Ok(KeyPairs { left, right, stats })
    }

    /// The report's `pairs` is the number of rows of the result.
    pub fn count(&self) -> Result<Stats> {
        if self.shard.is_some() {
            return self.narrowed(|request, _, began| {
                request.count().map(|stats| Stats { seconds: began.elapsed().as_secs_f64(), ..stats })
            });
        }
        self.run(false, true, |held, probe, swapped, context| {
            if swapped && !self.how.has_right() {
                return Ok(self.rows_kept(held, probe, context)?.len() as u64);
            }
            Ok(held.count(probe, context)? + held.unmatched().count() as u64)
        })
    }

    pub fn aggregate(&self, grouping: &Grouping<'_>) -> Result<Groups> {
        self.refuse_shard("groups")?;
        let mut groups = Groups::default();
        let stats = self.run(false, self.how.has_right(), |held, probe, swapped, context| {
            let mut aggregator =
                Aggregator::new(held, grouping, if swapped { Side::Right } else { Side::Left }, context)?;
            aggregator.add(held, probe, grouping, context)?;
            groups = aggregator.finish(held, grouping, context)?;
            Ok(groups.counts.iter().sum())
        })?;
        Ok(Groups { stats, ..groups })
    }

    pub fn explain(&self) -> Result<String> {
        if let Some(Shard { index, count }) = self.shard {
            return self.narrowed(|request, _, _| {
                let [left, right] = [&request.left, &request.right].map(|keys| keys[0].rows());
                Ok(format!(
                    "Shard {index} of {count}: {left} left rows and {right} right rows\n{}",
                    request.explain()?
                ))
            });
        }
        let mut text = String::new();
        self.run(self.needs_sorting(), true, |held, probe, swapped, context| {
            let rows = if swapped && !self.how.has_right() {
                held.rows() as u64
            } else {
                held.estimate(probe, context)?
            };
            text = format!(
                "{}\nEstimated result: about {} rows{}; {}B in memory.",
                held.explain(),
                rounded(rows as f64).trim_end(),
                match self.how {
                    _ if !held.how.keeps_right() => "",
                    How::Semi | How::Anti => " at most",
                    _ if swapped => ", and the unmatched left rows",
                    _ => ", and the unmatched right rows",
                },
                rounded(Columns::new(self.how.has_right(), false).bytes(rows) as f64),
            );
            Ok(0)
        })?;
        Ok(text)
    }

    pub fn table(&self, expected_left_rows: u64) -> Result<KeyTable<'a>> {
        self.refuse_shard("a table")?;
        let [_, rows] = check_keys(&self.left, &self.right)?;
        let probes = if expected_left_rows == 0 { rows.max(1 << 20) as u64 } else { expected_left_rows };
        let call = Call::new(&self.options, rows.saturating_add(probes as usize))?;
        let held = Held::new(&self.right, self.terms(Side::Right, probes), &call.backends, call.context())?;
        Ok(KeyTable::new(held, call, expected_left_rows))
    }

    fn refuse_shard(&self, result: &str) -> Result<()> {
        let refusal = || format!("a shard has pairs or their count; leave it out to get {result}");
        self.shard.map_or(Ok(()), |_| Err(Error::InvalidArgument(refusal())))
    }

    /// Lets `work` see the join of the shard's rows, numbered afresh, and when the call began.
    fn narrowed<T>(
        &self,
        work: impl FnOnce(KeyRequest<'_>, &[Share<'_>; 2], Instant) -> Result<T>,
    ) -> Result<T> {
        let (began, mut options) = (Instant::now(), self.options.clone());
        check_keys(&self.left, &self.right)?;
        let shares = [
            Share::new(&self.left, Side::Left, self.shard, &mut options)?,
            Share::new(&self.right, Side::Right, self.shard, &mut options)?,
        ];
        let [left, right] = shares.each_ref().map(Share::columns);
        work(KeyRequest { left, right, options, shard: None, ..*self }, &shares, began)
    }

    fn terms(&self, side: Side, probes: u64) -> Terms {
        let how = if side == Side::Left { self.how.swapped() } else { self.how };
        Terms { how, nulls_equal: self.nulls_equal, side, probes }
    }

    /// Whether a table on the left side would leave the result to be sorted.
    fn needs_sorting(&self) -> bool {
        self.how.has_right() && !self.options.unordered
    }

    /// Builds the table, and lets `finish` probe it and return the number of rows. It is told whether the probe side is
    /// the right one.
    fn run(
        &self,
        sorts: bool,
        can_swap: bool,
        finish: impl FnOnce(&Held<'_>, &[Column<'_>], bool, Context<'_>) -> Result<u64>,
    ) -> Result<Stats> {
        let [left, right] = check_keys(&self.left, &self.right)?;
        let call = Call::new(&self.options, left + right)?;
        let context = call.context();
        let smaller = if left * if sorts { 8 } else { 2 } < right { Side::Left } else { Side::Right };
        let can_swap = can_swap && held::fits(left, context);
        let side = if can_swap { context.tune.build.unwrap_or(smaller) } else { Side::Right };
        let (keys, probe) =
            if side == Side::Left { (&self.left, &self.right) } else { (&self.right, &self.left) };
        let held = Held::new(keys, self.terms(side, probe[0].rows() as u64), &call.backends, context)?;
        let rows = finish(&held, probe, side == Side::Left, context)?;
        context.recorder.time("release", || drop(held));
        Ok(call.finish(rows))
    }

    /// The result of a semi or anti join whose table is on the left side.
    fn rows_kept(&self, held: &Held<'_>, probe: &[Column<'_>], context: Context<'_>) -> Result<Vec<u32>> {
        held.count(probe, context)?;
        let mut unmatched = held.unmatched().peekable();
        let kept = |row: &u32| unmatched.next_if_eq(row).is_some() == (self.how == How::Anti);
        Ok((0..held.rows() as u32).filter(kept).collect())
    }
}

fn sort_pairs(left: &mut [u32], right: &mut [u32], context: Context<'_>) -> Result<()> {
    let mut pairs: Vec<u64> = left
        .par_iter()
        .zip(&*right)
        .map(|(&left, &right)| u64::from(left) << 32 | u64::from(right))
        .collect();
    sort::sort(&mut pairs, |&pair| pair, context.progress)?;
    left.par_iter_mut()
        .zip(right)
        .zip(pairs)
        .for_each(|((left, right), pair)| (*left, *right) = ((pair >> 32) as u32, pair as u32));
    Ok(())
}
