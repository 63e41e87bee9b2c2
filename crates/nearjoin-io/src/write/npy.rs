//! Pairs as a NumPy structured array. The header has a fixed size, and is written again once the length is known.

use std::io::{self, Seek, Write};

use super::Pairs;

const MAGIC_AND_VERSION: &[u8] = b"\x93NUMPY\x01\x00";
/// A multiple of 64, as the format asks, with room for any 64-bit length.
const HEADER_BYTES: usize = 192;
const CHUNK_PAIRS: usize = 16_384;

#[derive(Default)]
pub struct Encoder {
    /// The number of pairs written; `None` until the header has its place.
    length: Option<u64>,
    records: Vec<[u64; 3]>,
}

impl Encoder {
    pub fn write(&mut self, output: &mut impl Write, pairs: Pairs<'_>) -> io::Result<()> {
        if self.length.is_none() {
            output.write_all(&pairs_header(0))?;
        }
        *self.length.get_or_insert(0) += pairs.len() as u64;
        pairs.chunks(CHUNK_PAIRS).try_for_each(|chunk| {
            self.records.clear();
            self.records.extend(chunk.iter().map(|(left, right, distance)| {
                [left.into(), right.into(), distance.to_bits()].map(u64::to_le)
            }));
            output.write_all(bytemuck::cast_slice(&self.records))
        })
    }

    pub fn finish(&self, output: &mut (impl Write + Seek)) -> io::Result<()> {
        output.rewind()?;
        output.write_all(&pairs_header(self.length.unwrap_or(0)))
    }
}

fn pairs_header(length: u64) -> Vec<u8> {
    header("[('left', '<i8'), ('right', '<i8'), ('distance', '<f8')]", Some(length))
}

/// The start of a file with so many values of one type, or with a scalar.
pub fn header(descr: &str, length: Option<u64>) -> Vec<u8> {
    shaped_header(descr, &length.map(|length| format!("{length},")).unwrap_or_default())
}

/// `shape` is the inside of a Python tuple.
pub fn shaped_header(descr: &str, shape: &str) -> Vec<u8> {
    let mut header = MAGIC_AND_VERSION.to_vec();
    let text_bytes = HEADER_BYTES - header.len() - size_of::<u16>();
    header.extend((text_bytes as u16).to_le_bytes());
    header.extend(format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({shape}), }}").bytes());
    header.resize(HEADER_BYTES - 1, b' ');
    header.push(b'\n');
    header
}
