//! A column that owns its cells twice: as plain values for the oracle, and in Arrow's layout for the engine.

use std::ops::Range;

use half::f16;
use nearjoin::{Column, TimeUnit};

#[derive(Clone, Debug)]
pub enum Value {
    Integer(i128),
    Float(f64),
    Text(Vec<u8>),
    /// Nanoseconds since 1970.
    Instant(i128),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    Text,
    LargeText,
    Time(TimeUnit),
}

impl Kind {
    pub const NUMBERS: &[Self] = {
        use Kind::*;
        &[I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64]
    };
    pub const TEXTS: &[Self] = &[Self::Text, Self::LargeText];
    pub const TIMES: &[Self] = &[
        Self::Time(TimeUnit::Days),
        Self::Time(TimeUnit::Seconds),
        Self::Time(TimeUnit::Milliseconds),
        Self::Time(TimeUnit::Microseconds),
        Self::Time(TimeUnit::Nanoseconds),
    ];
    pub const FAMILIES: [&[Self]; 3] = [Self::NUMBERS, Self::TEXTS, Self::TIMES];

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Wraps and rounds as a careless conversion would, so that a value which does not fit becomes the very one
    /// that a faulty join would take it for.
    pub fn cast(self, value: &Value) -> Value {
        let (integer, float) = match *value {
            Value::Integer(integer) | Value::Instant(integer) => (integer, integer as f64),
            Value::Float(float) => (float as i128, float),
            Value::Text(_) => return value.clone(),
        };
        match self {
            Self::I8 => Value::Integer((integer as i8).into()),
            Self::I16 => Value::Integer((integer as i16).into()),
            Self::I32 => Value::Integer((integer as i32).into()),
            Self::I64 => Value::Integer((integer as i64).into()),
            Self::U8 => Value::Integer((integer as u8).into()),
            Self::U16 => Value::Integer((integer as u16).into()),
            Self::U32 => Value::Integer((integer as u32).into()),
            Self::U64 => Value::Integer((integer as u64).into()),
            Self::F16 => Value::Float(f16::from_f64(float).into()),
            Self::F32 => Value::Float((float as f32).into()),
            Self::F64 => Value::Float(float),
            Self::Time(unit) => Value::Instant(i128::from((integer / tick(unit)) as i64) * tick(unit)),
            Self::Text | Self::LargeText => panic!("{value:?} is not text"),
        }
    }
}

/// In nanoseconds.
pub fn tick(unit: TimeUnit) -> i128 {
    let place = Kind::TIMES.iter().position(|&kind| kind == Kind::Time(unit)).unwrap();
    [86_400_000_000_000, 1_000_000_000, 1_000_000, 1000, 1][place]
}

#[derive(Clone)]
pub struct Cells {
    pub kind: Kind,
    pub values: Vec<Option<Value>>,
    /// Numbers, ticks or text offsets, in words for their alignment.
    words: Vec<u64>,
    text: Vec<u8>,
    bitmap: Option<Vec<u8>>,
    offset: usize,
}

impl Cells {
    pub fn new(kind: Kind, values: impl IntoIterator<Item = Option<Value>>) -> Self {
        Self::with_offset(kind, values, 0)
    }

    pub fn integers(kind: Kind, values: impl IntoIterator<Item = i128>) -> Self {
        Self::new(kind, values.into_iter().map(|value| Some(Value::Integer(value))))
    }

    pub fn nullable(kind: Kind, values: impl IntoIterator<Item = Option<i128>>) -> Self {
        Self::new(kind, values.into_iter().map(|value| value.map(Value::Integer)))
    }

    pub fn floats(values: impl IntoIterator<Item = f64>) -> Self {
        Self::new(Kind::F64, values.into_iter().map(|value| Some(Value::Float(value))))
    }

    pub fn texts<T: AsRef<[u8]>>(values: impl IntoIterator<Item = T>) -> Self {
        Self::new(Kind::Text, values.into_iter().map(|value| Some(Value::Text(value.as_ref().into()))))
    }

    /// The bitmap and the text start `offset` places in, as in a slice of an Arrow array. Under each null lies
    /// another row's value, which matches if the bitmap is ignored.
    pub fn with_offset(kind: Kind, values: impl IntoIterator<Item = Option<Value>>, offset: usize) -> Self {
        let values: Vec<_> = values.into_iter().map(|value| value.map(|value| kind.cast(&value))).collect();
        let (mut bytes, mut text) = (Vec::new(), vec![b'a'; offset]);
        let mut decoy = Value::Integer(0);
        if Kind::TEXTS.contains(&kind) {
            decoy = Value::Text(Vec::new());
            store(kind, &decoy, &mut bytes, &mut text);
        }
        let mut stored = values.iter().flatten().next().unwrap_or(&decoy);
        for value in &values {
            stored = value.as_ref().unwrap_or(stored);
            store(kind, stored, &mut bytes, &mut text);
        }
        let bitmap = (offset > 0 || values.iter().any(Option::is_none)).then(|| {
            let mut bitmap = vec![0b0101_1010; (offset + values.len()).div_ceil(8)];
            for (bit, value) in (offset..).zip(&values) {
                bitmap[bit / 8] &= !(1 << (bit % 8));
                bitmap[bit / 8] |= u8::from(value.is_some()) << (bit % 8);
            }
            bitmap
        });
        Self { kind, values, words: bytemuck::pod_collect_to_vec(&bytes), text, bitmap, offset }
    }

    pub fn rows(&self) -> usize {
        self.values.len()
    }

    pub fn part(&self, rows: Range<usize>) -> Self {
        let offset = if self.offset > 0 { self.offset + rows.start % 8 } else { 0 };
        Self::with_offset(self.kind, self.values[rows].iter().cloned(), offset)
    }

    pub fn cast(&self, kind: Kind) -> Self {
        Self::with_offset(kind, self.values.iter().cloned(), self.offset)
    }

    pub fn column(&self) -> Column<'_> {
        let rows = self.rows();
        let column = match self.kind {
            Kind::I8 => Column::numbers::<i8>(self.stored(rows)),
            Kind::I16 => Column::numbers::<i16>(self.stored(rows)),
            Kind::I32 => Column::numbers::<i32>(self.stored(rows)),
            Kind::I64 => Column::numbers::<i64>(self.stored(rows)),
            Kind::U8 => Column::numbers::<u8>(self.stored(rows)),
            Kind::U16 => Column::numbers::<u16>(self.stored(rows)),
            Kind::U32 => Column::numbers::<u32>(self.stored(rows)),
            Kind::U64 => Column::numbers::<u64>(self.stored(rows)),
            Kind::F16 => Column::numbers::<f16>(self.stored(rows)),
            Kind::F32 => Column::numbers::<f32>(self.stored(rows)),
            Kind::F64 => Column::numbers::<f64>(self.stored(rows)),
            Kind::Text => Column::text(self.stored(rows + 1), &self.text).unwrap(),
            Kind::LargeText => Column::large_text(self.stored(rows + 1), &self.text).unwrap(),
            Kind::Time(unit) => Column::times(self.stored(rows), unit),
        };
        self.bitmap.iter().fold(column, |column, bitmap| column.validity(bitmap, self.offset).unwrap())
    }

    fn stored<T: bytemuck::Pod>(&self, count: usize) -> &[T] {
        &bytemuck::cast_slice(&self.words)[..count]
    }
}

fn store(kind: Kind, value: &Value, bytes: &mut Vec<u8>, text: &mut Vec<u8>) {
    let (integer, float) = match value {
        Value::Integer(integer) | Value::Instant(integer) => (*integer, 0.0),
        Value::Float(float) => (0, *float),
        Value::Text(cell) => {
            text.extend(cell);
            (text.len() as i128, 0.0)
        }
    };
    match kind {
        Kind::I8 | Kind::U8 => bytes.push(integer as u8),
        Kind::I16 | Kind::U16 => bytes.extend((integer as u16).to_ne_bytes()),
        Kind::I32 | Kind::U32 | Kind::Text => bytes.extend((integer as u32).to_ne_bytes()),
        Kind::I64 | Kind::U64 | Kind::LargeText => bytes.extend((integer as u64).to_ne_bytes()),
        Kind::F16 => bytes.extend(f16::from_f64(float).to_ne_bytes()),
        Kind::F32 => bytes.extend((float as f32).to_ne_bytes()),
        Kind::F64 => bytes.extend(float.to_ne_bytes()),
        Kind::Time(unit) => bytes.extend(((integer / tick(unit)) as i64).to_ne_bytes()),
    }
}

pub fn columns(cells: &[Cells]) -> Vec<Column<'_>> {
    cells.iter().map(Cells::column).collect()
}
