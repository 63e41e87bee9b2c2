//! The plan, in words and in the statistics.

use nearjoin::{Device, How};

use super::cells::Kind;
use super::check::{HOWS, Problem};
use super::generate::uniform;
use super::routes::{Route, planned};
use crate::explain::after;
use crate::skip;

on_each_device!(
    names_the_plan_its_rivals_and_the_size,
    estimate_follows_the_keys,
    builds_on_the_side_asked_for
);

fn problem(left: usize, right: usize, distinct: usize) -> Problem {
    Problem::new("uniform", uniform(1, Kind::I64, left, distinct), uniform(2, Kind::I64, right, distinct))
}

fn names_the_plan_its_rivals_and_the_size(device: Device) {
    let route = Route::new(device);
    for (left, right) in [(0, 0), (0, 5), (5, 0), (3000, 500)] {
        let problem = problem(left, right, 1000);
        for how in HOWS {
            let answer = problem.answer(how);
            let (whole, table) =
                (answer.run(&route).join().explain().unwrap(), answer.run(&route).table().explain());
            assert!(whole.contains("Estimated result:"), "{whole}");
            for text in [whole, table] {
                assert!(
                    text.contains("Plan:") && text.contains("Rejected:") && !text.contains("NaN"),
                    "{text}"
                );
            }
        }
    }
}

fn estimate_follows_the_keys(device: Device) {
    let [few, many] = [100_000, 100].map(|distinct| {
        problem(3000, 3000, distinct).answer(How::Inner).run(&Route::new(device)).join().explain().unwrap()
    });
    assert_ne!(after(&few, "Estimated result:"), after(&many, "Estimated result:"));
}

fn builds_on_the_side_asked_for(device: Device) {
    let problem = problem(3000, 500, 1000);
    for how in HOWS {
        for side in ["left", "right"] {
            let stats = problem.answer(how).run(&Route::new(device).tune("build", side)).pairs();
            assert_eq!(planned(&stats, "build"), side, "{how:?}");
        }
    }
}

#[test]
fn follows_the_hints_gpu() {
    if !skip::has_gpu() {
        return;
    }
    let problem = problem(3000, 3000, 100_000);
    let plan = |key, value, choice| {
        planned(&problem.answer(How::Inner).run(&Route::new(Device::Gpu).tune(key, value)).pairs(), choice)
    };
    assert_eq!(plan("partitioned", "on", "variant"), "partitioned");
    assert_eq!(plan("partitioned", "off", "variant"), "plain");
    assert_eq!(plan("transfer", "copy", "passes"), "1");
    assert!(plan("table-rows", "1000", "passes").parse::<u32>().unwrap() >= 3);
    assert_eq!(plan("transfer", "copy", "transfer"), "copy");
}
