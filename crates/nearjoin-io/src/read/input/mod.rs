//! A table that can be opened any number of times, and is the same each time.

mod dataset;

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::files::{self, STANDARD_INPUT};
use super::memory::{Batches, Matrix};
use super::options::{Context, ReadOptions};
use super::pipe::Replay;
use super::reader::Reader;
use super::source::Source;
use super::{guard, input_files, recognise};
use crate::error::Fault;
use crate::{Error, Result};
pub(super) use dataset::{DataSet, no_columns};

/// A longer file is not taken for one of only white space.
const BLANK_BYTES: u64 = 4096;

/// Files, a pipe, or columns in memory. Clones stand for the same input.
#[derive(Clone)]
pub struct Input(Arc<Shared>);

struct Shared {
    name: PathBuf,
    options: ReadOptions,
    place: Place,
    set: OnceLock<Arc<DataSet>>,
}

enum Place {
    /// With those that have been opened.
    Files(Mutex<HashMap<PathBuf, Seen>>),
    Batches(Batches),
    Matrix(Matrix),
}

enum Seen {
    File(Stamp),
    Pipe(Replay),
}

/// What tells that a file has changed.
#[derive(PartialEq)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self { length: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl Input {
    /// CSV, JSON, .xlsx, Parquet, Arrow IPC, .npy, .npz, safetensors, FITS, LAS, LAZ, PLY, .fvecs, .bvecs or .ivecs, which may be compressed and may be a
    /// pipe. `path` is `-` for standard input, or what [`input_files`] takes.
    pub fn file(path: impl AsRef<Path>, options: ReadOptions) -> Self {
        Self::new(path.as_ref(), options, Place::Files(Mutex::default()))
    }

    /// Record batches of one schema. Messages call them `name`. Without `has_names`, the columns go by number.
    pub fn batches(
        name: &str,
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
        has_names: bool,
        options: ReadOptions,
    ) -> Self {
        Self::new(name.as_ref(), options, Place::Batches(Batches { schema, batches, has_names }))
    }

    /// A matrix in memory, whose coordinates are not copied where they lie together.
    pub fn matrix(name: &str, matrix: Matrix, options: ReadOptions) -> Self {
        Self::new(name.as_ref(), options, Place::Matrix(matrix))
    }

    fn new(name: &Path, options: ReadOptions, place: Place) -> Self {
        Self(Arc::new(Shared { name: name.to_owned(), options, place, set: OnceLock::new() }))
    }

    /// Its path, or what else to call it in a message.
    pub fn name(&self) -> &Path {
        &self.0.name
    }

    /// How it is read.
    pub fn options(&self) -> &ReadOptions {
        &self.0.options
    }

    /// Whether its values are in the caller's memory.
    pub fn is_in_memory(&self) -> bool {
        self.seen().is_none()
    }

    /// Says that it will not be opened again, so that a pipe need not be recorded any further.
    pub fn stop_recording(&self) {
        for seen in self.seen().iter().flat_map(|seen| seen.values()) {
            if let Seen::Pipe(pipe) = seen {
                pipe.stop_recording();
            }
        }
    }

    /// Fails if a file has changed since it was first opened. A result may then rest on a part of it.
    pub fn check_unchanged(&self) -> Result<()> {
        let paths: Vec<_> = self.seen().iter().flat_map(|seen| seen.keys().cloned()).collect();
        paths.iter().try_for_each(|path| self.check_file(path))
    }

    pub(super) fn check_file(&self, path: &Path) -> Result<()> {
        let seen = self.seen();
        match (seen.as_ref().and_then(|seen| seen.get(path)), fs::metadata(named(path))) {
            (Some(Seen::File(stamp)), Ok(now)) if *stamp != Stamp::of(&now) => Err(Fault::Invalid(
                "the file changed while it was read; run the join again when nothing writes to it".into(),
            )
            .at(path)),
            _ => Ok(()),
        }
    }

    pub(super) fn check_cancelled(&self) -> Result<()> {
        let is_cancelled = self.options().cancelled.as_ref().is_some_and(|is_cancelled| is_cancelled());
        if is_cancelled { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Its files and their columns, which are found once.
    pub(super) fn data_set(&self) -> Result<Arc<DataSet>> {
        if let Some(set) = self.0.set.get() {
            return Ok(set.clone());
        }
        let set = DataSet::survey(self)?;
        Ok(self.0.set.get_or_init(|| set.into()).clone())
    }

    fn seen(&self) -> Option<MutexGuard<'_, HashMap<PathBuf, Seen>>> {
        let Place::Files(seen) = &self.0.place else { return None };
        Some(seen.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// What [`reader`](Self::reader) takes, in the order of their rows.
    pub(super) fn files(&self) -> Result<Vec<PathBuf>> {
        if self.is_in_memory() { Ok(vec![self.name().to_owned()]) } else { input_files(self.name()) }
    }

    pub(super) fn reader(&self, path: &Path) -> Result<Box<dyn Reader>> {
        self.reader_with(path, self.options().clone())
    }

    /// A reader for a look at the columns. It gives no notes, and maps an array rather than copy it.
    pub(super) fn preview(&self, path: &Path) -> Result<Box<dyn Reader>> {
        let options = ReadOptions {
            note: None,
            renumbered: None,
            guessed: None,
            never_map: false,
            ..self.options().clone()
        };
        self.reader_with(path, options)
    }

    /// Whether a file, once decompressed, holds only white space, or the `""` that pandas writes for an empty frame.
    pub(super) fn is_blank(&self, path: &Path) -> bool {
        let Ok(source) = self.source(path, usize::MAX) else { return false };
        let mut start = String::new();
        source.take(BLANK_BYTES).read_to_string(&mut start).is_ok_and(|length| (length as u64) < BLANK_BYTES)
            && matches!(start.trim_start_matches('\u{feff}').trim(), "" | "\"\"")
    }

    /// Its one file, decompressed and as UTF-8.
    pub(super) fn text(&self) -> Result<impl Read> {
        let context = Context { path: self.name().to_owned(), options: self.options().clone() };
        super::Text::new(self.source(self.name(), context.room())?, &context)
            .map_err(|fault| fault.at(self.name()))
    }

    fn reader_with(&self, path: &Path, options: ReadOptions) -> Result<Box<dyn Reader>> {
        let context = Context { path: path.to_owned(), options };
        match &self.0.place {
            Place::Batches(batches) => Ok(Box::new(batches.clone())),
            Place::Matrix(matrix) => matrix.reader().map_err(|fault| fault.at(path)),
            Place::Files(_) => {
                let source = self.source(path, context.room())?;
                guard::catch(|| recognise(source, &context, files::split_array(self.name()).1)).map_err(
                    |fault| match fault {
                        Fault::Io(error) if error.kind() == ErrorKind::Interrupted => Error::Cancelled,
                        fault => fault.at(path),
                    },
                )
            }
        }
    }

    fn source(&self, path: &Path, room: usize) -> Result<Source> {
        let at = |error: std::io::Error| Fault::from(error).at(path);
        self.check_file(path)?;
        let mut seen = self.seen().expect("the input is files");
        if !seen.contains_key(path) {
            let mut file = files::open(path)?;
            let metadata = file.metadata().map_err(at)?;
            let is_whole = metadata.is_file() && (path != STANDARD_INPUT || can_reopen_input(&mut file));
            let first =
                if is_whole { Seen::File(Stamp::of(&metadata)) } else { Seen::Pipe(Replay::new(file)) };
            seen.insert(path.to_owned(), first);
        }
        match &seen[path] {
            Seen::File(_) => Source::new(files::open(named(path))?, room),
            Seen::Pipe(pipe) => Source::of_pipe(pipe.clone(), room),
        }
        .map_err(at)
    }
}

/// A path at which standard input too is found.
fn named(path: &Path) -> &Path {
    if path == STANDARD_INPUT { "/dev/stdin".as_ref() } else { path }
}

/// Whether the file on standard input is unread, and opening it by name gives a position of its own.
fn can_reopen_input(file: &mut File) -> bool {
    cfg!(target_os = "linux")
        && std::io::Seek::stream_position(file).is_ok_and(|position| position == 0)
        && File::open(named(STANDARD_INPUT.as_ref())).is_ok()
}
