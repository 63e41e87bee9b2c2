//! NumPy's .npy format. The values are used where they lie in the file, unless they must be rearranged.

mod header;

use std::io::{self, Read};

use bytemuck::cast_slice_mut;

use super::select;
use super::source::Source;
use crate::error::Fault;
use crate::table::{Lines, Storage};
use crate::{Layout, Table};
use header::Header;

pub const MAGIC: &[u8] = b"\x93NUMPY";

pub fn read(mut source: Source, wanted: Option<&[String]>) -> Result<Table, Fault> {
    let header = Header::read(&mut source)?;
    let chosen = wanted.map(|wanted| select::by_number(wanted, header.columns)).transpose()?;
    let storage = match source.map() {
        Some(map) => {
            header.check_size(map.len().saturating_sub(header.offset) as u64)?;
            Storage::Mapped(map, header.offset..header.offset + header.bytes)
        }
        None => read_stream(source, &header)?,
    };
    into_table(storage, &header, chosen)
}

/// Reads a file within an archive, which says that it is `length` bytes long.
pub fn read_member(mut member: impl Read, length: u64, wanted: Option<&[String]>) -> Result<Table, Fault> {
    let header = Header::read(&mut member)?;
    header.check_size(length.saturating_sub(header.offset as u64))?;
    let chosen = wanted.map(|wanted| select::by_number(wanted, header.columns)).transpose()?;
    into_table(read_stream(member, &header)?, &header, chosen)
}

fn into_table(mut storage: Storage, header: &Header, chosen: Option<Vec<usize>>) -> Result<Table, Fault> {
    let size = header.scalar.size();
    if chosen.is_some() || header.swapped || !storage.bytes().as_ptr().addr().is_multiple_of(size) {
        storage = rearrange(storage.bytes(), header, chosen.as_deref())?;
    }
    Ok(Table {
        storage,
        scalar: header.scalar,
        rows: header.rows,
        columns: chosen.as_ref().map_or(header.columns, Vec::len),
        layout: header.layout,
        names: chosen.map(|chosen| chosen.iter().map(usize::to_string).collect()),
        lines: Lines::default(),
        notes: Vec::new(),
    })
}

/// Reads input of unknown length. Memory grows with the bytes that arrive, not with the header's promise.
fn read_stream(mut source: impl Read, header: &Header) -> Result<Storage, Fault> {
    const STEP_BYTES: usize = 1 << 20;
    let mut words = Vec::<u64>::new();
    let mut filled = 0;
    while filled < header.bytes {
        let goal = header.bytes.min(filled + STEP_BYTES);
        words.try_reserve(goal.div_ceil(8) - words.len())?;
        words.resize(goal.div_ceil(8), 0);
        let mut space = &mut cast_slice_mut::<_, u8>(&mut words)[filled..goal];
        filled += io::copy(&mut source.by_ref().take(space.len() as u64), &mut space)? as usize;
        if filled < goal {
            break;
        }
    }
    // Reading on to the end also makes a decompressor verify its checksum.
    header.check_size(filled as u64 + io::copy(&mut source, &mut io::sink())?)?;
    Ok(Storage::Owned(words, filled))
}

/// Copies the chosen columns to aligned memory, in this machine's byte order and the file's layout.
fn rearrange(bytes: &[u8], header: &Header, chosen: Option<&[usize]>) -> Result<Storage, Fault> {
    let size = header.scalar.size();
    let length = chosen.map_or(bytes.len(), |chosen| header.rows * chosen.len() * size);
    let mut words = Vec::<u64>::new();
    words.try_reserve_exact(length.div_ceil(8))?;
    words.resize(length.div_ceil(8), 0);
    let copy = &mut cast_slice_mut::<_, u8>(&mut words)[..length];
    match chosen {
        None => copy.copy_from_slice(bytes),
        Some(_) if header.rows == 0 => {}
        Some(chosen) => {
            // In column-major order the whole array is like one row, whose cells are whole columns.
            let cell = if header.layout == Layout::RowMajor { size } else { header.rows * size };
            let rows = bytes.chunks_exact(header.columns * cell);
            for (from, to) in rows.zip(copy.chunks_exact_mut(chosen.len() * cell)) {
                select::copy_cells(from, to, chosen, cell);
            }
        }
    }
    if header.swapped {
        copy.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    Ok(Storage::Owned(words, length))
}
