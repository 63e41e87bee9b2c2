//! What a worker has found for some left rows, and how that gets out.

use std::mem::MaybeUninit;
use std::ops::Range;

use rayon::prelude::*;

use super::cuda::DeviceLists;
use crate::data::{BatchSink, Columns, Target, batch_pairs, row_runs};
use crate::runtime::{Context, Error, Progress, Result};

/// A finished task of a range join.
pub struct Slice<'a> {
    /// From the task's first row to its last.
    pub span: Range<u32>,
    pub pairs: u64,
    /// The records that all its matches would fill. Not meaningful for a mirrored task.
    pub records: u64,
    /// The pairs before each row of the span, and then all of them. Empty for a total, and may be for lists of all left rows that stay on
    /// their device.
    pub offsets: Vec<u64>,
    /// For the outputs that have lists.
    pub lists: Option<Box<dyn Lists + 'a>>,
}

/// A finished task whose slices are made one after another. They cover its span.
pub struct Slices<'a> {
    pub pairs: u64,
    pub each: Box<dyn ExactSizeIterator<Item = Result<Slice<'a>>> + Send + 'a>,
}

/// The right rows that a task has found, still in its worker's own form.
pub trait Lists: Send {
    /// Fills all of `target` with the lists of some rows, counted from the start of the span. `offsets` are the slice's. Lists of
    /// nearest rows have none, and are written all at once.
    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()>;

    /// Turns each right row into that place of `rows`, if it can do that sooner than the host, and says whether it has. They then have
    /// no distances. All lists from one index must get the same `rows`.
    fn renumber(&self, _rows: &[u32]) -> Result<bool> {
        Ok(false)
    }

    /// If they lie in a device's own memory, for work that can go on there.
    fn on_device(&self) -> Option<&DeviceLists<'_>> {
        None
    }
}

impl Slice<'_> {
    /// Appends the pairs of some of its rows. `final_size` is a guess, to save growing again.
    pub fn append_to(
        &self,
        columns: &mut Columns,
        rows: Range<usize>,
        final_size: u64,
        context: Context<'_>,
    ) -> Result<()> {
        let offsets = &self.offsets[rows.start..=rows.end];
        let first = self.span.start + rows.start as u32;
        let count = (offsets[rows.len()] - offsets[0]) as usize;
        let Some(lists) = self.lists.as_ref().filter(|_| count > 0) else { return Ok(()) };
        // SAFETY: `write` and `repeat_rows` fill all that they are given.
        unsafe {
            columns.append(count, final_size, |left, target| {
                lists.write(&self.offsets, rows, target, context.progress)?;
                if !left.is_empty() {
                    context.pool.run(|| repeat_rows(first, offsets, left));
                }
                Ok(())
            })
        }
    }

    /// Hands its pairs to `sink` in batches, reusing `columns` for each.
    pub fn stream(&self, columns: &mut Columns, context: Context<'_>, sink: BatchSink<'_>) -> Result<()> {
        let most = batch_pairs(context.budget);
        let share = |row: usize| self.offsets[row] as f64 / self.pairs as f64;
        for rows in row_runs(&self.offsets, 0..self.span.len(), most) {
            let context = context.during(share(rows.start), share(rows.end));
            context.progress.check()?;
            columns.clear();
            self.append_to(columns, rows, self.pairs.min(most), context)?;
            sink(columns.batch()).map_err(Error::Sink)?;
        }
        Ok(())
    }

    /// Extends a graph's offsets, which end at the total so far, to its own end.
    pub fn extend_offsets(self, offsets: &mut Vec<u64>) {
        if self.span.start == 0 {
            *offsets = self.offsets;
        } else {
            let before = offsets[offsets.len() - 1];
            offsets.resize(self.span.start as usize, before);
            offsets.extend(self.offsets.iter().map(|offset| before + offset));
        }
    }
}

/// Fills `target` with each row number from `first` on, as often as `offsets` says.
fn repeat_rows(first: u32, offsets: &[u64], target: &mut [MaybeUninit<u32>]) {
    let size = (target.len() / rayon::current_num_threads()).clamp(1 << 15, 1 << 19);
    target.par_chunks_mut(size).enumerate().for_each(|(chunk, mut rest)| {
        let mut at = offsets[0] + (chunk * size) as u64;
        let mut row = offsets.partition_point(|&offset| offset <= at) - 1;
        while !rest.is_empty() {
            let len = rest.len().min((offsets[row + 1] - at) as usize);
            let number = MaybeUninit::new(first + row as u32);
            // A short run's end is unpredictable, so write past it. The next runs cover the excess.
            match rest.first_chunk_mut::<40>() {
                Some(ample) if len <= ample.len() => ample.fill(number),
                _ => rest[..len].fill(number),
            }
            (at, row, rest) = (offsets[row + 1], row + 1, &mut rest[len..]);
        }
    });
}
