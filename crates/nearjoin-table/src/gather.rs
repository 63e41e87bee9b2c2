//! Gathers the columns of joined rows, after the match.

use std::io;
use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::BooleanBuffer;
use nearjoin::{Column, KeyTable, Side};
use nearjoin_io::{Part, Store, take};

use crate::Result;
use crate::source::Source;

/// The most joined rows that are gathered at once.
const CHUNK_ROWS: usize = 1 << 15;
/// Fewer are, if they could take more bytes than this, or than a share of the memory.
const CHUNK_BYTES: u64 = 64 << 20;

/// Rows of an input that are at hand.
pub trait Rows: Sync {
    fn rows(&self) -> usize;

    /// About the most bytes that one takes.
    fn widest_row(&self) -> usize;

    /// A column's values in these rows, and null for a null row.
    fn take(&self, position: usize, rows: &UInt32Array) -> Result<ArrayRef>;
}

impl Rows for Part {
    fn rows(&self) -> usize {
        self.rows()
    }

    fn widest_row(&self) -> usize {
        self.widest_row()
    }

    fn take(&self, position: usize, rows: &UInt32Array) -> Result<ArrayRef> {
        let (column, numbers) = (self.column(position), rows.values());
        // Where each streamed row has one match, its columns need no copy.
        match numbers.first() {
            Some(&first)
                if rows.null_count() == 0 && numbers.iter().zip(first..).all(|(&row, next)| row == next) =>
            {
                Ok(column.slice(first as usize, rows.len()))
            }
            _ => Ok(take(column, rows)?),
        }
    }
}

impl Rows for Store {
    fn rows(&self) -> usize {
        self.rows()
    }

    fn widest_row(&self) -> usize {
        self.widest_row()
    }

    fn take(&self, position: usize, rows: &UInt32Array) -> Result<ArrayRef> {
        Ok(self.take(position, rows)?)
    }
}

/// Some joined rows: their left sides, and their right sides.
pub struct Pairs<'a>([Picks<'a>; 2]);

/// Rows of one part of a file.
pub struct Picks<'a> {
    from: Placed<'a>,
    /// Null where this side is absent.
    rows: UInt32Array,
}

/// A part, and where its rows are in their file.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    part: &'a dyn Rows,
    /// The number of the first row, unless each has its own.
    start: u64,
    numbers: &'a [u64],
    widest_row: usize,
}

impl<'a> Placed<'a> {
    pub fn at(part: &'a dyn Rows, start: u64) -> Self {
        Self { part, start, numbers: &[], widest_row: part.widest_row() }
    }

    fn number(&self, row: u32) -> u64 {
        self.numbers.get(row as usize).copied().unwrap_or(self.start + u64::from(row))
    }

    /// Gives each row its own number, unless there are none.
    pub fn numbered(self, numbers: &'a [u64]) -> Self {
        Self { numbers, ..self }
    }
}

/// Hands joined rows to a sink, in chunks that are small enough to gather.
pub struct Delivery<'a> {
    pub streamed: Side,
    /// Of the whole join.
    pub memory: u64,
    pub sink: &'a mut dyn FnMut(&Pairs<'_>) -> Result<()>,
}

impl Delivery<'_> {
    /// `parts` and `rows` are the streamed side's and then the held side's. A side is absent where its row is its part's row
    /// count, and throughout if it has no rows.
    pub fn send(&mut self, parts: [Placed<'_>; 2], rows: [&[u32]; 2]) -> Result<()> {
        let bytes = (self.memory / 16).clamp(1 << 20, CHUNK_BYTES) as usize;
        let step = (bytes / (1 + parts[0].widest_row + parts[1].widest_row)).clamp(1, CHUNK_ROWS);
        let count = rows[0].len().max(rows[1].len());
        for chunk in (0..count).step_by(step).map(|start| start..count.min(start + step)) {
            let mut picks = [0, 1].map(|side| {
                let rows = match rows[side].get(chunk.clone()) {
                    Some(rows) => picked(rows, parts[side].part.rows() as u32),
                    None => UInt32Array::new_null(chunk.len()),
                };
                Picks { from: parts[side], rows }
            });
            picks.rotate_left(self.streamed as usize);
            (self.sink)(&Pairs(picks))?;
        }
        Ok(())
    }

    /// Sends the rows that a streamed part with these keys gives with the table of a held one.
    pub fn join(
        &mut self,
        parts: [Placed<'_>; 2],
        keys: &[Column<'_>],
        table: &mut KeyTable<'_>,
    ) -> Result<()> {
        let mut failure = None;
        let outcome = table.stream(keys, |batch| {
            failure = self.send(parts, [batch.left, batch.right]).err();
            failure.as_ref().map_or(Ok(()), |_| Err(io::ErrorKind::Other.into()))
        });
        failure.map_or(Ok(()), Err).and(outcome.map_err(Into::into))
    }
}

fn picked(rows: &[u32], absent: u32) -> UInt32Array {
    let nulls = rows
        .contains(&absent)
        .then(|| BooleanBuffer::collect_bool(rows.len(), |at| rows[at] != absent).into());
    UInt32Array::new(rows.iter().map(|&row| if row == absent { 0 } else { row }).collect(), nulls)
}

impl Pairs<'_> {
    pub fn rows(&self) -> usize {
        self.0[0].rows.len()
    }

    pub fn numbers(&self, side: Side) -> ArrayRef {
        let Picks { from, rows } = &self.0[side as usize];
        Arc::new(rows.unary::<_, Int64Type>(|row| from.number(row) as i64))
    }

    /// The rows of one side, with null where it is absent.
    pub fn picks(&self, side: Side) -> &UInt32Array {
        &self.0[side as usize].rows
    }

    /// Whether any row has both sides.
    pub fn has_match(&self) -> bool {
        (0..self.rows()).any(|row| self.0.iter().all(|picks| picks.rows.is_valid(row)))
    }

    pub fn take(&self, source: &Source) -> Result<ArrayRef> {
        let Picks { from: Placed { part, .. }, rows } = &self.0[source.side as usize];
        part.take(source.position, rows)
    }
}
