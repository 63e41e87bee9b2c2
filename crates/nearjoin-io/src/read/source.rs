//! The bytes of an input: decompressed, with a look at their start that also works on a pipe.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};

use flate2::read::MultiGzDecoder;
use memmap2::Mmap;

const START_BYTES: u64 = 64;
const BUFFER_BYTES: usize = 1 << 16;
/// With the byte for deflate, the only method, since the first two alone could be the width of a vector.
pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// An open input. Reading it begins with the bytes of [`Source::start`].
pub struct Source {
    start: Cursor<Vec<u8>>,
    rest: Rest,
    /// The most bytes of a copy that a reader may keep in memory.
    pub room: usize,
}

enum Rest {
    Plain(File),
    Gzip(Box<dyn Read>),
}

impl Source {
    pub fn new(mut file: File) -> io::Result<Self> {
        let start = read_start(&mut file)?;
        if !start.get_ref().starts_with(GZIP_MAGIC) {
            return Ok(Self { start, rest: Rest::Plain(file), room: usize::MAX });
        }
        let mut rest = Rest::Gzip(Box::new(MultiGzDecoder::new(start.chain(file))));
        Ok(Self { start: read_start(&mut rest)?, rest, room: usize::MAX })
    }

    /// The first few bytes.
    pub fn start(&self) -> &[u8] {
        self.start.get_ref()
    }

    /// The whole input, if it is an uncompressed file that the system can map.
    pub fn map(&self) -> Option<Mmap> {
        let Rest::Plain(file) = &self.rest else { return None };
        file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() > 0)?;
        // SAFETY: the map is read-only, and `read_points` requires that the file does not change while it is
        // in use. Every bit pattern is a valid value of the types that it is read as.
        unsafe { Mmap::map(file) }.ok()
    }

    /// The input as a file that can be read in any order. A pipe or gzipped data is copied to a temporary one.
    pub fn into_file(mut self) -> io::Result<File> {
        let mut file = match self.rest {
            Rest::Plain(file) if file.metadata()?.is_file() => file,
            _ => {
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut self, &mut copy)?;
                copy
            }
        };
        file.rewind()?;
        Ok(file)
    }

    /// The input without its byte order mark.
    pub fn into_text(mut self) -> impl BufRead {
        if self.start().starts_with(UTF8_MARK) {
            self.start.consume(UTF8_MARK.len());
        }
        BufReader::with_capacity(BUFFER_BYTES, self)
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
        match self {
            Self::Plain(file) => file.read(buffer),
            Self::Gzip(decoder) => decoder.read(buffer).map_err(|error| match error.raw_os_error() {
                Some(_) => error,
                None => io::Error::new(
                    io::ErrorKind::InvalidData,
                    format!(
                        "the gzip data is truncated or damaged ({error}); copy or compress the file again"
                    ),
                ),
            }),
        }
    }
}
