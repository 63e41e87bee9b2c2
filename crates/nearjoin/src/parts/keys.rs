//! Which shard of an equi-join a key belongs to.
//!
//! Jobs on different machines and releases must agree on this, so it is not the hash of the tables, and never changes. Equal keys
//! have one [`Value`], whatever their types.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Shard;
use crate::equi::{Value, common_rows};
use crate::{Column, Result, Side};

/// The shard of each row of some key columns, among `count`. It runs on the current rayon pool if `parallel`.
pub fn shards_of(keys: &[Column<'_>], count: usize, parallel: bool) -> Result<Vec<u32>> {
    Shard { index: 0, count }.check()?;
    let shard = |row| {
        let hash = keys.iter().fold(0, |seed, key| match key.value(row) {
            Value::Null => xxh3_64_with_seed(&[], seed),
            Value::Integer(value) | Value::Time(value) => xxh3_64_with_seed(&value.to_le_bytes(), seed),
            Value::Float(bits) => xxh3_64_with_seed(&bits.to_le_bytes(), seed),
            Value::Text(bytes) => xxh3_64_with_seed(bytes, seed),
        });
        ((u128::from(hash) * count as u128) >> 64) as u32
    };
    let rows = 0..common_rows(keys, Side::Left)?;
    Ok(if parallel {
        rows.into_par_iter().with_min_len(1 << 14).map(shard).collect()
    } else {
        rows.map(shard).collect()
    })
}
