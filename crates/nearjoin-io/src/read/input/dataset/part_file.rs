//! One file of a data set, read as if it had the columns of the whole.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, LargeStringArray, new_null_array};
use arrow_schema::Field;

use super::convert::convert;
use super::{DataSet, find_columns, is_sparse, names, unlike};
use crate::Table;
use crate::error::{Fault, excerpt};
use crate::read::cell::{self, Look};
use crate::read::plain;
use crate::read::reader::{Content, Decoded, Decoder, Origin, Reader, ascending};

pub struct PartFile {
    set: Arc<DataSet>,
    index: usize,
    reader: Box<dyn Reader>,
    /// Where the file has each column that is not given by folders.
    found: Vec<Option<usize>>,
}

/// Where the values of a column come from.
enum Supply {
    /// This one of the columns that the reader gives.
    Own(usize),
    /// The same, with decimal commas that other files do not have.
    Commas(usize),
    Key(Option<String>),
    Nulls,
}

impl PartFile {
    pub fn new(set: Arc<DataSet>, index: usize, reader: Box<dyn Reader>) -> Result<Self, Fault> {
        let fields = reader.fields();
        let own: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
        let wanted = names(&set.columns[..set.first_key]);
        let found = find_columns(&wanted, &own, is_sparse(&*reader, own.len()), set.path(0))?;
        Ok(Self { set, index, reader, found })
    }

    /// The value that folders give a column, if they do.
    fn key(&self, position: usize) -> Option<&Option<String>> {
        self.set.files[self.index].keys.get(position.checked_sub(self.set.first_key)?)
    }

    fn key_as_coordinate(&self, position: usize) -> Result<Option<f64>, Fault> {
        let Some(key) = self.key(position) else { return Ok(None) };
        let (name, text) =
            (self.set.columns[position].field.name(), key.as_deref().unwrap_or_default().as_bytes());
        cell::parse(text).map(Some).map_err(|refusal| refusal.at("its folder", name, text))
    }

    /// `read` are the file's own columns that are decoded.
    fn supply(&self, position: usize, read: &[usize]) -> Result<Supply, Fault> {
        let column = &self.set.columns[position];
        if let Some(conflict) = &column.conflict {
            return Err(Fault::Invalid(conflict.clone()));
        }
        if let Some(key) = self.key(position) {
            return Ok(Supply::Key(key.clone()));
        }
        let Some(own) = self.found[position] else { return Ok(Supply::Nulls) };
        let has_odd_commas = column.content == Content::Number
            && column.has_decimal_comma != Some(true)
            && self.reader.has_decimal_comma(&[own]) == Some(true);
        let at = read.partition_point(|&other| other < own);
        Ok(if has_odd_commas { Supply::Commas(at) } else { Supply::Own(at) })
    }
}

impl Reader for PartFile {
    fn fields(&self) -> Vec<Field> {
        self.set.columns.iter().map(|column| column.field.clone()).collect()
    }

    fn rows(&self) -> Option<u64> {
        self.set.rows
    }

    fn metadata(&self) -> HashMap<String, String> {
        self.reader.metadata()
    }

    fn origin(&self, column: usize) -> Origin {
        self.set.columns[column].origin
    }

    fn has_names(&self) -> bool {
        self.reader.has_names() || self.set.has_keys()
    }

    fn contents(&self) -> Option<Vec<Content>> {
        let contents = self.set.columns.iter().map(|column| match column.content {
            Content::Nothing if column.origin == Origin::Typed => {
                Content::of_field(&plain::field(&column.field))
            }
            content => content,
        });
        Some(contents.collect())
    }

    fn has_decimal_comma(&self, columns: &[usize]) -> Option<bool> {
        let marks = columns.iter().map(|&column| self.set.columns[column].has_decimal_comma);
        marks.reduce(|a, b| a.filter(|_| a == b)).unwrap_or(Some(false))
    }

    fn array(&self) -> Option<&Table> {
        self.reader.array().filter(|_| !self.set.has_keys())
    }

    fn into_array(self: Box<Self>) -> Option<Table> {
        self.reader.into_array()
    }

    fn parses_coordinates(&self) -> bool {
        self.set.parses_coordinates
    }

    fn read(self: Box<Self>, columns: Vec<usize>, coordinates: Vec<usize>) -> Result<Decoder, Fault> {
        let own = |positions: &[usize]| -> Vec<usize> {
            positions.iter().filter_map(|&position| *self.found.get(position)?).collect()
        };
        let (read, parsed) = (ascending(&own(&columns)), own(&coordinates));
        let keys: Vec<_> =
            coordinates.iter().map(|&at| self.key_as_coordinate(at)).collect::<Result<_, _>>()?;
        let supplies: Vec<_> = columns.iter().map(|&at| self.supply(at, &read)).collect::<Result<_, _>>()?;
        let Self { set, reader, .. } = *self;
        Ok(Box::new(reader.read(read, parsed)?.map(move |part| {
            let mut part = part?;
            if keys.iter().any(Option::is_some) {
                let mut own = part.values.iter().copied();
                let rows = iter::repeat_n(&keys, part.rows).flatten();
                part.values = rows.filter_map(|key| key.or_else(|| own.next())).collect();
            }
            let columns = iter::zip(&columns, &supplies).map(|(&at, supply)| supply.column(&set, at, &part));
            Ok(Decoded { columns: columns.collect::<Result<_, _>>()?, ..part })
        })))
    }
}

impl Supply {
    fn column(&self, set: &DataSet, position: usize, part: &Decoded) -> Result<ArrayRef, Fault> {
        let column = &set.columns[position];
        let data_type = column.field.data_type();
        match self {
            &Self::Own(at) => convert(&part.columns[at], data_type).ok_or_else(|| {
                Fault::Invalid(unlike(format!(
                    "column {} is {}, with a value that would change as {data_type}, which {} calls for",
                    column.name(),
                    part.columns[at].data_type(),
                    set.path(column.source).display()
                )))
            }),
            &Self::Commas(at) => with_points(part, at, &column.name()),
            Self::Key(value) => {
                Ok(Arc::new(LargeStringArray::from_iter(iter::repeat_n(value.as_deref(), part.rows))))
            }
            Self::Nulls => Ok(new_null_array(data_type, part.rows)),
        }
    }
}

/// A column of text, with a point for the comma in each number.
fn with_points(part: &Decoded, at: usize, name: &str) -> Result<ArrayRef, Fault> {
    let respell = |(row, text): (usize, Option<&str>)| match text {
        Some(text) if cell::look(text.trim().as_bytes()) == Look::Number && text.contains('.') => {
            Err(Fault::Invalid(format!(
                "{}, column {name}: {} has a point, but the file has decimal commas; correct it",
                part.lines.place(row).unwrap_or_default(),
                excerpt(text)
            )))
        }
        Some(text) if cell::look(text.trim().as_bytes()) == Look::Number => Ok(Some(text.replace(',', "."))),
        _ => Ok(text.map(String::from)),
    };
    let cells = part.columns[at].as_string::<i64>().iter().enumerate().map(respell);
    Ok(Arc::new(cells.collect::<Result<LargeStringArray, _>>()?))
}
