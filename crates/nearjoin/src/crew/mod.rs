//! Crew: all the workers of a join, behind the interface of one.
//!
//! Mostly one *member* leads, with all right rows indexed, and a task goes straight to it. Otherwise the task is *dealt*:
//! its rows are cut into cells, members take them from a deque and join them as small joins of their own, and the host
//! merges what they find. That one way serves several devices at once, and a device that is too small for the input. A
//! member that fails is retired, and its work is done again by the others.

mod cells;
mod deal;
mod deque;
mod grouped;
mod harvest;
mod member;
mod nearest;
mod pieces;
mod range;
mod shift;
mod table;

use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use nearjoin_cuda::{Card, Locked};

use crate::context::Context;
use crate::host::lock;
use crate::monitor::Progress;
use crate::plan::Post;
use crate::prepare::Problem;
use crate::schedule::{Goal, Keep, Lists, Scheduler, Slice, Target, Task, Worker};
use crate::{Clusters, Device, Error, Result};
use cells::Cell;
pub use grouped::Grouped;
use member::Member;

pub struct Crew<'a> {
    problem: Problem<'a>,
    context: Context<'a>,
    /// Whether the caller asked for several workers, so that any gain is reason enough to use them.
    eager: bool,
    /// The distance that a typical row searches to.
    usual: f64,
    /// For each member that has led: its worker on the whole problem, unless that does not fit.
    whole: Vec<OnceLock<Option<Box<dyn Worker + 'a>>>>,
    starting: Mutex<()>,
    retiring: Mutex<()>,
    members: Vec<Member>,
    right_cells: OnceLock<Vec<Cell>>,
    /// The inputs, if they cross the link so often that they were page-locked.
    locked: OnceLock<[Option<Locked<'a>>; 2]>,
}

enum Route<'c> {
    Straight(&'c Member, &'c dyn Worker),
    Dealt(Vec<&'c Member>),
}

impl<'a> Crew<'a> {
    /// Starts the first of `posts` that works.
    pub fn new(
        problem: Problem<'a>,
        mut posts: Vec<Post>,
        (device, usual): (Device, f64),
        context: Context<'a>,
    ) -> Result<Self> {
        // Rows that lie on a card can go neither to another device nor into blocks.
        let on_card = problem.left.on_card().or(problem.right.on_card()).is_some();
        posts.truncate(if on_card { 1 } else { usize::MAX });
        if on_card {
            context.recorder.count("resident", 1);
        }
        let drilled = |place| context.tune.fault.filter(|_| place == 0);
        let members: Vec<_> =
            posts.into_iter().enumerate().map(|(place, post)| Member::new(post, drilled(place))).collect();
        let whole = members.iter().map(|_| OnceLock::new()).collect();
        let (starting, retiring, right_cells, locked) = Default::default();
        let crew = Self {
            problem,
            context,
            eager: device != Device::Auto,
            usual,
            whole,
            starting,
            retiring,
            members,
            right_cells,
            locked,
        };
        crew.start_leader()?;
        if on_card && crew.alone(0).is_none() {
            return Err(Error::Device("the GPU has no room for the index beside the input; free some of its memory, or move the input to the host".into()));
        }
        Ok(crew)
    }

    /// The leader's post with its index, unless the right rows do not fit its device.
    pub fn into_kept(self) -> Option<Post> {
        self.members[self.leader()].post_with_index()
    }

    /// The first member that has not failed. The last is never retired.
    fn leader(&self) -> usize {
        self.members.iter().position(|member| !member.is_retired()).unwrap_or(0)
    }

    /// A member's worker on the whole problem, if it has one.
    fn alone(&self, member: usize) -> Option<&(dyn Worker + 'a)> {
        self.whole[member].get()?.as_deref()
    }

    fn start_leader(&self) -> Result<()> {
        loop {
            let (_starting, leader) = (lock(&self.starting), self.leader());
            if self.whole[leader].get().is_some() {
                return Ok(());
            }
            let member = &self.members[leader];
            member.post.outline.record(self.context);
            match member.start_whole(self.problem, self.context) {
                Ok(worker) => _ = self.whole[leader].set(worker),
                Err(error) => self.retire(member, error)?,
            }
        }
    }

    /// Takes a member out of the join, if this error is its own and there is another to go on.
    fn retire(&self, member: &Member, error: Error) -> Result<()> {
        let (Error::Device(reason) | Error::NoGpu(reason)) = &error else { return Err(error) };
        let _retiring = lock(&self.retiring);
        let others = self.members.iter().filter(|other| !std::ptr::eq(*other, member) && !other.is_retired());
        let others: Vec<_> = others.map(|other| other.post.name.as_str()).collect();
        if others.is_empty() {
            return Err(error);
        }
        if member.retire() {
            let (name, others) = (&member.post.name, others.join(" and "));
            self.context.recorder.warn(format!("{name} failed, so its work goes to {others}: {reason}"));
        }
        Ok(())
    }

    fn route(&self, task: &Task) -> Route<'_> {
        let leader = self.leader();
        let alone = self.alone(leader);
        match (self.sharers(task, alone), alone) {
            (Some(members), _) => Route::Dealt(members),
            (None, Some(worker)) => Route::Straight(&self.members[leader], worker),
            (None, None) => Route::Dealt(vec![&self.members[leader]]),
        }
    }

    /// Does some rows of a failed member's slice again, into the place where it was to write them.
    fn rewrite(
        &self,
        task: &Task,
        rows: Range<u32>,
        mut target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        self.start_leader()?;
        let part = task.rows.within(rows.clone());
        if part.len() == 0 {
            return Ok(());
        }
        let k = self.problem.wanted.map(|wanted| wanted.k);
        if k.is_some() {
            target.fill_missing(self.problem.right.rows as u32);
        }
        let expected = task.expected.times(part.len() as f64 / task.rows.len() as f64);
        let (scheduler, mut filled) = (Scheduler::new(&self.problem, self, self.context), 0);
        for found in scheduler.slices(Task { expected, ..Task::new(part, task.goal, task.keep) }, progress) {
            let (slice, progress) = found?;
            let start = k.map_or(filled, |k| (slice.span.start - rows.start) as usize * k);
            filled = start + slice.pairs as usize;
            if let Some(lists) = &slice.lists {
                lists.write(&slice.offsets, 0..slice.span.len(), target.part(start..filled), progress)?;
            }
        }
        Ok(())
    }
}

impl Worker for Crew<'_> {
    fn join(&self, task: &Task, progress: Progress<'_>) -> Result<Option<Slice<'_>>> {
        loop {
            self.start_leader()?;
            let (member, worker, start) = match self.route(task) {
                Route::Straight(member, worker) => (member, worker, Instant::now()),
                Route::Dealt(_) if task.goal == Goal::Nearest => return Ok(Some(self.defer_nearest(task))),
                Route::Dealt(members) => match self.deal_range(&members, task, progress) {
                    Err(deal::Stop::Retired) => continue,
                    Err(deal::Stop::Failed(error)) => return Err(error),
                    Ok(slice) => return Ok(slice),
                },
            };
            match worker.join(task, progress) {
                Ok(None) => return Ok(None),
                Ok(Some(mut slice)) => {
                    self.context.recorder.delivered(&member.post.name, start, task.rows.len() as f64);
                    let guard =
                        |lists| Box::new(Guarded { crew: self, member, task: task.clone(), lists }) as _;
                    slice.lists = slice.lists.map(guard);
                    return Ok(Some(slice));
                }
                Err(error) => self.retire(member, error)?,
            }
        }
    }

    fn load(&self, task: &Task) -> f64 {
        match self.route(task) {
            Route::Straight(_, worker) => worker.load(task),
            Route::Dealt(_) => self.dealt_load(task),
        }
    }

    fn slice_load(&self) -> f64 {
        self.alone(self.leader()).map_or(0.45, Worker::slice_load)
    }

    fn leaves_host_idle(&self) -> bool {
        self.alone(self.leader()).is_some_and(Worker::leaves_host_idle)
    }
}

/// The plan, and how the members would go about it.
impl fmt::Display for Crew<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let leader = self.leader();
        write!(f, "{}", self.members[leader].post.outline)?;
        if self.alone(leader).is_none() {
            f.write_str(
                "\nMemory: the inputs and their index do not fit, and are joined block against block.",
            )?;
        }
        match self.route(&Task::new(self.problem.left.usable.clone(), Goal::Total, Keep::All)) {
            Route::Dealt(members) if members.len() > 1 => {
                let names: Vec<_> = members.iter().map(|member| member.post.name.as_str()).collect();
                write!(
                    f,
                    "\nWorkers: {} share the search, unless merging its result would cost more.",
                    names.join(" and ")
                )
            }
            _ => Ok(()),
        }
    }
}

/// Lists that are still on their member's device, which may yet fail.
struct Guarded<'c, 'a> {
    crew: &'c Crew<'a>,
    member: &'c Member,
    task: Task,
    lists: Box<dyn Lists + 'c>,
}

impl Lists for Guarded<'_, '_> {
    fn clusters(&self, min_samples: usize) -> Option<Clusters> {
        self.lists.clusters(min_samples)
    }

    fn write_on_card(&self, card: &Card, target: [u64; 2]) -> bool {
        !self.member.is_retired() && self.lists.write_on_card(card, target)
    }

    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        mut target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (Self { crew, member, task, lists }, start) = (self, Instant::now());
        if !member.is_retired() {
            let Err(error) = lists.write(offsets, rows.clone(), target.part(0..target.right.len()), progress)
            else {
                crew.context.recorder.delivered(&member.post.name, start, 0.0);
                return Ok(());
            };
            crew.retire(member, error)?;
        }
        let first = task.rows.span().start;
        crew.rewrite(task, first + rows.start as u32..first + rows.end as u32, target, progress)
    }
}
