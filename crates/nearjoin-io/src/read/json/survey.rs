//! The first pass: finds the columns, and for each the type that holds all its values unchanged.

use std::io::ErrorKind;
use std::iter;

use arrow_schema::{DataType, Field};

use super::members::Members;
use super::rows::Rows;
use super::scan::{Flaw, Kind, NON_FINITE, Scanner, Token};
use crate::error::{Fault, excerpt};
use crate::read::ReadOptions;
use crate::read::reader::{Content, PART_BYTES};

const MAX_COLUMNS: usize = 1 << 17;
/// A column with more levels of arrays and objects, or more keys in all of them, stays JSON.
const MAX_DEPTH: usize = 16;
const MAX_KEYS: usize = 1000;

/// Integers of up to this many digits fit every type. Other numbers fit `f64` if their exponent has two digits.
const SHORT_INTEGER: usize = 15;
const SHORT_FLOAT: usize = 200;

/// What was seen in one place of the rows, as a set of bits.
type Seen = u16;
const BOOLEAN: Seen = 1;
const INTEGER: Seen = 1 << 1;
const FLOAT: Seen = 1 << 2;
const STRING: Seen = 1 << 3;
/// A string that is a float if it is among numbers.
const QUOTED_FLOAT: Seen = 1 << 4;
const ARRAY: Seen = 1 << 5;
const OBJECT: Seen = 1 << 6;
/// A number that this type does not hold.
const NOT_I64: Seen = 1 << 7;
const NOT_U64: Seen = 1 << 8;
const NOT_F64: Seen = 1 << 9;
/// An object with a key twice, or a value beyond a limit.
const IRREGULAR: Seen = 1 << 10;

const NUMBER: Seen = INTEGER | FLOAT | NOT_I64 | NOT_U64 | NOT_F64;
const TEXT: Seen = STRING | QUOTED_FLOAT;

/// How a column is read.
pub enum Form {
    /// Strings without their quotes, and any numbers among them as they are written.
    Text,
    Typed(DataType),
    /// As JSON text, since no type holds its values.
    Raw,
}

/// What some JSON holds.
#[derive(Default)]
pub struct Survey {
    pub columns: Members<Column>,
    pub rows: u64,
}

pub struct Column {
    shape: Shape,
    /// Those of its objects, at any depth.
    keys: usize,
    /// What its first values would hold as text.
    pub content: Content,
}

impl Default for Column {
    fn default() -> Self {
        Self { shape: Shape::default(), keys: 0, content: Content::Nothing }
    }
}

#[derive(Default)]
struct Shape {
    seen: Seen,
    items: Option<Box<Shape>>,
    members: Members<Shape>,
    /// The objects that were here, and the last of its parent's objects that had this key, from 1.
    objects: u64,
    last_parent: u64,
}

impl Survey {
    /// Fails with [`ErrorKind::Interrupted`] if it is cancelled.
    pub fn of(mut rows: Rows, options: &ReadOptions) -> Result<Self, Fault> {
        let (mut survey, mut bytes) = (Self::default(), 0);
        while let Some(row) = rows.next()? {
            survey.add_row(&mut Scanner::new(row.text), &options.nulls).map_err(|flaw| row.fault(flaw))?;
            bytes += row.text.len();
            if bytes >= PART_BYTES {
                bytes = 0;
                if options.cancelled.as_ref().is_some_and(|is_cancelled| is_cancelled()) {
                    return Err(Fault::Io(ErrorKind::Interrupted.into()));
                }
            }
        }
        Ok(survey)
    }

    fn add_row(&mut self, scanner: &mut Scanner<'_>, nulls: &[String]) -> Result<(), Flaw> {
        self.rows += 1;
        scanner.token()?;
        scanner.members(|scanner, key| {
            let position = self.columns.find_or_add(key);
            let column = &mut self.columns.values[position];
            if std::mem::replace(&mut column.shape.last_parent, self.rows) == self.rows {
                return Err(scanner.flaw(format!("the key {} comes twice; rename one", excerpt(key))));
            }
            if position == MAX_COLUMNS {
                return Err(scanner.flaw(format!(
                    "the rows have more than {MAX_COLUMNS} different keys; put them in an object under one key"
                )));
            }
            column.add(scanner, nulls)
        })
    }
}

impl Column {
    fn add(&mut self, scanner: &mut Scanner<'_>, nulls: &[String]) -> Result<(), Flaw> {
        let mut start = scanner.clone();
        self.shape.add(scanner, &mut self.keys, nulls)?;
        if self.content == Content::Nothing {
            let token = start.token()?;
            let cell =
                Token { text: start.whole(token)?, ..token }.unquoted().filter(|_| !token.is_null(nulls));
            self.content = Content::of(cell.iter().map(|cell| cell.trim().as_bytes()));
        }
        Ok(())
    }

    pub fn form(&self) -> Form {
        match self.shape.data_type() {
            Some(DataType::LargeUtf8) => Form::Text,
            Some(data_type) => Form::Typed(data_type),
            None if self.shape.seen & TEXT != 0 && self.shape.is_only(TEXT | NUMBER) => Form::Text,
            None => Form::Raw,
        }
    }
}

impl Shape {
    /// Takes in the next value. `keys` counts those of the whole column.
    fn add(&mut self, scanner: &mut Scanner<'_>, keys: &mut usize, nulls: &[String]) -> Result<(), Flaw> {
        let token = scanner.token()?;
        self.seen |= match token.kind {
            _ if token.is_null(nulls) => 0,
            Kind::Null => 0,
            Kind::Boolean => BOOLEAN,
            Kind::Integer => INTEGER | misfits_of_integer(token.text),
            Kind::Float if is_out_of_range(token.text) => FLOAT | NOT_F64,
            Kind::Float => FLOAT,
            Kind::String if NON_FINITE.iter().any(|float| float.quoted == token.text) => QUOTED_FLOAT,
            Kind::String => STRING,
            Kind::Array | Kind::Object if scanner.depth() > MAX_DEPTH => {
                scanner.check_inside(token)?;
                IRREGULAR
            }
            Kind::Array => {
                let items = self.items.get_or_insert_default();
                scanner.items(|scanner| items.add(scanner, keys, nulls))?;
                ARRAY
            }
            Kind::Object => {
                self.add_members(scanner, keys, nulls)?;
                OBJECT
            }
        };
        Ok(())
    }

    fn add_members(
        &mut self,
        scanner: &mut Scanner<'_>,
        keys: &mut usize,
        nulls: &[String],
    ) -> Result<(), Flaw> {
        self.objects += 1;
        let object = self.objects;
        scanner.members(|scanner, key| match self.member(key, keys) {
            Some(member) if member.last_parent != object => {
                member.last_parent = object;
                member.add(scanner, keys, nulls)
            }
            _ => {
                self.seen |= IRREGULAR;
                scanner.check()
            }
        })
    }

    /// `None` for a new key that is one too many.
    fn member(&mut self, key: &str, keys: &mut usize) -> Option<&mut Self> {
        let position = match self.members.find(key) {
            Some(position) => position,
            None if *keys == MAX_KEYS => return None,
            None => {
                *keys += 1;
                self.members.push(key, Self::default())
            }
        };
        Some(&mut self.members.values[position])
    }

    fn is_only(&self, kinds: Seen) -> bool {
        self.seen & !kinds == 0
    }

    /// `None` if no type holds all the values.
    fn data_type(&self) -> Option<DataType> {
        Some(match self.seen {
            0 => DataType::Null,
            BOOLEAN => DataType::Boolean,
            ARRAY => DataType::new_large_list(self.items.as_ref()?.data_type()?, true),
            OBJECT if !self.members.names.is_empty() => {
                let members = iter::zip(&self.members.names, &self.members.values);
                let fields = members.map(|(name, shape)| Some(Field::new(name, shape.data_type()?, true)));
                DataType::Struct(fields.collect::<Option<_>>()?)
            }
            _ if self.is_only(TEXT) => DataType::LargeUtf8,
            _ if self.is_only(INTEGER | NOT_U64 | NOT_F64) => DataType::Int64,
            _ if self.is_only(INTEGER | NOT_I64 | NOT_F64) => DataType::UInt64,
            seen if seen & (FLOAT | QUOTED_FLOAT) != 0 && self.is_only(NUMBER & !NOT_F64 | QUOTED_FLOAT) => {
                DataType::Float64
            }
            _ => return None,
        })
    }
}

fn misfits_of_integer(text: &str) -> Seen {
    let unless = |fits: bool, misfit: Seen| if fits { 0 } else { misfit };
    let sign = unless(!text.starts_with('-'), NOT_U64);
    if text.len() <= SHORT_INTEGER {
        return sign;
    }
    let Ok(value) = text.parse::<i128>() else { return NOT_I64 | NOT_U64 | NOT_F64 };
    let size = value.unsigned_abs();
    unless(i64::try_from(value).is_ok(), NOT_I64)
        | unless(u64::try_from(value).is_ok(), NOT_U64)
        | unless(size as f64 as u128 == size, NOT_F64)
}

/// Whether a number would become infinite, or zero, as an `f64`. Only one that might is converted.
#[inline]
fn is_out_of_range(text: &str) -> bool {
    let exponent = memchr::memrchr2(b'e', b'E', text.as_bytes());
    let has_short_exponent =
        exponent.is_none_or(|at| text[at + 1..].trim_start_matches(['+', '-']).len() <= 2);
    if has_short_exponent && text.len() <= SHORT_FLOAT {
        return false;
    }
    let is_zero = text[..exponent.unwrap_or(text.len())].bytes().all(|byte| b"-0.".contains(&byte));
    text.parse().is_ok_and(|value: f64| value.is_infinite() || (value == 0.0 && !is_zero))
}
