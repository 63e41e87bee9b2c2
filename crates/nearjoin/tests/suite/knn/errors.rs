//! Bad input and limits: each is refused by every finisher, in words that name the cause.

use nearjoin::{Device, Error, Flaw, KnnJoin, Metric, Points, Side};

use crate::configurations::Configuration;
use crate::errors::{assert_bad_argument, assert_mentions, on, origin};
use crate::generate::cube;
use crate::skip;
use crate::table::{Element, Table};

on_each_device!(bad_arguments, mismatched_widths, invalid_values, large_result_is_refused_up_front);

/// The error of each of the three finishers, all of which must fail.
#[track_caller]
pub fn errors(join: &KnnJoin<'_>) -> [Error; 3] {
    [
        join.neighbors().err(),
        join.stream(|_| panic!("a refused join delivered a batch")).err(),
        join.explain().err(),
    ]
    .map(|error| error.expect("the join must fail"))
}

fn bad_arguments(device: Device) {
    let join = |k| KnnJoin::new(origin(), k).options(on(device));
    for (join, name) in [
        (join(0), "k "),
        (join(0).include_self(true), "k "),
        (join(1).max_distance(-1.0), "max_distance"),
        (join(1).max_distance(1e-200), "1e-150"),
        (join(1).max_distance(f64::NEG_INFINITY), "max_distance"),
        (join(1).max_distance(f64::NAN), "max_distance"),
        (join(1).right(origin()).include_self(true), "include_self"),
        (join(1).options(on(device).threads(0)), "threads"),
    ] {
        errors(&join).iter().for_each(|error| assert_bad_argument(error, &[name]));
    }
}

fn mismatched_widths(device: Device) {
    for values in [&[0.0; 3][..], &[]] {
        let join = KnnJoin::new(origin(), 1).right(Points::new(values, 3).unwrap()).options(on(device));
        for error in errors(&join) {
            assert!(matches!(error, Error::WidthMismatch { left: 2, right: 3, .. }), "{error:?}");
        }
    }
}

fn invalid_values(device: Device) {
    let good = Table::from_rows(&[[1.0, 1.0]], Element::F32);
    for (metric, bad, column, expected) in [
        (Metric::Euclidean, [1.0, f64::NAN], 1, Flaw::NotANumber),
        (Metric::Euclidean, [f64::INFINITY, 1.0], 0, Flaw::Infinite),
        (Metric::Euclidean, [1.0, 3e200], 1, Flaw::TooLarge(3e200)),
        (Metric::Cosine, [0.0, 0.0], 0, Flaw::ZeroVector),
    ] {
        let table = Table::from_rows(&[[1.0, 0.0], bad], Element::F64);
        for (join, place) in [
            (KnnJoin::new(table.points(), 1), Side::Left),
            (KnnJoin::new(table.points(), 1).include_self(true), Side::Left),
            (KnnJoin::new(good.points(), 1).right(table.points()), Side::Right),
        ] {
            for error in errors(&join.options(on(device).metric(metric))) {
                let Error::InvalidValue { side, row, column: at, flaw, .. } = error else {
                    panic!("{error:?}")
                };
                assert_eq!((side, row, at, flaw), (place, 1, column, expected));
            }
        }
    }
}

/// The last two sizes overflow 64 bits: one in bytes, the other in places too.
fn large_result_is_refused_up_front(device: Device) {
    let table = cube(1, 4096, 2, Element::F32);
    for k in [1 << 32, 1 << 50, usize::MAX] {
        let error = KnnJoin::new(table.points(), k).options(on(device)).neighbors().map(|_| ()).unwrap_err();
        assert!(
            matches!(error, Error::ResultTooLarge { bytes, available, .. } if bytes > available),
            "{error:?}"
        );
        assert_mentions(&error, &["stream"]);
    }
}

#[test]
fn matrix_without_a_dot_product_only_warns_cpu() {
    let options = Configuration::forced(Device::Cpu, "scan", "matrix").options().metric(Metric::Manhattan);
    let found = KnnJoin::new(Points::new(&[0, 1, 5], 1).unwrap(), 1).options(options).neighbors().unwrap();
    assert_eq!(found.indices, [1, 0, 1]);
    assert!(
        matches!(&found.stats.warnings[..], [only] if only.contains("matrix")),
        "{:?}",
        found.stats.warnings
    );
}

#[test]
fn matrix_in_a_tree_only_warns_gpu() {
    if !skip::has_gpu() {
        return;
    }
    let options = Configuration::forced(Device::Gpu, "tree", "matrix").options();
    let found = KnnJoin::new(Points::new(&[0, 1, 5], 1).unwrap(), 1).options(options).neighbors().unwrap();
    assert_eq!(found.indices, [1, 0, 1]);
    assert!(
        matches!(&found.stats.warnings[..], [only] if only.contains("matrix")),
        "{:?}",
        found.stats.warnings
    );
}

#[test]
fn missing_card_is_an_error_and_auto_falls_back_to_the_cpu() {
    if nearjoin::devices().has_gpu() {
        return skip::report("this machine has a GPU");
    }
    let join = |device| KnnJoin::new(Points::new(&[0, 1, 5], 1).unwrap(), 1).options(on(device));
    for error in errors(&join(Device::Gpu)) {
        assert!(matches!(&error, Error::NoGpu(reason) if !reason.is_empty()), "{error:?}");
    }
    let found = join(Device::Auto).neighbors().unwrap();
    assert_eq!((&found.indices[..], &found.stats.device[..]), (&[1, 0, 1][..], "cpu"));
}
