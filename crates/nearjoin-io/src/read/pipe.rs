//! A pipe that can be read more than once, since what comes out of it is recorded.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tempfile::SpooledTempFile;

/// More of a recording goes to an unnamed temporary file.
const HELD_BYTES: usize = 8 << 20;

/// A place in a pipe. A clone goes on from the same place, by itself.
#[derive(Clone)]
pub struct Replay {
    recording: Arc<Mutex<Recording>>,
    at: u64,
}

struct Recording {
    pipe: File,
    copy: SpooledTempFile,
    /// The bytes in `copy`, and those that have come out of the pipe.
    recorded: u64,
    taken: u64,
    is_on: bool,
}

impl Replay {
    pub fn new(pipe: File) -> Self {
        let copy = SpooledTempFile::new(HELD_BYTES);
        let recording = Recording { pipe, copy, recorded: 0, taken: 0, is_on: true };
        Self { recording: Arc::new(Mutex::new(recording)), at: 0 }
    }

    /// Ends the recording, once it would need a file. Only one reader can go past its end.
    pub fn stop_recording(&self) {
        self.recording().is_on = false;
    }

    fn recording(&self) -> MutexGuard<'_, Recording> {
        self.recording.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read for Replay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.recording().read_at(self.at, buffer)?;
        self.at += length as u64;
        Ok(length)
    }
}

impl Recording {
    fn read_at(&mut self, at: u64, buffer: &mut [u8]) -> io::Result<usize> {
        if at < self.recorded {
            self.copy.seek(SeekFrom::Start(at))?;
            return self.copy.read(buffer);
        }
        if at < self.taken {
            return Err(io::Error::other("a pipe cannot be read twice; save it to a file"));
        }
        let length = self.pipe.read(buffer)?;
        self.taken += length as u64;
        if at == self.recorded && (self.is_on || self.taken <= HELD_BYTES as u64) {
            self.copy.seek(SeekFrom::Start(at))?;
            self.copy.write_all(&buffer[..length]).map_err(|error| {
                io::Error::other(format!(
                    "the pipe may have to be read twice, and copying it to {} failed: {error}; set TMPDIR to a folder \
                     with room, or save it to a file",
                    tempfile::env::temp_dir().display()
                ))
            })?;
            self.recorded = self.taken;
        }
        Ok(length)
    }
}
