//! The right answer, by two nested loops. Nothing here uses the library, but for the names of the metrics.

use std::fmt;

use nearjoin::Metric;
use rayon::prelude::*;

/// A pair and the bits of its distance, so that equality is exact and sorting gives the contract's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub left: u32,
    pub right: u32,
    pub distance_bits: u64,
}

impl Hit {
    pub fn new(left: u32, right: u32, distance: f64) -> Self {
        Self { left, right, distance_bits: distance.to_bits() }
    }

    pub fn distance(self) -> f64 {
        f64::from_bits(self.distance_bits)
    }
}

impl fmt::Debug for Hit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}) at {:?}", self.left, self.right, self.distance())
    }
}

/// The reference distance.
pub fn distance(metric: Metric, a: &[f64], b: &[f64]) -> f64 {
    match metric {
        Metric::Cosine => between(metric, &embed(metric, a), &embed(metric, b)),
        _ => between(metric, a, b),
    }
}

pub fn is_valid(metric: Metric, row: &[f64]) -> bool {
    row.iter().all(|value| value.is_finite()) && (metric != Metric::Cosine || norm(row) > 0.0)
}

/// Every pair of valid rows within `eps`, in order. Without `right`, each pair of `left` once.
pub fn range(metric: Metric, left: &[f64], right: Option<&[f64]>, columns: usize, eps: f64) -> Vec<Hit> {
    let candidates = valid_rows(metric, right.unwrap_or(left), columns);
    let mut hits = Vec::new();
    for (position, (i, a)) in valid_rows(metric, left, columns).into_iter().enumerate() {
        let first = if right.is_some() { 0 } else { position + 1 };
        for (j, b) in &candidates[first..] {
            let distance = between(metric, &a, b);
            if distance <= eps {
                hits.push(Hit::new(i, *j, distance));
            }
        }
    }
    hits
}

/// For each left row, its `k` nearest valid rows in order. Without `right`, those of `left` but for itself.
pub fn nearest(
    metric: Metric,
    left: &[f64],
    right: Option<&[f64]>,
    columns: usize,
    k: usize,
) -> Vec<Vec<Hit>> {
    let candidates = valid_rows(metric, right.unwrap_or(left), columns);
    let list = |(i, row): (usize, &[f64])| {
        if !is_valid(metric, row) {
            return Vec::new();
        }
        let (i, a) = (i as u32, embed(metric, row));
        let others = candidates.iter().filter(|(j, _)| right.is_some() || *j != i);
        first_by_distance(others.map(|(j, b)| Hit::new(i, *j, between(metric, &a, b))).collect(), k)
    };
    left.par_chunks(columns).enumerate().map(list).collect()
}

/// The first `k` by distance and then right row. The bits of a distance order as the numbers do.
pub fn first_by_distance(mut hits: Vec<Hit>, k: usize) -> Vec<Hit> {
    let rank = |hit: &Hit| (hit.distance_bits, hit.right);
    if k < hits.len() {
        hits.select_nth_unstable_by_key(k, rank);
        hits = hits[..k].to_vec();
    }
    hits.sort_unstable_by_key(rank);
    hits
}

/// The pairs of a self-join with their mirror images, in order.
pub fn both_directions(hits: &[Hit]) -> Vec<Hit> {
    let mut edges: Vec<_> =
        hits.iter().flat_map(|&hit| [hit, Hit { left: hit.right, right: hit.left, ..hit }]).collect();
    edges.sort_unstable();
    edges
}

/// The number and the embedding of each valid row.
fn valid_rows(metric: Metric, values: &[f64], columns: usize) -> Vec<(u32, Vec<f64>)> {
    let valid = (0u32..).zip(values.chunks(columns)).filter(|(_, row)| is_valid(metric, row));
    valid.map(|(number, row)| (number, embed(metric, row))).collect()
}

fn norm(row: &[f64]) -> f64 {
    row.iter().fold(0.0f64, |sum, value| sum + value * value).sqrt()
}

/// The row whose differences the metric adds up.
fn embed(metric: Metric, row: &[f64]) -> Vec<f64> {
    let divisor = if metric == Metric::Cosine { norm(row) } else { 1.0 };
    row.iter().map(|value| value / divisor).collect()
}

/// The reference distance of two embedded rows.
fn between(metric: Metric, a: &[f64], b: &[f64]) -> f64 {
    let gaps = a.iter().zip(b).map(|(x, y)| (x - y).abs());
    match metric {
        Metric::Euclidean => gaps.fold(0.0f64, |sum, gap| sum + gap * gap).sqrt(),
        Metric::Cosine => gaps.fold(0.0f64, |sum, gap| sum + gap * gap) / 2.0,
        Metric::Manhattan => gaps.fold(0.0f64, |sum, gap| sum + gap),
        Metric::Chebyshev => gaps.fold(0.0f64, f64::max),
        _ => panic!("the oracle lacks {metric:?}"),
    }
}
