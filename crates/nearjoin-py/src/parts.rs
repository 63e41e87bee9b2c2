//! One part of a join that is spread over several processes. `nearjoin._part` is the layer over it.

use nearjoin::parts::{self, Boxes, Numbers, PartJob, PartRows, Query};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::call::{Settings, exception, run};
use crate::cost::{Right, cost};
use crate::input::{Array, points};
use crate::output::counts;

#[pyclass(module = "nearjoin._native")]
pub struct Part(parts::Part);

/// What a part looks for, read from the attributes of `nearjoin._part.Job`.
#[derive(FromPyObject)]
pub struct Job {
    radius: f64,
    k: Option<usize>,
    include_self: bool,
    distances: bool,
    counting: bool,
    how: String,
    same: bool,
    settings: Settings,
}

/// The number of the first of some consecutive rows, or that of each row.
#[derive(FromPyObject)]
pub enum RowNumbers<'py> {
    Each(PyReadonlyArray1<'py, i64>),
    First(u64),
}

impl From<RowNumbers<'_>> for Numbers {
    fn from(numbers: RowNumbers<'_>) -> Self {
        match numbers {
            RowNumbers::Each(each) => {
                Self::Listed(each.as_array().iter().map(|&number| number as u64).collect())
            }
            RowNumbers::First(first) => Self::starting_at(first),
        }
    }
}

#[pymethods]
impl Part {
    #[new]
    fn new(job: Job, numbers: RowNumbers<'_>, rows: usize) -> PyResult<Self> {
        let Job { radius, k, include_self, distances, counting, how, same, settings } = job;
        let new = || {
            let how = how.parse()?;
            let query = k.map_or_else(
                || Ok(Query::within(radius, same, how)),
                |k| Query::nearest(k, radius, same, include_self),
            )?;
            let query = settings.named_metric()?.unwrap_or_default().check(query)?;
            parts::Part::new(
                PartJob { query, how, distances, counting },
                numbers.into(),
                rows,
                &settings.into_options()?,
            )
        };
        new().map(Self).map_err(exception)
    }

    fn reach(&self) -> f64 {
        self.0.reach()
    }

    fn first_wanted(&self) -> u64 {
        self.0.first_wanted()
    }

    /// Returns the statistics.
    fn add<'py>(
        &mut self,
        left: Array<'py>,
        right: Array<'py>,
        numbers: RowNumbers<'py>,
        settings: Settings,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, left, right) = (left.py(), points(&left)?, points(&right)?);
        let numbers = numbers.into();
        let stats = run(py, settings, cost(left, Right::Points(right), 0), |options| {
            self.0.add(left, right, numbers, options)
        })?;
        Ok(pythonize(py, &stats)?)
    }

    fn count(&self) -> u64 {
        self.0.count()
    }

    fn rows<'py>(&self, py: Python<'py>, right_rows: u64) -> PyResult<Bound<'py, PyTuple>> {
        let PartRows { left, right, distances } = py.detach(|| self.0.rows(right_rows));
        (counts(py, left), counts(py, right), distances.into_pyarray(py)).into_pyobject(py)
    }

    fn table<'py>(&self, py: Python<'py>, right_rows: u64) -> PyResult<Bound<'py, PyTuple>> {
        let (rows, distances) = py.detach(|| self.0.table(right_rows));
        (counts(py, rows), distances.into_pyarray(py)).into_pyobject(py)
    }
}

/// The lowest and the highest value of the valid rows, for one leading column after another.
#[pyfunction]
pub fn box_of<'py>(array: Array<'py>, settings: Settings) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, points) = (array.py(), points(&array)?);
    let bounds =
        run(py, settings, 0, |options| Boxes::new(&options, points.columns())?.around(points, &options))?;
    Ok(bounds.into_flattened().into_pyarray(py))
}

/// The leaf of each row, among the so many that a sample is split into.
#[pyfunction]
pub fn leaves_of<'py>(
    array: Array<'py>,
    sample: Array<'py>,
    count: usize,
    settings: Settings,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let (py, points, sample) = (array.py(), points(&array)?, points(&sample)?);
    let split = |options| Boxes::new(&options, points.columns())?.leaves(points, sample, count, &options);
    Ok(run(py, settings, 0, split)?.into_pyarray(py))
}

/// The valid rows that may be within `reach` of a row in a box.
#[pyfunction]
pub fn rows_in_reach<'py>(
    array: Array<'py>,
    bounds: Vec<[f64; 2]>,
    reach: f64,
    settings: Settings,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let (py, points) = (array.py(), points(&array)?);
    let pick = |options| Boxes::new(&options, points.columns())?.in_reach(points, &bounds, reach, &options);
    Ok(run(py, settings, 0, pick)?.into_pyarray(py))
}

/// For each of some boxes, a distance that none of its rows falls below to a row in `own`. The input has so many `columns`.
#[pyfunction]
pub fn box_distances(
    own: Vec<[f64; 2]>,
    others: PyReadonlyArray1<'_, f64>,
    columns: usize,
    settings: Settings,
) -> PyResult<Vec<f64>> {
    let boxes =
        settings.into_options().and_then(|options| Boxes::new(&options, columns)).map_err(exception)?;
    Ok(others.as_slice()?.as_chunks().0.chunks(own.len()).map(|other| boxes.distance(&own, other)).collect())
}
