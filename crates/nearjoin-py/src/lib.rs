//! The extension module `nearjoin._native`.
//!
//! The package in `python/nearjoin` brings arrays and options into the forms accepted here, and wraps what
//! comes back. `_native.pyi` there lists the signatures.

mod atoms;
mod batches;
mod call;
mod command;
mod cost;
mod equi;
mod estimate;
mod groups;
mod hierarchy;
mod index;
mod input;
mod knn;
mod output;
mod parts;
mod range;
mod reductions;
mod request;
mod tables;
mod tensors;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::path::PathBuf;

    use nearjoin::{Metric, Unit};
    use numpy::{PyArray1, PyReadonlyArray1};
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::atoms::{neighbor_list, neighbor_list_on_card};
    #[pymodule_export]
    use crate::batches::Batches;
    use crate::call::exception;
    #[pymodule_export]
    use crate::command::command;
    #[pymodule_export]
    use crate::equi::{equi_count, equi_explain, equi_groups, equi_pairs};
    #[pymodule_export]
    use crate::estimate::Forecasts;
    #[pymodule_export]
    use crate::groups::{dbscan, dbscan_on_card, dedup};
    #[pymodule_export]
    use crate::hierarchy::{hdbscan, linkage, spanning_tree, spanning_tree_on_card};
    #[pymodule_export]
    use crate::index::Index;
    #[pymodule_export]
    use crate::knn::{knn_explain, knn_neighbors, knn_on_card};
    #[pymodule_export]
    use crate::parts::{Part, box_distances, box_of, leaves_of, rows_in_reach};
    #[pymodule_export]
    use crate::range::{
        range_count, range_explain, range_graph, range_on_card, range_pairs, range_row_counts,
    };
    #[pymodule_export]
    use crate::reductions::{match_pairs, range_aggregate, range_histogram};
    #[pymodule_export]
    use crate::tables::{
        Column, Input, RowReader, Tables, Values, coordinates, data_files, export_stream, import_arrow,
        key_names,
    };
    #[pymodule_export]
    use crate::tensors::{CardArray, CardKeys, CardPoints, Tensor, download, wait_for};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Whether a GPU is usable, the report as data, and the report as text.
    #[pyfunction]
    fn devices(py: Python<'_>) -> PyResult<(bool, Bound<'_, PyAny>, String)> {
        let devices = py.detach(nearjoin::devices);
        Ok((devices.has_gpu(), pythonize::pythonize(py, &devices)?, devices.to_string()))
    }

    /// The bytes in a size such as `64M` or `1GiB`, if it is one.
    #[pyfunction]
    fn parse_size(text: &str) -> Option<u64> {
        text.parse().ok().map(|size: bytesize::ByteSize| size.as_u64())
    }

    /// A distance such as `10km` in `unit` or else in its own, and that unit.
    #[pyfunction]
    fn parse_distance(text: &str, unit: Option<&str>) -> PyResult<(f64, Option<String>)> {
        let (value, own) = Unit::split(text).map_err(exception)?;
        let Some(own) = own else { return Ok((value, None)) };
        let unit = unit.map_or(Ok(own), str::parse).map_err(exception)?;
        if own.is_time() != unit.is_time() {
            return Err(pyo3::exceptions::PyValueError::new_err(format!(
                "{text:?} cannot be converted to {unit}; give all distances units of one kind"
            )));
        }
        Ok((own.convert(value, unit), Some(unit.to_string())))
    }

    /// Whether a unit measures time. One that is unknown is refused later.
    #[pyfunction]
    fn is_time(unit: &str) -> bool {
        unit.parse().is_ok_and(Unit::is_time)
    }

    /// Whether a row is the bits of its integers under a metric. One that is unknown is refused later.
    #[pyfunction]
    fn compares_bits(metric: &str) -> bool {
        metric.parse().is_ok_and(Metric::compares_bits)
    }

    /// The distance that keeps just the pairs with at least this similarity.
    #[pyfunction]
    fn eps_for(metric: &str, min_similarity: f64) -> PyResult<f64> {
        metric.parse().and_then(|metric: Metric| metric.eps_for(min_similarity)).map_err(exception)
    }

    /// The similarity for each distance, if the metric has one.
    #[pyfunction]
    fn similarities<'py>(
        metric: &str,
        distances: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<Option<Bound<'py, PyArray1<f64>>>> {
        let (of, values) = (metric.parse::<Metric>().map_err(exception)?.similarity(), distances.as_slice()?);
        Ok(of.map(|of| PyArray1::from_iter(distances.py(), values.iter().copied().map(of))))
    }

    /// Registers a folder in which to look for NVRTC.
    #[pyfunction]
    fn add_compiler_directory(directory: PathBuf) {
        nearjoin::add_compiler_directory(directory);
    }
}
