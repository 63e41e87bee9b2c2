//! What one joined sample says of the whole input: the pairs within each distance, and how far off that may be.

use rayon::prelude::*;

use crate::runtime::{Error, Result};

/// The standard errors on each side of an estimate. A table has a dozen rows, and all should hold.
const ERRORS: f64 = 3.5;
/// A sample keeps a step only where its hits have grown by one in so many.
const FINENESS: u64 = 4096;

/// The rows on each side of a join. A self-join has no right side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub left: usize,
    pub right: Option<usize>,
}

impl Shape {
    /// The most neighbours that a left row can have.
    pub fn others(self) -> usize {
        if self.left == 0 { 0 } else { self.right.unwrap_or(self.left - 1) }
    }

    /// The left rows that one pair gives a neighbour.
    fn ends(self) -> u64 {
        if self.right.is_some() { 1 } else { 2 }
    }

    pub fn pairs(self) -> u64 {
        self.left as u64 * self.others() as u64 / self.ends()
    }

    /// The mean for a left row, if there are so many pairs.
    pub fn neighbors(self, pairs: u64) -> f64 {
        (pairs * self.ends()) as f64 / self.left.max(1) as f64
    }

    pub fn check_neighbors(self, neighbors: f64) -> Result<()> {
        Err(Error::InvalidArgument(match self.others() {
            _ if neighbors.is_nan() || neighbors <= 0.0 => {
                format!("neighbors is {neighbors}; give a mean number of neighbours above 0, such as 10")
            }
            most if neighbors > most as f64 => {
                format!(
                    "no eps gives {neighbors} neighbours, since a row can have at most {most}; ask for fewer"
                )
            }
            _ => return Ok(()),
        }))
    }
}

/// A pair of the sample. Rows are numbered by their place in it.
pub struct Hit {
    pub distance: f64,
    pub left: u32,
    pub right: u32,
}

/// The hits up to and at a distance.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    pub distance: f64,
    pub hits: u64,
    /// For each side, the ordered pairs of hits that share a row there. A self-join uses only the first.
    sharing: [u64; 2],
}

/// A sample, joined at `radius`.
#[derive(Clone, Debug)]
pub struct Level {
    pub sample: Shape,
    whole: Shape,
    pub radius: f64,
    /// Ascending.
    pub steps: Vec<Step>,
}

impl Level {
    pub fn new(sample: Shape, whole: Shape, radius: f64, mut hits: Vec<Hit>) -> Self {
        hits.par_sort_unstable_by(|a, b| a.distance.total_cmp(&b.distance));
        let mut degrees = vec![0u32; sample.left + sample.right.unwrap_or(0)];
        let (side, offset) = if sample.right.is_some() { (1, sample.left) } else { (0, 0) };
        let (mut steps, mut step, mut kept) = (Vec::new(), Step::default(), 0);
        for tied in hits.chunk_by(|a, b| a.distance == b.distance) {
            for hit in tied {
                for (side, row) in [(0, hit.left as usize), (side, offset + hit.right as usize)] {
                    step.sharing[side] += 2 * u64::from(degrees[row]);
                    degrees[row] += 1;
                }
            }
            (step.distance, step.hits) = (tied[0].distance, step.hits + tied.len() as u64);
            if sample == whole || step.hits > kept + kept / FINENESS || step.hits == hits.len() as u64 {
                steps.push(step);
                kept = step.hits;
            }
        }
        Self { sample, whole, radius, steps }
    }

    pub fn last(&self) -> Step {
        self.steps.last().copied().unwrap_or_default()
    }

    /// The largest radius at which a larger sample should have no more than `most` hits. There is none if the pairs at the `least`
    /// distance alone would have more.
    pub fn radius_for(&self, larger: Shape, most: u64, least: f64) -> Option<f64> {
        let allowed = most as f64 * self.sample.pairs() as f64 / larger.pairs() as f64;
        let beyond = self.steps.get(self.steps.partition_point(|step| step.hits as f64 <= allowed));
        Some(beyond.map_or(self.radius, |step| step.distance.next_down())).filter(|&radius| radius >= least)
    }

    /// The pairs of the whole input within `eps`: at least, most likely and at most.
    pub fn pairs(&self, eps: f64) -> [u64; 3] {
        let within = &self.steps[..self.steps.partition_point(|step| step.distance <= eps)];
        let step = within.last().copied().unwrap_or_default();
        if self.sample == self.whole {
            return [step.hits; 3];
        }
        let scale = self.whole.pairs() as f64 / self.sample.pairs() as f64;
        let likely = step.hits as f64 * scale;
        // The hits vary like a Poisson count of clumps, each worth so many pairs, and never less than independent hits would.
        // The square root of such a count has a standard error of a half, which skews the range upwards as it should.
        let clump = (self.variance(step) / likely.max(1.0)).max(scale - 1.0);
        let margin = ERRORS / 2.0 * clump.sqrt();
        let low = (likely.sqrt() - margin).max(0.0).powi(2);
        let high = ((likely + clump).sqrt() + margin).powi(2) + likely / FINENESS as f64;
        [low, likely.round(), high.ceil()].map(|pairs| (pairs as u64).clamp(step.hits, self.whole.pairs()))
    }

    /// Horvitz and Thompson's unbiased estimate: the square of the estimate, less an estimate of the square of the truth. For
    /// that, each ordered pair of hits is weighted by the chance that all its rows were drawn.
    fn variance(&self, step: Step) -> f64 {
        let weight = |drawn: usize, of: usize, rows: usize| -> f64 {
            (0..rows).filter(|_| drawn < of).map(|row| (of - row) as f64 / (drawn - row) as f64).product()
        };
        let left = |rows| weight(self.sample.left, self.whole.left, rows);
        let [same, one_left, one_right, apart] = match self.sample.right.zip(self.whole.right) {
            None => [left(2), left(3), 0.0, left(4)],
            Some((drawn, of)) => {
                [(1, 1), (1, 2), (2, 1), (2, 2)].map(|(a, b)| left(a) * weight(drawn, of, b))
            }
        };
        let (hits, [lefts, rights]) = (step.hits as f64, step.sharing.map(|count| count as f64));
        let disjoint = hits * hits - hits - lefts - rights;
        (hits * same).powi(2) - (hits * same + lefts * one_left + rights * one_right + disjoint * apart)
    }
}
