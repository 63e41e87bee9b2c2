//! A sheet of an Excel workbook. It is written out as CSV, so that titles and headers follow the same rules.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use calamine::{DataRef, Reader, Xlsx};
use zip::ZipArchive;

use super::csv::Csv;
use super::options::Context;
use super::select;
use super::source::Source;
use super::tables::damaged;
use crate::error::{Fault, counted};

/// What the sheets may take when unpacked or as CSV, and the shared text and styles, which are held in memory.
const MAX_SHEET_BYTES: u64 = 4 << 30;
const MAX_HELD_BYTES: u64 = 256 << 20;
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;

type Workbook = Xlsx<BufReader<File>>;

pub fn is_workbook(file: &File) -> bool {
    ZipArchive::new(BufReader::new(file))
        .is_ok_and(|archive| archive.index_for_name("xl/workbook.xml").is_some())
}

pub fn open(file: File, context: &Context) -> Result<Csv, Fault> {
    check_sizes(&file)?;
    let mut workbook = Xlsx::new(BufReader::new(file)).map_err(unreadable)?;
    let (sheet, first, width) = choose_sheet(&mut workbook, context)?;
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
    visit(&mut workbook, &sheet, |at, value| {
        if last.is_some_and(|last| last >= at) {
            return Err(unreadable("its cells are out of order"));
        }
        if at.0 > row {
            put(&commas(if last.is_some() { width - 1 - column } else { 0 }))?;
            put(&"\n".repeat((at.0 - row) as usize))?;
            column = 0;
        }
        put(&commas(at.1 - first - column))?;
        (row, column, last) = (at.0, at.1 - first, Some(at));
        put(&cell_text(value))
    })?;
    put(&commas(width - 1 - column))?;
    let mut file = text.into_inner().map_err(io::Error::from)?;
    file.rewind()?;
    let (source, mut context) = (Source::new(file, context.room())?, context.clone());
    context.options.delimiter = Some(b',');
    let progress = source.progress.clone();
    Csv::open(source, &progress, &context)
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

/// The sheet's name, its first column that holds anything, and the number of columns from there to the last.
fn choose_sheet(workbook: &mut Workbook, context: &Context) -> Result<(String, u32, u32), Fault> {
    let mut names: Vec<_> = (workbook.sheets_metadata().iter())
        .filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet)
        .map(|sheet| sheet.name.clone())
        .collect();
    if let Some(wanted) = &context.options.sheet {
        let found = select::find(wanted, &names, "sheet");
        names = vec![
            names.swap_remove(found.map_err(|problem| Fault::Invalid(format!("{problem} with --sheet")))?),
        ];
    }
    let mut filled = Vec::new();
    for name in names {
        let (mut first, mut end) = (MAX_COLUMNS, 0);
        visit(workbook, &name, |(_, column), _| {
            (first, end) = (first.min(column), end.max(column + 1));
            Ok(())
        })?;
        filled.extend((end > first).then(|| (name, first, end - first)));
    }
    if filled.len() > 1 {
        let names: Vec<_> = filled.into_iter().map(|(name, ..)| name).collect();
        let (count, list) = (counted(names.len(), "sheet"), select::list(&names));
        return Err(Fault::Invalid(format!("the workbook has {count}: {list}; choose one with --sheet")));
    }
    filled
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

fn cell_text(value: &DataRef<'_>) -> String {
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
                days if days.fract() == 0.0 => date,
                _ => format!("{date}T{clock}"),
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
