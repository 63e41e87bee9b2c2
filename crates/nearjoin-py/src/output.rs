//! The engine's vectors as NumPy arrays.

use bytemuck::allocation::cast_vec;
use nearjoin::Measured;
use numpy::{Element, IntoPyArray, PyArray1};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// Hands row numbers to NumPy without a copy. They are below 2^31, so the same bits serve as `int32`.
pub fn rows(py: Python<'_>, values: Vec<u32>) -> Bound<'_, PyArray1<i32>> {
    cast_vec(values).into_pyarray(py)
}

/// Hands counts or offsets to NumPy without a copy. They are below 2^62, so the same bits serve as `int64`.
pub fn counts(py: Python<'_>, values: Vec<u64>) -> Bound<'_, PyArray1<i64>> {
    cast_vec(values).into_pyarray(py)
}

/// The values, with 0 for those that are missing, and which those are.
pub fn masked<T: Element + Default>(py: Python<'_>, values: Vec<Option<T>>) -> PyResult<Bound<'_, PyTuple>> {
    let mask: Vec<bool> = values.iter().map(Option::is_none).collect();
    let values: Vec<T> = values.into_iter().map(Option::unwrap_or_default).collect();
    (values.into_pyarray(py), mask.into_pyarray(py)).into_pyobject(py)
}

/// The same for each measure.
pub fn measures(py: Python<'_>, measures: Vec<Measured>) -> PyResult<Vec<Bound<'_, PyTuple>>> {
    let each = measures.into_iter().map(|measured| match measured {
        Measured::Signed(values) => masked(py, values),
        Measured::Unsigned(values) => masked(py, values),
        Measured::Float(values) => masked(py, values),
        _ => Err(PyRuntimeError::new_err("internal error in nearjoin: a measure has an unknown type")),
    });
    each.collect()
}
