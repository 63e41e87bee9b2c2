//! Chooses the workers of an equi-join, and keeps track of those that fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nearjoin_cuda::Card;

use super::cpu::CpuTable;
use crate::context::Context;
use crate::drill::Drill;
use crate::plan::{duration, gpu_start};
use crate::{Device, Error, Result, Side};

/// A table of more bytes than this misses the CPU's caches.
const CACHED: usize = 8 << 20;
/// Bytes a second: of one card's link, and of the host's memory when it feeds several cards, or the CPU's probe too.
const LINK: f64 = 30e9;
const HOST_FOR_CARDS: f64 = 60e9;
const HOST_FOR_ALL: f64 = 40e9;
/// Workers hinder each other in ways that are not modelled, so sharing must promise at most this part of the time.
const WORTH_SHARING: f64 = 0.7;

/// A worker that the join may use.
pub struct Post {
    pub name: String,
    /// `None` for the CPU.
    pub seat: Option<usize>,
    failed: AtomicBool,
}

pub struct Plan {
    /// In order of preference.
    pub posts: Vec<Post>,
    /// So many of them start. The others are spares.
    pub starters: usize,
    pub device: Device,
    outline: [String; 3],
    /// For the first worker.
    drill: Option<Arc<Drill>>,
}

/// What a plan is made for.
pub struct Load {
    /// The input that the tables are built on, its rows, and those that are expected on the other.
    pub side: Side,
    pub rows: usize,
    pub probes: u64,
    pub code_bytes: usize,
    /// How many tables the host has room for.
    pub tables: usize,
}

impl Plan {
    pub fn new(load: Load, device: Device, context: Context<'_>) -> Self {
        let Context { tune, cards, recorder, .. } = context;
        let (rows, probes, width) = (load.rows as f64, load.probes as f64, load.code_bytes as f64);
        let cpu_row = if CpuTable::<u32>::bytes(load.rows) > CACHED { 6e-9 } else { 3e-9 }
            / context.pool.threads() as f64;
        // The link brings the codes, and takes about as long for the matches.
        let (gpu_build, gpu_row) =
            (gpu_start(Card::any_open()) + rows * (width / LINK + 0.2e-9), 1.5 * width / LINK);
        let (cpu, gpu) = ((2.0 * rows + probes) * cpu_row, gpu_build + probes * gpu_row);
        let on_gpu = match (device, tune.share) {
            (Device::Cpu, _) => false,
            (Device::Gpu, _) | (Device::Hybrid, Some(_)) | (_, Some(true)) => true,
            _ => gpu < cpu,
        };
        if let Some(Err(error)) = (device == Device::Hybrid && !on_gpu).then(nearjoin_cuda::cards) {
            recorder.warn(format!("running on the CPU: {}", Error::from(error)));
        }
        let seats = if on_gpu { cards.seats() } else { 0 };
        let cpus = if device == Device::Gpu { 0 } else { tune.cpu_workers };
        let cpu_name = |at| if at == 0 { "cpu".into() } else { format!("cpu{at}") };
        let posts = (0..seats)
            .map(|seat| (cards.name(seat), Some(seat)))
            .chain((0..cpus).map(|at| (cpu_name(at), None)));
        let posts: Vec<_> = posts.map(|(name, seat)| Post { name, seat, failed: false.into() }).collect();

        // The first card alone, all cards, and those with the CPU, half of whose time goes to feeding them.
        let rates: Vec<_> = (0..seats).map(|seat| 1.0 / (gpu_row * cards.slowness(seat).max(1.0))).collect();
        let time = |build: f64, rate: f64, host: f64| build + probes / rate.min(host / (1.5 * width));
        let all: f64 = rates.iter().sum();
        let teams = [
            (seats, time(gpu_build, all, HOST_FOR_CARDS)),
            (posts.len(), time(gpu_build.max(4.0 * rows * cpu_row), all + 0.5 / cpu_row, HOST_FOR_ALL)),
        ];
        let better = |best: (usize, f64), team: (usize, f64)| {
            if team.1 < WORTH_SHARING * best.1 { team } else { best }
        };
        let (starters, seconds) = match (tune.share, rates.first()) {
            (Some(false), _) => (1, if on_gpu { gpu } else { cpu }),
            (_, None) => (cpus, cpu),
            (Some(true), _) => teams[usize::from(cpus > 0)],
            (None, Some(&rate)) => {
                let teams = teams.into_iter().filter(|team| team.0 <= load.tables).take(1 + cpus);
                teams.fold((1, time(gpu_build, rate, LINK)), better)
            }
        };
        let starters = starters.min(load.tables.max(1));
        let describe = |name: &str, seconds: f64| {
            format!("on {name}, build a hash table on the {} side, {}", load.side, duration(seconds))
        };
        let names: Vec<_> = posts[..starters].iter().map(|post| &post.name[..]).collect();
        let shared = describe(&format!("each of {}", names.join(", ")), seconds);
        recorder.choice("build", load.side);
        // The workers that deliver something have the last word on this.
        recorder.edit(|stats| stats.device = if on_gpu { "gpu" } else { "cpu" }.into());
        let outline = [describe("the CPU", cpu), describe("the GPU", gpu), shared];
        Self { posts, starters, device, outline, drill: tune.fault.map(Drill::new) }
    }

    /// The plan in words.
    pub fn outline(&self) -> String {
        let [cpu, gpu, shared] = &self.outline;
        let (chosen, other) = match self.healthy().next().and_then(|post| self.posts[post].seat) {
            _ if self.healthy().filter(|&post| post < self.starters).count() > 1 => (shared, cpu.clone()),
            Some(_) => (gpu, cpu.clone()),
            None if self.posts[0].seat.is_none() => (cpu, gpu.clone()),
            None => (cpu, format!("{gpu}, which this machine cannot do (see `nearjoin devices`)")),
        };
        let free = matches!(self.device, Device::Auto | Device::Hybrid);
        format!(
            "Plan: {chosen}.\nRejected:\n  {}",
            if free { &other } else { "nothing: the options leave one way" }
        )
    }

    /// The posts that have not failed.
    pub fn healthy(&self) -> impl Iterator<Item = usize> {
        (0..self.posts.len()).filter(|&post| !self.posts[post].failed.load(Relaxed))
    }

    /// Runs one step of a worker. If its device fails and another worker is left, this retires it and returns `None`.
    pub fn step<T>(
        &self,
        post: usize,
        context: Context<'_>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        let drill = self.drill.as_ref().filter(|_| post == 0);
        let outcome = drill.map_or(Ok(()), |drill| drill.step()).and_then(|()| work());
        let error = match outcome {
            Err(error @ Error::Device(_)) => error,
            Err(error @ Error::NoGpu(_)) if self.device != Device::Gpu => error,
            other => return other.map(Some),
        };
        let Post { name, failed, .. } = &self.posts[post];
        let is_news = !failed.swap(true, Relaxed);
        let Some(heir) = self.healthy().next() else { return Err(error) };
        let warning = match error {
            Error::Device(_) => {
                format!("{name} failed, so {} takes over its work: {error}", self.posts[heir].name)
            }
            // A machine without cards is no surprise under `auto`.
            _ if self.device == Device::Auto && nearjoin_cuda::cards().is_err() => return Ok(None),
            _ if self.posts[heir].seat.is_none() => format!("running on the CPU: {error}"),
            _ => format!("running without {name}: {error}"),
        };
        if is_news {
            context.recorder.warn(warning);
        }
        Ok(None)
    }
}
