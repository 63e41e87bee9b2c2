//! The command, run as a user runs it.

mod bad_input;
mod budgets;
mod defaults;
mod equi;
mod estimate;
mod good_runs;
mod groups;
mod inputs;
mod knn;
mod metrics;
#[cfg(unix)]
mod processes;
mod real_data;
mod shapes;
mod shards;
mod tables;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use assert_cmd::assert::OutputAssertExt;
use tempfile::TempDir;

/// Rows 0 and 1 are exactly 13 apart, and rows 1 and 2 are 0.5 apart.
const POINTS: &str = "x,y\n0,0\n5,12\n5,12.5\n";
const PAIRS: &str = "left,right,distance\n0,1,13.0\n1,2,0.5\n";
/// From `numpy.savez_compressed`: `base` holds the rows of [`POINTS`], and `query` holds row 1.
const ARCHIVE: &[u8] = include_bytes!("points.npz");

/// Flags that force each index with each kernel.
fn plans() -> impl Iterator<Item = String> {
    let with_kernels =
        |index| ["direct", "matrix"].map(|kernel| format!("--tune index={index} --tune kernel={kernel}"));
    ["grid", "tree", "scan"].into_iter().flat_map(with_kernels)
}

/// Flags that force each index on each device that is usable here.
fn backends() -> Vec<String> {
    let has_gpu = nearjoin::devices().has_gpu();
    assert!(
        has_gpu || std::env::var_os("NEARJOIN_REQUIRE_GPU").is_none_or(|value| value != "1"),
        "no usable GPU"
    );
    let with_indexes =
        |device| ["grid", "tree", "scan"].map(|index| format!("--device {device} --tune index={index}"));
    ["cpu", "gpu"][..1 + usize::from(has_gpu)].iter().flat_map(with_indexes).collect()
}

/// A working directory that starts with `points.csv`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap()).with("points.csv", POINTS)
    }

    fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn names(&self) -> Vec<PathBuf> {
        let mut names: Vec<_> = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path()).collect();
        names.sort();
        names
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nearjoin"));
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    /// Standard output and standard error of a run that must succeed.
    #[track_caller]
    fn run(&self, arguments: &str) -> (String, String) {
        finish(&mut self.command(arguments), 0)
    }

    /// The same, with a file's bytes in a pipe on standard input.
    #[track_caller]
    fn pipe(&self, name: &str, arguments: &str) -> (String, String) {
        let mut command = assert_cmd::Command::from_std(self.command(arguments));
        let output = command.pipe_stdin(self.path(name)).unwrap().assert().success().get_output().clone();
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }
}

#[track_caller]
fn finish(command: &mut Command, status: i32) -> (String, String) {
    let output = command.assert().code(status).get_output().clone();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in {text:?}");
    }
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A .npy file of 64-bit integers. `rest` is the header's order and shape.
fn npy_file(rest: &str, values: &[i64]) -> Vec<u8> {
    let text = format!("{:117}\n", format!("{{'descr': '<i8', {rest}}}"));
    let values = values.iter().flat_map(|value| value.to_le_bytes());
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(text.bytes()).chain(values).collect()
}
