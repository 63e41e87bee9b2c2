//! The cosine, Manhattan and Chebyshev distances, with answers worked out by hand.

use nearjoin::Metric::{self, Chebyshev, Cosine, Euclidean, Manhattan};
use nearjoin::{Device, RangeJoin};

use crate::bury::check;
use crate::configurations::Configuration;
use crate::table::Element::{F32, F64};
use crate::table::Table;

on_each_device!(
    cosine_of_equal_rows,
    cosine_skips_zero_vectors,
    cosine_ignores_length,
    manhattan_boundary,
    manhattan_adds_in_column_order,
    chebyshev_boundary,
    absolute_differences_never_underflow,
    matrix_without_a_dot_product_only_warns,
);

const CORNERS: [[f64; 3]; 4] = [[0.0, 0.0, 0.0], [1.0, 2.0, 3.0], [3.0, 3.0, 3.0], [1.0, 2.0, 3.5]];

/// One minus the dot product of these unit vectors is not 0.
fn cosine_of_equal_rows(device: Device) {
    let answer: Vec<(u32, u32, f64)> =
        (0..300u32).flat_map(|left| (left + 1..300).map(move |right| (left, right, 0.0))).collect();
    assert_eq!(answer.len(), 44_850);
    check(device, Cosine, Table::from_rows(&[[1.0, 2.0, 3.0]; 300], F32), 0.0, &answer);
}

/// The norm of the last row underflows to 0.
fn cosine_skips_zero_vectors(device: Device) {
    let table = Table::from_rows(&[[1.0, 0.0], [0.0, 0.0], [3.0, 0.0], [1e-170, 0.0]], F64);
    check(device, Cosine, table, 0.1, &[(0, 2, 0.0)]);
}

/// Rows at a right angle are at 1, and opposite ones at 2.
fn cosine_ignores_length(device: Device) {
    let (huge, tiny) = (f64::from_bits((1023 + 400) << 52), f64::from_bits((1023 - 400) << 52));
    let table = Table::from_rows(&[[1.0, 0.0], [0.0, huge], [-2.0, 0.0], [tiny, 0.0]], F64);
    check(device, Cosine, table.clone(), 1.0, &[(0, 1, 1.0), (0, 3, 0.0), (1, 2, 1.0), (1, 3, 1.0)]);
    check(device, Cosine, table, 1f64.next_down(), &[(0, 3, 0.0)]);
}

fn manhattan_boundary(device: Device) {
    let answer = [(0, 1, 6.0), (1, 2, 3.0), (1, 3, 0.5), (2, 3, 3.5)];
    check(device, Manhattan, Table::from_rows(&CORNERS, F64), 6.0, &answer);
    check(device, Manhattan, Table::from_rows(&CORNERS, F32), 6f64.next_down(), &answer[1..]);
}

/// Half a last bit is lost when added to 1, but two of them added first are not.
fn manhattan_adds_in_column_order(device: Device) {
    let half = f64::EPSILON / 2.0;
    let table = Table::from_rows(&[[0.0; 3], [1.0, half, half], [half, half, 1.0]], F64);
    check(device, Manhattan, table, 1.0, &[(0, 1, 1.0)]);
}

/// Rows 0 and 2 differ by eps in every column.
fn chebyshev_boundary(device: Device) {
    let answer = [(0, 1, 3.0), (0, 2, 3.0), (1, 2, 2.0), (1, 3, 0.5), (2, 3, 2.0)];
    check(device, Chebyshev, Table::from_rows(&CORNERS, F64), 3.0, &answer);
    check(device, Chebyshev, Table::from_rows(&CORNERS, F32), 3f64.next_down(), &answer[2..]);
}

/// By the Euclidean reference distance, all three rows are at 0.
fn absolute_differences_never_underflow(device: Device) {
    let table = Table::from_rows(&[[0.0; 3], [0.0, 1e-170, 0.0], [-0.0; 3]], F64);
    for metric in [Manhattan, Chebyshev] {
        check(device, metric, table.clone(), 0.0, &[(0, 2, 0.0)]);
    }
}

fn matrix_without_a_dot_product_only_warns(device: Device) {
    let table = Table::from_rows(&CORNERS, F64);
    for (metric, pairs) in [(Manhattan, 2), (Chebyshev, 5)] {
        let options = Configuration::forced(device, "scan", "matrix").options().metric(metric);
        let count = RangeJoin::new(table.points(), 3.0).options(options).count().unwrap();
        assert_eq!(count.pairs, pairs, "{metric:?}");
        let warnings = &count.stats.warnings;
        assert!(matches!(&warnings[..], [only] if only.contains("matrix")), "{metric:?}: {warnings:?}");
    }
}

#[test]
fn names_parse_cpu() {
    for (name, metric) in
        [("euclidean", Euclidean), ("cosine", Cosine), ("manhattan", Manhattan), ("chebyshev", Chebyshev)]
    {
        assert_eq!(name.parse::<Metric>().ok(), Some(metric));
    }
    let message = "taxi".parse::<Metric>().unwrap_err().to_string();
    assert!(message.contains("taxi") && message.contains("manhattan"), "{message}");
}
