//! Neighbour lists for atoms.

use nearjoin::{Cell, Entries, NeighborList};
use numpy::{IntoPyArray, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::output::rows;
use crate::request::Request;

/// Left rows, right rows, shifts, distances, vectors and the statistics. Shifts and vectors are flat.
#[pyfunction]
pub fn neighbor_list<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    cells: PyReadonlyArray3<'_, f64>,
    pbc: PyReadonlyArray2<'_, bool>,
    half: bool,
) -> PyResult<Bound<'py, PyTuple>> {
    let (cells, pbc) = (cells.as_array(), pbc.as_array());
    let cell = |own: usize| Cell {
        vectors: [0, 1, 2].map(|axis| [0, 1, 2].map(|x| cells[[own, axis, x]])),
        periodic: [0, 1, 2].map(|axis| pbc[[own, axis]]),
    };
    let cells = Vec::from_iter((0..pbc.nrows()).map(cell));
    let (Entries { left, right, shifts, distance, vectors, .. }, stats) =
        request.run(64, |sides, options| {
            let list = NeighborList::new(sides.left, eps).cells(&cells).half(half).options(options);
            sides.by.iter().fold(list, |list, [keys, _]| list.by(keys)).entries()
        })?;
    let (shifts, vectors) =
        (shifts.into_flattened().into_pyarray(py), vectors.into_flattened().into_pyarray(py));
    (rows(py, left), rows(py, right), shifts, distance.into_pyarray(py), vectors, pythonize(py, &stats)?)
        .into_pyobject(py)
}
