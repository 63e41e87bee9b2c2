//! NumPy arrays as borrowed points.

use half::f16;
use nearjoin::{Coordinate, Points};
use numpy::{Element, PyArray2, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::call::exception;

/// An array of any element type.
pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// Borrows an array that is two-dimensional, aligned, in native byte order and in C or Fortran order.
pub fn points<'a>(array: &'a Array<'_>) -> PyResult<Points<'a>> {
    macro_rules! try_each {
        ($($element:ty),*) => {$(
            if let Ok(typed) = array.cast::<PyArray2<$element>>() {
                return typed_points(typed);
            }
        )*};
    }
    try_each!(f32, f64, f16, i8, i16, i32, i64, u8, u16, u32, u64);
    Err(PyTypeError::new_err(format!("cannot join a {}-D array of {}", array.ndim(), array.dtype())))
}

fn typed_points<'a, T: Element + Coordinate>(array: &'a Bound<'_, PyArray2<T>>) -> PyResult<Points<'a>> {
    // SAFETY: the reference to the array keeps its buffer alive and in place, and this module never writes to
    // an input. As with any NumPy routine that releases the GIL, the caller's other threads must not either.
    let values = unsafe { array.as_slice() }?;
    let columns = array.shape()[1];
    let points = if array.is_c_contiguous() {
        Points::new(values, columns)
    } else {
        Points::column_major(values, columns)
    };
    points.map_err(exception)
}
