//! Random joins under random hints all give the oracle's rows and groups, whole and in parts.
//!
//! A failure names its seed. `NEARJOIN_SEEDS=17..18` runs that seed alone, and a longer range searches further.

use std::ops::Range;

use fastrand::Rng;
use nearjoin::{Device, Side};

use super::check::{HOWS, Problem};
use super::routes::Route;
use super::{generate, oracle};
use crate::properties::seeds_from_environment;

on_each_device!(tuning_never_changes_the_rows, tuning_never_changes_the_groups);

fn seeds(device: Device) -> Range<u64> {
    seeds_from_environment().unwrap_or(if device == Device::Gpu { 0..120 } else { 0..600 })
}

fn route(rng: &mut Rng, device: Device, problem: &Problem) -> Route {
    Route::random(rng, device, problem.rows(Side::Left).max(problem.rows(Side::Right)))
}

fn tuning_never_changes_the_rows(device: Device) {
    let (mut problems, mut mixed) = (0u32, 0u32);
    for seed in seeds(device) {
        let rng = &mut Rng::with_seed(seed);
        let problem = generate::problem(rng, format!("seed {seed}"));
        for _ in 0..2 {
            let answer = problem.answer(rng.choice(HOWS).unwrap());
            let route = route(rng, device, &problem);
            let run = answer.run(&route);
            run.pairs();
            run.count();
            run.stream_parts(&generate::parts(rng, problem.rows(Side::Left)));
            run.count_parts(&generate::parts(rng, problem.rows(Side::Left)));
        }
        problems += 1;
        mixed += u32::from(problem.has_hits_and_misses());
    }
    assert!(
        problems < 30 || 5 * mixed >= 2 * problems,
        "{mixed} of {problems} problems have hits and misses"
    );
}

fn tuning_never_changes_the_groups(device: Device) {
    let (mut problems, mut several) = (0u32, 0u32);
    for seed in seeds(device) {
        let rng = &mut Rng::with_seed(!seed);
        let problem = generate::problem(rng, format!("seed {seed}"));
        let how = rng.choice(HOWS).unwrap();
        let (answer, request) = (problem.answer(how), generate::request(rng, &problem, how));
        let expected = oracle::aggregate(&answer.rows, &request);
        answer.run(&route(rng, device, &problem)).aggregate(&request, &expected);
        let parts = generate::parts(rng, problem.rows(Side::Left));
        answer.run(&route(rng, device, &problem)).aggregate_parts(&request, &expected, &parts);
        problems += 1;
        several += u32::from(expected.is_ok_and(|groups| groups.len() > 1));
    }
    assert!(problems < 30 || 3 * several >= problems, "{several} of {problems} problems have several groups");
}
