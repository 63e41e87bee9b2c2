//! How much work a join may be, which decides whether it gets a thread of its own.

use nearjoin::Points;

/// Storing a pair costs about as much as comparing this many coordinates.
pub const PAIR_COST: usize = 16;
/// Ranking a neighbour costs about as much as storing this many pairs.
const RANK_COST: usize = 16;
/// A query seldom comes near its bound, and may take less time than starting a thread does. So it stays on the
/// calling thread up to this many times the usual cost, which at worst still ends within a second.
const INDEX_DISCOUNT: usize = 4;
/// A card compares at least so many times as quickly.
const CARD_DISCOUNT: usize = 512;

/// What the left rows are joined with.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    Left,
    Points(Points<'a>),
    Index(&'a nearjoin::Index),
}

/// An upper bound on the work of a join, in coordinates compared.
pub fn cost(left: Points<'_>, right: Right<'_>, k: usize) -> usize {
    let (right_rows, discount) = match right {
        Right::Left => (left.rows(), 1),
        Right::Points(points) => (points.rows(), 1),
        Right::Index(index) => (index.rows(), INDEX_DISCOUNT),
    };
    let pairs = left.rows().max(1).saturating_mul(right_rows.max(k.saturating_mul(RANK_COST)).max(1));
    pairs.saturating_mul(left.columns().max(PAIR_COST))
        / if left.is_on_card() { CARD_DISCOUNT } else { discount }
}
