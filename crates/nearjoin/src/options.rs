//! Options that every join takes.

use std::str::FromStr;

use crate::{Error, Metric, Monitor};

/// Where a join runs. The result is the same everywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The GPU when there is one and it saves more than its start-up costs; otherwise the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The GPU, or an error that says what is missing.
    Gpu,
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            _ => Err(Error::InvalidArgument(format!("unknown device {name:?}; use auto, cpu or gpu"))),
        }
    }
}

/// How to run a join.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) metric: Metric,
    pub(crate) device: Device,
    pub(crate) threads: Option<usize>,
    pub(crate) skip_invalid: bool,
    pub(crate) unordered: bool,
    pub(crate) hints: Vec<(String, String)>,
    pub(crate) monitor: Monitor,
}

impl Options {
    /// The defaults: Euclidean, any device, every core, ordered output, and bad values as errors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the distance.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.metric = metric;
        self
    }

    /// Chooses the device.
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// Sets the number of CPU threads, from 1 to 1,024.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Leaves out rows that hold NaN or infinity. The other rows keep their numbers.
    pub fn skip_invalid(mut self, skip: bool) -> Self {
        self.skip_invalid = skip;
        self
    }

    /// Allows the pairs to come in any order, which saves sorting them.
    pub fn unordered(mut self, unordered: bool) -> Self {
        self.unordered = unordered;
        self
    }

    /// Gives an expert hint, such as `("index", "scan")`. Hints never change a result, and one that is
    /// not understood only adds to [`Stats::warnings`](crate::Stats::warnings).
    pub fn tune(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.hints.push((key.into(), value.into()));
        self
    }

    /// Lets another thread watch and cancel the join through a clone of `monitor`.
    pub fn monitor(mut self, monitor: Monitor) -> Self {
        self.monitor = monitor;
        self
    }
}
