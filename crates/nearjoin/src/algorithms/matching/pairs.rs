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
        let (pairs, firsts) =
            (host::atomics(left.len(), pair), rows.map(|rows| host::atomics(rows, |_| NONE)));
        drop(found);
        take_in_rounds(matching, pairs, &firsts);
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

/// `firsts` has the place of each row's first pair, for each side.
fn take_in_rounds(matching: &Matching<'_>, mut pairs: Vec<Pair>, firsts: &[Vec<AtomicU32>; 2]) {
    let of = |pair: &Pair| [0, 1].map(|side| &firsts[side][pair.rows[side] as usize]);
    let is_open = |pair: &Pair| of(pair).iter().all(|first| first.load(Relaxed) != SPENT);
    let take = |pair: &Pair| {
        matching.keep(pair.rows[0], pair.rows[1], key_float(pair.key));
        of(pair).into_iter().for_each(|first| first.store(SPENT, Relaxed));
    };
    let mut before = usize::MAX;
    while !pairs.is_empty() && pairs.len() <= before / 4 * 3 {
        // Right rows come in no order, and their entries move from core to core.
        let fetch = |&(_, place): &(&Pair, u32)| {
            pairs.get(place as usize + AHEAD).inspect(|later| host::prefetch_to_write(of(later)[1]));
        };
        let each = || pairs.par_iter().zip(0..pairs.len() as u32).with_min_len(CHUNK).inspect(fetch);
        each().for_each(|(pair, place)| {
            let lower =
                |first: u32| pairs.get(first as usize).is_none_or(|first| pair < first).then_some(place);
            of(pair).into_iter().for_each(|first| _ = first.fetch_update(Relaxed, Relaxed, lower));
        });
        let is_first =
            |&(pair, place): &(&Pair, u32)| of(pair).iter().all(|first| first.load(Relaxed) == place);
        each().filter(is_first).for_each(|(pair, _)| take(pair));
        if matching.keep == Keep::Mutual {
            return;
        }
        before = pairs.len();
        pairs = pairs.par_iter().with_min_len(CHUNK).copied().filter(is_open).collect();
        pairs.par_iter().with_min_len(CHUNK).flat_map_iter(of).for_each(|first| first.store(NONE, Relaxed));
    }
    pairs.par_sort_unstable();
    pairs.iter().filter(|pair| is_open(pair)).for_each(take);
}
