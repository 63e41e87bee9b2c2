//! One layout for each kind of value.
//!
//! Parts can then be put together past 2 GiB of text, and a few rows taken from a column do not drag its whole
//! dictionary, or all the buffers of a view, into the output.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, LargeBinaryType, LargeUtf8Type};
use arrow_array::{Array, ArrayRef, GenericByteArray, LargeBinaryArray, LargeStringArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;

use crate::error::Fault;

/// The type that [`array`] gives.
pub fn data_type(stored: &DataType) -> DataType {
    match stored {
        DataType::Utf8 | DataType::Utf8View => DataType::LargeUtf8,
        DataType::Binary | DataType::BinaryView => DataType::LargeBinary,
        DataType::Dictionary(_, values) => data_type(values),
        other => other.clone(),
    }
}

pub fn array(stored: ArrayRef) -> Result<ArrayRef, Fault> {
    Ok(match stored.data_type() {
        DataType::Utf8 => widen::<_, LargeUtf8Type>(stored.as_string::<i32>()),
        DataType::Binary => widen::<_, LargeBinaryType>(stored.as_binary::<i32>()),
        DataType::Utf8View => Arc::new(stored.as_string_view().iter().collect::<LargeStringArray>()),
        DataType::BinaryView => Arc::new(stored.as_binary_view().iter().collect::<LargeBinaryArray>()),
        DataType::Dictionary(..) => {
            let dictionary = stored.as_any_dictionary();
            // Widened first, since the unpacked text may pass 2 GiB.
            let values =
                arrow_select::take::take(&array(dictionary.values().clone())?, dictionary.keys(), None);
            values.map_err(|error| super::damaged("dictionary", error))?
        }
        _ => stored,
    })
}

/// Copies the offsets and shares the bytes.
fn widen<Narrow, Wide>(narrow: &GenericByteArray<Narrow>) -> ArrayRef
where
    Narrow: ByteArrayType<Offset = i32>,
    Wide: ByteArrayType<Offset = i64>,
{
    let offsets = narrow.value_offsets();
    let (start, end) = (offsets[0], offsets[narrow.len()]);
    let offsets = OffsetBuffer::new(offsets.iter().map(|&offset| i64::from(offset - start)).collect());
    let bytes = narrow.values().slice_with_length(start as usize, (end - start) as usize);
    Arc::new(GenericByteArray::<Wide>::new(offsets, bytes, narrow.nulls().cloned()))
}
