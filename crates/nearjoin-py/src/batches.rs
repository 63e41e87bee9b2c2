//! A range join that runs on a thread of its own, and waits there until each batch is asked for.

use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::{io, mem, process};

use nearjoin::{Error, Monitor, RangeJoin, Stats};
use numpy::IntoPyArray;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pythonize::pythonize;

use crate::call::{SIGNAL_INTERVAL, attend, exception, internal_error, join_thread, no_thread};
use crate::output::rows;
use crate::range::join;
use crate::request::Request;

type Columns = (Vec<u32>, Vec<u32>, Option<Vec<f64>>);

/// The thread never calls into Python, so it can be waited for with the GIL or without, and during shutdown.
#[pyclass(frozen, module = "nearjoin._native")]
pub struct Batches {
    /// The thread does not exist in a forked child, where any lock may also be held for good.
    process: u32,
    monitor: Monitor,
    running: Mutex<Option<Running>>,
}

struct Running {
    batches: Receiver<Columns>,
    thread: JoinHandle<nearjoin::Result<Stats>>,
    /// Owns what the thread reads, and cannot be changed.
    _request: Py<PyAny>,
}

enum Step {
    Batch(Columns),
    Waiting,
    Ended(Option<Running>),
}

#[pymethods]
impl Batches {
    #[new]
    fn new(owner: Bound<'_, PyAny>, eps: f64, distances: bool) -> PyResult<Self> {
        let request: Request<'_> = owner.extract()?;
        let monitor = Monitor::new();
        let options = request.settings.clone().into_options().map_err(exception)?.monitor(monitor.clone());

        let join = join(request.sides()?, eps).distances(distances).options(options);
        // SAFETY: `Running` owns what the join borrows, and is always either finished, which waits for the thread,
        // or forgotten.
        let join = unsafe { mem::transmute::<RangeJoin<'_>, RangeJoin<'static>>(join) };
        let (sender, batches) = sync_channel(0);
        let stream = move || {
            join.stream(|batch| {
                if batch.left.is_empty() {
                    return Ok(());
                }
                let copy = (batch.left.to_vec(), batch.right.to_vec(), batch.distance.map(<[f64]>::to_vec));
                sender.send(copy).map_err(|_| io::ErrorKind::BrokenPipe.into())
            })
        };
        let thread = join_thread().spawn(stream).map_err(no_thread)?;
        let running = Running { batches, thread, _request: owner.clone().unbind() };
        Ok(Self { process: process::id(), monitor, running: Mutex::new(Some(running)) })
    }

    /// A tuple of left rows, right rows, and distances or `None`; at the end the statistics; after that `None`.
    fn next(&self, py: Python<'_>, bar: Option<Py<PyAny>>) -> PyResult<Py<PyAny>> {
        if self.is_inherited() {
            return Err(PyRuntimeError::new_err(
                "these batches were started before a fork; call range_batches again in this process",
            ));
        }
        loop {
            attend(py, &self.monitor, bar.as_ref())?;
            match py.detach(|| self.step()) {
                Step::Waiting => {}
                Step::Batch((left, right, distance)) => {
                    let distance = distance.map(|values| values.into_pyarray(py));
                    return (rows(py, left), rows(py, right), distance).into_py_any(py);
                }
                Step::Ended(running) => {
                    return match running.map(Running::finish).transpose()? {
                        // Another thread closed it.
                        None | Some(Err(Error::Cancelled)) => Ok(py.None()),
                        Some(stats) => Ok(pythonize(py, &stats.map_err(exception)?)?.unbind()),
                    };
                }
            }
        }
    }

    /// Stops the join, and waits until it has let go of its inputs.
    fn close(&self, py: Python<'_>) {
        py.detach(|| self.stop());
    }
}

impl Batches {
    fn is_inherited(&self) -> bool {
        self.process != process::id()
    }

    fn running(&self) -> MutexGuard<'_, Option<Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn step(&self) -> Step {
        let mut running = self.running();
        match running.as_ref().map(|running| running.batches.recv_timeout(SIGNAL_INTERVAL)) {
            Some(Ok(columns)) => Step::Batch(columns),
            Some(Err(RecvTimeoutError::Timeout)) => Step::Waiting,
            _ => Step::Ended(running.take()),
        }
    }

    fn stop(&self) {
        if !self.is_inherited() {
            self.monitor.cancel();
            let running = self.running().take();
            drop(running.map(Running::finish));
        }
    }
}

impl Running {
    fn finish(self) -> PyResult<nearjoin::Result<Stats>> {
        // This wakes a thread that waits to hand over a batch.
        drop(self.batches);
        self.thread.join().map_err(internal_error)
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.stop();
        // Something is left only in a forked child.
        mem::forget(mem::take(&mut self.running));
    }
}
