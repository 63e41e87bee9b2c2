//! Runs a filter kernel over a task's blocks, into a buffer of records. The card's side is `work.cuh`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Result, Shape};

use super::bins::BinningView;
use super::components::SetsView;
use super::conditions::ConditionsView;
use super::layout::{Blocks, BlocksView, Layout, LayoutView, TILE};
use super::programs::{Extra, Source};
use super::scores::ScoresView;
use super::table::address;
use super::{CudaWorker, Halt, programs};
use crate::backend::quota::Quota;
use crate::backend::worker::{Band, Output, Task};
use crate::index::{Grid, Structure};
use crate::runtime::Progress;
use crate::space::{Aim, Bound};

pub const RECORD_BYTES: usize = 16;
/// A value of the unit counter that ends the kernel. Units are fewer, and the counter cannot wrap from here.
pub const STOP: u32 = 3 << 30;
/// The blocks of a pass are dealt into so many shares.
const SHARES: usize = 1 << 24;

/// The fewest and the most record slots that a warp claims at a time.
const RECORD_RUNS: [usize; 2] = [64, 256];
/// As in `index.cuh`.
const LOAD_CLASSES: usize = 20;

/// `Totals` in `common.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Totals {
    slots: u64,
    pub pairs: u64,
    pub records: u64,
    pub evaluated: u64,
    pub rechecked: u64,
    spent: f64,
    pub is_overrun: u64,
}

/// `Index` in `index.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct IndexView {
    grid: Grid,
    bound: Bound,
    radii: u64,
    window: [u32; 2],
    conditions: ConditionsView,
    scores: ScoresView,
}

/// `Work` in `work.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Work {
    blocks: BlocksView,
    order: u64,
    next: u64,
    units: u32,
    parts: u32,
    mirrored: u32,
    output: u32,
    first_block: u32,
    divided: u32,
    band: [u32; 2],
    quota: Quota,
    sets: SetsView,
    binning: BinningView,
}

/// `Records` in `work.cuh`.
pub type RecordsView = [u64; 5];

/// The two sides of one run of a filter kernel.
pub struct Pass<'a> {
    pub left: &'a Layout,
    pub right: &'a Layout,
    /// The right positions that take part, counted from the first of each group. Only a scan for the nearest rows has fewer than all, and `radii`: one for each
    /// left position, in the kernel's units.
    pub window: Range<usize>,
    pub radii: Option<Buffer<f32>>,
    /// The pass is given up if it has more.
    pub most_records: usize,
    /// If not 0, the matrix kernel does not filter. It nominates four right rows for each left row from each of so many parts of the window.
    pub nominating: usize,
    pub band: Band,
    /// The blocks that take part, as some of all [`SHARES`].
    pub shares: Range<usize>,
    /// For the direct kernel to pass over their solid tiles.
    pub sets: Option<SetsView>,
    /// For the direct kernel to count the pairs whose bin is sure.
    pub binning: Option<BinningView>,
    /// A row's matches need not be counted beyond so many.
    pub enough: u32,
}

impl<'a> Pass<'a> {
    pub fn whole(left: &'a Layout, right: &'a Layout) -> Self {
        Self {
            left,
            right,
            window: 0..right.len(),
            radii: None,
            most_records: usize::MAX,
            nominating: 0,
            band: Band::Whole,
            shares: 0..SHARES,
            sets: None,
            binning: None,
            enough: u32::MAX,
        }
    }
}

/// The blocks that have 2^31 candidates or more, then those that have half as many, and so on. The lightest are left out.
struct Loads([u32; LOAD_CLASSES]);

impl Loads {
    /// How many of the heaviest blocks would outlast a fair share of all work, and the parts to cut each into.
    fn overlong(&self, blocks: usize, at_once: usize) -> (usize, usize) {
        let classes =
            || self.0.iter().enumerate().map(|(class, &count)| (1usize << (31 - class), count as usize));
        let total = 512 * blocks + classes().map(|(load, count)| load * count).sum::<usize>();
        let heavy = || classes().filter(|&(load, count)| count > 0 && 4 * at_once * load > total);
        let parts =
            heavy().next().map_or(1, |(load, _)| (8 * at_once * load / total).min(load / 512).min(64));
        (heavy().map(|(_, count)| count).sum(), parts)
    }
}

pub struct Records {
    pub slots: Buffer<[u32; 4]>,
    /// One for each slot, in the rounds of the matrix kernel. `select.cu` explains them.
    pub keys: Option<Buffer<f32>>,
    pub used: usize,
    pub totals: Buffer<Totals>,
}

impl CudaWorker<'_> {
    /// The records that a task should fill, with a margin. One record serves both directions of a mirrored join.
    pub(super) fn expected_records(&self, task: &Task) -> f64 {
        task.expected.records * if task.mirrored { 0.65 } else { 1.3 }
    }

    fn index_view(&self, pass: &Pass<'_>, scores: ScoresView) -> IndexView {
        let grid = if let Structure::Grid(grid) = &self.method.index { **grid } else { Grid::zeroed() };
        // Any spans have it.
        let window = if pass.left.has_groups() || self.problem.geometry.has_sizes() {
            0..pass.right.len()
        } else {
            pass.window.clone()
        };
        let window = [window.start as u32, window.end as u32];
        let (bound, conditions) = (self.method.bound(&self.problem), self.reference.conditions);
        IndexView { grid, bound, radii: address(&pass.radii), window, conditions, scores }
    }

    /// Waits for a kernel that takes `units` from the counter `next`, `at_once` at a time, and stops it if cancelled.
    pub(super) fn watch(
        &self,
        next: &Buffer<u32>,
        units: usize,
        at_once: usize,
        progress: Progress<'_>,
    ) -> Result<()> {
        self.stream.finish_watching(|| {
            if progress.cancelled() {
                return self.watch.store(next, 0, STOP).and(self.watch.finish());
            }
            let [taken] = self.watch.read(next, 0)?;
            progress.reach((taken as usize).saturating_sub(at_once) as f64 / units as f64);
            Ok(())
        })
    }

    /// As many of a kernel's `resident` blocks as may run, if each has so many warps that send records. Those leave some slots unfilled,
    /// which must not crowd out the records.
    pub(super) fn affordable(&self, resident: usize, senders: usize) -> usize {
        self.allowed(resident).min((self.room.scratch / (RECORD_BYTES * RECORD_RUNS[0] * senders)).max(1))
    }

    pub(super) fn filter(
        &self,
        task: &Task,
        pass: &Pass<'_>,
        progress: Progress<'_>,
    ) -> Result<Records, Halt> {
        let (stream, left, nominates) = (&self.stream, pass.left, pass.nominating > 0);
        if let Some(sides) = left.hashed.as_ref().zip(pass.right.hashed.as_ref()) {
            return self.probe(task, pass, sides.into(), progress);
        }
        let extra = pass.sets.map(|_| Extra::Sets).or(pass.binning.map(BinningView::extra));
        let module = extra.map_or(Ok(self.filter), |extra| {
            let (problem, shortc) = (&self.problem, self.context.tune.shortc);
            let program = programs::direct(self.source(), problem.columns(), problem.geometry, shortc, extra);
            stream.card().module(&programs::conditioned(program, self.conditions.is_some()))
        })?;
        let kernel = module.kernel(if nominates { "nominate" } else { "filter" })?;
        let mut scores = self.scores(pass)?;
        let spans = match scores.as_mut().and_then(|scores| scores.spans.take()) {
            None => left.spans(stream, pass.right, &pass.window)?,
            by_size => by_size,
        };
        let view = left.view().with_spans(&spans);
        let index = self.index_view(pass, scores.as_ref().map_or(ScoresView::zeroed(), |scores| scores.view));
        if scores.is_some() || nominates {
            left.aim(stream, |_| Aim::zeroed(), &None)?;
        } else {
            left.aim(stream, |product| product.aim(self.problem.radius), &pass.radii)?;
        }
        // In the direct kernel every warp takes units; in the matrix kernel one warp takes them for 16 others.
        let (block_rows, shape, takers, senders) = match self.right.tiling {
            None => (TILE, Shape::new(0, 128), 4, 4),
            Some(tiling) => (
                tiling.block_rows,
                Shape { shared_bytes: tiling.shared_bytes, ..Shape::new(0, 17 * 32) },
                1,
                16,
            ),
        };
        let cut = left.blocks(stream, &self.method.index, block_rows)?;
        let [first_block, end] = [pass.shares.start, pass.shares.end].map(|share| cut.count * share / SHARES);
        let (blocks, resident) =
            (end - first_block, self.affordable(kernel.resident_blocks(shape)?, senders));
        let at_once = resident * takers;
        let is_whole = blocks == cut.count && pass.band == Band::Whole;
        let ordered = self.context.tune.work_order && is_whole && blocks > at_once && !self.method.is_scan();
        let weighed =
            ordered.then(|| self.heaviest_first(pass, &index, view, &cut, task.mirrored)).transpose()?;
        let (order, loads) = weighed.unzip();
        // Blocks share out their candidates if they are too few to fill the card, or if some would long run alone.
        let most_parts = pass.window.len().min(self.problem.most_met()) / 512;
        let (divided, parts) = match (8 * at_once / blocks.max(1)).min(most_parts) {
            _ if nominates => (blocks, pass.nominating),
            parts @ 2.. => (blocks, parts),
            _ => loads.map_or((0, 1), |loads| loads.overlong(blocks, at_once)),
        };
        let units = blocks + divided * (parts - 1);
        let shape = Shape { blocks: resident.min(units.div_ceil(takers)), ..shape };

        self.record(task, pass, shape.blocks * senders, progress, |records| {
            pass.binning.iter().try_for_each(|binning| binning.clear(stream))?;
            let next = stream.zeros::<u32>(1)?;
            let work = Work {
                blocks: cut.view,
                order: address(&order),
                next: next.at(0),
                units: units as u32,
                parts: parts as u32,
                mirrored: task.mirrored.into(),
                output: task.output as u32,
                first_block: first_block as u32,
                divided: divided as u32,
                band: match pass.band {
                    Band::Whole => [1, u32::MAX],
                    Band::Near(width) => [1, width],
                    Band::Far(width) => [width, u32::MAX],
                },
                quota: self.quota(task),
                sets: pass.sets.unwrap_or(SetsView::zeroed()),
                binning: pass.binning.unwrap_or(BinningView::zeroed()),
            };
            stream.finish()?;
            stream.launch(kernel, shape, &[&index, &view, &pass.right.view(), &work, records])?;
            self.watch(&next, units, at_once, progress)
        })
    }

    /// Hands `take` the records of a pass, in batches of blocks whose records fit, and whether each is the last.
    pub(super) fn in_batches<'p>(
        &self,
        task: &Task,
        pass: impl Fn() -> Pass<'p>,
        progress: Progress<'_>,
        mut take: impl FnMut(&Task, &Pass<'_>, Records, bool) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let recorder = self.context.recorder;
        let batches = (2.0 * self.expected_records(task) / self.room.records as f64).ceil().max(1.0);
        let (mut done, mut length) = (0, (SHARES as f64 / batches).ceil() as usize);
        while done < SHARES {
            let shares = done..SHARES.min(done + length);
            let [from, to] = [shares.start, shares.end].map(|share| share as f64 / SHARES as f64);
            let task = &Task { expected: task.expected.times(to - from), ..task.clone() };
            let pass = &Pass { shares: shares.clone(), ..pass() };
            let records = match recorder.time("refine", || self.filter(task, pass, progress.part(from, to))) {
                Err(Halt::Full) if length > 1 && !progress.cancelled() => {
                    recorder.count("splits", 1);
                    length /= 2;
                    continue;
                }
                records => records?,
            };
            done = shares.end;
            if records.used < self.room.records / 4 {
                length = SHARES.min(2 * length);
            }
            take(task, pass, records, done == SHARES)?;
        }
        Ok(())
    }

    /// Has `search` fill a buffer of records from so many warps, and again if that proves too small.
    pub(super) fn record(
        &self,
        task: &Task,
        pass: &Pass<'_>,
        senders: usize,
        progress: Progress<'_>,
        search: impl Fn(&RecordsView) -> Result<()>,
    ) -> Result<Records, Halt> {
        let (stream, left) = (&self.stream, pass.left);
        let run =
            (self.room.scratch / 2 / RECORD_BYTES / senders.max(1)).clamp(RECORD_RUNS[0], RECORD_RUNS[1]);
        let unfilled = run * senders;
        let allotted = self.room.records.min(pass.most_records) + unfilled;
        let room = if left.len() == 1 { usize::MAX } else { allotted };
        // A count records only its unsure pairs.
        let unsure = left.len() * if self.right.tiling.is_some() { 128 } else { 8 };
        let guess = if task.output == Output::Total { unsure } else { self.expected_records(task) as usize };
        // A small result has a small sample behind its estimate, and room for more of it costs little.
        let mut capacity = guess.saturating_add(guess.min(1 << 25) + unfilled + (1 << 16)).min(allotted);
        let has_keys = self.right.tiling.is_some() && self.source() == Source::Rounds;
        loop {
            let (slots, totals) = (stream.allocate(capacity)?, stream.zeros::<Totals>(1)?);
            let keys = has_keys.then(|| stream.allocate(capacity)).transpose()?;
            search(&[slots.at(0), capacity as u64, totals.at(0), address(&keys), run as u64])?;
            let [found] = stream.read(&totals, 0)?;
            let used = found.slots as usize;
            if found.is_overrun != 0 {
                return Err(Halt::Overrun);
            }
            if progress.cancelled() || used > room {
                return Err(Halt::Full);
            }
            if used <= capacity {
                return Ok(Records { slots, keys, used, totals });
            }
            // Another run may leave other slots unfilled.
            self.context.recorder.count("reruns", 1);
            capacity = (used + used / 16 + unfilled).min(room);
        }
    }

    /// Orders blocks by their number of candidates, so that no heavy one is left to run alone at the end.
    fn heaviest_first(
        &self,
        pass: &Pass<'_>,
        index: &IndexView,
        left: LayoutView,
        cut: &Blocks,
        mirrored: bool,
    ) -> Result<(Buffer<u32>, Loads)> {
        let (stream, blocks) = (&self.stream, cut.count);
        let loads = stream.zeros::<u32>(LOAD_CLASSES)?;
        let (mut keys, mut order) = (stream.allocate(blocks)?, stream.allocate(blocks)?);
        stream.launch(
            self.filter.kernel("weigh_blocks")?,
            Shape::covering(blocks * 32),
            &[
                index,
                &left,
                &pass.right.view(),
                &cut.view,
                &(blocks as u32),
                &u32::from(mirrored),
                &keys,
                &order,
                &loads,
            ],
        )?;
        stream.sort(&mut keys, &mut order, 0..8)?;
        Ok((order, Loads(stream.read(&loads, 0)?)))
    }
}
