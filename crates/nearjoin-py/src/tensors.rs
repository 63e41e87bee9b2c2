//! Other libraries' tensors, and results that stay on a card, both through DLPack.

use std::sync::Arc;

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice};
use dlpark::metadata::Dynamic;
use dlpark::python::{ExportRequest, ImportedDlpack, from_dlpack};
use dlpark::{DlpackElement, DlpackFlags, Managed, ManagedTensorBase};
use nearjoin::resident::{self, CardLists, Number};
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::call::{Settings, exception, run};
use crate::input::Array;

/// Keeps a tensor's memory alive.
#[pyclass(frozen, module = "nearjoin._native")]
pub struct Tensor {
    _owner: ImportedDlpack,
    #[pyo3(get)]
    address: u64,
    #[pyo3(get)]
    shape: Vec<i64>,
    /// In values.
    #[pyo3(get)]
    steps: Vec<i64>,
    /// DLPack's code of the type, and its bits.
    #[pyo3(get)]
    number: (u8, u32),
}

fn malformed(error: impl std::fmt::Display) -> PyErr {
    PyBufferError::new_err(error.to_string())
}

#[pymethods]
impl Tensor {
    #[new]
    fn new(capsule: Bound<'_, PyAny>) -> PyResult<Self> {
        let owner = from_dlpack(capsule.as_borrowed(), None, None)?;
        let tensor = owner.validate().map_err(malformed)?;
        let DLDataType { code, bits, lanes } = tensor.dtype();
        if lanes != 1 {
            return Err(PyTypeError::new_err("cannot join a tensor of vector types"));
        }
        // CuPy may divide a negative stride in bytes as if it had no sign (its issue 10172). Multiplying it back restores the sign.
        let (shape, bytes) = (tensor.shape().to_vec(), i64::from(bits / 8).max(1));
        let steps = tensor.strides_or_compact().map_err(malformed)?;
        let steps = steps.iter().map(|step| step.wrapping_mul(bytes) / bytes).collect();
        let address = tensor.data_ptr().addr() as u64 + tensor.byte_offset();
        Ok(Self { _owner: owner, address, shape, steps, number: (code.0, bits.into()) })
    }
}

/// Waits for all work on a card.
#[pyfunction]
pub fn wait_for(py: Python<'_>, gpu: usize) -> PyResult<()> {
    py.detach(|| resident::wait_for(gpu)).map_err(exception)
}

/// Some bytes of a card.
#[pyfunction]
pub fn download(py: Python<'_>, gpu: usize, address: u64, bytes: usize) -> PyResult<Bound<'_, PyArray1<u8>>> {
    Ok(py.detach(|| resident::download(gpu, address, bytes)).map_err(exception)?.into_pyarray(py))
}

/// A tensor that a join reads on its card.
#[pyclass(frozen, module = "nearjoin._native")]
pub struct CardPoints {
    pub points: resident::CardPoints,
    #[pyo3(get)]
    shape: (usize, usize),
    _tensor: Py<Tensor>,
}

#[pymethods]
impl CardPoints {
    /// `None` if the tensor has to go through the host. Other inputs need `beside` bytes on the card.
    #[staticmethod]
    fn of(
        tensor: Bound<'_, Tensor>,
        beside: usize,
        are_joined: bool,
        settings: Settings,
    ) -> PyResult<Option<Self>> {
        let Tensor { address, shape, steps, number, .. } = tensor.get();
        let kind = match number {
            (2, 16) => Number::F16,
            (4, 16) => Number::Bf16,
            (2, 32) => Number::F32,
            (2, 64) => Number::F64,
            (0, 8) => Number::I8,
            (1, 8) => Number::U8,
            _ => return Ok(None),
        };
        let (shape, steps) = match (&shape[..], &steps[..]) {
            (&[rows], &[step]) => ([rows as usize, 1], [step, 1]),
            (&[rows, columns], &[down, across]) => ([rows as usize, columns as usize], [down, across]),
            _ => return Ok(None),
        };
        let matrix = resident::CardMatrix { address: *address, number: kind, shape, steps };
        let read = |options| resident::CardPoints::new(matrix, beside, are_joined, &options);
        let points = run(tensor.py(), settings, 0, read)?;
        Ok(points.map(|points| Self { points, shape: shape.into(), _tensor: tensor.unbind() }))
    }

    fn __len__(&self) -> usize {
        self.shape.0
    }
}

/// A tensor of keys that a neighbour list reads on its card.
#[pyclass(frozen, module = "nearjoin._native")]
pub struct CardKeys(pub resident::CardKeys);

#[pymethods]
impl CardKeys {
    /// `None` if the tensor has to go through the host: unless it has an integer from 0 up to below `limit` for each row.
    #[staticmethod]
    fn of(tensor: Bound<'_, Tensor>, rows: u32, limit: u32, settings: Settings) -> PyResult<Option<Self>> {
        let Tensor { address, shape, steps, number, .. } = tensor.get();
        if shape[..] != [i64::from(rows)] || !matches!(number, (0, 32 | 64)) {
            return Ok(None);
        }
        let read =
            |options| resident::CardKeys::new(*address, number.1 == 64, steps[0], [rows, limit], &options);
        Ok(run(tensor.py(), settings, 0, read)?.map(Self))
    }
}

/// One column of a result, on a card.
#[pyclass(frozen, module = "nearjoin._native")]
pub struct CardArray {
    owner: Arc<dyn Send + Sync>,
    number: DLDataType,
    #[pyo3(get)]
    address: u64,
    #[pyo3(get)]
    size: usize,
}

impl CardArray {
    /// Row numbers and offsets are too small for their top bit, so the same bits serve as the signed type `S`.
    pub fn new<S: DlpackElement, T: Send + Sync + 'static>(array: resident::CardArray<T>) -> Self {
        Self { address: array.at(0), size: array.len(), number: S::DTYPE, owner: Arc::new(array) }
    }

    /// Each byte is 0 or 1.
    pub fn of_flags(array: resident::CardArray<u8>) -> Self {
        Self {
            number: DLDataType { code: DLDataTypeCode::BOOL, bits: 8, lanes: 1 },
            ..Self::new::<u8, _>(array)
        }
    }

    fn managed<M: ManagedTensorBase>(&self, device: DLDevice, shape: &[i64]) -> PyResult<Managed<M>> {
        let strides: Vec<i64> = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        let prepared = Dynamic::new(shape, &strides[..]).prepare_as::<M>().map_err(malformed)?;
        let mut tensor = prepared.initialize(Box::new(self.owner.clone()));
        tensor.set_device(device).set_dtype(self.number).set_data(self.address as *mut _);
        // SAFETY: the tensor owns the memory that it describes, and the package gives the shape of all its values.
        Ok(unsafe { tensor.finish() })
    }
}

#[pymethods]
impl CardArray {
    /// Puts a 1-D array of `int32` or `float64` on the card.
    #[new]
    fn upload(array: Array<'_>, settings: Settings) -> PyResult<Self> {
        use numpy::PyArrayMethods;
        if let Ok(rows) = array.cast::<PyArray1<i32>>() {
            let rows = rows.readonly();
            let rows = rows.as_slice()?;
            return run(array.py(), settings, 0, |options| CardLists::upload(rows, &options))
                .map(Self::new::<i32, _>);
        }
        let distances = array.cast::<PyArray1<f64>>()?.readonly();
        let distances = distances.as_slice()?;
        run(array.py(), settings, 0, |options| CardLists::upload(distances, &options))
            .map(Self::new::<f64, _>)
    }

    /// The capsule of `__dlpack__`. No work is pending, so any stream may read it.
    fn export(
        &self,
        py: Python<'_>,
        gpu: i32,
        shape: Vec<i64>,
        max_version: Option<(u32, u32)>,
        target: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        let (device, request) = (DLDevice::cuda(gpu), ExportRequest::parse(None, max_version, target, copy)?);
        let (legacy, versioned) = (|| self.managed(device, &shape), || self.managed(device, &shape));
        request.export_zero_copy(py, device, DlpackFlags::empty(), legacy, versioned)
    }
}

/// Offsets or left rows unless it is a table; right rows; distances or `None`; and the statistics.
pub fn columns(py: Python<'_>, lists: CardLists) -> PyResult<Bound<'_, PyTuple>> {
    let first = lists.offsets.map(CardArray::new::<i64, _>).or(lists.left.map(CardArray::new::<i32, _>));
    let (right, distances) =
        (CardArray::new::<i32, _>(lists.right), lists.distances.map(CardArray::new::<f64, _>));
    (first, right, distances, pythonize(py, &lists.stats)?).into_pyobject(py)
}
