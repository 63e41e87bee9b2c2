//! NumPy arrays as borrowed columns of keys or values.

use std::ops::Range;

use half::f16;
use nearjoin::{Column, TimeUnit};
use numpy::{Element, PyArray1, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::call::exception;
use crate::input::Array;

/// One column, read from the attributes of `nearjoin._buffers.Buffers`.
#[derive(FromPyObject)]
pub struct Buffers<'py> {
    values: Array<'py>,
    offsets: Option<Array<'py>>,
    unit: Option<String>,
    validity: Option<Array<'py>>,
}

impl Buffers<'_> {
    pub fn rows(&self) -> usize {
        self.offsets.as_ref().map_or(self.values.len(), |offsets| offsets.len().saturating_sub(1))
    }

    /// Borrows every row.
    pub fn whole(&self) -> PyResult<Column<'_>> {
        self.part(0..self.rows())
    }

    /// Borrows some of the rows.
    pub fn part(&self, rows: Range<usize>) -> PyResult<Column<'_>> {
        let start = rows.start;
        let column = match (&self.offsets, &self.unit) {
            (Some(offsets), _) => {
                let bytes = slice(&self.values, 0..self.values.len())?;
                Column::large_text(slice(offsets, start..rows.end + 1)?, bytes).map_err(exception)?
            }
            (None, Some(unit)) => Column::times(slice(&self.values, rows)?, time_unit(unit)?),
            (None, None) => numbers(&self.values, rows)?,
        };
        match &self.validity {
            Some(bitmap) => column.validity(slice(bitmap, 0..bitmap.len())?, start).map_err(exception),
            None => Ok(column),
        }
    }
}

fn numbers<'a>(array: &'a Array<'_>, rows: Range<usize>) -> PyResult<Column<'a>> {
    macro_rules! try_each {
        ($($element:ty),*) => {$(
            if array.cast::<PyArray1<$element>>().is_ok() {
                return slice::<$element>(array, rows).map(Column::numbers);
            }
        )*};
    }
    try_each!(i64, i32, u32, u64, f64, f32, f16, i8, i16, u8, u16);
    Err(PyTypeError::new_err(format!("cannot join on a {}-D array of {}", array.ndim(), array.dtype())))
}

/// Borrows part of an array that is one-dimensional, contiguous, aligned and in native byte order.
fn slice<'a, T: Element>(array: &'a Array<'_>, part: Range<usize>) -> PyResult<&'a [T]> {
    // SAFETY: the reference to the array keeps its buffer alive and in place, and this module never writes to
    // an input. As with any NumPy routine that releases the GIL, the caller's other threads must not either.
    let values = unsafe { array.cast::<PyArray1<T>>()?.as_slice() }?;
    values.get(part).ok_or_else(|| PyValueError::new_err("the columns of one side differ in length"))
}

fn time_unit(name: &str) -> PyResult<TimeUnit> {
    Ok(match name {
        "D" => TimeUnit::Days,
        "s" => TimeUnit::Seconds,
        "ms" => TimeUnit::Milliseconds,
        "us" => TimeUnit::Microseconds,
        "ns" => TimeUnit::Nanoseconds,
        _ => return Err(PyValueError::new_err(format!("cannot join on times in the unit {name}"))),
    })
}
