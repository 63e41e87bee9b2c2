//! A worker whose plan may be wrong.
//!
//! Its tasks have a quota of evaluated and re-checked pairs. Once one is on course to overrun that, the right rows are indexed
//! again under the second plan, which takes that task and all later ones. So a wrong plan wastes less than a third of what
//! both were predicted to take.

use std::sync::{Mutex, OnceLock};

use super::slot::WorkerSlot;
use crate::backend::{Connected, DeviceEdges, Lists, Quota, Slice, Stop, Task, Worker};
use crate::data::Target;
use crate::plan::{DevicePlan, SecondPlan};
use crate::runtime::{Context, Progress, lock};
use crate::space::{BinTotals, Bins, Problem};

/// A task has at least this share of the quota, since few scattered rows cost more each than all rows do.
const LEAST_SHARE: f64 = 0.25;

pub struct Watched<'a> {
    first: Box<dyn Worker + 'a>,
    /// Once it is wanted: the worker of the second plan, with the slot that holds its index, unless that does not fit.
    second: OnceLock<Option<(Box<dyn Worker + 'a>, WorkerSlot)>>,
    starting: Mutex<()>,
    /// The first worker's slot and plan.
    number: usize,
    plan: DevicePlan,
    quota: Quota,
    problem: Problem<'a>,
    context: Context<'a>,
}

impl<'a> Watched<'a> {
    /// Watches a slot's worker, if it has a second plan.
    pub fn over(
        first: Box<dyn Worker + 'a>,
        slot: &WorkerSlot,
        problem: Problem<'a>,
        context: Context<'a>,
    ) -> Box<dyn Worker + 'a> {
        let Some(SecondPlan { quota, .. }) = slot.plan.second else { return first };
        let (number, plan) = (slot.number, slot.plan.clone());
        Box::new(Self {
            first,
            second: OnceLock::new(),
            starting: Mutex::default(),
            number,
            plan,
            quota,
            problem,
            context,
        })
    }

    fn current(&self) -> &(dyn Worker + 'a) {
        self.second.get().and_then(Option::as_ref).map_or(&*self.first, |(worker, _)| &**worker)
    }

    fn run<'s, T>(
        &'s self,
        task: &Task,
        mut work: impl FnMut(&'s (dyn Worker + 'a), &Task) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        if self.second.get().is_none() {
            let share = task.rows.len() as f64 / self.problem.left.usable.len() as f64;
            match work(&*self.first, &Task { quota: self.quota.part(share.max(LEAST_SHARE)), ..task.clone() })
            {
                Err(Stop::Overrun) => self.start_second()?,
                outcome => return outcome,
            }
        }
        work(self.current(), task)
    }

    fn start_second(&self) -> Result<(), Stop> {
        let _starting = lock(&self.starting);
        if self.second.get().is_some() {
            return Ok(());
        }
        let (&Self { problem, context, .. }, mut plan) = (self, self.plan.second.as_ref());
        while let Some(SecondPlan { multiplied: Some(filter), next, .. }) = plan
            && !self.plan.backend.can_multiply(*filter, context)?
        {
            plan = next.as_deref();
        }
        let mut started = None;
        if let Some(SecondPlan { chosen, next, .. }) = plan.cloned() {
            let slot = WorkerSlot::new(
                self.number,
                DevicePlan { chosen, second: next.map(|next| *next), ..self.plan.clone() },
            );
            started = slot.start_whole(problem, context)?.map(|worker| (worker, slot));
        }
        if let Some((_, slot)) = self.second.get_or_init(|| started) {
            context.recorder.count("replans", 1);
            slot.plan.chosen.record(context);
        } else {
            context.recorder.warn("a quicker index for these rows does not fit; allow more memory".into());
        }
        Ok(())
    }
}

impl Worker for Watched<'_> {
    fn range(&self, task: &Task, progress: Progress<'_>) -> Result<Slice<'_>, Stop> {
        self.run(task, |worker, task| worker.range(task, progress))
    }

    fn nearest(
        &self,
        task: &Task,
        mut target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<Box<dyn Lists + '_>>, Stop> {
        self.run(task, |worker, task| worker.nearest(task, target.part(0..target.right.len()), progress))
    }

    fn connect(&self, task: &Task, degree: u32, progress: Progress<'_>) -> Result<Option<Connected>, Stop> {
        self.run(task, |worker, task| worker.connect(task, degree, progress))
    }

    fn histogram(
        &self,
        task: &Task,
        bins: &Bins<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<BinTotals>, Stop> {
        self.run(task, |worker, task| worker.histogram(task, bins, progress))
    }

    fn span(
        &self,
        task: &Task,
        min_samples: usize,
        progress: Progress<'_>,
    ) -> Result<Option<DeviceEdges>, Stop> {
        self.run(task, |worker, task| worker.span(task, min_samples, progress))
    }

    fn load(&self, task: &Task) -> f64 {
        self.current().load(task)
    }

    fn slice_load(&self) -> f64 {
        self.current().slice_load()
    }

    fn leaves_host_idle(&self) -> bool {
        self.current().leaves_host_idle()
    }
}
