//! A union-find that threads share without locks.
//!
//! A row's parent is never a later row, so no cycle can form, and the root of a set is its first row whatever the order of the
//! unions.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::runtime::host;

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

    /// Returns the root of both, as it was a moment ago.
    #[inline]
    pub fn unite(&self, mut a: u32, mut b: u32) -> u32 {
        loop {
            (a, b) = (self.root(a), self.root(b));
            let (first, second) = (a.min(b), a.max(b));
            if a == b || self.0[second as usize].compare_exchange(second, first, Relaxed, Relaxed).is_ok() {
                return first;
            }
        }
    }
}
