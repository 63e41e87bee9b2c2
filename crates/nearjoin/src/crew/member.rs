//! One worker's device: what fits on it, and how work is started there.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::budget::Hold;
use crate::context::Context;
use crate::drill::Drill;
use crate::gpu::Streams;
use crate::plan::{Outline, Post};
use crate::prepare::Problem;
use crate::schedule::{Kept, Worker};
use crate::{Result, cpu, gpu};

pub struct Member {
    pub post: Post,
    retired: AtomicBool,
    drill: Option<Arc<Drill>>,
    /// Its index of all right rows, once it has one, and that index's room on the host.
    index: OnceLock<(Kept, Option<Hold>)>,
}

impl Member {
    /// It fails at its step `fault`, if there is one.
    pub fn new(mut post: Post, fault: Option<u64>) -> Self {
        let index = post.kept.take().map_or_else(OnceLock::new, |kept| (kept, None).into());
        Self { post, retired: false.into(), drill: fault.map(Drill::new), index }
    }

    pub fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
    }

    /// Returns whether that is news.
    pub fn retire(&self) -> bool {
        !self.retired.swap(true, Relaxed)
    }

    pub fn post_with_index(&self) -> Option<Post> {
        Some(Post { kept: Some(self.index.get()?.0.clone()), ..self.post.clone() })
    }

    /// The bytes that an indexed row takes on its device. The CPU reads the values where they are.
    pub fn row_bytes(&self, problem: &Problem<'_>) -> u64 {
        let (columns, method) = (problem.columns(), &self.post.outline.method);
        let values = problem.left.row_size().max(problem.right.row_size());
        (if self.post.card.is_some() {
            values + gpu::row_bytes(columns, method)
        } else {
            cpu::row_bytes(columns, method)
        }) as u64
    }

    pub fn streams(&self) -> Result<Option<Streams>> {
        self.post.card.as_ref().map(Streams::new).transpose()
    }

    /// Indexes the right rows of a problem unless they are `kept`.
    pub fn start<'p>(
        &self,
        (outline, problem): (&Outline, Problem<'p>),
        kept: Option<&Kept>,
        streams: Option<&Streams>,
        context: Context<'p>,
    ) -> Result<(Box<dyn Worker + 'p>, Kept)> {
        let (worker, kept) = outline.start(problem, kept, streams, context)?;
        Ok((if let Some(drill) = &self.drill { drill.wrap(worker)? } else { worker }, kept))
    }

    /// Whether an index of all right rows leaves room to work, beside so many more bytes on the card.
    fn fits(&self, problem: &Problem<'_>, beside: u64, context: Context<'_>) -> Result<bool> {
        let (right, indexed) = (problem.right, self.index.get().is_some());
        if !indexed
            && (right.values.is_raw()
                || context.tune.block_rows.is_some_and(|most| right.usable.len() > most))
        {
            return Ok(false);
        }
        let there = right.on_card().map_or(0, |_| right.size());
        let index = if indexed { 0 } else { right.rows as u64 * self.row_bytes(problem) - there };
        Ok(match &self.post.card {
            Some(card) => index + beside <= card.available()? as u64 / 3 * 2,
            None => index <= context.budget.reservable() / 3 * 2,
        })
    }

    fn start_indexed<'p>(&self, problem: Problem<'p>, context: Context<'p>) -> Result<Box<dyn Worker + 'p>> {
        let kept = self.index.get().map(|index| &index.0);
        let bytes = problem.right.usable.len() as u64 * self.row_bytes(&problem);
        let hold = (self.post.card.is_none() && kept.is_none()).then(|| context.budget.hold(bytes));
        let (worker, kept) =
            self.start((&self.post.outline, problem), kept, self.streams()?.as_ref(), context)?;
        self.index.get_or_init(|| (kept, hold));
        Ok(worker)
    }

    /// A worker that can take any of the left rows, if they fit beside the right ones.
    pub fn start_whole<'p>(
        &self,
        problem: Problem<'p>,
        context: Context<'p>,
    ) -> Result<Option<Box<dyn Worker + 'p>>> {
        let there = problem.left.shares_values(problem.right) || problem.left.on_card().is_some();
        let left = if there { 0 } else { problem.left.size() };
        let fits = !problem.left.values.is_raw() && self.fits(&problem, left, context)?;
        fits.then(|| self.start_indexed(problem, context)).transpose()
    }

    /// Its index of all right rows, if they fit.
    pub fn index(&self, problem: Problem<'_>, context: Context<'_>) -> Result<Option<&Kept>> {
        if self.index.get().is_none() && self.fits(&problem, 0, context)? {
            self.start_indexed(Problem { left: problem.right, ..problem }, context)?;
        }
        Ok(self.index.get().map(|index| &index.0))
    }
}
