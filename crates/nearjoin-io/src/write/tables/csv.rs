//! Record batches as CSV, formatted in chunks on a pool of threads.

use std::io::{self, Write};
use std::mem;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_buffer::NullBuffer;
use arrow_schema::Schema;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Output;
use crate::text::{Printer, printer};

const CHUNK_ROWS: usize = 1024;

pub struct Encoder {
    output: Output,
    /// Empty once it is written.
    header: Vec<u8>,
    threads: Option<usize>,
    /// Started by the first large batch, so that a small result never pays for it.
    pool: Option<ThreadPool>,
}

impl Encoder {
    pub fn new(output: Output, schema: &Schema, threads: Option<usize>) -> Self {
        let mut header = Vec::new();
        for field in schema.fields() {
            push_cell(&mut header, |text| text.extend(field.name().as_bytes()));
            header.push(b',');
        }
        end_line(&mut header);
        Self { output, header, threads, pool: None }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.output.write_all(&mem::take(&mut self.header))?;
        let columns = batch.columns().iter().map(|array| Some((printer(array)?, array.logical_nulls())));
        let columns: Vec<_> = columns.collect::<Option<_>>().ok_or(io::ErrorKind::InvalidInput)?;
        let rows = batch.num_rows();
        if rows <= CHUNK_ROWS || self.threads == Some(1) {
            return self.output.write_all(&format(&columns, 0..rows));
        }
        let pool = match &mut self.pool {
            Some(pool) => pool,
            none => none.insert(
                ThreadPoolBuilder::new()
                    .num_threads(self.threads.unwrap_or(0))
                    .build()
                    .map_err(io::Error::other)?,
            ),
        };
        let chunk = |start: usize| format(&columns, start..rows.min(start + CHUNK_ROWS));
        let chunks: Vec<_> =
            pool.install(|| (0..rows).into_par_iter().step_by(CHUNK_ROWS).map(chunk).collect());
        chunks.iter().try_for_each(|text| self.output.write_all(text))
    }

    pub fn finish(mut self) -> io::Result<Output> {
        self.output.write_all(&self.header)?;
        Ok(self.output)
    }
}

fn format(columns: &[(Printer<'_>, Option<NullBuffer>)], rows: Range<usize>) -> Vec<u8> {
    let mut text = Vec::new();
    for row in rows {
        for (print, nulls) in columns {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                push_cell(&mut text, |text| print(row, text));
            }
            text.push(b',');
        }
        end_line(&mut text);
    }
    text
}

/// Appends a value, in quotes if it needs them. Empty text does, to differ from null.
fn push_cell(text: &mut Vec<u8>, print: impl FnOnce(&mut Vec<u8>)) {
    let start = text.len();
    print(text);
    let cell = &text[start..];
    if cell.trim_ascii().is_empty() || cell.iter().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n')) {
        let cell = text.split_off(start);
        text.push(b'"');
        for byte in cell {
            text.extend((byte == b'"').then_some(byte));
            text.push(byte);
        }
        text.push(b'"');
    }
}

/// Replaces the comma after the last cell.
fn end_line(text: &mut Vec<u8>) {
    text.pop();
    text.push(b'\n');
}
