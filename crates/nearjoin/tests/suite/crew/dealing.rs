//! Work that is shared among workers, cut into blocks, or both.

use std::time::Duration;

use nearjoin::{Device, KnnJoin, Metric, RangeJoin};

use super::{counter, lattice, report, sides};
use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::control::assert_stops_when_cancelled;
use crate::generate::cube;
use crate::knn::check::{self as knn, nearest};
use crate::table::{Element, Table};

on_each_device!(
    range,
    nearest_rows,
    equal_rows_in_several_blocks,
    far_blocks_are_skipped,
    shares_are_reported
);

const ROWS: usize = 200;
/// Each with its width, at which the other tests have compiled its kernels, and the side of its lattice and its radius.
const METRICS: [(Metric, usize, u32, f64); 4] = [
    (Metric::Euclidean, 3, 8, 2.0),
    (Metric::Cosine, 19, 2, 0.035),
    (Metric::Manhattan, 19, 2, 6.0),
    (Metric::Chebyshev, 19, 3, 1.0),
];

/// Shared, in blocks, and both.
fn each_way(base: &Configuration) -> [Configuration; 3] {
    let [first, second] = [0, 1].map(|crew| base.each_crew().swap_remove(crew).tune("share", "on"));
    [second, base.clone().tune("block-rows", ROWS / 4), first.tune("block-rows", ROWS / 3)]
}

/// The metrics after the first only have to come through the same path.
fn bases(device: Device, metric: Metric) -> Vec<Configuration> {
    match metric {
        Metric::Euclidean => Configuration::each_index(device),
        Metric::Cosine => vec![Configuration::forced(device, "scan", "matrix")],
        _ => vec![Configuration::forced(device, "tree", "direct")],
    }
}

fn range(device: Device) {
    for (metric, columns, side, eps) in METRICS {
        for (left, right) in sides(ROWS, columns, side) {
            let problem = Problem::under(metric, "dealt", left, right, eps);
            assert!(problem.has_hits_and_misses(), "{metric:?}");
            for way in bases(device, metric).iter().flat_map(each_way) {
                problem.check(&way, Form::FULL);
                let in_slices = way.overflowing(problem.hits.len() / 3);
                problem.run(&in_slices, Form { distances: false, unordered: true }).pairs();
            }
        }
    }
}

fn nearest_rows(device: Device) {
    for (metric, columns, side, reach) in METRICS {
        for (left, right) in sides(ROWS, columns, side) {
            let own = if right.is_none() { nearest(5).with_self() } else { nearest(1) };
            // The last asks for more neighbours than a block has rows.
            let requests = [own, nearest(9).within(reach), nearest(ROWS / 3 + 5)];
            let problem = knn::Problem::under(metric, "dealt", left, right, ROWS / 2);
            assert!(problem.close_calls(9, 1.0) > 10, "{metric:?} has too few ties");
            let answers = requests.map(|request| problem.answer(request));
            for (turn, base) in bases(device, metric).iter().enumerate() {
                each_way(base)
                    .iter()
                    .zip(answers.iter().cycle().skip(turn))
                    .for_each(|(way, answer)| answer.check(way));
            }
        }
    }
}

/// No cut can part these rows by value, and ties must still go to the lower row.
fn equal_rows_in_several_blocks(device: Device) {
    for side in [1, 2] {
        let table = lattice(4, ROWS, 2, side);
        let pairs = Problem::new("equal", table.clone(), None, 0.0);
        let lists = knn::Problem::new("equal", table, None, 7);
        for way in each_way(&Configuration::new(device)) {
            pairs.check(&way, Form::FULL);
            lists.answer(nearest(7)).check(&way);
            lists.answer(nearest(7).with_self().within(0.0)).check(&way);
        }
    }
}

/// Eight distant clusters, one after another. A scan by itself evaluates every pair.
fn far_blocks_are_skipped(device: Device) {
    const ROWS: usize = 2048;
    let mut values = cube(5, ROWS, 2, Element::F64).values;
    (0..ROWS).for_each(|row| values[2 * row] += (row * 8 / ROWS * 1000) as f64);
    let table = Table::new(values, 2, Element::F64);
    let whole = Configuration::forced(device, "scan", "direct").tune("symmetry", "off");
    let blocks = whole.clone().tune("block-rows", ROWS / 8);
    let (pairs, lists) =
        (Problem::new("apart", table.clone(), None, 0.1), knn::Problem::new("apart", table, None, 3));
    let answer = lists.answer(nearest(3));
    let range = [&whole, &blocks].map(|way| pairs.run(way, Form::FULL).count());
    for [whole, blocks] in [range, [&whole, &blocks].map(|way| answer.run(way).neighbors())] {
        assert!(counter(&whole, "blocks") == 0 && counter(&blocks, "blocks") >= 8, "{blocks:?}");
        let [all, few] = [&whole, &blocks].map(|stats| counter(stats, "evaluated"));
        assert!(0 < few && 4 * few < all, "{few} of {all} pairs were evaluated");
    }
}

fn shares_are_reported(device: Device) {
    let problem = Problem::new("uniform", cube(6, 3000, 3, Element::F32), None, 0.05);
    for crew in Configuration::new(device).each_crew() {
        let workers = |share| {
            report(&problem.run(&crew.clone().tune("share", share), Form::FULL).count())["workers"].take()
        };
        assert_eq!(workers("off").as_object().unwrap().len(), 1, "{crew}");
        // One worker may take all of so short a join before another has woken.
        let shared = (0..50).map(|_| workers("on")).find(|workers| workers.as_object().unwrap().len() > 1);
        let shared = shared.unwrap_or_else(|| panic!("{crew} never shared"));
        let each = |key: &'static str| {
            shared.as_object().unwrap().values().map(move |own| own[key].as_f64().unwrap())
        };
        assert!((each("share").sum::<f64>() - 1.0).abs() < 1e-9, "{shared}");
        assert!(each("units").all(|units| units >= 1.0) && each("idle").all(|idle| idle >= 0.0), "{shared}");
        assert!(each("busy").zip(each("finished")).all(|(busy, finished)| busy <= finished), "{shared}");
    }
}

/// Each join would take many seconds.
#[test]
fn cancelled_while_dealt_cpu() {
    let table = cube(7, 200_000, 32, Element::F32);
    let delay = Duration::from_millis(30);
    assert_stops_when_cancelled(delay, |options| {
        let options = options.tune("cpu-workers", "2").tune("share", "on");
        RangeJoin::new(table.points(), 1.5).options(options).count().map(drop)
    });
    assert_stops_when_cancelled(delay, |options| {
        KnnJoin::new(table.points(), 3).options(options.tune("block-rows", "10000")).neighbors().map(drop)
    });
}
