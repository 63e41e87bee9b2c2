//! Joins in blocks whose results spill, and whose work must stay in proportion to the input.

use fastrand::Rng;
use nearjoin::{Column, Dbscan, Dedup, Device, KnnJoin, Metric, Options, Points, RangeJoin, Stats};

use super::{counter, sides};
use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::generate::uniform;
use crate::groups::check_dense_beside_sparse;
use crate::knn::check::{self as knn, nearest};

on_each_device!(spilled_lists, regions_are_connected, work_follows_the_input, keys_past_the_budget);

fn spilled_lists(device: Device) {
    for (metric, columns, side, eps) in [(Metric::Euclidean, 3, 12, 2.0), (Metric::Cosine, 19, 2, 0.03)] {
        for (left, right) in sides(500, columns, side) {
            let pairs = Problem::under(metric, "spilled", left.clone(), right.clone(), eps);
            let own = if right.is_none() { nearest(5).with_self() } else { nearest(5) };
            let lists = knn::Problem::under(metric, "spilled", left, right, 100);
            assert!(pairs.has_hits_and_misses());
            let plain = Configuration::new(device).tune("block-rows", 150).tune("batch", 40);
            let shared = plain.each_crew().swap_remove(0).tune("share", "on");
            for way in [shared.clone().tune("fault", 9), shared, plain] {
                let run = pairs.run(&way, Form::FULL);
                run.every_finisher();
                assert!(counter(&run.stream(), "spilled-bytes") > 0, "{way}");
                for request in [own, nearest(90), nearest(9).within(eps)] {
                    lists.answer(request).check(&way);
                }
            }
        }
    }
}

fn regions_are_connected(device: Device) {
    let way = Configuration::new(device).tune("block-rows", 3500);
    check_dense_beside_sparse(500, &[1, 4, 40, 900], &[way.clone().tune("batch", 30_000), way]);
}

type Digest = (u64, u64);

fn digest(values: impl IntoIterator<Item = u64>, (sum, count): Digest) -> Digest {
    values
        .into_iter()
        .fold((sum, count), |(sum, count), value| (sum.wrapping_mul(0x100_0000_01b3) ^ value, count + 1))
}

/// Each job's result, and its report.
fn jobs(points: Points<'_>, options: &Options) -> [(Digest, Stats); 4] {
    let eps = (2.0 / points.rows() as f64).sqrt();
    let (mut pairs, mut lists) = ((0, 0), (0, 0));
    let take = |all: &mut Digest, batch: nearjoin::Batch<'_>| {
        let entries = batch.left.iter().zip(batch.right).zip(batch.distance.unwrap());
        *all =
            digest(entries.flat_map(|((&a, &b), distance)| [a.into(), b.into(), distance.to_bits()]), *all);
        Ok(())
    };
    let range = RangeJoin::new(points, eps).options(options.clone()).stream(|batch| take(&mut pairs, batch));
    let knn = KnnJoin::new(points, 6).options(options.clone()).stream(|batch| take(&mut lists, batch));
    let clusters = Dbscan::new(points, eps, 7).options(options.clone()).clusters().unwrap();
    assert!(clusters.count > 100 && clusters.stats.pairs == 0, "{:?}", clusters.stats);
    let labels =
        clusters.labels.iter().zip(&clusters.core).flat_map(|(&label, &core)| [label as u64, core.into()]);
    let scores = Vec::from_iter((0..points.rows() as u32).map(|row| row.wrapping_mul(0x9e37_79b9)));
    let verdicts =
        Dedup::new(points, eps).prefer(Column::numbers(&scores)).options(options.clone()).verdicts().unwrap();
    [
        (pairs, range.unwrap()),
        (lists, knn.unwrap()),
        (digest(labels, (0, 0)), clusters.stats),
        (digest(verdicts.duplicate_of.iter().map(|&row| row.into()), (0, 0)), verdicts.stats),
    ]
}

/// Rows in random order, so that any run of them reaches every block.
fn work_follows_the_input(device: Device) {
    let indexed = [30_000, 120_000].map(|rows| {
        let values = uniform(&mut Rng::with_seed(1), rows, 2);
        // A GPU would scan so few rows.
        let (points, free) =
            (Points::new(&values, 2).unwrap(), Configuration::new(device).tune("index", "grid"));
        let tight = free.clone().memory(4_000_000).tune("block-rows", 6000);
        let found = jobs(points, &tight.options());
        for ((own, _), (expected, _)) in found.iter().zip(jobs(points, &free.options())) {
            assert_eq!(*own, expected);
        }
        found.map(|(_, stats)| counter(&stats, "block-rows") as f64 / rows as f64)
    });
    assert!(
        indexed.as_flattened().iter().all(|times| (1.0..3.0).contains(times)),
        "each row is indexed {indexed:?} times"
    );
}

/// A table of all keys would take more than the budget.
fn keys_past_the_budget(device: Device) {
    const ROWS: usize = 60_000;
    let rng = &mut Rng::with_seed(2);
    let values = uniform(rng, ROWS, 1);
    for groups in [3, ROWS as u64 / 2] {
        let keys = Vec::from_iter((0..ROWS).map(|_| rng.u64(..groups) << 40));
        let (key, eps) = (&[Column::numbers(&keys)], groups as f64 / ROWS as f64);
        let mut sorted = Vec::from_iter(keys.iter().zip(&values));
        sorted.sort_by(|a, b| a.partial_cmp(b).unwrap());
        let later = |(at, own): (usize, &(&u64, &f64))| {
            sorted[at + 1..].iter().take_while(|other| other.0 == own.0 && other.1 - own.1 <= eps).count()
        };
        let options = Configuration::new(device).memory(2_000_000).options();
        let join = RangeJoin::new(Points::new(&values, 1).unwrap(), eps).by(key, key).options(options);
        assert_eq!(join.count().unwrap().pairs, sorted.iter().enumerate().map(later).sum::<usize>() as u64);
    }
}
