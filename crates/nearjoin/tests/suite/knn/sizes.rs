//! Lengths of list, widths, and numbers and orders of rows at which a search changes its method.

use nearjoin::{Device, KnnJoin, Metric};

use super::check::{Problem, nearest};
use crate::check::assert_same;
use crate::configurations::Configuration;
use crate::generate::cube;
use crate::oracle;
use crate::table::Element::{F32, F64};
use crate::table::Table;
use crate::tree::clustered;

on_each_device!(
    every_k_in_narrow_rows,
    every_k_in_wide_rows,
    k_round_the_number_of_rows,
    k_in_the_thousands,
    any_k_streams,
    every_width,
    widest_rows,
    few_against_many,
    sorted_rows,
    slices_of_every_size,
    grid_hands_over_its_sparse_rows,
    grid_hands_over_rows_beside_a_crowd,
    large_self_join,
);

fn every_k(device: Device, columns: usize) {
    let table = cube(1, 330, columns, F32);
    let own = Problem::new("uniform", table.clone(), None, 257);
    let other = Problem::new("uniform", cube(2, 70, columns, F64), Some(table), 257);
    for k in [1, 2, 8, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 127, 128, 129, 257] {
        own.answer(nearest(k)).check_routes(device);
        other.answer(nearest(k)).check_routes(device);
    }
    for k in [1, 2, 17, 33, 64, 65] {
        own.answer(nearest(k).with_self()).check_routes(device);
    }
}

fn every_k_in_narrow_rows(device: Device) {
    every_k(device, 3);
}

fn every_k_in_wide_rows(device: Device) {
    every_k(device, 19);
}

fn k_round_the_number_of_rows(device: Device) {
    for rows in [2, 17, 65, 129] {
        let table = cube(3, rows, 2, F64);
        let own = Problem::new("uniform", table.clone(), None, rows + 1);
        let other = Problem::new("uniform", cube(4, 40, 2, F64), Some(table), rows + 1);
        for k in rows - 1..=rows + 1 {
            own.answer(nearest(k)).check_routes(device);
            own.answer(nearest(k).with_self()).check_routes(device);
            other.answer(nearest(k)).check_routes(device);
        }
    }
}

fn k_in_the_thousands(device: Device) {
    for (columns, k) in [(2, 1000), (19, 2049), (2, 8200)] {
        let problem =
            Problem::new("uniform", cube(5, 35, columns, F32), Some(cube(6, 9000, columns, F32)), k);
        problem.answer(nearest(k)).check_routes(device);
    }
    Problem::new("uniform", cube(7, 1100, 2, F32), None, 1025).answer(nearest(1025)).check_routes(device);
}

fn any_k_streams(device: Device) {
    let problem = Problem::new("uniform", cube(8, 90, 2, F64), None, usize::MAX);
    for request in [nearest(usize::MAX), nearest(usize::MAX).with_self(), nearest(1 << 32).within(0.3)] {
        let answer = problem.answer(request);
        for route in answer.routes(device) {
            answer.run(&route).stream();
        }
    }
}

fn every_width(device: Device) {
    let widths: &[usize] = match device {
        Device::Gpu => &[1, 200],
        _ => &[1, 2, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 200, 384],
    };
    for &columns in widths {
        let problem = Problem::new("uniform", cube(9, 270, columns, F32), None, 10);
        problem.answer(nearest(10)).check_routes(device);
    }
}

fn widest_rows(device: Device) {
    let problem = Problem::new("uniform", cube(10, 140, 1100, F32), None, 10);
    let answer = problem.answer(nearest(10));
    for route in
        answer.routes(device).iter().filter(|route| device == Device::Cpu || !route.has("index", "grid"))
    {
        answer.run(route).neighbors();
    }
}

fn few_against_many(device: Device) {
    for (columns, rows) in [(3, 40_001), (19, 9000)] {
        let many = clustered(rows, columns);
        for few in [1, 33] {
            let few = cube(11, few, columns, F64);
            let forward = Problem::new("few queries", few.clone(), Some(many.clone()), 70);
            forward.answer(nearest(1)).check_routes(device);
            forward.answer(nearest(70)).check_routes(device);
            Problem::new("many queries", many.clone(), Some(few), 3).answer(nearest(3)).check_routes(device);
        }
    }
}

/// In one of the two orders each right row is nearer than all before it, so a bound never gets ahead of the scan.
fn sorted_rows(device: Device) {
    for columns in [2, 19] {
        let mut rows: Vec<_> =
            cube(12, 1500, columns, F32).values.chunks(columns).map(<[f64]>::to_vec).collect();
        rows.iter_mut().for_each(|row| row[0] *= 1000.0);
        rows.sort_by(|a, b| a[0].total_cmp(&b[0]));
        for order in ["rising", "falling"] {
            let table = Table::new(rows.concat(), columns, F32);
            let own = Problem::new(order, table.clone(), None, 10);
            own.answer(nearest(10)).check_routes(device);
            let other = Problem::new(order, cube(13, 40, columns, F32), Some(table), 70);
            other.answer(nearest(10)).check_routes(device);
            other.answer(nearest(70)).check_routes(device);
            rows.reverse();
        }
    }
}

fn slices_of_every_size(device: Device) {
    for (rows, batch) in [(20, 1), (20, 13), (600, 1000), (600, 3599)] {
        let problem = Problem::new("uniform", cube(14, rows, 3, F32), None, 6);
        let answer = problem.answer(nearest(6));
        for route in answer.routes(device) {
            let sliced = route.tune("batch", batch);
            let run = answer.run(&sliced);
            run.neighbors();
            assert!(run.stream() > 1 || 2 * batch > answer.pairs(), "{sliced}: one batch");
        }
    }
}

/// No one radius suits clusters of four sizes, so both the grid and the tree behind it have rows to answer.
fn grid_hands_over_its_sparse_rows(device: Device) {
    let problem = Problem::new("clusters", clustered(3000, 3), None, 8);
    let stats = problem.answer(nearest(8)).run(&Configuration::forced(device, "grid", "direct")).neighbors();
    let text = format!("{stats:?}");
    let counter = text.split_once("\"handed-over\": ").unwrap_or_else(|| panic!("no counter in {text}")).1;
    let handed: usize = counter.split([',', '}']).next().unwrap().parse().unwrap();
    assert!((1..3000).contains(&handed), "{handed} rows were handed over");
}

/// The left rows are spread evenly, so their sample says nothing of the speck that holds most right rows.
fn grid_hands_over_rows_beside_a_crowd(device: Device) {
    let speck = cube(5, 150_000, 2, F64).map(|value| 0.5 + 1e-6 * value);
    let right = Table::new([cube(6, 3000, 2, F64).values, speck.values].concat(), 2, F64);
    let problem = Problem::new("a speck", cube(7, 600, 2, F64), Some(right), 8);
    let grid = Configuration::forced(device, "grid", "direct");
    problem.answer(nearest(8)).check(&grid.clone().tune("indexed-dims", 1));
    problem.answer(nearest(8)).check(&grid.tune("indexed-dims", 0).tune("sortidu", "off"));
}

/// Too many rows for the oracle, which checks the first of them. All the routes must agree on the rest.
fn large_self_join(device: Device) {
    const K: usize = 10;
    let table = clustered(20_001, 19);
    let join = |configuration: &Configuration| {
        let found = KnnJoin::new(table.points(), K).options(configuration.options()).neighbors().unwrap();
        configuration.assert_obeyed(&found.stats);
        found
    };
    let expected = join(&Configuration::new(device));
    let first = oracle::nearest(Metric::Euclidean, &table.values[..100 * 19], Some(&table.values), 19, K + 1);
    let first: Vec<_> =
        first.iter().flat_map(|list| &list[1..]).map(|hit| (hit.right, hit.distance())).collect();
    let found: Vec<_> = (0..first.len()).map(|at| (expected.indices[at], expected.distances[at])).collect();
    assert_same(&found, &first, "the first lists");

    for route in Configuration::each_knn_route(device, Metric::Euclidean, true) {
        let found = join(&route);
        assert_same(&found.indices, &expected.indices, &format!("{route}: rows"));
        assert_same(&found.distances, &expected.distances, &format!("{route}: distances"));
    }
}
