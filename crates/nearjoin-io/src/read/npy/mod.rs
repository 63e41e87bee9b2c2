//! NumPy's .npy format. The values are used where they lie in the file, unless they must be rearranged.

mod header;

use std::io::{self, Read};

use super::source::Source;
use super::spool::Spool;
use crate::Table;
use crate::error::Fault;
use crate::lines::Lines;
use crate::table::Storage;
use header::Header;

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// How much is rearranged at a time. Every scalar's size divides it.
const STEP_BYTES: usize = 1 << 16;

pub fn read(mut source: Source, may_map: bool) -> Result<Table, Fault> {
    let header = Header::read(&mut source)?;
    let room = source.room;
    let storage = match may_map.then(|| source.map()).flatten() {
        Some(map) => {
            header.check_size(map.len().saturating_sub(header.offset) as u64)?;
            Storage::Mapped(map, header.offset..header.offset + header.bytes)
        }
        None => read_stream(&mut source, &header, room)?,
    };
    into_table(storage, &header, room)
}

/// Reads a file within an archive, which says that it is `length` bytes long.
pub fn read_member(mut member: impl Read, length: u64, room: usize) -> Result<Table, Fault> {
    let header = Header::read(&mut member)?;
    header.check_size(length.saturating_sub(header.offset as u64))?;
    into_table(read_stream(member, &header, room)?, &header, room)
}

fn into_table(mut storage: Storage, header: &Header, room: usize) -> Result<Table, Fault> {
    if header.swapped || !storage.bytes().as_ptr().addr().is_multiple_of(header.scalar.size()) {
        storage = rearrange(storage.bytes(), header, room)?;
    }
    let &Header { scalar, rows, columns, layout, .. } = header;
    Ok(Table { storage, scalar, rows, columns, layout, names: None, lines: Lines::default() })
}

/// Reads input of unknown length.
fn read_stream(mut source: impl Read, header: &Header, room: usize) -> Result<Storage, Fault> {
    let mut values = Spool::new(room);
    let filled = io::copy(&mut source.by_ref().take(header.bytes as u64), &mut values)?;
    // Reading on to the end also makes a decompressor verify its checksum.
    header.check_size(filled + io::copy(&mut source, &mut io::sink())?)?;
    Ok(values.finish()?)
}

/// Copies the values so that they are aligned, and in this machine's byte order.
fn rearrange(bytes: &[u8], header: &Header, room: usize) -> io::Result<Storage> {
    let (mut values, mut copy) = (Spool::new(room), Vec::new());
    for step in bytes.chunks(STEP_BYTES) {
        step.clone_into(&mut copy);
        if header.swapped {
            copy.chunks_exact_mut(header.scalar.size()).for_each(<[u8]>::reverse);
        }
        values.push(&copy)?;
    }
    values.finish()
}
