//! One short test that reaches every GPU path, to be run under `compute-sanitizer`.

use fastrand::Rng;
use nearjoin::Device;

use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::generate::uniform;
use crate::table::{Element, Table};
use crate::{long_rows, skip};

#[test]
fn every_path_gpu() {
    if !skip::has_gpu() {
        return;
    }
    let rng = &mut Rng::with_seed(4);
    let mut narrow = uniform(rng, 700, 2);
    narrow[..200].fill(0.5);
    narrow[301] = f64::NAN;
    let narrow = Problem::new("narrow", Table::new(narrow, 2, Element::F64), None, 0.06);
    let wide = Problem::new("wide", Table::new(uniform(rng, 300, 19), 19, Element::F32), None, 1.3);
    let wider = Problem::new("wider", Table::new(uniform(rng, 300, 200), 200, Element::F32), None, 5.3);
    let long = long_rows::lists(&[3, 0, 40, 300, 2100, 20_100]);
    assert!([&narrow, &wide, &wider, &long].iter().all(|problem| problem.has_hits_and_misses()));

    let forced = |index: &str, kernel: &str| Configuration::forced(Device::Gpu, index, kernel);
    let third = narrow.hits.len() / 3;

    let grid = forced("grid", "direct");
    narrow.check_every_form(&grid);
    narrow.check(&grid.clone().tune("symmetry", "off").tune("work-order", "off"), Form::FULL);
    narrow.check(&grid.clone().tune("batch", third), Form::FULL);
    narrow.check(&grid.clone().overflowing(third), Form::FULL);
    wide.check(&grid, Form::FULL);
    long.check(&grid, Form::FULL);
    long.check(&grid.overflowing(1000), Form { distances: false, unordered: false });

    for configuration in [forced("scan", "direct"), forced("tree", "direct"), forced("tree", "matrix")] {
        narrow.check_kernel(&configuration);
        wide.check_kernel(&configuration);
        long.check_kernel(&configuration);
        narrow.check_kernel(&configuration.overflowing(third));
    }

    for configuration in forced("grid", "matrix").each("wgmma", &["on", "off"]) {
        narrow.check_kernel(&configuration);
        narrow.check_kernel(&configuration.clone().overflowing(third));
        wider.check_kernel(&configuration.clone().tune("filter-dims", 200));
        wider.check_kernel(&configuration.tune("filter-dims", 16));
    }
}
