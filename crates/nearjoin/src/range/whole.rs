//! Runs a range join to its end, for the results that are returned whole: lists and counts.

use crate::budget::Hold;
use crate::join::Run;
use crate::prepare::EqualRows;
use crate::schedule::{Goal, Keep, Task};
use crate::sink::{Columns, extend_offsets};
use crate::{Result, host};

/// A count groups equal rows once the average row has this many twins.
const TWINS_TO_GROUP: usize = 1024;

impl Run<'_> {
    /// The task of a whole result, which has room in `columns`.
    pub(super) fn admitted(&self, goal: Goal, keep: Keep, columns: &mut Columns) -> Result<Task> {
        let rows = self.rows;
        columns.charge_to(self.context.budget);
        let mut task = self.task(rows, goal, keep)?;
        let (most, hint) =
            (rows.len() as u64 * self.problem().right.usable.len() as u64, self.context.tune.estimate);
        // A guess is no ground for a refusal, nor for going ahead with what may not fit.
        if hint.is_none()
            && self.guessed(rows).is_some()
            && columns.bytes(most) > self.context.budget.reservable()
        {
            task.expected = self.scheduler.estimate(rows, 1)?;
        }
        let refusal = |task: &Task| columns.admit(task.expected_pairs() as u64);
        if refusal(&task).is_err() {
            // One crowded row can mislead a small sample, so look closer unless the result is hopeless.
            let hopeless = hint.is_none() && columns.admit(task.expected_pairs() as u64 / 256).is_err();
            if !hopeless {
                task.expected = self.scheduler.estimate(rows, 16)?;
            }
            refusal(&task)?;
        }
        let expected = task.expected_pairs() as u64;
        columns.expect(expected)?;
        task.spare_bytes = columns.spare_bytes(expected);
        Ok(task)
    }

    /// Fills `columns`, and `offsets` if given, and returns their length.
    pub(super) fn collect(
        &self,
        goal: Goal,
        keep: Keep,
        columns: &mut Columns,
        mut offsets: Option<&mut Vec<u64>>,
    ) -> Result<u64> {
        if self.is_idle() {
            return Ok(0);
        }
        let _offsets = offsets.is_some().then(|| self.hold_numbers()).transpose()?;
        let (task, rows) = (self.admitted(goal, keep, columns)?, self.rows);
        let expected = task.expected_pairs() as u64;
        let started =
            columns.fault_in_during(expected, self.idle_threads(), || self.scheduler.start(task))?;
        started.finish(|slice, progress| {
            let so_far = columns.right.len() as u64 + slice.pairs;
            let guess = if slice.span.end == rows.span().end { 0 } else { expected.max(so_far) / 4 * 5 };
            columns.append(&slice, 0..slice.span.len(), guess, self.context.pool, progress)?;
            if let Some(offsets) = &mut offsets {
                extend_offsets(offsets, slice);
            }
            Ok(())
        })?;
        columns.trim();
        Ok(columns.right.len() as u64)
    }

    /// Reserves a result's number for each left row.
    fn hold_numbers(&self) -> Result<Hold> {
        self.context
            .budget
            .reserve(8 * self.problem().left.rows as u64, "the result's number for each left row")
    }

    pub(super) fn equal_rows(&self) -> Option<EqualRows> {
        let left = self.problem().left;
        self.context.stage("prepare", || {
            self.plain.then(|| EqualRows::find(left, TWINS_TO_GROUP, self.context.budget))?
        })
    }

    /// The number of entries in the graph.
    pub(super) fn count(&self) -> Result<u64> {
        if let Some(equal) = self.equal_rows() {
            return Ok(self.count_rows(Some(equal))?.iter().sum());
        }
        let mut total = 0;
        let task = self.task(&self.problem().left.usable, Goal::Total, Keep::Others)?;
        self.scheduler.start(task)?.finish(|slice, _| {
            total += slice.pairs;
            Ok(())
        })?;
        Ok(total)
    }

    pub(super) fn count_rows(&self, equal: Option<EqualRows>) -> Result<Vec<u64>> {
        let (left, _counts) = (self.problem().left, self.hold_numbers()?);
        let mut counts: Vec<u64> = host::zeros(left.rows);
        if self.is_idle() {
            return Ok(counts);
        }
        let rows = equal.as_ref().map_or(&left.usable, |equal| &equal.leaders);
        self.scheduler.start(self.task(rows, Goal::Counts, Keep::Others)?)?.finish(|slice, _| {
            let lengths = slice.offsets.windows(2).map(|ends| ends[1] - ends[0]);
            counts[slice.span.start as usize..]
                .iter_mut()
                .zip(lengths)
                .for_each(|(count, length)| *count = length);
            Ok(())
        })?;
        for &(row, leader) in equal.iter().flat_map(|equal| &equal.followers) {
            counts[row as usize] = counts[leader as usize];
        }
        Ok(counts)
    }
}
