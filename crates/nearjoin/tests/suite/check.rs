//! Runs a join through its finishers, and compares each with the oracle bit for bit.

use std::fmt::Debug;

use nearjoin::{Index, Metric, RangeJoin, Stats};

use crate::configurations::Configuration;
use crate::oracle::{self, Hit};
use crate::table::Table;

/// The inputs of a range join, and its right answer. Invalid rows are skipped.
pub struct Problem {
    name: String,
    pub metric: Metric,
    pub left: Table,
    pub right: Option<Table>,
    eps: f64,
    /// On the left and on the right.
    invalid_rows: (usize, usize),
    pub hits: Vec<Hit>,
    /// The entries of the graph.
    edges: Vec<Hit>,
}

/// The options that shape a list of pairs.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub distances: bool,
    pub unordered: bool,
}

impl Form {
    pub const FULL: Self = Self { distances: true, unordered: false };
    pub const ALL: [Self; 4] = [
        Self::FULL,
        Self { distances: false, unordered: false },
        Self { distances: true, unordered: true },
        Self { distances: false, unordered: true },
    ];
}

impl Problem {
    /// A Euclidean join.
    pub fn new(name: impl ToString, left: Table, right: Option<Table>, eps: f64) -> Self {
        Self::under(Metric::Euclidean, name, left, right, eps)
    }

    pub fn under(metric: Metric, name: impl ToString, left: Table, right: Option<Table>, eps: f64) -> Self {
        let right_values = right.as_ref().map(|right| &right.values[..]);
        let hits = oracle::range(metric, &left.values, right_values, left.columns, eps);
        let edges = if right.is_some() { hits.clone() } else { oracle::both_directions(&hits) };
        let against = right.as_ref().map_or("itself".to_owned(), Table::to_string);
        let name = format!("{}: {left} against {against}, {metric:?} eps {eps:e}", name.to_string());
        let invalid_rows =
            (left.invalid_rows(metric), right.as_ref().map_or(0, |right| right.invalid_rows(metric)));
        Self { name, metric, left, right, eps, invalid_rows, hits, edges }
    }

    pub fn has_hits_and_misses(&self) -> bool {
        let (left, right) = self.valid_rows();
        let candidates = right.map_or(left * left.saturating_sub(1) / 2, |right| left * right);
        (1..candidates).contains(&self.hits.len())
    }

    /// The length of each left row's neighbour list.
    pub fn row_counts(&self) -> Vec<u64> {
        let mut counts = vec![0; self.left.rows()];
        self.edges.iter().for_each(|edge| counts[edge.left as usize] += 1);
        counts
    }

    /// Checks the two things that a kernel does with its matches: listing them, and only counting them.
    pub fn check_kernel(&self, configuration: &Configuration) {
        let run = self.run(configuration, Form::FULL);
        run.pairs();
        run.count();
    }

    /// Checks all five finishers.
    pub fn check(&self, configuration: &Configuration, form: Form) {
        self.run(configuration, form).every_finisher();
    }

    /// Checks all five finishers, and the lists of pairs in every form.
    pub fn check_every_form(&self, configuration: &Configuration) {
        self.check(configuration, Form::FULL);
        for &form in &Form::ALL[1..] {
            let run = self.run(configuration, form);
            run.pairs();
            run.graph();
            run.stream();
        }
    }

    pub fn run<'a>(&'a self, configuration: &'a Configuration, form: Form) -> Run<'a> {
        let options = configuration
            .options()
            .metric(self.metric)
            .unordered(form.unordered)
            .skip_invalid(self.invalid_rows != (0, 0));
        let mut join =
            RangeJoin::new(self.left.points(), self.eps).distances(form.distances).options(options);
        if let Some(right) = &self.right {
            join = join.right(right.points());
        }
        Run { problem: self, configuration, form, join }
    }

    /// The same join from an index of the right rows, which was built under `configuration`.
    pub fn run_from<'a>(&'a self, index: &'a Index, configuration: &'a Configuration) -> Run<'a> {
        Run {
            problem: self,
            configuration,
            form: Form::FULL,
            join: index.range(self.left.points(), self.eps),
        }
    }

    fn valid_rows(&self) -> (usize, Option<usize>) {
        let (left, right) = self.invalid_rows;
        (self.left.rows() - left, self.right.as_ref().map(|table| table.rows() - right))
    }
}

/// One way to solve a problem. Each public method checks the finisher of its name.
pub struct Run<'a> {
    problem: &'a Problem,
    configuration: &'a Configuration,
    form: Form,
    join: RangeJoin<'a>,
}

impl Run<'_> {
    pub fn every_finisher(&self) {
        self.pairs();
        self.graph();
        self.stream();
        self.count();
        self.count_per_row();
    }

    pub fn pairs(&self) -> Stats {
        let _context = Context(self, "pairs");
        let pairs = self.join.pairs().unwrap();
        self.assert_hits(self.zip(&pairs.left, &pairs.right, pairs.distance.as_deref()), &self.problem.hits);
        self.assert_stats(&pairs.stats);
        pairs.stats
    }

    pub fn graph(&self) -> Stats {
        let _context = Context(self, "graph");
        let graph = self.join.graph().unwrap();
        let mut offsets = vec![0];
        self.problem.row_counts().iter().for_each(|count| offsets.push(offsets[offsets.len() - 1] + count));
        assert_same(&graph.offsets, &offsets, "offsets");
        let rows: Vec<_> = self.problem.edges.iter().map(|edge| edge.left).collect();
        self.assert_hits(self.zip(&rows, &graph.indices, graph.distances.as_deref()), &self.problem.edges);
        self.assert_stats(&graph.stats);
        graph.stats
    }

    pub fn stream(&self) -> Stats {
        let _context = Context(self, "stream");
        let mut found = Vec::new();
        let stats = self.join.stream(|batch| {
            found.extend(self.zip(batch.left, batch.right, batch.distance));
            Ok(())
        });
        let stats = stats.unwrap();
        self.assert_stats(&stats);
        self.assert_hits(found, &self.problem.hits);
        stats
    }

    pub fn count(&self) -> Stats {
        let _context = Context(self, "count");
        let count = self.join.count().unwrap();
        assert_eq!(count.pairs, self.problem.hits.len() as u64);
        self.assert_stats(&count.stats);
        count.stats
    }

    pub fn count_per_row(&self) -> Stats {
        let _context = Context(self, "count_per_row");
        let counts = self.join.count_per_row().unwrap();
        assert_same(&counts.counts, &self.problem.row_counts(), "counts");
        self.assert_stats(&counts.stats);
        counts.stats
    }

    /// Distances that were not asked for read as 0.
    fn zip(&self, left: &[u32], right: &[u32], distance: Option<&[f64]>) -> Vec<Hit> {
        assert_eq!(right.len(), left.len(), "right rows");
        assert_eq!(distance.map(<[f64]>::len), self.form.distances.then_some(left.len()), "distances");
        (0..left.len()).map(|at| Hit::new(left[at], right[at], distance.map_or(0.0, |all| all[at]))).collect()
    }

    fn assert_hits(&self, mut found: Vec<Hit>, expected: &[Hit]) {
        if self.form.unordered {
            found.sort_unstable();
        }
        let mut expected = expected.to_vec();
        if !self.form.distances {
            expected.iter_mut().for_each(|hit| hit.distance_bits = 0);
        }
        assert_same(&found, &expected, "pairs");
    }

    fn assert_stats(&self, stats: &Stats) {
        assert_eq!(stats.pairs, self.problem.hits.len() as u64, "stats.pairs");
        assert_eq!((stats.skipped_left, stats.skipped_right), self.problem.invalid_rows, "skipped rows");
        let (left, right) = self.problem.valid_rows();
        if left > 0 && right != Some(0) {
            self.configuration.assert_obeyed(stats);
        }
    }
}

/// Names the run and finisher after any panic, be it an assertion's or the library's.
struct Context<'a>(&'a Run<'a>, &'static str);

impl Drop for Context<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Self(Run { problem, configuration, form, .. }, finisher) = self;
            eprintln!("in {finisher}() of {}\nwith {configuration}, {form:?}", problem.name);
        }
    }
}

/// Like `assert_eq!`, but shows only the first difference.
#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(found: &[T], expected: &[T], what: &str) {
    let at = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
    assert_eq!(
        found.get(at),
        expected.get(at),
        "{what} differ at position {at}; found {} (left), expected {} (right)",
        found.len(),
        expected.len()
    );
}
