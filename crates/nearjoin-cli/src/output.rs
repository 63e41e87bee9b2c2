//! The files that a join writes. They are opened before the work starts, and put in place when all is done.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use nearjoin_io::{Format, Output, TableFormat, TableWriter, counted};
use nearjoin_table::Target;
use same_file::Handle;
use serde::Serialize;

use crate::console::Console;
use crate::failure::{Failure, Result};
use crate::settings::Settings;
use crate::watch::Watch;

/// The budget is divided by this to give the most for the writer's buffers.
pub const WRITER_PART: u64 = 16;

pub const TABLE_FILES: &str = "a .csv, .jsonl, .parquet, .arrow, .fits or .xlsx file";
/// The help of `--output`, for a command that writes only tables.
pub const TABLE_HELP: &str =
    "Write to a .csv, .jsonl, .parquet, .arrow, .fits or .xlsx file [default: CSV on standard output]";

/// The flags that name the outputs.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Write to a .csv, .jsonl, .parquet, .arrow, .fits, .xlsx, .npy or .npz (sparse matrix) file [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// In CSV, put an apostrophe before text that a spreadsheet would run as a formula; =false leaves it as it is
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    escape_formulas: bool,
    /// Write the plan, counts and timings to a file
    #[arg(long, value_name = "FILE.json")]
    stats: Option<PathBuf>,
}

impl OutputFlags {
    /// `None` for standard output.
    fn result_path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|&path| path != Path::new("-"))
    }

    pub fn format(&self) -> Result<Format> {
        let csv = Format::Table(TableFormat::Csv);
        let format = self.result_path().map_or(Ok(csv), Format::from_path)?;
        Ok(if format == csv && !self.escape_formulas {
            Format::Table(TableFormat::VerbatimCsv)
        } else {
            format
        })
    }

    /// The format of a result that is more, or less, than pairs with distances. `cause` says why it is.
    pub fn table_format(&self, cause: &str) -> Result<TableFormat> {
        match self.format()? {
            Format::Table(format) => Ok(format),
            Format::Npy | Format::Npz => Err(Failure::BadInput(format!(
                "{cause} gives a table, and .npy and .npz files hold only pairs with distances; give -o {TABLE_FILES}"
            ))),
        }
    }

    pub fn is_csv(&self) -> Result<bool> {
        Ok(matches!(self.format()?, Format::Table(TableFormat::Csv | TableFormat::VerbatimCsv)))
    }

    pub fn target(&self) -> Result<Target> {
        Ok(if self.is_csv()? { Target::Text } else { Target::Typed })
    }

    /// Refuses a format that cannot hold the result of `--count`.
    pub fn check_for_count(&self) -> Result<()> {
        let refusal =
            || Failure::BadInput("--count writes one number as text; give -o a .txt or .csv file".into());
        self.is_csv()?.then_some(()).ok_or_else(refusal)
    }

    /// Whether the result lands on a terminal, where a progress bar would get in its way.
    pub fn is_terminal(&self) -> bool {
        self.result_path().is_none() && io::stdout().is_terminal()
    }

    /// Opens the result and the report, unless one would overwrite an input or the other.
    pub fn open(&self, inputs: &[PathBuf], watch: &Watch) -> Result<(Output, Report)> {
        let create = |flag, path| -> Result<Output> {
            refuse_input(flag, path, inputs)?;
            let output = Output::create(path)?;
            watch.clean_up_after(&output);
            Ok(output)
        };
        let result = self.result_path().map_or(Ok(Output::stdout()), |path| create("--output", path))?;
        let stats = self.stats.as_deref().map(|path| create("--stats", path)).transpose()?;
        if stats.as_ref().and_then(Output::destination).is_some_and(|path| Some(path) == result.destination())
        {
            return Err(Failure::BadInput(format!(
                "--output and --stats are both {}; give each its own file",
                result.name().display()
            )));
        }
        Ok((result, Report(stats)))
    }
}

fn refuse_input(flag: &str, output: &Path, inputs: &[PathBuf]) -> Result<()> {
    // Comparing opens both files, which would block on a pipe.
    let handle = |input: &Path| match input == Path::new("-") {
        true => Handle::stdin().ok(),
        false => input.is_file().then(|| Handle::from_path(input).ok())?,
    };
    let own = output.is_file().then(|| Handle::from_path(output).ok()).flatten();
    let is_output = |input: &Path| own.is_some() && own == handle(input);
    match inputs.iter().find(|input| is_output(input)) {
        None => Ok(()),
        Some(input) => Err(Failure::BadInput(format!(
            "{flag} {} would overwrite the input {}; name another file",
            output.display(),
            input.display()
        ))),
    }
}

/// A [`TableWriter`] that fails in the command's terms.
pub struct Writer {
    writer: TableWriter,
    name: PathBuf,
    console: Console,
}

impl Writer {
    pub fn new(output: Output, format: TableFormat, schema: SchemaRef, settings: &Settings) -> Result<Self> {
        let name = output.name().to_owned();
        let mut writer =
            TableWriter::new(output, format, schema, settings.threads()).map_err(|error| match error {
                nearjoin_io::Error::Columns { .. } => Failure::BadInput(format!("{error} with --select")),
                _ => error.into(),
            })?;
        writer.limit(settings.budget() / WRITER_PART);
        Ok(Self { writer, name, console: settings.console() })
    }

    /// Writes a whole table.
    pub fn once(
        output: Output,
        format: TableFormat,
        batch: &RecordBatch,
        settings: &Settings,
    ) -> Result<Output> {
        let mut writer = Self::new(output, format, batch.schema(), settings)?;
        writer.write(batch)?;
        writer.finish()
    }

    pub fn write(&mut self, batch: &RecordBatch) -> nearjoin_table::Result<()> {
        self.writer
            .write(batch)
            .map_err(|source| nearjoin_table::Error::Output { name: self.name.clone(), source })
    }

    pub fn finish(self) -> Result<Output> {
        let escaped = self.writer.escaped() as usize;
        let output = self.writer.finish().map_err(|error| Failure::writing(&self.name, error))?;
        if escaped > 0 {
            self.console.note(format_args!(
                "put an apostrophe before {} that a spreadsheet would run as a formula; --escape-formulas=false leaves \
                 text as it is",
                counted(escaped, "cell")
            ));
        }
        Ok(output)
    }
}

/// The file of `--stats`, if there is one.
pub struct Report(Option<Output>);

impl Report {
    /// Opens the file that a further flag names, unless it would overwrite an input, the result or this report.
    pub fn open_beside(
        &self,
        result: &Output,
        flag: &str,
        path: &Path,
        inputs: &[PathBuf],
        watch: &Watch,
    ) -> Result<Output> {
        refuse_input(flag, path, inputs)?;
        let output = Output::create(path)?;
        watch.clean_up_after(&output);
        if self
            .0
            .iter()
            .chain([result])
            .filter_map(Output::destination)
            .any(|taken| Some(taken) == output.destination())
        {
            return Err(Failure::BadInput(format!(
                "{flag} {} is already another output; give each its own file",
                path.display()
            )));
        }
        Ok(output)
    }

    /// Writes the report and puts both files in place; the result last, so that it marks success.
    pub fn commit_with(self, result: Output, stats: &impl Serialize) -> Result<()> {
        if let Some(mut report) = self.0 {
            let json =
                serde_json::to_string_pretty(stats).map_err(|error| Failure::Other(error.to_string()))?;
            // A closed pipe here must not pass for success, since the result is not yet in place.
            let name = report.name().display().to_string();
            let written = writeln!(report, "{json}").and_then(|()| report.commit());
            written.map_err(|error| Failure::Other(format!("cannot write to {name}: {error}")))?;
        }
        let name = result.name().to_owned();
        result.commit().map_err(|error| Failure::writing(&name, error))
    }
}
