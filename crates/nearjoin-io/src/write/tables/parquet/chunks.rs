//! One column of a row group, encoded and compressed in memory.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::SchemaDescriptor;

use super::categories::{self, Pages};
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
    Values(ArrowColumnChunk),
    Categories(Pages),
}

impl Chunk {
    pub fn append(self, group: &mut SerializedRowGroupWriter<'_, Output>) -> Result<()> {
        match self {
            Self::Values(chunk) => chunk.append_to_row_group(group),
            Self::Categories(Pages { bytes, summary }) => group.append_column(&bytes, summary),
        }
    }
}

pub fn encode(column: &Column, pieces: Vec<ArrayRef>, is_first_group: bool) -> Result<Vec<Chunk>> {
    let root = types::root(vec![column.stored.clone()])?;
    let leaves = SchemaDescriptor::new(root.clone());
    if let Some(dictionary) = categories::dictionary(&column.field, &pieces, is_first_group) {
        return Ok(vec![Chunk::Categories(categories::encode(leaves.column(0), dictionary, &pieces)?)]);
    }
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(STRIDE_VALUES)
        .set_data_page_row_count_limit(PAGE_ROWS);
    let arrays: Vec<_> = pieces.iter().map(nested::leaf_arrays).collect();
    for (place, leaf) in leaves.columns().iter().enumerate() {
        let arrays: Vec<_> = arrays.iter().map(|leaves| &leaves[place]).collect();
        properties = properties.set_column_dictionary_enabled(leaf.path().clone(), has_repeats(&arrays));
    }
    drop(arrays);
    // The library takes a column's properties from a file, so each chunk has one that leads nowhere.
    let file = SerializedFileWriter::new(io::sink(), root, properties.build().into())?;
    let schema = Arc::new(Schema::new(vec![column.field.clone()]));
    let mut writers = ArrowRowGroupWriterFactory::try_new(&file, schema)?.create_column_writers(0)?;
    for piece in pieces {
        for (writer, leaf) in writers.iter_mut().zip(compute_leaves(&column.field, &piece)?) {
            writer.write(&leaf)?;
        }
    }
    writers.into_iter().map(|writer| writer.close().map(Chunk::Values)).collect()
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
