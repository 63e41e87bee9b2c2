//! The second pass: appends values to arrays of the types that the survey found.

use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, Float64Builder, Int64Builder, LargeStringBuilder, UInt64Builder};
use arrow_array::{ArrayRef, LargeListArray, NullArray, StructArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, FieldRef, Fields};

use super::members::Members;
use super::scan::{Flaw, Kind, Scanner};
use super::survey::Form;

/// The values in one place of the rows.
pub struct Builder {
    values: Values,
    length: usize,
}

enum Values {
    Null,
    Boolean(BooleanBuilder),
    Int(Int64Builder),
    UInt(UInt64Builder),
    Float(Float64Builder),
    Text(LargeStringBuilder),
    Raw(LargeStringBuilder),
    List { field: FieldRef, items: Box<Builder>, ends: Vec<i64>, valid: NullBufferBuilder },
    Struct { fields: Fields, members: Record, valid: NullBufferBuilder },
}

/// The members of objects. Keys without a builder are passed over.
#[derive(Default)]
pub struct Record {
    builders: Members<Builder>,
}

/// What every builder of a part shares.
pub struct Tally<'a> {
    pub nulls: &'a [String],
    /// About the size of the values so far.
    pub bytes: usize,
}

impl Record {
    pub fn add(&mut self, key: &str, form: &Form) {
        self.builders.push(key, Builder::new(form));
    }

    /// Reads the object that was just opened, which follows `objects` others.
    pub fn push(
        &mut self,
        scanner: &mut Scanner<'_>,
        objects: usize,
        tally: &mut Tally<'_>,
    ) -> Result<(), Flaw> {
        scanner.members(|scanner, key| match self.builders.find(key) {
            Some(position) if self.builders.values[position].length > objects => Err(changed(scanner)),
            Some(position) => self.builders.values[position].push(scanner, tally),
            None => scanner.token().and_then(|token| scanner.whole(token)).map(drop),
        })?;
        self.fill(objects, tally);
        Ok(())
    }

    /// Gives a null to each member that the object after `objects` others lacks.
    fn fill(&mut self, objects: usize, tally: &mut Tally<'_>) {
        let lacking = self.builders.values.iter_mut().filter(|builder| builder.length == objects);
        lacking.for_each(|builder| builder.push_null(tally));
    }

    pub fn finish(self) -> Vec<ArrayRef> {
        self.builders.values.into_iter().map(Builder::finish).collect()
    }
}

impl Builder {
    fn new(form: &Form) -> Self {
        let values = match form {
            Form::Raw => Values::Raw(LargeStringBuilder::with_capacity(0, 0)),
            Form::Typed(DataType::Null) => Values::Null,
            Form::Typed(DataType::Boolean) => Values::Boolean(BooleanBuilder::with_capacity(0)),
            Form::Typed(DataType::Int64) => Values::Int(Int64Builder::with_capacity(0)),
            Form::Typed(DataType::UInt64) => Values::UInt(UInt64Builder::with_capacity(0)),
            Form::Typed(DataType::Float64) => Values::Float(Float64Builder::with_capacity(0)),
            Form::Typed(DataType::LargeList(field)) => Values::List {
                field: field.clone(),
                items: Box::new(Self::new(&Form::Typed(field.data_type().clone()))),
                ends: vec![0],
                valid: NullBufferBuilder::new(0),
            },
            Form::Typed(DataType::Struct(fields)) => {
                let mut members = Record::default();
                fields
                    .iter()
                    .for_each(|field| members.add(field.name(), &Form::Typed(field.data_type().clone())));
                Values::Struct { fields: fields.clone(), members, valid: NullBufferBuilder::new(0) }
            }
            Form::Text | Form::Typed(_) => Values::Text(LargeStringBuilder::with_capacity(0, 0)),
        };
        Self { values, length: 0 }
    }

    #[inline]
    fn push(&mut self, scanner: &mut Scanner<'_>, tally: &mut Tally<'_>) -> Result<(), Flaw> {
        if let Values::Float(floats) = &mut self.values
            && tally.nulls.is_empty()
            && let Some(value) = scanner.float()
        {
            floats.append_value(value);
            self.count(tally);
            return Ok(());
        }
        self.push_token(scanner, tally)
    }

    fn push_token(&mut self, scanner: &mut Scanner<'_>, tally: &mut Tally<'_>) -> Result<(), Flaw> {
        let token = scanner.token()?;
        if token.is_null(tally.nulls) {
            self.push_null(tally);
            return Ok(());
        }
        match (&mut self.values, token.kind) {
            (Values::Raw(texts), _) => {
                let text = Scanner::new(scanner.whole(token)?).compact().map_err(|_| changed(scanner))?;
                tally.bytes += text.len();
                texts.append_value(text);
            }
            (Values::Text(texts), Kind::String | Kind::Integer | Kind::Float) => {
                tally.bytes += token.text.len();
                texts.append_value(scanner.unquote(token)?);
            }
            (Values::Boolean(truths), Kind::Boolean) => truths.append_value(token.text == "true"),
            (Values::Int(integers), _) => {
                integers.append_value(token.text.parse().map_err(|_| changed(scanner))?)
            }
            (Values::UInt(integers), _) => {
                integers.append_value(token.text.parse().map_err(|_| changed(scanner))?)
            }
            (Values::Float(floats), _) => {
                floats.append_value(
                    fast_float2::parse(token.text.trim_matches('"')).map_err(|_| changed(scanner))?,
                );
            }
            (Values::List { items, ends, valid, .. }, Kind::Array) => {
                scanner.items(|scanner| items.push(scanner, tally))?;
                ends.push(items.length as i64);
                valid.append_non_null();
            }
            (Values::Struct { members, valid, .. }, Kind::Object) => {
                members.push(scanner, self.length, tally)?;
                valid.append_non_null();
            }
            _ => return Err(changed(scanner)),
        }
        self.count(tally);
        Ok(())
    }

    fn push_null(&mut self, tally: &mut Tally<'_>) {
        match &mut self.values {
            Values::Null => {}
            Values::Boolean(truths) => truths.append_null(),
            Values::Int(integers) => integers.append_null(),
            Values::UInt(integers) => integers.append_null(),
            Values::Float(floats) => floats.append_null(),
            Values::Text(texts) | Values::Raw(texts) => texts.append_null(),
            Values::List { items, ends, valid, .. } => {
                ends.push(items.length as i64);
                valid.append_null();
            }
            Values::Struct { members, valid, .. } => {
                members.fill(self.length, tally);
                valid.append_null();
            }
        }
        self.count(tally);
    }

    #[inline]
    fn count(&mut self, tally: &mut Tally<'_>) {
        self.length += 1;
        tally.bytes += size_of::<u64>();
    }

    fn finish(self) -> ArrayRef {
        match self.values {
            Values::Null => Arc::new(NullArray::new(self.length)),
            Values::Boolean(mut truths) => Arc::new(truths.finish()),
            Values::Int(mut integers) => Arc::new(integers.finish()),
            Values::UInt(mut integers) => Arc::new(integers.finish()),
            Values::Float(mut floats) => Arc::new(floats.finish()),
            Values::Text(mut texts) | Values::Raw(mut texts) => Arc::new(texts.finish()),
            Values::List { field, items, ends, mut valid } => Arc::new(LargeListArray::new(
                field,
                OffsetBuffer::new(ends.into()),
                items.finish(),
                valid.finish(),
            )),
            Values::Struct { fields, members, mut valid } => {
                Arc::new(StructArray::new(fields, members.finish(), valid.finish()))
            }
        }
    }
}

#[cold]
fn changed(scanner: &Scanner<'_>) -> Flaw {
    scanner.flaw("the file changed while it was read; run again once it is complete".into())
}
