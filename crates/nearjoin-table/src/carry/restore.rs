//! From the one layout in which a kind of value is read, back to that of its input.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{ArrowNativeType, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};
use arrow_select::concat::concat;
use nearjoin_io::{plain, to_text};

use crate::Result;
use crate::gather::take;
use crate::source::Source;

/// Whether [`layout`] turns the one type into the other.
pub fn is_layout_of(stored: &DataType, read: &DataType) -> bool {
    use DataType::*;
    matches!((stored, read), (Utf8 | Utf8View, LargeUtf8) | (Binary | BinaryView, LargeBinary))
}

pub fn layout(values: ArrayRef, stored: &DataType) -> Result<ArrayRef> {
    Ok(match (values.data_type(), stored) {
        (DataType::LargeUtf8, DataType::Utf8) => narrow::<_, Utf8Type>(values.as_string())?,
        (DataType::LargeBinary, DataType::Binary) => narrow::<_, BinaryType>(values.as_binary())?,
        (DataType::LargeUtf8, DataType::Utf8View) => {
            Arc::new(StringViewArray::from(values.as_string::<i64>()))
        }
        (DataType::LargeBinary, DataType::BinaryView) => {
            Arc::new(BinaryViewArray::from(values.as_binary::<i64>()))
        }
        _ => values,
    })
}

/// Copies the offsets and shares the bytes.
fn narrow<Wide, Narrow>(wide: &GenericByteArray<Wide>) -> Result<ArrayRef>
where
    Wide: ByteArrayType<Offset = i64>,
    Narrow: ByteArrayType<Offset = i32, Native = Wide::Native>,
{
    let offsets = wide.value_offsets();
    let (start, length) = (offsets[0], (offsets[wide.len()] - offsets[0]) as usize);
    i32::try_from(length).map_err(|_| ArrowError::OffsetOverflowError(length))?;
    let bytes = wide.values().slice_with_length(start as usize, length);
    let offsets = offsets.iter().map(|&offset| (offset - start) as i32).collect();
    // SAFETY: these are the values of a valid array of the same kind, and the offsets fit.
    Ok(Arc::new(unsafe {
        GenericByteArray::<Narrow>::new_unchecked(
            OffsetBuffer::new_unchecked(offsets),
            bytes,
            wide.nulls().cloned(),
        )
    }))
}

/// The whole dictionary of a column, in its order and with the values that no row has.
pub struct Categories {
    values: ArrayRef,
    index: DataType,
    /// By the text of each value.
    codes: HashMap<Box<str>, usize>,
}

impl Categories {
    /// Of columns of one stored type. `None` unless that is a dictionary of single values.
    pub fn read<'a>(sources: impl Iterator<Item = &'a Source>) -> Result<Option<Self>> {
        let (mut codes, mut pieces, mut types) = (HashMap::new(), Vec::new(), None);
        for source in sources {
            let DataType::Dictionary(index, stored) = source.stored.data_type() else { return Ok(None) };
            if source.kind().is_none() || stored.is_nested() {
                return Ok(None);
            }
            types = Some((index.as_ref().clone(), stored.as_ref().clone()));
            pieces.push(new_empty_array(source.field.data_type()));
            let mut last: Option<ArrayRef> = None;
            for part in source.input.open()?.read_stored(&[source.position])? {
                let column = part?.column(source.position).clone();
                let values = column.as_any_dictionary_opt().map_or(&column, |coded| coded.values());
                if last.replace(values.clone()).is_some_and(|last| last.to_data().ptr_eq(&values.to_data())) {
                    continue;
                }
                let values = plain(values.clone())?;
                let Some(text) = to_text(&values).filter(|_| values.data_type() == source.field.data_type())
                else {
                    return Ok(None);
                };
                let mut is_new = |text: &str| {
                    !codes.contains_key(text) && codes.insert(Box::from(text), codes.len()).is_none()
                };
                let rows =
                    (0..).zip(&text).filter(|(_, text)| text.is_some_and(&mut is_new)).map(|(row, _)| row);
                pieces.push(take(&values, &UInt32Array::from_iter_values(rows))?);
            }
        }
        let Some((index, stored)) = types else { return Ok(None) };
        let values = layout(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?, &stored)?;
        let bits = 8 * index.primitive_width().unwrap_or(8) as u32 - u32::from(index.is_signed_integer());
        let fits = (values.len().saturating_sub(1) as u128) >> bits == 0;
        Ok(Some(Self { values, index: if fits { index } else { DataType::Int32 }, codes }))
    }

    pub fn data_type(&self) -> DataType {
        DataType::Dictionary(self.index.clone().into(), self.values.data_type().clone().into())
    }

    /// Where each value is among them.
    pub fn codes(&self, values: &ArrayRef) -> UInt64Array {
        let text =
            values.as_string_opt::<i64>().cloned().or_else(|| to_text(values)).expect("they have text");
        text.iter().map(|text| Some(*self.codes.get(text?)? as u64)).collect()
    }

    pub fn encode(&self, values: &ArrayRef) -> Result<ArrayRef> {
        fn coded<K: ArrowDictionaryKeyType>(codes: &UInt64Array, values: &ArrayRef) -> Result<ArrayRef> {
            let codes = codes.unary::<_, K>(|code| K::Native::usize_as(code as usize));
            Ok(Arc::new(DictionaryArray::try_new(codes, values.clone())?))
        }
        let coded = match self.index {
            DataType::Int8 => coded::<Int8Type>,
            DataType::Int16 => coded::<Int16Type>,
            DataType::Int32 => coded::<Int32Type>,
            DataType::UInt8 => coded::<UInt8Type>,
            DataType::UInt16 => coded::<UInt16Type>,
            DataType::UInt32 => coded::<UInt32Type>,
            DataType::UInt64 => coded::<UInt64Type>,
            _ => coded::<Int64Type>,
        };
        coded(&self.codes(values), &self.values)
    }
}
