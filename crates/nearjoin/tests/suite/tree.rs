//! A tree of several levels, over more rows than the oracle can join with themselves.

use fastrand::Rng;
use nearjoin::{Device, RangeJoin};

use crate::check::{Problem, assert_same};
use crate::configurations::Configuration;
use crate::generate::{cube, uniform};
use crate::table::{Element, Table};

on_each_device!(deep_tree_equals_the_grid, deep_tree_equals_the_oracle_for_some_rows, deep_tree_prunes);

const COLUMNS: usize = 5;
const EPS: f64 = 0.01;

/// Sixty clusters of four sizes, in random order. The last column has few values, so that splits fall on ties.
pub fn clustered(rows: usize, columns: usize) -> Table {
    let rng = &mut Rng::with_seed(8);
    let centres = uniform(rng, 60, columns);
    let mut values: Vec<f64> = Vec::new();
    for _ in 0..rows {
        let cluster = rng.usize(..60);
        let side: f64 = [0.02, 0.04, 0.1, 0.4][cluster % 4];
        values.extend(centres[cluster * columns..][..columns].iter().map(|centre| centre + side * rng.f64()));
        let last = values.len() - 1;
        values[last] = (values[last] * 128.0).round() / 128.0;
    }
    Table::new(values, columns, Element::F64)
}

fn trees(device: Device) -> [Configuration; 2] {
    ["direct", "matrix"].map(|kernel| Configuration::forced(device, "tree", kernel))
}

fn deep_tree_equals_the_grid(device: Device) {
    let table = clustered(40_001, COLUMNS);
    let join =
        |configuration: &Configuration| RangeJoin::new(table.points(), EPS).options(configuration.options());
    let expected = join(&Configuration::forced(device, "grid", "direct")).pairs().unwrap();
    let pairs = expected.left.len();
    assert!((50_000..5_000_000).contains(&pairs), "{pairs} pairs");

    for tree in trees(device) {
        assert_eq!(join(&tree).count().unwrap().pairs, pairs as u64, "{tree}");
        for configuration in [tree.clone().tune("batch", pairs / 2), tree] {
            let found = join(&configuration).pairs().unwrap();
            configuration.assert_obeyed(&found.stats);
            assert_same(&found.left, &expected.left, &format!("{configuration}: left rows"));
            assert_same(&found.right, &expected.right, &format!("{configuration}: right rows"));
            assert!(found.distance == expected.distance, "{configuration}: the distances differ");
        }
    }
}

/// The short table is the start of the long one.
fn deep_tree_equals_the_oracle_for_some_rows(device: Device) {
    let (few, many) = (clustered(300, COLUMNS), clustered(40_001, COLUMNS));
    for (left, right) in [(few.clone(), many.clone()), (many, few)] {
        let problem = Problem::new("clusters", left, Some(right), EPS);
        assert!(problem.has_hits_and_misses());
        for tree in trees(device) {
            problem.check_kernel(&tree);
        }
    }
}

/// A poor split changes no answer, so only the work shows it.
fn deep_tree_prunes(device: Device) {
    let table = cube(3, 40_001, 2, Element::F32);
    let options = Configuration::forced(device, "tree", "direct").options();
    let stats = RangeJoin::new(table.points(), 0.001).options(options).count().unwrap().stats;
    let evaluated = serde_json::to_value(stats).unwrap()["counters"]["evaluated"].as_u64().unwrap();
    assert!((1..300 * 40_001).contains(&evaluated), "{evaluated} pairs evaluated");
}
