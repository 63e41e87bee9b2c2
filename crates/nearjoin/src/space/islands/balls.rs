//! Finds balls round tight clumps, from a sample. A poor choice of them costs time and never a pair.

use rayon::prelude::*;

use crate::data::Table;
use crate::space::{Format, Problem, Radius, Sample};

/// The right rows that are sampled, and the left rows that show whether to look closer.
const SAMPLED: usize = 2048;
const PROBES: usize = 32;
/// FP16 has an exponent, so near the frame's centre it tells rows apart that are this much closer than integers do.
const FLOATING_GAIN: f64 = 16.0;

pub struct Ball {
    /// A right row, as the norm sees it.
    pub centre: Vec<f64>,
    pub radius: f64,
    /// Every right row that a left row in the ball can want is this near the centre.
    pub reach: f64,
}

impl Ball {
    /// A point's squared distance from the centre, if it is within reach. It is exact to within `f64`'s rounding, for which the reach
    /// has a margin.
    #[inline]
    pub fn square_to(&self, point: &[f64]) -> Option<f64> {
        let add = |total: f64, (own, centre): (&[f64], &[f64])| {
            let more: f64 = own.iter().zip(centre).map(|(own, centre)| (own - centre).powi(2)).sum();
            Some(total + more).filter(|&total| total <= self.reach.powi(2))
        };
        // One column rules out most balls.
        let is_possible = (point[0] - self.centre[0]).abs() <= self.reach;
        is_possible.then(|| point.chunks(4).zip(self.centre.chunks(4)).try_fold(0.0, add))?
    }

    #[inline]
    pub fn holds(&self, point: &[f64]) -> bool {
        self.square_to(point).is_some_and(|square| square <= self.radius.powi(2))
    }
}

/// A problem as the matrix kernel of one format sees it.
#[derive(Clone, Copy)]
pub struct Sight<'a> {
    pub problem: &'a Problem<'a>,
    pub format: Format,
}

impl Sight<'_> {
    /// The share of pairs that differ and yet look alike, from a few probes.
    pub fn blind_share(self) -> f64 {
        let (left, sample) = (self.problem.left.readable(), self.problem.sample);
        let close = |row: u32| {
            let centre = point(left, row);
            self.near(&centre, sample, self.blind_radius(&centre)).filter(|&distance| distance > 0.0).count()
        };
        let probes = left.usable.sample(PROBES, 13);
        let pairs: usize = probes.par_iter().with_min_len(4).map(|&row| close(row)).sum();
        // One pair may well be chance.
        pairs.saturating_sub(1) as f64 / (probes.len() * sample.rows.len()).max(1) as f64
    }

    /// Balls round the clumps of right rows that have few other rows near them.
    pub fn balls(self) -> Vec<Ball> {
        let right = self.problem.right;
        let sample = &Sample::of(right, SAMPLED.min(right.usable.len() / 8), 14);
        let (mut rows, mut balls, mut failures) = (sample.rows.clone(), Vec::<Ball>::new(), 0);
        fastrand::Rng::with_seed(15).shuffle(&mut rows);
        let mut free: Vec<_> = rows.par_iter().with_min_len(64).map(|&row| point(right, row)).collect();
        while !free.is_empty() && failures <= PROBES * (2 + balls.len()) {
            // While balls are found, many of the next rows lie in one of them.
            let tried =
                free.split_off(free.len().saturating_sub(rayon::current_num_threads().max(failures / 2)));
            let (known, found) = (
                balls.len(),
                Vec::from_par_iter(tried.into_par_iter().map(|point| self.ball_round(point, sample))),
            );
            for ball in found {
                failures += usize::from(ball.is_none());
                balls.extend(
                    ball.filter(|ball| !balls[known..].iter().any(|other| other.holds(&ball.centre))),
                );
            }
            free.retain(|point| !balls[known..].iter().any(|ball| ball.holds(point)));
        }
        balls
    }

    /// It holds all sampled rows that are too near the centre, or else most of them.
    fn ball_round(self, centre: Vec<f64>, sample: &Sample) -> Option<Ball> {
        let (problem, blind) = (self.problem, self.blind_radius(&centre));
        let mut distances: Vec<f64> = self.near(&centre, sample, blind).collect();
        distances.sort_by(f64::total_cmp);
        let radii = [*distances.get(1).and(distances.last())?, distances[distances.len() / 2]];
        // A range join that reaches across the clump has to list its pairs anyway.
        let reach = |radius: f64| {
            if problem.query.is_nearest() { 3.0 * radius } else { radius + problem.radius.outer }
        };
        let suits = |&radius: &f64| {
            let inside = distances.partition_point(|&distance| distance <= radius);
            let around = || {
                if 3.0 * radius <= blind {
                    distances.partition_point(|&distance| distance <= 3.0 * radius)
                } else {
                    self.near(&centre, sample, 3.0 * radius).count()
                }
            };
            radius > 0.0 && reach(radius) <= 3.0 * radius && around() <= inside * 3 / 2
        };
        // The left rows of another side may lie far round the clump.
        let widest = Some(blind / 3.0).filter(|&widest| !problem.is_self_join() && widest > 2.0 * radii[0]);
        let radius = widest.into_iter().chain(radii.map(|radius| blind.min(2.0 * radius))).find(suits)?;
        Some(Ball { centre, radius, reach: Radius::new(1.001 * reach(radius)).outer })
    }

    /// Pairs near a point that are no further apart than this look much alike. The distances of wide rows vary least, and so
    /// need the most precision.
    fn blind_radius(self, point: &[f64]) -> f64 {
        let frame = self.problem.frame;
        let square: f64 =
            frame.columns.iter().map(|column| (point[column.source] - column.median).powi(2)).sum();
        let least =
            frame.typical_length(point.len()) / if self.format == Format::Half { FLOATING_GAIN } else { 1.0 };
        square.sqrt().max(least) * ((point.len() as f64).sqrt() / 50.0).min(0.25)
    }

    /// The distances from a point to the sampled rows within a radius.
    fn near(self, point: &[f64], sample: &Sample, radius: f64) -> impl Iterator<Item = f64> + use<> {
        let mut totals: Vec<(usize, f64)> = (0..sample.rows.len()).map(|place| (place, 0.0)).collect();
        for columns in self.problem.frame.columns.chunks(4) {
            for column in columns {
                let (values, own) = (sample.column(column.source), point[column.source]);
                totals.iter_mut().for_each(|(place, total)| *total += (values[*place] - own).powi(2));
            }
            totals.retain(|&(_, total)| total <= radius * radius);
        }
        totals.into_iter().map(|(_, total)| total.sqrt())
    }
}

fn point(table: &Table<'_>, row: u32) -> Vec<f64> {
    let mut point = vec![0.0; table.columns];
    table.row(row, &mut point);
    point
}
