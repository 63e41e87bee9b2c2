//! Pairs as CSV.
//!
//! Formatting a float costs more than finding its pair. So a batch is cut into waves of chunks: a pool formats
//! the chunks of one wave while the calling thread writes the wave before.

use std::io::{self, Write};
use std::{mem, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Pairs;

/// A chunk's text, about 300 kB, stays in cache.
const CHUNK_PAIRS: usize = 8192;
/// Spare chunks even out threads that run at different speeds.
const CHUNKS_PER_THREAD: usize = 2;
/// Two row numbers, the longest float and their separators.
const LINE_BYTES: usize = 48;
/// A smaller chunk is not worth handing to a thread.
const LEAST_CHUNK_PAIRS: usize = 512;

pub struct Encoder {
    threads: usize,
    chunk_pairs: usize,
    /// Started by the first large batch, so that a small result never pays for it.
    pool: Option<ThreadPool>,
    begun: bool,
    filling: Vec<Vec<u8>>,
    ready: Vec<Vec<u8>>,
}

impl Encoder {
    pub fn new(threads: Option<usize>) -> Self {
        let threads =
            threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from)).max(1);
        let buffers = vec![Vec::new(); threads * CHUNKS_PER_THREAD];
        Self {
            threads,
            chunk_pairs: CHUNK_PAIRS,
            pool: None,
            begun: false,
            filling: buffers.clone(),
            ready: buffers,
        }
    }

    /// Keeps the text of both waves within `bytes`, with smaller chunks and then with fewer.
    pub fn limit(&mut self, bytes: usize) {
        let wave_pairs = bytes / (2 * LINE_BYTES);
        self.chunk_pairs = (wave_pairs / self.filling.len()).clamp(LEAST_CHUNK_PAIRS, CHUNK_PAIRS);
        let chunks = (wave_pairs / self.chunk_pairs).max(1);
        self.filling.truncate(chunks);
        self.ready.truncate(chunks);
        self.threads = self.threads.min(chunks);
    }

    /// Writes the header, once.
    pub fn begin(&mut self, output: &mut impl Write) -> io::Result<()> {
        if mem::replace(&mut self.begun, true) { Ok(()) } else { output.write_all(b"left,right,distance\n") }
    }

    pub fn write(&mut self, output: &mut impl Write, pairs: Pairs<'_>) -> io::Result<()> {
        self.begin(output)?;
        if self.threads > 1 && pairs.len() > self.chunk_pairs {
            return self.write_in_parallel(output, pairs);
        }
        pairs.chunks(self.chunk_pairs).try_for_each(|chunk| {
            format(chunk, &mut self.ready[0]);
            drain(&mut self.ready[..1], output)
        })
    }

    fn write_in_parallel(&mut self, output: &mut impl Write, pairs: Pairs<'_>) -> io::Result<()> {
        let pool = match &mut self.pool {
            Some(pool) => pool,
            none => none.insert(
                ThreadPoolBuilder::new().num_threads(self.threads).build().map_err(io::Error::other)?,
            ),
        };
        for wave in pairs.chunks(self.chunk_pairs * self.filling.len()) {
            pool.in_place_scope(|scope| {
                for (chunk, text) in wave.chunks(self.chunk_pairs).zip(&mut self.filling) {
                    scope.spawn(move |_| format(chunk, text));
                }
                drain(&mut self.ready, output)
            })?;
            mem::swap(&mut self.filling, &mut self.ready);
        }
        drain(&mut self.ready, output)
    }
}

/// Writes the buffers in order, and empties them.
fn drain(buffers: &mut [Vec<u8>], output: &mut impl Write) -> io::Result<()> {
    buffers.iter_mut().try_for_each(|text| output.write_all(text).map(|()| text.clear()))
}

fn format(pairs: Pairs<'_>, buffer: &mut Vec<u8>) {
    // The lengths of neighbouring buffers share a cache line, which threads must not fight over.
    let mut text = mem::take(buffer);
    let (mut integer, mut float) = (itoa::Buffer::new(), zmij::Buffer::new());
    for (left, right, distance) in pairs.iter() {
        text.extend_from_slice(integer.format(left).as_bytes());
        text.push(b',');
        text.extend_from_slice(integer.format(right).as_bytes());
        text.push(b',');
        text.extend_from_slice(float.format(distance).as_bytes());
        text.push(b'\n');
    }
    *buffer = text;
}
