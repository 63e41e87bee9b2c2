//! Matching by one chain at a time, with a search for each of its steps.
//!
//! Where the sides lie apart, each match changes what all other rows want, and lists are out of date as soon as they are made. An
//! index from which matched rows are removed needs about three searches for a match, however the rows lie.

use super::Matching;
use crate::data::{Query, Rows};
use crate::runtime::{Context, Result};
use crate::space::{Base, Problem};

/// One thread of the rounds spends as long on such a match as a search does on so many values, and on more for each column.
const ROUND_VALUES: [u64; 2] = [3 << 20, 1 << 15];
/// The matches that it may take to show that it is quicker.
const TRIAL: u64 = 16;

/// Settles `open` rows for as long as that is quicker than rounds would be, and tells `close` of each with its side.
pub fn settle(
    matching: &Matching<'_>,
    open: [Rows; 2],
    close: impl Fn(usize, u32),
    context: Context<'_>,
) -> Result<()> {
    let ([left, right], [own, others]) = (matching.tables, open);
    let (left, right) = (left.only(own), right.only(others));
    let base = context.stage("prepare", || Base::new(right, Some(&left), matching.geometry.clone(), true));
    let problem = Problem::new(&left, &base, Query::nearest(1, matching.eps, false, false)?);
    let Some(mut index) = matching.backends.host(0).shrinking(problem, context)? else { return Ok(()) };
    let columns = problem.columns() as u64;
    let allowed =
        (ROUND_VALUES[0] + ROUND_VALUES[1] * columns) / (columns + 1) / context.pool.threads() as u64;
    let (mut is_settled, mut settled, mut evaluated) = (vec![false; left.rows], 0, 0);
    // Its rows are of the left side and of the right in turn.
    let mut chain = Vec::new();
    let mut follow = || {
        for place in 0..left.usable.len() {
            chain.extend(Some(index.left_rows()[place]).filter(|&row| !is_settled[row as usize]));
            while let Some(&row) = chain.last() {
                if evaluated > (settled + TRIAL) * allowed || context.progress.cancelled() {
                    return;
                }
                let (side, before) = ((chain.len() - 1) % 2, chain.len().checked_sub(2).map(|at| chain[at]));
                let (found, pairs) = index.nearest(side, row);
                evaluated += pairs;
                let steps = match found {
                    None => 1,
                    Some(found) if Some(found.row) == before => {
                        let [left, right] = if side == 0 { [row, found.row] } else { [found.row, row] };
                        matching.keep(left, right, found.distance());
                        2
                    }
                    Some(found) => {
                        chain.push(found.row);
                        continue;
                    }
                };
                let first = chain.len() - steps;
                for (row, side) in chain.drain(first..).zip(first..).map(|(row, at)| (row, at % 2)) {
                    index.remove(side, row);
                    close(side, row);
                    if side == 0 {
                        is_settled[row as usize] = true;
                    }
                }
                settled += 1;
            }
        }
    };
    context.recorder.time("match", &mut follow);
    context.recorder.count("settled-singly", settled);
    context.recorder.count("evaluated", evaluated);
    context.progress.check()
}
