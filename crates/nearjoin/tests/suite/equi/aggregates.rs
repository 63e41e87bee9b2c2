//! Groups and their measures, with answers written out. Sums and means are exact, and rounded once.

use nearjoin::Aggregate::{self, Max, Mean, Min, Sum};
use nearjoin::{Column, Device, EquiJoin, Grouping, How, Measured, Side, TimeUnit};

use super::cells::{Cells, Kind, Value};
use super::check::{AGGREGATES, HOWS, Problem, has_right_side};
use super::oracle::Number::{self, Float, Signed, Unsigned};
use super::oracle::{Group, Request};
use super::routes::Route;

on_each_device!(
    float_sums_are_rounded_once,
    means_are_rounded_once,
    overflow_is_judged_on_the_total,
    repeated_values_are_multiplied_exactly,
    nan_and_infinity,
    least_and_greatest,
    groups_under_a_full_join,
    absent_rows_join_the_null_group,
    empty_join_has_no_group,
    many_groups_share_one_key,
);

const TINY: f64 = 5e-324;

/// The measure of one group, in which each of `cells` appears `times` times. `None` is an overflow. The
/// column is tried on each side.
#[track_caller]
fn measure_repeated(device: Device, aggregate: Aggregate, cells: Cells, times: usize) -> Option<Number> {
    let keys = |rows| Cells::integers(Kind::I32, vec![1; rows]);
    let routes = [Route::new(device), Route::new(device).tune("build", "left").tune("batch", 1)];
    let sides = [(Side::Left, cells.rows(), times), (Side::Right, times, cells.rows())];
    let [found, _] = sides.map(|(side, left, right)| {
        let problem = Problem::new(format!("{aggregate:?} of {:?}", cells.values), keys(left), keys(right));
        problem
            .answer(How::Inner)
            .check_groups(&routes, &Request::default().measure(&[aggregate], side, cells.clone()))
    });
    found.ok().map(|groups| groups[0].measures[0].unwrap())
}

#[track_caller]
fn expect_float(device: Device, aggregate: Aggregate, values: &[f64], expected: f64) {
    let found = measure_repeated(device, aggregate, Cells::floats(values.iter().copied()), 1);
    assert_eq!(found, Some(Float(expected)), "{values:?}");
}

fn of_integers(device: Device, aggregate: Aggregate, kind: Kind, values: &[i128]) -> Option<Number> {
    measure_repeated(device, aggregate, Cells::integers(kind, values.iter().copied()), 1)
}

fn float_sums_are_rounded_once(device: Device) {
    let half = f64::EPSILON / 2.0;
    expect_float(device, Sum, &[1e300, 1.0, -1e300], 1.0);
    expect_float(device, Sum, &[f64::MAX, TINY, -f64::MAX], TINY);
    expect_float(device, Sum, &[0.1; 10], 1.0);
    expect_float(device, Sum, &[TINY, TINY, TINY], 3.0 * TINY);
    expect_float(device, Sum, &[f64::MIN_POSITIVE, -TINY], f64::MIN_POSITIVE.next_down());
    expect_float(device, Sum, &[-2.5, 2.5], 0.0);
    // A tie goes to the even neighbour, and the least excess breaks it.
    expect_float(device, Sum, &[1.0, half], 1.0);
    expect_float(device, Sum, &[1.0, half, TINY], 1f64.next_up());
    expect_float(device, Sum, &[-1.0, -half, -TINY], -1f64.next_up());
    expect_float(device, Sum, &[1f64.next_up(), half, -TINY], 1f64.next_up());

    let singles = Cells::floats([16_777_216.0, 1.0]).cast(Kind::F32);
    assert_eq!(measure_repeated(device, Sum, singles, 1), Some(Float(16_777_217.0)));
}

fn means_are_rounded_once(device: Device) {
    expect_float(device, Mean, &[0.1; 3], 0.1);
    expect_float(device, Mean, &[1e300, 1.0, -1e300], 1.0 / 3.0);
    expect_float(device, Mean, &[f64::MAX; 3], f64::MAX);
    expect_float(device, Mean, &[TINY, 0.0], 0.0);
    expect_float(device, Mean, &[TINY, TINY, 0.0], TINY);
    expect_float(device, Mean, &[3.0 * TINY, 0.0], 2.0 * TINY);
    assert_eq!(of_integers(device, Mean, Kind::I8, &[-1, -2]), Some(Float(-1.5)));
    assert_eq!(of_integers(device, Mean, Kind::U64, &[(1 << 64) - 1; 3]), Some(Float(2f64.powi(64))));
    assert_eq!(of_integers(device, Mean, Kind::I64, &[(1 << 53) + 1; 3]), Some(Float(2f64.powi(53))));
}

fn overflow_is_judged_on_the_total(device: Device) {
    let (most, least) = (i128::from(i64::MAX), i128::from(i64::MIN));
    for (kind, values, expected) in [
        (Kind::I8, &[127, 127, 127][..], Some(Signed(381))),
        (Kind::I64, &[most, most, -most], Some(Signed(i64::MAX))),
        (Kind::I64, &[least, -1, 1], Some(Signed(i64::MIN))),
        (Kind::I64, &[most, 1], None),
        (Kind::I64, &[least, -1], None),
        (Kind::I64, &[least; 4], None),
        (Kind::U64, &[most, most, 1], Some(Unsigned(u64::MAX))),
        (Kind::U64, &[most, most, 2], None),
    ] {
        assert_eq!(of_integers(device, Sum, kind, values), expected, "{values:?}");
    }
    let half_a_step = 2f64.powi(970);
    expect_float(device, Sum, &[f64::MAX, f64::MAX, -f64::MAX], f64::MAX);
    expect_float(device, Sum, &[f64::MAX, half_a_step, -TINY], f64::MAX);
    for values in [[f64::MAX, half_a_step], [f64::MIN, f64::MIN]] {
        assert_eq!(measure_repeated(device, Sum, Cells::floats(values), 1), None, "{values:?}");
    }
}

/// A row with many partners counts many times, and its share alone may be too large.
fn repeated_values_are_multiplied_exactly(device: Device) {
    let integers = Cells::integers(Kind::I64, [i64::MAX.into(), i64::MIN.into()]);
    assert_eq!(measure_repeated(device, Sum, integers, 7), Some(Signed(-7)));
    let floats = Cells::floats([f64::MAX, 0.1, -f64::MAX]);
    assert_eq!(measure_repeated(device, Sum, floats, 7), Some(Float(7.0 * 0.1)));
}

fn nan_and_infinity(device: Device) {
    const INFINITY: f64 = f64::INFINITY;
    for aggregate in [Sum, Mean] {
        expect_float(device, aggregate, &[1.0, f64::NAN], f64::NAN);
        expect_float(device, aggregate, &[INFINITY, -INFINITY], f64::NAN);
        expect_float(device, aggregate, &[f64::MAX, f64::MAX, -INFINITY], -INFINITY);
    }
    expect_float(device, Max, &[INFINITY, -f64::NAN], f64::NAN);
    expect_float(device, Min, &[-f64::NAN, INFINITY], INFINITY);
    expect_float(device, Min, &[f64::NAN], f64::NAN);
}

fn least_and_greatest(device: Device) {
    expect_float(device, Min, &[0.0, -0.0], 0.0);
    expect_float(device, Max, &[-0.0, -1.0], 0.0);
    expect_float(device, Max, &[f64::NEG_INFINITY], f64::NEG_INFINITY);
    assert_eq!(of_integers(device, Min, Kind::U64, &[(1 << 64) - 1]), Some(Unsigned(u64::MAX)));
    assert_eq!(of_integers(device, Max, Kind::I64, &[-(1 << 63)]), Some(Signed(i64::MIN)));
    assert_eq!(of_integers(device, Max, Kind::I64, &[1 << 60, (1 << 60) + 1]), Some(Signed((1 << 60) + 1)));
    let seconds =
        Cells::new(Kind::Time(TimeUnit::Seconds), [5, -3].map(|s| Some(Value::Instant(s * 1_000_000_000))));
    assert_eq!(measure_repeated(device, Min, seconds, 1), Some(Signed(-3)));
}

/// Left rows 0 and 3 match right rows 0 and 1, left row 1 matches right row 2, and the others nothing.
fn problem() -> Problem {
    Problem::new("groups", Cells::integers(Kind::I32, [1, 2, 9, 1]), Cells::integers(Kind::I32, [1, 1, 2, 8]))
}

fn group(first: (Option<usize>, Option<usize>), count: u64, sum: Option<i64>) -> Group {
    Group { first, count, measures: vec![sum.map(Signed)] }
}

/// Left row 2 names its group although only row 3 has a partner there.
fn groups_under_a_full_join(device: Device) {
    let request = Request::default()
        .by(Side::Left, Cells::texts(["a", "a", "b", "b"]))
        .by(Side::Right, Cells::floats([0.0, -0.0, f64::NAN, -f64::NAN]))
        .measure(&[Sum], Side::Right, Cells::nullable(Kind::I16, [Some(10), Some(20), None, Some(40)]));
    let expected = vec![
        group((Some(0), Some(0)), 2, Some(30)),
        group((Some(0), Some(2)), 1, None),
        group((Some(2), Some(0)), 2, Some(30)),
        group((Some(2), None), 1, None),
        group((None, Some(2)), 1, Some(40)),
    ];
    assert_eq!(
        problem().answer(How::Full).check_groups(&Route::each_for_few_rows(device), &request),
        Ok(expected)
    );
}

fn absent_rows_join_the_null_group(device: Device) {
    let values = Cells::integers(Kind::I64, [1, 10, 100, 1000]);
    for (side, by, expected) in [
        (
            Side::Left,
            [Some(5), None, Some(5), Some(5)],
            [((Some(0), None), 5, 2102), ((Some(1), None), 2, 10)],
        ),
        (
            Side::Right,
            [Some(5), Some(5), None, Some(5)],
            [((None, Some(0)), 5, 2002), ((None, Some(2)), 2, 110)],
        ),
    ] {
        let request = Request::default().by(side, Cells::nullable(Kind::U8, by)).measure(
            &[Sum],
            Side::Left,
            values.clone(),
        );
        let expected = expected.map(|(first, count, sum)| group(first, count, Some(sum))).to_vec();
        assert_eq!(
            problem().answer(How::Full).check_groups(&Route::each_for_few_rows(device), &request),
            Ok(expected)
        );
    }
}

fn empty_join_has_no_group(device: Device) {
    let keys = |values: &[i128]| Cells::integers(Kind::I64, values.iter().copied());
    for (left, right) in [(&[][..], &[][..]), (&[1], &[]), (&[], &[1]), (&[1], &[2])] {
        let problem = Problem::new("no match", keys(left), keys(right));
        for how in HOWS {
            let mut request = Request::default().measure(&AGGREGATES, Side::Left, keys(left));
            if has_right_side(how) {
                request = request.measure(&AGGREGATES, Side::Right, keys(right));
            }
            let answer = problem.answer(how);
            let groups = answer.check_groups(&[Route::new(device)], &request).unwrap();
            assert_eq!(groups.len(), answer.rows.len().min(1));
        }
    }
}

/// Meeting each group with each of its partners would take minutes.
fn many_groups_share_one_key(device: Device) {
    let (keys, ids) = (vec![7; 70_000], (0..70_000u32).collect::<Vec<_>>());
    let (keys, ids) = ([Column::numbers(&keys)], Column::numbers(&ids));
    let grouping = Grouping::new().by(Side::Left, ids).measure(Sum, Side::Right, ids);
    for build in ["left", "right"] {
        let join = EquiJoin::new(&keys, &keys).options(Route::new(device).tune("build", build).options());
        let groups = join.aggregate(&grouping).unwrap();
        assert!(groups.counts == [70_000; 70_000], "build={build}");
        assert!(groups.measures == [Measured::Unsigned(vec![Some(2_449_965_000); 70_000])], "build={build}");
    }
}
