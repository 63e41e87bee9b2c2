//! The coordinates read from one file.

use std::ops::Range;

use arrow_buffer::Buffer;
use arrow_schema::DataType;
use bytemuck::cast_slice;
use half::f16;
use memmap2::Mmap;
use num_traits::AsPrimitive;

use crate::lines::Lines;

/// The values of a [`Table`], in the type that the file stores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Values<'a> {
    /// 16-bit floats.
    F16(&'a [f16]),
    /// 32-bit floats.
    F32(&'a [f32]),
    /// 64-bit floats, which is also how text is read.
    F64(&'a [f64]),
    /// Signed 8-bit integers.
    I8(&'a [i8]),
    /// Signed 16-bit integers.
    I16(&'a [i16]),
    /// Signed 32-bit integers.
    I32(&'a [i32]),
    /// Signed 64-bit integers.
    I64(&'a [i64]),
    /// Unsigned 8-bit integers, or booleans as 0 and 1.
    U8(&'a [u8]),
    /// Unsigned 16-bit integers.
    U16(&'a [u16]),
    /// Unsigned 32-bit integers.
    U32(&'a [u32]),
    /// Unsigned 64-bit integers.
    U64(&'a [u64]),
}

/// Evaluates one expression for whichever slice a [`Values`] holds.
///
/// ```
/// use nearjoin_io::{Values, with_values};
///
/// assert_eq!(with_values!(Values::U8(&[1, 2, 3]), slice => slice.len()), 3);
/// ```
#[macro_export]
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            $crate::Values::F16($slice) => $body,
            $crate::Values::F32($slice) => $body,
            $crate::Values::F64($slice) => $body,
            $crate::Values::I8($slice) => $body,
            $crate::Values::I16($slice) => $body,
            $crate::Values::I32($slice) => $body,
            $crate::Values::I64($slice) => $body,
            $crate::Values::U8($slice) => $body,
            $crate::Values::U16($slice) => $body,
            $crate::Values::U32($slice) => $body,
            $crate::Values::U64($slice) => $body,
        }
    };
}

/// The order of a table's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Row after row.
    RowMajor,
    /// Column after column.
    ColumnMajor,
}

/// A matrix of coordinates, and where its rows and columns came from. It has no columns if it was read from lists, and none
/// of them had an item.
#[derive(Debug)]
pub struct Table {
    pub(crate) storage: Storage,
    pub(crate) scalar: Scalar,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) layout: Layout,
    /// `None` when the names are just 0, 1, 2 and so on.
    pub(crate) names: Option<Vec<String>>,
    pub(crate) lines: Lines,
}

impl Table {
    /// Rows of unsigned integers of so many bytes each, in this machine's byte order.
    ///
    /// # Panics
    /// If `width` is not 1, 2, 4 or 8.
    pub fn of_unsigned(bytes: &[u8], width: usize, rows: usize) -> Self {
        let mut words = vec![0u64; bytes.len().div_ceil(8)];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        let scalar = [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][width.ilog2() as usize];
        let (storage, columns) = (Storage::Owned(words, bytes.len()), bytes.len() / width / rows.max(1));
        Self::of_rows(storage, scalar, rows, columns)
    }

    /// Row after row, with neither names nor lines.
    pub(crate) fn of_rows(storage: Storage, scalar: Scalar, rows: usize, columns: usize) -> Self {
        Self {
            storage,
            scalar,
            rows,
            columns,
            layout: Layout::RowMajor,
            names: None,
            lines: Lines::default(),
        }
    }

    /// All `rows() * columns()` values, in the order of [`layout`](Self::layout).
    pub fn values(&self) -> Values<'_> {
        let bytes = self.storage.bytes();
        match self.scalar {
            Scalar::F16 => Values::F16(cast_slice(bytes)),
            Scalar::F32 => Values::F32(cast_slice(bytes)),
            Scalar::F64 => Values::F64(cast_slice(bytes)),
            Scalar::I8 => Values::I8(cast_slice(bytes)),
            Scalar::I16 => Values::I16(cast_slice(bytes)),
            Scalar::I32 => Values::I32(cast_slice(bytes)),
            Scalar::I64 => Values::I64(cast_slice(bytes)),
            Scalar::U8 | Scalar::Bool => Values::U8(bytes),
            Scalar::U16 => Values::U16(cast_slice(bytes)),
            Scalar::U32 => Values::U32(cast_slice(bytes)),
            Scalar::U64 => Values::U64(cast_slice(bytes)),
        }
    }

    /// Its values, if the file has them as booleans.
    pub fn flags(&self) -> Option<&[u8]> {
        (self.scalar == Scalar::Bool).then(|| self.storage.bytes())
    }

    /// The number of rows, without the header.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of chosen columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The order of the values.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// What the file calls a chosen column: its name or, without names, its number in the file.
    ///
    /// # Panics
    /// If there is no such column.
    pub fn column_name(&self, column: usize) -> String {
        assert!(column < self.columns, "column {column} is out of range");
        self.names.as_ref().map_or_else(|| column.to_string(), |names| names[column].clone())
    }

    /// The line of a text file on which a row starts. Rows count from 0 and lines from 1.
    pub fn line(&self, row: usize) -> Option<u64> {
        self.lines.find(row).filter(|_| row < self.rows)
    }

    /// The bytes of memory that the table takes. A mapped file takes none.
    pub fn memory(&self) -> u64 {
        let values = if let Storage::Owned(_, length) = self.storage { length } else { 0 };
        (values + self.lines.bytes()) as u64
    }

    /// Where a row is, for a message: its line and, in an input of several files, its file.
    pub fn place(&self, row: usize) -> Option<String> {
        self.lines.place(row)
    }

    /// Converts each value, given its column, into a table of 64-bit floats.
    pub fn convert(&mut self, convert: impl Fn(usize, f64) -> f64) {
        let column =
            |at: usize| if self.layout == Layout::RowMajor { at % self.columns } else { at / self.rows };
        let words: Vec<u64> = with_values!(self.values(), values => {
            values.iter().enumerate().map(|(at, value)| convert(column(at), value.as_()).to_bits()).collect()
        });
        let length = size_of_val(&words[..]);
        (self.storage, self.scalar) = (Storage::Owned(words, length), Scalar::F64);
    }

    /// One named column of floats.
    pub fn of_column(name: &str, values: Vec<f64>) -> Self {
        let (rows, length) = (values.len(), size_of_val(&values[..]));
        Self {
            storage: Storage::Owned(values.into_iter().map(f64::to_bits).collect(), length),
            scalar: Scalar::F64,
            rows,
            columns: 1,
            layout: Layout::RowMajor,
            names: Some(vec![name.into()]),
            lines: Lines::default(),
        }
    }

    /// Gives a table without columns so many, with every value missing.
    pub fn fill_out(&mut self, columns: usize) {
        let words = vec![f64::NAN.to_bits(); self.rows * columns];
        let length = size_of_val(&words[..]);
        (self.storage, self.scalar, self.columns) = (Storage::Owned(words, length), Scalar::F64, columns);
        self.names.iter_mut().for_each(|names| *names = vec![names[0].clone(); columns]);
    }
}

/// The type of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Bool,
}

impl Scalar {
    pub fn of(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Float16 => Self::F16,
            DataType::Float32 => Self::F32,
            DataType::Float64 => Self::F64,
            DataType::Int8 => Self::I8,
            DataType::Int16 => Self::I16,
            DataType::Int32 => Self::I32,
            DataType::Int64 => Self::I64,
            DataType::UInt8 => Self::U8,
            DataType::UInt16 => Self::U16,
            DataType::UInt32 => Self::U32,
            DataType::UInt64 => Self::U64,
            _ => return None,
        })
    }

    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }
}

/// The bytes of a table. Within a [`Table`] they are aligned for its scalar, and in this machine's byte order.
#[derive(Debug)]
pub(crate) enum Storage {
    Mapped(Mmap, Range<usize>),
    /// Words, which are aligned for every scalar, and the number of their bytes that are in use.
    Owned(Vec<u64>, usize),
    /// The caller's memory.
    Shared(Buffer),
}

impl Storage {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(map, range) => &map[range.clone()],
            Self::Owned(words, length) => &cast_slice(words)[..*length],
            Self::Shared(buffer) => buffer,
        }
    }
}
