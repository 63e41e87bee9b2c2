//! Arrow's C interface, through the capsules of its Python protocol.

use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::iter;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchIterator, make_array, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, SchemaRef};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator};

use super::Column;
use super::column::{batches, malformed};

type Metadata = HashMap<String, String>;

const STREAM: &CStr = c"arrow_array_stream";

/// The columns of anything with `__arrow_c_stream__` or `__arrow_c_array__`, and its metadata if it is a table.
#[pyfunction]
pub fn import_arrow(source: Bound<'_, PyAny>) -> PyResult<(Vec<Column>, Option<Metadata>)> {
    let unreadable = |error| PyTypeError::new_err(format!("its Arrow data cannot be read: {error}"));
    let whole = if source.hasattr("__arrow_c_stream__")? {
        let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        // SAFETY: a capsule of this name holds a stream, and taking it leaves a released one.
        let stream =
            unsafe { FFI_ArrowArrayStream::from_raw(capsule.pointer_checked(Some(STREAM))?.as_ptr().cast()) };
        source.py().detach(|| drain(stream))
    } else {
        let capsules = source.call_method0("__arrow_c_array__")?;
        let (schema, array): (Bound<'_, PyCapsule>, Bound<'_, PyCapsule>) = capsules.extract()?;
        let (schema, array) =
            (schema.pointer_checked(Some(c"arrow_schema"))?, array.pointer_checked(Some(c"arrow_array"))?);
        // SAFETY: capsules of these names hold a schema and an array of it, and taking that leaves a released one.
        let (schema, array) = unsafe {
            (schema.cast::<FFI_ArrowSchema>().as_ref(), FFI_ArrowArray::from_raw(array.as_ptr().cast()))
        };
        Field::try_from(schema).and_then(|field| Ok(Column { chunks: vec![chunk(array, &field)?], field }))
    };
    let whole = whole.map_err(unreadable)?;
    let DataType::Struct(fields) = whole.field.data_type() else { return Ok((vec![whole], None)) };
    let member = |(place, field): (usize, &Arc<Field>)| {
        let chunks = whole.chunks.iter().map(|chunk| {
            let own = chunk.as_struct().column(place);
            if chunk.null_count() == 0 || *own.data_type() == DataType::Null {
                return Ok(own.clone());
            }
            let nulls = NullBuffer::union(chunk.nulls(), own.nulls());
            own.to_data().into_builder().nulls(nulls).build().map(make_array)
        });
        let field = field
            .as_ref()
            .clone()
            .with_nullable(field.is_nullable() || whole.chunks.iter().any(|chunk| chunk.null_count() > 0));
        Ok(Column { field, chunks: chunks.collect::<Result<_, _>>().map_err(unreadable)? })
    };
    Ok((fields.iter().enumerate().map(member).collect::<PyResult<_>>()?, Some(whole.field.metadata().into())))
}

/// The library's own reader takes only a stream of tables, and not one of a column.
fn drain(mut stream: FFI_ArrowArrayStream) -> Result<Column, ArrowError> {
    let ended = || ArrowError::CDataInterface("the stream has been read already".into());
    let (get_schema, get_next) =
        stream.release().and(stream.get_schema().zip(stream.get_next())).ok_or_else(ended)?;
    let check = |stream: &mut FFI_ArrowArrayStream, status| {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the last call on the stream has failed, so it has a message or null.
        let message =
            stream.get_last_error().map(|get| unsafe { get(stream) }).filter(|text| !text.is_null());
        // SAFETY: that is valid until the next call.
        let message = message.map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
        Err(ArrowError::CDataInterface(message.unwrap_or(format!("error {status}"))))
    };
    let mut schema = FFI_ArrowSchema::empty();
    // SAFETY: the function is the stream's own.
    let status = unsafe { get_schema(&raw mut stream, &raw mut schema) };
    check(&mut stream, status)?;
    let mut column = Column { field: Field::try_from(&schema)?, chunks: Vec::new() };
    loop {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: likewise.
        let status = unsafe { get_next(&raw mut stream, &raw mut array) };
        check(&mut stream, status)?;
        if array.is_released() {
            return Ok(column);
        }
        column.chunks.push(chunk(array, &column.field)?);
    }
}

fn chunk(mut array: FFI_ArrowArray, field: &Field) -> Result<ArrayRef, ArrowError> {
    // SAFETY: the array came with this field, is ours now, and has the layout that the interface prescribes.
    let mut data = unsafe {
        forget_null_buffers((&raw mut array).cast(), &ArrayData::new_empty(field.data_type()));
        from_ffi_and_data_type(array, field.data_type().clone())
    }?;
    data.align_buffers();
    Ok(make_array(data))
}

/// The start of the interface's `ArrowArray`, whose members the library keeps to itself.
#[repr(C)]
struct RawArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *const *const c_void,
    children: *const *mut RawArray,
    dictionary: *mut RawArray,
}

/// Polars gives an array of the null type one unused buffer, which the library refuses.
///
/// # Safety
///
/// `array` must be null, or a valid array with the type of `shape` that nothing else is using.
unsafe fn forget_null_buffers(array: *mut RawArray, shape: &ArrayData) {
    // SAFETY: the caller promises that of the array, and so of its children.
    unsafe {
        let Some(array) = array.as_mut() else { return };
        match shape.data_type() {
            DataType::Null => array.n_buffers = 0,
            DataType::Dictionary(..) => forget_null_buffers(array.dictionary, &shape.child_data()[0]),
            _ => (0..array.n_children as usize)
                .zip(shape.child_data())
                .for_each(|(place, shape)| forget_null_buffers(*array.children.add(place), shape)),
        }
    }
}

/// A stream of a table with these names and columns. With `tables`, an iterator over such tables, it has their rows instead.
#[pyfunction]
pub fn export_stream<'py>(
    py: Python<'py>,
    columns: Vec<(String, Column)>,
    metadata: Metadata,
    tables: Option<Py<PyIterator>>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let (schema, first) = batches(columns, metadata).map_err(malformed)?;
    let (own, first) = (schema.clone(), if tables.is_some() { Vec::new() } else { first });
    let next = move || {
        let tables = tables.as_ref()?;
        let columns = Python::attach(|py| tables.bind(py).clone().next().map(|columns| columns?.extract()))?;
        Some(
            columns
                .map_err(|error: PyErr| ArrowError::ExternalError(error.into()))
                .and_then(|columns| batches(columns, HashMap::new())),
        )
    };
    let later = iter::from_fn(next).flat_map(move |table| match table {
        Ok((_, batches)) => batches.iter().map(|batch| conform(batch, &own)).collect(),
        Err(error) => vec![Err(error)],
    });
    let reader = RecordBatchIterator::new(first.into_iter().map(Ok).chain(later), schema);
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
}

/// Python's objects show no type where all are null.
fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let column = |(column, field): (&ArrayRef, &Arc<Field>)| match column.data_type() {
        DataType::Null => new_null_array(field.data_type(), column.len()),
        _ => column.clone(),
    };
    RecordBatch::try_new(schema.clone(), batch.columns().iter().zip(schema.fields()).map(column).collect())
}
