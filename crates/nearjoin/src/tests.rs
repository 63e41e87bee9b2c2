//! Tests that need to reach inside.

use crate::api::{RangeJoin, devices};
use crate::data::Points;
use crate::options::{Device, Options};

/// Each row has a partner a hair inside or outside eps, so only the bound and the re-check can tell them apart.
fn the_bound_is_needed(device: Device) {
    const COLUMNS: usize = 24;
    let mut random = fastrand::Rng::with_seed(7);
    let (mut values, mut expected) = (Vec::new(), Vec::new());
    for pair in 0..500 {
        let row: Vec<f64> = (0..COLUMNS).map(|_| 4.0 * random.f64()).collect();
        let length = if pair % 2 == 0 { 1.0 - 1e-12 } else { 1.0 + 1e-12 };
        values.extend(
            row.iter().copied().chain(row.iter().map(|value| value + length / (COLUMNS as f64).sqrt())),
        );
        expected.extend((pair % 2 == 0).then_some(2 * pair));
    }
    let join = |reckless| {
        let options = Options::new()
            .device(device)
            .tune("kernel", "matrix")
            .tune("filter-dims", "24")
            .tune("reckless", reckless);
        RangeJoin::new(Points::new(&values, COLUMNS).unwrap(), 1.0).options(options).pairs().unwrap()
    };
    let (careful, reckless) = (join("off"), join("on"));
    assert_eq!(careful.left, expected);
    if careful.stats.plan["kernel"] == "matrix" {
        let lost = expected.iter().filter(|row| !reckless.left.contains(row)).count();
        assert!(lost > 20, "with no bound, only {lost} pairs were lost");
    } else {
        crate::runtime::testing::skip("NEARJOIN_REQUIRE_GPU", "this card has no matrix kernel");
    }
}

#[test]
fn cpu_loses_pairs_without_the_bound() {
    the_bound_is_needed(Device::Cpu);
}

#[test]
fn gpu_loses_pairs_without_the_bound() {
    match devices() {
        devices if devices.has_gpu() => the_bound_is_needed(Device::Gpu),
        devices => crate::runtime::testing::skip("NEARJOIN_REQUIRE_GPU", devices),
    }
}
