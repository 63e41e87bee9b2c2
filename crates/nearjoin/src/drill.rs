//! A fault on demand, at any step of a worker, to show that the others take over.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::monitor::Progress;
use crate::schedule::{Lists, Slice, Target, Task, Worker};
use crate::{Error, Result};

/// The steps that still succeed.
pub struct Drill(AtomicU64);

/// A worker or its lists, whose every call is a step.
struct Drilled<T>(T, Arc<Drill>);

impl Drill {
    pub fn new(steps: u64) -> Arc<Self> {
        Arc::new(Self(steps.into()))
    }

    /// Fails once the steps are used up.
    pub fn step(&self) -> Result<()> {
        let step = self.0.fetch_update(Relaxed, Relaxed, |steps| steps.checked_sub(1));
        step.map(drop).map_err(|_| Error::Device("the worker failed as the hint `fault` asked".into()))
    }

    /// Makes a step of a distance join's start, and of each of its later calls.
    pub fn wrap<'a>(self: &Arc<Self>, worker: Box<dyn Worker + 'a>) -> Result<Box<dyn Worker + 'a>> {
        self.step().map(|()| Box::new(Drilled(worker, self.clone())) as _)
    }
}

impl Worker for Drilled<Box<dyn Worker + '_>> {
    fn join(&self, task: &Task, progress: Progress<'_>) -> Result<Option<Slice<'_>>> {
        let slice = self.0.join(task, progress)?;
        let drilled = |lists| Box::new(Drilled(lists, self.1.clone())) as _;
        self.1.step().map(|()| slice.map(|slice| Slice { lists: slice.lists.map(drilled), ..slice }))
    }

    fn load(&self, task: &Task) -> f64 {
        self.0.load(task)
    }

    fn slice_load(&self) -> f64 {
        self.0.slice_load()
    }

    fn leaves_host_idle(&self) -> bool {
        self.0.leaves_host_idle()
    }
}

impl Lists for Drilled<Box<dyn Lists + '_>> {
    /// A failed write leaves wrong values behind.
    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        mut target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        self.1.step().inspect_err(|_| target.fill_missing(u32::MAX))?;
        self.0.write(offsets, rows, target, progress)
    }
}
