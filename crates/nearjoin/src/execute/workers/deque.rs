//! HEGJoin's deque: cells in order of falling workload, which GPUs take from the front and the CPU from the back.
//!
//! A worker takes a *unit* of cells that should last two thirds of the time which the workers together still need. So units shrink towards
//! the end, and no worker is left with a long one. Its pace is a prediction at first, and then measured.

use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use crate::runtime::lock;

/// Cells, by their places in the deque.
#[derive(Clone, Debug)]
pub struct WorkUnit {
    pub own: Range<usize>,
    /// Those that nobody had taken when these were. In a mirrored join, the unit has all pairs between the two.
    pub others: Range<usize>,
    /// Its stretch of the whole work, which is 1.
    pub share: Range<f64>,
}

/// A worker as the deque sees it.
pub struct Taker {
    from_front: bool,
    /// The share of the whole work that it does in a second, or 0 once it has failed.
    pace: f64,
    measured: bool,
    /// When it began its unit, and that unit's share.
    busy: Option<(Instant, f64)>,
}

struct State {
    rest: Range<usize>,
    given: f64,
    returned: Vec<WorkUnit>,
    takers: Vec<Taker>,
    closed: bool,
}

pub struct Deque<'w> {
    state: Mutex<State>,
    changed: Condvar,
    /// The share of a cell, given those that are not yet taken.
    share: &'w (dyn Fn(usize, Range<usize>) -> f64 + Sync),
}

impl Taker {
    /// It should take so many seconds for the whole work.
    pub fn new(from_front: bool, seconds: f64) -> Self {
        Self { from_front, pace: 1.0 / seconds, measured: false, busy: None }
    }
}

impl<'w> Deque<'w> {
    pub fn new(
        cells: usize,
        takers: Vec<Taker>,
        share: &'w (dyn Fn(usize, Range<usize>) -> f64 + Sync),
    ) -> Self {
        let state = State { rest: 0..cells, given: 0.0, returned: Vec::new(), takers, closed: false };
        Self { state: Mutex::new(state), changed: Condvar::new(), share }
    }

    /// A taker's first unit, if any cells are left.
    pub fn first(&self, taker: usize) -> Option<WorkUnit> {
        self.offer(&mut lock(&self.state), taker, true)
    }

    /// Ends a taker's unit, and gives it the next. With nothing to give, it waits for the others, since they may fail.
    pub fn next(&self, taker: usize) -> Option<WorkUnit> {
        let mut state = lock(&self.state);
        let own = &mut state.takers[taker];
        if let Some((start, share)) = own.busy.take() {
            let pace = (share / start.elapsed().as_secs_f64().max(1e-9)).max(1e-12);
            (own.pace, own.measured) = (if own.measured { (own.pace * pace).sqrt() } else { pace }, true);
        }
        self.changed.notify_all();
        while !state.closed {
            if let Some(unit) = self.offer(&mut state, taker, false) {
                return Some(unit);
            }
            if state.rest.is_empty() && state.takers.iter().all(|taker| taker.busy.is_none()) {
                break;
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    /// Takes back the unit of a taker that has failed.
    pub fn give_back(&self, taker: usize, unit: WorkUnit) {
        let mut state = lock(&self.state);
        (state.takers[taker].pace, state.takers[taker].busy) = (0.0, None);
        state.returned.push(unit);
        self.changed.notify_all();
    }

    /// Gives out no more.
    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.changed.notify_all();
    }

    pub fn is_done(&self) -> bool {
        let state = lock(&self.state);
        state.rest.is_empty() && state.returned.is_empty()
    }

    fn offer(&self, state: &mut State, taker: usize, first: bool) -> Option<WorkUnit> {
        let unit = state.returned.pop().or_else(|| self.cut(state, taker, first))?;
        // A taker that held back may be the quickest by now.
        self.changed.notify_all();
        state.takers[taker].busy = Some((Instant::now(), unit.share.end - unit.share.start));
        Some(unit)
    }

    fn cut(&self, state: &mut State, taker: usize, first: bool) -> Option<WorkUnit> {
        let State { rest, given, takers, .. } = state;
        let (own, before, scope) = (&takers[taker], *given, rest.clone());
        let others =
            || takers.iter().enumerate().filter(|(other, _)| *other != taker).map(|(_, other)| other);
        let backlog = |other: &Taker| {
            other
                .busy
                .map_or(0.0, |(start, share)| (share - other.pace * start.elapsed().as_secs_f64()).max(0.0))
        };
        let left = (1.0 - before).max(0.0) + others().map(backlog).sum::<f64>();
        let pace = others().map(|other| other.pace).sum::<f64>();
        let fair = left * own.pace / (own.pace + pace);
        // A prediction may be far out, and every unit has a fixed cost.
        let (part, least) = (if own.measured { 1.5 } else { 6.0 }, 0.03 * own.pace / (own.pace + pace));
        let wanted = if pace == 0.0 { f64::INFINITY } else { (fair / part).max(least.min(fair)) };
        while rest.start < rest.end {
            let share = (self.share)(if own.from_front { rest.start } else { rest.end - 1 }, rest.clone());
            if *rest != scope && *given - before + share / 2.0 > wanted {
                break;
            }
            // The quickest never holds back, so some taker always goes on.
            if *rest == scope
                && !first
                && share / own.pace > left / pace
                && others().any(|other| other.pace > own.pace)
            {
                break;
            }
            *given += share;
            if own.from_front { rest.start += 1 } else { rest.end -= 1 }
        }
        let own = if own.from_front { scope.start..rest.start } else { rest.end..scope.end };
        (!own.is_empty()).then(|| WorkUnit { own, others: rest.clone(), share: before..*given })
    }
}
