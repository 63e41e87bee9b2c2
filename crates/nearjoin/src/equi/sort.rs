//! A parallel sort that can be cancelled.

use crate::runtime::{Progress, Result};

/// Splits at the median until the pieces take a few milliseconds. Run it on a pool.
pub fn sort<T: Send, K: Ord>(
    values: &mut [T],
    key: impl Fn(&T) -> K + Copy + Send + Sync,
    progress: Progress<'_>,
) -> Result<()> {
    progress.check()?;
    if values.len() <= 1 << 16 {
        values.sort_unstable_by_key(key);
        return Ok(());
    }
    let (low, _, high) = values.select_nth_unstable_by_key(values.len() / 2, key);
    let (low, high) = rayon::join(|| sort(low, key, progress), || sort(high, key, progress));
    low.and(high)
}
