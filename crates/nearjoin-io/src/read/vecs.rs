//! The .fvecs, .bvecs and .ivecs formats of the TEXMEX corpus.
//!
//! Each record is a row: its width as a 32-bit integer, then that many values, all little-endian. There is no
//! signature, so only the file's name or the user tells the type.

use std::io::{BufReader, Read};

use super::source::Source;
use super::spool::Spool;
use crate::Table;
use crate::error::Fault;
use crate::table::Scalar;

const WIDTH_BYTES: usize = 4;
/// Far beyond any real vector, and below what any four bytes of text would claim.
const MAX_WIDTH: usize = 1 << 20;
const BUFFER_BYTES: usize = 1 << 16;

pub fn read(source: Source, scalar: Scalar) -> Result<Table, Fault> {
    let width = first_width(source.start())?;
    let size = scalar.size();
    let record_bytes = WIDTH_BYTES + width * size;

    let mut values = Spool::new(source.room);
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, source);
    let mut record = Vec::with_capacity(record_bytes);
    let mut rows = 0;
    while reader.by_ref().take(record_bytes as u64).read_to_end(&mut record)? > 0 {
        check_record(&record, rows, width, record_bytes)?;
        let row = &mut record[WIDTH_BYTES..];
        if cfg!(target_endian = "big") {
            row.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        values.push(row)?;
        record.clear();
        rows += 1;
    }
    Ok(Table::of_rows(values.finish()?, scalar, rows, width))
}

fn claimed_width(record: &[u8]) -> Option<i32> {
    record.first_chunk().copied().map(i32::from_le_bytes)
}

fn first_width(start: &[u8]) -> Result<usize, Fault> {
    let claimed = claimed_width(start).ok_or_else(|| {
        Fault::Invalid("the file is empty or truncated, so its width is unknown; copy it again".into())
    })?;
    usize::try_from(claimed).ok().filter(|width| (1..=MAX_WIDTH).contains(width)).ok_or_else(|| {
        Fault::Invalid(format!(
            "row 0 claims a width of {claimed}; each row must start with its width, from 1 to {MAX_WIDTH}, \
             as a little-endian 32-bit integer, so check that the extension fits the file"
        ))
    })
}

fn check_record(record: &[u8], row: usize, width: usize, record_bytes: usize) -> Result<(), Fault> {
    match claimed_width(record) {
        Some(claimed) if usize::try_from(claimed) != Ok(width) => Err(Fault::Invalid(format!(
            "row {row} claims a width of {claimed}, but row 0 has {width}; the rows must be equally wide, \
             and the extension must fit the type of their values"
        ))),
        _ if record.len() < record_bytes => Err(Fault::Invalid(format!(
            "row {row} ends after {} of its {record_bytes} bytes; the file is truncated, so copy it again",
            record.len()
        ))),
        _ => Ok(()),
    }
}
