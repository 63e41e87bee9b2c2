//! Decides from the first line whether a file has a header, and which fields are coordinates.

use super::cell::{self, Refusal};
use super::records::Record;
use crate::error::{Fault, counted, excerpt};
use crate::read::select;

/// What the first line says about the file.
pub struct Schema {
    pub has_header: bool,
    /// The number of fields in every row.
    pub width: usize,
    /// The positions of the coordinates.
    pub chosen: Vec<usize>,
    /// Their names.
    pub names: Vec<String>,
    pub notes: Vec<String>,
}

impl Schema {
    pub fn new(first: &Record, wanted: Option<&[String]>) -> Result<Self, Fault> {
        let (line, width) = (first.line, first.width());
        let has_header = first.fields().any(|field| cell::parse(field) == Err(Refusal::Text));
        let mut notes = Vec::new();
        let all_names: Vec<String> = if has_header {
            first.fields().map(|field| String::from_utf8_lossy(field).into_owned()).collect()
        } else {
            notes.push(format!("line {line} holds only numbers, so it is row 0 and not a header"));
            (0..width).map(|number| number.to_string()).collect()
        };
        let chosen = match wanted {
            Some(wanted) if has_header => select::by_name(wanted, &all_names),
            Some(wanted) => select::by_number(wanted, width),
            None if has_header => check_names(&all_names, line).map(|()| (0..width).collect()),
            None => Ok((0..width).collect()),
        };
        // The wrong separator explains more than a missing column does.
        if chosen.is_err() || width == 1 {
            check_separator(first)?;
        }
        let chosen = chosen?;
        let names: Vec<String> = chosen.iter().map(|&position| all_names[position].clone()).collect();
        if wanted.is_none() {
            let listed = if has_header { format!(": {}", select::list(&names)) } else { String::new() };
            notes.push(format!("using {} as coordinates{listed}", counted(width, "column")));
        } else if has_header && names.iter().any(|name| is_number(name)) {
            notes.push(format!("line {line} is read as a header, although it holds numbers"));
        }
        Ok(Self { has_header, width, chosen, names, notes })
    }
}

fn is_number(name: &str) -> bool {
    cell::parse(name.as_bytes()).is_ok_and(f64::is_finite)
}

/// Refuses to take every column when the header leaves doubt.
fn check_names(names: &[String], line: u64) -> Result<(), Fault> {
    if let Some(position) = names.iter().position(String::is_empty) {
        return Err(Fault::Columns(format!(
            "line {line}: field {} of the header is empty, so that column may be a row index; \
             choose the coordinates",
            position + 1
        )));
    }
    if names.iter().any(|name| is_number(name)) {
        return Err(Fault::Columns(format!(
            "line {line} mixes text and numbers ({}), so it may be a header or a row; \
             make sure that the file starts with a header, and choose the coordinates",
            select::list(names)
        )));
    }
    Ok(())
}

pub fn check_separator(first: &Record) -> Result<(), Fault> {
    for (separator, name) in [(b';', "semicolons"), (b'\t', "tabs"), (b'|', "bars")] {
        if first.fields().any(|field| field.contains(&separator)) {
            return Err(Fault::Invalid(format!(
                "line {} starts with {} and seems to be separated by {name}; \
                 save the file with commas between fields, and decimal points",
                first.line,
                excerpt(first.field(0))
            )));
        }
    }
    Ok(())
}
