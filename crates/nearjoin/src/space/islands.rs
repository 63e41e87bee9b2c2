//! Islands: tight clumps of wide rows, inside which the matrix kernel cannot tell one pair from another.
//!
//! Its rounding error is a share of a row's distance from the frame's centre. So a clump that is much smaller than that distance
//! needs a frame of its own. An island is a ball round one sampled row. Its left rows are those in the ball, and its right rows
//! are all that they can reach, by the triangle inequality. So a poor choice of balls costs time and never a pair.

use foldhash::HashMap;
use rayon::prelude::*;

use super::bound::Radius;
use super::frame::Sample;
use super::geometry::Geometry;
use super::problem::Problem;
use crate::data::{Rows, Table};
use crate::runtime::Context;

/// Narrower rows are better served by a tree in double precision.
const FEWEST_COLUMNS: usize = 12;
/// A join that compares fewer values is over too soon to look for any.
const FEWEST_VALUES: f64 = 1e8;
/// They are worth joining apart if they hold this share of all pairs.
const LEAST_SHARE: f64 = 1e-3;
/// The rows that are sampled, and the left rows among them that show whether to look closer.
const SAMPLED: usize = 2048;
const PROBES: usize = 32;

pub struct Island {
    pub left: Rows,
    pub right: Rows,
}

pub struct Islands {
    pub islands: Vec<Island>,
    /// The left rows that are on none.
    pub rest: Rows,
}

struct Ball {
    centre: Vec<f64>,
    radius: f64,
    /// Every right row that a left row in the ball can want is this near the centre.
    reach: f64,
}

impl Islands {
    /// Whether they could slow down a join of so many pairs.
    pub fn may_matter(geometry: &Geometry, columns: usize, pairs: f64) -> bool {
        columns >= FEWEST_COLUMNS && geometry.has_products() && pairs * columns as f64 >= FEWEST_VALUES
    }

    /// Whether a few probes show that many pairs are too close for the frame.
    pub fn are_likely(problem: &Problem<'_>) -> bool {
        let (left, sample) = (problem.left.readable(), problem.sample);
        let close = |row: u32| {
            let centre = point(left, row);
            let distances = near(problem, &centre, sample, blind_radius(problem, &centre));
            distances.filter(|&distance| distance > 0.0).count()
        };
        let probes = left.usable.sample(PROBES, 13);
        let pairs: usize = probes.par_iter().with_min_len(4).map(|&row| close(row)).sum();
        pairs as f64 > (LEAST_SHARE * (probes.len() * sample.rows.len()) as f64).max(1.0)
    }

    /// Finds them, if there is room for copies of their rows, and no hint says how to search.
    pub fn find(problem: &Problem<'_>, context: Context<'_>) -> Option<Self> {
        let Problem { left, right, .. } = *problem;
        let is_at_hand = |table: &Table<'_>| table.on_card().is_none() && !table.values.is_raw();
        let fits = 4 * (left.size() + right.size()) <= context.budget.reservable();
        let pairs = left.usable.len() as f64 * problem.met();
        let matter =
            !context.tune.fixes_method() && Self::may_matter(problem.geometry, problem.columns(), pairs);
        if !(matter && is_at_hand(left) && is_at_hand(right) && fits) {
            return None;
        }
        context.stage("prepare", || Self::are_likely(problem).then(|| Self::chart(problem, context))?)
    }

    fn chart(problem: &Problem<'_>, context: Context<'_>) -> Option<Self> {
        let Problem { left, right, .. } = *problem;
        let balls = balls(problem);
        let (mut islands, mut rest) = (Vec::new(), left.usable.iter().collect::<Vec<_>>());
        for ball in balls.iter().take_while(|_| !context.progress.cancelled()) {
            let Some(island) = ball.island(problem, &rest) else { continue };
            let mut own = island.left.iter().peekable();
            rest.retain(|&row| own.next_if_eq(&row).is_none());
            drop(own);
            islands.push(island);
        }
        let pairs = |left: &Rows, right: &Rows| left.len() as f64 * right.len() as f64;
        let held: f64 = islands.iter().map(|island| pairs(&island.left, &island.right)).sum();
        let is_worth = held > LEAST_SHARE * pairs(&left.usable, &right.usable);
        is_worth.then_some(Self { islands, rest: Rows::List(rest) })
    }
}

impl Ball {
    /// Its share of some left rows, unless that is none, or the whole join again.
    fn island(&self, problem: &Problem<'_>, open: &[u32]) -> Option<Island> {
        let Problem { left, right, query, .. } = *problem;
        let within = |table: &Table<'_>, row: u32, radius: f64| is_within(table, row, &self.centre, radius);
        let rows =
            (0..right.usable.len()).into_par_iter().with_min_len(4096).map(|place| right.usable.get(place));
        let reached: Vec<u32> = rows.filter(|&row| within(right, row, self.reach)).collect();
        let inside = |table, rows: &[u32]| -> Vec<u32> {
            rows.par_iter()
                .with_min_len(1024)
                .copied()
                .filter(|&row| within(table, row, self.radius))
                .collect()
        };
        let mut own = inside(left, open);
        if let Some(k) = query.k {
            // Only a row that has enough neighbours in the ball is sure to need none beyond its reach.
            let mut sizes = HashMap::<u32, usize>::default();
            inside(right, &reached)
                .into_iter()
                .for_each(|row| *sizes.entry(right.group(row)).or_default() += 1);
            own.retain(|&row| sizes.get(&left.group(row)).is_some_and(|&size| size > k));
        }
        let is_whole = own.len() == left.usable.len() && reached.len() == right.usable.len();
        (!own.is_empty() && !is_whole).then_some(Island { left: Rows::List(own), right: Rows::List(reached) })
    }
}

/// Balls round the clumps of a sample of the right rows that have few other rows near them.
fn balls(problem: &Problem<'_>) -> Vec<Ball> {
    let sample = &Sample::of(problem.right, SAMPLED.min(problem.right.usable.len() / 8), 14);
    let (mut rows, mut balls, mut failures) = (sample.rows.clone(), Vec::<Ball>::new(), 0);
    fastrand::Rng::with_seed(15).shuffle(&mut rows);
    for row in rows {
        if failures > PROBES * (4 + balls.len()) {
            break;
        }
        if !balls.iter().any(|ball| is_within(problem.right, row, &ball.centre, ball.radius)) {
            let ball = ball_round(problem, point(problem.right, row), sample);
            failures += usize::from(ball.is_none());
            balls.extend(ball);
        }
    }
    balls
}

/// It holds all sampled rows that are too near the centre, or else most of them.
fn ball_round(problem: &Problem<'_>, centre: Vec<f64>, sample: &Sample) -> Option<Ball> {
    let blind = blind_radius(problem, &centre);
    let mut distances: Vec<f64> = near(problem, &centre, sample, blind).collect();
    distances.sort_by(f64::total_cmp);
    let radii = [*distances.get(2).and(distances.last())?, distances[distances.len() / 2]];
    // A range join that reaches across the clump has to list its pairs anyway.
    let reach =
        |radius: f64| if problem.query.is_nearest() { 3.0 * radius } else { radius + problem.radius.outer };
    let suits = |&radius: &f64| {
        let inside = distances.partition_point(|&distance| distance <= radius);
        radius > 0.0
            && reach(radius) <= 3.0 * radius
            && near(problem, &centre, sample, 3.0 * radius).count() <= inside * 3 / 2
    };
    let radius = radii.map(|radius| blind.min(2.0 * radius)).into_iter().find(suits)?;
    Some(Ball { centre, radius, reach: Radius::new(1.001 * reach(radius)).outer })
}

/// Pairs near a point that are no further apart than this look much alike. The distances of wide rows vary least, and so
/// need the most precision.
fn blind_radius(problem: &Problem<'_>, point: &[f64]) -> f64 {
    let frame = problem.frame;
    let square: f64 = frame.columns.iter().map(|column| (point[column.source] - column.median).powi(2)).sum();
    square.sqrt().max(frame.typical_length(point.len())) * ((point.len() as f64).sqrt() / 50.0).min(0.25)
}

fn point(table: &Table<'_>, row: u32) -> Vec<f64> {
    (0..table.columns).map(|column| table.value(row, column)).collect()
}

/// The distances from a point to the sampled rows within a radius.
fn near(problem: &Problem<'_>, point: &[f64], sample: &Sample, radius: f64) -> impl Iterator<Item = f64> {
    let mut totals: Vec<(usize, f64)> = (0..sample.rows.len()).map(|place| (place, 0.0)).collect();
    for columns in problem.frame.columns.chunks(4) {
        for column in columns {
            let (values, own) = (sample.column(column.source), point[column.source]);
            totals.iter_mut().for_each(|(place, total)| *total += (values[*place] - own).powi(2));
        }
        totals.retain(|&(_, total)| total <= radius * radius);
    }
    totals.into_iter().map(|(_, total)| total.sqrt())
}

/// It is exact to within `f64`'s rounding, for which the reach has a margin.
#[inline]
fn is_within(table: &Table<'_>, row: u32, centre: &[f64], radius: f64) -> bool {
    let mut total = 0.0;
    centre.iter().enumerate().all(|(column, own)| {
        total += (table.value(row, column) - own).powi(2);
        total <= radius * radius
    })
}
