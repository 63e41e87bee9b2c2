//! Matching by lists of nearest rows, from both sides.
//!
//! Two open rows that are each other's nearest open row are a match, whatever else happens. A *chain* goes from a row to its
//! nearest, and on to that one's nearest, until it finds such a pair. It is *blocked* at a row whose list has run out. Each round
//! makes fresh lists among the rows that are still open. All threads first take the chains of two steps, again and again, and one
//! then follows the long ones that are left.
//!
//! Where many rows want the same few, as equal rows do, a round settles only about as many as a list is long. Lists then grow, and
//! only the rows with the best pairs get one. Before they grow long, chains are tried `singly`.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::{CHUNK, Keep, Matching, singly};
use crate::data::{Columns, Neighbour, Query, Rows, Table};
use crate::execute::Sides;
use crate::runtime::{Context, Result, host};

const FIRST_LENGTH: usize = 4;
/// The lists of a side may have so many entries, if there is room, even if it has few rows.
const ENTRIES: usize = 1 << 22;
/// Lists with so many entries for each thread cost more than a search for each step of a chain.
const LONG: usize = 8;
const UNLISTED: u32 = u32::MAX;

/// The states of a row. It is blocked only for one round.
const OPEN: u8 = 0;
const BLOCKED: u8 = 1;
const CLOSED: u8 = 2;

/// The rows of one side.
struct Side {
    states: Vec<AtomicU8>,
    open: Vec<u32>,
    /// No pair that each can still have comes before this one: its distance with its left row, and its right row.
    best: Vec<(Neighbour, u32)>,
    /// This round's lists, their length, and the entry that each row has come to in them.
    lists: Columns,
    length: u32,
    cursors: Vec<AtomicU32>,
}

pub fn settle(matching: &Matching<'_>, open: [Rows; 2], context: Context<'_>) -> Result<()> {
    let side = |(table, open): (&Table<'_>, &Rows)| Side {
        states: host::atomics(table.rows, |_| OPEN),
        open: host::atomics(open.len(), |place| open.get(place)),
        best: host::atomics(table.rows, |_| (Neighbour::new(f64::NEG_INFINITY, 0), 0)),
        lists: Columns::new(false, true),
        length: 0,
        cursors: host::atomics(table.rows, |_| UNLISTED),
    };
    let mut sides = context.stage("match", || [0, 1].map(|own| side((&matching.tables[own], &open[own]))));
    let all = sides.each_ref().map(|side| side.open.len());
    let usual = (FIRST_LENGTH * all[0].max(all[1]))
        .clamp(ENTRIES, 1 << 31)
        .min(context.budget.reservable() as usize / 96);
    let entries =
        context.tune.batch.map_or(usual, |batch| usual.min(batch as usize)).max(FIRST_LENGTH.pow(2));
    let _lists = context.budget.hold(24 * entries as u64);
    if matching.keep == Keep::Mutual {
        return mutual(matching, &mut sides, context);
    }
    // The rows that were open when chains were last tried singly.
    let (mut length, mut tried) = (FIRST_LENGTH, if context.tune.fixes_method() { 0 } else { usize::MAX });
    while let fewer @ 1.. = sides[0].open.len().min(sides[1].open.len()) {
        let done = 1.0 - fewer as f64 / all[0].min(all[1]) as f64;
        let listed = sides.each_ref().map(|side| side.best_rows(entries / length));
        for (own, rows) in listed.iter().enumerate() {
            list(matching, &mut sides, own, rows, length, context.during(done, done))?;
        }
        let before = sides[0].open.len() + sides[1].open.len();
        context.stage("match", || {
            follow(matching, &sides, &take_short(matching, &sides, &listed[0]));
            (0..2).for_each(|own| end_round(&mut sides, own));
            sides.iter_mut().for_each(Side::drop_closed);
        });
        let open = sides.each_ref().map(|side| side.open.len());
        if 4 * (before - open[0] - open[1]) < listed[0].len().min(listed[1].len()) {
            if 4 * length >= LONG * context.pool.threads() && (1..tried / 2).contains(&open[0].min(open[1])) {
                let rows = sides.each_ref().map(|side| Rows::of(&side.open));
                singly::settle(
                    matching,
                    rows,
                    |own, row| sides[own].set(row, CLOSED),
                    context.during(done, done),
                )?;
                context.stage("match", || sides.iter_mut().for_each(Side::drop_closed));
                tried = sides[0].open.len().min(sides[1].open.len());
            }
            length = (4 * length).min(entries.isqrt());
        }
        context.recorder.count("rounds", 1);
    }
    Ok(())
}

fn each(rows: &[u32]) -> impl IndexedParallelIterator<Item = u32> {
    rows.par_iter().copied().with_min_len(CHUNK)
}

/// A list of one entry takes no more room than each row has.
fn mutual(matching: &Matching<'_>, sides: &mut [Side; 2], context: Context<'_>) -> Result<()> {
    let rows = sides[0].open.clone();
    list(matching, sides, 0, &rows, 1, context.during(0.0, 0.5))?;
    let wanted = context.stage("match", || {
        let right = &sides[1];
        each(&sides[0].lists.right)
            .filter(|&row| (row as usize) < right.states.len())
            .for_each(|row| right.set(row, BLOCKED));
        each(&right.open).filter(|&row| right.state(row) == BLOCKED).collect::<Vec<_>>()
    });
    list(matching, sides, 1, &wanted, 1, context.during(0.5, 1.0))?;
    let keep = |row: u32| {
        let partner = nearest(sides, 0, row)?;
        (nearest(sides, 1, partner.row)?.row == row)
            .then(|| matching.keep(row, partner.row, partner.distance()))
    };
    context.stage("match", || each(&rows).for_each(|row| _ = keep(row)));
    Ok(())
}

impl Side {
    #[inline]
    fn state(&self, row: u32) -> u8 {
        self.states[row as usize].load(Relaxed)
    }

    #[inline]
    fn set(&self, row: u32, state: u8) {
        self.states[row as usize].store(state, Relaxed);
    }

    /// The others are open again.
    fn drop_closed(&mut self) {
        self.open = each(&self.open).filter(|&row| self.state(row) != CLOSED).collect();
        each(&self.open).for_each(|row| self.set(row, OPEN));
    }

    /// At most so many of its open rows, ascending.
    fn best_rows(&self, most: usize) -> Vec<u32> {
        let mut rows = self.open.clone();
        if most < rows.len() {
            rows.select_nth_unstable_by_key(most, |&row| (self.best[row as usize], row));
            rows.truncate(most);
            rows.sort_unstable();
        }
        rows
    }

    #[inline]
    fn entry(&self, cursor: u32) -> Option<Neighbour> {
        let distance = *self.lists.distances.as_deref()?.get(cursor as usize)?;
        Some(Neighbour::new(distance, self.lists.right[cursor as usize]))
    }
}

/// Gives some rows of one side lists of the other side's open rows.
fn list(
    matching: &Matching<'_>,
    sides: &mut [Side; 2],
    own: usize,
    rows: &[u32],
    length: usize,
    context: Context<'_>,
) -> Result<()> {
    let others = matching.tables[1 - own].only(Rows::of(&sides[1 - own].open));
    sides[own].length = length as u32;
    let (Side { lists, cursors, .. }, absent) = (&mut sides[own], others.rows as u32);
    let chosen = context.stage("gather", || {
        each(rows)
            .enumerate()
            .for_each(|(place, row)| cursors[row as usize].store((place * length) as u32, Relaxed));
        matching.tables[own].chosen(rows, context)
    });
    lists.clear();
    let query = Query::nearest(length, matching.eps, false, false)?;
    Sides::new(chosen, Some(others), matching.geometry).run(
        query,
        matching.backends,
        context,
        &mut |join| join.scheduler.nearest_table(0..rows.len() as u32, lists).map(|()| 0),
    )?;
    lists.pad_table(rows.len() * length, absent)
}

/// The nearest row in a row's list that is not closed, if it has one. A row that is seen to have no pair left is closed.
#[inline]
fn nearest(sides: &[Side; 2], own: usize, row: u32) -> Option<Neighbour> {
    let (side, other) = (&sides[own], &sides[1 - own]);
    let mut cursor = side.cursors[row as usize].load(Relaxed);
    loop {
        let found = side.entry(cursor)?;
        match other.states.get(found.row as usize).map(|state| state.load(Relaxed)) {
            None => side.set(row, CLOSED),
            Some(CLOSED) if (cursor + 1).is_multiple_of(side.length) => {}
            Some(CLOSED) => {
                cursor += 1;
                side.cursors[row as usize].store(cursor, Relaxed);
                continue;
            }
            Some(_) => return Some(found),
        }
        return None;
    }
}

fn close(matching: &Matching<'_>, sides: &[Side; 2], [left, right]: [u32; 2], distance: f64) {
    matching.keep(left, right, distance);
    sides[0].set(left, CLOSED);
    sides[1].set(right, CLOSED);
}

/// Settles or blocks the left rows whose chains are short, for as long as many are. Returns the others.
fn take_short(matching: &Matching<'_>, sides: &[Side; 2], starts: &[u32]) -> Vec<u32> {
    let step = |row: u32| {
        let steps = nearest(sides, 0, row).and_then(|found| Some((found, nearest(sides, 1, found.row)?.row)));
        if steps.is_none_or(|(_, next)| sides[0].state(next) == BLOCKED) && sides[0].state(row) == OPEN {
            sides[0].set(row, BLOCKED);
        }
        steps.filter(|&(_, next)| next == row).map(|(found, _)| (row, found))
    };
    let (mut rows, mut before) = (starts.to_vec(), usize::MAX);
    while !rows.is_empty() && rows.len() <= before / 8 * 7 {
        // Were a match closed at once, its right row could go on to another left row.
        let matches: Vec<_> = each(&rows).filter_map(step).collect();
        let take =
            |&(row, found): &(u32, Neighbour)| close(matching, sides, [row, found.row], found.distance());
        matches.par_iter().with_min_len(CHUNK).for_each(take);
        (before, rows) = (rows.len(), each(&rows).filter(|&row| sides[0].state(row) == OPEN).collect());
    }
    rows
}

/// Follows the chain from each of some left rows.
fn follow(matching: &Matching<'_>, sides: &[Side; 2], starts: &[u32]) {
    // Its rows are of the left side and of the right in turn.
    let mut chain = Vec::new();
    for &start in starts {
        chain.extend((sides[0].state(start) == OPEN).then_some(start));
        while let Some(&row) = chain.last() {
            let own = (chain.len() - 1) % 2;
            match nearest(sides, own, row) {
                Some(found) if chain.len() > 1 && chain[chain.len() - 2] == found.row => {
                    let rows = if own == 0 { [row, found.row] } else { [found.row, row] };
                    close(matching, sides, rows, found.distance());
                    chain.truncate(chain.len() - 2);
                }
                Some(found) if sides[1 - own].state(found.row) == OPEN => chain.push(found.row),
                _ if sides[own].state(row) == CLOSED => chain.truncate(chain.len() - 1),
                _ => chain.drain(..).enumerate().for_each(|(place, row)| sides[place % 2].set(row, BLOCKED)),
            }
        }
    }
}

/// Notes how far the lists of one side have come, and drops them.
fn end_round(sides: &mut [Side; 2], own: usize) {
    let mut best = std::mem::take(&mut sides[own].best);
    best.par_iter_mut().enumerate().with_min_len(CHUNK).for_each(|(row, best)| {
        let (side, row) = (&sides[own], row as u32);
        if side.state(row) == CLOSED {
            return;
        }
        nearest(sides, own, row);
        if let Some(found) = side.entry(side.cursors[row as usize].swap(UNLISTED, Relaxed)) {
            let [left, right] = if own == 0 { [row, found.row] } else { [found.row, row] };
            *best = (Neighbour::new(found.distance(), left), right);
        }
    });
    sides[own].best = best;
}
