//! The rows of a file that belong to the shard of `--shard`.

use std::iter;

use arrow_array::UInt32Array;
use nearjoin::{Column, Side};
use nearjoin_io::{Part, Parts};

use super::setup::Setup;
use crate::gather::Placed;
use crate::{Result, values};

/// Sees each part of one file, in order.
pub struct Share<'a> {
    setup: &'a Setup<'a>,
    side: Side,
    seen: u64,
    /// Of the rows that it has kept, until the caller takes them. Without a shard there are none, since all rows are kept.
    pub numbers: Vec<u64>,
}

impl<'a> Share<'a> {
    pub fn new(setup: &'a Setup<'a>, side: Side) -> Self {
        Self { setup, side, seen: 0, numbers: Vec::new() }
    }

    /// The shard's rows of the next part.
    pub fn of(&mut self, part: Part) -> Result<Part> {
        if self.setup.request.shard.is_none() {
            return Ok(part);
        }
        let rows = self.setup.rows_in_shard(self.side, &part)?;
        self.numbers.extend(rows.iter().map(|&row| self.seen + u64::from(row)));
        self.seen += part.rows() as u64;
        Ok(part.take(&UInt32Array::from(rows))?)
    }
}

impl Setup<'_> {
    /// Visits each streamed part, or one empty one, with its place and its keys.
    pub fn for_each(
        &self,
        mut parts: Parts,
        mut visit: impl FnMut(&Part, Placed<'_>, &[Column<'_>]) -> Result<()>,
    ) -> Result<()> {
        let first = parts.next().unwrap_or_else(|| Ok(parts.empty()));
        let (mut share, mut start) = (Share::new(self, self.streamed), 0);
        for part in iter::once(first).chain(parts) {
            let part = share.of(part?)?;
            let keys = self.keys.values(self.streamed, &part)?;
            let numbers = std::mem::take(&mut share.numbers);
            visit(&part, Placed::at(&part, start).numbered(&numbers), &values::columns(&keys)?)?;
            start += part.rows() as u64;
        }
        Ok(())
    }

    /// Ascending. Without a shard, all rows.
    pub fn rows_in_shard(&self, side: Side, part: &Part) -> Result<Vec<u32>> {
        let rows = 0..part.rows() as u32;
        let Some((index, count)) = self.request.shard else { return Ok(rows.collect()) };
        let shards = self.keys.shards(&self.keys.values(side, part)?, count)?;
        Ok(rows.filter(|&row| shards[row as usize] as usize == index).collect())
    }
}
