//! The build side of an equi-join, and the run of a probe side past it, slice by slice.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use rayon::prelude::*;

use super::encode::Encoder;
use super::finder::{Probes, Valid};
use super::lookup::{CHUNK, Found, Ledger, NONE};
use super::members::Members;
use super::plan::Plan;
use super::workers::{TableWorker, Workers};
use crate::data::{Column, How, same};
use crate::runtime::{Context, Result};

/// The hashed matches whose keys are fetched together.
const FETCHED: usize = 256;

pub struct Build<'a> {
    /// With the probe side as the left one.
    pub how: How,
    pub workers: Workers<'a>,
    /// For a join that keeps unmatched build rows: whether each place is a leader that was found.
    found: Vec<AtomicBool>,
}

/// What a slice of probe rows found.
pub struct Probed<'t> {
    pub probes: Probes<'t>,
    slot: usize,
    renamed: &'t [u32],
    found: Box<dyn Found + 't>,
    valid: Valid,
}

impl<'a> Build<'a> {
    pub fn new(
        keys: &[Column<'a>],
        how: How,
        encoder: Encoder,
        plan: Arc<Plan>,
        context: Context<'_>,
    ) -> Result<Self> {
        let workers = Workers::new(plan, keys, encoder, context)?;
        let found =
            (0..if how.keeps_right() { workers.members.places } else { 0 }).map(|_| false.into()).collect();
        Ok(Self { how, workers, found })
    }

    pub fn rows(&self) -> usize {
        self.workers.keys[0].rows()
    }

    #[inline]
    pub fn members(&self) -> &Members {
        &self.workers.members
    }

    /// Has a worker do a slice, and credits it with those that it does not decline.
    fn unit<'s, T>(
        &'s self,
        slot: usize,
        probes: &Probes<'_>,
        context: Context<'_>,
        work: impl Fn(&'s TableWorker<'a>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.workers.attempt(slot, context, |worker| {
            let (start, name) = (Instant::now(), self.workers.plan.roster.name(worker.slot));
            Ok(work(worker)?.inspect(|_| context.recorder.delivered(name, start, probes.rows.len() as f64)))
        })
    }

    pub fn probe<'t>(&'t self, slot: usize, probes: Probes<'t>, context: Context<'_>) -> Result<Probed<'t>> {
        let probed = self.unit(slot, &probes, context, |TableWorker { slot, finder, renamed, .. }| {
            let (found, valid) = finder.probe(&probes, context)?;
            Ok(Some(Probed { probes: probes.clone(), slot: *slot, renamed, found, valid }))
        })?;
        Ok(probed.expect("every worker can probe"))
    }

    /// The leaders of some runs of probe rows, in no order. A hash is taken for its key.
    pub fn sample(
        &self,
        keys: &[Column<'_>],
        runs: &[Range<usize>],
        context: Context<'_>,
    ) -> Result<Vec<u32>> {
        self.workers.attempt(0, context, |worker| {
            let leaders = worker.finder.sample(keys, runs, context)?.into_iter();
            Ok(leaders.map(|leader| *worker.renamed.get(leader as usize).unwrap_or(&leader)).collect())
        })
    }

    /// Hands `take` every slice of the probe rows in order, on this thread, while the next are probed.
    pub fn for_each<'t>(
        &'t self,
        keys: &'t [Column<'t>],
        context: Context<'_>,
        mut take: impl FnMut(Probed<'t>) -> Result<()>,
    ) -> Result<()> {
        self.workers.slices(keys[0].rows(), None, context)?.run(
            context,
            |slot, rows| self.probe(slot, Probes { keys, rows }, context),
            |probed| context.recorder.time("write", || take(probed)),
        )
    }

    /// The number of a slice's matches, if they are the join's pairs as they stand.
    pub fn plain_pairs(&self, probed: &Probed<'_>) -> Option<usize> {
        let plain = self.workers.encoder.is_exact() && self.members().are_leaders() && self.how == How::Inner;
        (plain && probed.valid.is_none()).then(|| probed.found.matches())
    }

    /// Lets `read` fetch a slice's matches from their device. If that fails, another worker probes the slice again.
    pub fn fetch<'t, T>(
        &'t self,
        mut probed: Probed<'t>,
        context: Context<'_>,
        mut read: impl FnMut(Box<dyn Found + 't>) -> Result<T>,
    ) -> Result<(T, &'t [u32], Valid)> {
        loop {
            let Probed { probes, slot, renamed, found, valid } = probed;
            match self.workers.plan.roster.attempt(slot, context.recorder, || read(found))? {
                Some(fetched) => return Ok((fetched, renamed, valid)),
                None => probed = self.probe(slot, probes, context)?,
            }
        }
    }

    /// Each row's leader, or [`NONE`].
    pub fn leaders<'t>(&'t self, probed: Probed<'t>, context: Context<'_>) -> Result<Vec<u32>> {
        let (Probes { keys, rows }, exact) = (probed.probes.clone(), self.workers.encoder.is_exact());
        let (mut leaders, renamed, valid) =
            self.fetch(probed, context, |found| found.into_leaders(context))?;
        if valid.is_none() && exact && self.found.is_empty() && renamed.is_empty() {
            return Ok(leaders);
        }
        let settle = |(at, leader): (usize, &mut u32)| {
            if valid.as_ref().is_some_and(|valid| !valid[at]) {
                *leader = NONE;
            } else if !exact && !context.progress.cancelled() {
                let is_equal = |row| same(keys, (rows.start + at) as u32, &self.workers.keys, row);
                *leader = self.members().verify(*leader, is_equal);
            }
            // Writing only once keeps a hot key's line shared.
            if let Some(found) = self.found.get(*leader as usize).filter(|found| !found.load(Relaxed)) {
                found.store(true, Relaxed);
            }
        };
        let run = |(run, leaders): (usize, &mut [u32])| {
            leaders.iter_mut().for_each(|leader| *leader = *renamed.get(*leader as usize).unwrap_or(leader));
            if !exact {
                self.prefetch_keys(leaders);
            }
            (run * FETCHED..).zip(leaders).filter(|(_, leader)| **leader != NONE).for_each(settle);
        };
        let runs = leaders.par_chunks_mut(FETCHED).enumerate().with_min_len(CHUNK / FETCHED);
        context.pool.run(|| runs.for_each(run));
        context.progress.check().map(|()| leaders)
    }

    /// Lets the cache misses on some leaders' keys overlap.
    fn prefetch_keys(&self, leaders: &[u32]) {
        let rows =
            || leaders.iter().filter(|&&leader| leader != NONE).map(|leader| self.members().of(leader)[0]);
        for column in &self.workers.keys {
            rows().for_each(|row| column.prefetch(row as usize));
            rows().for_each(|row| column.prefetch_text(row as usize));
        }
    }

    /// How many rows of the result a probe row with this leader has.
    #[inline]
    pub fn yield_of(&self, leader: u32) -> usize {
        self.how.lines(if leader == NONE { 0 } else { self.members().size(leader) })
    }

    /// How many rows of the result the probe rows with these leaders have.
    pub fn yields(&self, leaders: &[u32], context: Context<'_>) -> u64 {
        let yields = leaders.par_iter().with_min_len(CHUNK).map(|&leader| self.yield_of(leader) as u64);
        context.pool.run(|| yields.sum())
    }

    /// Whether a device's leaders are all that is needed. It cannot verify a hash, or note which leaders were found.
    fn trusts_devices(&self) -> bool {
        self.workers.encoder.is_exact() && !self.how.keeps_right()
    }

    /// The number of rows that these probe rows give the result.
    pub fn count(&self, keys: &[Column<'_>], context: Context<'_>) -> Result<u64> {
        let mut total = 0;
        let count = |slot, rows| self.count_slice(slot, Probes { keys, rows }, context);
        self.workers.slices(keys[0].rows(), None, context)?.run(context, count, |count| {
            total += count;
            Ok(())
        })?;
        Ok(total)
    }

    fn count_slice(&self, slot: usize, probes: Probes<'_>, context: Context<'_>) -> Result<u64> {
        let count = |worker: &TableWorker<'_>| {
            let count = || worker.finder.count(&probes, self.members().starts.as_deref(), context);
            worker.renamed.is_empty().then(count).transpose()
        };
        let counted = if self.trusts_devices() { self.unit(slot, &probes, context, count)? } else { None };
        let Some([matched, pairs]) = counted else {
            return Ok(self.yields(&self.leaders(self.probe(slot, probes, context)?, context)?, context));
        };
        let unmatched = if self.how.keeps_left() { probes.rows.len() as u64 - matched } else { 0 };
        Ok(match self.how {
            How::Semi => matched,
            How::Anti => unmatched,
            _ => pairs + unmatched,
        })
    }

    /// Whether some device can aggregate by itself.
    pub fn tallies(&self) -> bool {
        self.trusts_devices() && self.workers.at_work().any(|worker| worker.finder.traits().tallies)
    }

    /// See [`Lookup::tally`](super::lookup::Lookup::tally). It is `None` if the slice falls to a worker that cannot.
    pub fn tally<'l>(
        &self,
        slot: usize,
        probes: &Probes<'_>,
        ledger: impl Fn() -> Result<Ledger<'l>>,
        context: Context<'_>,
    ) -> Result<Option<Vec<u64>>> {
        self.unit(slot, probes, context, |TableWorker { finder, renamed, partners, .. }| {
            if !finder.traits().tallies {
                return Ok(None);
            }
            let ledger = ledger()?;
            let rename = || renamed.iter().map(|&leader| ledger.partners[leader as usize]).collect();
            let partners = if renamed.is_empty() { ledger.partners } else { partners.get_or_init(rename) };
            finder.tally(probes, Ledger { partners, ..ledger }, context).map(Some)
        })
    }

    /// If the join keeps them: the build rows that nothing has matched so far, ascending.
    pub fn unmatched(&self) -> Vec<u32> {
        if !self.how.keeps_right() {
            return Vec::new();
        }
        let mut matched = vec![false; self.rows()];
        for leader in
            (0..self.members().places as u32).filter(|&place| self.found[place as usize].load(Relaxed))
        {
            self.members().of(&leader).iter().for_each(|&row| matched[row as usize] = true);
        }
        (0..self.rows() as u32).filter(|&row| !matched[row as usize]).collect()
    }
}
