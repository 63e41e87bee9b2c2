//! Keys that break other tools, with answers written out.

use std::time::{Duration, Instant};

use nearjoin::{Aggregate, Column, Device, EquiJoin, Grouping, How, Side};

use super::cells::{Cells, Kind};
use super::check::{Problem, list};
use super::oracle::{Number, Row};
use super::routes::Route;

on_each_device!(order, nulls, signed_zero, mixed_types, count_past_32_bits, skew, empty_sides);

#[track_caller]
fn expect(device: Device, problem: &Problem, how: How, rows: &[Row]) {
    let answer = problem.answer(how);
    assert_eq!(answer.rows, rows);
    answer.check(&Route::each_for_few_rows(device));
}

#[track_caller]
pub fn expect_pairs(device: Device, problem: &Problem, pairs: &[(usize, usize)]) {
    let rows: Vec<_> = pairs.iter().map(|&(left, right)| (Some(left), Some(right))).collect();
    expect(device, problem, How::Inner, &rows);
}

fn order(device: Device) {
    let keys = |values: &[i128]| Cells::integers(Kind::I64, values.iter().copied());
    let rows = [(Some(0), Some(1)), (Some(1), Some(0)), (Some(1), Some(2)), (Some(2), None), (None, Some(3))];
    expect(device, &Problem::new("order", keys(&[30, 10, 20]), keys(&[10, 30, 10])), How::Left, &rows[..4]);

    let problem = Problem::new("order", keys(&[30, 10, 20]), keys(&[10, 30, 10, 0]));
    expect(device, &problem, How::Full, &rows);
    expect(device, &problem, How::Right, &[rows[0], rows[1], rows[2], rows[4]]);
    expect(device, &problem, How::Semi, &[(Some(0), None), (Some(1), None)]);
    expect(device, &problem, How::Anti, &[(Some(2), None)]);
}

fn nulls(device: Device) {
    let problem = |equal| {
        let [left, right] =
            [[Some(1), None, None], [None, Some(1), None]].map(|keys| Cells::nullable(Kind::I64, keys));
        Problem::with_columns("nulls", vec![left], vec![right], equal)
    };
    expect_pairs(device, &problem(false), &[(0, 1)]);
    expect_pairs(device, &problem(true), &[(0, 1), (1, 0), (1, 2), (2, 0), (2, 2)]);
    expect(device, &problem(false), How::Anti, &[(Some(1), None), (Some(2), None)]);
}

fn signed_zero(device: Device) {
    let problem = Problem::new("signed zero", Cells::floats([0.0, -0.0, 2.5]), Cells::floats([-0.0, 2.5]));
    expect_pairs(device, &problem, &[(0, 0), (1, 0), (2, 1)]);
}

fn mixed_types(device: Device) {
    let left = Cells::integers(Kind::I64, [(1 << 60) + 1, -1, 5]);
    let right = Cells::integers(Kind::U64, [(1 << 60) + 2, (1 << 64) - 1, 5]);
    expect_pairs(device, &Problem::new("mixed types", left, right), &[(2, 2)]);
}

/// Visiting the pairs would take many seconds.
fn count_past_32_bits(device: Device) {
    let keys = vec![7i64; 70_000];
    let keys = Column::numbers(&keys);
    for route in Route::each(device, keys.rows()) {
        let join = EquiJoin::new(&[keys], &[keys]).options(route.options());
        assert_eq!(join.count().unwrap().pairs, 4_900_000_000, "{route}");
        assert_eq!(join.table(70_000).unwrap().count(&[keys]).unwrap(), 4_900_000_000, "{route}");

        let sums = Grouping::new().measure(Aggregate::Sum, Side::Left, keys).measure(
            Aggregate::Sum,
            Side::Right,
            keys,
        );
        let groups = list(&join.aggregate(&sums).unwrap());
        assert_eq!(groups[0].count, 4_900_000_000, "{route}");
        assert_eq!(groups[0].measures, [Some(Number::Signed(34_300_000_000)); 2], "{route}");
    }
}

fn skew(device: Device) {
    const ROWS: u32 = 1_000_000;
    let (same, distinct) = (vec![7; ROWS as usize], (0..ROWS).collect::<Vec<_>>());
    for build in ["left", "right"] {
        let time = |left: &[u32], right: &[u32], expected: [&[u32]; 2]| {
            let join = EquiJoin::new(&[Column::numbers(left)], &[Column::numbers(right)])
                .options(Route::new(device).tune("build", build).options());
            let start = Instant::now();
            let found = join.pairs().unwrap();
            assert!(found.left == expected[0] && found.right.unwrap() == expected[1], "build={build}");
            start.elapsed()
        };
        // Generous, since the other tests compete for the cores. Quadratic work would take minutes.
        let limit = 10 * time(&distinct, &distinct, [&distinct, &distinct]) + Duration::from_secs(5);
        for taken in [time(&same, &distinct, [&distinct, &same]), time(&distinct, &same, [&same, &distinct])]
        {
            assert!(taken < limit, "build={build}: {taken:?}");
        }
    }
}

fn empty_sides(device: Device) {
    let routes = Route::each(device, 2);
    for some in
        [Cells::integers(Kind::I32, [1, 1]), Cells::texts(["", "a"]), Cells::nullable(Kind::F64, [None; 2])]
    {
        for (left, right) in [(0..0, 0..0), (0..0, 0..2), (0..2, 0..0)] {
            Problem::new("empty", some.part(left), some.part(right)).check(&routes);
        }
    }
}
