//! Rows as CSV.

use arrow_array::cast::AsArray;
use arrow_array::{Array, GenericStringArray, OffsetSizeTrait, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, Schema};
use memchr::memchr3;

use super::{Lines, formula, json};
use crate::nested;
use crate::text::{Printer, printer};

/// Text up to this length is copied as a whole block, which needs no call, and then cut.
const BLOCK_BYTES: usize = 32;

struct Column<'a> {
    cells: Cells<'a>,
    nulls: Option<NullBuffer>,
}

enum Cells<'a> {
    /// Numbers, times and the like, which are written as they print.
    Bare(Printer<'a>),
    /// Text without a byte that ends a cell, so that only the start of each cell needs a look.
    Calm(Calm<'a, i32>),
    LargeCalm(Calm<'a, i64>),
    Any(Printer<'a>),
}

struct Calm<'a, O> {
    offsets: &'a [O],
    bytes: &'a [u8],
}

pub fn header(schema: &Schema, escape_formulas: bool) -> Lines {
    let mut header = Lines::default();
    for field in schema.fields() {
        push_cell(&mut header, escape_formulas, |text| text.extend(field.name().as_bytes()));
        header.text.push(b',');
    }
    end_line(&mut header.text);
    header
}

pub fn format(batch: &RecordBatch, escape_formulas: bool, lines: &mut Lines) -> Option<()> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = columns
        .map(|(field, array)| Some(Column { cells: Cells::of(field, array)?, nulls: array.logical_nulls() }));
    let columns: Vec<_> = columns.collect::<Option<_>>()?;
    for row in 0..batch.num_rows() {
        for Column { cells, nulls } in &columns {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                match cells {
                    Cells::Bare(print) => print(row, &mut lines.text),
                    Cells::Calm(text) => text.push(row, escape_formulas, lines),
                    Cells::LargeCalm(text) => text.push(row, escape_formulas, lines),
                    Cells::Any(print) => push_cell(lines, escape_formulas, |text| print(row, text)),
                }
            }
            lines.text.push(b',');
        }
        end_line(&mut lines.text);
    }
    Some(())
}

impl<'a> Cells<'a> {
    fn of(field: &Field, array: &'a dyn Array) -> Option<Self> {
        let calm = match array.data_type() {
            DataType::Utf8 => Calm::of(array.as_string()).map(Self::Calm),
            DataType::LargeUtf8 => Calm::of(array.as_string()).map(Self::LargeCalm),
            _ => None,
        };
        let values = nested::value_type(array.data_type());
        calm.or_else(|| match printer(field, array) {
            Some(print) if values.is_primitive() || *values == DataType::Boolean => Some(Self::Bare(print)),
            Some(print) => Some(Self::Any(print)),
            None => json::value(field, array).map(Self::Any),
        })
    }
}

impl<'a, O: OffsetSizeTrait> Calm<'a, O> {
    fn of(array: &'a GenericStringArray<O>) -> Option<Self> {
        let (offsets, bytes) = (array.value_offsets(), array.value_data());
        let used = &bytes[offsets[0].as_usize()..offsets[array.len()].as_usize()];
        let stirs = memchr3(b',', b'"', b';', used).or_else(|| memchr3(b'\t', b'\r', b'\n', used)).is_some();
        (!stirs).then_some(Self { offsets, bytes })
    }

    #[inline]
    fn push(&self, row: usize, escape_formulas: bool, lines: &mut Lines) {
        let (start, end) = (self.offsets[row].as_usize(), self.offsets[row + 1].as_usize());
        let cell = &self.bytes[start..end];
        if !formula::starts_plainly(cell) {
            return push_cell(lines, escape_formulas, |text| text.extend(cell));
        }
        match self.bytes[start..].first_chunk::<BLOCK_BYTES>() {
            Some(block) if cell.len() <= BLOCK_BYTES => {
                let length = lines.text.len() + cell.len();
                lines.text.extend_from_slice(block);
                lines.text.truncate(length);
            }
            _ => lines.text.extend_from_slice(cell),
        }
    }
}

fn needs_quotes(byte: u8) -> bool {
    (byte == b',') | (byte == b'"') | (byte == b'\r') | (byte == b'\n')
}

/// Appends a value, in quotes if it needs them. Empty text does, to differ from null.
fn push_cell(lines: &mut Lines, escape_formulas: bool, print: impl FnOnce(&mut Vec<u8>)) {
    let text = &mut lines.text;
    let start = text.len();
    print(text);
    if escape_formulas {
        lines.escaped += u64::from(formula::escape(text, start));
    }
    let cell = &text[start..];
    if cell.trim_ascii().is_empty() || cell.iter().copied().any(needs_quotes) {
        if cell.contains(&b'"') {
            for byte in text.split_off(start) {
                text.extend((byte == b'"').then_some(byte));
                text.push(byte);
            }
        }
        text.insert(start, b'"');
        text.push(b'"');
    }
}

/// Replaces the comma after the last cell.
fn end_line(text: &mut Vec<u8>) {
    text.pop();
    text.push(b'\n');
}
