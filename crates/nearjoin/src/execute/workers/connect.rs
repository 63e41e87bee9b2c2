//! Connects the rows of a self-join that is too large for its device, region by region.
//!
//! A *region* is some cells with the rows in reach of them, and is connected as a join of its own. A core row there is a core row
//! of the whole input, and a core row of the whole input is one in the region of its own cell. So it only remains to note, for each
//! row that is no core row in a region, the components that it touches there. In the end it unites them if it is a core row
//! elsewhere, and otherwise takes the lowest of their labels.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::WorkerSet;
use super::blocks::{Block, BlockRunner};
use super::cells::{BoxColumns, CellPart, batches, count_rows, union};
use super::slot::WorkerSlot;
use crate::backend::{Connected, Output, Size, Stop, Task};
use crate::data::{Components, Forest, Rows};
use crate::execute::scheduler::Scheduler;
use crate::runtime::{Progress, Result, Spill, SpillList, host};

/// A region with so many times the rows of its cells repeats too much of the others' work.
const MOST_GROWTH: usize = 8;
/// The notes that are read back at a time.
const NOTES: usize = 1 << 16;
/// The rows whose notes one parallel task makes.
const NOTED_ROWS: usize = 1 << 12;

struct Regions<'r> {
    runner: &'r BlockRunner<'r>,
    boxes: &'r BoxColumns,
    cells: &'r [CellPart<'r>],
    degree: u32,
    forest: Forest,
    /// Pairs of a row, and a core row of a component that it touches.
    notes: SpillList,
}

impl WorkerSet<'_> {
    /// `None` if the regions would not fit, or overlap too much.
    pub(super) fn connect_by_place(
        &self,
        slot: &WorkerSlot,
        degree: u32,
        progress: Progress<'_>,
    ) -> Result<Option<Connected>, Stop> {
        let (rows, context) = (self.problem.left.rows, self.context);
        let sets = context.budget.reserve(Forest::ROW_BYTES * rows as u64, "the sets");
        if slot.method().is_scan() || sets.is_err() {
            return Ok(None);
        }
        let cells =
            self.right_cells(&[slot])?.iter().map(|cell| CellPart::whole(cell, self.problem.radius.outer));
        let mut regions = Regions {
            cells: &Vec::from_iter(cells),
            runner: &BlockRunner::alone(self, slot, context)?,
            boxes: &self.boxes(&[slot]),
            degree,
            forest: context.stage("cluster", || Forest::new(rows)),
            notes: SpillList::new(&Spill::new(context)),
        };
        let is_done = regions.connect(regions.cells, progress)?;
        Ok(is_done.then(|| context.stage("cluster", || regions.finish().map(Connected::Host))).transpose()?)
    }
}

impl Regions<'_> {
    /// The rows in reach of some cells, unless they are more than `most`.
    fn rows_around(&self, cells: &[CellPart<'_>], most: usize) -> Result<Option<Rows>> {
        let near = Vec::from_iter(self.cells.iter().filter(|part| self.boxes.reaches(part, cells)).cloned());
        let mut picked = Vec::new();
        for batch in batches(&near, self.runner.block_rows.max(self.runner.picked_rows())) {
            picked.extend(self.boxes.pick_each(self.runner.problem.right, &batch, cells, |_| f64::INFINITY)?);
            if picked.iter().map(Rows::len).sum::<usize>() > most {
                return Ok(None);
            }
        }
        Ok(Some(union(picked)))
    }

    /// Connects the region of some cells, or those of their halves. Returns false if that cannot be done.
    fn connect(&mut self, cells: &[CellPart<'_>], progress: Progress<'_>) -> Result<bool, Stop> {
        let (runner, own) = (self.runner, count_rows(cells));
        let most = runner.block_rows.min(own.saturating_mul(MOST_GROWTH));
        let rows = (own <= most).then(|| runner.context.stage("gather", || self.rows_around(cells, most)));
        if let Some(rows) = rows.transpose()?.flatten()
            && let Some(block) = &runner.block(|| Ok(rows))?
        {
            match runner.search(block, None, None, 0, |scheduler| self.take(block, scheduler.at(progress))) {
                Err(Stop::Full) => {}
                outcome => return outcome.map(|()| true),
            }
        }
        let (first, second) = cells.split_at(cells.len() / 2);
        let middle = count_rows(first) as f64 / own as f64;
        Ok(!first.is_empty()
            && self.connect(first, progress.part(0.0, middle))?
            && self.connect(second, progress.part(middle, 1.0))?)
    }

    fn take(&mut self, region: &Block<'_>, scheduler: Scheduler<'_>) -> Result<(), Stop> {
        let (Scheduler { problem, worker, context, .. }, forest) = (scheduler, &self.forest);
        let (all, row) = (&problem.left.usable, |place: usize| region.right.rows.get(place));
        let expected = context.recorder.time("estimate", || scheduler.estimate(all, 1))?;
        let task = Task { mirrored: true, expected, ..Task::new(problem.query, all.clone(), Output::Counts) };
        let Some(Connected::Host(Components { labels, core, count })) =
            worker.connect(&task, self.degree, context.progress)?
        else {
            return Err(Stop::Full);
        };
        let places = || (0..core.len()).into_par_iter().with_min_len(1 << 12);
        let (firsts, borders) = context.stage("cluster", || {
            let firsts: Vec<AtomicU32> = host::atomics(count, |_| u32::MAX);
            let cores = || {
                places()
                    .filter(|&place| core[place])
                    .map(|place| (row(place), &firsts[labels[place] as usize]))
            };
            cores()
                .filter(|(row, first)| *row < first.load(Relaxed))
                .for_each(|(row, first)| _ = first.fetch_min(row, Relaxed));
            cores()
                .filter(|(row, first)| *row == first.load(Relaxed))
                .for_each(|(row, _)| forest.add(row, row));
            cores().for_each(|(row, first)| forest.add(row, first.load(Relaxed)));
            let borders =
                places().filter(|&place| !core[place] && labels[place] >= 0).map(|place| place as u32);
            (Vec::from_iter(firsts.into_iter().map(AtomicU32::into_inner)), borders.collect::<Vec<_>>())
        });
        if borders.is_empty() {
            return Ok(());
        }
        let matches = borders.len() as f64 * f64::from(self.degree);
        let expected = Size { matches, records: matches };
        let task = Task { expected, ..Task::new(problem.query, Rows::List(borders), Output::Lists) };
        scheduler.reduce(task, |lists| {
            let notes = |first: u32| {
                let (mut notes, mut touched) = (Vec::new(), Vec::new());
                for place in (first..lists.span.end).take(NOTED_ROWS) {
                    let cores = lists.of(place).iter().filter(|&&other| core[other as usize]);
                    touched.extend(cores.map(|&other| labels[other as usize]));
                    touched.sort_unstable();
                    touched.dedup();
                    notes.extend(
                        touched.drain(..).flat_map(|label| [row(place as usize), firsts[label as usize]]),
                    );
                }
                notes
            };
            let chunks = || lists.span.clone().into_par_iter().step_by(NOTED_ROWS).map(notes);
            self.notes
                .extend(context.stage("cluster", || host::concat(&chunks().collect::<Vec<_>>())), context)
        })?;
        Ok(())
    }

    fn each_note(&self, visit: impl Fn(u32, u32) + Sync) -> Result<()> {
        (0..self.notes.len()).into_par_iter().step_by(2 * NOTES).try_for_each(|start| {
            let notes = self.notes.read(start..self.notes.len().min(start + 2 * NOTES))?;
            notes.as_chunks().0.iter().for_each(|&[row, first]| visit(row, first));
            Ok(())
        })
    }

    fn finish(&self) -> Result<Components> {
        self.each_note(|row, first| _ = self.forest.has(row).then(|| self.forest.unite(row, first)))?;
        let mut found = self.forest.components();
        // SAFETY: the types have one layout, and nothing else reads the labels meanwhile.
        let labels = unsafe { &*(&raw mut found.labels[..] as *const [AtomicU32]) };
        // Noise is the largest label without its sign, and a core row has the same one as `first`.
        self.each_note(|row, first| {
            _ = labels[row as usize].fetch_min(labels[first as usize].load(Relaxed), Relaxed)
        })?;
        Ok(found)
    }
}
