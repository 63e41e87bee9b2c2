//! The plan, in words.

use nearjoin::{Device, KnnJoin, Metric};

use crate::configurations::Configuration;
use crate::explain::after;
use crate::generate::cube;
use crate::table::Element;

on_each_device!(names_the_plan_its_rivals_and_the_size, follows_the_hints, size_follows_k);

fn explain(rows: usize, k: usize, configuration: &Configuration) -> String {
    KnnJoin::new(cube(1, rows, 3, Element::F32).points(), k)
        .options(configuration.options())
        .explain()
        .unwrap()
}

fn names_the_plan_its_rivals_and_the_size(device: Device) {
    for (rows, k) in [(0, 5), (1, 5), (5000, 5), (5000, usize::MAX)] {
        let text = explain(rows, k, &Configuration::new(device));
        assert!(["Plan:", "Rejected:", "Result:"].iter().all(|&word| text.contains(word)), "{text}");
        assert!(!text.contains("NaN"), "{text}");
    }
}

fn follows_the_hints(device: Device) {
    for route in Configuration::each_knn_route(device, Metric::Euclidean, true) {
        let text = explain(5000, 5, &route);
        let plan = after(&text, "Plan:");
        let named =
            |key, values: &[&str]| values.iter().any(|value| route.has(key, value) && plan.contains(value));
        assert!(
            named("index", &["grid", "tree", "scan"]) && named("kernel", &["direct", "matrix", "double"]),
            "{route}:\n{text}"
        );
    }
}

fn size_follows_k(device: Device) {
    let [short, long] = [2, 500].map(|k| explain(5000, k, &Configuration::new(device)));
    assert_ne!(after(&short, "Result:"), after(&long, "Result:"));
}
