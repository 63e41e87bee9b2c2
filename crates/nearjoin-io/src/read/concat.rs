//! The pieces of a column as one array.

use std::io;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::guard;
use super::spool::Spool;
use crate::error::Fault;

pub fn in_memory(pieces: &[&dyn Array]) -> Result<ArrayRef, Fault> {
    let too_large = |error| Fault::Invalid(format!("a column is too large to hold ({error}); leave it out"));
    guard::catch(|| arrow_select::concat::concat(pieces).map_err(too_large))
}

/// In temporary files, which are mapped, if its values are numbers, times, text or bytes. Only its nulls take memory.
pub fn in_file(pieces: &[&dyn Array]) -> Result<ArrayRef, Fault> {
    let data_type = pieces[0].data_type();
    let width = match data_type {
        DataType::LargeUtf8 | DataType::LargeBinary => None,
        &DataType::FixedSizeBinary(width) => Some(width as usize),
        _ if data_type.is_primitive() => data_type.primitive_width(),
        _ => return in_memory(pieces),
    };
    let (mut offsets, mut values, mut valid) = (Spool::new(0), Spool::new(0), BooleanBufferBuilder::new(0));
    for piece in pieces.iter().filter(|piece| !piece.is_empty()).map(|piece| piece.to_data()) {
        match piece.nulls() {
            Some(nulls) => valid.append_buffer(nulls.inner()),
            None => valid.append_n(piece.len(), true),
        }
        match width {
            Some(width) => {
                values.push(&piece.buffers()[0][piece.offset() * width..][..piece.len() * width])?
            }
            None => append_text(&piece, &mut offsets, &mut values)?,
        }
    }
    let length = values.len();
    let mut buffers = vec![values.into_buffer()?.slice_with_length(0, length)];
    if width.is_none() {
        offsets.push(&(length as i64).to_ne_bytes())?;
        buffers.insert(0, offsets.into_buffer()?.slice_with_length(0, 8 * (valid.len() + 1)));
    }
    let shape = ArrayData::builder(data_type.clone()).len(valid.len()).buffers(buffers);
    // SAFETY: these are the values of valid arrays, one after another.
    Ok(make_array(unsafe { shape.nulls(Some(NullBuffer::new(valid.finish()))).build_unchecked() }))
}

/// Appends where each value starts, and the values.
fn append_text(piece: &ArrayData, offsets: &mut Spool, values: &mut Spool) -> io::Result<()> {
    let (&end, starts) = piece.buffer::<i64>(0)[..=piece.len()].split_last().expect("it has a row");
    let moved = Vec::from_iter(starts.iter().map(|start| start - starts[0] + values.len() as i64));
    offsets.push(bytemuck::cast_slice(&moved))?;
    values.push(&piece.buffers()[1][starts[0] as usize..end as usize])
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{BooleanArray, FixedSizeBinaryArray, Int16Array, LargeStringArray};

    use super::*;

    #[test]
    fn a_file_has_what_memory_has() {
        let cells = || (0..100i16).map(|cell| Some(cell).filter(|cell| cell % 7 != 3 || *cell > 50));
        let bytes = cells().map(|cell| cell.map(i16::to_be_bytes));
        let columns: [ArrayRef; 4] = [
            Arc::new(Int16Array::from_iter(cells())),
            Arc::new(LargeStringArray::from_iter(cells().map(|cell| Some("é".repeat(cell? as usize % 5))))),
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes, 2).unwrap()),
            Arc::new(BooleanArray::from_iter(cells().map(|cell| Some(cell? > 9)))),
        ];
        for column in columns {
            let pieces =
                [(0, 0), (13, 30), (60, 40), (5, 0), (1, 9)].map(|(start, len)| column.slice(start, len));
            let pieces = pieces.each_ref().map(AsRef::as_ref);
            for pieces in [&pieces[..], &pieces[..1]] {
                let found = in_file(pieces).ok().unwrap();
                found.to_data().validate_full().unwrap();
                assert_eq!(&found, &in_memory(pieces).ok().unwrap());
            }
        }
    }
}
