//! An index that is built once and queried many times, for ranges and for nearest neighbours.

use std::thread;

use fastrand::Rng;
use nearjoin::{Device, Error, Flaw, Index, Metric, Monitor, Points, Side};

use crate::check::Problem as Range;
use crate::configurations::Configuration;
use crate::errors::{self, assert_bad_argument, on, origin};
use crate::generate::{self, cube, shuffle_rows};
use crate::knn::check::{Problem as Knn, nearest};
use crate::properties::{CPU_WIDTHS, seeds_from_environment};
use crate::table::Element::{F32, F64};
use crate::table::Table;
use crate::tree::clustered;
use crate::{knn, oracle, skip};

on_each_device!(
    answers_very_different_queries_in_turn,
    queries_far_outside,
    equal_rows_serve_any_k,
    random_inputs,
    empty_sides,
    owns_its_rows,
    serves_several_threads,
    a_query_has_its_own_options,
    a_cancelled_query_leaves_it_usable,
    grid_only_warns,
    bad_input,
);

/// Each kind of index over the same rows.
struct Indexes {
    metric: Metric,
    rows: Table,
    built: Vec<(Index, Configuration)>,
}

impl Indexes {
    fn new(device: Device, rows: Table) -> Self {
        let mut configurations = Configuration::each_reusable(device, Metric::Euclidean);
        configurations.push(Configuration::new(device));
        Self::under(Metric::Euclidean, configurations, rows)
    }

    fn under(metric: Metric, configurations: Vec<Configuration>, rows: Table) -> Self {
        let build = |configuration: Configuration| {
            let options = configuration.options().metric(metric).skip_invalid(true);
            let index = Index::new(rows.points(), options).unwrap();
            assert_eq!((index.rows(), index.columns()), (rows.rows(), rows.columns));
            (index, configuration)
        };
        let built = configurations.into_iter().map(build).collect();
        Self { metric, rows, built }
    }

    /// Gives the number of pairs.
    fn check_range(&self, name: &str, queries: &Table, eps: f64) -> usize {
        let problem = Range::under(self.metric, name, queries.clone(), Some(self.rows.clone()), eps);
        for (index, configuration) in &self.built {
            let run = problem.run_from(index, configuration);
            run.pairs();
            run.count();
        }
        problem.hits.len()
    }

    fn check_knn(&self, name: &str, queries: &Table, k: usize) {
        let problem = Knn::under(self.metric, name, queries.clone(), Some(self.rows.clone()), k);
        let answer = problem.answer(nearest(k));
        for (index, configuration) in &self.built {
            answer.run_from(index, configuration).neighbors();
        }
    }
}

/// Nothing that one query leaves behind may suit only its own eps or k.
fn answers_very_different_queries_in_turn(device: Device) {
    for columns in [3, 19] {
        let (indexes, queries) = (Indexes::new(device, clustered(2100, columns)), clustered(40, columns));
        let shifted = queries.map(|value| value + 1e-10);
        let mut sizes = Vec::new();
        for (eps, k) in [(0.05, 10), (1e-9, 1), (f64::INFINITY, 2101), (0.0, 70), (0.9, 3), (1e-150, 10)] {
            sizes.push(indexes.check_range("in turn", &shifted, eps));
            indexes.check_knn("in turn", &queries, k);
        }
        assert!(sizes[0] > 40 && sizes[1..4] == [40, 40 * 2100, 0], "{sizes:?}");

        let range = Range::new("every finisher", shifted.clone(), Some(indexes.rows.clone()), 0.05);
        let knn = Knn::new("every finisher", shifted, Some(indexes.rows.clone()), 10);
        for (index, configuration) in &indexes.built {
            range.run_from(index, configuration).every_finisher();
            knn.answer(nearest(10).within(0.05)).run_from(index, configuration).every_finisher();
        }
    }
}

/// The index chose its scale without seeing these. Each eps is the distance of one far pair.
fn queries_far_outside(device: Device) {
    for (columns, element, size) in [(2, F32, 1.0), (19, F32, 1.0), (19, F64, 1e-100)] {
        let indexes = Indexes::new(device, cube(1, 600, columns, element).map(|value| value * size));
        for factor in [1e3, 1e6, 1e12, 1e40, 1e140] {
            let name = format!("{factor:e} times");
            let far = cube(2, 20, columns, F64).map(|value| (value - 0.5) * factor);
            let eps = oracle::distance(Metric::Euclidean, far.row(0), indexes.rows.row(0));
            let queries =
                Table::new([&far.values, &indexes.rows.values[..20 * columns]].concat(), columns, F64);
            assert!(indexes.check_range(&name, &queries, eps) > 20 * 600);
            assert!(indexes.check_range(&name, &queries, size / 4.0) >= 20);
            indexes.check_knn(&name, &queries, 5);
        }
    }
}

/// The index cannot know how many of its equal rows a later query needs.
fn equal_rows_serve_any_k(device: Device) {
    let values = [[0.5, 0.5].repeat(2500), [0.25, 0.5].repeat(300), cube(3, 200, 2, F32).values].concat();
    let indexes = Indexes::new(device, Table::new(shuffle_rows(&mut Rng::with_seed(4), &values, 2), 2, F32));
    let queries = Table::new(indexes.rows.values[..60].to_vec(), 2, F32);
    for k in [1, 70, 2600, 2] {
        indexes.check_knn("masses", &queries, k);
    }
    assert!(indexes.check_range("masses", &queries, 0.0) > 2500);
}

/// A failure names its seed, which `NEARJOIN_SEEDS` can choose.
fn random_inputs(device: Device) {
    let all = [Metric::Euclidean, Metric::Cosine, Metric::Euclidean, Metric::Manhattan, Metric::Chebyshev];
    let (metrics, widths, seeds) =
        if device == Device::Gpu { (&all[..3], &[19][..], 0..18) } else { (&all[..], CPU_WIDTHS, 0..80) };
    for seed in seeds_from_environment().unwrap_or(seeds) {
        let (rng, metric) = (&mut Rng::with_seed(seed), metrics[seed as usize % metrics.len()]);
        let (name, queries, rows) = generate::inputs(rng, widths);
        let rows = rows.unwrap_or_else(|| queries.clone());
        // These have nothing to do with the rows: another type, scale and place.
        let (other, strangers, _) = generate::inputs(rng, &[rows.columns]);
        let configuration = std::iter::repeat_with(|| {
            Configuration::random(rng, device, metric, rows.shape_beside(None), 100_000)
        })
        .find(|drawn| !drawn.has("index", "grid"));
        let indexes = Indexes::under(metric, Vec::from_iter(configuration), rows);
        for (queries, name) in [(queries, name.clone()), (strangers, format!("{other} against {name}"))] {
            let name = format!("seed {seed}, {name}");
            let few = Table::new(
                queries.values[..queries.rows().min(130) * queries.columns].to_vec(),
                queries.columns,
                queries.element,
            );
            indexes.check_range(&name, &few, generate::radius(rng, metric, &few, &indexes.rows));
            indexes.check_knn(&name, &few, rng.choice([1, 4, 16, 33, 65]).unwrap());
        }
    }
}

fn empty_sides(device: Device) {
    let table = |rows: &[[f64; 2]]| Table::from_rows(rows, F64);
    let sides = [table(&[]), table(&[[1.0, 2.0]]), table(&[[f64::NAN, 2.0]; 3]), table(&[[7.0, 2.0]; 2])];
    for rows in &sides {
        let indexes = Indexes::new(device, rows.clone());
        for queries in &sides {
            indexes.check_range("empty", queries, 1.0);
            indexes.check_knn("empty", queries, 2);
        }
    }
}

/// It outlives its input, and the thread that built it.
fn owns_its_rows(device: Device) {
    let build = move || {
        let mut values = vec![0.0, 0.0, 3.0, 4.0];
        let index = Index::new(Points::new(&values, 2).unwrap(), on(device)).unwrap();
        values.fill(9.0);
        index
    };
    let index = thread::spawn(build).join().unwrap();
    Configuration::new(device).assert_obeyed(index.stats());
    assert_eq!(index.knn(origin(), 2).neighbors().unwrap().distances, [0.0, 5.0]);
}

fn serves_several_threads(device: Device) {
    let indexes = &Indexes::new(device, cube(5, 1500, 3, F32));
    thread::scope(|scope| {
        for (seed, (eps, k)) in (6..).zip([(0.01, 70), (0.1, 1), (0.3, 16), (2.0, 5)]) {
            scope.spawn(move || {
                let queries = cube(seed, 50, 3, F32).map(|value| value * seed as f64 / 6.0);
                for _ in 0..2 {
                    indexes.check_range("threads", &queries, eps);
                    indexes.check_knn("threads", &queries, k);
                }
            });
        }
    });
}

/// They replace those of the index, but cannot change its metric or move it.
fn a_query_has_its_own_options(device: Device) {
    let rows = Table::from_rows(&[[3.0, 4.0], [f64::NAN, 0.0], [6.0, 8.0]], F64);
    let queries = Table::from_rows(&[[f64::NAN, 0.0], [0.0, 0.0]], F64);
    let index = Index::new(rows.points(), on(device).skip_invalid(true)).unwrap();
    assert_eq!(index.knn(queries.points(), 1).neighbors().unwrap().indices, [3, 0]);
    for error in knn::errors::errors(&index.knn(queries.points(), 1).options(on(device))) {
        assert!(matches!(error, Error::InvalidValue { side: Side::Left, row: 0, .. }), "{error:?}");
    }

    let elsewhere = if device == Device::Gpu { Device::Cpu } else { Device::Auto };
    let moved = Configuration::forced(elsewhere, "grid", "matrix").options();
    let found = index.knn(origin(), 2).options(moved.clone()).neighbors().unwrap();
    assert_eq!((&found.indices[..], &found.stats.device), (&[0, 2][..], &index.stats().device));
    let found = index.range(origin(), 5.0).options(moved).pairs().unwrap();
    assert_eq!((&found.right[..], &found.stats.device), (&[0][..], &index.stats().device));

    let other = || on(device).metric(Metric::Manhattan);
    let of_range = errors::errors(&index.range(origin(), 1.0).options(other()));
    let of_knn = knn::errors::errors(&index.knn(origin(), 1).options(other()));
    of_range.iter().chain(&of_knn).for_each(|error| assert_bad_argument(error, &["metric"]));
}

fn a_cancelled_query_leaves_it_usable(device: Device) {
    let indexes = Indexes::new(device, cube(10, 600, 3, F32));
    let queries = indexes.rows.points();
    for (index, configuration) in &indexes.built {
        for knn in [false, true] {
            let monitor = Monitor::new();
            let options = configuration.clone().tune("batch", 300).options().monitor(monitor.clone());
            let cancel = |_: nearjoin::Batch<'_>| {
                monitor.cancel();
                Ok(())
            };
            let result = if knn {
                index.knn(queries, 5).options(options).stream(cancel)
            } else {
                index.range(queries, 0.15).options(options).stream(cancel)
            };
            assert!(matches!(result, Err(Error::Cancelled)), "{configuration}: {result:?}");
        }
    }
    indexes.check_range("after a cancellation", &indexes.rows, 0.15);
    indexes.check_knn("after a cancellation", &indexes.rows, 5);
}

/// A grid suits only one eps.
fn grid_only_warns(device: Device) {
    let index = Index::new(origin(), on(device).tune("index", "grid")).unwrap();
    let warnings = &index.stats().warnings;
    assert!(matches!(&warnings[..], [only] if only.contains("grid")), "{warnings:?}");
    assert_eq!(index.range(origin(), 1.0).count().unwrap().pairs, 1);
}

fn bad_input(device: Device) {
    let invalid = Table::from_rows(&[[0.0, 0.0], [1.0, f64::NAN]], F32);
    let error = Index::new(invalid.points(), on(device)).err();
    assert!(
        matches!(error, Some(Error::InvalidValue { row: 1, column: 1, flaw: Flaw::NotANumber, .. })),
        "{error:?}"
    );

    let index = Index::new(origin(), on(device)).unwrap();
    let wider = Points::new(&[0.0; 3], 3).unwrap();
    for error in
        errors::errors(&index.range(wider, 1.0)).into_iter().chain(knn::errors::errors(&index.knn(wider, 1)))
    {
        assert!(matches!(error, Error::WidthMismatch { left: 3, right: 2, .. }), "{error:?}");
    }
    errors::errors(&index.range(origin(), -1.0))
        .iter()
        .for_each(|error| assert_bad_argument(error, &["eps"]));
    for (join, name) in
        [(index.knn(origin(), 0), "k "), (index.knn(origin(), 1).include_self(true), "include_self")]
    {
        knn::errors::errors(&join).iter().for_each(|error| assert_bad_argument(error, &[name]));
    }
}

#[test]
fn missing_card_is_an_error_and_auto_falls_back_to_the_cpu() {
    if nearjoin::devices().has_gpu() {
        return skip::report("this machine has a GPU");
    }
    let error = Index::new(origin(), on(Device::Gpu)).err();
    assert!(matches!(error, Some(Error::NoGpu(_))), "{error:?}");
    assert_eq!(Index::new(origin(), on(Device::Auto)).unwrap().stats().device, "cpu");
}
