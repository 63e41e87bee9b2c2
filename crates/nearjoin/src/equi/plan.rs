//! Chooses the device of an equi-join, and builds the table there.

use std::borrow::Cow;

use nearjoin_cuda::Card;

use super::cpu::CpuTable;
use super::encode::Code;
use super::gpu;
use super::lookup::{Lookup, Repeat};
use crate::context::Context;
use crate::plan::{duration, gpu_start, warn_of_fallback};
use crate::{Device, Error, Result, Side, host};

/// A table of more bytes than this misses the CPU's caches.
const CACHED: usize = 8 << 20;

pub struct Built<'a, C> {
    pub lookup: Box<dyn Lookup<C> + 'a>,
    pub repeats: Vec<Repeat>,
    /// The plan in words.
    pub outline: String,
}

/// `side` is the input that the codes are from, and `probes` the number of rows that are expected on the other.
pub fn build<'a, C: Code>(
    codes: Cow<'a, [C]>,
    mask: u64,
    (side, probes): (Side, u64),
    device: Device,
    context: Context<'_>,
) -> Result<Built<'a, C>> {
    let (rows, probes, recorder) = (codes.len() as f64, probes as f64, context.recorder);
    let bytes = CpuTable::<C>::bytes(codes.len());
    let cpu =
        (2.0 * rows + probes) * if bytes > CACHED { 6e-9 } else { 3e-9 } / context.pool.threads() as f64;
    // The link brings the codes, and takes about as long for the matches.
    let gpu =
        gpu_start(Card::any_open()) + (rows + 1.5 * probes) * size_of::<C>() as f64 / 30e9 + rows * 0.2e-9;
    let describe = |name: &str, seconds: f64| {
        format!("on the {name}, build a hash table on the {side} side, {}", duration(seconds))
    };
    let (on_cpu, on_gpu) = (describe("CPU", cpu), describe("GPU", gpu));
    let outline = |chosen: &str, other: &str| {
        format!(
            "Plan: {chosen}.\nRejected:\n  {}",
            if device == Device::Auto { other } else { "nothing: the options leave one way" }
        )
    };
    recorder.choice("build", side);

    let mut reason = "";
    if device == Device::Gpu || device == Device::Auto && gpu < cpu {
        match gpu::build(&codes, mask, device == Device::Gpu, context) {
            Ok((lookup, repeats)) => {
                recorder.edit(|stats| stats.device = "gpu".into());
                return Ok(Built { lookup, repeats, outline: outline(&on_gpu, &on_cpu) });
            }
            Err(error) if device == Device::Gpu || matches!(error, Error::Cancelled) => return Err(error),
            Err(error) => warn_of_fallback(&error, context),
        }
        reason = ", which this machine cannot do (see `nearjoin devices`)";
    }
    if bytes > 1 << 28 && bytes as u64 > host::available_memory() {
        return Err(Error::Device(format!(
            "the hash table of the {side} side needs {:.1} GB, more than is free; put the smaller input on the right",
            bytes as f64 / 1e9
        )));
    }
    recorder.edit(|stats| stats.device = "cpu".into());
    let (table, repeats) = recorder.time("index", || CpuTable::build(codes, mask, context))?;
    Ok(Built { lookup: Box::new(table), repeats, outline: outline(&on_cpu, &(on_gpu + reason)) })
}
