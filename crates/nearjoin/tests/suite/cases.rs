//! Inputs of the kinds that break other tools, with answers worked out by hand.

use nearjoin::{Device, Metric, RangeJoin};

use crate::bury;
use crate::check::Problem;
use crate::configurations::Configuration;
use crate::table::Element::{F32, F64, I8};
use crate::table::Table;

on_each_device!(
    boundary,
    round_trip,
    far_from_the_origin,
    timestamps,
    near_duplicates,
    narrow_integers,
    tiny_eps,
    zero_eps,
    squares_that_underflow,
    values_at_the_limit,
    constant_column,
    stored_zeros,
    skipped_rows,
    empty,
    large_stream,
);

fn check(device: Device, table: Table, eps: f64, answer: &[(u32, u32, f64)]) {
    bury::check(device, Metric::Euclidean, table, eps, answer);
}

fn boundary(device: Device) {
    let table = Table::from_rows(&[[0.0, 0.0], [5.0, 12.0], [5.0, 12.5]], F64);
    check(device, table.clone(), 13.0, &[(0, 1, 13.0), (1, 2, 0.5)]);
    check(device, table, 13f64.next_down(), &[(1, 2, 0.5)]);
}

/// The square of this distance rounds to less than 3.
fn round_trip(device: Device) {
    let table = Table::from_rows(&[[0.0; 3], [1.0; 3]], F64);
    let wide = RangeJoin::new(table.points(), 2.0).options(Configuration::new(device).options());
    let reported = wide.distances(true).pairs().unwrap().distance.unwrap()[0];
    check(device, table, reported, &[(0, 1, 3f64.sqrt())]);
}

fn far_from_the_origin(device: Device) {
    let table = Table::from_rows(&[[3e6, 3e6], [3e6 + 1.0, 3e6], [3e6 + 4.0, 3e6]], F32);
    check(device, table, 2.0, &[(0, 1, 1.0)]);
}

fn timestamps(device: Device) {
    let table = Table::from_rows(&[0.0, 0.25, 3.0, 3.25].map(|seconds| [1.8e9 + seconds]), F64);
    check(device, table, 0.5, &[(0, 1, 0.25), (2, 3, 0.25)]);
}

fn near_duplicates(device: Device) {
    let mut rows = [[1.0; 1024]; 3];
    rows[1][0] += 1.0 / 1024.0;
    rows[2][0] += 1.0 / 256.0;
    check(device, Table::from_rows(&rows, F32), 1.0 / 512.0, &[(0, 1, 1.0 / 1024.0)]);
}

fn narrow_integers(device: Device) {
    let table = Table::from_rows(&[[120.0, -120.0], [-120.0, 120.0]], I8);
    check(device, table, 340.0, &[(0, 1, 115_200f64.sqrt())]);
}

/// A plain grid would need over 2^64 cells.
fn tiny_eps(device: Device) {
    let table = Table::from_rows(&[[0.0; 3], [1e-9, 0.0, 0.0], [1e12; 3]], F64);
    check(device, table, 2e-9, &[(0, 1, 1e-9)]);
}

fn zero_eps(device: Device) {
    let table = Table::from_rows(&[[0.0, 1.0], [-0.0, 1.0], [0.0, 1.0 + f64::EPSILON]], F64);
    check(device, table, 0.0, &[(0, 1, 0.0)]);
}

/// Rows that differ can still be at reference distance 0.
fn squares_that_underflow(device: Device) {
    let table = Table::from_rows(&[[0.0, 0.0], [1e-170, -1e-170], [1e-155, 0.0]], F64);
    check(device, table, 0.0, &[(0, 1, 0.0)]);
}

/// The largest values and the smallest eps that are allowed, together.
fn values_at_the_limit(device: Device) {
    let table = Table::from_rows(&[[0.0], [1e150], [1e-150], [-1e150], [1e150]], F64);
    check(device, table, 1e-150, &[(0, 2, 1e-150), (1, 4, 0.0)]);
}

fn constant_column(device: Device) {
    let rows: Vec<_> = (0..100).map(|i| [7.0, f64::from(i)]).collect();
    let answer: Vec<_> = (0..99).map(|i| (i, i + 1, 1.0)).collect();
    check(device, Table::from_rows(&rows, F64), 1.0, &answer);
}

fn stored_zeros(device: Device) {
    let table = Table::from_rows(&[[4.0], [4.0], [5.0], [9.0]], F64);
    let join =
        RangeJoin::new(table.points(), 1.0).distances(true).options(Configuration::new(device).options());
    let graph = join.graph().unwrap();
    assert_eq!(graph.offsets, [0, 2, 4, 6, 6]);
    assert_eq!(graph.indices, [1, 2, 0, 2, 0, 1]);
    assert_eq!(graph.distances.unwrap(), [0.0, 1.0, 0.0, 1.0, 1.0, 1.0]);
    check(device, table, 1.0, &[(0, 1, 0.0), (0, 2, 1.0), (1, 2, 1.0)]);
}

fn skipped_rows(device: Device) {
    let table = Table::from_rows(&[[0.0, 0.0], [f64::NAN, 0.0], [0.5, 0.0], [f64::INFINITY, 0.0]], F64);
    check(device, table, 1.0, &[(0, 2, 0.5)]);
}

fn empty(device: Device) {
    let table = |rows: &[[f64; 2]]| Table::from_rows(rows, F64);
    let (none, one, invalid) = (table(&[]), table(&[[1.0, 2.0]]), table(&[[f64::NAN, 2.0]; 3]));
    for (left, right) in [
        (&none, None),
        (&none, Some(&none)),
        (&none, Some(&one)),
        (&one, Some(&none)),
        (&one, None),
        (&invalid, None),
        (&invalid, Some(&one)),
        (&one, Some(&invalid)),
        (&one, Some(&table(&[[9.0, 9.0]]))),
        (&table(&[[0.0, 0.0], [3.0, 0.0]]), None),
    ] {
        let problem = Problem::new("no match", left.clone(), right.cloned(), 1.0);
        assert_eq!(problem.hits, []);
        problem.check_every_form(&Configuration::new(device));
        for configuration in Configuration::each_index(device) {
            problem.check_kernel(&configuration);
        }
    }
}

fn large_stream(device: Device) {
    const ROWS: u32 = 100_000;
    let table = Table::new((0..ROWS).map(f64::from).collect(), 1, F64);
    for configuration in Configuration::each_index(device) {
        let join = RangeJoin::new(table.points(), 1000.0).distances(false).options(configuration.options());
        let (mut left, mut right, mut pairs) = (0, 1, 0u64);
        let stats = join.stream(|batch| {
            for found in batch.left.iter().zip(batch.right) {
                assert_eq!(found, (&left, &right), "{configuration}");
                right += 1;
                if right == ROWS || right - left > 1000 {
                    (left, right) = (left + 1, left + 2);
                }
                pairs += 1;
            }
            Ok(())
        });
        let stats = stats.unwrap();
        assert_eq!((pairs, stats.pairs), (99_499_500, 99_499_500), "{configuration}");
        configuration.assert_obeyed(&stats);
    }
}
