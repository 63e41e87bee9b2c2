//! Random problems under random configurations all give the oracle's bytes.
//!
//! A failure names its seed. `NEARJOIN_SEEDS=17..18` runs that seed alone, and a longer range searches further.

use std::ops::Range;

use fastrand::Rng;
use nearjoin::{Device, Metric};

use crate::check::Form;
use crate::configurations::Configuration;
use crate::generate;

pub const CPU_WIDTHS: &[usize] =
    &[1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 32, 33, 64, 65, 130];
/// Few, since the GPU's kernels are compiled anew for each.
const GPU_WIDTHS: &[usize] = &[1, 2, 3, 8, 19];
const GPU_METRIC_WIDTHS: &[usize] = &[3, 19];

on_each_device!(tuning_never_changes_the_answer, tuning_never_changes_the_answer_in_other_metrics);

fn tuning_never_changes_the_answer(device: Device) {
    let (widths, seeds) = if device == Device::Gpu { (GPU_WIDTHS, 0..70) } else { (CPU_WIDTHS, 0..150) };
    search(device, &[Metric::Euclidean], widths, seeds, 0.6);
}

/// More of these problems match everything or nothing: on a wide lattice, all Chebyshev distances are equal.
fn tuning_never_changes_the_answer_in_other_metrics(device: Device) {
    let (widths, seeds) =
        if device == Device::Gpu { (GPU_METRIC_WIDTHS, 0..36) } else { (CPU_WIDTHS, 0..72) };
    search(device, &[Metric::Cosine, Metric::Manhattan, Metric::Chebyshev], widths, seeds, 0.4);
}

/// Checks the problem of each seed. At least the share `least_mixed` of them must have both hits and misses.
fn search(device: Device, metrics: &[Metric], widths: &[usize], seeds: Range<u64>, least_mixed: f64) {
    let (mut problems, mut mixed) = (0u32, 0u32);
    for seed in seeds_from_environment().unwrap_or(seeds) {
        let problem = generate::problem(seed, metrics[seed as usize % metrics.len()], widths);
        let rng = &mut Rng::with_seed(!seed);
        let shape = problem.left.shape_beside(problem.right.as_ref());
        for form in [Form::FULL, rng.choice(Form::ALL).unwrap()] {
            let configuration = Configuration::random(rng, device, problem.metric, shape, problem.hits.len());
            problem.check(&configuration, form);
        }
        problems += 1;
        mixed += u32::from(problem.has_hits_and_misses());
    }
    assert!(
        problems < 30 || f64::from(mixed) >= least_mixed * f64::from(problems),
        "{mixed} of {problems} problems have hits and misses"
    );
}

pub fn seeds_from_environment() -> Option<Range<u64>> {
    let text = std::env::var("NEARJOIN_SEEDS").ok()?;
    let parse = || text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    Some(parse().filter(|seeds| !seeds.is_empty()).expect("NEARJOIN_SEEDS takes a range such as 0..1000"))
}
