//! A sample of the pairs that a join would evaluate if it had no conditions.

use rayon::prelude::*;

use crate::data::Neighbour;
use crate::space::Problem;

/// An accelerator passes over so many pairs for one that the host does, and leaves the merge of parts to the host.
const ACCELERATION: f64 = 32.0;

pub struct Survey {
    /// Some left rows, each with those of some right rows that lie within `eps` in its group, nearest first.
    pub lists: Vec<(u32, Vec<Neighbour>)>,
    /// The matches of the average left row that one entry of those stands for.
    pub weight: f64,
    /// How many times as many pairs a cut must spare as on the host.
    pub speed: f64,
    /// Whether to cut whatever it shows.
    pub is_forced: bool,
}

impl Survey {
    /// It measures about one pair for each right row.
    pub fn new(problem: &Problem<'_>, is_accelerated: bool, is_forced: bool) -> Self {
        let (Problem { left, right, query, .. }, reference) = (*problem, problem.reference());
        let count = right.usable.len().isqrt().clamp(16, 2048);
        let (own, others) = (left.usable.sample(count, 14), right.usable.sample(count, 15));
        let list = |&row: &u32| {
            let met = others.iter().filter(|&&other| right.group(other) == left.group(row));
            let measured = met.map(|&other| Neighbour::new(reference.distance(row, other), other));
            let mut list = Vec::from_iter(measured.filter(|neighbour| neighbour.distance() <= query.eps));
            list.sort_unstable();
            (row, list)
        };
        let weight = right.usable.len() as f64 / (own.len() * others.len()) as f64;
        let speed = if is_accelerated { ACCELERATION } else { 1.0 };
        Self { lists: own.par_iter().map(list).collect(), weight, speed, is_forced }
    }

    /// The right rows within `eps` of the average left row.
    pub fn matches(&self) -> f64 {
        self.weight * self.lists.iter().map(|(_, list)| list.len()).sum::<usize>() as f64
    }

    /// The distance within which it has so many, unless it has fewer within `eps`.
    pub fn distance_for(&self, matches: f64) -> Option<f64> {
        let place = (matches / self.weight) as usize;
        let depth = place / self.lists.len().max(1) + 1;
        let nth = |mut all: Vec<Neighbour>| (place < all.len()).then(|| *all.select_nth_unstable(place).1);
        // The entry of that rank among the lists' heads is no nearer than the one that is sought.
        let bound = nth(self.lists.iter().flat_map(|(_, list)| list.iter().take(depth)).copied().collect());
        let near =
            |list: &[Neighbour]| bound.map_or(list.len(), |bound| list.partition_point(|own| *own <= bound));
        nth(self.lists.iter().flat_map(|(_, list)| &list[..near(list)]).copied().collect())
            .map(|own| own.distance())
    }
}
