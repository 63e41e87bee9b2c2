//! Inputs built to break the bounds of bytes and of the rotation.

use fastrand::Rng;
use nearjoin::{Device, Metric, Stats};

use crate::bound::Trap;
use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::crew::counter;
use crate::generate::uniform;
use crate::knn::check::{self as knn, nearest};
use crate::oracle;
use crate::table::{Element, Table};

on_each_device!(
    pairs_on_the_edge_of_eps,
    awkward_shapes,
    a_rotation_rules_out_more,
    bytes_are_multiplied_exactly
);

/// One of the other instruction sets, in turn.
fn other(configuration: &Configuration, turn: usize) -> Configuration {
    let levels = configuration.each_lower_simd_level();
    levels
        .get(turn % levels.len().max(1))
        .cloned()
        .unwrap_or_else(|| configuration.clone().tune("wgmma", "off"))
}

fn planned(stats: &Stats, key: &str) -> String {
    serde_json::to_value(stats).unwrap()["plan"][key].as_str().unwrap().into()
}

fn assert_coarse(configuration: &Configuration, stats: &Stats) {
    // An older card has no matrix kernel.
    if planned(stats, "kernel") == "matrix" {
        assert!(
            ["bits", "rotate"].iter().all(|key| configuration.has(key, &planned(stats, key))),
            "{configuration}: {stats:?}"
        );
    }
}

fn pairs_on_the_edge_of_eps(device: Device) {
    for (columns, rows) in [(1, 400), (30, 1104), (200, 272), (1024, 144)] {
        for trap in Trap::ALL {
            let problem = trap.problem(rows, columns);
            for (turn, configuration) in
                Configuration::each_coarse(device, "scan", columns).iter().enumerate()
            {
                problem.check_kernel(configuration);
                let other = &other(configuration, turn + trap as usize);
                assert_coarse(other, &problem.run(other, Form::FULL).pairs());
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    HeavyTails,
    DominantColumn,
    /// The rows lie in a plane, so their tails are all but 0, where a square root magnifies errors most.
    Flat,
    /// A few rows, which a sample misses, lie along other axes than the rest.
    UnlikeTheSample,
}

impl Shape {
    const ALL: [Self; 4] = [Self::HeavyTails, Self::DominantColumn, Self::Flat, Self::UnlikeTheSample];

    fn table(self, rng: &mut Rng, rows: usize, columns: usize) -> Table {
        let (mut values, plane) = (uniform(rng, rows, columns), uniform(rng, 2, columns));
        for (number, row) in values.chunks_mut(columns).enumerate() {
            let [a, b] = [rng.f64() - 0.5, rng.f64() - 0.5];
            for (column, value) in row.iter_mut().enumerate() {
                let flat = a * plane[column] + b * plane[columns + column];
                *value = match self {
                    Self::HeavyTails => ((*value - 0.5) * 3.1).tan(),
                    Self::DominantColumn => *value * if column == 3 { 1e4 } else { 1.0 },
                    Self::Flat => flat,
                    Self::UnlikeTheSample if number % 500 < 3 => 3.0 + 0.01 * *value,
                    Self::UnlikeTheSample => flat + 0.01 * *value,
                };
            }
        }
        Table::new(values, columns, if rng.bool() { Element::F32 } else { Element::F64 })
    }
}

/// Each eps is a distance that occurs.
fn awkward_shapes(device: Device) {
    const COLUMNS: usize = 61;
    for (seed, shape) in (0..).zip(Shape::ALL.iter().cycle().take(8)) {
        let rng = &mut Rng::with_seed(seed);
        let metric = if seed < 4 { Metric::Euclidean } else { Metric::Cosine };
        let all = shape.table(rng, 1500, COLUMNS);
        let far = Table::new(
            all.values[..300 * COLUMNS].iter().map(|value| 3.0 * value + 0.2).collect(),
            COLUMNS,
            Element::F64,
        );
        for (left, right) in [(all.clone(), None), (far, Some(all))] {
            let lists =
                knn::Problem::under(metric, format!("{shape:?} {seed}"), left.clone(), right.clone(), 5);
            let eps = lists.ranking[rng.usize(..300)][4].distance();
            let pairs = Problem::under(metric, format!("{shape:?} {seed}"), left, right, eps);
            let index = if seed % 2 == 0 { "scan" } else { "grid" };
            for configuration in Configuration::each_coarse(device, index, COLUMNS) {
                assert_coarse(&configuration, &pairs.run(&configuration, Form::FULL).pairs());
            }
            for (turn, configuration) in
                Configuration::each_coarse(device, "scan", COLUMNS).iter().enumerate()
            {
                let symmetry = if (turn + seed as usize).is_multiple_of(2) { "on" } else { "off" };
                let configuration = &configuration.clone().tune("symmetry", symmetry);
                assert_coarse(configuration, &lists.answer(nearest(5)).run(configuration).neighbors());
            }
        }
    }
}

/// The rows vary along eight directions, none of them a column.
fn a_rotation_rules_out_more(device: Device) {
    const COLUMNS: usize = 96;
    let rng = &mut Rng::with_seed(3);
    let (directions, mut values) = (uniform(rng, 8, COLUMNS), uniform(rng, 2000, COLUMNS));
    for row in values.chunks_mut(COLUMNS) {
        row.iter_mut().for_each(|value| *value *= 0.05);
        for direction in directions.chunks(COLUMNS) {
            let length = rng.f64();
            row.iter_mut().zip(direction).for_each(|(value, step)| *value += length * (step - 0.5));
        }
    }
    let problem = Problem::new("directions", Table::new(values, COLUMNS, Element::F32), None, 1.2);
    assert!(problem.has_hits_and_misses());
    let short = Configuration::forced(device, "scan", "matrix").tune("bits", 8).tune("filter-dims", 16);
    let [stored, rotated] =
        ["off", "on"].map(|rotate| problem.run(&short.clone().tune("rotate", rotate), Form::FULL).count());
    if planned(&rotated, "kernel") == "matrix" {
        assert!(counter(&rotated, "rechecked") < 3 * problem.hits.len() as u64, "{rotated:?}");
        assert!(counter(&stored, "rechecked") > 10 * counter(&rotated, "rechecked"), "{stored:?}");
    }
}

/// Only the pairs that are within a hair of eps are left to the re-check.
fn bytes_are_multiplied_exactly(device: Device) {
    for (element, least) in [(Element::U8, 0.0), (Element::I8, -128.0)] {
        let values = uniform(&mut Rng::with_seed(5), 900, 128)
            .iter()
            .map(|value| least + (256.0 * value).floor())
            .collect();
        let table = Table::new(values, 128, element);
        let eps = oracle::distance(Metric::Euclidean, table.row(0), table.row(1));
        let problem = Problem::new("bytes", table, None, eps);
        let mut whole =
            Configuration::forced(device, "scan", "matrix").tune("filter-dims", 128).tune("bits", 8);
        if device == Device::Cpu {
            // Without VNNI, x86 multiplies whole bytes only as 16-bit integers.
            problem.check_kernel(&whole);
            whole = whole.tune("simd", "portable");
        }
        let stats = problem.run(&whole, Form::FULL).pairs();
        assert!(problem.has_hits_and_misses() && counter(&stats, "rechecked") < 900 * 900 / 400, "{stats:?}");
    }
}
