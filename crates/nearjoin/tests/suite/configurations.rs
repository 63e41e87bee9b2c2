//! The ways to run a join, none of which may change its result. A new index or switch is added here.

use std::fmt;

use fastrand::Rng;
use nearjoin::{Device, Options, Stats};

const INDEXES: &[&str] = &["grid", "scan"];
const SIMD_LEVELS: &[&str] = &["avx512", "avx2", "neon", "portable"];
const SWITCHES: &[&str] = &["reorder", "sortidu", "shortc", "symmetry", "work-order"];

#[derive(Clone)]
pub struct Configuration {
    device: Device,
    threads: Option<usize>,
    hints: Vec<(&'static str, String)>,
}

impl Configuration {
    /// Everything but the device is left to the planner.
    pub fn new(device: Device) -> Self {
        Self { device, threads: None, hints: Vec::new() }
    }

    pub fn each_index(device: Device) -> Vec<Self> {
        Self::new(device).each("index", INDEXES)
    }

    /// Each index with each of the device's kernels, and the planner's own choice.
    pub fn each_kernel(device: Device) -> Vec<Self> {
        let mut all = Self::each_index(device);
        if device == Device::Cpu {
            all = all.iter().flat_map(|one| one.each("simd", SIMD_LEVELS)).collect();
        }
        all.push(Self::new(device));
        all
    }

    /// Any mixture of hints, for a join of so many `columns` that finds so many `pairs`.
    pub fn random(rng: &mut Rng, device: Device, columns: usize, pairs: usize) -> Self {
        let mut drawn = Self::new(device);
        drawn.threads = Some(rng.choice([1, 2, 3, 8]).unwrap());
        if rng.u8(..8) != 0 {
            drawn = drawn.tune("index", rng.choice(INDEXES).unwrap());
        }
        if rng.bool() {
            drawn = drawn.tune("indexed-dims", rng.usize(1..=columns.min(6)));
        }
        for switch in SWITCHES {
            if rng.bool() {
                drawn = drawn.tune(switch, rng.choice(["on", "off"]).unwrap());
            }
        }
        if device == Device::Cpu {
            drawn = drawn.tune("simd", rng.choice(SIMD_LEVELS).unwrap());
        }
        if rng.bool() {
            // Every slice has a fixed cost, so only small results get the tiniest batches.
            let least = if pairs <= 100 { 1 } else { pairs / 10 };
            drawn = drawn.tune("batch", rng.choice([least, least + 6, pairs / 2 + 1, pairs.max(1)]).unwrap());
        }
        if rng.u8(..3) == 0 {
            drawn = drawn.tune("estimate", rng.choice([0, 0, pairs / 10, pairs * 10]).unwrap());
        }
        drawn
    }

    pub fn tune(mut self, key: &'static str, value: impl ToString) -> Self {
        self.hints.push((key, value.to_string()));
        self
    }

    /// Expects no pairs and has room for `batch`, so that a larger result fills the buffer.
    pub fn overflowing(self, batch: usize) -> Self {
        self.tune("estimate", 0).tune("batch", batch)
    }

    pub fn options(&self) -> Options {
        let options = Options::new().device(self.device);
        let options = self.threads.into_iter().fold(options, Options::threads);
        self.hints.iter().fold(options, |options, (key, value)| options.tune(*key, value))
    }

    /// Fails if the join ran elsewhere or ignored a hint, which would leave the intended path untested.
    #[track_caller]
    pub fn assert_obeyed(&self, stats: &Stats) {
        match self.device {
            Device::Cpu => assert_eq!(stats.device, "cpu", "{self}"),
            Device::Gpu => assert_eq!(stats.device, "gpu", "{self}"),
            _ => {}
        }
        // No processor has every SIMD level.
        let mut unexpected = stats.warnings.iter().filter(|warning| !warning.to_lowercase().contains("simd"));
        assert_eq!(unexpected.next(), None, "{self}");
    }

    fn each(&self, key: &'static str, values: &[&str]) -> Vec<Self> {
        values.iter().map(|value| self.clone().tune(key, value)).collect()
    }
}

impl fmt::Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.device)?;
        self.threads.iter().try_for_each(|threads| write!(f, " threads={threads}"))?;
        self.hints.iter().try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}
