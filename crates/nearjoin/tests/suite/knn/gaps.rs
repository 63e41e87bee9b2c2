//! Lists with missing neighbours: skipped rows, empty sides and a short `max_distance`.

use std::ops::Range;

use nearjoin::{Device, Metric};

use super::check::{Problem, nearest};
use crate::configurations::Configuration;
use crate::generate::cube;
use crate::table::Element::F64;
use crate::table::Table;

on_each_device!(skipped_rows, zero_vectors_are_skipped, empty_sides, max_distance_cuts_lists);

/// Random rows, with `value` all through those in `gaps`.
fn with_gaps(seed: u64, columns: usize, gaps: &[Range<usize>], value: f64) -> Table {
    let mut values = cube(seed, 400, columns, F64).values;
    gaps.iter().for_each(|gap| values[gap.start * columns..gap.end * columns].fill(value));
    Table::new(values, columns, F64)
}

/// The longer gaps hold whole slices.
fn skipped_rows(device: Device) {
    for gaps in [[0..1, 200..201, 399..400], [0..130, 170..171, 250..400], [3..200, 201..390, 391..400]] {
        let (left, right) = (with_gaps(1, 2, &gaps, f64::NAN), with_gaps(2, 2, &gaps, f64::INFINITY));
        let own = Problem::new("gaps", left.clone(), None, 6);
        let other = Problem::new("gaps", left, Some(right), 6);
        for answer in [own.answer(nearest(6)), own.answer(nearest(6).with_self()), other.answer(nearest(6))] {
            for route in answer.routes(device) {
                answer.run(&route).neighbors();
                answer.check(&route.tune("batch", 600));
            }
        }
        own.answer(nearest(1).with_self()).check(&Configuration::new(device));
    }
}

fn zero_vectors_are_skipped(device: Device) {
    let table = with_gaps(3, 19, &[0..2, 100..140, 399..400], 0.0);
    Problem::under(Metric::Cosine, "gaps", table, None, 6)
        .answer(nearest(6).with_self())
        .check_routes(device);
}

fn empty_sides(device: Device) {
    let table = |rows: &[[f64; 2]]| Table::from_rows(rows, F64);
    let sides = [table(&[]), table(&[[1.0, 2.0]]), table(&[[f64::NAN, 2.0]; 3])];
    for left in &sides {
        let own = Problem::new("empty", left.clone(), None, 2);
        let others =
            sides.each_ref().map(|right| Problem::new("empty", left.clone(), Some(right.clone()), 2));
        let answers = [&own].into_iter().chain(&others).map(|problem| problem.answer(nearest(2)));
        for answer in answers.chain([own.answer(nearest(2).with_self())]) {
            answer.check(&Configuration::new(device));
            answer.routes(device).iter().for_each(|route| answer.check(route));
        }
    }
}

/// Each limit is the distance of an actual neighbour, the number just below it, or an extreme.
fn max_distance_cuts_lists(device: Device) {
    for (metric, columns) in [(Metric::Euclidean, 3), (Metric::Euclidean, 19), (Metric::Cosine, 19)] {
        let problem = Problem::under(metric, "uniform", cube(4, 400, columns, F64), None, 70);
        for k in [5, 70] {
            let edge = problem.ranking[0][k - 2].distance();
            let lengths = |limit| problem.answer(nearest(k).within(limit)).lists[0].len();
            assert_eq!([edge, edge.next_down()].map(lengths), [k - 1, k - 2]);
            for limit in [edge, edge.next_down(), 0.0, 1e-150, f64::MAX, f64::INFINITY] {
                problem.answer(nearest(k).within(limit)).check_routes(device);
            }
        }
        problem.answer(nearest(5).within(0.0).with_self()).check(&Configuration::new(device));
    }
}
