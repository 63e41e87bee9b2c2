//! Measures of the right rows that each left row matches.

use crate::backend::Output;
use crate::data::{Column, Query};
use crate::equi::{Aggregate, Measured, Totals};
use crate::execute::Request;
use crate::runtime::{Budget, Result, Side, Stats};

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
    let (mut totals, mut counts) =
        (measures.iter().enumerate().map(start).collect::<Result<Vec<_>>>()?, vec![0; rows]);
    let stats = request.run(query.both_ways(), |join| {
        let entries = join.scheduler.reduce(join.task(join.rows, Output::Lists)?, |lists| {
            lists.span.clone().for_each(|row| counts[row as usize] = lists.of(row).len() as u64);
            let take = |totals: &mut Totals<'_>| totals.take(lists.span.clone(), |row| lists.of(row));
            join.context().stage("aggregate", || totals.iter_mut().try_for_each(take))
        })?;
        Ok(join.pairs_in(entries))
    })?;
    Ok(Aggregates { counts, measures: totals.into_iter().map(|totals| totals.values).collect(), stats })
}
