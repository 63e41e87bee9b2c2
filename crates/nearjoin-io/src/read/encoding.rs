//! Text in any encoding, as UTF-8.
//!
//! A byte order mark or the caller names the encoding. Otherwise it is UTF-8, or what `chardetng` takes it for.

use std::io::{self, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::options::Context;
use super::source::Source;
use crate::error::{Fault, excerpt};

const BUFFER_BYTES: u64 = 1 << 16;
/// So much is looked at after the first byte that is not ASCII.
const EVIDENCE_BYTES: u64 = 1 << 20;

const BINARY: &str = "the file is binary, in a format that is not read; save it as CSV in UTF-8, Parquet or .npy \
                      or, if it is .fvecs, .bvecs or .ivecs, say so with its extension or with --format";

/// Bytes that are taken for UTF-8 pass unchecked: a reader checks the cells that it uses.
pub struct Text {
    source: Source,
    context: Context,
    state: State,
    /// Bytes that were read and are still to be decoded.
    raw: Vec<u8>,
    decoded: Cursor<Vec<u8>>,
}

enum State {
    /// All was ASCII so far, which is the same in every encoding that may yet be found.
    Undecided,
    Unchanged,
    Decoding(Decoder),
}

impl State {
    fn of(encoding: &'static Encoding) -> Self {
        if encoding == UTF_8 {
            Self::Unchanged
        } else {
            Self::Decoding(encoding.new_decoder_without_bom_handling())
        }
    }
}

impl Text {
    /// Refuses binary data.
    pub fn new(mut source: Source, context: &Context) -> Result<Self, Fault> {
        let by_label = |label: &String| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                Fault::Invalid(format!(
                    "there is no encoding {}; give --encoding one such as utf-8, utf-16le or windows-1252",
                    excerpt(label)
                ))
            })
        };
        let mut encoding = context.options.encoding.as_ref().map(by_label).transpose()?;
        if let Some((marked, length)) = Encoding::for_bom(source.start()) {
            source.read_exact(&mut [0; 3][..length])?;
            encoding = Some(marked);
        }
        if source.start().contains(&0) && encoding != Some(UTF_16LE) && encoding != Some(UTF_16BE) {
            return Err(Fault::Invalid(BINARY.into()));
        }
        let state = encoding.map_or(State::Undecided, State::of);
        Ok(Self { source, context: context.clone(), state, raw: Vec::new(), decoded: Cursor::default() })
    }

    /// `raw` holds the first byte that is not ASCII.
    fn decide(&mut self) -> io::Result<()> {
        let length = self.source.by_ref().take(EVIDENCE_BYTES).read_to_end(&mut self.raw)?;
        let is_control =
            |&byte: &u8| matches!(byte, 0..=8 | 14..=25) && Some(byte) != self.context.options.delimiter;
        let is_whole = (length as u64) < EVIDENCE_BYTES;
        // The last letter may go on past what has been read.
        if str::from_utf8(&self.raw).map_or_else(|error| error.error_len().is_none() && !is_whole, |_| true) {
            self.state = State::Unchanged;
            self.decoded = Cursor::new(std::mem::take(&mut self.raw));
        } else if self.raw.iter().any(is_control) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, BINARY));
        } else {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&self.raw, is_whole);
            let encoding = detector.guess(None, Utf8Detection::Deny);
            let name = encoding.name();
            self.context
                .guessed(format!("the text is not UTF-8, so it is read as {name}; --encoding names another"));
            self.state = State::of(encoding);
        }
        Ok(())
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.decoded.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            match &mut self.state {
                State::Unchanged => return self.source.read(buffer),
                State::Undecided => {
                    let length = self.source.read(buffer)?;
                    if buffer[..length].is_ascii() {
                        return Ok(length);
                    }
                    self.raw.extend(&buffer[..length]);
                    self.decide()?;
                }
                State::Decoding(decoder) => {
                    let is_last = self.source.by_ref().take(BUFFER_BYTES).read_to_end(&mut self.raw)? == 0;
                    let most = decoder.max_utf8_buffer_length_without_replacement(self.raw.len());
                    let mut text = vec![0; most.unwrap_or_default()];
                    let (result, _, written) =
                        decoder.decode_to_utf8_without_replacement(&self.raw, &mut text, is_last);
                    if result != DecoderResult::InputEmpty {
                        let name = decoder.encoding().name();
                        let message = format!(
                            "the text is truncated, or is not {name}; name its encoding with --encoding"
                        );
                        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
                    }
                    text.truncate(written);
                    self.raw.clear();
                    self.decoded = Cursor::new(text);
                    if is_last {
                        self.state = State::Unchanged;
                    }
                }
            }
        }
    }
}

pub fn utf8(cell: &[u8], line: u64) -> Result<&str, Fault> {
    str::from_utf8(cell).map_err(|_| {
        Fault::Invalid(format!(
            "line {line}: {} is not UTF-8; name the file's encoding with --encoding",
            excerpt(cell)
        ))
    })
}
