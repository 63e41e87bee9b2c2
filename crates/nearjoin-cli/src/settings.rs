//! The flags that say how a join runs.

use nearjoin::{Device, Options};

use crate::console::Console;

/// Flags that change the time of a join and what is said about it, never its result.
#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
pub struct Settings {
    /// Where to run: auto, cpu or gpu
    #[arg(long, default_value = "auto")]
    device: Device,
    /// Number of CPU threads [default: one for each core]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Expert hint, such as index=scan; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_hint)]
    tune: Vec<(String, String)>,
    /// Before joining, print the plan, its alternatives and the estimated size of the result
    #[arg(long)]
    pub explain: bool,
    /// Show only warnings and errors: no notes, no progress
    #[arg(short, long)]
    quiet: bool,
}

impl Settings {
    pub fn threads(&self) -> Option<usize> {
        self.threads.map(usize::from)
    }

    /// The last value that `--tune` gave to `key`.
    pub fn hint(&self, key: &str) -> Option<&str> {
        self.tune.iter().rfind(|hint| hint.0 == key).map(|hint| hint.1.as_str())
    }

    pub fn console(&self) -> Console {
        Console { quiet: self.quiet }
    }

    pub fn options(&self) -> Options {
        let mut options = Options::new().device(self.device);
        if let Some(threads) = self.threads() {
            options = options.threads(threads);
        }
        self.tune.iter().fold(options, |options, (key, value)| options.tune(key, value))
    }
}

fn parse_hint(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write a hint as KEY=VALUE, such as index=scan")?;
    Ok((key.to_owned(), value.to_owned()))
}
