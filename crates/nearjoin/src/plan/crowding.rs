//! How many right rows lie near a left row in the leading columns, from a sample of pairs.

use rayon::prelude::*;

use crate::index::{Grid, MOST_CELL_AXES};
use crate::space::{Norm, Problem, Sample};

/// Shares of the right rows, as seen from one left row, in a grid with some number of cell axes.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    /// In the row's own cell.
    pub own: f64,
    /// In that cell or one beside it.
    pub adjacent: f64,
    /// Adjacent, and within eps in the next column.
    pub sorted: f64,
}

pub struct Crowding {
    /// For each sampled left row, its [`Shares`] with 0, 1, 2... cell axes.
    pub rows: Vec<Vec<Shares>>,
    /// The share of pairs that match, if cells can cover every column, and otherwise 0. Unlike a count of sampled matches,
    /// it holds where those are very rare.
    pub matches: f64,
}

impl Crowding {
    pub fn sample(problem: &Problem<'_>) -> Self {
        let right = problem.sample;
        let left = Sample::of(problem.left, (right.rows.len() / 16).clamp(8, 128), 4);
        let reach = problem.radius.outer;
        // The cells of the finest grid, each axis on its own so that none is widened to fit a key.
        let columns = &problem.frame.columns[..problem.columns().min(MOST_CELL_AXES + 1)];
        let axes: Vec<_> =
            columns.iter().map(|column| Grid::new(&[*column], reach, 1, false, 0).axes()[0]).collect();
        let steps = |axis: usize| {
            right.column(columns[axis].source).iter().map(|&value| axes[axis].step(value)).collect()
        };
        let steps: Vec<Vec<u32>> = (0..axes.len()).map(steps).collect();

        let shares_of = |row: usize| {
            let itself = right.rows.binary_search(&left.rows[row]).ok().filter(|_| problem.is_self_join());
            let [mut own, mut adjacent] = [(); 2].map(|()| Chain::new(right.rows.len(), itself));
            let mut shares = Vec::new();
            for ((axis, column), steps) in axes.iter().zip(columns).zip(&steps) {
                let value = left.column(column.source)[row];
                let step = axis.step(value);
                let within = |other: f64| (other - value).abs() <= reach;
                shares.push(Shares {
                    own: own.share,
                    adjacent: adjacent.share,
                    sorted: adjacent.clone().and(right.column(column.source), within),
                });
                own.and(steps, |other| other == step);
                adjacent.and(steps, |other| other.wrapping_sub(step).wrapping_add(1) <= 2);
                // A cell in which no row was sampled is taken to be like those beside it, as far as the sample allows.
                if own.count == 0 {
                    let alike = adjacent.share / 3f64.powi(shares.len() as i32);
                    own.share = own.share.max(alike.min(1.0 / right.rows.len() as f64));
                }
            }
            shares.push(Shares { own: own.share, adjacent: adjacent.share, sorted: adjacent.share });
            shares
        };
        let rows: Vec<_> = (0..left.rows.len()).into_par_iter().with_min_len(8).map(shares_of).collect();
        let matches: f64 = rows.iter().map(|shares| Self::matches_of(problem, shares)).sum();
        Self { matches: matches / rows.len().max(1) as f64, rows }
    }

    /// [`matches`](Self::matches) for one of its rows.
    pub fn matches_of(problem: &Problem<'_>, shares: &[Shares]) -> f64 {
        shares
            .get(problem.columns())
            .map_or(0.0, |shares| shares.adjacent * ball(problem.geometry.norm, problem.columns()))
    }
}

/// The share of a cell and those beside it that is within eps of a row.
fn ball(norm: Norm, columns: usize) -> f64 {
    let columns = columns as f64;
    let of_cube =
        |power: f64| libm::tgamma(1.0 + 1.0 / power).powf(columns) / libm::tgamma(1.0 + columns / power);
    (2.0f64 / 3.0).powf(columns)
        * match norm {
            Norm::Squares => of_cube(2.0),
            Norm::Sum => of_cube(1.0),
            Norm::Largest => 1.0,
        }
}

/// The sampled rows that pass a chain of tests, and the share of all rows that would.
#[derive(Clone)]
struct Chain {
    /// 1 or 0 for each.
    passing: Vec<u8>,
    count: u32,
    share: f64,
}

impl Chain {
    /// The left row `itself` would pass every test, and is left out.
    fn new(rows: usize, itself: Option<usize>) -> Self {
        let mut passing = vec![1; rows];
        itself.into_iter().for_each(|place| passing[place] = 0);
        Self { passing, count: (rows - itself.iter().len()) as u32, share: 1.0 }
    }

    /// Adds a test of each row's value. Once few sampled rows are left, it is taken to be independent of the earlier ones.
    fn and<T: Copy>(&mut self, values: &[T], test: impl Fn(T) -> bool) -> f64 {
        const PRIOR_ROWS: f64 = 4.0;
        let (mut alone, mut together) = (0u32, 0u32);
        // Counts of so few fit a byte, and so the loop runs on whole vectors of bytes.
        for (passing, values) in self.passing.chunks_mut(128).zip(values.chunks(128)) {
            let mut counts = [0u8; 2];
            for (passing, &value) in passing.iter_mut().zip(values) {
                *passing &= u8::from(test(value));
                counts = [counts[0].wrapping_add(test(value).into()), counts[1].wrapping_add(*passing)];
            }
            (alone, together) = (alone + u32::from(counts[0]), together + u32::from(counts[1]));
        }
        let alone = (f64::from(alone) + 0.1) / (self.passing.len() as f64 + 0.1);
        self.share *= (f64::from(together) + PRIOR_ROWS * alone) / (f64::from(self.count) + PRIOR_ROWS);
        self.count = together;
        self.share
    }
}
