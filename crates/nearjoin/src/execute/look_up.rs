//! A query of a few rows in a reusable index, which would take far less time than setting up a join does.
//!
//! Whatever is out of the ordinary, such as an invalid row or a long result, is left to the join.

use std::time::Instant;

use super::request::{Request, Right};
use super::reusable::ReusableIndex;
use crate::data::{How, Neighbour, Points, Query, Values};
use crate::runtime::Stats;
use crate::space::Problem;

/// A join is quicker for more rows than these, for longer lists, and for more pairs than these in each.
const MOST_ROWS: usize = 16;
const LONGEST_LIST: usize = 256;
const MOST_PAIRS: u64 = 1 << 12;

/// The list of each row, as a join would order and pad it.
#[allow(missing_docs)]
pub struct LookedUp {
    pub offsets: Vec<u64>,
    pub right: Vec<u32>,
    pub distances: Vec<f64>,
    pub stats: Stats,
}

impl LookedUp {
    /// The left row of each entry.
    pub fn left(&self) -> Vec<u32> {
        let lengths = self.offsets.windows(2).map(|ends| (ends[1] - ends[0]) as usize);
        lengths.zip(0..).flat_map(|(length, row)| std::iter::repeat_n(row, length)).collect()
    }
}

impl ReusableIndex {
    pub fn look_up(&self, points: Points<'_>, query: Query) -> Option<LookedUp> {
        let (start, rows, columns) = (Instant::now(), points.rows(), points.columns());
        let is_plain = columns == self.columns && !points.column_major && self.options.hints.is_empty();
        if !is_plain || !(1..=MOST_ROWS).contains(&rows) || query.length() > LONGEST_LIST {
            return None;
        }
        let values: Vec<f64> = match points.values {
            Values::F32(values) => values.iter().map(|&value| value.into()).collect(),
            Values::F64(values) => values.to_vec(),
            _ => return None,
        };
        let (index, problem) = (self.plan.index.as_ref()?, &Problem::for_points(&self.base, query));
        let (mut offsets, mut right, mut distances) = (vec![0], Vec::new(), Vec::new());
        let (mut pairs, mut evaluated) = (0, 0);
        for row in values.chunks(columns) {
            let (mut list, own) = index.look_up(problem, &problem.geometry.point(row)?, MOST_PAIRS)?;
            (pairs, evaluated) = (pairs + list.len() as u64, evaluated + own);
            match query.k {
                Some(k) => list.resize(k, Neighbour::new(f64::INFINITY, problem.absent())),
                None => list.sort_unstable_by_key(|neighbour| neighbour.row),
            }
            right.extend(list.iter().map(|neighbour| neighbour.row));
            distances.extend(list.iter().map(Neighbour::distance));
            offsets.push(right.len() as u64);
        }
        let stats = Stats {
            pairs,
            device: self.stats.device.clone(),
            skipped_right: self.stats.skipped_right,
            threads: 1,
            counters: [("evaluated", evaluated)].into(),
            seconds: start.elapsed().as_secs_f64(),
            ..Stats::default()
        };
        Some(LookedUp { offsets, right, distances, stats })
    }
}

impl Request<'_> {
    /// Its result, if it is such a query.
    pub fn look_up(&self, query: Query) -> Option<LookedUp> {
        let (Right::Index(index), options) = (self.right, &self.options) else { return None };
        let is_plain = self.keys.is_none()
            && self.conditions.is_empty()
            && self.shard.is_none()
            && self.how == How::Inner;
        let is_alike =
            options.space == index.options.space && options.hints.is_empty() && options.check().is_ok();
        let abandoned = &false.into();
        let progress = options.monitor.progress(abandoned);
        let found =
            (is_plain && is_alike && !progress.cancelled()).then(|| index.look_up(self.left, query))?;
        found.inspect(|_| progress.reach(1.0))
    }
}
