//! A column of an input on its way into a result: what goes in comes out, and text gets a type where the result has types.

mod merge;
mod metadata;
mod restore;
mod typing;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use arrow_select::interleave::interleave;
use nearjoin::Side;
use nearjoin_io::{Origin, TableFile};

use crate::Result;
use crate::gather::Pairs;
use crate::source::{Kind, SIDES, Source};
use crate::values::Values;
pub use metadata::{index_columns, of_result};
pub use restore::Categories;

/// What a result is written as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// Text without types, in which a cell stays as it was written.
    Text,
    /// Anything that has types.
    Typed,
}

/// A column of a result that comes from the inputs.
#[derive(Clone)]
pub struct Carried {
    pub field: Field,
    pub source: Source,
    /// The right key of the same name, for the rows without a left side. `None` if there can be none.
    pub fallback: Option<Source>,
    /// Whether its side may be absent from a row.
    pub is_optional: bool,
    /// The source's and the fallback's fields once their text has its type.
    typed: [Field; 2],
    categories: Option<Arc<Categories>>,
}

impl Carried {
    /// In the type in which it is read.
    pub fn new(source: Source, fallback: Option<Source>, is_optional: bool) -> Self {
        let typed = [&source, fallback.as_ref().unwrap_or(&source)].map(|source| source.field.clone());
        let is_optional = is_optional && fallback.is_none();
        let mut column =
            Self { field: source.field.clone(), source, fallback, is_optional, typed, categories: None };
        column.field = column.common_field();
        column
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        std::iter::once(&self.source).chain(&self.fallback)
    }

    fn common_field(&self) -> Field {
        let [own, other] = &self.typed;
        if own.data_type() == other.data_type() && own.metadata() == other.metadata() {
            return own.clone().with_name(self.field.name());
        }
        let is_alike = own.data_type() == other.data_type()
            && own.extension_type_name().is_none()
            && other.extension_type_name().is_none();
        let data_type = if is_alike { own.data_type().clone() } else { merge::common_type(own, other) };
        Field::new(self.field.name(), data_type, true)
    }

    /// Gives columns the types that a result with types has for them. That reads their inputs, if a type depends on every
    /// value.
    pub fn settle(mut columns: Vec<&mut Self>) -> Result<()> {
        for side in SIDES {
            let is_own = |source: &&Source| source.side == side && source.origin == Origin::Cell;
            let cells: Vec<_> =
                columns.iter().flat_map(|column| column.sources()).filter(is_own).cloned().collect();
            for (source, data_type) in cells.iter().zip(typing::survey(&cells)?) {
                for column in &mut columns {
                    let is_it = |own: &Source| (own.side, own.position) == (side, source.position);
                    let places =
                        [is_it(&column.source), is_it(column.fallback.as_ref().unwrap_or(&column.source))];
                    for (field, _) in column.typed.iter_mut().zip(places).filter(|(_, is_it)| *is_it) {
                        field.set_data_type(data_type.clone());
                    }
                }
            }
        }
        columns.into_iter().try_for_each(Self::settle_layout)
    }

    fn settle_layout(&mut self) -> Result<()> {
        self.field = self.common_field();
        let stored = &self.source.stored;
        if self.sources().any(|source| {
            source.field.data_type() != self.field.data_type()
                || source.stored.data_type() != stored.data_type()
        }) {
            return Ok(());
        }
        self.categories = Categories::read(self.sources())?.map(Arc::new);
        let data_type = match &self.categories {
            Some(categories) => categories.data_type(),
            None if restore::is_layout_of(stored.data_type(), self.field.data_type()) => {
                stored.data_type().clone()
            }
            None => self.field.data_type().clone(),
        };
        let is_nullable = self.is_optional || self.sources().any(|source| source.stored.is_nullable());
        self.field =
            stored.clone().with_name(self.field.name()).with_data_type(data_type).with_nullable(is_nullable);
        Ok(())
    }

    pub fn gather(&self, pairs: &Pairs<'_>) -> Result<ArrayRef> {
        let (own, left) = (self.convert(pairs.take(&self.source)?, 0)?, pairs.picks(Side::Left));
        let Some(fallback) = self.fallback.as_ref().filter(|_| left.null_count() > 0) else {
            return self.restore(own);
        };
        let choices: Vec<_> = (0..left.len()).map(|row| (usize::from(left.is_null(row)), row)).collect();
        self.restore(interleave(&[&own, &self.convert(pairs.take(fallback)?, 1)?], &choices)?)
    }

    /// Values that are equal where some of its own are. They must be single values.
    pub fn values(&self, array: &ArrayRef) -> Values {
        Kind::of(&self.field, Origin::Typed).expect("they are single values").values(array)
    }

    /// Values of its source, as the result has them.
    pub fn finish(&self, values: ArrayRef) -> Result<ArrayRef> {
        self.restore(self.convert(values, 0)?)
    }

    /// `which` is 0 for values of the source, and 1 for those of the fallback.
    fn convert(&self, mut values: ArrayRef, which: usize) -> Result<ArrayRef> {
        let (source, typed) = (self.sources().nth(which).unwrap_or(&self.source), &self.typed[which]);
        if typed.data_type() != values.data_type() {
            values = typing::parse(&values, typed.data_type(), source)?;
        }
        match self.fallback {
            Some(_) => merge::convert(values, typed, self.common_field().data_type(), source),
            None => Ok(values),
        }
    }

    fn restore(&self, values: ArrayRef) -> Result<ArrayRef> {
        match &self.categories {
            Some(categories) => categories.encode(&values),
            None => restore::layout(values, self.field.data_type()),
        }
    }
}

/// All rows of one column, in one piece and in the plain layout of its type. Untyped text gets a type if it has one, and so
/// does any text if `is_untyped` says so.
pub fn typed_column(file: &TableFile, name: &str, flag: &str, is_untyped: bool) -> Result<(Field, ArrayRef)> {
    let source = Source::find(file, Side::Left, name, flag)?;
    let values = source.read()?.whole()?.column(source.position).clone();
    if !(is_untyped || source.origin == Origin::Cell) || *values.data_type() != DataType::LargeUtf8 {
        return Ok((source.field, values));
    }
    let data_type = typing::survey(std::slice::from_ref(&source))?.remove(0);
    let values =
        if data_type == DataType::LargeUtf8 { values } else { typing::parse(&values, &data_type, &source)? };
    Ok((source.field.with_data_type(data_type), values))
}
