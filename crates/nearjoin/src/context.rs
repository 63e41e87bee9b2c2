//! What the stages of one call share: its threads, its hints, its report and its progress.

use std::sync::atomic::AtomicBool;

use crate::host::{self, Pool};
use crate::monitor::Progress;
use crate::stats::Recorder;
use crate::tune::Tune;
use crate::{Error, Monitor, Options, Result, Stats};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub tune: &'a Tune,
    pub pool: &'a Pool,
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
    recorder: Recorder,
    monitor: Monitor,
    abandoned: AtomicBool,
}

impl Call {
    /// Begins a call that reads about so many values.
    pub fn new(options: &Options, values: usize) -> Result<Self> {
        let recorder = Recorder::new();
        let tune = Tune::parse(&options.hints, &recorder);
        let pool = Pool::new(match options.threads {
            Some(threads @ 1..=1024) => threads,
            Some(threads) => {
                let reason = format!("threads is {threads}; give a number from 1 to 1,024");
                return Err(Error::InvalidArgument(reason));
            }
            // Waking more threads would take longer than a small join does.
            None if values <= 8192 => 1,
            None => host::cores(),
        })?;
        recorder.edit(|stats| stats.threads = pool.threads());
        options.monitor.restart();
        Ok(Self { tune, pool, recorder, monitor: options.monitor.clone(), abandoned: false.into() })
    }

    pub fn context(&self) -> Context<'_> {
        let Self { tune, pool, recorder, monitor, abandoned } = self;
        Context { tune, pool, recorder, progress: monitor.progress(abandoned) }
    }

    /// The report of a call that found so many pairs.
    pub fn finish(&self, pairs: u64) -> Stats {
        self.context().progress.reach(1.0);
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
