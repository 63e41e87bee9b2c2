//! The share of pairs that each coarse filter fails to rule out, from a sample of pairs. A filter is *coarse* if it has bytes or a rotation.

use rayon::prelude::*;

use crate::space::{Axes, Filter, Format, Matrix, Problem, dot};

/// The share of a join's predicted time that this sample may take, and its seconds for each pair and column, and each pair and filter.
const BUDGET: f64 = 0.008;
const SECONDS_FOR_COLUMN: f64 = 0.15e-9;
const SECONDS_FOR_FILTER: f64 = 0.5e-9;
const RIGHT_ROWS: usize = 1024;
/// The left rows in one parallel task.
const BLOCK: usize = 32;
/// A scan for the nearest rows meets about so many candidates for each that it keeps.
const CANDIDATES: f64 = 15.0;
/// A row is a copy if its squared distance is below this share of the fourth nearest row's.
const COPY: f32 = 0.25;
/// The fewest sampled pairs that say something of a share.
const FEWEST: f64 = 32.0;

pub struct Coarse {
    /// Each filter, and the sampled pairs that it keeps.
    kept: Vec<(Filter, f64)>,
    matches: f64,
    pairs: f64,
}

/// The sampled rows of one side, row by row, with the squared length of each whole row.
struct Side {
    values: Vec<f32>,
    width: usize,
    squares: Vec<f32>,
}

impl Coarse {
    /// `effort` is the predicted time of the join, in seconds of one core. Rotated filters need `axes`.
    pub fn sample(problem: &Problem<'_>, mut filters: Vec<Filter>, axes: Option<&Axes>, effort: f64) -> Self {
        let (frame, columns, tables) =
            (problem.frame, problem.columns(), [problem.left.readable(), problem.right.readable()]);
        let others = tables[1].usable.sample(RIGHT_ROWS.min((1 << 20) / columns), 19);
        let each = others.len() as f64
            * (SECONDS_FOR_COLUMN * columns as f64 + SECONDS_FOR_FILTER * filters.len() as f64);
        let mut own = tables[0]
            .usable
            .sample(((BUDGET * effort / each) as usize).clamp(BLOCK, others.len().max(2 * BLOCK) / 2), 20);
        own.retain(|row| !problem.is_self_join() || others.binary_search(row).is_err());
        let mut coarse =
            Self { kept: Vec::new(), matches: 0.0, pairs: (own.len() * others.len()).max(1) as f64 };
        if own.is_empty() || others.is_empty() {
            coarse.kept.extend(filters.into_iter().map(|filter| (filter, 0.0)));
            return coarse;
        }
        let centred = |side: usize, rows: &[u32]| {
            Side::new(
                rows.par_chunks(BLOCK).flat_map_iter(|rows| frame.centred(tables[side], rows)).collect(),
                columns,
            )
        };
        let sides = [centred(0, &own), centred(1, &others)];
        let limits;
        (limits, coarse.matches) = radii(problem, &sides);

        filters.sort_by_key(|filter| filter.columns);
        let (rotated, stored): (Vec<_>, Vec<_>) = filters.into_iter().partition(|filter| filter.is_rotated);
        let peak = (frame.peak * frame.scale) as f32;
        if !stored.is_empty() {
            let clamped = |side: &Side| {
                let clamp = |row: &[f32]| {
                    Vec::from_iter(frame.columns.iter().map(|column| row[column.source].clamp(-peak, peak)))
                };
                Side::new(
                    side.values.par_chunks(columns).with_min_len(BLOCK).flat_map_iter(clamp).collect(),
                    columns,
                )
            };
            let error = |filter: Filter, _: &[f32]| match filter.format {
                Format::Byte(127) if frame.plain_bytes().is_some() => 0.0,
                format => peak * step(format) * (filter.columns as f32 / 12.0).sqrt(),
            };
            coarse.kept.extend(count_kept(&sides.each_ref().map(clamped), &stored, &limits, error));
        }
        if let Some(axes) = axes {
            // Mixed columns are about normal, and long rows are clamped in all of them.
            let longest = 2.0 * long(&sides[1].squares);
            let error =
                |filter: Filter, heads: &[f32]| 3.5 * long(heads) * step(filter.format) / 12f32.sqrt();
            coarse.kept.extend(count_kept(
                &sides.map(|side| side.rotated(axes, longest)),
                &rotated,
                &limits,
                error,
            ));
        }
        coarse
    }

    pub fn filters(&self) -> impl Iterator<Item = Filter> {
        self.kept.iter().map(|kept| kept.0)
    }

    fn kept_by(&self, filter: Filter) -> Option<f64> {
        self.kept.iter().find(|kept| kept.0 == filter).map(|kept| kept.1.max(self.matches))
    }

    /// In a range join: the shares that a filter keeps, and that it re-checks, if it is one of these.
    pub fn kept_and_unsure(&self, filter: Filter, columns: usize) -> Option<[f64; 2]> {
        let kept = self.kept_by(filter)?;
        Some(
            [kept, if filter.is_whole(columns) { kept.min(2.0 * (kept - self.matches)) } else { kept }]
                .map(|count| count / self.pairs),
        )
    }

    /// In a search for the nearest rows: how many times more candidates it keeps than are in reach.
    pub fn looseness(&self, filter: Filter) -> Option<f64> {
        self.kept_by(filter).map(|kept| (kept + 1.0) / (self.matches + 1.0))
    }
}

/// That of rounding, as a share of the largest value.
fn step(format: Format) -> f32 {
    if let Format::Byte(most) = format { 1.0 / f32::from(most) } else { 1e-3 }
}

/// A length that few rows exceed.
fn long(squares: &[f32]) -> f32 {
    squares.to_vec().select_nth_unstable_by(squares.len() * 15 / 16, f32::total_cmp).1.sqrt()
}

impl Side {
    fn new(values: Vec<f32>, width: usize) -> Self {
        Self { squares: values.chunks(width).map(|row| dot(row, row) as f32).collect(), values, width }
    }

    /// The heads of its rows, once none is longer than this.
    fn rotated(mut self, axes: &Axes, longest: f32) -> Self {
        for (row, square) in
            self.values.chunks_mut(self.width).zip(&mut self.squares).filter(|own| *own.1 > longest * longest)
        {
            row.iter_mut().for_each(|value| *value *= longest / square.sqrt());
            *square = longest * longest;
        }
        let values: Vec<_> =
            self.values.par_chunks(4 * BLOCK * self.width).flat_map_iter(|rows| axes.heads(rows)).collect();
        Self { width: values.len() / self.squares.len(), values, ..self }
    }

    /// For each filter: every row's squared length in its head, and the length of its tail.
    fn lengths(&self, filters: &[Filter]) -> Vec<[Vec<f32>; 2]> {
        let (mut heads, mut done) = (vec![0.0; self.squares.len()], 0);
        let after = |filter: &Filter| {
            let more = done..head_width(filter);
            for (head, row) in heads.iter_mut().zip(self.values.chunks(self.width)) {
                *head += dot(&row[more.clone()], &row[more.clone()]) as f32;
            }
            done = more.end;
            let tail = |(square, head): (&f32, &f32)| {
                if filter.is_rotated { (square - head).max(0.0).sqrt() } else { 0.0 }
            };
            [heads.clone(), self.squares.iter().zip(&heads).map(tail).collect()]
        };
        filters.iter().map(after).collect()
    }
}

fn head_width(filter: &Filter) -> usize {
    filter.columns - usize::from(filter.is_rotated)
}

/// The radius of each left row, and the pairs within them.
///
/// In a search for the nearest rows, each is a multiple of the row's distance to its fourth nearest in the sample. That is chosen so
/// that as many pairs are within them as a scan has to consider, or else enough to count.
fn radii(problem: &Problem<'_>, [left, right]: &[Side; 2]) -> (Vec<f32>, f64) {
    let (eps, count) = ((problem.radius.outer * problem.frame.scale) as f32, right.squares.len());
    let of_block = |(values, squares): (&[f32], &[f32])| {
        let mut totals =
            Matrix::new(values, left.width).times(Matrix::new(&right.values, right.width).transposed());
        for (totals, own) in totals.chunks_mut(count).zip(squares) {
            totals
                .iter_mut()
                .zip(&right.squares)
                .for_each(|(total, other)| *total = (own + other - 2.0 * *total).max(0.0));
        }
        totals
    };
    let blocks: Vec<_> = left
        .values
        .par_chunks(BLOCK * left.width)
        .zip(left.squares.par_chunks(BLOCK))
        .map(of_block)
        .collect();
    let rows: Vec<&[f32]> = blocks.iter().flat_map(|block| block.chunks(count)).collect();
    let mut radii = vec![eps; rows.len()];
    if problem.query.is_nearest() {
        let each =
            (CANDIDATES * (problem.sought() * count) as f64 / problem.met()).max(FEWEST / rows.len() as f64);
        let least = |totals: &&[f32]| {
            let (mut totals, kept) = (totals.to_vec(), (8 + 2 * each as usize).min(count));
            totals.select_nth_unstable_by(kept - 1, f32::total_cmp);
            totals.truncate(kept);
            totals.sort_by(f32::total_cmp);
            (totals[kept.min(4) - 1].max(f32::MIN_POSITIVE), totals)
        };
        let least: Vec<_> = rows.par_iter().with_min_len(BLOCK).map(least).collect();
        let mut ratios = Vec::from_iter(
            least.iter().flat_map(|(fourth, totals)| totals.iter().map(move |total| total / fourth)),
        );
        // Some rows have copies, which say nothing of how far the others have to search.
        ratios.retain(|&ratio| ratio >= COPY);
        ratios.push(1.0);
        let place = ((each * rows.len() as f64) as usize).min(ratios.len() - 1);
        let ratio = *ratios.select_nth_unstable_by(place, f32::total_cmp).1;
        radii
            .iter_mut()
            .zip(least)
            .for_each(|(radius, (fourth, _))| *radius = eps.min((ratio * fourth).sqrt()));
    }
    let within =
        |(totals, radius): (&&[f32], &f32)| totals.iter().filter(|&&total| total <= radius * radius).count();
    let matches = rows.iter().zip(&radii).map(within).sum::<usize>() as f64;
    (radii, matches)
}

/// The pairs that each filter keeps, narrowest first. `error` is how far it moves a row, given the squares of the right rows' heads.
fn count_kept(
    [left, right]: &[Side; 2],
    filters: &[Filter],
    radii: &[f32],
    error: impl Fn(Filter, &[f32]) -> f32,
) -> Vec<(Filter, f64)> {
    let (own, others) = rayon::join(|| left.lengths(filters), || right.lengths(filters));
    let errors =
        Vec::from_iter(filters.iter().zip(&others).map(|(&filter, [heads, _])| error(filter, heads)));
    let (rights, count) = (Matrix::new(&right.values, right.width), right.squares.len());
    let of_block = |(block, values): (usize, &[f32])| {
        let (mut dots, mut done) = (vec![0.0; values.len() / left.width * count], 0);
        let kept = |(place, filter): (usize, &Filter)| {
            let more = done..head_width(filter);
            Matrix::new(values, left.width).columns(more.clone()).add_times(
                rights.columns(more.clone()).transposed(),
                -2.0,
                &mut dots,
            );
            done = more.end;
            let ([heads, tails], [right_heads, right_tails]) = (&own[place], &others[place]);
            let of_row = |(dots, row): (&[f32], usize)| {
                let (limit, tail) = ((radii[row] + 2.0 * errors[place]).powi(2) - heads[row], tails[row]);
                let pairs = dots.iter().zip(right_heads).zip(right_tails);
                pairs
                    .map(|((dot, head), other)| {
                        u32::from(dot + head + (tail - other) * (tail - other) <= limit)
                    })
                    .sum::<u32>()
            };
            dots.chunks(count).zip(block * BLOCK..).map(of_row).sum::<u32>()
        };
        Vec::from_iter(filters.iter().enumerate().map(kept))
    };
    let blocks: Vec<_> = left.values.par_chunks(BLOCK * left.width).enumerate().map(of_block).collect();
    filters
        .iter()
        .enumerate()
        .map(|(place, &filter)| (filter, blocks.iter().map(|kept| f64::from(kept[place])).sum()))
        .collect()
}
