//! Text in any encoding, as UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::options::Context;
use super::source::Source;
use crate::error::{Fault, excerpt};

const BUFFER_BYTES: u64 = 1 << 16;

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
    /// All was ASCII so far. The first other character decides between UTF-8 and Windows-1252.
    Undecided,
    Unchanged,
    Decoding(Decoder),
}

/// The encoding that the first bytes show, and the length of its mark.
pub fn detect(start: &[u8]) -> Option<(&'static Encoding, usize)> {
    let is_ascii_in = |low: usize| {
        let is_ascii =
            |pair: &[u8]| pair[1 - low] == 0 && matches!(pair[low], b'\t' | b'\n' | b'\r' | b' '..);
        start.len() >= 4 && start.chunks_exact(2).all(is_ascii)
    };
    let unmarked = [(UTF_16LE, 0), (UTF_16BE, 1)].into_iter().find(|&(_, low)| is_ascii_in(low));
    Encoding::for_bom(start).or(unmarked.map(|(encoding, _)| (encoding, 0)))
}

impl Text {
    pub fn new(mut source: Source, context: &Context) -> Result<Self, Fault> {
        let by_label = |label: &String| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                Fault::Invalid(format!(
                    "there is no encoding {}; give --encoding one such as utf-8, utf-16le or windows-1252",
                    excerpt(label)
                ))
            })
        };
        let given = context.options.encoding.as_ref().map(by_label).transpose()?;
        let encoding = match detect(source.start()) {
            Some((encoding, mark @ 1..)) => {
                source.read_exact(&mut [0; 3][..mark]).map(|()| Some(encoding))?
            }
            unmarked => given.or(unmarked.map(|(encoding, _)| encoding)),
        };
        let state = match encoding {
            None => State::Undecided,
            Some(encoding) if encoding == UTF_8 => State::Unchanged,
            Some(encoding) => State::Decoding(encoding.new_decoder_without_bom_handling()),
        };
        Ok(Self { source, context: context.clone(), state, raw: Vec::new(), decoded: Cursor::default() })
    }

    /// `raw` starts with the first byte that is not ASCII.
    fn decide(&mut self) -> io::Result<()> {
        self.source.by_ref().take(3).read_to_end(&mut self.raw)?;
        if Encoding::utf8_valid_up_to(&self.raw) > 0 {
            self.state = State::Unchanged;
            self.decoded = Cursor::new(std::mem::take(&mut self.raw));
        } else {
            self.context
                .note("the text is not UTF-8, so it is read as Windows-1252; --encoding names another");
            self.state = State::Decoding(WINDOWS_1252.new_decoder_without_bom_handling());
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
                State::Undecided if !self.raw.is_empty() => self.decide()?,
                State::Undecided => {
                    let length = self.source.read(buffer)?;
                    let ascii = Encoding::ascii_valid_up_to(&buffer[..length]);
                    self.raw.extend(&buffer[ascii..length]);
                    if ascii > 0 || length == 0 {
                        return Ok(ascii);
                    }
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
