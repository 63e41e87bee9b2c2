//! Bad input and limits: each is refused by every finisher, in words that name the cause.

use nearjoin::{Aggregate, Column, Device, EquiJoin, Error, Grouping, How, Side, TimeUnit};

use super::check::{AGGREGATES, HOWS};
use crate::errors::{assert_bad_argument, assert_mentions, on};
use crate::skip;

on_each_device!(
    keys_that_cannot_be_compared,
    bad_shapes,
    bad_parts,
    measured_times_keep_their_unit,
    bad_groupings,
    overflow_names_its_measure,
    large_result_is_refused_up_front,
    bad_hints_only_warn,
);

/// The error of each of the five finishers, all of which must fail.
#[track_caller]
pub fn errors(join: &EquiJoin<'_>) -> [Error; 5] {
    [
        join.pairs().err(),
        join.count().err(),
        join.aggregate(&Grouping::new()).err(),
        join.explain().err(),
        join.table(0).err(),
    ]
    .map(|error| error.expect("the join must fail"))
}

fn numbers(rows: usize) -> Column<'static> {
    Column::numbers(&[1, 2, 3][..rows])
}

fn text(rows: usize) -> Column<'static> {
    Column::text(&[0, 1, 2, 3][..=rows], b"123").unwrap()
}

fn times(rows: usize) -> Column<'static> {
    Column::times(&[1, 2, 3][..rows], TimeUnit::Days)
}

fn keys_that_cannot_be_compared(device: Device) {
    for rows in [0, 2] {
        let all = [("numbers", numbers(rows)), ("text", text(rows)), ("times", times(rows))];
        for (first, second) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)].map(|(a, b)| (all[a], all[b]))
        {
            let join =
                EquiJoin::new(&[numbers(rows), first.1], &[numbers(rows), second.1]).options(on(device));
            for error in errors(&join) {
                let Error::KeyMismatch { key, left, right, .. } = error else { panic!("{error:?}") };
                assert_eq!((key, left, right), (1, first.0, second.0));
                assert_mentions(&error, &[left, right]);
            }
        }
    }
}

fn bad_shapes(device: Device) {
    let (two, three) = (numbers(2), numbers(3));
    for (left, right) in [
        (&[][..], &[][..]),
        (&[two], &[]),
        (&[two], &[two, two]),
        (&[two, three], &[two, two]),
        (&[two, two], &[three, two]),
    ] {
        let join = EquiJoin::new(left, right).options(on(device));
        errors(&join).iter().for_each(|error| assert_bad_argument(error, &["column"]));
    }
    let join = EquiJoin::new(&[two], &[two]).options(on(device).threads(0));
    errors(&join).iter().for_each(|error| assert_bad_argument(error, &["threads"]));
}

fn bad_parts(device: Device) {
    let keys = [numbers(2); 2];
    let table = || EquiJoin::new(&keys, &keys).options(on(device)).table(2).unwrap();
    let errors = |part: &[Column<'static>]| {
        [
            table().stream(part, |_| panic!("a refused part delivered a batch")).err(),
            table().count(part).err(),
            table().aggregate(part, &Grouping::new()).err(),
        ]
        .map(|error| error.expect("the part must be refused"))
    };
    for part in [&[][..], &[numbers(2)], &[numbers(2), numbers(3)]] {
        errors(part).iter().for_each(|error| assert_bad_argument(error, &["column"]));
    }
    for error in errors(&[numbers(2), text(2)]) {
        assert!(
            matches!(error, Error::KeyMismatch { key: 1, left: "text", right: "numbers", .. }),
            "{error:?}"
        );
    }
}

/// Ticks of two units cannot be compared.
fn measured_times_keep_their_unit(device: Device) {
    let keys = [Column::numbers(&[1])];
    let earliest =
        |ticks, unit| Grouping::new().measure(Aggregate::Min, Side::Left, Column::times(ticks, unit));
    let mut table = EquiJoin::new(&keys, &keys).options(on(device)).table(2).unwrap();
    table.aggregate(&keys, &earliest(&[5], TimeUnit::Seconds)).unwrap();
    let error = table.aggregate(&keys, &earliest(&[1000], TimeUnit::Milliseconds)).unwrap_err();
    assert!(error.to_string().contains("units of time"), "{error}");
}

fn bad_groupings(device: Device) {
    let measure = |aggregate, side, column| Grouping::new().measure(aggregate, side, column);
    for (how, grouping) in [
        (How::Inner, measure(Aggregate::Min, Side::Left, text(2))),
        (How::Inner, measure(Aggregate::Sum, Side::Left, times(2))),
        (How::Inner, measure(Aggregate::Mean, Side::Right, times(3))),
        (How::Inner, measure(Aggregate::Sum, Side::Left, numbers(3))),
        (How::Inner, measure(Aggregate::Sum, Side::Right, numbers(2))),
        (How::Inner, Grouping::new().by(Side::Left, numbers(3))),
        (How::Inner, Grouping::new().by(Side::Right, numbers(2))),
        (How::Semi, Grouping::new().by(Side::Right, numbers(3))),
        (How::Anti, measure(Aggregate::Max, Side::Right, numbers(3))),
    ] {
        let join = EquiJoin::new(&[numbers(2)], &[numbers(3)]).how(how).options(on(device));
        let in_parts = join.table(2).unwrap().aggregate(&[numbers(2)], &grouping).err();
        for error in [join.aggregate(&grouping).err(), in_parts] {
            assert_bad_argument(&error.expect("the grouping must be refused"), &[]);
        }
    }
}

fn overflow_names_its_measure(device: Device) {
    let values = Column::numbers(&[i64::MAX, 1]);
    let grouping = Grouping::new().measure(Aggregate::Mean, Side::Left, values).measure(
        Aggregate::Sum,
        Side::Left,
        values,
    );
    let error =
        EquiJoin::new(&[numbers(2)], &[numbers(3)]).options(on(device)).aggregate(&grouping).unwrap_err();
    assert!(matches!(error, Error::Overflow { measure: 1, .. }), "{error:?}");
}

fn large_result_is_refused_up_front(device: Device) {
    let keys = vec![7u8; 500_000];
    let keys = [Column::numbers(&keys)];
    let error = EquiJoin::new(&keys, &keys).options(on(device)).pairs().map(|_| ()).unwrap_err();
    let Error::ResultTooLarge { pairs, bytes, available, .. } = error else { panic!("{error:?}") };
    assert!((1e11..5e11).contains(&(pairs as f64)) && bytes > available, "{error:?}");
    assert_mentions(&error, &["stream"]);
}

fn bad_hints_only_warn(device: Device) {
    for (key, value) in
        [("build", "both"), ("hash-bits", "few"), ("batch", "0"), ("transfer", "post"), ("colour", "red")]
    {
        let found =
            EquiJoin::new(&[numbers(2)], &[numbers(3)]).options(on(device).tune(key, value)).count().unwrap();
        assert_eq!(found.pairs, 2);
        assert!(
            matches!(&found.stats.warnings[..], [only] if only.contains(key)),
            "{:?}",
            found.stats.warnings
        );
    }
}

#[test]
fn malformed_columns() {
    for offsets in [&[-1, 1][..], &[0, 4], &[0, 2, 1], &[0, 9, 3]] {
        let wide: Vec<_> = offsets.iter().map(|&offset| i64::from(offset)).collect();
        for column in [Column::text(offsets, b"abc"), Column::large_text(&wide, b"abc")] {
            assert!(matches!(column, Err(Error::InvalidArgument(_))), "{offsets:?}");
        }
    }
    assert_eq!(numbers(3).validity(&[0], 5).unwrap().rows(), 3);
    for (bitmap, offset) in [(&[][..], 0), (&[0], 6), (&[0], usize::MAX)] {
        assert!(matches!(numbers(3).validity(bitmap, offset), Err(Error::InvalidArgument(_))), "{offset}");
    }
}

#[test]
fn names_are_parsed_or_the_choices_listed() {
    let hows = ["inner", "left", "right", "full", "semi", "anti"];
    assert_eq!(hows.map(|name| name.parse::<How>().unwrap()), HOWS);
    assert_bad_argument(&"sideways".parse::<How>().unwrap_err(), &hows);
    let aggregates = ["sum", "min", "max", "mean"];
    assert_eq!(aggregates.map(|name| name.parse::<Aggregate>().unwrap()), AGGREGATES);
    assert_bad_argument(&"median".parse::<Aggregate>().unwrap_err(), &aggregates);
}

#[test]
fn missing_card_is_an_error_and_auto_falls_back_to_the_cpu() {
    if nearjoin::devices().has_gpu() {
        return skip::report("this machine has a GPU");
    }
    let join = |device| EquiJoin::new(&[numbers(2)], &[numbers(3)]).options(on(device));
    for error in errors(&join(Device::Gpu)) {
        assert!(matches!(&error, Error::NoGpu(reason) if !reason.is_empty()), "{error:?}");
    }
    let found = join(Device::Auto).count().unwrap();
    assert_eq!((found.pairs, &found.stats.device[..]), (2, "cpu"));
}
