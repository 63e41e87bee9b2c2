//! Inputs on which one frame is blind: the right answer, and not much more work than tidy ones take.

use fastrand::Rng;
use nearjoin::{Device, Metric, Stats};

use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::crew::counter;
use crate::generate::{shuffle_rows, uniform};
use crate::knn::check::{self as knn, nearest};
use crate::oracle;
use crate::table::{Element, Table};

on_each_device!(
    specks_are_told_apart,
    a_wrong_plan_is_replaced,
    islands_have_frames_of_their_own,
    far_left_rows_rank_a_tight_side,
    wild_rows_are_ruled_out,
    wild_rows_at_the_edge_of_eps
);

/// So many rows in a cube of this side, at a random place in the unit cube.
fn clump(rng: &mut Rng, rows: usize, columns: usize, side: f64) -> Vec<f64> {
    let corner = uniform(rng, 1, columns);
    uniform(rng, rows, columns)
        .into_iter()
        .zip(corner.iter().cycle())
        .map(|(value, corner)| corner + side * value)
        .collect()
}

fn shuffled(rng: &mut Rng, parts: &[Vec<f64>], columns: usize) -> Table {
    Table::new(shuffle_rows(rng, &parts.concat(), columns), columns, Element::F64)
}

/// Checks both joins, and returns their reports. `eps` is a distance that occurs.
fn check(plain: &Configuration, metric: Metric, left: &Table, right: Option<&Table>, k: usize) -> [Stats; 2] {
    let lists = knn::Problem::under(metric, "untidy", left.clone(), right.cloned(), k);
    let mut distances: Vec<_> = lists.ranking.iter().map(|list| list[k - 1].distance()).collect();
    distances.sort_by(f64::total_cmp);
    let pairs =
        Problem::under(metric, "untidy", left.clone(), right.cloned(), distances[distances.len() / 8]);
    assert!(pairs.has_hits_and_misses());
    let run = pairs.run(plain, Form::FULL);
    run.count();
    run.count_per_row();
    [run.pairs(), lists.answer(nearest(k)).run(plain).neighbors()]
}

fn specks_are_told_apart(device: Device) {
    for (seed, metric) in [(1, Metric::Euclidean), (2, Metric::Chebyshev), (3, Metric::Cosine)] {
        let rng = &mut Rng::with_seed(seed);
        let parts = [1e-9, 1e-9, 1e-11, 1.0].map(|side| clump(rng, 2500, 3, side));
        let table = shuffled(rng, &parts, 3);
        for stats in check(&Configuration::new(device), metric, &table, None, 5) {
            // A card re-checks all pairs of so few rows sooner than it would plan again.
            assert!(
                device == Device::Gpu || counter(&stats, "rechecked") < 100 * table.rows() as u64,
                "{stats:?}"
            );
        }
    }
}

/// No sample of pairs shows that the rows of a clump are all about as far from a row outside it.
fn a_wrong_plan_is_replaced(device: Device) {
    let rng = &mut Rng::with_seed(4);
    let [left, right] = [(4000, 1.0), (40_000, 1e-9)].map(|(rows, side)| clump(rng, rows, 2, side));
    let [left, right] = [left, right].map(|values| Table::new(values, 2, Element::F64));
    let problem = knn::Problem::new("far", left, Some(right), 3);
    let stats = problem.answer(nearest(3)).run(&Configuration::new(device)).neighbors();
    assert_eq!(counter(&stats, "replans"), 1, "{stats:?}");
    assert!(counter(&stats, "rechecked") < 4000 * 40_000 / 10, "{stats:?}");
}

/// One clump lies inside another, and stray rows lie at every distance from a third.
fn islands_have_frames_of_their_own(device: Device) {
    const COLUMNS: usize = 64;
    for (seed, metric) in [(5, Metric::Euclidean), (6, Metric::Cosine)] {
        let rng = &mut Rng::with_seed(seed);
        let (outer, third) = (clump(rng, 700, COLUMNS, 1e-3), clump(rng, 500, COLUMNS, 1e-5));
        let mut round =
            |centre: &[f64], side: f64| Vec::from_iter(centre.iter().map(|value| value + side * rng.f64()));
        let inner: Vec<_> = (0..1400).flat_map(|_| round(&outer[..COLUMNS], 1e-8)).collect();
        let strays: Vec<_> =
            (0..40).flat_map(|step| round(&third[..COLUMNS], 1e-5 * 1.3f64.powi(step))).collect();
        let parts = [outer, inner, third, strays, uniform(rng, 600, COLUMNS)];
        let table = shuffled(rng, &parts, COLUMNS);
        let some = Table::new(table.values[..1000 * COLUMNS].to_vec(), COLUMNS, Element::F64);
        let apart = &Configuration::new(device).tune("islands", "on");
        for stats in
            [check(apart, metric, &table, None, 7), check(apart, metric, &some, Some(&table), 7)].concat()
        {
            assert!(counter(&stats, "islands") > 0, "{stats:?}");
            assert!(
                device == Device::Gpu || counter(&stats, "rechecked") < 200 * table.rows() as u64,
                "{stats:?}"
            );
        }
    }
}

/// The right rows' distances from a left row differ by less than FP16 moves that row. Both sides have a few wild rows too.
fn far_left_rows_rank_a_tight_side(device: Device) {
    let cases = [(12, 0.3), (64, 1e-2), (200, 1e-3), (19, 1e-3), (64, 1e-6), (33, 1e-12)];
    for (seed, (columns, side)) in (10..).zip(cases) {
        let rng = &mut Rng::with_seed(seed);
        let [left, right] = [(300, 1.0), (6000, side)].map(|(rows, side)| {
            let mut values = clump(rng, rows, columns, side);
            values.iter_mut().step_by(250 * columns).for_each(|value| *value = -1e7);
            Table::new(values, columns, Element::F64)
        });
        let metric = if seed % 2 == 0 { Metric::Euclidean } else { Metric::Cosine };
        let way = Configuration::forced(device, "scan", "matrix").tune("bits", 16);
        let stats =
            knn::Problem::under(metric, "far", left, Some(right), 5).answer(nearest(5)).run(&way).neighbors();
        assert!(
            device == Device::Cpu || side < 1e-3 || counter(&stats, "rechecked") < 300 * 300,
            "{stats:?}"
        );
    }
}

fn wild_rows_are_ruled_out(device: Device) {
    let (rng, columns) = (&mut Rng::with_seed(7), 19);
    let mut values = uniform(rng, 3000, columns);
    values.iter_mut().step_by(100 * columns).for_each(|value| *value = -1e9);
    let problem = Problem::new("wild", Table::new(values, columns, Element::F64), None, 0.9);
    assert!(problem.has_hits_and_misses());
    let way = Configuration::forced(device, "scan", "matrix").tune("filter-dims", columns);
    let stats = problem.run(&way, Form::FULL).pairs();
    // The 30 wild rows are in 90,000 pairs.
    assert!(counter(&stats, "rechecked") < 5000, "{stats:?}");
}

/// Pairs a hair inside and outside eps, at lengths from well below that of a wild row to far beyond it.
fn wild_rows_at_the_edge_of_eps(device: Device) {
    let (rng, columns) = (&mut Rng::with_seed(8), 19);
    let mut values = uniform(rng, 12_000, columns);
    let right_rows = values.len() / columns;
    let mut left = Vec::new();
    for step in 0..160 {
        let direction: Vec<_> = uniform(rng, 1, columns).iter().map(|value| value - 0.5).collect();
        let length = oracle::distance(Metric::Euclidean, &direction, &[0.0; 19]);
        let at = |distance: f64| direction.iter().map(move |value| 0.5 + value / length * distance);
        let (own, hair) = (1.05f64.powi(step), if step % 2 == 0 { -1e-10 } else { 1e-10 });
        left.extend(at(own));
        values.extend(at(own + 0.5 + hair));
    }
    let [left, right] = [left, values].map(|values| Table::new(values, columns, Element::F64));
    let problem = Problem::new("edge", left.clone(), Some(right.clone()), 0.5);
    assert!(problem.hits.iter().filter(|hit| hit.right as usize >= right_rows).count() >= 80);
    let way = Configuration::forced(device, "scan", "matrix").tune("filter-dims", columns);
    problem.check_kernel(&way);
    // The same from the right rows, whose frame the long left rows do not stretch.
    Problem::new("edge", right.clone(), Some(right.clone()), 0.5).check_kernel(&way);
    knn::Problem::new("edge", left, Some(right), 4).answer(nearest(4)).run(&way).neighbors();
}
