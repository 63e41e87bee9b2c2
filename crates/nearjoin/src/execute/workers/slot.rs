//! One worker's device: what fits on it, and how work is started there.

use std::sync::{Arc, OnceLock};

use super::watched::Watched;
use crate::backend::{Built, BuiltIndex, Worker};
use crate::index::Method;
use crate::plan::DevicePlan;
use crate::runtime::{Context, Hold, Result};
use crate::space::Problem;

pub struct WorkerSlot {
    /// Its place in the roster.
    pub number: usize,
    pub plan: DevicePlan,
    /// Its index of all right rows, once it has one, and that index's room on the host.
    index: OnceLock<(Arc<dyn BuiltIndex>, Option<Hold>)>,
    /// Whether that would have fitted when it started.
    has_room: OnceLock<bool>,
}

impl WorkerSlot {
    pub fn new(number: usize, mut plan: DevicePlan) -> Self {
        Self {
            number,
            index: plan.index.take().map_or_else(OnceLock::new, |index| (index, None).into()),
            plan,
            has_room: OnceLock::new(),
        }
    }

    pub fn is_host(&self) -> bool {
        self.plan.backend.is_host()
    }

    /// Whether it can index only a block of the right rows at a time.
    pub fn needs_blocks(&self) -> bool {
        self.has_room.get() == Some(&false)
    }

    pub fn method(&self) -> &Method {
        &self.plan.chosen.method
    }

    pub fn plan_with_index(&self) -> Option<DevicePlan> {
        Some(DevicePlan { index: Some(self.index.get()?.0.clone()), ..self.plan.clone() })
    }

    /// The bytes that an indexed row takes on its device.
    pub fn row_bytes(&self, problem: &Problem<'_>) -> u64 {
        self.plan.backend.row_bytes(problem, self.method())
    }

    /// Whether an index of all right rows leaves room to work, beside so many more bytes in a device's own memory.
    fn fits(&self, problem: &Problem<'_>, beside: u64, context: Context<'_>) -> Result<bool> {
        let (right, indexed) = (problem.right, self.index.get().is_some());
        let in_blocks =
            right.values.is_raw() || context.tune.block_rows.is_some_and(|most| right.usable.len() > most);
        let there = right.on_card().map_or(0, |_| right.size());
        let index = if indexed { 0 } else { right.rows as u64 * self.row_bytes(problem) - there };
        let needed = index + if self.is_host() { 0 } else { beside };
        Ok((indexed || !in_blocks) && needed <= self.plan.backend.available(context)? / 3 * 2)
    }

    fn start<'p>(&self, problem: Problem<'p>, context: Context<'p>) -> Result<Box<dyn Worker + 'p>> {
        let (problem, method) = self.method().fitted(problem);
        if let Some((index, _)) = self.index.get() {
            return index.worker(problem, method, 0, context);
        }
        let hold = self
            .is_host()
            .then(|| context.budget.hold(problem.right.usable.len() as u64 * self.row_bytes(&problem)));
        let Built { worker, index } = self.plan.backend.build(problem, method, context)?;
        self.index.get_or_init(|| (index, hold));
        Ok(worker)
    }

    /// A worker that can take any of the left rows, if they fit beside the right ones.
    pub fn start_whole<'p>(
        &self,
        problem: Problem<'p>,
        context: Context<'p>,
    ) -> Result<Option<Box<dyn Worker + 'p>>> {
        let sent = if problem.left.on_card().is_some() { 0 } else { problem.left.size() };
        let rotated = (problem.left.rows * self.method().rotated_bytes()) as u64;
        let left = if problem.left.shares_values(problem.right) { 0 } else { sent + rotated };
        let fits = !problem.left.values.is_raw() && self.fits(&problem, left, context)?;
        _ = self.has_room.set(fits || self.fits(&problem, 0, context)?);
        let worker = fits.then(|| self.start(problem, context)).transpose()?;
        Ok(worker.map(|worker| Watched::over(worker, self, problem, context)))
    }

    /// Its index of all right rows, if they fit.
    pub fn index(&self, problem: Problem<'_>, context: Context<'_>) -> Result<Option<Arc<dyn BuiltIndex>>> {
        if self.index.get().is_none() && self.fits(&problem, 0, context)? {
            self.start(Problem { left: problem.right, ..problem }, context)?;
        }
        Ok(self.index.get().map(|index| index.0.clone()))
    }
}
