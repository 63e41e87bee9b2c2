//! Chooses the workers of an equi-join.

use std::sync::Arc;

use super::cpu::CpuTable;
use crate::backend::{Accelerator, Backend, Backends, Rates};
use crate::options::Device;
use crate::runtime::{Context, Result, Roster, Side, duration};

/// A table of more bytes than this misses the CPU's caches.
const CACHED: usize = 8 << 20;
/// Bytes a second: of one card's link, and of the host's memory when it feeds several cards, or the CPU's probe too.
const LINK: f64 = 30e9;
const HOST_FOR_CARDS: f64 = 60e9;
const HOST_FOR_ALL: f64 = 40e9;
/// Workers hinder each other in ways that are not modelled, so sharing must promise at most this part of the time.
const WORTH_SHARING: f64 = 0.7;

pub struct Plan {
    /// The device of each slot, in order of preference. `None` is the CPU.
    pub slots: Vec<Option<Arc<Accelerator>>>,
    pub roster: Roster,
    /// So many of them start. The others are spares.
    pub starters: usize,
    pub device: Device,
    /// Whether a GPU would be quickest, or is asked for.
    prefers_gpu: bool,
    explain: [String; 3],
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
    pub fn new(load: Load, backends: &Backends, context: Context<'_>) -> Result<Self> {
        let (Context { tune, recorder, .. }, device) = (context, backends.device);
        let (rows, probes, width) = (load.rows as f64, load.probes as f64, load.code_bytes as f64);
        let cpu_row = if CpuTable::<u32>::bytes(load.rows) > CACHED { 6e-9 } else { 3e-9 }
            / context.pool.threads() as f64;
        // The link brings the codes, and takes about as long for the matches.
        let Rates { start, restart, .. } = backends.accelerators[0].rates(context);
        let gpu_build = start + rows * (width / LINK + 0.2e-9);
        let gpu_row = 1.5 * width / LINK;
        let (cpu, gpu) = ((2.0 * rows + probes) * cpu_row, gpu_build + probes * gpu_row);
        let prefers_gpu = match (device, tune.share) {
            (Device::Cpu, _) => false,
            (Device::Gpu, _) | (Device::Hybrid, Some(_)) | (_, Some(true)) => true,
            _ => gpu < cpu,
        };
        if !prefers_gpu && device != Device::Cpu && gpu - start + restart < WORTH_SHARING * cpu {
            backends.forgo();
        }
        backends.warn_if_alone(recorder);
        let mut slots = Vec::new();
        for card in backends.accelerators.iter().filter(|_| prefers_gpu) {
            card.check()
                .map(|()| slots.push(Some(card.clone())))
                .or_else(|error| backends.tolerate(error, recorder))?;
        }
        let (cards, cpus) = (slots.len(), if device == Device::Gpu { 0 } else { tune.cpu_workers });
        let names = slots.iter().flatten().map(|card| card.name().to_string());
        let names: Vec<_> =
            names.chain((0..cpus).map(|number| backends.host(number).name().into())).collect();
        slots.resize(names.len(), None);

        // The first card alone, all cards, and those with the CPU, half of whose time goes to feeding them.
        let rates: Vec<_> =
            slots.iter().flatten().map(|card| 1.0 / (gpu_row * card.slowness(context).max(1.0))).collect();
        let time = |build: f64, rate: f64, host: f64| build + probes / rate.min(host / (1.5 * width));
        let all: f64 = rates.iter().sum();
        let teams = [
            (cards, time(gpu_build, all, HOST_FOR_CARDS)),
            (slots.len(), time(gpu_build.max(4.0 * rows * cpu_row), all + 0.5 / cpu_row, HOST_FOR_ALL)),
        ];
        let better = |best: (usize, f64), team: (usize, f64)| {
            if team.1 < WORTH_SHARING * best.1 { team } else { best }
        };
        let (starters, seconds) = match (tune.share, rates.first()) {
            (Some(false), _) => (1, if cards > 0 { gpu } else { cpu }),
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
        let shared = describe(&format!("each of {}", names[..starters].join(", ")), seconds);
        recorder.choice("build", load.side);
        // The workers that deliver something have the last word on this.
        recorder.edit(|stats| stats.device = if cards > 0 { "gpu" } else { "cpu" }.into());
        let explain = [describe("the CPU", cpu), describe("the GPU", gpu), shared];
        Ok(Self { slots, roster: Roster::new(names, tune), starters, device, prefers_gpu, explain })
    }

    /// The plan in words.
    pub fn explain(&self) -> String {
        let [cpu, gpu, shared] = &self.explain;
        let (chosen, other) = match self.slots[self.roster.leader()] {
            _ if self.roster.healthy().filter(|&slot| slot < self.starters).count() > 1 => {
                (shared, cpu.clone())
            }
            Some(_) => (gpu, cpu.clone()),
            None if !self.prefers_gpu => (cpu, gpu.clone()),
            None => (cpu, format!("{gpu}, which this machine cannot do (see `nearjoin devices`)")),
        };
        let free = matches!(self.device, Device::Auto | Device::Hybrid);
        format!(
            "Plan: {chosen}.\nRejected:\n  {}",
            if free { &other } else { "nothing: the options leave one way" }
        )
    }
}
