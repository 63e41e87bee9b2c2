//! Runs a filter kernel over a task's blocks, into a buffer of records. The card's side is `work.cuh`.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Result, Shape};

use super::GpuWorker;
use super::layout::{Layout, TILE};
use super::programs::RECORD_RUN;
use crate::monitor::Progress;
use crate::schedule::{Goal, Task};

pub const RECORD_BYTES: usize = 16;
const THREADS: usize = 128;
/// A value of the unit counter that ends the kernel. Units are fewer, and the counter cannot wrap from here.
const STOP: u32 = 3 << 30;

/// `Totals` in `common.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Totals {
    slots: u64,
    pub pairs: u64,
    pub records: u64,
    pub evaluated: u64,
    pub rechecked: u64,
}

/// `Work` in `work.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Work {
    starts: u64,
    order: u64,
    next: u64,
    units: u32,
    parts: u32,
    mirrored: u32,
    goal: u32,
}

pub struct Records {
    pub slots: Buffer<[u32; 4]>,
    pub used: usize,
    pub totals: Buffer<Totals>,
}

impl GpuWorker<'_> {
    /// The records that a task should fill, with a margin. One record serves both directions of a mirrored join.
    pub(super) fn expected_records(&self, task: &Task) -> f64 {
        task.expected.records * if task.mirrored { 0.65 } else { 1.3 }
    }

    /// Returns the records, or `None` if they need more room than the card has or the join was cancelled.
    pub(super) fn filter(
        &self,
        task: &Task,
        left: &Layout,
        progress: Progress<'_>,
    ) -> Result<Option<Records>> {
        let stream = &self.stream;
        let mut blocks = self.indexer.blocks(stream, left, TILE)?;
        let (count, resident) = (blocks.starts.len() - 1, self.kernel.resident_blocks(THREADS)?);
        let warps = resident * THREADS / 32;
        if self.tune.work_order && count > warps {
            self.indexer.order(stream, &mut blocks, [left, &self.right], task.mirrored)?;
        }
        // Too few blocks to fill the card share out their candidates.
        let parts = (4 * warps / count).min(self.right.len() / (16 * TILE)).max(1);
        let units = count * parts;
        let shape = Shape { blocks: resident.min(units.div_ceil(THREADS / 32)), threads: THREADS };

        let unfilled = RECORD_RUN * units.min(warps);
        let room = if left.len() == 1 { usize::MAX } else { self.room.records + unfilled };
        let guess =
            if task.goal == Goal::Total { 16 * left.len() } else { self.expected_records(task) as usize };
        let mut capacity = guess.saturating_add(unfilled + (1 << 16)).min(room);
        loop {
            let (slots, totals) = (stream.allocate(capacity)?, stream.zeros::<Totals>(1)?);
            let next = stream.zeros::<u32>(1)?;
            let work = Work {
                starts: blocks.starts.at(0),
                order: blocks.order.as_ref().map_or(0, |order| order.at(0)),
                next: next.at(0),
                units: units as u32,
                parts: parts as u32,
                mirrored: task.mirrored.into(),
                goal: task.goal as u32,
            };
            let records = [slots.at(0), capacity as u64, totals.at(0)];
            stream.finish()?;
            stream.launch(
                self.kernel,
                shape,
                &[&self.indexer.grid, &left.view(), &self.right.view(), &work, &self.problem.bound, &records],
            )?;
            stream.finish_watching(|| {
                if progress.cancelled() {
                    return self.watch.store(&next, 0, STOP).and(self.watch.finish());
                }
                let [taken] = self.watch.read(&next, 0)?;
                progress.reach((taken as usize).saturating_sub(warps) as f64 / units as f64);
                Ok(())
            })?;
            let used = stream.read::<_, 1>(&totals, 0)?[0].slots as usize;
            if progress.cancelled() || used > room {
                return Ok(None);
            }
            if used <= capacity {
                return Ok(Some(Records { slots, used, totals }));
            }
            // Another run may leave other slots unfilled.
            self.recorder.count("reruns", 1);
            capacity = (used + used / 16 + unfilled).min(room);
        }
    }
}
