//! From records to each left row's list of right rows, and from the card to the host. The kernels are in `lists.cu`.

use std::ops::Range;

use nearjoin_cuda::{Buffer, Shape};

use super::GpuWorker;
use super::filter::Records;
use super::layout::Layout;
use crate::Result;
use crate::monitor::Progress;
use crate::schedule::{Goal, Keep, Lists, Slice, Target, Task};

/// Entries that are sent between two looks at the monitor.
const PIECE: usize = 1 << 27;
/// Entries whose distances are on the card at once.
const MEASURED_PIECE: usize = 1 << 24;

impl GpuWorker<'_> {
    /// Settles the records, and builds as much as the task's goal needs.
    pub(super) fn finish(
        &self,
        task: &Task,
        left: &Layout,
        records: Records,
    ) -> nearjoin_cuda::Result<Slice<'_>> {
        let (stream, module, span) = (&self.stream, &self.lists, task.rows.span());
        let matches = stream.zeros::<u32>(if task.goal == Goal::Total { 0 } else { left.len() })?;
        let totals = self.recorder.time("settle", || {
            let settle = module.kernel("settle")?;
            let blocks = records.used.div_ceil(256).min(16 * settle.resident_blocks(256)?);
            let (goal, keep, mirrored) = (task.goal as u32, task.keep as u32, u32::from(task.mirrored));
            stream.launch(
                settle,
                Shape { blocks, threads: 256 },
                &[
                    &records.slots,
                    &(records.used as u64),
                    &left.view(),
                    &self.right.view(),
                    &self.reference,
                    &self.problem.eps,
                    &goal,
                    &keep,
                    &mirrored,
                    &matches,
                    &records.totals,
                ],
            )?;
            stream.read(&records.totals, 0).map(|[totals]| totals)
        })?;
        self.recorder.count("evaluated", totals.evaluated);
        self.recorder.count("rechecked", totals.rechecked);
        if task.goal == Goal::Total {
            // The filter counts without looking at row numbers, and every row matches itself.
            let diagonal = if task.keep == Keep::Others { left.len() as u64 } else { 0 };
            let pairs = if task.mirrored { 2 * totals.pairs } else { totals.pairs - diagonal };
            return Ok(Slice { span, pairs, records: totals.records, offsets: Vec::new(), lists: None });
        }

        self.recorder.time("order", || {
            let lengths = stream.zeros::<u32>(span.len())?;
            let each_position = Shape::covering(left.len());
            stream.launch(
                module.kernel("lengths_by_row")?,
                each_position,
                &[&left.view(), &matches, &span.start, &lengths],
            )?;
            let on_card = stream.prefix_sums(&lengths)?;
            let [pairs] = stream.read(&on_card, span.len())?;
            let right = (task.goal != Goal::Counts)
                .then(|| self.scatter(left, &records, &on_card, span.start, pairs))
                .transpose()?;

            // The offsets travel while the lists are filled.
            let mut offsets = crate::host::roomy(on_card.len());
            self.drain.download(&on_card, 0, &mut offsets.spare_capacity_mut()[..on_card.len()])?;
            // SAFETY: the download filled them.
            unsafe { offsets.set_len(on_card.len()) };

            if let Some(right) = right.as_ref().filter(|_| task.goal == Goal::SortedLists) {
                self.sort(right, &on_card)?;
            }
            stream.finish()?;
            let lists = right.map(|right| {
                Box::new(CardLists { worker: self, right, offsets: on_card, first_row: span.start }) as _
            });
            Ok(Slice { span, pairs, records: 0, offsets, lists })
        })
    }

    fn scatter(
        &self,
        left: &Layout,
        records: &Records,
        offsets: &Buffer<u64>,
        first_row: u32,
        pairs: u64,
    ) -> nearjoin_cuda::Result<Buffer<u32>> {
        let (stream, module) = (&self.stream, &self.lists);
        let (cursors, lists) = (stream.allocate::<u64>(left.len())?, stream.allocate(pairs as usize)?);
        stream.launch(
            module.kernel("start_cursors")?,
            Shape::covering(left.len()),
            &[&left.view(), offsets, &first_row, &cursors],
        )?;
        stream.launch(
            module.kernel("scatter")?,
            Shape::covering(records.used),
            &[&records.slots, &(records.used as u64), &left.view(), &self.right.view(), &cursors, &lists],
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
            Shape { blocks: long, threads: 512 },
            &[lists, offsets, &queue.at(rows - long)],
        )?;
        stream.launch(
            module.kernel("sort_medium")?,
            Shape { blocks: medium, threads: 128 },
            &[lists, offsets, &queue],
        )
    }
}

/// A slice's lists on the card: 4 bytes for each neighbour.
struct CardLists<'a> {
    worker: &'a GpuWorker<'a>,
    right: Buffer<u32>,
    offsets: Buffer<u64>,
    first_row: u32,
}

impl Lists for CardLists<'_> {
    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let GpuWorker { drain, lists: module, reference, pool, .. } = self.worker;
        let Target { right, mut distances } = target;
        let (first, len) = (offsets[rows.start] as usize, right.len());
        let piece = if distances.is_some() { MEASURED_PIECE } else { PIECE };
        pool.run(|| {
            for start in (0..len).step_by(piece) {
                progress.check()?;
                let places = start..len.min(start + piece);
                drain.download(&self.right, first + start, &mut right[places.clone()])?;
                if let Some(distances) = &mut distances {
                    let measured = drain.allocate::<f64>(places.len())?;
                    let (rows, from, count) =
                        (self.offsets.len() as u32 - 1, (first + start) as u64, places.len() as u64);
                    drain.launch(
                        module.kernel("measure")?,
                        Shape::covering(places.len()),
                        &[
                            &self.right,
                            &self.offsets,
                            &rows,
                            &self.first_row,
                            &from,
                            &count,
                            reference,
                            &measured,
                        ],
                    )?;
                    drain.download(&measured, 0, &mut distances[places.clone()])?;
                }
                progress.reach(places.end as f64 / len as f64);
            }
            Ok(())
        })
    }
}
