//! The tree of Böhm et al., generalised: nested quantile splits with bounding boxes. `tree.cu` builds it on
//! the card.
//!
//! Each split divides a run of positions at a power of two, on the column where a sample of its rows varies most.
//! So the tree needs no pointers and no eps: every aligned run of a power of two is a node. Boxes are taken from
//! the rows afterwards, which makes any order correct. Rows never leave their group's span: a split parts only the group that
//! it cuts through.

use rayon::prelude::*;

use crate::data::Table;
use crate::runtime::Progress;
use crate::space::{Frame, FrameColumn};

/// Splits and boxes use at most this many leading columns. Boxes in more would cost more and prune no better.
pub const TREE_COLUMNS: usize = 16;
/// Rows that choose a node's column.
const SAMPLE: usize = 16;
/// A node of this many rows fits a core's cache.
const CACHED: usize = 1 << 13;

/// The number type of a [`Precision`](crate::space::Precision).
pub trait Real: Copy + PartialOrd + Into<f64> + Send + Sync {
    /// A row, after a key that orders as the numbers do.
    type Entry: Copy + Ord + From<u32> + Send + Sync;
    const INFINITIES: [Self; 2];

    fn working(frame: &Frame, column: &FrameColumn, value: f64) -> Self;
    fn entry(self, row: u32) -> Self::Entry;
    fn row(entry: Self::Entry) -> u32;
}

impl Real for f32 {
    type Entry = u64;
    const INFINITIES: [Self; 2] = [Self::NEG_INFINITY, Self::INFINITY];

    #[inline(always)]
    fn working(frame: &Frame, column: &FrameColumn, value: f64) -> Self {
        frame.working(column, value)
    }

    #[inline(always)]
    fn entry(self, row: u32) -> u64 {
        u64::from(self.to_bits() ^ ((self.to_bits() as i32 >> 31) as u32 | 1 << 31)) << 32 | u64::from(row)
    }

    #[inline(always)]
    fn row(entry: u64) -> u32 {
        entry as u32
    }
}

impl Real for f64 {
    type Entry = u128;
    const INFINITIES: [Self; 2] = [Self::NEG_INFINITY, Self::INFINITY];

    #[inline(always)]
    fn working(_: &Frame, _: &FrameColumn, value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn entry(self, row: u32) -> u128 {
        u128::from(self.to_bits() ^ ((self.to_bits() as i64 >> 63) as u64 | 1 << 63)) << 64 | u128::from(row)
    }

    #[inline(always)]
    fn row(entry: u128) -> u32 {
        entry as u32
    }
}

/// Orders `rows` down to leaves of `leaf` positions, a power of two. `groups` has the group at each position, ascending, or is
/// empty. Stops early if cancelled.
pub fn arrange<R: Real>(
    table: &Table<'_>,
    frame: &Frame,
    rows: &mut [u32],
    groups: &[u64],
    leaf: usize,
    progress: Progress<'_>,
) {
    let mut entries: Vec<R::Entry> = rows.par_iter().map(|&row| row.into()).collect();
    let value = |row: u32, column: usize| {
        R::working(frame, &frame.columns[column], table.value(row, frame.columns[column].source))
    };
    let (columns, cached) = (table.columns.min(TREE_COLUMNS), leaf.max(CACHED));
    let prefetch = |row: u32| table.prefetch(row);
    Splitter { value, prefetch, columns, leaf: cached, groups, progress }.split(&mut entries, 0);
    // From here down, a node's working values are copied out once, side by side.
    let nodes = entries.par_chunks(cached).zip(rows.par_chunks_mut(cached)).enumerate();
    nodes.filter(|_| !progress.cancelled()).for_each(|(node, (entries, rows))| {
        let mut values = Vec::with_capacity(entries.len() * columns);
        for (place, &entry) in entries.iter().enumerate() {
            entries.get(place + 16).into_iter().for_each(|&ahead| table.prefetch(R::row(ahead)));
            values.extend((0..columns).map(|column| value(R::row(entry), column)));
        }
        let mut places: Vec<R::Entry> = (0..entries.len() as u32).map(Into::into).collect();
        let value = |place: u32, column: usize| values[place as usize * columns + column];
        Splitter { value, prefetch: |_| {}, columns, leaf, groups, progress }
            .split(&mut places, node * cached);
        rows.iter_mut().zip(places).for_each(|(row, place)| *row = R::row(entries[R::row(place) as usize]));
    });
}

struct Splitter<'a, V, P> {
    /// A row's working value in a column.
    value: V,
    prefetch: P,
    columns: usize,
    leaf: usize,
    groups: &'a [u64],
    progress: Progress<'a>,
}

impl<R: Real, V: Fn(u32, usize) -> R + Sync, P: Fn(u32) + Sync> Splitter<'_, V, P> {
    const PARALLEL: usize = 1 << 12;

    /// Splits the node that starts at position `first`, and all below it.
    fn split(&self, entries: &mut [R::Entry], first: usize) {
        let len = entries.len();
        if len <= self.leaf || self.progress.cancelled() {
            return;
        }
        let middle = len.next_power_of_two() / 2;
        let cut = self.groups.get(first..first + len).map_or(0..len, |groups| {
            let own = groups[middle];
            groups.partition_point(|&group| group < own)..groups.partition_point(|&group| group <= own)
        });
        if cut.start < middle {
            self.part(&mut entries[cut.clone()], middle - cut.start);
        }
        let (lower, upper) = entries.split_at_mut(middle);
        if len > Self::PARALLEL {
            rayon::join(|| self.split(lower, first), || self.split(upper, first + middle));
        } else {
            self.split(lower, first);
            self.split(upper, first + middle);
        }
    }

    /// Puts so many `lower` entries first, by the column in which they vary most.
    fn part(&self, entries: &mut [R::Entry], lower: usize) {
        let len = entries.len();
        let count = if len > Self::PARALLEL { 8 * SAMPLE } else { SAMPLE.min(len) };
        let column = widest(self.columns, (0..count).map(|i| R::row(entries[i * len / count])), &self.value);
        let set_keys = |entries: &mut [R::Entry]| {
            for place in 0..entries.len() {
                entries.get(place + 32).into_iter().for_each(|&ahead| (self.prefetch)(R::row(ahead)));
                let row = R::row(entries[place]);
                entries[place] = (self.value)(row, column).entry(row);
            }
        };
        if len > 16 * Self::PARALLEL {
            entries.par_chunks_mut(Self::PARALLEL).for_each(set_keys);
        } else {
            set_keys(entries);
        }
        entries.select_nth_unstable(lower);
    }
}

/// The column in which these rows vary most.
pub fn widest<R: Into<f64>>(
    columns: usize,
    rows: impl Iterator<Item = u32>,
    value: &impl Fn(u32, usize) -> R,
) -> usize {
    let (mut origin, mut sums, mut squares, mut count) =
        ([0.0; TREE_COLUMNS], [0.0; TREE_COLUMNS], [0.0; TREE_COLUMNS], 0.0);
    for row in rows {
        for column in 0..columns {
            let value: f64 = value(row, column).into();
            if count == 0.0 {
                origin[column] = value;
            }
            sums[column] += value - origin[column];
            squares[column] += (value - origin[column]).powi(2);
        }
        count += 1.0;
    }
    let spread = |column: usize| -> f64 { squares[column] - sums[column].powi(2) / count };
    (0..columns).max_by(|&a, &b| spread(a).total_cmp(&spread(b))).unwrap_or(0)
}
