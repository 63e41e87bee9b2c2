//! What the passes of a join share: its request, its keys and its memory.

use std::iter;

use nearjoin::{EquiJoin, How, KeyTable, Options, Side};
use nearjoin_io::{Part, Parts};

use super::Request;
use crate::values::{self, Values};
use crate::{Keys, Result};

/// What the engine's table and a converted key take for each held row.
const TABLE_BYTES: u64 = 56;

/// What does not change during a join.
pub struct Setup<'a> {
    pub request: &'a Request<'a>,
    pub keys: &'a Keys,
    pub streamed: Side,
    /// With the streamed file as the left side.
    pub how: How,
    pub memory: u64,
    pub options: Options,
    /// The columns that are read of LEFT and of RIGHT.
    pub positions: [Vec<usize>; 2],
}

/// How much of a file may be in memory.
#[derive(Clone, Copy)]
pub struct Room {
    bytes: i64,
    rows: i64,
    /// What a row takes beside its values.
    row_bytes: i64,
}

impl Room {
    /// Putting parts together takes a copy of them.
    pub fn spend(&mut self, part: &Part) {
        self.bytes -= 2 * part.bytes() as i64 + part.rows() as i64 * self.row_bytes;
        self.rows -= part.rows() as i64;
    }

    pub fn is_exceeded(&self) -> bool {
        self.bytes < 0 || self.rows < 0
    }

    /// Reads parts to the end, or until one exceeds this room.
    pub fn fill(&mut self, parts: &mut impl Iterator<Item = Result<Part>>) -> Result<Vec<Part>> {
        iter::from_fn(|| {
            let part = (!self.is_exceeded()).then(|| parts.next())??;
            Some(part.inspect(|part| self.spend(part)))
        })
        .collect()
    }
}

impl Setup<'_> {
    pub fn room(&self, bytes: u64) -> Room {
        // A shard's rows have their numbers with them.
        let row_bytes = TABLE_BYTES as i64 + if self.request.shard.is_some() { 8 } else { 0 };
        Room { bytes: bytes as i64, rows: self.request.block_rows.unwrap_or(1 << 30) as i64, row_bytes }
    }

    /// The options of an engine's join that may take so many bytes.
    pub fn options_within(&self, bytes: u64) -> Options {
        // A limit that is too low is for the engine to refuse.
        self.options.clone().memory(bytes.max(self.memory.min(1_000_000)))
    }

    pub fn table<'v>(
        &self,
        [left, right]: [&'v [Values]; 2],
        how: How,
        bytes: u64,
        probes: u64,
    ) -> Result<KeyTable<'v>> {
        let join = EquiJoin::new(&values::columns(left)?, &values::columns(right)?).how(how);
        Ok(join.nulls_equal(self.request.nulls_equal).options(self.options_within(bytes)).table(probes)?)
    }

    /// Starts to read a file once more.
    pub fn reopen(&self, side: Side) -> Result<Parts> {
        Ok(self.request.inputs[side as usize].open()?.read(&self.positions[side as usize])?)
    }
}
