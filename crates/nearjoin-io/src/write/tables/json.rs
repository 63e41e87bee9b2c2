//! Rows as JSON Lines: an object on each line.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, MapArray, OffsetSizeTrait, RecordBatch, UnionArray, new_empty_array};
use arrow_schema::{DataType, Field, Fields, UnionFields};
use serde::de::IgnoredAny;

use super::Lines;
use crate::logical::{self, JSON};
use crate::text::{Printer, Shared, printer};

pub fn can_hold(field: &Field) -> bool {
    value(field, &new_empty_array(field.data_type())).is_some()
}

pub fn format(batch: &RecordBatch, lines: &mut Lines) -> Option<()> {
    let print = object(batch.schema_ref().fields(), batch.columns())?;
    for row in 0..batch.num_rows() {
        print(row, &mut lines.text);
        lines.text.push(b'\n');
    }
    Some(())
}

/// Prints a row that is not null as the one cell of a sheet or a record: as itself, or else as JSON.
#[cfg(any(feature = "fits", feature = "xlsx-output"))]
pub fn cell<'a>(field: &Field, array: &'a dyn Array) -> std::io::Result<Printer<'a>> {
    printer(field, array).or_else(|| value(field, array)).ok_or(std::io::ErrorKind::InvalidInput.into())
}

/// Prints any row, even a null one.
pub fn value<'a>(field: &Field, array: &'a dyn Array) -> Option<Printer<'a>> {
    let print = match Shared::of(array) {
        Some(shared) => shared.print(|values| present(field, values))?,
        None => present(field, array)?,
    };
    let Some(nulls) = array.logical_nulls() else { return Some(print) };
    Some(Box::new(move |row, text| if nulls.is_null(row) { text.extend(b"null") } else { print(row, text) }))
}

/// Prints a row that is not null.
fn present<'a>(field: &Field, array: &'a dyn Array) -> Option<Printer<'a>> {
    if let Some(print) = printer(field, array) {
        return Some(scalar(field, array.data_type(), print));
    }
    match array.data_type() {
        DataType::Struct(_) if logical::is_variant(field) => None,
        DataType::Struct(fields) => object(fields, array.as_struct().columns()),
        DataType::List(item) => {
            let lists = array.as_list::<i32>();
            Some(list(value(item, lists.values())?, between(lists.value_offsets())))
        }
        DataType::LargeList(item) => {
            let lists = array.as_list::<i64>();
            Some(list(value(item, lists.values())?, between(lists.value_offsets())))
        }
        DataType::ListView(item) => {
            let lists = array.as_list_view::<i32>();
            Some(list(value(item, lists.values())?, spans(lists.value_offsets(), lists.value_sizes())))
        }
        DataType::LargeListView(item) => {
            let lists = array.as_list_view::<i64>();
            Some(list(value(item, lists.values())?, spans(lists.value_offsets(), lists.value_sizes())))
        }
        DataType::FixedSizeList(item, size) => {
            let size = *size as usize;
            Some(list(value(item, array.as_fixed_size_list().values())?, move |row| {
                row * size..(row + 1) * size
            }))
        }
        DataType::Map(..) => map(array.as_map()),
        DataType::Union(members, _) => union(members, array.as_union()),
        _ => None,
    }
}

fn scalar<'a>(field: &Field, data_type: &DataType, print: Printer<'a>) -> Printer<'a> {
    let is_bare: fn(&mut [u8]) -> bool = match field.extension_type_name() {
        Some(JSON) => fit_on_line,
        Some(logical::BOOL8) => return print,
        // JSON has no number for NaN or infinity.
        None if data_type.is_floating() => |text| text.last().is_some_and(u8::is_ascii_digit),
        None if data_type.is_numeric() || *data_type == DataType::Boolean => return print,
        _ => |_| false,
    };
    Box::new(move |row, text| {
        let start = text.len();
        print(row, text);
        if !is_bare(&mut text[start..]) {
            quote(text, start);
        }
    })
}

/// Whether the text is JSON. If so, its line ends, which can only be white space, become spaces.
fn fit_on_line(text: &mut [u8]) -> bool {
    let is_json = serde_json::from_slice::<IgnoredAny>(text).is_ok();
    if is_json {
        text.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    }
    is_json
}

fn object<'a>(fields: &Fields, columns: &'a [ArrayRef]) -> Option<Printer<'a>> {
    let mut members = Vec::new();
    for (field, array) in fields.iter().zip(columns) {
        let mut key = if members.is_empty() { Vec::new() } else { vec![b','] };
        let start = key.len();
        key.extend(field.name().as_bytes());
        quote(&mut key, start);
        key.push(b':');
        members.push((key, value(field, array)?));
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

/// An object if the keys are text, and else a list of entries.
fn map(maps: &MapArray) -> Option<Printer<'_>> {
    let (fields, entries) = (maps.entries().fields(), between(maps.value_offsets()));
    if !maps.key_type().is_string() {
        return Some(list(object(fields, maps.entries().columns())?, entries));
    }
    let (print_key, print_value) = (printer(&fields[0], maps.keys())?, value(&fields[1], maps.values())?);
    let member: Printer = Box::new(move |entry, text| {
        let start = text.len();
        print_key(entry, text);
        quote(text, start);
        text.push(b':');
        print_value(entry, text);
    });
    Some(sequence(*b"{}", member, entries))
}

fn union<'a>(members: &UnionFields, array: &'a UnionArray) -> Option<Printer<'a>> {
    let members = members.iter().map(|(id, field)| Some((id, value(field, array.child(id))?)));
    let members: BTreeMap<_, _> = members.collect::<Option<_>>()?;
    Some(Box::new(move |row, text| members[&array.type_id(row)](array.value_offset(row), text)))
}

fn between<O: OffsetSizeTrait>(offsets: &[O]) -> impl Fn(usize) -> Range<usize> {
    |row| offsets[row].as_usize()..offsets[row + 1].as_usize()
}

fn spans<O: OffsetSizeTrait>(offsets: &[O], sizes: &[O]) -> impl Fn(usize) -> Range<usize> {
    |row| offsets[row].as_usize()..(offsets[row] + sizes[row]).as_usize()
}

fn list<'a>(print: Printer<'a>, items: impl Fn(usize) -> Range<usize> + Sync + 'a) -> Printer<'a> {
    sequence(*b"[]", print, items)
}

/// `items` gives those of a row.
fn sequence<'a>(
    [open, close]: [u8; 2],
    print: Printer<'a>,
    items: impl Fn(usize) -> Range<usize> + Sync + 'a,
) -> Printer<'a> {
    Box::new(move |row, text| {
        text.push(open);
        for (place, item) in items(row).enumerate() {
            text.extend((place > 0).then_some(b','));
            print(item, text);
        }
        text.push(close);
    })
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
