//! What every join shares: its options, running without the GIL, interrupts, progress, and errors as exceptions.

use std::any::Any;
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use nearjoin::{Error, Metric, Monitor, Options};
use pyo3::exceptions::{
    PyMemoryError, PyOSError, PyOverflowError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;

/// A join of at most this cost ends too soon to be worth interrupting, showing, or starting a thread for.
const INLINE_COST: usize = 1 << 26;
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// That of a main thread, since the kernel compiler may run on it.
const STACK_BYTES: usize = 8 << 20;

/// The options of a call, read from the attributes of `nearjoin._options.Settings`.
#[derive(Clone, FromPyObject)]
pub struct Settings {
    metric: String,
    has_metric: bool,
    min_similarity: Option<f64>,
    unit: Option<String>,
    /// Those in the unit, if the coordinate counts time.
    steps: Option<f64>,
    #[pyo3(attribute("box"))]
    periodic: Option<Vec<f64>>,
    device: String,
    pub threads: Option<usize>,
    gpus: Option<Vec<usize>>,
    memory: Option<u64>,
    gpu_memory: Option<u64>,
    pub skip_invalid: bool,
    unordered: bool,
    progress: bool,
    hints: Vec<(String, String)>,
}

impl Settings {
    /// `None` unless the caller gave one.
    pub fn named_metric(&self) -> nearjoin::Result<Option<Metric>> {
        self.has_metric.then(|| self.metric.parse()).transpose()
    }

    /// How the result gets its similarities, if it has any.
    pub fn similarity(&self) -> Option<fn(f64) -> f64> {
        self.min_similarity.and(self.metric.parse().ok()).and_then(Metric::similarity)
    }

    pub fn budget(&self) -> u64 {
        self.memory.unwrap_or_else(|| Options::new().memory_limit())
    }

    pub fn into_options(self) -> nearjoin::Result<Options> {
        let mut options = Options::new()
            .metric(self.metric.parse()?)
            .device(self.device.parse()?)
            .skip_invalid(self.skip_invalid)
            .unordered(self.unordered);
        if let Some(unit) = self.unit {
            let unit = unit.parse()?;
            options = self
                .steps
                .map(|steps| nearjoin::Clock { unit, steps })
                .into_iter()
                .fold(options.unit(unit), Options::clock);
        }
        options = self.periodic.into_iter().fold(options, Options::periodic);
        if let Some(threads) = self.threads {
            options = options.threads(threads);
        }
        options = self.gpus.into_iter().fold(options, Options::gpus);
        options = self.memory.into_iter().fold(options, Options::memory);
        options = self.gpu_memory.into_iter().fold(options, Options::gpu_memory);
        Ok(self.hints.into_iter().fold(options, |options, (key, value)| options.tune(key, value)))
    }
}

/// Runs `join` with the GIL released. An exception from a signal handler cancels it and is passed on.
pub fn run<T: Send>(
    py: Python<'_>,
    settings: Settings,
    cost: usize,
    join: impl FnOnce(Options) -> nearjoin::Result<T> + Send,
) -> PyResult<T> {
    let (monitor, progress) = (Monitor::new(), settings.progress);
    let options = settings.into_options().map_err(exception)?.monitor(monitor.clone());
    let work =
        || catch_unwind(AssertUnwindSafe(|| join(options))).map_err(internal_error)?.map_err(exception);
    if cost <= INLINE_COST {
        return py.detach(work);
    }
    let bar = progress.then(|| py.import("nearjoin._progress")?.call_method0("Bar")).transpose()?;
    let shared = bar.as_ref().map(Bound::as_unbound);
    let outcome = py.detach(|| run_interruptibly(&monitor, shared, work));
    bar.map(|bar| bar.call_method1("close", (outcome.is_ok(),))).transpose()?;
    outcome
}

/// What the calling thread does while it waits: it runs signal handlers, and updates a `nearjoin._progress.Bar`.
pub fn attend(py: Python<'_>, monitor: &Monitor, bar: Option<&Py<PyAny>>) -> PyResult<()> {
    py.check_signals()?;
    bar.map_or(Ok(()), |bar| bar.call_method1(py, "update", (monitor.fraction(),)).map(drop))
}

/// Python handles signals only on its main thread, so the work moves to another and the calling one polls.
fn run_interruptibly<T: Send>(
    monitor: &Monitor,
    bar: Option<&Py<PyAny>>,
    work: impl FnOnce() -> PyResult<T> + Send,
) -> PyResult<T> {
    thread::scope(|scope| {
        let (sender, outcome) = channel();
        join_thread().spawn_scoped(scope, move || drop(sender.send(work()))).map_err(no_thread)?;
        loop {
            match outcome.recv_timeout(SIGNAL_INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Disconnected) => unreachable!("the worker sends before it ends"),
                Err(RecvTimeoutError::Timeout) => {
                    if let Some(Err(interrupt)) = Python::try_attach(|py| attend(py, monitor, bar)) {
                        monitor.cancel();
                        return Err(interrupt);
                    }
                }
            }
        }
    })
}

/// A thread to run a join on.
pub fn join_thread() -> thread::Builder {
    thread::Builder::new().name("nearjoin".into()).stack_size(STACK_BYTES)
}

pub fn no_thread(error: io::Error) -> PyErr {
    PyRuntimeError::new_err(format!("cannot start a thread: {error}"))
}

/// The built-in exception that fits an error.
pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::InvalidArgument(_) | Error::InvalidValue { .. } | Error::WidthMismatch { .. } => {
            PyValueError::new_err(message)
        }
        Error::KeyMismatch { .. } => PyTypeError::new_err(message),
        Error::Overflow { .. } => PyOverflowError::new_err(message),
        Error::ResultTooLarge { .. } => PyMemoryError::new_err(message),
        Error::Spill { .. } => PyOSError::new_err(message),
        Error::Sink(cause) if cause.kind() == ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// PyO3's own exception for a panic would escape `except Exception`.
pub fn internal_error(panic: Box<dyn Any + Send>) -> PyErr {
    let message =
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    PyRuntimeError::new_err(format!("internal error in nearjoin: {}", message.unwrap_or("no message")))
}
