//! From records to each left row's list of right rows, and from the card to the host. The kernels are in `lists.cu`.

use std::ops::Range;

use nearjoin_cuda::{Buffer, Shape, Stream};
use rayon::prelude::*;

use super::filter::{Pass, Records, Totals};
use super::programs::SORTED_ROWS;
use super::table::address;
use super::{CudaWorker, Halt};
use crate::backend::quota::{Counters, Quota};
use crate::backend::slice::{Lists, Slice};
use crate::backend::worker::{Output, Task};
use crate::data::{Pairing, Target};
use crate::runtime::{Progress, Result, host, lock};

/// Records that are settled between two looks at the monitor.
pub const SETTLED_PIECE: usize = 1 << 24;
/// The candidates for its nearest rows that a row may have, beyond a multiple of those, before they are measured as they come.
const CROWD: usize = 2048;
/// One block sorts each long list. If there are so few, those of this length would leave the card idle for long.
const FEW_LISTS: usize = 64;
const GIANT_LIST: usize = 1 << 16;
/// Entries that are sent between two looks at the monitor.
const PIECE: usize = 1 << 27;
/// Entries whose distances are on the card at once.
const MEASURED_PIECE: usize = 1 << 24;

impl CudaWorker<'_> {
    /// Re-checks the unsure pairs, and adds to the number of `matches` at each left position, unless the output is a total.
    pub(super) fn settle(
        &self,
        task: &Task,
        pass: &Pass<'_>,
        records: &Records,
        matches: &Buffer<u32>,
        progress: Progress<'_>,
    ) -> Result<Totals, Halt> {
        let settle = self.lists.kernel("settle")?;
        let most_blocks = 4 * settle.resident_blocks(Shape::new(0, 256))?;
        let modes = [task.output as u32, task.pairing as u32, task.mirrored.into()];
        let (left, right, eps) = (pass.left.view(), pass.right.view(), self.problem.query.eps);
        // `Round` in `lists.cu`.
        let scale = self.method.product.map_or(self.problem.frame.scale, |product| product.scale);
        let gain = if self.problem.geometry.scoring().is_some() { 1.0 } else { scale };
        let round = [address(&pass.radii), gain.to_bits(), (CROWD + 16 * self.problem.sought()) as u64];
        for start in (0..records.used).step_by(SETTLED_PIECE) {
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
                    matches,
                    &pass.enough,
                    &records.keys.as_ref().map_or(0, |keys| keys.at(start)),
                    &round,
                    &records.totals,
                ],
            )?;
            let [Totals { rechecked, .. }] = self.stream.read(&records.totals, 0)?;
            if progress.cancelled() {
                return Err(Halt::Full);
            }
            // The matrix kernel does not watch the quota itself. Candidates for the nearest rows are still to be measured.
            let (done, is_ahead) =
                (start + count, self.problem.query.is_nearest() || start + count < records.used);
            let spent = self.quota(task).spent(Counters { evaluated: 0, records: done as u64, rechecked });
            if is_ahead && Quota::is_overrun(spent, done as f64 / records.used as f64) {
                return Err(Halt::Overrun);
            }
        }
        Ok(self.totals(&records.totals)?)
    }

    /// Waits for a task's totals, and adds them to the report.
    pub(super) fn totals(&self, totals: &Buffer<Totals>) -> nearjoin_cuda::Result<Totals> {
        let [totals] = self.stream.read(totals, 0)?;
        self.context.recorder.count("evaluated", totals.evaluated);
        self.context.recorder.count("rechecked", totals.rechecked);
        Ok(totals)
    }

    /// Settles the records, and builds as much as the task's output needs.
    pub(super) fn finish(
        &self,
        task: &Task,
        pass: &Pass<'_>,
        records: Records,
        progress: Progress<'_>,
    ) -> Result<Slice<'_>, Halt> {
        let (stream, recorder, left, span) =
            (&self.stream, self.context.recorder, pass.left, task.rows.span());
        let matches = stream.zeros(if task.output == Output::Total { 0 } else { left.len() })?;
        let totals = recorder.time("settle", || self.settle(task, pass, &records, &matches, progress))?;
        if task.output == Output::Total {
            // The filter counts without looking at row numbers.
            let finds_itself = |&place: &usize| self.problem.finds_itself(task.rows.get(place));
            let diagonal =
                || (0..task.rows.len()).into_par_iter().with_min_len(1 << 14).filter(finds_itself).count();
            let pairs = match task.pairing {
                _ if task.mirrored => 2 * totals.pairs,
                Pairing::Others => totals.pairs - diagonal() as u64,
                _ => totals.pairs,
            };
            return Ok(Slice { span, pairs, records: totals.records, offsets: Vec::new(), lists: None });
        }

        recorder.time("order", || {
            let (on_card, pairs) = self.offsets(pass, &span, &matches)?;
            let right = task
                .output
                .has_lists()
                .then(|| self.scatter(pass, &records, &on_card, span.start, pairs))
                .transpose()?
                .map(|(lists, _)| lists);

            // The offsets travel while the lists are filled.
            let stay = task.stays_on_device && right.is_some() && span.len() == self.problem.left.rows;
            let offsets = if stay {
                Vec::new()
            } else {
                self.drain.fetch_into(&on_card, host::roomy(on_card.len()))?
            };

            if let Some(right) = right.as_ref().filter(|_| task.output == Output::SortedLists) {
                self.sort(right, &on_card)?;
            }
            stream.finish()?;
            let extent = Extent::Offsets(span.start, on_card);
            let lists = right.map(|right| Box::new(DeviceLists { worker: self, right, extent }) as _);
            Ok(Slice { span, pairs, records: totals.records, offsets, lists })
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

    /// Each row's matches, in any order, and any keys that they have.
    pub(super) fn scatter(
        &self,
        pass: &Pass<'_>,
        records: &Records,
        offsets: &Buffer<u64>,
        first_row: u32,
        pairs: u64,
    ) -> nearjoin_cuda::Result<(Buffer<u32>, Option<Buffer<f32>>)> {
        let (stream, module, left) = (&self.stream, &self.lists, pass.left);
        let (cursors, lists) = (stream.allocate::<u64>(left.len())?, stream.allocate(pairs as usize)?);
        let keys = records.keys.as_ref().map(|_| stream.allocate(pairs as usize)).transpose()?;
        stream.launch(
            module.kernel("start_cursors")?,
            Shape::covering(left.len()),
            &[&left.view(), offsets, &first_row, &cursors],
        )?;
        stream.launch(
            module.kernel("scatter")?,
            Shape::covering(records.used),
            &[
                &records.slots,
                &address(&records.keys),
                &(records.used as u64),
                &left.view(),
                &pass.right.view(),
                &cursors,
                &lists,
                &address(&keys),
            ],
        )?;
        Ok((lists, keys))
    }

    fn sort(&self, lists: &Buffer<u32>, offsets: &Buffer<u64>) -> nearjoin_cuda::Result<()> {
        let (stream, module, rows) = (&self.stream, &self.lists, offsets.len() - 1);
        let (queue, queued) = (stream.allocate::<u32>(rows)?, stream.zeros::<u32>(2)?);
        stream.launch(
            module.kernel("sort_short")?,
            Shape::covering(rows.div_ceil(SORTED_ROWS) * 32),
            &[lists, offsets, &(rows as u32), &queue, &queued],
        )?;
        let [medium, long] = stream.read(&queued, 0)?.map(|count| count as usize);
        let sort_long = |queue: u64, count| {
            stream.launch(module.kernel("sort_long")?, Shape::new(count, 512), &[lists, offsets, &queue])
        };
        if long <= FEW_LISTS && lists.len() >= GIANT_LIST {
            let mut others = Vec::new();
            for place in rows - long..rows {
                let [row] = stream.read(&queue, place)?;
                let [start, end] = stream.read(offsets, row as usize)?.map(|offset| offset as usize);
                if (GIANT_LIST..self.room.scratch / 32).contains(&(end - start)) {
                    self.sort_giant(lists.at(start), end - start)?;
                } else {
                    others.push(row);
                }
            }
            sort_long(stream.upload(&others)?.at(0), others.len())?;
        } else {
            sort_long(queue.at(rows - long), long)?;
        }
        stream.launch(module.kernel("sort_medium")?, Shape::new(medium, 128), &[lists, offsets, &queue])
    }

    /// Sorts one list with the whole card.
    fn sort_giant(&self, list: u64, len: usize) -> nearjoin_cuda::Result<()> {
        let (stream, bits) = (&self.stream, self.problem.right.rows.next_power_of_two().ilog2());
        let (mut keys, mut rows) = (stream.allocate(len)?, stream.allocate(len)?);
        stream.launch(
            self.lists.kernel("list_keys")?,
            Shape::covering(len),
            &[&list, &(len as u32), &keys, &rows],
        )?;
        stream.sort(&mut keys, &mut rows, 0..bits)?;
        stream.copy(&rows, list)
    }
}

/// A task's lists on the card.
pub struct DeviceLists<'a> {
    pub(super) worker: &'a CudaWorker<'a>,
    pub right: Buffer<u32>,
    pub(super) extent: Extent,
}

pub enum Extent {
    /// Where the list of each row from this one on starts, and then where the last ends. Distances are measured on demand.
    Offsets(u32, Buffer<u64>),
    /// Lists of nearest rows have one length, and their distances.
    Table(Buffer<f64>),
}

impl DeviceLists<'_> {
    /// The stream on which they may be read.
    pub fn drain(&self) -> &Stream {
        &self.worker.drain
    }

    /// Where each list starts, and then where the last ends, unless they are of nearest rows.
    pub fn offsets(&self) -> Option<&Buffer<u64>> {
        if let Extent::Offsets(_, offsets) = &self.extent { Some(offsets) } else { None }
    }

    /// Queues the distances of some entries, for an address on the card. A table gives all of them.
    pub fn measure(&self, entries: Range<usize>, target: u64) -> nearjoin_cuda::Result<()> {
        let CudaWorker { drain, lists: module, reference, .. } = self.worker;
        let (first_row, offsets) = match &self.extent {
            Extent::Offsets(first_row, offsets) => (first_row, offsets),
            Extent::Table(distances) => return drain.copy(distances, target),
        };
        let (rows, from, count) = (offsets.len() as u32 - 1, entries.start as u64, entries.len() as u64);
        drain.launch(
            module.kernel("measure")?,
            Shape::covering(entries.len()),
            &[&self.right, offsets, &rows, first_row, &from, &count, reference, &target],
        )
    }
}

impl Lists for DeviceLists<'_> {
    fn on_device(&self) -> Option<&DeviceLists<'_>> {
        Some(self)
    }

    fn renumber(&self, rows: &[u32]) -> Result<bool> {
        let CudaWorker { drain, lists: module, right, context, .. } = self.worker;
        let uploaded = lock(&right.numbers).as_ref().map(|numbers| numbers.at(0));
        // No lock is held meanwhile, since this thread may take up another lane's work while it waits.
        let numbers = match uploaded.ok_or(()).or_else(|()| {
            let numbers = context.pool.run(|| drain.upload(rows))?;
            Ok(lock(&right.numbers).get_or_insert(numbers).at(0))
        }) {
            Err(nearjoin_cuda::Error::OutOfMemory(_)) => return Ok(false),
            numbers => numbers?,
        };
        let count = self.right.len();
        drain.launch(
            module.kernel("renumber")?,
            Shape::covering(count),
            &[&self.right, &(count as u64), &numbers],
        )?;
        Ok(true)
    }

    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let CudaWorker { drain, context, room, .. } = self.worker;
        let Target { right, mut distances } = target;
        let (first, len) = (offsets.get(rows.start).map_or(0, |&offset| offset as usize), right.len());
        let is_measured = distances.is_some() && matches!(self.extent, Extent::Offsets(..));
        let piece = if is_measured { (room.scratch / 16).clamp(1 << 10, MEASURED_PIECE) } else { PIECE };
        context.pool.run(|| {
            for start in (0..len).step_by(piece) {
                progress.check()?;
                let places = start..len.min(start + piece);
                drain.download(&self.right, first + start, &mut right[places.clone()])?;
                match (&mut distances, &self.extent) {
                    (None, _) => {}
                    (Some(target), Extent::Table(own)) => {
                        drain.download(own, start, &mut target[places.clone()])?
                    }
                    (Some(target), Extent::Offsets(..)) => {
                        let measured = drain.allocate::<f64>(places.len())?;
                        self.measure(first + places.start..first + places.end, measured.at(0))?;
                        drain.download(&measured, 0, &mut target[places.clone()])?;
                    }
                }
                progress.reach(places.end as f64 / len as f64);
            }
            Ok(())
        })
    }
}
