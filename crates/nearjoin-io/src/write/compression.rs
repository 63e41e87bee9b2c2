//! gzip and zstd for text output, as the file's name asks.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use flate2::write::GzEncoder;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// It does not own its output, so one that is abandoned never gets the end that marks the data as whole.
pub enum Compressor {
    Gzip(GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl fmt::Debug for Compressor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Compressor").finish_non_exhaustive()
    }
}

impl Compressor {
    /// Both have a quick level, since they run on the one thread that writes.
    pub fn new(compression: Compression) -> io::Result<Self> {
        Ok(match compression {
            Compression::Gzip => Self::Gzip(GzEncoder::new(Vec::new(), flate2::Compression::new(2))),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
        })
    }

    pub fn write(&mut self, bytes: &[u8], output: &mut impl Write) -> io::Result<usize> {
        let (taken, ready) = match self {
            Self::Gzip(encoder) => (encoder.write(bytes)?, encoder.get_mut()),
            Self::Zstd(encoder) => (encoder.write(bytes)?, encoder.get_mut()),
        };
        output.write_all(ready.drain(..).as_slice()).map(|()| taken)
    }

    /// The last bytes.
    pub fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
        }
    }
}
