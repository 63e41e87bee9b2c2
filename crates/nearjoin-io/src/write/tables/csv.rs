//! Rows as CSV.

use std::ops::Range;

use arrow_array::{RecordBatch, new_empty_array};
use arrow_schema::{DataType, Schema};

use super::lines::Formatter;
use crate::text::printer;

pub fn can_hold(data_type: &DataType) -> bool {
    !data_type.is_nested() && printer(&new_empty_array(data_type)).is_some()
}

pub fn header(schema: &Schema, escape_formulas: bool) -> Vec<u8> {
    let mut header = Vec::new();
    for field in schema.fields() {
        push_cell(&mut header, escape_formulas, |text| text.extend(field.name().as_bytes()));
        header.push(b',');
    }
    end_line(&mut header);
    header
}

pub fn formatter(batch: &RecordBatch, escape_formulas: bool) -> Option<Formatter<'_>> {
    let columns = batch.columns().iter().map(|array| Some((printer(array)?, array.logical_nulls())));
    let columns: Vec<_> = columns.collect::<Option<_>>()?;
    Some(Box::new(move |rows: Range<usize>| {
        let mut text = Vec::new();
        for row in rows {
            for (print, nulls) in &columns {
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    push_cell(&mut text, escape_formulas, |text| print(row, text));
                }
                text.push(b',');
            }
            end_line(&mut text);
        }
        text
    }))
}

/// Appends a value, in quotes if it needs them. Empty text does, to differ from null.
fn push_cell(text: &mut Vec<u8>, escape_formulas: bool, print: impl FnOnce(&mut Vec<u8>)) {
    let start = text.len();
    print(text);
    if escape_formulas && is_formula(&text[start..]) {
        text.insert(start, b'\'');
    }
    let cell = &text[start..];
    if cell.trim_ascii().is_empty() || cell.iter().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n')) {
        let cell = text.split_off(start);
        text.push(b'"');
        for byte in cell {
            text.extend((byte == b'"').then_some(byte));
            text.push(byte);
        }
        text.push(b'"');
    }
}

/// Whether a spreadsheet might evaluate a cell. A number with a sign is harmless, and should stay a number.
fn is_formula(cell: &[u8]) -> bool {
    match cell.trim_ascii() {
        [b'=' | b'@', ..] => true,
        [b'+' | b'-', rest @ ..] => {
            !(matches!(rest, [b'0'..=b'9' | b'.', ..]) && fast_float2::parse::<f64, _>(rest).is_ok())
        }
        _ => false,
    }
}

/// Replaces the comma after the last cell.
fn end_line(text: &mut Vec<u8>) {
    text.pop();
    text.push(b'\n');
}
