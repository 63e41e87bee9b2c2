//! NumPy arrays as borrowed points.

use half::f16;
use nearjoin::{Coordinate, Points};
use numpy::{Element, PyArray2, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::call::exception;

/// An array of any element type.
pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// The inputs of a join. A self-join has no right side.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub left: Points<'a>,
    pub right: Option<Points<'a>>,
    /// An upper bound on the work, in coordinates compared.
    pub cost: usize,
}

impl<'a> Inputs<'a> {
    /// Borrows arrays that are two-dimensional, aligned, in native byte order and in C or Fortran order.
    pub fn borrow(left: &'a Array<'_>, right: Option<&'a Array<'_>>) -> PyResult<Self> {
        /// Storing a pair costs about as much as comparing this many coordinates.
        const PAIR_COST: usize = 16;

        let (left_points, right_points) = (points(left)?, right.map(points).transpose()?);
        let rows = |array: &Array<'_>| array.shape()[0].max(1);
        let pairs = rows(left).saturating_mul(rows(right.unwrap_or(left)));
        let cost = pairs.saturating_mul(left.shape()[1].max(PAIR_COST));
        Ok(Self { left: left_points, right: right_points, cost })
    }
}

fn points<'a>(array: &'a Array<'_>) -> PyResult<Points<'a>> {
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
