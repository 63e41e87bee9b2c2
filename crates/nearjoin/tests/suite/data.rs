//! Real data sets, with the answers of SciPy and scikit-learn.
//!
//! The files are not part of the repository: `NEARJOIN_TEST_DATA` names their folder.

use std::path::PathBuf;

use nearjoin::{Device, Metric, RangeJoin};
use nearjoin_io::{Input, Layout, ReadOptions, Values};

use crate::configurations::Configuration;
use crate::table::{Element, Table};
use crate::{oracle, skip};

on_each_device!(large_letter, large_shuttle, large_lidar, large_sift, minilm);

pub fn load(name: &str) -> Option<Table> {
    let default = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data");
    let path = PathBuf::from(std::env::var_os("NEARJOIN_TEST_DATA").unwrap_or(default.into())).join(name);
    if !path.exists() {
        skip::report(&format!("{name} is absent; set NEARJOIN_TEST_DATA to its folder"));
        return None;
    }
    let file = Input::file(&path, ReadOptions::default()).open().unwrap().points(None, &[]).unwrap().0;
    assert_eq!(file.layout(), Layout::RowMajor);
    let (values, element) = match file.values() {
        Values::U8(values) => (values.iter().copied().map(f64::from).collect(), Element::U8),
        Values::I32(values) => (values.iter().copied().map(f64::from).collect(), Element::I32),
        Values::F16(values) => (values.iter().copied().map(f64::from).collect(), Element::F16),
        Values::F32(values) => (values.iter().copied().map(f64::from).collect(), Element::F32),
        Values::F64(values) => (values.to_vec(), Element::F64),
        _ => panic!("{name} has an unexpected element type"),
    };
    Some(Table::new(values, file.columns(), element))
}

fn check(device: Device, table: &Table, eps: f64, expected: usize, exactly_at_eps: Option<usize>) {
    check_each(&Configuration::each_index(device), Metric::Euclidean, table, eps, expected, exactly_at_eps);
}

/// Each index, and the usual plan for wide rows.
fn for_wide_rows(device: Device) -> Vec<Configuration> {
    let mut all = Configuration::each_index(device);
    all.push(Configuration::forced(device, "scan", "matrix"));
    all
}

/// Distinct pairs that all match, and as many as expected, are exactly the right pairs.
fn check_each(
    configurations: &[Configuration],
    metric: Metric,
    table: &Table,
    eps: f64,
    expected: usize,
    exactly_at_eps: Option<usize>,
) {
    for configuration in configurations {
        let options = configuration.options().metric(metric);
        let join = RangeJoin::new(table.points(), eps).distances(true).options(options);
        // One scan of a long table takes as long as all the other joins together.
        if !configuration.is_scan() || table.rows() <= 10_000 {
            assert_eq!(join.count().unwrap().pairs, expected as u64, "{configuration}");
        }

        let pairs = join.pairs().unwrap();
        configuration.assert_obeyed(&pairs.stats);
        let distances = pairs.distance.unwrap();
        assert_eq!([pairs.left.len(), pairs.right.len(), distances.len()], [expected; 3], "{configuration}");
        let rows = || pairs.left.iter().zip(&pairs.right);
        assert!(rows().is_sorted_by(|a, b| a < b), "{configuration}");
        for ((&left, &right), &distance) in rows().zip(&distances) {
            let reference = oracle::distance(metric, table.row(left as usize), table.row(right as usize));
            let right_answer = left < right && reference <= eps && distance.to_bits() == reference.to_bits();
            assert!(right_answer, "{configuration}: ({left}, {right}) at {distance}, truly {reference}");
        }
        if let Some(ties) = exactly_at_eps {
            assert_eq!(
                distances.iter().filter(|&&distance| distance == eps).count(),
                ties,
                "{configuration}"
            );
        }
    }
}

fn large_letter(device: Device) {
    let Some(table) = load("uci_letter.npy") else { return };
    check(device, &table, 3.0, 178_237, Some(32_771));
    check(device, &table, 0.0, 2596, None);
}

fn large_shuttle(device: Device) {
    let Some(table) = load("uci_shuttle.npy") else { return };
    check(device, &table, 5.0, 4_009_780, Some(226_483));
}

/// Far from the origin: narrowed to `f32`, it has 999,418 pairs.
fn large_lidar(device: Device) {
    let Some(table) = load("lidar_autzen_xyz.npy") else { return };
    check(device, &table, 5.0, 1_000_439, None);
}

fn large_sift(device: Device) {
    let Some(table) = load("siftsmall_base.npy") else { return };
    check_each(&for_wide_rows(device), Metric::Euclidean, &table, 200.0, 19_042, None);
}

fn minilm(device: Device) {
    let Some(table) = load("minilm_tokens_384.npy") else { return };
    check_each(&for_wide_rows(device), Metric::Cosine, &table, 0.3, 761, None);
}
