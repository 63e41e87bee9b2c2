//! Plans under a metric that no norm gives.
//!
//! Directions are scanned with the filter that would suit `cosine`. In few columns, the host seeks the largest products in a tree
//! instead. Bits are scanned too, or hashed if few may differ.

use std::sync::Arc;

use super::hashing::BitSample;
use super::survey::Survey;
use super::{Choice, DeviceKind, DevicePlan, IndexChoice, Plan};
use crate::backend::{Backends, Rates};
use crate::data::{Query, Table};
use crate::index::{Method, Structure};
use crate::options::Device;
use crate::runtime::{Context, IndexKind, KernelKind, Result, TILE, Tune};
use crate::space::{Geometry, HashTables, Metric, Precision, Problem, Scoring, SpaceOptions};

/// The memory that hash tables are planned for on an accelerator, which has not been started yet.
const ACCELERATOR_BYTES: u64 = 64 << 30;
/// Distances between bits tie so often that a search for the nearest rows meets this many times more candidates.
const TIES: f64 = 2.0;
/// In up to so many columns a tree finds the largest products about as soon as a scan at worst, and it can tell parallel rows apart.
const DESCENDED_COLUMNS: usize = 8;
/// How many times more pairs a descent for the largest products meets for each column, and how much longer one takes than in the direct kernel.
const BOXES_FOR_COLUMN: f64 = 1.6;
const DESCENDING: f64 = 2.0;

pub struct ScoredPlan {
    pub devices: Vec<DevicePlan>,
    /// If there are any, the devices join each apart.
    pub hash_tables: Option<Arc<HashTables>>,
}

impl ScoredPlan {
    /// An index that `is_reused` serves any query.
    pub fn new(
        problem: &Problem<'_>,
        scoring: &dyn Scoring,
        is_reused: bool,
        backends: &Backends,
        context: Context<'_>,
    ) -> Result<Self> {
        let Context { tune, recorder, .. } = context;
        let may_hash = scoring.compares_bits() && !problem.geometry.has_sizes();
        let may_descend = scoring.is_product()
            && problem.query.is_nearest()
            && problem.columns() <= DESCENDED_COLUMNS
            && backends.device != Device::Gpu
            && !is_reused;
        if matches!(tune.index, Some(IndexKind::Grid | IndexKind::Tree))
            || tune.index == Some(IndexKind::Hashed) && !may_hash
            || tune.indexed_dims.is_some()
            || tune.kernel == Some(KernelKind::Direct)
            || tune.kernel == Some(KernelKind::Double) && !may_descend
        {
            recorder.warn("ignored the hints about the index and the kernel: this metric has its own".into());
        }
        if scoring.compares_bits() {
            of_bits(problem, backends, context)
        } else {
            of_directions(problem, scoring, may_descend, backends, context)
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

/// For the nearest rows in a tree on the host. This is the time of rows on a sphere, from which boxes stand out most.
fn descending(problem: &Problem<'_>, rates: &Rates) -> f64 {
    let ([left, right], met) =
        ([problem.left, problem.right].map(|table| table.usable.len() as f64), problem.met());
    let (columns, sought) = (problem.columns() as f64, problem.sought() as f64);
    let pairs = met.min(BOXES_FOR_COLUMN.powf(columns) * met.sqrt() + 8.0 * sought);
    let each = pairs * DESCENDING * (rates.direct.pair + rates.direct.column * columns)
        + 16.0 * sought * rates.offer;
    rates.start + (left + right) * (met / 16.0).max(2.0).log2() * rates.tree_level + left * each
}

fn of_directions(
    problem: &Problem<'_>,
    scoring: &dyn Scoring,
    may_descend: bool,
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
    plan.context = context;
    let is_allowed = context.tune.kernel == Some(KernelKind::Double) || !context.tune.fixes_method();
    if may_descend && is_allowed {
        let (search, seconds) = (IndexChoice::Tree(Precision::Double), descending(problem, &plan.rates[0]));
        plan.choices.retain(|choice| choice.kind == DeviceKind::Gpu);
        plan.choices.push(Choice { kind: DeviceKind::Cpu, search, multiplied: None, seconds });
        plan.choices.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    }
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
