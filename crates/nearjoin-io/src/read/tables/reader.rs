//! What the reader of each format provides.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field};

use crate::Table;
use crate::error::Fault;
use crate::read::csv::cell::{self, Look};
use crate::read::points::convert::item_type;
use crate::table::Lines;

/// A file of some format, open up to its first row.
pub trait Reader {
    fn fields(&self) -> Vec<Field>;

    /// About the number of rows.
    fn rows(&self) -> Option<u64>;

    /// Whether the fields have names other than their numbers.
    fn has_names(&self) -> bool {
        true
    }

    /// In a format without types, what the first rows of each column hold.
    fn contents(&self) -> Option<Vec<Content>> {
        None
    }

    /// Whether the numbers that these columns hold as text have decimal commas. `None` if that is unclear.
    fn has_decimal_comma(&self, _columns: &[usize]) -> Option<bool> {
        Some(false)
    }

    /// The values, if the file is a matrix already.
    fn array(&self) -> Option<&Table> {
        None
    }

    fn into_array(self: Box<Self>) -> Option<Table> {
        None
    }

    /// Whether it gives coordinates as [`Decoded::values`], which is quicker than by way of columns of text.
    fn parses_coordinates(&self) -> bool {
        false
    }

    /// `columns` are ascending. There are `coordinates` only for a reader that parses them.
    fn read(self: Box<Self>, columns: Vec<usize>, coordinates: Vec<usize>) -> Result<Decoder, Fault>;
}

pub type Decoder = Box<dyn Iterator<Item = Result<Decoded, Fault>>>;

/// Consecutive rows, in the types that the file has.
pub struct Decoded {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
    pub lines: Lines,
    /// The coordinates, row after row.
    pub values: Vec<f64>,
}

impl From<RecordBatch> for Decoded {
    fn from(batch: RecordBatch) -> Self {
        let (_, columns, rows) = batch.into_parts();
        Self { columns, rows, lines: Lines::default(), values: Vec::new() }
    }
}

/// What a column holds, as far as coordinates go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Nothing,
    Number,
    /// Of numbers.
    List,
    Other,
}

impl Content {
    /// Goes by the first cell that is not missing.
    pub fn of<'a>(mut cells: impl Iterator<Item = &'a [u8]>) -> Self {
        let first_item =
            |list: &'a [u8]| list.split(|byte| b",]".contains(byte)).next().unwrap_or(list).trim_ascii();
        match cells.find(|&cell| cell::look(cell) != Look::Missing && cell != b"[]") {
            None => Self::Nothing,
            Some([b'[', list @ ..]) if cell::look(first_item(list)) != Look::Text => Self::List,
            Some(cell) if cell::look(cell) == Look::Number => Self::Number,
            Some(_) => Self::Other,
        }
    }

    pub fn of_type(data_type: &DataType) -> Self {
        match item_type(data_type) {
            Some(item) if item.is_numeric() => Self::List,
            _ if data_type.is_numeric() => Self::Number,
            _ => Self::Other,
        }
    }
}
