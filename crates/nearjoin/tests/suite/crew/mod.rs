//! Several workers, inputs in blocks, budgets and faults. None may change a byte of a result.

mod budgets;
mod by_place;
mod dealing;
mod faults;

use nearjoin::Stats;
use serde_json::Value;

use crate::generate::cube;
use crate::table::{Element, Table};

/// The parts of a report that have no field.
fn report(stats: &Stats) -> Value {
    serde_json::to_value(stats).unwrap()
}

pub fn counter(stats: &Stats, name: &str) -> u64 {
    report(stats)["counters"][name].as_u64().unwrap_or(0)
}

/// Whole numbers from 1 to `side`, so that equal rows and ties abound.
fn lattice(seed: u64, rows: usize, columns: usize, side: u32) -> Table {
    cube(seed, rows, columns, Element::F32).map(|value| (value * f64::from(side)).floor() + 1.0)
}

/// A self-join and a join of two sets, both with rows to skip at the ends and in between.
fn sides(rows: usize, columns: usize, side: u32) -> [(Table, Option<Table>); 2] {
    let flawed = |seed, rows: usize| {
        let mut values = lattice(seed, rows, columns, side).values;
        [0, rows / 3, rows / 3 + 1, rows - 1].iter().for_each(|row| values[row * columns] = f64::NAN);
        Table::new(values, columns, Element::F32)
    };
    [(flawed(1, rows), None), (flawed(2, rows * 2 / 3), Some(flawed(3, rows)))]
}
