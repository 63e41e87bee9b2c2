//! What a join did and how long it took.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

use serde::Serialize;

use super::host::lock;

/// A report on a finished join.
///
/// It serialises to a flat map. Besides the public fields, that map describes the plan and the time of each
/// stage; those keys follow the internals, and may change.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The number of matching pairs. A self-join counts each pair once.
    pub pairs: u64,
    /// `"cpu"`, `"gpu"`, or `"hybrid"` if both did part of the work.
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
    pub(crate) workers: BTreeMap<String, Share>,
    pub(crate) plan: BTreeMap<&'static str, String>,
    pub(crate) counters: BTreeMap<&'static str, u64>,
    pub(crate) stages: BTreeMap<&'static str, f64>,
}

/// One worker's part in a join. Times are seconds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Share {
    /// Of the work that was delivered.
    share: f64,
    units: u64,
    busy: f64,
    /// The rest of the time from the start of any worker's first unit to the end of any worker's last.
    idle: f64,
    /// When its last unit ended, from the start of the call.
    finished: f64,
    #[serde(skip)]
    started: f64,
}

/// Collects [`Stats`] from any thread while a join runs.
pub struct Recorder {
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

    /// Records that a worker, whose name begins with `cpu` or `gpu`, has just delivered a unit that it began at `start`.
    /// `size` is in any measure that the call's units share.
    pub fn delivered(&self, worker: &str, start: Instant, size: f64) {
        let start = start.duration_since(self.start).as_secs_f64();
        let end = self.start.elapsed().as_secs_f64();
        self.edit(|stats| {
            let own =
                stats.workers.entry(worker.into()).or_insert(Share { started: start, ..Share::default() });
            // Its units may overlap.
            own.busy += (end - start.max(own.finished)).max(0.0);
            (own.share, own.units, own.finished) =
                (own.share + size, own.units + u64::from(size > 0.0), end.max(own.finished));
        });
    }

    pub fn finish(&self, pairs: u64) -> Stats {
        let mut stats = std::mem::take(&mut *lock(&self.stats));
        let (total, from, to) =
            stats.workers.values().fold((0.0, f64::MAX, 0.0f64), |(total, from, to), own| {
                (total + own.share, from.min(own.started), to.max(own.finished))
            });
        for own in stats.workers.values_mut() {
            (own.share, own.idle) =
                (own.share / f64::max(total, f64::MIN_POSITIVE), (to - from - own.busy).max(0.0));
        }
        match ["cpu", "gpu"].map(|kind| stats.workers.keys().any(|name| name.starts_with(kind))) {
            [true, true] => stats.device = "hybrid".into(),
            [true, false] => stats.device = "cpu".into(),
            [false, true] => stats.device = "gpu".into(),
            [false, false] => {}
        }
        Stats { pairs, seconds: self.start.elapsed().as_secs_f64(), ..stats }
    }
}
