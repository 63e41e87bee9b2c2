//! Finds out from the start of a file where its table starts, what its rows are like and how it writes numbers.

use super::header::{has_row_names, starts_with_header, title_rows};
use super::records::{BLANKS, Cell, Quotes, Records, Syntax, after_line};
use super::sample::{Mark, Row, Sample};
use crate::error::{Fault, excerpt};
use crate::read::cell::{self, Look};
use crate::read::encoding::utf8;
use crate::read::options::{Context, Header};

/// The spaces that a file has beside every delimiter, and that are thus no part of its text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spacing {
    None,
    After,
    Around,
}

/// What a row must be like.
pub struct Shape {
    pub syntax: Syntax,
    pub spacing: Spacing,
    pub names: Vec<String>,
    /// The number of fields in a row. One more than the names if rows end with a delimiter.
    pub width: usize,
    /// The line that tells `width`.
    pub first_line: u64,
    pub has_header: bool,
    /// Whether any of the first rows leaves off cells, other than lines of one field at their end.
    pub has_short_rows: bool,
    /// Whether each column has numbers and no text in the first rows that are complete.
    pub are_numeric: Vec<bool>,
    /// Whether a quote may open a field by accident.
    pub may_have_stray_quotes: bool,
}

pub struct Dialect {
    pub shape: Shape,
    /// The first rows of the table, without padding. Some may be short.
    rows: Vec<Vec<Vec<u8>>>,
    /// Where the first row is.
    pub body: Mark,
    /// Whether any column surely has decimal commas.
    has_commas: bool,
}

impl Dialect {
    /// `text` ends with a whole line. A `known` delimiter is that of a program that adds no spaces and doubles quotes.
    pub fn detect(mut text: &[u8], known: Option<u8>, context: &Context) -> Result<Self, Fault> {
        let (given, mut delimiter, mut line) = (context.options.header, context.options.delimiter, 1);
        // Excel's way to name the delimiter.
        if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = *text {
            delimiter = delimiter.or(Some(named));
            (text, line) = (after_line(text), 2);
        }
        while matches!(given, Some(Header::Line(header)) if line < header) && !text.is_empty() {
            (text, line) = (after_line(text), line + 1);
        }
        let mut sample = match (known, delimiter) {
            (Some(delimiter), _) => Sample::split(text, line, Syntax { delimiter, quotes: Quotes::Doubled }),
            (None, Some(delimiter)) => Sample::with_delimiter(text, line, delimiter),
            (None, None) => Sample::detect(text, line)?,
        };
        if sample.rows.is_empty() {
            return Err(sample.fault.take().unwrap_or_else(|| nothing_found(given)));
        }
        let (syntax, all) = (sample.syntax, &sample.rows[..]);
        let is_line_given = matches!(given, Some(Header::Line(_)));
        let comments = all.iter().take_while(|row| row.is_comment() && !is_line_given).count();
        let has_row_names = given != Some(Header::None) && has_row_names(&all[comments..], syntax.delimiter);
        let title = if has_row_names || is_line_given {
            comments
        } else {
            title_rows(all, sample.width().fields, given.is_some())
        };
        let (table, first) = (&all[title..], &all[title]);
        let first_line = first.start.line;
        if title > 0 {
            let text = excerpt(all[0].cells[0].raw.trim_ascii());
            context.note(format!(
                "the table starts on line {first_line}, below {text}; --header names another line"
            ));
        }
        let has_header = match given {
            Some(given) => given != Header::None,
            None => has_row_names || starts_with_header(table)?,
        };
        let mut names =
            if has_header { names(first)? } else { (0..first.width()).map(|at| at.to_string()).collect() };
        if has_row_names {
            context.note(format!("line {first_line} is one name short, so the first column holds row names"));
            names.insert(0, String::new());
        } else if !has_header && given.is_none() {
            context.note(format!("line {first_line} holds numbers, so it is row 0 and not a header"));
        }
        if syntax.quotes == Quotes::None {
            context.note("a quote that starts a field is not closed, so quotes are read as part of the text");
        }
        let rows = &table[usize::from(has_header)..];
        // Some programs end each row, but not the header, with a delimiter.
        let has_spare = |row: &Row<'_>| {
            row.width() == names.len() + 1 && row.cells[names.len()].raw.trim_ascii().is_empty()
        };
        let width = names.len() + usize::from(!rows.is_empty() && rows.iter().all(has_spare));
        // Others end the header so too.
        let ends_blank = |row: &Row<'_>| row.cells.get(width - 1).is_none_or(Cell::is_blank);
        if has_header && known.is_none() && width > 1 && names.len() == width && table.iter().all(ends_blank)
        {
            names.pop();
        }
        let is_short = |row: &Row<'_>| row.width() < names.len();
        let has_short_rows = rows.iter().any(|row| is_short(row) && row.width() > 1)
            || rows.windows(2).any(|pair| is_short(&pair[0]) && !is_short(&pair[1]));
        let is_numeric = |column: usize| {
            let looks = || rows.iter().filter(|row| row.width() == width).map(|row| row.looks[column]);
            looks().any(|look| look == Look::Number) && looks().all(|look| look != Look::Text)
        };
        let shape = Shape {
            syntax,
            spacing: if known.is_some() { Spacing::None } else { spacing(table, syntax) },
            are_numeric: (0..names.len()).map(is_numeric).collect(),
            names,
            width,
            first_line,
            has_header,
            has_short_rows,
            may_have_stray_quotes: known.is_none() && !sample.needs_quotes(),
        };
        let body = match has_header {
            true => first.end,
            // Empty rows above the first are told of like any others.
            false if title == 0 && width > 1 => Mark { left: text.len(), line },
            false => first.start,
        };
        let rows: Vec<_> = rows.iter().filter(|row| row.width() <= width).map(Row::texts).collect();
        let has_commas =
            syntax.delimiter != b',' && rows.iter().flatten().any(|cell| has_mark(cell, b',', true));
        Ok(Self { shape, rows, body, has_commas })
    }

    /// The first cells of a column.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = &[u8]> {
        self.rows.iter().filter_map(move |row| Some(&row.get(column)?[..]))
    }

    /// Whether the numbers in these columns have decimal commas. `None` if the commas may also part thousands.
    pub fn has_decimal_comma(&self, columns: &[usize]) -> Option<bool> {
        let shows = |mark, surely| {
            columns.iter().any(|&column| self.cells(column).any(|cell| has_mark(cell, mark, surely)))
        };
        if shows(b'.', true) {
            Some(false)
        } else if self.has_commas || shows(b',', true) {
            Some(true)
        } else if shows(b',', false) {
            // Semicolons are what spreadsheets use where the comma is taken.
            (self.shape.syntax.delimiter == b';').then_some(true)
        } else {
            Some(false)
        }
    }
}

fn nothing_found(given: Option<Header>) -> Fault {
    Fault::Invalid(match given {
        Some(Header::Line(2..)) => {
            "the header's line is not near the start of the file; name it with --header".into()
        }
        _ => "the file is empty; even a table with no rows needs a header line".into(),
    })
}

fn names(header: &Row<'_>) -> Result<Vec<String>, Fault> {
    let name = |text: Vec<u8>| Ok(utf8(&text, header.start.line)?.trim().to_owned());
    let mut names = header.texts().into_iter().map(name).collect::<Result<Vec<_>, Fault>>()?;
    // NumPy writes its header as a comment.
    if let Some(name) = names[0].strip_prefix("# ") {
        names[0] = name.into();
    }
    Ok(names)
}

/// An empty field says nothing either way, and nor does a row with a delimiter or a line end inside quotes.
fn spacing(table: &[Row<'_>], syntax: Syntax) -> Spacing {
    let (mut is_seen, mut is_after, mut is_before) = (false, true, true);
    for row in table {
        // Quotes hide the spaces around them, so the fields are looked at as they are written.
        let mut line = Records::new(row.written, 0, Syntax { quotes: Quotes::None, ..syntax });
        if line.next().is_ok() && line.rest.is_empty() && line.cells.len() == row.width() {
            for pair in line.cells.windows(2) {
                is_seen |= !pair[1].raw.is_empty();
                is_after &= pair[1].raw.first().is_none_or(|&byte| byte == b' ');
                is_before &= pair[0].raw.last().is_none_or(|&byte| byte == b' ');
            }
        }
    }
    match (is_seen && is_after && syntax.delimiter != BLANKS, is_before) {
        (false, _) => Spacing::None,
        (true, false) => Spacing::After,
        (true, true) => Spacing::Around,
    }
}

/// Whether a cell is a number with this mark and, if `surely`, not in the place of one between thousands.
fn has_mark(cell: &[u8], mark: u8, surely: bool) -> bool {
    cell.contains(&mark) && cell::look(cell) == Look::Number && !(surely && cell::may_be_thousands(cell))
}
