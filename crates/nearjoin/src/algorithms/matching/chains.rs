//! Matching by lists of nearest rows, from both sides.
//!
//! Two open rows that are each other's nearest open row are a match, whatever else happens. A *chain* goes from a row to its
//! nearest, and on to that one's nearest, until it finds such a pair. It is *blocked* at a row whose list has run out. Each round
//! makes fresh lists among the rows that are still open.
//!
//! Where many rows want the same few, as equal rows do, a round settles only about as many as a list is long. Lists then grow, and
//! only the rows with the best pairs get one.

use super::{Keep, Matching};
use crate::data::{Columns, Neighbour, Query, Rows};
use crate::execute::Sides;
use crate::runtime::{Context, Result};

const FIRST_LENGTH: usize = 4;
/// The lists of a side may have so many entries, if there is room, even if it has few rows.
const ENTRIES: usize = 1 << 22;
const UNLISTED: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// For this round.
    Blocked,
    Closed,
}

/// The rows of one side.
struct Side {
    states: Vec<State>,
    open: Vec<u32>,
    /// No pair that each can still have comes before this one: its distance with its left row, and its right row.
    best: Vec<(Neighbour, u32)>,
    /// This round's lists, and the entry that each row has come to in them.
    lists: Columns,
    cursors: Vec<u32>,
}

pub fn settle(matching: &mut Matching<'_>, context: Context<'_>) -> Result<()> {
    let mut sides = matching.tables.each_ref().map(|table| Side {
        states: vec![State::Open; table.rows],
        open: table.usable.iter().collect(),
        best: vec![(Neighbour::new(f64::NEG_INFINITY, 0), 0); table.rows],
        lists: Columns::new(false, true),
        cursors: vec![UNLISTED; table.rows],
    });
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
    let mut length = FIRST_LENGTH;
    while let fewer @ 1.. = sides[0].open.len().min(sides[1].open.len()) {
        let done = 1.0 - fewer as f64 / all[0].min(all[1]) as f64;
        let listed = sides.each_ref().map(|side| side.best_rows(entries / length));
        for (own, rows) in listed.iter().enumerate() {
            list(matching, &mut sides, own, rows, length, context.during(done, done))?;
        }
        context.recorder.time("match", || follow(matching, &mut sides, &listed[0], length));
        let before = sides[0].open.len() + sides[1].open.len();
        for (own, rows) in listed.iter().enumerate() {
            for &row in rows {
                nearest(&mut sides, own, row, length);
                sides[own].cursors[row as usize] = UNLISTED;
            }
        }
        for Side { states, open, .. } in &mut sides {
            open.retain(|&row| states[row as usize] != State::Closed);
            open.iter().for_each(|&row| states[row as usize] = State::Open);
        }
        if 4 * (before - sides[0].open.len() - sides[1].open.len()) < listed[0].len().min(listed[1].len()) {
            length = (4 * length).min(entries.isqrt());
        }
        context.recorder.count("rounds", 1);
    }
    Ok(())
}

/// A list of one entry takes no more room than each row has.
fn mutual(matching: &mut Matching<'_>, sides: &mut [Side; 2], context: Context<'_>) -> Result<()> {
    let rows = sides[0].open.clone();
    list(matching, sides, 0, &rows, 1, context.during(0.0, 0.5))?;
    let mut wanted = Vec::from_iter(
        sides[0].lists.right.iter().copied().filter(|&row| (row as usize) < sides[1].states.len()),
    );
    wanted.sort_unstable();
    wanted.dedup();
    list(matching, sides, 1, &wanted, 1, context.during(0.5, 1.0))?;
    for row in rows {
        let partner = nearest(sides, 0, row, 1);
        matching.partners[row as usize] =
            partner.filter(|partner| nearest(sides, 1, partner.row, 1).is_some_and(|own| own.row == row));
    }
    Ok(())
}

impl Side {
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
    let others = matching.tables[1 - own].only(Rows::List(sides[1 - own].open.clone()));
    let (Side { lists, cursors, .. }, absent) = (&mut sides[own], others.rows as u32);
    let chosen = context.stage("gather", || matching.tables[own].chosen(rows, context));
    lists.clear();
    let query = Query::nearest(length, matching.eps, false, false)?;
    Sides::new(chosen, Some(others), matching.geometry).run(
        query,
        matching.backends,
        context,
        &mut |join| join.scheduler.nearest_table(0..rows.len() as u32, lists).map(|()| 0),
    )?;
    rows.iter().enumerate().for_each(|(place, &row)| cursors[row as usize] = (place * length) as u32);
    lists.pad_table(rows.len() * length, absent)
}

/// The nearest open row in a row's list, if it has one. A row that is seen to have no pair left is closed.
fn nearest(sides: &mut [Side; 2], own: usize, row: u32, length: usize) -> Option<Neighbour> {
    let [side, other] = sides.get_disjoint_mut([own, 1 - own]).expect("they are two");
    let cursor = &mut side.cursors[row as usize];
    while *cursor != UNLISTED {
        let (found, distance) =
            (side.lists.right[*cursor as usize], side.lists.distances.as_deref()?[*cursor as usize]);
        let Some(&state) = other.states.get(found as usize) else {
            side.states[row as usize] = State::Closed;
            break;
        };
        let [left, right] = if own == 0 { [row, found] } else { [found, row] };
        side.best[row as usize] = (Neighbour::new(distance, left), right);
        if state != State::Closed {
            return Some(Neighbour::new(distance, found));
        }
        *cursor = if (*cursor as usize + 1).is_multiple_of(length) { UNLISTED } else { *cursor + 1 };
    }
    None
}

/// Follows the chain from each of some left rows.
fn follow(matching: &mut Matching<'_>, sides: &mut [Side; 2], starts: &[u32], length: usize) {
    // Its rows are of the left side and of the right in turn.
    let mut chain = Vec::new();
    for &start in starts {
        chain.extend((sides[0].states[start as usize] == State::Open).then_some(start));
        while let Some(&row) = chain.last() {
            let own = (chain.len() - 1) % 2;
            match nearest(sides, own, row, length) {
                Some(found) if chain.len() > 1 && chain[chain.len() - 2] == found.row => {
                    let [left, right] = if own == 0 { [row, found.row] } else { [found.row, row] };
                    matching.partners[left as usize] = Some(Neighbour::new(found.distance(), right));
                    (sides[0].states[left as usize], sides[1].states[right as usize]) =
                        (State::Closed, State::Closed);
                    chain.truncate(chain.len() - 2);
                }
                Some(found) if sides[1 - own].states[found.row as usize] == State::Open => {
                    chain.push(found.row)
                }
                _ if sides[own].states[row as usize] == State::Closed => chain.truncate(chain.len() - 1),
                _ => {
                    for (place, row) in chain.drain(..).enumerate() {
                        sides[place % 2].states[row as usize] = State::Blocked;
                    }
                }
            }
        }
    }
}
