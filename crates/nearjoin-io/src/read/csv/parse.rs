//! Turns one chunk of records into columns of untouched text and a matrix of coordinates.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::LargeStringBuilder;

use super::cell;
use super::records::{Cell, Records};
use crate::error::{Fault, counted};
use crate::read::encoding::utf8;
use crate::read::options::Context;
use crate::read::tables::Decoded;
use crate::table::Lines;

pub struct Parser {
    pub context: Context,
    pub delimiter: u8,
    pub width: usize,
    /// The line that tells `width`.
    pub first_line: u64,
    pub names: Vec<String>,
    pub texts: Vec<usize>,
    pub coordinates: Vec<usize>,
    pub has_decimal_comma: bool,
}

pub struct Parsed {
    pub rows: Decoded,
    /// The first line that held only delimiters.
    pub empty_row: Option<u64>,
    /// In a file of one column, the first of the blank lines that end the chunk.
    pub blanks_from: Option<u64>,
    pub first_line: u64,
}

impl Parser {
    pub fn parse(&self, chunk: &[u8], first_line: u64) -> Result<Parsed, Fault> {
        let mut records = Records::new(chunk, first_line, self.delimiter);
        let mut builders: Vec<_> =
            self.texts.iter().map(|_| LargeStringBuilder::with_capacity(0, 0)).collect();
        let (mut values, mut lines, mut rows) = (Vec::new(), Lines::default(), 0);
        let (mut empty_row, mut blanks_from) = (None, None);
        while let Some(line) = records.next()? {
            let cells = &records.cells;
            if cells.iter().all(Cell::is_blank) && !(self.context.options.keep_empty_rows && cells.len() > 1)
            {
                if self.width == 1 {
                    blanks_from.get_or_insert(line);
                } else if cells.len() > 1 {
                    empty_row.get_or_insert(line);
                }
                continue;
            }
            if cells.len() != self.width || !cells[self.names.len()..].iter().all(Cell::is_blank) {
                return Err(self.ragged(cells.len(), line));
            }
            // With one column, a blank line is how a missing value is written. Dropping it would renumber the rows.
            if let Some(from) = blanks_from.take() {
                let blanks = (line - from) as usize;
                builders.iter_mut().for_each(|builder| builder.append_nulls(blanks));
                values.resize(values.len() + blanks * self.coordinates.len(), f64::NAN);
                lines.push(rows, from);
                rows += blanks;
            }
            lines.push(rows, line);
            rows += 1;
            for &column in &self.coordinates {
                values.push(self.number(cells[column], column, line)?);
            }
            for (builder, &column) in builders.iter_mut().zip(&self.texts) {
                match cells[column] {
                    Cell { raw, is_quoted: false } if raw.is_empty() || self.context.is_null(raw) => {
                        builder.append_null()
                    }
                    cell => builder.append_value(utf8(&cell.text(), line)?),
                }
            }
        }
        let columns = builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect();
        Ok(Parsed { rows: Decoded { columns, rows, lines, values }, empty_row, blanks_from, first_line })
    }

    #[inline]
    fn number(&self, cell: Cell<'_>, column: usize, line: u64) -> Result<f64, Fault> {
        let text = cell.raw.trim_ascii();
        if self.context.is_null(text) {
            return Ok(f64::NAN);
        }
        let value = if self.has_decimal_comma { cell::parse_with_comma(text) } else { cell::parse(text) };
        value.map_err(|refusal| refusal.at(&format!("line {line}"), &self.names[column], text))
    }

    fn ragged(&self, found: usize, line: u64) -> Fault {
        let remedy = if found < self.names.len() {
            "complete or remove the line or, if the file is truncated, copy it again"
        } else {
            "quote any field that holds the delimiter, name the delimiter with --delimiter or, below a title, \
             the header's line with --header"
        };
        let (found, first, width) = (counted(found, "field"), self.first_line, self.names.len());
        Fault::Invalid(format!("line {line} has {found}, but line {first} has {width}; {remedy}"))
    }
}
