//! One Arrow column, which may borrow NumPy's memory.

use std::collections::{BTreeSet, HashMap};
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::types::*;
use arrow_array::{Array as _, ArrayRef, ArrowPrimitiveType, RecordBatch, make_array, new_empty_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use nearjoin_io::{Origin, ReadOptions, to_text, to_text_of};
use nearjoin_table::Kind;
use numpy::{
    IntoPyArray, PyArray1, PyArrayDescrMethods, PyArrayMethods, PyReadonlyArray1, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use super::{table_exception, text};
use crate::input::Array;

/// Which rows are null. Any byte but 0 is true.
type Missing<'py> = Option<PyReadonlyArray1<'py, u8>>;

/// Values, which of them are null, and their type.
type Copied<'py> = (Bound<'py, PyAny>, Bound<'py, PyArray1<bool>>, String);

/// Where a list starts and ends among the items, unless it is null.
type Span = Option<(usize, usize)>;

#[derive(Clone)]
#[pyclass(frozen, from_py_object, module = "nearjoin._native")]
pub struct Column {
    pub field: Field,
    pub chunks: Vec<ArrayRef>,
}

#[pymethods]
impl Column {
    /// From the bytes that a pickle holds.
    #[new]
    fn new(stream: &[u8]) -> PyResult<Self> {
        let reader = StreamReader::try_new(stream, None).map_err(malformed)?;
        let field = reader.schema().field(0).clone();
        let chunks =
            reader.map(|batch| Ok(batch?.column(0).clone())).collect::<Result<_, _>>().map_err(malformed)?;
        Ok(Self { field, chunks })
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        let write = || {
            let (schema, batches) = batches(vec![(self.name(), self.clone())], HashMap::new())?;
            let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
            batches.iter().try_for_each(|batch| writer.write(batch))?;
            writer.into_inner()
        };
        Ok((PyBytes::new(py, &write().map_err(malformed)?),))
    }

    /// Borrows contiguous arrays as the buffers of a type, which is spelt as in Arrow's C interface. Booleans have a byte each.
    /// A list has its items as `child`.
    #[staticmethod]
    #[pyo3(signature = (format, rows, buffers = Vec::new(), missing = None, child = None))]
    fn of_buffers(
        format: &str,
        rows: usize,
        buffers: Vec<Array<'_>>,
        missing: Missing<'_>,
        child: Option<Self>,
    ) -> PyResult<Self> {
        let items =
            child.iter().map(|items| FFI_ArrowSchema::try_from(items.field.clone().with_name("item")));
        let schema =
            FFI_ArrowSchema::try_new(format, items.collect::<Result<_, _>>().map_err(malformed)?, None);
        let data_type = schema.and_then(|schema| DataType::try_from(&schema)).map_err(malformed)?;
        let mut buffers = buffers.iter().map(borrow).collect::<PyResult<Vec<_>>>()?;
        if let (DataType::Boolean, [bytes]) = (&data_type, &mut buffers[..]) {
            *bytes = BooleanBuffer::collect_bool(bytes.len(), |row| bytes[row] != 0).into_inner();
        }
        let children = child.iter().map(|items| Ok(items.whole()?.to_data())).collect::<PyResult<_>>()?;
        let data = ArrayData::builder(data_type)
            .len(rows)
            .buffers(buffers)
            .child_data(children)
            .nulls(nulls(&missing)?);
        Ok(make_array(data.align_buffers(true).build().map_err(malformed)?).into())
    }

    /// Text from a contiguous array of NumPy's `U` or `S`, or of objects, among which NaN and `nulls` are null. `None` if an
    /// object is no `str`, if none is, or if UTF-8 cannot hold a letter.
    #[staticmethod]
    fn of_text(
        array: Array<'_>,
        missing: Missing<'_>,
        nulls: Bound<'_, PyTuple>,
        threads: usize,
    ) -> PyResult<Option<Self>> {
        let (kind, width) = (array.dtype().kind(), array.dtype().itemsize());
        let (masked, rows) = (self::nulls(&missing)?, array.len());
        let chunk = if kind == b'O' {
            text::of_objects(&array, masked, &nulls)?
        } else {
            let padded = borrow(&array)?;
            array.py().detach(|| {
                text::of_padded(
                    &padded,
                    text::Padded { rows, width, is_unicode: kind == b'U' },
                    masked,
                    threads,
                )
            })
        };
        Ok(chunk.map(Self::from))
    }

    /// These integers as the codes of categories.
    fn coding(&self, categories: Self, ordered: bool) -> PyResult<Self> {
        let (codes, values) = (self.whole()?, categories.whole()?);
        let data_type =
            DataType::Dictionary(codes.data_type().clone().into(), values.data_type().clone().into());
        let data =
            codes.to_data().into_builder().data_type(data_type.clone()).child_data(vec![values.to_data()]);
        let field = categories.field.with_data_type(data_type).with_dict_is_ordered(ordered);
        Ok(Self { field, chunks: vec![make_array(data.build().map_err(malformed)?)] })
    }

    /// If it has categories, their order is that of its values.
    fn ordered(&self) -> Self {
        Self { field: self.field.clone().with_dict_is_ordered(true), chunks: self.chunks.clone() }
    }

    fn with_metadata(&self, more: HashMap<String, String>) -> Self {
        let mut column = self.clone();
        more.into_iter().for_each(|(key, value)| _ = column.field.metadata_mut().insert(key, value));
        column
    }

    /// With null for NaN.
    fn without_nan(&self) -> Self {
        fn hide<T: ArrowPrimitiveType>(chunk: &ArrayRef) -> ArrayRef {
            let (values, is_number) =
                (chunk.as_primitive::<T>().values(), |value: &T::Native| value.partial_cmp(value).is_some());
            if values.iter().fold(true, |all, value| all & is_number(value)) {
                return chunk.clone();
            }
            let numbers = BooleanBuffer::collect_bool(values.len(), |row| is_number(&values[row])).into();
            Arc::new(arrow_array::PrimitiveArray::<T>::new(
                values.clone(),
                NullBuffer::union(chunk.nulls(), Some(&numbers)),
            ))
        }
        let hide = match self.field.data_type() {
            DataType::Float16 => hide::<Float16Type>,
            DataType::Float32 => hide::<Float32Type>,
            DataType::Float64 => hide::<Float64Type>,
            _ => return self.clone(),
        };
        Self { field: self.field.clone().with_nullable(true), chunks: self.chunks.iter().map(hide).collect() }
    }

    /// Its text in the type that a column of CSV with these cells would get.
    fn typed(&self) -> PyResult<Self> {
        let typed = nearjoin_table::typed_column(
            &self.input("a column")?.open().map_err(table_exception)?,
            &self.name(),
            "",
            true,
        );
        typed.map(|(field, chunk)| Self { field, chunks: vec![chunk] }).map_err(table_exception)
    }

    #[getter]
    fn name(&self) -> String {
        self.field.name().clone()
    }

    fn __len__(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.len()).sum()
    }

    /// Values that are equal where its own are. `name` is what an error calls it.
    fn values(&self, name: &str) -> PyResult<Values> {
        let array = self.plain()?;
        let kind = Kind::of(&self.field.clone().with_data_type(array.data_type().clone()), Origin::Typed);
        let refusal =
            || PyTypeError::new_err(format!("{name} holds {}, and not single values", array.data_type()));
        Ok(Values(kind.ok_or_else(refusal)?.values(&array)))
    }

    /// Values that sort as its own read, for the column of `prefer`.
    fn ranks(&self, py: Python<'_>) -> PyResult<Values> {
        let input = self.input("prefer")?;
        py.detach(|| nearjoin_table::ranks(&input)).map(Values).map_err(table_exception)
    }

    /// If it holds lists: all their items, and where each row's are among them.
    fn lists(&self) -> PyResult<Option<(Self, Vec<Span>)>> {
        let array = self.plain()?;
        let (field, items, ends): (_, _, Vec<usize>) = match array.data_type() {
            DataType::List(field) => {
                let lists = array.as_list::<i32>();
                (field, lists.values(), lists.offsets().iter().map(|&end| end as usize).collect())
            }
            DataType::LargeList(field) => {
                let lists = array.as_list::<i64>();
                (field, lists.values(), lists.offsets().iter().map(|&end| end as usize).collect())
            }
            DataType::FixedSizeList(field, size) => {
                let ends = (0..=array.len()).map(|row| row * *size as usize);
                (field, array.as_fixed_size_list().values(), ends.collect())
            }
            _ => return Ok(None),
        };
        let spans = (0..array.len()).map(|row| array.is_valid(row).then(|| (ends[row], ends[row + 1])));
        Ok(Some((Self { field: field.as_ref().clone(), chunks: vec![items.clone()] }, spans.collect())))
    }

    /// A copy of its numbers, ticks or text, which rows are null, and its type as Arrow's C interface spells it. Decimals and
    /// UUIDs come as text, of the types `decimal` and `uuid`. `None` for other kinds of value.
    fn to_numpy<'py>(&self, py: Python<'py>) -> PyResult<Option<Copied<'py>>> {
        let array = self.plain()?;
        let missing = array
            .logical_nulls()
            .map_or_else(|| vec![false; array.len()], |nulls| nulls.iter().map(|valid| !valid).collect());
        let field = self.field.clone().with_data_type(array.data_type().clone());
        let spelt = match Kind::of(&field, Origin::Typed) {
            Some(Kind::Uuid) => to_text_of(&field, &array).zip(Some("uuid")),
            Some(Kind::Decimal | Kind::ExactNumber) => to_text(&array).zip(Some("decimal")),
            _ => None,
        };
        if let Some((text, kind)) = spelt {
            let text = text.iter().collect::<Vec<_>>().into_bound_py_any(py)?;
            return Ok(Some((text, missing.into_pyarray(py), kind.into())));
        }
        let values = match (array.data_type(), array.data_type().primitive_width()) {
            _ if field.extension_type_name().is_some_and(|name| name != "arrow.json") => return Ok(None),
            (DataType::Null, _) => PyList::new(py, (0..array.len()).map(|_| py.None()))?.into_any(),
            (DataType::Boolean, _) => {
                array.as_boolean().values().iter().collect::<Vec<_>>().into_pyarray(py).into_any()
            }
            (DataType::LargeUtf8, _) => {
                array.as_string::<i64>().iter().collect::<Vec<_>>().into_bound_py_any(py)?
            }
            (DataType::LargeBinary, _) => {
                array.as_binary::<i64>().iter().collect::<Vec<_>>().into_bound_py_any(py)?
            }
            (DataType::FixedSizeBinary(_), _) => {
                array.as_fixed_size_binary().iter().collect::<Vec<_>>().into_bound_py_any(py)?
            }
            (_, Some(width)) => {
                let data = array.to_data();
                data.buffers()[0][data.offset() * width..][..data.len() * width]
                    .to_vec()
                    .into_pyarray(py)
                    .into_any()
            }
            _ => return Ok(None),
        };
        let format = FFI_ArrowSchema::try_from(array.data_type()).map_err(malformed)?.format().to_owned();
        Ok(Some((values, missing.into_pyarray(py), format)))
    }
}

impl From<ArrayRef> for Column {
    fn from(chunk: ArrayRef) -> Self {
        Self { field: Field::new("", chunk.data_type().clone(), true), chunks: vec![chunk] }
    }
}

impl Column {
    fn input(&self, name: &str) -> PyResult<nearjoin_io::Input> {
        let (schema, batches) =
            batches(vec![(self.name(), self.clone())], HashMap::new()).map_err(malformed)?;
        let has_name = !self.name().is_empty();
        Ok(nearjoin_io::Input::batches(name, schema, batches, has_name, ReadOptions::default()))
    }

    /// In one piece, in the table layer's layout.
    fn plain(&self) -> PyResult<ArrayRef> {
        let whole = self.input("a column")?.open().and_then(|file| file.read(&[0])?.whole());
        Ok(whole.map_err(table_exception)?.column(0).clone())
    }

    fn whole(&self) -> PyResult<ArrayRef> {
        match &self.chunks[..] {
            [] => Ok(new_empty_array(self.field.data_type())),
            [only] => Ok(only.clone()),
            _ => self.plain(),
        }
    }
}

pub fn malformed(error: ArrowError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn nulls(missing: &Missing<'_>) -> PyResult<Option<NullBuffer>> {
    let flags = missing.as_ref().map(|missing| missing.as_slice()).transpose()?;
    Ok(flags.map(|flags| BooleanBuffer::collect_bool(flags.len(), |row| flags[row] == 0).into()))
}

/// The bytes of a contiguous array of one dimension, which they keep alive.
pub fn borrow(array: &Array<'_>) -> PyResult<Buffer> {
    let bytes = array.call_method1(intern!(array.py(), "view"), ("u1",))?.cast_into::<PyArray1<u8>>()?;
    let length = bytes.try_readonly()?.as_slice()?.len();
    let start = NonNull::new(bytes.data()).filter(|_| length > 0);
    let owner = Arc::new(AssertUnwindSafe(array.clone().unbind()));
    // SAFETY: the owner keeps the array's buffer alive and in place, and this module never writes to an input. As with any
    // NumPy routine that releases the GIL, the caller's other threads must not either.
    Ok(start.map_or_else(Buffer::default, |start| unsafe {
        Buffer::from_custom_allocation(start, length, owner)
    }))
}

/// Columns of one length as a table, cut wherever a chunk of any ends.
pub fn batches(
    columns: Vec<(String, Column)>,
    metadata: HashMap<String, String>,
) -> Result<(SchemaRef, Vec<RecordBatch>), ArrowError> {
    let fields: Vec<_> = columns.iter().map(|(name, column)| column.field.clone().with_name(name)).collect();
    let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
    let ends = |column: &Column| -> Vec<usize> {
        column
            .chunks
            .iter()
            .scan(0, |end, chunk| {
                *end += chunk.len();
                Some(*end)
            })
            .collect()
    };
    let ends: Vec<_> = columns.iter().map(|(_, column)| ends(column)).collect();
    if ends.iter().map(|own| own.last().copied().unwrap_or(0)).collect::<BTreeSet<_>>().len() > 1 {
        return Err(ArrowError::InvalidArgumentError("the columns differ in length".into()));
    }
    let mut start = 0;
    let batch = |&end: &usize| {
        let piece = |((_, column), ends): (&(String, Column), &Vec<usize>)| {
            let place = ends.partition_point(|&own| own < end);
            column.chunks[place].slice(start + column.chunks[place].len() - ends[place], end - start)
        };
        let pieces = columns.iter().zip(&ends).map(piece).collect();
        start = end;
        RecordBatch::try_new(schema.clone(), pieces)
    };
    let cuts: BTreeSet<_> = ends.iter().flatten().filter(|&&end| end > 0).collect();
    let batches = cuts.into_iter().map(batch).collect::<Result<_, _>>()?;
    Ok((schema, batches))
}

/// A column of keys, ranks or values, as the engine takes it.
#[pyclass(frozen, module = "nearjoin._native")]
pub struct Values(pub nearjoin_table::Values);

#[pymethods]
impl Values {
    fn __len__(&self) -> usize {
        self.0.rows()
    }

    /// Which rows are null.
    fn missing<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<bool>> {
        (0..self.0.rows()).map(|row| self.0.is_null(row)).collect::<Vec<_>>().into_pyarray(py)
    }
}
