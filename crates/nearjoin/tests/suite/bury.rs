//! Checks a small self-join whose answer is known: alone, buried among other rows, and against that crowd, since
//! a small input may never reach a fast path.

use fastrand::Rng;
use nearjoin::{Device, Metric};

use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::oracle::Hit;
use crate::table::{Element, Table};

/// Checks every kernel, and every finisher under the planner's own choice.
pub fn check(device: Device, metric: Metric, table: Table, eps: f64, answer: &[(u32, u32, f64)]) {
    let answer: Vec<_> =
        answer.iter().map(|&(left, right, distance)| Hit::new(left, right, distance)).collect();
    let alone = Problem::under(metric, "alone", table.clone(), None, eps);
    assert_eq!(alone.hits, answer);

    let (crowd, places) = bury(metric, &table, eps);
    let buried = Problem::under(metric, "buried", crowd.clone(), None, eps);
    let original = |row| places.binary_search(&row).ok().map(|at| at as u32);
    let among_originals =
        |hit: &Hit| Some(Hit { left: original(hit.left)?, right: original(hit.right)?, ..*hit });
    assert_eq!(buried.hits.iter().filter_map(among_originals).collect::<Vec<_>>(), answer);
    assert!(buried.has_hits_and_misses());

    let two_sets = Problem::under(metric, "two sets", table, Some(crowd), eps);
    let planned = Configuration::new(device);
    alone.check_every_form(&planned);
    buried.check(&planned, Form::FULL);
    two_sets.check(&planned, Form::FULL);
    for configuration in Configuration::each_kernel(device, metric) {
        alone.run(&configuration, Form::FULL).pairs();
        buried.check_kernel(&configuration);
        two_sets.run(&configuration, Form::FULL).pairs();
    }
}

/// Spreads the rows, in order, through a crowd of others on all sides of them. Also gives their new numbers.
pub fn bury(metric: Metric, table: &Table, eps: f64) -> (Table, Vec<u32>) {
    let rng = &mut Rng::with_seed(1);
    // Nothing is far away in an 8-bit type or by angle, so such a crowd matches itself.
    let cramped = table.element == Element::I8 || metric == Metric::Cosine;
    let crowd: usize = if table.columns > 100 || cramped { 300 } else { 1200 };
    let unit = if eps > 0.0 { eps } else { 1.0 };
    let (mut values, mut places) = (Vec::new(), Vec::new());
    for row in 0..table.rows() {
        for _ in 0..crowd.div_ceil(table.rows()) {
            values.extend(table.row(0).iter().map(|centre| {
                let offset = unit * (200.0 + 1000.0 * rng.f64());
                (centre + if rng.bool() { offset } else { -offset }).clamp(-1e150, 1e150)
            }));
        }
        places.push((values.len() / table.columns) as u32);
        values.extend(table.row(row));
    }
    (Table::new(values, table.columns, table.element), places)
}
