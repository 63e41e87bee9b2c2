//! Bad input and limits: each is refused by every finisher, in words that name the cause.

use nearjoin::{Device, Error, Flaw, Metric, Options, Points, RangeJoin, Side};

use crate::configurations::Configuration;
use crate::skip;
use crate::table::{Element, Table};

on_each_device!(
    invalid_values,
    first_invalid_value_is_named,
    zero_vectors,
    huge_values,
    wide_integers,
    bad_eps,
    mismatched_widths,
    large_result_is_refused_up_front,
);

/// The error of each of the five finishers, all of which must fail.
#[track_caller]
pub fn errors(join: &RangeJoin<'_>) -> [Error; 5] {
    [
        join.pairs().err(),
        join.graph().err(),
        join.count().err(),
        join.count_per_row().err(),
        join.stream(|_| panic!("a refused join delivered a batch")).err(),
    ]
    .map(|error| error.expect("the join must fail"))
}

#[track_caller]
pub fn assert_mentions(error: &Error, words: &[&str]) {
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} must mention {words:?}");
}

#[track_caller]
pub fn assert_bad_argument(error: &Error, words: &[&str]) {
    assert!(matches!(error, Error::InvalidArgument(_)), "{error:?}");
    assert_mentions(error, words);
}

#[track_caller]
fn assert_bad_value(join: &RangeJoin<'_>, expected: (Side, usize, usize, Flaw), words: &[&str]) {
    for error in errors(join) {
        let Error::InvalidValue { side, row, column, flaw, .. } = error else { panic!("{error:?}") };
        assert_eq!((side, row, column, flaw), expected);
        assert_mentions(&error, words);
    }
}

pub fn on(device: Device) -> Options {
    Configuration::new(device).options()
}

pub fn origin() -> Points<'static> {
    Points::new(&[0.0, 0.0], 2).unwrap()
}

fn invalid_values(device: Device) {
    for element in [Element::F16, Element::F32, Element::F64] {
        let table =
            Table::from_rows(&[[0.0, 0.0], [f64::NAN, 0.0], [0.5, 0.0], [f64::INFINITY, 0.0]], element);
        let join = RangeJoin::new(table.points(), 1.0).options(on(device));
        assert_bad_value(&join, (Side::Left, 1, 0, Flaw::NotANumber), &["row 1", "column 0", "skip_invalid"]);

        let table = Table::with_layout(vec![0.0, 0.0, 1.0, 1.0, 2.0, f64::NEG_INFINITY], 2, element, true);
        let join = RangeJoin::new(origin(), 1.0).right(table.points()).options(on(device));
        assert_bad_value(&join, (Side::Right, 2, 1, Flaw::Infinite), &["right", "row 2", "column 1"]);

        // Having nothing to join with does not excuse a bad value.
        let none = Table::from_rows::<2>(&[], element);
        let join = RangeJoin::new(table.points(), 1.0).right(none.points()).options(on(device));
        assert_bad_value(&join, (Side::Left, 2, 1, Flaw::Infinite), &["left"]);
    }
}

/// Whichever thread meets a bad value first, the error names the lowest row.
fn first_invalid_value_is_named(device: Device) {
    let mut values: Vec<_> = (0..600_000).map(f64::from).collect();
    values[3 * 99_999 + 2..].iter_mut().step_by(2).for_each(|value| *value = f64::NAN);
    for column_major in [false, true] {
        let table = Table::with_layout(values.clone(), 3, Element::F32, column_major);
        let join = RangeJoin::new(table.points(), 1.0).options(on(device).threads(8));
        assert_bad_value(&join, (Side::Left, 99_999, 2, Flaw::NotANumber), &["row 99999"]);
    }
}

/// A row whose squares all underflow has no direction either.
fn zero_vectors(device: Device) {
    let cosine = || on(device).metric(Metric::Cosine);
    for zero in [[0.0, 0.0], [-0.0, 0.0], [0.0, 1e-170]] {
        let table = Table::from_rows(&[[1.0, 0.0], zero, [3.0, 0.0]], Element::F64);
        let join = RangeJoin::new(table.points(), 0.1).options(cosine());
        assert_bad_value(&join, (Side::Left, 1, 0, Flaw::ZeroVector), &["row 1", "skip_invalid"]);

        let left = Table::from_rows(&[[1.0, 1.0]], Element::I8);
        let join = RangeJoin::new(left.points(), 0.1).right(table.points()).options(cosine());
        assert_bad_value(&join, (Side::Right, 1, 0, Flaw::ZeroVector), &["right", "row 1"]);
    }
}

fn huge_values(device: Device) {
    for (values, column) in [([0.0, 0.0, 3e200, 4e200], 0), ([0.0, 0.0, 1e150, -1e150f64.next_up()], 1)] {
        for skip in [false, true] {
            let join =
                RangeJoin::new(Points::new(&values, 2).unwrap(), 1.0).options(on(device).skip_invalid(skip));
            assert_bad_value(&join, (Side::Left, 1, column, Flaw::TooLarge(values[2 + column])), &["1e150"]);
        }
    }
}

fn wide_integers(device: Device) {
    let refuse = |points: nearjoin::Result<Points<'_>>, value: i128| {
        let join = RangeJoin::new(points.unwrap(), 1.0).options(on(device).skip_invalid(true));
        assert_bad_value(&join, (Side::Left, 1, 0, Flaw::InexactInteger(value)), &["2^53", "subtract"]);
    };
    refuse(Points::new(&[1i64 << 60, (1 << 60) + 100], 1), (1 << 60) + 100);
    refuse(Points::new(&[1i64 << 53, -(1 << 53) - 1], 1), -(1 << 53) - 1);
    // These two survive a round trip through `f64`, because the cast back saturates.
    refuse(Points::new(&[0, i64::MAX], 1), i64::MAX.into());
    refuse(Points::new(&[0, u64::MAX], 1), u64::MAX.into());
}

fn bad_eps(device: Device) {
    for eps in [-1.0, f64::NEG_INFINITY, f64::NAN] {
        for error in errors(&RangeJoin::new(origin(), eps).options(on(device))) {
            assert_bad_argument(&error, &["eps"]);
        }
    }
    for eps in [1e-150f64.next_down(), 0f64.next_up()] {
        for error in errors(&RangeJoin::new(origin(), eps).options(on(device))) {
            assert_bad_argument(&error, &["eps", "1e-150"]);
        }
    }
}

fn mismatched_widths(device: Device) {
    for values in [&[0.0; 3][..], &[]] {
        let join = RangeJoin::new(origin(), 1.0).right(Points::new(values, 3).unwrap()).options(on(device));
        for error in errors(&join) {
            assert!(matches!(error, Error::WidthMismatch { left: 2, right: 3, .. }), "{error:?}");
        }
    }
}

fn large_result_is_refused_up_front(device: Device) {
    let table = Table::new((0..1_000_000).map(f64::from).collect(), 1, Element::F32);
    let join = RangeJoin::new(table.points(), 1e7).options(on(device));
    for error in [join.pairs().err(), join.graph().err()] {
        let error = error.expect("5e11 pairs cannot fit");
        let Error::ResultTooLarge { pairs, bytes, available, .. } = error else { panic!("{error:?}") };
        assert!((2.5e11..2e12).contains(&(pairs as f64)) && bytes > available, "{error:?}");
        assert_mentions(&error, &["stream"]);
    }
}

/// The planner takes it for brief, and guesses at a few matches for each row.
#[test]
fn a_brief_join_is_refused_with_its_whole_size() {
    let options = on(Device::Cpu).threads(64).metric(Metric::Manhattan).memory(20_000_000);
    let join = RangeJoin::new(Points::new(&[0.5f32; 3000 * 16], 16).unwrap(), 1.0).options(options);
    let error = join.pairs().unwrap_err();
    assert!(matches!(error, Error::ResultTooLarge { pairs: 4_400_000..4_600_000, .. }), "{error:?}");
}

/// A shape may be refused when the points are made, or when they are joined.
fn shape_error(points: nearjoin::Result<Points<'_>>) -> Error {
    let count = points.and_then(|points| RangeJoin::new(points, 1.0).options(on(Device::Cpu)).count());
    count.map(|count| count.pairs).expect_err("the shape must be refused")
}

#[test]
fn bad_shapes_cpu() {
    assert_bad_argument(&shape_error(Points::new(&[0.0; 4], 0)), &["column"]);
    assert_bad_argument(&shape_error(Points::new(&[0.0; 7], 3)), &["7", "3"]);
    assert_bad_argument(&shape_error(Points::column_major(&[0.0; 7], 3)), &["7", "3"]);
}

#[test]
fn column_limit_cpu() {
    assert_bad_argument(&shape_error(Points::new(&vec![0u8; 65_537], 65_537)), &["column", "536"]);

    let widest = [0u8, 1, 3].map(|value| vec![value; 65_536]).concat();
    let join = RangeJoin::new(Points::new(&widest, 65_536).unwrap(), 256.0).distances(true);
    let pairs = join.options(on(Device::Cpu)).pairs().unwrap();
    assert_eq!((pairs.left, pairs.right, pairs.distance), (vec![0], vec![1], Some(vec![256.0])));
}

/// The zeros are never touched, so they take no memory.
#[test]
fn row_limit_cpu() {
    assert_bad_argument(&shape_error(Points::new(&vec![0u8; 1 << 31], 1)), &["rows"]);
}

#[test]
fn thread_limits_cpu() {
    for threads in [0, 1025] {
        for error in errors(&RangeJoin::new(origin(), 1.0).options(on(Device::Cpu).threads(threads))) {
            assert_bad_argument(&error, &["threads"]);
        }
    }
}

#[test]
fn bad_hints_only_warn_cpu() {
    for (key, value) in [
        ("colour", "red"),
        ("index", "heap"),
        ("batch", "0"),
        ("indexed-dims", "-1"),
        ("indexed-dims", "many"),
        ("shortc", ""),
        ("kernel", "fast"),
        ("filter-dims", "all"),
    ] {
        let join = RangeJoin::new(Points::new(&[0, 1, 5], 1).unwrap(), 1.0)
            .options(on(Device::Cpu).tune(key, value));
        let count = join.count().unwrap();
        assert_eq!(count.pairs, 1);
        assert!(
            matches!(&count.stats.warnings[..], [only] if only.contains(key)),
            "{key}: {:?}",
            count.stats.warnings
        );
    }
}

#[test]
fn missing_card_is_an_error_and_auto_falls_back_to_the_cpu() {
    if nearjoin::devices().has_gpu() {
        return skip::report("this machine has a GPU");
    }
    let join = RangeJoin::new(Points::new(&[0, 1, 5], 1).unwrap(), 1.0);
    for error in errors(&join.clone().options(on(Device::Gpu))) {
        assert!(matches!(&error, Error::NoGpu(reason) if !reason.is_empty()), "{error:?}");
    }
    let count = join.options(on(Device::Auto)).count().unwrap();
    assert_eq!((count.pairs, &count.stats.device[..]), (1, "cpu"));
}
