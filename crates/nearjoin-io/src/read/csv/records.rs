//! Splits CSV text into records, and knows the line on which each starts.

use std::io::BufRead;

use csv_core::ReadRecordResult;

use crate::error::Fault;

/// These bound the memory that a file without line ends can take.
const MAX_RECORD_BYTES: usize = 16 << 20;
const MAX_FIELDS: usize = 1 << 20;

/// A reader, and the record that it read last.
pub struct Records<R> {
    input: R,
    parser: csv_core::Reader,
    position: Position,
    record: Record,
}

/// The fields of one row.
pub struct Record {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// The number of blank lines just before it.
    pub blanks_before: u64,
    text: Vec<u8>,
    ends: Vec<usize>,
    width: usize,
    /// The record as the file has it.
    raw: Vec<u8>,
}

impl Record {
    pub fn width(&self) -> usize {
        self.width
    }

    /// A field, without its quotes and padding.
    pub fn field(&self, index: usize) -> &[u8] {
        self.padded_field(index).trim_ascii()
    }

    /// A field, without its quotes.
    pub fn padded_field(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[index]]
    }

    /// Finds out which fields were in quotes, which the parser does not tell. Refuses text after a closing quote, where it
    /// would drop the quotes, and perhaps swallow the rows between them.
    pub fn find_quoted(&self, quoted: &mut Vec<bool>) -> Result<(), Fault> {
        quoted.clear();
        if self.raw.contains(&b'"') {
            let mut rest = &self.raw[..];
            while !rest.is_empty() {
                quoted.push(rest[0] == b'"');
                // A doubled quote closes one stretch and opens the next.
                while let Some(inside) = rest.strip_prefix(b"\"") {
                    rest = after(inside, b'"');
                }
                if quoted.last() == Some(&true)
                    && rest.trim_ascii_start().first().is_some_and(|&byte| byte != b',')
                {
                    return Err(Fault::Invalid(format!(
                        "line {}, field {}: text follows a closing quote; put the whole field in quotes, and double those inside it",
                        self.line,
                        quoted.len()
                    )));
                }
                rest = after(rest, b',');
            }
        }
        quoted.resize(self.width, false);
        Ok(())
    }

    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.width).map(|index| self.field(index))
    }
}

/// What follows the first `mark`.
fn after(bytes: &[u8], mark: u8) -> &[u8] {
    bytes.iter().position(|&byte| byte == mark).map_or(&[], |position| &bytes[position + 1..])
}

/// Counts the lines and quotes that have gone by. A line ends with LF, CRLF or CR.
struct Position {
    line: u64,
    quotes: u64,
    after_return: bool,
}

impl Position {
    fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.quotes += u64::from(byte == b'"');
            self.after_return = byte == b'\r';
        }
    }
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            parser: csv_core::Reader::new(),
            position: Position { line: 1, quotes: 0, after_return: false },
            record: Record {
                line: 0,
                blanks_before: 0,
                text: vec![0; 1024],
                ends: vec![0; 64],
                width: 0,
                raw: Vec::new(),
            },
        }
    }

    /// The next record that is not a blank line.
    pub fn next(&mut self) -> Result<Option<&Record>, Fault> {
        let expected_line = self.position.line;
        while self.skip_line_ends()? {
            let quotes_before = self.position.quotes;
            self.record.line = self.position.line;
            self.record.blanks_before = self.position.line - expected_line;
            self.parse()?;
            let quotes = self.position.quotes - quotes_before;
            // The parser is lenient: a stray quote would swallow rows, up to the next quote in the file.
            if quotes % 2 == 1 && self.position.line > self.record.line + 1 {
                return Err(unclosed_quote(self.record.line));
            }
            if self.record.width > 1 || quotes > 0 || !self.record.field(0).is_empty() {
                return Ok(Some(&self.record));
            }
        }
        Ok(None)
    }

    /// Returns whether any text follows them.
    fn skip_line_ends(&mut self) -> Result<bool, Fault> {
        loop {
            let buffer = self.input.fill_buf()?;
            let ends = buffer.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            if ends == 0 {
                return Ok(!buffer.is_empty());
            }
            self.position.pass(&buffer[..ends]);
            self.input.consume(ends);
        }
    }

    fn parse(&mut self) -> Result<(), Fault> {
        let Record { line, text, ends, width, raw, .. } = &mut self.record;
        let mut length = 0;
        *width = 0;
        raw.clear();
        loop {
            let buffer = self.input.fill_buf()?;
            // A line end stands in for the end of the file. It finishes the record unless a quote is open.
            let at_end = buffer.is_empty();
            let buffer = if at_end { b"\n" } else { buffer };
            let (result, read, written, fields) =
                self.parser.read_record(buffer, &mut text[length..], &mut ends[*width..]);
            self.position.pass(&buffer[..read]);
            raw.extend_from_slice(&buffer[..read]);
            if !at_end {
                self.input.consume(read);
            }
            length += written;
            *width += fields;
            match result {
                ReadRecordResult::Record => return Ok(()),
                ReadRecordResult::InputEmpty if !at_end => {}
                ReadRecordResult::InputEmpty | ReadRecordResult::End => return Err(unclosed_quote(*line)),
                ReadRecordResult::OutputFull if text.len() < MAX_RECORD_BYTES => {
                    text.resize(2 * text.len(), 0)
                }
                ReadRecordResult::OutputEndsFull if ends.len() < MAX_FIELDS => ends.resize(2 * ends.len(), 0),
                ReadRecordResult::OutputFull | ReadRecordResult::OutputEndsFull => {
                    return Err(Fault::Invalid(format!(
                        "line {line}: the row is beyond the limit of {} MiB or {MAX_FIELDS} fields; \
                         look for an unclosed quote or missing line ends",
                        MAX_RECORD_BYTES >> 20
                    )));
                }
            }
        }
    }
}

fn unclosed_quote(line: u64) -> Fault {
    Fault::Invalid(format!(
        "line {line}: a quote is never closed; close it or, if the file is truncated, copy it again"
    ))
}
