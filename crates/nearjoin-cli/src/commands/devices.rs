//! `nearjoin devices`.

use std::io::Write;

use nearjoin_io::Output;

use crate::failure::{Failure, Result};

pub fn run() -> Result<()> {
    let mut output = Output::stdout();
    let text = nearjoin::devices().to_string();
    writeln!(output, "{}", text.trim_end()).map_err(|error| Failure::writing(output.name(), error))
}
