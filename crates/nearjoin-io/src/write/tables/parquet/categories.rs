//! A column of categories, with its dictionary as it is.
//!
//! Parquet's only record of the categories' order, and of those that no row has, is the dictionary page. The library
//! would make its own in order of appearance, so the pages are written here.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

pub struct Pages {
    pub bytes: Bytes,
    pub summary: ColumnCloseResult,
}

/// The dictionary of text or bytes that the pieces share. Readers merge those of the row groups, so a long one
/// without an order is not repeated in every group.
pub fn dictionary<'a>(field: &Field, pieces: &'a [ArrayRef], is_first_group: bool) -> Option<Vec<&'a [u8]>> {
    let values = pieces.first()?.as_any_dictionary_opt()?.values();
    let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
    let is_wanted = is_first_group || field.dict_is_ordered() == Some(true) || values.len() <= rows;
    let is_shared = |piece: &ArrayRef| {
        let own = piece.as_any_dictionary().values();
        own.to_data().ptr_eq(&values.to_data()) || own == values
    };
    if !is_wanted || values.is_empty() || !pieces.iter().all(is_shared) {
        return None;
    }
    let bytes = |text: Option<&'a str>| text.map(str::as_bytes);
    match values.data_type() {
        DataType::Utf8 => values.as_string::<i32>().iter().map(bytes).collect(),
        DataType::LargeUtf8 => values.as_string::<i64>().iter().map(bytes).collect(),
        DataType::Utf8View => values.as_string_view().iter().map(bytes).collect(),
        DataType::Binary => values.as_binary::<i32>().iter().collect(),
        DataType::LargeBinary => values.as_binary::<i64>().iter().collect(),
        DataType::BinaryView => values.as_binary_view().iter().collect(),
        _ => None,
    }
}

pub fn encode(leaf: ColumnDescPtr, dictionary: Vec<&[u8]>, pieces: &[ArrayRef]) -> Result<Pages> {
    let mut sink = TrackedWrite::new(Vec::new());
    let mut writer = SerializedPageWriter::new(&mut sink);
    let mut plain = Vec::new();
    for value in &dictionary {
        plain.extend((value.len() as u32).to_le_bytes());
        plain.extend(*value);
    }
    let num_values = dictionary.len() as u32;
    let page = Page::DictionaryPage {
        buf: compress(&plain)?,
        num_values,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    };
    let first = writer.write_page(CompressedPage::new(page, plain.len()))?;
    let (mut unpacked, mut rows) = (first.uncompressed_size, 0);
    let width = (num_values - 1).max(1).ilog2() + 1;
    for piece in pieces {
        let plain = data_page(piece, leaf.max_def_level() > 0, width);
        let page = Page::DataPage {
            buf: compress(&plain)?,
            num_values: piece.len() as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        unpacked += writer.write_page(CompressedPage::new(page, plain.len()))?.uncompressed_size;
        rows += piece.len();
    }
    let bytes = Bytes::from(sink.into_inner()?);
    let metadata = ColumnChunkMetaData::builder(leaf)
        .set_compression(Compression::SNAPPY)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(unpacked as i64)
        .set_num_values(rows as i64)
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(first.bytes_written as i64)
        .build()?;
    let summary = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: rows as u64,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok(Pages { bytes, summary })
}

/// A bit for each row that says whether it has a value, after their length; then the width of a key, and the keys.
fn data_page(piece: &ArrayRef, is_nullable: bool, width: u32) -> Vec<u8> {
    let valid = piece.nulls().cloned().unwrap_or_else(|| NullBuffer::new_valid(piece.len()));
    let mut page = Vec::new();
    if is_nullable {
        let levels = pack(valid.iter().map(usize::from), valid.len(), 1);
        page.extend((levels.len() as u32).to_le_bytes());
        page.extend(levels);
    }
    let keys = piece.as_any_dictionary().normalized_keys();
    page.push(width as u8);
    page.extend(pack(valid.valid_indices().map(|row| keys[row]), valid.len() - valid.null_count(), width));
    page
}

/// One run of numbers of `width` bits, lowest bit first. It starts with how many groups of eight it has.
fn pack(numbers: impl Iterator<Item = usize>, count: usize, width: u32) -> Vec<u8> {
    let (groups, mut run) = (count.div_ceil(8), Vec::new());
    let mut header = groups << 1 | 1;
    while header >= 0x80 {
        run.push(header as u8 | 0x80);
        header >>= 7;
    }
    run.push(header as u8);
    let length = run.len() + groups * width as usize;
    let (mut word, mut bits) = (0u64, 0);
    for number in numbers {
        word |= (number as u64) << bits;
        bits += width;
        if bits >= 32 {
            run.extend((word as u32).to_le_bytes());
            word >>= 32;
            bits -= 32;
        }
    }
    run.extend(word.to_le_bytes());
    run.resize(length, 0);
    run
}

fn compress(plain: &[u8]) -> Result<Bytes> {
    snap::raw::Encoder::new().compress_vec(plain).map(Bytes::from).map_err(ParquetError::from)
}
