//! The size of a range join at every eps.

use nearjoin::{Estimate, Forecast};
use pyo3::prelude::*;
use pythonize::pythonize;

use crate::call::exception;
use crate::cost::Right;
use crate::request::{Request, Sides};

/// The fields of `nearjoin.Forecast`.
type Row = (f64, f64, u64, u64, u64, u64);

fn row(row: Forecast) -> Row {
    (row.eps, row.neighbors, row.pairs, row.low, row.high, row.bytes)
}

/// The joined samples, which answer questions without the input.
#[pyclass(frozen, module = "nearjoin._native")]
pub struct Forecasts(nearjoin::Forecasts);

#[pymethods]
impl Forecasts {
    #[new]
    fn new(request: Request<'_>, neighbors: Option<f64>, plot: bool) -> PyResult<Self> {
        request.run(0, |Sides { left, right, .. }, options| {
            let mut estimate = Estimate::new(left).plot(plot).options(options);
            if let Right::Points(right) = right {
                estimate = estimate.right(right);
            }
            neighbors.into_iter().fold(estimate, Estimate::neighbors).forecasts().map(Self)
        })
    }

    fn table(&self) -> Vec<Row> {
        self.0.table.iter().copied().map(row).collect()
    }

    fn at(&self, eps: f64) -> PyResult<Row> {
        self.0.at(eps).map(row).map_err(exception)
    }

    fn eps_for(&self, neighbors: f64) -> PyResult<f64> {
        self.0.eps_for(neighbors).map_err(exception)
    }

    fn svg(&self) -> Option<&str> {
        self.0.svg.as_deref()
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.stats)?)
    }

    fn explain(&self) -> String {
        self.0.explain()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}
