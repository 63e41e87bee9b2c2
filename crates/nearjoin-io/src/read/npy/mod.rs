//! NumPy's .npy format. The values are used where they lie in the file, unless they must be rearranged.

mod header;

use std::io::{self, Read};

use super::select;
use super::source::Source;
use super::spool::Spool;
use crate::error::Fault;
use crate::table::{Lines, Storage};
use crate::{Layout, Table};
use header::Header;

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// How much is rearranged at a time. Every scalar's size divides it.
const STEP_BYTES: usize = 1 << 16;

pub fn read(mut source: Source, wanted: Option<&[String]>) -> Result<Table, Fault> {
    let header = Header::read(&mut source)?;
    let chosen = wanted.map(|wanted| select::by_number(wanted, header.columns)).transpose()?;
    let room = source.room;
    let storage = match source.map() {
        Some(map) => {
            header.check_size(map.len().saturating_sub(header.offset) as u64)?;
            Storage::Mapped(map, header.offset..header.offset + header.bytes)
        }
        None => read_stream(&mut source, &header, room)?,
    };
    into_table(storage, &header, chosen, room)
}

/// Reads a file within an archive, which says that it is `length` bytes long.
pub fn read_member(
    mut member: impl Read,
    length: u64,
    wanted: Option<&[String]>,
    room: usize,
) -> Result<Table, Fault> {
    let header = Header::read(&mut member)?;
    header.check_size(length.saturating_sub(header.offset as u64))?;
    let chosen = wanted.map(|wanted| select::by_number(wanted, header.columns)).transpose()?;
    into_table(read_stream(member, &header, room)?, &header, chosen, room)
}

fn into_table(
    mut storage: Storage,
    header: &Header,
    chosen: Option<Vec<usize>>,
    room: usize,
) -> Result<Table, Fault> {
    let size = header.scalar.size();
    let mut picked = chosen.as_deref().filter(|&chosen| !chosen.iter().copied().eq(0..header.columns));
    if let (Some(run), Storage::Mapped(_, range), Layout::ColumnMajor) = (picked, &mut storage, header.layout)
        && run.is_sorted_by(|a, b| a + 1 == *b)
    {
        // Neighbouring columns are one stretch of the file.
        let start = range.start + run[0] * header.rows * size;
        (*range, picked) = (start..start + run.len() * header.rows * size, None);
    }
    if picked.is_some() || header.swapped || !storage.bytes().as_ptr().addr().is_multiple_of(size) {
        storage = rearrange(storage.bytes(), header, picked, room)?;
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

/// Reads input of unknown length.
fn read_stream(mut source: impl Read, header: &Header, room: usize) -> Result<Storage, Fault> {
    let mut values = Spool::new(room);
    let filled = io::copy(&mut source.by_ref().take(header.bytes as u64), &mut values)?;
    // Reading on to the end also makes a decompressor verify its checksum.
    header.check_size(filled + io::copy(&mut source, &mut io::sink())?)?;
    Ok(values.finish()?)
}

/// Copies the chosen columns so that they are aligned, in this machine's byte order and the file's layout.
fn rearrange(bytes: &[u8], header: &Header, chosen: Option<&[usize]>, room: usize) -> io::Result<Storage> {
    let size = header.scalar.size();
    let (mut values, mut swapped) = (Spool::new(room), Vec::new());
    let mut push = |stretch: &[u8]| {
        if !header.swapped {
            return values.push(stretch);
        }
        stretch.chunks(STEP_BYTES).try_for_each(|step| {
            step.clone_into(&mut swapped);
            swapped.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            values.push(&swapped)
        })
    };
    match (chosen, header.layout) {
        (None, _) => push(bytes)?,
        (Some(_), _) if header.rows == 0 => {}
        (Some(chosen), Layout::ColumnMajor) => {
            let length = header.rows * size;
            chosen.iter().try_for_each(|column| push(&bytes[column * length..][..length]))?;
        }
        (Some(chosen), Layout::RowMajor) => {
            let mut cells = Vec::new();
            for row in bytes.chunks_exact(header.columns * size) {
                select::copy_cells(row, &mut cells, chosen, size);
                if cells.len() >= STEP_BYTES {
                    push(&cells)?;
                    cells.clear();
                }
            }
            push(&cells)?;
        }
    }
    values.finish()
}
