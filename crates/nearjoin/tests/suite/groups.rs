//! DBSCAN and deduplication, against known answers and naive loops.

use fastrand::Rng;
use nearjoin::{Column, Dbscan, Dedup, Device, Error, Metric, Options, Points};

use crate::configurations::Configuration;
use crate::crew::counter;
use crate::generate::{shuffle_rows, uniform};
use crate::oracle;

on_each_device!(borders_and_chains, dense_rows_need_no_lists, dense_beside_sparse, equal_naive_loops);

fn line(values: &[f64]) -> Points<'_> {
    Points::new(values, 1).unwrap()
}

fn borders_and_chains(device: Device) {
    let options = || Options::new().device(device);
    let points = line(&[0.0, 0.25, 0.5, 0.75, 1.75, 2.75, 3.0, 3.25, 3.5]);
    let clusters = Dbscan::new(points, 1.0, 4).options(options()).clusters().unwrap();
    assert_eq!(clusters.labels, [0, 0, 0, 0, 0, 1, 1, 1, 1]);
    assert_eq!(clusters.core, Vec::from_iter((0..9).map(|row| row != 4)));

    let chain = line(&[0.0, 2.0, 4.0, 6.0, 20.0]);
    assert_eq!(Dbscan::new(chain, 2.0, 1).options(options()).clusters().unwrap().labels, [0, 0, 0, 0, 1]);
    let verdicts = Dedup::new(chain, 2.0).options(options()).verdicts().unwrap();
    assert_eq!(verdicts.keep, [true, false, true, false, true]);
}

fn dense_rows_need_no_lists(device: Device) {
    let values = uniform(&mut Rng::with_seed(1), 200_000, 2);
    let (points, options) =
        (Points::new(&values, 2).unwrap(), Options::new().device(device).memory(100 << 20));
    let clusters = Dbscan::new(points, 2.0, 5).options(options.clone()).clusters().unwrap();
    assert_eq!((clusters.count, clusters.stats.pairs), (1, 0));
    assert!(clusters.core.iter().all(|&core| core));
    assert!(counter(&clusters.stats, "evaluated") < 1000 * 200_000, "{:?}", clusters.stats);
    let in_blocks =
        Dbscan::new(points, 2.0, 5).options(options.clone().tune("block-rows", "50000")).clusters().unwrap();
    assert_eq!((in_blocks.labels, in_blocks.stats.pairs), (clusters.labels, 0));
    let verdicts = Dedup::new(points, 2.0).options(options).verdicts().unwrap();
    assert!(verdicts.duplicate_of[1..].iter().all(|&row| row == 0));
}

/// A lattice with ties and an invalid row, and in it a chain of heaps that may just touch.
fn heaps_in_a_lattice(rng: &mut Rng) -> Vec<f64> {
    let row = |_| match rng.u8(..8) {
        heap @ 0..4 => [3.0 + 0.995 * f64::from(heap) + 0.001 * rng.f64(), 5.0 + 0.1 * rng.f64()],
        _ => [rng.u8(1..24), rng.u8(1..24)].map(f64::from),
    };
    let mut values: Vec<_> = (0..500).flat_map(row).collect();
    values[2 * rng.usize(..500)] = f64::NAN;
    values
}

fn naive_labels(near: &[Vec<usize>], core: &[bool]) -> Vec<i32> {
    let (mut labels, mut next) = (vec![-1; near.len()], 0);
    for first in 0..near.len() {
        if core[first] && labels[first] < 0 {
            let mut reached = vec![first];
            while let Some(row) = reached.pop() {
                if labels[row] < 0 {
                    labels[row] = next;
                    reached.extend(near[row].iter().filter(|_| core[row]));
                }
            }
            next += 1;
        }
    }
    labels
}

/// Dense squares that touch, nearly touch or wrap round a box, among sparse rows.
pub fn check_dense_beside_sparse(rows: usize, least: &[usize], ways: &[Configuration]) {
    const EPS: f64 = 0.04;
    let rng = &mut Rng::with_seed(3);
    let mut values = uniform(rng, rows, 2);
    for ([x, y], side) in [
        ([0.2, 0.2], 0.1),
        ([0.335, 0.2], 0.02),
        ([0.3, 0.345], 0.01),
        ([0.0, 0.7], 0.03),
        ([0.97, 0.7], 0.03),
    ] {
        values.extend(
            uniform(rng, 2 * rows, 2).chunks(2).flat_map(|own| [x + side * own[0], y + side * own[1]]),
        );
    }
    let values = shuffle_rows(rng, &values, 2);
    for period in [f64::INFINITY, 1.0] {
        let gap = |a: f64, b: f64| (a - b).abs().min(period - (a - b).abs());
        let is_near =
            |a: &[f64], b: &[f64]| (gap(a[0], b[0]).powi(2) + gap(a[1], b[1]).powi(2)).sqrt() <= EPS;
        let list = |own| {
            (0..).zip(values.chunks(2)).filter(|(_, other)| is_near(own, other)).map(|(row, _)| row).collect()
        };
        let near: Vec<Vec<usize>> = values.chunks(2).map(list).collect();
        for &min_samples in least {
            let core: Vec<_> = near.iter().map(|near| near.len() >= min_samples).collect();
            let labels = naive_labels(&near, &core);
            for way in ways.iter().filter(|way| period.is_infinite() || !way.has("kernel", "matrix")) {
                let dbscan = Dbscan::new(Points::new(&values, 2).unwrap(), EPS, min_samples);
                let found = dbscan.options(way.options().periodic([period])).clusters().unwrap();
                assert!(
                    found.core == core && found.labels == labels,
                    "{way}, {min_samples} in a box of {period}"
                );
                assert_eq!(found.count as i32, labels.iter().max().unwrap() + 1);
                way.assert_obeyed(&found.stats);
            }
        }
    }
}

fn dense_beside_sparse(device: Device) {
    let plain = Configuration::new(device);
    let mut ways = Configuration::each_kernel(device, Metric::Euclidean);
    ways.extend(plain.each("indexed-dims", &["0", "2"]));
    ways.extend([plain.clone().tune("estimate", 0), plain.clone().tune("batch", 30_000), plain]);
    check_dense_beside_sparse(500, &[1, 4, 40, 900], &ways);
}

fn equal_naive_loops(device: Device) {
    let hints =
        [("index", "grid"), ("index", "tree"), ("index", "scan"), ("batch", "500"), ("block-rows", "120")];
    let metrics = [(Metric::Euclidean, 1.0), (Metric::Manhattan, 2.0), (Metric::Cosine, 1e-4)];
    for seed in 0..hints.len() * metrics.len() {
        let ((key, value), (metric, eps)) = (hints[seed % hints.len()], metrics[seed % metrics.len()]);
        let rng = &mut Rng::with_seed(seed as u64);
        let values = heaps_in_a_lattice(rng);
        let (points, rows) = (Points::new(&values, 2).unwrap(), values.len() / 2);
        let options = Options::new().device(device).metric(metric).skip_invalid(true).tune(key, value);
        let mut near = vec![Vec::new(); rows];
        for hit in oracle::range(metric, &values, Some(&values), 2, eps) {
            near[hit.left as usize].push(hit.right as usize);
        }

        for min_samples in [1, 4, 100] {
            let found = Dbscan::new(points, eps, min_samples).options(options.clone()).clusters().unwrap();
            let core: Vec<_> = near.iter().map(|near| near.len() >= min_samples).collect();
            assert_eq!((&found.labels, &found.core), (&naive_labels(&near, &core), &core), "seed {seed}");
        }

        let scores: Vec<_> = (0..rows).map(|_| rng.i32(-3..3)).collect();
        let mut order: Vec<_> = (0..rows).filter(|&row| !near[row].is_empty()).collect();
        order.sort_by_key(|&row| -scores[row]);
        let (mut kept, mut duplicate_of) = (Vec::new(), vec![rows as u32; rows]);
        for row in order {
            match kept.iter().find(|&earlier| near[row].contains(earlier)) {
                Some(&earlier) => duplicate_of[row] = earlier as u32,
                None => kept.push(row),
            }
        }
        let found =
            Dedup::new(points, eps).prefer(Column::numbers(&scores)).options(options).verdicts().unwrap();
        let keep: Vec<_> = (0..rows).map(|row| kept.contains(&row)).collect();
        assert_eq!((found.keep, found.duplicate_of), (keep, duplicate_of), "seed {seed}");
    }
}

#[test]
fn bad_arguments_are_refused() {
    let points = line(&[1.0, 2.0]);
    assert!(matches!(Dbscan::new(points, 1.0, 0).clusters(), Err(Error::InvalidArgument(_))));
    assert!(matches!(Dedup::new(points, f64::NAN).verdicts(), Err(Error::InvalidArgument(_))));
    let wider = Dedup::new(points, 1.0).against(Points::new(&[1.0, 2.0], 2).unwrap());
    assert!(matches!(wider.verdicts(), Err(Error::WidthMismatch { left: 1, right: 2, .. })));
}
