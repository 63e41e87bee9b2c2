//! DBSCAN, which never holds the graph.
//!
//! A worker that has all rows indexed connects them as it finds their matches. Otherwise the host reduces their `lists`.

mod dense;
mod lists;

use crate::backend::Connected;
use crate::data::{Components, Query};
use crate::execute::Request;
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
    may_stay: bool,
) -> Result<(Connected, Stats)> {
    let (rows, degree) = (request.left.rows(), (min_samples - 1).min(1 << 31) as u32);
    let (mut connected, mut listed) = (None, Components::default());
    let stats = request.run(Query { connects: true, ..query.both_ways() }, |join| {
        let _labels = join.context().budget.reserve(5 * rows as u64, "the label of each row")?;
        connected = join.connect(degree, may_stay)?;
        if connected.is_some() { Ok(0) } else { lists::search(join, min_samples, &mut listed) }
    })?;
    let connected = connected.unwrap_or_else(|| {
        listed.labels.resize(rows, NOISE);
        listed.core.resize(rows, false);
        Connected::Host(listed)
    });
    Ok((connected, stats))
}
