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
    let long = long_rows::lists(&[3, 0, 40, 300, 2100, 20_100]);
    assert!([&narrow, &wide, &long].iter().all(|problem| problem.has_hits_and_misses()));

    for configuration in Configuration::each_index(Device::Gpu) {
        narrow.check_every_form(&configuration);
        narrow.check(&configuration.clone().tune("symmetry", "off").tune("work-order", "off"), Form::FULL);
        narrow.check(&configuration.clone().tune("batch", narrow.hits.len() / 3), Form::FULL);
        narrow.check(&configuration.clone().overflowing(narrow.hits.len() / 3), Form::FULL);
        wide.check(&configuration, Form::FULL);
        long.check(&configuration, Form::FULL);
        long.check(&configuration.overflowing(1000), Form { distances: false, unordered: false });
    }
}
