//! Inputs round the GPU's tile of 2,048 keys, and large enough for many slices and partitions.

use fastrand::Rng;
use nearjoin::{Device, How, Side};

use super::cells::{Cells, Kind, Value};
use super::check::{AGGREGATES, Problem};
use super::generate::uniform;
use super::oracle::Request;
use super::routes::Route;

on_each_device!(
    round_a_tile,
    one_key_fills_many_tiles,
    distinct_keys,
    many_to_many_with_skew,
    text_and_number_with_nulls,
    many_groups,
    few_groups,
);

const ROWS: usize = 100_000;

fn check_pairs_and_count(problem: &Problem, hows: &[How], routes: &[Route]) {
    assert!(problem.has_hits_and_misses());
    for &how in hows {
        let answer = problem.answer(how);
        for route in routes {
            answer.run(route).pairs();
            answer.run(route).count();
        }
    }
}

fn round_a_tile(device: Device) {
    for (rows, kind) in
        [(2047, Kind::I32), (2048, Kind::I64), (2049, Kind::U32), (4096, Kind::I16), (4097, Kind::F64)]
    {
        let routes = Route::each(device, rows);
        let left = uniform(1, kind, rows, rows + 50);
        for right in [Cells::integers(kind, 0..rows as i128), uniform(2, kind, rows, rows)] {
            check_pairs_and_count(
                &Problem::new("tile", left.clone(), right),
                &[How::Inner, How::Full],
                &routes,
            );
        }
    }
}

/// The pairs of one left row outgrow any cache of results.
fn one_key_fills_many_tiles(device: Device) {
    let right = Cells::integers(Kind::I64, (0..10_000).map(|row| if row % 10 == 0 { row } else { 7 }));
    let problem = Problem::new("one key", Cells::integers(Kind::I64, [3, 7, 10, 7, 7, 4, 20]), right);
    problem.check(&Route::each(device, 10_000));
}

/// Close together and far apart, since dense keys need no hashing.
fn distinct_keys(device: Device) {
    for (kind, step) in [(Kind::I32, 1), (Kind::U32, 2_654_435_761), (Kind::I64, 0x9e37_79b9_7f4a_7c15)] {
        let keys = |seed, first| {
            let mut keys: Vec<_> = (first..first + ROWS as i128).map(|key| key * step).collect();
            Rng::with_seed(seed).shuffle(&mut keys);
            Cells::integers(kind, keys)
        };
        let problem = Problem::new("distinct", keys(3, 0), keys(4, 30_000));
        check_pairs_and_count(&problem, &[How::Inner, How::Full], &Route::each(device, ROWS));
    }
}

fn many_to_many_with_skew(device: Device) {
    let rng = &mut Rng::with_seed(5);
    let left = Cells::integers(Kind::I64, (0..ROWS).map(|_| (rng.f64().powi(8) * 1e5) as i128 * 1_000_003));
    let right = Cells::integers(Kind::U64, (0..ROWS / 2).map(|row| (row as i128 / 4 * 3) * 1_000_003));
    let problem = Problem::new("skew", left, right);
    let mut routes = Route::each(device, ROWS);
    routes[0].unordered = true;
    check_pairs_and_count(&problem, &[How::Left, How::Semi, How::Anti], &routes);
    problem.answer(How::Right).check(&[Route::new(device)]);
}

fn text_and_number_with_nulls(device: Device) {
    let rng = &mut Rng::with_seed(6);
    let mut side = |rows, kind| {
        let text =
            |_| (rng.u8(..100) != 0).then(|| Value::Text(format!("order-{}", rng.u32(..20_000)).into()));
        vec![Cells::with_offset(Kind::Text, (0..rows).map(text), 3), uniform(rows as u64, kind, rows, 4)]
    };
    let problem = Problem::with_columns("two columns", side(ROWS, Kind::I8), side(ROWS / 2, Kind::F32), true);
    check_pairs_and_count(&problem, &[How::Full], &Route::each(device, ROWS));
}

fn many_groups(device: Device) {
    let rng = &mut Rng::with_seed(7);
    let mut prices = |rows| Cells::floats((0..rows).map(|_| (rng.f64() - 0.5) * 10f64.powi(rng.i32(-9..9))));
    let problem =
        Problem::new("groups", uniform(8, Kind::I32, ROWS, 30_000), uniform(9, Kind::I32, 30_000, 30_000));
    let request = Request::default()
        .by(Side::Left, uniform(10, Kind::I64, ROWS, 700))
        .by(Side::Right, uniform(11, Kind::U8, 30_000, 3))
        .measure(&AGGREGATES, Side::Left, prices(ROWS))
        .measure(&AGGREGATES, Side::Right, uniform(12, Kind::I64, 30_000, 1 << 50));
    assert!(
        problem.answer(How::Full).check_groups(&Route::each(device, ROWS), &request).unwrap().len() > 2100
    );
}

/// Few enough for the GPU to gather them itself, with many blocks adding to each.
fn few_groups(device: Device) {
    let rng = &mut Rng::with_seed(13);
    let price =
        |row| (row % 7 != 0).then(|| Value::Float((rng.f64() - 0.5) * 10f64.powi(rng.i32(-300..300))));
    let prices = Cells::new(Kind::F64, (0..ROWS).map(price));
    let amounts = Cells::integers(Kind::I64, (0..ROWS).map(|_| rng.i128(-(1 << 52)..1 << 52)));
    let problem = Problem::new("groups", uniform(14, Kind::I64, ROWS, 900), uniform(15, Kind::I64, 50, 900));
    let request = Request::default()
        .by(Side::Left, uniform(16, Kind::I8, ROWS, 4))
        .by(Side::Right, uniform(17, Kind::U8, 50, 3))
        .measure(&AGGREGATES, Side::Left, prices)
        .measure(&AGGREGATES, Side::Left, amounts);
    for how in [How::Inner, How::Left] {
        assert!(problem.answer(how).check_groups(&Route::each(device, ROWS), &request).unwrap().len() >= 12);
    }
}
