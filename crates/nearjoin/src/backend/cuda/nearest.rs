//! The search for each left row's nearest right rows. The kernels are in `select.cu` and `walk.cu`.
//!
//! Under a tree, one kernel does all of it. Otherwise the range join's filter finds candidates, which are merged into
//! the lists. A grid does that once, at one radius. A scan does it in rounds, over ever larger parts of the shuffled
//! right rows, and each round searches only as far as a row's list reaches by then. The matrix kernel mostly needs two: one
//! that fills the lists with likely rows, and one over all right rows.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Argument, Buffer, Kernel, Result, Shape};

use super::filter::{Pass, Totals};
use super::layout::{Layout, TILE};
use super::lists::{DeviceLists, Extent};
use super::programs::Source;
use super::table::address;
use super::tiling::RIGHT_ROWS;
use super::{CudaWorker, Halt};
use crate::backend::slice::Lists;
use crate::backend::worker::{Output, Task};
use crate::data::{Pairing, Rows};
use crate::index::Structure;
use crate::runtime::Progress;
use crate::space::{Problem, Scale};

/// A mirrored scan that cannot nominate takes its radii from one right row in this many.
pub const MIRROR_SAMPLE: usize = 8;
/// Longer heaps would leave too few warps on a multiprocessor, and so lie in global memory.
pub const LONGEST_SHARED_HEAP: usize = 64;
/// Values of candidates that are measured between two looks at the monitor.
const MERGED_VALUES: u64 = 1 << 36;

/// A first round of the matrix kernel. It deals a window of the right rows into groups, and offers a row only what seems the
/// nearest of each. Measuring so few gives a radius that is nearly that of the whole window, and needs no error bound.
#[derive(Clone, Copy)]
pub struct Nomination {
    pub window: usize,
    pub groups: usize,
    /// About how many of all right rows that radius holds.
    pub candidates: f64,
}

impl Nomination {
    /// For so many right rows, unless they are too few for its groups, or a row may not meet them all.
    pub fn new(problem: &Problem<'_>, right: usize) -> Option<Self> {
        let sought = problem.sought().max(1);
        // Measuring a pair costs about as much as multiplying a thousand, and this window balances the two.
        let window = (32 * (sought * right).isqrt()).next_multiple_of(RIGHT_ROWS).min(right);
        let groups = (2 * sought + 2).next_multiple_of(TILE);
        let candidates = 1.5 * (sought * right) as f64 / window as f64;
        (groups / 4 * RIGHT_ROWS <= window && problem.right.groups.is_none() && !problem.has_conditions())
            .then_some(Self { window, groups, candidates })
    }
}

/// `Nearest` in `nearest.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct NearestView {
    distances: u64,
    rows: u64,
    k: u64,
    eps: f64,
    scale: Scale,
    limits: u64,
    first_row: u32,
    absent: u32,
    given: u32,
    sought: u32,
    drops_own: u32,
    padding: u32,
}

impl CudaWorker<'_> {
    /// How many times larger each round of a scan makes the part of the right rows that is done. A round should bring
    /// a row enough candidates for a warp.
    fn growth(&self) -> usize {
        (1 + 32 / self.problem.sought().max(1)).clamp(2, 16)
    }

    fn nomination(&self) -> Option<Nomination> {
        self.right
            .tiling
            .filter(|_| self.conditions.is_none())
            .and_then(|_| Nomination::new(&self.problem, self.right.layout.len()))
    }

    /// Whether a scan of all right rows evaluates each pair once. That needs an order by radius, and sizes have their own.
    fn mirrors(&self) -> bool {
        self.method.mirrored && !self.problem.geometry.has_sizes()
    }

    /// From a radius to the kernel's units.
    pub(super) fn scale(&self) -> Scale {
        if self.problem.geometry.scoring().is_some() {
            Scale::SAME
        } else {
            self.method.scale(self.problem.frame)
        }
    }

    /// Whether every left row knows how far to search, so that a scan needs only one round.
    fn is_limited(&self) -> bool {
        self.problem.limits.is_some() && self.problem.query.eps.is_finite()
    }

    /// About how many candidates a row has within its limit, if the task says how many matches it expects there.
    fn candidates_within_limits(&self, task: &Task) -> Option<f64> {
        let matches = task.expected.matches / task.rows.len() as f64;
        (matches > 0.0 && self.is_limited())
            .then(|| self.candidates(false).min(2.0 * matches * self.method.looseness + 4.0))
    }

    /// About how many candidates a row has in the fullest round.
    fn candidates(&self, mirrored: bool) -> f64 {
        let sought = self.problem.sought();
        let candidates = match (&self.method.index, self.nomination()) {
            (Structure::Tree(_), _) => 0,
            _ if self.source() == Source::Grid => 3 * sought + 8,
            _ if self.is_limited() => (2.0 * sought as f64 * self.method.looseness) as usize,
            (_, Some(nomination)) => {
                nomination.groups.max((2.0 * nomination.candidates * self.method.looseness) as usize)
            }
            _ if mirrored && self.mirrors() => (3 * MIRROR_SAMPLE * sought).max(RIGHT_ROWS),
            _ => (2 * self.growth() * sought).max(RIGHT_ROWS),
        };
        candidates.min(self.problem.most_met()) as f64
    }

    pub(super) fn nearest_load(&self, task: &Task) -> f64 {
        let rows = task.rows.span().len() as f64;
        let k = self.problem.query.length() as f64;
        let candidates =
            self.candidates_within_limits(task).unwrap_or_else(|| self.candidates(task.mirrored));
        // An entry of a list is three times the size of a pair.
        let each =
            (candidates / self.room.records as f64).max((candidates + 3.0 * k) / self.room.pairs as f64);
        rows * self.context.tune.batch.map_or(each, |batch| each.max(k / batch as f64))
    }

    pub(super) fn search(&self, task: &Task, progress: Progress<'_>) -> Result<Box<dyn Lists + '_>, Halt> {
        let limits = self.problem.limits.filter(|_| self.source() == Source::Rounds);
        let limits = limits.map(|limits| self.stream.upload(limits)).transpose()?;
        let (right, distances) =
            self.arranged(task, |left| self.nearest_table(task, left, &limits, progress))?;
        Ok(Box::new(DeviceLists { worker: self, right, extent: Extent::Table(distances) }))
    }

    /// The right rows and the distances of a list for each row of a task's span. Only the `left` rows are searched for, each within any
    /// `limits`.
    pub(super) fn nearest_table(
        &self,
        task: &Task,
        left: &Layout,
        limits: &Option<Buffer<f64>>,
        progress: Progress<'_>,
    ) -> Result<(Buffer<u32>, Buffer<f64>), Halt> {
        let (span, query) = (task.rows.span(), self.problem.query);
        let entries = span.len() * query.length();
        let (right, distances) = (self.stream.allocate(entries)?, self.stream.allocate(entries)?);
        let view = NearestView {
            limits: address(limits),
            distances: distances.at(0),
            rows: right.at(0),
            k: query.length() as u64,
            first_row: span.start,
            absent: self.problem.absent(),
            given: query.given() as u32,
            sought: self.problem.sought() as u32,
            drops_own: (task.pairing == Pairing::Others).into(),
            ..NearestView::zeroed()
        };
        let search = NearestSearch::new(self, task, left, view);
        // A walk fills the lists of all its rows.
        let is_filled = matches!(self.method.index, Structure::Tree(_))
            && left.len() == span.len()
            && view.sought as usize == query.length();
        if !is_filled {
            search.clear()?;
        }
        if view.sought > 0 {
            search.run(progress)?;
        }
        self.stream.finish()?;
        Ok((right, distances))
    }
}

/// One task on one worker.
struct NearestSearch<'a, 'w> {
    worker: &'a CudaWorker<'w>,
    task: &'a Task,
    left: &'a Layout,
    view: NearestView,
}

impl<'a, 'w> NearestSearch<'a, 'w> {
    fn new(worker: &'a CudaWorker<'w>, task: &'a Task, left: &'a Layout, view: NearestView) -> Self {
        Self {
            worker,
            task,
            left,
            view: NearestView { eps: worker.problem.query.eps, scale: worker.scale(), ..view },
        }
    }

    fn kernel(&self, name: &'static str) -> Result<Kernel> {
        self.worker.select.expect("the query is for the nearest rows").kernel(name)
    }

    /// Launches a kernel of `select.cu` with a thread for each of `items`.
    fn launch(&self, name: &'static str, items: usize, arguments: &[&dyn Argument]) -> Result<()> {
        self.worker.stream.launch(self.kernel(name)?, Shape::covering(items), arguments)
    }

    fn clear(&self) -> Result<()> {
        let entries = self.task.rows.span().len() * self.view.k as usize;
        self.launch("clear_lists", entries, &[&self.view, &(entries as u64)])?;
        self.launch(
            "head_lists",
            self.left.len() * self.view.given as usize,
            &[&self.view, &self.left.view()],
        )
    }

    fn run(&self, progress: Progress<'_>) -> Result<(), Halt> {
        let worker = self.worker;
        let (share, has_fallback) = worker.method.fallback.as_ref().map_or((1.0, false), |_| (0.5, true));
        match worker.method.index {
            Structure::Tree(_) => worker.context.recorder.time("refine", || self.walk(progress))?,
            _ if worker.source() == Source::Rounds => self.scan(progress.part(0.0, share))?,
            _ => {
                let mut pass = Pass::whole(self.left, &worker.right.layout);
                let candidates = worker.candidates(false);
                if has_fallback {
                    // A crowd that the sample missed is better left to the tree. The lists are then still empty.
                    pass.most_records = (4.0 * candidates) as usize * self.left.len();
                }
                match self.round(&pass, self.task.mirrored, candidates, progress.part(0.0, share)) {
                    Err(Halt::Full) if has_fallback && !progress.cancelled() => {}
                    outcome => outcome?,
                }
            }
        }
        self.hand_over(progress.part(share, 1.0))
    }

    /// Finds candidates, about so many for each left row, and merges them into the lists.
    fn round(
        &self,
        pass: &Pass<'_>,
        mirrored: bool,
        candidates: f64,
        progress: Progress<'_>,
    ) -> Result<(), Halt> {
        let (worker, recorder, span, len) =
            (self.worker, self.worker.context.recorder, self.task.rows.span(), pass.left.len());
        let mut task = Task {
            mirrored,
            quota: self.task.quota,
            ..Task::new(worker.problem.query, Rows::Span(span.clone()), Output::Lists)
        };
        task.expected.records = len as f64 * candidates.min(pass.window.len().div_ceil(TILE / 2) as f64);
        let records = recorder.time("refine", || worker.filter(&task, pass, progress.part(0.0, 0.8)))?;
        let matches = worker.stream.zeros(len)?;
        recorder.time("settle", || worker.settle(&task, pass, &records, &matches, progress))?;
        recorder.time("order", || {
            let (offsets, pairs) = worker.offsets(pass, &span, &matches)?;
            let (candidates, keys) = worker.scatter(pass, &records, &offsets, span.start, pairs)?;
            let work = pairs * (worker.problem.columns() as u64 + 32 + u64::from(self.view.sought) / 8);
            let piece = len.div_ceil(work.div_ceil(MERGED_VALUES).max(1) as usize);
            for first in (0..len).step_by(piece).take_while(|_| !progress.cancelled()) {
                let count = piece.min(len - first);
                worker.stream.launch(
                    self.kernel("merge")?,
                    Shape::new(count.div_ceil(4), 128),
                    &[
                        &self.view,
                        &pass.left.view(),
                        &offsets,
                        &candidates,
                        &address(&keys),
                        &u32::from(pass.nominating == 0),
                        &worker.reference,
                        &(first as u32),
                        &(count as u32),
                    ],
                )?;
                worker.stream.finish()?;
            }
            if progress.cancelled() { Err(Halt::Full) } else { Ok(()) }
        })
    }

    fn radii(&self, left: &Layout) -> Result<Buffer<f32>> {
        let radii = self.worker.stream.allocate(left.len())?;
        self.launch("find_radii", left.len(), &[&self.view, &left.view(), &self.worker.reference, &radii])
            .map(|()| radii)
    }

    fn scan(&self, progress: Progress<'_>) -> Result<(), Halt> {
        let (worker, nomination) = (self.worker, self.worker.nomination());
        let (right, mirrored) = (&worker.right.layout, self.task.mirrored && worker.mirrors());
        if worker.is_limited() {
            // Other right rows may have been far nearer than those that gave the limits.
            let (candidates, radii) = (worker.candidates(false), Some(self.radii(self.left)?));
            let most_records = (8.0 * candidates) as usize * self.left.len();
            let candidates = worker.candidates_within_limits(self.task).unwrap_or(candidates);
            match self.round(
                &Pass { radii, most_records, ..Pass::whole(self.left, right) },
                false,
                candidates,
                progress,
            ) {
                Err(Halt::Full) if !progress.cancelled() => {}
                outcome => return outcome,
            }
        }
        let first = (self.view.sought as usize + 1).next_multiple_of(RIGHT_ROWS);
        let met = worker.problem.most_met();
        let sampled = match nomination {
            Some(nomination) => nomination.window,
            None if mirrored => (met / MIRROR_SAMPLE).next_multiple_of(RIGHT_ROWS).max(first),
            None => met,
        };
        if nomination.is_none() && sampled >= met {
            return self.rounds(first, met, progress);
        }
        let share = sampled as f64 / (sampled + met / (1 + usize::from(mirrored))) as f64;
        let (sampling, progress) = (progress.part(0.0, share), progress.part(share, 1.0));
        if let Some(Nomination { window, groups, .. }) = nomination {
            let pass = Pass { window: 0..window, nominating: groups / 4, ..Pass::whole(self.left, right) };
            self.round(&pass, false, groups as f64, sampling)?;
        } else {
            self.rounds(first, sampled, sampling)?;
        }
        let sorted = mirrored.then(|| self.by_falling_radius()).transpose()?;
        let (left, right) = sorted.as_ref().map_or((self.left, right), |sorted| (sorted, sorted));
        let pass = Pass { radii: Some(self.radii(left)?), ..Pass::whole(left, right) };
        self.clear()?;
        self.round(&pass, mirrored, worker.candidates(mirrored), progress)
    }

    /// Finds the nearest of the first `last` right positions of each group, beginning with so many `first`. Where rows have sizes, a
    /// window lies round the likeliest and has all earlier ones in it, so those only lend their radii.
    fn rounds(&self, first: usize, last: usize, progress: Progress<'_>) -> Result<(), Halt> {
        let (worker, mut window) = (self.worker, 0..first.min(last));
        while !window.is_empty() {
            let progress = progress.part(window.start as f64 / last as f64, window.end as f64 / last as f64);
            let candidates =
                2.0 * (self.view.sought as usize * window.len()) as f64 / window.start.max(1) as f64 + 4.0;
            let next = window.end..last.min(window.end * worker.growth());
            let pass = Pass {
                window,
                radii: Some(self.radii(self.left)?),
                ..Pass::whole(self.left, &worker.right.layout)
            };
            let is_afresh = worker.problem.geometry.has_sizes();
            if is_afresh {
                self.clear()?;
            }
            let again = if is_afresh { self.view.sought.into() } else { 0.0 };
            self.round(&pass, false, candidates + again, progress)?;
            window = next;
        }
        Ok(())
    }

    /// In this order, a pair that either row wants is within the earlier one's radius.
    fn by_falling_radius(&self) -> Result<Layout> {
        let (stream, right) = (&self.worker.stream, &self.worker.right.layout);
        let (mut keys, mut rows) = (stream.allocate(right.len())?, stream.allocate(right.len())?);
        self.launch("radius_keys", right.len(), &[&right.view(), &self.radii(right)?, &keys, &rows])?;
        stream.sort(&mut keys, &mut rows, 0..32)?;
        self.worker.lay_out(rows)
    }

    /// Gives the rows that found too few neighbours to the method's fallback.
    fn hand_over(&self, progress: Progress<'_>) -> Result<(), Halt> {
        let (worker, stream) = (self.worker, &self.worker.stream);
        if worker.method.fallback.is_none() {
            return Ok(());
        }
        let (rows, count) = (stream.allocate::<u32>(self.left.len())?, stream.zeros::<u32>(1)?);
        self.launch("find_short", self.left.len(), &[&self.view, &self.left.view(), &rows, &count])?;
        let [count] = stream.read(&count, 0)?;
        worker.context.recorder.count("handed-over", count.into());
        let Some(tree) = &(count > 0).then(|| worker.fallback()).transpose()?.flatten() else {
            return Ok(());
        };
        let left = worker.context.recorder.time("index", || tree.lay_out(rows.truncated(count as usize)))?;
        NearestSearch::new(tree, self.task, &left, self.view).run(progress)
    }

    fn walk(&self, progress: Progress<'_>) -> Result<(), Halt> {
        let (worker, stream, sought) = (self.worker, &self.worker.stream, self.view.sought as usize);
        let (kernel, units) = (worker.filter.kernel("walk")?, self.left.len().div_ceil(TILE));
        let heap_size = (self.left.len().min(TILE) * sought * 3).div_ceil(2);
        let shared = sought <= LONGEST_SHARED_HEAP;
        let shape = Shape {
            shared_bytes: if shared { heap_size * size_of::<f64>() } else { 0 },
            ..Shape::new(0, TILE)
        };
        let blocks = worker.allowed(kernel.resident_blocks(shape)?).min(units);
        let heaps = (!shared).then(|| stream.allocate::<f64>(blocks * heap_size)).transpose()?;
        let (next, totals) = (stream.zeros::<u32>(1)?, stream.zeros::<Totals>(1)?);
        let spans = self.left.spans(stream, &worker.right.layout, &(0..worker.right.layout.len()))?;
        stream.finish()?;
        stream.launch(
            kernel,
            Shape { blocks, ..shape },
            &[
                &self.view,
                &self.left.view().with_spans(&spans),
                &worker.right.layout.view(),
                &worker.reference,
                &worker.method.bound(&worker.problem),
                &address(&heaps),
                &(heap_size as u64),
                &next,
                &worker.quota(self.task),
                &totals,
            ],
        )?;
        worker.watch(&next, units, blocks, progress)?;
        match worker.totals(&totals)? {
            totals if totals.is_overrun != 0 => Err(Halt::Overrun),
            _ if progress.cancelled() => Err(Halt::Full),
            _ => Ok(()),
        }
    }
}
