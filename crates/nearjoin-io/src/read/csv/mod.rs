//! Comma-separated text, read as `f64` here and as columns of text in [`table`].

mod cell;
mod records;
mod schema;
pub mod table;

use std::io::BufRead;

use super::spool::Spool;
use crate::error::{Fault, counted, excerpt};
use crate::table::{Lines, Scalar};
use crate::{Layout, Table};
use cell::Refusal;
use records::{Record, Records};
use schema::Schema;

pub fn read(values: Spool, input: impl BufRead, wanted: Option<&[String]>) -> Result<Table, Fault> {
    let mut records = Records::new(input);
    let Some(first) = records.next()? else {
        return Err(Fault::Invalid(
            "the file is empty; even a table with no rows needs a header line".into(),
        ));
    };
    let schema = Schema::new(first, wanted)?;
    let mut rows = Rows { schema, first_line: first.line, values, count: 0, lines: Lines::default() };
    if !rows.schema.has_header {
        rows.push(first)?;
    }
    while let Some(record) = records.next()? {
        rows.push_blanks(record)?;
        rows.push(record)?;
    }
    rows.into_table()
}

/// The rows read so far.
struct Rows {
    schema: Schema,
    first_line: u64,
    values: Spool,
    count: usize,
    lines: Lines,
}

impl Rows {
    fn push(&mut self, record: &Record) -> Result<(), Fault> {
        if record.width() != self.schema.width {
            return Err(ragged(record, self.schema.width, self.first_line, self.count == 0));
        }
        self.begin_row(record.line);
        for (&position, name) in self.schema.chosen.iter().zip(&self.schema.names) {
            let cell = record.field(position);
            let value = cell::parse(cell).map_err(|refusal| refused(refusal, record.line, name, cell))?;
            self.values.push(&value.to_ne_bytes())?;
        }
        Ok(())
    }

    /// With one column, a blank line is how a missing value is written. Dropping it would renumber the rows.
    fn push_blanks(&mut self, next: &Record) -> Result<(), Fault> {
        if self.schema.width == 1 {
            for line in next.line - next.blanks_before..next.line {
                self.begin_row(line);
                self.values.push(&f64::NAN.to_ne_bytes())?;
            }
        }
        Ok(())
    }

    fn begin_row(&mut self, line: u64) {
        self.lines.push(self.count, line);
        self.count += 1;
    }

    fn into_table(self) -> Result<Table, Fault> {
        Ok(Table {
            storage: self.values.finish()?,
            scalar: Scalar::F64,
            rows: self.count,
            columns: self.schema.chosen.len(),
            layout: Layout::RowMajor,
            names: Some(self.schema.names),
            lines: self.lines,
            notes: self.schema.notes,
        })
    }
}

/// The fault of a record that lacks the `width` of the first line.
fn ragged(record: &Record, width: usize, first_line: u64, is_first_row: bool) -> Fault {
    let remedy = if record.width() < width {
        "complete or remove the line or, if the file is truncated, copy it again"
    } else if is_first_row {
        "start the file with a header that names every column, with no title above it"
    } else {
        "quote any field that holds a comma, and use decimal points"
    };
    Fault::Invalid(format!(
        "line {} has {}, but line {first_line} has {width}; {remedy}",
        record.line,
        counted(record.width(), "field")
    ))
}

fn refused(refusal: Refusal, line: u64, column: &str, cell: &[u8]) -> Fault {
    let place = format!("line {line}, column {}: {}", excerpt(column), excerpt(cell));
    match refusal {
        Refusal::Text => {
            Fault::Columns(format!("{place} is not a number; correct it, or choose numeric columns"))
        }
        Refusal::InexactInteger => Fault::Invalid(format!(
            "{place} is an integer beyond 2^53 and has no exact f64 form; subtract a common offset, \
             or write it with a decimal point to accept the rounding"
        )),
        Refusal::Overflow => {
            Fault::Invalid(format!("{place} is too large for f64; divide the data by a common factor"))
        }
    }
}
