//! Real data sets, against brute force and a published ground truth.

use std::sync::OnceLock;

use nearjoin::{Device, Metric};
use rayon::prelude::*;

use super::check::{Problem, nearest};
use crate::configurations::Configuration;
use crate::data::load;
use crate::oracle::{self, Hit};
use crate::table::Table;

on_each_device!(sift_ground_truth, large_letter, large_shuttle);

const K: usize = 10;

/// The published lists order their ties in another way.
fn sift_ground_truth(device: Device) {
    let files = ["siftsmall_query.fvecs", "siftsmall_base.npy", "siftsmall_groundtruth.ivecs"];
    let [Some(queries), Some(base), Some(truth)] = files.map(load) else { return };
    let problem = Problem::new("SIFT", queries.clone(), Some(base.clone()), 100);
    for (query, list) in problem.ranking.iter().enumerate() {
        let hit = |&row: &f64| {
            let distance = oracle::distance(Metric::Euclidean, queries.row(query), base.row(row as usize));
            Hit::new(query as u32, row as u32, distance)
        };
        let published = oracle::first_by_distance(truth.row(query).iter().map(hit).collect(), 100);
        assert_eq!(*list, published);
    }
    let answer = problem.answer(nearest(100));
    answer.check(&Configuration::new(device));
    answer.check_routes(device);
}

fn large_letter(device: Device) {
    static PROBLEM: OnceLock<Problem> = OnceLock::new();
    check(device, "uci_letter.npy", &PROBLEM);
}

fn large_shuttle(device: Device) {
    static PROBLEM: OnceLock<Problem> = OnceLock::new();
    check(device, "uci_shuttle.npy", &PROBLEM);
}

/// Each index, and the planner's choice. The two devices share the `problem`.
fn check(device: Device, name: &str, problem: &OnceLock<Problem>) {
    let Some(table) = load(name) else { return };
    let problem = problem.get_or_init(|| Problem::ranked(name, table.clone(), brute_force(&table)));
    let answer = problem.answer(nearest(K));
    answer.check(&Configuration::new(device));
    for (index, kernel) in [("grid", "direct"), ("tree", "direct"), ("scan", "matrix")] {
        answer.run(&Configuration::forced(device, index, kernel)).neighbors();
    }
}

/// What `oracle::nearest` gives, about ten times as fast. Every pair gets a sum in `f32`, which holds these values
/// exactly, and those that come near the `K`-th distance so far get the reference distance.
fn brute_force(table: &Table) -> Vec<Vec<Hit>> {
    const LANES: usize = 32;
    assert!(table.values.iter().all(|&value| f64::from(value as f32) == value));
    let (rows, columns) = (table.rows(), table.columns);
    let value = |row: usize, column: usize| if row < rows { table.row(row)[column] as f32 } else { f32::NAN };
    let blocks: Vec<[f32; LANES]> = (0..rows.div_ceil(LANES) * columns)
        .map(|at| std::array::from_fn(|lane| value(at / columns * LANES + lane, at % columns)))
        .collect();
    let list = |row: usize| {
        let query: Vec<_> = (0..columns).map(|column| value(row, column)).collect();
        let (mut best, mut reach) = (Vec::new(), f32::INFINITY);
        for (number, block) in blocks.chunks(columns).enumerate() {
            let mut sums = [0f32; LANES];
            for (own, others) in query.iter().zip(block) {
                sums.iter_mut().zip(others).for_each(|(sum, other)| *sum += (own - other) * (own - other));
            }
            if !sums.iter().fold(false, |any, &sum| any | (sum <= reach)) {
                continue;
            }
            let near = (number * LANES..).zip(sums).filter(|&(other, sum)| sum <= reach && other != row);
            best.extend(near.map(|(other, _)| {
                Hit::new(
                    row as u32,
                    other as u32,
                    oracle::distance(Metric::Euclidean, table.row(row), table.row(other)),
                )
            }));
            best = oracle::first_by_distance(best, K);
            reach = best.get(K - 1).map_or(reach, |last| last.distance().powi(2) as f32 * 1.001);
        }
        best
    };
    (0..rows).into_par_iter().map(list).collect()
}
