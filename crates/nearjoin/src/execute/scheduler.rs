//! Cuts the left rows into slices that fit a worker, and runs them in order.
//!
//! A slice is joined against the whole index, and either delivers whole or delivers nothing, so one that overflows
//! is split and run again. A self-join that fits is one slice, and then evaluates each pair once. With several
//! slices, the next is found while the last is written out. A worker that goes [`ByPlace`] takes far more rows at once, and
//! cuts the slices itself.

use std::iter;
use std::ops::Range;
use std::sync::Mutex;

use crate::backend::{ByPlace, Lists, Output, Size, Slice, Slices, Stop, Task, Worker};
use crate::data::{Columns, Rows, Target};
use crate::runtime::{Context, Error, Progress, Result, lock, run_ahead};
use crate::space::Problem;

#[derive(Clone, Copy)]
pub struct Scheduler<'a> {
    pub problem: &'a Problem<'a>,
    pub worker: &'a dyn Worker,
    pub context: Context<'a>,
    runs_ahead: bool,
    /// The most rows from the first of a slice to its last. Each takes an offset, even if it has no part.
    most_span: usize,
}

/// The nearest rows of some left rows, and the place for them.
pub struct NearestSlice<'a, 't> {
    pub span: Range<u32>,
    /// `None` once they are in `target`.
    pub lists: Option<Box<dyn Lists + 'a>>,
    pub target: Target<'t>,
}

impl NearestSlice<'_, '_> {
    pub fn write(&mut self, progress: Progress<'_>) -> Result<()> {
        let target = self.target.part(0..self.target.right.len());
        self.lists.take().map_or(Ok(()), |lists| lists.write(&[], 0..self.span.len(), target, progress))
    }
}

impl<'a> Scheduler<'a> {
    pub fn new(problem: &'a Problem<'a>, worker: &'a dyn Worker, context: Context<'a>) -> Self {
        Self {
            problem,
            worker,
            context,
            runs_ahead: true,
            most_span: (context.budget.free() / 32).max(1) as usize,
        }
    }

    /// For a join inside another: it starts no thread, its slices are not reported, and its failure stops nothing else.
    pub fn nested(self) -> Self {
        Self { runs_ahead: false, ..self }
    }

    /// The same for the stretch of its progress between two fractions.
    pub fn during(self, from: f64, to: f64) -> Self {
        Self { context: self.context.during(from, to), ..self }
    }

    /// The same for another stretch of the call's progress.
    pub fn at(self, progress: Progress<'a>) -> Self {
        Self { context: Context { progress, ..self.context }, ..self }
    }

    /// The size of the result for these rows, from joining a sample of them: the usual one, times `effort`.
    pub fn estimate(&self, rows: &Rows, effort: usize) -> Result<Size> {
        let sampled = effort * rows.len().isqrt().clamp(32, 2048);
        match self
            .worker
            .by_place()
            .filter(|_| sampled < rows.len())
            .map(|worker| worker.estimate(rows, sampled))
        {
            Some(Ok(size)) => return Ok(size),
            Some(Err(Stop::Failed(error))) => return Err(error),
            _ => {}
        }
        let sample = Rows::List(rows.sample(sampled, 3));
        let (factor, mut size) = (rows.len() as f64 / sample.len() as f64, Size::default());
        self.nested().during(0.0, 0.0).start(Task::new(self.problem.query, sample, Output::Total))?.finish(
            |slice, _| {
                size.matches += slice.pairs as f64;
                size.records += slice.records as f64;
                Ok::<_, Error>(())
            },
        )?;
        Ok(size.times(factor))
    }

    /// Finds the first slice of a range task. If the worker goes by place, it may be one for the nearest rows too.
    pub fn start(self, task: Task) -> Result<Started<'a>> {
        let by_place = self.worker.by_place().filter(|_| task.output != Output::Total);
        let mut slicer = Slicer::new(self, task, by_place);
        Ok(Started { first: slicer.range()?, slicer })
    }

    /// Fills `target` with a list of nearest rows for each row from `first_row` on. One that is not in the task has only missing
    /// neighbours. `consume` gets the slices of the others in order, and is to write them.
    pub fn nearest<'t>(
        self,
        task: Task,
        first_row: u32,
        mut target: Target<'t>,
        mut consume: impl FnMut(NearestSlice<'a, 't>, Progress<'a>) -> Result<()>,
    ) -> Result<()> {
        let (k, absent, mut next_row) = (self.problem.query.length(), self.problem.absent(), first_row);
        let mut rest = target.take(task.rows.span().end.saturating_sub(first_row) as usize * k);
        target.fill_missing(absent);
        if task.rows.len() == 0 {
            return Ok(());
        }
        let mut slicer = Slicer::new(self, task, None);
        let mut find = |slicer: &mut Slicer<'a>| {
            slicer.next(0.95, |task, progress| {
                let span = task.rows.span();
                rest.take((span.start - next_row) as usize * k).fill_missing(absent);
                next_row = span.start;
                let lists = self.worker.nearest(task, rest.part(0..span.len() * k), progress)?;
                next_row = span.end;
                Ok((NearestSlice { target: rest.take(span.len() * k), span, lists }, task.expected))
            })
        };
        let first = find(&mut slicer)?;
        slicer.deliver(first, find, |slice, context| consume(slice, context.progress))
    }

    /// Replaces `columns` with the table of the nearest rows of a span of left rows.
    pub fn nearest_table(self, span: Range<u32>, columns: &mut Columns) -> Result<()> {
        self.table_within_limits(span, Size::default(), columns)
    }

    /// The same, given the matches that are `expected` within those rows' [`Problem::limits`].
    pub fn table_within_limits(self, span: Range<u32>, expected: Size, columns: &mut Columns) -> Result<()> {
        let Problem { query, left, .. } = *self.problem;
        let task =
            Task { expected, ..Task::new(query, left.usable.within(span.clone()), Output::SortedLists) };
        columns.clear();
        // SAFETY: every slice is written, and the rows between them are filled.
        unsafe {
            columns.append(span.len() * query.length(), 0, |_, target| {
                self.nearest(task, span.start, target, |mut slice, progress| slice.write(progress))
            })
        }
    }
}

/// What one slice found, and the context for delivering it.
type Found<'a, T> = (T, Context<'a>);

/// A range task whose first slice is ready.
pub struct Started<'a> {
    first: Found<'a, Slice<'a>>,
    slicer: Slicer<'a>,
}

impl<'a> Started<'a> {
    /// Hands `consume` all slices in order, on this thread, each with its stretch of the progress.
    pub fn finish<E: From<Error>>(
        self,
        consume: impl FnMut(Slice<'a>, Context<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.slicer.deliver(self.first, Slicer::range, consume)
    }
}

struct Slicer<'a> {
    scheduler: Scheduler<'a>,
    whole: Task,
    done: usize,
    /// The number of rows to try next, or 0 to work it out.
    length: usize,
    /// What one row near here is expected to give.
    each_row: Size,
    by_place: Option<&'a dyn ByPlace>,
    /// The slices that it has found and that are not delivered yet, and how many there were.
    pending: Option<(Found<'a, Slices<'a>>, usize)>,
}

impl<'a> Slicer<'a> {
    fn new(scheduler: Scheduler<'a>, mut whole: Task, by_place: Option<&'a dyn ByPlace>) -> Self {
        let Scheduler { problem, context, .. } = scheduler;
        let all = whole.rows.len() == problem.right.usable.len();
        whole.mirrored = context.tune.symmetry != Some(false) && problem.is_self_join() && all;
        let each_row = whole.expected.times(1.0 / whole.rows.len() as f64);
        let slicer = Self { scheduler, each_row, whole, done: 0, length: 0, by_place, pending: None };
        Self { length: if slicer.load(&slicer.whole) <= 1.0 { slicer.whole.rows.len() } else { 0 }, ..slicer }
    }

    fn load(&self, task: &Task) -> f64 {
        self.by_place.map_or_else(|| self.scheduler.worker.load(task), |worker| worker.spilling_load(task))
    }

    fn is_finished(&self) -> bool {
        self.done == self.whole.rows.len() && self.pending.is_none()
    }

    fn task(&self, length: usize) -> Task {
        let task = self.whole.part(self.whole.rows.part(self.done..self.done + length));
        Task { expected: self.each_row.times(length as f64), ..task }
    }

    /// The rows that are expected to give the load to aim for.
    fn fitting(&self) -> usize {
        let Scheduler { worker, runs_ahead, .. } = self.scheduler;
        // Small slices only serve to overlap.
        (worker.slice_load().max(if runs_ahead { 0.0 } else { 0.45 }) / self.load(&self.task(1))) as usize
    }

    fn range(&mut self) -> Result<Found<'a, Slice<'a>>> {
        if let Some(worker) = self.by_place {
            return self.range_by_place(worker);
        }
        let worker = self.scheduler.worker;
        self.next(if self.whole.output.has_lists() { 0.8 } else { 1.0 }, |task, progress| {
            let slice = worker.range(task, progress)?;
            let size =
                Size { matches: slice.pairs as f64 / task.pairing.share(), records: slice.records as f64 };
            Ok((slice, size))
        })
    }

    fn range_by_place(&mut self, worker: &'a dyn ByPlace) -> Result<Found<'a, Slice<'a>>> {
        let ((mut slices, context), count) = match self.pending.take() {
            Some(pending) => pending,
            None => {
                let found = self.next(0.6, |task, progress| {
                    let slices = worker.slices(task, progress)?;
                    let matches = slices.pairs as f64 / task.pairing.share();
                    Ok((slices, Size { matches, records: matches }))
                })?;
                let count = found.0.each.len();
                (found, count)
            }
        };
        context.progress.check()?;
        let slice = slices.each.next().expect("a task has a row")?;
        let [from, to] = [1, 0].map(|own| 1.0 - (slices.each.len() + own) as f64 / count as f64);
        self.pending = (slices.each.len() > 0).then_some(((slices, context), count));
        Ok((slice, context.during(from, to)))
    }

    /// Has `attempt` find the next slice, in the first `share` of its progress, and say how large it is.
    fn next<T>(
        &mut self,
        share: f64,
        mut attempt: impl FnMut(&Task, Progress<'a>) -> Result<(T, Size), Stop>,
    ) -> Result<Found<'a, T>> {
        let (Scheduler { problem, context, most_span, .. }, all) = (self.scheduler, self.whole.rows.len());
        if self.length == 0 {
            self.length = self.fitting();
        }
        loop {
            context.progress.check()?;
            let (rows, mut length) = (&self.whole.rows, self.length.clamp(1, all - self.done));
            if self.whole.output != Output::Total && !problem.query.is_nearest() && self.by_place.is_none() {
                let first = rows.get(self.done);
                length =
                    length.min(rows.places(first..first.saturating_add(most_span.min(1 << 31) as u32)).len());
            }
            let context =
                context.during(self.done as f64 / all as f64, (self.done + length) as f64 / all as f64);
            match attempt(&self.task(length), context.progress.part(0.0, share)) {
                Ok((found, size)) => {
                    // This one sizes the next, since sorted input has crowded and empty stretches.
                    (self.done, self.each_row) = (self.done + length, size.times(1.0 / length as f64));
                    if self.done < all {
                        self.length = self.fitting().clamp(1, length + length.div_ceil(4));
                    }
                    return Ok((found, Context { progress: context.progress.rest(), ..context }));
                }
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Overrun) => unreachable!("its tasks have no quota"),
                Err(Stop::Full) if length == 1 => {
                    return Err(Error::Device("the matches of one row do not fit the device".into()));
                }
                Err(Stop::Full) => {
                    context.recorder.count("splits", 1);
                    self.length = length / 2;
                }
            }
        }
    }

    /// Hands `consume` the first slice, and then those that `find` finds.
    fn deliver<T: Send, E: From<Error>>(
        mut self,
        first: Found<'a, T>,
        mut find: impl FnMut(&mut Self) -> Result<Found<'a, T>> + Send,
        mut consume: impl FnMut(T, Context<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (Scheduler { runs_ahead, context, .. }, is_last) = (self.scheduler, self.is_finished());
        let rest = iter::from_fn(move || {
            (!self.is_finished()).then(|| {
                find(&mut self).inspect_err(|_| (self.done, self.pending) = (self.whole.rows.len(), None))
            })
        });
        let mut all = iter::once(Ok(first)).chain(rest);
        let mut take = |found: Result<Found<'a, T>>| {
            let (slice, context) = found?;
            if !runs_ahead {
                return consume(slice, context);
            }
            context.recorder.count("slices", 1);
            context.recorder.time("write", || consume(slice, context)).map(|()| context.progress.reach(1.0))
        };
        if is_last || !runs_ahead {
            return all.try_for_each(take);
        }
        // The end of the slices stops it too, as an error of `None`. After a true one, nobody will take the next slice.
        let all = Mutex::new(all);
        let take = |found: Option<_>| {
            take(found.ok_or(None)?).inspect_err(|_| context.progress.abandon()).map_err(Some)
        };
        run_ahead(iter::repeat(()), 1, |_, ()| lock(&all).next(), take)
            .or_else(|error| error.map_or(Ok(()), Err))
    }
}
