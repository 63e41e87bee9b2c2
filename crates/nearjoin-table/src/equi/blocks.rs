//! A join whose held file does not fit in memory.
//!
//! The streamed file is taken in blocks that do. For each, the held file is read past a table of the block's keys, and only
//! its rows that match are kept. The block and those rows are then joined as usual, which keeps the order. If too many rows
//! match, the block is shortened, down to one row, whose matches can be written as they come.
//!
//! A shard's blocks have only its own rows, so no other shard's held rows can match them.

use std::time::Instant;

use arrow_array::UInt32Array;
use nearjoin::{How, KeyTable, Side, Stats};
use nearjoin_io::{Part, Parts};

use super::setup::Setup;
use super::share::Share;
use crate::Result;
use crate::catalog::{has_right_columns, keeps_unmatched_right};
use crate::gather::{Delivery, Placed};
use crate::source::other;
use crate::values::{self, Values};

pub struct Blocks<'a, 'd> {
    setup: &'a Setup<'a>,
    held: Side,
    /// `None` for a count.
    delivery: Option<Delivery<'d>>,
    /// The held file with no rows.
    blank: Part,
    /// A bit for each held row that has matched, if the join keeps the others.
    matched: Vec<u64>,
    joined: u64,
    /// Of the latest table, with the warnings of all.
    stats: Stats,
}

/// A block of the streamed file.
struct Block<'a> {
    part: &'a Part,
    /// The number of its first row, unless each has its own.
    start: u64,
    numbers: &'a [u64],
    keys: &'a [Values],
    /// The held file's keys, with no rows.
    types: &'a [Values],
}

impl Block<'_> {
    fn placed(&self) -> Placed<'_> {
        Placed::at(self.part, self.start).numbered(self.numbers)
    }
}

/// How a block's matches fitted in memory.
enum Fit {
    /// It could well have been longer.
    Roomy,
    Tight,
    /// Nothing was delivered.
    TooLong,
}

/// The parts of a file, cut to the length that a hint asks for.
fn cut(parts: Parts, rows: Option<usize>) -> impl Iterator<Item = Result<Part>> {
    parts.flat_map(move |part| match (part, rows) {
        (Ok(part), Some(rows)) => (0..part.rows())
            .step_by(rows)
            .map(|start| Ok(part.slice(start..part.rows().min(start + rows))))
            .collect(),
        (part, _) => vec![part.map_err(Into::into)],
    })
}

impl<'a, 'd> Blocks<'a, 'd> {
    /// Delivers the joined rows, or only counts them.
    pub fn run(setup: &'a Setup<'a>, stream: Parts, delivery: Option<Delivery<'d>>) -> Result<Stats> {
        let began = Instant::now();
        let held = other(setup.streamed);
        let empty = stream.empty();
        let blank = setup.reopen(held)?.empty();
        let types = setup.keys.values(held, &blank)?;
        let mut blocks =
            Self { setup, held, delivery, blank, matched: Vec::new(), joined: 0, stats: Stats::default() };
        let mut parts = cut(stream, setup.request.block_rows).fuse();
        let mut start = 0;
        let mut length = usize::MAX;
        let mut own = Share::new(setup, setup.streamed);
        loop {
            let mut room = setup.room(blocks.share());
            let whole = empty.followed_by(room.fill(&mut parts.by_ref().map(|part| own.of(part?)))?)?;
            let (numbers, mut done) = (std::mem::take(&mut own.numbers), 0);
            // Even an empty file meets the held one once, so that a bad key there is found.
            while done < whole.rows() || start + whole.rows() as u64 == 0 {
                let part = &whole.slice(done..whole.rows().min(done.saturating_add(length)));
                let keys = &setup.keys.values(setup.streamed, part)?;
                let numbers = numbers.get(done..).unwrap_or_default();
                let block = Block { part, start: start + done as u64, numbers, keys, types: &types };
                match blocks.join(&block)? {
                    _ if part.rows() == 0 => break,
                    Fit::Roomy => {
                        done += part.rows();
                        length = length.saturating_mul(2);
                    }
                    Fit::Tight => done += part.rows(),
                    Fit::TooLong => length = part.rows() / 2,
                }
            }
            start += whole.rows() as u64;
            if !room.is_exceeded() {
                break;
            }
        }
        blocks.finish(&empty, began)
    }

    /// The memory of a block, and that of its matches. The rest is for groups.
    fn share(&self) -> u64 {
        self.setup.memory / 8 * 3
    }

    fn table<'v>(&self, keys: [&'v [Values]; 2], how: How) -> Result<KeyTable<'v>> {
        self.setup.table(keys, how, self.setup.memory / 2, 0)
    }

    /// Ends an engine's join, and returns its number of rows.
    fn close(&mut self, table: KeyTable<'_>) -> u64 {
        let mut warnings = std::mem::take(&mut self.stats.warnings);
        self.stats = table.finish();
        self.stats.warnings.retain(|warning| !warnings.contains(warning));
        warnings.append(&mut self.stats.warnings);
        self.stats.warnings = warnings;
        self.stats.pairs
    }

    fn join(&mut self, block: &Block<'_>) -> Result<Fit> {
        let (setup, how) = (self.setup, self.setup.how);
        let gathers = self.delivery.is_some() && has_right_columns(how);
        // The one finds the held rows that match, and the other counts their pairs and finds the block's rows that do.
        let table =
            |wanted: bool, how| wanted.then(|| self.table([block.types, block.keys], how)).transpose();
        let mut sieve = table(gathers || keeps_unmatched_right(how), How::Semi)?;
        let mut census = table(!gathers, How::Right)?;
        let mut room = setup.room(self.share());
        let mut roomy = setup.room(self.share() / 3);
        let mut sent = false;
        let (mut start, mut pairs) = (0, 0);
        let (mut pieces, mut numbers) = (Vec::new(), Vec::new());
        for part in cut(setup.reopen(self.held)?, setup.request.block_rows) {
            let part = part?;
            let (keys, mut rows) = (setup.keys.values(self.held, &part)?, Vec::new());
            let keys = values::columns(&keys)?;
            pairs += census.as_mut().map_or(Ok(0), |census| census.count(&keys))?;
            if let Some(sieve) = &mut sieve {
                sieve.stream(&keys, |batch| {
                    rows.extend_from_slice(batch.left);
                    Ok(())
                })?;
            }
            let found = rows.iter().map(|&row| start + u64::from(row));
            if keeps_unmatched_right(how) {
                self.matched.resize(self.matched.len().max((start as usize + part.rows()).div_ceil(64)), 0);
                found.clone().for_each(|row| self.matched[row as usize / 64] |= 1 << (row % 64));
            }
            if gathers && !rows.is_empty() {
                if room.is_exceeded() {
                    if block.part.rows() > 1 {
                        sieve.map(|sieve| self.close(sieve));
                        return Ok(Fit::TooLong);
                    }
                    self.deliver(block, std::mem::take(&mut pieces), &std::mem::take(&mut numbers))?;
                    (room, sent) = (setup.room(self.share()), true);
                }
                numbers.extend(found);
                let piece = part.take(&UInt32Array::from(rows))?;
                [&mut room, &mut roomy].into_iter().for_each(|room| room.spend(&piece));
                pieces.push(piece);
            }
            start += part.rows() as u64;
        }
        sieve.map(|sieve| self.close(sieve));
        match census {
            Some(census) => self.conclude(block, census, pairs)?,
            None => self.deliver(block, pieces, &numbers)?,
        }
        Ok(if sent || roomy.is_exceeded() { Fit::Tight } else { Fit::Roomy })
    }

    /// Joins a block with some held rows, which have these numbers.
    fn deliver(&mut self, block: &Block<'_>, pieces: Vec<Part>, numbers: &[u64]) -> Result<()> {
        let held = self.blank.followed_by(pieces)?;
        let keys = self.setup.keys.values(self.held, &held)?;
        let how = if matches!(self.setup.how, How::Left | How::Full) { How::Left } else { How::Inner };
        let mut table = self.table([block.keys, &keys], how)?;
        let parts = [block.placed(), Placed::at(&held, 0).numbered(numbers)];
        if let Some(delivery) = &mut self.delivery {
            delivery.join(parts, &values::columns(block.keys)?, &mut table)?;
        }
        self.joined += self.close(table);
        Ok(())
    }

    /// Ends a block of a count, or of a semi or anti join.
    fn conclude(&mut self, block: &Block<'_>, census: KeyTable<'_>, pairs: u64) -> Result<()> {
        let (how, mut unmatched) = (self.setup.how, census.unmatched().into_iter().peekable());
        self.close(census);
        let alone = |row: &u32| match unmatched.next_if_eq(row) {
            Some(_) => matches!(how, How::Left | How::Full | How::Anti),
            None => how == How::Semi,
        };
        let rows: Vec<u32> = (0..block.part.rows() as u32).filter(alone).collect();
        self.joined += rows.len() as u64 + if has_right_columns(how) { pairs } else { 0 };
        let parts = [block.placed(), Placed::at(&self.blank, 0)];
        self.delivery.as_mut().map_or(Ok(()), |delivery| delivery.send(parts, [&rows, &[]]))
    }

    /// Ends the result with the held rows that nothing matched, if the join keeps them.
    fn finish(mut self, empty: &Part, began: Instant) -> Result<Stats> {
        if keeps_unmatched_right(self.setup.how) {
            self.deliver_unmatched(empty)?;
        }
        self.stats.pairs = self.joined;
        self.stats.seconds = began.elapsed().as_secs_f64();
        Ok(self.stats)
    }

    fn deliver_unmatched(&mut self, empty: &Part) -> Result<()> {
        let mut start = 0;
        for part in self.setup.reopen(self.held)? {
            let part = part?;
            let is_matched =
                |row: usize| self.matched.get(row / 64).is_some_and(|bits| bits >> (row % 64) & 1 == 1);
            let mut rows = self.setup.rows_in_shard(self.held, &part)?;
            rows.retain(|&row| !is_matched(start + row as usize));
            if let Some(delivery) = &mut self.delivery {
                delivery.send([Placed::at(empty, 0), Placed::at(&part, start as u64)], [&[], &rows])?;
            }
            start += part.rows();
            self.joined += rows.len() as u64;
        }
        Ok(())
    }
}
