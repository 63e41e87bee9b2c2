//! Which keys are equal: across types, units and columns.

use half::f16;
use nearjoin::{Column, Device, EquiJoin, How, TimeUnit};

use super::cases::expect_pairs;
use super::cells::{Cells, Kind};
use super::check::Problem;
use super::generate::awkward;
use super::routes::Route;
use crate::errors::on;

on_each_device!(
    every_pair_of_types,
    no_value_is_reserved,
    integers_against_floats,
    all_nans_are_one_value,
    times_compare_by_instant,
    columns_do_not_run_together,
    null_is_not_a_value,
);

fn every_pair_of_types(device: Device) {
    for family in Kind::FAMILIES {
        let values = awkward(family);
        let cells = |kind| Cells::new(kind, values.iter().cloned().map(Some));
        for &left in family {
            for &right in family {
                let problem = Problem::new("awkward values", cells(left), cells(right));
                for build in ["left", "right"] {
                    problem.answer(How::Full).run(&Route::new(device).tune("build", build)).pairs();
                }
            }
        }
    }
}

/// Other hash tables mark an empty slot with one of these. Each must match when present, and only then.
fn no_value_is_reserved(device: Device) {
    let routes = Route::each(device, 4);
    for (kind, bits) in [(Kind::I32, 32), (Kind::U32, 32), (Kind::I64, 64), (Kind::U64, 64)] {
        let marks = [0, -1, 1 << (bits - 1), (1 << (bits - 1)) - 1];
        for right in [marks, [0, 0, -1, -1], [1, 2, 3, 4]] {
            let problem =
                Problem::new("reserved", Cells::integers(kind, marks), Cells::integers(kind, right));
            for route in &routes {
                problem.answer(How::Full).run(route).pairs();
            }
        }
    }
}

fn integers_against_floats(device: Device) {
    let floats =
        Cells::floats([5.0, 5.5, 2f64.powi(60), 2f64.powi(63), 2f64.powi(64), -(2f64.powi(63)), -0.0]);
    let signed = Cells::integers(Kind::I64, [5, (1 << 60) + 1, 1 << 60, (1 << 63) - 1, -(1 << 63), 0]);
    expect_pairs(device, &Problem::new("signed", signed, floats.clone()), &[(0, 0), (2, 2), (4, 5), (5, 6)]);
    let unsigned = Cells::integers(Kind::U64, [(1 << 64) - 1, 1 << 63]);
    expect_pairs(device, &Problem::new("unsigned", floats, unsigned), &[(3, 1)]);
}

/// Signalling NaNs too, which no conversion would leave as they are.
fn all_nans_are_one_value(device: Device) {
    let halves = [0x7c00, 0x7c01, 0x7e00, 0xffff].map(f16::from_bits);
    let singles = [0x7f80_0000, 0x7f80_0001, 0x7fc0_0000, u32::MAX].map(f32::from_bits);
    let doubles = [0x7ff0 << 48, (0x7ff0 << 48) + 1, 0x7ff8 << 48, u64::MAX].map(f64::from_bits);
    let all = [Column::numbers(&halves), Column::numbers(&singles), Column::numbers(&doubles)];
    for left in all {
        for right in all {
            let found = EquiJoin::new(&[left], &[right]).options(on(device)).pairs().unwrap();
            assert_eq!(found.left, [0, 1, 1, 1, 2, 2, 2, 3, 3, 3]);
            assert_eq!(found.right.unwrap(), [0, 1, 2, 3, 1, 2, 3, 1, 2, 3]);
        }
    }
}

/// The last date is too late for 64 bits of nanoseconds, and the last timestamp is what it would wrap to.
fn times_compare_by_instant(device: Device) {
    const DAY: i64 = 86_400_000_000_000;
    let (days, nanoseconds) = ([1, -1, 0, 200_000], [1, -DAY, DAY + 1, DAY, -1, DAY.wrapping_mul(200_000)]);
    let left = Column::times(&days, TimeUnit::Days);
    let right = Column::times(&nanoseconds, TimeUnit::Nanoseconds);
    for route in Route::each_for_few_rows(device) {
        let found = EquiJoin::new(&[left], &[right]).options(route.options()).pairs().unwrap();
        assert_eq!((found.left, found.right.unwrap()), (vec![0, 1], vec![3, 1]), "{route}");
    }
}

fn columns_do_not_run_together(device: Device) {
    let texts = |first: [&str; 3], second: [&str; 3]| vec![Cells::texts(first), Cells::texts(second)];
    let (left, right) = (texts(["ab", "", "a"], ["c", "a", "b"]), texts(["a", "a", "a"], ["bc", "", "b"]));
    expect_pairs(device, &Problem::with_columns("text", left, right, false), &[(2, 2)]);

    for kind in [Kind::I8, Kind::I32, Kind::I64] {
        let numbers = |columns: [[i128; 4]; 2]| columns.map(|keys| Cells::integers(kind, keys)).to_vec();
        let (left, right) = (numbers([[1, 3, 0, 5], [2, 3, -1, 6]]), numbers([[2, 4, -1, 5], [1, 4, -1, 6]]));
        expect_pairs(device, &Problem::with_columns("numbers", left, right, false), &[(3, 3)]);
    }
}

/// Even where nulls are equal, a null equals neither zero nor a null in another column.
fn null_is_not_a_value(device: Device) {
    let keys = || {
        [[None, Some(0), None, Some(0)], [Some(0), None, None, Some(0)]]
            .map(|keys| Cells::nullable(Kind::I32, keys))
            .to_vec()
    };
    expect_pairs(
        device,
        &Problem::with_columns("nulls", keys(), keys(), true),
        &[(0, 0), (1, 1), (2, 2), (3, 3)],
    );
    expect_pairs(device, &Problem::with_columns("nulls", keys(), keys(), false), &[(3, 3)]);

    let (null, empty) = (Cells::new(Kind::Text, [None]), Cells::texts([""]));
    expect_pairs(device, &Problem::with_columns("empty text", vec![null], vec![empty], true), &[]);
}
