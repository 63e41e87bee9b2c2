//! Failures of the driver and the compiler.

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

/// The result of a CUDA call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the driver or the compiler.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The driver, a card or NVRTC is missing. The text says which, and how to get it.
    #[error("{0}")]
    Unavailable(String),
    /// The card has no room for this many bytes.
    #[error("the GPU has no room for another {} MB", .0.div_ceil(1_000_000))]
    OutOfMemory(usize),
    /// NVRTC rejected a program.
    #[error("the GPU kernels did not compile: {0}")]
    Compile(String),
    /// Any other failure of the driver.
    #[error("the GPU failed while {0}")]
    Driver(String),
}

/// Turns a driver status into an error that says what was being done.
pub(crate) fn check(status: CUresult, doing: &str) -> Result<()> {
    status.result().map_err(|error| Error::Driver(format!("{doing}: {}", describe(error))))
}

pub(crate) fn describe(error: DriverError) -> String {
    error
        .error_string()
        .map_or_else(|_| format!("error {}", error.0 as u32), |text| text.to_string_lossy().into())
}
