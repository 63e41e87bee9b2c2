//! Neighbour lists for atoms.

use nearjoin::resident::CardEntries;
use nearjoin::{Cell, Entries, NeighborList};
use numpy::{IntoPyArray, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::output::rows;
use crate::request::{Request, Sides};
use crate::tensors::{CardArray, CardKeys};

fn cells(vectors: PyReadonlyArray3<'_, f64>, pbc: PyReadonlyArray2<'_, bool>) -> Vec<Cell> {
    let (vectors, pbc) = (vectors.as_array(), pbc.as_array());
    let cell = |own: usize| Cell {
        vectors: [0, 1, 2].map(|axis| [0, 1, 2].map(|x| vectors[[own, axis, x]])),
        pbc: [0, 1, 2].map(|axis| pbc[[own, axis]]),
    };
    (0..pbc.nrows()).map(cell).collect()
}

fn listing<'a>(sides: Sides<'a>, eps: f64, cells: &[Cell], half: bool) -> NeighborList<'a> {
    let list = NeighborList::new(sides.left, eps).cells(cells).half(half);
    sides.by.iter().fold(list, |list, [keys, _]| list.by(keys))
}

/// Left rows, right rows, shifts, distances, vectors and the statistics. Shifts and vectors are flat.
#[pyfunction]
pub fn neighbor_list<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    cell_vectors: PyReadonlyArray3<'_, f64>,
    pbc: PyReadonlyArray2<'_, bool>,
    half: bool,
) -> PyResult<Bound<'py, PyTuple>> {
    let cells = cells(cell_vectors, pbc);
    let (Entries { left, right, shifts, distance, vectors, .. }, stats) =
        request.run(64, |sides, options| listing(sides, eps, &cells, half).options(options).entries())?;
    let (shifts, vectors) =
        (shifts.into_flattened().into_pyarray(py), vectors.into_flattened().into_pyarray(py));
    (rows(py, left), rows(py, right), shifts, distance.into_pyarray(py), vectors, pythonize(py, &stats)?)
        .into_pyobject(py)
}

/// The same on the card. Any `keys` serve while the positions are there.
#[pyfunction]
pub fn neighbor_list_on_card<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    cell_vectors: PyReadonlyArray3<'_, f64>,
    pbc: PyReadonlyArray2<'_, bool>,
    half: bool,
    keys: Option<&CardKeys>,
) -> PyResult<Bound<'py, PyTuple>> {
    let (cells, keys) = (cells(cell_vectors, pbc), keys.map(|keys| &keys.0));
    let (CardEntries { left, right, shifts, distance, vectors }, stats) = request
        .run(0, |sides, options| {
            CardEntries::of(&listing(sides, eps, &cells, half).options(options), keys)
        })?;
    let ([left, right], [distance, vectors]) =
        ([left, right].map(CardArray::new::<i32, _>), [distance, vectors].map(CardArray::new::<f64, _>));
    (left, right, CardArray::new::<i32, _>(shifts), distance, vectors, pythonize(py, &stats)?)
        .into_pyobject(py)
}
