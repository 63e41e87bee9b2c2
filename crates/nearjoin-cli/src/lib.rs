//! The `nearjoin` command, as a library so that any launcher can ship it. The library is an internal part of the command and
//! the Python package, and its interface may change with any version.
//!
//! It holds flags and messages; `nearjoin-table` knows the columns. Each subcommand has a file in `commands`. `range` and `knn`
//! run as a `job`, and `dbscan` and `dedup` through `verdicts`. Both are put together from `input`, `space`, `output`,
//! `settings` and `watch`.
//! Every failure comes back to [`run`], the one place that prints errors.

mod commands;
mod conditions;
mod console;
mod failure;
mod input;
mod job;
mod output;
mod settings;
mod shard;
mod signals;
mod space;
mod tips;
mod totals;
mod verdicts;
mod watch;

use std::ffi::OsString;

use clap::Parser;

use commands::Command;

const EXAMPLES: &str = "\
Examples:
  nearjoin range airports.csv cities.csv --metric haversine --eps 10km --select all
  nearjoin knn queries.npy base.npy -k 10 -o neighbours.parquet
  nearjoin equi flights.parquet planes.csv --on tailnum

Each command has more, as in `nearjoin range --help`.";

/// Exact, fast joins on CPU and NVIDIA GPU
#[derive(Parser)]
#[command(name = "nearjoin", bin_name = "nearjoin", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

/// Runs the command with `arguments`, which start with the program's name, and returns its exit status.
///
/// Call this as the whole of a program: a join takes over the interrupt and termination signals for good,
/// and on one of them may end the process itself.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let command = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments.command,
        Err(mut usage) => {
            tips::add(&mut usage);
            // Help and the version come this way too. If printing fails there is nowhere left to say so.
            let _ = usage.print();
            return if usage.use_stderr() { failure::BAD_INPUT } else { 0 };
        }
    };
    let Err(failure) = command.run() else { return 0 };
    if let Some(message) = failure.message() {
        console::error(message);
    }
    failure.status()
}
