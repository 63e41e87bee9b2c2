//! CUDA for nearjoin: the driver, the run-time compiler and its cache, the transfer ring, scan and sort.
//! Nothing here knows of joins.
//!
//! The driver and NVRTC are loaded at run time, so one build serves machines with and without them. This
//! crate is an internal part of `nearjoin`, and its interface may change with any version.

mod cache;
mod card;
mod compiler;
mod devices;
mod error;
mod locked;
mod memory;
mod nvrtc;
mod primitives;
mod stream;

pub use card::{Argument, Card, Kernel, Module, Shape};
pub use compiler::{Compiler, Program};
pub use devices::{CardInfo, card_info, cards, may_have_cards};
pub use error::{Error, Result};
pub use locked::Locked;
pub use memory::{Allowance, Buffer};
pub use nvrtc::add_compiler_directory;
pub use primitives::program as primitives_program;
pub use stream::Stream;

/// Locks a mutex whose data stays valid when a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
