//! What the reader of each format provides.

use std::collections::HashMap;
use std::fmt;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field};

use super::cell::{self, Look};
use crate::Table;
use crate::error::Fault;
use crate::lines::Lines;

/// A part ends at about one of these.
pub const PART_ROWS: usize = 1 << 17;
pub const PART_BYTES: usize = 4 << 20;

/// A file of some format, open up to its first row.
pub trait Reader {
    fn fields(&self) -> Vec<Field>;

    /// About the number of rows.
    fn rows(&self) -> Option<u64>;

    /// What the file says of its table as a whole, such as the keys `pandas` and `geo`.
    fn metadata(&self) -> HashMap<String, String> {
        HashMap::new()
    }

    fn origin(&self, _column: usize) -> Origin {
        Origin::Typed
    }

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

    /// A whole column, if it is in memory in one piece.
    fn resident(&self, _column: usize) -> Option<&ArrayRef> {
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

/// How far a column's type says what its values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Wholly.
    Typed,
    /// They are strings, in a format that has no other way to write a time. They stay text, but may be compared as anything.
    Quoted,
    /// They are text only because the format has no types.
    Cell,
}

/// What a column holds, as far as coordinates go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Only missing values.
    Nothing,
    /// Numbers.
    Number,
    /// Booleans.
    Flag,
    /// Lists of numbers.
    List,
    /// Text, times and the rest.
    Other,
}

impl Content {
    /// Goes by the first cell that is not missing. `true` may be a word among others, so flags go by all.
    pub(crate) fn of<'a>(cells: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut cells = cells.filter(|&cell| cell::look(cell) != Look::Missing && cell != b"[]");
        let Some(first) = cells.next() else { return Self::Nothing };
        match cell::look(first) {
            Look::Number => Self::Number,
            Look::Flag if cells.all(|cell| cell::look(cell) == Look::Flag) => Self::Flag,
            _ if cell::is_list(first) => Self::List,
            _ => Self::Other,
        }
    }

    pub(crate) fn of_field(field: &Field) -> Self {
        let data_type = field.data_type();
        match item_type(data_type) {
            Some(item) if item.is_numeric() || matches!(item, DataType::Null | DataType::Boolean) => {
                Self::List
            }
            _ if field.extension_type_name() == Some("pandas.period") => Self::Other,
            _ if *data_type == DataType::Null => Self::Nothing,
            _ if *data_type == DataType::Boolean => Self::Flag,
            _ if data_type.is_numeric() => Self::Number,
            _ => Self::Other,
        }
    }
}

/// The type of the items, if the values are lists.
pub fn item_type(data_type: &DataType) -> Option<&DataType> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

pub fn ascending(columns: &[usize]) -> Vec<usize> {
    let mut columns = columns.to_vec();
    columns.sort_unstable();
    columns.dedup();
    columns
}

/// The fault of a file that a decoder gave up on.
pub fn damaged(format: &str, reason: impl fmt::Display) -> Fault {
    Fault::Invalid(format!(
        "the {format} data is truncated, damaged or of an unsupported kind ({reason}); copy or write the file again"
    ))
}
