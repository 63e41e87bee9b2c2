//! What this machine offers.

use std::fmt;

use nearjoin_cuda::Compiler;
use serde::Serialize;

use crate::runtime::{Level, host};

/// The CPU and the GPUs that were found, and what is missing. It prints as a few lines for people.
#[derive(Clone, Debug, Serialize)]
pub struct Devices {
    threads: usize,
    simd: &'static str,
    gpus: Vec<Gpu>,
    nvrtc: Option<String>,
    #[serde(skip)]
    nvrtc_path: String,
    missing: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct Gpu {
    name: String,
    capability: u32,
    memory: usize,
}

/// Looks at the machine. It starts no GPU context.
pub fn devices() -> Devices {
    let mut missing = Vec::new();
    let cards = nearjoin_cuda::cards().map_err(|error| missing.push(error.to_string())).unwrap_or_default();
    let compiler = Compiler::get().map_err(|error| missing.push(error.to_string())).ok();
    Devices {
        threads: host::cores(),
        simd: Level::best().name(),
        gpus: Vec::from_iter(cards.iter().map(|card| Gpu {
            name: card.name.clone(),
            capability: card.capability,
            memory: card.memory,
        })),
        nvrtc: compiler.map(|compiler| format!("{}.{}", compiler.version.0, compiler.version.1)),
        nvrtc_path: compiler.map(|compiler| compiler.path.display().to_string()).unwrap_or_default(),
        missing,
    }
}

impl Devices {
    /// Whether a card, its driver and the kernel compiler are all there.
    pub fn has_gpu(&self) -> bool {
        self.missing.is_empty()
    }
}

impl fmt::Display for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cpu: {} threads, {}", self.threads, self.simd)?;
        for (ordinal, gpu) in self.gpus.iter().enumerate() {
            write!(
                f,
                "\ngpu {ordinal}: {}, sm_{}, {:.0} GB",
                gpu.name,
                gpu.capability,
                gpu.memory as f64 / 1e9
            )?;
        }
        if let Some(version) = &self.nvrtc {
            write!(f, "\nkernel compiler: NVRTC {version}, {}", self.nvrtc_path)?;
        }
        self.missing.iter().try_for_each(|reason| write!(f, "\nno usable GPU: {reason}"))
    }
}
