//! The one schema that holds the values of all the files.

use std::iter;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::outline::{Outline, OwnColumn, is_json};
use super::{Column, find_columns, names, unlike};
use crate::Result;
use crate::read::reader::{Content, Origin};
use crate::read::{Input, SYSTEM, UNIT, plain};

/// The columns of the first file, then any keys that only later JSON files have.
pub fn columns(input: &Input, files: &[Outline]) -> Result<Vec<Column>> {
    let is_sparse = files.iter().all(|file| file.is_sparse);
    let find = |columns: &[Column], file: &Outline| {
        find_columns(&names(columns), &file.names(), is_sparse, &files[0].path)
            .map_err(|fault| fault.at(&file.path))
    };
    let mut columns: Vec<_> = files[0].columns.iter().map(|own| Column::new(own, 0)).collect();
    let mut is_disputed = vec![false; columns.len()];
    for (index, file) in files.iter().enumerate().skip(1) {
        let mut is_new = vec![true; file.columns.len()];
        for (position, own) in pairs(find(&columns, file)?) {
            is_new[own] = false;
            is_disputed[position] |= !columns[position].has_type_of(&file.columns[own]);
        }
        let new = iter::zip(&file.columns[..], is_new).filter(|&(_, is_new)| is_new);
        columns.extend(new.map(|(own, _)| Column::new(own, index)));
        is_disputed.resize(columns.len(), false);
    }

    // Writers give a column of nulls any type, so only the files with values in it have a say.
    let mut has_values = vec![false; columns.len()];
    for (index, file) in files.iter().enumerate() {
        let found: Vec<_> = pairs(find(&columns, file)?).collect();
        let mut disputed: Vec<_> =
            found.iter().filter(|&&(at, _)| is_disputed[at]).map(|&(_, own)| own).collect();
        disputed.sort_unstable();
        let void = file.void_columns(input, disputed)?;
        for (position, own) in found {
            let (column, is_void, own) =
                (&mut columns[position], void.binary_search(&own).is_ok(), &file.columns[own]);
            let is_void = is_void || own.field.data_type().is_null();
            if has_values[position] && !is_void {
                column.widen(own, index, is_sparse, files);
            } else if !is_void || column.field.data_type().is_null() {
                let field = own.field.clone().with_name(column.field.name());
                *column = Column { field, ..Column::new(own, index) };
                has_values[position] = !is_void;
            }
        }
    }
    for (column, _) in iter::zip(&mut columns, is_disputed).filter(|&(_, is_disputed)| is_disputed) {
        column.field.set_nullable(true);
    }
    Ok(columns)
}

/// The position of each column that a file has, and its position there.
fn pairs(found: Vec<Option<usize>>) -> impl Iterator<Item = (usize, usize)> {
    found.into_iter().enumerate().filter_map(|(position, own)| Some((position, own?)))
}

impl Column {
    fn new(own: &OwnColumn, source: usize) -> Self {
        let OwnColumn { ref field, origin, content, has_decimal_comma } = *own;
        Self { field: field.clone(), origin, content, has_decimal_comma, source, conflict: None }
    }

    fn has_type_of(&self, own: &OwnColumn) -> bool {
        self.origin == own.origin
            && self.field.data_type() == own.field.data_type()
            && have_one_meaning(&self.field, &own.field)
    }

    /// Makes room for the values of the file at `index`.
    fn widen(&mut self, own: &OwnColumn, index: usize, is_sparse: bool, files: &[Outline]) {
        match common_field(&self.field, &own.field, is_sparse).filter(|_| self.origin == own.origin) {
            Some(field) => {
                if field.data_type() != self.field.data_type() {
                    self.source = index;
                }
                self.field = field;
            }
            None if self.conflict.is_some() => {}
            None => {
                self.conflict = Some(unlike(format!(
                    "column {} is {} in {}, but {} in {}",
                    self.name(),
                    describe(&self.field, self.origin),
                    files[self.source].path.display(),
                    describe(&own.field, own.origin),
                    files[index].path.display()
                )));
            }
        }
        if self.content == Content::Nothing {
            (self.content, self.has_decimal_comma) = (own.content, own.has_decimal_comma);
        } else if own.content != Content::Nothing && own.has_decimal_comma != self.has_decimal_comma {
            self.has_decimal_comma = Some(false);
        }
    }
}

fn describe(field: &Field, origin: Origin) -> String {
    let meanings = [UNIT, SYSTEM].into_iter().filter_map(|key| field.metadata().get(key).cloned());
    match (origin, field.extension_type_name(), meanings.reduce(|unit, system| format!("{unit} of {system}")))
    {
        (Origin::Cell, ..) => "text in a format without types".into(),
        (Origin::Quoted, ..) => "JSON strings".into(),
        _ if is_json(field) => "JSON of no one type".into(),
        (_, _, Some(unit)) => format!("{} (in {unit})", field.data_type()),
        (_, Some(extension), _) => format!("{} ({extension})", field.data_type()),
        _ => field.data_type().to_string(),
    }
}

fn have_one_meaning(a: &Field, b: &Field) -> bool {
    a.extension_type_name() == b.extension_type_name()
        && a.extension_type_metadata().unwrap_or_default() == b.extension_type_metadata().unwrap_or_default()
        && a.metadata().get(UNIT) == b.metadata().get(UNIT)
        && a.metadata().get(SYSTEM).zip(b.metadata().get(SYSTEM)).is_none_or(|(a, b)| a == b)
}

/// With the name of `a`. If the format `is_sparse`, a struct may lack members of the other.
fn common_field(a: &Field, b: &Field, is_sparse: bool) -> Option<Field> {
    let mut field = match (a.data_type(), b.data_type()) {
        (_, DataType::Null) => a.clone(),
        (DataType::Null, _) => b.clone().with_name(a.name()),
        _ if !have_one_meaning(a, b) => return None,
        (own, other) => a.clone().with_data_type(common_type(own, other, is_sparse)?),
    };
    if let Some(system) = b.metadata().get(SYSTEM) {
        field.metadata_mut().insert(SYSTEM, system);
    }
    Some(field.with_nullable(a.is_nullable() || b.is_nullable()))
}

/// Whether it holds each value is only known once that is read: an integer may be too long for a float.
fn common_type(a: &DataType, b: &DataType, is_sparse: bool) -> Option<DataType> {
    use DataType::*;
    let item = |a: &FieldRef, b: &FieldRef| common_field(a, b, is_sparse).map(Arc::new);
    let wider = || if a.primitive_width() < b.primitive_width() { b.clone() } else { a.clone() };
    let plain = [a, b].map(plain::data_type);
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Dictionary(a_keys, a), Dictionary(b_keys, b)) => {
            Dictionary(common_type(a_keys, b_keys, is_sparse)?.into(), common_type(a, b, is_sparse)?.into())
        }
        _ if plain[0] != *a || plain[1] != *b => common_type(&plain[0], &plain[1], is_sparse)?,
        _ if a.is_integer() && b.is_integer() && a.is_signed_integer() == b.is_signed_integer() => wider(),
        (UInt64, other) | (other, UInt64) if other.is_integer() => UInt64,
        (UInt32, other) | (other, UInt32) if other.is_integer() => Int64,
        (UInt16, other) | (other, UInt16) if other.is_integer() => common_type(&Int32, other, is_sparse)?,
        (UInt8, other) | (other, UInt8) if other.is_integer() => common_type(&Int16, other, is_sparse)?,
        _ if a.is_floating() && b.is_floating() => wider(),
        _ if [a, b].iter().all(|number| number.is_integer() || number.is_floating()) => Float64,
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (List(a), List(b)) => List(item(a, b)?),
        (FixedSizeList(a, size), FixedSizeList(b, other)) if size == other => {
            FixedSizeList(item(a, b)?, *size)
        }
        (List(a) | LargeList(a) | FixedSizeList(a, _), List(b) | LargeList(b) | FixedSizeList(b, _)) => {
            LargeList(item(a, b)?)
        }
        (Struct(a), Struct(b)) => Struct(common_members(a, b, is_sparse)?),
        _ => return None,
    })
}

fn common_members(a: &Fields, b: &Fields, is_sparse: bool) -> Option<Fields> {
    let member = |own: &FieldRef| match b.find(own.name()) {
        Some((_, other)) => common_field(own, other, is_sparse),
        None => is_sparse.then(|| Field::clone(own)),
    };
    let new = b.iter().filter(|other| a.find(other.name()).is_none());
    a.iter().map(member).chain(new.map(|other| is_sparse.then(|| Field::clone(other)))).collect()
}
