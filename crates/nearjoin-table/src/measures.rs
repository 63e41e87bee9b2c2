//! The columns under `--aggregate`: their values for the engine, and its totals as a column.

use std::cell::RefCell;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Decimal256Type, Float64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, UInt64Array};
use arrow_schema::DataType;
use nearjoin::{Aggregate, Measured};
use nearjoin_io::{Content, Origin, Part, excerpt};

use crate::carry::Carried;
use crate::cells::{self, Refusal};
use crate::source::{Kind, NULL_REMEDY, Source};
use crate::values::{Values, from_ticks, ticks};
use crate::{Error, Result};

/// A sum, minimum, maximum or mean of a column that has one.
pub struct Measure {
    /// What is worked out.
    pub aggregate: Aggregate,
    pub(crate) column: Carried,
    kind: Kind,
    seen: RefCell<Seen>,
}

/// What the parts of a CSV column have held so far. Its type is that of the whole column, wherever the parts end.
#[derive(Default)]
struct Seen {
    floats: bool,
    negative: bool,
    /// Above the signed 64-bit integers.
    huge: bool,
    /// The first integer that no float equals, which is an error once the column turns out to be floats.
    inexact: Option<Error>,
}

impl Measure {
    pub(crate) fn new(aggregate: Aggregate, column: Carried) -> Result<Self> {
        let (column, kind) = typed(column)?;
        let reason = match kind {
            None | Some(Kind::Text | Kind::Uuid | Kind::Period) => "it holds neither numbers nor times",
            Some(Kind::Local | Kind::Zoned | Kind::TimeOfDay | Kind::Duration) if !is_extreme(aggregate) => {
                "times take only min and max"
            }
            Some(kind) => return Ok(Self { aggregate, column, kind, seen: RefCell::default() }),
        };
        Err(Error::Type(format!("cannot aggregate {}: {reason}", column.source.describe())))
    }

    /// `part` knows the lines of `array`.
    pub(crate) fn values(&self, array: &ArrayRef, part: Option<&Part>) -> Result<Values> {
        Ok(Values::new(&match self.kind {
            Kind::Untyped => self.parse(array.as_string(), part)?,
            Kind::Decimal => Arc::new(self.unscaled(array)?),
            _ => self.column.finish(array.clone())?,
        }))
    }

    /// Unsigned integers come first, since they mix with any other part.
    fn parse(&self, text: &LargeStringArray, part: Option<&Part>) -> Result<ArrayRef> {
        fn all<T, E>(
            source: &Source,
            text: &LargeStringArray,
            parse: fn(&str) -> Result<T, E>,
        ) -> Result<Vec<Option<T>>, (usize, E)> {
            let value = |(row, cell): (usize, Option<&str>)| {
                cell.map(|cell| parse(&source.number(cell))).transpose().map_err(|error| (row, error))
            };
            text.iter().enumerate().map(value).collect()
        }
        let refuse = |(row, refusal): (usize, Refusal)| {
            let cell = excerpt(text.value(row));
            let reason = match refusal {
                Refusal::Malformed => format!("{cell} is not a number; {NULL_REMEDY}"),
                Refusal::Beyond => format!(
                    "{cell} has no exact f64 form, and the column does not fit in 64-bit integers; scale the \
                     values down, or write it with a decimal point to accept the rounding"
                ),
            };
            self.column.source.refuse(part.and_then(|part| part.place(row)), &reason)
        };
        let floats = || all(&self.column.source, text, cells::float::<f64>).map_err(refuse);
        let seen = &mut *self.seen.borrow_mut();
        let (integers, largest): (Option<ArrayRef>, _) =
            if let Ok(values) = all(&self.column.source, text, str::parse::<u64>) {
                let largest = values.iter().flatten().copied().max();
                seen.huge |= largest > Some(i64::MAX as u64);
                (Some(Arc::new(UInt64Array::from(values))), largest)
            } else if let Ok(values) = all(&self.column.source, text, str::parse::<i64>) {
                let largest = values.iter().flatten().map(|value| value.unsigned_abs()).max();
                seen.negative = true;
                (Some(Arc::new(Int64Array::from(values))), largest)
            } else {
                (None, None)
            };
        seen.floats |= integers.is_none() || seen.negative && seen.huge;
        if let Some(integers) = integers.filter(|_| !seen.floats) {
            if seen.inexact.is_none() && largest > Some(1 << 53) {
                seen.inexact = floats().err();
            }
            return Ok(integers);
        }
        let values = floats()?;
        seen.inexact.take().map_or(Ok(Arc::new(Float64Array::from(values))), Err)
    }

    /// Decimals as whole numbers of their last place.
    fn unscaled(&self, array: &ArrayRef) -> Result<Int64Array> {
        let narrow = |value: Option<i128>| value.and_then(|value| i64::try_from(value).ok()).ok_or(());
        let values = match array.data_type() {
            DataType::Decimal128(..) => {
                array.as_primitive::<Decimal128Type>().try_unary(|value| narrow(Some(value)))
            }
            DataType::Decimal256(..) => {
                array.as_primitive::<Decimal256Type>().try_unary(|value| narrow(value.to_i128()))
            }
            _ => Ok(Int64Array::new(ticks(array), array.nulls().cloned())),
        };
        let reason = "a decimal is beyond the limit of 18 digits for aggregates; save the column with fewer places, or as floats";
        values.map_err(|()| self.column.source.refuse(None, reason))
    }

    /// The error for a sum that its type cannot hold.
    pub fn overflow(&self) -> Error {
        Error::Overflow(
            self.column
                .source
                .at(None, "its sum overflows 64 bits; scale the values down, or make them floats"),
        )
    }

    /// The engine's totals, in the type that suits the column.
    pub fn result(&self, measured: Measured) -> Result<ArrayRef> {
        use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
        let data_type = self.column.field.data_type();
        let scale = match *data_type {
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => scale,
            _ => 0,
        };
        let signed = match measured {
            Measured::Float(values) => {
                let unit = 10f64.powi(scale.into());
                return Ok(Arc::new(
                    Float64Array::from(values).unary::<_, Float64Type>(|value| value / unit),
                ));
            }
            Measured::Signed(values) => Int64Array::from(values),
            Measured::Unsigned(values) => {
                let values = UInt64Array::from(values);
                match values.try_unary(i64::try_from) {
                    Ok(signed) if !data_type.is_unsigned_integer() => signed,
                    _ => return Ok(Arc::new(values)),
                }
            }
            _ => unreachable!("the engine has no other totals"),
        };
        Ok(match self.kind {
            Kind::Decimal => {
                Arc::new(signed.unary::<_, Decimal128Type>(i128::from).with_precision_and_scale(38, scale)?)
            }
            Kind::Boolean if is_extreme(self.aggregate) => {
                Arc::new(BooleanArray::from_unary(&signed, |value| value != 0))
            }
            _ if data_type.is_temporal() => from_ticks(signed, data_type)?,
            _ => Arc::new(signed),
        })
    }
}

/// Gives text the type that it has, unless it is numbers of one input, which are read as they come.
fn typed(column: Carried) -> Result<(Carried, Option<Kind>)> {
    if column.fallback.is_some() || matches!(column.source.content, Content::Flag | Content::Other) {
        let mut typed = column.clone();
        Carried::give_types(vec![&mut typed])?;
        if let Some(kind) = Kind::of(&typed.field, Origin::Typed).filter(|&kind| kind != Kind::Text) {
            return Ok((typed, Some(kind)));
        }
    }
    let origin = column.sources().map(|source| source.origin).find(|&origin| origin != Origin::Typed);
    let kind = Kind::of(&column.field, origin.unwrap_or(Origin::Typed));
    Ok((column, kind))
}

fn is_extreme(aggregate: Aggregate) -> bool {
    matches!(aggregate, Aggregate::Min | Aggregate::Max)
}
