//! Inputs that cross to the card while the host checks them and plans.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nearjoin_cuda::{Allowance, Buffer, Result, Stream};

use crate::runtime::{Pool, lock};

/// A worker waits for at most one piece of this size before it takes over.
const PIECE_BYTES: usize = 64 << 20;

/// The room for an array on the card, and how many of its bytes are there.
pub struct Sent {
    pub values: Buffer<u8>,
    pub done: usize,
}

#[derive(Default)]
pub struct SentAhead {
    /// Each with its addresses on the host.
    arrays: Mutex<Vec<(Range<usize>, Sent)>>,
    is_stopped: AtomicBool,
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
}

impl SentAhead {
    /// Runs `work` while `pool` sends some `arrays`, until a worker takes one over. The worker also meets any failure again, and reports it.
    pub fn during<T>(&self, card: &Allowance, arrays: &[&[u8]], pool: &Pool, work: impl FnOnce() -> T) -> T {
        let Ok(stream) = &self.make_room(card, arrays) else { return work() };
        let send = |bytes: &&[u8]| {
            bytes.chunks(PIECE_BYTES).try_for_each(|piece| {
                let mut all = (!self.is_stopped.load(Relaxed)).then(|| lock(&self.arrays))?;
                let (_, sent) = all.iter_mut().find(|own| own.0 == addresses(bytes))?;
                stream.upload_into(piece, &sent.values, sent.done).ok().map(|()| sent.done += piece.len())
            })
        };
        let outcome = std::thread::scope(|scope| {
            // If the system refuses a thread, the worker sends it all.
            _ = std::thread::Builder::new()
                .spawn_scoped(scope, || pool.run(|| arrays.iter().try_for_each(send)));
            let outcome = work();
            self.is_stopped.store(true, Relaxed);
            outcome
        });
        lock(&self.arrays).clear();
        outcome
    }

    fn make_room(&self, card: &Allowance, arrays: &[&[u8]]) -> Result<Stream> {
        let stream = Stream::new(card)?;
        let room =
            |bytes: &&[u8]| Ok((addresses(bytes), Sent { values: stream.allocate(bytes.len())?, done: 0 }));
        *lock(&self.arrays) = arrays.iter().map(room).collect::<Result<_>>()?;
        Ok(stream)
    }

    /// Stops sending, and hands over what there is of an array.
    pub fn take(&self, bytes: &[u8]) -> Option<Sent> {
        self.is_stopped.store(true, Relaxed);
        lock(&self.arrays).extract_if(.., |own| own.0 == addresses(bytes)).next().map(|own| own.1)
    }
}
