//! What the stages of one call share: its threads, its memory, its hints, its report and its progress.

use super::budget::Budget;
use super::monitor::Progress;
use super::pool::Pool;
use super::stats::Recorder;
use super::tune::Tune;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub tune: &'a Tune,
    pub pool: &'a Pool,
    pub budget: &'a Budget,
    pub recorder: &'a Recorder,
    /// Of the whole call.
    pub progress: Progress<'a>,
}

impl Context<'_> {
    /// The same for the stretch of its progress between two fractions.
    pub fn during(self, from: f64, to: f64) -> Self {
        Self { progress: self.progress.part(from, to), ..self }
    }

    /// Runs `work` on the pool, as part of a stage.
    pub fn stage<T: Send>(self, stage: &'static str, work: impl FnOnce() -> T + Send) -> T {
        self.recorder.time(stage, || self.pool.run(work))
    }
}
