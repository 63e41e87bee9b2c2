//! Decodes the chosen columns, ahead of the caller if there are many rows.
//!
//! Row groups make runs, which are dealt to lanes in turn. Within a lane the columns are split into stripes of
//! about equal work. Each stripe of each lane has a thread and a short queue of its own, so none waits for another.

use std::cmp::Reverse;
use std::sync::{Arc, mpsc};
use std::{iter, thread};

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};

use super::damaged;
use super::file::SharedFile;
use super::types::{self, Footer};
use crate::error::Fault;
use crate::lines::Lines;
use crate::nested;
use crate::read::guard;
use crate::read::options::Context;
use crate::read::reader::{Decoded, Decoder, PART_BYTES, PART_ROWS};

/// A lane is of use only while its queue holds much of a run, and a row group is often a million rows.
const MOST_QUEUED_PARTS: usize = 16;
/// The share of the room that may be decoded ahead.
const ROOM_DIVISOR: usize = 4;

/// What decoding may use.
#[derive(Clone, Copy)]
pub struct Means {
    threads: usize,
    /// Those that may be decoded ahead.
    parts: usize,
}

impl Means {
    pub fn of(context: &Context) -> Self {
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        Self {
            threads: context.options.threads.unwrap_or_else(cores),
            parts: context.room() / ROOM_DIVISOR / PART_BYTES,
        }
    }
}

/// Row groups that one reader decodes.
#[derive(Clone, Default)]
struct Run {
    groups: Vec<usize>,
    rows: u64,
}

/// Some of the chosen columns.
#[derive(Clone, Default)]
struct Stripe {
    /// Ascending.
    columns: Vec<usize>,
    bytes: f64,
}

struct Source {
    file: SharedFile,
    footer: Footer,
    part_rows: usize,
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Fault>> + Send>;

/// `columns` are ascending.
pub fn start(
    file: SharedFile,
    footer: Footer,
    columns: &[usize],
    first_row: u64,
    means: Means,
) -> Result<Decoder, Fault> {
    let bytes: f64 = columns.iter().map(|&column| decoded_bytes(&footer, column)).sum();
    let part_rows = ((PART_BYTES as f64 * footer.rows() as f64 / bytes) as usize).clamp(64, PART_ROWS);
    let (mut runs, mut unwanted) = (runs(&footer, columns, part_rows), first_row);
    let passed =
        runs.iter().take_while(|run| unwanted.checked_sub(run.rows).map(|rest| unwanted = rest).is_some());
    runs.drain(..passed.count());
    let is_helped = means.threads > 1 && means.parts > 0 && bytes > PART_BYTES as f64;
    let threads = if is_helped { means.threads } else { 1 };
    let stripes = stripes(&footer, columns, threads);
    let lanes = (threads / stripes.len()).min(runs.len()).min(means.parts / 2).max(1);
    let queued = (means.parts / lanes).saturating_sub(1).min(if lanes > 1 { MOST_QUEUED_PARTS } else { 2 });
    let source = Arc::new(Source { file, footer, part_rows });

    let mut queues = Vec::new();
    for lane in 0..lanes {
        let runs: Vec<_> = runs.iter().skip(lane).step_by(lanes).cloned().collect();
        let start = |stripe: &Stripe| {
            let batches = source.batches(runs.clone(), stripe.columns.clone());
            if is_helped { ahead(batches, queued) } else { Ok(batches) }
        };
        queues.push(stripes.iter().map(start).collect::<Result<Vec<_>, _>>()?);
    }
    let turns = runs.into_iter().enumerate();
    let turns = turns
        .flat_map(move |(turn, run)| (0..run.rows.div_ceil(part_rows as u64)).map(move |_| turn % lanes));
    Ok(Box::new(turns.map(move |lane| {
        let (mut columns, mut rows) = (Vec::new(), 0);
        for (stripe, queue) in stripes.iter().zip(&mut queues[lane]) {
            let batch = queue.next().ok_or_else(|| damaged("rows are missing"))??;
            rows = batch.num_rows();
            columns.extend(stripe.columns.iter().copied().zip(batch.columns().iter().cloned()));
        }
        columns.sort_unstable_by_key(|&(column, _)| column);
        let start = unwanted.min(rows as u64) as usize;
        (unwanted, rows) = (unwanted - start as u64, rows - start);
        let columns = columns.into_iter().map(|(column, array)| {
            let array = array.slice(start, rows);
            let wanted = source.footer.schema.field(column).data_type();
            nested::retype(&array, wanted, &|bytes| Ok(types::intervals(bytes))).map_err(damaged)
        });
        Ok(Decoded {
            columns: columns.collect::<Result<_, _>>()?,
            rows,
            lines: Lines::default(),
            values: Vec::new(),
        })
    })))
}

fn decoded_bytes(footer: &Footer, column: usize) -> f64 {
    let chunks = footer.groups().iter().flat_map(|group| &group.columns()[footer.leaves[column].clone()]);
    let bytes = chunks.map(|chunk| {
        let text = chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size());
        text as f64 + 8.0 * chunk.num_values() as f64
    });
    bytes.sum()
}

/// Short row groups go together, unless there is a dictionary: a batch that spans two would get a new one.
fn runs(footer: &Footer, columns: &[usize], part_rows: usize) -> Vec<Run> {
    let mut leaves = columns.iter().flat_map(|&column| nested::leaves(footer.schema.field(column)));
    let has_dictionary = leaves.any(|leaf| matches!(leaf.data_type(), DataType::Dictionary(..)));
    let mut runs: Vec<Run> = Vec::new();
    for (group, rows) in footer.groups().iter().map(|group| group.num_rows() as u64).enumerate() {
        match runs.last_mut() {
            _ if rows == 0 => {}
            Some(run) if !has_dictionary && run.rows.saturating_add(rows) <= part_rows as u64 => {
                run.groups.push(group);
                run.rows += rows;
            }
            _ => runs.push(Run { groups: vec![group], rows }),
        }
    }
    runs
}

/// Gives each column, from the largest down, to the stripe that has least so far.
fn stripes(footer: &Footer, columns: &[usize], threads: usize) -> Vec<Stripe> {
    let mut stripes = vec![Stripe::default(); threads.min(columns.len()).max(1)];
    let mut columns = columns.to_vec();
    columns.sort_by_cached_key(|&column| Reverse(decoded_bytes(footer, column) as u64));
    for column in columns {
        let stripe =
            stripes.iter_mut().min_by(|a, b| a.bytes.total_cmp(&b.bytes)).expect("there is a stripe");
        stripe.columns.push(column);
        stripe.bytes += decoded_bytes(footer, column);
    }
    stripes.iter_mut().for_each(|stripe| stripe.columns.sort_unstable());
    stripes
}

impl Source {
    /// Each batch has `part_rows` rows, but for the last of a run.
    fn batches(self: &Arc<Self>, runs: Vec<Run>, columns: Vec<usize>) -> Batches {
        let source = self.clone();
        Box::new(runs.into_iter().flat_map(move |run| -> Batches {
            let mut reader = match source.reader(run.groups, &columns) {
                Ok(reader) => reader,
                Err(fault) => return Box::new(iter::once(Err(fault))),
            };
            let part_rows = source.part_rows as u64;
            Box::new((0..run.rows).step_by(source.part_rows).map(move |done| {
                let left = run.rows - done;
                match reader.next().transpose().map_err(damaged)? {
                    Some(batch)
                        if batch.num_rows() as u64 == left.min(part_rows)
                            && (left > part_rows || reader.next().is_none()) =>
                    {
                        Ok(batch)
                    }
                    _ => Err(damaged(format!(
                        "a row group does not hold the {} rows that it states",
                        run.rows
                    ))),
                }
            }))
        }))
    }

    fn reader(&self, groups: Vec<usize>, columns: &[usize]) -> Result<ParquetRecordBatchReader, Fault> {
        let Footer { decoding, leaves, .. } = &self.footer;
        let mask = ProjectionMask::leaves(
            decoding.parquet_schema(),
            columns.iter().flat_map(|&column| leaves[column].clone()),
        );
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), decoding.clone());
        builder
            .with_row_groups(groups)
            .with_projection(mask)
            .with_batch_size(self.part_rows)
            .build()
            .map_err(damaged)
    }
}

/// Decodes on a thread, which ends after an error or once the batches are dropped.
fn ahead(mut batches: Batches, queued: usize) -> Result<Batches, Fault> {
    let (sender, receiver) = mpsc::sync_channel(queued);
    thread::Builder::new().spawn(move || {
        while let Some(batch) = guard::catch(|| batches.next().transpose()).transpose() {
            let has_failed = batch.is_err();
            if sender.send(batch).is_err() || has_failed {
                break;
            }
        }
    })?;
    Ok(Box::new(receiver.into_iter()))
}
