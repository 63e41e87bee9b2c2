//! Dense cells: crowds of rows that are all within eps of each other, and so are core rows of one cluster without a search.
//!
//! Rows are hashed by their cell in a grid over all columns, whose diagonal is eps. A crowd counts only if the box round its rows
//! proves it, so rounding and hash collisions cost nothing but time. Two crowds are in one cluster if any pair between them
//! matches. A join of their first rows finds those that are near enough to ask.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;
use rayon::prelude::*;

use crate::backend::{Backends, Output};
use crate::data::{Forest, How, Query, Rows};
use crate::execute::{Listed, Sides};
use crate::runtime::{Context, Progress, Recorder, Result};
use crate::space::Problem;

/// A smaller crowd is quicker to search.
const FEWEST: usize = 32;
/// So many pairs are compared one by one.
const COMPARED: usize = 256;

/// The lowest and the highest value in each column.
type Bounds = Vec<[f64; 2]>;

pub struct Crowds<'a> {
    problem: &'a Problem<'a>,
    /// Each one's rows, ascending. They are in the order of their first rows.
    crowds: Vec<Vec<u32>>,
}

impl<'a> Crowds<'a> {
    /// Finds those of at least `min_samples` rows, if a sample shows that many rows are in one, and if there is room.
    pub fn find(problem: &'a Problem<'a>, min_samples: usize, context: Context<'_>) -> Self {
        let (rows, fewest, mut found) =
            (&problem.left.usable, min_samples.max(FEWEST), Self { problem, crowds: Vec::new() });
        let fits = 24 * rows.len() as u64 <= context.budget.reservable();
        if rows.len() < fewest || !fits || problem.left.on_card().is_some() {
            return found;
        }
        let sample =
            Rows::List(rows.sample(
                (rows.len() / 8).clamp(FEWEST, (1 << 20) / problem.columns().max(32)).max(FEWEST),
                10,
            ));
        let pairs: usize =
            found.hashed(&sample).chunk_by(|a, b| a.0 == b.0).map(|cell| cell.len() * (cell.len() - 1)).sum();
        if (pairs * rows.len()) as f64 <= (FEWEST / 2) as f64 * (sample.len() as f64).powi(2) {
            return found;
        }
        let (hashed, norm) = (found.hashed(rows), problem.geometry.norm);
        let cells = hashed
            .par_chunk_by(|a, b| a.0 == b.0)
            .filter(|cell| cell.len() >= fewest && !context.progress.cancelled());
        let is_tight = |rows: &Vec<u32>| {
            let bounds = found.bounds(rows);
            let diagonal = norm.length(bounds.iter().map(|[low, high]| high - low));
            (diagonal <= problem.radius.inner || bounds.iter().all(|[low, high]| low == high))
                && rows.iter().all(|&row| problem.left.group(row) == problem.left.group(rows[0]))
        };
        found.crowds =
            cells.map(|cell| cell.iter().map(|entry| entry.1).collect()).filter(is_tight).collect();
        found.crowds.par_sort_unstable_by_key(|rows| rows[0]);
        found
    }

    pub fn is_empty(&self) -> bool {
        self.crowds.is_empty()
    }

    /// The rows with the hashes of their cells, sorted.
    fn hashed(&self, rows: &Rows) -> Vec<(u64, u32)> {
        let (Problem { left: table, radius, .. }, norm) = (self.problem, self.problem.geometry.norm);
        let diagonal = norm.length((0..table.columns).map(|_| 1.0));
        let steps = 1.0001 * diagonal / radius.inner.max(0.0);
        let hash = |row: u32| {
            let mut hasher = FixedState::default().build_hasher();
            hasher.write_u32(table.group(row));
            for value in (0..table.columns).map(|column| table.value(row, column)) {
                hasher.write_u64(
                    (if steps.is_finite() { (value * steps).floor() } else { value } + 0.0).to_bits(),
                );
            }
            (hasher.finish(), row)
        };
        let mut hashed: Vec<_> =
            (0..rows.len()).into_par_iter().with_min_len(256).map(|place| hash(rows.get(place))).collect();
        hashed.par_sort_unstable();
        hashed
    }

    fn bounds(&self, rows: &[u32]) -> Bounds {
        self.problem.left.bounds(rows.iter().copied(), self.problem.columns())
    }

    fn in_reach(&self, a: impl Iterator<Item = [f64; 2]>, b: &Bounds) -> bool {
        self.problem.geometry.gap(a.zip(b.iter().copied()).enumerate()) <= self.problem.radius.outer
    }

    /// Plants all their rows, and unites those of crowds that touch.
    pub fn plant(&self, forest: &Forest, backends: &Backends, context: Context<'_>) -> Result<()> {
        let (Self { problem, crowds }, recorder) = (self, &Recorder::new());
        context.recorder.count("crowds", crowds.len() as u64);
        let plant = |rows: &Vec<u32>| {
            rows.iter().for_each(|&row| forest.plant(row, rows[0]));
            self.bounds(rows)
        };
        let bounds: Vec<_> = context.pool.run(|| crowds.par_iter().map(plant).collect());
        let firsts = Rows::List(crowds.iter().map(|rows| rows[0]).collect());
        // Three steps of the radius lead from one first row to the other. Where boxes prove nothing, a crowd's rows are equal.
        let reach = problem.geometry.distance(3.0 * problem.radius.outer) * 1.001;
        let reach = reach
            + 1e-15 * problem.geometry.periods.iter().filter(|side| side.is_finite()).sum::<f64>()
            + 1e-140;
        let sides = Sides::new(context.pool.run(|| problem.left.part(&firsts)), None, problem.geometry);
        let joined = sides.run(
            Query::within(reach.max(problem.query.eps), true, How::Inner),
            backends,
            Context { recorder, ..context },
            &mut |join| {
                join.scheduler.reduce(join.task(join.rows, Output::Lists)?, |lists: Listed<'_>| {
                    let link = |own: u32| {
                        for (a, b) in lists.of(own).iter().map(|&other| (own as usize, other as usize)) {
                            let apart = forest.root(crowds[a][0]) != forest.root(crowds[b][0])
                                && self.in_reach(bounds[a].iter().copied(), &bounds[b]);
                            if apart && self.touch(&crowds[a], &crowds[b], &bounds[b], context.progress) {
                                forest.unite(crowds[a][0], crowds[b][0]);
                            }
                        }
                    };
                    context.pool.run(|| lists.span.clone().into_par_iter().for_each(link));
                    context.progress.check()
                })
            },
        );
        joined.map(drop)
    }

    /// Whether any pair between two sets of rows matches. `bounds` are the second's.
    fn touch(&self, a: &[u32], b: &[u32], bounds: &Bounds, progress: Progress<'_>) -> bool {
        let (Problem { left: table, query, .. }, reference) = (self.problem, self.problem.reference());
        let matches = |a: &[u32], b: &[u32]| {
            a.iter().any(|&x| b.iter().any(|&y| reference.distance(x, y) <= query.eps))
        };
        // Crowds that touch mostly do so all over.
        if matches(&a[..a.len().min(4)], &b[..b.len().min(4)]) {
            return true;
        }
        let near = |&row: &u32| {
            self.in_reach((0..table.columns).map(|column| [table.value(row, column); 2]), bounds)
        };
        let mut a: Vec<_> = a.iter().copied().filter(near).collect();
        if a.len() * b.len() <= COMPARED || progress.cancelled() {
            return !progress.cancelled() && matches(&a, b);
        }
        let spreads = self.bounds(&a).into_iter().map(|[low, high]| high - low).enumerate();
        let (column, spread) = spreads.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        // Equal rows stand for each other.
        a.truncate(if spread == 0.0 { 1 } else { a.len() });
        let half = a.len().div_ceil(2);
        a.select_nth_unstable_by(half - 1, |&x, &y| {
            table.value(x, column).total_cmp(&table.value(y, column))
        });
        a.chunks(half).any(|half| self.touch(b, half, &self.bounds(half), progress))
    }
}
