//! One short test that reaches every GPU route of the kNN join, to be run under `compute-sanitizer`.

use fastrand::Rng;
use nearjoin::Device;

use super::check::{Problem, nearest};
use crate::configurations::Configuration;
use crate::generate::{cube, uniform};
use crate::skip;
use crate::table::{Element, Table};

#[test]
fn every_route_gpu() {
    if !skip::has_gpu() {
        return;
    }
    // Equal rows, a skipped row, and one so far out that the grid hands it over.
    let mut narrow = uniform(&mut Rng::with_seed(1), 300, 2);
    narrow[..40].fill(0.5);
    (narrow[301], narrow[400]) = (f64::NAN, 9.0);
    let narrow = Table::new(narrow, 2, Element::F64);
    let own = Problem::new("narrow", narrow.clone(), None, 70);
    let other = Problem::new("narrow", cube(2, 40, 2, Element::F32), Some(narrow), 70);
    let wide = Problem::new("wide", cube(3, 270, 19, Element::F32), None, 5);

    let forced = |index: &str, kernel: &str| Configuration::forced(Device::Gpu, index, kernel);
    let check = |problem: &Problem, k: usize, configuration: &Configuration| {
        problem.answer(nearest(k)).run(configuration).neighbors();
    };
    for k in [5, 70] {
        check(&own, k, &forced("tree", "direct"));
        check(&other, k, &forced("tree", "direct"));
    }
    check(&own, 5, &forced("grid", "direct"));
    for kernel in ["direct", "matrix"] {
        check(&wide, 5, &forced("scan", kernel));
        check(&wide, 5, &forced("scan", kernel).tune("symmetry", "on"));
    }
    let nominated =
        Problem::new("nominated", cube(4, 300, 19, Element::F32), Some(cube(5, 1100, 19, Element::F32)), 5);
    check(&nominated, 5, &forced("scan", "matrix"));
    other.answer(nearest(70).within(0.25)).run(&forced("scan", "matrix")).stream();
}
