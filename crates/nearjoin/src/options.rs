//! Options that every join takes.

use std::str::FromStr;

use crate::runtime::{Budget, Error, Monitor};
use crate::space::{Clock, Metric, SpaceOptions, Times, Unit};

/// Where a join runs. The result is the same everywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// Whatever is predicted to be quickest, start-up included: the CPU, the GPUs, or all of them together.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The GPUs, or an error that says what is missing or what failed.
    Gpu,
    /// The GPUs, with the CPU beside them wherever it can shorten the join. If a GPU is missing or fails, the others go on.
    Hybrid,
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            "hybrid" => Ok(Self::Hybrid),
            _ => {
                Err(Error::InvalidArgument(format!("unknown device {name:?}; use auto, cpu, gpu or hybrid")))
            }
        }
    }
}

/// How to run a join.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) space: SpaceOptions,
    pub(crate) device: Device,
    pub(crate) threads: Option<usize>,
    pub(crate) gpus: Option<Vec<usize>>,
    pub(crate) memory: Option<u64>,
    pub(crate) gpu_memory: Option<u64>,
    pub(crate) skip_invalid: bool,
    pub(crate) unordered: bool,
    pub(crate) hints: Vec<(String, String)>,
    pub(crate) monitor: Monitor,
}

impl Options {
    /// The smallest limit on memory.
    #[doc(hidden)]
    pub const LEAST_MEMORY: u64 = 1_000_000;

    /// The defaults: Euclidean, any device, every core, ordered output, and bad values as errors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the distance.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.space.metric = metric;
        self
    }

    /// Chooses the unit of `eps`, of `max_distance` and of the distances under [`Metric::Haversine`]. The default is km.
    pub fn unit(mut self, unit: Unit) -> Self {
        self.space.unit = Some(unit);
        self
    }

    /// Says that the points are those of these times, whose unit `eps` and the distances then have.
    pub fn times(self, times: &Times) -> Self {
        self.clock(times.clock)
    }

    #[doc(hidden)]
    pub fn clock(mut self, clock: Clock) -> Self {
        self.space.clock = Some(clock);
        self
    }

    /// Puts the points in a periodic box, with one side for all columns or one for each. Coordinates are wrapped, and each
    /// difference is the nearest image's. A column whose side is infinite does not wrap.
    pub fn periodic(mut self, sides: impl IntoIterator<Item = f64>) -> Self {
        self.space.periods = Some(sides.into_iter().collect());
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

    /// Names the GPUs that may be used, by their places in [`devices`](crate::devices). The default is the first. One that is
    /// named twice gets two workers, which share its memory.
    pub fn gpus(mut self, gpus: impl IntoIterator<Item = usize>) -> Self {
        self.gpus = Some(gpus.into_iter().collect());
        self
    }

    /// Limits the host memory that the join allocates, a whole result included, to so many bytes. The default is seven eighths
    /// of what the machine or its container has free.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// Limits the memory that the join allocates on each GPU to so many bytes. The default is what is free.
    pub fn gpu_memory(mut self, bytes: u64) -> Self {
        self.gpu_memory = Some(bytes);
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

    /// The bytes of host memory that a join would be allowed now, for a caller that holds data of its own beside it.
    pub fn memory_limit(&self) -> u64 {
        Budget::new(self.memory).total()
    }

    /// Lowers any limit on memory by what the caller holds beside the join, though not below the least that is allowed.
    pub(crate) fn set_aside(&mut self, bytes: u64) -> Result<(), Error> {
        self.check()?;
        self.memory = self.memory.map(|memory| memory.saturating_sub(bytes).max(Self::LEAST_MEMORY));
        Ok(())
    }

    /// Refuses what no join could run with.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let refuse = |reason| Err(Error::InvalidArgument(reason));
        if let Some(threads) = self.threads.filter(|threads| !(1..=1024).contains(threads)) {
            return refuse(format!("threads is {threads}; give a number from 1 to 1,024"));
        }
        if let Some(gpus) = self.gpus.as_ref().filter(|gpus| !(1..=64).contains(&gpus.len())) {
            return refuse(format!("gpus names {} GPUs; name 1 to 64, or choose the cpu device", gpus.len()));
        }
        for (name, bytes) in [("memory", self.memory), ("GPU memory", self.gpu_memory)] {
            if let Some(bytes @ ..Self::LEAST_MEMORY) = bytes {
                return refuse(format!("the limit on {name} is {bytes} bytes; give at least 1 MB"));
            }
        }
        Ok(())
    }
}
