//! Plans under a metric that no norm gives. Only the host has kernels for those.
//!
//! Directions are scanned with the filter that would suit `cosine`. Bits are scanned too, or hashed if few may differ.

use super::chosen::ChosenPlan;
use super::hashing::BitSample;
use super::{Choice, DeviceKind, DevicePlan, IndexChoice, Plan};
use crate::backend::Backends;
use crate::data::{Query, Table};
use crate::index::{Method, Structure};
use crate::options::Device;
use crate::runtime::{Context, Error, IndexKind, KernelKind, Result, TILE, Tune};
use crate::space::{Geometry, HashTables, Metric, Problem, Scoring, SpaceOptions};

pub struct ScoredPlan {
    pub devices: Vec<DevicePlan>,
    /// If there are any, the devices join each apart.
    pub hash_tables: Option<HashTables>,
}

impl ScoredPlan {
    pub fn new(
        problem: &Problem<'_>,
        scoring: &dyn Scoring,
        backends: &Backends,
        context: Context<'_>,
    ) -> Result<Self> {
        let Context { tune, recorder, .. } = context;
        if backends.device == Device::Gpu {
            return Err(Error::NoGpu(
                "dot, hamming and jaccard have no GPU kernels; choose the device auto or cpu".into(),
            ));
        }
        if matches!(tune.index, Some(IndexKind::Grid | IndexKind::Tree))
            || matches!(tune.kernel, Some(KernelKind::Direct | KernelKind::Double))
        {
            recorder.warn("ignored the hints about the index and the kernel: this metric has its own".into());
        }
        let backends = &backends.only_host();
        let (plan, hash_tables) = if scoring.compares_bits() {
            of_bits(problem, scoring, backends, context)
        } else {
            (of_directions(problem, scoring, backends, context)?, None)
        };
        let on = |number| DevicePlan { backend: backends.host(number), ..plan.clone() };
        Ok(Self { devices: (0..tune.cpu_workers).map(on).collect(), hash_tables })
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
) -> Result<DevicePlan> {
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
    let plan = Plan::among(vec![IndexChoice::Scan], cosine, backends, Context { tune, ..context })?;
    let choices = Vec::from_iter(plan.choices.iter().copied().filter(|choice| choice.multiplied.is_some()));
    let mut own = DevicePlan { second: None, ..plan.on(backends.host(0), choices[0], &choices) };
    own.chosen.method.eps = query.eps;
    Ok(own)
}

fn of_bits(
    problem: &Problem<'_>,
    scoring: &dyn Scoring,
    backends: &Backends,
    context: Context<'_>,
) -> (DevicePlan, Option<HashTables>) {
    let (backend, tune) = (backends.host(0), context.tune);
    let (rates, sample) = (backend.rates(context), BitSample::new(problem));
    let choice = |search, seconds| Choice { kind: DeviceKind::Cpu, search, multiplied: None, seconds };
    let mut choices = vec![choice(IndexChoice::Scan, sample.scanning(&rates))];
    // Hashing needs one limit on the bits that differ, whatever the sizes.
    let is_sized =
        problem.right.usable.iter().next().is_none_or(|row| scoring.size(problem.right, row).is_some());
    let hashed =
        (!is_sized && tune.index != Some(IndexKind::Scan)).then(|| sample.hashing(&rates, context)).flatten();
    choices.extend(
        hashed.as_ref().map(|(tables, seconds)| choice(IndexChoice::Hashed(tables.each().len()), *seconds)),
    );
    let hashed =
        hashed.filter(|(_, seconds)| *seconds < choices[0].seconds || tune.index == Some(IndexKind::Hashed));
    choices.rotate_left(usize::from(hashed.is_some()));
    let method = Method {
        differing: sample.differing(),
        block_rows: if hashed.is_some() { TILE } else { rates.matrix.blocks[1] as usize },
        mirrored: hashed.is_none() && problem.is_self_join() && tune.symmetry != Some(false),
        ..Method::new(Structure::scan(), problem.query.eps)
    };
    let chosen = ChosenPlan::new(method, choices[0], &choices, problem);
    let plan = DevicePlan {
        backend,
        chosen,
        searching: choices[0].seconds.max(1e-6),
        writing: rates.output / 2.0,
        index: None,
        second: None,
    };
    (plan, hashed.map(|(tables, _)| tables))
}
