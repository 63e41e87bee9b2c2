//! Which shard of an equi-join a key belongs to.
//!
//! Jobs on different machines and releases must agree on this, so it is not the hash of the tables, and never changes. Equal keys
//! have one [`Value`], whatever their types.

use std::sync::atomic::AtomicBool;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::data::{Column, Shard, Taken, Value, common_rows};
use crate::options::Options;
use crate::runtime::{Budget, Pool, Result, Side, host};

fn shard_of(keys: &[Column<'_>], row: usize, count: usize) -> u32 {
    let hash = keys.iter().fold(0, |seed, key| match key.value(row) {
        Value::Null => xxh3_64_with_seed(&[], seed),
        Value::Integer(value) | Value::Time(value) => xxh3_64_with_seed(&value.to_le_bytes(), seed),
        Value::Float(bits) => xxh3_64_with_seed(&bits.to_le_bytes(), seed),
        Value::Text(bytes) => xxh3_64_with_seed(bytes, seed),
    });
    ((u128::from(hash) * count as u128) >> 64) as u32
}

/// The shard of each row of some key columns, among `count`. It runs on this thread.
pub fn shards_of(keys: &[Column<'_>], count: usize) -> Result<Vec<u32>> {
    Shard { index: 0, count }.check()?;
    Ok((0..common_rows(keys, Side::Left)?).map(|row| shard_of(keys, row, count)).collect())
}

/// The rows of one side's keys that are in a shard, or all of them if there is none.
pub struct Share<'a> {
    whole: Vec<Column<'a>>,
    /// Their copies and their numbers. The absent row has a number too, which comes last.
    own: Option<(Vec<Taken>, Vec<u32>)>,
}

impl<'a> Share<'a> {
    /// Takes the memory for them out of `options`.
    pub fn new(keys: &[Column<'a>], side: Side, shard: Option<Shard>, options: &mut Options) -> Result<Self> {
        let whole = keys.to_vec();
        let Some(Shard { index, count }) = shard.map(Shard::check).transpose()? else {
            return Ok(Self { whole, own: None });
        };
        options.check()?;
        let (all, abandoned) = (common_rows(keys, side)? as u32, AtomicBool::new(false));
        let pool = Pool::new(options.threads.unwrap_or_else(host::cores))?;
        let budget = Budget::new(options.memory);
        let progress = options.monitor.progress(&abandoned);
        let is_own =
            |&row: &u32| !progress.cancelled() && shard_of(keys, row as usize, count) == index as u32;
        let mut numbers: Vec<u32> =
            pool.run(|| (0..all).into_par_iter().with_min_len(1 << 14).filter(is_own).collect());
        progress.check()?;
        let rows = || numbers.iter().map(|&row| row as usize);
        let bytes = 4 * numbers.len() as u64 + Taken::bytes_of(keys, rows());
        budget.require(bytes, &format!("a copy of the shard's {side} keys"))?;
        let taken = pool.run(|| keys.par_iter().map(|key| Taken::of_column(key, rows())).collect());
        numbers.push(all);
        options.set_aside(bytes)?;
        Ok(Self { whole, own: Some((taken, numbers)) })
    }

    /// Their keys.
    pub fn columns(&self) -> Vec<Column<'_>> {
        match &self.own {
            Some((taken, _)) => taken.iter().map(Taken::column).collect(),
            None => self.whole.clone(),
        }
    }

    /// The number that one of them, or the absent row, has in the whole side. This keeps their order.
    pub fn number(&self, row: u32) -> u32 {
        self.own.as_ref().map_or(row, |(_, numbers)| numbers[row as usize])
    }
}
