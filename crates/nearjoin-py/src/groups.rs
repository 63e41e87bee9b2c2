//! DBSCAN and deduplication.

use nearjoin::resident::CardClusters;
use nearjoin::{Column, Dbscan, Dedup};
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::call::run;
use crate::cost::{Right, cost};
use crate::output::rows;
use crate::request::{Request, Sides, column};
use crate::tables::Values;
use crate::tensors::CardArray;

fn clustering<'a>(sides: Sides<'a>, eps: f64, min_samples: usize, weights: Option<Column<'a>>) -> Dbscan<'a> {
    let dbscan = weights.into_iter().fold(Dbscan::new(sides.left, eps, min_samples), Dbscan::sample_weight);
    sides.by.iter().fold(dbscan, |dbscan, [keys, _]| dbscan.by(keys))
}

/// Labels, core flags, the number of clusters and the statistics.
#[pyfunction]
pub fn dbscan<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    min_samples: usize,
    weights: Option<Bound<'_, Values>>,
) -> PyResult<Bound<'py, PyTuple>> {
    let weights = weights.as_ref().map(column).transpose()?;
    let found = request
        .run(0, |sides, options| clustering(sides, eps, min_samples, weights).options(options).clusters())?;
    (found.labels.into_pyarray(py), found.core.into_pyarray(py), found.count, pythonize(py, &found.stats)?)
        .into_pyobject(py)
}

/// The same on the card.
#[pyfunction]
pub fn dbscan_on_card<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    min_samples: usize,
    weights: Option<Bound<'_, Values>>,
) -> PyResult<Bound<'py, PyTuple>> {
    let weights = weights.as_ref().map(column).transpose()?;
    let found = request.run(0, |sides, options| {
        CardClusters::of(&clustering(sides, eps, min_samples, weights).options(options))
    })?;
    let (labels, core) = (CardArray::new::<i32, _>(found.labels), CardArray::of_flags(found.core));
    (labels, core, found.count, pythonize(py, &found.stats)?).into_pyobject(py)
}

/// The five columns of verdicts and the statistics. The request's right side is the set to check against.
#[pyfunction]
pub fn dedup<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    prefer: Option<Bound<'_, Values>>,
) -> PyResult<Bound<'py, PyTuple>> {
    let Sides { left, right, by, .. } = request.sides()?;
    let dedup = by.iter().fold(Dedup::new(left, eps), |dedup, [own, others]| dedup.by(own, others));
    let mut dedup = match right {
        Right::Left => dedup,
        Right::Points(others) => dedup.against(others),
        Right::Index(index) => dedup.against_index(index),
    };
    if let Some(values) = &prefer {
        dedup = dedup.prefer(column(values)?);
    }
    let cost = cost(left, Right::Left, 0).max(cost(left, right, 0));
    let found = run(py, request.settings.clone(), cost, |options| dedup.options(options).verdicts())?;
    let against = found.against.map(|nearest| rows(py, nearest));
    let distances = (found.distance.into_pyarray(py), found.against_distance.map(|own| own.into_pyarray(py)));
    (
        found.keep.into_pyarray(py),
        rows(py, found.duplicate_of),
        against,
        distances.0,
        distances.1,
        pythonize(py, &found.stats)?,
    )
        .into_pyobject(py)
}
