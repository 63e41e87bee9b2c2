//! Builds the engine's table on the held file, and runs the other file past it.

use std::iter;

use nearjoin::{Column, EquiJoin, How, KeyTable, Options, Side, Stats};
use nearjoin_io::{Part, Parts};

use super::blocks::Blocks;
use super::share::Share;
use super::{Join, Request};
use crate::gather::{Delivery, Pairs, Placed};
use crate::source::{SIDES, other};
use crate::values::{self, Values};
use crate::{Keys, Result};

/// What the engine's table and a converted key take for each held row.
const TABLE_BYTES: u64 = 56;

/// A join that is ready for its streamed side.
pub struct Probe<'a> {
    pub setup: &'a Setup<'a>,
    pub stream: Parts,
    /// The held file and its table, unless they do not fit in memory.
    pub held: Option<(&'a Part, KeyTable<'a>)>,
    /// Of the held rows, if they are a shard's.
    numbers: &'a [u64],
}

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
    positions: [Vec<usize>; 2],
}

/// How often the streamed side may be read, beside what its keys need.
#[derive(PartialEq)]
pub enum Passes {
    One,
    Several,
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
}

impl Probe<'_> {
    /// Reads the keys and the columns at these positions of each side, and hands the join to `work`.
    pub fn run<T>(
        join: Join<'_>,
        positions: [Vec<usize>; 2],
        passes: Passes,
        work: impl FnOnce(Probe<'_>) -> Result<T>,
    ) -> Result<T> {
        let Join { request, mut files, keys, held: held_side } = join;
        let positions = SIDES.map(|side| [&positions[side as usize][..], &keys.positions(side)].concat());
        let options = request.options.clone().unordered(request.unordered);
        if held_side == Side::Left {
            files.reverse();
        }
        let how = match (held_side, request.how) {
            (Side::Left, How::Left) => How::Right,
            (Side::Left, How::Right) => How::Left,
            (_, how) => how,
        };
        let [streamed_file, held_file] = files;
        let side = other(held_side);
        let memory = options.memory_limit();
        let setup = &Setup { request, keys, streamed: side, how, memory, options, positions };
        let mut parts = held_file.read(&setup.positions[held_side as usize])?;
        let mut room = setup.room(memory);
        let mut share = Share::new(setup, held_side);
        let pieces = room.fill(&mut parts.by_ref().map(|part| share.of(part?)))?;
        let shards = request.shard.map_or(1, |(_, count)| count as u64);
        let expected_rows = streamed_file.expected_rows().map(|rows| rows.div_ceil(shards));
        if passes == Passes::One && !keys.is_open() {
            streamed_file.input().stop_recording();
        }
        let stream = streamed_file.read(&setup.positions[side as usize])?;
        let [streamed, name] = [side, held_side].map(|side| request.inputs[side as usize].name().display());
        let explain = |text: String| request.explain.map(|show| show(&text));
        if room.is_exceeded() {
            drop((pieces, parts, share));
            explain(format!(
                "Files: {name} does not fit in memory, so it is read once for each block of {streamed}"
            ));
            return work(Probe { setup, stream, held: None, numbers: &[] });
        }

        let held = parts.empty().followed_by(pieces)?;
        let types = setup.keys.values(side, &stream.empty())?;
        let held_keys = setup.keys.values(held_side, &held)?;
        let rows = held.rows();
        let spare = memory.saturating_sub((held.bytes() + 8 * share.numbers.len()) as u64);
        let table = setup.table([&types, &held_keys], how, spare, expected_rows.unwrap_or(rows as u64))?;
        let plan = table.explain();
        let shard =
            request.shard.map(|(index, count)| format!(" in shard {index} of {count}")).unwrap_or_default();
        explain(format!(
            "Files: holds the {rows} rows of {name}{shard} as the right side, and streams {streamed}\n{plan}"
        ));
        work(Probe { setup, stream, held: Some((&held, table)), numbers: &share.numbers })
    }

    /// The report's `pairs` is the number of joined rows.
    pub fn count(self) -> Result<Stats> {
        let Some((_, mut table)) = self.held else { return Blocks::run(self.setup, self.stream, None) };
        self.setup.for_each(self.stream, |_, _, keys| Ok(table.count(keys).map(drop)?))?;
        Ok(table.finish())
    }

    /// Hands the joined rows to `sink`, in the order of the streamed file.
    pub fn pairs(self, mut sink: impl FnMut(&Pairs<'_>) -> Result<()>) -> Result<Stats> {
        let Self { setup, stream, held, numbers } = self;
        let mut delivery = Delivery { streamed: setup.streamed, memory: setup.memory, sink: &mut sink };
        let Some((held, mut table)) = held else { return Blocks::run(setup, stream, Some(delivery)) };
        let (held, empty) = (Placed::at(held, 0).numbered(numbers), stream.empty());
        setup.for_each(stream, |_, part, keys| delivery.join([part, held], keys, &mut table))?;
        delivery.send([Placed::at(&empty, 0), held], [&[], &table.unmatched()])?;
        Ok(table.finish())
    }
}
