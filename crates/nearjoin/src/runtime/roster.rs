//! Failover: which of a join's workers are still at work.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::error::{Error, Result};
use super::host::lock;
use super::stats::Recorder;
use super::tune::Tune;

/// The workers in order of preference, each known by its place, or *slot*. The last that is healthy is never retired.
pub struct Roster {
    names: Vec<String>,
    retired: Mutex<Vec<bool>>,
    injector: Option<FaultInjector>,
}

/// The steps of the first worker that still succeed, under the hint `fault`.
struct FaultInjector(AtomicU64);

impl Roster {
    pub fn new(names: Vec<String>, tune: &Tune) -> Self {
        let injector = tune.fault.map(|steps| FaultInjector(steps.into()));
        Self { retired: vec![false; names.len()].into(), names, injector }
    }

    pub fn name(&self, slot: usize) -> &str {
        &self.names[slot]
    }

    pub fn is_healthy(&self, slot: usize) -> bool {
        !lock(&self.retired)[slot]
    }

    pub fn healthy(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(|&slot| self.is_healthy(slot))
    }

    /// The first that is healthy.
    pub fn leader(&self) -> usize {
        lock(&self.retired).iter().position(|retired| !retired).unwrap_or(0)
    }

    /// Counts one step of a worker, which fails if a hint says so.
    pub fn step(&self, slot: usize) -> Result<()> {
        let Some(FaultInjector(steps)) = self.injector.as_ref().filter(|_| slot == 0) else { return Ok(()) };
        let step = steps.fetch_update(Relaxed, Relaxed, |steps| steps.checked_sub(1));
        step.map(drop).map_err(|_| Error::Device("the worker failed as the hint `fault` asked".into()))
    }

    /// Runs one step of a worker. It gives `None` if that has failed, and another can go on.
    pub fn attempt<T>(
        &self,
        slot: usize,
        recorder: &Recorder,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        let outcome = self.step(slot).and_then(|()| work());
        outcome.map(Some).or_else(|error| self.retire(slot, error, recorder).map(|()| None))
    }

    /// Takes a worker out of the join, if this error is its device's own and there is another to go on.
    pub fn retire(&self, slot: usize, error: Error, recorder: &Recorder) -> Result<()> {
        let (Error::Device(reason) | Error::NoGpu(reason)) = &error else { return Err(error) };
        let mut retired = lock(&self.retired);
        let others = (0..retired.len()).filter(|&other| other != slot && !retired[other]);
        let others = others.map(|other| self.name(other)).collect::<Vec<_>>().join(" and ");
        if others.is_empty() {
            return Err(error);
        }
        if !std::mem::replace(&mut retired[slot], true) {
            recorder.warn(format!("{} failed, so its work goes to {others}: {reason}", self.name(slot)));
        }
        Ok(())
    }
}
