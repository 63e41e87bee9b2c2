//! Schedule: cut the left rows into slices that fit a worker, and run them in order.
//!
//! A slice is joined against the whole index, and either delivers whole or delivers nothing, so one that overflows
//! is split and run again. A self-join that fits is one slice, and then evaluates each pair once. With several
//! slices, the next is found while the last is written out.

use std::any::Any;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use nearjoin_cuda::Card;

use crate::context::Context;
use crate::monitor::Progress;
use crate::prepare::{Own, Problem, Rows, Wanted};
use crate::stats::Recorder;
use crate::{Clusters, Error, Result};

/// How much of the answer a sink needs. The values are shared with the GPU kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The number of pairs.
    Total = 0,
    /// The number for each left row.
    Counts = 1,
    /// The right rows of each left row, in any order.
    Lists = 2,
    /// The same, ascending.
    SortedLists = 3,
    /// The nearest right rows of each left row, as a table with a list of one length for each row of the span.
    Nearest = 4,
}

/// Which matches of a left row belong to it. The values are shared with the GPU kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    All = 0,
    /// All but the row itself.
    Others = 1,
    /// Those with a higher row number. Never used with [`Goal::Total`].
    Later = 2,
}

impl Keep {
    #[inline]
    pub fn admits(self, row: u32, other: u32) -> bool {
        self == Self::All || other > row || self == Self::Others && other < row
    }

    /// The share of all matches that is kept, on average.
    fn share(self) -> f64 {
        if self == Self::Later { 0.5 } else { 1.0 }
    }
}

/// The size of a result, as all matches of all left rows, and as the records that hold them.
///
/// A *record* is one left row and a bit mask of its matches in one tile of right rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub matches: f64,
    pub records: f64,
}

impl Size {
    pub fn times(self, factor: f64) -> Self {
        Self { matches: self.matches * factor, records: self.records * factor }
    }
}

/// Some left rows to join against all right rows.
#[derive(Clone, Debug)]
pub struct Task {
    pub rows: Rows,
    pub goal: Goal,
    pub keep: Keep,
    /// The rows are all the right rows: evaluate each pair once, and offer it to both.
    pub mirrored: bool,
    pub expected: Size,
    /// Host memory that a worker may use beyond its usual share.
    pub spare_bytes: u64,
}

impl Task {
    /// A task that is not mirrored, and whose size is unknown.
    pub fn new(rows: Rows, goal: Goal, keep: Keep) -> Self {
        Self { rows, goal, keep, mirrored: false, expected: Size::default(), spare_bytes: 0 }
    }

    /// A search for the nearest right rows of these.
    pub fn nearest(rows: Rows, wanted: Wanted) -> Self {
        Self::new(rows, Goal::Nearest, if wanted.own == Own::Unrelated { Keep::All } else { Keep::Others })
    }

    /// The expected number of matches that are kept.
    pub fn expected_pairs(&self) -> f64 {
        self.expected.matches * self.keep.share()
    }
}

/// A finished task.
pub struct Slice<'a> {
    /// From the task's first row to its last.
    pub span: Range<u32>,
    pub pairs: u64,
    /// The records that all its matches would fill. Not meaningful for a mirrored task.
    pub records: u64,
    /// The pairs before each row of the span, and then all of them. Empty for a total and for a table.
    pub offsets: Vec<u64>,
    /// For the goals that have lists.
    pub lists: Option<Box<dyn Lists + 'a>>,
}

/// The right rows of a slice, still in its worker's own form.
pub trait Lists: Send {
    /// Fills all of `right` and `distances` with the lists of some rows, counted from the start of the span.
    /// `offsets` are the slice's. A table is written whole.
    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()>;

    /// Writes all of them to a card, at the addresses of the right rows and of the distances, or 0. Returns false if they are
    /// elsewhere, or if that fails.
    fn write_on_card(&self, _card: &Card, _target: [u64; 2]) -> bool {
        false
    }

    /// If they are the whole graph of a self-join: its clusters, unless its device is no quicker at that than the host, or fails.
    fn clusters(&self, _min_samples: usize) -> Option<Clusters> {
        None
    }
}

/// Where lists go.
pub struct Target<'a> {
    pub right: &'a mut [MaybeUninit<u32>],
    pub distances: Option<&'a mut [MaybeUninit<f64>]>,
}

impl Target<'_> {
    /// Some of its entries.
    pub fn part(&mut self, places: Range<usize>) -> Target<'_> {
        Target {
            right: &mut self.right[places.clone()],
            distances: self.distances.as_mut().map(|distances| &mut distances[places]),
        }
    }

    /// Makes it a table of missing neighbours.
    pub fn fill_missing(&mut self, absent: u32) {
        self.right.fill(MaybeUninit::new(absent));
        self.distances.iter_mut().for_each(|distances| distances.fill(MaybeUninit::new(f64::INFINITY)));
    }
}

/// A device with the right rows indexed on it.
pub trait Worker: Send + Sync {
    /// Joins a task, or returns `None` if its result does not fit. A task of one row always fits.
    fn join(&self, task: &Task, progress: Progress<'_>) -> Result<Option<Slice<'_>>>;

    /// The share of the worker's room that a task is expected to fill.
    fn load(&self, task: &Task) -> f64;

    /// The load to aim for when there are several slices.
    fn slice_load(&self) -> f64;

    /// Whether the host's cores are idle while it joins.
    fn leaves_host_idle(&self) -> bool;
}

/// Right rows that stay indexed on a device. Only the kind of worker that made it can read it.
pub type Kept = Arc<dyn Any + Send + Sync>;

#[derive(Clone, Copy)]
pub struct Scheduler<'a> {
    pub problem: &'a Problem<'a>,
    pub worker: &'a dyn Worker,
    pub symmetry: bool,
    /// The most rows from the first of a slice to its last. Each takes an offset, even if it has no part.
    pub most_span: usize,
    pub recorder: &'a Recorder,
    pub progress: Progress<'a>,
}

impl<'a> Scheduler<'a> {
    pub fn new(problem: &'a Problem<'a>, worker: &'a dyn Worker, context: Context<'a>) -> Self {
        let Context { tune, recorder, progress, budget, .. } = context;
        let most_span = (budget.free() / 32).max(1) as usize;
        Self { problem, worker, symmetry: tune.symmetry != Some(false), most_span, recorder, progress }
    }

    /// The size of the result for these rows, from joining a sample of them: the usual one, times `effort`.
    pub fn estimate(&self, rows: &Rows, effort: usize) -> Result<Size> {
        if self.problem.right.usable.len() == 0 {
            return Ok(Size::default());
        }
        let sample = Rows::List(rows.sample(effort * rows.len().isqrt().clamp(32, 2048), 3));
        let factor = rows.len() as f64 / sample.len() as f64;
        let keep = if self.problem.is_self_join() { Keep::Others } else { Keep::All };
        let task = Task::new(sample, Goal::Total, keep);
        let mut size = Size::default();
        for slice in self.slices(task, self.progress.part(0.0, 0.0)) {
            let (slice, _) = slice?;
            size.matches += slice.pairs as f64;
            size.records += slice.records as f64;
        }
        Ok(size.times(factor))
    }

    /// Finds the first slice of a task.
    pub fn start(&self, task: Task) -> Result<Started<'_, 'a>> {
        let mut slices = self.slices(task, self.progress);
        Ok(Started { first: slices.find()?, slices })
    }

    /// The slices of a task, each found when it is asked for.
    pub fn slices(&self, mut whole: Task, progress: Progress<'a>) -> Slices<'_, 'a> {
        let all = whole.rows.len() == self.problem.right.usable.len();
        whole.mirrored = self.symmetry && self.problem.is_self_join() && all;
        let length = if self.worker.load(&whole) <= 1.0 { whole.rows.len() } else { 0 };
        let each_row = whole.expected.times(1.0 / whole.rows.len() as f64);
        Slices { scheduler: self, whole, done: 0, length, each_row, progress }
    }
}

/// A task whose first slice is ready.
pub struct Started<'s, 'a> {
    first: (Slice<'a>, Progress<'a>),
    slices: Slices<'s, 'a>,
}

impl<'a> Started<'_, 'a> {
    /// Hands `consume` all slices in order, on this thread, each with its stretch of the progress.
    pub fn finish(self, mut consume: impl FnMut(Slice<'a>, Progress<'a>) -> Result<()>) -> Result<()> {
        let Self { first, mut slices } = self;
        let &Scheduler { recorder, progress: whole, .. } = slices.scheduler;
        let mut take = |found: Result<(Slice<'a>, Progress<'a>)>| {
            let (slice, progress) = found?;
            recorder.count("slices", 1);
            recorder.time("write", || consume(slice, progress)).map(|()| progress.reach(1.0))
        };
        if slices.is_finished() {
            return take(Ok(first));
        }
        std::thread::scope(|scope| {
            let (sender, receiver) = sync_channel(0);
            scope.spawn(move || slices.try_for_each(|found| sender.send(found).map_err(drop)));
            [Ok(first)].into_iter().chain(receiver).try_for_each(take).inspect_err(|_| whole.abandon())
        })
    }
}

pub(crate) struct Slices<'s, 'a> {
    scheduler: &'s Scheduler<'a>,
    whole: Task,
    done: usize,
    /// The number of rows to try next, or 0 to work it out.
    length: usize,
    /// What one row near here is expected to give.
    each_row: Size,
    progress: Progress<'a>,
}

impl<'a> Slices<'_, 'a> {
    fn is_finished(&self) -> bool {
        self.done == self.whole.rows.len()
    }

    fn task(&self, length: usize) -> Task {
        let all = self.whole.rows.len();
        Task {
            rows: self.whole.rows.part(self.done..self.done + length),
            mirrored: self.whole.mirrored && length == all,
            expected: self.each_row.times(length as f64),
            ..self.whole
        }
    }

    fn find(&mut self) -> Result<(Slice<'a>, Progress<'a>)> {
        let &Scheduler { worker, recorder, most_span, .. } = self.scheduler;
        let all = self.whole.rows.len();
        if self.length == 0 {
            self.length = (worker.slice_load() / worker.load(&self.task(1))) as usize;
        }
        loop {
            self.progress.check()?;
            let (rows, mut length) = (&self.whole.rows, self.length.clamp(1, all - self.done));
            if !matches!(self.whole.goal, Goal::Total | Goal::Nearest) {
                let first = rows.get(self.done);
                length = length.min(
                    rows.places(first..(first as usize + most_span).min(rows.span().end as usize) as u32)
                        .len(),
                );
            }
            let task = self.task(length);
            let progress =
                self.progress.part(self.done as f64 / all as f64, (self.done + length) as f64 / all as f64);
            let finding = if matches!(task.goal, Goal::Total | Goal::Counts) { 1.0 } else { 0.8 };
            match worker.join(&task, progress.part(0.0, finding))? {
                Some(slice) => {
                    self.done += length;
                    self.adapt(&task, &slice);
                    // A search that waits until its lists are written has used none of its share.
                    return Ok((slice, progress.rest()));
                }
                None if length == 1 => {
                    return Err(Error::Device("the matches of one row do not fit the device".into()));
                }
                None => {
                    recorder.count("splits", 1);
                    self.length = length / 2;
                }
            }
        }
    }

    /// Sizes the next slice by the one just found, since sorted input has crowded and empty stretches.
    fn adapt(&mut self, task: &Task, slice: &Slice<'_>) {
        let found = Size { matches: slice.pairs as f64 / task.keep.share(), records: slice.records as f64 };
        self.each_row = found.times(1.0 / task.rows.len() as f64);
        if !self.is_finished() {
            let worker = self.scheduler.worker;
            let fitting = (worker.slice_load() / worker.load(&self.task(1))) as usize;
            self.length = fitting.clamp(1, task.rows.len() + task.rows.len().div_ceil(4));
        }
    }
}

impl<'a> Iterator for Slices<'_, 'a> {
    type Item = Result<(Slice<'a>, Progress<'a>)>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_finished() {
            return None;
        }
        Some(self.find().inspect_err(|_| self.done = self.whole.rows.len()))
    }
}
