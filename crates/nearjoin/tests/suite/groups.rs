//! DBSCAN and deduplication, against known answers and naive loops.

use fastrand::Rng;
use nearjoin::{Column, Dbscan, Dedup, Device, Error, Metric, Options, Points};

use crate::oracle;

on_each_device!(borders_and_chains, dense_rows_need_no_lists, equal_naive_loops);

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
    let values = crate::generate::uniform(&mut Rng::with_seed(1), 200_000, 2);
    let (points, options) =
        (Points::new(&values, 2).unwrap(), Options::new().device(device).memory(100 << 20));
    let clusters = Dbscan::new(points, 2.0, 5).options(options.clone()).clusters().unwrap();
    assert_eq!((clusters.count, clusters.stats.pairs), (1, 0));
    assert!(clusters.core.iter().all(|&core| core));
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
