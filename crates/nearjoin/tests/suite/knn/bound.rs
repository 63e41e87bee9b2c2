//! Inputs built to break the kernels' error bounds: a last place that is decided by the last bits, and values that
//! no one scale suits.

use fastrand::Rng;
use nearjoin::Device;

use super::check::{Problem, nearest};
use crate::bound::Trap;
use crate::configurations::Configuration;
use crate::generate::{cube, shuffle_rows, uniform};
use crate::table::Element::{F16, F32, F64};
use crate::table::Table;

on_each_device!(
    traps_in_narrow_rows,
    traps_in_middling_rows,
    traps_in_wide_rows,
    shells,
    queries_far_outside,
    queries_in_a_speck,
    outliers_on_both_sides,
    tiny_magnitudes,
    mixed_types,
);

/// The satellites of a centre are all but equally far from it, and `k` takes three of the seven.
fn traps(device: Device, columns: usize, rows: usize) {
    for trap in Trap::ALL {
        let range = trap.problem(rows, columns);
        let problem = Problem::new(format!("{trap:?}"), range.left, range.right, 4);
        assert!(problem.close_calls(3, 1.001) > 0, "{trap:?} in {columns} columns");
        let answer = problem.answer(nearest(3));
        answer.check_routes(device);
        let matrix = Configuration::forced(device, "scan", "matrix");
        let others = if device == Device::Gpu {
            matrix.each("wgmma", &["off"])
        } else {
            matrix.each_lower_simd_level()
        };
        answer.run(&others[trap as usize % others.len()]).neighbors();
    }
}

/// The rows of a clump differ only in their first columns, so the CPU's looks have no slack on them.
#[test]
fn clumps_that_share_their_last_columns() {
    let rng = &mut Rng::with_seed(7);
    for columns in [96, 97, 163, 1100] {
        let mut values = uniform(rng, 90, columns).repeat(7);
        values
            .chunks_mut(columns)
            .for_each(|row| row[..5].iter_mut().for_each(|value| *value += 0.1 * rng.f64()));
        (values[0], values[2 * columns - 1]) = (1e6, -1e6);
        let problem =
            Problem::new("clumps", Table::new(shuffle_rows(rng, &values, columns), columns, F32), None, 4);
        for index in ["scan", "tree"] {
            let matrix = Configuration::forced(Device::Cpu, index, "matrix").tune("reorder", "off");
            for route in matrix.each("symmetry", &["on", "off"]).iter().chain(&matrix.each_lower_simd_level())
            {
                problem.answer(nearest(3)).check(route);
            }
        }
    }
}

fn traps_in_narrow_rows(device: Device) {
    traps(device, 3, 1104);
}

fn traps_in_middling_rows(device: Device) {
    traps(device, 19, 1104);
}

fn traps_in_wide_rows(device: Device) {
    traps(device, 200, 272);
}

/// For the centre of a sphere every row is a candidate to the end, however many more than `k` there are.
fn shells(device: Device) {
    let rng = &mut Rng::with_seed(1);
    for (columns, element) in [(3, F64), (19, F32), (19, F64)] {
        let mut values = uniform(rng, 1500, columns);
        for (number, row) in values.chunks_mut(columns).enumerate() {
            let radius = if number % 700 == 9 { 0.0 } else { 1.0 };
            let norm = row.iter().map(|value| (value - 0.5).powi(2)).sum::<f64>().sqrt();
            row.iter_mut().for_each(|value| *value = (*value - 0.5) * radius / norm);
        }
        let table = Table::new(values, columns, element);
        let centres = cube(2, 40, columns, F64).map(|value| value * 1e-15);
        let other = Problem::new("shell", centres, Some(table.clone()), 129);
        for k in [4, 32, 64, 128] {
            assert_eq!(other.close_calls(k, 1.000_001), 40);
            other.answer(nearest(k)).check_routes(device);
        }
        Problem::new("shell", table, None, 10).answer(nearest(10)).check_routes(device);
    }
}

/// From far enough away, all the right rows are at the same distance.
fn queries_far_outside(device: Device) {
    for columns in [2, 19] {
        let right = cube(3, 600, columns, F32);
        for factor in [1e3, 1e5, 1e8, 1e15, 1e20, 1e40, 1e140] {
            let mut left = cube(4, 40, columns, F64).values;
            // Some queries stay inside, and some are far out in one column alone.
            left[10 * columns..20 * columns].iter_mut().step_by(columns).for_each(|value| *value *= -factor);
            left[20 * columns..].iter_mut().for_each(|value| *value = (*value - 0.5) * factor);
            let left = Table::new(left, columns, F64);
            let problem = Problem::new(format!("{factor:e} times"), left, Some(right.clone()), 70);
            for request in [nearest(5), nearest(70).within(factor / 2.0)] {
                problem.answer(request).check_routes(device);
            }
        }
    }
}

fn queries_in_a_speck(device: Device) {
    for (columns, size) in [(2, 1e-6), (19, 1e-12), (19, 1e-100)] {
        let speck = |seed, rows| cube(seed, rows, columns, F64).map(|value| value * size);
        let right =
            [speck(5, 300).values, cube(6, 500, columns, F64).map(|value| value - 0.5).values].concat();
        let right = Table::new(shuffle_rows(&mut Rng::with_seed(7), &right, columns), columns, F64);
        let problem = Problem::new(format!("a speck of {size:e}"), speck(8, 70), Some(right), 5);
        problem.answer(nearest(5)).check_routes(device);
    }
}

/// The outliers are each other's neighbours, and a long list has to reach them.
fn outliers_on_both_sides(device: Device) {
    let rng = &mut Rng::with_seed(9);
    for (columns, element, wild) in [(2, F32, 3e38), (19, F32, 1e7), (2, F64, 1e12), (19, F64, 1e150)] {
        let mut values = uniform(rng, 300, columns);
        for row in [0, 77, 78, 150, 298, 299] {
            values[row * columns + row % 2] = wild * (rng.f64() * 2.0 - 1.0);
        }
        let problem = Problem::new("outliers", Table::new(values, columns, element), None, 296);
        for k in [2, 296] {
            problem.answer(nearest(k)).check_routes(device);
        }
    }
}

/// Subnormal values in each type, and `f64` values whose squares are subnormal or 0.
fn tiny_magnitudes(device: Device) {
    for columns in [2, 19] {
        for (element, scale) in [(F16, 3e-6), (F32, 1e-42), (F64, 1e-148), (F64, 1e-161), (F64, 1e-170)] {
            let values = cube(10, 70, columns, F64).map(|value| value * scale).values;
            let problem =
                Problem::new(format!("times {scale:e}"), Table::new(values, columns, element), None, 4);
            problem.answer(nearest(4)).check_routes(device);
        }
    }
}

/// Narrowing the `f64` side would merge its rows.
fn mixed_types(device: Device) {
    for columns in [2, 19] {
        let single = cube(11, 60, columns, F32).map(|value| value + 100.0);
        let rng = &mut Rng::with_seed(12);
        let double = Table::new(single.values.repeat(8), columns, F64).map(|value| value + rng.f64() * 1e-9);
        for (left, right) in [(single.clone(), double.clone()), (double, single)] {
            Problem::new("mixed", left, Some(right), 3).answer(nearest(3)).check_routes(device);
        }
    }
}
