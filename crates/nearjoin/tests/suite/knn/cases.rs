//! Inputs of the kinds that break other tools, with answers worked out by hand.

use nearjoin::{Device, KnnJoin, Metric, RangeJoin};

use super::bury::check;
use super::check::{Problem, nearest};
use crate::configurations::Configuration;
use crate::oracle::Hit;
use crate::table::Element::{F32, F64};
use crate::table::Table;

on_each_device!(
    self_and_duplicates,
    self_comes_first,
    ties,
    k_in_the_thousands,
    k_past_the_rows,
    max_distance_is_inclusive,
    round_trip,
    roots_that_tie,
    squares_that_underflow,
    values_at_the_limit,
    large_all_equal,
);

fn duplicates() -> Table {
    Table::from_rows(&[[2.0, 2.0], [2.0, 2.0], [2.0, 2.0], [9.0, 9.0]], F64)
}

fn self_and_duplicates(device: Device) {
    let far = 98f64.sqrt();
    let answer: [&[_]; 4] =
        [&[(1, 0.0), (2, 0.0)], &[(0, 0.0), (2, 0.0)], &[(0, 0.0), (1, 0.0)], &[(0, far), (1, far)]];
    check(device, &duplicates(), None, nearest(2), &answer);
}

/// Even before a duplicate with a lower number.
fn self_comes_first(device: Device) {
    let answer: [&[_]; 4] =
        [&[(0, 0.0), (1, 0.0)], &[(1, 0.0), (0, 0.0)], &[(2, 0.0), (0, 0.0)], &[(3, 0.0), (0, 98f64.sqrt())]];
    check(device, &duplicates(), None, nearest(2).with_self(), &answer);
    check(device, &duplicates(), None, nearest(1).with_self(), &answer.map(|list| &list[..1]));
}

fn ties(device: Device) {
    let left = Table::from_rows(&[[0.0, 0.0]], F64);
    let right = Table::from_rows(&[[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]], F64);
    check(device, &left, Some(&right), nearest(2), &[&[(0, 1.0), (1, 1.0)]]);
}

fn k_in_the_thousands(device: Device) {
    let (left, right) =
        (Table::from_rows(&[[0.0]], F64), Table::new((1..=6000).map(f64::from).collect(), 1, F64));
    for k in [101, 2049, 5000] {
        let first: Vec<_> = (0..k).map(|row| (row, f64::from(row + 1))).collect();
        check(device, &left, Some(&right), nearest(k as usize), &[&first]);
    }
}

fn k_past_the_rows(device: Device) {
    let (left, right) = (Table::from_rows(&[[1.0]], F64), Table::from_rows(&[[0.0], [3.0]], F64));
    let join =
        KnnJoin::new(left.points(), 3).right(right.points()).options(Configuration::new(device).options());
    let found = join.neighbors().unwrap();
    assert_eq!((found.indices, found.distances), (vec![0, 1, 2], vec![1.0, 2.0, f64::INFINITY]));
    check(device, &left, Some(&right), nearest(3), &[&[(0, 1.0), (1, 2.0)]]);
    check(device, &right, None, nearest(2), &[&[(1, 3.0)], &[(0, 3.0)]]);
}

fn max_distance_is_inclusive(device: Device) {
    let table = Table::from_rows(&[[0.0, 0.0], [5.0, 12.0], [5.0, 12.5]], F64);
    let within =
        |distance, answer: &[&[(u32, f64)]]| check(device, &table, None, nearest(2).within(distance), answer);
    within(13.0, &[&[(1, 13.0)], &[(2, 0.5), (0, 13.0)], &[(1, 0.5)]]);
    within(13f64.next_down(), &[&[], &[(2, 0.5)], &[(1, 0.5)]]);
    check(device, &duplicates(), None, nearest(1).within(0.0), &[&[(1, 0.0)], &[(0, 0.0)], &[(0, 0.0)], &[]]);
}

/// The square of this distance rounds to less than 3.
fn round_trip(device: Device) {
    let table = Table::from_rows(&[[0.0; 3], [1.0; 3]], F64);
    for route in Configuration::each_knn_route(device, Metric::Euclidean, true) {
        let reported =
            KnnJoin::new(table.points(), 1).options(route.options()).neighbors().unwrap().distances[0];
        let pairs = RangeJoin::new(table.points(), reported).options(route.options()).pairs().unwrap();
        assert_eq!((pairs.left, pairs.right), (vec![0], vec![1]), "{route}");
    }
    let root = 3f64.sqrt();
    check(device, &table, None, nearest(1).within(root), &[&[(1, root)], &[(0, root)]]);
}

/// The first right row has the larger sum of squares and the same root, so its number decides.
fn roots_that_tie(device: Device) {
    let left = Table::from_rows(&[[0.0, 0.0]], F64);
    let right = Table::from_rows(&[[1.0, f64::EPSILON.sqrt()], [1.0, 0.0]], F64);
    check(device, &left, Some(&right), nearest(1), &[&[(0, 1.0)]]);
}

/// Rows that differ can still be at reference distance 0, and tie with one that is equal.
fn squares_that_underflow(device: Device) {
    let table = Table::from_rows(&[[1e-170, -1e-170], [0.0, 0.0], [0.0, 0.0]], F64);
    check(device, &table, None, nearest(1), &[&[(1, 0.0)], &[(0, 0.0)], &[(0, 0.0)]]);
}

fn values_at_the_limit(device: Device) {
    let table = Table::from_rows(&[[0.0], [1e150], [1e-150], [-1e150], [1e150]], F64);
    let problem = Problem::new("limits", table, None, 4);
    let rights = |row: usize| problem.ranking[row].iter().map(|hit| hit.right).collect::<Vec<_>>();
    assert_eq!([rights(0), rights(3)], [[2, 1, 3, 4], [0, 2, 1, 4]]);
    for k in [1, 4] {
        problem.answer(nearest(k)).check_routes(device);
    }
}

/// Visiting these pairs one by one would take minutes.
fn large_all_equal(device: Device) {
    const ROWS: u32 = 1_000_000;
    let table = Table::from_rows(&vec![[3.0, 3.0]; ROWS as usize], F32);
    let ranking = (0..ROWS).map(|row| vec![Hit::new(row, u32::from(row == 0), 0.0)]).collect();
    let problem = Problem::ranked("all equal", table, ranking);
    let answer = problem.answer(nearest(1));
    for route in answer.routes(device).into_iter().chain([Configuration::new(device)]) {
        let seconds = answer.run(&route).neighbors().seconds;
        assert!(seconds < 30.0, "{route} took {seconds} s");
    }
}
