//! The equi-join: all pairs of rows with equal keys.
//!
//! One side's keys are coded (`encode`) and put in a hash table (`cpu`, `gpu`) by each worker (`plan`, `crew`), whole or
//! block by block (`held`, `blocks`). The other side is probed in slices (`probe`), which keeps its order. A device finds
//! one leader for each probe row. The host turns leaders into pairs (`members`, `pairs`) or aggregates (`aggregate`), so
//! that is written once.

mod aggregate;
mod blocks;
mod column;
mod cpu;
mod crew;
mod encode;
mod finder;
mod gpu;
mod groups;
mod held;
mod lookup;
mod members;
mod pairs;
mod plan;
mod probe;
mod shard;
mod sort;
mod table;

use std::str::FromStr;

use rayon::prelude::*;

use crate::context::{Call, Context};
use crate::plan::rounded;
use crate::sink::Columns;
use crate::{Count, Error, Options, Result, Side, Stats};
use aggregate::Aggregator;
pub use aggregate::{Aggregate, Grouping, Groups, Measured};
pub use column::{Column, TimeUnit};
pub(crate) use column::{Data, Value, common_rows};
#[cfg(test)]
pub(crate) use gpu::program;
pub(crate) use groups::KeyGroups;
use held::{Held, Terms};
pub use table::KeyTable;

/// Which rows a join keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum How {
    /// The matching pairs.
    #[default]
    Inner,
    /// Those, and each left row that has no match.
    Left,
    /// The matching pairs, and each right row that has no match.
    Right,
    /// The matching pairs, and the rows of both sides that have no match.
    Full,
    /// Each left row that has a match, once.
    Semi,
    /// Each left row that has none.
    Anti,
}

impl How {
    /// Whether left rows without a match are kept.
    fn keeps_left(self) -> bool {
        matches!(self, Self::Left | Self::Full | Self::Anti)
    }

    fn keeps_right(self) -> bool {
        matches!(self, Self::Right | Self::Full)
    }

    pub(crate) fn has_right(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti)
    }

    /// The rows of the result for a left row with so many matches.
    pub(crate) fn lines(self, matches: usize) -> usize {
        match self {
            _ if matches == 0 => usize::from(self.keeps_left()),
            Self::Semi => 1,
            Self::Anti => 0,
            _ => matches,
        }
    }

    /// The same join with the sides exchanged. A semi or anti join then needs to know the unmatched build rows.
    fn swapped(self) -> Self {
        match self {
            Self::Left | Self::Semi | Self::Anti => Self::Right,
            Self::Right => Self::Left,
            other => other,
        }
    }
}

impl FromStr for How {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "inner" => Ok(Self::Inner),
            "left" => Ok(Self::Left),
            "right" => Ok(Self::Right),
            "full" => Ok(Self::Full),
            "semi" => Ok(Self::Semi),
            "anti" => Ok(Self::Anti),
            _ => Err(Error::InvalidArgument(format!(
                "unknown join {name:?}; use inner, left, right, full, semi or anti"
            ))),
        }
    }
}

/// A request for the pairs of rows whose keys are equal.
///
/// Numbers compare by their exact values, `-0.0` equals `0.0`, and all NaNs are one value. A null matches nothing
/// unless [`nulls_equal`](Self::nulls_equal) is set.
///
/// ```
/// use nearjoin::{Column, EquiJoin, How};
///
/// let (left, right) = (Column::numbers(&[30, 10, 20]), Column::numbers(&[10u8, 30, 10]));
/// let pairs = EquiJoin::new(&[left], &[right]).how(How::Left).pairs()?;
/// assert_eq!(pairs.left, [0, 1, 1, 2]);
/// assert_eq!(pairs.right, Some(vec![1, 0, 2, 3]));
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct EquiJoin<'a> {
    left: Vec<Column<'a>>,
    right: Vec<Column<'a>>,
    how: How,
    nulls_equal: bool,
    options: Options,
    shard: Option<(usize, usize)>,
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

impl<'a> EquiJoin<'a> {
    /// An inner join on one or more key columns of each side.
    pub fn new(left: &[Column<'a>], right: &[Column<'a>]) -> Self {
        Self {
            left: left.to_vec(),
            right: right.to_vec(),
            how: How::Inner,
            nulls_equal: false,
            options: Options::new(),
            shard: None,
        }
    }

    /// Chooses which rows are kept.
    pub fn how(mut self, how: How) -> Self {
        self.how = how;
        self
    }

    /// Lets a null match a null.
    pub fn nulls_equal(mut self, nulls_equal: bool) -> Self {
        self.nulls_equal = nulls_equal;
        self
    }

    /// Sets how the join runs. The metric and `skip_invalid` have no effect here.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Returns all rows of the result. One that cannot fit in memory is refused.
    pub fn pairs(&self) -> Result<KeyPairs> {
        if self.shard.is_some() {
            return self.shard_pairs();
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

    /// Counts the rows of the result, in time and memory that do not grow with their number.
    pub fn count(&self) -> Result<Count> {
        if self.shard.is_some() {
            return self.shard_count();
        }
        let stats = self.run(false, true, |held, probe, swapped, context| {
            if swapped && !self.how.has_right() {
                return Ok(self.rows_kept(held, probe, context)?.len() as u64);
            }
            Ok(held.count(probe, context)? + held.unmatched().count() as u64)
        })?;
        Ok(Count { pairs: stats.pairs, stats })
    }

    /// Groups the rows of the result and measures each group, without listing them.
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

    /// Says in a few lines how [`pairs`](Self::pairs) would run, and how large its result would be. This builds the table
    /// and probes a sample, but no more, unless the table does not fit in memory: then it counts the result.
    pub fn explain(&self) -> Result<String> {
        if let Some(shard) = self.shard {
            return self.explain_shard(shard);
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
                held.outline(),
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

    /// Builds a table of the right keys, for a left side that comes in parts and has about so many rows in all, or 0 if that is
    /// unknown. This join's own left columns give only their types, and may be empty.
    pub fn table(&self, expected_left_rows: u64) -> Result<KeyTable<'a>> {
        self.refuse_shard("a table")?;
        let [_, rows] = check_keys(&self.left, &self.right)?;
        let probes = if expected_left_rows == 0 { rows.max(1 << 20) as u64 } else { expected_left_rows };
        let call = Call::new(&self.options, rows.saturating_add(probes as usize))?;
        let held = Held::new(&self.right, self.terms(Side::Right, probes), call.context())?;
        Ok(KeyTable::new(held, call, expected_left_rows))
    }

    fn terms(&self, side: Side, probes: u64) -> Terms {
        let how = if side == Side::Left { self.how.swapped() } else { self.how };
        Terms { how, nulls_equal: self.nulls_equal, device: self.options.device, side, probes }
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
        Call::run(&self.options, left + right, |context| {
            let smaller = if left * if sorts { 8 } else { 2 } < right { Side::Left } else { Side::Right };
            let can_swap = can_swap && held::fits(left, context);
            let side = if can_swap { context.tune.build.unwrap_or(smaller) } else { Side::Right };
            let (keys, probe) =
                if side == Side::Left { (&self.left, &self.right) } else { (&self.right, &self.left) };
            let held = Held::new(keys, self.terms(side, probe[0].rows() as u64), context)?;
            let rows = finish(&held, probe, side == Side::Left, context)?;
            context.recorder.time("release", || drop(held));
            Ok(rows)
        })
    }

    /// The result of a semi or anti join whose table is on the left side.
    fn rows_kept(&self, held: &Held<'_>, probe: &[Column<'_>], context: Context<'_>) -> Result<Vec<u32>> {
        held.count(probe, context)?;
        let mut unmatched = held.unmatched().peekable();
        let kept = |row: &u32| unmatched.next_if_eq(row).is_some() == (self.how == How::Anti);
        Ok((0..held.rows() as u32).filter(kept).collect())
    }
}

/// Checks that two sides can be joined, and returns their numbers of rows.
fn check_keys(left: &[Column<'_>], right: &[Column<'_>]) -> Result<[usize; 2]> {
    let rows = [common_rows(left, Side::Left)?, common_rows(right, Side::Right)?];
    if left.len() != right.len() {
        return Err(Error::InvalidArgument(format!(
            "the left side has {} key columns and the right side has {}; give both the same number",
            left.len(),
            right.len()
        )));
    }
    let mut kinds = left.iter().zip(right).map(|(left, right)| (left.kind(), right.kind())).enumerate();
    kinds
        .find(|(_, (left, right))| left != right)
        .map_or(Ok(rows), |(key, (left, right))| Err(Error::KeyMismatch { key, left, right }))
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
