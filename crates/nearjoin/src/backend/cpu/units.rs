//! The units of a task, which threads take from a shared counter.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::CpuWorker;
use super::layout::Layout;
use crate::backend::quota::{Counters, Quota};
use crate::backend::worker::{Stop, Task};
use crate::index::Adjacent;
use crate::runtime::{Line, Progress, Recorder, TILE};

/// A block's candidates are dealt out in stripes of this many positions when blocks are too few for the threads.
pub const STRIPE: usize = 64 * TILE;
/// The most values of right rows that one unit of work reads, so that a join can stop between units.
pub const UNIT_VALUES: usize = 1 << 26;
/// Threads report what they have spent of a quota in so many steps.
const QUOTA_STEPS: f64 = 4096.0;

/// A thread's buffers, and its work so far.
#[derive(Default)]
pub struct Scratch {
    pub adjacent: Adjacent,
    pub ranges: Vec<Range<usize>>,
    /// The block's own: as tiles, or in double precision row by row.
    pub tiles: Vec<Line>,
    pub values: Vec<f64>,
    pub counters: Counters,
}

/// A block of left positions against one of `parts` shares of its candidates.
pub struct Unit {
    pub block: Range<usize>,
    pub part: usize,
    pub parts: usize,
}

pub struct Units<'a> {
    starts: Vec<u32>,
    pub parts: usize,
    pub mirrored: bool,
    quota: Quota,
    recorder: &'a Recorder,
}

impl<'a> CpuWorker<'a> {
    pub(super) fn units(&self, task: &Task, left: &Layout, mirrored: bool) -> Units<'a> {
        let (starts, met) = (left.block_starts(self.method.block_rows), self.problem.most_met());
        let for_stopping = if self.method.is_scan() { met * self.problem.columns() / UNIT_VALUES } else { 0 };
        let for_threads = (4 * self.context.pool.threads()).div_ceil(starts.len() - 1);
        let parts = for_threads.max(for_stopping).min(met.div_ceil(STRIPE)).max(1);
        Units { starts, parts, mirrored, quota: task.quota, recorder: self.context.recorder }
    }
}

impl Units<'_> {
    /// Runs `work` on every unit, on all threads, until it returns `false`. Reports their counters, and returns their states.
    pub fn run<T: Send>(
        &self,
        progress: Progress<'_>,
        start: impl Fn() -> T + Sync,
        work: impl Fn(&mut T, &mut Scratch, Unit) -> bool + Sync,
    ) -> Result<Vec<T>, Stop> {
        let &Self { ref starts, parts, mirrored, quota, recorder } = self;
        let (units, threads, next) =
            ((starts.len() - 1) * parts, rayon::current_num_threads(), AtomicUsize::new(0));
        let (spent, is_overrun) = (AtomicU64::new(0), AtomicBool::new(false));
        // In a mirrored join the first blocks tend to have the most candidates left.
        let done = |unit: usize| {
            let share = (unit as f64 / units as f64).min(1.0);
            if mirrored { share * (1.5 - 0.5 * share) } else { share }
        };
        // Neighbouring blocks share their candidates, so a thread takes several at a time.
        let run = (units / (64 * threads)).clamp(1, 256);
        let thread = |_| {
            let (mut state, mut scratch, mut reported) = (start(), Scratch::default(), 0);
            let runs = std::iter::repeat_with(|| {
                let first = next.fetch_add(run, Relaxed);
                progress.reach(done(first));
                first..first + run
            });
            let goes_on = |&unit: &usize| unit < units && !progress.cancelled() && !is_overrun.load(Relaxed);
            for unit in runs.flatten().take_while(goes_on) {
                let block = starts[unit / parts] as usize..starts[unit / parts + 1] as usize;
                if !work(&mut state, &mut scratch, Unit { block, part: unit % parts, parts }) {
                    break;
                }
                let own = (quota.spent(scratch.counters).min(2.0) * QUOTA_STEPS) as u64;
                if own > reported {
                    let all = spent.fetch_add(own - reported, Relaxed) + own - reported;
                    is_overrun.fetch_or(Quota::is_overrun(all as f64 / QUOTA_STEPS, done(unit)), Relaxed);
                    reported = own;
                }
            }
            recorder.count("evaluated", scratch.counters.evaluated);
            recorder.count("rechecked", scratch.counters.rechecked);
            state
        };
        let states = (0..threads.min(units)).into_par_iter().with_max_len(1).map(thread).collect();
        progress.check()?;
        if is_overrun.into_inner() { Err(Stop::Overrun) } else { Ok(states) }
    }
}
