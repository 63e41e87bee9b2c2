//! The two sorts on the hot path: rows by index key, and each row's list of neighbours.
//! A radix sort and a sorting network beat the standard sort several times on such short integer keys.

use std::mem::MaybeUninit;

use rayon::prelude::*;

use crate::runtime::{Lanes, Progress, Scattered, TILE, host};

/// Sorts `keys` of `bits` bits, and `rows` with them, stably and in parallel. If cancelled, it leaves them arbitrary.
pub fn sort_by_key(keys: &mut Vec<u64>, rows: &mut [u32], bits: u32, progress: Progress<'_>) {
    let len = keys.len();
    if bits == 0 || len < 2 {
        return;
    }
    let passes = bits.div_ceil(if len < 1 << 14 { 8 } else { 12 });
    let width = bits.div_ceil(passes);
    let chunk = len.div_ceil(rayon::current_num_threads()).clamp(1 << 14, 1 << 22);
    let (mut other_keys, mut spare_rows): (Vec<u64>, Vec<u32>) = (host::zeros(len), host::zeros(len));
    let (mut from_rows, mut to_rows) = (rows, &mut spare_rows[..]);
    for shift in (0..passes).map(|pass| pass * width) {
        if progress.cancelled() {
            return;
        }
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
        keys.par_chunks(chunk)
            .zip(from_rows.par_chunks(chunk))
            .zip(cursors)
            .filter(|_| !progress.cancelled())
            .for_each(|((keys, rows), mut cursors)| {
                for (&key, &row) in keys.iter().zip(rows) {
                    let at = cursors[digit(key)] as usize;
                    cursors[digit(key)] += 1;
                    // SAFETY: the counts gave each chunk and digit a range of its own.
                    unsafe {
                        moved_keys.part(at, 1)[0] = MaybeUninit::new(key);
                        moved_rows.part(at, 1)[0] = MaybeUninit::new(row);
                    }
                }
            });
        std::mem::swap(keys, &mut other_keys);
        std::mem::swap(&mut from_rows, &mut to_rows);
    }
    if passes % 2 == 1 {
        to_rows.copy_from_slice(from_rows);
    }
}

/// A tile of a list. Lists are padded to whole tiles with [`PADDING`].
pub type ListTile = [u32; TILE];
/// Above every row number. Lists are sorted as signed numbers.
pub const PADDING: u32 = i32::MAX as u32;

/// A bitonic network whose comparisons all point the same way, so that missing tiles at the end act as infinity.
#[inline(always)]
pub fn sort_list<L: Lanes>(lanes: L, tiles: &mut [ListTile]) {
    for tile in tiles.iter_mut() {
        let mut v = lanes.exchange::<1, 1>(lanes.load_ints(tile));
        v = lanes.exchange::<1, 1>(lanes.exchange::<2, 3>(v));
        v = lanes.exchange::<1, 1>(lanes.exchange::<2, 2>(lanes.exchange::<4, 7>(v)));
        *tile = lanes.store_ints(finish_merge(lanes, lanes.exchange::<8, 15>(v)));
    }
    let mut run = 1;
    while run < tiles.len() {
        for both in tiles.chunks_mut(2 * run).filter(|both| both.len() > run) {
            let (lows, highs) = both.split_at_mut(run);
            for (low, high) in lows.iter_mut().rev().zip(highs) {
                let [least, most] = lanes.order(lanes.load_ints(low), lanes.reverse(lanes.load_ints(high)));
                (*low, *high) = (lanes.store_ints(least), lanes.store_ints(lanes.reverse(most)));
            }
            let mut half = run / 2;
            while half > 0 {
                let mut high = half;
                while high < both.len() {
                    let [least, most] =
                        lanes.order(lanes.load_ints(&both[high - half]), lanes.load_ints(&both[high]));
                    (both[high - half], both[high]) = (lanes.store_ints(least), lanes.store_ints(most));
                    high = (high + 1) | half;
                }
                half /= 2;
            }
            for tile in both {
                *tile = lanes.store_ints(finish_merge(lanes, lanes.exchange::<8, 8>(lanes.load_ints(tile))));
            }
        }
        run *= 2;
    }
}

#[inline(always)]
fn finish_merge<L: Lanes>(lanes: L, values: L::Ints) -> L::Ints {
    lanes.exchange::<1, 1>(lanes.exchange::<2, 2>(lanes.exchange::<4, 4>(values)))
}
