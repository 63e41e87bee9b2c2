//! The GPU's scan with the matrix kernel, where a first round nominates rows that seem near. That takes over a thousand right rows.

use fastrand::Rng;
use nearjoin::{Device, Metric};

use super::check::{Problem, nearest};
use crate::configurations::Configuration;
use crate::generate::{cube, uniform};
use crate::skip;
use crate::table::Element::{F32, F64};
use crate::table::Table;

/// With each instruction, and each pair from one side or from both.
fn routes() -> Vec<Configuration> {
    let scan = Configuration::forced(Device::Gpu, "scan", "matrix");
    scan.each("wgmma", &["on", "off"])
        .iter()
        .flat_map(|route| route.each("symmetry", &["on", "off"]))
        .collect()
}

/// Wild rows must not win every group.
#[test]
fn few_rows_are_measured_gpu() {
    if !skip::has_gpu() {
        return;
    }
    for (columns, rows, wild) in [(19, 5000, 0), (19, 5000, 40), (200, 1025, 0)] {
        let mut values = uniform(&mut Rng::with_seed(1), rows, columns);
        (0..wild).for_each(|row| values[101 * row * columns + row % columns] = 1e6 + row as f64);
        let problem = Problem::new("nominees", Table::new(values, columns, F32), None, 10);
        for route in routes() {
            let stats = serde_json::to_value(problem.answer(nearest(10)).run(&route).neighbors()).unwrap();
            let measured = stats["counters"]["rechecked"].as_u64().unwrap() as usize;
            assert!(stats["plan"]["kernel"] != "matrix" || measured < rows * (64 + 2 * wild), "{stats}");
        }
    }
}

/// Only the last columns tell a few rows from the rest, so a filter without them leaves those rows every other as a candidate.
#[test]
fn crowds_of_candidates_gpu() {
    if !skip::has_gpu() {
        return;
    }
    let mut values = uniform(&mut Rng::with_seed(2), 6000, 19);
    values.chunks_mut(19).step_by(100).enumerate().for_each(|(place, row)| row[18] = 3.0 * place as f64);
    let problem = Problem::new("crowds", Table::new(values, 19, F32), None, 5);
    for route in routes() {
        problem.answer(nearest(5)).check(&route.tune("reorder", "off").tune("filter-dims", 16));
    }
}

/// The last tile is all but empty, or just full, and the longest list has too few right rows for its groups.
#[test]
fn sizes_round_the_groups_gpu() {
    if !skip::has_gpu() {
        return;
    }
    for (right, metric) in [(1023, Metric::Euclidean), (1024, Metric::Cosine), (2049, Metric::Euclidean)] {
        let problem =
            Problem::under(metric, "sizes", cube(2, 600, 19, F64), Some(cube(3, right, 19, F32)), 32);
        for (k, route) in [1, 15, 16, 31, 32].into_iter().zip(routes().iter().cycle()) {
            problem.answer(nearest(k)).check(route);
        }
    }
}

/// The kernel cannot tell these rows apart.
#[test]
fn twins_and_clumps_gpu() {
    if !skip::has_gpu() {
        return;
    }
    let rng = &mut Rng::with_seed(4);
    for clumps in [1, 3, 100] {
        let mut values = uniform(rng, clumps, 19).repeat(1500 / clumps);
        values.iter_mut().for_each(|value| *value += 1e-9 * rng.f64());
        values[..19].fill(2.0);
        values[40] = f64::NAN;
        let problem = Problem::new(format!("{clumps} clumps"), Table::new(values, 19, F64), None, 15);
        for (request, route) in [nearest(15), nearest(5).with_self(), nearest(15).within(0.1), nearest(1)]
            .into_iter()
            .zip(routes())
        {
            problem.answer(request).check(&route);
        }
    }
}
