//! Turns one chunk of records into columns of untouched text and a matrix of coordinates.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, LargeStringArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};

use super::dialect::{Shape, Spacing};
use super::ecsv::Missing;
use super::records::{BLANKS, Cell, Records, has_line_end};
use super::sample::is_several_rows;
use crate::error::{Fault, counted};
use crate::lines::Lines;
use crate::read::cell::{self, Look};
use crate::read::encoding::utf8;
use crate::read::options::Context;
use crate::read::reader::{Decoded, damaged};

/// A row has at least one in so many of the table's fields, which bounds the memory that a byte of text can take.
const SHORTEST_ROW_SHARE: usize = 32;

pub struct Parser {
    pub context: Context,
    pub shape: Shape,
    /// How ECSV marks missing values.
    pub missing: Option<Missing>,
    pub texts: Vec<usize>,
    pub coordinates: Vec<usize>,
    pub has_decimal_comma: bool,
}

pub struct Parsed {
    pub rows: Decoded,
    pub oddities: Oddities,
    /// In a file of one column, the first of the blank lines that end the chunk.
    pub blanks_from: Option<u64>,
    pub first_line: u64,
}

/// The first line of each kind that the user is told of.
#[derive(Default)]
pub struct Oddities {
    /// It holds only delimiters.
    pub empty_row: Option<u64>,
    /// It leaves off its last cells.
    pub short_row: Option<u64>,
}

impl Parser {
    /// `span` has the lines that end in the chunk.
    pub fn parse(&self, chunk: &[u8], span: Range<u64>) -> Result<Parsed, Fault> {
        let (shape, named) = (&self.shape, self.shape.names.len());
        let mut records = Records::new(chunk, span.start, shape.syntax);
        let field_bytes = chunk.len() / shape.width;
        let likely_rows = 1 + field_bytes.min((span.end - span.start) as usize);
        let mut columns: Vec<_> = self.texts.iter().map(|_| Column::new(likely_rows, field_bytes)).collect();
        let mut values = Vec::with_capacity(likely_rows * self.coordinates.len());
        let (mut lines, mut rows) = (Lines::default(), 0);
        let (mut oddities, mut blanks_from) = (Oddities::default(), None);
        while let Some(line) = records.next()? {
            let count = records.cells.len();
            if records.cells.iter().all(Cell::is_blank)
                && !(self.context.options.keep_empty_rows && count > 1)
            {
                if shape.width == 1 {
                    blanks_from.get_or_insert(line);
                } else if count > 1 {
                    oddities.empty_row.get_or_insert(line);
                }
                continue;
            }
            if records.line > line + 1 && shape.may_have_stray_quotes {
                self.check_is_one_row(&records, line)?;
            }
            if count != named || named != shape.width {
                self.check_width(&records, line)?;
                oddities.short_row = oddities.short_row.or((count < named).then_some(line));
                records.cells.resize(named, Cell::EMPTY);
            }
            let cells = &mut records.cells[..];
            if shape.spacing != Spacing::None {
                unspace(cells, shape.spacing);
            }
            if let Some(missing) = &self.missing {
                missing.clear(cells);
            }
            // With one column, a blank line is how a missing value is written. Dropping it would renumber the rows.
            if let Some(from) = blanks_from.take() {
                let blanks = (line - from) as usize;
                columns.iter_mut().for_each(|column| (0..blanks).for_each(|_| column.push_null()));
                values.resize(values.len() + blanks * self.coordinates.len(), f64::NAN);
                lines.push(rows, from);
                rows += blanks;
            }
            lines.push(rows, line);
            rows += 1;
            for &at in &self.coordinates {
                values.push(self.number(cells[at], at, line)?);
            }
            for (column, &at) in columns.iter_mut().zip(&self.texts) {
                match cells[at] {
                    cell if cell.is_quoted() => column.push(&cell.text()),
                    Cell { raw, .. } if raw.is_empty() || self.context.is_null(raw) => column.push_null(),
                    Cell { raw, .. } => column.push(raw),
                }
            }
        }
        let columns = columns.into_iter().map(|column| column.finish(&lines)).collect::<Result<_, _>>()?;
        Ok(Parsed {
            rows: Decoded { columns, rows, lines, values },
            oddities,
            blanks_from,
            first_line: span.start,
        })
    }

    #[inline]
    fn number(&self, cell: Cell<'_>, column: usize, line: u64) -> Result<f64, Fault> {
        let text = cell.raw.trim_ascii();
        if self.context.is_null(text) {
            return Ok(f64::NAN);
        }
        let value = if self.has_decimal_comma { cell::parse_with_comma(text) } else { cell::parse(text) };
        value.map_err(|refusal| refusal.at(&format!("line {line}"), &self.shape.names[column], text))
    }

    fn check_is_one_row(&self, records: &Records<'_>, line: u64) -> Result<(), Fault> {
        if !is_several_rows(records.written(), self.shape.syntax.delimiter, self.shape.width) {
            return Ok(());
        }
        Err(Fault::Invalid(format!(
            "line {line}: a quote is not closed until line {}, and what it encloses looks like rows; put each \
             field that starts with a quote in quotes, and double those inside it",
            records.line - 1
        )))
    }

    /// A row may end with a spare delimiter if the first ones do, and may leave off cells at its end.
    fn check_width(&self, records: &Records<'_>, line: u64) -> Result<(), Fault> {
        let (shape, cells) = (&self.shape, &records.cells);
        let is_misplaced = |(cell, &is_numeric): (&Cell<'_>, &bool)| {
            let text = cell.raw.trim_ascii();
            is_numeric && cell::look(text) == Look::Text && !self.context.is_null(text)
        };
        let remedy = if cells.len() > shape.names.len() {
            if cells.len() == shape.width && cells[shape.width - 1].is_blank() {
                return Ok(());
            }
            "quote any field that holds the delimiter, give every column a name, or name the delimiter with \
             --delimiter or, below a title, the header's line with --header"
        } else if !has_line_end(records.written()) {
            "complete or remove the line or, if the file is truncated, copy it again"
        } else if !shape.has_header
            // Between runs of spaces, any cell may be the empty one.
            || shape.syntax.delimiter == BLANKS
            // A lone field is more likely a remark below the table.
            || (cells.len() == 1 && shape.names.len() > 2 && !shape.has_short_rows)
            || cells.len() * SHORTEST_ROW_SHARE < shape.width
            || cells.iter().zip(&shape.are_numeric).any(is_misplaced)
        {
            "complete or remove the line"
        } else {
            return Ok(());
        };
        let width = if cells.len() == shape.names.len() { shape.width } else { shape.names.len() };
        let (found, first) = (counted(cells.len(), "field"), shape.first_line);
        Err(Fault::Invalid(format!(
            "line {line} has {found}, but the table from line {first} has {width}; {remedy}"
        )))
    }
}

fn unspace(cells: &mut [Cell<'_>], spacing: Spacing) {
    for (at, cell) in cells.iter_mut().enumerate().filter(|(_, cell)| !cell.is_quoted()) {
        if spacing == Spacing::Around {
            cell.raw = cell.raw.trim_ascii();
        } else if at > 0 {
            cell.raw = cell.raw.trim_ascii_start();
        }
    }
}

/// A column of text whose bytes are checked to be UTF-8 all at once, at the end.
struct Column {
    bytes: Vec<u8>,
    offsets: Vec<i64>,
    nulls: NullBufferBuilder,
}

impl Column {
    fn new(rows: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { bytes: Vec::with_capacity(bytes), offsets, nulls: NullBufferBuilder::new(rows) }
    }

    #[inline]
    fn push(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.offsets.push(self.bytes.len() as i64);
        self.nulls.append_non_null();
    }

    #[inline]
    fn push_null(&mut self) {
        self.offsets.push(self.bytes.len() as i64);
        self.nulls.append_null();
    }

    fn finish(mut self, lines: &Lines) -> Result<ArrayRef, Fault> {
        // The column may be kept, and its share of the chunk was a guess.
        self.bytes.shrink_to_fit();
        self.offsets.shrink_to_fit();
        let (offsets, bytes) =
            (OffsetBuffer::new(self.offsets.into()), arrow_buffer::Buffer::from_vec(self.bytes));
        match LargeStringArray::try_new(offsets.clone(), bytes.clone(), self.nulls.finish()) {
            Ok(array) => Ok(Arc::new(array)),
            Err(error) => {
                for (row, ends) in offsets.windows(2).enumerate() {
                    utf8(&bytes[ends[0] as usize..ends[1] as usize], lines.find(row).unwrap_or_default())?;
                }
                Err(damaged("CSV", error))
            }
        }
    }
}
