//! The flags that say how a join runs.

use std::sync::OnceLock;

use bytesize::ByteSize;
use nearjoin::{Device, Options};

use crate::console::Console;

/// Flags that change the time of a join and what is said about it, never its result.
#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
pub struct Settings {
    /// Where to run: auto, cpu, gpu, or hybrid for both together
    #[arg(long, default_value = "auto")]
    device: Device,
    /// Number of CPU threads [default: one for each core]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// GPUs that may be used, by their numbers in `nearjoin devices` [default: 0]
    #[arg(long, value_name = "0,1", value_delimiter = ',')]
    gpus: Option<Vec<usize>>,
    /// Most memory to use, such as 4G [default: 7/8 of what is free]
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, value_parser = parse_size)]
    memory: Option<u64>,
    /// Most memory to use on each GPU, such as 8G [default: what is free]
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, value_parser = parse_size)]
    gpu_memory: Option<u64>,
    /// Expert hint, such as index=scan; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_hint)]
    tune: Vec<(String, String)>,
    /// Before joining, print the plan, its alternatives and the estimated size of the result
    #[arg(long)]
    pub explain: bool,
    /// Show only warnings and errors: no notes, no progress
    #[arg(short, long)]
    quiet: bool,
    #[arg(skip)]
    budget: OnceLock<u64>,
}

impl Settings {
    pub fn threads(&self) -> Option<usize> {
        self.threads.map(usize::from)
    }

    /// The bytes that `--memory` allows.
    pub fn memory(&self) -> Option<u64> {
        self.memory
    }

    /// The same, or else most of what was free when it was first asked for.
    pub fn budget(&self) -> u64 {
        *self.budget.get_or_init(|| self.memory().unwrap_or_else(|| Options::new().memory_limit()))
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
        if let Some(gpus) = &self.gpus {
            options = options.gpus(gpus.iter().copied());
        }
        if let Some(bytes) = self.memory() {
            options = options.memory(bytes);
        } else {
            keep_freed_memory();
        }
        if let Some(bytes) = self.gpu_memory {
            options = options.gpu_memory(bytes);
        }
        self.tune.iter().fold(options, |options, (key, value)| options.tune(key, value))
    }
}

fn parse_hint(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write a hint as KEY=VALUE, such as index=scan")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    match text.parse().map(|size: ByteSize| size.as_u64()) {
        Ok(bytes @ Options::LEAST_MEMORY..) => Ok(bytes),
        Ok(_) => Err("the least is 1 MB, and a bare number counts bytes; write a size such as 64M or 4G"),
        Err(_) => Err("write a size such as 64M, 64MB, 4G or 1GiB"),
    }
}

/// Lets glibc keep as much freed memory as it would ever choose to. Fresh pages for each batch cost a tenth of a join of tables.
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // A join with little memory lowers these again.
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: these only tune the allocator, which locks itself meanwhile.
        ONCE.call_once(|| unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
        });
    }
}
