//! A union-find that threads share without locks.
//!
//! A row's parent is never a later row, so no cycle can form, and the root of a set is its first row whatever the order of the
//! unions.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use crate::runtime::host;

/// The rows in one parallel task.
const CHUNK: usize = 1 << 12;
/// The parent of a row that is in no set.
pub const OUTSIDE: u32 = u32::MAX;

pub struct Forest(Vec<AtomicU32>);

/// The connected components among *core* rows, numbered from 0 by their first rows. Any other row has the lowest number among
/// its core neighbours, or -1.
#[derive(Default)]
pub struct Components<Labels = Vec<i32>, Flags = Vec<bool>> {
    pub labels: Labels,
    pub core: Flags,
    pub count: usize,
}

impl Forest {
    /// What a row takes, without its label.
    pub const ROW_BYTES: u64 = 4;

    /// No row is in a set yet.
    pub fn new(rows: usize) -> Self {
        Self(host::atomics(rows, |_| OUTSIDE))
    }

    /// Each row is a set of its own.
    pub fn of_singles(rows: usize) -> Self {
        Self(host::atomics(rows, |row| row as u32))
    }

    /// Puts a row that is in no set under `parent`: itself, or an earlier row that is in one.
    #[inline]
    pub fn plant(&self, row: u32, parent: u32) {
        self.0[row as usize].store(parent, Relaxed);
    }

    /// Puts a row in the set of `first`: itself, or an earlier row that is in one. No other thread may add the same row meanwhile.
    #[inline]
    pub fn add(&self, row: u32, first: u32) {
        if self.has(row) {
            self.unite(row, first);
        } else {
            self.plant(row, first);
        }
    }

    #[inline]
    pub fn has(&self, row: u32) -> bool {
        self.parent(row) != OUTSIDE
    }

    #[inline]
    pub fn parent(&self, row: u32) -> u32 {
        self.0[row as usize].load(Relaxed)
    }

    /// Moves each of some rows a few steps towards its root, and marks those that are in no set. Unlike the steps of one path,
    /// these do not wait for each other's cache misses.
    pub fn climb(&self, rows: &mut [u32]) {
        for _ in 0..3 {
            rows.iter_mut().for_each(|row| {
                *row = self.parent(if *row == OUTSIDE { 0 } else { *row })
                    | if *row == OUTSIDE { OUTSIDE } else { 0 }
            });
        }
    }

    /// It halves the path on its way. That writes only to rows which are no roots, and only an ancestor, so it cannot undo a
    /// union.
    #[inline]
    pub fn root(&self, mut row: u32) -> u32 {
        loop {
            let parent = self.parent(row);
            let above = self.parent(parent);
            if parent == above {
                return parent;
            }
            self.plant(row, above);
            row = above;
        }
    }

    /// Returns the root of both, as it was a moment ago, and whether this call united them.
    #[inline]
    pub fn unite(&self, mut a: u32, mut b: u32) -> (u32, bool) {
        loop {
            (a, b) = (self.root(a), self.root(b));
            let (first, second) = (a.min(b), a.max(b));
            if a == b || self.0[second as usize].compare_exchange(second, first, Relaxed, Relaxed).is_ok() {
                return (first, a != b);
            }
        }
    }

    /// Its sets, as those of the core rows. All other rows have the label -1.
    pub fn components(&self) -> Components {
        let (rows, chunks) = (self.0.len(), || self.0.par_chunks(64).enumerate().with_min_len(CHUNK / 64));
        let roots = |(word, parents): (usize, &[AtomicU32])| {
            let is_root = parents
                .iter()
                .enumerate()
                .map(|(bit, parent)| u64::from(parent.load(Relaxed) as usize == 64 * word + bit) << bit);
            (is_root.sum::<u64>(), 0)
        };
        // For each 64 rows: which are roots, and how many came before.
        let (mut words, mut count): (Vec<_>, u32) = (chunks().map(roots).collect(), 0);
        words.iter_mut().for_each(|(bits, before)| (*before, count) = (count, count + bits.count_ones()));
        let label = |root: u32| {
            let (bits, before) = words[root as usize / 64];
            (before + (bits & !(u64::MAX << (root % 64))).count_ones()) as i32
        };
        let labels = host::in_chunks(
            rows,
            CHUNK,
            || false,
            |chunk, labels| {
                let mut rows: Vec<u32> = ((chunk * CHUNK) as u32..).take(labels.len()).collect();
                self.climb(&mut rows);
                for (slot, row) in labels.iter_mut().zip(rows) {
                    *slot = if row == OUTSIDE { -1 } else { label(self.root(row)) };
                }
            },
        );
        let mut core = host::roomy(rows);
        labels.par_iter().with_min_len(CHUNK).map(|&label| label >= 0).collect_into_vec(&mut core);
        Components { labels, core, count: count as usize }
    }
}
