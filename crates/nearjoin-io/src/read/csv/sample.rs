//! The first rows of a file, and what they show of the way in which its fields are written.

use std::cmp::Reverse;

use super::records::{BLANKS, Cell, Quotes, Records, Syntax, has_line_end};
use crate::error::Fault;
use crate::read::cell::{self, Look};

const DELIMITERS: [u8; 5] = [b',', b'\t', b';', b'|', BLANKS];
const SAMPLE_ROWS: usize = 1000;
const SAMPLE_CELLS: usize = 100_000;

/// A place in the sample.
#[derive(Clone, Copy)]
pub struct Mark {
    /// The number of bytes that follow.
    pub left: usize,
    pub line: u64,
}

/// A record of the sample that is not blank.
pub struct Row<'a> {
    pub start: Mark,
    pub end: Mark,
    pub written: &'a [u8],
    pub cells: Vec<Cell<'a>>,
    /// One for each cell.
    pub looks: Vec<Look>,
}

impl Row<'_> {
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// The text of each cell, without padding.
    pub fn texts(&self) -> Vec<Vec<u8>> {
        self.cells.iter().map(|cell| cell.text().trim_ascii().to_vec()).collect()
    }

    pub fn count(&self, look: Look) -> usize {
        self.looks.iter().filter(|&&own| own == look).count()
    }

    pub fn is_comment(&self) -> bool {
        self.cells[0].raw.trim_ascii_start().starts_with(b"#")
    }

    pub fn is_quoted(&self) -> bool {
        self.cells.iter().all(Cell::is_quoted)
    }

    pub fn could_be_names(&self) -> bool {
        self.count(Look::Text) > 0 && self.count(Look::Number) == 0
    }

    /// A spreadsheet fills the rest of a title's row with delimiters.
    pub fn has_one_cell(&self) -> bool {
        self.cells[1..].iter().all(|cell| cell.raw.trim_ascii().is_empty())
    }

    fn is_several_rows(&self, delimiter: u8) -> bool {
        self.end.line > self.start.line + 1 && is_several_rows(self.written, delimiter, self.width())
    }
}

/// The first rows as one syntax splits them.
pub struct Sample<'a> {
    pub syntax: Syntax,
    pub rows: Vec<Row<'a>>,
    /// What ended the rows early.
    pub fault: Option<Fault>,
}

/// The number of fields that a table seems to have, and how many rows agree with it.
pub struct Width {
    pub fields: usize,
    agreeing: usize,
}

impl<'a> Sample<'a> {
    pub fn split(text: &'a [u8], line: u64, syntax: Syntax) -> Self {
        let (mut records, mut rows, mut count) = (Records::new(text, line, syntax), Vec::new(), 0);
        while rows.len() < SAMPLE_ROWS && (count < SAMPLE_CELLS || rows.len() < 2) {
            let left = records.rest.len();
            match records.next() {
                Ok(Some(_)) if records.cells.iter().all(Cell::is_blank) => {}
                Ok(Some(line)) => {
                    count += records.cells.len();
                    rows.push(Row {
                        start: Mark { left, line },
                        end: Mark { left: records.rest.len(), line: records.line },
                        written: records.written(),
                        cells: records.cells.clone(),
                        looks: records.cells.iter().map(|cell| cell::look(cell.raw.trim_ascii())).collect(),
                    });
                }
                end => return Self { syntax, rows, fault: end.err() },
            }
        }
        Self { syntax, rows, fault: None }
    }

    /// With doubled quotes, unless the rows show that another way fits better.
    pub fn with_delimiter(text: &'a [u8], line: u64, delimiter: u8) -> Self {
        let split = |quotes| Self::split(text, line, Syntax { delimiter, quotes });
        let doubled = split(Quotes::Doubled);
        if memchr::memmem::find(text, b"\\\"").is_some() {
            let escaped = split(Quotes::Escaped);
            let wins_tie = doubled.cells().any(|cell| cell.quotes == Quotes::Escaped);
            if escaped.width().agreeing + usize::from(wins_tie) > doubled.width().agreeing {
                return escaped;
            }
        }
        // Many programs write text between tabs as it is. Then the first quote that opens a field is a stray one.
        let is_stray = match doubled.rows.iter().find(|row| row.cells.iter().any(Cell::is_quoted)) {
            Some(row) => row.is_several_rows(delimiter),
            None => doubled.fault.is_some(),
        };
        if delimiter == b'\t' && is_stray && !doubled.needs_quotes() {
            let bare = split(Quotes::None);
            let fields = bare.width().fields;
            let mut after = bare.rows.iter().skip_while(|row| !row.written.contains(&b'"')).peekable();
            if after.peek().is_some_and(|row| has_line_end(row.written))
                && after.all(|row| row.width() == fields)
            {
                return bare;
            }
        }
        doubled
    }

    /// With the delimiter under which most rows agree, and then the one that leaves most numbers whole.
    pub fn detect(text: &'a [u8], line: u64) -> Result<Self, Fault> {
        let (mut ranked, mut has_tabbed_numbers) = (Vec::new(), false);
        for delimiter in DELIMITERS.into_iter().filter(|delimiter| text.contains(delimiter)) {
            let sample = Self::with_delimiter(text, line, delimiter);
            let (rows, Width { fields, agreeing }) = (&sample.rows, sample.width());
            let total = |look| rows.iter().map(|row| row.count(look)).sum::<usize>();
            let (numbers, texts) = (total(Look::Number), total(Look::Text));
            let has_numbers = rows.last().is_some_and(|row| row.count(Look::Number) > 1);
            has_tabbed_numbers |= delimiter == b'\t' && has_numbers && 2 * agreeing > rows.len();
            // Spaces are common in text, so they need evidence, and lose a tie.
            let is_blanks = delimiter == BLANKS;
            if fields > 1 && (!is_blanks || (!has_tabbed_numbers && sample.speaks_for_blanks())) {
                let share = |part: usize, whole: usize| part * SAMPLE_ROWS / whole.max(1);
                let agreement = share(agreeing, rows.len() + usize::from(sample.fault.is_some()));
                ranked.push((
                    Reverse((agreement, share(numbers, numbers + texts), !is_blanks, fields)),
                    sample,
                ));
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        match &ranked[..] {
            [(best, one), (next, other), ..] if best == next => Err(Fault::Invalid(format!(
                "the fields may be separated by {:?} or by {:?}; say which with --delimiter",
                char::from(one.syntax.delimiter),
                char::from(other.syntax.delimiter)
            ))),
            [] => Ok(Self::with_delimiter(text, line, b',')),
            _ => Ok(ranked.swap_remove(0).1),
        }
    }

    /// Whether the fields are numbers that are not those of a printed list, or are quoted as R does it.
    fn speaks_for_blanks(&self) -> bool {
        let opens_list =
            |cell: &Cell<'_>| !cell.is_quoted() && cell.raw.contains(&b'[') && !cell.raw.contains(&b']');
        let [first, .., last] = &self.rows[..] else {
            return self.rows.iter().any(|row| row.is_quoted() || row.count(Look::Number) > 1);
        };
        first.is_quoted() || (last.count(Look::Number) > 1 && !last.cells.iter().any(opens_list))
    }

    fn cells(&self) -> impl Iterator<Item = &Cell<'a>> {
        self.rows.iter().flat_map(|row| &row.cells)
    }

    /// Whether a field shows that its writer puts quotes where they are needed, and so leaves no stray ones.
    pub fn needs_quotes(&self) -> bool {
        let special = [self.syntax.delimiter, b'"', b'\n', b'\r'];
        let rows = self.rows.iter().filter(|row| !row.is_several_rows(self.syntax.delimiter));
        rows.flat_map(|row| &row.cells)
            .any(|cell| cell.is_quoted() && cell.raw.iter().any(|byte| special.contains(byte)))
    }

    /// The most frequent number of fields, or that of a header above rows that leave off their last cells.
    pub fn width(&self) -> Width {
        let rows = &self.rows;
        let mut widths: Vec<_> = rows.iter().map(|row| (!row.is_comment(), row.width())).collect();
        widths.sort_unstable();
        let usual =
            widths.chunk_by(PartialEq::eq).max_by_key(|run| (run[0].0, run.len())).map_or(1, |run| run[0].1);
        let is_header = |&at: &usize| {
            let (row, below) = (&rows[at], &rows[at + 1..]);
            let is_widest = || below.iter().all(|other| other.width() <= row.width());
            // A title has other names below it.
            let is_no_title = || {
                below.iter().any(|other| other.width() == row.width())
                    || below.first().is_some_and(|next| !next.could_be_names())
            };
            row.could_be_names() && !row.is_comment() && !row.has_one_cell() && is_widest() && is_no_title()
        };
        let first_usual = rows.iter().position(|row| !row.is_comment() && row.width() == usual);
        match first_usual.and_then(|last| (0..=last).find(is_header)) {
            Some(at) if self.syntax.delimiter != BLANKS => Width {
                fields: rows[at].width(),
                agreeing: rows[at..].iter().filter(|row| row.width() > 1).count(),
            },
            _ => Width { fields: usual, agreeing: rows.iter().filter(|row| row.width() == usual).count() },
        }
    }
}

/// Whether each line of a record is like a whole row, as when two stray quotes enclose the rows between them.
pub fn is_several_rows(written: &[u8], delimiter: u8, width: usize) -> bool {
    let mut lines = Records::new(written, 0, Syntax { delimiter, quotes: Quotes::None });
    let (mut count, mut numbers) = (0, vec![0; width]);
    let mut starts_with_numbers = false;
    while let Ok(Some(_)) = lines.next() {
        if lines.cells.iter().all(Cell::is_blank) {
            continue;
        }
        if lines.cells.len() != width {
            return false;
        }
        for (total, cell) in numbers.iter_mut().zip(&lines.cells) {
            let is_number = cell::look(cell.raw.trim_ascii()) == Look::Number;
            *total += usize::from(is_number);
            starts_with_numbers |= is_number && count == 0;
        }
        count += 1;
    }
    // Two lines of prose may well have as many commas each, but hardly as many tabs.
    let is_text_table = !starts_with_numbers && (delimiter == b'\t' || count > 2);
    width > 1 && (is_text_table || numbers.iter().any(|&total| 2 * total > count))
}
