//! Reads a column of text as the kind of the key that it is compared with.

use std::str::FromStr;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{ArrayRef, LargeBinaryArray, PrimitiveArray};
use arrow_schema::DataType;
use nearjoin_io::{Part, excerpt};

use crate::Result;
use crate::cells::{self, Decimal, Refusal};
use crate::source::{Kind, NULL_REMEDY, Source};
use crate::values::{from_ticks, tick_nanoseconds};

/// What a cell must look like to be read as a kind.
fn spelling(kind: Kind) -> &'static str {
    match kind {
        Kind::Boolean => "true or false",
        Kind::Integer => "a whole number",
        Kind::Uuid => "a UUID",
        Kind::Local => "a date or a time without a zone, such as 2024-01-31 or 2024-01-31T12:00:00",
        Kind::Zoned => "a time with a zone, such as 2024-01-31T12:00:00Z",
        Kind::TimeOfDay => "a time of day, such as 12:00:00",
        _ => "a number",
    }
}

/// A fraction is a number like any other, which no integer equals.
fn integer<T: FromStr + TryFrom<i128>>(text: &str) -> Result<T, Refusal> {
    cells::integer(text).map_err(|refusal| Decimal::parse(text).map_or(refusal, |_| Refusal::Beyond))
}

pub struct Parser<'a> {
    pub part: &'a Part,
    pub source: &'a Source,
    pub against: &'a Source,
    pub kind: Kind,
    /// Takes the rows whose cells no value of the other side can equal.
    pub beyond: &'a mut Vec<usize>,
}

impl Parser<'_> {
    pub fn parse(self) -> Result<ArrayRef> {
        let data_type = self.against.field.data_type();
        match data_type {
            DataType::Boolean => self.numbers::<UInt8Type>(cells::boolean),
            DataType::Float16 => self.numbers::<Float16Type>(cells::float::<half::f16>),
            DataType::Float32 => self.numbers::<Float32Type>(cells::float),
            DataType::Float64 => self.numbers::<Float64Type>(cells::float),
            _ if data_type.is_unsigned_integer() => self.numbers::<UInt64Type>(integer),
            _ if data_type.is_signed_integer() => self.numbers::<Int64Type>(integer),
            _ if self.kind == Kind::Uuid => {
                Ok(Arc::new(LargeBinaryArray::from_iter(self.collect(cells::uuid)?)))
            }
            _ if matches!(self.kind, Kind::Decimal | Kind::ExactNumber) => {
                let digits = |text: &str| {
                    Decimal::parse(text).map(|value| value.to_string()).ok_or(Refusal::Malformed)
                };
                Ok(Arc::new(LargeBinaryArray::from_iter(self.collect(digits)?)))
            }
            _ => self.times(),
        }
    }

    fn times(self) -> Result<ArrayRef> {
        let (data_type, kind) = (self.against.field.data_type(), self.kind);
        let tick = tick_nanoseconds(data_type);
        let ticks = self.collect(|text| {
            let nanoseconds = match kind {
                Kind::TimeOfDay => cells::time_of_day(text)?,
                _ => cells::instant(text, kind == Kind::Zoned)?,
            };
            i64::try_from(nanoseconds / tick).ok().filter(|_| nanoseconds % tick == 0).ok_or(Refusal::Beyond)
        })?;
        from_ticks(ticks.into(), data_type)
    }

    fn numbers<T: ArrowPrimitiveType>(
        self,
        parse: fn(&str) -> Result<T::Native, Refusal>,
    ) -> Result<ArrayRef> {
        let values = self.collect(parse)?;
        let nulls = values.iter().map(Option::is_some).collect();
        let values = values.into_iter().map(Option::unwrap_or_default).collect();
        Ok(Arc::new(PrimitiveArray::<T>::new(values, Some(nulls))))
    }

    fn collect<T>(self, parse: impl Fn(&str) -> Result<T, Refusal>) -> Result<Vec<Option<T>>> {
        let cells = self.part.column(self.source.position).as_string::<i64>().iter();
        let value = |(row, cell): (usize, Option<&str>)| match cell
            .filter(|cell| !cell.trim_ascii().is_empty())
            .map(|cell| parse(&self.source.number(cell)))
            .transpose()
        {
            Ok(value) => Ok(value),
            Err(Refusal::Beyond) => {
                self.beyond.push(row);
                Ok(None)
            }
            Err(Refusal::Malformed) => {
                let reason = format!(
                    "{} is not {}, so it cannot be compared with {}; {NULL_REMEDY}",
                    excerpt(cell.unwrap_or_default()),
                    spelling(self.kind),
                    self.against.describe()
                );
                Err(self.source.refuse(self.part.place(row), &reason))
            }
        };
        cells.enumerate().map(value).collect()
    }
}
