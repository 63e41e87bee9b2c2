//! Messages on standard error.

use std::fmt::Display;
use std::io::{self, Write};

use nearjoin::Stats;

/// Where notes and warnings go.
#[derive(Clone, Copy)]
pub struct Console {
    /// Hides notes and progress, but never a warning.
    pub quiet: bool,
}

impl Console {
    pub fn note(self, message: impl Display) {
        if !self.quiet {
            print("note", message);
        }
    }

    pub fn warn(self, message: impl Display) {
        print("warning", message);
    }

    /// Prints lines that the user asked for, so even when quiet.
    pub fn show(self, text: &str) {
        let _ = writeln!(io::stderr(), "{}", text.trim_end());
    }

    /// Passes on the warnings of a join.
    pub fn warn_of(self, stats: &Stats) {
        stats.warnings.iter().for_each(|warning| self.warn(warning));
    }
}

pub fn error(message: &str) {
    print("error", message);
}

fn print(label: &str, message: impl Display) {
    // Unlike `eprintln!`, this survives a closed standard error.
    let _ = writeln!(io::stderr(), "{label}: {message}");
}
