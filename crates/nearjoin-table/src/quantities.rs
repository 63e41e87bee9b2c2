//! Columns of numbers or of times, whose values are subtracted from each other or taken as amounts.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    ArrayRef, Float64Array, Int64Array, LargeStringArray, TimestampMicrosecondArray, TimestampNanosecondArray,
};
use nearjoin_io::{Part, excerpt, to_text};

use crate::cells;
use crate::source::{Kind, NULL_REMEDY, Source};
use crate::units::check_pair;
use crate::values::Values;
use crate::{Error, Result};

/// The values of one such column.
pub struct Quantity {
    pub array: ArrayRef,
    /// A kind of time, [`Kind::Float`] for any numbers, or [`Kind::Null`] if it has no value.
    pub kind: Kind,
}

/// Reads a time as nanoseconds.
type Clock = fn(&str) -> Result<i128, cells::Refusal>;
const CLOCKS: [(Kind, Clock); 3] = [
    (Kind::Local, |cell| cells::instant(cell, false)),
    (Kind::Zoned, |cell| cells::instant(cell, true)),
    (Kind::TimeOfDay, cells::time_of_day),
];

impl Quantity {
    /// Text is of the kind that its first value has. `flag` is the one that named the column.
    pub fn read(source: &Source, part: &Part, flag: &str) -> Result<Self> {
        let array = part.column(source.position).clone();
        match source.kind() {
            Some(Kind::Integer | Kind::Float) => Ok(Self { array, kind: Kind::Float }),
            Some(kind @ (Kind::Null | Kind::Local | Kind::Zoned | Kind::TimeOfDay | Kind::Duration)) => {
                Ok(Self { array, kind })
            }
            Some(Kind::Untyped | Kind::Text | Kind::ExactNumber) if source.is_text() => {
                Self::parse(source, array.as_string(), part)
            }
            Some(Kind::Decimal) => {
                Self::parse(source, &to_text(&array).expect("numbers can be printed"), part)
            }
            _ => Err(Error::Type(format!(
                "{flag}: {} holds neither numbers nor times; choose another column",
                source.describe()
            ))),
        }
    }

    fn parse(source: &Source, text: &LargeStringArray, part: &Part) -> Result<Self> {
        let cells = || text.iter().map(|cell| cell.map(str::trim_ascii).filter(|cell| !cell.is_empty()));
        let refuse = |row: usize, reason: &str| {
            source.refuse(Some(place(part, row)), &format!("{} {reason}", excerpt(text.value(row))))
        };
        let Some(first) = cells().flatten().next() else {
            return Ok(Self { array: Arc::new(Int64Array::new_null(cells().len())), kind: Kind::Null });
        };
        let Some(&(kind, clock)) = CLOCKS.iter().find(|(_, clock)| clock(first).is_ok()) else {
            let array: ArrayRef = match each(cells(), |cell| source.number(cell).parse::<i64>().ok()) {
                Ok(integers) => Arc::new(Int64Array::from(integers)),
                Err(_) => {
                    let floats = each(cells(), |cell| source.number(cell).parse::<f64>().ok());
                    let reason = format!(
                        "is neither a number nor, like all others, a time such as 2024-01-31 12:00; {NULL_REMEDY}"
                    );
                    Arc::new(Float64Array::from(floats.map_err(|row| refuse(row, &reason))?))
                }
            };
            return Ok(Self { array, kind: Kind::Float });
        };
        let reason = format!("is not a time in the form of {}; {NULL_REMEDY}", excerpt(first));
        let times = each(cells(), |cell| clock(cell).ok()).map_err(|row| refuse(row, &reason))?;
        let ticks = |size: i128| {
            each(times.iter().copied(), |time| i64::try_from(time / size).ok().filter(|_| time % size == 0))
        };
        let array: ArrayRef = match ticks(1000) {
            Ok(ticks) => Arc::new(TimestampMicrosecondArray::from(ticks)),
            Err(_) => {
                let reason = "is beyond the years that nanoseconds cover, 1678 to 2261; round the times to microseconds";
                Arc::new(TimestampNanosecondArray::from(ticks(1).map_err(|row| refuse(row, reason))?))
            }
        };
        Ok(Self { array, kind })
    }

    pub fn is_time(&self) -> bool {
        !matches!(self.kind, Kind::Float | Kind::Null)
    }

    /// Makes it times if it has no value.
    pub fn or_times(self) -> Self {
        match self.kind {
            Kind::Null => {
                Self { array: Arc::new(TimestampMicrosecondArray::new_null(self.array.len())), ..self }
            }
            _ => self,
        }
    }

    pub fn values(&self) -> Values {
        Values::new(&self.array)
    }

    /// Refuses two columns that cannot be subtracted.
    pub fn check_alike(sources: [&Source; 2], [left, right]: [&Self; 2]) -> Result<()> {
        let remedy = match [left.kind, right.kind] {
            [own, other] if own == other || own == Kind::Null || other == Kind::Null => {
                return check_pair(sources[0], sources[1]);
            }
            [Kind::Local, Kind::Zoned] | [Kind::Zoned, Kind::Local] => {
                "only one has a time zone; give both a zone, or neither"
            }
            _ => "convert one of them",
        };
        Err(Error::Type(format!(
            "cannot subtract {} and {}: {remedy}",
            sources[0].describe(),
            sources[1].describe()
        )))
    }
}

/// A row for a message, with its line if it has one.
pub fn place(part: &Part, row: usize) -> String {
    format!("row {row}{}", part.place(row).map(|line| format!(" ({line})")).unwrap_or_default())
}

/// Reads all that are not null, or gives the row of the first that cannot be.
fn each<C, T>(
    cells: impl Iterator<Item = Option<C>>,
    read: impl Fn(C) -> Option<T>,
) -> Result<Vec<Option<T>>, usize> {
    cells.enumerate().map(|(row, cell)| cell.map(|cell| read(cell).ok_or(row)).transpose()).collect()
}
