//! The range join in each of its result forms. Every form is a tuple that ends with the statistics.

use nearjoin::RangeJoin;
use nearjoin::resident::CardLists;
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::cost::Right;
use crate::output::{counts, rows};
use crate::request::{Request, Sides};
use crate::tensors;

fn run<T: Send>(
    request: Request<'_>,
    eps: f64,
    finish: impl FnOnce(RangeJoin<'_>) -> nearjoin::Result<T> + Send,
) -> PyResult<T> {
    request.run(0, |sides, options| finish(join(sides, eps).options(options)))
}

pub fn join(Sides { left, right, how, by, conditions, shard }: Sides<'_>, eps: f64) -> RangeJoin<'_> {
    let join = match right {
        Right::Left => RangeJoin::new(left, eps),
        Right::Points(right) => RangeJoin::new(left, eps).right(right),
        Right::Index(index) => index.range(left, eps),
    };
    let join = shard.into_iter().fold(join, |join, (index, count)| join.shard(index, count));
    join.how(how).conditions(by, conditions)
}

/// Left rows, right rows, and distances or `None`.
#[pyfunction]
pub fn range_pairs<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    distances: bool,
) -> PyResult<Bound<'py, PyTuple>> {
    of_pairs(py, run(request, eps, |join| join.distances(distances).pairs())?)
}

pub fn of_pairs(py: Python<'_>, pairs: nearjoin::Pairs) -> PyResult<Bound<'_, PyTuple>> {
    let distance = pairs.distance.map(|values| values.into_pyarray(py));
    (rows(py, pairs.left), rows(py, pairs.right), distance, pythonize(py, &pairs.stats)?).into_pyobject(py)
}

/// Offsets, indices, and distances or `None`.
#[pyfunction]
pub fn range_graph<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    distances: bool,
) -> PyResult<Bound<'py, PyTuple>> {
    let graph = run(request, eps, |join| join.distances(distances).graph())?;
    let distances = graph.distances.map(|values| values.into_pyarray(py));
    (counts(py, graph.offsets), rows(py, graph.indices), distances, pythonize(py, &graph.stats)?)
        .into_pyobject(py)
}

/// The pairs of an inner join, or else the graph, on the card.
#[pyfunction]
pub fn range_on_card<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    distances: bool,
    pairs: bool,
) -> PyResult<Bound<'py, PyTuple>> {
    tensors::columns(py, run(request, eps, |join| CardLists::of_range(&join.distances(distances), pairs))?)
}

/// The number of pairs.
#[pyfunction]
pub fn range_count<'py>(py: Python<'py>, request: Request<'_>, eps: f64) -> PyResult<Bound<'py, PyTuple>> {
    let count = run(request, eps, |join| join.count())?;
    (count.pairs, pythonize(py, &count.stats)?).into_pyobject(py)
}

/// The number of neighbours of each left row.
#[pyfunction]
pub fn range_row_counts<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
) -> PyResult<Bound<'py, PyTuple>> {
    let result = run(request, eps, |join| join.count_per_row())?;
    (counts(py, result.counts), pythonize(py, &result.stats)?).into_pyobject(py)
}

/// The plan in words, without joining.
#[pyfunction]
pub fn range_explain(request: Request<'_>, eps: f64, distances: bool) -> PyResult<String> {
    run(request, eps, |join| join.distances(distances).explain())
}
