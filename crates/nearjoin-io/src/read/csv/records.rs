//! Splits CSV text into records, and knows the line on which each starts.
//!
//! A quote opens a field only at its start, after any spaces. A line ends with LF, CRLF or CR.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memchr3, memrchr2};

use crate::error::Fault;

/// These bound the memory that a file without line ends can take.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
const MAX_FIELDS: usize = 1 << 20;

/// As a delimiter, any run of spaces and tabs.
pub const BLANKS: u8 = b' ';

/// What it takes to find the fields of a file.
#[derive(Clone, Copy)]
pub struct Syntax {
    pub delimiter: u8,
    pub quotes: Quotes,
}

/// How a quote is written inside quotes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quotes {
    /// There are none around the text, so a quote in it is a character like any other.
    None,
    /// As `""`.
    Doubled,
    /// As `\"`, and a backslash may be `\\`. R, Spark and MySQL write these.
    Escaped,
}

/// One field, without the quotes round it.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub raw: &'a [u8],
    pub quotes: Quotes,
}

impl<'a> Cell<'a> {
    pub const EMPTY: Self = Self { raw: b"", quotes: Quotes::None };

    #[inline]
    pub fn is_quoted(&self) -> bool {
        self.quotes != Quotes::None
    }

    #[inline]
    pub fn text(self) -> Cow<'a, [u8]> {
        match self.quotes {
            Quotes::Doubled if self.raw.contains(&b'"') => self.unescaped().into(),
            Quotes::Escaped => self.unescaped().into(),
            _ => self.raw.into(),
        }
    }

    fn unescaped(self) -> Vec<u8> {
        let (mut text, mut rest) = (Vec::with_capacity(self.raw.len()), self.raw);
        loop {
            let (byte, after) = match rest {
                [b'\\', byte @ (b'"' | b'\\'), after @ ..] if self.quotes == Quotes::Escaped => (byte, after),
                [b'"', byte, after @ ..] | [byte, after @ ..] => (byte, after),
                [] => return text,
            };
            text.push(*byte);
            rest = after;
        }
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        !self.is_quoted() && self.raw.iter().all(u8::is_ascii_whitespace)
    }
}

/// A reader of whole records, and the one that it read last.
pub struct Records<'a> {
    pub rest: &'a [u8],
    /// The line on which `rest` starts, from 1.
    pub line: u64,
    pub cells: Vec<Cell<'a>>,
    /// The text from the last record on.
    from: &'a [u8],
    syntax: Syntax,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], line: u64, syntax: Syntax) -> Self {
        Self { rest: text, line, cells: Vec::new(), from: text, syntax }
    }

    /// The last record as it is written, with its line end.
    pub fn written(&self) -> &'a [u8] {
        &self.from[..self.from.len() - self.rest.len()]
    }

    /// Fills `cells`, and gives the line on which they start. An empty line has one empty cell.
    #[inline]
    pub fn next(&mut self) -> Result<Option<u64>, Fault> {
        let (mut rest, line, delimiter) = (self.rest, self.line, self.syntax.delimiter);
        if rest.is_empty() {
            return Ok(None);
        }
        self.from = rest;
        self.cells.clear();
        loop {
            let cell = match unpadded(rest, delimiter) {
                [b'"', inside @ ..] if self.syntax.quotes != Quotes::None => {
                    self.quoted(inside, &mut rest, line)?
                }
                _ => plain(&mut rest, delimiter),
            };
            self.cells.push(cell);
            match rest {
                [b'\r', b'\n', after @ ..] | [b'\r' | b'\n', after @ ..] | after @ [] => {
                    (self.rest, self.line) = (after, self.line + 1);
                    return Ok(Some(line));
                }
                _ if self.cells.len() == MAX_FIELDS => return Err(too_long(line)),
                _ if delimiter == BLANKS => {}
                [_, after @ ..] => rest = after,
            }
        }
    }

    /// Takes a field from `rest`, in which `inside` follows the opening quote.
    #[inline]
    fn quoted(&mut self, inside: &'a [u8], rest: &mut &'a [u8], line: u64) -> Result<Cell<'a>, Fault> {
        let delimiter = self.syntax.delimiter;
        let cell = enclosed(inside, self.syntax).ok_or_else(|| never_closed(line))?;
        let after = &inside[cell.raw.len() + 1..];
        // The search stops at the first quote, which is mostly the closing one.
        let lines = if find_or_line_end(b'"', inside) == cell.raw.len() { 0 } else { count_lines(cell.raw) };
        if is_field_end(after, delimiter) {
            self.line += lines;
            *rest = unpadded(after, delimiter);
            Ok(cell)
        } else if delimiter == b'\t' && lines == 0 && !cell.raw.contains(&b'\t') {
            // Text between tabs is seldom quoted, so it may start with a quotation: `"Heroes" (live)`.
            Ok(plain(rest, delimiter))
        } else {
            // Leniency here would let a stray quote swallow the rows up to the next one.
            Err(text_after_quote(line, self.cells.len() + 1))
        }
    }
}

/// Takes a field without quotes from `rest`.
#[inline(always)]
fn plain<'a>(rest: &mut &'a [u8], delimiter: u8) -> Cell<'a> {
    let raw;
    if delimiter == BLANKS {
        let text = unpadded(rest, delimiter);
        let end = text.iter().position(|&byte| ends_field(byte, delimiter));
        (raw, *rest) = text.split_at(end.unwrap_or(text.len()));
        *rest = unpadded(rest, delimiter);
    } else {
        (raw, *rest) = rest.split_at(find_or_line_end(delimiter, rest));
    }
    Cell { raw, quotes: Quotes::None }
}

/// Where `byte` or a line end first is, or else the length.
///
/// Most fields end before a call of `memchr` would pay, so the first bytes are searched eight at a time in a
/// word. Subtracting one from each byte sets the top bit of a zero byte, and a borrow only upsets those above it.
#[inline(always)]
fn find_or_line_end(byte: u8, text: &[u8]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut at = 0;
    for word in text.as_chunks::<8>().0.iter().take(3) {
        let equal = |byte: u8| {
            let difference = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            difference.wrapping_sub(ONES) & !difference
        };
        let found = (equal(byte) | equal(b'\n') | equal(b'\r')) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    memchr3(byte, b'\n', b'\r', &text[at..]).map_or(text.len(), |found| at + found)
}

#[inline(always)]
fn unpadded(text: &[u8], delimiter: u8) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_padding(byte, delimiter)).count()..]
}

#[inline(always)]
fn is_padding(byte: u8, delimiter: u8) -> bool {
    byte == b' ' || (byte == b'\t' && delimiter != b'\t')
}

#[inline(always)]
fn ends_field(byte: u8, delimiter: u8) -> bool {
    byte == delimiter || byte == b'\n' || byte == b'\r' || (byte == b'\t' && delimiter == BLANKS)
}

/// Whether a field ends at the start of `text`, after any padding.
#[inline]
fn is_field_end(text: &[u8], delimiter: u8) -> bool {
    let is_end = |text: &[u8]| text.first().is_none_or(|&byte| ends_field(byte, delimiter));
    is_end(text) || is_end(unpadded(text, delimiter))
}

/// What `inside` holds before the closing quote.
#[inline]
fn enclosed(inside: &[u8], syntax: Syntax) -> Option<Cell<'_>> {
    if syntax.quotes == Quotes::Doubled {
        let mut at = find_or_line_end(b'"', inside);
        loop {
            match &inside[at..] {
                [b'"', b'"', ..] => at += 2,
                // The first `\"` of a file may come late. With text after it, it can mean nothing else.
                [b'"', after @ ..]
                    if inside[..at].ends_with(b"\\") && !is_field_end(after, syntax.delimiter) =>
                {
                    break;
                }
                [b'"', ..] => return Some(Cell { raw: &inside[..at], quotes: Quotes::Doubled }),
                rest => at += memchr(b'"', rest)?,
            }
        }
    }
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', inside.get(at..)?)?;
        if inside[at] == b'"' && inside.get(at + 1) != Some(&b'"') {
            return Some(Cell { raw: &inside[..at], quotes: Quotes::Escaped });
        }
        at += 2;
    }
}

/// The length of the whole records at the start of `text`, if more text follows. Only the quotes are visited.
pub fn whole_length(text: &[u8], syntax: Syntax) -> usize {
    // A last CR may be half of a line end.
    let (text, delimiter) = (text.strip_suffix(b"\r").unwrap_or(text), syntax.delimiter);
    let (mut at, mut whole) = (0, 0);
    loop {
        let quote = memchr(b'"', &text[at..]).filter(|_| syntax.quotes != Quotes::None);
        let quote = quote.map_or(text.len(), |found| at + found);
        whole = memrchr2(b'\n', b'\r', &text[at..quote]).map_or(whole, |end| at + end + 1);
        let Some(inside) = text.get(quote + 1..) else { return whole };
        let mut before = text[..quote].iter().rev();
        let stop = before.find(|&&byte| ends_field(byte, delimiter) || !is_padding(byte, delimiter));
        at = quote + 1;
        if stop.is_none_or(|&byte| ends_field(byte, delimiter)) {
            let Some(cell) = enclosed(inside, syntax) else { return whole };
            at += cell.raw.len() + 1;
        }
    }
}

/// The number of line ends.
pub fn count_lines(text: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', text).count() + lone_returns.count()) as u64
}

pub fn has_line_end(text: &[u8]) -> bool {
    matches!(text.last(), Some(b'\n' | b'\r'))
}

/// The text after the first line end.
pub fn after_line(text: &[u8]) -> &[u8] {
    match &text[find_or_line_end(b'\n', text)..] {
        [b'\r', b'\n', rest @ ..] | [_, rest @ ..] | rest @ [] => rest,
    }
}

#[cold]
fn never_closed(line: u64) -> Fault {
    Fault::Invalid(format!(
        "line {line}: a quote is never closed; close it or, if the file is truncated, copy it again"
    ))
}

#[cold]
fn text_after_quote(line: u64, field: usize) -> Fault {
    Fault::Invalid(format!(
        "line {line}, field {field}: text follows a closing quote, or a quote is never closed; put the whole \
         field in quotes, and double those inside it"
    ))
}

pub fn too_long(line: u64) -> Fault {
    Fault::Invalid(format!(
        "line {line}: the row is beyond the limit of {} MiB or {MAX_FIELDS} fields; \
         look for an unclosed quote or missing line ends",
        MAX_RECORD_BYTES >> 20
    ))
}
