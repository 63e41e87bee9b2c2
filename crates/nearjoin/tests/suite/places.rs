//! Periodic boxes and the sphere, with keys and with unmatched rows, against a table of all distances.

use fastrand::Rng;
use nearjoin::{Column, Device, Error, Flaw, How, Index, KnnJoin, Metric, Options, Points, RangeJoin, Unit};

use crate::configurations::Configuration;
use crate::errors::assert_mentions;

on_each_device!(boxes_give_the_nearest_image, the_sphere_gives_arcs, keys_part_the_rows, cases);

/// A pair and the bits of its distance.
type Row = (u32, u32, u64);

struct Scene {
    columns: usize,
    left: Vec<f64>,
    right: Option<Vec<f64>>,
    /// 0 stands for a null.
    keys: Option<[Vec<u8>; 2]>,
    metric: Metric,
    sides: Option<Vec<f64>>,
}

impl Scene {
    fn new(
        rng: &mut Rng,
        columns: usize,
        metric: Metric,
        mut value: impl FnMut(&mut Rng, usize) -> f64,
    ) -> Self {
        let mut side = |rng: &mut Rng| {
            (0..columns * rng.choice([2, 40, 300]).unwrap()).map(|at| value(rng, at % columns)).collect()
        };
        Self {
            columns,
            left: side(rng),
            right: rng.bool().then(|| side(rng)),
            keys: None,
            metric,
            sides: None,
        }
    }

    fn points(&self) -> [Points<'_>; 2] {
        [&self.left, self.right.as_ref().unwrap_or(&self.left)]
            .map(|values| Points::new(values, self.columns).unwrap())
    }

    fn options(&self, options: Options) -> Options {
        self.sides.iter().fold(options.metric(self.metric), |options, sides| options.periodic(sides.clone()))
    }

    fn distance(&self, a: &[f64], b: &[f64]) -> f64 {
        if self.metric == Metric::Haversine {
            let ([north, east], [a, b]) = (
                [0, 1].map(|at| ((a[at] - b[at]).to_radians() / 2.0).sin().powi(2)),
                [a[0], b[0]].map(f64::to_radians),
            );
            return 2.0 * 6371.0088 * (north + a.cos() * b.cos() * east).clamp(0.0, 1.0).sqrt().asin();
        }
        let gaps = (0..self.columns).map(|column| {
            let side = self.sides.as_ref().map_or(f64::INFINITY, |sides| sides[column]);
            let [x, y] = [a[column], b[column]].map(|value| {
                if side.is_finite() {
                    (value % side + if value % side < 0.0 { side } else { 0.0 }) % side
                } else {
                    value
                }
            });
            (x - y).abs().min(side - (x - y).abs())
        });
        match self.metric {
            Metric::Euclidean => gaps.fold(0.0, |sum, gap| sum + gap * gap).sqrt(),
            Metric::Manhattan => gaps.fold(0.0, |sum, gap| sum + gap),
            _ => gaps.fold(0.0, f64::max),
        }
    }

    /// Each left row's partners and their distances. An arc's last bits come from the library, once the formula has confirmed it.
    fn table(&self) -> Vec<Vec<Row>> {
        let ([left, right], others) = (self.points(), self.right.as_ref().unwrap_or(&self.left));
        let plain = self.options(Options::new().device(Device::Cpu).tune("index", "scan"));
        let arcs = RangeJoin::new(left, f64::INFINITY)
            .right(right)
            .options(plain)
            .pairs()
            .unwrap()
            .distance
            .unwrap();
        let list = |(i, a): (usize, &[f64])| {
            let pair = |(j, b): (usize, &[f64])| {
                let (own, arc) = (self.distance(a, b), arcs[i * right.rows() + j]);
                assert!(
                    (own - arc).abs() <= if own > 19e3 { 1e-3 } else { 1e-9 },
                    "{a:?} to {b:?} is {own}, not {arc}"
                );
                let same_key =
                    self.keys.as_ref().is_none_or(|[left, right]| left[i] == right[j] && left[i] != 0);
                let distance = if self.metric == Metric::Haversine { arc } else { own };
                (same_key && (self.right.is_some() || i != j)).then_some((
                    i as u32,
                    j as u32,
                    distance.to_bits(),
                ))
            };
            others.chunks(self.columns).enumerate().filter_map(pair).collect()
        };
        self.left.chunks(self.columns).enumerate().map(list).collect()
    }

    fn check(&self, rng: &mut Rng, device: Device, seed: u64) {
        let (table, [left, right]) = (self.table(), self.points());
        let mut all: Vec<_> = table.concat().iter().map(|pair| pair.2).collect();
        all.sort_unstable();
        let eps = all
            .get((rng.f64().powi(4) * all.len() as f64) as usize)
            .map_or(1.0, |&bits| f64::from_bits(bits));
        let way = Configuration::random(
            rng,
            device,
            Metric::Manhattan,
            [left.rows().max(right.rows()), self.columns],
            all.len(),
        );
        let (options, name) = (self.options(way.options()), format!("seed {seed}, {way}"));
        let validity = self.keys.iter().flatten().map(|keys| {
            keys.chunks(8)
                .map(|keys| keys.iter().rev().fold(0, |bits, &key| bits << 1 | u8::from(key != 0)))
                .collect()
        });
        let validity: Vec<Vec<u8>> = validity.collect();
        let keys: Vec<_> = self
            .keys
            .iter()
            .flatten()
            .zip(&validity)
            .map(|(keys, bits)| Column::numbers(keys).validity(bits, 0).unwrap())
            .collect();
        let (k, absent) = (rng.choice([1, 5, 70]).unwrap(), (right.rows() as u32, f64::INFINITY.to_bits()));
        let (mut range, mut knn) =
            (RangeJoin::new(left, eps).options(options.clone()), KnnJoin::new(left, k).options(options));
        if self.right.is_some() {
            (range, knn) = (range.right(right), knn.right(right));
        }
        if !keys.is_empty() {
            (range, knn) = (range.by(&keys[..1], &keys[1..]), knn.by(&keys[..1], &keys[1..]));
        }
        let near: Vec<Vec<Row>> = table
            .iter()
            .map(|list| list.iter().copied().filter(|pair| pair.2 <= eps.to_bits()).collect())
            .collect();
        assert_eq!(
            range.count_per_row().unwrap().counts,
            Vec::from_iter(near.iter().map(|list| list.len() as u64)),
            "{name}"
        );
        let nearest = |lists: &[Vec<Row>]| -> Vec<Vec<Row>> {
            let mut lists = lists.to_vec();
            lists.iter_mut().for_each(|list| list.sort_by_key(|pair| pair.2));
            lists.into_iter().map(|list| list.into_iter().take(k).collect()).collect()
        };
        let found = knn.neighbors().unwrap();
        let padded = nearest(&table)
            .into_iter()
            .flat_map(|list| list.into_iter().map(|pair| (pair.1, pair.2)).chain([absent; 70]).take(k));
        assert!(
            found.indices.into_iter().zip(found.distances.into_iter().map(f64::to_bits)).eq(padded),
            "{name}"
        );

        for how in [How::Inner, rng.choice([How::Left, How::Semi, How::Anti]).unwrap()] {
            let rows = |lists: &[Vec<Row>], once: bool| -> Vec<Row> {
                let own = |(row, list): (u32, &Vec<Row>)| match (how, list.is_empty()) {
                    (How::Left, true) => vec![(row, absent.0, absent.1)],
                    (How::Semi, false) | (How::Anti, true) => vec![(row, 0, 0)],
                    (How::Semi | How::Anti, _) => Vec::new(),
                    _ => list.iter().copied().filter(|pair| !once || pair.0 < pair.1).collect(),
                };
                (0..).zip(lists).flat_map(own).collect()
            };
            let (range, expected) =
                (range.clone().how(how), rows(&near, how == How::Inner && self.right.is_none()));
            let pairs = range.pairs().unwrap();
            assert!(
                zipped(&pairs.left, &pairs.right, pairs.distance.as_deref()).eq(expected.clone()),
                "{name}, {how:?}"
            );
            assert_eq!(range.count().unwrap().pairs, expected.len() as u64, "{name}, {how:?}");
            let mut streamed = Vec::new();
            let sink = |batch: nearjoin::Batch<'_>| {
                streamed.extend(zipped(batch.left, batch.right, batch.distance));
                Ok(())
            };
            knn.clone().max_distance(eps).how(how).stream(sink).unwrap();
            assert!(streamed == rows(&nearest(&near), false), "{name}, {how:?}");
        }
    }
}

fn zipped<'a>(
    left: &'a [u32],
    right: &'a [u32],
    distances: Option<&'a [f64]>,
) -> impl Iterator<Item = Row> + 'a {
    (0..left.len()).map(move |at| {
        (left[at], right.get(at).map_or(0, |&row| row), distances.map_or(0, |all| all[at].to_bits()))
    })
}

fn each_seed(device: Device, scene: impl Fn(&mut Rng) -> Scene) {
    for seed in crate::properties::seeds_from_environment().unwrap_or(if device == Device::Gpu {
        0..24
    } else {
        0..90
    }) {
        let rng = &mut Rng::with_seed(seed);
        scene(rng).check(rng, device, seed);
    }
}

fn boxes_give_the_nearest_image(device: Device) {
    each_seed(device, |rng| {
        let (columns, metric) = match device {
            Device::Gpu => (3, Metric::Euclidean),
            _ => (
                rng.choice([1, 2, 3, 13]).unwrap(),
                rng.choice([Metric::Euclidean, Metric::Manhattan, Metric::Chebyshev]).unwrap(),
            ),
        };
        let sides: Vec<f64> =
            (0..columns).map(|_| rng.choice([8.0, 8.0, 0.3, 7.1, f64::INFINITY]).unwrap()).collect();
        let (steps, turns) = (rng.choice([8.0, 64.0, 1e15]).unwrap(), rng.choice([0, 0, 2]).unwrap());
        let value = |rng: &mut Rng, column: usize| {
            ((rng.f64() * steps).floor() / steps + f64::from(rng.i32(-turns..=turns)))
                * sides[column].min(9.0)
        };
        Scene { sides: Some(sides.clone()), ..Scene::new(rng, columns, metric, value) }
    });
}

fn the_sphere_gives_arcs(device: Device) {
    each_seed(device, |rng| {
        let (centre, steps) = (
            rng.choice([[0.0, 0.0], [89.5, 20.0], [-40.0, 180.0]]).unwrap(),
            rng.choice([8.0, 1e15]).unwrap(),
        );
        let spread = rng.choice([1e-4, 2.0, 400.0]).unwrap();
        Scene::new(rng, 2, Metric::Haversine, |rng, column| {
            let value = centre[column] + ((rng.f64() * steps).floor() / steps - 0.5) * spread;
            if column == 0 { value.clamp(-90.0, 90.0) } else { value }
        })
    });
}

fn keys_part_the_rows(device: Device) {
    each_seed(device, |rng| {
        let (mut scene, groups) = (
            Scene::new(rng, 3, Metric::Euclidean, |rng, _| rng.u8(..6).into()),
            rng.choice([2, 4, 60]).unwrap(),
        );
        let [left, right] = scene.points().map(|points| {
            Vec::from_iter((0..points.rows()).map(|_| rng.u8(..groups).min(rng.u8(1..groups))))
        });
        scene.keys = Some([left.clone(), if scene.right.is_some() { right } else { left }]);
        scene
    });
}

fn cases(device: Device) {
    let join = |values: &[f64], columns, eps, options: Options| {
        RangeJoin::new(Points::new(values, columns).unwrap(), eps).options(options).pairs()
    };
    for way in Configuration::each_kernel(device, Metric::Haversine) {
        let sphere = way.options().metric(Metric::Haversine);
        let wrap = join(&[0.0, 359.9999, 0.0, 0.0001], 2, 1.0, sphere.clone().unit(Unit::Arcsecond)).unwrap();
        assert!(matches!(wrap.distance.unwrap()[..], [arc] if (arc - 0.72).abs() < 1e-9));
        let north = join(&[60.0, 100.0, 60.0, 101.0], 2, 60.0, sphere.clone()).unwrap();
        assert!(matches!(north.distance.unwrap()[..], [arc] if (arc - 55.597).abs() < 5e-4));
        let swapped = join(&[100.0, 60.0, 101.0, 60.0], 2, 60.0, sphere.skip_invalid(true)).unwrap_err();
        assert!(matches!(
            swapped,
            Error::InvalidValue { row: 0, column: 0, flaw: Flaw::Latitude(100.0), .. }
        ));

        let walls = join(&[0.5, 7.5, 8.0, -1e-20], 1, 0.75, way.options().periodic([8.0])).unwrap();
        assert_eq!([walls.left, walls.right], [[0, 0, 1, 1, 2], [2, 3, 2, 3, 3]]);
        assert_eq!(
            join(&[1.0, 4.0], 1, 10.0, way.options().periodic([6.0])).unwrap().distance,
            Some(vec![3.0])
        );
    }
    let index =
        Index::new(Points::new(&[0.5, 4.0], 1).unwrap(), Options::new().device(device).periodic([8.0]))
            .unwrap();
    assert_eq!(index.knn(Points::new(&[15.5], 1).unwrap(), 2).neighbors().unwrap().distances, [1.0, 3.5]);
}

#[test]
fn settings_that_do_not_go_together_are_refused() {
    let (points, none) = (Points::new(&[0.0; 6], 3).unwrap(), Points::new::<f64>(&[], 3).unwrap());
    for (options, words) in [
        (Options::new().metric(Metric::Haversine), "2 columns"),
        (Options::new().unit(Unit::Mile), "haversine"),
        (Options::new().periodic([1.0, 2.0]), "2 sides"),
        (Options::new().periodic([0.0]), "side of 0"),
        (Options::new().periodic([1.0]).metric(Metric::Cosine), "drop the box"),
    ] {
        assert_mentions(&RangeJoin::new(points, 1.0).options(options).count().unwrap_err(), &[words]);
    }
    let (join, keys) = (RangeJoin::new(points, 1.0), [Column::numbers(&[1, 2, 3])]);
    assert_mentions(&join.clone().by(&keys, &keys).pairs().unwrap_err(), &["2 points and 3 keys"]);
    for how in [How::Left, How::Anti] {
        assert_eq!(join.clone().right(none).how(how).pairs().unwrap().left, [0, 1]);
    }
}

#[test]
fn units_are_read_and_converted() {
    assert_eq!(Unit::split("1e3 m").unwrap(), (1000.0, Some(Unit::Meter)));
    assert_eq!(Unit::split("inf").unwrap(), (f64::INFINITY, None));
    assert_mentions(&Unit::split("3 furlongs").unwrap_err(), &["furlongs", "km"]);
    assert_eq!(Unit::Degree.convert(0.5, Unit::Arcsecond), 1800.0);
    assert!((Unit::Degree.convert(1.0, Unit::Kilometer) - 111.195).abs() < 1e-3);
}
