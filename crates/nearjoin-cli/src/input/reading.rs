//! The flags that say how to read a file, for every command.

use std::path::{Path, PathBuf};

use nearjoin_io::{Header, InputFormat, ReadOptions, input_files};

use super::Messages;
use crate::failure::{Failure, Result};
use crate::settings::Settings;
use crate::watch::Watch;

/// The budget is divided by this to give the most for the coordinates of one input, and for its other columns.
const INPUT_PART: u64 = 4;

/// Each settles what is otherwise detected.
#[derive(clap::Args)]
#[command(
    next_help_heading = "Reading (all but --null may be given twice, for LEFT and then RIGHT; auto detects)"
)]
pub struct ReadFlags {
    /// Read this unquoted text as null, like an empty cell; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Vec<String>,
    /// What parts the fields of CSV: a character, tab or space
    #[arg(long, value_name = "CHAR", value_parser = or_auto(ReadOptions::parse_delimiter))]
    delimiter: Vec<Given<u8>>,
    /// The decimal mark in CSV: point or comma
    #[arg(long, value_name = "MARK", value_parser = or_auto(ReadOptions::parse_decimal))]
    decimal: Vec<Given<bool>>,
    /// The line of the column names, from 1, or none
    #[arg(long, value_name = "LINE", value_parser = or_auto(Header::parse))]
    header: Vec<Given<Header>>,
    /// The encoding of text, such as utf-16le or shift_jis
    #[arg(long, value_name = "NAME", value_parser = or_auto(|name| Ok(name.to_owned())))]
    encoding: Vec<Given<String>>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME", value_parser = or_auto(|name| Ok(name.to_owned())))]
    sheet: Vec<Given<String>>,
    /// The format of an input that does not show it: csv, jsonl, fvecs, bvecs or ivecs
    #[arg(long, value_parser = or_auto(InputFormat::parse))]
    format: Vec<Given<InputFormat>>,
}

/// `None` is `auto`.
type Given<T> = Option<T>;
type Parsed<T> = Result<T, &'static str>;

fn or_auto<T>(parse: fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Given<T>> + Clone {
    move |text| (text != "auto").then(|| parse(text)).transpose()
}

impl ReadFlags {
    /// The options for LEFT and for RIGHT.
    pub fn options(
        &self,
        settings: &Settings,
        messages: &Messages,
        watch: &Watch,
    ) -> Result<[ReadOptions; 2]> {
        let options = |side| -> Result<_> {
            Ok(ReadOptions {
                format: for_side(&self.format, side, "--format")?,
                delimiter: for_side(&self.delimiter, side, "--delimiter")?,
                decimal_comma: for_side(&self.decimal, side, "--decimal")?,
                header: for_side(&self.header, side, "--header")?,
                encoding: for_side(&self.encoding, side, "--encoding")?,
                sheet: for_side(&self.sheet, side, "--sheet")?,
                nulls: self.null.clone(),
                keep_empty_rows: false,
                threads: settings.threads(),
                room: Some(settings.budget() / INPUT_PART),
                note: Some(messages.teller(Messages::note)),
                renumbered: Some(messages.teller(Messages::renumbered)),
                guessed: None,
                never_map: false,
                first_row: 0,
                cancelled: Some(watch.interruption()),
            })
        };
        Ok([options(0)?, options(1)?])
    }
}

fn for_side<T: Clone>(given: &[Given<T>], side: usize, flag: &str) -> Result<Option<T>> {
    if given.len() > 2 {
        return Err(Failure::BadInput(format!(
            "give {flag} once for both inputs, or twice for LEFT and RIGHT"
        )));
    }
    Ok(given.get(side).or(given.first()).cloned().flatten())
}

/// The files that these inputs stand for.
pub fn files(inputs: &[&Path]) -> Result<Vec<PathBuf>> {
    if inputs == [Path::new("-"); 2] {
        return Err(Failure::BadInput(
            "only one input can be standard input; save the other to a file".into(),
        ));
    }
    Ok(inputs.iter().map(|input| input_files(input)).collect::<Result<Vec<_>, _>>()?.concat())
}
