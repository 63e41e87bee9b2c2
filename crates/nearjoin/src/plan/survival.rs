//! The share of pairs that the leading columns fail to rule out, from a sample of pairs.

use rayon::prelude::*;

use crate::space::{Filter, Format, FrameColumn, Norm, Problem, Product, Radius, Sample};

/// Columns between two looks at the sampled pairs.
const STEP: usize = 8;
/// The share of a join's predicted time that this sample may take, and its seconds for each value.
const BUDGET: f64 = 0.004;
const SECONDS_FOR_VALUE: f64 = 0.25e-9;
/// Counting a pair takes as long as adding up several times so many columns. Narrower rows meet only a part of the right sample.
const NARROW: usize = 4;

pub struct Survival {
    /// After 8, 16... columns and then all: the share still in reach.
    in_reach: Vec<f64>,
    /// For 16-bit integers and for FP16: the share that all columns leave unsure.
    unsure: [f64; 2],
    /// The part of those that is not in reach.
    beyond: [f64; 2],
    /// The share that is left unsure only because rows are rounded to `f32`.
    pub blurred: f64,
    /// The number of pairs sampled.
    pub pairs: f64,
}

/// Sampled pairs in reach after each step; then those unsure, and those beyond, for each format; then those blurred.
type Counts = (Vec<f64>, [f64; 5]);

impl Survival {
    /// `effort` is the predicted time of the join, in seconds of one core, or 0 if it is brief.
    pub fn sample(problem: &Problem<'_>, effort: f64) -> Self {
        let (frame, right, columns) = (problem.frame, problem.sample, problem.columns());
        let rows = BUDGET * effort / (SECONDS_FOR_VALUE * (right.rows.len() * columns.min(128)) as f64);
        let left = Sample::of(problem.left, (rows as usize).clamp(if effort > 0.0 { 8 } else { 4 }, 512), 5);
        let fewer = (columns <= NARROW).then(|| Sample::of(problem.right, right.rows.len().min(1024), 1));
        let right = fewer.as_ref().unwrap_or(right);
        let centred = |sample: &Sample| -> Vec<Vec<f32>> {
            let values = |column: &FrameColumn| {
                sample
                    .column(column.source)
                    .iter()
                    .map(|value| ((value - column.median) * frame.scale) as f32)
                    .collect()
            };
            frame.columns.par_iter().with_min_len((1 << 14) / sample.rows.len().max(1)).map(values).collect()
        };
        let (xs, ys) = (centred(&left), centred(right));
        let norm = problem.geometry.norm;
        let limit = norm.total(problem.radius.outer * frame.scale) as f32;
        let steps = columns.div_ceil(STEP);
        let products = [Format::Short, Format::Half]
            .map(|format| Product::new(Filter { format, columns, is_rotated: false }, problem, None));
        // Each far left row is about as far from all right rows, at a distance of its own.
        let has_own_radii = problem.query.is_nearest() && frame.balance.is_some();

        let count_row = |row: usize| -> Counts {
            let square: f64 = xs.iter().map(|column| (f64::from(column[row]) / frame.scale).powi(2)).sum();
            let bands_at = |radius: Radius| {
                products.map(|product| {
                    let band = product.unsure_band(product.aim(radius), square * product.scale.powi(2));
                    band.map(|total| (total * (frame.scale / product.scale).powi(2)) as f32)
                })
            };
            let bands = bands_at(problem.radius);
            let [sure, blur] = blurred_band(problem, &left, row).map(|distance| match distance {
                0.0.. => norm.total(distance) as f32,
                _ => -1.0,
            });
            let itself = |other: &u32| problem.is_self_join() && *other == left.rows[row];
            let mut totals: Vec<f32> =
                right.rows.iter().map(|other| if itself(other) { f32::NAN } else { 0.0 }).collect();
            let within = |totals: &[f32], limit: f32| {
                f64::from(totals.iter().map(|&total| u32::from(total <= limit)).sum::<u32>())
            };
            let mut in_reach = vec![0.0; steps];
            for (step, count) in in_reach.iter_mut().enumerate() {
                (step * STEP..columns.min((step + 1) * STEP))
                    .for_each(|column| add(norm, &mut totals, xs[column][row], &ys[column]));
                *count = within(&totals, limit);
                if *count == 0.0
                    && !has_own_radii
                    && within(&totals, bands[0][1].max(bands[1][1]).max(blur)) == 0.0
                {
                    break;
                }
            }
            let [[a, b], [c, d]] = bands.map(|band| band.map(|limit| within(&totals, limit)));
            let (matches, mut rivals) = (in_reach[steps - 1], [0.0; 2]);
            if has_own_radii {
                let least = totals.iter().copied().fold(f32::INFINITY, f32::min);
                let bands = bands_at(Radius::new(f64::from(least).sqrt() / frame.scale));
                rivals = bands.map(|[_, top]| within(&totals, top) - 1.0);
            }
            // No precision tells equal rows apart.
            let differs = |other: usize| {
                (0..columns).any(|column| left.column(column)[row] != right.column(column)[other])
            };
            let in_band = totals.iter().enumerate().filter(|&(_, &total)| sure < total && total <= blur);
            let blurred = if within(&totals, blur) > 0.0 {
                in_band.filter(|(other, _)| differs(*other)).count()
            } else {
                0
            };
            let unsure = [(b - a).max(rivals[0]), (d - c).max(rivals[1])];
            (in_reach, [unsure[0], unsure[1], b - matches, d - matches, blurred as f64])
        };
        let sum = |mut all: Counts, one: Counts| {
            all.0
                .iter_mut()
                .chain(&mut all.1)
                .zip(one.0.iter().chain(&one.1))
                .for_each(|(all, one)| *all += one);
            all
        };
        let rows = (0..left.rows.len())
            .into_par_iter()
            .with_min_len((1 << 17) / (right.rows.len() * columns).max(1));
        let (mut in_reach, rest) = rows.map(count_row).reduce(|| (vec![0.0; steps], [0.0; 5]), sum);

        // Once few sampled pairs are left, assume that the fall goes on no faster than it was last seen to.
        let (mut fall, matches) = (0.5, in_reach[steps - 1]);
        for step in 1..steps - 1 {
            let (before, now) = (in_reach[step - 1] - matches, in_reach[step] - matches);
            if now >= 8.0 {
                fall = (now / before).min(0.5);
            } else {
                in_reach[step] = matches + now.max(before.min(8.0 / fall) * fall);
            }
        }
        let pairs = (left.rows.len() * right.rows.len()).max(1) as f64;
        in_reach.iter_mut().for_each(|count| *count /= pairs);
        let [a, b, c, d, blurred] = rest.map(|count| count.max(0.0) / pairs);
        Self { in_reach, unsure: [a, b], beyond: [c, d], blurred, pairs }
    }

    /// The share of pairs that match.
    pub fn matches(&self) -> f64 {
        self.in_reach[self.in_reach.len() - 1]
    }

    /// The shares that the matrix kernel keeps, and that it re-checks, if it multiplies `width` of `columns` columns.
    pub fn kept_and_unsure(&self, format: Format, width: usize, columns: usize) -> [f64; 2] {
        let format = usize::from(format == Format::Half);
        let kept = self.in_reach[width.div_ceil(STEP) - 1] + self.beyond[format];
        [kept, if width < columns { kept } else { self.unsure[format] }]
    }

    /// The columns that the direct kernel adds up under SHORTC, for groups of `group` pairs among a share of all.
    pub fn columns_needed(&self, columns: usize, group: f64, share: f64) -> f64 {
        // Pairs in reach come together, so a group has one less often than chance would have it.
        let goes_on = |in_reach: &f64| 1.0 - (-0.5 * group * (in_reach / share).min(1.0)).exp();
        (STEP as f64 * (1.0 + self.in_reach.iter().map(goes_on).sum::<f64>())).min(columns as f64)
    }
}

/// Between which distances from a sampled left row, in working units, the direct kernel leaves a fair part of its pairs unsure.
fn blurred_band(problem: &Problem<'_>, left: &Sample, row: usize) -> [f64; 2] {
    let (frame, norm) = (problem.frame, problem.geometry.norm);
    let working = frame.columns.iter().map(|column| frame.working(column, left.column(column.source)[row]));
    let blur = problem.bound.blur(norm.length(working.map(f64::from)));
    match problem.radius.outer * frame.scale {
        // The distances of wide rows vary least.
        _ if problem.query.is_nearest() => [-1.0, 2.0 * blur * (problem.columns().max(4) as f64).sqrt()],
        radius if radius < 64.0 * blur => [radius - blur, radius + blur],
        _ => [-1.0; 2],
    }
}

fn add(norm: Norm, totals: &mut [f32], x: f32, ys: &[f32]) {
    let pairs = totals.iter_mut().zip(ys);
    match norm {
        Norm::Squares => pairs.for_each(|(total, y)| *total += (x - y) * (x - y)),
        Norm::Sum => pairs.for_each(|(total, y)| *total += (x - y).abs()),
        Norm::Largest => {
            pairs.for_each(|(total, y)| *total = if (x - y).abs() > *total { (x - y).abs() } else { *total })
        }
    }
}
