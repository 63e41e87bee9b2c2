//! Work that several threads make ahead, and that one takes in order.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::Result;
use crate::host::lock;
use crate::monitor::Progress;

struct State<T> {
    /// The items that were begun, and those that were handed over.
    begun: usize,
    taken: usize,
    ready: BTreeMap<usize, T>,
    stopped: bool,
}

struct Relay<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

impl<T> Relay<T> {
    /// Waits until `step` gives a value, or returns `None` once the relay has stopped.
    fn when<U>(&self, mut step: impl FnMut(&mut State<T>) -> Option<U>) -> Option<U> {
        let mut state = lock(&self.state);
        while !state.stopped {
            if let Some(value) = step(&mut state) {
                self.changed.notify_all();
                return Some(value);
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }
}

/// Stops the relay if its thread panics, so that no other waits for ever.
struct Runner<'a, T>(&'a Relay<T>);

impl<T> Drop for Runner<'_, T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.when(|state| Some(std::mem::replace(&mut state.stopped, true)));
        }
    }
}

/// Hands `take` the items `0..count` in order, on this thread, while `lanes` others `make` the next ones, each given its
/// lane and the next item that is free. Fewer than `2 * lanes` items exist beside the one that is being taken. The first
/// error in that order abandons the whole join.
pub fn relay<T: Send>(
    [count, lanes]: [usize; 2],
    whole: Progress<'_>,
    make: impl Fn(usize, usize) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    if count <= 1 {
        return (0..count).try_for_each(|item| take(make(0, item)?));
    }
    let state = State { begun: 0, taken: 0, ready: BTreeMap::new(), stopped: false };
    let (relay, make) = (&Relay { state: Mutex::new(state), changed: Condvar::new() }, &make);
    let begin = |state: &mut State<_>| {
        let item = (state.begun < state.taken + 2 * lanes - 1).then_some(state.begun)?;
        state.begun += usize::from(item < count);
        Some(item)
    };
    std::thread::scope(|scope| {
        let _runner = Runner(relay);
        for lane in 0..lanes.min(count) {
            scope.spawn(move || {
                let _runner = Runner(relay);
                while let Some(item) = relay.when(begin).filter(|&item| item < count) {
                    let mut made = Some(make(lane, item));
                    relay.when(|state| made.take().map(|made| state.ready.insert(item, made)));
                }
            });
        }
        let next = |state: &mut State<_>| state.ready.remove(&state.taken).inspect(|_| state.taken += 1);
        let outcome = (0..count).map_while(|_| relay.when(next)).try_for_each(|made: Result<T>| take(made?));
        relay.when(|state| Some(std::mem::replace(&mut state.stopped, true)));
        outcome.inspect_err(|_| whole.abandon())
    })
}
