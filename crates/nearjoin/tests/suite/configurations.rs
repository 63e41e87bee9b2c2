//! The ways to run a join, none of which may change its result. A new index or switch is added here.

use std::fmt;

use fastrand::Rng;
use nearjoin::{Device, Metric, Options, Stats};

const INDEXES: &[&str] = &["grid", "tree", "scan"];
const SIMD_LEVELS: &[&str] = if cfg!(target_arch = "x86_64") {
    &["avx512vnni", "avx512", "avx2", "portable"]
} else {
    &["neondot", "neon", "portable"]
};
const SWITCHES: &[&str] = &["reorder", "sortidu", "symmetry", "work-order", "islands"];
/// The one width at which a random GPU join switches off `shortc` or `wgmma`, since that costs a compile.
const GPU_VARIED_WIDTH: usize = 19;

fn kernels(metric: Metric) -> &'static [&'static str] {
    match metric {
        Metric::Euclidean | Metric::Cosine => &["direct", "matrix"],
        _ => &["direct"],
    }
}

#[derive(Clone)]
pub struct Configuration {
    device: Device,
    threads: Option<usize>,
    gpus: Option<&'static [usize]>,
    memory: Option<u64>,
    gpu_memory: Option<u64>,
    hints: Vec<(&'static str, String)>,
}

impl Configuration {
    /// Everything but the device is left to the planner.
    pub fn new(device: Device) -> Self {
        Self { device, threads: None, gpus: None, memory: None, gpu_memory: None, hints: Vec::new() }
    }

    pub fn forced(device: Device, index: &str, kernel: &str) -> Self {
        Self::new(device).tune("index", index).tune("kernel", kernel)
    }

    /// The tree in double precision.
    pub fn double(device: Device) -> Self {
        Self::forced(device, "tree", "double")
    }

    /// The matrix kernel with each coarse filter, for rows of so many columns: bytes as they are, and rotated rows whole and cut short.
    pub fn each_coarse(device: Device, index: &str, columns: usize) -> Vec<Self> {
        let filter = |bits: u32, rotate: &str, width: usize| {
            Self::forced(device, index, "matrix")
                .tune("bits", bits)
                .tune("rotate", rotate)
                .tune("filter-dims", width)
        };
        let mut all =
            vec![filter(8, "off", columns), filter(8, "on", columns), filter(8, "on", columns.div_ceil(4))];
        all.extend((device == Device::Cpu).then(|| filter(16, "on", columns.div_ceil(2))));
        all
    }

    /// Each index once, and each kernel at least once: for heavy joins, and for tests of the later stages.
    pub fn each_index(device: Device) -> Vec<Self> {
        let stages = [("grid", "direct"), ("tree", "matrix"), ("scan", "direct")];
        stages.into_iter().map(|(index, kernel)| Self::forced(device, index, kernel)).collect()
    }

    /// Each kernel that the metric has, under each index and at each SIMD level.
    pub fn each_kernel(device: Device, metric: Metric) -> Vec<Self> {
        let mut all = Vec::new();
        for kernel in kernels(metric) {
            all.extend(INDEXES.iter().map(|index| Self::forced(device, index, kernel)));
            all.extend(Self::forced(device, "grid", kernel).each_lower_simd_level());
        }
        all.push(Self::double(device));
        all
    }

    /// Each way to find the nearest neighbours: every index with every kernel that it has, and for a self-join
    /// also the scans that evaluate each pair once.
    pub fn each_knn_route(device: Device, metric: Metric, self_join: bool) -> Vec<Self> {
        let mut all = Vec::new();
        for kernel in kernels(metric) {
            all.extend(INDEXES.iter().map(|index| Self::forced(device, index, kernel)));
            all.extend(self_join.then(|| Self::forced(device, "scan", kernel).tune("symmetry", "on")));
        }
        all.retain(|route| {
            !(device == Device::Gpu && route.has("index", "tree") && route.has("kernel", "matrix"))
        });
        all.push(Self::double(device));
        all
    }

    /// Each way to build an `Index`.
    pub fn each_reusable(device: Device, metric: Metric) -> Vec<Self> {
        let both = |kernel: &&str| ["tree", "scan"].map(|index| Self::forced(device, index, kernel));
        kernels(metric).iter().flat_map(both).chain([Self::double(device)]).collect()
    }

    /// The levels below the best, which is the default. A GPU has none.
    pub fn each_lower_simd_level(&self) -> Vec<Self> {
        if self.device == Device::Cpu { self.each("simd", &SIMD_LEVELS[1..]) } else { Vec::new() }
    }

    /// Any mixture of hints, for a join that finds so many `pairs`, and whose longer side has so many `rows`.
    pub fn random(
        rng: &mut Rng,
        device: Device,
        metric: Metric,
        [rows, columns]: [usize; 2],
        pairs: usize,
    ) -> Self {
        let mut drawn = Self::new(device);
        drawn.threads = Some(rng.choice([1, 2, 3, 8]).unwrap());
        if rng.u8(..8) != 0 {
            drawn = drawn.tune("index", rng.choice(INDEXES).unwrap());
        }
        if rng.u8(..8) != 0 {
            drawn = drawn.tune("kernel", rng.choice(kernels(metric)).unwrap());
        }
        if rng.u8(..8) == 0 {
            drawn = drawn.tune("index", "tree").tune("kernel", "double");
        } else if rng.bool() {
            drawn = drawn.tune("indexed-dims", rng.usize(0..=columns.min(6)));
        }
        if kernels(metric).contains(&"matrix") && rng.bool() {
            drawn = drawn.tune("filter-dims", rng.usize(1..=columns));
        }
        if kernels(metric).contains(&"matrix") && rng.bool() {
            drawn = drawn
                .tune("bits", rng.choice([8, 8, 16]).unwrap())
                .tune("rotate", rng.choice(["on", "off"]).unwrap());
        }
        for switch in SWITCHES {
            if rng.bool() {
                drawn = drawn.tune(switch, rng.choice(["on", "off"]).unwrap());
            }
        }
        if device == Device::Cpu {
            drawn = drawn.tune("simd", rng.choice(SIMD_LEVELS).unwrap());
            drawn = drawn.tune("shortc", rng.choice(["on", "on", "off"]).unwrap());
        } else if columns == GPU_VARIED_WIDTH && metric == Metric::Euclidean && rng.bool() {
            drawn = drawn.tune(rng.choice(["shortc", "wgmma"]).unwrap(), "off");
        }
        if rng.bool() {
            // Every slice has a fixed cost, so only small results get the tiniest batches.
            let least = if pairs <= 100 { 1 } else { pairs / 10 };
            drawn = drawn.tune("batch", rng.choice([least, least + 6, pairs / 2 + 1, pairs.max(1)]).unwrap());
        }
        if rng.u8(..3) == 0 {
            drawn = drawn.tune("estimate", rng.choice([0, 0, pairs / 10, pairs * 10]).unwrap());
        }
        if rng.u8(..3) == 0 {
            drawn = rng
                .choice(drawn.each_crew())
                .unwrap()
                .tune("share", rng.choice(["on", "on", "off"]).unwrap());
        }
        if rng.u8(..4) == 0 {
            drawn = drawn.tune("block-rows", rows.div_ceil(rng.usize(1..=8)).max(1));
        }
        drawn
    }

    /// Each way to have several workers: on the CPU, or else on one card and on both devices.
    pub fn each_crew(&self) -> Vec<Self> {
        if self.device == Device::Cpu {
            return self.each("cpu-workers", &["2", "3"]);
        }
        vec![Self { gpus: Some(&[0, 0]), ..self.clone() }, Self { device: Device::Hybrid, ..self.clone() }]
    }

    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    pub fn gpu_memory(self, bytes: u64) -> Self {
        Self { gpu_memory: Some(bytes), ..self }
    }

    pub fn tune(mut self, key: &'static str, value: impl ToString) -> Self {
        self.hints.push((key, value.to_string()));
        self
    }

    pub fn is_scan(&self) -> bool {
        self.has("index", "scan")
    }

    pub fn has(&self, key: &str, value: &str) -> bool {
        self.hints.iter().any(|hint| hint.0 == key && hint.1 == value)
    }

    /// Expects no pairs and has room for `batch`, so that a larger result fills the buffer.
    pub fn overflowing(self, batch: usize) -> Self {
        self.tune("estimate", 0).tune("batch", batch)
    }

    pub fn options(&self) -> Options {
        // So that a large card can stand in for a smaller one.
        let imposed = std::env::var("NEARJOIN_TEST_HINTS").unwrap_or_default();
        let imposed = imposed.split(',').filter_map(|hint| hint.split_once('='));
        let options = imposed
            .fold(Options::new().device(self.device), |options, (key, value)| options.tune(key, value));
        let options = self.threads.into_iter().fold(options, Options::threads);
        let options = self.gpus.into_iter().fold(options, |options, gpus| options.gpus(gpus.iter().copied()));
        let options = self.memory.into_iter().fold(options, Options::memory);
        let options = self.gpu_memory.into_iter().fold(options, Options::gpu_memory);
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
        // Not every processor has each SIMD level, nor every card `wgmma`.
        let excused = |warning: &str| warning.to_lowercase().contains("simd") || warning.contains("wgmma=on");
        let mut unexpected = stats.warnings.iter().filter(|warning| !excused(warning.as_str())).peekable();
        if self.hints.iter().any(|hint| hint.0 == "fault") {
            unexpected.next_if(|warning| warning.contains("failed"));
        }
        assert_eq!(unexpected.next(), None, "{self}");
    }

    pub fn each(&self, key: &'static str, values: &[&str]) -> Vec<Self> {
        values.iter().map(|value| self.clone().tune(key, value)).collect()
    }
}

impl fmt::Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.device)?;
        self.threads.iter().try_for_each(|threads| write!(f, " threads={threads}"))?;
        self.gpus.iter().try_for_each(|gpus| write!(f, " gpus={gpus:?}"))?;
        self.memory.iter().try_for_each(|bytes| write!(f, " memory={bytes}"))?;
        self.gpu_memory.iter().try_for_each(|bytes| write!(f, " gpu-memory={bytes}"))?;
        self.hints.iter().try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}
