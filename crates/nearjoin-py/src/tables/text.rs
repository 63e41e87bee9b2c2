//! NumPy's and Python's strings as Arrow's.

use std::sync::Arc;
use std::thread;

use arrow_array::{ArrayRef, LargeBinaryArray, LargeStringArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString, PyTuple};

use crate::input::Array;

/// The rows between two looks for an interrupt, and the fewest that are worth a thread.
const STEP_ROWS: usize = 1 << 16;

/// `None` unless every object is a `str` that UTF-8 holds, NaN, masked or one of `nulls`, and at least one is a `str`.
pub fn of_objects(
    array: &Array<'_>,
    masked: Option<NullBuffer>,
    nulls: &Bound<'_, PyTuple>,
) -> PyResult<Option<ArrayRef>> {
    let (py, objects) = (array.py(), array.cast::<PyArray1<Py<PyAny>>>()?.try_readonly()?);
    let objects = objects.as_slice()?;
    let (mut bytes, mut offsets) = (Vec::new(), Vec::with_capacity(objects.len() + 1));
    let mut validity = NullBufferBuilder::new(objects.len());
    offsets.push(0);
    for (row, object) in objects.iter().enumerate() {
        if row % STEP_ROWS == 0 {
            py.check_signals()?;
        }
        let object = object.bind(py);
        match object.cast::<PyString>() {
            _ if masked.as_ref().is_some_and(|masked| masked.is_null(row)) => validity.append_null(),
            Ok(text) => {
                let Ok(text) = text.to_str() else { return Ok(None) };
                bytes.extend_from_slice(text.as_bytes());
                validity.append_non_null();
            }
            Err(_)
                if nulls.iter().any(|null| null.is(object))
                    || object.cast::<PyFloat>().is_ok_and(|number| number.value().is_nan()) =>
            {
                validity.append_null();
            }
            Err(_) => return Ok(None),
        }
        offsets.push(bytes.len() as i64);
    }
    let validity = validity.finish();
    if validity.as_ref().map_or(0, NullBuffer::null_count) == objects.len() {
        return Ok(None);
    }
    // SAFETY: the offsets ascend, and each row is a whole string.
    Ok(Some(Arc::new(unsafe {
        LargeStringArray::new_unchecked(OffsetBuffer::new_unchecked(offsets.into()), bytes.into(), validity)
    })))
}

/// Rows of equally many bytes, which zeros fill up.
#[derive(Clone, Copy)]
pub struct Padded {
    pub rows: usize,
    pub width: usize,
    /// Whether a letter is four bytes, and not one.
    pub is_unicode: bool,
}

impl Padded {
    /// The letters of a row. `None` stands for one that UTF-8 cannot hold.
    fn letters(row: &[u8]) -> impl Iterator<Item = Option<char>> {
        let codes = row.as_chunks::<4>().0;
        let length = codes.iter().rposition(|&code| code != [0; 4]).map_or(0, |last| last + 1);
        codes[..length].iter().map(|&code| char::from_u32(u32::from_ne_bytes(code)))
    }

    fn length(self, row: &[u8]) -> Option<usize> {
        match self.is_unicode {
            true => Self::letters(row).map(|letter| letter.map(char::len_utf8)).sum(),
            false => Some(row.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)),
        }
    }

    fn copy(self, row: &[u8], mut target: &mut [u8]) {
        if !self.is_unicode {
            return target.copy_from_slice(&row[..target.len()]);
        }
        if row.len() >= 4 * target.len() && Self::letters(row).count() == target.len() {
            return target
                .iter_mut()
                .zip(row.as_chunks::<4>().0)
                .for_each(|(byte, &code)| *byte = u32::from_ne_bytes(code) as u8);
        }
        for letter in Self::letters(row).flatten() {
            letter.encode_utf8(target.split_off_mut(..letter.len_utf8()).unwrap_or_default());
        }
    }
}

pub fn of_padded(
    values: &[u8],
    shape: Padded,
    nulls: Option<NullBuffer>,
    threads: usize,
) -> Option<ArrayRef> {
    let row = |row: usize| &values[row * shape.width..][..shape.width];
    let step = shape.rows.div_ceil(threads.max(1)).max(STEP_ROWS);
    let mut offsets = vec![0i64; shape.rows + 1];
    let measure = |(first, ends): (usize, &mut [i64])| {
        (first..).zip(ends).try_fold(0, |before, (at, end)| {
            *end = before + shape.length(row(at))? as i64;
            Some(*end)
        })
    };
    let sizes = side_by_side((0..).step_by(step).zip(offsets[1..].chunks_mut(step)), measure);
    let sizes = sizes.into_iter().collect::<Option<Vec<_>>>()?;
    let mut bytes = vec![0; sizes.iter().sum::<i64>() as usize];
    let (mut rest, mut before) = (&mut bytes[..], 0);
    let shares = sizes.iter().map(|&size| {
        before += size;
        (before - size, rest.split_off_mut(..size as usize).unwrap_or_default())
    });
    type Piece<'a> = ((usize, &'a mut [i64]), (i64, &'a mut [u8]));
    let fill = |((first, ends), (before, target)): Piece<'_>| {
        let mut start = 0;
        for (at, end) in (first..).zip(ends) {
            shape.copy(row(at), &mut target[start..*end as usize]);
            (start, *end) = (*end as usize, before + *end);
        }
    };
    side_by_side((0..).step_by(step).zip(offsets[1..].chunks_mut(step)).zip(shares), fill);
    // SAFETY: the offsets ascend and end with the bytes, and each row of text is whole letters.
    Some(unsafe {
        let offsets = OffsetBuffer::new_unchecked(offsets.into());
        match shape.is_unicode {
            true => Arc::new(LargeStringArray::new_unchecked(offsets, bytes.into(), nulls)),
            false => Arc::new(LargeBinaryArray::new_unchecked(offsets, bytes.into(), nulls)),
        }
    })
}

/// Does the last task on this thread, and each other on one of its own.
fn side_by_side<T: Send, R: Send>(tasks: impl Iterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let mut tasks: Vec<_> = tasks.collect();
    let (last, work) = (tasks.pop(), &work);
    thread::scope(|scope| {
        let others: Vec<_> = tasks.into_iter().map(|task| scope.spawn(move || work(task))).collect();
        let last = last.map(work);
        others.into_iter().map(|other| other.join().expect("the work does not panic")).chain(last).collect()
    })
}
