//! Groups of every size in one join: smaller than a tile, across tiles and blocks, and larger than a chunk of the GPU's tree.

use fastrand::Rng;
use nearjoin::{Column, Device, KnnJoin, Metric, Points, RangeJoin};

use crate::check::assert_same;
use crate::configurations::Configuration;
use crate::generate::uniform;
use crate::oracle::{self, Hit};

on_each_device!(groups_of_every_size, wide_groups);

/// Rows in random order. Those past the sum of the sizes have null keys.
pub struct Grouped {
    values: Vec<f64>,
    columns: usize,
    keys: Vec<u32>,
    validity: Vec<u8>,
}

impl Grouped {
    pub fn new(seed: u64, sizes: &[usize], nulls: usize, columns: usize) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let keyed = sizes.iter().zip(0..).flat_map(|(&size, key)| std::iter::repeat_n(Some(key), size));
        let mut keys: Vec<Option<u32>> = keyed.chain(std::iter::repeat_n(None, nulls)).collect();
        rng.shuffle(&mut keys);
        let byte =
            |keys: &[Option<u32>]| keys.iter().rev().fold(0, |byte, key| byte << 1 | u8::from(key.is_some()));
        let (values, validity) = (uniform(rng, keys.len(), columns), keys.chunks(8).map(byte).collect());
        Self { values, columns, keys: keys.into_iter().map(Option::unwrap_or_default).collect(), validity }
    }

    fn key(&self, row: usize) -> Option<u32> {
        (self.validity[row / 8] & 1 << (row % 8) != 0).then_some(self.keys[row])
    }

    fn points(&self) -> Points<'_> {
        Points::new(&self.values, self.columns).unwrap()
    }

    fn column(&self) -> [Column<'_>; 1] {
        [Column::numbers(&self.keys).validity(&self.validity, 0).unwrap()]
    }

    /// Checks a range join and a search for the nearest rows, against another side or else itself, by each of some ways.
    pub fn check(&self, other: Option<&Self>, eps: f64, k: usize, ways: [&[Configuration]; 2]) {
        let (right, mut pairs, mut nearest) = (other.unwrap_or(self), Vec::new(), Vec::new());
        let absent = right.keys.len() as u32;
        for (row, own) in self.values.chunks(self.columns).enumerate() {
            let meets = |&(peer, _): &(usize, &[f64])| {
                self.key(row).is_some()
                    && self.key(row) == right.key(peer)
                    && (other.is_some() || peer != row)
            };
            let hit = |(peer, values)| {
                Hit::new(row as u32, peer as u32, oracle::distance(Metric::Euclidean, own, values))
            };
            let hits: Vec<_> = right.values.chunks(self.columns).enumerate().filter(meets).map(hit).collect();
            pairs.extend(
                hits.iter().filter(|hit| hit.distance() <= eps && (other.is_some() || hit.left < hit.right)),
            );
            let mut list = oracle::first_by_distance(hits, k);
            list.resize(k, Hit::new(row as u32, absent, f64::INFINITY));
            nearest.extend(list);
        }
        assert!(!pairs.is_empty() && nearest.iter().any(|hit| hit.right == absent));

        let (mut range, mut knn) = (RangeJoin::new(self.points(), eps), KnnJoin::new(self.points(), k));
        if let Some(other) = other {
            (range, knn) = (range.right(other.points()), knn.right(other.points()));
        }
        let (own, others) = (&self.column(), &right.column());
        for way in ways[0] {
            let join = range.clone().by(own, others).options(way.options());
            let found = join.pairs().unwrap();
            let hits = found.left.iter().zip(found.right).zip(found.distance.unwrap());
            assert_same(
                &Vec::from_iter(hits.map(|((&a, b), distance)| Hit::new(a, b, distance))),
                &pairs,
                &way.to_string(),
            );
            assert_eq!(join.count().unwrap().pairs, pairs.len() as u64, "{way}");
            way.assert_obeyed(&found.stats);
        }
        for way in ways[1] {
            let found = knn.clone().by(own, others).options(way.options()).neighbors().unwrap();
            let hit = |at: usize| Hit::new((at / k) as u32, found.indices[at], found.distances[at]);
            assert_same(&Vec::from_iter((0..found.indices.len()).map(hit)), &nearest, &way.to_string());
            way.assert_obeyed(&found.stats);
        }
    }

    fn check_every_way(&self, other: Option<&Self>, eps: f64, k: usize, device: Device) {
        let plain = Configuration::new(device);
        let shared = [plain.clone().tune("block-rows", 1500), plain.clone().tune("batch", 20_000), plain];
        let range = [&Configuration::each_kernel(device, Metric::Euclidean)[..], &shared].concat();
        let knn = [&Configuration::each_knn_route(device, Metric::Euclidean, other.is_none())[..], &shared]
            .concat();
        self.check(other, eps, k, [&range, &knn]);
    }
}

fn groups_of_every_size(device: Device) {
    let sizes =
        [&[1, 2, 3, 15, 16, 17, 5000, 31, 32, 33, 0, 128, 129, 600][..], &[5; 60], &[4200, 1]].concat();
    let left = Grouped::new(1, &sizes, 40, 2);
    left.check_every_way(None, 0.02, 6, device);
    let others: Vec<_> = sizes.iter().rev().map(|size| size / 2).collect();
    Grouped::new(2, &others, 3, 2).check_every_way(Some(&left), 0.03, 40, device);
}

fn wide_groups(device: Device) {
    let left = Grouped::new(3, &[3, 700, 130, 1, 1300, 40], 5, 19);
    left.check_every_way(None, 1.1, 5, device);
    Grouped::new(4, &[50, 0, 300, 20, 200], 5, 19).check_every_way(Some(&left), 1.2, 5, device);
}
