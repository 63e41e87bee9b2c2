//! The borrowed input of a join.

use half::f16;

pub const MOST_COLUMNS: usize = 65_536;

/// A type that coordinates can have: `half::f16`, `f32`, `f64`, the integers up to 64 bits, and `bool` for 0 and 1.
pub trait Coordinate: sealed::Sealed {}

pub(crate) mod sealed {
    pub trait Sealed: Copy + Sync {
        fn erase(values: &[Self]) -> super::Values<'_>;
    }
}

macro_rules! coordinates {
    ($($variant:ident $type:ty),*) => {
        #[derive(Clone, Copy)]
        pub enum Values<'a> {
            $($variant(&'a [$type]),)*
            OnCard(&'a OnCard),
        }
        $(
            impl Coordinate for $type {}
            impl sealed::Sealed for $type {
                fn erase(values: &[Self]) -> Values<'_> {
                    Values::$variant(values)
                }
            }
        )*
    };
}
coordinates!(F16 f16, F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64);

impl Coordinate for bool {}
impl sealed::Sealed for bool {
    fn erase(values: &[Self]) -> Values<'_> {
        Values::U8(bytemuck::cast_slice(values))
    }
}

/// Evaluates `$body` with the slice inside some [`Values`] on the host.
macro_rules! each_type {
    ($source:expr, |$values:ident| $body:expr) => {
        $crate::data::each_type!(@each $source, $values, $body; F16 F32 F64 I8 I16 I32 I64 U8 U16 U32 U64)
    };
    (@each $source:expr, $values:ident, $body:expr; $($variant:ident)*) => {
        match $source {
            $($crate::data::Values::$variant($values) => $body,)*
            $crate::data::Values::OnCard(_) => unreachable!("the values are on a card"),
        }
    };
}
pub(crate) use each_type;

use super::stored::OnCard;
use crate::runtime::{Error, Result};

impl Values<'_> {
    /// The bytes of one.
    pub fn width(self) -> usize {
        fn of<T>(_: &[T]) -> usize {
            size_of::<T>()
        }
        each_type!(self, |values| of(values))
    }

    /// The same if they are integers on the host.
    pub fn integer_width(self) -> Option<usize> {
        (!matches!(self, Self::F16(_) | Self::F32(_) | Self::F64(_) | Self::OnCard(_))).then(|| self.width())
    }
}

/// Rows of coordinates. A join borrows them and never changes them.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub(crate) values: Values<'a>,
    pub(crate) column_major: bool,
    rows: usize,
    columns: usize,
}

impl<'a> Points<'a> {
    /// Points stored row after row. `f32` and `f64` values in this layout are read where they are.
    pub fn new<T: Coordinate>(values: &'a [T], columns: usize) -> Result<Self> {
        let refuse = |reason| Err(Error::InvalidArgument(reason));
        if columns == 0 || columns > MOST_COLUMNS {
            return refuse(format!(
                "the input has {columns} columns, and the limit is 1 to 65,536; give one point in each row"
            ));
        }
        if !values.len().is_multiple_of(columns) {
            return refuse(format!("{} values do not make whole rows of {columns} columns", values.len()));
        }
        let rows = values.len() / columns;
        if rows > i32::MAX as usize {
            return refuse(format!("the input has {rows} rows, and the limit is 2^31 - 1; join it in parts"));
        }
        Ok(Self { values: T::erase(values), column_major: false, rows, columns })
    }

    /// Points stored column after column, as in Fortran.
    pub fn column_major<T: Coordinate>(values: &'a [T], columns: usize) -> Result<Self> {
        Ok(Self { column_major: columns > 1, ..Self::new(values, columns)? })
    }

    /// It serves the Python package.
    #[doc(hidden)]
    pub fn is_on_card(&self) -> bool {
        matches!(self.values, Values::OnCard(_))
    }

    pub(crate) fn on_card(values: &'a OnCard, rows: usize) -> Self {
        Self { values: Values::OnCard(values), column_major: false, rows, columns: values.sample.columns }
    }

    /// Its values, if they are floats that a join reads where they are on the host.
    pub(crate) fn borrowed_bytes(&self) -> Option<&'a [u8]> {
        match self.values {
            Values::F32(values) if !self.column_major => Some(bytemuck::cast_slice(values)),
            Values::F64(values) if !self.column_major => Some(bytemuck::cast_slice(values)),
            _ => None,
        }
    }

    /// The number of points.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of coordinates in each.
    pub fn columns(&self) -> usize {
        self.columns
    }
}

impl std::fmt::Debug for Points<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Points({} x {})", self.rows, self.columns)
    }
}
