//! Record batches as lines of text, formatted in chunks on a pool of threads.

use std::io::{self, Write};
use std::mem;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{csv, json};
use crate::Output;

const CHUNK_ROWS: usize = 1024;

/// Gives the lines of some rows of a batch.
pub type Formatter<'a> = Box<dyn Fn(Range<usize>) -> Vec<u8> + Sync + 'a>;

#[derive(Clone, Copy)]
pub enum Syntax {
    Csv { escape_formulas: bool },
    Json,
}

pub struct Encoder {
    output: Output,
    syntax: Syntax,
    /// Empty once it is written.
    header: Vec<u8>,
    threads: Option<usize>,
    /// Started by the first large batch, so that a small result never pays for it.
    pool: Option<ThreadPool>,
}

impl Encoder {
    pub fn new(output: Output, syntax: Syntax, schema: &Schema, threads: Option<usize>) -> Self {
        let header = match syntax {
            Syntax::Csv { escape_formulas } => csv::header(schema, escape_formulas),
            Syntax::Json => Vec::new(),
        };
        Self { output, syntax, header, threads, pool: None }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.output.write_all(&mem::take(&mut self.header))?;
        let format = match self.syntax {
            Syntax::Csv { escape_formulas } => csv::formatter(batch, escape_formulas),
            Syntax::Json => json::formatter(batch),
        };
        let format = format.ok_or(io::ErrorKind::InvalidInput)?;
        let rows = batch.num_rows();
        if rows <= CHUNK_ROWS || self.threads == Some(1) {
            return self.output.write_all(&format(0..rows));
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
        let chunk = |start: usize| format(start..rows.min(start + CHUNK_ROWS));
        let chunks: Vec<_> =
            pool.install(|| (0..rows).into_par_iter().step_by(CHUNK_ROWS).map(chunk).collect());
        chunks.iter().try_for_each(|text| self.output.write_all(text))
    }

    pub fn finish(mut self) -> io::Result<Output> {
        self.output.write_all(&self.header)?;
        Ok(self.output)
    }
}
