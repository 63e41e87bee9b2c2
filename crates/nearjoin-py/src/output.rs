//! The engine's vectors as NumPy arrays.

use bytemuck::allocation::cast_vec;
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

/// Hands row numbers to NumPy without a copy. They are below 2^31, so the same bits serve as `int32`.
pub fn rows(py: Python<'_>, values: Vec<u32>) -> Bound<'_, PyArray1<i32>> {
    cast_vec(values).into_pyarray(py)
}

/// Hands counts or offsets to NumPy without a copy. They are below 2^62, so the same bits serve as `int64`.
pub fn counts(py: Python<'_>, values: Vec<u64>) -> Bound<'_, PyArray1<i64>> {
    cast_vec(values).into_pyarray(py)
}
