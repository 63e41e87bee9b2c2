//! The workers of an equi-join. Each has a table of the whole build side, so any can take any slice, or redo one whose
//! worker has failed.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashSet;

use super::encode::Encoder;
use super::finder;
use super::finder::{BuiltTable, Finder};
use super::lookup::{Repeat, Traits};
use super::members::Members;
use super::plan::Plan;
use crate::data::Column;
use crate::options::Device;
use crate::runtime::{Context, Result, lock, run_ahead};

/// The host memory that a lane takes for each row of its slices: codes, leaders and offsets.
const LANE_BYTES: u64 = 32;
/// The longest slice when the CPU works beside a card, which would otherwise wait for it.
const MIXED_ROWS: usize = 1 << 22;

pub struct TableWorker<'a> {
    pub slot: usize,
    pub finder: Box<dyn Finder + 'a>,
    /// The first table's leader for each of this one's. It is empty if they are the same.
    pub renamed: Vec<u32>,
    /// A ledger's partners by this table's leaders, if those differ.
    pub partners: OnceLock<Vec<u32>>,
}

pub struct Workers<'a> {
    pub plan: Arc<Plan>,
    pub keys: Vec<Column<'a>>,
    pub encoder: Encoder,
    /// By the leaders of the first table.
    pub members: Members,
    /// For each slot.
    workers: Vec<OnceLock<TableWorker<'a>>>,
    /// Held while a spare builds its table.
    building: Mutex<()>,
}

/// How some probe rows are cut up, and the slot of each thread that takes them.
pub struct Slices {
    pub slices: Vec<Range<usize>>,
    lanes: Vec<usize>,
}

fn build<'a>(
    plan: &Plan,
    slot: usize,
    keys: &[Column<'a>],
    encoder: Encoder,
    context: Context<'_>,
) -> Result<Option<BuiltTable<'a>>> {
    let build =
        || finder::build(keys, encoder, plan.slots[slot].as_deref(), plan.device == Device::Gpu, context);
    plan.roster.attempt(slot, context.recorder, build)
}

impl<'a> Workers<'a> {
    pub fn new(plan: Arc<Plan>, keys: &[Column<'a>], encoder: Encoder, context: Context<'_>) -> Result<Self> {
        let start = |slot| Ok(build(&plan, slot, keys, encoder, context)?.map(|built| (slot, built)));
        let starters: Vec<_> = plan.roster.healthy().filter(|&slot| slot < plan.starters).collect();
        let mut tables = Vec::new();
        let take = |table: Result<Option<_>>| {
            table.map(|table| tables.extend(table)).inspect_err(|_| context.progress.abandon())
        };
        run_ahead(starters.iter(), starters.len(), |_, &slot| start(slot), take)?;
        while tables.is_empty() {
            tables.extend(start(plan.roster.leader())?);
        }
        let (slot, BuiltTable { finder, places, rows, repeats }) = tables.remove(0);
        let device = if plan.slots[slot].is_some() { "gpu" } else { "cpu" };
        context.recorder.edit(|stats| stats.device = device.into());
        let hashed = (!encoder.is_exact()).then_some(keys);
        let members =
            context.stage("index", || Members::new(places, rows, repeats, hashed, context.progress))?;
        let workers = plan.slots.iter().map(|_| OnceLock::new()).collect();
        let workers =
            Self { plan, keys: keys.to_vec(), encoder, members, workers, building: Mutex::default() };
        workers.add(slot, finder, &[], context)?;
        for (slot, built) in tables {
            workers.add(slot, built.finder, &built.repeats, context)?;
        }
        Ok(workers)
    }

    /// `repeats` are those of a table that is not the first.
    fn add(
        &self,
        slot: usize,
        finder: Box<dyn Finder + 'a>,
        repeats: &[Repeat],
        context: Context<'_>,
    ) -> Result<()> {
        let mut renamed = Vec::new();
        let rivals: HashSet<u32> =
            if repeats.is_empty() { HashSet::default() } else { self.members.rivals().collect() };
        for repeats in repeats.chunks(1 << 20) {
            context.progress.check()?;
            let pairs = repeats.iter().map(|&repeat| ((repeat >> 32) as usize, repeat as u32));
            for (own, first) in
                pairs.filter(|(_, place)| self.members.size(*place) > 0 && !rivals.contains(place))
            {
                if renamed.is_empty() {
                    renamed.extend(0..self.members.places as u32);
                }
                renamed[own] = first;
            }
        }
        self.workers[slot].get_or_init(|| TableWorker { slot, finder, renamed, partners: OnceLock::new() });
        Ok(())
    }

    /// The workers that have a table and have not failed.
    pub fn at_work(&self) -> impl Iterator<Item = &TableWorker<'a>> {
        self.plan.roster.healthy().filter_map(|slot| self.workers[slot].get())
    }

    /// The worker at a slot or, if that has failed, another. When none is left, a spare builds its table.
    fn worker(&self, slot: usize, context: Context<'_>) -> Result<&TableWorker<'a>> {
        loop {
            if let Some(worker) = self.at_work().min_by_key(|worker| worker.slot != slot) {
                return Ok(worker);
            }
            let _turn = lock(&self.building);
            if self.at_work().next().is_none() {
                let spare = self.plan.roster.leader();
                if let Some(built) = build(&self.plan, spare, &self.keys, self.encoder, context)? {
                    self.add(spare, built.finder, &built.repeats, context)?;
                }
            }
        }
    }

    /// Gives `work` to the worker at a slot, and to others for as long as they fail.
    pub fn attempt<'s, T>(
        &'s self,
        slot: usize,
        context: Context<'_>,
        mut work: impl FnMut(&'s TableWorker<'a>) -> Result<T>,
    ) -> Result<T> {
        loop {
            context.progress.check()?;
            let worker = self.worker(slot, context)?;
            if let Some(done) = self.plan.roster.attempt(worker.slot, context.recorder, || work(worker))? {
                return Ok(done);
            }
        }
    }

    /// Cuts some probe rows into slices. They are short at both ends, where nothing overlaps with them and where one worker
    /// would wait for another. `measures` is the number of columns that go with the keys, if the slices are tallied.
    pub fn slices(&self, rows: usize, measures: Option<usize>, context: Context<'_>) -> Result<Slices> {
        let (first, mut workers) = (self.worker(0, context)?, self.at_work().collect::<Vec<_>>());
        workers.extend(workers.is_empty().then_some(first));
        let mut lanes = Vec::new();
        for worker in &workers {
            lanes.extend(std::iter::repeat_n(
                worker.slot,
                measures.map_or(worker.finder.traits().lanes, |_| 1),
            ));
        }
        // Any slice must suit every card, even while one holds the slices of all lanes.
        let cards = workers.iter().filter(|worker| self.plan.slots[worker.slot].is_some());
        let limits = cards.map(|worker| worker.finder.traits()).min_by_key(|traits| traits.slice_rows[1]);
        let Traits { slice_rows, .. } = limits.unwrap_or(first.finder.traits());
        let [mut least, mut most] = slice_rows.map(|rows| rows / workers.len());
        if limits.is_some() && workers.iter().any(|worker| self.plan.slots[worker.slot].is_none()) {
            (least, most) = (least.min(MIXED_ROWS / 8), most.min(MIXED_ROWS));
        }
        let affordable = (context.budget.total() / 8 / LANE_BYTES / lanes.len() as u64).min(1 << 31) as usize;
        most = (most.min(affordable) / (1 + measures.unwrap_or(0) / 8)).max(256);
        let [least, most] =
            context.tune.batch.map_or([least.clamp(1, most), most], |batch| [batch.min(1 << 31) as usize; 2]);
        let from = |start: usize| {
            let length = || start.min((rows - start) / (3 * workers.len())).clamp(least, most);
            (start < rows).then(|| start..rows.min(start + length()))
        };
        Ok(Slices { slices: std::iter::successors(from(0), |slice| from(slice.end)).collect(), lanes })
    }
}

impl Slices {
    /// Hands `take` what `make` gives for each slice, in order and on this thread. `make` is told the slot that is free.
    pub fn run<T: Send>(
        &self,
        context: Context<'_>,
        make: impl Fn(usize, Range<usize>) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let Self { slices, lanes } = self;
        let rows = slices.last().map_or(0, |slice| slice.end);
        let make = |lane: usize, slice: &Range<usize>| {
            make(lanes[lane], slice.clone()).map(|made| (slice.end, made))
        };
        run_ahead(slices.iter(), lanes.len(), make, |made| {
            let taken = made.and_then(|(end, made)| {
                context.recorder.count("slices", 1);
                take(made).map(|()| context.progress.reach(end as f64 / rows as f64))
            });
            // Later slices are under way, and nobody will take them.
            taken.inspect_err(|_| _ = (slices.len() > 1).then(|| context.progress.abandon()))
        })
    }
}
