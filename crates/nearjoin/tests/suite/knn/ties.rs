//! Masses of equal distances, which no bound can separate and only the row numbers order.

use fastrand::Rng;
use nearjoin::{Device, Metric};

use super::check::{Problem, nearest};
use crate::generate::{shuffle_rows, uniform};
use crate::table::Element::{F32, F64, U8};
use crate::table::Table;

on_each_device!(
    lattice,
    bits_under_each_metric,
    one_hot_rows,
    groups_of_equal_rows,
    masses_of_equal_rows,
    masses_that_tie_with_each_other,
    multiples_under_cosine,
);

/// Checks each `k`, at which some left rows must have a tie for the last place.
fn check(device: Device, problem: &Problem, ks: &[usize]) {
    for &k in ks {
        assert!(problem.close_calls(k, 1.0) > 0, "no tie at k = {k}");
        problem.answer(nearest(k)).check_routes(device);
    }
}

/// Each row of `distinct` as many times as `copies` says, in random order.
fn repeat(rng: &mut Rng, distinct: &[f64], columns: usize, copies: &[usize]) -> Vec<f64> {
    let values: Vec<_> =
        distinct.chunks(columns).zip(copies).flat_map(|(row, &count)| row.repeat(count)).collect();
    shuffle_rows(rng, &values, columns)
}

fn lattice(device: Device) {
    let values: Vec<_> = (0..729).flat_map(|at| [at % 9, at / 9 % 9, at / 81]).map(f64::from).collect();
    let table = Table::new(shuffle_rows(&mut Rng::with_seed(1), &values, 3), 3, F32);
    let own = Problem::new("lattice", table.clone(), None, 71);
    check(device, &own, &[1, 16, 70]);
    own.answer(nearest(20).within(2f64.sqrt())).check_routes(device);
    check(device, &Problem::new("cell centres", table.map(|value| value + 0.5), Some(table), 34), &[3, 33]);
}

/// Under the Chebyshev metric nearly every pair is at 1.
fn bits_under_each_metric(device: Device) {
    let rng = &mut Rng::with_seed(2);
    let table = Table::new((0..500 * 19).map(|_| f64::from(rng.u8(..2))).collect(), 19, U8);
    for metric in [Metric::Euclidean, Metric::Cosine, Metric::Manhattan, Metric::Chebyshev] {
        check(device, &Problem::under(metric, "bits", table.clone(), None, 11), &[10]);
    }
}

/// All distinct, and all at the same distance from each other.
fn one_hot_rows(device: Device) {
    let table = Table::new((0..200 * 200).map(|at| f64::from(at % 201 == 0)).collect(), 200, F32);
    check(device, &Problem::new("one-hot", table, None, 66), &[1, 10, 65]);
}

/// From too few twins for the right rows to be trimmed, to groups that are just shorter and longer than a list.
fn groups_of_equal_rows(device: Device) {
    let rng = &mut Rng::with_seed(3);
    for (columns, size) in [(2, 2), (19, 11), (2, 64), (19, 66), (2, 200)] {
        let copies: Vec<_> = (0..800 / size).map(|group| size + group % 3).collect();
        let distinct = uniform(rng, copies.len(), columns);
        let table = Table::new(repeat(rng, &distinct, columns, &copies), columns, F32);
        let problem = Problem::new(format!("groups of {size}"), table, None, 66);
        check(device, &problem, &[1, 10, 65]);
        problem.answer(nearest(11).with_self()).check_routes(device);
    }
}

/// A row that is trimmed from the right side is still a query, and an invalid one is never a twin.
fn masses_of_equal_rows(device: Device) {
    let rng = &mut Rng::with_seed(4);
    let mut distinct = uniform(rng, 300, 2);
    distinct[2] = f64::NAN;
    let copies = [&[2100, 90, 500, 70, 6, 5, 4][..], &[1; 293]].concat();
    let table = Table::new(repeat(rng, &distinct, 2, &copies), 2, F64);
    let own = Problem::new("masses", table.clone(), None, 71);
    check(device, &own, &[1, 5, 70]);
    for request in [nearest(5).with_self(), nearest(5).within(0.0)] {
        let answer = own.answer(request);
        answer.routes(device).into_iter().for_each(|route| answer.check(&route.tune("batch", 6000)));
    }
    let queries = Table::new(distinct[..40].to_vec(), 2, F64);
    check(device, &Problem::new("masses", queries, Some(table), 2201), &[1, 70, 2200]);
}

/// A list takes rows from all the masses in turn. Those that differ by a sign of zero or by 1e-170 are at 0.
fn masses_that_tie_with_each_other(device: Device) {
    let rng = &mut Rng::with_seed(5);
    let distinct = [[1.0, 0.0], [1.0, -0.0], [1.0, 1e-170], [0.0, 1.0], [-1.0, 0.0], [0.0, 0.0]];
    let table = Table::new(repeat(rng, distinct.as_flattened(), 2, &[300, 300, 20, 300, 300, 2]), 2, F64);
    check(device, &Problem::new("masses", table, None, 41), &[2, 40]);
}

/// Rows that differ by a power of two are equal once they are divided by their lengths.
fn multiples_under_cosine(device: Device) {
    let rng = &mut Rng::with_seed(6);
    let distinct = uniform(rng, 40, 19);
    let mut values = repeat(rng, &distinct, 19, &[&[400, 150][..], &[3; 38]].concat());
    for row in values.chunks_mut(19) {
        let factor = 2f64.powi(rng.i32(-20..20));
        row.iter_mut().for_each(|value| *value *= factor);
    }
    let problem = Problem::under(Metric::Cosine, "multiples", Table::new(values, 19, F32), None, 11);
    check(device, &problem, &[1, 10]);
}
