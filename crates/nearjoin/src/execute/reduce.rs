//! Reductions: results that are made from the lists of a range join, without ever holding them all.

use std::ops::Range;

use super::scheduler::Scheduler;
use crate::backend::{DeviceLists, Lists, Slice, Task};
use crate::data::{Columns, batch_pairs, row_runs};
use crate::runtime::Result;

/// The lists of consecutive left rows. One that takes no part has an empty list.
pub struct Listed<'a> {
    pub span: Range<u32>,
    offsets: &'a [u64],
    /// All of them.
    pub right: &'a [u32],
}

impl<'a> Listed<'a> {
    /// Its rows in runs that have at most so many entries, unless one row has more. Every run has an entry.
    pub fn runs(&self, most: u64) -> impl Iterator<Item = Range<u32>> {
        let runs = row_runs(self.offsets, 0..self.span.len(), most.min(self.right.len() as u64));
        runs.map(|rows| self.span.start + rows.start as u32..self.span.start + rows.end as u32)
    }

    #[inline]
    pub fn of(&self, row: u32) -> &'a [u32] {
        let at = |row: u32| (self.offsets[(row - self.span.start) as usize] - self.offsets[0]) as usize;
        &self.right[at(row)..at(row + 1)]
    }
}

impl Scheduler<'_> {
    /// Runs a task that has lists, and returns the number of their entries. `take` gets them in the order of their rows, a few
    /// million entries at a time.
    pub fn reduce(self, task: Task, take: impl FnMut(Listed<'_>) -> Result<()>) -> Result<u64> {
        self.reduce_unless(task, |_, _| Ok(false), take)
    }

    /// The same, but a slice whose lists lie on a device is first offered to `on_device`, which says whether it has taken it there.
    pub fn reduce_unless(
        self,
        task: Task,
        mut on_device: impl FnMut(&Slice<'_>, &DeviceLists<'_>) -> Result<bool>,
        mut take: impl FnMut(Listed<'_>) -> Result<()>,
    ) -> Result<u64> {
        let (mut columns, mut entries) = (Columns::new(false, false), 0);
        self.start(task)?.finish(|slice, context| {
            let (offsets, first, rows) = (&slice.offsets, slice.span.start, slice.span.len());
            entries += slice.pairs;
            let there = slice.lists.as_deref().and_then(Lists::on_device);
            if there.map_or(Ok(false), |lists| on_device(&slice, lists))? {
                return Ok(());
            }
            let runs: Vec<_> = row_runs(offsets, 0..rows, 4 * batch_pairs(context.budget)).collect();
            // Rows at the end that have no match are visited too.
            let last = runs.last().map_or(0, |run| run.end)..rows;
            runs.into_iter().chain([last]).filter(|rows| !rows.is_empty()).try_for_each(|rows| {
                context.progress.check()?;
                columns.clear();
                slice.append_to(&mut columns, rows.clone(), 0, context.during(0.0, 0.0))?;
                let span = first + rows.start as u32..first + rows.end as u32;
                take(Listed { span, offsets: &offsets[rows.start..=rows.end], right: &columns.right })
            })
        })?;
        Ok(entries)
    }
}
