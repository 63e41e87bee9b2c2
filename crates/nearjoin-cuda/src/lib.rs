//! CUDA for nearjoin: the driver, the run-time compiler and its cache, the transfer ring, scan and sort.
//! Nothing here knows of joins.
//!
//! The driver and NVRTC are loaded at run time, so one build serves machines with and without them. This
//! crate is an internal part of `nearjoin`, and its interface may change with any version.

mod allowance;
mod cache;
mod card;
mod compiler;
mod error;
mod locked;
mod memory;
mod nvrtc;
mod primitives;
mod ring;
mod stream;

pub use allowance::Allowance;
pub use card::{Card, CardInfo, Kernel, Module, card_info, cards};
pub use compiler::{Compiler, Program};
pub use error::{Error, Result};
pub use locked::Locked;
pub use memory::Buffer;
pub use nvrtc::add_compiler_directory;
pub use primitives::program as primitives_program;
pub use stream::{Argument, Shape, Stream};

/// Locks a mutex whose data stays valid when a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
