//! A column of an input on its way into a result: what goes in comes out, and text gets a type where the result has types.

mod merge;
mod metadata;
mod restore;
mod typing;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use arrow_select::interleave::interleave;
use nearjoin::Side;
use nearjoin_io::{Origin, TableFile, unmarked};

use crate::Result;
use crate::gather::Pairs;
use crate::source::{Kind, SIDES, Source};
use crate::values::Values;
pub use metadata::of_result;
pub use restore::Categories;
use restore::InnerCategories;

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
    has_types: bool,
    /// The type that both are brought to, in the layout in which it is read.
    merged: DataType,
    categories: Option<Arc<Categories>>,
    inner_categories: Option<Arc<InnerCategories>>,
}

impl Carried {
    /// In the type in which it is read.
    pub fn new(source: Source, fallback: Option<Source>, is_optional: bool) -> Self {
        let typed = [&source, fallback.as_ref().unwrap_or(&source)].map(|source| source.field.clone());
        let field = merge::common_field(&typed);
        Self {
            is_optional: is_optional && fallback.is_none(),
            merged: field.data_type().clone(),
            field,
            source,
            fallback,
            typed,
            has_types: false,
            categories: None,
            inner_categories: None,
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        std::iter::once(&self.source).chain(&self.fallback)
    }

    /// Gives columns the types and layouts that a result with types has for them. That reads their inputs, if a type depends
    /// on every value.
    pub fn settle(mut columns: Vec<&mut Self>) -> Result<()> {
        Self::give_types(columns.iter_mut().map(|column| &mut **column).collect())?;
        columns.into_iter().try_for_each(Self::settle_layout)
    }

    /// The first half of [`settle`](Self::settle), which leaves their values in the layout in which they are read.
    pub fn give_types(mut columns: Vec<&mut Self>) -> Result<()> {
        columns.retain(|column| !column.has_types);
        let mut found = HashMap::new();
        for side in SIDES {
            let sources = columns.iter().flat_map(|column| column.sources());
            let is_cells = |source: &&Source| source.side == side && source.origin == Origin::Cell;
            let cells: Vec<_> = sources.filter(is_cells).cloned().collect();
            let places = cells.iter().map(|source| (side as usize, source.position));
            found.extend(places.zip(typing::survey(&cells)?));
        }
        let typed = |source: &Source| match found.get(&(source.side as usize, source.position)) {
            Some(data_type) => source.field.clone().with_data_type(data_type.clone()),
            None => source.field.clone(),
        };
        for column in columns {
            let source = &column.source;
            let field;
            (column.typed, field) = match &column.fallback {
                Some(fallback) => merge::settle([source, fallback], [typed(source), typed(fallback)])?,
                None => {
                    let own = Some(typed(source)).filter(|own| !own.data_type().is_null());
                    let own = own.unwrap_or_else(|| source.field.clone());
                    ([own.clone(), own.clone()], own)
                }
            };
            column.merged = field.data_type().clone();
            column.field = field.with_name(column.field.name());
            column.has_types = true;
        }
        Ok(())
    }

    fn settle_layout(&mut self) -> Result<()> {
        let stored = &self.source.stored;
        let is_unchanged = |source: &Source| {
            *source.field.data_type() == self.merged && source.stored.data_type() == stored.data_type()
        };
        if !self.sources().all(is_unchanged) {
            return Ok(());
        }
        self.categories = Categories::read(self.sources())?.map(Arc::new);
        self.inner_categories = InnerCategories::read(&self.source)?.map(Arc::new);
        // Runs do not outlast a change in the order of the rows.
        let unpacked = match stored.data_type() {
            DataType::RunEndEncoded(_, values) => values.data_type(),
            other => other,
        };
        let data_type = match &self.categories {
            Some(categories) => categories.data_type(),
            None if restore::is_layout_of(unpacked, &self.merged) => unpacked.clone(),
            None => self.merged.clone(),
        };
        let is_nullable = self.is_optional || self.sources().any(|source| source.stored.is_nullable());
        self.field = unmarked(stored)
            .with_name(self.field.name())
            .with_data_type(data_type)
            .with_nullable(is_nullable);
        // Metadata may not be true of the other side's values. Polars lists an enum's there, and reads any other as null.
        if let Some(fallback) = &self.fallback {
            let theirs = fallback.stored.metadata();
            let is_true = |key: &String, value: &String| {
                theirs.get(key).map_or(!key.starts_with("_PL_"), |other| other == value)
            };
            self.field.metadata_mut().retain(|key, value| is_true(key, value));
        }
        Ok(())
    }

    pub fn gather(&self, pairs: &Pairs<'_>) -> Result<ArrayRef> {
        let own = self.convert(pairs.take(&self.source)?, &self.source)?;
        let left = pairs.picks(Side::Left);
        let Some(fallback) = self.fallback.as_ref().filter(|_| left.null_count() > 0) else {
            return self.restore(own);
        };
        let other = self.convert(pairs.take(fallback)?, fallback)?;
        let choices: Vec<_> = (0..left.len()).map(|row| (usize::from(left.is_null(row)), row)).collect();
        self.restore(interleave(&[&own, &other], &choices)?)
    }

    /// Values that are equal where some of its own are. They must be single values.
    pub fn values(&self, array: &ArrayRef) -> Values {
        Kind::of(&self.field, Origin::Typed).expect("they are single values").values(array)
    }

    /// Values of its source, or that it gathered before its layout was settled, as the result has them.
    pub fn finish(&self, values: ArrayRef) -> Result<ArrayRef> {
        let is_merged = *values.data_type() == self.merged;
        self.restore(if is_merged { values } else { self.convert(values, &self.source)? })
    }

    /// Brings values of one of its sources to the merged type.
    fn convert(&self, values: ArrayRef, source: &Source) -> Result<ArrayRef> {
        let typed = &self.typed[usize::from(source.side != self.source.side)];
        merge::convert(typing::parse(values, typed.data_type(), source)?, typed, &self.merged, source)
    }

    fn restore(&self, values: ArrayRef) -> Result<ArrayRef> {
        match (&self.categories, &self.inner_categories) {
            (Some(categories), _) => categories.encode(&values),
            (_, Some(categories)) => categories.encode(&values),
            _ => restore::layout(values, self.field.data_type()),
        }
    }
}

/// All rows of one column, in one piece and in the plain layout of its type. Untyped text gets a type if it has one, and so
/// does any text if `is_untyped` says so.
pub fn typed_column(file: &TableFile, name: &str, flag: &str, is_untyped: bool) -> Result<(Field, ArrayRef)> {
    let source = Source::find(file, Side::Left, name, flag)?;
    let values = source.read()?.whole()?.column(source.position).clone();
    if !(is_untyped || source.origin == Origin::Cell) || !source.is_text() {
        return Ok((source.field, values));
    }
    let data_type = typing::survey(std::slice::from_ref(&source))?.remove(0);
    let values = if data_type.is_null() { values } else { typing::parse(values, &data_type, &source)? };
    Ok((source.field.with_data_type(values.data_type().clone()), values))
}
