//! Runs a kNN join, whole and streamed, and compares it with the oracle bit for bit.

use nearjoin::{Device, Index, KnnJoin, Metric, Stats};

use crate::check::assert_same;
use crate::configurations::Configuration;
use crate::oracle::{self, Hit};
use crate::table::Table;

/// The inputs of a kNN join, and enough of their ranking to answer any `k` up to `depth`. Invalid rows are skipped.
pub struct Problem {
    name: String,
    pub metric: Metric,
    pub left: Table,
    pub right: Option<Table>,
    depth: usize,
    /// For each left row, its nearest other rows in order.
    pub ranking: Vec<Vec<Hit>>,
}

/// The arguments that shape the lists.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub k: usize,
    pub max_distance: Option<f64>,
    pub include_self: bool,
}

pub fn nearest(k: usize) -> Request {
    Request { k, max_distance: None, include_self: false }
}

impl Request {
    pub fn within(self, max_distance: f64) -> Self {
        Self { max_distance: Some(max_distance), ..self }
    }

    pub fn with_self(self) -> Self {
        Self { include_self: true, ..self }
    }
}

impl Problem {
    /// A Euclidean join.
    pub fn new(name: impl ToString, left: Table, right: Option<Table>, depth: usize) -> Self {
        Self::under(Metric::Euclidean, name, left, right, depth)
    }

    pub fn under(
        metric: Metric,
        name: impl ToString,
        left: Table,
        right: Option<Table>,
        depth: usize,
    ) -> Self {
        let right_values = right.as_ref().map(|right| &right.values[..]);
        let ranking = oracle::nearest(metric, &left.values, right_values, left.columns, depth);
        Self { name: name.to_string(), metric, left, right, depth, ranking }
    }

    /// A Euclidean self-join whose ranking is known.
    pub fn ranked(name: impl ToString, left: Table, ranking: Vec<Vec<Hit>>) -> Self {
        let depth = ranking[0].len();
        Self { name: name.to_string(), metric: Metric::Euclidean, left, right: None, depth, ranking }
    }

    /// The row number that stands for a missing neighbour.
    pub fn absent(&self) -> u32 {
        self.right.as_ref().unwrap_or(&self.left).rows() as u32
    }

    /// How many left rows have a `k`-th neighbour and a next one whose distance is at most `ratio` times as large.
    pub fn close_calls(&self, k: usize, ratio: f64) -> usize {
        assert!(k < self.depth);
        let close = |list: &&Vec<Hit>| list.len() > k && list[k].distance() <= list[k - 1].distance() * ratio;
        self.ranking.iter().filter(close).count()
    }

    pub fn answer(&self, request: Request) -> Answer<'_> {
        assert!(request.k <= self.depth, "{}: the ranking is too short for {request:?}", self.name);
        let near = |hit: &Hit| hit.distance() <= request.max_distance.unwrap_or(f64::INFINITY);
        let list = |(row, others): (u32, &Vec<Hit>)| {
            let itself = request.include_self && oracle::is_valid(self.metric, self.left.row(row as usize));
            let first = itself.then(|| Hit::new(row, row, 0.0));
            first.into_iter().chain(others.iter().copied().take_while(near)).take(request.k).collect()
        };
        let right = self.right.as_ref().map_or(0, |right| right.invalid_rows(self.metric));
        let invalid_rows = (self.left.invalid_rows(self.metric), right);
        Answer { problem: self, request, invalid_rows, lists: (0..).zip(&self.ranking).map(list).collect() }
    }
}

/// The right answer to one request.
pub struct Answer<'a> {
    problem: &'a Problem,
    request: Request,
    /// On the left and on the right.
    invalid_rows: (usize, usize),
    /// For each left row, the neighbours that are present.
    pub lists: Vec<Vec<Hit>>,
}

impl Answer<'_> {
    pub fn pairs(&self) -> usize {
        self.lists.iter().map(Vec::len).sum()
    }

    pub fn routes(&self, device: Device) -> Vec<Configuration> {
        Configuration::each_knn_route(device, self.problem.metric, self.problem.right.is_none())
    }

    /// Checks the whole result by every route.
    pub fn check_routes(&self, device: Device) {
        for route in self.routes(device) {
            self.run(&route).neighbors();
        }
    }

    /// Checks the whole result and the stream.
    pub fn check(&self, configuration: &Configuration) {
        self.run(configuration).every_finisher();
    }

    pub fn run<'a>(&'a self, configuration: &'a Configuration) -> Run<'a> {
        let Problem { metric, left, right, .. } = self.problem;
        let options = configuration.options().metric(*metric).skip_invalid(self.invalid_rows != (0, 0));
        let mut join = KnnJoin::new(left.points(), self.request.k).options(options);
        if let Some(right) = right {
            join = join.right(right.points());
        }
        self.shape(join, configuration)
    }

    /// The same join from an index of the right rows, which was built under `configuration`.
    pub fn run_from<'a>(&'a self, index: &'a Index, configuration: &'a Configuration) -> Run<'a> {
        self.shape(index.knn(self.problem.left.points(), self.request.k), configuration)
    }

    fn shape<'a>(&'a self, join: KnnJoin<'a>, configuration: &'a Configuration) -> Run<'a> {
        let join = self.request.max_distance.into_iter().fold(join, KnnJoin::max_distance);
        Run { answer: self, configuration, join: join.include_self(self.request.include_self) }
    }
}

/// One way to reach an answer. `neighbors` and `stream` check the finishers of those names.
pub struct Run<'a> {
    answer: &'a Answer<'a>,
    configuration: &'a Configuration,
    join: KnnJoin<'a>,
}

impl Run<'_> {
    pub fn every_finisher(&self) {
        self.neighbors();
        self.stream();
    }

    pub fn neighbors(&self) -> Stats {
        let _context = Context(self, "neighbors");
        let Answer { problem, request: Request { k, .. }, lists, .. } = self.answer;
        let found = self.join.neighbors().unwrap();
        let size = lists.len() * k;
        assert_eq!((found.k, found.indices.len(), found.distances.len()), (*k, size, size), "the shape");
        for ((row, list), (indices, distances)) in
            (0..).zip(lists).zip(found.indices.chunks(*k).zip(found.distances.chunks(*k)))
        {
            let missing = Hit::new(row, problem.absent(), f64::INFINITY);
            for (rank, (&right, &distance)) in indices.iter().zip(distances).enumerate() {
                assert_eq!(
                    &Hit::new(row, right, distance),
                    list.get(rank).unwrap_or(&missing),
                    "rank {rank}"
                );
            }
        }
        self.assert_stats(&found.stats);
        found.stats
    }

    /// Gives the number of batches.
    pub fn stream(&self) -> usize {
        self.stream_with_stats().0
    }

    pub fn stream_with_stats(&self) -> (usize, Stats) {
        let _context = Context(self, "stream");
        let (mut found, mut batches) = (Vec::new(), 0);
        let stats = self.join.stream(|batch| {
            let distances = batch.distance.expect("a neighbour has a distance");
            assert_eq!([batch.right.len(), distances.len()], [batch.left.len(); 2]);
            found.extend(
                (0..distances.len()).map(|at| Hit::new(batch.left[at], batch.right[at], distances[at])),
            );
            batches += 1;
            Ok(())
        });
        let stats = stats.unwrap();
        assert_same(&found, &self.answer.lists.concat(), "neighbours");
        self.assert_stats(&stats);
        (batches, stats)
    }

    fn assert_stats(&self, stats: &Stats) {
        let Answer { problem, invalid_rows, .. } = self.answer;
        assert_eq!(stats.pairs, self.answer.pairs() as u64, "stats.pairs");
        assert_eq!((stats.skipped_left, stats.skipped_right), *invalid_rows, "skipped rows");
        if problem.ranking.iter().any(|list| !list.is_empty()) {
            // A random configuration may ask for the matrix kernel in the GPU's tree, which has none.
            let mut stats = stats.clone();
            stats.warnings.retain(|warning| self.configuration.is_scan() || !warning.contains("tree search"));
            self.configuration.assert_obeyed(&stats);
        }
    }
}

/// Names the run and finisher after any panic, be it an assertion's or the library's.
struct Context<'a>(&'a Run<'a>, &'static str);

impl Drop for Context<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Self(Run { answer, configuration, .. }, finisher) = self;
            let Problem { name, metric, left, right, .. } = answer.problem;
            let against = right.as_ref().map_or("itself".to_owned(), Table::to_string);
            eprintln!(
                "in {finisher}() of {name}: {left} against {against}, {metric:?}, {:?}",
                answer.request
            );
            eprintln!("with {configuration}");
        }
    }
}
