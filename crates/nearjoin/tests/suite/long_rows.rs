//! Very long neighbour lists. The GPU sorts short, medium and long lists in different ways.

use fastrand::Rng;
use nearjoin::Device;

use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::generate::{shuffle_rows, uniform};
use crate::table::{Element, Table};

on_each_device!(
    lists_of_every_length,
    list_longer_than_the_batch,
    hubs_in_a_self_join,
    large_hubs_in_a_self_join
);

/// A two-set join in which left row `i` has `lengths[i]` neighbours, scattered through the right rows.
pub fn lists(lengths: &[u64]) -> Problem {
    let rng = &mut Rng::with_seed(2);
    let centres: Vec<_> =
        (0..lengths.len()).map(|row| [10.0 * (row % 5) as f64, 10.0 * (row / 5) as f64]).collect();
    let mut right = Vec::new();
    for (centre, &length) in centres.iter().zip(lengths) {
        right.extend((0..length).flat_map(|_| centre.map(|value| value + rng.f64() - 0.5)));
    }
    let right = Table::new(shuffle_rows(rng, &right, 2), 2, Element::F64);
    let problem = Problem::new("long lists", Table::from_rows(&centres, Element::F64), Some(right), 1.0);
    assert_eq!(problem.row_counts(), lengths);
    problem
}

/// A self-join of rows on a sphere, which seldom match each other, and of its centre, which matches them all.
/// The centre is the first, the middle and the last row, so that its list is found from either side.
fn hubs(rows: usize) -> Problem {
    const COLUMNS: usize = 19;
    let mut values = uniform(&mut Rng::with_seed(3), rows, COLUMNS);
    for (number, row) in values.chunks_mut(COLUMNS).enumerate() {
        let radius = if [0, rows / 2, rows - 1].contains(&number) { 0.0 } else { 0.99 };
        let norm = row.iter().map(|value| (value - 0.5).powi(2)).sum::<f64>().sqrt();
        row.iter_mut().for_each(|value| *value = (*value - 0.5) * radius / norm);
    }
    let problem = Problem::new("hubs", Table::new(values, COLUMNS, Element::F32), None, 1.0);
    assert_eq!(problem.row_counts()[rows / 2], rows as u64 - 1);
    assert!(problem.has_hits_and_misses());
    problem
}

fn lists_of_every_length(device: Device) {
    let problem = lists(&[
        33, 0, 2049, 1, 255, 20_001, 2, 256, 31, 2047, 257, 0, 32, 2048, 64, 65, 1000, 4096, 4097, 8193,
        70_000, 3,
    ]);
    problem.check_every_form(&Configuration::new(device));
    for configuration in Configuration::each_index(device) {
        problem.check_kernel(&configuration);
    }
}

fn list_longer_than_the_batch(device: Device) {
    let problem = lists(&[5, 3000, 0, 300, 21_000, 1]);
    for batch in [1, 1000] {
        problem.check(&Configuration::new(device).tune("batch", batch), Form::FULL);
        problem.check_every_form(&Configuration::new(device).overflowing(batch));
        for configuration in Configuration::each_index(device) {
            problem.check_kernel(&configuration.overflowing(batch));
        }
    }
}

fn hubs_in_a_self_join(device: Device) {
    let problem = hubs(2200);
    for configuration in Configuration::each_index(device) {
        problem.check(&configuration, Form::FULL);
        problem.run(&configuration.overflowing(problem.hits.len() / 5), Form::FULL).graph();
    }
}

/// The lists of the hubs span three of the pieces that the GPU sorts in shared memory.
fn large_hubs_in_a_self_join(device: Device) {
    let problem = hubs(16_500);
    let configuration = Configuration::new(device);
    let run = problem.run(&configuration, Form::FULL);
    run.pairs();
    run.graph();
}
