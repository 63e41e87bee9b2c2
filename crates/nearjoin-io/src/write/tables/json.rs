//! Rows as JSON Lines: an object on each line.

use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, GenericListArray, OffsetSizeTrait, RecordBatch, new_empty_array};
use arrow_schema::{DataType, Fields};

use super::lines::Formatter;
use crate::text::{Printer, printer};

pub fn can_hold(data_type: &DataType) -> bool {
    value(&new_empty_array(data_type)).is_some()
}

pub fn formatter(batch: &RecordBatch) -> Option<Formatter<'_>> {
    let print = object(batch.schema_ref().fields(), batch.columns())?;
    Some(Box::new(move |rows: Range<usize>| {
        let mut text = Vec::new();
        for row in rows {
            print(row, &mut text);
            text.push(b'\n');
        }
        text
    }))
}

/// Prints any row, even a null one.
fn value(array: &dyn Array) -> Option<Printer<'_>> {
    let print = match array.data_type() {
        DataType::Struct(fields) => object(fields, array.as_struct().columns())?,
        DataType::List(_) => ragged(array.as_list::<i32>())?,
        DataType::LargeList(_) => ragged(array.as_list::<i64>())?,
        &DataType::FixedSizeList(_, size) => {
            list(array.as_fixed_size_list().values(), move |row| row * size as usize)?
        }
        _ => scalar(array)?,
    };
    let Some(nulls) = array.logical_nulls() else { return Some(print) };
    Some(Box::new(move |row, text| if nulls.is_null(row) { text.extend(b"null") } else { print(row, text) }))
}

fn scalar(array: &dyn Array) -> Option<Printer<'_>> {
    let (print, data_type) = (printer(array)?, array.data_type());
    let is_float = data_type.is_floating();
    if !is_float && (data_type.is_numeric() || *data_type == DataType::Boolean) {
        return Some(print);
    }
    Some(Box::new(move |row, text| {
        let start = text.len();
        print(row, text);
        // JSON has no number for NaN or infinity.
        if !(is_float && text.last().is_some_and(u8::is_ascii_digit)) {
            quote(text, start);
        }
    }))
}

fn object<'a>(fields: &Fields, columns: &'a [ArrayRef]) -> Option<Printer<'a>> {
    let mut members = Vec::new();
    for (field, array) in fields.iter().zip(columns) {
        let mut key = if members.is_empty() { Vec::new() } else { vec![b','] };
        let start = key.len();
        key.extend(field.name().as_bytes());
        quote(&mut key, start);
        key.push(b':');
        members.push((key, value(array)?));
    }
    Some(Box::new(move |row, text| {
        text.push(b'{');
        for (key, print) in &members {
            text.extend(key);
            print(row, text);
        }
        text.push(b'}');
    }))
}

fn ragged<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> Option<Printer<'_>> {
    let offsets = lists.value_offsets();
    list(lists.values(), |row| offsets[row].as_usize())
}

/// `start` gives the first item of a row.
fn list<'a>(items: &'a ArrayRef, start: impl Fn(usize) -> usize + Sync + 'a) -> Option<Printer<'a>> {
    let print = value(items)?;
    Some(Box::new(move |row, text| {
        text.push(b'[');
        for item in start(row)..start(row + 1) {
            text.extend((item > start(row)).then_some(b','));
            print(item, text);
        }
        text.push(b']');
    }))
}

/// Makes a string of the text from `start` on.
fn quote(text: &mut Vec<u8>, start: usize) {
    if text[start..].iter().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        for byte in text.split_off(start) {
            match byte {
                b'"' | b'\\' => text.extend([b'\\', byte]),
                b'\n' => text.extend(b"\\n"),
                ..b' ' => drop(write!(text, "\\u{byte:04x}")),
                _ => text.push(byte),
            }
        }
    }
    text.insert(start, b'"');
    text.push(b'"');
}
