//! An owned input in any element type and layout, beside the same values as the oracle reads them.

use std::fmt;

use half::f16;
use nearjoin::{Metric, Points};

use crate::oracle;

macro_rules! elements {
    ($($name:ident: $type:ty, $narrow:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Element {
            $($name),+
        }

        impl Element {
            pub const ALL: &[Self] = &[$(Self::$name),+];
        }

        #[derive(Clone)]
        enum Stored {
            $($name(Vec<$type>)),+
        }

        impl Stored {
            /// Also rounds `values` to what was stored.
            fn new(element: Element, values: &mut [f64], order: impl Iterator<Item = usize>) -> Self {
                match element {
                    $(Element::$name => {
                        let store = |at: usize| {
                            let stored: $type = $narrow(values[at]);
                            values[at] = stored.widen();
                            stored
                        };
                        Self::$name(order.map(store).collect())
                    })+
                }
            }

            fn points(&self, columns: usize, column_major: bool) -> nearjoin::Result<Points<'_>> {
                match self {
                    $(Self::$name(values) if column_major => Points::column_major(values, columns),
                    Self::$name(values) => Points::new(values, columns),)+
                }
            }

            fn bytes(&self) -> &[u8] {
                match self {
                    $(Self::$name(values) => bytemuck::cast_slice(values)),+
                }
            }
        }
    };
}

elements! {
    F16: f16, |value| f16::from_f64(saturate(value, f16::MAX.into()));
    F32: f32, |value| saturate(value, f32::MAX.into()) as f32;
    F64: f64, |value| value;
    I8: i8, |value| value as i8;
    I16: i16, |value| value as i16;
    I32: i32, |value| value as i32;
    I64: i64, |value| saturate(value, EXACT_INTEGERS) as i64;
    U8: u8, |value| value as u8;
    U16: u16, |value| value as u16;
    U32: u32, |value| value as u32;
    U64: u64, |value| saturate(value, EXACT_INTEGERS) as u64;
}

/// `f64` holds every integer up to this one.
pub const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

fn saturate(value: f64, limit: f64) -> f64 {
    if value.is_finite() { value.clamp(-limit, limit) } else { value }
}

trait Widen {
    fn widen(self) -> f64;
}

macro_rules! widen {
    ($($type:ty),+ => $convert:expr) => {$(
        impl Widen for $type {
            fn widen(self) -> f64 {
                $convert(self)
            }
        }
    )+};
}

widen!(f16, f32, f64, i8, i16, i32, u8, u16, u32 => f64::from);
widen!(i64, u64 => |value| value as f64);

#[derive(Clone)]
pub struct Table {
    /// The stored values, widened, row after row.
    pub values: Vec<f64>,
    pub columns: usize,
    pub element: Element,
    column_major: bool,
    stored: Stored,
}

impl Table {
    /// Rounds `values`, given row after row, to `element`. Those out of its range become its extremes.
    pub fn new(values: Vec<f64>, columns: usize, element: Element) -> Self {
        Self::with_layout(values, columns, element, false)
    }

    pub fn with_layout(mut values: Vec<f64>, columns: usize, element: Element, column_major: bool) -> Self {
        let rows = values.len() / columns;
        let order =
            (0..values.len()).map(|at| if column_major { at % rows * columns + at / rows } else { at });
        let stored = Stored::new(element, &mut values, order);
        Self { values, columns, element, column_major, stored }
    }

    pub fn from_rows<const COLUMNS: usize>(rows: &[[f64; COLUMNS]], element: Element) -> Self {
        Self::new(rows.as_flattened().to_vec(), COLUMNS, element)
    }

    /// The same shape and type, with each value changed.
    pub fn map(&self, change: impl FnMut(f64) -> f64) -> Self {
        Self::new(self.values.iter().copied().map(change).collect(), self.columns, self.element)
    }

    pub fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    /// The rows of the longer of two sides, and their columns.
    pub fn shape_beside(&self, other: Option<&Self>) -> [usize; 2] {
        [self.rows().max(other.map_or(0, Self::rows)), self.columns]
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.columns..][..self.columns]
    }

    pub fn invalid_rows(&self, metric: Metric) -> usize {
        self.values.chunks(self.columns).filter(|row| !oracle::is_valid(metric, row)).count()
    }

    pub fn points(&self) -> Points<'_> {
        self.stored.points(self.columns, self.column_major).unwrap()
    }

    pub fn bytes(&self) -> &[u8] {
        self.stored.bytes()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = if self.column_major { " column-major" } else { "" };
        write!(f, "{} x {} {:?}{layout}", self.rows(), self.columns, self.element)
    }
}
