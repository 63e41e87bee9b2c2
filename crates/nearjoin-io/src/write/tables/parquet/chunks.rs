//! One column of a row group, encoded and compressed in memory.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::SchemaDescriptor;

use super::categories;
use super::types::{self, Column};
use crate::text::printer;
use crate::{Output, nested};

/// The values that are looked at to see whether a dictionary pays.
const SAMPLE: usize = 1024;
/// The library's checks of a page's size are so many values apart.
const STRIDE_VALUES: usize = 4096;
const PAGE_ROWS: usize = 1 << 15;

/// The pages of one leaf.
pub enum Chunk {
    Fresh(ArrowColumnChunk),
    /// At the offsets that the summary has.
    Within(Bytes, ColumnCloseResult),
}

impl Chunk {
    fn within(bytes: Bytes, metadata: ColumnChunkMetaData, rows: i64) -> Self {
        let summary = ColumnCloseResult {
            bytes_written: metadata.compressed_size() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Self::Within(bytes, summary)
    }

    pub fn append(self, group: &mut SerializedRowGroupWriter<'_, Output>) -> Result<()> {
        match self {
            Self::Fresh(chunk) => chunk.append_to_row_group(group),
            Self::Within(bytes, summary) => group.append_column(&bytes, summary),
        }
    }
}

pub fn encode(column: &Column, pieces: &[ArrayRef], is_first_group: bool) -> Result<Vec<Chunk>> {
    let leaves = SchemaDescriptor::new(types::root(vec![column.stored.clone()])?);
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(STRIDE_VALUES)
        .set_data_page_row_count_limit(PAGE_ROWS);
    let arrays: Vec<_> = pieces.iter().map(nested::leaf_arrays).collect();
    let mut dictionaries = Vec::new();
    for (place, field) in nested::leaves(&column.field).iter().enumerate() {
        let arrays: Vec<_> = arrays.iter().map(|leaves| &leaves[place]).collect();
        let dictionary = categories::dictionary(field, &arrays, is_first_group);
        let path = leaves.column(place).path().clone();
        properties = match dictionary {
            Some(_) => properties
                .set_column_compression(path.clone(), Compression::UNCOMPRESSED)
                .set_column_dictionary_enabled(path, false),
            None => properties.set_column_dictionary_enabled(path, has_repeats(&arrays)),
        };
        dictionaries.push(dictionary);
    }
    if dictionaries.iter().all(Option::is_none) {
        let (_, chunks) = draft(column, pieces, properties.build())?;
        return Ok(chunks.into_iter().map(Chunk::Fresh).collect());
    }

    let keyed = categories::keyed(column, &dictionaries)?;
    let keys = pieces.iter().map(|piece| nested::retype(piece, keyed.field.data_type(), &categories::keys));
    let (mut file, chunks) = draft(&keyed, &keys.collect::<Result<Vec<_>, _>>()?, properties.build())?;
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
    let (group, bytes) = (group.close()?, Bytes::from(file.into_inner()?));
    let chunks = group.columns().iter().zip(dictionaries).zip(leaves.columns());
    let chunks = chunks.map(|((chunk, dictionary), leaf)| {
        let Some(dictionary) = dictionary else {
            return Ok(Chunk::within(bytes.clone(), chunk.clone(), group.num_rows()));
        };
        let pages =
            SerializedPageReader::new(Arc::new(bytes.clone()), chunk, group.num_rows() as usize, None)?;
        let (bytes, metadata) = categories::encode(leaf, &dictionary, pages)?;
        Ok(Chunk::within(bytes, metadata, group.num_rows()))
    });
    chunks.collect()
}

/// The library takes a column's properties from a file, so each chunk has one of its own, to which it is not yet added.
fn draft(
    column: &Column,
    pieces: &[ArrayRef],
    properties: WriterProperties,
) -> Result<(SerializedFileWriter<Vec<u8>>, Vec<ArrowColumnChunk>)> {
    let file =
        SerializedFileWriter::new(Vec::new(), types::root(vec![column.stored.clone()])?, properties.into())?;
    let schema = Arc::new(Schema::new(vec![column.field.clone()]));
    let mut writers = ArrowRowGroupWriterFactory::try_new(&file, schema)?.create_column_writers(0)?;
    for piece in pieces {
        for (writer, leaf) in writers.iter_mut().zip(compute_leaves(&column.field, piece)?) {
            writer.write(&leaf)?;
        }
    }
    Ok((file, writers.into_iter().map(|writer| writer.close()).collect::<Result<_>>()?))
}

/// Whether there seem to be at most some 16,000 distinct values: then one in 32 of the sample comes again.
fn has_repeats(arrays: &[&ArrayRef]) -> bool {
    let step = arrays.iter().map(|array| array.len()).sum::<usize>().div_ceil(SAMPLE).max(1);
    let field = Field::new("", DataType::Null, true);
    let (mut distinct, mut seen, mut text) = (HashSet::new(), 0, Vec::new());
    for array in arrays {
        let (Some(print), nulls) = (printer(&field, array), array.logical_nulls()) else { return false };
        // Uneven steps, which do not fall in with a cycle of the values.
        let rows = (0..array.len()).step_by(step).enumerate().map(|(count, row)| row + count * count % step);
        for row in
            rows.filter(|&row| row < array.len() && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))
        {
            text.clear();
            print(row, &mut text);
            distinct.insert(xxhash_rust::xxh3::xxh3_64(&text));
            seen += 1;
        }
    }
    32 * (seen - distinct.len()) > seen
}
