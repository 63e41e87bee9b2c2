//! Joins within a limit on the host's memory, or on the card's.

use nearjoin::{Column, Device, EquiJoin, Error, Grouping, How, Options, Side};

use super::cells::Kind;
use super::check::{AGGREGATES, HOWS, Problem, has_right_side};
use super::generate::uniform;
use super::oracle::Request;
use super::routes::{Route, counted, planned};
use crate::skip;

on_each_device!(blocks_give_the_same_rows_and_groups);

/// One key has more matches than a block may gather.
fn blocks_give_the_same_rows_and_groups(device: Device) {
    let problem = Problem::new("crowded", uniform(1, Kind::I64, 12, 4), uniform(2, Kind::I32, 90, 2));
    let routes = [Route::new(device).tune("block-rows", 8).tune("build", "right")];
    for how in HOWS {
        let side = if has_right_side(how) { Side::Right } else { Side::Left };
        let request = Request::default()
            .by(Side::Left, uniform(3, Kind::I32, 12, 3))
            .by(side, uniform(4, Kind::I32, problem.rows(side), 5))
            .measure(&AGGREGATES, side, uniform(5, Kind::I32, problem.rows(side), 50));
        problem.answer(how).check(&routes);
        problem.answer(how).check_groups(&routes, &request).unwrap();
    }
}

/// Left row `i` matches the right rows `2i` and `2i + 1`, as far as those go.
fn halves(left: i64, right: i64) -> [Vec<i64>; 2] {
    [(0..left).collect(), (0..right).map(|row| row / 2).collect()]
}

fn join<'a>([left, right]: &'a [Vec<i64>; 2], options: Options) -> EquiJoin<'a> {
    EquiJoin::new(&[Column::numbers(left)], &[Column::numbers(right)]).options(options.tune("build", "right"))
}

#[test]
fn a_limit_on_memory_brings_blocks_or_a_refusal() {
    let options = Options::new().device(Device::Cpu).memory(1_000_000);
    let keys = halves(10_000, 100_000);
    let pairs = join(&keys, options.clone()).pairs().unwrap();
    assert!(planned(&pairs.stats, "blocks").parse::<u32>().unwrap() > 10);
    assert!(
        pairs.left.into_iter().eq((0..20_000).map(|row| row / 2))
            && pairs.right.unwrap().into_iter().eq(0..20_000)
    );

    let keys = halves(100_000, 200_000);
    let error = join(&keys, options.clone()).pairs().unwrap_err();
    assert!(
        matches!(error, Error::ResultTooLarge { pairs: 200_000, available: ..1_000_000, .. }),
        "{error:?}"
    );
    assert_eq!(join(&keys, options.clone()).how(How::Full).count().unwrap().pairs, 200_000);
    let error = join(&keys, options.clone())
        .aggregate(&Grouping::new().by(Side::Left, Column::numbers(&keys[0])))
        .unwrap_err();
    assert!(error.to_string().contains("group by fewer"), "{error}");

    // The table fits here, and an estimate that is too low ends in the same refusal.
    let keys = [vec![0; 1000], vec![0; 1000]];
    for options in [options.clone(), options.tune("estimate", "1")] {
        assert!(matches!(join(&keys, options).pairs(), Err(Error::ResultTooLarge { .. })));
    }
}

#[test]
fn the_card_stays_within_its_limit_gpu() {
    const LIMIT: u64 = 8_000_000;
    if !skip::has_gpu() {
        return;
    }
    for right in [100_000, 600_000] {
        let keys = halves(500_000, right);
        let join = join(&keys, Options::new().device(Device::Gpu).gpu_memory(LIMIT));
        let sum = Grouping::new().measure(nearjoin::Aggregate::Sum, Side::Left, Column::numbers(&keys[0]));
        let pairs = join.pairs().unwrap();
        assert!(pairs.right.unwrap().into_iter().eq(0..right as u32));
        for stats in [pairs.stats, join.count().unwrap().stats, join.aggregate(&sum).unwrap().stats] {
            assert!(
                stats.pairs == right as u64 && (1..=LIMIT).contains(&counted(&stats, "card-bytes")),
                "{stats:?}"
            );
        }
    }
}
