//! Pairs as a SciPy sparse array: a zip archive of the arrays of its compressed rows.
//!
//! The arrays grow side by side, but an archive holds them one after another. So each waits in an unnamed file
//! beside the output, and memory does not grow with the result.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Pairs, npy};

const BUFFER_BYTES: usize = 64 << 10;

pub struct Encoder {
    shape: [usize; 2],
    entries: u64,
    /// The rows whose start is in `offsets`.
    begun: usize,
    offsets: BufWriter<File>,
    indices: BufWriter<File>,
    distances: BufWriter<File>,
}

impl Encoder {
    pub fn new(destination: &Path, shape: [usize; 2]) -> io::Result<Self> {
        let folder = destination.parent().unwrap_or(destination);
        let spool = || tempfile::tempfile_in(folder).map(|file| BufWriter::with_capacity(BUFFER_BYTES, file));
        Ok(Self { shape, entries: 0, begun: 0, offsets: spool()?, indices: spool()?, distances: spool()? })
    }

    pub fn write(&mut self, pairs: Pairs<'_>) -> io::Result<()> {
        let [rows, columns] = self.shape;
        for (left, right, distance) in pairs.iter().filter(|pair| (pair.1 as usize) < columns) {
            if left as usize + 1 < self.begun || left as usize >= rows {
                return Err(io::Error::other(format!("row {left} of the matrix is out of order")));
            }
            self.begin_rows_through(left as usize)?;
            self.indices.write_all(&right.to_le_bytes())?;
            self.distances.write_all(&distance.to_le_bytes())?;
            self.entries += 1;
        }
        Ok(())
    }

    fn begin_rows_through(&mut self, row: usize) -> io::Result<()> {
        while self.begun <= row {
            self.offsets.write_all(&self.entries.to_le_bytes())?;
            self.begun += 1;
        }
        Ok(())
    }

    pub fn finish(&mut self, output: &mut (impl Write + Seek)) -> io::Result<()> {
        self.begin_rows_through(self.shape[0])?;
        let mut archive = Archive(ZipWriter::new(output));
        archive.array("format", "|S3", None, |values| values.write_all(b"csr"))?;
        archive.array("_is_array", "|b1", None, |values| values.write_all(&[1]))?;
        archive.array("shape", "<i8", Some(2), |values| {
            self.shape.iter().try_for_each(|&size| values.write_all(&(size as u64).to_le_bytes()))
        })?;
        // SciPy wants one index type, and would otherwise widen the far longer array of indices.
        let (descr, width) = if self.entries <= i32::MAX as u64 { ("<i4", 4) } else { ("<i8", 8) };
        archive.array("indptr", descr, Some(self.begun as u64), |values| {
            let (mut offsets, mut offset) = (read_back(&mut self.offsets)?, [0; 8]);
            (0..self.begun).try_for_each(|_| {
                offsets.read_exact(&mut offset)?;
                values.write_all(&offset[..width])
            })
        })?;
        for (name, descr, spool) in
            [("indices", "<i4", &mut self.indices), ("data", "<f8", &mut self.distances)]
        {
            archive.array(name, descr, Some(self.entries), |values| {
                io::copy(&mut read_back(spool)?, values).map(drop)
            })?;
            spool.get_ref().set_len(0)?;
        }
        archive.0.finish()?;
        Ok(())
    }
}

fn read_back(spool: &mut BufWriter<File>) -> io::Result<BufReader<&File>> {
    spool.rewind()?;
    Ok(BufReader::with_capacity(BUFFER_BYTES, spool.get_ref()))
}

struct Archive<W: Write + Seek>(ZipWriter<W>);

impl<W: Write + Seek> Archive<W> {
    /// Adds an array of this length, or a scalar, whose values `fill` writes.
    fn array(
        &mut self,
        name: &str,
        descr: &str,
        length: Option<u64>,
        fill: impl FnOnce(&mut BufWriter<&mut ZipWriter<W>>) -> io::Result<()>,
    ) -> io::Result<()> {
        let options =
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        self.0.start_file(format!("{name}.npy"), options)?;
        let mut values = BufWriter::with_capacity(BUFFER_BYTES, &mut self.0);
        values.write_all(&npy::header(&format!("'{descr}'"), length))?;
        fill(&mut values)?;
        values.flush()
    }
}
