//! The tree of Böhm et al., generalised: nested quantile splits with bounding boxes. `tree.cu` builds it on
//! the card.
//!
//! Each split divides a run of positions at a power of two, on the column where a sample of its rows varies most.
//! So the tree needs no pointers and no eps: every aligned run of a power of two is a node. Boxes are taken from
//! the rows afterwards, which makes any order correct.

use rayon::prelude::*;

use crate::data::Table;
use crate::runtime::Progress;
use crate::space::Frame;

/// Splits and boxes use at most this many leading columns. Boxes in more would cost more and prune no better.
pub const TREE_COLUMNS: usize = 16;
/// Rows that choose a node's column.
const SAMPLE: usize = 16;
/// A node of this many rows fits a core's cache.
const CACHED: usize = 1 << 13;

/// Orders `rows` down to leaves of `leaf` positions, a power of two. Stops early if cancelled.
pub fn arrange(table: &Table<'_>, frame: &Frame, rows: &mut [u32], leaf: usize, progress: Progress<'_>) {
    let mut entries: Vec<u64> = rows.par_iter().map(|&row| row.into()).collect();
    let value = |row: u32, column: usize| {
        frame.working(&frame.columns[column], table.value(row, frame.columns[column].source))
    };
    let columns = table.columns.min(TREE_COLUMNS);
    let set_keys = |entries: &mut [u64], column: usize| {
        let column = &frame.columns[column];
        for place in 0..entries.len() {
            entries.get(place + 32).into_iter().for_each(|&ahead| table.prefetch(ahead as u32));
            entries[place] = keyed(
                entries[place],
                frame.working(column, table.value(entries[place] as u32, column.source)),
            );
        }
    };
    split(&mut entries, leaf.max(CACHED), columns, (&value, &set_keys), progress);
    // From here down, a node's working values are copied out once, side by side.
    entries.par_chunks_mut(leaf.max(CACHED)).filter(|_| !progress.cancelled()).for_each(|entries| {
        let mut values = Vec::with_capacity(entries.len() * columns);
        for (place, &entry) in entries.iter().enumerate() {
            entries.get(place + 16).into_iter().for_each(|&ahead| table.prefetch(ahead as u32));
            values.extend((0..columns).map(|column| value(entry as u32, column)));
        }
        let mut places: Vec<u64> = (0..entries.len() as u64).collect();
        let value = |place: u32, column: usize| values[place as usize * columns + column];
        let set_keys = |places: &mut [u64], column: usize| {
            places.iter_mut().for_each(|place| *place = keyed(*place, value(*place as u32, column)));
        };
        split(&mut places, leaf, columns, (&value, &set_keys), progress);
        places.iter_mut().for_each(|place| *place = entries[*place as u32 as usize]);
        entries.copy_from_slice(&places);
    });
    rows.par_iter_mut().zip(entries).for_each(|(row, entry)| *row = entry as u32);
}

/// An entry is a row, with room for a sort key in its upper half.
fn split(
    entries: &mut [u64],
    leaf: usize,
    columns: usize,
    reader @ (value, set_keys): (&(impl Fn(u32, usize) -> f32 + Sync), &(impl Fn(&mut [u64], usize) + Sync)),
    progress: Progress<'_>,
) {
    const PARALLEL: usize = 1 << 12;
    let len = entries.len();
    if len <= leaf || progress.cancelled() {
        return;
    }
    let count = if len > PARALLEL { 8 * SAMPLE } else { SAMPLE.min(len) };
    let column = widest(columns, (0..count).map(|i| entries[i * len / count] as u32), value);
    if len > 16 * PARALLEL {
        entries.par_chunks_mut(PARALLEL).for_each(|entries| set_keys(entries, column));
    } else {
        set_keys(entries, column);
    }
    let middle = len.next_power_of_two() / 2;
    entries.select_nth_unstable(middle);
    let (lower, upper) = entries.split_at_mut(middle);
    if len > PARALLEL {
        rayon::join(
            || split(lower, leaf, columns, reader, progress),
            || split(upper, leaf, columns, reader, progress),
        );
    } else {
        split(lower, leaf, columns, reader, progress);
        split(upper, leaf, columns, reader, progress);
    }
}

/// The column in which these rows vary most.
pub fn widest(columns: usize, rows: impl Iterator<Item = u32>, value: &impl Fn(u32, usize) -> f32) -> usize {
    let (mut origin, mut sums, mut squares, mut count) =
        ([0.0; TREE_COLUMNS], [0.0; TREE_COLUMNS], [0.0; TREE_COLUMNS], 0.0);
    for row in rows {
        for column in 0..columns {
            let value = value(row, column);
            if count == 0.0 {
                origin[column] = value;
            }
            sums[column] += value - origin[column];
            squares[column] += (value - origin[column]).powi(2);
        }
        count += 1.0;
    }
    let spread = |column: usize| -> f32 { squares[column] - sums[column].powi(2) / count };
    (0..columns).max_by(|&a, &b| spread(a).total_cmp(&spread(b))).unwrap_or(0)
}

/// An entry with a key whose bits order as the numbers do.
#[inline(always)]
fn keyed(entry: u64, value: f32) -> u64 {
    u64::from(value.to_bits() ^ ((value.to_bits() as i32 >> 31) as u32 | 1 << 31)) << 32 | entry & 0xffff_ffff
}
