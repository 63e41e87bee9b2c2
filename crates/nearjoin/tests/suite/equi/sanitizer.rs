//! One short test that reaches every GPU route of the equi-join, to be run under `compute-sanitizer`.

use nearjoin::{Device, How, Side};

use super::cells::{Cells, Kind};
use super::check::{AGGREGATES, Problem, grouping};
use super::generate::uniform;
use super::oracle::Request;
use super::routes::Route;
use crate::skip;

/// A whole tile and part of another.
const ROWS: usize = 2100;

#[test]
fn every_route_gpu() {
    if !skip::has_gpu() {
        return;
    }
    let routes = Route::each(Device::Gpu, ROWS);
    let texts = |rows: usize| Cells::texts((0..rows).map(|row| format!("a long key, {}", row % 1500)));
    let nulls =
        Cells::nullable(Kind::I64, (0..ROWS as i128).map(|row| (row % 9 != 0).then_some(row % 700 - 1)));
    let repeated = Problem::new("repeated", uniform(2, Kind::I64, ROWS, 900), nulls);
    let distinct = Problem::new(
        "distinct",
        uniform(1, Kind::I32, ROWS, 3000),
        Cells::integers(Kind::I32, 0..ROWS as i128),
    );
    for problem in [&distinct, &repeated, &Problem::new("text", texts(ROWS), texts(1200))] {
        for how in [How::Inner, How::Full, How::Anti] {
            let answer = problem.answer(how);
            for route in &routes {
                answer.run(route).pairs();
                answer.run(route).count();
            }
        }
    }
    let request = Request::default()
        .by(Side::Left, uniform(3, Kind::U8, ROWS, 3))
        .by(Side::Right, uniform(4, Kind::U8, ROWS, 2))
        .measure(&AGGREGATES, Side::Left, Cells::floats([f64::MAX, 5e-324, f64::NAN].repeat(ROWS / 3)))
        .measure(&AGGREGATES, Side::Left, repeated.right[0].clone());
    let (answer, route) = (distinct.answer(How::Left), Route::new(Device::Gpu));
    let groups = answer.run(&route).join().aggregate(&grouping(&request, &request)).unwrap();
    assert!(format!("{:?}", groups.stats).contains("fused"), "the card gathered no groups");
    answer.check_groups(&routes, &request).unwrap();
    repeated.answer(How::Full).check_groups(&routes, &request).unwrap();
}
