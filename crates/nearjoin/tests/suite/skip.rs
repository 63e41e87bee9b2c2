//! Tests that cannot run on this machine say so.

use std::io::Write;

/// Writes past the test runner's capture, which would hide the skip behind an `ok`.
pub fn report(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Whether a GPU test can go on.
pub fn has_gpu() -> bool {
    let present = nearjoin::devices().has_gpu();
    if !present {
        let required = std::env::var_os("NEARJOIN_REQUIRE_GPU").is_some_and(|value| value == "1");
        assert!(!required, "NEARJOIN_REQUIRE_GPU is set and there is no usable GPU");
        report("no usable GPU");
    }
    present
}
