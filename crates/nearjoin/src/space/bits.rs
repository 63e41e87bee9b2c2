//! Rows of bits: their words, and the tables of multi-index hashing (Norouzi, Punjani and Fleet, arXiv 1307.2982).
//!
//! Cut the bits into `r + c` parts. Two rows that differ in at most `r` bits are equal in at least `c` of those. So each choice of
//! `c` parts is the key of one *hash table*, and a pair belongs to the first table in which its keys are equal.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::data::{Points, Stored, Table, each_type};
use crate::runtime::{Context, Error, Result, Side, host};

/// The table of some rows of integers. It borrows them if each is whole words.
pub fn table<'a>(points: Points<'a>, side: Side, context: Context<'_>) -> Result<Table<'a>> {
    // Whatever its type, a side without rows is no wider than the other.
    let Some(width) = (points.rows() == 0).then_some(1).or(points.values.integer_width()) else {
        return Err(Error::InvalidArgument(format!(
            "the {side} input has floats from row 0 on, and this metric compares bits; give integers or booleans, such as whether each \
             value is above 0"
        )));
    };
    let (rows, columns) = (points.rows(), (points.columns() * width).div_ceil(4));
    let bytes: &[u8] = each_type!(points.values, |values| cast_slice(values));
    let (words, hold) = match bytemuck::try_cast_slice(bytes) {
        Ok(words) if !points.column_major && words.len() == rows * columns => (Cow::Borrowed(words), None),
        _ => {
            let hold = context
                .budget
                .reserve(4 * (rows * columns) as u64, &format!("the {side} rows in whole words"))?;
            (each_type!(points.values, |values| padded(values, points, columns)).into(), Some(hold))
        }
    };
    Ok(Table { _hold: hold, ..Table::valid(Stored::Bits(words), Vec::new(), rows, columns) })
}

fn padded<T: Pod + Sync>(values: &[T], points: Points<'_>, words: usize) -> Vec<u32> {
    const ROWS: usize = 1 << 10;
    let [down, across] = if points.column_major { [1, points.rows()] } else { [points.columns(), 1] };
    host::in_chunks(
        points.rows() * words,
        ROWS * words,
        || false,
        |chunk, target: &mut [u32]| {
            for (target, row) in target.chunks_mut(words).zip(chunk * ROWS..) {
                for (slot, column) in
                    cast_slice_mut::<u32, u8>(target).chunks_mut(size_of::<T>()).zip(0..points.columns())
                {
                    slot.copy_from_slice(bytemuck::bytes_of(&values[row * down + column * across]));
                }
            }
        },
    )
}

#[derive(Debug)]
pub struct HashTables {
    /// For each table, the bits of its key as a row.
    pub masks: Vec<Vec<u32>>,
    /// Of a key's hash.
    pub bits: u32,
}

/// One of those.
#[derive(Clone, Copy)]
pub struct HashTable<'a> {
    all: &'a HashTables,
    pub number: usize,
}

impl HashTables {
    /// Deals out some `bits` of rows of so many `words`, for pairs that differ in at most `differing`, with `equal` parts in a key.
    pub fn new(bits: &[usize], words: usize, differing: usize, equal: usize, rows: usize) -> Self {
        let (parts, mut choices) = (differing + equal, vec![Vec::new()]);
        for _ in 0..equal {
            let longer = |chosen: &Vec<usize>| {
                Vec::from_iter(
                    (chosen.last().map_or(0, |last| last + 1)..parts)
                        .map(|part| [&chosen[..], &[part]].concat()),
                )
            };
            choices = choices.iter().flat_map(longer).collect();
        }
        let mask = |chosen: &Vec<usize>| {
            let mut mask = vec![0; words];
            let own = chosen.iter().flat_map(|&part| bits.iter().skip(part).step_by(parts));
            own.for_each(|bit| mask[bit / 32] |= 1 << (bit % 32));
            mask
        };
        Self { masks: choices.iter().map(mask).collect(), bits: (rows.max(1).ilog2() + 2).min(30) }
    }

    pub fn each(&self) -> impl ExactSizeIterator<Item = HashTable<'_>> {
        (0..self.masks.len()).map(|number| HashTable { all: self, number })
    }
}

impl HashTable<'_> {
    pub fn bits(self) -> u32 {
        self.all.bits
    }

    /// Of a row's key. `hashed.cu` has its twin.
    #[inline]
    pub fn hash(self, words: &[u32]) -> u64 {
        let mix = |hash: u64, (word, mask): (&u32, &u32)| {
            (hash.rotate_left(29) ^ u64::from(word & mask)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        words.iter().zip(&self.all.masks[self.number]).fold(0, mix) >> (64 - self.all.bits)
    }

    /// Whether a pair belongs to it, given the bits in which each of its words differ.
    #[inline]
    pub fn has(self, differing: impl Fn(usize) -> u32) -> bool {
        let is_equal =
            |mask: &Vec<u32>| mask.iter().enumerate().all(|(word, mask)| differing(word) & mask == 0);
        self.all.masks[..=self.number].iter().position(is_equal) == Some(self.number)
    }
}
