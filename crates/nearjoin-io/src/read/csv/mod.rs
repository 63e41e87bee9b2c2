//! Delimited text. No type is guessed: a column is read as untouched text, or as coordinates.

mod chunks;
mod dialect;
mod ecsv;
mod header;
mod parse;
pub mod records;
mod sample;

use std::collections::HashMap;
use std::io::Read;
use std::iter;
use std::ops::Range;

use arrow_array::new_null_array;
use arrow_schema::{DataType, Field};

use super::UNIT;
use super::options::{Context, Header};
use super::reader::{Content, Decoded, Decoder, Origin, PART_ROWS, Reader};
use super::source::Progress;
use crate::error::Fault;
use crate::lines::Lines;
use chunks::{Chunks, Unread};
use dialect::Dialect;
use ecsv::Ecsv;
use parse::{Parsed, Parser};
use records::{MAX_RECORD_BYTES, count_lines, too_long};

const SAMPLE_BYTES: usize = 1 << 20;

pub struct Csv {
    text: Unread,
    context: Context,
    dialect: Dialect,
    ecsv: Option<Ecsv>,
    expected_rows: Option<u64>,
}

impl Csv {
    /// `input` is UTF-8. A `known` delimiter is that of a program that adds no spaces and doubles quotes.
    pub fn open(
        input: impl Read + 'static,
        progress: &Progress,
        mut known: Option<u8>,
        context: &Context,
    ) -> Result<Self, Fault> {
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
        let (ecsv, mut context) = (Ecsv::find(&text.ahead[..length])?, context.clone());
        if let Some(ecsv) = &ecsv {
            known = Some(ecsv.delimiter);
            context.options.header = Some(Header::Line(ecsv.header_line));
            context.options.decimal_comma = Some(false);
            context.options.keep_empty_rows = true;
        }
        let dialect = Dialect::detect(&text.ahead[..length], known, &context)?;
        text.ahead.drain(..length - dialect.body.left);
        text.line = dialect.body.line;
        let expected_rows = progress.scale(count_lines(&text.ahead));
        Ok(Self { text, context, dialect, ecsv, expected_rows })
    }
}

impl Reader for Csv {
    fn fields(&self) -> Vec<Field> {
        let units: HashMap<_, _> = self.ecsv.iter().flat_map(Ecsv::units).collect();
        let field = |name: &String| {
            let unit = units.get(name).map(|unit| (UNIT.to_owned(), unit.clone()));
            Field::new(name, DataType::LargeUtf8, true)
                .with_metadata(unit.into_iter().collect::<HashMap<_, _>>())
        };
        self.dialect.shape.names.iter().map(field).collect()
    }

    fn rows(&self) -> Option<u64> {
        self.expected_rows
    }

    fn has_names(&self) -> bool {
        self.dialect.shape.has_header
    }

    fn origin(&self, _: usize) -> Origin {
        Origin::Cell
    }

    fn contents(&self) -> Option<Vec<Content>> {
        let content =
            |column| Content::of(self.dialect.cells(column).filter(|cell| !self.context.is_null(cell)));
        Some((0..self.dialect.shape.names.len()).map(content).collect())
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
        let Self { text, context, dialect: Dialect { shape, .. }, ecsv, .. } = *self;
        if has_decimal_comma && context.options.decimal_comma.is_none() {
            context.note("numbers are read with decimal commas");
        }
        let (text_count, coordinate_count) = (texts.len(), coordinates.len());
        let missing = ecsv.map(|ecsv| ecsv.missing(&shape.names));
        let parser =
            Parser { context: context.clone(), shape, missing, texts, coordinates, has_decimal_comma };
        let mut teller = Teller { context, empty_row: None, has_told_empty: false, has_told_short: false };
        let mut blanks_from = None;
        let chunks = Chunks::new(text, parser).map(Some).chain([None]);
        Ok(Box::new(chunks.flat_map(move |parsed| -> Decoder {
            let parsed = match parsed {
                Some(Ok(parsed)) => parsed,
                Some(Err(fault)) => return Box::new(iter::once(Err(fault))),
                None => {
                    teller.finish();
                    return Box::new(iter::empty());
                }
            };
            teller.see(&parsed);
            if parsed.rows.rows == 0 {
                blanks_from = blanks_from.or(parsed.blanks_from);
                return Box::new(iter::empty());
            }
            // Blank lines are rows only once another row follows them.
            let from = std::mem::replace(&mut blanks_from, parsed.blanks_from).unwrap_or(parsed.first_line);
            Box::new(
                missing_rows(from..parsed.first_line, text_count, coordinate_count)
                    .chain([parsed.rows])
                    .map(Ok),
            )
        })))
    }
}

/// Tells once of each kind of odd row.
struct Teller {
    context: Context,
    /// The line of the first.
    empty_row: Option<u64>,
    has_told_empty: bool,
    has_told_short: bool,
}

impl Teller {
    fn see(&mut self, Parsed { rows, oddities, .. }: &Parsed) {
        if let Some(line) = oddities.short_row.filter(|_| !self.has_told_short) {
            self.context
                .note(format!("cells that rows leave off at their end are empty, from line {line} on"));
            self.has_told_short = true;
        }
        self.empty_row = self.empty_row.or(oddities.empty_row);
        let last_row = rows.rows.checked_sub(1).and_then(|row| rows.lines.find(row));
        if let Some(line) = self.empty_row.filter(|&line| !self.has_told_empty && Some(line) < last_row) {
            self.context.renumbered(format!(
                "rows whose cells are all empty are left out, from line {line} on, and row numbers do not count them"
            ));
            self.has_told_empty = true;
        }
    }

    fn finish(&self) {
        if let Some(line) = self.empty_row.filter(|_| !self.has_told_empty) {
            self.context.note(format!("the empty rows at the end are left out, from line {line} on"));
        }
    }
}

fn missing_rows(lines: Range<u64>, texts: usize, coordinates: usize) -> impl Iterator<Item = Decoded> {
    lines.clone().step_by(PART_ROWS).map(move |first| {
        let (rows, mut own) = ((lines.end - first).min(PART_ROWS as u64) as usize, Lines::default());
        own.push(0, first);
        let columns = vec![new_null_array(&DataType::LargeUtf8, rows); texts];
        Decoded { columns, rows, lines: own, values: vec![f64::NAN; rows * coordinates] }
    })
}
