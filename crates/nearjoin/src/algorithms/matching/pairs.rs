//! Matching from a list of all pairs.
//!
//! A pair that is the first of both its rows is a match, whatever else happens. Rounds take all such pairs at once, and drop the
//! others of their rows. Once a round drops few, the rest are sorted and walked through.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::{CHUNK, Keep, Matching};
use crate::backend::Output;
use crate::data::{Columns, How, Query, in_order};
use crate::execute::Sides;
use crate::runtime::{Context, Error, Result, host};

/// So many pairs for each row of both sides are few.
const FEW_PAIRS: usize = 4;
/// In place of a row's first pair: none has been seen, and it is matched.
const NONE: u32 = u32::MAX;
const SPENT: u32 = u32::MAX - 1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    /// Its distance, [`in_order`].
    key: i64,
    rows: [u32; 2],
}

/// Settles all rows, unless their pairs are too many.
pub fn settle(matching: &Matching<'_>, context: Context<'_>) -> Result<bool> {
    let rows = matching.tables.each_ref().map(|table| table.rows);
    let most = context.tune.batch.map_or(FEW_PAIRS * (rows[0] + rows[1]), |batch| batch as usize);
    // Twice as many may come, and they are held twice.
    let most = most.min(context.budget.reservable() as usize / 8 / size_of::<Pair>()).min(1 << 30);
    let _pairs = context.budget.hold((4 * most * size_of::<Pair>()) as u64);
    let Some(found) = list(matching, most, context)? else { return Ok(false) };
    context.stage("match", || {
        let (Some(left), Some(distances)) = (&found.left, &found.distances) else {
            unreachable!("it has both")
        };
        let pair = |at: usize| Pair {
            key: in_order((distances[at] + 0.0).to_bits() as i64),
            rows: [left[at], found.right[at]],
        };
        let pairs = host::atomics(left.len(), pair);
        drop(found);
        take_in_rounds(matching, pairs, &rows.map(|rows| host::atomics(rows, |_| NONE)));
    });
    Ok(true)
}

/// `None` if they seem to be more than `most`, or prove to be twice as many.
fn list(matching: &Matching<'_>, most: usize, context: Context<'_>) -> Result<Option<Columns>> {
    if matching.eps.is_infinite() {
        return Ok(None);
    }
    let [left, right] = matching.tables.each_ref().map(|table| table.only(table.usable.clone()));
    let (query, mut found) = (Query::within(matching.eps, false, How::Inner), Some(Columns::new(true, true)));
    Sides::new(left, Some(right), matching.geometry).run(query, matching.backends, context, &mut |join| {
        let task = join.task(join.rows, Output::Lists)?;
        let expected = task.expected_pairs() as u64;
        let Some(mut pairs) = found.take().filter(|_| expected <= most as u64) else { return Ok(0) };
        let outcome = join.scheduler.nested().start(task)?.finish(|slice, context| {
            (pairs.right.len() as u64 + slice.pairs <= 2 * most as u64).then_some(()).ok_or(None)?;
            Ok(slice.append_to(&mut pairs, 0..slice.span.len(), expected, context)?)
        });
        outcome
            .map(|()| found = Some(pairs))
            .or_else(|error: Option<Error>| error.map_or(Ok(()), Err))
            .map(|()| 0)
    })?;
    Ok(found)
}

/// `firsts` has the place of each row's first pair, for each side.
fn take_in_rounds(matching: &Matching<'_>, mut pairs: Vec<Pair>, firsts: &[Vec<AtomicU32>; 2]) {
    let of = |pair: &Pair| [0, 1].map(|side| &firsts[side][pair.rows[side] as usize]);
    let is_open = |pair: &Pair| of(pair).iter().all(|first| first.load(Relaxed) != SPENT);
    let take = |pair: &Pair| {
        matching.keep(pair.rows[0], pair.rows[1], f64::from_bits(in_order(pair.key) as u64));
        of(pair).into_iter().for_each(|first| first.store(SPENT, Relaxed));
    };
    let mut before = usize::MAX;
    while !pairs.is_empty() && pairs.len() <= before / 4 * 3 {
        let each = || pairs.par_iter().zip(0..pairs.len() as u32).with_min_len(CHUNK);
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
