//! A worker that fails at any of its steps.

use nearjoin::{Device, Error, KnnJoin, RangeJoin, Stats};

use super::{lattice, sides};
use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::errors::{assert_mentions, errors};
use crate::knn::check::{self as knn, nearest};

on_each_device!(range_survives, nearest_rows_survive, a_lone_worker_fails);

const ROWS: usize = 60;

/// Led by one worker or shared, and whole or in blocks, each in a few slices.
fn each_way(device: Device, pairs: usize) -> [Configuration; 4] {
    let crews = Configuration::new(device).tune("batch", pairs / 2).each_crew();
    // A second worker on the same card stands by. Beside the CPU, the card might not be started for so small a join.
    let (led, shared) = (crews[0].clone().tune("share", "off"), crews[1].clone().tune("share", "on"));
    let in_blocks = |way: &Configuration| way.clone().tune("block-rows", ROWS / 2);
    [in_blocks(&led), in_blocks(&shared), led, shared]
}

/// Moves the fault on until `check` no longer reaches it. In a shared join, the number of a worker's steps varies.
#[track_caller]
fn sweep(way: &Configuration, check: impl Fn(&Configuration) -> Stats) {
    let (mut step, mut missed) = (0, 0);
    while missed < 2 {
        let stats = check(&way.clone().tune("fault", step));
        missed += u32::from(!stats.warnings.iter().any(|warning| warning.contains("failed")));
        assert!(step > 0 || missed == 0, "{way} never failed");
        // Every step is the CPU's to try. A join on the card takes far longer to start.
        step += 1 + if stats.device == "cpu" { 0 } else { step };
    }
}

fn range_survives(device: Device) {
    for (left, right) in sides(ROWS, 3, 4) {
        let problem = Problem::new("faults", left, right, 1.5);
        assert!(problem.has_hits_and_misses());
        for way in each_way(device, problem.hits.len()) {
            sweep(&way, |way| problem.run(way, Form::FULL).pairs());
            if problem.right.is_none() {
                sweep(&way, |way| problem.run(way, Form::FULL).graph());
                sweep(&way, |way| problem.run(way, Form::FULL).count());
            } else {
                sweep(&way, |way| problem.run(way, Form::FULL).stream());
                sweep(&way, |way| problem.run(way, Form::FULL).count_per_row());
            }
        }
    }
}

fn nearest_rows_survive(device: Device) {
    for (left, right) in sides(ROWS, 3, 4) {
        let request = if right.is_none() { nearest(4).with_self() } else { nearest(6).within(1.0) };
        let problem = knn::Problem::new("faults", left, right, 6);
        let answer = problem.answer(request);
        for way in each_way(device, ROWS * 4) {
            sweep(&way, |way| answer.run(way).neighbors());
            sweep(&way, |way| answer.run(way).stream_with_stats().1);
        }
    }
}

fn a_lone_worker_fails(device: Device) {
    let table = lattice(8, ROWS, 3, 4);
    for step in [0, 1] {
        let options = Configuration::new(device).tune("fault", step).options();
        let nearest = KnnJoin::new(table.points(), 3).options(options.clone()).neighbors().unwrap_err();
        for error in
            errors(&RangeJoin::new(table.points(), 1.5).options(options)).into_iter().chain([nearest])
        {
            assert!(matches!(error, Error::Device(_)), "{error:?}");
            assert_mentions(&error, &["failed"]);
        }
    }
    Problem::new("after a fault", table, None, 1.5).check_kernel(&Configuration::new(device));
}
