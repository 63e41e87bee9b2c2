//! The `nearjoin` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    nearjoin_cli::run(std::env::args_os()).into()
}
