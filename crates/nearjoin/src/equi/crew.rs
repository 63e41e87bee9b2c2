//! The workers of an equi-join. Each has a table of the whole build side, so any can take any slice, or redo one whose
//! worker has failed.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashSet;

use super::column::Column;
use super::encode::Encoder;
use super::finder::{self, Built, Finder};
use super::lookup::{Repeat, Traits};
use super::members::Members;
use super::plan::Plan;
use crate::context::Context;
use crate::host::lock;
use crate::relay::relay;
use crate::{Device, Error, Result};

/// The host memory that a lane takes for each row of its slices: codes, leaders and offsets.
const LANE_BYTES: u64 = 32;
/// The longest slice when the CPU works beside a card, which would otherwise wait for it.
const MIXED_ROWS: usize = 1 << 22;

pub struct Worker<'a> {
    pub post: usize,
    pub finder: Box<dyn Finder + 'a>,
    /// The first table's leader for each of this one's. It is empty if they are the same.
    pub renamed: Vec<u32>,
    /// A ledger's partners by this table's leaders, if those differ.
    pub partners: OnceLock<Vec<u32>>,
}

pub struct Crew<'a> {
    pub plan: Arc<Plan>,
    pub keys: Vec<Column<'a>>,
    pub encoder: Encoder,
    /// By the leaders of the first table.
    pub members: Members,
    /// For each post.
    workers: Vec<OnceLock<Worker<'a>>>,
    /// Held while a spare builds its table.
    hiring: Mutex<()>,
}

/// How some probe rows are cut up, and the post of each thread that takes them.
pub struct Deal {
    pub slices: Vec<Range<usize>>,
    lanes: Vec<usize>,
}

fn build<'a>(
    plan: &Plan,
    post: usize,
    keys: &[Column<'a>],
    encoder: Encoder,
    context: Context<'_>,
) -> Result<Option<Built<'a>>> {
    plan.step(post, context, || {
        finder::build(keys, encoder, plan.posts[post].seat, plan.device == Device::Gpu, context)
    })
}

fn first_healthy(plan: &Plan) -> Result<usize> {
    plan.healthy()
        .next()
        .ok_or_else(|| Error::Device("every worker has failed; the CPU device gives the same result".into()))
}

impl<'a> Crew<'a> {
    pub fn new(plan: Arc<Plan>, keys: &[Column<'a>], encoder: Encoder, context: Context<'_>) -> Result<Self> {
        let start = |post| Ok(build(&plan, post, keys, encoder, context)?.map(|built| (post, built)));
        let starters: Vec<_> = plan.healthy().filter(|&post| post < plan.starters).collect();
        let mut tables = Vec::new();
        relay(
            [starters.len(); 2],
            context.progress,
            |_, at| start(starters[at]),
            |table| {
                tables.extend(table);
                Ok(())
            },
        )?;
        while tables.is_empty() {
            tables.extend(start(first_healthy(&plan)?)?);
        }
        let (post, Built { finder, places, rows, repeats }) = tables.remove(0);
        let device = if plan.posts[post].seat.is_some() { "gpu" } else { "cpu" };
        context.recorder.edit(|stats| stats.device = device.into());
        let hashed = (!encoder.is_exact()).then_some(keys);
        let members =
            context.stage("index", || Members::new(places, rows, repeats, hashed, context.progress))?;
        let workers = plan.posts.iter().map(|_| OnceLock::new()).collect();
        let crew = Self { plan, keys: keys.to_vec(), encoder, members, workers, hiring: Mutex::default() };
        crew.enrol(post, finder, &[], context)?;
        for (post, built) in tables {
            crew.enrol(post, built.finder, &built.repeats, context)?;
        }
        Ok(crew)
    }

    /// `repeats` are those of a table that is not the first.
    fn enrol(
        &self,
        post: usize,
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
        self.workers[post].get_or_init(|| Worker { post, finder, renamed, partners: OnceLock::new() });
        Ok(())
    }

    /// The workers that have a table and have not failed.
    pub fn at_work(&self) -> impl Iterator<Item = &Worker<'a>> {
        self.plan.healthy().filter_map(|post| self.workers[post].get())
    }

    /// The worker at a post or, if that has failed, another. When none is left, a spare builds its table.
    fn worker(&self, post: usize, context: Context<'_>) -> Result<&Worker<'a>> {
        loop {
            if let Some(worker) = self.at_work().min_by_key(|worker| worker.post != post) {
                return Ok(worker);
            }
            let _turn = lock(&self.hiring);
            if self.at_work().next().is_none() {
                let spare = first_healthy(&self.plan)?;
                if let Some(built) = build(&self.plan, spare, &self.keys, self.encoder, context)? {
                    self.enrol(spare, built.finder, &built.repeats, context)?;
                }
            }
        }
    }

    /// Gives `work` to the worker at a post, and to others for as long as they fail.
    pub fn attempt<'s, T>(
        &'s self,
        post: usize,
        context: Context<'_>,
        mut work: impl FnMut(&'s Worker<'a>) -> Result<T>,
    ) -> Result<T> {
        loop {
            context.progress.check()?;
            let worker = self.worker(post, context)?;
            if let Some(done) = self.plan.step(worker.post, context, || work(worker))? {
                return Ok(done);
            }
        }
    }

    /// Cuts some probe rows into slices. They are short at both ends, where nothing overlaps with them and where one worker
    /// would wait for another. `measures` is the number of columns that go with the keys, if the slices are tallied.
    pub fn deal(&self, rows: usize, measures: Option<usize>, context: Context<'_>) -> Result<Deal> {
        let (first, mut workers) = (self.worker(0, context)?, self.at_work().collect::<Vec<_>>());
        workers.extend(workers.is_empty().then_some(first));
        let mut lanes = Vec::new();
        for worker in &workers {
            lanes.extend(std::iter::repeat_n(
                worker.post,
                measures.map_or(worker.finder.traits().lanes, |_| 1),
            ));
        }
        // Any slice must suit every card, even while one holds the slices of all lanes.
        let cards = workers.iter().filter(|worker| self.plan.posts[worker.post].seat.is_some());
        let limits = cards.map(|worker| worker.finder.traits()).min_by_key(|traits| traits.slice_rows[1]);
        let Traits { slice_rows, .. } = limits.unwrap_or(first.finder.traits());
        let [mut least, mut most] = slice_rows.map(|rows| rows / workers.len());
        if limits.is_some() && workers.iter().any(|worker| self.plan.posts[worker.post].seat.is_none()) {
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
        Ok(Deal { slices: std::iter::successors(from(0), |slice| from(slice.end)).collect(), lanes })
    }
}

impl Deal {
    /// Hands `take` what `make` gives for each slice, in order and on this thread. `make` is told the post that is free.
    pub fn run<T: Send>(
        &self,
        context: Context<'_>,
        make: impl Fn(usize, Range<usize>) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let Self { slices, lanes } = self;
        let rows = slices.last().map_or(0, |slice| slice.end);
        relay(
            [slices.len(), lanes.len()],
            context.progress,
            |lane, slice| Ok((slices[slice].end, make(lanes[lane], slices[slice].clone())?)),
            |(end, made)| {
                context.recorder.count("slices", 1);
                take(made).map(|()| context.progress.reach(end as f64 / rows as f64))
            },
        )
    }
}
