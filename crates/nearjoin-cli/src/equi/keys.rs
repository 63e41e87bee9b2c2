//! Decides how each pair of key columns is compared, and turns a file's keys into the engine's.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{ArrayRef, LargeBinaryArray, PrimitiveArray, UInt8Array, new_null_array};
use arrow_schema::DataType;
use nearjoin::Side;
use nearjoin_io::{Part, TableFile, find_column};

use super::cells::{self, Decimal, NANOSECONDS_PER_DAY, NANOSECONDS_PER_SECOND, Refusal};
use super::columns::{NULL_REMEDY, Source, excerpt, inventory};
use super::values::{self, Values, from_ticks, per_second};
use crate::failure::{Failure, Result};

/// What the values of a column are, whatever their width or unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Text that may stand for any other kind.
    Csv,
    /// The type of a column that holds only nulls.
    Null,
    /// Bytes too.
    Text,
    Boolean,
    Integer,
    Float,
    Decimal,
    /// A date, or a timestamp without a time zone.
    Local,
    Zoned,
    TimeOfDay,
    Duration,
}

impl Kind {
    /// `None` for values that cannot be compared, such as lists.
    pub fn of(data_type: &DataType, is_csv: bool) -> Option<Self> {
        Some(match data_type {
            _ if is_csv => Self::Csv,
            DataType::Null => Self::Null,
            DataType::LargeUtf8 | DataType::LargeBinary | DataType::FixedSizeBinary(_) => Self::Text,
            DataType::Boolean => Self::Boolean,
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(_, None) => Self::Local,
            DataType::Timestamp(..) => Self::Zoned,
            DataType::Time32(_) | DataType::Time64(_) => Self::TimeOfDay,
            DataType::Duration(_) => Self::Duration,
            _ if data_type.is_integer() => Self::Integer,
            _ if data_type.is_floating() => Self::Float,
            _ if data_type.is_decimal() => Self::Decimal,
            _ => return None,
        })
    }

    /// What a CSV cell must look like to be read as this kind.
    fn spelling(self) -> &'static str {
        match self {
            Self::Boolean => "true or false",
            Self::Integer => "a whole number",
            Self::Local => "a date or a time without a zone, such as 2024-01-31 or 2024-01-31T12:00:00",
            Self::Zoned => "a time with a zone, such as 2024-01-31T12:00:00Z",
            Self::TimeOfDay => "a time of day, such as 12:00:00",
            _ => "a number",
        }
    }
}

/// The key columns of a join.
pub struct Keys {
    pairs: Vec<Pair>,
    nulls_equal: bool,
}

/// Two columns that can be compared.
struct Pair {
    sources: [Source; 2],
    kinds: [Kind; 2],
}

impl Keys {
    /// `flags` are those that gave the names.
    pub fn find(
        files: [&TableFile; 2],
        names: [&[String]; 2],
        flags: [&str; 2],
        nulls_equal: bool,
    ) -> Result<Self> {
        if names[0].len() != names[1].len() {
            return Err(Failure::BadInput(format!(
                "the numbers of key columns differ: {} in {} and {} in {}; give as many to each",
                names[0].len(),
                flags[0],
                names[1].len(),
                flags[1]
            )));
        }
        let pair = |(left, right): (&String, &String)| {
            Pair::new([find(files, Side::Left, left, flags[0])?, find(files, Side::Right, right, flags[1])?])
        };
        match names[0].iter().zip(names[1]).map(pair).collect() {
            Ok(pairs) => Ok(Self { pairs, nulls_equal }),
            Err(reason) => Err(Failure::BadInput(reason + &inventory(files))),
        }
    }

    pub fn pairs(&self) -> impl Iterator<Item = &[Source; 2]> {
        self.pairs.iter().map(|pair| &pair.sources)
    }

    /// The keys in a part of one file.
    pub fn values(&self, side: Side, part: &Part) -> Result<Vec<Values>> {
        let mut values = Vec::new();
        for pair in &self.pairs {
            let mut beyond = Vec::new();
            values.push(pair.values(side, part, &mut beyond)?);
            // A cell beyond the other side's type has become null. One more key keeps it from a true null.
            if self.nulls_equal
                && (is_parsed(pair.kinds[0], pair.kinds[1]) || is_parsed(pair.kinds[1], pair.kinds[0]))
            {
                let mut marks = vec![0; part.rows()];
                beyond.into_iter().for_each(|row| marks[row] = 1);
                values.push(Values::new(&(Arc::new(UInt8Array::from(marks)) as ArrayRef)));
            }
        }
        Ok(values)
    }

    /// The shard of each row in a part of one file, among `count`. The extra keys of [`values`](Self::values) have no say in it.
    pub fn shards(&self, side: Side, part: &Part, count: usize) -> Result<Vec<u32>> {
        let keys = self.pairs.iter().map(|pair| pair.values(side, part, &mut Vec::new()));
        Ok(nearjoin::parts::shards_of(&values::columns(&keys.collect::<Result<Vec<_>>>()?)?, count)?)
    }
}

fn find(files: [&TableFile; 2], side: Side, name: &str, flag: &str) -> Result<Source, String> {
    let file = files[side as usize];
    let names: Vec<_> = file.fields().iter().map(|field| field.name()).collect();
    let position = find_column(name, &names)
        .map_err(|problem| format!("{}: {problem} with {flag}", file.path().display()))?;
    Ok(Source::new(files, side, position))
}

fn is_parsed(kind: Kind, against: Kind) -> bool {
    kind == Kind::Csv && !matches!(against, Kind::Csv | Kind::Null | Kind::Text)
}

impl Pair {
    fn new(sources: [Source; 2]) -> Result<Self, String> {
        use Kind::*;
        let kinds = sources.each_ref().map(|source| Kind::of(source.field.data_type(), source.is_csv));
        let remedy = match kinds {
            [Some(left), Some(right)] => match (left, right) {
                (Local, Zoned) | (Zoned, Local) => "only one has a time zone; give both a zone, or neither",
                (Decimal, Float) | (Float, Decimal) => "few decimals equal a float; save both in one type",
                (Csv, Duration) | (Duration, Csv) => "durations are not read from CSV; save both in one type",
                (Null | Csv, _)
                | (_, Null | Csv)
                | (Integer, Float | Decimal)
                | (Float | Decimal, Integer) => {
                    return Ok(Self { sources, kinds: [left, right] });
                }
                _ if left == right => return Ok(Self { sources, kinds: [left, right] }),
                _ => "they hold different kinds of value; save both in one type, or choose other keys",
            },
            _ => "a key must hold single values, such as numbers, text or times; choose other keys",
        };
        Err(format!("cannot compare {} with {}: {remedy}", sources[0].describe(), sources[1].describe()))
    }

    /// Adds to `beyond` the rows whose cells no value of the other side can equal.
    fn values(&self, side: Side, part: &Part, beyond: &mut Vec<usize>) -> Result<Values> {
        let (this, other) = (side as usize, super::other(side) as usize);
        let (source, against) = (&self.sources[this], &self.sources[other]);
        let array = part.column(source.position);
        Ok(match (self.kinds[this], self.kinds[other]) {
            (Kind::Null, _) => Values::new(&new_null_array(against.field.data_type(), part.rows())),
            (Kind::Integer, Kind::Decimal) => Values::digits(array),
            (own, kind) if is_parsed(own, kind) => {
                Values::new(&Parser { part, source, against, kind, beyond }.parse()?)
            }
            _ => Values::new(array),
        })
    }
}

/// Reads a column of CSV as the kind of the column that it is compared with.
struct Parser<'a> {
    part: &'a Part,
    source: &'a Source,
    against: &'a Source,
    kind: Kind,
    beyond: &'a mut Vec<usize>,
}

impl Parser<'_> {
    fn parse(self) -> Result<ArrayRef> {
        let data_type = self.against.field.data_type();
        match data_type {
            DataType::Boolean => self.numbers::<UInt8Type>(cells::boolean),
            DataType::Float16 => self.numbers::<Float16Type>(cells::float::<half::f16>),
            DataType::Float32 => self.numbers::<Float32Type>(cells::float),
            DataType::Float64 => self.numbers::<Float64Type>(cells::float),
            _ if data_type.is_unsigned_integer() => self.numbers::<UInt64Type>(cells::integer),
            _ if data_type.is_signed_integer() => self.numbers::<Int64Type>(cells::integer),
            _ if data_type.is_decimal() => {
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
        let tick = match *data_type {
            DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => {
                NANOSECONDS_PER_SECOND / i128::from(per_second(unit))
            }
            DataType::Date64 => NANOSECONDS_PER_SECOND / 1000,
            _ => NANOSECONDS_PER_DAY,
        };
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
                    self.kind.spelling(),
                    self.against.describe()
                );
                Err(self.source.refuse(self.part.place(row), &reason))
            }
        };
        cells.enumerate().map(value).collect()
    }
}
