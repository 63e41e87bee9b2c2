//! Splits CSV text into records, and knows the line on which each starts.
//!
//! A quote opens a field only at its start, after any spaces, and two quotes inside stand for one. A line ends
//! with LF, CRLF or CR.

use std::borrow::Cow;

use memchr::{memchr, memchr3, memrchr2};

use crate::error::Fault;

/// These bound the memory that a file without line ends can take.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
const MAX_FIELDS: usize = 1 << 20;

/// As a delimiter, any run of spaces and tabs.
pub const BLANKS: u8 = b' ';

/// One field, without the quotes round it.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub raw: &'a [u8],
    pub is_quoted: bool,
}

impl<'a> Cell<'a> {
    pub fn text(self) -> Cow<'a, [u8]> {
        if !self.is_quoted || !self.raw.contains(&b'"') {
            return self.raw.into();
        }
        let mut is_second = false;
        let keep = |byte: &u8| {
            is_second = *byte == b'"' && !is_second;
            *byte != b'"' || is_second
        };
        self.raw.iter().copied().filter(keep).collect()
    }

    pub fn is_blank(&self) -> bool {
        !self.is_quoted && self.raw.trim_ascii().is_empty()
    }
}

/// A reader of whole records, and the one that it read last.
pub struct Records<'a> {
    pub rest: &'a [u8],
    /// The line on which `rest` starts, from 1.
    pub line: u64,
    pub cells: Vec<Cell<'a>>,
    delimiter: u8,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], line: u64, delimiter: u8) -> Self {
        Self { rest: text, line, cells: Vec::new(), delimiter }
    }

    /// Fills `cells`, and gives the line on which they start. An empty line has one empty cell.
    #[inline]
    pub fn next(&mut self) -> Result<Option<u64>, Fault> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let line = self.line;
        self.cells.clear();
        loop {
            let cell = match self.unpadded() {
                [b'"', inside @ ..] => self.quoted(inside, line)?,
                unpadded => self.plain(unpadded),
            };
            self.cells.push(cell);
            match self.rest {
                [b'\r', b'\n', rest @ ..] | [b'\r' | b'\n', rest @ ..] | rest @ [] => {
                    (self.rest, self.line) = (rest, self.line + 1);
                    return Ok(Some(line));
                }
                _ if self.cells.len() == MAX_FIELDS => return Err(too_long(line)),
                _ if self.delimiter == BLANKS => {}
                [_, rest @ ..] => self.rest = rest,
            }
        }
    }

    #[inline]
    fn unpadded(&self) -> &'a [u8] {
        &self.rest[self.rest.iter().take_while(|&&byte| is_padding(byte, self.delimiter)).count()..]
    }

    #[inline]
    fn plain(&mut self, unpadded: &'a [u8]) -> Cell<'a> {
        let raw;
        if self.delimiter == BLANKS {
            let end = unpadded.iter().position(|byte| b" \t\r\n".contains(byte));
            (raw, self.rest) = unpadded.split_at(end.unwrap_or(unpadded.len()));
            self.rest = self.unpadded();
        } else {
            let end = memchr3(self.delimiter, b'\n', b'\r', self.rest);
            (raw, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        }
        Cell { raw, is_quoted: false }
    }

    fn quoted(&mut self, inside: &'a [u8], line: u64) -> Result<Cell<'a>, Fault> {
        let end = closing_quote(inside).ok_or_else(|| {
            Fault::Invalid(format!(
                "line {line}: a quote is never closed; close it or, if the file is truncated, copy it again"
            ))
        })?;
        self.line += count_lines(&inside[..end]);
        self.rest = &inside[end + 1..];
        self.rest = self.unpadded();
        // Leniency here would let a stray quote swallow the rows up to the next one.
        if inside
            .get(end + 1)
            .into_iter()
            .chain(self.rest.first())
            .all(|&byte| !ends_field(byte, self.delimiter))
            && !self.rest.is_empty()
        {
            return Err(Fault::Invalid(format!(
                "line {line}, field {}: text follows a closing quote, or a quote is never closed; put the whole \
                 field in quotes, and double those inside it",
                self.cells.len() + 1
            )));
        }
        Ok(Cell { raw: &inside[..end], is_quoted: true })
    }
}

fn is_padding(byte: u8, delimiter: u8) -> bool {
    byte == b' ' || (byte == b'\t' && delimiter != b'\t')
}

fn ends_field(byte: u8, delimiter: u8) -> bool {
    byte == delimiter || byte == b'\n' || byte == b'\r' || (byte == b'\t' && delimiter == BLANKS)
}

fn closing_quote(inside: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr(b'"', &inside[at..])?;
        if inside.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The length of the whole records at the start of `text`, if more text follows. Only the quotes are visited.
pub fn whole_length(text: &[u8], delimiter: u8) -> usize {
    // A last CR may be half of a line end.
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    let (mut at, mut whole) = (0, 0);
    loop {
        let quote = memchr(b'"', &text[at..]).map_or(text.len(), |found| at + found);
        whole = memrchr2(b'\n', b'\r', &text[at..quote]).map_or(whole, |end| at + end + 1);
        let Some(inside) = text.get(quote + 1..) else { return whole };
        let mut before = text[..quote].iter().rev();
        let stop = before.find(|&&byte| ends_field(byte, delimiter) || !is_padding(byte, delimiter));
        at = quote + 1;
        if stop.is_none_or(|&byte| ends_field(byte, delimiter)) {
            let Some(end) = closing_quote(inside) else { return whole };
            at += end + 1;
        }
    }
}

/// The number of line ends.
pub fn count_lines(text: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', text).count() + lone_returns.count()) as u64
}

pub fn too_long(line: u64) -> Fault {
    Fault::Invalid(format!(
        "line {line}: the row is beyond the limit of {} MiB or {MAX_FIELDS} fields; \
         look for an unclosed quote or missing line ends",
        MAX_RECORD_BYTES >> 20
    ))
}
