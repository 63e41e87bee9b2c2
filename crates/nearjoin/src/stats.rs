//! What a join did and how long it took.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

use serde::Serialize;

use crate::host::lock;

/// A report on a finished join.
///
/// It serialises to a flat map. Besides the public fields, that map describes the plan and the time of each
/// stage; those keys follow the internals, and may change.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The number of matching pairs. A self-join counts each pair once.
    pub pairs: u64,
    /// `"cpu"` or `"gpu"`.
    pub device: String,
    /// Left rows that [`Options::skip_invalid`](crate::Options::skip_invalid) left out.
    pub skipped_left: usize,
    /// Right rows that were left out; 0 in a self-join.
    pub skipped_right: usize,
    /// The time of the whole call.
    pub seconds: f64,
    /// Things to tell the user, such as a hint that was not understood.
    pub warnings: Vec<String>,
    pub(crate) threads: usize,
    pub(crate) plan: BTreeMap<&'static str, String>,
    pub(crate) counters: BTreeMap<&'static str, u64>,
    pub(crate) stages: BTreeMap<&'static str, f64>,
}

/// Collects [`Stats`] from any thread while a join runs.
pub(crate) struct Recorder {
    start: Instant,
    stats: Mutex<Stats>,
}

impl Recorder {
    pub fn new() -> Self {
        Self { start: Instant::now(), stats: Mutex::default() }
    }

    pub fn edit(&self, change: impl FnOnce(&mut Stats)) {
        change(&mut lock(&self.stats));
    }

    pub fn warn(&self, warning: String) {
        self.edit(|stats| stats.warnings.push(warning));
    }

    /// Records one choice of the plan.
    pub fn choice(&self, name: &'static str, value: impl ToString) {
        self.edit(|stats| drop(stats.plan.insert(name, value.to_string())));
    }

    pub fn count(&self, counter: &'static str, amount: u64) {
        self.edit(|stats| *stats.counters.entry(counter).or_default() += amount);
    }

    /// Adds the time of `work` to a stage. Stages of different slices overlap.
    pub fn time<T>(&self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.edit(|stats| *stats.stages.entry(stage).or_default() += start.elapsed().as_secs_f64());
        result
    }

    pub fn finish(&self, pairs: u64) -> Stats {
        Stats { pairs, seconds: self.start.elapsed().as_secs_f64(), ..std::mem::take(&mut lock(&self.stats)) }
    }
}
