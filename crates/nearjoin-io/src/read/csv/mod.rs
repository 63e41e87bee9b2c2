//! Delimited text. No type is guessed: a column is read as untouched text, or as coordinates.

pub mod cell;
mod chunks;
mod dialect;
mod parse;
pub mod records;

use std::io::Read;
use std::iter;
use std::ops::Range;

use arrow_array::new_null_array;
use arrow_schema::{DataType, Field};

use super::encoding::utf8;
use super::options::Context;
use super::source::Progress;
use super::tables::{Content, Decoded, Decoder, Origin, PART_ROWS, Reader};
use crate::error::Fault;
use crate::table::Lines;
use chunks::{Chunks, Unread};
use dialect::Dialect;
use parse::Parser;
use records::{MAX_RECORD_BYTES, count_lines, too_long};

const SAMPLE_BYTES: usize = 1 << 20;

pub struct Csv {
    text: Unread,
    context: Context,
    dialect: Dialect,
    names: Vec<String>,
    expected_rows: Option<u64>,
}

impl Csv {
    /// `input` is UTF-8.
    pub fn open(input: impl Read + 'static, progress: &Progress, context: &Context) -> Result<Self, Fault> {
        let mut text = Unread { input: Box::new(input), ahead: Vec::new(), line: 1, has_ended: false };
        text.fill(SAMPLE_BYTES)?;
        while !text.has_ended && count_lines(&text.ahead) < 4 && text.ahead.len() < MAX_RECORD_BYTES {
            text.fill(2 * text.ahead.len())?;
        }
        let length = if text.has_ended {
            text.ahead.len()
        } else {
            let ahead = text.ahead.strip_suffix(b"\r").unwrap_or(&text.ahead);
            1 + memchr::memrchr2(b'\n', b'\r', ahead).ok_or_else(|| too_long(1))?
        };
        let dialect = Dialect::detect(&text.ahead[..length], context)?;
        let names = match &dialect.header {
            Some(header) => {
                let names = header.cells.iter().map(|name| Ok(utf8(name, header.line)?.trim().to_owned()));
                let mut names = names.collect::<Result<Vec<_>, Fault>>()?;
                // NumPy writes its header as a comment.
                if let Some(name) = names[0].strip_prefix("# ") {
                    names[0] = name.into();
                }
                names
            }
            None => (0..dialect.width).map(|number| number.to_string()).collect(),
        };
        text.ahead.drain(..length - dialect.body.0);
        text.line = dialect.body.1;
        let expected_rows = progress.scale(count_lines(&text.ahead));
        Ok(Self { text, context: context.clone(), dialect, names, expected_rows })
    }
}

impl Reader for Csv {
    fn fields(&self) -> Vec<Field> {
        self.names.iter().map(|name| Field::new(name, DataType::LargeUtf8, true)).collect()
    }

    fn rows(&self) -> Option<u64> {
        self.expected_rows
    }

    fn has_names(&self) -> bool {
        self.dialect.header.is_some()
    }

    fn origin(&self, _: usize) -> Origin {
        Origin::Cell
    }

    fn contents(&self) -> Option<Vec<Content>> {
        let content = |column: usize| {
            let cells = self.dialect.rows.iter().map(|row| &row.cells[column][..]);
            Content::of(cells.filter(|cell| !self.context.is_null(cell)))
        };
        Some((0..self.names.len()).map(content).collect())
    }

    fn has_decimal_comma(&self, columns: &[usize]) -> Option<bool> {
        self.context.options.decimal_comma.or_else(|| self.dialect.has_decimal_comma(columns))
    }

    fn parses_coordinates(&self) -> bool {
        true
    }

    fn read(self: Box<Self>, texts: Vec<usize>, coordinates: Vec<usize>) -> Result<Decoder, Fault> {
        let has_decimal_comma = !coordinates.is_empty()
            && self.has_decimal_comma(&coordinates).ok_or_else(|| {
                Fault::Invalid(
                    "the commas in numbers may be decimal marks or may part thousands; say that they are decimal \
                     marks with --decimal comma, or save the numbers without them"
                        .into(),
                )
            })?;
        let Self { text, context, dialect: Dialect { delimiter, width, first_line, .. }, names, .. } = *self;
        if has_decimal_comma && context.options.decimal_comma.is_none() {
            context.note("numbers are read with decimal commas");
        }
        let counts = (texts.len(), coordinates.len());
        let parser = Parser {
            context: context.clone(),
            delimiter,
            width,
            first_line,
            names,
            texts,
            coordinates,
            has_decimal_comma,
        };
        let (mut blanks_from, mut has_noted) = (None, false);
        Ok(Box::new(Chunks::new(text, parser).flat_map(move |parsed| -> Decoder {
            let parsed = match parsed {
                Ok(parsed) => parsed,
                Err(fault) => return Box::new(iter::once(Err(fault))),
            };
            if let Some(line) = parsed.empty_row.filter(|_| !has_noted) {
                context.note(format!("rows whose cells are all empty are left out, from line {line} on"));
                has_noted = true;
            }
            if parsed.rows.rows == 0 {
                blanks_from = blanks_from.or(parsed.blanks_from);
                return Box::new(iter::empty());
            }
            // Blank lines are rows only once another row follows them.
            let from = std::mem::replace(&mut blanks_from, parsed.blanks_from).unwrap_or(parsed.first_line);
            Box::new(missing_rows(from..parsed.first_line, counts).chain([parsed.rows]).map(Ok))
        })))
    }
}

fn missing_rows(lines: Range<u64>, (texts, coordinates): (usize, usize)) -> impl Iterator<Item = Decoded> {
    lines.clone().step_by(PART_ROWS).map(move |first| {
        let (rows, mut own) = ((lines.end - first).min(PART_ROWS as u64) as usize, Lines::default());
        own.push(0, first);
        let columns = vec![new_null_array(&DataType::LargeUtf8, rows); texts];
        Decoded { columns, rows, lines: own, values: vec![f64::NAN; rows * coordinates] }
    })
}
