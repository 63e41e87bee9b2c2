//! Cuts JSON into the text of its rows: objects that follow each other, alone or in an array, with any line ends.

use std::io::Read;

use memchr::memchr_iter;

use super::scan::{self, Flaw, Scanner};
use crate::error::{Fault, excerpt};
use crate::read::encoding::Text;

const MAX_ROW_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 256 << 10;

const REMEDY: &str =
    "write an object on each line or an array of objects or, if the file is CSV, give --format csv";

pub struct Rows {
    input: Text,
    buffer: Vec<u8>,
    /// Where the text that is still to be cut starts, in the buffer and in the file.
    start: usize,
    line: u64,
    is_in_array: bool,
}

/// From an opening brace to the one that closes it or, if there is none, to the end of the input.
pub struct Row<'a> {
    pub text: &'a str,
    pub line: u64,
}

impl Rows {
    pub fn new(input: Text) -> Self {
        Self { input, buffer: Vec::new(), start: 0, line: 1, is_in_array: false }
    }

    pub fn next(&mut self) -> Result<Option<Row<'_>>, Fault> {
        if !self.find_brace()? {
            return Ok(None);
        }
        let length = loop {
            let rest = self.buffer.len() - self.start;
            match scan::nested_length(&self.buffer[self.start..]) {
                Some(length) => break length,
                None if rest >= MAX_ROW_BYTES => return Err(self.too_long()),
                None if !self.fill()? => break rest,
                None => {}
            }
        };
        let (bytes, line) = (&self.buffer[self.start..][..length], self.line);
        self.start += length;
        self.line += line_ends(bytes);
        let text = str::from_utf8(bytes).map_err(|error| {
            Fault::Invalid(format!(
                "line {}: the text is not UTF-8; name the file's encoding with --encoding",
                line + line_ends(&bytes[..error.valid_up_to()])
            ))
        })?;
        Ok(Some(Row { text, line }))
    }

    /// Passes over what is between two rows. `false` if there is no next one.
    fn find_brace(&mut self) -> Result<bool, Fault> {
        while self.start < self.buffer.len() || self.fill()? {
            match self.buffer[self.start] {
                b'{' => return Ok(true),
                b'\n' => self.line += 1,
                b' ' | b'\t' | b'\r' | b',' => {}
                b'[' if !self.is_in_array => self.is_in_array = true,
                b']' if self.is_in_array => self.is_in_array = false,
                _ => {
                    let found = self.buffer[self.start..].split(|&byte| byte == b'\n').next();
                    let (line, found) = (self.line, excerpt(found.unwrap_or_default()));
                    return Err(Fault::Invalid(format!("line {line}: {found} is not an object; {REMEDY}")));
                }
            }
            self.start += 1;
        }
        if self.is_in_array {
            return Err(Fault::Invalid(format!(
                "line {}: the file ends before its array is closed; copy or write it again",
                self.line
            )));
        }
        Ok(false)
    }

    /// Reads on, by as much again as is left, so that a long row is searched few times. `false` at the end.
    fn fill(&mut self) -> Result<bool, Fault> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let more = self.buffer.len().max(READ_BYTES).min(MAX_ROW_BYTES - self.buffer.len());
        Ok(self.input.by_ref().take(more as u64).read_to_end(&mut self.buffer)? > 0)
    }

    /// A row that is cut short runs on through those after it, so a flaw in it is the likelier cause.
    fn too_long(&self) -> Fault {
        let text = self.buffer[self.start..].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let row = Row { text, line: self.line };
        match Scanner::new(text).check() {
            Err(flaw) if text[flaw.at..].contains('\n') => row.fault(flaw),
            _ => Fault::Invalid(format!(
                "line {}: the object is beyond a row's limit of {} MiB; {REMEDY}",
                self.line,
                MAX_ROW_BYTES >> 20
            )),
        }
    }
}

impl Row<'_> {
    pub fn fault(&self, Flaw { at, problem }: Flaw) -> Fault {
        let (before, after) = self.text.split_at(at);
        // If the next row follows, or nothing, the flaw is in how this one ends.
        let before = if after.is_empty() || after.starts_with('{') { before.trim_end() } else { before };
        let first = self.line;
        Fault::Invalid(match first + line_ends(before.as_bytes()) {
            line if line == first => format!("line {line}: {problem}"),
            line => format!("line {line}, in the object that starts on line {first}: {problem}"),
        })
    }
}

fn line_ends(text: &[u8]) -> u64 {
    memchr_iter(b'\n', text).count() as u64
}
