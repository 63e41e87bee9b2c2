//! Some rows of a table, in memory.

use std::ops::Range;
use std::path::PathBuf;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_schema::{ArrowError, DataType};

use crate::Result;
use crate::error::Fault;
use crate::lines::Lines;
use crate::read::concat;

/// Consecutive rows of the chosen columns.
#[derive(Debug)]
pub struct Part {
    pub(crate) path: PathBuf,
    pub(crate) positions: Vec<usize>,
    pub(crate) columns: Vec<ArrayRef>,
    pub(crate) rows: usize,
    pub(crate) lines: Lines,
}

impl Part {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// About the bytes that its values take.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(bytes).sum()
    }

    /// Some of its rows, which share its memory.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let lines = self.lines.slice(rows.clone());
        let columns = self.columns.iter().map(|column| column.slice(rows.start, rows.len())).collect();
        Self { path: self.path.clone(), positions: self.positions.clone(), columns, rows: rows.len(), lines }
    }

    /// Drops all its columns but these.
    pub(crate) fn only(mut self, wanted: &[usize]) -> Self {
        let columns = self.positions.into_iter().zip(self.columns);
        (self.positions, self.columns) = columns.filter(|(position, _)| wanted.contains(position)).unzip();
        self
    }

    /// Its rows and those of more parts of the same file, as one part.
    pub fn followed_by(&self, parts: Vec<Self>) -> Result<Self> {
        self.joined(parts, concat::in_memory)
    }

    pub(crate) fn joined(
        &self,
        mut parts: Vec<Self>,
        concat: fn(&[&dyn Array]) -> Result<ArrayRef, Fault>,
    ) -> Result<Self> {
        if let Some(only) = (self.rows == 0 && parts.len() == 1).then(|| parts.pop()).flatten() {
            return Ok(only);
        }
        let mut whole = self.slice(0..self.rows);
        let mut pieces: Vec<Vec<ArrayRef>> = whole.columns.drain(..).map(|own| vec![own]).collect();
        for part in parts {
            whole.lines.append(whole.rows, &part.lines);
            whole.rows += part.rows;
            pieces.iter_mut().zip(part.columns).for_each(|(pieces, column)| pieces.push(column));
        }
        // Each column's pieces are freed before the next is copied.
        for pieces in pieces {
            let pieces: Vec<_> = pieces.iter().map(AsRef::as_ref).collect();
            whole.columns.push(concat(&pieces).map_err(|fault| fault.at(&self.path))?);
        }
        Ok(whole)
    }

    /// A copy of some of its rows, without their lines.
    pub fn take(&self, rows: &UInt32Array) -> std::result::Result<Self, ArrowError> {
        let columns = arrow_select::take::take_arrays(&self.columns, rows, None)?;
        Ok(Self {
            path: self.path.clone(),
            positions: self.positions.clone(),
            columns,
            rows: rows.len(),
            lines: Lines::default(),
        })
    }

    /// About the most bytes that one row takes. A nested column counts by its average.
    pub fn widest_row(&self) -> usize {
        let longest =
            |offsets: &[i64]| offsets.windows(2).map(|ends| (ends[1] - ends[0]) as usize).max().unwrap_or(0);
        let widest = |column: &ArrayRef| match column.data_type() {
            DataType::LargeUtf8 => longest(column.as_string::<i64>().value_offsets()),
            DataType::LargeBinary => longest(column.as_binary::<i64>().value_offsets()),
            _ => bytes(column) / self.rows.max(1),
        };
        self.columns.iter().map(widest).sum()
    }

    /// The column at this position in the file.
    ///
    /// # Panics
    /// If it was not chosen.
    pub fn column(&self, position: usize) -> &ArrayRef {
        &self.columns[self.positions.binary_search(&position).expect("the column was chosen")]
    }

    /// The line of a CSV file, from 1, on which a row of this part starts.
    pub fn line(&self, row: usize) -> Option<u64> {
        self.lines.find(row).filter(|_| row < self.rows)
    }

    /// Where a row is, for a message: its line and, in an input of several files, its file.
    pub fn place(&self, row: usize) -> Option<String> {
        self.lines.place(row)
    }
}

fn bytes(column: &ArrayRef) -> usize {
    column.to_data().get_slice_memory_size().unwrap_or(0)
}
