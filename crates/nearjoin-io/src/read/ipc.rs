//! Arrow IPC, as a file or as a stream.
//!
//! Both are a series of messages, which a file also lists in its footer. They are framed here, and only decoded
//! by the Arrow library, because it would allocate whatever size a damaged message claims.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::{iter, vec};

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::{FileDecoder, read_footer_length};
use arrow_ipc::{Block, Message, MetadataVersion};
use arrow_schema::{Field, Schema};

use super::conventions::Conventions;
use super::reader::{Decoder, PART_ROWS, Reader};
use super::source::Source;
use crate::error::Fault;

pub const FILE_MAGIC: &[u8] = b"ARROW1\0";
pub const STREAM_MAGIC: &[u8] = b"\xff\xff\xff\xff";

/// The footer's length and the closing signature.
const TRAILER_BYTES: u64 = 10;
/// The mark and the length that start a message.
const PREFIX_BYTES: usize = 8;

pub struct Ipc {
    schema: Schema,
    conventions: Conventions,
    version: MetadataVersion,
    rows: Option<u64>,
    messages: Messages,
}

enum Messages {
    /// With the offsets of the messages that are still to come.
    File(File, vec::IntoIter<u64>),
    Stream(BufReader<Source>),
}

impl Ipc {
    pub fn open_file(mut file: File) -> Result<Self, Fault> {
        let end = file.metadata()?.len().checked_sub(TRAILER_BYTES).ok_or_else(|| damaged("no footer"))?;
        let mut trailer = [0; TRAILER_BYTES as usize];
        file.seek(SeekFrom::Start(end))?;
        file.read_exact(&mut trailer)?;
        let length = read_footer_length(trailer).map_err(damaged)? as u64;
        file.seek(SeekFrom::Start(end.checked_sub(length).ok_or_else(|| damaged("no footer"))?))?;
        let mut bytes = Vec::new();
        append(&mut file, length, &mut bytes)?;
        let footer = arrow_ipc::root_as_footer(&bytes).map_err(|_| damaged("the footer is malformed"))?;

        let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
        let offsets: Vec<u64> = blocks.map(|block| block.offset() as u64).collect();
        let mut rows = 0u64;
        for &offset in &offsets {
            let head = read_head_at(&mut file, offset)?;
            let batch = parse(&head)?.header_as_record_batch();
            rows = rows.saturating_add(batch.map_or(0, |batch| batch.length() as u64));
        }
        let messages = Messages::File(file, offsets.into_iter());
        let mut schema = convert(footer.schema())?;
        let pairs = footer.custom_metadata().into_iter().flatten();
        schema.metadata.extend(pairs.filter_map(|pair| pair.key().zip(pair.value())));
        Ok(Self::new(schema, footer.version(), Some(rows), messages))
    }

    pub fn open_stream(source: Source) -> Result<Self, Fault> {
        let mut stream = BufReader::new(source);
        let head = read_head(&mut stream)?.ok_or_else(|| damaged("no schema"))?;
        let message = parse(&head)?;
        let schema = convert(message.header_as_schema())?;
        Ok(Self::new(schema, message.version(), None, Messages::Stream(stream)))
    }

    fn new(schema: Schema, version: MetadataVersion, rows: Option<u64>, messages: Messages) -> Self {
        Self { conventions: Conventions::of(&schema, rows), schema, version, rows, messages }
    }
}

impl Reader for Ipc {
    fn fields(&self) -> Vec<Field> {
        self.conventions.fields.clone()
    }

    fn metadata(&self) -> HashMap<String, String> {
        self.schema.metadata().into()
    }

    fn rows(&self) -> Option<u64> {
        self.rows
    }

    fn read(self: Box<Self>, columns: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        let Self { schema, conventions, version, mut messages, .. } = *self;
        let mut decoder =
            FileDecoder::new(Arc::new(schema), version).with_projection(conventions.stored(&columns));
        let mut rest: Option<RecordBatch> = None;
        let mut read_part = move || {
            let batch = match rest.take() {
                Some(rest) => Some(rest),
                None => messages.next_batch(&mut decoder)?,
            };
            Ok(batch.map(|batch| {
                let rows = batch.num_rows().min(PART_ROWS);
                rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
                batch.slice(0, rows).into()
            }))
        };
        Ok(conventions.apply(&columns, 0, Box::new(iter::from_fn(move || read_part().transpose()))))
    }
}

impl Messages {
    fn next_batch(&mut self, decoder: &mut FileDecoder) -> Result<Option<RecordBatch>, Fault> {
        loop {
            let (head, input): (_, &mut dyn Read) = match self {
                Self::File(file, offsets) => {
                    (offsets.next().map(|offset| read_head_at(file, offset)).transpose()?, file)
                }
                Self::Stream(stream) => (read_head(stream)?, stream),
            };
            let Some(head) = head else { return Ok(None) };
            let message = parse(&head)?;
            let mut bytes = head.clone();
            append(input, message.bodyLength() as u64, &mut bytes)?;
            check_unpacked_size(message, &bytes[head.len()..])?;
            let block = Block::new(0, head.len() as i32, message.bodyLength());
            let buffer = Buffer::from_vec(bytes);
            if message.header_as_dictionary_batch().is_some() {
                decoder.read_dictionary(&block, &buffer).map_err(damaged)?;
            } else {
                let batch = decoder.read_record_batch(&block, &buffer).map_err(damaged)?;
                return batch.ok_or_else(|| damaged("a message is empty")).map(Some);
            }
        }
    }
}

fn read_head_at(file: &mut File, offset: u64) -> Result<Vec<u8>, Fault> {
    file.seek(SeekFrom::Start(offset)).map_err(damaged)?;
    read_head(file)?.ok_or_else(|| damaged("a batch is missing"))
}

/// A message up to its body, or `None` at the end of a stream.
fn read_head(input: &mut dyn Read) -> Result<Option<Vec<u8>>, Fault> {
    let mut head = Vec::new();
    input.take(PREFIX_BYTES as u64).read_to_end(&mut head)?;
    if head.is_empty() {
        return Ok(None);
    }
    let length = head.strip_prefix(STREAM_MAGIC).and_then(|length| length.try_into().ok());
    match length.map(u32::from_le_bytes).ok_or_else(|| damaged("a message has no start"))? {
        // Reading on to the end makes a decompressor verify its checksum.
        0 if input.read(&mut [0])? == 0 => Ok(None),
        0 => Err(damaged("bytes follow the end of the stream")),
        length => append(input, length.into(), &mut head).map(|()| Some(head)),
    }
}

/// Memory grows with the bytes that arrive, not with the promised `length`.
fn append(input: &mut dyn Read, length: u64, bytes: &mut Vec<u8>) -> Result<(), Fault> {
    let found = input.take(length).read_to_end(bytes)?;
    if found as u64 == length { Ok(()) } else { Err(damaged("it ends within a message")) }
}

fn parse(head: &[u8]) -> Result<Message<'_>, Fault> {
    arrow_ipc::root_as_message(&head[PREFIX_BYTES..]).map_err(|_| damaged("a message is malformed"))
}

fn convert(schema: Option<arrow_ipc::Schema<'_>>) -> Result<Schema, Fault> {
    let schema = schema.ok_or_else(|| damaged("no schema"))?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err(damaged("it has the other byte order"));
    }
    arrow_ipc::convert::try_fb_to_schema(schema).map_err(damaged)
}

/// Each compressed buffer starts with its size when unpacked. A failed allocation of that would end the process.
fn check_unpacked_size(message: Message<'_>, body: &[u8]) -> Result<(), Fault> {
    /// Above what zstd reaches on equal bytes.
    const MOST_EXPANSION: i64 = 1 << 16;
    let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    let buffers = batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
    for buffer in buffers.into_iter().flatten().filter(|buffer| buffer.length() != 0) {
        let start = body.get(buffer.offset() as usize..).and_then(<[u8]>::first_chunk);
        let size = i64::from_le_bytes(*start.ok_or_else(|| damaged("a buffer lies outside its message"))?);
        if size / MOST_EXPANSION > buffer.length().min(body.len() as i64) {
            return Err(damaged(format!("a small buffer claims {size} bytes")));
        }
        Vec::<u8>::new().try_reserve_exact(size.max(0) as usize)?;
    }
    Ok(())
}

fn damaged(reason: impl std::fmt::Display) -> Fault {
    super::reader::damaged("Arrow", reason)
}
