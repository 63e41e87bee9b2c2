//! Builds the engine's table on the held file, and runs the other file past it.

use std::{io, iter};

use arrow_array::UInt32Array;
use nearjoin::{Column, EquiJoin, How, KeyTable, Side, Stats};
use nearjoin_io::{Part, Parts};

use super::columns::Joined;
use super::keys::Keys;
use super::rows::{Pairs, Picks};
use super::{Join, has_right_columns, other, values};
use crate::failure::Result;

/// The most joined rows that are gathered at once.
const CHUNK_ROWS: usize = 1 << 15;
/// Fewer are, if they could take more bytes than this.
const CHUNK_BYTES: usize = 64 << 20;

/// A join that is ready for its streamed side.
pub struct Probe<'a> {
    pub table: KeyTable<'a>,
    pub held: &'a Part,
    pub stream: Stream<'a>,
    how: How,
}

/// The file that is not held.
pub struct Stream<'a> {
    pub side: Side,
    parts: Parts,
    keys: &'a Keys,
}

impl Stream<'_> {
    pub fn empty(&self) -> Part {
        self.parts.empty()
    }

    /// Visits each part, or one empty one, with the number of its first row and its keys.
    pub fn for_each(&mut self, mut visit: impl FnMut(&Part, u64, &[Column<'_>]) -> Result<()>) -> Result<()> {
        let first = self.parts.next().unwrap_or_else(|| Ok(self.empty()));
        let mut start = 0;
        for part in iter::once(first).chain(&mut self.parts) {
            let part = part?;
            visit(&part, start, &values::columns(&self.keys.values(self.side, &part)?)?)?;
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
        let Join { request, mut files, keys, held: held_side, options } = join;
        let positions = |side| {
            let sources =
                columns.iter().flat_map(|column| iter::once(&column.source).chain(&column.fallback));
            let sources = sources.chain(keys.pairs().flatten());
            sources.filter(|source| source.side == side).map(|source| source.position).collect::<Vec<_>>()
        };
        if held_side == Side::Left {
            files.reverse();
        }
        let how = match (held_side, request.how) {
            (Side::Left, How::Left) => How::Right,
            (Side::Left, How::Right) => How::Left,
            (_, how) => how,
        };
        let ([streamed_file, held_file], side) = (files, other(held_side));
        let held = held_file.read(&positions(held_side))?.whole()?;
        let expected_rows = streamed_file.expected_rows().unwrap_or(held.rows() as u64);
        let stream = Stream { side, parts: streamed_file.read(&positions(side))?, keys: &keys };

        let (types, held_keys) = (keys.values(side, &stream.empty())?, keys.values(held_side, &held)?);
        let join = EquiJoin::new(&values::columns(&types)?, &values::columns(&held_keys)?);
        let table = join.how(how).nulls_equal(request.nulls_equal).options(options).table(expected_rows)?;
        if request.settings.explain {
            let [streamed, name] = [side, held_side].map(|side| request.paths[side as usize].display());
            let (rows, plan) = (held.rows(), table.explain());
            let text = format!(
                "Files: holds the {rows} rows of {name} as the right side, and streams {streamed}\n{plan}"
            );
            request.settings.console().show(&text);
        }
        work(Probe { table, held: &held, stream, how })
    }

    /// The report's `pairs` is the number of joined rows.
    pub fn count(mut self) -> Result<Stats> {
        self.stream.for_each(|_, _, keys| Ok(self.table.count(keys).map(drop)?))?;
        Ok(self.table.finish())
    }

    /// Hands the joined rows to `sink`, in the order of the streamed file.
    pub fn pairs(self, mut sink: impl FnMut(&Pairs<'_>) -> Result<()>) -> Result<Stats> {
        let Self { mut table, held, mut stream, how } = self;
        let (side, absent) = (stream.side, held.rows() as u32);
        let widest_held = held.widest_row();
        let chunk_rows =
            |part: &Part| (CHUNK_BYTES / (1 + widest_held + part.widest_row())).clamp(1, CHUNK_ROWS);
        let mut deliver = |streamed: Picks<'_>, rows| {
            let held = Picks { part: held, start: 0, rows };
            sink(&Pairs(if side == Side::Left { [streamed, held] } else { [held, streamed] }))
        };
        stream.for_each(|part, start, keys| {
            let (mut failure, step) = (None, chunk_rows(part));
            let outcome = table.stream(keys, |batch| {
                for (chunk, left) in batch.left.chunks(step).enumerate() {
                    let right = match has_right_columns(how) {
                        true => picked(&batch.right[chunk * step..][..left.len()], absent),
                        false => UInt32Array::new_null(left.len()),
                    };
                    if let Err(error) = deliver(Picks { part, start, rows: left.to_vec().into() }, right) {
                        failure = Some(error);
                        return Err(io::ErrorKind::Other.into());
                    }
                }
                Ok(())
            });
            failure.map_or(Ok(()), Err).and(outcome.map_err(Into::into))
        })?;
        let part = &stream.empty();
        for rows in table.unmatched().chunks(chunk_rows(part)) {
            deliver(Picks { part, start: 0, rows: UInt32Array::new_null(rows.len()) }, rows.to_vec().into())?;
        }
        Ok(table.finish())
    }
}

fn picked(rows: &[u32], absent: u32) -> UInt32Array {
    let nulls = rows.contains(&absent).then(|| rows.iter().map(|&row| row != absent).collect());
    UInt32Array::new(rows.iter().map(|&row| if row == absent { 0 } else { row }).collect(), nulls)
}
