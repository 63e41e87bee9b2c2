//! `nearjoin completions`.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;
use nearjoin_io::Output;

use crate::Arguments;
use crate::failure::{Failure, Result};

pub const EXAMPLES: &str = "\
Examples:
  source <(nearjoin completions bash)
  nearjoin completions zsh > ~/.zfunc/_nearjoin
  nearjoin completions fish > ~/.config/fish/completions/nearjoin.fish";

pub fn run(shell: Shell) -> Result<()> {
    // The generator would panic on a closed pipe.
    let (mut script, mut output) = (Vec::new(), Output::stdout());
    clap_complete::generate(shell, &mut Arguments::command(), "nearjoin", &mut script);
    output
        .write_all(&script)
        .and_then(|()| output.flush())
        .map_err(|error| Failure::writing(output.name(), error))
}
