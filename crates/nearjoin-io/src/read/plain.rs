//! One layout for each kind of value.
//!
//! Parts can then be put together past 2 GiB of text, and a few rows taken from a column do not drag its whole
//! dictionary, or all the buffers of a view, into the output.

use std::iter;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, LargeBinaryType, LargeUtf8Type};
use arrow_array::{
    Array, ArrayRef, GenericByteArray, LargeBinaryArray, LargeStringArray, UInt64Array, downcast_run_array,
};
use arrow_buffer::{ArrowNativeType, OffsetBuffer};
use arrow_schema::{DataType, Field};

use super::reader::damaged;
use crate::error::Fault;

/// An array in the layout that a [`TableFile`](super::TableFile) gives for its kind of value.
pub fn plain(stored: ArrayRef) -> crate::Result<ArrayRef> {
    array(stored).map_err(|fault| fault.at("a column".as_ref()))
}

/// The field of what [`array`] gives.
pub fn field(stored: &Field) -> Field {
    stored.clone().with_data_type(data_type(stored.data_type())).with_nullable(true)
}

/// The type that [`array`] gives.
pub fn data_type(stored: &DataType) -> DataType {
    match stored {
        DataType::Utf8 | DataType::Utf8View => DataType::LargeUtf8,
        DataType::Binary | DataType::BinaryView => DataType::LargeBinary,
        DataType::Dictionary(_, values) => data_type(values),
        DataType::RunEndEncoded(_, values) => data_type(values.data_type()),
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
            values.map_err(|error| damaged("dictionary", error))?
        }
        DataType::RunEndEncoded(..) => expand(&stored)?,
        _ => stored,
    })
}

fn expand(runs: &dyn Array) -> Result<ArrayRef, Fault> {
    let (ends, values): (Vec<usize>, _) = downcast_run_array! {
        runs => (runs.run_ends().sliced_values().map(|end| end.as_usize()).collect(), runs.values_slice()),
        _ => unreachable!("the ends of runs are integers"),
    };
    let lengths = ends.into_iter().scan(0, |start, end| Some(end - std::mem::replace(start, end)));
    let rows = (0..).zip(lengths).flat_map(|(run, length)| iter::repeat_n(run, length));
    arrow_select::take::take(&array(values)?, &UInt64Array::from_iter_values(rows), None)
        .map_err(|error| damaged("run-end", error))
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
