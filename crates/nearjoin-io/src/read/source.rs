//! The bytes of an input: decompressed, with a look at their start that also works on a pipe.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::rc::Rc;

use flate2::read::MultiGzDecoder;
use memmap2::Mmap;

use super::pipe::Replay;

const START_BYTES: u64 = 64;
/// With the byte for deflate, the only method, since the first two alone could be the width of a vector.
pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
pub const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// Parallel compressors start with a frame that is to be skipped.
const ZSTD_SKIP_MAGIC: &[u8] = b"\x50\x2a\x4d\x18";

/// Past this many bytes, data that keeps expanding so many times would only fill the disk.
const FREELY_UNPACKED_BYTES: u64 = 256 << 20;
const MOST_EXPANSION: u64 = 1000;

/// An open input. Reading it begins with the bytes of [`Source::start`].
pub struct Source {
    start: Cursor<Vec<u8>>,
    rest: Rest,
    /// The most bytes of a copy that a reader may keep in memory.
    pub room: usize,
    pub progress: Progress,
}

enum Rest {
    Plain(Counted<File>),
    Pipe(Counted<Replay>),
    Packed(&'static str, Box<dyn Read>, Progress),
}

/// How far the reading of a file has come.
#[derive(Clone, Default)]
pub struct Progress {
    /// `None` for a pipe.
    length: Option<u64>,
    stored: Rc<Cell<u64>>,
    unpacked: Rc<Cell<u64>>,
}

impl Progress {
    /// Scales a count in the bytes that have been read up to the whole file.
    pub fn scale(&self, count: u64) -> Option<u64> {
        count.saturating_mul(self.length?).checked_div(self.stored.get())
    }
}

struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| self.1.set(self.1.get() + length as u64))
    }
}

impl Source {
    pub fn new(file: File, room: usize) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let progress =
            Progress { length: metadata.is_file().then_some(metadata.len()), ..Progress::default() };
        Self::unpack(Rest::Plain(Counted(file, progress.stored.clone())), progress, room)
    }

    pub fn of_pipe(pipe: Replay, room: usize) -> io::Result<Self> {
        let progress = Progress::default();
        Self::unpack(Rest::Pipe(Counted(pipe, progress.stored.clone())), progress, room)
    }

    fn unpack(mut file: Rest, progress: Progress, room: usize) -> io::Result<Self> {
        let start = read_start(&mut file)?;
        let starts = |magic| start.get_ref().starts_with(magic);
        let (name, decoder): (_, Box<dyn Read>) = if starts(GZIP_MAGIC) {
            ("gzip", Box::new(MultiGzDecoder::new(start.chain(file))))
        } else if starts(ZSTD_MAGIC) || starts(ZSTD_SKIP_MAGIC) {
            ("zstd", Box::new(zstd::Decoder::new(start.chain(file))?))
        } else {
            return Ok(Self { start, rest: file, room, progress });
        };
        let mut rest =
            Rest::Packed(name, Box::new(Counted(decoder, progress.unpacked.clone())), progress.clone());
        Ok(Self { start: read_start(&mut rest)?, rest, room, progress })
    }

    /// The first few bytes.
    pub fn start(&self) -> &[u8] {
        self.start.get_ref()
    }

    /// The whole input, if it is an uncompressed file that the system can map.
    pub fn map(&self) -> Option<Mmap> {
        let Rest::Plain(Counted(file, _)) = &self.rest else { return None };
        self.progress.length.filter(|&length| length > 0)?;
        // SAFETY: the map is read-only, and `ReadOptions::never_map` is for a caller that cannot have the file
        // change while it is in use. Every bit pattern is a valid value of the types that it is read as.
        unsafe { Mmap::map(file) }.ok()
    }

    /// The input as a file that can be read in any order. A pipe or compressed data is copied to a temporary one.
    pub fn into_file(mut self) -> io::Result<File> {
        let mut file = match self.rest {
            Rest::Plain(Counted(file, _)) if self.progress.length.is_some() => file,
            _ => {
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut self, &mut copy)?;
                copy
            }
        };
        file.rewind()?;
        Ok(file)
    }
}

fn read_start(reader: &mut impl Read) -> io::Result<Cursor<Vec<u8>>> {
    let mut start = Vec::new();
    reader.take(START_BYTES).read_to_end(&mut start)?;
    Ok(Cursor::new(start))
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.start.read(buffer)? {
            0 => self.rest.read(buffer),
            length => Ok(length),
        }
    }
}

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (name, decoder, progress) = match self {
            Self::Plain(file) => return file.read(buffer),
            Self::Pipe(pipe) => return pipe.read(buffer),
            Self::Packed(name, decoder, progress) => (name, decoder, progress),
        };
        let invalid = |message| io::Error::new(io::ErrorKind::InvalidData, message);
        if progress.unpacked.get() > FREELY_UNPACKED_BYTES.max(MOST_EXPANSION * progress.stored.get()) {
            return Err(invalid(format!(
                "the {name} data is beyond the limit of {MOST_EXPANSION} times its compressed size; \
                 if that is as it should be, decompress it first"
            )));
        }
        decoder.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => invalid(format!(
                "the {name} data is truncated or damaged ({error}); copy or compress the file again"
            )),
        })
    }
}
