//! One member's part in a task that is dealt. It keeps a *block* of right rows indexed, and runs *batches* of left rows past it.
//!
//! Both are tables of their own, so a worker takes them for a whole small join. What crosses the link depends on the number of
//! blocks, so they get most of the memory.

use std::sync::Mutex;

use rayon::prelude::*;

use super::cells::{Part, Space, union};
use super::member::Member;
use crate::Result;
use crate::budget::Hold;
use crate::context::Context;
use crate::gpu::Streams;
use crate::host::lock;
use crate::monitor::Progress;
use crate::plan::Outline;
use crate::prepare::{Problem, Rows, Table};
use crate::schedule::{Kept, Scheduler, Slice, Task};

/// On a card that is short of memory, one batch crosses the link while another is joined and a third is merged.
const LANES: usize = 3;

pub struct Shift<'s> {
    member: &'s Member,
    pub problem: Problem<'s>,
    outline: Outline,
    pub context: Context<'s>,
    /// Its index of all right rows, if that serves as the only block.
    whole: Option<&'s Kept>,
    pub block_rows: usize,
    pub batch_rows: usize,
    /// Where blocks are indexed, and where batches are joined.
    indexing: Option<Streams>,
    lanes: Vec<Option<Streams>>,
}

/// Some rows of one side as a table.
pub struct Excerpt<'t> {
    pub table: Table<'t>,
    /// Their numbers in the input.
    pub rows: Rows,
}

pub struct Block<'t> {
    pub right: Excerpt<'t>,
    kept: Kept,
    _hold: Hold,
}

impl<'t> Excerpt<'t> {
    fn new(table: &'t Table<'t>, rows: Rows) -> Self {
        Self { table: table.part(&rows), rows }
    }
}

impl<'s> Shift<'s> {
    /// So many `members` share the host's memory. The blocks of a `mirrored` task are never all right rows.
    pub fn new(
        member: &'s Member,
        problem: Problem<'s>,
        (mirrored, members): (bool, usize),
        context: Context<'s>,
    ) -> Result<Self> {
        let whole = if mirrored { None } else { member.index(problem, context)? };
        let (indexed, free) = (member.row_bytes(&problem), context.budget.free() / members as u64);
        let copied = 8 + problem.left.row_size().max(problem.right.row_size()) as u64;
        let listed = 32 + problem.wanted.map_or(0, |_| 12 * (problem.sought() as u64 + 1));
        let (mut indexing, mut lanes) = (None, vec![None]);
        let [block_rows, batch_rows] = if let Some(card) = &member.post.card {
            card.release();
            let available = card.available()? as u64 / 16 * 15;
            let needed = problem.right.usable.len() as u64 * indexed;
            let for_blocks =
                if whole.is_some() { 0 } else { (needed + needed / 4 + (1 << 20)).min(available / 16 * 9) };
            let count = if needed > for_blocks && whole.is_none() { LANES } else { 1 };
            let for_lane = (available - for_blocks) / count as u64;
            indexing = Some(Streams::new(&card.part(for_blocks as usize + (available / 15) as usize))?);
            lanes = (0..count)
                .map(|_| Streams::new(&card.part(for_lane as usize)).map(Some))
                .collect::<Result<_>>()?;
            let values = problem.left.row_size() as u64;
            // A worker leaves a fifth of what the values do not take to the rest of its left rows.
            let in_lane = values + 5 * (indexed - values + listed);
            [
                (for_blocks / 16 * 15 / indexed).min(free / 3 / copied),
                (for_lane / 16 * 15 / in_lane).min(free / 8 / count as u64 / (copied + listed)),
            ]
        } else {
            [free / 3 / (indexed + copied), free / 10 / (indexed + copied + listed)]
        };
        let [block_rows, batch_rows] = [block_rows, batch_rows]
            .map(|rows| (rows as usize).clamp(1, context.tune.block_rows.unwrap_or(usize::MAX)));
        let block_rows = if whole.is_some() { usize::MAX } else { block_rows };
        let outline =
            if whole.is_some() { member.post.outline.clone() } else { member.post.outline.with_one_index() };
        Ok(Self { member, problem, outline, context, whole, block_rows, batch_rows, indexing, lanes })
    }

    pub fn is_whole(&self) -> bool {
        self.whole.is_some()
    }

    /// Indexes some right rows.
    pub fn block(&self, parts: &[Part<'_>]) -> Result<Block<'s>> {
        let (Self { member, problem, context, .. }, all) = (self, self.problem.right);
        if let Some(kept) = self.whole {
            let right = Excerpt { table: all.only(all.usable.clone()), rows: Rows::Span(0..all.rows as u32) };
            return Ok(Block { right, kept: kept.clone(), _hold: context.budget.hold(0) });
        }
        context.recorder.count("blocks", 1);
        let right =
            context.stage("gather", || Excerpt::new(all, union(parts.iter().map(Part::rows).collect())));
        let each_row =
            all.row_size() as u64 + if member.post.card.is_some() { 0 } else { member.row_bytes(problem) };
        let _hold = context.budget.hold(right.rows.len() as u64 * each_row);
        let own = Problem { left: &right.table, right: &right.table, ..*problem };
        let kept = member.start((&self.outline, own), None, self.indexing.as_ref(), *context)?.1;
        Ok(Block { right, kept, _hold })
    }

    /// Those left rows of a batch that may have one of a block's `parts` within their `radius`.
    pub fn batch(
        &self,
        space: &Space,
        [batch, parts]: [&[Part<'_>]; 2],
        radius: impl Fn(u32) -> f64 + Sync,
    ) -> Excerpt<'s> {
        let near = |own: &Part<'_>| {
            let rows = own.rows();
            // A run of rows is cheaper whole than picked over.
            if self.is_whole() || matches!(rows, Rows::Span(_)) {
                return rows;
            }
            let mut boxes: Vec<_> = parts
                .iter()
                .map(|part| (space.gap(&own.cell.bounds, &part.cell.bounds), &part.cell.bounds))
                .collect();
            boxes.retain(|&(gap, _)| gap <= self.problem.radius.outer);
            boxes.sort_by(|a, b| a.0.total_cmp(&b.0));
            // So is a cell that overlaps the block, or has much of it in reach.
            if boxes.first().is_some_and(|nearest| nearest.0 == 0.0)
                || self.problem.wanted.is_none() && boxes.len() > 8
            {
                return rows;
            }
            let reaches = |&row: &u32| {
                let (point, radius) = (space.point(self.problem.left, row), radius(row));
                boxes
                    .iter()
                    .take_while(|(gap, _)| *gap <= radius)
                    .any(|(_, bounds)| space.gap(&point, bounds) <= radius)
            };
            Rows::List(
                (0..rows.len())
                    .into_par_iter()
                    .with_min_len(2048)
                    .map(|place| rows.get(place))
                    .filter(reaches)
                    .collect(),
            )
        };
        self.context
            .stage("gather", || Excerpt::new(self.problem.left, union(batch.par_iter().map(near).collect())))
    }

    /// Runs `work` on each of `items`, on all lanes at once. It is told its lane.
    pub fn on_lanes<T: Sync>(
        &self,
        items: &[T],
        work: impl Fn(usize, usize, &T) -> Result<()> + Sync,
    ) -> Result<()> {
        let rest = Mutex::new(items.iter().enumerate());
        let lane = |lane: usize| {
            let mut next = std::iter::from_fn(|| lock(&rest).next());
            // Its many small steps would each wait for a thread of the pool to wake.
            self.context
                .pool
                .run(|| next.try_for_each(|(place, item)| work(lane, place, item)))
                .inspect_err(|_| lock(&rest).by_ref().for_each(drop))
        };
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..self.lanes.len().min(items.len()))
                .map(|other| scope.spawn(move || lane(other)))
                .collect();
            let ended = |other: std::thread::ScopedJoinHandle<'_, _>| {
                other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            let own = lane(0);
            others.into_iter().map(ended).fold(own, Result::and)
        })
    }

    /// Runs a task of a small `problem` whose right side is a block, and hands `take` its slices.
    pub fn join(
        &self,
        (lane, block): (usize, &Block<'_>),
        problem: Problem<'_>,
        task: Task,
        progress: Progress<'_>,
        mut take: impl FnMut(Slice<'_>, Progress<'_>) -> Result<()>,
    ) -> Result<()> {
        let (worker, _) = self.member.start(
            (&self.outline, problem),
            Some(&block.kept),
            self.lanes[lane].as_ref(),
            self.context,
        )?;
        let scheduler = Scheduler::new(&problem, &*worker, self.context);
        scheduler
            .slices(task, progress)
            .try_for_each(|found| found.and_then(|(slice, progress)| take(slice, progress)))
    }
}
