//! Inputs and results that are larger than the memory allowed.

use nearjoin::{Device, Error, KnnJoin, Metric, Points, RangeJoin};

use super::{counter, lattice};
use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::errors::assert_mentions;
use crate::knn::check::{self as knn, nearest};
use crate::table::{Element, Table};

on_each_device!(every_type_under_a_megabyte, large_stream, whole_result_over_the_budget_is_refused);

const MB: u64 = 1_000_000;

/// As `f32`, the longer side alone takes more than the budget.
fn every_type_under_a_megabyte(device: Device) {
    let tight = Configuration::new(device).memory(MB);
    let kinds = [
        (Element::U8, false, Metric::Euclidean, 6.5),
        (Element::F16, false, Metric::Cosine, 0.045),
        (Element::I64, false, Metric::Euclidean, 6.5),
        (Element::F32, true, Metric::Euclidean, 6.5),
    ];
    for (element, column_major, metric, eps) in kinds {
        let table =
            |seed, rows| Table::with_layout(lattice(seed, rows, 19, 6).values, 19, element, column_major);
        let (long, short) = (table(9, 16_000), table(10, 40));
        for (left, right) in [(&short, &long), (&long, &short)] {
            let problem = Problem::under(metric, "tight", left.clone(), Some(right.clone()), eps);
            assert!(problem.has_hits_and_misses());
            let run = problem.run(&tight, Form::FULL);
            let stats = run.stream();
            assert!(right.rows() < left.rows() || counter(&stats, "blocks") > 1, "{stats:?}");
            run.count_per_row();
            let problem = knn::Problem::under(metric, "tight", left.clone(), Some(right.clone()), 3);
            problem.answer(nearest(3)).run(&tight).stream();
        }
    }
}

fn line(rows: u32) -> Vec<f32> {
    (0..rows).map(|row| row as f32).collect()
}

fn large_stream(device: Device) {
    const ROWS: u32 = 100_000;
    let values = line(ROWS);
    let options = Configuration::new(device).memory(64 * MB).options();
    let (mut left, mut right, mut pairs) = (0, 0, 0u64);
    let stats = RangeJoin::new(Points::new(&values, 1).unwrap(), 1000.0).options(options).stream(|batch| {
        assert!(16 * batch.left.len() as u64 <= 16 * MB, "a batch of {} pairs", batch.left.len());
        for ((&a, &b), &distance) in batch.left.iter().zip(batch.right).zip(batch.distance.unwrap()) {
            (left, right) =
                if right < (left + 1000).min(ROWS - 1) { (left, right + 1) } else { (left + 1, left + 2) };
            assert!(
                (a, b, distance) == (left, right, f64::from(right - left)),
                "({a}, {b}) for ({left}, {right})"
            );
        }
        pairs += batch.left.len() as u64;
        Ok(())
    });
    assert_eq!([pairs, stats.unwrap().pairs], [99_499_500; 2]);
}

#[test]
fn larger_than_the_card_gpu() {
    if !crate::skip::has_gpu() {
        return;
    }
    const ROWS: usize = 100_000;
    let mut values = vec![0f32; ROWS * 256];
    (0..ROWS).for_each(|row| values[row * 256] = (row / 2) as f32);
    let (points, tight) =
        (Points::new(&values, 256).unwrap(), Configuration::new(Device::Gpu).gpu_memory(32 * MB));
    let pairs = RangeJoin::new(points, 0.5).options(tight.options()).pairs().unwrap();
    assert!(pairs.left.iter().copied().eq((0..ROWS as u32).step_by(2)));
    assert!(pairs.right.iter().copied().eq((1..ROWS as u32).step_by(2)));
    assert_eq!(pairs.distance, Some(vec![0.0; ROWS / 2]));
    let nearest = KnnJoin::new(points, 1).options(tight.options()).neighbors().unwrap();
    assert!(nearest.indices.iter().copied().eq((0..ROWS as u32).map(|row| row ^ 1)));
    for stats in [pairs.stats, nearest.stats] {
        tight.assert_obeyed(&stats);
        assert!((1..=32 * MB).contains(&counter(&stats, "card-bytes")), "{stats:?}");
    }
}

/// The pairs would take 60 MB, and the neighbours 48 MB.
fn whole_result_over_the_budget_is_refused(device: Device) {
    let values = line(20_000);
    let (points, tight) = (Points::new(&values, 1).unwrap(), Configuration::new(device).memory(8 * MB));
    let shared = tight.each_crew().swap_remove(0).tune("share", "on");
    for way in [tight.clone().tune("block-rows", 5000), shared, tight] {
        for (way, estimated) in [(way.clone().tune("estimate", 0), false), (way, true)] {
            let join = RangeJoin::new(points, 190.0).options(way.options());
            let nearest = KnnJoin::new(points, 200).options(way.options()).neighbors();
            for error in [join.pairs().err(), join.graph().err(), nearest.err()] {
                let Some(error @ Error::ResultTooLarge { bytes, available, .. }) = error else {
                    panic!("{way}: {error:?}")
                };
                assert!(available < bytes && available <= 8 * MB, "{way}: {error:?}");
                // Had it been refused only once the budget was full, the whole size would be unknown.
                assert!(!estimated || (40 * MB..120 * MB).contains(&bytes), "{way}: {error:?}");
                assert_mentions(&error, &["MB"]);
            }
            assert_eq!(join.count().unwrap().pairs, 20_000 * 190 - 190 * 191 / 2, "{way}");
        }
    }
}
