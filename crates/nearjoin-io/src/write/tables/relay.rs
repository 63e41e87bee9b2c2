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

    /// Writes what the jobs of one [`Relay::send`] made.
    fn put(&mut self, pieces: Vec<Self::Piece>) -> io::Result<()>;
}

pub struct Relay<S: Sink> {
    state: State<S>,
    threads: usize,
    /// The most bytes of rows that wait to be written, unless one parcel is larger.
    room: usize,
    sent: usize,
}

enum State<S: Sink> {
    Alone(S),
    Helped(Crew<S>),
    Ended,
}

struct Crew<S: Sink> {
    pool: ThreadPool,
    parcels: Sender<Parcel<S::Piece>>,
    /// The bytes of each parcel, once it is written.
    written: Receiver<usize>,
    waiting: Cell<usize>,
    writer: JoinHandle<io::Result<S>>,
}

struct Parcel<Piece> {
    bytes: usize,
    pieces: Vec<Receiver<thread::Result<io::Result<Piece>>>>,
}

impl<S: Sink> Relay<S> {
    pub fn new(sink: S, threads: usize, room: usize) -> Self {
        Self { state: State::Alone(sink), threads, room, sent: 0 }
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
        if self.threads > 1 && self.sent > SMALL_BYTES && matches!(self.state, State::Alone(_)) {
            self.state = State::Helped(Crew::start(self.finish()?, self.threads)?);
        }
        match &mut self.state {
            State::Alone(sink) => sink.put(jobs.into_iter().map(|job| job()).collect::<io::Result<_>>()?),
            State::Helped(crew) if crew.wait(self.room.saturating_sub(bytes)) => {
                crew.queue(bytes, jobs);
                Ok(())
            }
            _ => self.finish().map(drop),
        }
    }

    /// Waits until everything is written, or writing has failed.
    pub fn drain(&self) {
        if let State::Helped(crew) = &self.state {
            crew.wait(0);
        }
    }

    /// Gives the sink back with everything written, or else the first error.
    pub fn finish(&mut self) -> io::Result<S> {
        match mem::replace(&mut self.state, State::Ended) {
            State::Alone(sink) => Ok(sink),
            State::Helped(crew) => crew.stop().unwrap_or_else(|payload| panic::resume_unwind(payload)),
            State::Ended => Err(io::Error::other("an earlier write failed")),
        }
    }
}

/// An abandoned output removes its partial file, which must have happened before the process can end.
impl<S: Sink> Drop for Relay<S> {
    fn drop(&mut self) {
        if let State::Helped(crew) = mem::replace(&mut self.state, State::Ended) {
            drop(crew.stop());
        }
    }
}

impl<S: Sink> Crew<S> {
    fn start(mut sink: S, threads: usize) -> io::Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other)?;
        let (parcels, queue) = mpsc::channel::<Parcel<S::Piece>>();
        let (report, written) = mpsc::channel();
        let writer = thread::Builder::new().spawn(move || {
            for Parcel { bytes, pieces } in queue {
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
        Ok(Self { pool, parcels, written, waiting: Cell::new(0), writer })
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
        let _ = self.parcels.send(Parcel { bytes, pieces: jobs.into_iter().map(start).collect() });
    }

    fn stop(self) -> thread::Result<io::Result<S>> {
        drop(self.parcels);
        self.writer.join()
    }
}
