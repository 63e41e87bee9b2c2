//! One column of a FITS table that is being written: its form, which all its values decide, and its bytes.

use std::io;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, downcast_integer_array};
use arrow_schema::{DataType, Field};
use fitsio_pure::value::Value;

use super::super::json;
use crate::error::excerpt;
use crate::read::{item_type, lists};
use crate::{SYSTEM, UNIT, nested, plain};

/// What a card's text may have, with each apostrophe twice.
const LONGEST_NAME: usize = 68;
/// The offset by which FITS stores unsigned integers of 64 bits.
const HALF: i128 = 1 << 63;
/// The letter and the bytes of each form of integer.
const INTEGERS: [(char, usize); 3] = [('I', 2), ('J', 4), ('K', 8)];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Logical,
    /// At least so many bytes.
    Integer(usize),
    Single,
    Double,
    Text,
}

pub struct Column {
    pub field: Field,
    kind: Kind,
    is_list: bool,
    /// The items of a list, or the bytes of the longest text.
    repeat: Option<usize>,
    /// The least and the greatest integer.
    range: [i128; 2],
    has_nulls: bool,
}

impl Column {
    pub fn new(field: &Field) -> io::Result<Self> {
        let data_type = nested::value_type(field.data_type());
        let kind = match item_type(data_type).unwrap_or(data_type) {
            _ if field.extension_type_name().is_some() && item_type(data_type).is_none() => Kind::Text,
            DataType::Boolean => Kind::Logical,
            DataType::Float16 | DataType::Float32 => Kind::Single,
            DataType::Float64 => Kind::Double,
            own if own.is_integer() => Kind::Integer(own.primitive_width().unwrap_or_default()),
            _ => Kind::Text,
        };
        let is_list = kind != Kind::Text && item_type(data_type).is_some();
        let own = Self { field: field.clone(), kind, is_list, repeat: None, range: [0; 2], has_nulls: false };
        if is_plain(field.name()) {
            Ok(own)
        } else {
            Err(own.refuse("a name in FITS is at most 68 characters of ASCII"))
        }
    }

    fn refuse(&self, problem: &str) -> io::Error {
        io::Error::other(format!("column {}: {problem}; write a .parquet file", excerpt(self.field.name())))
    }

    /// Hands `visit` the text of each row, which is empty for a null.
    fn texts(&self, array: &dyn Array, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let print = json::cell(&self.field, array)?;
        let (nulls, mut text) = (array.logical_nulls(), Vec::new());
        for row in 0..array.len() {
            text.clear();
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                print(row, &mut text);
            }
            visit(&text);
        }
        Ok(())
    }

    /// The numbers or flags, and those of each row among them. A null list has none.
    fn items(array: &ArrayRef) -> io::Result<(ArrayRef, Vec<std::ops::Range<usize>>)> {
        let array = plain(array.clone()).map_err(io::Error::other)?;
        Ok(lists(&array)
            .unwrap_or_else(|| (array.clone(), (0..array.len()).map(|row| row..row + 1).collect())))
    }

    /// Notes what the values from row `first` on need.
    pub fn survey(&mut self, array: &ArrayRef, first: usize) -> io::Result<()> {
        if self.kind == Kind::Text {
            let mut longest = self.repeat.unwrap_or(1);
            self.texts(array, |text| longest = longest.max(text.len()))?;
            self.repeat = Some(longest);
            return Ok(());
        }
        let (items, ranges) = Self::items(array)?;
        for (row, length) in ranges.iter().map(ExactSizeIterator::len).enumerate() {
            self.has_nulls |= length == 0;
            if length > 0 && length != *self.repeat.get_or_insert(length) {
                return Err(self
                    .refuse(&format!("the list in row {} is not as long as those before it", first + row)));
            }
        }
        self.has_nulls |= items.null_count() > 0;
        self.range = integers(&items)
            .into_iter()
            .flatten()
            .fold(self.range, |[least, most], own| [least.min(own), most.max(own)]);
        Ok(())
    }

    fn offset(&self) -> i128 {
        if self.range[1] >= HALF { HALF } else { 0 }
    }

    /// The letter and the bytes of one item. Integers get room for a null below them all.
    fn form(&self) -> (char, usize) {
        let [least, most] = [self.range[0] - i128::from(self.has_nulls), self.range[1]];
        let fits = |bytes: usize| -(1 << (8 * bytes - 1)) <= least && most < 1 << (8 * bytes - 1);
        match self.kind {
            Kind::Logical => ('L', 1),
            Kind::Integer(own) => {
                INTEGERS.into_iter().find(|&(_, bytes)| bytes >= own && fits(bytes)).unwrap_or(INTEGERS[2])
            }
            Kind::Single => ('E', 4),
            Kind::Double => ('D', 8),
            Kind::Text => ('A', 1),
        }
    }

    fn null(&self) -> i64 {
        i64::MIN >> (64 - 8 * self.form().1)
    }

    /// Those of a cell.
    pub fn bytes(&self) -> usize {
        self.form().1 * self.repeat.unwrap_or(1)
    }

    /// The starts of their keywords, and their values.
    pub fn cards(&self) -> io::Result<Vec<(&'static str, Value)>> {
        let count = if self.is_list || self.kind == Kind::Text {
            self.repeat.unwrap_or(1).to_string()
        } else {
            String::new()
        };
        let mut cards = vec![
            ("TTYPE", Value::String(self.field.name().clone())),
            ("TFORM", Value::String(format!("{count}{}", self.form().0))),
        ];
        for (keyword, key) in [("TUNIT", UNIT), ("TSYS", SYSTEM)] {
            let text = self.field.metadata().get(key).filter(|text| is_plain(text));
            cards.extend(text.map(|text| (keyword, Value::String(text.clone()))));
        }
        if matches!(self.kind, Kind::Integer(_)) && self.has_nulls {
            if self.offset() > 0 || self.range[0] == -HALF {
                return Err(self.refuse("its integers leave no value that FITS could use for a null"));
            }
            cards.push(("TNULL", Value::Integer(self.null())));
        }
        cards.extend((self.offset() > 0).then_some(("TZERO", Value::Float(HALF as f64))));
        Ok(cards)
    }

    /// Fills a cell of zeros for each row.
    pub fn encode<'c>(
        &self,
        array: &ArrayRef,
        mut cells: impl Iterator<Item = &'c mut [u8]>,
    ) -> io::Result<()> {
        if self.kind == Kind::Text {
            return self.texts(array, |text| {
                cells.next().into_iter().for_each(|cell| cell[..text.len()].copy_from_slice(text))
            });
        }
        let ((items, ranges), bytes) = (Self::items(array)?, self.form().1);
        let single = |value: f32| u64::from(value.to_bits());
        let (words, null): (Vec<Option<u64>>, u64) = match items.data_type() {
            DataType::Boolean => (
                items.as_boolean().iter().map(|own| Some(if own? { b'T' } else { b'F' }.into())).collect(),
                0,
            ),
            DataType::Float16 => (
                items.as_primitive::<Float16Type>().iter().map(|own| Some(single(own?.into()))).collect(),
                single(f32::NAN),
            ),
            DataType::Float32 => (
                items.as_primitive::<Float32Type>().iter().map(|own| own.map(single)).collect(),
                single(f32::NAN),
            ),
            DataType::Float64 => (
                items.as_primitive::<Float64Type>().iter().map(|own| own.map(f64::to_bits)).collect(),
                f64::NAN.to_bits(),
            ),
            _ => (
                integers(&items).into_iter().map(|own| Some((own? - self.offset()) as u64)).collect(),
                self.null() as u64,
            ),
        };
        for (cell, range) in cells.zip(ranges) {
            let words = words[range].iter().copied().chain(std::iter::repeat(None));
            for (item, word) in cell.chunks_exact_mut(bytes).zip(words) {
                item.copy_from_slice(&word.unwrap_or(null).to_be_bytes()[8 - bytes..]);
            }
        }
        Ok(())
    }
}

/// Whether a card can hold it.
fn is_plain(text: &str) -> bool {
    text.len() + text.matches('\'').count() <= LONGEST_NAME
        && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// None of an array of any other type.
fn integers(array: &dyn Array) -> Vec<Option<i128>> {
    downcast_integer_array!(
        array => array.iter().map(|value| value.map(i128::from)).collect(),
        _ => Vec::new()
    )
}
