//! Categories, with their dictionary as it is.
//!
//! Parquet's only record of the categories' order, and of those that no row has, is the dictionary page. The library
//! would make its own in order of appearance. So it is given the keys as plain integers, and its pages, which also say
//! where nulls and lists are, are turned into pages of keys here.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array};
use arrow_schema::{ArrowError, DataType, Field};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, Type};

use super::types::Column;
use crate::nested;

/// The dictionary of text or bytes that the pieces share. Readers merge those of the row groups, so a long one
/// without an order is not repeated in every group.
pub fn dictionary<'a>(field: &Field, pieces: &[&'a ArrayRef], is_first_group: bool) -> Option<Vec<&'a [u8]>> {
    let values = pieces.first()?.as_any_dictionary_opt()?.values();
    let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
    let is_wanted = is_first_group || field.dict_is_ordered() == Some(true) || values.len() <= rows;
    let is_shared = |piece: &&ArrayRef| {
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

/// The column with integers for each leaf that has a dictionary.
pub fn keyed(column: &Column, dictionaries: &[Option<Vec<&[u8]>>]) -> Result<Column> {
    let mut remaining = dictionaries.iter();
    let field = nested::map_leaves(&column.field, &mut |leaf| match remaining.next() {
        Some(Some(_)) => leaf.clone().with_data_type(DataType::Int32),
        _ => leaf.clone(),
    });
    let mut remaining = dictionaries.iter();
    let stored = nested::map_parquet_leaves(&column.stored, &mut |leaf| match remaining.next() {
        Some(Some(_)) => {
            let integers = Type::primitive_type_builder(leaf.name(), Physical::INT32);
            integers.with_repetition(leaf.get_basic_info().repetition()).build().map(Arc::new)
        }
        _ => Ok(leaf.clone()),
    })?;
    Ok(Column { field, stored })
}

pub fn keys(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let keys = array.as_any_dictionary().normalized_keys().into_iter().map(|key| key as i32);
    Ok(Arc::new(Int32Array::try_new(keys.collect(), array.nulls().cloned())?))
}

/// `pages` hold the keys as plain integers.
pub fn encode(
    leaf: &ColumnDescPtr,
    dictionary: &[&[u8]],
    pages: impl Iterator<Item = Result<Page>>,
) -> Result<(Bytes, ColumnChunkMetaData)> {
    let mut sink = TrackedWrite::new(Vec::new());
    let mut writer = SerializedPageWriter::new(&mut sink);
    let mut plain = Vec::new();
    for value in dictionary {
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
    let (mut unpacked, mut values) = (first.uncompressed_size, 0);
    let width = (num_values - 1).max(1).ilog2() + 1;
    for page in pages {
        let page = page?;
        let plain = with_packed_keys(page.buffer(), leaf, width);
        values += i64::from(page.num_values());
        let page = Page::DataPage {
            buf: compress(&plain)?,
            num_values: page.num_values(),
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        unpacked += writer.write_page(CompressedPage::new(page, plain.len()))?.uncompressed_size;
    }
    let bytes = Bytes::from(sink.into_inner()?);
    let metadata = ColumnChunkMetaData::builder(leaf.clone())
        .set_compression(Compression::SNAPPY)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(unpacked as i64)
        .set_num_values(values)
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(first.bytes_written as i64)
        .build()?;
    Ok((bytes, metadata))
}

/// A page starts with each kind of levels that the leaf has, after their length. Keys start with their width.
fn with_packed_keys(page: &[u8], leaf: &ColumnDescPtr, width: u32) -> Vec<u8> {
    let number = |bytes: &[u8]| u32::from_le(bytemuck::pod_read_unaligned(&bytes[..4]));
    let kinds = [leaf.max_rep_level(), leaf.max_def_level()].into_iter().filter(|&level| level > 0);
    let (levels, keys) = page.split_at(kinds.fold(0, |start, _| start + 4 + number(&page[start..]) as usize));
    [levels, &[width as u8], &pack(keys.chunks_exact(4).map(number), width)].concat()
}

/// One run of numbers of `width` bits, lowest bit first. It starts with how many groups of eight it has.
fn pack(numbers: impl ExactSizeIterator<Item = u32>, width: u32) -> Vec<u8> {
    let (groups, mut run) = (numbers.len().div_ceil(8), Vec::new());
    let mut header = groups << 1 | 1;
    while header >= 0x80 {
        run.push(header as u8 | 0x80);
        header >>= 7;
    }
    run.push(header as u8);
    let length = run.len() + groups * width as usize;
    let (mut word, mut bits) = (0u64, 0);
    for number in numbers {
        word |= u64::from(number) << bits;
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
