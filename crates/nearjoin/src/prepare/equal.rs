//! Masses of equal rows. No bound can separate them, so a count asks once for each group instead.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rayon::prelude::*;

use super::{Rows, Table};

/// Grouping pays once the average row has this many twins.
const TWINS: f64 = 1024.0;

pub struct EqualRows {
    /// The first row of each group.
    pub leaders: Rows,
    /// Each other row, and its leader.
    pub followers: Vec<(u32, u32)>,
}

impl EqualRows {
    /// Groups the usable rows, if a sample shows masses of equal ones.
    pub fn find(table: &Table<'_>) -> Option<Self> {
        let count = table.usable.len();
        if (count as f64) < TWINS {
            return None;
        }
        let sample = Rows::List(table.usable.sample((count / 16).min(2048), 2));
        let twins = |group: &[(u64, u32)]| (group.len() * (group.len() - 1)) as f64;
        let equal_pairs: f64 = hashed(table, &sample).chunk_by(|a, b| a.0 == b.0).map(twins).sum();
        if equal_pairs / (sample.len() as f64).powi(2) * (count as f64) < TWINS {
            return None;
        }
        let (mut leaders, mut followers) = (Vec::new(), Vec::new());
        for group in hashed(table, &table.usable).chunk_by(|a, b| a.0 == b.0) {
            let leader = group[0].1;
            leaders.push(leader);
            for &(_, row) in &group[1..] {
                if table.row_bytes(row) == table.row_bytes(leader) {
                    followers.push((row, leader));
                } else {
                    leaders.push(row);
                }
            }
        }
        leaders.par_sort_unstable();
        Some(Self { leaders: Rows::List(leaders), followers })
    }
}

/// The rows with their hashes, sorted.
fn hashed(table: &Table<'_>, rows: &Rows) -> Vec<(u64, u32)> {
    let hash = |row| (BuildHasherDefault::<DefaultHasher>::new().hash_one(table.row_bytes(row)), row);
    let mut hashes: Vec<_> =
        (0..rows.len()).into_par_iter().with_min_len(256).map(|place| hash(rows.get(place))).collect();
    hashes.par_sort_unstable();
    hashes
}
