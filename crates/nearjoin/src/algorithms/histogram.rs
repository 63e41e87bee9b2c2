//! The number of pairs in each bin of distance, and the sum of their weights.
//!
//! A worker that has all rows indexed bins its matches as it finds them. Otherwise the host bins a stream of them.

use rayon::prelude::*;

use crate::backend::Output;
use crate::data::{Batch, Column, Query, Sum};
use crate::execute::{PreparedJoin, Request};
use crate::runtime::{Budget, Context, Error, Result, Side, Stats};
use crate::space::{BinTotals, Bins};

/// The pairs in one parallel task.
const CHUNK: usize = 1 << 14;
/// With so many matches for each row, in so few columns, a tree's tiles are small beside the bins, and many are counted whole.
const BOXED_MATCHES: f64 = 20_000.0;
const MOST_BOXED_COLUMNS: usize = 4;

/// The pairs in each bin of distance. A self-join has each pair once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Histogram {
    /// Bin `b` has the pairs with `edges[b] < distance <= edges[b + 1]`.
    pub counts: Vec<u64>,
    /// If there are weights: the exact sum of those pairs' products of weights, rounded once. Each product is an `f64`.
    pub sums: Option<Vec<f64>>,
    /// How the join ran. Its `pairs` are those in all bins.
    pub stats: Stats,
}

/// The query reaches to the last of the `edges`. A side without weights has ones.
pub fn histogram(
    request: &Request<'_>,
    query: Query,
    edges: &[f64],
    weights: [Option<Column<'_>>; 2],
) -> Result<Histogram> {
    let (rows, mut request) = ([request.left.rows(), request.absent() as usize], request.clone());
    let is_weighted = weights.iter().any(Option::is_some);
    let bytes = if is_weighted { 8 * (rows[0] + rows[1]) as u64 } else { 0 };
    Budget::new(request.options.memory).require(bytes, "the weight of each row")?;
    request.options.set_aside(bytes)?;
    let [own, others] = [Side::Left, Side::Right].map(|side| {
        let rows = rows[side as usize];
        weights[side as usize].map_or_else(
            || Ok(vec![1.0; if is_weighted { rows } else { 0 }]),
            |column| column.to_weights(side, rows),
        )
    });
    let (own, others) = (own?, others?);
    let bins = &Bins { edges, weights: is_weighted.then_some([&own, &others]) };
    let mut totals = bins.empty();
    let (mut wants_tree, mut may_ask) = (false, !is_weighted && request.left.columns() <= MOST_BOXED_COLUMNS);
    let stats = loop {
        let stats = request.run(query, |join| {
            let is_free =
                may_ask && !join.context().tune.fixes_method() && join.problem().geometry.scoring().is_none();
            let most = join.problem().most_met() as f64;
            wants_tree = is_free
                && most > BOXED_MATCHES
                && join.task(join.rows, Output::Counts)?.expected.matches
                    > BOXED_MATCHES * join.rows.len() as f64;
            if !wants_tree {
                let Context { budget, pool, .. } = join.context();
                let _held =
                    budget.reserve((pool.threads() as u64 + 2) * bins.bytes(), "each thread's bins")?;
                totals = join.histogram(bins)?.map_or_else(|| of_stream(join, bins), Ok)?;
            }
            Ok(totals.counts[1..].iter().sum())
        })?;
        if !std::mem::take(&mut wants_tree) {
            break stats;
        }
        (request.options, may_ask) = (request.options.tune("index", "tree"), false);
    };
    let sum = |(bin, sum): (usize, &Sum)| {
        let refusal = || {
            Error::InvalidArgument(format!("the sum of the weights in bin {bin} overflows; scale them down"))
        };
        sum.float(1).filter(|sum| sum.is_finite()).ok_or_else(refusal)
    };
    let sums = is_weighted.then(|| totals.sums[1..].iter().enumerate().map(sum).collect()).transpose()?;
    Ok(Histogram { counts: totals.counts.split_off(1), sums, stats })
}

fn of_stream(join: &PreparedJoin<'_>, bins: &Bins<'_>) -> Result<BinTotals> {
    let mut totals = bins.empty();
    join.stream(join.task(join.rows, Output::Lists)?, true, &mut |Batch { left, right, distance }| {
        let pairs = left.par_iter().zip(right).zip(distance.unwrap_or_default()).with_min_len(
            CHUNK.max(bins.edges.len()).max(left.len().div_ceil(join.context().pool.threads())),
        );
        let add = |mut totals: BinTotals, ((&left, &right), &distance)| {
            bins.add(bins.slot(distance), [left, right], &mut totals);
            totals
        };
        let own = join
            .context()
            .stage("aggregate", || pairs.fold(|| bins.empty(), add).reduce_with(BinTotals::merge));
        totals = own.into_iter().fold(std::mem::replace(&mut totals, bins.empty()), BinTotals::merge);
        Ok(())
    })?;
    Ok(totals)
}
