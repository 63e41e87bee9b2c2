//! Spanning trees and HDBSCAN.

use nearjoin::resident::CardLists;
use nearjoin::{Hdbscan, SpanningTree};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::call::exception;
use crate::range::of_pairs;
use crate::request::Request;
use crate::tensors::columns;

/// Read from the attributes of `nearjoin._hierarchy.Selecting`.
#[derive(FromPyObject)]
pub struct Selecting {
    min_cluster_size: usize,
    min_samples: usize,
    max_cluster_size: usize,
    method: String,
    epsilon: f64,
    allow_single_cluster: bool,
}

/// What `range_pairs` returns.
#[pyfunction]
pub fn spanning_tree<'py>(
    py: Python<'py>,
    request: Request<'_>,
    min_samples: usize,
) -> PyResult<Bound<'py, PyTuple>> {
    of_pairs(
        py,
        request.run(min_samples, |sides, options| {
            SpanningTree::new(sides.left).min_samples(min_samples).options(options).edges()
        })?,
    )
}

/// The same on the card.
#[pyfunction]
pub fn spanning_tree_on_card<'py>(
    py: Python<'py>,
    request: Request<'_>,
    min_samples: usize,
) -> PyResult<Bound<'py, PyTuple>> {
    let tree = request.run(min_samples, |sides, options| {
        CardLists::of_tree(&SpanningTree::new(sides.left).min_samples(min_samples).options(options))
    })?;
    columns(py, tree)
}

/// SciPy's matrix, line after line.
#[pyfunction]
pub fn linkage<'py>(
    left: PyReadonlyArray1<'py, i32>,
    right: PyReadonlyArray1<'_, i32>,
    weights: PyReadonlyArray1<'_, f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let [own, others] = [left.as_slice()?, right.as_slice()?].map(bytemuck::cast_slice);
    Ok(nearjoin::linkage(own, others, weights.as_slice()?)
        .map_err(exception)?
        .into_flattened()
        .into_pyarray(left.py()))
}

/// Labels, probabilities, the number of clusters and the statistics.
#[pyfunction]
pub fn hdbscan<'py>(
    py: Python<'py>,
    request: Request<'_>,
    selecting: Selecting,
) -> PyResult<Bound<'py, PyTuple>> {
    let found = request.run(selecting.min_samples, |sides, options| {
        Hdbscan::new(sides.left)
            .min_cluster_size(selecting.min_cluster_size)
            .min_samples(selecting.min_samples)
            .max_cluster_size(selecting.max_cluster_size)
            .cluster_selection_method(selecting.method.parse()?)
            .cluster_selection_epsilon(selecting.epsilon)
            .allow_single_cluster(selecting.allow_single_cluster)
            .options(options)
            .clusters()
    })?;
    (
        found.labels.into_pyarray(py),
        found.probabilities.into_pyarray(py),
        found.count,
        pythonize(py, &found.stats)?,
    )
        .into_pyobject(py)
}
