//! The right answer, by two nested loops. Nothing here uses the library.

use std::fmt;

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
}

impl fmt::Debug for Hit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}) at {:?}", self.left, self.right, f64::from_bits(self.distance_bits))
    }
}

/// The reference distance.
pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (x, y)| sum + (x - y) * (x - y)).sqrt()
}

pub fn is_valid(row: &[f64]) -> bool {
    row.iter().all(|value| value.is_finite())
}

/// Every pair of valid rows within `eps`, in order. Without `right`, each pair of `left` once.
pub fn range(left: &[f64], right: Option<&[f64]>, columns: usize, eps: f64) -> Vec<Hit> {
    let candidates = valid_rows(right.unwrap_or(left), columns);
    let mut hits = Vec::new();
    for (position, (i, a)) in valid_rows(left, columns).into_iter().enumerate() {
        let first = if right.is_some() { 0 } else { position + 1 };
        for &(j, b) in &candidates[first..] {
            let distance = distance(a, b);
            if distance <= eps {
                hits.push(Hit::new(i, j, distance));
            }
        }
    }
    hits
}

/// The pairs of a self-join with their mirror images, in order.
pub fn both_directions(hits: &[Hit]) -> Vec<Hit> {
    let mut edges: Vec<_> =
        hits.iter().flat_map(|&hit| [hit, Hit { left: hit.right, right: hit.left, ..hit }]).collect();
    edges.sort_unstable();
    edges
}

fn valid_rows(values: &[f64], columns: usize) -> Vec<(u32, &[f64])> {
    (0..).zip(values.chunks(columns)).filter(|(_, row)| is_valid(row)).collect()
}
