//! DBSCAN, which never holds the graph.
//!
//! A worker that has all rows indexed connects them as it finds their matches. Otherwise the host reduces their `lists`.

mod dense;
mod lists;
mod weighted;

use crate::backend::Connected;
use crate::data::{Column, Components, Query};
use crate::execute::{PreparedJoin, Request};
use crate::runtime::{Result, Stats};

const NOISE: i32 = -1;

/// A label for each row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Clusters {
    /// Each row's cluster, from 0, or -1 for noise and for a row that was skipped as invalid.
    pub labels: Vec<i32>,
    /// Whether each is a core row.
    pub core: Vec<bool>,
    /// The number of clusters.
    pub count: usize,
    /// How the search ran. Its `pairs` are the entries of the lists that it read, and mostly it needs none.
    pub stats: Stats,
}

/// The result is on the host, unless it `may_stay` on the device that found it.
pub fn dbscan(
    request: &Request<'_>,
    query: Query,
    min_samples: usize,
    weights: Option<Column<'_>>,
    may_stay: bool,
) -> Result<(Connected, Stats)> {
    match weights {
        Some(weights) => weighted::dbscan(request, query, min_samples, weights)
            .map(|(found, stats)| (Connected::Host(found), stats)),
        None => connect(
            |finish, query| request.run(query, finish),
            query,
            request.left.rows(),
            min_samples,
            may_stay,
        ),
    }
}

/// Clusters the rows of the self-join that `run` prepares.
fn connect<T>(
    run: impl FnOnce(&mut dyn FnMut(&PreparedJoin<'_>) -> Result<u64>, Query) -> Result<T>,
    query: Query,
    rows: usize,
    min_samples: usize,
    may_stay: bool,
) -> Result<(Connected, T)> {
    let (degree, mut connected, mut listed) =
        ((min_samples - 1).min(1 << 31) as u32, None, Components::default());
    let mut finish = |join: &PreparedJoin<'_>| {
        let _labels = join.context().budget.reserve(5 * rows as u64, "the label of each row")?;
        connected = join.connect(degree, may_stay)?;
        if connected.is_some() { Ok(0) } else { lists::search(join, min_samples, &mut listed) }
    };
    let outcome = run(&mut finish, Query { connects: true, ..query.both_ways() })?;
    let connected = connected.unwrap_or_else(|| {
        listed.labels.resize(rows, NOISE);
        listed.core.resize(rows, false);
        Connected::Host(listed)
    });
    Ok((connected, outcome))
}
