//! The two sorts on the hot path: rows by index key, and each row's list of neighbours.
//! Both are radix sorts, which beat comparison sorts several times on such short integer keys.

use std::mem::MaybeUninit;

use rayon::prelude::*;

use super::simd::{Lanes, TILE};
use crate::host::{self, Scattered};

/// Sorts `keys` of `bits` bits, and `rows` with them, stably and in parallel.
pub fn sort_by_key(keys: &mut Vec<u64>, rows: &mut [u32], bits: u32) {
    let len = keys.len();
    if bits == 0 || len < 2 {
        return;
    }
    let passes = bits.div_ceil(if len < 1 << 14 { 8 } else { 11 });
    let width = bits.div_ceil(passes);
    let chunk = len.div_ceil(rayon::current_num_threads()).max(1 << 14);
    let (mut other_keys, mut spare_rows): (Vec<u64>, Vec<u32>) = (host::zeros(len), host::zeros(len));
    let (mut from_rows, mut to_rows) = (rows, &mut spare_rows[..]);
    for shift in (0..passes).map(|pass| pass * width) {
        let digit = |key: u64| (key >> shift) as usize & ((1 << width) - 1);
        let count = |keys: &[u64]| {
            let mut counts = vec![0u32; 1 << width];
            keys.iter().for_each(|&key| counts[digit(key)] += 1);
            counts
        };
        let mut cursors: Vec<_> = keys.par_chunks(chunk).map(count).collect();
        let mut total = 0;
        for digit in 0..1 << width {
            cursors.iter_mut().for_each(|counts| total += std::mem::replace(&mut counts[digit], total));
        }
        let (moved_keys, moved_rows) = (Scattered::over(&mut other_keys), Scattered::over(to_rows));
        keys.par_chunks(chunk).zip(from_rows.par_chunks(chunk)).zip(cursors).for_each(
            |((keys, rows), mut cursors)| {
                for (&key, &row) in keys.iter().zip(rows) {
                    let at = cursors[digit(key)] as usize;
                    cursors[digit(key)] += 1;
                    // SAFETY: the counts gave each chunk and digit a range of its own.
                    unsafe {
                        moved_keys.part(at, 1)[0] = MaybeUninit::new(key);
                        moved_rows.part(at, 1)[0] = MaybeUninit::new(row);
                    }
                }
            },
        );
        std::mem::swap(keys, &mut other_keys);
        std::mem::swap(&mut from_rows, &mut to_rows);
    }
    if passes % 2 == 1 {
        to_rows.copy_from_slice(from_rows);
    }
}

/// Sorts lists of distinct row numbers.
pub struct ListSorter {
    /// The list, then at least a tile of room.
    pub list: Vec<u32>,
    other: Vec<u32>,
    cursors: Vec<u32>,
    bits: u32,
}

impl ListSorter {
    /// For row numbers below `rows`.
    pub fn new(rows: usize) -> Self {
        Self {
            list: Vec::new(),
            other: Vec::new(),
            cursors: Vec::new(),
            bits: rows.max(2).next_power_of_two().ilog2(),
        }
    }

    #[inline(always)]
    pub fn make_room(&mut self, len: usize) {
        if self.list.len() < len + TILE {
            self.list.resize(len + TILE, 0);
            self.other.resize(len + TILE, 0);
        }
    }

    /// Sorts the first `len` values of `list`.
    #[inline(always)]
    pub fn sort<L: Lanes>(&mut self, lanes: L, len: usize) {
        match len.div_ceil(TILE) {
            _ if len < 2 => {}
            1 => self.by_rank::<L, 1>(lanes, len),
            2 => self.by_rank::<L, 2>(lanes, len),
            3 => self.by_rank::<L, 3>(lanes, len),
            4 => self.by_rank::<L, 4>(lanes, len),
            5 => self.by_rank::<L, 5>(lanes, len),
            6 => self.by_rank::<L, 6>(lanes, len),
            _ => self.by_digits(len),
        }
    }

    /// A value's place is the number of smaller values, which vectors count without a branch.
    #[inline(always)]
    fn by_rank<L: Lanes, const TILES: usize>(&mut self, lanes: L, len: usize) {
        self.list[len..len + TILE].fill(0);
        let tiles = &self.list.as_chunks::<TILE>().0[..TILES];
        for &value in &self.list[..len] {
            let mut larger = 0;
            for tile in tiles {
                larger += lanes.above(tile, value as i32).count_ones() as usize;
            }
            self.other[len - 1 - larger] = value;
        }
        std::mem::swap(&mut self.list, &mut self.other);
    }

    fn by_digits(&mut self, len: usize) {
        let passes = self.bits.div_ceil((len.ilog2() + 1).clamp(7, 11));
        let width = self.bits.div_ceil(passes);
        for shift in (0..passes).map(|pass| pass * width) {
            self.cursors.clear();
            self.cursors.resize(1 << width, 0);
            let (cursors, target) = (&mut self.cursors[..], &mut self.other[..len]);
            let mask = cursors.len() - 1;
            self.list[..len].iter().for_each(|&value| cursors[(value >> shift) as usize & mask] += 1);
            let mut total = 0;
            cursors.iter_mut().for_each(|cursor| total += std::mem::replace(cursor, total));
            for &value in &self.list[..len] {
                let cursor = &mut cursors[(value >> shift) as usize & mask];
                target[*cursor as usize] = value;
                *cursor += 1;
            }
            std::mem::swap(&mut self.list, &mut self.other);
        }
    }
}
