//! A copy of an input's values: in memory while it is small, and past that in a temporary file, which is mapped.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_buffer::Buffer;
use bytemuck::{cast_slice, cast_slice_mut};
use memmap2::Mmap;

use crate::table::Storage;

const BUFFER_BYTES: usize = 1 << 16;

/// Bytes that are appended. Memory grows with those that arrive, never with what a header promises.
pub struct Spool {
    /// The most that may stay in memory.
    room: usize,
    length: usize,
    words: Vec<u64>,
    /// It has no name, so it goes with the process however that ends.
    file: Option<BufWriter<File>>,
}

impl Spool {
    pub fn new(room: usize) -> Self {
        Self { room, length: 0, words: Vec::new(), file: None }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        let end = self.length + bytes.len();
        if end > self.room {
            self.spill(bytes).map_err(spill_error)?;
        } else {
            if end.div_ceil(8) > self.words.capacity() {
                self.words
                    .try_reserve(end.div_ceil(8) - self.words.len())
                    .map_err(|_| ErrorKind::OutOfMemory)?;
                advise_huge_pages(&self.words);
            }
            self.words.resize(end.div_ceil(8), 0);
            cast_slice_mut(&mut self.words)[self.length..end].copy_from_slice(bytes);
        }
        self.length = end;
        Ok(())
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let file = none.insert(BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?));
                file.write_all(&cast_slice(&std::mem::take(&mut self.words))[..self.length])?;
                file
            }
        };
        file.write_all(bytes)
    }

    /// Its bytes for Arrow, and one more, since a file of none cannot be mapped.
    pub fn into_buffer(mut self) -> io::Result<Buffer> {
        self.push(&[0])?;
        let storage = Arc::new(self.finish()?);
        let (start, length) = (NonNull::from(storage.bytes()).cast(), storage.bytes().len());
        // SAFETY: the buffer owns the storage, which nothing changes.
        Ok(unsafe { Buffer::from_custom_allocation(start, length, storage) })
    }

    pub fn finish(self) -> io::Result<Storage> {
        let Some(mut file) = self.file else { return Ok(Storage::Owned(self.words, self.length)) };
        // SAFETY: the file has no name, and nothing writes to it from here on.
        let map = file.flush().and_then(|()| unsafe { Mmap::map(file.get_ref()) });
        Ok(Storage::Mapped(map.map_err(spill_error)?, 0..self.length))
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Faults on small pages would take a third of the time of reading a binary file.
fn advise_huge_pages(_words: &Vec<u64>) {
    #[cfg(target_os = "linux")]
    if _words.capacity() >= 1 << 20 {
        // SAFETY: the advice changes no content. It covers whole pages, so the allocator's mapping can still grow in place.
        unsafe {
            let before = _words.as_ptr().addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let start = _words.as_ptr().wrapping_byte_sub(before).cast_mut().cast();
            libc::madvise(start, before + 8 * _words.capacity(), libc::MADV_HUGEPAGE);
        }
    }
}

fn spill_error(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "its values do not fit in memory, and copying them to {} failed: {error}; set TMPDIR to a folder with \
         room, or allow more memory",
        tempfile::env::temp_dir().display()
    ))
}
