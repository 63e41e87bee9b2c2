//! What an aggregation is asked for, and what it returns.

use std::ops::Range;
use std::str::FromStr;

use crate::data::Column;
use crate::runtime::{Error, Result, Side, Stats};

/// What is worked out from a column in each group. Nulls are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregate {
    /// The exact sum, rounded once. A total that its type cannot hold is an error.
    Sum,
    /// The smallest value.
    Min,
    /// The largest value. NaN is larger than any number.
    Max,
    /// The exact mean, rounded once.
    Mean,
}

impl Aggregate {
    pub(super) fn check(self, column: &Column<'_>) -> Result<()> {
        match (self, column.kind()) {
            (_, kind @ "text") | (Self::Sum | Self::Mean, kind @ "times") => Err(Error::InvalidArgument(
                format!("{self:?} cannot be taken of {kind}; measure a column of numbers"),
            )),
            _ => Ok(()),
        }
    }
}

impl FromStr for Aggregate {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "sum" => Ok(Self::Sum),
            "min" => Ok(Self::Min),
            "max" => Ok(Self::Max),
            "mean" => Ok(Self::Mean),
            _ => {
                Err(Error::InvalidArgument(format!("unknown aggregate {name:?}; use sum, min, max or mean")))
            }
        }
    }
}

/// How to group the rows of an equi-join, and what to measure.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Grouping<'a> {
    pub(super) by: Vec<(Side, Column<'a>)>,
    pub(super) measures: Vec<(Aggregate, Side, Column<'a>)>,
}

impl<'a> Grouping<'a> {
    /// One group, which is only counted.
    pub fn new() -> Self {
        Self::default()
    }

    /// Parts the groups by one more column. Its values compare as keys do, and nulls form a group.
    pub fn by(mut self, side: Side, column: Column<'a>) -> Self {
        self.by.push((side, column));
        self
    }

    /// Adds a measure over a column of numbers, or for `Min` and `Max` also of times.
    pub fn measure(mut self, aggregate: Aggregate, side: Side, column: Column<'a>) -> Self {
        self.measures.push((aggregate, side, column));
        self
    }

    pub(super) fn by_side(&self, side: Side) -> Vec<Column<'a>> {
        self.by.iter().filter(|by| by.0 == side).map(|by| by.1).collect()
    }

    /// With only these rows of one side's columns.
    pub(super) fn slice(&self, side: Side, rows: Range<usize>) -> Self {
        let mut part = self.clone();
        let by = part.by.iter_mut().map(|(own, column)| (own, column));
        let all = by.chain(part.measures.iter_mut().map(|(_, own, column)| (own, column)));
        all.filter(|(own, _)| **own == side).for_each(|(_, column)| *column = column.slice(rows.clone()));
        part
    }

    /// Checks the columns of a side that has so many rows, or none that the join keeps.
    pub(super) fn check(&self, side: Side, rows: Option<usize>) -> Result<()> {
        let refuse = |reason| Err(Error::InvalidArgument(reason));
        let measured = self.measures.iter().map(|&(aggregate, side, column)| (Some(aggregate), side, column));
        let all = self.by.iter().map(|&(side, column)| (None, side, column)).chain(measured);
        all.filter(|entry| entry.1 == side).try_for_each(|(aggregate, _, column)| match rows {
            None => refuse("a semi or anti join has no right columns; group and measure left ones".into()),
            Some(rows) if rows != column.rows() => refuse(format!(
                "the {side} side has keys of {rows} rows and another column of {}; give them one length",
                column.rows()
            )),
            _ => aggregate.map_or(Ok(()), |aggregate| aggregate.check(&column)),
        })
    }
}

/// The groups of an equi-join, ordered by [`left`](Self::left) and then [`right`](Self::right), with `None` last.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Groups {
    /// For each group, the first left row that has its values of the left `by` columns. It is `None` if there are no such
    /// columns, or if the values are null for want of a left row and no row has them.
    pub left: Vec<Option<u64>>,
    /// The same for the right side.
    pub right: Vec<Option<u64>>,
    /// The number of joined rows in each.
    pub counts: Vec<u64>,
    /// One for each measure.
    pub measures: Vec<Measured>,
    /// How the join ran.
    pub stats: Stats,
}

/// One measure of every group. It is `None` for a group that has only nulls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Measured {
    /// Of signed integers, or of times as their ticks.
    Signed(Vec<Option<i64>>),
    /// Of unsigned integers.
    Unsigned(Vec<Option<u64>>),
    /// Of floats, and every mean.
    Float(Vec<Option<f64>>),
}
