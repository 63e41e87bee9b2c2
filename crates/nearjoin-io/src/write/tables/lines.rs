//! Record batches as lines of text, formatted in chunks.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use super::pipeline::{Pipeline, Sink};
use super::{Lines, csv, json};
use crate::{Output, nested};

/// The rows of a chunk and their text stay in cache.
const CHUNK_BYTES: usize = 512 << 10;
const LEAST_CHUNK_BYTES: usize = 16 << 10;
/// Spare chunks let the caller go on, and even out threads that run at different speeds.
const CHUNKS_PER_THREAD: usize = 8;
/// Rows and their text take about this many times the bytes of the rows.
const GROWTH: usize = 4;

#[derive(Clone, Copy)]
pub enum Syntax {
    Csv { escape_formulas: bool },
    Json,
}

pub struct Encoder {
    pipeline: Pipeline<Writer>,
    syntax: Syntax,
    chunk_bytes: usize,
    escaped: Arc<AtomicU64>,
}

struct Writer {
    output: Output,
    /// Empty once it is written.
    header: Vec<u8>,
    escaped: Arc<AtomicU64>,
}

impl Sink for Writer {
    type Piece = Lines;

    fn put(&mut self, pieces: Vec<Lines>) -> io::Result<()> {
        self.output.write_all(self.header.drain(..).as_slice())?;
        pieces.iter().try_for_each(|lines| {
            self.escaped.fetch_add(lines.escaped, Ordering::Relaxed);
            self.output.write_all(&lines.text)
        })
    }
}

impl Encoder {
    pub fn new(output: Output, syntax: Syntax, schema: &Schema, threads: usize) -> Self {
        let header = match syntax {
            Syntax::Csv { escape_formulas } => csv::header(schema, escape_formulas),
            Syntax::Json => Lines::default(),
        };
        let escaped = Arc::new(AtomicU64::new(header.escaped));
        let writer = Writer { output, header: header.text, escaped: escaped.clone() };
        let pipeline =
            Pipeline::new(writer, threads, threads.saturating_mul(CHUNKS_PER_THREAD * CHUNK_BYTES));
        Self { pipeline, syntax, chunk_bytes: CHUNK_BYTES, escaped }
    }
}

impl super::Encode for Encoder {
    fn limit(&mut self, bytes: usize) {
        self.pipeline.limit(bytes / GROWTH);
        self.chunk_bytes = (bytes / GROWTH / CHUNKS_PER_THREAD).clamp(LEAST_CHUNK_BYTES, CHUNK_BYTES);
    }

    fn escaped(&self) -> u64 {
        self.pipeline.drain();
        self.escaped.load(Ordering::Relaxed)
    }

    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let (rows, syntax) = (batch.num_rows(), self.syntax);
        let bytes: usize = batch.columns().iter().map(|column| nested::weight(column)).sum();
        let chunk_rows = rows.div_ceil(bytes.div_ceil(self.chunk_bytes).max(1)).max(1);
        (0..rows).step_by(chunk_rows).try_for_each(|start| {
            let chunk = batch.slice(start, chunk_rows.min(rows - start));
            let bytes = bytes.div_ceil(rows) * chunk.num_rows();
            self.pipeline.send(bytes, [move || format(&chunk, syntax, bytes)])
        })
    }

    fn finish(mut self: Box<Self>) -> io::Result<Output> {
        let mut writer = self.pipeline.finish()?;
        writer.put(Vec::new())?;
        Ok(writer.output)
    }
}

fn format(chunk: &RecordBatch, syntax: Syntax, bytes: usize) -> io::Result<Lines> {
    let mut lines = Lines { text: Vec::with_capacity(2 * bytes), escaped: 0 };
    let done = match syntax {
        Syntax::Csv { escape_formulas } => csv::format(chunk, escape_formulas, &mut lines),
        Syntax::Json => json::format(chunk, &mut lines),
    };
    done.map(|()| lines).ok_or(io::ErrorKind::InvalidInput.into())
}
