//! One part of a join that is spread over several processes. `nearjoin._part` is the layer over it.

use nearjoin::parts::{self, PartRows, Search};
use numpy::IntoPyArray;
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

#[pymethods]
impl Part {
    #[new]
    fn new(job: Job, first: u64, rows: usize) -> PyResult<Self> {
        let Job { radius, include_self, distances, .. } = job;
        let search = job.k.map_or(Search::Range { eps: radius, distances }, |k| Search::Nearest {
            k,
            max_distance: radius,
            include_self,
        });
        let new = || {
            parts::Part::new(
                (first, rows),
                job.same,
                (search, job.how.parse()?),
                job.counting,
                &job.settings.into_options()?,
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
        first: u64,
        settings: Settings,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, left, right) = (left.py(), points(&left)?, points(&right)?);
        let stats = run(py, settings, cost(left, Right::Points(right), 0), |options| {
            self.0.add(left, (right, first), options)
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
