//! Finds out from the start of a file what parts its fields, where its table starts and how it writes numbers.

use std::cmp::Reverse;

use super::cell::{self, Look};
use super::records::{BLANKS, Records};
use crate::error::{Fault, excerpt};
use crate::read::options::{Context, Header};

const DELIMITERS: [u8; 5] = [b',', b'\t', b';', b'|', BLANKS];
const SAMPLE_ROWS: usize = 1000;
const SAMPLE_CELLS: usize = 100_000;

/// A record of the sample that is not blank.
pub struct Row {
    pub line: u64,
    /// Without padding.
    pub cells: Vec<Vec<u8>>,
    /// Where it starts and ends, each as the bytes of the sample that follow and their line.
    bounds: [(usize, u64); 2],
}

impl Row {
    fn count(&self, look: Look) -> usize {
        self.cells.iter().filter(|cell| cell::look(cell) == look).count()
    }

    fn is_comment(&self) -> bool {
        self.cells[0].starts_with(b"#")
    }

    fn could_be_names(&self) -> bool {
        self.count(Look::Text) > 0 && self.count(Look::Number) == 0
    }

    /// A spreadsheet fills the rest of a title's row with delimiters.
    fn has_one_cell(&self) -> bool {
        self.cells[1..].iter().all(Vec::is_empty)
    }
}

pub struct Dialect {
    pub delimiter: u8,
    pub header: Option<Row>,
    /// The first rows of the table.
    pub rows: Vec<Row>,
    /// The number of fields in a row.
    pub width: usize,
    /// The line that tells `width`.
    pub first_line: u64,
    /// The bytes of the sample from the first row on, and the line on which they start.
    pub body: (usize, u64),
    /// Whether any column surely has decimal commas.
    has_commas: bool,
}

impl Dialect {
    /// `sample` ends with a whole line.
    pub fn detect(mut sample: &[u8], context: &Context) -> Result<Self, Fault> {
        let (given, mut delimiter, mut line) = (context.options.header, context.options.delimiter, 1);
        // Excel's way to name the delimiter.
        if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = *sample {
            delimiter = delimiter.or(Some(named));
            (sample, line) = (after_line(sample), 2);
        }
        while matches!(given, Some(Header::Line(header)) if line < header) && !sample.is_empty() {
            (sample, line) = (after_line(sample), line + 1);
        }
        let delimiter = delimiter.map_or_else(|| find_delimiter(sample, line), Ok)?;
        let (mut rows, fault) = split(sample, line, delimiter);
        if rows.is_empty() {
            return Err(fault.unwrap_or_else(|| {
                Fault::Invalid(match given {
                    Some(Header::Line(2..)) => {
                        "the line that --header names is not near the start of the file".into()
                    }
                    _ => "the file is empty; even a table with no rows needs a header line".into(),
                })
            }));
        }
        let title =
            if matches!(given, Some(Header::Line(_))) { 0 } else { title_rows(&rows, given.is_some()) };
        if title > 0 {
            let (start, text) = (rows[title].line, excerpt(&rows[0].cells[0]));
            context
                .note(format!("the table starts on line {start}, below {text}; --header names another line"));
            rows.drain(..title);
        }
        let has_header =
            given.map_or_else(|| starts_with_header(&rows), |given| Ok(given != Header::None))?;
        let (first_line, mut width) = (rows[0].line, rows[0].cells.len());
        let body = rows[0].bounds[usize::from(has_header)];
        let header = has_header.then(|| rows.remove(0));
        if !has_header && given.is_none() {
            context.note(format!("line {first_line} holds numbers, so it is row 0 and not a header"));
        }
        // Some programs end each row, but not the header, with a delimiter.
        if !rows.is_empty()
            && rows.iter().all(|row| row.cells.len() == width + 1 && row.cells[width].is_empty())
        {
            width += 1;
        }
        rows.retain(|row| row.cells.len() == width);
        let has_commas = delimiter != b','
            && rows.iter().flat_map(|row| &row.cells).any(|cell| has_mark(cell, b',', true));
        Ok(Self { delimiter, header, rows, width, first_line, body, has_commas })
    }

    /// Whether the numbers in these columns have decimal commas. `None` if the commas may also part thousands.
    pub fn has_decimal_comma(&self, columns: &[usize]) -> Option<bool> {
        let shows = |mark, surely| {
            self.rows
                .iter()
                .any(|row| columns.iter().any(|&column| has_mark(&row.cells[column], mark, surely)))
        };
        if shows(b'.', true) {
            Some(false)
        } else if self.has_commas || shows(b',', true) {
            Some(true)
        } else if shows(b',', false) {
            // Semicolons are what spreadsheets use where the comma is taken.
            (self.delimiter == b';').then_some(true)
        } else {
            Some(false)
        }
    }
}

/// Whether a cell is a number with this mark and, if `surely`, not in the place of one between thousands.
fn has_mark(cell: &[u8], mark: u8, surely: bool) -> bool {
    cell.contains(&mark) && cell::look(cell) == Look::Number && !(surely && cell::may_be_thousands(cell))
}

fn after_line(text: &[u8]) -> &[u8] {
    match &text[memchr::memchr2(b'\r', b'\n', text).unwrap_or(text.len())..] {
        [b'\r', b'\n', rest @ ..] | [_, rest @ ..] | rest @ [] => rest,
    }
}

/// The first rows, and the fault that ended them early.
fn split(sample: &[u8], line: u64, delimiter: u8) -> (Vec<Row>, Option<Fault>) {
    let (mut records, mut rows, mut cells) = (Records::new(sample, line, delimiter), Vec::new(), 0);
    while rows.len() < SAMPLE_ROWS && (cells < SAMPLE_CELLS || rows.len() < 2) {
        let before = records.rest.len();
        match records.next() {
            Ok(Some(_)) if records.cells.iter().all(|cell| cell.is_blank()) => {}
            Ok(Some(line)) => {
                cells += records.cells.len();
                let cells = records.cells.iter().map(|cell| cell.text().trim_ascii().to_vec()).collect();
                rows.push(Row { line, cells, bounds: [(before, line), (records.rest.len(), records.line)] });
            }
            end => return (rows, end.err()),
        }
    }
    (rows, None)
}

/// The most frequent number of fields, and how many rows have it.
fn usual_width(rows: &[Row]) -> (usize, usize) {
    let mut widths: Vec<_> = rows.iter().map(|row| (!row.is_comment(), row.cells.len())).collect();
    widths.sort_unstable();
    let usual =
        widths.chunk_by(PartialEq::eq).max_by_key(|run| (run[0].0, run.len())).map_or(1, |run| run[0].1);
    (usual, widths.iter().filter(|&&(_, width)| width == usual).count())
}

/// The delimiter under which most rows are equally wide, and then the one that leaves most numbers whole.
fn find_delimiter(sample: &[u8], line: u64) -> Result<u8, Fault> {
    let (mut ranked, mut has_tabbed_numbers) = (Vec::new(), false);
    for delimiter in DELIMITERS.into_iter().filter(|delimiter| sample.contains(delimiter)) {
        let (rows, fault) = split(sample, line, delimiter);
        let (width, agreeing) = usual_width(&rows);
        let total = |look| rows.iter().map(|row| row.count(look)).sum::<usize>();
        let (numbers, texts) = (total(Look::Number), total(Look::Text));
        let has_numbers = rows.last().is_some_and(|row| row.count(Look::Number) > 1);
        has_tabbed_numbers |= delimiter == b'\t' && has_numbers && 2 * agreeing > rows.len();
        // Spaces are common in text, so they need numbers to speak for them, and lose a tie.
        let is_blanks = delimiter == BLANKS;
        if width > 1 && (!is_blanks || (has_numbers && !has_tabbed_numbers)) {
            let share = |part: usize, whole: usize| part * SAMPLE_ROWS / whole.max(1);
            let agreement = share(agreeing, rows.len() + usize::from(fault.is_some()));
            ranked
                .push((Reverse((agreement, share(numbers, numbers + texts), !is_blanks, width)), delimiter));
        }
    }
    ranked.sort_unstable();
    match ranked[..] {
        [(best, one), (next, other), ..] if best == next => Err(Fault::Invalid(format!(
            "the fields may be separated by {:?} or by {:?}; say which with --delimiter",
            char::from(one),
            char::from(other)
        ))),
        [(_, best), ..] => Ok(best),
        [] => Ok(b','),
    }
}

/// The number of rows above the table. Short rows count only if they are comments or if names follow them.
fn title_rows(rows: &[Row], has_no_header: bool) -> usize {
    let (width, _) = usual_width(rows);
    let is_sure_header =
        |at: usize| at + 1 < rows.len() && rows[at].could_be_names() && is_above_numbers(&rows[at..]);
    let is_title = |at: usize| {
        let row = &rows[at];
        row.cells.len() != width
            || (width > 2 && row.has_one_cell() && rows[at + 1..].iter().any(|row| !row.has_one_cell()))
            || ((row.is_comment() || (width == 2 && row.has_one_cell())) && is_sure_header(at + 1))
    };
    let Some(start) = (0..rows.len()).find(|&at| !is_title(at)) else { return 0 };
    let is_plain = |row: &Row| row.has_one_cell() && row.count(Look::Text) == 1;
    let are_plain = rows[..start].iter().all(|row| row.is_comment() || is_plain(row));
    let are_comments = rows[..start].iter().all(Row::is_comment);
    let are_text = rows[..start].iter().all(|row| row.count(Look::Text) > 0);
    let has_names = rows[start].could_be_names() && width > 1;
    if are_comments
        || (are_plain && (has_names || has_no_header))
        || (are_text && has_names && is_sure_header(start))
    {
        start
    } else {
        0
    }
}

/// Whether the first row has text in a column whose next value is a number.
fn is_above_numbers(rows: &[Row]) -> bool {
    let below = |column: usize| {
        let mut looks = rows[1..].iter().filter_map(|row| row.cells.get(column)).map(|cell| cell::look(cell));
        looks.find(|&look| look != Look::Missing)
    };
    let mut cells = rows[0].cells.iter().enumerate();
    cells.any(|(column, cell)| cell::look(cell) == Look::Text && below(column) == Some(Look::Number))
}

fn starts_with_header(rows: &[Row]) -> Result<bool, Fault> {
    let first = &rows[0];
    let has_fraction = |row: &Row| {
        row.cells
            .iter()
            .any(|cell| cell::look(cell) == Look::Number && cell.iter().any(|byte| b".,".contains(byte)))
    };
    // This is how pandas names columns that have no names, after that of its index.
    let counts = |cells: &[Vec<u8>]| {
        (0..).zip(cells).all(|(number, cell): (u32, _)| *cell == number.to_string().as_bytes())
    };
    if first.cells.len() > 2 && first.cells[0].is_empty() && counts(&first.cells[1..]) {
        return Ok(true);
    }
    let is_doubtful = match (first.count(Look::Text), first.count(Look::Number)) {
        (0, _) => first.cells.len() > 1 && counts(&first.cells) && rows.iter().any(has_fraction),
        (_, 0) => return Ok(true),
        _ if is_above_numbers(rows) => return Ok(true),
        _ => !has_fraction(first),
    };
    if is_doubtful {
        let line = first.line;
        return Err(Fault::Invalid(format!(
            "line {line} may be a header or a row; say which with --header {line} or --header none"
        )));
    }
    Ok(false)
}
