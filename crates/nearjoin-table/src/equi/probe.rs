//! Builds the engine's table on the held file, and runs the other file past it.

use nearjoin::{How, KeyTable, Side, Stats};
use nearjoin_io::{Part, Parts};

use super::Join;
use super::blocks::Blocks;
use super::setup::Setup;
use super::share::Share;
use crate::Result;
use crate::gather::{Delivery, Pairs, Placed};
use crate::source::{SIDES, other};

/// A join that is ready for its streamed side.
pub struct Probe<'a> {
    pub setup: &'a Setup<'a>,
    pub stream: Parts,
    /// The held file and its table, unless they do not fit in memory.
    pub held: Option<(&'a Part, KeyTable<'a>)>,
    /// Of the held rows, if they are a shard's.
    numbers: &'a [u64],
}

/// How often the streamed side may be read, beside what its keys need.
#[derive(PartialEq)]
pub enum Passes {
    One,
    Several,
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
