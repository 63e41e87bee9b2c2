//! Row numbers that are held while there is room, and otherwise go to a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytemuck::{cast_slice, cast_slice_mut};

use super::budget::Hold;
use super::context::Context;
use super::error::{Error, Result};
use super::host::lock;

/// A file of 32-bit words, made when the first is written. It has no name, so it goes however the process ends.
#[derive(Default)]
pub struct SpillFile(Mutex<Option<File>>);

impl SpillFile {
    fn with<T>(&self, work: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let outcome = match &mut *lock(&self.0) {
            Some(file) => work(file),
            none => tempfile::tempfile().and_then(|file| work(none.insert(file))),
        };
        outcome.map_err(|cause| Error::Spill { folder: tempfile::env::temp_dir(), cause })
    }

    /// Returns the places of the words.
    pub fn append(&self, words: &[u32], context: Context<'_>) -> Result<Range<u64>> {
        context.recorder.count("spilled-bytes", size_of_val(words) as u64);
        self.with(|file| {
            let start = file.seek(SeekFrom::End(0))? / 4;
            file.write_all(cast_slice(words)).map(|()| start..start + words.len() as u64)
        })
    }

    pub fn read(&self, start: u64, words: &mut [u32]) -> Result<()> {
        self.with(|file| {
            file.seek(SeekFrom::Start(4 * start)).and_then(|_| file.read_exact(cast_slice_mut(words)))
        })
    }
}

/// What some [`SpillList`]s share: an eighth of the free memory or a megabyte, and a file.
pub struct Spill {
    room: Mutex<(u64, Hold)>,
    file: SpillFile,
}

impl Spill {
    pub fn new(context: Context<'_>) -> Arc<Self> {
        let room = context
            .tune
            .batch
            .map_or((context.budget.free() / 8).max(1 << 20), |batch| batch.saturating_mul(64));
        Arc::new(Self { room: (room, context.budget.hold(0)).into(), file: SpillFile::default() })
    }

    fn holds(&self, bytes: u64) -> bool {
        let (room, hold) = &mut *lock(&self.room);
        room.checked_sub(bytes).inspect(|_| hold.add(bytes)).map(|rest| *room = rest).is_some()
    }
}

/// A list that only grows.
pub struct SpillList {
    spill: Arc<Spill>,
    /// Each with the length of the list up to its end.
    runs: Vec<(usize, Run)>,
}

enum Run {
    Held(Box<[u32]>),
    Written(u64),
}

impl SpillList {
    pub fn new(spill: &Arc<Spill>) -> Self {
        Self { spill: spill.clone(), runs: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.runs.last().map_or(0, |run| run.0)
    }

    pub fn extend(&mut self, words: Vec<u32>, context: Context<'_>) -> Result<()> {
        let end = self.len() + words.len();
        let run = match size_of_val(&words[..]) as u64 {
            0 => return Ok(()),
            bytes if self.spill.holds(bytes) => Run::Held(words.into()),
            _ => Run::Written(self.spill.file.append(&words, context)?.start),
        };
        self.runs.push((end, run));
        Ok(())
    }

    pub fn read(&self, places: Range<usize>) -> Result<Vec<u32>> {
        let (mut words, mut start) = (vec![0; places.len()], 0);
        for &(end, ref run) in &self.runs {
            let own = start.max(places.start)..end.min(places.end);
            if !own.is_empty() {
                let (target, skipped) =
                    (&mut words[own.start - places.start..][..own.len()], own.start - start);
                match run {
                    Run::Held(held) => target.copy_from_slice(&held[skipped..][..own.len()]),
                    Run::Written(first) => self.spill.file.read(first + skipped as u64, target)?,
                }
            }
            start = end;
        }
        Ok(words)
    }
}
