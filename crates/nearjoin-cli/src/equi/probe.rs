//! Builds the engine's table on the held file, and runs the other file past it.

use std::iter;
use std::path::Path;

use nearjoin::{Column, EquiJoin, How, KeyTable, Options, Side, Stats};
use nearjoin_io::{Part, Parts, TableFile, input_files};

use super::blocks::Blocks;
use super::columns::Joined;
use super::keys::Keys;
use super::rows::{Delivery, Pairs, Placed};
use super::share::Share;
use super::values::Values;
use super::{Join, Request, other, values};
use crate::failure::{Failure, Result};
use crate::watch::Watch;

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
    pub watch: &'a Watch,
    pub keys: Keys,
    pub streamed: Side,
    /// With the streamed file as the left side.
    pub how: How,
    pub memory: u64,
    pub options: Options,
    /// The columns that are read of LEFT and of RIGHT.
    positions: [Vec<usize>; 2],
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
    pub fn block_rows(&self) -> Option<usize> {
        let hint = ["block-rows", "block_rows"].into_iter().find_map(|key| self.request.settings.hint(key));
        hint?.parse().ok().map(|rows: usize| rows.clamp(1, 1 << 30))
    }

    pub fn room(&self, bytes: u64) -> Room {
        // A shard's rows have their numbers with them.
        let row_bytes = TABLE_BYTES as i64 + if self.request.shard.is_some() { 8 } else { 0 };
        Room { bytes: bytes as i64, rows: self.block_rows().unwrap_or(1 << 30) as i64, row_bytes }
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

    pub fn path(&self, side: Side) -> &Path {
        self.request.paths[side as usize]
    }

    /// Refuses a file that cannot be read again.
    pub fn check_is_file(&self, side: Side) -> Result<()> {
        if input_files(self.path(side))?.iter().all(|file| file.is_file() && file != Path::new("-")) {
            return Ok(());
        }
        Err(Failure::BadInput(format!(
            "{} does not fit in memory, so {} has to be read more than once, and a pipe cannot be; save it to a file, or \
             raise --memory",
            self.path(other(self.streamed)).display(),
            self.path(side).display()
        )))
    }

    /// Starts to read a file once more.
    pub fn reopen(&self, side: Side) -> Result<Parts> {
        let (file, positions) = (
            TableFile::open(self.path(side), &self.request.reading[side as usize])?,
            &self.positions[side as usize],
        );
        if positions.iter().any(|&position| position >= file.fields().len()) {
            return Err(Failure::BadInput(format!(
                "{} changed during the join; run it again",
                self.path(side).display()
            )));
        }
        Ok(file.read(positions)?)
    }

    /// Visits each streamed part, or one empty one, with its keys. Its rows count from the first number, or have the others.
    pub fn for_each(
        &self,
        mut parts: Parts,
        mut visit: impl FnMut(&Part, (u64, &[u64]), &[Column<'_>]) -> Result<()>,
    ) -> Result<()> {
        let first = parts.next().unwrap_or_else(|| Ok(parts.empty()));
        let (mut share, mut start) = (Share::new(self, self.streamed), 0);
        for part in iter::once(first).chain(parts) {
            let part = share.of(part?)?;
            let keys = self.keys.values(self.streamed, &part)?;
            visit(&part, (start, &std::mem::take(&mut share.numbers)), &values::columns(&keys)?)?;
            start += part.rows() as u64;
        }
        Ok(())
    }
}

impl Probe<'_> {
    /// Reads the keys and what `columns` need, and hands the join to `work`.
    pub fn run<T>(
        join: Join<'_>,
        columns: &[Joined],
        work: impl FnOnce(Probe<'_>) -> Result<T>,
    ) -> Result<T> {
        let Join { request, watch, mut files, keys, held: held_side, options } = join;
        let positions = [Side::Left, Side::Right].map(|side| {
            let sources =
                columns.iter().flat_map(|column| iter::once(&column.source).chain(&column.fallback));
            let sources = sources.chain(keys.pairs().flatten());
            sources.filter(|source| source.side == side).map(|source| source.position).collect::<Vec<_>>()
        });
        if held_side == Side::Left {
            files.reverse();
        }
        let how = match (held_side, request.how) {
            (Side::Left, How::Left) => How::Right,
            (Side::Left, How::Right) => How::Left,
            (_, how) => how,
        };
        let ([streamed_file, held_file], side, memory) = (files, other(held_side), options.memory_limit());
        let setup = &Setup { request, watch, keys, streamed: side, how, memory, options, positions };
        let (mut parts, mut room) =
            (held_file.read(&setup.positions[held_side as usize])?, setup.room(memory));
        let mut share = Share::new(setup, held_side);
        let pieces = room.fill(&mut parts.by_ref().map(|part| share.of(part?)))?;
        let shards = request.shard.map_or(1, |(_, count)| count as u64);
        let expected_rows = streamed_file.expected_rows().map(|rows| rows.div_ceil(shards));
        let stream = streamed_file.read(&setup.positions[side as usize])?;
        let [streamed, name] = [side, held_side].map(|side| setup.path(side).display());
        let explain = |text: String| request.settings.explain.then(|| request.settings.console().show(&text));
        if room.is_exceeded() {
            drop((pieces, parts, share));
            setup.check_is_file(held_side)?;
            explain(format!(
                "Files: {name} does not fit in memory, so it is read once for each block of {streamed}"
            ));
            return work(Probe { setup, stream, held: None, numbers: &[] });
        }

        let held = parts.empty().followed_by(pieces)?;
        let (types, held_keys) =
            (setup.keys.values(side, &stream.empty())?, setup.keys.values(held_side, &held)?);
        let (rows, left) =
            (held.rows(), memory.saturating_sub((held.bytes() + 8 * share.numbers.len()) as u64));
        let table = setup.table([&types, &held_keys], how, left, expected_rows.unwrap_or(rows as u64))?;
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
        setup.for_each(stream, |part, (start, numbers), keys| {
            delivery.join([Placed::at(part, start).numbered(numbers), held], keys, &mut table)
        })?;
        delivery.send([Placed::at(&empty, 0), held], [&[], &table.unmatched()])?;
        Ok(table.finish())
    }
}
