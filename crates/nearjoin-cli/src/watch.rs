//! A thread beside the work, which draws its progress and acts on signals.
//!
//! A signal cancels a running join through its monitor, and the command then unwinds as for any error. But
//! the command may be reading a long file, or be blocked on a pipe. Then this thread removes the partial
//! files and ends the process itself.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use indicatif::{ProgressBar, ProgressStyle};
use nearjoin::Monitor;
use nearjoin_io::Output;

use crate::failure::{Failure, Result};
use crate::{console, signals};

const TICK: Duration = Duration::from_millis(50);
/// How long a cancelled join gets to stop by itself.
const GRACE: Duration = Duration::from_millis(750);
/// A join that ends sooner shows no bar.
const BAR_DELAY: Duration = Duration::from_secs(1);
const BAR_STEPS: u64 = 1_000_000;

/// A handle on the thread, which ends when this is dropped.
pub struct Watch {
    shared: Arc<Shared>,
    _alive: Sender<()>,
}

#[derive(Default)]
struct Shared {
    monitor: Monitor,
    /// The signal that arrived, or 0.
    signal: Arc<AtomicUsize>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    partial_files: Vec<PathBuf>,
    join: Option<RunningJoin>,
}

struct RunningJoin {
    start: Instant,
    wants_bar: bool,
    bar: Option<ProgressBar>,
}

impl Watch {
    pub fn start() -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let (alive, dropped) = mpsc::channel();
        let watcher = Arc::clone(&shared);
        signals::catch(&shared.signal)
            .and_then(|()| thread::Builder::new().name("watch".into()).spawn(move || watcher.watch(&dropped)))
            .map_err(|error| Failure::Other(format!("cannot watch for interrupts: {error}")))?;
        Ok(Self { shared, _alive: alive })
    }

    /// The monitor to give the join.
    pub fn monitor(&self) -> Monitor {
        self.shared.monitor.clone()
    }

    /// Tells a reader whether a signal has arrived.
    pub fn interruption(&self) -> Arc<dyn Fn() -> bool + Send + Sync> {
        let signal = Arc::clone(&self.shared.signal);
        Arc::new(move || signal.load(SeqCst) != 0)
    }

    /// Makes sure that no signal leaves part of `output` behind.
    pub fn clean_up_after(&self, output: &Output) {
        self.shared.state().partial_files.extend(output.temporary().map(PathBuf::from));
    }

    /// Runs a join, with a progress bar if it is wanted and can be seen. A signal overrides the outcome.
    pub fn during<T>(&self, wants_bar: bool, join: impl FnOnce() -> Result<T>) -> Result<T> {
        let wants_bar = wants_bar && io::stderr().is_terminal();
        self.shared.state().join = Some(RunningJoin { start: Instant::now(), wants_bar, bar: None });
        let outcome = join();
        self.shared.state().join = None;
        self.check().and(outcome)
    }

    /// Fails if a signal has arrived.
    pub fn check(&self) -> Result<()> {
        self.shared.interruption().map_or(Ok(()), Err)
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn interruption(&self) -> Option<Failure> {
        Some(self.signal.load(SeqCst) as u8).filter(|&signal| signal != 0).map(Failure::Signal)
    }

    fn watch(&self, dropped: &Receiver<()>) {
        let outlasts = |time| dropped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        while outlasts(TICK) {
            if signals::has_lost_pages() {
                console::error(
                    "an input was cut short, or its disk failed, while it was read; run the join again when nothing \
                     writes to it",
                );
                self.exit(crate::failure::BAD_INPUT);
            } else if let Some(failure) = self.interruption() {
                self.monitor.cancel();
                let joining = self.state().join.is_some();
                if !joining || outlasts(GRACE) {
                    self.exit(failure.status());
                }
            } else if let Some(join) = &mut self.state().join {
                join.draw(self.monitor.fraction());
            }
        }
    }

    fn exit(&self, status: u8) -> ! {
        let mut state = self.state();
        state.join = None;
        for path in &state.partial_files {
            // It is gone already if it was put in place.
            let _ = fs::remove_file(path);
        }
        process::exit(status.into())
    }
}

impl RunningJoin {
    fn draw(&mut self, fraction: f64) {
        if !self.wants_bar || self.start.elapsed() < BAR_DELAY {
            return;
        }
        let position = (fraction * BAR_STEPS as f64) as u64;
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("[{wide_bar}] {percent:>3}%, {eta} left")
                .expect("the template is valid")
                .progress_chars("=> ");
            let bar = ProgressBar::new(BAR_STEPS).with_style(style).with_position(position);
            // The progress made before the bar existed must not count as made in an instant.
            bar.reset_eta();
            bar
        });
        bar.set_position(position);
    }
}

impl Drop for RunningJoin {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
