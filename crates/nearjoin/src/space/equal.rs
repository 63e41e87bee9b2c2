//! Masses of equal rows, which no bound can separate. A count asks once for each mass, and a search for the
//! nearest rows needs only the first few of each. Rows of different groups are never equal.

use fixedbitset::FixedBitSet;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::data::{Rows, Table};
use crate::runtime::Budget;

/// A search for the nearest rows drops surplus equal rows once the average row has this many twins.
pub const TWINS_TO_TRIM: usize = 64;
/// The same if it is sure to run on the host, where measuring a twin is far dearer beside finding it.
pub const TWINS_TO_TRIM_ON_HOST: usize = 12;

pub struct EqualRows {
    all: Rows,
    /// The first row of each mass.
    pub leaders: Rows,
    /// Each other row, and its leader. A mass's rows are adjacent and ascending.
    pub followers: Vec<(u32, u32)>,
}

impl EqualRows {
    /// Finds those of the usable rows, if a sample shows that the average row has so many twins, and if there is room.
    pub fn find(table: &Table<'_>, twins: usize, budget: &Budget) -> Option<Self> {
        let count = table.usable.len();
        if table.on_card().is_some()
            || !table.operands.is_empty()
            || !Self::are_likely(table, count, twins)
            || 32 * count as u64 > budget.reservable()
        {
            return None;
        }
        let hashes = hashed(table, &table.usable);
        let masses = hashes.par_chunk_by(|a, b| a.0 == b.0).filter(|mass| mass.len() > 1);
        let followers: Vec<_> = masses
            .flat_map_iter(|mass| {
                let (leader, bytes) = (mass[0].1, table.row_bytes(mass[0].1));
                let is_equal = move |&row: &u32| {
                    table.row_bytes(row) == bytes && table.group(row) == table.group(leader)
                };
                mass[1..].iter().map(|&(_, row)| row).filter(is_equal).map(move |row| (row, leader))
            })
            .collect();
        Some(Self { leaders: without(&table.usable, followers.iter()), all: table.usable.clone(), followers })
    }

    /// Whether the average row has so many twins, among `count` rows like those of `table`.
    pub fn are_likely(table: &Table<'_>, count: usize, twins: usize) -> bool {
        if count < twins {
            return false;
        }
        let sample = Rows::List(table.usable.sample((count / 16).min(2 * count.isqrt()).min(2048), 2));
        let pairs = |mass: &[(u64, u32)]| (mass.len() * (mass.len() - 1)) as f64;
        let equal_pairs: f64 = hashed(table, &sample).chunk_by(|a, b| a.0 == b.0).map(pairs).sum();
        equal_pairs * count as f64 > twins as f64 * (sample.len() as f64).powi(2)
    }

    /// The rows that can be among any row's `k` nearest, even if that row is itself left out: each leader and its
    /// first `k` followers.
    pub fn contenders(&self, k: usize) -> Rows {
        without(&self.all, self.followers.chunk_by(|a, b| a.1 == b.1).flat_map(|mass| mass.iter().skip(k)))
    }
}

fn without<'a>(rows: &Rows, followers: impl Iterator<Item = &'a (u32, u32)>) -> Rows {
    let mut dropped = FixedBitSet::with_capacity(rows.span().end as usize);
    followers.for_each(|&(row, _)| dropped.insert(row as usize));
    let all = (0..rows.len()).into_par_iter().with_min_len(1 << 14).map(|place| rows.get(place));
    Rows::List(all.filter(|&row| !dropped.contains(row as usize)).collect())
}

/// The rows with their hashes, sorted.
fn hashed(table: &Table<'_>, rows: &Rows) -> Vec<(u64, u32)> {
    let hash = |row| (xxh3_64_with_seed(&table.row_bytes(row), table.group(row).into()), row);
    let mut hashes: Vec<_> =
        (0..rows.len()).into_par_iter().with_min_len(256).map(|place| hash(rows.get(place))).collect();
    hashes.par_sort_unstable();
    hashes
}
