//! Masses of equal rows, which no index can separate and whose counts pass 32 bits.

use fastrand::Rng;
use nearjoin::{Device, Metric, RangeJoin};

use crate::check::{Form, Problem, assert_same};
use crate::configurations::Configuration;
use crate::generate::uniform;
use crate::oracle;
use crate::table::{Element, Table};

on_each_device!(
    masses_among_ordinary_rows,
    counts_of_masses_among_ordinary_rows,
    large_counts_of_masses_among_ordinary_rows,
    large_count_past_31_bits,
    large_count_takes_linear_time,
);

const EPS: f64 = 0.05;

/// Distinct rows, each repeated some number of times, in random order.
struct Repeats {
    distinct: Table,
    copies: Vec<u64>,
    /// For each row of `table`, the distinct row that it repeats.
    sources: Vec<usize>,
    table: Table,
}

impl Repeats {
    /// Three masses, of which the first two are neighbours, among single rows. One of those is invalid.
    fn new(seed: u64, masses: [u64; 3], singles: usize) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut values = vec![0.5, 0.5, 0.5, 0.53, 0.1, 0.9, f64::NAN, 0.5];
        values.extend(uniform(rng, singles - 1, 2));
        let distinct = Table::new(values, 2, Element::F64);
        let copies = [&masses[..], &vec![1; singles]].concat();
        let mut sources: Vec<_> = (0..copies.len()).flat_map(|row| vec![row; copies[row] as usize]).collect();
        rng.shuffle(&mut sources);
        let table =
            Table::new(sources.iter().flat_map(|&row| distinct.row(row)).copied().collect(), 2, Element::F64);
        Self { distinct, copies, sources, table }
    }

    /// Each row's number of neighbours, from a join of the distinct rows alone.
    fn row_counts(&self, right: Option<&Self>) -> Vec<u64> {
        let other = right.unwrap_or(self);
        let mut counts = vec![0; self.copies.len()];
        for hit in
            oracle::range(Metric::Euclidean, &self.distinct.values, Some(&other.distinct.values), 2, EPS)
        {
            let itself = right.is_none() && hit.left == hit.right;
            counts[hit.left as usize] += other.copies[hit.right as usize] - u64::from(itself);
        }
        self.sources.iter().map(|&row| counts[row]).collect()
    }
}

/// Checks both counts of the self-join of `left`, and of its join with `right` each way round.
fn check_counts(device: Device, left: &Repeats, right: &Repeats) {
    for (left, right) in [(left, None), (left, Some(right)), (right, Some(left))] {
        let counts = left.row_counts(right);
        let pairs = counts.iter().sum::<u64>() / if right.is_some() { 1 } else { 2 };
        for configuration in Configuration::each_index(device) {
            let options = configuration.options().skip_invalid(true);
            let mut join = RangeJoin::new(left.table.points(), EPS).options(options);
            if let Some(right) = right {
                join = join.right(right.table.points());
            }
            let (total, per_row) = (join.count().unwrap(), join.count_per_row().unwrap());
            assert_same(&per_row.counts, &counts, &format!("{configuration}: counts"));
            assert_eq!([total.pairs, total.stats.pairs, per_row.stats.pairs], [pairs; 3], "{configuration}");
            configuration.assert_obeyed(&total.stats);
        }
    }
}

fn masses_among_ordinary_rows(device: Device) {
    let (left, right) = (Repeats::new(1, [500, 130, 33], 400), Repeats::new(2, [2, 300, 70], 200));
    for right in [None, Some(right.table)] {
        let problem = Problem::new("masses", left.table.clone(), right, EPS);
        assert!(problem.has_hits_and_misses());
        problem.check(&Configuration::new(device), Form::FULL);
        problem.check(&Configuration::new(device).overflowing(20_000), Form::FULL);
        for configuration in Configuration::each_index(device) {
            problem.check_kernel(&configuration);
            problem.check_kernel(&configuration.overflowing(20_000));
        }
    }
}

fn counts_of_masses_among_ordinary_rows(device: Device) {
    check_counts(device, &Repeats::new(3, [5000, 1500, 300], 1000), &Repeats::new(4, [1, 4200, 2], 500));
}

fn large_counts_of_masses_among_ordinary_rows(device: Device) {
    check_counts(
        device,
        &Repeats::new(5, [70_000, 30_000, 300], 3000),
        &Repeats::new(6, [1, 50_000, 9000], 1000),
    );
}

fn large_count_past_31_bits(device: Device) {
    let table = Table::from_rows(&vec![[3.0, 3.0]; 70_000], Element::F64);
    for configuration in Configuration::each_index(device) {
        let join = RangeJoin::new(table.points(), 0.0).options(configuration.options());
        let count = join.count().unwrap();
        assert_eq!(count.pairs, 2_449_965_000, "{configuration}");
        configuration.assert_obeyed(&count.stats);
        assert_same(
            &join.count_per_row().unwrap().counts,
            &vec![69_999; 70_000],
            &format!("{configuration}: counts"),
        );
    }
}

/// Visiting these pairs one by one would take minutes.
fn large_count_takes_linear_time(device: Device) {
    let table = Table::from_rows(&vec![[3.0, 3.0]; 2_000_000], Element::F32);
    let count =
        RangeJoin::new(table.points(), 0.0).options(Configuration::new(device).options()).count().unwrap();
    assert_eq!(count.pairs, 1_999_999_000_000);
    assert!(count.stats.seconds < 30.0, "the count took {} s", count.stats.seconds);
}
