//! Short tests that reach every GPU path of the joins on distance and of what is built on them, to be run under `compute-sanitizer`.
//!
//! Its race check is very slow, above all in the sorts and the matrix kernel, so each path runs about once.

use fastrand::Rng;
use nearjoin::{
    Aggregate, Column, Device, Hdbscan, KnnJoin, Metric, Options, Points, RangeHistogram, RangeJoin,
    SpanningTree,
};

use crate::by::Grouped;
use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::generate::{cube, uniform};
use crate::groups::check_dense_beside_sparse;
use crate::knn::check::{self as knn, nearest};
use crate::table::{Element, Table};
use crate::{long_rows, skip};

#[test]
fn every_path_gpu() {
    if !skip::has_gpu() {
        return;
    }
    let mut narrow = uniform(&mut Rng::with_seed(4), 300, 2);
    narrow[..80].fill(0.5);
    narrow[301] = f64::NAN;
    let narrow = Problem::new("narrow", Table::new(narrow, 2, Element::F64), None, 0.08);
    let wide = Problem::new("wide", cube(5, 140, 19, Element::F32), None, 1.3);
    // Both of these take the matrix kernel more than once round its ring of tiles.
    let wider = Problem::new("wider", cube(6, 140, 200, Element::F32), None, 5.3);
    let many = Problem::new("many", cube(7, 5, 2, Element::F32), Some(cube(8, 1200, 2, Element::F32)), 0.1);
    // A list for each sort. The last is longer than a piece in shared memory.
    let long = long_rows::lists(&[3, 0, 40, 300, 8200]);
    assert!([&narrow, &wide, &wider, &many, &long].iter().all(|problem| problem.has_hits_and_misses()));

    let forced = |index: &str, kernel: &str| Configuration::forced(Device::Gpu, index, kernel);
    let pairs =
        |problem: &Problem, configuration: &Configuration| problem.run(configuration, Form::FULL).pairs();
    let half = narrow.hits.len() / 2;

    let grid = forced("grid", "direct");
    narrow.check(&grid, Form::FULL);
    pairs(&narrow, &grid.clone().tune("symmetry", "off").tune("work-order", "off"));
    pairs(&narrow, &grid.clone().overflowing(half));
    pairs(&long, &grid);
    pairs(&wide, &forced("scan", "direct"));
    pairs(&wide, &forced("tree", "direct"));
    // More rows than one block splits.
    pairs(&long, &forced("tree", "direct"));
    pairs(&narrow, &forced("tree", "matrix").overflowing(half));
    narrow.run(&forced("grid", "matrix"), Form::FULL).count();
    for configuration in forced("scan", "matrix").each("wgmma", &["on", "off"]) {
        pairs(&many, &configuration);
        pairs(&wider, &configuration.tune("filter-dims", 200));
    }
    pairs(&wider, &forced("grid", "matrix").tune("filter-dims", 16));
}

#[test]
fn coarse_filters_gpu() {
    if !skip::has_gpu() {
        return;
    }
    let pairs = Problem::new("wider", cube(6, 140, 200, Element::F32), None, 5.3);
    // Enough rows for a round that nominates.
    let lists = knn::Problem::new("nominees", cube(9, 1100, 70, Element::F32), None, 3);
    for configuration in Configuration::each_coarse(Device::Gpu, "scan", 200) {
        pairs.run(&configuration, Form::FULL).pairs();
    }
    for configuration in Configuration::each_coarse(Device::Gpu, "scan", 70)[1].each("wgmma", &["on", "off"])
    {
        lists.answer(nearest(3)).run(&configuration.tune("symmetry", "on")).neighbors();
    }
}

#[test]
fn groups_and_clusters_gpu() {
    if !skip::has_gpu() {
        return;
    }
    let forced = |index: &str, kernel: &str| Configuration::forced(Device::Gpu, index, kernel);
    let ways = [
        forced("grid", "direct"),
        forced("tree", "direct"),
        forced("tree", "double"),
        forced("scan", "matrix"),
    ];
    // More rows than one block splits.
    Grouped::new(1, &[3, 40, 3900, 0, 300], 2, 2).check(None, 0.01, 4, [&ways, &ways[..3]]);
    let few = Grouped::new(2, &[3, 40, 150], 2, 2);
    few.check(Some(&Grouped::new(3, &[50, 2, 200], 2, 2)), 0.1, 4, [&ways, &ways]);
    check_dense_beside_sparse(50, &[4], &ways);
    check_dense_beside_sparse(50, &[4], &[forced("grid", "direct").tune("batch", 500)]);
}

/// The Python tests tie the CPU's answers to oracles.
#[test]
fn scores_conditions_reductions_and_trees_gpu() {
    if !skip::has_gpu() {
        return;
    }
    fn same<T: PartialEq + std::fmt::Debug>(options: Options, run: impl Fn(Options) -> nearjoin::Result<T>) {
        let [expected, found] =
            [Device::Cpu, Device::Gpu].map(|device| run(options.clone().device(device)).unwrap());
        assert_eq!(found, expected);
    }
    let mut random = Rng::with_seed(5);
    let (words, values) = (Vec::from_iter((0..1100).map(|_| random.u16(..))), uniform(&mut random, 1100, 3));
    let (bits, points) = (Points::new(&words, 1).unwrap(), Points::new(&values, 3).unwrap());
    let (keys, weights) = (Column::numbers(&words), Column::numbers(&values[..1100]));
    let hinted = |metric, index| Options::new().metric(metric).tune("index", index);
    for (rows, eps, options) in [
        (bits, 1.0, hinted(Metric::Hamming, "hashed")),
        (bits, 1.0, hinted(Metric::Hamming, "scan")),
        (bits, 0.2, hinted(Metric::Jaccard, "scan")),
        (points, -2.0, hinted(Metric::Dot, "scan")),
    ] {
        same(options.clone(), |own| Ok(RangeJoin::new(rows, eps).options(own).pairs()?.right));
        same(options, |own| Ok(KnnJoin::new(rows, 2).max_distance(eps).options(own).neighbors()?.indices));
    }
    for options in ["tree", "scan"].map(|index| hinted(Metric::Euclidean, index)) {
        same(options.clone(), |own| {
            Ok(KnnJoin::new(points, 2).not_by(&[keys], &[keys]).options(own).neighbors()?.indices)
        });
        same(options.clone(), |own| {
            Ok(RangeHistogram::new(points, &[0.0, 0.05, 0.1]).options(own).histogram()?.counts)
        });
        same(options.clone().tune("batch", "1048576"), |own| {
            Ok(SpanningTree::new(points).options(own).edges()?.right)
        });
    }
    same(Options::new(), |own| Ok(Hdbscan::new(points).options(own).clusters()?.probabilities));
    same(Options::new().tune("block-rows", "400").tune("index", "tree"), |own| {
        Ok(RangeJoin::new(points, 0.1).options(own).pairs()?.right)
    });
    let many = uniform(&mut random, 1 << 16, 3);
    same(hinted(Metric::Euclidean, "scan"), |own| {
        Ok(RangeJoin::new(Points::new(&values[..6], 3)?, 9.0)
            .right(Points::new(&many, 3)?)
            .options(own)
            .pairs()?
            .right)
    });
    same(Options::new(), |own| {
        Ok(RangeHistogram::new(points, &[0.0, 0.1]).weights(weights).options(own).histogram()?.sums)
    });
    same(Options::new(), |own| {
        Ok(RangeJoin::new(points, 0.1).options(own).aggregate(&[(Aggregate::Mean, weights)])?.measures)
    });
}
