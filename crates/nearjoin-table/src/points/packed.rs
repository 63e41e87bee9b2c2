//! Bits as they are packed into rows.

use nearjoin_io::Table;

/// Rows of bits, and how many each has.
pub struct BitRows {
    pub table: Table,
    pub bits: usize,
}

/// Rows that are being written.
#[derive(Default)]
pub struct Writer {
    pub bytes: Vec<u8>,
    pub bits: usize,
    /// The bytes of each value so far, or 1 if they differ.
    pub width: Option<usize>,
}

impl Writer {
    /// Appends the lowest so many bits, as a part of values of `width` bytes.
    pub fn push(&mut self, value: u64, bits: usize, width: usize) {
        self.width = Some(self.width.map_or(width, |own| if own == width { own } else { 1 }));
        if self.bits.is_multiple_of(8) && bits.is_multiple_of(8) {
            self.bytes.extend_from_slice(&value.to_be_bytes()[8 - bits / 8..]);
            self.bits += bits;
            return;
        }
        for bit in (0..bits).rev() {
            self.bytes.resize(self.bits / 8 + 1, 0);
            self.bytes[self.bits / 8] |= (value >> bit & 1).to_le_bytes()[0] << (7 - self.bits % 8);
            self.bits += 1;
        }
    }

    pub fn end_row(&mut self) {
        self.bits = self.bits.next_multiple_of(8);
    }

    pub fn finish(mut self, rows: usize, bits: usize) -> BitRows {
        let width = self.width.unwrap_or(1);
        if cfg!(target_endian = "little") {
            self.bytes.chunks_mut(width).for_each(<[u8]>::reverse);
        }
        BitRows { table: Table::of_unsigned(&self.bytes, width, rows), bits }
    }
}
