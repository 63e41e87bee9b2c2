//! The build side of an equi-join, and the run of a probe side past it, slice by slice.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

use super::How;
use super::column::{Column, same};
use super::encode::{Code, Coded, Encoder};
use super::lookup::{CHUNK, Found, Ledger, Lookup, NONE};
use super::members::Members;
use super::plan;
use crate::context::Context;
use crate::relay::relay;
use crate::{Device, Result, Side};

enum Table<'a> {
    Narrow(Box<dyn Lookup<u32> + 'a>),
    Wide(Box<dyn Lookup<u64> + 'a>),
}

/// How to join, with the probe side as the left one.
#[derive(Clone, Copy)]
pub struct Terms {
    pub how: How,
    pub nulls_equal: bool,
    pub device: Device,
    /// The input that the table is built on.
    pub side: Side,
    /// The rows that are expected on the other.
    pub probes: u64,
}

pub struct Build<'a> {
    pub keys: Vec<Column<'a>>,
    pub how: How,
    pub members: Members,
    pub outline: String,
    encoder: Encoder,
    table: Table<'a>,
    /// For a join that keeps unmatched build rows: whether each place is a leader that was found.
    found: Vec<AtomicBool>,
}

/// What a slice of probe rows found.
pub struct Probed<'t> {
    pub rows: Range<usize>,
    found: Box<dyn Found + 't>,
    valid: Option<Vec<bool>>,
}

impl<'a> Build<'a> {
    pub fn new(keys: &[Column<'a>], terms: Terms, context: Context<'_>) -> Result<Self> {
        let encoder =
            context.stage("prepare", || Encoder::new(keys, terms.nulls_equal, context.tune.hash_bits));
        if encoder.is_narrow() {
            Self::typed(keys, encoder, terms, Table::Narrow, context)
        } else {
            Self::typed(keys, encoder, terms, Table::Wide, context)
        }
    }

    fn typed<C: Code>(
        keys: &[Column<'a>],
        encoder: Encoder,
        terms: Terms,
        wrap: fn(Box<dyn Lookup<C> + 'a>) -> Table<'a>,
        context: Context<'_>,
    ) -> Result<Self> {
        context.progress.check()?;
        let (codes, rows) = context.stage("prepare", || {
            let Coded { codes, valid } = encoder.encode::<C>(keys, 0..keys[0].rows());
            let Some(valid) = valid else { return (codes, None) };
            let rows: Vec<u32> =
                (0..valid.len() as u32).into_par_iter().filter(|&row| valid[row as usize]).collect();
            (Cow::Owned(rows.par_iter().map(|&row| codes[row as usize]).collect()), Some(rows))
        });
        let places = codes.len();
        let built = plan::build(codes, encoder.mask, (terms.side, terms.probes), terms.device, context)?;
        let hashed = (!encoder.is_exact()).then_some(keys);
        let members = context.stage("index", || Members::new(places, rows, built.repeats, hashed));
        let found = (0..if terms.how.keeps_right() { places } else { 0 }).map(|_| false.into()).collect();
        Ok(Self {
            keys: keys.to_vec(),
            how: terms.how,
            members,
            outline: built.outline,
            encoder,
            table: wrap(built.lookup),
            found,
        })
    }

    pub fn rows(&self) -> usize {
        self.keys[0].rows()
    }

    /// Consecutive slices of some probe rows. They are short at both ends, where nothing overlaps with them.
    pub fn slices(&self, rows: usize, context: Context<'_>) -> Vec<Range<usize>> {
        let usual = match &self.table {
            Table::Narrow(table) => table.slice_rows(),
            Table::Wide(table) => table.slice_rows(),
        };
        let [least, most] = context.tune.batch.map_or(usual, |batch| [batch.min(1 << 31) as usize; 2]);
        let from = |start: usize| {
            (start < rows).then(|| start..rows.min(start + start.min((rows - start) / 3).clamp(least, most)))
        };
        std::iter::successors(from(0), |slice| from(slice.end)).collect()
    }

    fn probe(&self, keys: &[Column<'_>], rows: Range<usize>, context: Context<'_>) -> Result<Probed<'_>> {
        match &self.table {
            Table::Narrow(table) => self.probe_in(&**table, keys, rows, context),
            Table::Wide(table) => self.probe_in(&**table, keys, rows, context),
        }
    }

    fn probe_in<'t, C: Code>(
        &self,
        table: &'t dyn Lookup<C>,
        keys: &[Column<'_>],
        rows: Range<usize>,
        context: Context<'_>,
    ) -> Result<Probed<'t>> {
        context.progress.check()?;
        let Coded { codes, valid } = context.stage("prepare", || self.encoder.encode(keys, rows.clone()));
        let found = context.recorder.time("refine", || table.probe(&codes, rows.start as u32, context))?;
        Ok(Probed { rows, found, valid })
    }

    /// The leaders of some runs of probe rows, in one probe. A hash is taken for its key.
    pub fn sample(
        &self,
        keys: &[Column<'_>],
        runs: &[Range<usize>],
        context: Context<'_>,
    ) -> Result<Vec<u32>> {
        match &self.table {
            Table::Narrow(table) => self.sample_in(&**table, keys, runs, context),
            Table::Wide(table) => self.sample_in(&**table, keys, runs, context),
        }
    }

    fn sample_in<C: Code>(
        &self,
        table: &dyn Lookup<C>,
        keys: &[Column<'_>],
        runs: &[Range<usize>],
        context: Context<'_>,
    ) -> Result<Vec<u32>> {
        let mut sampled: Vec<C> = Vec::new();
        context.pool.run(|| {
            for Coded { codes, valid } in runs.iter().map(|run| self.encoder.encode::<C>(keys, run.clone())) {
                sampled.extend(
                    (0..codes.len())
                        .filter(|&at| valid.as_ref().is_none_or(|valid| valid[at]))
                        .map(|at| codes[at]),
                );
            }
        });
        let mut leaders = table.probe(&sampled, 0, context)?.into_leaders(context)?;
        leaders.resize(runs.iter().map(Range::len).sum(), NONE);
        Ok(leaders)
    }

    /// Hands `take` every slice of the probe rows in order, on this thread, while the next is probed.
    pub fn for_each(
        &self,
        keys: &[Column<'_>],
        context: Context<'_>,
        mut take: impl FnMut(Probed<'_>) -> Result<()>,
    ) -> Result<()> {
        self.relay(
            keys[0].rows(),
            context,
            |rows| self.probe(keys, rows, context),
            |probed| context.recorder.time("write", || take(probed)),
        )
    }

    /// Hands `take` what `make` gives for each slice of so many rows, in order.
    fn relay<T: Send>(
        &self,
        rows: usize,
        context: Context<'_>,
        make: impl Fn(Range<usize>) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let lanes = match &self.table {
            Table::Narrow(table) => table.lanes(),
            Table::Wide(table) => table.lanes(),
        };
        let slices = self.slices(rows, context);
        relay(
            [slices.len(), lanes],
            context.progress,
            |slice| Ok((slices[slice].end, make(slices[slice].clone())?)),
            |(end, made)| {
                context.recorder.count("slices", 1);
                take(made).map(|()| context.progress.reach(end as f64 / rows as f64))
            },
        )
    }

    /// A slice's matches, if they are the join's pairs as they stand.
    pub fn as_pairs<'p>(&self, probed: &'p Probed<'_>) -> Option<&'p dyn Found> {
        let plain = self.encoder.is_exact() && self.members.are_leaders() && matches!(self.how, How::Inner);
        (plain && probed.valid.is_none()).then_some(&*probed.found)
    }

    /// Each row's leader, or [`NONE`].
    pub fn leaders(&self, probed: Probed<'_>, keys: &[Column<'_>], context: Context<'_>) -> Result<Vec<u32>> {
        let Probed { rows, found, valid } = probed;
        let mut leaders = found.into_leaders(context)?;
        if valid.is_none() && self.encoder.is_exact() && self.found.is_empty() {
            return Ok(leaders);
        }
        let settle = |(at, leader): (usize, &mut u32)| {
            if valid.as_ref().is_some_and(|valid| !valid[at]) {
                *leader = NONE;
            } else if !self.encoder.is_exact() {
                *leader =
                    self.members.verify(*leader, |row| same(keys, (rows.start + at) as u32, &self.keys, row));
            }
            // Writing only once keeps a hot key's line shared.
            if let Some(found) = self.found.get(*leader as usize).filter(|found| !found.load(Relaxed)) {
                found.store(true, Relaxed);
            }
        };
        let matched =
            leaders.par_iter_mut().enumerate().with_min_len(CHUNK).filter(|(_, leader)| **leader != NONE);
        context.pool.run(|| matched.for_each(settle));
        Ok(leaders)
    }

    /// How many rows of the result a probe row with this leader has.
    #[inline]
    pub fn yield_of(&self, leader: u32) -> usize {
        match (self.how, leader) {
            (how, NONE) => usize::from(how.keeps_left()),
            (How::Semi, _) => 1,
            (How::Anti, _) => 0,
            (_, leader) => self.members.size(leader),
        }
    }

    /// The number of rows that these probe rows give the result.
    pub fn count(&self, keys: &[Column<'_>], context: Context<'_>) -> Result<u64> {
        let mut total = 0;
        let count = |rows| match &self.table {
            Table::Narrow(table) => self.count_in(&**table, keys, rows, context),
            Table::Wide(table) => self.count_in(&**table, keys, rows, context),
        };
        self.relay(keys[0].rows(), context, count, |count| {
            total += count;
            Ok(())
        })?;
        Ok(total)
    }

    fn count_in<C: Code>(
        &self,
        table: &dyn Lookup<C>,
        keys: &[Column<'_>],
        rows: Range<usize>,
        context: Context<'_>,
    ) -> Result<u64> {
        if !self.encoder.is_exact() || self.how.keeps_right() {
            let leaders = self.leaders(self.probe_in(table, keys, rows, context)?, keys, context)?;
            let yields = leaders.par_iter().with_min_len(CHUNK).map(|&leader| self.yield_of(leader) as u64);
            return Ok(context.pool.run(|| yields.sum()));
        }
        context.progress.check()?;
        let codes = context.stage("prepare", || match self.encoder.encode::<C>(keys, rows.clone()) {
            Coded { codes, valid: None } => codes,
            Coded { codes, valid: Some(valid) } => Cow::Owned(
                codes.par_iter().zip(valid).filter_map(|(&code, valid)| valid.then_some(code)).collect(),
            ),
        });
        let [matched, pairs] = context
            .recorder
            .time("refine", || table.count(&codes, self.members.starts.as_deref(), context))?;
        let unmatched = if self.how.keeps_left() { rows.len() as u64 - matched } else { 0 };
        Ok(match self.how {
            How::Semi => matched,
            How::Anti => unmatched,
            _ => pairs + unmatched,
        })
    }

    /// Whether the device can aggregate by itself. It cannot verify a hash, or note which leaders were found.
    pub fn tallies(&self) -> bool {
        let able = match &self.table {
            Table::Narrow(table) => table.tallies(),
            Table::Wide(table) => table.tallies(),
        };
        able && self.encoder.is_exact() && !self.how.keeps_right()
    }

    /// See [`Lookup::tally`]. This sets the ledger's `valid`.
    pub fn tally(
        &self,
        keys: &[Column<'_>],
        rows: Range<usize>,
        ledger: Ledger<'_>,
        context: Context<'_>,
    ) -> Result<Vec<u64>> {
        match &self.table {
            Table::Narrow(table) => self.tally_in(&**table, keys, rows, ledger, context),
            Table::Wide(table) => self.tally_in(&**table, keys, rows, ledger, context),
        }
    }

    fn tally_in<C: Code>(
        &self,
        table: &dyn Lookup<C>,
        keys: &[Column<'_>],
        rows: Range<usize>,
        ledger: Ledger<'_>,
        context: Context<'_>,
    ) -> Result<Vec<u64>> {
        context.progress.check()?;
        let Coded { codes, valid } = context.stage("prepare", || self.encoder.encode(keys, rows));
        context.recorder.time("refine", || table.tally(&codes, &Ledger { valid, ..ledger }, context))
    }

    /// If the join keeps them: the build rows that nothing has matched so far, ascending.
    pub fn unmatched(&self) -> Vec<u32> {
        if !self.how.keeps_right() {
            return Vec::new();
        }
        let mut matched = vec![false; self.rows()];
        for leader in
            (0..self.members.places as u32).filter(|&place| self.found[place as usize].load(Relaxed))
        {
            self.members.of(&leader).iter().for_each(|&row| matched[row as usize] = true);
        }
        (0..self.rows() as u32).filter(|&row| !matched[row as usize]).collect()
    }
}
