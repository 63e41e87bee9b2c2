//! Random kNN joins under random configurations all give the oracle's bytes, whole and streamed.
//!
//! A failure names its seed. `NEARJOIN_SEEDS=17..18` runs that seed alone, and a longer range searches further.

use std::ops::Range;

use fastrand::Rng;
use nearjoin::{Device, Metric};

use super::check::{Problem, Request};
use crate::configurations::Configuration;
use crate::generate;
use crate::properties::{CPU_WIDTHS, seeds_from_environment};

const KS: &[usize] = &[1, 1, 2, 3, 5, 8, 10, 15, 16, 17, 31, 32, 33, 48, 49, 64, 65, 128, 300];

on_each_device!(euclidean, cosine, manhattan, chebyshev);

fn euclidean(device: Device) {
    let (widths, seeds) = if device == Device::Gpu { (&[2, 3, 19][..], 0..60) } else { (CPU_WIDTHS, 0..200) };
    search(device, Metric::Euclidean, widths, seeds);
}

fn cosine(device: Device) {
    search_briefly(device, Metric::Cosine, 1000);
}

fn manhattan(device: Device) {
    search_briefly(device, Metric::Manhattan, 2000);
}

fn chebyshev(device: Device) {
    search_briefly(device, Metric::Chebyshev, 3000);
}

fn search_briefly(device: Device, metric: Metric, first_seed: u64) {
    let (widths, seeds) = if device == Device::Gpu { (&[19][..], 10) } else { (CPU_WIDTHS, 40) };
    search(device, metric, widths, first_seed..first_seed + seeds);
}

/// Checks the problem of each seed. A fifth of them must have a tie for the last place of some list.
fn search(device: Device, metric: Metric, widths: &[usize], seeds: Range<u64>) {
    let (mut problems, mut tied) = (0u32, 0u32);
    for seed in seeds_from_environment().unwrap_or(seeds) {
        let rng = &mut Rng::with_seed(seed);
        let (name, left, right) = generate::inputs(rng, widths);
        let request = Request {
            k: *rng.choice(KS).unwrap(),
            max_distance: (rng.u8(..3) == 0)
                .then(|| generate::radius(rng, metric, &left, right.as_ref().unwrap_or(&left))),
            include_self: right.is_none() && rng.u8(..3) == 0,
        };
        let problem = Problem::under(metric, format!("seed {seed}, {name}"), left, right, request.k + 1);
        let answer = problem.answer(request);
        for _ in 0..2 {
            let places = problem.left.rows() * request.k;
            answer.check(&Configuration::random(
                rng,
                device,
                metric,
                problem.left.shape_beside(problem.right.as_ref()),
                places,
            ));
        }
        problems += 1;
        tied += u32::from(problem.close_calls(request.k, 1.0) > 0);
    }
    assert!(problems < 30 || 5 * tied >= problems, "{tied} of {problems} problems have a tie");
}
