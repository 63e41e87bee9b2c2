//! The index that is built once and queried many times. A query names it as the right side of a request.

use pyo3::prelude::*;
use pythonize::pythonize;

use crate::call::{Settings, run};
use crate::cost::{Right, cost};
use crate::input::{Array, points};

/// An index, with its own copy of the points. It never changes, so threads share it without a lock.
#[pyclass(frozen, module = "nearjoin._native")]
pub struct Index(pub nearjoin::Index);

#[pymethods]
impl Index {
    #[new]
    fn new(array: Array<'_>, settings: Settings) -> PyResult<Self> {
        let points = points(&array)?;
        let build = |options| nearjoin::Index::new(points, options);
        run(array.py(), settings, cost(points, Right::Left, 0), build).map(Self)
    }

    fn __len__(&self) -> usize {
        self.0.rows()
    }

    fn columns(&self) -> usize {
        self.0.columns()
    }

    /// The statistics of the build.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.stats())?)
    }
}
