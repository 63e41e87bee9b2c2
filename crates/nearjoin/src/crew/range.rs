//! A range join that is dealt.
//!
//! A unit joins its cells against the right cells in reach. In a mirrored join its cells are the blocks instead. Each is joined
//! with itself and with the cells that come after it, and a pair between the two goes to both its rows.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Crew;
use super::cells::{Part, batches};
use super::deal::{Deal, Stop};
use super::deque::Unit;
use super::member::Member;
use super::pieces::{Merged, Piece, Sorter};
use super::shift::{Block, Excerpt, Shift};
use crate::host::lock;
use crate::monitor::Progress;
use crate::prepare::Problem;
use crate::schedule::{Goal, Keep, Slice, Task};
use crate::{Error, Result};

/// What was found.
#[derive(Default)]
struct Harvest {
    pieces: Vec<Piece>,
    /// Only for a total.
    pairs: u64,
    records: u64,
}

/// One unit on one member.
struct Round<'r> {
    deal: &'r Deal<'r>,
    shift: &'r Shift<'r>,
    harvest: Mutex<Harvest>,
    /// The bytes that all units' pieces may still take.
    room: &'r AtomicU64,
}

impl Crew<'_> {
    /// Returns `None` if the pieces outgrow their room.
    pub(super) fn deal_range(
        &self,
        members: &[&Member],
        task: &Task,
        progress: Progress<'_>,
    ) -> Result<Option<Slice<'_>>, Stop> {
        let batch = self.context.tune.batch.map_or(u64::MAX, |batch| batch.saturating_mul(64));
        let room = &AtomicU64::new(if task.rows.len() == 1 { u64::MAX } else { self.room(task).min(batch) });
        let all = Mutex::new(Harvest::default());
        let outcome = self.run(members, task, progress, &|deal, shift, unit, progress| {
            let round = Round { deal, shift, harvest: Mutex::default(), room };
            let (outcome, mut own) = (round.run(unit, progress), lock(&round.harvest));
            if outcome.is_ok() {
                let mut all = lock(&all);
                (all.pairs, all.records) = (all.pairs + own.pairs, all.records + own.records);
                all.pieces.append(&mut own.pieces);
            }
            room.fetch_add(own.pieces.iter().map(Piece::bytes).sum(), Relaxed);
            outcome
        });
        match outcome {
            Err(Stop::Failed(Error::ResultTooLarge { .. })) => return Ok(None),
            outcome => outcome?,
        }
        let (Harvest { pieces, pairs, records }, span) = (std::mem::take(&mut *lock(&all)), task.rows.span());
        // A count of two tables takes each row for its own neighbour.
        let counts_own = task.keep == Keep::Others
            && (task.goal == Goal::Counts || task.goal == Goal::Total && !task.mirrored);
        if task.goal == Goal::Total {
            let pairs = pairs - if counts_own { task.rows.len() as u64 } else { 0 };
            return Ok(Some(Slice { span, pairs, records, offsets: Vec::new(), lists: None }));
        }
        let merged = Merged {
            pieces,
            first_row: span.start,
            sorted: task.goal == Goal::SortedLists,
            problem: self.problem,
            context: self.context,
        };
        let offsets =
            self.context.stage("merge", || merged.offsets(span.len(), counts_own.then_some(&task.rows)));
        let lists = (task.goal != Goal::Counts).then(|| Box::new(merged) as _);
        Ok(Some(Slice { pairs: offsets[span.len()], span, records, offsets, lists }))
    }
}

impl Round<'_> {
    fn reaches(&self, part: &Part<'_>, others: &[Part<'_>]) -> bool {
        let (space, radius) = (self.deal.space, self.shift.problem.radius.outer);
        others.iter().any(|other| space.gap(&part.cell.bounds, &other.cell.bounds) <= radius)
    }

    /// The share of the whole task's workload that lies between these rows.
    fn share(&self, left: &[Part<'_>], right: &[Part<'_>]) -> f64 {
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        pairs.map(|(a, b)| self.deal.workload(a.cell, b.cell) * a.len() as f64 * b.len() as f64).sum::<f64>()
            / self.deal.total
    }

    fn run(&self, unit: &Unit, progress: Progress<'_>) -> Result<()> {
        let Self { deal, shift, .. } = *self;
        let [own, others] = [&unit.own, &unit.others]
            .map(|cells| Vec::from_iter(deal.left[cells.clone()].iter().map(|cell| Part::whole(cell))));
        let blocks = if deal.mirrored {
            batches(&own, shift.block_rows)
        } else {
            let first = if deal.task.keep == Keep::Later { deal.task.rows.span().start + 1 } else { 0 };
            let right = deal.right.iter().filter(|cell| cell.rows.span().end > first).map(Part::whole);
            batches(&Vec::from_iter(right.filter(|part| self.reaches(part, &own))), shift.block_rows)
        };
        for (place, parts) in blocks.iter().enumerate() {
            let mut left = if deal.mirrored {
                [&blocks[place + 1..].concat()[..], &others].concat()
            } else {
                own.clone()
            };
            left.retain(|part| self.reaches(part, parts));
            // The first blocks of a mirrored join have the most rows after them.
            let done = |blocks_done: usize| blocks_done as f64 / blocks.len() as f64;
            let [from, to] = [place, place + 1]
                .map(done)
                .map(|done| if deal.mirrored { done * (2.0 - done) } else { done });
            let block = &shift.block(parts)?;
            let mut work: Vec<_> = deal.mirrored.then_some(None).into_iter().collect();
            work.extend(batches(&left, shift.batch_rows).into_iter().map(Some));
            shift.on_lanes(&work, |lane, step, batch| {
                let progress = progress
                    .part(from, to)
                    .part(step as f64 / work.len() as f64, (step + 1) as f64 / work.len() as f64);
                let Some(batch) = batch else {
                    return self.meet((lane, block), None, self.share(parts, parts), progress);
                };
                let left = shift.batch(deal.space, [batch, parts], |_| shift.problem.radius.outer);
                self.meet((lane, block), Some(&left), self.share(batch, parts), progress)
            })?;
        }
        Ok(())
    }

    /// Joins a batch, or else the block itself, against a block.
    fn meet(
        &self,
        (lane, block): (usize, &Block<'_>),
        batch: Option<&Excerpt<'_>>,
        share: f64,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (&Self { deal, shift, .. }, whole) = (self, self.deal.task);
        let (left, right) = (batch.unwrap_or(&block.right), &block.right);
        if left.rows.len() == 0 {
            return Ok(());
        }
        let (keep, filter) = if batch.is_some() { (Keep::All, whole.keep) } else { (whole.keep, Keep::All) };
        let task = Task {
            expected: whole.expected.times(share),
            ..Task::new(left.table.usable.clone(), whole.goal, keep)
        };
        let both_ways = deal.mirrored && batch.is_some();
        let mut sorter = Sorter::new([&left.rows, &right.rows], filter, both_ways, shift.context);
        shift.join(
            (lane, block),
            Problem { left: &left.table, right: &right.table, ..shift.problem },
            task,
            progress,
            |slice, progress| {
                let times = 1 + u64::from(both_ways);
                let mut harvest = lock(&self.harvest);
                (harvest.pairs, harvest.records) =
                    (harvest.pairs + times * slice.pairs, harvest.records + times * slice.records);
                drop(harvest);
                sorter.take(&slice, progress, |pieces| {
                    let bytes = pieces.iter().map(Piece::bytes).sum();
                    let full = Error::ResultTooLarge { pairs: 0, bytes, available: 0 };
                    self.room
                        .fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes))
                        .map_err(|_| full)?;
                    lock(&self.harvest).pieces.extend(pieces);
                    Ok(())
                })
            },
        )
    }
}
