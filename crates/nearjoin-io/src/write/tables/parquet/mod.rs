//! Record batches as Parquet. The rows of a group are gathered, and then each of its columns is a job.

mod categories;
mod chunks;
mod types;

use std::sync::Arc;
use std::{io, mem};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::Schema;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, add_encoded_arrow_schema_to_metadata};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::pipeline::{Pipeline, Sink};
use crate::{Output, nested};
use chunks::Chunk;
use types::Column;
pub use types::can_hold;

/// A row group ends at one of these. The bytes are those of its rows in memory.
const GROUP_ROWS: usize = 1 << 18;
const GROUP_BYTES: usize = 64 << 20;
const LEAST_GROUP_BYTES: usize = 256 << 10;
/// The rows that may wait to be written.
const QUEUED_BYTES_PER_THREAD: usize = 24 << 20;

pub struct Encoder {
    pipeline: Pipeline<SerializedFileWriter<Output>>,
    columns: Vec<Arc<Column>>,
    group: Group,
    group_bytes: usize,
    is_first: bool,
}

#[derive(Default)]
struct Group {
    /// The columns of each batch.
    batches: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
}

impl Sink for SerializedFileWriter<Output> {
    type Piece = Vec<Chunk>;

    fn put(&mut self, columns: Vec<Vec<Chunk>>) -> io::Result<()> {
        let mut group = self.next_row_group().map_err(into_io)?;
        columns.into_iter().flatten().try_for_each(|chunk| chunk.append(&mut group)).map_err(into_io)?;
        group.close().map(drop).map_err(into_io)
    }
}

impl Encoder {
    pub fn new(output: Output, schema: &Schema, threads: usize) -> io::Result<Self> {
        let columns = schema.fields().iter().map(|field| Column::new(field).map(Arc::new));
        let columns: Vec<_> = columns.collect::<Result<_, _>>().map_err(into_io)?;
        let mut metadata = schema.metadata().clone();
        metadata.remove(ARROW_SCHEMA_META_KEY);
        let footer = metadata.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect();
        let mut properties = WriterProperties::builder().set_key_value_metadata(Some(footer)).build();
        let fields: Vec<_> = columns.iter().map(|column| column.field.clone()).collect();
        add_encoded_arrow_schema_to_metadata(&Schema::new_with_metadata(fields, metadata), &mut properties);
        let root =
            types::root(columns.iter().map(|column| column.stored.clone()).collect()).map_err(into_io)?;
        let file = SerializedFileWriter::new(output, root, properties.into()).map_err(into_io)?;
        let pipeline = Pipeline::new(file, threads, threads.saturating_mul(QUEUED_BYTES_PER_THREAD));
        Ok(Self { pipeline, columns, group: Group::default(), group_bytes: GROUP_BYTES, is_first: true })
    }

    fn end_group(&mut self) -> io::Result<()> {
        let Group { batches, bytes, .. } = mem::take(&mut self.group);
        let is_first = mem::take(&mut self.is_first);
        let mut pieces = vec![Vec::new(); self.columns.len()];
        for batch in batches {
            pieces.iter_mut().zip(batch).for_each(|(pieces, array)| pieces.push(array));
        }
        let jobs = self.columns.iter().cloned().zip(pieces);
        self.pipeline.send(
            bytes,
            jobs.map(|(column, pieces)| move || chunks::encode(&column, &pieces, is_first).map_err(into_io)),
        )
    }
}

impl super::Encode for Encoder {
    /// A third each for the group that is filling, those in the queue, and their pages.
    fn limit(&mut self, bytes: usize) {
        self.pipeline.limit(bytes / 3);
        self.group_bytes = (bytes / 3).clamp(LEAST_GROUP_BYTES, GROUP_BYTES);
    }

    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let arrays = self.columns.iter().zip(batch.columns()).map(|(column, array)| column.storable(array));
        let arrays: Vec<_> = arrays.collect::<io::Result<_>>()?;
        let bytes: usize = arrays.iter().map(|array| nested::weight(array)).sum();
        let row_bytes = bytes.div_ceil(batch.num_rows().max(1)).max(1);
        let mut start = 0;
        while start < batch.num_rows() {
            let room = self.group_bytes.saturating_sub(self.group.bytes).div_ceil(row_bytes).max(1);
            let rows = room.min(GROUP_ROWS - self.group.rows).min(batch.num_rows() - start);
            self.group.batches.push(arrays.iter().map(|array| array.slice(start, rows)).collect());
            self.group.rows += rows;
            self.group.bytes += rows * row_bytes;
            start += rows;
            if self.group.rows == GROUP_ROWS || self.group.bytes >= self.group_bytes {
                self.end_group()?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<Output> {
        if self.group.rows > 0 {
            self.end_group()?;
        }
        let mut file = self.pipeline.finish()?;
        // Unlike `into_inner`, this keeps the system's error.
        file.finish().map_err(into_io)?;
        Ok(mem::replace(file.inner_mut(), Output::stdout()))
    }
}

/// Recovers the system's own error, so that a closed pipe is known as one.
fn into_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(error) => error.downcast().map_or_else(io::Error::other, |error| *error),
        other => io::Error::other(other),
    }
}
