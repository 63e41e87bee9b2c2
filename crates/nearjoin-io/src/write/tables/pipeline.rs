//! Encodes on a pool of threads and writes, in order, on one more, while the caller makes the next rows.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::{io, mem};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// A result up to this size starts no thread.
const SMALL_BYTES: usize = 256 << 10;

/// Where encoded pieces go.
pub trait Sink: Send + 'static {
    type Piece: Send + 'static;

    /// Writes what the jobs of one [`Pipeline::send`] made.
    fn put(&mut self, pieces: Vec<Self::Piece>) -> io::Result<()>;
}

pub struct Pipeline<S: Sink> {
    state: State<S>,
    threads: usize,
    /// The most bytes of rows that wait to be written, unless one write is larger.
    room: usize,
    sent: usize,
}

enum State<S: Sink> {
    Inline(S),
    Threaded(Workers<S>),
    Ended,
}

struct Workers<S: Sink> {
    pool: ThreadPool,
    pending: Sender<PendingWrite<S::Piece>>,
    /// The bytes of each write, once it is written.
    written: Receiver<usize>,
    waiting: Cell<usize>,
    writer: JoinHandle<io::Result<S>>,
}

struct PendingWrite<Piece> {
    bytes: usize,
    pieces: Vec<Receiver<thread::Result<io::Result<Piece>>>>,
}

impl<S: Sink> Pipeline<S> {
    pub fn new(sink: S, threads: usize, room: usize) -> Self {
        Self { state: State::Inline(sink), threads, room, sent: 0 }
    }

    pub fn limit(&mut self, bytes: usize) {
        self.room = self.room.min(bytes);
    }

    /// Queues jobs that hold rows of so many bytes.
    pub fn send<Job>(&mut self, bytes: usize, jobs: impl IntoIterator<Item = Job>) -> io::Result<()>
    where
        Job: FnOnce() -> io::Result<S::Piece> + Send + 'static,
    {
        self.sent = self.sent.saturating_add(bytes);
        if self.threads > 1 && self.sent > SMALL_BYTES && matches!(self.state, State::Inline(_)) {
            self.state = State::Threaded(Workers::start(self.finish()?, self.threads)?);
        }
        match &mut self.state {
            State::Inline(sink) => sink.put(jobs.into_iter().map(|job| job()).collect::<io::Result<_>>()?),
            State::Threaded(workers) if workers.wait(self.room.saturating_sub(bytes)) => {
                workers.queue(bytes, jobs);
                Ok(())
            }
            _ => self.finish().map(drop),
        }
    }

    /// Waits until everything is written, or writing has failed.
    pub fn drain(&self) {
        if let State::Threaded(workers) = &self.state {
            workers.wait(0);
        }
    }

    /// Gives the sink back with everything written, or else the first error.
    pub fn finish(&mut self) -> io::Result<S> {
        match mem::replace(&mut self.state, State::Ended) {
            State::Inline(sink) => Ok(sink),
            State::Threaded(workers) => {
                workers.stop().unwrap_or_else(|payload| panic::resume_unwind(payload))
            }
            State::Ended => Err(io::Error::other("an earlier write failed")),
        }
    }
}

/// An abandoned output removes its partial file, which must have happened before the process can end.
impl<S: Sink> Drop for Pipeline<S> {
    fn drop(&mut self) {
        if let State::Threaded(workers) = mem::replace(&mut self.state, State::Ended) {
            drop(workers.stop());
        }
    }
}

impl<S: Sink> Workers<S> {
    fn start(mut sink: S, threads: usize) -> io::Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other)?;
        let (pending, queue) = mpsc::channel::<PendingWrite<S::Piece>>();
        let (report, written) = mpsc::channel();
        let writer = thread::Builder::new().spawn(move || {
            for PendingWrite { bytes, pieces } in queue {
                let pieces = pieces.into_iter().map(|piece| {
                    piece
                        .recv()
                        .map_err(io::Error::other)?
                        .unwrap_or_else(|payload| panic::resume_unwind(payload))
                });
                sink.put(pieces.collect::<io::Result<_>>()?)?;
                let _ = report.send(bytes);
            }
            Ok(sink)
        })?;
        Ok(Self { pool, pending, written, waiting: Cell::new(0), writer })
    }

    /// Waits until at most so many bytes are unwritten. False if the writer has failed.
    fn wait(&self, most: usize) -> bool {
        while self.waiting.get() > most {
            let Ok(bytes) = self.written.recv() else { return false };
            self.waiting.set(self.waiting.get() - bytes);
        }
        !self.writer.is_finished()
    }

    fn queue<Job>(&self, bytes: usize, jobs: impl IntoIterator<Item = Job>)
    where
        Job: FnOnce() -> io::Result<S::Piece> + Send + 'static,
    {
        let start = |job| {
            let (done, piece) = mpsc::sync_channel(1);
            self.pool.spawn_fifo(move || drop(done.send(panic::catch_unwind(AssertUnwindSafe(job)))));
            piece
        };
        let bytes = bytes.max(1);
        self.waiting.set(self.waiting.get() + bytes);
        // If the writer has just failed, the next call finds that out.
        let _ = self.pending.send(PendingWrite { bytes, pieces: jobs.into_iter().map(start).collect() });
    }

    fn stop(self) -> thread::Result<io::Result<S>> {
        drop(self.pending);
        self.writer.join()
    }
}
