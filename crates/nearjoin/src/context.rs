//! What the stages of one call share: its threads, its memory, its cards, its hints, its report and its progress.

use std::sync::atomic::AtomicBool;

use crate::budget::Budget;
use crate::cards::Cards;
use crate::host::{self, Pool};
use crate::monitor::Progress;
use crate::stats::Recorder;
use crate::tune::Tune;
use crate::{Monitor, Options, Result, Stats};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub tune: &'a Tune,
    pub pool: &'a Pool,
    pub budget: &'a Budget,
    pub cards: &'a Cards,
    pub recorder: &'a Recorder,
    /// Of the whole call.
    pub progress: Progress<'a>,
}

impl Context<'_> {
    /// Runs `work` on the pool, as part of a stage.
    pub fn stage<T: Send>(self, stage: &'static str, work: impl FnOnce() -> T + Send) -> T {
        self.recorder.time(stage, || self.pool.run(work))
    }
}

/// What a [`Context`] borrows from.
pub struct Call {
    tune: Tune,
    pool: Pool,
    budget: Budget,
    cards: Cards,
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
        host::limit_freed_memory(budget.total() / 16 / pool.threads() as u64);
        let cards = Cards::new(options, &budget);
        recorder.edit(|stats| stats.threads = pool.threads());
        options.monitor.restart();
        Ok(Self {
            tune,
            pool,
            budget,
            cards,
            recorder,
            monitor: options.monitor.clone(),
            abandoned: false.into(),
        })
    }

    pub fn context(&self) -> Context<'_> {
        let Self { tune, pool, budget, cards, recorder, monitor, abandoned } = self;
        Context { tune, pool, budget, cards, recorder, progress: monitor.progress(abandoned) }
    }

    /// The report of a call that found so many pairs.
    pub fn finish(&self, pairs: u64) -> Stats {
        self.context().progress.reach(1.0);
        if self.cards.peak() > 0 {
            self.recorder.count("card-bytes", self.cards.peak());
        }
        self.recorder.finish(pairs)
    }

    /// Runs `work`, which returns the number of pairs, as a whole call.
    pub fn run(
        options: &Options,
        values: usize,
        work: impl FnOnce(Context<'_>) -> Result<u64>,
    ) -> Result<Stats> {
        let call = Self::new(options, values)?;
        work(call.context()).map(|pairs| call.finish(pairs))
    }
}
