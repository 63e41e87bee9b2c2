//! One column of a VOTable: its type, and its cells from text or from bytes.

use std::io::Read;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, LargeStringBuilder};
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, BooleanArray, LargeListArray, PrimitiveArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};

use super::{Attributes, damaged};
use crate::error::{Fault, excerpt};
use crate::{SYSTEM, UNIT};

const LONGEST_CELL: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Boolean,
    Bit,
    Integer,
    Float,
    Text,
}

/// Each type's name, its kind, the bits of one value, and the values in one item.
const TYPES: [(&str, Kind, usize, usize); 12] = [
    ("boolean", Kind::Boolean, 8, 1),
    ("bit", Kind::Bit, 1, 1),
    ("unsignedByte", Kind::Integer, 8, 1),
    ("short", Kind::Integer, 16, 1),
    ("int", Kind::Integer, 32, 1),
    ("long", Kind::Integer, 64, 1),
    ("float", Kind::Float, 32, 1),
    ("double", Kind::Float, 64, 1),
    ("floatComplex", Kind::Float, 32, 2),
    ("doubleComplex", Kind::Float, 64, 2),
    ("char", Kind::Text, 8, 1),
    ("unicodeChar", Kind::Text, 16, 1),
];

pub struct Column {
    pub field: Field,
    kind: Kind,
    bits: usize,
    /// The values in a cell or, if its length varies, for each that it counts.
    count: usize,
    varies: bool,
    /// The integer that stands for a null.
    null: Option<i64>,
    /// The cells so far. A float is kept as its 64 bits, and a null list has no values.
    texts: LargeStringBuilder,
    values: Vec<Option<i64>>,
    lengths: Vec<usize>,
}

impl Column {
    pub fn new(described: &Attributes, frame: Option<&String>) -> Result<Self, Fault> {
        let get = |key: &str| described.get(key).map_or("", |text| text.trim());
        let name = described.get("name").map_or(get("ID"), String::as_str);
        let refuse = |what: &str| {
            damaged(format_args!("column {} has the {what} {}", excerpt(name), excerpt(get(what))))
        };
        let &(_, kind, bits, each) =
            TYPES.iter().find(|own| own.0 == get("datatype")).ok_or_else(|| refuse("datatype"))?;
        let sizes = get("arraysize").split_terminator('x').filter(|size| !size.ends_with('*'));
        let count = sizes.map(str::parse).try_fold(each, |count, size| count.checked_mul(size.ok()?));
        let mut own = Self {
            field: Field::new(name, DataType::Null, true),
            kind,
            bits,
            count: count
                .filter(|count| (1..=LONGEST_CELL).contains(count))
                .ok_or_else(|| refuse("arraysize"))?,
            varies: get("arraysize").ends_with('*'),
            null: integer(get("null")).filter(|_| kind == Kind::Integer),
            texts: LargeStringBuilder::new(),
            values: Vec::new(),
            lengths: Vec::new(),
        };
        let empty = own.take();
        own.field.set_data_type(empty.data_type().clone());
        let meanings = [(UNIT, get("unit")), (SYSTEM, frame.map_or("", String::as_str))];
        own.field.metadata_mut().extend(meanings.into_iter().filter(|(_, value)| !value.is_empty()));
        Ok(own)
    }

    /// About those that its cells take.
    pub fn bytes(&self) -> usize {
        self.texts.values_slice().len() + 8 * (self.texts.len() + 2 * self.values.len() + self.lengths.len())
    }

    fn is_list(&self) -> bool {
        self.varies || self.count > 1
    }

    /// Text ends at a zero, and before its last spaces. None at all is null.
    fn push_text(&mut self, text: &str) {
        let text = text.split('\0').next().unwrap_or_default().trim_end();
        self.texts.append_option(Some(text).filter(|text| !text.is_empty()));
    }

    /// Ends the cell whose values begin at `start`.
    fn end_cell(&mut self, start: usize) -> Result<(), &'static str> {
        let length = self.values.len() - start;
        match length {
            0 if !self.is_list() => self.values.push(None),
            1.. if !self.varies && length != self.count => {
                return Err("it has another number of values than its column");
            }
            _ => self.lengths.push(length),
        }
        Ok(())
    }

    /// A cell of TABLEDATA.
    pub fn parse(&mut self, text: &str) -> Result<(), &'static str> {
        let start = self.values.len();
        match self.kind {
            Kind::Text => {
                self.push_text(text);
                return Ok(());
            }
            Kind::Bit => self.values.extend(text.bytes().filter(u8::is_ascii_graphic).map(flag)),
            _ => {
                for word in text
                    .split(|letter: char| letter.is_whitespace() || letter == ',')
                    .filter(|word| !word.is_empty())
                {
                    let value = match (self.kind, self.bits) {
                        (Kind::Boolean, _) => Some(flag(word.as_bytes()[0])),
                        (Kind::Float, 32) => word.parse::<f32>().ok().map(|value| float(value.into())),
                        (Kind::Float, _) => word.parse().ok().map(float),
                        _ => integer(word).filter(|&value| self.wrapped(value) == value).map(Some),
                    };
                    self.values.push(value.ok_or("it is no number of its column's type")?);
                }
            }
        }
        self.end_cell(start)
    }

    /// The integer of its size that has the same low bits.
    fn wrapped(&self, value: i64) -> i64 {
        if self.bits == 8 { value & 0xff } else { value << (64 - self.bits) >> (64 - self.bits) }
    }

    /// A cell of BINARY or BINARY2, which has its bytes even if it `is_null`.
    pub fn decode(&mut self, bytes: &mut impl Read, is_null: bool) -> Result<(), &'static str> {
        const CUT: &str = "its bytes are cut short, or are no base64";
        let mut counted = 1u32.to_be_bytes();
        if self.varies {
            bytes.read_exact(&mut counted).map_err(|_| CUT)?;
        }
        let count = self.count.saturating_mul(u32::from_be_bytes(counted) as usize);
        if count > LONGEST_CELL * 8 / self.bits.max(8) {
            return Err("it has more than 16 MiB");
        }
        let (mut cell, start) = (vec![0; (count * self.bits).div_ceil(8)], self.values.len());
        bytes.read_exact(&mut cell).map_err(|_| CUT)?;
        let cell = if is_null { &[][..] } else { &cell };
        let words = cell
            .chunks_exact(self.bits.div_ceil(8))
            .map(|word| word.iter().fold(0, |all, &byte| all << 8 | i64::from(byte)));
        let values: Vec<_> = match (self.kind, self.bits) {
            (Kind::Text, bits) => {
                let text = if bits == 8 {
                    String::from_utf8(cell.into()).ok()
                } else {
                    String::from_utf16(&Vec::from_iter(words.map(|unit| unit as u16))).ok()
                };
                self.push_text(&text.ok_or("its text is not Unicode")?);
                return Ok(());
            }
            // Writers differ in where they put a single bit.
            (Kind::Bit, _) if !self.is_list() => words.map(|byte| Some((byte != 0).into())).collect(),
            (Kind::Bit, _) => words
                .flat_map(|byte| (0..8).rev().map(move |bit| Some(byte >> bit & 1)))
                .take(count)
                .collect(),
            (Kind::Boolean, _) => words.map(|byte| flag(byte as u8)).collect(),
            (Kind::Float, 32) => words.map(|bits| float(f32::from_bits(bits as u32).into())).collect(),
            (Kind::Float, _) => words.map(|bits| float(f64::from_bits(bits as u64))).collect(),
            (Kind::Integer, _) => words.map(|value| Some(self.wrapped(value))).collect(),
        };
        self.values.extend(values);
        self.end_cell(start)
    }

    /// The cells so far, which it forgets.
    pub fn take(&mut self) -> ArrayRef {
        fn array<T: ArrowPrimitiveType>(
            values: impl Iterator<Item = Option<i64>>,
            narrow: fn(i64) -> T::Native,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::from_iter(values.map(|value| value.map(narrow))))
        }
        let (null, lengths) = (self.null, std::mem::take(&mut self.lengths));
        let values = self.values.drain(..).map(|value| value.filter(|_| value != null));
        let items = match (self.kind, self.bits) {
            (Kind::Text, _) => return Arc::new(self.texts.finish()),
            (Kind::Boolean | Kind::Bit, _) => {
                Arc::new(BooleanArray::from_iter(values.map(|value| Some(value? != 0))))
            }
            (Kind::Float, 32) => array::<Float32Type>(values, |bits| f64::from_bits(bits as u64) as f32),
            (Kind::Float, _) => array::<Float64Type>(values, |bits| f64::from_bits(bits as u64)),
            (_, 8) => array::<UInt8Type>(values, |value| value as u8),
            (_, 16) => array::<Int16Type>(values, |value| value as i16),
            (_, 32) => array::<Int32Type>(values, |value| value as i32),
            _ => array::<Int64Type>(values, |value| value),
        };
        if !self.is_list() {
            return items;
        }
        let (item, nulls) = (
            Field::new_list_field(items.data_type().clone(), true),
            NullBuffer::from_iter(lengths.iter().map(|&length| length > 0)),
        );
        Arc::new(LargeListArray::new(item.into(), OffsetBuffer::from_lengths(lengths), items, Some(nulls)))
    }
}

fn integer(word: &str) -> Option<i64> {
    word.strip_prefix("0x").map_or(word.parse(), |digits| i64::from_str_radix(digits, 16)).ok()
}

/// NaN is how a float is left out.
fn float(value: f64) -> Option<i64> {
    (!value.is_nan()).then_some(value.to_bits() as i64)
}

fn flag(letter: u8) -> Option<i64> {
    match letter {
        b'T' | b't' | b'1' => Some(1),
        b'F' | b'f' | b'0' => Some(0),
        _ => None,
    }
}
