//! The plan, in words.

use fastrand::Rng;
use nearjoin::{Device, Error, RangeJoin};

use crate::configurations::Configuration;
use crate::generate::uniform;
use crate::table::{Element, Table};

on_each_device!(
    names_the_plan_its_rivals_and_the_size,
    follows_the_hints,
    estimate_follows_eps,
    refuses_what_the_join_refuses,
);

fn table(rows: usize) -> Table {
    Table::new(uniform(&mut Rng::with_seed(9), rows, 3), 3, Element::F32)
}

fn explain(table: &Table, eps: f64, configuration: &Configuration) -> nearjoin::Result<String> {
    RangeJoin::new(table.points(), eps).options(configuration.options()).explain()
}

/// The rest of the line that holds `heading`.
#[track_caller]
pub fn after<'a>(text: &'a str, heading: &str) -> &'a str {
    let found = text.lines().find_map(|line| line.split_once(heading));
    found.unwrap_or_else(|| panic!("{heading:?} is missing from:\n{text}")).1
}

fn names_the_plan_its_rivals_and_the_size(device: Device) {
    for rows in [0, 1, 5000] {
        let text = explain(&table(rows), 0.05, &Configuration::new(device)).unwrap();
        assert!(text.lines().count() >= 3, "{text}");
        assert!(
            ["Plan:", "Rejected:", "Estimated result:"].iter().all(|&word| text.contains(word)),
            "{text}"
        );
        assert!(!text.contains("NaN"), "{text}");
    }
}

fn follows_the_hints(device: Device) {
    for (index, kernel) in [("grid", "direct"), ("tree", "matrix"), ("scan", "direct")] {
        let text = explain(&table(5000), 0.05, &Configuration::forced(device, index, kernel)).unwrap();
        let plan = after(&text, "Plan:");
        assert!(plan.contains(index) && plan.contains(kernel), "{index} and {kernel}:\n{text}");
    }
}

fn estimate_follows_eps(device: Device) {
    let [few, many] = [0.02, 0.5].map(|eps| explain(&table(5000), eps, &Configuration::new(device)).unwrap());
    assert_ne!(after(&few, "Estimated result:"), after(&many, "Estimated result:"));
}

fn refuses_what_the_join_refuses(device: Device) {
    let configuration = Configuration::new(device);
    let result = explain(&table(10), -1.0, &configuration);
    assert!(matches!(result, Err(Error::InvalidArgument(_))), "{result:?}");

    let invalid = Table::from_rows(&[[0.0; 3], [0.0, 0.0, f64::NAN]], Element::F64);
    let result = explain(&invalid, 1.0, &configuration);
    assert!(matches!(result, Err(Error::InvalidValue { row: 1, column: 2, .. })), "{result:?}");
}
