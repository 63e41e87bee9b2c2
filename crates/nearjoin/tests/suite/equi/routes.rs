//! The ways to run an equi-join, none of which may change its result. A new hint is added here.

use std::fmt;

use fastrand::Rng;
use nearjoin::{Device, Options, Stats};

use crate::configurations::Configuration;

#[derive(Clone)]
pub struct Route {
    configuration: Configuration,
    threads: Option<usize>,
    pub unordered: bool,
    /// Settings beside the hints.
    pub adjust: fn(Options) -> Options,
    /// Whether a worker may fail, with a warning.
    faulty: bool,
}

impl Route {
    /// Everything but the device is left to the planner.
    pub fn new(device: Device) -> Self {
        Self {
            configuration: Configuration::new(device),
            threads: None,
            unordered: false,
            adjust: |options| options,
            faulty: false,
        }
    }

    /// Each build side and each GPU variant, for inputs of so many `rows` a side.
    pub fn each(device: Device, rows: usize) -> Vec<Self> {
        let built = |side| Self::new(device).tune("build", side);
        let mut all = vec![built("right"), built("left").threads(3).tune("batch", rows / 3 + 1)];
        if device == Device::Gpu {
            all.push(
                built("right").tune("partitioned", "on").tune("transfer", "direct").tune("fused", "off"),
            );
            all.push(built("right").tune("result-cache", "off").tune("table-rows", rows / 2 + 1));
        }
        all
    }

    /// Also with every hash the same and one row in a slice, which only small inputs can afford.
    pub fn each_for_few_rows(device: Device) -> Vec<Self> {
        let mut all = Self::each(device, 3);
        all.push(Self::new(device).tune("hash-bits", 0).tune("batch", 1));
        all
    }

    /// Any mixture of hints, for inputs whose longer side has so many `rows`.
    pub fn random(rng: &mut Rng, device: Device, rows: usize) -> Self {
        let mut drawn = Self::new(device).threads(rng.choice([1, 2, 3, 8]).unwrap());
        drawn.unordered = rng.u8(..4) == 0;
        if rng.u8(..4) != 0 {
            drawn = drawn.tune("build", rng.choice(["left", "right"]).unwrap());
        }
        if rng.bool() {
            // Every slice has a fixed cost, so only short inputs get the tiniest.
            let least = if rows <= 20 { 1 } else { rows / 8 };
            drawn = drawn.tune("batch", rng.choice([least, least + 6, rows / 2 + 1, rows.max(1)]).unwrap());
        }
        if rng.bool() {
            let bits: &[u8] = if rows <= 300 { &[0, 1, 3, 8, 32, 63] } else { &[8, 12, 33, 64] };
            drawn = drawn.tune("hash-bits", rng.choice(bits).unwrap());
        }
        if rng.u8(..5) == 0 && rows <= 300 {
            drawn = drawn.tune("block-rows", rows / rng.usize(2..5) + 1);
        }
        if device == Device::Gpu {
            for (key, values) in [
                ("partitioned", ["on", "off"]),
                ("result-cache", ["on", "off"]),
                ("fused", ["on", "off"]),
                ("transfer", ["direct", "copy"]),
            ] {
                if rng.u8(..3) != 0 {
                    drawn = drawn.tune(key, rng.choice(values).unwrap());
                }
            }
            if rng.u8(..3) == 0 {
                drawn = drawn.tune("table-rows", rows / rng.usize(2..6) + 1);
            }
        }
        drawn
    }

    pub fn tune(mut self, key: &'static str, value: impl ToString) -> Self {
        self.configuration = self.configuration.tune(key, value);
        self
    }

    /// The first worker fails at this step.
    pub fn fault(self, step: usize) -> Self {
        Self { faulty: true, ..self.tune("fault", step) }
    }

    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    pub fn options(&self) -> Options {
        self.threads
            .into_iter()
            .fold((self.adjust)(self.configuration.options()), Options::threads)
            .unordered(self.unordered)
    }

    #[track_caller]
    pub fn assert_obeyed(&self, stats: &Stats) {
        if self.faulty {
            return assert!(stats.warnings.len() <= 1, "{:?}: {self}", stats.warnings);
        }
        self.configuration.assert_obeyed(stats);
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.configuration)?;
        self.threads.iter().try_for_each(|threads| write!(f, " threads={threads}"))?;
        f.write_str(if self.unordered { " unordered" } else { "" })
    }
}

/// One choice of the plan, which `Stats` shows only when printed or serialised.
#[track_caller]
pub fn planned(stats: &Stats, choice: &str) -> String {
    let text = format!("{stats:?}");
    let (_, rest) =
        text.split_once(&format!("{choice:?}: \"")).unwrap_or_else(|| panic!("no {choice}: {text}"));
    rest.split('"').next().unwrap().to_owned()
}

/// A counter of the report.
#[track_caller]
pub fn counted(stats: &Stats, counter: &str) -> u64 {
    let text = format!("{stats:?}");
    let (_, rest) =
        text.split_once(&format!("{counter:?}: ")).unwrap_or_else(|| panic!("no {counter}: {text}"));
    rest.split([',', '}']).next().unwrap().parse().unwrap()
}
