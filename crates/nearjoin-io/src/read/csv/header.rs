//! Tells a table's header from a title above it, and from its first row.

use std::collections::HashSet;

use super::records::{BLANKS, Cell};
use super::sample::Row;
use crate::error::Fault;
use crate::read::cell::Look;

/// The number of rows above a table of `width` fields. Short rows count only if they are comments or if names
/// follow them.
pub fn title_rows(rows: &[Row<'_>], width: usize, has_no_header: bool) -> usize {
    // A merged cell above several names leaves gaps beside it.
    let groups_names = |at: usize| {
        let (has_gaps, below) = (rows[at].cells[1..].iter().any(Cell::is_blank), &rows[at + 1..]);
        rows[at].could_be_names()
            && has_gaps
            && is_sure_header(below)
            && !below[0].cells.iter().any(Cell::is_blank)
    };
    let is_title = |at: usize| {
        let row = &rows[at];
        row.width() != width
            || groups_names(at)
            || (width > 2 && row.has_one_cell() && rows[at + 1..].iter().any(|row| !row.has_one_cell()))
            || ((row.is_comment() || (width == 2 && row.has_one_cell())) && is_sure_header(&rows[at + 1..]))
    };
    let Some(start) = (0..rows.len()).find(|&at| !is_title(at)) else { return 0 };
    let is_plain = |row: &Row<'_>| row.has_one_cell() && row.count(Look::Text) == 1;
    let are_plain = rows[..start].iter().all(|row| row.is_comment() || is_plain(row));
    let are_comments = rows[..start].iter().all(Row::is_comment);
    let are_text = rows[..start].iter().all(|row| row.count(Look::Text) > 0);
    let has_names = rows[start].could_be_names() && width > 1;
    if are_comments
        || (are_plain && (has_names || has_no_header))
        || (are_text && has_names && is_sure_header(&rows[start..]))
    {
        start
    } else {
        0
    }
}

fn is_sure_header(rows: &[Row<'_>]) -> bool {
    rows.len() > 1 && rows[0].could_be_names() && is_above_values(rows)
}

/// What the first row has in each column, and what the next value below it is.
fn with_next_values(rows: &[Row<'_>]) -> impl Iterator<Item = (Look, Option<Look>)> {
    rows[0].looks.iter().enumerate().map(|(column, &look)| {
        let mut below = rows[1..].iter().filter_map(|row| row.looks.get(column).copied());
        (look, below.find(|&look| look != Look::Missing))
    })
}

/// Whether the first row has a word in a column of numbers, or text in one of flags.
fn is_above_values(rows: &[Row<'_>]) -> bool {
    with_next_values(rows).any(|looks| {
        matches!(looks, (Look::Text | Look::Flag, Some(Look::Number)) | (Look::Text, Some(Look::Flag)))
    })
}

pub fn starts_with_header(rows: &[Row<'_>]) -> Result<bool, Fault> {
    let (first, texts) = (&rows[0], rows[0].texts());
    // This is how pandas names columns that have no names, after that of its index.
    let counts = |cells: &[Vec<u8>]| {
        (0..).zip(cells).all(|(number, cell): (u32, _)| *cell == number.to_string().as_bytes())
    };
    let has_index = || rows[1..].iter().all(|row| !row.cells[0].is_blank());
    if texts.len() > 1 && texts[0].is_empty() && counts(&texts[1..]) && (texts.len() > 2 || has_index()) {
        return Ok(true);
    }
    if is_above_values(rows) {
        return Ok(true);
    }
    let has_fraction = (texts.iter().zip(&first.looks))
        .any(|(cell, &look)| look == Look::Number && cell.iter().any(|byte| b".,".contains(byte)));
    let has_values = first.count(Look::Number) > 0
        || with_next_values(rows).any(|looks| looks == (Look::Flag, Some(Look::Flag)));
    let is_doubtful = match first.count(Look::Text) {
        0 => texts.len() > 1 && counts(&texts),
        _ if !has_values => return Ok(true),
        _ => !has_fraction,
    };
    if is_doubtful {
        let line = first.start.line;
        return Err(Fault::Invalid(format!(
            "line {line} may be a header or a row; say which with --header {line} or --header none"
        )));
    }
    Ok(false)
}

/// Whether the first row is a header with no field for the names that start the others, as R writes it.
///
/// Decimal commas, a delimiter in unquoted text or a title could also explain the extra field. So it takes R's
/// quotes, or tabs, or between spaces the names 1, 2, 3 and so on.
pub fn has_row_names(rows: &[Row<'_>], delimiter: u8) -> bool {
    let [header, below @ ..] = rows else { return false };
    let mut names = HashSet::new();
    let are_named = |row: &Row<'_>| row.width() == header.width() + 1 && !row.cells[0].is_blank();
    if below.is_empty() || !below.iter().all(|row| are_named(row) && names.insert(row.cells[0].raw)) {
        return false;
    }
    let is_quoted = header.is_quoted() && below.iter().all(|row| row.cells[0].is_quoted());
    let are_numbered =
        || (1..).zip(below).all(|(number, row): (u32, _)| row.cells[0].raw == number.to_string().as_bytes());
    let is_bare = header.width() > 1 && (delimiter == b'\t' || (delimiter == BLANKS && are_numbered()));
    let ends_with_delimiter = below.iter().all(|row| row.cells[header.width()].is_blank());
    (is_quoted || (is_bare && header.could_be_names())) && !ends_with_delimiter && !is_sure_header(below)
}
