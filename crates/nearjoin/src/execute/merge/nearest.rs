//! Merges lists of nearest rows in the place where they are wanted.

use rayon::prelude::*;

use super::{Merge, Remainder, SmallJoin};
use crate::backend::Stop;
use crate::data::{Columns, NearestLists, Neighbour};
use crate::execute::scheduler::Scheduler;
use crate::runtime::Context;

impl Merge for NearestLists<'_> {
    unsafe fn absorb(&self, join: SmallJoin<'_>, scheduler: Scheduler<'_>) -> Result<Remainder<'_>, Stop> {
        let (rows, k) = (join.wanted.span(), scheduler.problem.query.length());
        let step = (join.room as usize / (12 * k)).max(1);
        let (mut found, mut first) = (Columns::new(false, true), 0);
        let take = move |found: &Columns, first: usize, join: SmallJoin<'_>, context: Context<'_>| {
            let lists =
                found.right.par_chunks(k).zip(found.distances.as_deref().unwrap_or_default().par_chunks(k));
            let merge = |old: &mut Vec<_>, (place, (others, distances)): (usize, (&[u32], &[f64]))| {
                if others[0] as usize >= join.right.len() {
                    return;
                }
                let offers = distances
                    .iter()
                    .zip(others)
                    .take_while(|(_, other)| (**other as usize) < join.right.len());
                let offers = offers
                    .map(|(&distance, &other)| Neighbour::new(distance, join.right.get(other as usize)));
                // SAFETY: by the caller's promise, and each place is another row.
                unsafe { self.merge(join.left.get(first + place), offers, old) };
            };
            context.stage("merge", || lists.enumerate().with_min_len(1024).for_each_init(Vec::new, merge));
        };
        let done = |place: usize| (place - rows.start as usize) as f64 / rows.len() as f64;
        for start in (rows.start as usize..rows.end as usize).step_by(step) {
            take(&found, first, join, scheduler.context);
            let end = (start + step).min(rows.end as usize);
            let scheduler = scheduler.nested().during(done(start), done(end));
            let expected = join.expected.times(done(end) - done(start));
            scheduler.table_within_limits(start as u32..end as u32, expected, &mut found)?;
            first = start;
        }
        Ok(Box::new(move |join, context| {
            take(&found, first, join, context);
            Ok(())
        }))
    }
}
