//! What a group has gathered so far.

use std::cmp::Ordering;

use super::grouping::{Aggregate, Measured};
use crate::data::{Column, Data, Number, Sum, Value, Values};

/// The narrowest type that holds a measure, among the columns seen so far. The values are shared with the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Unsigned = 0,
    Signed = 1,
    Float = 2,
}

impl Kind {
    pub fn of(column: &Column<'_>) -> Self {
        match column.data {
            _ if column.has_floats() => Self::Float,
            Data::Numbers(Values::U8(_) | Values::U16(_) | Values::U32(_) | Values::U64(_)) => Self::Unsigned,
            _ => Self::Signed,
        }
    }
}

/// A row's value, unless it is null. A time is its number of ticks.
#[inline]
pub fn number(column: &Column<'_>, row: usize) -> Option<Number> {
    match column.data {
        Data::Times(ticks, _) if !column.is_null(row) => Some(Number::Integer(ticks[row].into())),
        _ => Number::of(column.value(row)),
    }
}

impl Number {
    #[inline]
    pub fn of(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Integer(value) => Some(Self::Integer(value)),
            Value::Float(bits) => Some(Self::Float(f64::from_bits(bits))),
            _ => None,
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// NaN is the largest. A float here is no integer of 64 bits, so rounding one cannot make the two equal.
    #[inline]
    fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(&b),
            (a, b) => a.float().total_cmp(&b.float()),
        }
    }
}

/// One measure of one group.
#[derive(Clone, Debug)]
pub enum Tally {
    /// With the number of values in it.
    Sum(Sum, u64),
    /// The value that is furthest in this direction.
    Extreme(Option<Number>, Ordering),
}

impl Tally {
    pub fn new(aggregate: Aggregate) -> Self {
        match aggregate {
            Aggregate::Sum | Aggregate::Mean => Self::Sum(Sum::default(), 0),
            Aggregate::Min => Self::Extreme(None, Ordering::Less),
            Aggregate::Max => Self::Extreme(None, Ordering::Greater),
        }
    }

    #[inline]
    pub fn add(&mut self, value: Option<Number>) {
        match (self, value) {
            (_, None) => {}
            (Self::Sum(sum, count), Some(value)) => {
                sum.add(value);
                *count += 1;
            }
            (Self::Extreme(best, direction), Some(value)) => {
                if best.is_none_or(|best| value.compare(best) == *direction) {
                    *best = Some(value);
                }
            }
        }
    }

    /// Adds the values of another so many times.
    pub fn merge(&mut self, other: &Self, times: u64) {
        match (self, other) {
            (Self::Sum(sum, count), Self::Sum(others, their_count)) => {
                sum.merge(others, times);
                *count += their_count * times;
            }
            (own, Self::Extreme(best, _)) => own.add(*best),
            (Self::Extreme(..), Self::Sum(..)) => unreachable!("a measure has one aggregate"),
        }
    }
}

/// One measure of all groups, or `None` if a sum overflows.
pub fn measured<'t>(
    aggregate: Aggregate,
    kind: Kind,
    tallies: impl Iterator<Item = &'t Tally>,
) -> Option<Measured> {
    // The outer option is for overflow, and the inner one for a group that has only nulls.
    fn integer<T: TryFrom<i128>>(tally: &Tally) -> Option<Option<T>> {
        match *tally {
            Tally::Sum(ref sum, 1..) => T::try_from(sum.integer()?).ok().map(Some),
            Tally::Extreme(Some(Number::Integer(value)), _) => T::try_from(value).ok().map(Some),
            _ => Some(None),
        }
    }
    let float = |tally: &Tally| match *tally {
        Tally::Sum(_, 0) => Some(None),
        Tally::Sum(ref sum, count) => {
            sum.float(if aggregate == Aggregate::Mean { count } else { 1 }).map(Some)
        }
        Tally::Extreme(best, _) => Some(best.map(Number::float)),
    };
    match if aggregate == Aggregate::Mean { Kind::Float } else { kind } {
        Kind::Unsigned => tallies.map(integer).collect::<Option<_>>().map(Measured::Unsigned),
        Kind::Signed => tallies.map(integer).collect::<Option<_>>().map(Measured::Signed),
        Kind::Float => tallies.map(float).collect::<Option<_>>().map(Measured::Float),
    }
}
