//! Matching from a list of all pairs.
//!
//! A pair that is the first of both its rows is a match, whatever else happens. Rounds take all such pairs at once, and drop the
//! others of their rows. Once a round drops few, the rest are sorted and walked through.
//!
//! Where the pairs are many, those within a shorter distance go first. They come before all others, and leave few rows open.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::{CHUNK, Keep, Matching};
use crate::backend::Output;
use crate::data::{AHEAD, Columns, How, LEAST_RADIUS, Query, Rows, float_key, key_float};
use crate::execute::{Sides, Survey};
use crate::runtime::{Context, Error, Result, host};

/// So many pairs for each row of both sides are few.
const FEW_PAIRS: usize = 4;
/// A shorter distance should give a left row about so many, where there is room.
const BAND_MATCHES: f64 = 2.0;
/// In place of a row's first pair: none has been seen, and it is matched.
const NONE: u32 = u32::MAX;
const SPENT: u32 = u32::MAX - 1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    /// The [`float_key`] of its distance.
    key: i64,
    rows: [u32; 2],
}

/// The pairs of some rows within some distance.
enum Listing {
    Few(Columns),
    /// With a shorter distance that should have few, if there is one.
    Many(Option<f64>),
}

/// Settles as many rows as it can, and returns those of each side that are left to `chains`.
pub fn settle(matching: &Matching<'_>, context: Context<'_>) -> Result<Option<[Rows; 2]>> {
    let mut open = matching.tables.each_ref().map(|table| table.usable.clone());
    let rows = matching.tables.each_ref().map(|table| table.rows);
    let most = context.tune.batch.map_or(FEW_PAIRS * (rows[0] + rows[1]), |batch| batch as usize);
    // Twice as many may come, and they are held twice.
    let most = most.min(context.budget.reservable() as usize / 8 / size_of::<Pair>()).min(1 << 30);
    let _pairs = context.budget.hold((4 * most * size_of::<Pair>()) as u64);
    let take = |found: Columns| {
        let (Some(left), Some(distances)) = (&found.left, &found.distances) else {
            unreachable!("it has both")
        };
        let pair = |at: usize| Pair { key: float_key(distances[at]), rows: [left[at], found.right[at]] };
        let firsts = rows.map(|rows| host::atomics(rows, |_| NONE));
        take_firsts(matching, left.len(), pair, &firsts);
        if matching.keep == Keep::OneToOne {
            let rest = open_pairs(left.len(), pair, &firsts);
            let before = left.len();
            drop(found);
            take_in_rounds(matching, rest, before, &firsts);
        }
        firsts
    };
    while matching.eps.is_finite() {
        let nearer = match list(matching, &open, matching.eps, most, context)? {
            Listing::Few(found) => {
                context.stage("match", || drop(take(found)));
                return Ok(None);
            }
            Listing::Many(Some(nearer)) if matching.keep == Keep::OneToOne => nearer,
            Listing::Many(_) => break,
        };
        let Listing::Few(found) = list(matching, &open, nearer, most, context)? else { break };
        let before = open[0].len().min(open[1].len());
        open = context.stage("match", || {
            let firsts = take(found);
            [0, 1].map(|side| {
                let rows = (0..open[side].len())
                    .into_par_iter()
                    .with_min_len(CHUNK)
                    .map(|place| open[side].get(place));
                Rows::List(rows.filter(|&row| firsts[side][row as usize].load(Relaxed) != SPENT).collect())
            })
        });
        if 4 * open[0].len().min(open[1].len()) > 3 * before {
            break;
        }
    }
    Ok(Some(open))
}

/// They are many if they seem to be more than `most`, or prove to be twice as many.
fn list(
    matching: &Matching<'_>,
    open: &[Rows; 2],
    eps: f64,
    most: usize,
    context: Context<'_>,
) -> Result<Listing> {
    let [left, right] = [0, 1].map(|side| matching.tables[side].only(open[side].clone()));
    let (query, mut found) = (Query::within(eps, false, How::Inner), Listing::Few(Columns::new(true, true)));
    Sides::new(left, Some(right), matching.geometry).run(query, matching.backends, context, &mut |join| {
        let task = join.task(join.rows, Output::Lists)?;
        let (expected, mut pairs) = (task.expected_pairs() as u64, Columns::new(true, true));
        if expected > most as u64 {
            let matches = (most as f64 / 4.0 / join.rows.len() as f64).min(BAND_MATCHES);
            let nearer =
                context.stage("plan", || Survey::new(join.problem(), false, false).distance_for(matches));
            found = Listing::Many(nearer.map(|own| if own > 0.0 { own.max(LEAST_RADIUS) } else { own }));
            return Ok(0);
        }
        let outcome = join.scheduler.nested().start(task)?.finish(|slice, context| {
            (pairs.right.len() as u64 + slice.pairs <= 2 * most as u64).then_some(()).ok_or(None)?;
            Ok(slice.append_to(&mut pairs, 0..slice.span.len(), expected, context)?)
        });
        found = if outcome.is_ok() { Listing::Few(pairs) } else { Listing::Many(None) };
        outcome.or_else(|error: Option<Error>| error.map_or(Ok(()), Err)).map(|()| 0)
    })?;
    Ok(found)
}

/// For each side, the place of each row's first pair.
type Firsts = [Vec<AtomicU32>; 2];

impl Pair {
    #[inline]
    fn firsts(self, firsts: &Firsts) -> [&AtomicU32; 2] {
        [0, 1].map(|side| &firsts[side][self.rows[side] as usize])
    }

    #[inline]
    fn is_open(self, firsts: &Firsts) -> bool {
        self.firsts(firsts).iter().all(|first| first.load(Relaxed) != SPENT)
    }

    #[inline]
    fn take(self, matching: &Matching<'_>, firsts: &Firsts) {
        matching.keep(self.rows[0], self.rows[1], key_float(self.key));
        self.firsts(firsts).into_iter().for_each(|first| first.store(SPENT, Relaxed));
    }
}

/// One round over so many pairs, none of whose rows has a first yet.
fn take_firsts(matching: &Matching<'_>, count: usize, pair: impl Fn(usize) -> Pair + Sync, firsts: &Firsts) {
    // Right rows come in no order, and their entries move from core to core.
    let fetch = |place: usize| {
        host::prefetch_to_write(pair((place + AHEAD).min(count - 1)).firsts(firsts)[1]);
        (pair(place), place as u32)
    };
    let each = || (0..count).into_par_iter().with_min_len(CHUNK).map(fetch);
    each().for_each(|(own, place)| {
        let lower = |first: u32| (first == NONE || own < pair(first as usize)).then_some(place);
        own.firsts(firsts).into_iter().for_each(|first| _ = first.fetch_update(Relaxed, Relaxed, lower));
    });
    each()
        .filter(|(own, place)| own.firsts(firsts).iter().all(|first| first.load(Relaxed) == *place))
        .for_each(|(own, _)| own.take(matching, firsts));
}

/// Those that a round has left. Their rows then have no first again.
fn open_pairs(count: usize, pair: impl Fn(usize) -> Pair + Sync, firsts: &Firsts) -> Vec<Pair> {
    let of_chunk = |start: usize| {
        let open = (start..count.min(start + CHUNK)).map(&pair).filter(|own| own.is_open(firsts));
        Vec::from_iter(
            open.inspect(|own| own.firsts(firsts).iter().for_each(|first| first.store(NONE, Relaxed))),
        )
    };
    host::concat(&(0..count).into_par_iter().step_by(CHUNK).map(of_chunk).collect::<Vec<_>>())
}

/// Settles the pairs that a round has left of so many `before`.
fn take_in_rounds(matching: &Matching<'_>, mut pairs: Vec<Pair>, mut before: usize, firsts: &Firsts) {
    while !pairs.is_empty() && pairs.len() <= before / 4 * 3 {
        before = pairs.len();
        take_firsts(matching, before, |place| pairs[place], firsts);
        pairs = open_pairs(before, |place| pairs[place], firsts);
    }
    pairs.par_sort_unstable();
    pairs.iter().filter(|pair| pair.is_open(firsts)).for_each(|pair| pair.take(matching, firsts));
}
