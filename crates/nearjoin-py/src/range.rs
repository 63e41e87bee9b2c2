//! The range join in each of its result forms. Every form is a tuple that ends with the statistics.

use bytemuck::allocation::cast_vec;
use nearjoin::RangeJoin;
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::call::{Settings, run};
use crate::input::{Array, Inputs};

/// The arguments that all forms share, read from a tuple.
#[derive(FromPyObject)]
pub struct Request<'py>(Array<'py>, Option<Array<'py>>, f64, Settings);

impl Request<'_> {
    fn run<T: Send>(self, finish: impl FnOnce(RangeJoin<'_>) -> nearjoin::Result<T> + Send) -> PyResult<T> {
        let Self(left, right, eps, settings) = self;
        let inputs = Inputs::borrow(&left, right.as_ref())?;
        run(left.py(), settings, inputs.cost, |options| {
            let join = RangeJoin::new(inputs.left, eps).options(options);
            finish(match inputs.right {
                Some(right) => join.right(right),
                None => join,
            })
        })
    }
}

/// Left rows, right rows, and distances or `None`.
#[pyfunction]
pub fn range_pairs<'py>(
    py: Python<'py>,
    request: Request<'_>,
    distances: bool,
) -> PyResult<Bound<'py, PyTuple>> {
    let pairs = request.run(|join| join.distances(distances).pairs())?;
    let distance = pairs.distance.map(|values| values.into_pyarray(py));
    (rows(py, pairs.left), rows(py, pairs.right), distance, pythonize(py, &pairs.stats)?).into_pyobject(py)
}

/// Offsets, indices, and distances or `None`.
#[pyfunction]
pub fn range_graph<'py>(
    py: Python<'py>,
    request: Request<'_>,
    distances: bool,
) -> PyResult<Bound<'py, PyTuple>> {
    let graph = request.run(|join| join.distances(distances).graph())?;
    let distances = graph.distances.map(|values| values.into_pyarray(py));
    (counts(py, graph.offsets), rows(py, graph.indices), distances, pythonize(py, &graph.stats)?)
        .into_pyobject(py)
}

/// The number of pairs.
#[pyfunction]
pub fn range_count<'py>(py: Python<'py>, request: Request<'_>) -> PyResult<Bound<'py, PyTuple>> {
    let count = request.run(|join| join.count())?;
    (count.pairs, pythonize(py, &count.stats)?).into_pyobject(py)
}

/// The number of neighbours of each left row.
#[pyfunction]
pub fn range_row_counts<'py>(py: Python<'py>, request: Request<'_>) -> PyResult<Bound<'py, PyTuple>> {
    let result = request.run(|join| join.count_per_row())?;
    (counts(py, result.counts), pythonize(py, &result.stats)?).into_pyobject(py)
}

/// The plan in words, without joining.
#[pyfunction]
pub fn range_explain(request: Request<'_>, distances: bool) -> PyResult<String> {
    request.run(|join| join.distances(distances).explain())
}

/// Hands row numbers to NumPy without a copy. They are below 2^31, so the same bits serve as `int32`.
fn rows(py: Python<'_>, values: Vec<u32>) -> Bound<'_, PyArray1<i32>> {
    cast_vec(values).into_pyarray(py)
}

/// Hands counts or offsets to NumPy without a copy. They are below 2^62, so the same bits serve as `int64`.
fn counts(py: Python<'_>, values: Vec<u64>) -> Bound<'_, PyArray1<i64>> {
    cast_vec(values).into_pyarray(py)
}
