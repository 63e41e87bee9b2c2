//! A sheet of an Excel workbook. It is written out as CSV, so that titles and headers follow the same rules.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use zip::ZipArchive;

use super::archive::Archive;
use super::csv::Csv;
use super::options::Context;
use super::reader::damaged;
use super::select;
use super::source::Source;
use crate::error::{Fault, counted, excerpt};

/// What the sheets may take when unpacked or as CSV, and the shared text and styles, which are held in memory.
const MAX_SHEET_BYTES: u64 = 4 << 30;
const MAX_HELD_BYTES: u64 = 256 << 20;
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;

/// Words in the names of sheets that tell about the data.
const NOTE_WORDS: [&str; 9] =
    ["note", "notes", "readme", "read", "about", "info", "metadata", "instructions", "cover"];

type Workbook = Xlsx<BufReader<File>>;

/// What a first reading of a sheet shows.
#[derive(Default)]
struct Sheet {
    name: String,
    is_hidden: bool,
    /// From the first that holds anything to the last.
    columns: Range<u32>,
    /// Those in which a date has a time of day, so that midnight too is written out.
    timed_columns: HashSet<u32>,
    cells: usize,
    /// The cells that are not text.
    values: usize,
    /// The rows with more than one cell.
    wide_rows: usize,
    has_prose: bool,
}

impl Sheet {
    fn survey(workbook: &mut Workbook, about: &calamine::Sheet) -> Result<Self, Fault> {
        let is_hidden = about.visible != SheetVisible::Visible;
        let mut sheet = Self { name: about.name.clone(), is_hidden, ..Self::default() };
        let (mut first, mut end, mut last_row, mut in_row) = (MAX_COLUMNS, 0, 0, 0);
        visit(workbook, &about.name, |(row, column), value| {
            (first, end) = (first.min(column), end.max(column + 1));
            (last_row, in_row) = (row, if row == last_row { in_row + 1 } else { 1 });
            sheet.cells += 1;
            sheet.wide_rows += usize::from(in_row == 2);
            let is_prose = |text: &str| text.split_whitespace().nth(2).is_some();
            match value {
                DataRef::String(text) => sheet.has_prose |= is_prose(text),
                DataRef::SharedString(text) => sheet.has_prose |= is_prose(text),
                _ => sheet.values += 1,
            }
            if matches!(value, DataRef::DateTime(time) if time.as_f64().fract() != 0.0) {
                sheet.timed_columns.insert(column);
            }
            Ok(())
        })?;
        Ok(Self { columns: first..end, ..sheet })
    }

    /// It is hidden, or is lines of text, or is named like notes and is mostly text.
    fn is_aside(&self) -> bool {
        let name = self.name.to_lowercase();
        let is_named =
            name.split(|letter: char| !letter.is_alphabetic()).any(|word| NOTE_WORDS.contains(&word));
        let is_lines = self.wide_rows < 2 && self.values == 0 && (self.has_prose || self.cells == 1);
        self.is_hidden || is_lines || (is_named && 4 * self.values <= self.cells)
    }
}

pub fn is_workbook(archive: &Archive) -> bool {
    archive.names.iter().any(|name| name == "xl/workbook.xml")
}

pub fn open(file: File, context: &Context) -> Result<Csv, Fault> {
    check_sizes(&file)?;
    let mut workbook = Xlsx::new(BufReader::new(file)).map_err(unreadable)?;
    let sheet = choose_sheet(&mut workbook, context)?;
    let (first, width) = (sheet.columns.start, sheet.columns.end - sheet.columns.start);
    let mut text = BufWriter::new(tempfile::tempfile()?);
    // The next cell to be written. A row's line is its number in the sheet.
    let (mut row, mut column, mut bytes) = (0, 0, 0);
    let mut put = |piece: &str| {
        bytes += piece.len() as u64;
        if bytes > MAX_SHEET_BYTES {
            Err(too_large(MAX_SHEET_BYTES))
        } else {
            Ok(text.write_all(piece.as_bytes())?)
        }
    };
    let commas = |count: u32| ",".repeat(count as usize);
    let mut last = None;
    visit(&mut workbook, &sheet.name, |at, value| {
        if last.is_some_and(|last| last >= at) {
            return Err(unreadable("its cells are out of order"));
        }
        if at.0 > row {
            put(&commas(if last.is_some() { width - 1 - column } else { 0 }))?;
            put("\n")?;
            let empty_row = commas(if last.is_some() { width - 1 } else { 0 }) + "\n";
            (row + 1..at.0).try_for_each(|_| put(&empty_row))?;
            column = 0;
        }
        put(&commas(at.1 - first - column))?;
        (row, column, last) = (at.0, at.1 - first, Some(at));
        put(&cell_text(value, sheet.timed_columns.contains(&at.1)))
    })?;
    put(&commas(width - 1 - column))?;
    let mut file = text.into_inner().map_err(io::Error::from)?;
    file.rewind()?;
    let source = Source::new(file, context.room())?;
    let progress = source.progress.clone();
    Csv::open(source, &progress, Some(b','), context)
}

/// Unpacks every member, since the sizes that an archive states may be false. That also verifies the checksums.
fn check_sizes(file: &File) -> Result<(), Fault> {
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(unreadable)?;
    let (mut sheets, mut held) = (0, 0);
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(unreadable)?;
        let name = member.name().map_err(unreadable)?.to_lowercase();
        let is_held = ["sharedstrings", "styles", "workbook"].iter().any(|part| name.contains(part));
        let (total, limit) =
            if is_held { (&mut held, MAX_HELD_BYTES) } else { (&mut sheets, MAX_SHEET_BYTES) };
        *total += io::copy(&mut member.take(limit + 1 - *total), &mut io::sink()).map_err(unreadable)?;
        if *total > limit {
            return Err(too_large(limit));
        }
    }
    Ok(())
}

/// The one that is named, or the only one that holds anything, or the only one that holds a table.
fn choose_sheet(workbook: &mut Workbook, context: &Context) -> Result<Sheet, Fault> {
    let mut listed = workbook.sheets_metadata().to_vec();
    listed.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    if let Some(wanted) = &context.options.sheet {
        let names: Vec<_> = listed.iter().map(|sheet| sheet.name.clone()).collect();
        let found = select::find(wanted, &names, "sheet");
        listed = vec![
            listed.swap_remove(found.map_err(|problem| Fault::Invalid(format!("{problem} with --sheet")))?),
        ];
    }
    let mut sheets =
        listed.iter().map(|about| Sheet::survey(workbook, about)).collect::<Result<Vec<_>, _>>()?;
    sheets.retain(|sheet| sheet.cells > 0);
    if sheets.len() > 1 {
        let names: Vec<_> = sheets.iter().map(|sheet| sheet.name.clone()).collect();
        let (count, list) = (counted(names.len(), "sheet"), select::list(&names));
        sheets.retain(|sheet| !sheet.is_aside());
        let [table] = &sheets[..] else {
            return Err(Fault::Invalid(format!("the workbook has {count}: {list}; choose one with --sheet")));
        };
        let name = excerpt(&table.name);
        context.note(format!("of the sheets {list}, {name} holds the table; --sheet names another"));
    }
    sheets
        .pop()
        .ok_or_else(|| Fault::Invalid("the sheet is empty; even a table with no rows needs a header".into()))
}

/// Gives each cell that holds anything, with its row and column.
fn visit(
    workbook: &mut Workbook,
    sheet: &str,
    mut visitor: impl FnMut((u32, u32), &DataRef<'_>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(unreadable)?;
    while let Some(cell) = cells.next_cell().map_err(unreadable)? {
        match (cell.get_position(), cell.get_value()) {
            (_, DataRef::Empty | DataRef::SharedString("")) => {}
            (_, DataRef::String(text)) if text.is_empty() => {}
            (at @ (..MAX_ROWS, ..MAX_COLUMNS), value) => visitor(at, value)?,
            _ => return Err(unreadable("a cell lies outside the sheet")),
        }
    }
    Ok(())
}

fn cell_text(value: &DataRef<'_>, has_times: bool) -> String {
    let quoted = |text: &str| {
        if text.contains([',', '"', '\r', '\n']) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text.into()
        }
    };
    match value {
        DataRef::Int(number) => number.to_string(),
        // Written in full, these would look like integers that are not exact.
        DataRef::Float(number) if number.abs() >= 2f64.powi(53) => format!("{number:e}"),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => quoted(text),
        DataRef::SharedString(text) => quoted(text),
        DataRef::DateTime(time) if time.is_duration() => {
            format!("PT{}S", (time.as_f64() * 864e5).round() / 1e3)
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            let fraction = if milli > 0 { format!(".{milli:03}") } else { String::new() };
            let (date, clock) = (
                format!("{year:04}-{month:02}-{day:02}"),
                format!("{hour:02}:{minute:02}:{second:02}{fraction}"),
            );
            match time.as_f64() {
                days if days < 1.0 => clock,
                _ if has_times => format!("{date}T{clock}"),
                _ => date,
            }
        }
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

fn unreadable(reason: impl std::fmt::Display) -> Fault {
    damaged("Excel", reason)
}

fn too_large(limit: u64) -> Fault {
    Fault::Invalid(format!(
        "the workbook unpacks beyond the limit of {} MiB; save the sheet as CSV",
        limit >> 20
    ))
}
