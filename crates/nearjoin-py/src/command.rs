//! The `nearjoin` command, for the wheel's script.

use std::ffi::OsString;
use std::io::{self, Write};
use std::panic;

use pyo3::prelude::*;

/// The status with which a Rust program ends after a panic.
const PANICKED: u8 = 101;

/// Runs the command as the whole of this process, and returns its exit status.
#[pyfunction]
pub fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    // Python's handler would let the command run on, and raise KeyboardInterrupt afterwards. Importing its module `signal` to
    // remove it would take longer than a small join.
    // SAFETY: neither action is a function.
    unsafe {
        if libc::signal(libc::SIGINT, libc::SIG_DFL) == libc::SIG_IGN {
            libc::signal(libc::SIGINT, libc::SIG_IGN);
        }
    }
    py.detach(|| {
        // Rust's runtime does both of these around `main`, but not for a library.
        let status = panic::catch_unwind(|| nearjoin_cli::run(arguments)).unwrap_or(PANICKED);
        let _ = io::stdout().flush();
        status
    })
}
