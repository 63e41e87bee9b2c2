//! What every stage uses: errors, memory, threads, SIMD, progress, hints and the report. It knows nothing of joins.

mod budget;
mod context;
mod error;
pub mod host;
pub mod limits;
mod monitor;
mod pool;
mod roster;
mod run_ahead;
mod simd;
mod spill;
mod stats;
#[cfg(test)]
pub mod testing;
mod text;
mod tune;

pub use budget::{Budget, Hold};
pub use context::Context;
pub use error::{Error, Flaw, Result, Side};
pub use host::{Scattered, lock, prefetch};
pub use monitor::{Monitor, Progress};
pub use pool::Pool;
pub use roster::Roster;
pub use run_ahead::run_ahead;
pub use simd::{Kernel, Lanes, Level, Line, TALLIED_WORDS, TILE, lane_bits, ones};
pub use spill::{Spill, SpillFile, SpillList};
pub use stats::{Recorder, Stats};
pub use text::{duration, rounded};
pub use tune::{IndexKind, KernelKind, Tune};
