//! One worker's share of a card, as a backend.

use std::sync::{Arc, OnceLock};

use nearjoin_cuda::{Allowance, Card, CardInfo};

use super::ahead::SentAhead;
use super::tiling::{Tiling, Width};
use super::{CudaWorker, Given, Indexed, Streams, rates, row_bytes, self_test};
use crate::backend::rates::Rates;
use crate::backend::worker::Worker;
use crate::backend::{Backend, Built, BuiltIndex, Division};
use crate::index::Method;
use crate::options::Options;
use crate::runtime::{Budget, Context, Error, Pool, Result};
use crate::space::{Filter, Problem};

/// Smaller inputs cross too soon for sending them ahead to gain anything.
const AHEAD_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct Accelerator {
    name: String,
    ordinal: usize,
    /// The call's workers on this card.
    sharers: usize,
    limit: usize,
    copiers: usize,
    allowance: OnceLock<Allowance>,
    ahead: Arc<SentAhead>,
    /// Only once its memory is divided: the streams for building indexes, and those of each lane.
    indexing: Option<Streams>,
    lanes: Vec<Streams>,
}

struct CardIndex {
    indexed: Arc<Indexed>,
    allowance: Allowance,
    /// Without any, each worker has streams of its own.
    lanes: Vec<Streams>,
}

impl Accelerator {
    /// One for each that the options name. None is looked for yet.
    pub fn all(options: &Options, budget: &Budget) -> Vec<Arc<Self>> {
        let ordinals = options.gpus.as_deref().unwrap_or(&[0]);
        let new = |(place, &ordinal): (usize, &usize)| {
            let count = |ordinals: &[usize]| ordinals.iter().filter(|&&other| other == ordinal).count();
            Arc::new(Self {
                name: match count(&ordinals[..place]) {
                    0 => format!("gpu{ordinal}"),
                    earlier => format!("gpu{ordinal}.{earlier}"),
                },
                ordinal,
                sharers: count(ordinals),
                limit: options.gpu_memory.map_or(usize::MAX, |limit| limit as usize),
                copiers: (budget.total() >> 25).max(1) as usize,
                allowance: OnceLock::new(),
                ahead: Arc::default(),
                indexing: None,
                lanes: Vec::new(),
            })
        };
        ordinals.iter().enumerate().map(new).collect()
    }

    /// Whether the machine has one at all.
    pub fn any() -> Result<()> {
        Ok(nearjoin_cuda::cards().map(drop)?)
    }

    /// False if the machine plainly has none.
    pub fn may_exist() -> bool {
        nearjoin_cuda::may_have_cards()
    }

    /// Counts the time of a call that a started card would have sped up, unless there is none.
    pub fn forgo(seconds: f64) {
        if Self::may_exist() {
            rates::forgo(seconds);
        }
    }

    /// Forgets that time, since a card has failed.
    pub fn reset_start() {
        rates::reset_start();
    }

    /// Starts the card if need be.
    pub fn open(&self) -> Result<&Allowance> {
        if let Some(allowance) = self.allowance.get() {
            return Ok(allowance);
        }
        let card = Card::open(self.ordinal)?;
        let limit =
            if self.sharers == 1 { self.limit } else { self.limit.min(card.free_memory()?) / self.sharers };
        Ok(self.allowance.get_or_init(|| Allowance::new(card, limit, self.copiers)))
    }

    /// Runs `work`, and meanwhile sends the `arrays` that it will likely want here, if a card has started and this one has ample room.
    pub fn expecting<T>(&self, arrays: &[&[u8]], context: Context<'_>, work: impl FnOnce() -> T) -> T {
        // More threads would only take the host's memory from that work.
        let (bytes, threads) =
            (arrays.iter().map(|own| own.len()).sum::<usize>(), context.pool.threads() / 4);
        // Their room then counts twice, which must not send a join into blocks.
        let has_room = |card: &&Allowance| card.available().is_ok_and(|available| bytes <= available / 32);
        let is_worth_it = bytes >= AHEAD_BYTES && threads > 0 && Card::any_open();
        match is_worth_it
            .then(|| Some((self.open().ok().filter(has_room)?, Pool::new(threads).ok()?)))
            .flatten()
        {
            Some((card, pool)) => self.ahead.during(card, arrays, &pool, work),
            None => work(),
        }
    }

    /// The most bytes that it has held.
    pub fn peak(&self) -> u64 {
        self.allowance.get().map_or(0, |allowance| allowance.peak() as u64)
    }
}

impl Backend for Accelerator {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_host(&self) -> bool {
        false
    }

    fn rates(&self, _: Context<'_>) -> Rates {
        rates::rates(Card::any_open())
    }

    /// This loads the driver, but starts no card.
    fn slowness(&self, context: Context<'_>) -> f64 {
        let own = |info: &CardInfo| {
            let cores = (f64::from(info.multiprocessors) * context.tune.gpu_share).max(1.0);
            132.0 / cores * if info.capability < 90 { 2.0 } else { 1.0 }
        };
        nearjoin_cuda::card_info(self.ordinal).map_or(1.0, own) * self.sharers as f64
    }

    fn check(&self) -> Result<()> {
        Ok(nearjoin_cuda::card_info(self.ordinal).map(drop)?)
    }

    fn available(&self, _: Context<'_>) -> Result<u64> {
        Ok(self.open()?.available()? as u64)
    }

    fn release(&self) {
        self.allowance.get().map(Allowance::release);
    }

    /// For FP16 the card must also pass its self-test.
    fn can_multiply(&self, filter: Filter, context: Context<'_>) -> Result<bool> {
        let (allowance, recorder) = (self.open()?, context.recorder);
        let width = Width::from(filter);
        let Some(tiling) = Tiling::new(width, &allowance.card().info, context.tune) else {
            return Ok(false);
        };
        let passed = filter.has_bytes()
            || recorder.time("compile", || self_test::passes(allowance, context.pool, tiling.wgmma))?;
        if !passed {
            recorder.warn(
                "this GPU's tensor cores failed the self-test of the error bound, so they do not multiply FP16"
                    .into(),
            );
        }
        Ok(passed)
    }

    fn row_bytes(&self, problem: &Problem<'_>, method: &Method) -> u64 {
        (problem.left.row_size().max(problem.right.row_size()) + row_bytes(problem, method)) as u64
    }

    fn pin<'a>(&self, bytes: &'a [u8]) -> Option<Box<dyn Send + Sync + 'a>> {
        Some(Box::new(self.open().ok()?.card().lock(bytes)?))
    }

    fn build<'a>(&self, problem: Problem<'a>, method: Method, context: Context<'a>) -> Result<Built<'a>> {
        let allowance = self.open()?.clone();
        let streams = self.indexing.clone().map_or_else(|| Streams::new(&allowance), Ok)?;
        let given = Given { ahead: Some(self.ahead.clone()), ..Given::default() };
        let worker = context.pool.run(|| CudaWorker::start(problem, method, given, streams, context))?;
        let index =
            Arc::new(CardIndex { indexed: worker.right.clone(), allowance, lanes: self.lanes.clone() });
        Ok(Built { worker: Box::new(worker), index })
    }

    fn divided(&self, division: Division) -> Result<Option<Arc<dyn Backend>>> {
        let allowance = self.open()?;
        let indexing = Some(Streams::new(&allowance.part(division.index_bytes as usize))?);
        Ok(Some(Arc::new(Self { indexing, lanes: lanes(allowance, division)?, ..self.clone() })))
    }
}

impl BuiltIndex for CardIndex {
    fn worker<'a>(
        &self,
        problem: Problem<'a>,
        method: Method,
        lane: usize,
        context: Context<'a>,
    ) -> Result<Box<dyn Worker + 'a>> {
        let streams = self.lanes.get(lane).cloned().map_or_else(|| Streams::new(&self.allowance), Ok)?;
        let given = Given { index: Some(self.indexed.clone()), ..Given::default() };
        Ok(Box::new(context.pool.run(|| CudaWorker::start(problem, method, given, streams, context))?))
    }

    fn divided(&self, division: Division) -> Result<Option<Arc<dyn BuiltIndex>>> {
        let (indexed, allowance) = (self.indexed.clone(), self.allowance.clone());
        Ok(Some(Arc::new(Self { lanes: lanes(&allowance, division)?, indexed, allowance })))
    }
}

fn lanes(allowance: &Allowance, division: Division) -> Result<Vec<Streams>> {
    (0..division.lanes).map(|_| Streams::new(&allowance.part(division.lane_bytes as usize))).collect()
}

/// No part of the public interface: `nearjoin-cuda` is internal.
#[doc(hidden)]
impl From<nearjoin_cuda::Error> for Error {
    fn from(error: nearjoin_cuda::Error) -> Self {
        match error {
            nearjoin_cuda::Error::Unavailable(reason) => Self::NoGpu(reason),
            other => Self::Device(format!("{other}; the CPU device gives the same result")),
        }
    }
}
