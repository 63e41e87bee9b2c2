//! A shard: every so many left rows, against the whole right side.

use std::io;

use super::Taken;
use super::meeting::{Meeting, Search, Twins, Visit};
use crate::budget::Budget;
use crate::join::{Request, Right};
use crate::sink::batch_pairs;
use crate::{Batch, Error, How, Result, Side, Stats};

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub fn check(self) -> Result<Self> {
        let Self { index, count } = self;
        if index < count && count <= u32::MAX as usize {
            return Ok(self);
        }
        Err(Error::InvalidArgument(format!(
            "there is no shard {index} of {count}; shards count from 0 to one less than their number, which is below 2^32"
        )))
    }

    /// Its share of so many left rows.
    pub fn rows(self, all: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        (self.index.min(all)..all).step_by(self.count)
    }

    /// Lets `join` see a request for its left rows alone, numbered afresh.
    pub fn narrowed<T>(self, whole: &Request<'_>, join: impl FnOnce(Request<'_>) -> Result<T>) -> Result<T> {
        let (rows, mut options) = (self.check()?.rows(whole.left.rows()), whole.options.clone());
        let budget = Budget::new(options.memory);
        let bytes = (rows.len() * whole.left.columns() * whole.left.values.width()) as u64;
        let _hold = budget.reserve(bytes, "a copy of the shard's left rows")?;
        options.memory = options.memory.map(|memory| (memory - bytes).max(1_000_000));
        let taken = Taken::of_points(whole.left, rows.clone());
        let keys = match &whole.keys {
            Some([keys, _]) if keys.iter().any(|key| key.rows() != whole.left.rows()) => {
                return Err(Error::InvalidArgument(
                    "the left side has not as many keys as points; give each point a key".into(),
                ));
            }
            Some([keys, _]) => keys.iter().map(|key| Taken::of_column(key, rows.clone())).collect(),
            None => Vec::new(),
        };
        join(Request {
            left: taken.points(whole.left.columns())?,
            right: if let Right::Same = whole.right { Right::Points(whole.left) } else { whole.right },
            keys: whole
                .keys
                .as_ref()
                .map(|[_, right]| [keys.iter().map(Taken::column).collect(), right.clone()]),
            options,
            how: whole.how,
            shard: None,
        })
        .map_err(|mut error| {
            if let Error::InvalidValue { side, row, .. } = &mut error {
                *row = if *side == Side::Left { self.index + *row * self.count } else { *row };
                *side = if let Right::Same = whole.right { Side::Left } else { *side };
            }
            error
        })
    }

    /// Visits its left rows, by their places in the shard.
    pub fn visit(self, whole: &Request<'_>, search: Search, visit: Visit<'_>) -> Result<Stats> {
        let twins = matches!(whole.right, Right::Same)
            .then_some(Twins { first: self.index as i64, step: self.count as i64 });
        let mut stats = self.narrowed(whole, |request| Meeting { request, search, twins }.run(visit))?;
        if twins.is_some() {
            stats.skipped_left = std::mem::take(&mut stats.skipped_right);
        }
        Ok(stats)
    }

    /// Hands `sink` its rows of the result.
    pub fn stream(
        self,
        whole: &Request<'_>,
        search: Search,
        sink: &mut dyn FnMut(Batch<'_>) -> io::Result<()>,
    ) -> Result<Stats> {
        let (how, absent) = (whole.how, whole.right_shape()[0] as u32);
        let (most, measured) = (
            batch_pairs(&Budget::new(whole.options.memory)) as usize / 4,
            search.has_distances() && how.has_right(),
        );
        let (mut columns, mut pairs) = ((Vec::new(), Vec::new(), Vec::new()), 0);
        let mut flush = |(left, right, distances): &mut (Vec<u32>, Vec<u32>, Vec<f64>)| {
            if !left.is_empty() {
                pairs += left.len() as u64;
                sink(Batch { left, right, distance: measured.then_some(distances) })?;
            }
            left.clear();
            right.clear();
            distances.clear();
            Ok(())
        };
        let stats = self.visit(whole, search.under(how), &mut |place, rights, distances| {
            let (rights, distances) = match rights {
                [] if how == How::Left => (&[absent][..], &[f64::INFINITY][..]),
                _ => (rights, distances),
            };
            let (row, lines) = ((self.index + place as usize * self.count) as u32, how.lines(rights.len()));
            columns.0.resize(columns.0.len() + lines, row);
            columns.1.extend_from_slice(if how.has_right() { rights } else { &[] });
            columns.2.extend_from_slice(if measured { distances } else { &[] });
            if columns.0.len() >= most { flush(&mut columns) } else { Ok(()) }
        })?;
        flush(&mut columns).map_err(Error::Sink)?;
        Ok(Stats { pairs, ..stats })
    }
}
