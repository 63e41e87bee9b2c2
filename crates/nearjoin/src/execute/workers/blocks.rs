//! One worker's part in a partitioned task. It keeps a *block* of right rows indexed, and runs *batches* of left rows past it.
//!
//! Both are tables of their own, so a worker takes them for a whole small join. What crosses the link depends on the number of
//! blocks, so they get most of the memory.

use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use super::WorkerSet;
use super::cells::{BoxColumns, CellPart, union};
use super::partition::Partition;
use super::slot::WorkerSlot;
use crate::backend::{Backend, BuiltIndex, Division, Size, Stop};
use crate::data::{Rows, Table};
use crate::execute::merge::{Merge, Remainder, SmallJoin};
use crate::execute::scheduler::Scheduler;
use crate::index::Method;
use crate::runtime::{Context, Hold, Pool, Progress, Result, Roster, lock, run_ahead};
use crate::space::Problem;

/// On a device that is short of memory, one batch crosses the link while others are joined. More would make them too small.
const LANES: usize = 4;
/// A lane has room for so many rows, since a device pads even one to a whole tile.
const LEAST_LANE_ROWS: u64 = 1024;
/// What a lane needs for each record and for each match, with the share of its room that those get, and a margin.
const RECORD_BYTES: f64 = 52.0;
const MATCH_BYTES: f64 = 20.0;
/// The same for each row of a block that is joined with itself.
const OWN_ROW_BYTES: u64 = 180;

/// About the most records of a row with so many matches, under an index. An estimate from a thinned block has one for each match.
pub fn compact_records(matches: f64) -> f64 {
    matches.min(16.0 + matches / 16.0)
}

pub struct BlockRunner<'s> {
    slot: &'s WorkerSlot,
    roster: &'s Roster,
    pub problem: Problem<'s>,
    pub context: Context<'s>,
    /// Whether a pair between a batch and a block goes to both its rows.
    mirrored: bool,
    /// Its index of all right rows, if that serves as the only block, and otherwise what builds the blocks' indexes.
    whole: Option<Arc<dyn BuiltIndex>>,
    backend: Arc<dyn Backend>,
    pub block_rows: usize,
    pub batch_rows: usize,
    lanes: usize,
}

/// A small join against a block, ready for a lane.
pub struct Turn<'t> {
    /// `None` for the block itself.
    pub left: Option<Subset<'t>>,
    /// [`Problem::limits`].
    pub limits: Option<Vec<f64>>,
    pub expected: Size,
}

/// Some rows of one side as a table.
pub struct Subset<'t> {
    pub table: Table<'t>,
    /// Their numbers in the input.
    pub rows: Rows,
}

/// Left rows that have been picked for a block.
pub struct Batch {
    /// Some of each of several cells.
    rows: Vec<Rows>,
    /// The share of the task's workload that they have with it.
    pub share: f64,
}

pub struct Block<'t> {
    pub right: Subset<'t>,
    index: Arc<dyn BuiltIndex>,
    _hold: Hold,
}

impl<'t> Subset<'t> {
    pub fn new(table: &'t Table<'t>, rows: Rows) -> Self {
        Self { table: table.part(&rows), rows }
    }
}

impl<'s> BlockRunner<'s> {
    /// So many `sharers` divide the host's memory. The blocks of a `mirrored` task are never all right rows.
    pub fn new(
        set: &'s WorkerSet<'_>,
        slot: &'s WorkerSlot,
        &Partition { task, mirrored, .. }: &Partition<'_>,
        sharers: usize,
        context: Context<'s>,
    ) -> Result<Self> {
        let whole = if mirrored { None } else { slot.index(set.problem, context)? };
        let Size { matches, records } = task.expected.times(1.0 / task.rows.len() as f64);
        let records = if slot.method().is_scan() { records } else { records.min(compact_records(matches)) };
        let found = (RECORD_BYTES * records).max(MATCH_BYTES * matches) as u64;
        // Under an index, nearly all the work of a mirrored task lies within its blocks, and one lane takes that.
        let (lanes, own) = if mirrored && !slot.method().is_scan() { (1, OWN_ROW_BYTES) } else { (LANES, 0) };
        Self::sized(set, slot, whole, [sharers, lanes], [found, own], context)
            .map(|runner| Self { mirrored, ..runner })
    }

    /// For one worker that runs one thing at a time, on blocks of its own.
    pub fn alone(set: &'s WorkerSet<'_>, slot: &'s WorkerSlot, context: Context<'s>) -> Result<Self> {
        Self::sized(set, slot, None, [1, 1], [0, 0], context)
    }

    /// Of a lane in a device's own memory, what a left row finds takes `found` bytes, and a row of the block `own`.
    fn sized(
        set: &'s WorkerSet<'_>,
        slot: &'s WorkerSlot,
        mut whole: Option<Arc<dyn BuiltIndex>>,
        [sharers, most_lanes]: [usize; 2],
        [found, own]: [u64; 2],
        context: Context<'s>,
    ) -> Result<Self> {
        let (problem, mut backend, mut lanes) = (set.problem, slot.plan.backend.clone(), 1);
        let (indexed, free) = (slot.row_bytes(&problem), context.budget.free() / sharers as u64);
        let copied = 8 + problem.left.row_size().max(problem.right.row_size()) as u64;
        let listed = 32 + problem.query.k.map_or(0, |_| 12 * (problem.sought() as u64 + 1));
        let rows = if slot.is_host() {
            [free / 3 / (indexed + copied), free / 10 / (indexed + copied + listed)]
        } else {
            backend.release();
            let available = backend.available(context)? / 16 * 15;
            let needed = problem.right.usable.len() as u64 * indexed;
            // Under an index, smaller blocks cost little more, and leave room for fewer and larger batches.
            let most = available / 16 * if found > 0 && !slot.method().is_scan() { 4 } else { 9 };
            let most = most.min(available / (indexed + own) * indexed);
            let for_blocks = if whole.is_some() { 0 } else { (needed + needed / 4 + (1 << 20)).min(most) };
            let roomy = ((available - for_blocks) / (LEAST_LANE_ROWS * indexed)).max(1) as usize;
            lanes = if needed > for_blocks && whole.is_none() { most_lanes.min(roomy) } else { 1 };
            let lane_bytes = (available - for_blocks) / lanes as u64;
            let division = Division { index_bytes: for_blocks + available / 15, lanes, lane_bytes };
            match &whole {
                Some(index) => whole = index.divided(division)?.or(whole),
                None => backend = backend.divided(division)?.unwrap_or(backend),
            }
            // A worker leaves up to half of what the values do not take to the rest of its left rows.
            let values = problem.left.row_size() as u64;
            let found = problem.query.k.map_or(found, |_| found + 12 * listed);
            let in_lane = values + (5 * (indexed - values + 32) / 2).max(indexed - values + found);
            [
                (for_blocks / 16 * 15 / indexed).min(free / 6 / copied),
                (lane_bytes / 16 * 15 / in_lane).min(free / 16 / lanes as u64 / (copied + listed)),
            ]
        };
        let [block_rows, batch_rows] =
            rows.map(|rows| (rows as usize).clamp(1, context.tune.block_rows.unwrap_or(usize::MAX)));
        let block_rows = if whole.is_some() { usize::MAX } else { block_rows };
        Ok(Self {
            slot,
            roster: &set.roster,
            problem,
            context,
            mirrored: false,
            whole,
            backend,
            block_rows,
            batch_rows,
            lanes,
        })
    }

    /// The rows in a block that is joined with itself, where each row has so many records. On the host, a block whose records fit
    /// at once evaluates each pair once.
    pub fn mirrored_rows(&self, records: f64) -> usize {
        let fitting = self.context.budget.free() as f64 / 64.0 / records;
        if self.slot.is_host() {
            (fitting as usize).clamp(self.block_rows.div_ceil(4), self.block_rows)
        } else {
            self.block_rows
        }
    }

    fn method(&self) -> &Method {
        if self.whole.is_some() { self.slot.method() } else { self.slot.method().with_one_index() }
    }

    /// Indexes the right rows that `rows` gives, unless all are indexed. `None` if it gives none.
    pub fn block(&self, rows: impl FnOnce() -> Result<Rows> + Send) -> Result<Option<Block<'s>>> {
        self.gather_block(self.context.pool, rows)?.map(|right| self.index(right)).transpose()
    }

    /// The first half of that, with the block's room on the host.
    pub fn gather_block(
        &self,
        pool: &Pool,
        rows: impl FnOnce() -> Result<Rows> + Send,
    ) -> Result<Option<(Subset<'s>, Hold)>> {
        let (Self { slot, problem, context, .. }, all) = (self, self.problem.right);
        if self.whole.is_some() {
            let right = Subset { table: all.only(all.usable.clone()), rows: Rows::Span(0..all.rows as u32) };
            return Ok(Some((right, context.budget.hold(0))));
        }
        let right =
            Context { pool, ..*context }.stage("gather", || rows().map(|rows| Subset::new(all, rows)))?;
        let each_row = all.row_size() as u64 + if slot.is_host() { slot.row_bytes(problem) } else { 0 };
        let rows = right.rows.len() as u64;
        Ok((rows > 0).then(|| (right, context.budget.hold(rows * each_row))))
    }

    /// The second half.
    pub fn index(&self, (right, _hold): (Subset<'s>, Hold)) -> Result<Block<'s>> {
        let Self { problem, context, .. } = self;
        if let Some(index) = self.whole.clone() {
            return Ok(Block { right, index, _hold });
        }
        context.recorder.count("blocks", 1);
        context.recorder.count("block-rows", right.rows.len() as u64);
        let (own, method) =
            self.method().fitted(Problem { left: &right.table, right: &right.table, ..*problem });
        let index = self.backend.build(own, method, *context)?.index;
        Ok(Block { right, index, _hold })
    }

    /// Hands `take` what `prepare` makes on a pool for each of so many blocks. While a device joins one, the host prepares the next.
    pub fn for_blocks<T: Send>(
        &self,
        count: usize,
        prepare: impl Fn(&Pool, usize) -> T + Sync,
        take: impl FnMut(T) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        if self.slot.is_host() || count < 2 {
            return (0..count).map(|place| prepare(self.context.pool, place)).try_for_each(take);
        }
        // In the lanes' pool, a lane that waits for a short step would take up a long one of these. Several lanes
        // keep most cores busy themselves.
        let pool = &Pool::new(self.context.pool.threads().div_ceil(self.lanes))?;
        run_ahead(0..count, 1, |_, place| prepare(pool, place), take)
    }

    /// The most left rows to pick from at a time.
    pub fn picked_rows(&self) -> usize {
        if self.slot.is_host() {
            self.batch_rows
        } else {
            self.batch_rows.max(self.context.budget.free() as usize / 256)
        }
    }

    /// Those of some `left` rows that may have one of a block's `parts` within their `radius`. Few rows of a cell beside the block do, so
    /// one batch may serve many cells. `share` gives that of each.
    pub fn batches(
        &self,
        pool: &Pool,
        boxes: &BoxColumns,
        [left, parts]: [&[CellPart<'_>]; 2],
        radius: impl Fn(u32) -> f64 + Sync,
        share: impl Fn(&CellPart<'_>) -> f64,
    ) -> Result<Vec<Batch>> {
        let picked = Context { pool, ..self.context }.stage("gather", || match self.whole {
            Some(_) => left.par_iter().map(CellPart::rows).collect(),
            None => boxes.pick_each(self.problem.left, left, parts, &radius),
        })?;
        let total: usize = picked.iter().map(Rows::len).sum();
        let size = total.div_ceil(total.div_ceil(self.batch_rows).max(1));
        let (mut batches, mut room) = (Vec::<Batch>::new(), 0);
        for (rows, share) in picked.into_iter().zip(left.iter().map(share)) {
            let mut start = 0;
            while start < rows.len() {
                if room == 0 {
                    batches.push(Batch { rows: Vec::new(), share: 0.0 });
                    room = size;
                }
                let (end, last) = (rows.len().min(start + room), batches.len() - 1);
                batches[last].rows.push(rows.part(start..end));
                batches[last].share += share * (end - start) as f64 / rows.len() as f64;
                (room, start) = (room - (end - start), end);
            }
        }
        Ok(batches)
    }

    /// Its rows as a table.
    pub fn gather(&self, batch: &Batch) -> Subset<'s> {
        self.context.stage("gather", || Subset::new(self.problem.left, union(batch.rows.clone())))
    }

    /// Joins what `prepare` makes of each of `items` against a block, on all lanes at once. While a device joins one, the host
    /// finishes merging its lane's last and prepares its next.
    ///
    /// # Safety
    /// As for [`Merge::absorb`], and no two items may have a left row in common if those have lists of nearest rows.
    pub unsafe fn join_all<T: Sync>(
        &self,
        block: &Block<'_>,
        items: &[T],
        prepare: impl Fn(&T) -> Turn<'s> + Sync,
        merge: &dyn Merge,
        progress: Progress<'_>,
    ) -> Result<(), Stop> {
        let (rest, done) =
            (Mutex::new(items.iter().enumerate()), |steps: usize| steps as f64 / items.len() as f64);
        let next = || {
            let (step, item) = lock(&rest).next()?;
            Some((prepare(item), progress.part(done(step), done(step + 1))))
        };
        let finish = |(turn, remainder): (Turn<'_>, Option<Remainder<'_>>)| {
            remainder.map_or(Ok(()), |remainder| remainder(self.small_join(block, &turn), self.context))
        };
        let run = |lane: usize| {
            let (mut due, mut last) = (next(), None);
            while let Some((turn, progress)) = due.take() {
                let (join, limits) = (self.small_join(block, &turn), turn.limits.as_deref());
                // SAFETY: by the caller's promise.
                let absorb = |scheduler: Scheduler<'_>| unsafe { merge.absorb(join, scheduler.at(progress)) };
                let search = || {
                    (join.left.len() > 0)
                        .then(|| self.search(block, turn.left.as_ref(), limits, lane, absorb))
                        .transpose()
                };
                if self.slot.is_host() {
                    search().and_then(|remainder| finish((turn, remainder)))?;
                    due = next();
                } else {
                    let (remainder, later) =
                        rayon::join(search, || last.take().map_or(Ok(()), finish).map(|()| next()));
                    (last, due) = (Some((turn, remainder?)), later?);
                }
            }
            last.map_or(Ok(()), finish)
        };
        // A lane's many small steps would each wait for a thread of the pool to wake.
        let in_pool = |_, lane| {
            self.context.pool.run(|| run(lane)).inspect_err(|_| lock(&rest).by_ref().for_each(drop))
        };
        run_ahead(0..self.lanes.min(items.len()), self.lanes, in_pool, |outcome| outcome)
    }

    fn small_join<'j>(&self, block: &'j Block<'_>, turn: &'j Turn<'_>) -> SmallJoin<'j> {
        let left = turn.left.as_ref().unwrap_or(&block.right);
        SmallJoin {
            left: &left.rows,
            right: &block.right.rows,
            wanted: &left.table.usable,
            both_ways: self.mirrored && turn.left.is_some(),
            expected: turn.expected,
            room: u64::MAX,
        }
    }

    /// Starts a worker in a lane, on a batch or else the block itself against a block.
    pub fn search<T>(
        &self,
        block: &Block<'_>,
        batch: Option<&Subset<'_>>,
        limits: Option<&[f64]>,
        lane: usize,
        work: impl FnOnce(Scheduler<'_>) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        self.roster.step(self.slot.number)?;
        let (left, right) = (&batch.unwrap_or(&block.right).table, &block.right.table);
        let query = self.problem.query.of_part(right.usable.len(), batch.is_none());
        let eps = limits.map_or(query.eps, |limits| limits.iter().copied().fold(f64::NEG_INFINITY, f64::max));
        let problem = Problem { left, right, query, limits, ..self.problem }.within(eps);
        let (own, method) = self.method().fitted(problem);
        let worker = block.index.worker(own, method, lane, self.context)?;
        work(Scheduler::new(&problem, &*worker, self.context).nested())
    }
}
