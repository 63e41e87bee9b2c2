//! A spanning tree as the matrix that SciPy has for a hierarchy.

use crate::data::Forest;
use crate::runtime::{Error, Result};

/// For each edge: the two clusters that it merges, the lower first, its weight, and the rows in both. Row `i` is cluster `i`, and edge
/// `e` makes cluster `rows + e`.
pub fn linkage(left: &[u32], right: &[u32], weights: &[f64]) -> Result<Vec<[f64; 4]>> {
    let refusal = || {
        Error::InvalidArgument(
            "a linkage needs a spanning tree of all rows, with none skipped, in the order of its weights"
                .into(),
        )
    };
    let rows = left.len() + 1;
    if right.len() != left.len()
        || weights.len() != left.len()
        || !weights.is_sorted()
        || left.iter().chain(right).any(|&row| row as usize >= rows)
    {
        return Err(refusal());
    }
    // At a set's first row: its cluster and its size.
    let (forest, mut clusters) = (Forest::of_singles(rows), Vec::from_iter((0..rows).map(|row| (row, 1))));
    let merge = |(place, ((&left, &right), &weight)): (usize, ((&u32, &u32), &f64))| {
        let [(a, of_a), (b, of_b)] = [left, right].map(|row| clusters[forest.root(row) as usize]);
        clusters[forest.unite(left, right).0 as usize] = (rows + place, of_a + of_b);
        (a != b)
            .then(|| [a.min(b) as f64, a.max(b) as f64, weight, f64::from(of_a + of_b)])
            .ok_or_else(refusal)
    };
    left.iter().zip(right).zip(weights).enumerate().map(merge).collect()
}
