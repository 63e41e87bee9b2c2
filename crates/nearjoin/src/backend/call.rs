//! What one call has to work with: its devices, and all that a [`Context`] borrows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Backend;
use super::cpu::CpuBackend;
use super::cuda::Accelerator;
use crate::options::{Device, Options};
use crate::runtime::{Budget, Context, Error, Monitor, Pool, Recorder, Result, Stats, Tune, host, limits};

pub struct Call {
    pub backends: Backends,
    tune: Tune,
    pool: Pool,
    budget: Budget,
    recorder: Recorder,
    monitor: Monitor,
    abandoned: AtomicBool,
}

impl Call {
    /// Begins a call that reads or ranks about so many values.
    pub fn new(options: &Options, values: usize) -> Result<Self> {
        let recorder = Recorder::new();
        let tune = Tune::parse(&options.hints, &recorder);
        options.check()?;
        // Waking another thread would be much of a small join's time.
        let pool = match options.threads {
            None if values <= 1 << 13 => Pool::CALLER,
            threads => Pool::new(threads.unwrap_or_else(host::cores))?,
        };
        let budget = Budget::new(options.memory);
        limits::limit_freed_memory(budget.total() / 16 / pool.threads() as u64);
        let accelerators = Accelerator::all(options, &budget);
        let backends = Backends { device: options.device, accelerators, is_forgoing: Arc::default() };
        recorder.edit(|stats| stats.threads = pool.threads());
        options.monitor.restart();
        Ok(Self {
            backends,
            tune,
            pool,
            budget,
            recorder,
            monitor: options.monitor.clone(),
            abandoned: false.into(),
        })
    }

    pub fn context(&self) -> Context<'_> {
        let Self { tune, pool, budget, recorder, monitor, abandoned, .. } = self;
        Context { tune, pool, budget, recorder, progress: monitor.progress(abandoned) }
    }

    /// The report of a call that found so many pairs.
    pub fn finish(&self, pairs: u64) -> Stats {
        self.context().progress.reach(1.0);
        if let peak @ 1.. = self.backends.accelerators.iter().map(|own| own.peak()).sum() {
            self.recorder.count("card-bytes", peak);
        }
        let stats = self.recorder.finish(pairs);
        if self.backends.is_forgoing.load(Relaxed) {
            Accelerator::forgo(stats.seconds);
        }
        stats
    }
}

/// The devices that a call may use.
#[derive(Clone)]
pub struct Backends {
    pub device: Device,
    /// There is at least one, though it may not exist.
    pub accelerators: Vec<Arc<Accelerator>>,
    is_forgoing: Arc<AtomicBool>,
}

impl Backends {
    /// The host as the worker of this number, of those that its threads are divided among.
    pub fn host(&self, number: usize) -> Arc<dyn Backend> {
        Arc::new(CpuBackend::new(number))
    }

    pub fn only_host(&self) -> Self {
        Self { device: Device::Cpu, ..self.clone() }
    }

    /// Whether an accelerator would lead a long join. This starts none.
    pub fn may_lead(&self) -> bool {
        self.device != Device::Cpu && self.may_accelerate()
    }

    /// False if the machine plainly has no accelerator. This starts none.
    pub fn may_accelerate(&self) -> bool {
        Accelerator::may_exist()
    }

    /// Runs `work`. If an accelerator would lead it, that may be sent some input `arrays` meanwhile.
    pub fn expecting<T>(&self, arrays: &[&[u8]], context: Context<'_>, work: impl FnOnce() -> T) -> T {
        let is_expected = !arrays.is_empty() && self.may_lead();
        self.accelerators[0].expecting(if is_expected { arrays } else { &[] }, context, work)
    }

    /// Notes that only the cost of starting an accelerator keeps this call on the host. Its time then counts towards that cost.
    pub fn forgo(&self) {
        self.is_forgoing.store(true, Relaxed);
    }

    /// Warns if the caller counts on an accelerator beside the host, and the machine has none.
    pub fn warn_if_alone(&self, recorder: &Recorder) {
        if let Some(Err(error)) = (self.device == Device::Hybrid).then(Accelerator::any) {
            recorder.warn(format!("running on the CPU: {error}"));
        }
    }

    /// Goes on without an accelerator, unless one was demanded. Having none at all is not worth a warning.
    pub fn tolerate(&self, error: Error, recorder: &Recorder) -> Result<()> {
        if self.device == Device::Gpu {
            return Err(error);
        }
        Accelerator::reset_start();
        if Accelerator::any().is_ok() {
            let instead = if self.accelerators.len() == 1 { "on the CPU" } else { "with one GPU fewer" };
            recorder.warn(format!("running {instead}: {error}"));
        }
        Ok(())
    }
}
