//! Cuts text into chunks of whole records, and parses them on a pool of threads while more are read.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::parse::{Parsed, Parser};
use super::records::{MAX_RECORD_BYTES, Syntax, count_lines, too_long, whole_length};
use crate::error::Fault;
use crate::read::guard;

const LEAST_CHUNK_BYTES: usize = 1 << 14;
const MOST_CHUNK_BYTES: usize = 1 << 20;
/// The most memory that a byte of text takes while it is parsed, with numbers of one digit.
const EXPANSION: usize = 8;

/// Text that has been read in part.
pub struct Unread {
    pub input: Box<dyn Read>,
    /// What was read ahead. It starts with a record.
    pub ahead: Vec<u8>,
    /// The line on which `ahead` starts.
    pub line: u64,
    pub has_ended: bool,
}

impl Unread {
    /// Reads until `length` bytes are ahead, or to the end.
    pub fn fill(&mut self, length: usize) -> io::Result<()> {
        let wanted = length.saturating_sub(self.ahead.len());
        if !self.has_ended {
            self.ahead.reserve_exact(wanted);
            self.has_ended = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.ahead)? < wanted;
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.has_ended && self.ahead.is_empty()
    }

    /// Whole records of about `length` bytes, and the lines that end in them.
    fn cut(&mut self, mut length: usize, syntax: Syntax) -> Result<(Vec<u8>, Range<u64>), Fault> {
        let end = loop {
            self.fill(length)?;
            if self.has_ended && self.ahead.len() <= length {
                break self.ahead.len();
            }
            match whole_length(&self.ahead[..length], syntax) {
                0 if length >= MAX_RECORD_BYTES => return Err(too_long(self.line)),
                0 => length = MAX_RECORD_BYTES.min(2 * length),
                end => break end,
            }
        };
        let rest = self.ahead.split_off(end);
        let (chunk, line) = (std::mem::replace(&mut self.ahead, rest), self.line);
        self.line += count_lines(&chunk);
        Ok((chunk, line..self.line))
    }
}

/// The parsed chunks, in order.
pub(super) struct Chunks {
    text: Unread,
    parser: Arc<Parser>,
    chunk_bytes: usize,
    threads: usize,
    /// A file of one chunk starts no threads.
    pool: Option<ThreadPool>,
    pending: VecDeque<Receiver<Result<Parsed, Fault>>>,
}

impl Chunks {
    pub fn new(text: Unread, parser: Parser) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let room = parser.context.room() / EXPANSION / 2;
        let threads =
            parser.context.options.threads.unwrap_or_else(cores).min(room / LEAST_CHUNK_BYTES).max(1);
        let chunk_bytes = (room / threads).clamp(LEAST_CHUNK_BYTES, MOST_CHUNK_BYTES);
        Self { text, parser: Arc::new(parser), chunk_bytes, threads, pool: None, pending: VecDeque::new() }
    }

    fn start_next(&mut self) -> Result<Receiver<Result<Parsed, Fault>>, Fault> {
        let (chunk, lines) = self.text.cut(self.chunk_bytes, self.parser.shape.syntax)?;
        let (parser, (sender, receiver)) = (self.parser.clone(), mpsc::channel());
        let parse = move || drop(sender.send(guard::catch(|| parser.parse(&chunk, lines))));
        match &mut self.pool {
            Some(pool) => pool.spawn(parse),
            None if self.threads == 1 || self.text.is_empty() => parse(),
            none => none
                .insert(ThreadPoolBuilder::new().num_threads(self.threads).build().map_err(io::Error::other)?)
                .spawn(parse),
        }
        Ok(receiver)
    }
}

impl Iterator for Chunks {
    type Item = Result<Parsed, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.pending.len() < 2 * self.threads && !self.text.is_empty() {
            let receiver = self.start_next().unwrap_or_else(|fault| {
                // It waits its turn, so that the first fault in the file is the one that is told.
                (self.text.has_ended, self.text.ahead) = (true, Vec::new());
                let (sender, receiver) = mpsc::channel();
                drop(sender.send(Err(fault)));
                receiver
            });
            self.pending.push_back(receiver);
        }
        Some(self.pending.pop_front()?.recv().expect("every chunk is answered"))
    }
}
