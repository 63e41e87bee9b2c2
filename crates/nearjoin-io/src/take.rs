//! Rows of an array by their numbers.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeStringArray, UInt32Array, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::ArrowError;

/// Text up to this length is copied as a whole block. That needs no call, so the cache misses of many rows overlap.
const BLOCK_BYTES: usize = 32;

/// The values in these rows, and null for a null row.
pub fn take(array: &dyn Array, rows: &UInt32Array) -> Result<ArrayRef, ArrowError> {
    match array.as_string_opt::<i64>() {
        _ if rows.null_count() == rows.len() => Ok(new_null_array(array.data_type(), rows.len())),
        Some(text) => Ok(Arc::new(take_text(text, rows))),
        None => arrow_select::take::take(array, rows, None),
    }
}

fn take_text(text: &LargeStringArray, rows: &UInt32Array) -> LargeStringArray {
    let (offsets, bytes) = (text.value_offsets(), text.value_data());
    let is_valid = |at: usize| rows.is_valid(at) && text.is_valid(rows.value(at) as usize);
    let nulls = (rows.null_count() + text.null_count() > 0)
        .then(|| NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), is_valid)));
    let span = |(at, &row): (usize, &u32)| match &nulls {
        Some(nulls) if nulls.is_null(at) => 0..0,
        _ => offsets[row as usize] as usize..offsets[row as usize + 1] as usize,
    };
    let spans: Vec<_> = rows.values().iter().enumerate().map(span).collect();
    let ends = OffsetBuffer::<i64>::from_lengths(spans.iter().map(ExactSizeIterator::len));
    let mut taken = Vec::with_capacity(ends[rows.len()] as usize + BLOCK_BYTES);
    for span in spans {
        let length = taken.len() + span.len();
        match bytes[span.start..].first_chunk::<BLOCK_BYTES>() {
            Some(block) if span.len() <= BLOCK_BYTES => taken.extend_from_slice(block),
            _ => taken.extend_from_slice(&bytes[span]),
        }
        taken.truncate(length);
    }
    // SAFETY: each row is a whole row of valid text.
    unsafe { LargeStringArray::new_unchecked(ends, taken.into(), nulls) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_taken_as_arrow_takes_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for nulls in [0, 3] {
            let cell = |_| (random.u8(..10) >= nulls).then(|| "é".repeat(random.usize(..24)));
            let text = LargeStringArray::from_iter((0..60).map(cell)).slice(7, 53);
            let rows: UInt32Array =
                (0..500).map(|_| (random.u8(..10) >= nulls).then(|| random.u32(..53))).collect();
            let expected = arrow_select::take::take(&text, &rows, None).unwrap();
            assert_eq!(&take(&text, &rows).unwrap(), &expected);
        }
    }
}
