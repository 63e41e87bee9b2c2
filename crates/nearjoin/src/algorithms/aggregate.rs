//! Measures of the right rows that each left row matches.

use std::cell::RefCell;

use crate::backend::{DeviceLists, Output, Slice};
use crate::data::{Column, Query};
use crate::equi::{Aggregate, Measured, Totals};
use crate::execute::Request;
use crate::runtime::{Budget, Error, Result, Side, Stats};

/// What each left row's matches amount to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Aggregates {
    /// The number of each one's matches.
    pub counts: Vec<u64>,
    /// One for each measure. It is `None` for a row without matches, or whose matches have only nulls.
    pub measures: Vec<Measured>,
    /// How the join ran.
    pub stats: Stats,
}

pub fn aggregate(
    request: &Request<'_>,
    query: Query,
    measures: &[(Aggregate, Column<'_>)],
) -> Result<Aggregates> {
    let (rows, mut request) = (request.left.rows(), request.clone());
    let bytes = (8 + Totals::BYTES * measures.len() as u64) * rows as u64;
    Budget::new(request.options.memory).require(bytes, "the measures of each left row")?;
    request.options.set_aside(bytes)?;
    let start = |(place, &(aggregate, column)): (usize, &(Aggregate, _))| {
        Column::check_rows(&column, "values to measure", Side::Right, request.absent() as usize)?;
        Totals::new(aggregate, column, place, rows)
    };
    let totals = measures.iter().enumerate().map(start).collect::<Result<Vec<_>>>()?;
    let found = RefCell::new((totals, vec![0; rows]));
    let stats = request.run(query.both_ways(), |join| {
        let (context, right_rows) = (join.context(), join.problem().right.rows);
        let on_device = |slice: &Slice<'_>, lists: &DeviceLists<'_>| {
            let ((totals, counts), first) = (&mut *found.borrow_mut(), slice.span.start as usize);
            counts[first..]
                .iter_mut()
                .zip(slice.offsets.windows(2))
                .for_each(|(count, ends)| *count = ends[1] - ends[0]);
            let take = |totals: &mut Totals<'_>| totals.take_on_device(first, lists, right_rows);
            // A device that has no room for a column leaves the slice to the host.
            match context.stage("aggregate", || totals.iter_mut().try_for_each(take)) {
                Err(Error::Device(_)) => Ok(false),
                outcome => outcome.map(|()| true),
            }
        };
        let entries =
            join.scheduler.reduce_unless(join.task(join.rows, Output::Lists)?, on_device, |lists| {
                let (totals, counts) = &mut *found.borrow_mut();
                lists.span.clone().for_each(|row| counts[row as usize] = lists.of(row).len() as u64);
                let take = |totals: &mut Totals<'_>| totals.take(lists.span.clone(), |row| lists.of(row));
                context.stage("aggregate", || totals.iter_mut().try_for_each(take))
            })?;
        Ok(join.pairs_in(entries))
    })?;
    let (totals, counts) = found.into_inner();
    Ok(Aggregates { counts, measures: totals.into_iter().map(|totals| totals.values).collect(), stats })
}
