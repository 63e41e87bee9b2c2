//! Masses of equal rows, which no bound can separate. A count asks once for each mass, and a search for the
//! nearest rows needs only the first few of each. Rows of different groups are never equal.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::data::{Rows, Table};
use crate::runtime::Budget;

/// A search for the nearest rows drops surplus equal rows once the average row has this many twins.
pub const TWINS_TO_TRIM: usize = 64;

pub struct EqualRows {
    /// The first row of each group.
    pub leaders: Rows,
    /// Each other row, and its leader. A group's rows are adjacent and ascending.
    pub followers: Vec<(u32, u32)>,
}

impl EqualRows {
    /// Groups the usable rows, if a sample shows that the average row has so many twins, and if there is room.
    pub fn find(table: &Table<'_>, twins: usize, budget: &Budget) -> Option<Self> {
        let count = table.usable.len();
        if table.on_card().is_some()
            || !Self::are_likely(table, count, twins)
            || 32 * count as u64 > budget.reservable()
        {
            return None;
        }
        let (mut leaders, mut followers) = (Vec::new(), Vec::new());
        for group in hashed(table, &table.usable).chunk_by(|a, b| a.0 == b.0) {
            let leader = group[0].1;
            leaders.push(leader);
            for &(_, row) in &group[1..] {
                if table.row_bytes(row) == table.row_bytes(leader) && table.group(row) == table.group(leader)
                {
                    followers.push((row, leader));
                } else {
                    leaders.push(row);
                }
            }
        }
        leaders.par_sort_unstable();
        Some(Self { leaders: Rows::List(leaders), followers })
    }

    /// Whether the average row has so many twins, among `count` rows like those of `table`.
    pub fn are_likely(table: &Table<'_>, count: usize, twins: usize) -> bool {
        if count < twins {
            return false;
        }
        let sample = Rows::List(table.usable.sample((count / 16).min(2 * count.isqrt()).min(2048), 2));
        let pairs = |group: &[(u64, u32)]| (group.len() * (group.len() - 1)) as f64;
        let equal_pairs: f64 = hashed(table, &sample).chunk_by(|a, b| a.0 == b.0).map(pairs).sum();
        equal_pairs * count as f64 > twins as f64 * (sample.len() as f64).powi(2)
    }

    /// The rows that can be among any row's `k` nearest, even if that row is itself left out: each leader and its
    /// first `k` followers.
    pub fn contenders(&self, k: usize) -> Rows {
        let groups = self.followers.chunk_by(|a, b| a.1 == b.1);
        let mut rows: Vec<u32> = groups.flat_map(|group| group.iter().take(k).map(|&(row, _)| row)).collect();
        rows.extend(self.leaders.iter());
        rows.par_sort_unstable();
        Rows::List(rows)
    }
}

/// The rows with their hashes, sorted.
fn hashed(table: &Table<'_>, rows: &Rows) -> Vec<(u64, u32)> {
    let hash = |row| (xxh3_64_with_seed(&table.row_bytes(row), table.group(row).into()), row);
    let mut hashes: Vec<_> =
        (0..rows.len()).into_par_iter().with_min_len(256).map(|place| hash(rows.get(place))).collect();
    hashes.par_sort_unstable();
    hashes
}
