//! Matches, histograms and aggregates, none of which holds all pairs.

use nearjoin::{Aggregate, Match, RangeHistogram};
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::call::exception;
use crate::cost::Right;
use crate::output::{counts, measures};
use crate::range::{join, of_pairs};
use crate::request::{Request, Sides, column};
use crate::tables::Values;

/// What `range_pairs` returns.
#[pyfunction]
pub fn match_pairs<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    keep: &str,
) -> PyResult<Bound<'py, PyTuple>> {
    let keep = keep.parse().map_err(exception)?;
    let pairs = request.run(1, |Sides { left, right, how, by, conditions, shard }, options| {
        let Right::Points(right) = right else { unreachable!("a match has two sets") };
        let join =
            Match::new(left, right, eps).keep(keep).how(how).conditions(by, conditions).options(options);
        shard.into_iter().fold(join, |join, (index, count)| join.shard(index, count)).pairs()
    })?;
    of_pairs(py, pairs)
}

/// Counts, sums or `None`, and the statistics.
#[pyfunction]
pub fn range_histogram<'py>(
    py: Python<'py>,
    request: Request<'_>,
    edges: Vec<f64>,
    weights: [Option<Bound<'_, Values>>; 2],
) -> PyResult<Bound<'py, PyTuple>> {
    let [own, others] = weights.each_ref().map(|weights| weights.as_ref().map(column).transpose());
    let (own, others) = (own?, others?);
    let found = request.run(0, |Sides { left, right, by, conditions, .. }, options| {
        let mut join = RangeHistogram::new(left, &edges).conditions(by, conditions).options(options);
        if let Right::Points(right) = right {
            join = join.right(right);
        }
        let join = own.into_iter().fold(join, RangeHistogram::weights);
        others.into_iter().fold(join, RangeHistogram::right_weights).histogram()
    })?;
    (counts(py, found.counts), found.sums.map(|sums| sums.into_pyarray(py)), pythonize(py, &found.stats)?)
        .into_pyobject(py)
}

/// Counts, each measure with its mask, and the statistics.
#[pyfunction]
pub fn range_aggregate<'py>(
    py: Python<'py>,
    request: Request<'_>,
    eps: f64,
    terms: Vec<(String, Bound<'_, Values>)>,
) -> PyResult<Bound<'py, PyTuple>> {
    let terms = terms
        .iter()
        .map(|(name, values)| Ok((name.parse::<Aggregate>().map_err(exception)?, column(values)?)));
    let terms = terms.collect::<PyResult<Vec<_>>>()?;
    let found = request.run(0, |sides, options| join(sides, eps).options(options).aggregate(&terms))?;
    (counts(py, found.counts), measures(py, found.measures)?, pythonize(py, &found.stats)?).into_pyobject(py)
}
