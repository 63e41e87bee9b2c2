//! Shards: each has its own rows of the result in the usual order, and together they have each row once.

use std::io;

use fastrand::Rng;
use nearjoin::parts::shards_of;
use nearjoin::{
    Batch, Column, Device, EquiJoin, Error, Grouping, How, Index, KeyPairs, KnnJoin, Metric, Monitor,
    Options, Pairs, Points, RangeJoin, Side, Stats, TimeUnit,
};

use crate::errors::on;
use crate::oracle::{self, Hit};

on_each_device!(
    range_join,
    nearest_rows_with_ties,
    an_index_on_the_right,
    a_null_key_lists_itself,
    a_self_join_in_blocks_or_by_keys,
    a_self_join_keeps_to_its_budget,
    equi_join
);

/// Every shard of 1, 2, 3 and 7, and one that is past the last row.
fn shards() -> impl Iterator<Item = (usize, usize)> {
    let all = |count| (0..count).map(move |index| (index, count));
    [1, 2, 3, 7].into_iter().flat_map(all).chain([(900, 1000)])
}

/// Rows of two columns with many ties and duplicates. Row 1 is invalid.
fn lattice(seed: u64, rows: usize) -> Vec<f64> {
    let mut rng = Rng::with_seed(seed);
    let mut values: Vec<f64> = (0..2 * rows).map(|_| rng.u8(..6).into()).collect();
    values[3] = f64::NAN;
    values
}

fn points(values: &[f64]) -> Points<'_> {
    Points::new(values, 2).unwrap()
}

fn own(hits: &[Hit], (index, count): (usize, usize)) -> Vec<Hit> {
    hits.iter().copied().filter(|hit| hit.left as usize % count == index).collect()
}

fn listed(left: &[u32], right: &[u32], distances: &[f64]) -> Vec<Hit> {
    assert_eq!([right.len(), distances.len()], [left.len(); 2]);
    (0..left.len()).map(|at| Hit::new(left[at], right[at], distances[at])).collect()
}

fn collected(pairs: Pairs) -> Vec<Hit> {
    listed(&pairs.left, &pairs.right, &pairs.distance.unwrap())
}

fn streamed(
    stream: impl FnOnce(&mut dyn FnMut(Batch<'_>) -> io::Result<()>) -> nearjoin::Result<Stats>,
) -> Vec<Hit> {
    let mut hits = Vec::new();
    let stats = stream(&mut |batch| {
        hits.extend(listed(batch.left, batch.right, batch.distance.unwrap()));
        Ok(())
    });
    assert_eq!(stats.unwrap().pairs, hits.len() as u64);
    hits
}

fn range_join(device: Device) {
    let (left, others) = (lattice(1, 60), lattice(2, 9));
    for right in [None, Some(&others[..])] {
        let hits = oracle::range(Metric::Euclidean, &left, right, 2, 1.0);
        let join = RangeJoin::new(points(&left), 1.0).options(on(device).skip_invalid(true));
        let join = right.into_iter().fold(join, |join, right| join.right(points(right)));
        assert!(!hits.is_empty());
        for (index, count) in shards() {
            let (shard, expected) = (join.clone().shard(index, count), own(&hits, (index, count)));
            assert_eq!(collected(shard.pairs().unwrap()), expected, "{index}/{count}");
            assert_eq!(shard.count().unwrap().pairs, expected.len() as u64, "{index}/{count}");
        }
    }
}

fn nearest_rows_with_ties(device: Device) {
    let (left, others) = (lattice(3, 60), lattice(4, 30));
    for (right, k) in [(None, 1), (None, 5), (None, 70), (Some(&others[..]), 5)] {
        let lists = oracle::nearest(Metric::Euclidean, &left, right, 2, k);
        let join = KnnJoin::new(points(&left), k).options(on(device).skip_invalid(true));
        let join = right.into_iter().fold(join, |join, right| join.right(points(right)));
        let absent = right.unwrap_or(&left).len() as u32 / 2;
        for (index, count) in shards() {
            let (shard, expected) = (join.clone().shard(index, count), own(&lists.concat(), (index, count)));
            assert_eq!(streamed(|sink| shard.stream(sink)), expected, "{index}/{count}, k = {k}");
            let padded = |list: &Vec<Hit>| {
                Vec::from_iter((0..k).map(|at| list.get(at).map_or(absent, |hit| hit.right)))
            };
            let table: Vec<u32> = lists.iter().skip(index).step_by(count).flat_map(padded).collect();
            assert_eq!(shard.neighbors().unwrap().indices, table, "{index}/{count}, k = {k}");
        }
    }
}

fn an_index_on_the_right(device: Device) {
    let (left, right) = (lattice(5, 20), lattice(6, 40));
    let index = Index::new(points(&right), on(device).skip_invalid(true)).unwrap();
    let hits = oracle::range(Metric::Euclidean, &left, Some(&right), 2, 1.0);
    let pairs = index.range(points(&left), 1.0).shard(1, 3).pairs().unwrap();
    assert_eq!([pairs.stats.skipped_left, pairs.stats.skipped_right], [1, 1]);
    assert!(!pairs.left.is_empty());
    assert_eq!(collected(pairs), own(&hits, (1, 3)));
}

fn a_null_key_lists_itself(device: Device) {
    let keys = [Column::numbers(&[1, 1, 1]).validity(&[0b101], 0).unwrap()];
    let join = KnnJoin::new(points(&[0.0, 0.0, 1.0, 0.0, 2.0, 0.0]), 2).include_self(true).by(&keys, &keys);
    let join = join.options(on(device));
    assert_eq!(join.neighbors().unwrap().indices, [0, 2, 1, 3, 2, 0]);
    assert_eq!(join.shard(1, 2).neighbors().unwrap().indices, [1, 3]);
}

/// Blocks and groups are joined as two sets, whose pairs are then sorted out by row number.
fn a_self_join_in_blocks_or_by_keys(device: Device) {
    let (line, keys) = (Vec::from_iter((0..1000).map(f64::from)), [Column::numbers(&[7; 1000])]);
    let plain = RangeJoin::new(Points::new(&line, 1).unwrap(), 1.0).options(on(device)).shard(0, 2);
    let later = Vec::from_iter((0..1000).step_by(2).map(|row| Hit::new(row, row + 1, 1.0)));
    let hinted = |key, value| plain.clone().options(on(device).tune(key, value).tune("cpu-workers", "2"));
    for join in [hinted("block-rows", "160"), hinted("share", "on"), plain.clone().by(&keys, &keys)] {
        assert_eq!(collected(join.pairs().unwrap()), later);
        assert_eq!(join.count().unwrap().pairs, 500);
        assert_eq!(join.how(How::Left).count().unwrap().pairs, 999);
    }
}

#[test]
fn a_self_join_whose_rows_cannot_be_listed() {
    let line: Vec<f32> = (0..60_000).map(|row| row as f32).collect();
    let join = RangeJoin::new(Points::new(&line, 1).unwrap(), 1.0).options(on(Device::Cpu).memory(1_000_000));
    assert_eq!(join.shard(1, 2).count().unwrap().pairs, 29_999);
}

/// Its rows lie far apart, and the offsets of all those between them would not fit.
fn a_self_join_keeps_to_its_budget(device: Device) {
    let line: Vec<f32> = (0..200_000).map(|row| row as f32).collect();
    let join = RangeJoin::new(Points::new(&line, 1).unwrap(), 1.0)
        .options(on(device).memory(2_000_000))
        .shard(3, 1000);
    let later = Vec::from_iter((3..200_000).step_by(1000).map(|row| Hit::new(row, row + 1, 1.0)));
    let pairs = join.pairs().unwrap();
    assert!(serde_json::to_value(&pairs.stats).unwrap()["counters"]["slices"].as_u64() > Some(2));
    assert_eq!(collected(pairs), later);
    assert_eq!(join.how(How::Left).count().unwrap().pairs, 400);
}

#[test]
fn rows_that_do_not_fit_come_in_turns() {
    let narrow = lattice(7, 800);
    let wide: Vec<f64> = narrow.chunks(2).flat_map(|row| row.iter().copied().chain([0.0; 1022])).collect();
    let (wide, monitor) = (Points::new(&wide, 1024).unwrap(), Monitor::new());
    let options = on(Device::Cpu).threads(2).skip_invalid(true).memory(8_000_000).monitor(monitor.clone());
    let join = RangeJoin::new(wide, 2.0).right(wide).options(options.clone()).shard(1, 2);
    assert!(join.explain().unwrap().contains("400 of the 800 left rows against all right rows, in 2 turns"));
    let mut fractions = Vec::new();
    let hits = streamed(|sink| {
        join.stream(|batch| {
            fractions.push(monitor.fraction());
            sink(batch)
        })
    });
    assert_eq!(hits, own(&oracle::range(Metric::Euclidean, &narrow, Some(&narrow), 2, 2.0), (1, 2)));
    assert!(fractions.is_sorted() && monitor.fraction() == 1.0, "{fractions:?}");

    let count = join.count().unwrap();

    assert_eq!((count.pairs, count.stats.skipped_left), (hits.len() as u64, 1));

    let (nearest, lists) =
        (KnnJoin::new(wide, 3).options(options), oracle::nearest(Metric::Euclidean, &narrow, None, 2, 3));
    let table: Vec<u32> = lists.iter().step_by(2).flatten().map(|hit| hit.right).collect();
    assert_eq!(nearest.shard(0, 2).neighbors().unwrap().indices, table);
}

fn lines(pairs: KeyPairs) -> Vec<(u32, Option<u32>)> {
    let line = |(at, &left): (usize, &u32)| (left, pairs.right.as_ref().map(|right| right[at]));
    pairs.left.iter().enumerate().map(line).collect()
}

/// The whole join, which has an oracle of its own, says what is right.
fn equi_join(device: Device) {
    let mut rng = Rng::with_seed(8);
    let integers: Vec<i32> = (0..40).map(|_| rng.i32(..).rem_euclid(12)).collect();
    let floats: Vec<f64> = (0..30).map(|_| f64::from(rng.u8(8..30)) / 2.0).collect();
    let left = [Column::numbers(&integers).validity(&[0xf7; 5], 0).unwrap()];
    let right = [Column::numbers(&floats).validity(&[0xbf; 4], 0).unwrap()];
    let homes =
        [&left, &right].map(|keys| [1, 2, 3, 7, 1000].map(|count| (count, shards_of(keys, count).unwrap())));
    for how in [How::Inner, How::Left, How::Right, How::Full, How::Semi, How::Anti] {
        for (nulls_equal, build) in [(false, "right"), (true, "right"), (true, "left")] {
            let join = EquiJoin::new(&left, &right).how(how).nulls_equal(nulls_equal);
            let join = join.options(on(device).tune("build", build));
            let whole = lines(join.pairs().unwrap());
            assert!(!whole.is_empty());
            for (index, count) in shards() {
                let [of_left, of_right] =
                    homes.each_ref().map(|side| &side.iter().find(|home| home.0 == count).unwrap().1);
                let is_own = |&(left, right): &(u32, Option<u32>)| {
                    *of_left.get(left as usize).unwrap_or_else(|| &of_right[right.unwrap() as usize])
                        == index as u32
                };
                let expected: Vec<_> = whole.iter().copied().filter(is_own).collect();
                let (shard, case) =
                    (join.clone().shard(index, count), format!("{how:?}, {build}, {index}/{count}"));
                assert_eq!(lines(shard.pairs().unwrap()), expected, "{case}");
                assert_eq!(shard.count().unwrap().pairs, expected.len() as u64, "{case}");
            }
        }
    }
}

/// The numbers are from the `xxhash` package for Python. Jobs of different releases rely on them.
#[test]
fn the_shard_of_a_key_never_changes() {
    let of = |keys: &[Column<'_>]| shards_of(keys, 1_000_003).unwrap();
    assert_eq!(of(&[Column::numbers(&[0i8, 7, -1])]), [815_041, 280_565, 445_956]);
    assert_eq!(of(&[Column::numbers(&[7, u64::MAX])]), [280_565, 158_888]);
    let floats = [-0.0, 7.0, 0.5, f32::INFINITY, f32::NAN, -f32::NAN];
    assert_eq!(of(&[Column::numbers(&floats)]), [815_041, 280_565, 365_872, 209_396, 41_597, 41_597]);
    let text = format!("7é{}", "x".repeat(300));
    assert_eq!(of(&[Column::text(&[0, 1, 3, 303], text.as_bytes()).unwrap()]), [27_081, 967_105, 647_733]);
    assert_eq!(of(&[Column::times(&[1], TimeUnit::Days)]), [198_831]);
    assert_eq!(of(&[Column::times(&[86_400_000], TimeUnit::Milliseconds)]), [198_831]);
    let (number, word) = (Column::numbers(&[7]), Column::large_text(&[0, 1], b"7").unwrap());
    let null = number.validity(&[0], 0).unwrap();
    assert_eq!(of(&[null]), [175_880]);
    assert_eq!(
        [[number, word], [word, number], [null, number]].map(|keys| of(&keys)[0]),
        [567_671, 715_341, 391_005]
    );
}

#[test]
fn refusals() {
    let (values, keys) = (lattice(9, 5), [Column::numbers(&[1, 2])]);
    let (range, equi) = (RangeJoin::new(points(&values), 1.0), EquiJoin::new(&keys, &keys));
    let refused = |error: Error, phrase: &str| {
        assert!(matches!(&error, Error::InvalidArgument(text) if text.contains(phrase)), "{error}");
    };
    for (index, count) in [(0, 0), (3, 3), (0, usize::MAX)] {
        refused(range.clone().shard(index, count).pairs().unwrap_err(), "there is no shard");
        refused(range.clone().shard(index, count).explain().unwrap_err(), "there is no shard");
        refused(
            KnnJoin::new(points(&values), 1).shard(index, count).neighbors().unwrap_err(),
            "there is no shard",
        );
        refused(equi.clone().shard(index, count).count().unwrap_err(), "there is no shard");
    }
    let (range, equi) = (range.shard(1, 2), equi.shard(1, 2));
    refused(range.graph().unwrap_err(), "leave it out");
    refused(equi.aggregate(&Grouping::new()).unwrap_err(), "leave it out to get groups");
    refused(equi.table(0).unwrap_err(), "leave it out to get a table");
    refused(range.clone().options(Options::new().memory(10)).pairs().unwrap_err(), "at least 1 MB");
    assert!(matches!(range.count(), Err(Error::InvalidValue { side: Side::Left, row: 1, column: 1, .. })));
    let huge = KnnJoin::new(points(&values), usize::MAX).shard(0, 2).neighbors();
    assert!(matches!(huge, Err(Error::ResultTooLarge { .. })));
}
