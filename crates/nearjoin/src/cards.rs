//! The GPUs that one call may use, and its share of each.

use std::sync::OnceLock;

use nearjoin_cuda::{Allowance, Card};

use crate::budget::Budget;
use crate::{Options, Result};

/// A *seat* is one worker's place on a card.
pub struct Cards {
    ordinals: Vec<usize>,
    limit: Option<u64>,
    copiers: usize,
    seats: Vec<OnceLock<Allowance>>,
}

impl Cards {
    pub fn new(options: &Options, budget: &Budget) -> Self {
        let ordinals = options.gpus.clone().unwrap_or_else(|| vec![0]);
        let (seats, copiers) =
            (vec![OnceLock::new(); ordinals.len()], (budget.total() >> 25).max(1) as usize);
        Self { ordinals, limit: options.gpu_memory, copiers, seats }
    }

    pub fn seats(&self) -> usize {
        self.ordinals.len()
    }

    /// As the report names a seat's worker: `gpu0`, and for a second one on that card `gpu0.1`.
    pub fn name(&self, seat: usize) -> String {
        let ordinal = self.ordinals[seat];
        match self.ordinals[..seat].iter().filter(|&&other| other == ordinal).count() {
            0 => format!("gpu{ordinal}"),
            earlier => format!("gpu{ordinal}.{earlier}"),
        }
    }

    /// How many times longer a seat's kernels should take than on an H100 of their own. This loads the driver, but starts
    /// no card.
    pub fn slowness(&self, seat: usize) -> f64 {
        let info = nearjoin_cuda::card_info(self.ordinals[seat]);
        let own = |info: &nearjoin_cuda::CardInfo| {
            132.0 / f64::from(info.multiprocessors) * if info.capability < 90 { 2.0 } else { 1.0 }
        };
        info.map_or(1.0, own) * self.sharers(seat) as f64
    }

    /// Whether a seat's card exists, without starting it.
    pub fn check(&self, seat: usize) -> Result<()> {
        Ok(nearjoin_cuda::card_info(self.ordinals[seat]).map(drop)?)
    }

    /// Starts a seat's card if need be.
    pub fn open(&self, seat: usize) -> Result<Allowance> {
        if let Some(allowance) = self.seats[seat].get() {
            return Ok(allowance.clone());
        }
        let card = Card::open(self.ordinals[seat])?;
        let limit = match (self.limit.map_or(usize::MAX, |limit| limit as usize), self.sharers(seat)) {
            (limit, 1) => limit,
            (limit, sharers) => limit.min(card.free_memory()?) / sharers,
        };
        Ok(self.seats[seat].get_or_init(|| Allowance::new(card, limit, self.copiers)).clone())
    }

    /// The most bytes that each seat has held, added up.
    pub fn peak(&self) -> u64 {
        self.seats.iter().filter_map(OnceLock::get).map(|allowance| allowance.peak() as u64).sum()
    }

    fn sharers(&self, seat: usize) -> usize {
        self.ordinals.iter().filter(|&&other| other == self.ordinals[seat]).count()
    }
}
