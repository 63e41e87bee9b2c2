//! The k-nearest-neighbour join.

use nearjoin::KnnJoin;
use nearjoin::resident::CardLists;
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::cost::Right;
use crate::output::rows;
use crate::request::{Request, Sides};
use crate::tensors;

/// Which neighbours to find, read from a tuple: k, the greatest distance, and whether a row is its own.
#[derive(FromPyObject)]
pub struct Wanted(usize, Option<f64>, bool);

fn run<T: Send>(
    request: Request<'_>,
    Wanted(k, max_distance, include_self): Wanted,
    finish: impl FnOnce(KnnJoin<'_>) -> nearjoin::Result<T> + Send,
) -> PyResult<T> {
    request.run(k, |Sides { left, right, by, conditions, shard, .. }, options| {
        let mut join = match right {
            Right::Left => KnnJoin::new(left, k),
            Right::Points(right) => KnnJoin::new(left, k).right(right),
            Right::Index(index) => index.knn(left, k),
        };
        if let Some((index, count)) = shard {
            join = join.shard(index, count);
        }
        if let Some(distance) = max_distance {
            join = join.max_distance(distance);
        }
        finish(join.conditions(by, conditions).include_self(include_self).options(options))
    })
}

/// Indices and distances, both flat with k for each left row, and the statistics.
#[pyfunction]
pub fn knn_neighbors<'py>(
    py: Python<'py>,
    request: Request<'_>,
    wanted: Wanted,
) -> PyResult<Bound<'py, PyTuple>> {
    let found = run(request, wanted, |join| join.neighbors())?;
    (rows(py, found.indices), found.distances.into_pyarray(py), pythonize(py, &found.stats)?)
        .into_pyobject(py)
}

/// The same on the card.
#[pyfunction]
pub fn knn_on_card<'py>(
    py: Python<'py>,
    request: Request<'_>,
    wanted: Wanted,
) -> PyResult<Bound<'py, PyTuple>> {
    tensors::columns(py, run(request, wanted, |join| CardLists::of_knn(&join))?)
}

/// The plan in words, without joining.
#[pyfunction]
pub fn knn_explain(request: Request<'_>, wanted: Wanted) -> PyResult<String> {
    run(request, wanted, |join| join.explain())
}
