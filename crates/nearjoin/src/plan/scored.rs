//! Plans under a metric that no norm gives.
//!
//! Directions are scanned with the filter that would suit `cosine`. Bits are scanned too, or hashed if few may differ.

use std::sync::Arc;

use super::hashing::BitSample;
use super::survey::Survey;
use super::{Choice, DeviceKind, DevicePlan, IndexChoice, Plan};
use crate::backend::Backends;
use crate::data::{Query, Table};
use crate::index::{Method, Structure};
use crate::runtime::{Context, IndexKind, KernelKind, Result, TILE, Tune};
use crate::space::{Geometry, HashTables, Metric, Problem, Scoring, SpaceOptions};

/// The memory that hash tables are planned for on an accelerator, which has not been started yet.
const ACCELERATOR_BYTES: u64 = 64 << 30;
/// Distances between bits tie so often that a search for the nearest rows meets this many times more candidates.
const TIES: f64 = 2.0;

pub struct ScoredPlan {
    pub devices: Vec<DevicePlan>,
    /// If there are any, the devices join each apart.
    pub hash_tables: Option<Arc<HashTables>>,
}

impl ScoredPlan {
    pub fn new(
        problem: &Problem<'_>,
        scoring: &dyn Scoring,
        backends: &Backends,
        context: Context<'_>,
    ) -> Result<Self> {
        let Context { tune, recorder, .. } = context;
        let may_hash = scoring.compares_bits() && !problem.geometry.has_sizes();
        if matches!(tune.index, Some(IndexKind::Grid | IndexKind::Tree))
            || tune.index == Some(IndexKind::Hashed) && !may_hash
            || tune.indexed_dims.is_some()
            || matches!(tune.kernel, Some(KernelKind::Direct | KernelKind::Double))
        {
            recorder.warn("ignored the hints about the index and the kernel: this metric has its own".into());
        }
        if scoring.compares_bits() {
            of_bits(problem, backends, context)
        } else {
            of_directions(problem, scoring, backends, context)
                .map(|devices| Self { devices, hash_tables: None })
        }
    }
}

/// The size that a share of the rows is below.
fn usual_size(table: &Table<'_>, scoring: &dyn Scoring, share: f64) -> f64 {
    let mut sizes =
        Vec::from_iter(table.usable.sample(256, 13).into_iter().filter_map(|row| scoring.size(table, row)));
    sizes.sort_by(f64::total_cmp);
    sizes.get((sizes.len() as f64 * share) as usize).copied().unwrap_or(0.0)
}

fn of_directions(
    problem: &Problem<'_>,
    scoring: &dyn Scoring,
    backends: &Backends,
    context: Context<'_>,
) -> Result<Vec<DevicePlan>> {
    let Problem { left, right, query, .. } = *problem;
    let geometry = &Geometry::new(
        &SpaceOptions { metric: Metric::Cosine, ..SpaceOptions::default() },
        problem.columns(),
    )?;
    let [own, others] = [left, right].map(|table| usual_size(table, scoring, 0.9));
    let apart = scoring.reach(query.eps, own, [others; 2]).max(1e-3);
    let cosine = &Problem { geometry, query: Query { connects: false, ..query }, ..*problem }
        .within(if apart < 2.0 { apart } else { f64::INFINITY });
    // Without all columns a filter has no upper bound, and a list of nearest rows would measure every offer.
    let tune = Tune { kernel: Some(KernelKind::Matrix), ..context.tune.clone() };
    let tune = &if query.is_nearest() {
        Tune { rotate: Some(false), filter_dims: Some(usize::MAX), ..tune }
    } else {
        tune
    };
    let mut plan = Plan::among(vec![IndexChoice::Scan], cosine, backends, Context { tune, ..context })?;
    plan.choices.retain(|choice| choice.multiplied.is_some());
    let mut devices = plan.devices()?;
    devices.iter_mut().for_each(|own| (own.second, own.chosen.method.eps) = (None, query.eps));
    Ok(devices)
}

fn of_bits(problem: &Problem<'_>, backends: &Backends, context: Context<'_>) -> Result<ScoredPlan> {
    let (tune, sample) = (context.tune, BitSample::new(problem));
    let mut plan = Plan::unranked(problem, Survey::new(problem, tune, None), backends, context);
    // Hashing needs one limit on the bits that differ, whatever the sizes.
    let may_hash = !problem.geometry.has_sizes() && tune.index != Some(IndexKind::Scan);
    let (mut tables, mut scans) = ([None, None], [None; 2]);
    for kind in DeviceKind::allowed(backends.device) {
        let (rates, room) =
            (&plan.rates[kind as usize], [context.budget.free(), ACCELERATOR_BYTES][kind as usize]);
        let fixed = rates.start + 8.0 * rates.wait + rates.moving(problem, &plan.survey);
        let choice =
            |search, seconds: f64| Choice { kind, search, multiplied: None, seconds: fixed + seconds };
        let scan = *scans[kind as usize].insert(choice(IndexChoice::Scan, sample.scanning(rates)));
        let exists = kind == DeviceKind::Cpu || backends.may_accelerate();
        let hashed = (may_hash && exists).then(|| sample.hashing(rates, room, context)).flatten();
        let is_forced = hashed.is_some() && tune.index == Some(IndexKind::Hashed);
        plan.choices.extend((!is_forced).then_some(scan));
        if let Some((own, seconds)) = hashed {
            plan.choices.push(choice(IndexChoice::Hashed(own.each().len()), seconds));
            tables[kind as usize] = Some(Arc::new(own));
        }
    }
    plan.choices.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));

    let mut devices = plan.devices()?;
    let is_hashed = |device: &DevicePlan| matches!(device.chosen.search(), IndexChoice::Hashed(_));
    // The host joins each table apart, and so cannot work beside an accelerator. If one leads, the host stands by with a scan.
    let apart = tables[0].take().filter(|_| devices[0].backend.is_host() && is_hashed(&devices[0]));
    devices.retain(|device| device.backend.is_host() || apart.is_none());
    for device in &mut devices {
        if let Some(scan) = scans[0].filter(|_| device.backend.is_host() && apart.is_none()) {
            *device = plan.on(device.backend.clone(), scan, &plan.choices);
        }
        device.chosen.method = Method {
            differing: sample.differing(),
            looseness: TIES,
            hash_tables: tables[1].clone().filter(|_| !device.backend.is_host() && is_hashed(device)),
            block_rows: if apart.is_some() { TILE } else { plan.rates[0].matrix.blocks[1] as usize },
            mirrored: apart.is_none() && problem.is_self_join() && tune.symmetry != Some(false),
            ..Method::new(Structure::scan(), problem.query.eps)
        };
    }
    Ok(ScoredPlan { devices, hash_tables: apart })
}
