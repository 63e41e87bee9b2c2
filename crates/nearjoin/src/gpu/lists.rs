//! From records to each left row's list of right rows, and from the card to the host. The kernels are in `lists.cu`.

use std::ops::Range;

use nearjoin_cuda::{Buffer, Card, Shape};

use super::filter::{Pass, Records, Totals};
use super::{GpuWorker, clusters};
use crate::monitor::Progress;
use crate::schedule::{Goal, Keep, Lists, Slice, Target, Task};
use crate::{Clusters, Result};

/// Records that are settled between two looks at the monitor.
const SETTLED_PIECE: usize = 1 << 24;
/// Entries that are sent between two looks at the monitor.
pub const PIECE: usize = 1 << 27;
/// Entries whose distances are on the card at once.
const MEASURED_PIECE: usize = 1 << 24;

impl GpuWorker<'_> {
    /// Re-checks the unsure pairs, and returns the number of matches at each left position. Stops early if cancelled.
    pub(super) fn settle(
        &self,
        task: &Task,
        pass: &Pass<'_>,
        records: &Records,
        progress: Progress<'_>,
    ) -> nearjoin_cuda::Result<(Buffer<u32>, Totals)> {
        let matches = self.stream.zeros(if task.goal == Goal::Total { 0 } else { pass.left.len() })?;
        let settle = self.lists.kernel("settle")?;
        let most_blocks = 4 * settle.resident_blocks(Shape::new(0, 256))?;
        let modes = [task.goal as u32, task.keep as u32, task.mirrored.into()];
        let (left, right, eps) = (pass.left.view(), pass.right.view(), self.problem.eps);
        for start in (0..records.used).step_by(SETTLED_PIECE).take_while(|_| !progress.cancelled()) {
            let count = SETTLED_PIECE.min(records.used - start);
            self.stream.launch(
                settle,
                Shape::new(count.div_ceil(256).min(most_blocks), 256),
                &[
                    &records.slots.at(start),
                    &(count as u64),
                    &left,
                    &right,
                    &self.reference,
                    &eps,
                    &modes[0],
                    &modes[1],
                    &modes[2],
                    &matches,
                    &records.totals,
                ],
            )?;
            self.stream.finish()?;
        }
        self.totals(&records.totals).map(|totals| (matches, totals))
    }

    /// Waits for a task's totals, and adds them to the report.
    pub(super) fn totals(&self, totals: &Buffer<Totals>) -> nearjoin_cuda::Result<Totals> {
        let [totals] = self.stream.read(totals, 0)?;
        self.context.recorder.count("evaluated", totals.evaluated);
        self.context.recorder.count("rechecked", totals.rechecked);
        Ok(totals)
    }

    /// Settles the records, and builds as much as the task's goal needs. Returns `None` if cancelled.
    pub(super) fn finish(
        &self,
        task: &Task,
        pass: &Pass<'_>,
        records: Records,
        progress: Progress<'_>,
    ) -> nearjoin_cuda::Result<Option<Slice<'_>>> {
        let (stream, recorder, left, span) =
            (&self.stream, self.context.recorder, pass.left, task.rows.span());
        let (matches, totals) = recorder.time("settle", || self.settle(task, pass, &records, progress))?;
        if progress.cancelled() {
            return Ok(None);
        }
        if task.goal == Goal::Total {
            // The filter counts without looking at row numbers, and every row matches itself.
            let diagonal = if task.keep == Keep::Others { left.len() as u64 } else { 0 };
            let pairs = if task.mirrored { 2 * totals.pairs } else { totals.pairs - diagonal };
            return Ok(Some(Slice {
                span,
                pairs,
                records: totals.records,
                offsets: Vec::new(),
                lists: None,
            }));
        }

        recorder.time("order", || {
            let (on_card, pairs) = self.offsets(pass, &span, &matches)?;
            let right = (task.goal != Goal::Counts)
                .then(|| self.scatter(pass, &records, &on_card, span.start, pairs))
                .transpose()?;

            // The offsets travel while the lists are filled.
            let offsets = self.drain.fetch_into(&on_card, crate::host::roomy(on_card.len()))?;

            if let Some(right) = right.as_ref().filter(|_| task.goal == Goal::SortedLists) {
                self.sort(right, &on_card)?;
            }
            stream.finish()?;
            let lists = right.map(|right| {
                Box::new(CardLists { worker: self, right, offsets: on_card, first_row: span.start }) as _
            });
            Ok(Some(Slice { span, pairs, records: totals.records, offsets, lists }))
        })
    }

    /// The pairs before each row of `span` and then all of them, and that total again.
    pub(super) fn offsets(
        &self,
        pass: &Pass<'_>,
        span: &Range<u32>,
        matches: &Buffer<u32>,
    ) -> nearjoin_cuda::Result<(Buffer<u64>, u64)> {
        let lengths = self.stream.zeros::<u32>(span.len())?;
        self.stream.launch(
            self.lists.kernel("lengths_by_row")?,
            Shape::covering(pass.left.len()),
            &[&pass.left.view(), matches, &span.start, &lengths],
        )?;
        let offsets = self.stream.prefix_sums(&lengths)?;
        self.stream.read(&offsets, span.len()).map(|[pairs]| (offsets, pairs))
    }

    /// Each row's matches, in any order.
    pub(super) fn scatter(
        &self,
        pass: &Pass<'_>,
        records: &Records,
        offsets: &Buffer<u64>,
        first_row: u32,
        pairs: u64,
    ) -> nearjoin_cuda::Result<Buffer<u32>> {
        let (stream, module, left) = (&self.stream, &self.lists, pass.left);
        let (cursors, lists) = (stream.allocate::<u64>(left.len())?, stream.allocate(pairs as usize)?);
        stream.launch(
            module.kernel("start_cursors")?,
            Shape::covering(left.len()),
            &[&left.view(), offsets, &first_row, &cursors],
        )?;
        stream.launch(
            module.kernel("scatter")?,
            Shape::covering(records.used),
            &[&records.slots, &(records.used as u64), &left.view(), &pass.right.view(), &cursors, &lists],
        )?;
        Ok(lists)
    }

    fn sort(&self, lists: &Buffer<u32>, offsets: &Buffer<u64>) -> nearjoin_cuda::Result<()> {
        let (stream, module, rows) = (&self.stream, &self.lists, offsets.len() - 1);
        let (queue, queued) = (stream.allocate::<u32>(rows)?, stream.zeros::<u32>(2)?);
        stream.launch(
            module.kernel("sort_short")?,
            Shape::covering(rows * 32),
            &[lists, offsets, &(rows as u32), &queue, &queued],
        )?;
        let [medium, long] = stream.read(&queued, 0)?.map(|count| count as usize);
        stream.launch(
            module.kernel("sort_long")?,
            Shape::new(long, 512),
            &[lists, offsets, &queue.at(rows - long)],
        )?;
        stream.launch(module.kernel("sort_medium")?, Shape::new(medium, 128), &[lists, offsets, &queue])
    }
}

/// A slice's lists on the card: 4 bytes for each neighbour.
struct CardLists<'a> {
    worker: &'a GpuWorker<'a>,
    right: Buffer<u32>,
    offsets: Buffer<u64>,
    first_row: u32,
}

impl CardLists<'_> {
    /// Queues the distances of some entries, for an address on the card.
    fn measure(&self, entries: Range<usize>, target: u64) -> nearjoin_cuda::Result<()> {
        let GpuWorker { drain, lists: module, reference, .. } = self.worker;
        let (rows, from, count) = (self.offsets.len() as u32 - 1, entries.start as u64, entries.len() as u64);
        drain.launch(
            module.kernel("measure")?,
            Shape::covering(entries.len()),
            &[&self.right, &self.offsets, &rows, &self.first_row, &from, &count, reference, &target],
        )
    }
}

impl Lists for CardLists<'_> {
    fn write_on_card(&self, card: &Card, [right, distances]: [u64; 2]) -> bool {
        let (drain, measured) = (&self.worker.drain, if distances == 0 { 0 } else { self.right.len() });
        let copy =
            || drain.copy(&self.right, right).and(self.measure(0..measured, distances)).and(drain.finish());
        std::ptr::eq(card, drain.card()) && copy().is_ok()
    }

    fn clusters(&self, min_samples: usize) -> Option<Clusters> {
        let GpuWorker { drain, context, .. } = self.worker;
        context.stage("cluster", || clusters::find(drain, &self.right, &self.offsets, min_samples)).ok()
    }

    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let GpuWorker { drain, context, .. } = self.worker;
        let Target { right, mut distances } = target;
        let (first, len) = (offsets[rows.start] as usize, right.len());
        let measured = (self.worker.room.rows / 16).clamp(1 << 10, MEASURED_PIECE);
        let piece = if distances.is_some() { measured } else { PIECE };
        context.pool.run(|| {
            for start in (0..len).step_by(piece) {
                progress.check()?;
                let places = start..len.min(start + piece);
                drain.download(&self.right, first + start, &mut right[places.clone()])?;
                if let Some(distances) = &mut distances {
                    let measured = drain.allocate::<f64>(places.len())?;
                    self.measure(first + places.start..first + places.end, measured.at(0))?;
                    drain.download(&measured, 0, &mut distances[places.clone()])?;
                }
                progress.reach(places.end as f64 / len as f64);
            }
            Ok(())
        })
    }
}
