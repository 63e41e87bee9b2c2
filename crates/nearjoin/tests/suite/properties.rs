//! Random problems under random configurations all give the oracle's bytes.
//!
//! A failure names its seed. `NEARJOIN_SEEDS=17..18` runs that seed alone, and a longer range searches further.

use std::ops::Range;

use fastrand::Rng;
use nearjoin::Device;

use crate::check::Form;
use crate::configurations::Configuration;
use crate::generate;

const CPU_WIDTHS: &[usize] =
    &[1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 32, 33, 64, 65, 130];
/// Few, since the GPU's kernels are compiled anew for each.
const GPU_WIDTHS: &[usize] = &[1, 2, 3, 8, 19];

on_each_device!(tuning_never_changes_the_answer);

fn tuning_never_changes_the_answer(device: Device) {
    let (widths, seeds) = if device == Device::Gpu { (GPU_WIDTHS, 0..120) } else { (CPU_WIDTHS, 0..500) };
    let seeds = seeds_from_environment().unwrap_or(seeds);
    let (mut problems, mut mixed) = (0, 0);
    for seed in seeds {
        let problem = generate::problem(seed, widths);
        let rng = &mut Rng::with_seed(!seed);
        for form in [Form::FULL, rng.choice(Form::ALL).unwrap()] {
            problem
                .check(&Configuration::random(rng, device, problem.left.columns, problem.hits.len()), form);
        }
        problems += 1;
        mixed += usize::from(problem.has_hits_and_misses());
    }
    assert!(
        problems < 100 || mixed * 3 >= problems * 2,
        "{mixed} of {problems} problems have hits and misses"
    );
}

fn seeds_from_environment() -> Option<Range<u64>> {
    let text = std::env::var("NEARJOIN_SEEDS").ok()?;
    let parse = || text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    Some(parse().filter(|seeds| !seeds.is_empty()).expect("NEARJOIN_SEEDS takes a range such as 0..1000"))
}
