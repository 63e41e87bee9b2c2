//! The index that is built once and queried many times. A query names it as the right side of a request.

use nearjoin::Points;
use numpy::ndarray::Array2;
use numpy::{PyArray1, PyUntypedArray, PyUntypedArrayMethods, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyTuple};
use pythonize::pythonize;

use crate::call::{Settings, run};
use crate::cost::{Right, cost};
use crate::input::{Array, points};

/// An index, and its own copy of the points. It never changes, so threads share it without a lock.
#[pyclass(frozen, module = "nearjoin._native")]
pub struct Index(pub nearjoin::Index, Py<PyUntypedArray>);

#[pymethods]
impl Index {
    #[new]
    fn new(array: Array<'_>, settings: Settings) -> PyResult<Self> {
        if array.getattr("nbytes")?.extract::<u64>()? > settings.budget() {
            return Err(PyValueError::new_err(
                "the index's copy of the points does not fit in memory; allow more, or join them without an index",
            ));
        }
        let own = array.call_method1("copy", ("K",))?.cast_into::<PyUntypedArray>()?;
        own.call_method1("setflags", (false,))?;
        // SAFETY: nothing writes to the copy, and it is dropped after the index.
        let points = unsafe { std::mem::transmute::<Points<'_>, Points<'static>>(points(&own)?) };
        let build = |options| nearjoin::Index::borrowing(points, options);
        run(array.py(), settings, cost(points, Right::Left, 0), build).map(|index| Self(index, own.unbind()))
    }

    /// Its copy of them, which must not be changed.
    fn points(&self, py: Python<'_>) -> Py<PyUntypedArray> {
        self.1.clone_ref(py)
    }

    fn __len__(&self) -> usize {
        self.0.rows()
    }

    fn columns(&self) -> usize {
        self.0.columns()
    }

    /// Indices, distances and statistics, as from `knn_neighbors` but with a row for each query. `None` unless the arguments are
    /// plain, and so few that this need not release the GIL.
    fn look_up_nearest<'py>(
        &self,
        queries: Bound<'py, PyAny>,
        k: Bound<'py, PyAny>,
        max_distance: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let (py, k) = (queries.py(), k.cast_exact::<PyInt>().ok().and_then(|k| k.extract::<usize>().ok()));
        let eps = max_distance.as_ref().map_or(Some(f64::INFINITY), plain_distance);
        let found = k
            .zip(eps)
            .zip(plain_points(&queries))
            .and_then(|((k, eps), points)| self.0.look_up(points, eps, Some(k)));
        let Some((found, k)) = found.zip(k) else { return Ok(None) };
        let shape = [found.right.len() / k, k];
        let indices = Array2::from_shape_vec(shape, bytemuck::cast_vec::<u32, i32>(found.right))
            .expect("lists are whole");
        let distances = Array2::from_shape_vec(shape, found.distances).expect("lists are whole");
        (indices.to_pyarray(py), distances.to_pyarray(py), pythonize(py, &found.stats)?)
            .into_pyobject(py)
            .map(Some)
    }

    /// The same for `range_pairs`, or else for `range_graph`.
    fn look_up_within<'py>(
        &self,
        queries: Bound<'py, PyAny>,
        eps: Bound<'py, PyAny>,
        as_pairs: bool,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let asked = plain_points(&queries).zip(plain_distance(&eps));
        let (py, Some(found)) =
            (queries.py(), asked.and_then(|(points, eps)| self.0.look_up(points, eps, None)))
        else {
            return Ok(None);
        };
        let rows = |rows: &[u32]| PyArray1::<i32>::from_slice(py, bytemuck::cast_slice(rows));
        let first = match as_pairs {
            true => rows(&found.left()).into_any(),
            false => PyArray1::<i64>::from_slice(py, bytemuck::cast_slice(&found.offsets)).into_any(),
        };
        (first, rows(&found.right), found.distances.to_pyarray(py), pythonize(py, &found.stats)?)
            .into_pyobject(py)
            .map(Some)
    }

    /// The statistics of the build.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.stats())?)
    }
}

/// A subclass of the array may have a mask or a unit.
fn plain_points<'a>(queries: &'a Bound<'_, PyAny>) -> Option<Points<'a>> {
    let array = queries.cast_exact::<PyUntypedArray>().ok().filter(|array| array.is_aligned())?;
    points(array).ok()
}

fn plain_distance(value: &Bound<'_, PyAny>) -> Option<f64> {
    (value.is_instance_of::<PyFloat>() || value.is_exact_instance_of::<PyInt>())
        .then(|| value.extract().ok())?
}
