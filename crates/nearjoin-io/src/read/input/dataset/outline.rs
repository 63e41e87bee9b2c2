//! A first look at each file of a data set.

use std::path::PathBuf;
use std::rc::Rc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::Field;

use super::is_sparse;
use crate::read::reader::{Content, Origin, Reader};
use crate::read::{Input, guard};
use crate::{Result, logical};

/// A file that seems to have fewer rows than this may have none, since some formats only estimate.
const FEW_ROWS: u64 = 16;

pub struct Outline {
    pub path: PathBuf,
    /// Shared with the file before, if they are the same.
    pub columns: Rc<[OwnColumn]>,
    pub rows: Option<u64>,
    pub is_sparse: bool,
    pub parses_coordinates: bool,
}

/// A column as one file has it.
#[derive(PartialEq)]
pub struct OwnColumn {
    pub field: Field,
    pub origin: Origin,
    pub content: Content,
    pub has_decimal_comma: Option<bool>,
}

impl Outline {
    /// Those of the files that have rows or, if none has, of the first that has columns.
    pub fn of_all(input: &Input, paths: Vec<PathBuf>) -> Result<Vec<Self>> {
        let (mut full, mut empty) = (Vec::<Self>::new(), None);
        for path in paths {
            input.check_cancelled()?;
            if input.is_blank(&path) {
                continue;
            }
            let reader = input.preview(&path)?;
            let mut outline = Self::of(path, &*reader);
            if outline.rows.is_some_and(|rows| rows >= FEW_ROWS) || outline.has_rows(reader)? {
                if let Some(last) = full.last().filter(|last| last.columns == outline.columns) {
                    outline.columns = last.columns.clone();
                }
                full.push(outline);
            } else if empty.is_none() && !outline.columns.is_empty() {
                empty = Some(outline);
            }
        }
        if full.is_empty() {
            full.push(empty.ok_or_else(|| super::no_columns().at(input.name()))?);
        }
        Ok(full)
    }

    fn of(path: PathBuf, reader: &dyn Reader) -> Self {
        let (fields, contents) = (reader.fields(), reader.contents());
        let is_sparse = is_sparse(reader, fields.len());
        let column = |(position, field): (usize, Field)| OwnColumn {
            origin: reader.origin(position),
            content: contents.as_ref().map_or(Content::Nothing, |contents| contents[position]),
            has_decimal_comma: reader.has_decimal_comma(&[position]),
            field,
        };
        let columns = fields.into_iter().enumerate().map(column).collect();
        Self {
            path,
            columns,
            rows: reader.rows(),
            is_sparse,
            parses_coordinates: reader.parses_coordinates(),
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.columns.iter().map(|column| column.field.name().as_str()).collect()
    }

    fn has_rows(&self, reader: Box<dyn Reader>) -> Result<bool> {
        let first_column = (0..self.columns.len()).take(1).collect();
        let first_part = || {
            let mut parts = reader.read(first_column, Vec::new())?;
            parts.find(|part| !part.as_ref().is_ok_and(|part| part.rows == 0)).transpose()
        };
        Ok(guard::catch(first_part).map_err(|fault| fault.at(&self.path))?.is_some())
    }

    /// Those of these columns, which are ascending, that hold nothing to give them their type.
    pub fn void_columns(&self, input: &Input, mut columns: Vec<usize>) -> Result<Vec<usize>> {
        // The types of JSON come from its values.
        columns.retain(|&column| !self.is_sparse || is_json(&self.columns[column].field));
        if columns.is_empty() {
            return Ok(columns);
        }
        input.check_cancelled()?;
        let (reader, mut void) = (input.preview(&self.path)?, columns.clone());
        let search = || {
            let mut parts = reader.read(columns.clone(), Vec::new())?;
            while !void.is_empty()
                && let Some(part) = parts.next().transpose()?
            {
                void.retain(|column| {
                    let array = &part.columns[columns.partition_point(|other| other < column)];
                    is_null(array) || (self.is_sparse && has_only_empty_objects(array))
                });
            }
            Ok(void)
        };
        guard::catch(search).map_err(|fault| fault.at(&self.path))
    }
}

pub fn is_json(field: &Field) -> bool {
    field.extension_type_name() == Some(logical::JSON)
}

pub fn is_null(array: &ArrayRef) -> bool {
    array.logical_null_count() == array.len()
}

pub fn has_only_empty_objects(array: &ArrayRef) -> bool {
    array.as_string_opt::<i64>().is_some_and(|texts| texts.iter().flatten().all(|text| text == "{}"))
}
