//! Rows as the one sheet of a workbook. The library keeps them in a temporary file until the end.

use std::io;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use super::{Encode, json};
use crate::error::{Fault, excerpt};
use crate::read::guard;
use crate::{Output, nested};

/// A sheet's limits. Its first row is the header.
const MOST_ROWS: usize = (1 << 20) - 1;
const MOST_COLUMNS: usize = 1 << 14;
/// Spreadsheets round a number to so many digits when it is edited or shown.
const EXACT_DIGITS: usize = 15;

pub struct Encoder {
    output: Output,
    workbook: Workbook,
    rows: usize,
}

/// What a value becomes, if a cell of that kind holds it exactly. Otherwise it is text.
enum Cell {
    Float,
    Digits,
    Flag,
    Time(Box<Format>),
    Text,
}

impl Cell {
    fn of(data_type: &DataType) -> Self {
        let time = |pattern| Self::Time(Format::new().set_num_format(pattern).into());
        match nested::value_type(data_type) {
            DataType::Boolean => Self::Flag,
            DataType::Date32 | DataType::Date64 => time("yyyy-mm-dd"),
            DataType::Timestamp(_, None) => time("yyyy-mm-dd hh:mm:ss"),
            own if own.is_floating() => Self::Float,
            own if own.is_numeric() => Self::Digits,
            _ => Self::Text,
        }
    }

    /// `text` is the value as CSV has it.
    fn write(&self, sheet: &mut Worksheet, row: u32, column: u16, text: &str) -> Result<(), XlsxError> {
        let number = || text.parse().ok().filter(|number: &f64| number.is_finite());
        let is_short = || text.bytes().filter(u8::is_ascii_digit).count() <= EXACT_DIGITS;
        // A sheet has no time that is finer than a millisecond, and miscounts the days before March 1900.
        let time =
            || (text.len() <= 23 && text >= "1900-03").then(|| ExcelDateTime::parse_from_str(text).ok())?;
        match self {
            Self::Flag => return sheet.write_boolean(row, column, text == "true").map(drop),
            Self::Float | Self::Digits if matches!(self, Self::Float) || is_short() => {
                number().map(|number| sheet.write_number(row, column, number).map(drop))
            }
            Self::Time(format) => {
                time().map(|time| sheet.write_datetime_with_format(row, column, time, format).map(drop))
            }
            _ => None,
        }
        .unwrap_or_else(|| sheet.write_string(row, column, text).map(drop))
    }
}

impl Encoder {
    pub fn new(output: Output, schema: &Schema) -> io::Result<Self> {
        if schema.fields().len() > MOST_COLUMNS {
            return Err(refuse("a sheet holds at most 16,384 columns"));
        }
        let mut workbook = Workbook::new();
        guarded(|| {
            let sheet = workbook.add_worksheet_with_constant_memory().map_err(refuse)?;
            for (field, column) in schema.fields().iter().zip(0..) {
                sheet.write_string(0, column, field.name()).map_err(refuse)?;
                if matches!(Cell::of(field.data_type()), Cell::Time(_)) {
                    sheet.set_column_width(column, 19).map_err(refuse)?;
                }
            }
            sheet.set_freeze_panes(1, 0).map(drop).map_err(refuse)
        })?;
        Ok(Self { output, workbook, rows: 0 })
    }
}

impl Encode for Encoder {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let first = self.rows;
        self.rows += batch.num_rows();
        if self.rows > MOST_ROWS {
            return Err(refuse("the result has more than the 1,048,575 rows that a sheet holds"));
        }
        let mut columns = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let print = json::cell(field, array)?;
            let cell =
                if field.extension_type_name().is_some() { Cell::Text } else { Cell::of(field.data_type()) };
            columns.push((field.name(), cell, print, array.logical_nulls()));
        }
        let (sheet, mut text) = (&mut self.workbook.worksheets_mut()[0], Vec::new());
        guarded(|| {
            for row in 0..batch.num_rows() {
                for ((name, cell, print, nulls), column) in columns.iter().zip(0..) {
                    if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                        text.clear();
                        print(row, &mut text);
                        cell.write(sheet, (first + row + 1) as u32, column, &String::from_utf8_lossy(&text))
                            .map_err(|error| {
                                refuse(format_args!(
                                    "row {}, column {}: {}",
                                    first + row,
                                    excerpt(name),
                                    error.to_string().trim_end_matches('.')
                                ))
                            })?;
                    }
                }
            }
            Ok(())
        })
    }

    fn finish(mut self: Box<Self>) -> io::Result<Output> {
        guarded(|| {
            self.workbook.save_to_writer(&mut self.output).map_err(|error| match error {
                XlsxError::IoError(error) => error,
                other => refuse(other),
            })
        })?;
        Ok(self.output)
    }
}

fn refuse(problem: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{problem}; write a .csv or .parquet file"))
}

/// The library panics if it cannot write its temporary file.
fn guarded(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    guard::catch(|| Ok::<_, Fault>(work())).unwrap_or_else(|_| {
        Err(io::Error::other(format!(
            "the sheet cannot be kept in {}; make room there, or set TMPDIR",
            tempfile::env::temp_dir().display()
        )))
    })
}
