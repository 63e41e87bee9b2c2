//! The course of a command that gives a verdict on each row of one file, as `dbscan` and `dedup` do.

mod ranking;
mod sheet;

use nearjoin::{Column, Metric, Options, Points, RangeJoin, Side, Stats};
use nearjoin_io::{Format, TableFile, TableFormat, find_column};

use crate::equi::columns::Source;
use crate::failure::{Failure, Result};
use crate::input::{Carry, InputFlags, Needs};
use crate::job::{INPUT_PART, WRITER_PART};
use crate::output::{OutputFlags, Writer};
use crate::settings::{LEAST_MEMORY, Settings};
use crate::space::{Limit, SpaceFlags, parse_limit};
use crate::watch::Watch;
use sheet::Sheet;
pub use sheet::{Cells, Kind};

/// The flags that both commands take. Each gives the second file of [`InputFlags`] its own meaning.
#[derive(clap::Args)]
pub struct VerdictFlags {
    /// Largest distance of a neighbour, such as 0.5 or, under haversine, 10km; never a squared distance
    #[arg(long, value_name = "E", allow_hyphen_values = true, value_parser = parse_limit)]
    eps: Limit,
    /// Columns of FILE to write in place of the row number; row names that too [default: none]
    #[arg(long, value_name = "all|none|COLS", value_delimiter = ',')]
    select: Option<Vec<String>>,
    #[command(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    space: SpaceFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

/// What a command reads and writes beside the coordinates.
pub struct Form<'a> {
    /// The columns of the verdicts. Without any, the result is rows of the input, by default whole.
    pub verdicts: &'a [(&'a str, Kind)],
    /// The column of `--prefer`.
    pub prefer: Option<&'a str>,
}

/// The inputs, as the engine takes them.
pub struct Case<'a> {
    pub points: Points<'a>,
    pub against: Option<Points<'a>>,
    pub prefer: Option<Column<'a>>,
    pub eps: f64,
    pub options: Options,
}

/// What the engine found.
pub struct Outcome {
    /// One for each of [`Form::verdicts`].
    pub cells: Vec<Cells>,
    /// Which rows to write, if not all.
    pub only: Option<Vec<bool>>,
    pub summary: String,
    pub stats: Stats,
}

impl VerdictFlags {
    /// Does all that comes before and after `judge`.
    pub fn run(
        &self,
        form: Form<'_>,
        judge: impl FnOnce(Case<'_>) -> nearjoin::Result<Outcome>,
    ) -> Result<()> {
        let Self { input, space, settings, .. } = self;
        let (format, console, budget) = (self.format(&form)?, settings.console(), settings.budget());
        space.check(Some(self.eps), console)?;
        let watch = Watch::start()?;
        let (output, report) = self.output.open(&input.paths()?, &watch)?;

        let (mut sheet, mut ranked) = (Sheet::new(self.select.as_deref(), form.verdicts), None);
        let needs_columns = sheet.needs_columns() || form.prefer.is_some();
        let mut choose = |files: [&TableFile; 2]| {
            ranked = form.prefer.map(|name| ranking::find(files, name)).transpose()?;
            // The other set may have that column too, and it is no coordinate there either.
            let keys =
                |file: &TableFile| Vec::from_iter(form.prefer.and_then(|name| position(file, name).ok()));
            let own = Carry { columns: sheet.choose(files)?, keys: keys(files[0]) };
            Ok([own, Carry { columns: Vec::new(), keys: keys(files[1]) }])
        };
        let needs = Needs {
            geographic: space.metric == Metric::Haversine,
            carry: needs_columns.then_some(&mut choose),
        };
        let inputs = input.read(needs, budget / INPUT_PART, settings)?;
        let part = needs_columns.then(|| inputs.table(Side::Left));
        let ranks =
            ranked.as_ref().zip(part).map(|(source, part)| ranking::values(source, part)).transpose()?;
        let mut writer = Writer::new(output, format, sheet.fields(), settings.threads())?;

        let options = space
            .apply(settings.options(), Some(self.eps))
            .memory(budget.saturating_sub(inputs.memory() + budget / WRITER_PART).max(LEAST_MEMORY))
            .skip_invalid(input.skip_invalid)
            .monitor(watch.monitor());
        let (points, eps, reword) = (inputs.left()?, space.measure(self.eps), |error| inputs.reword(error));
        if settings.explain {
            let join = RangeJoin::new(points, eps).options(options.clone());
            console.show(&watch.during(false, || join.explain().map_err(reword))?);
        }
        let prefer = ranks.as_ref().map(|ranks| ranks.column()).transpose()?;
        let case = Case { points, against: inputs.right()?, prefer, eps, options };
        let outcome = watch.during(!console.quiet, || judge(case).map_err(reword))?;

        let rows = (0..points.rows() as u32)
            .filter(|&row| outcome.only.as_ref().is_none_or(|only| only[row as usize]));
        sheet.write(rows, part, &outcome.cells, budget / WRITER_PART, &mut |columns| {
            watch.check().and_then(|()| writer.write(columns))
        })?;
        let output = writer.finish()?;
        console.warn_of(&outcome.stats);
        inputs.warn_of_skipped(&outcome.stats, space.metric, console);
        watch.check()?;
        report.commit_with(output, &outcome.stats)?;
        console.note(outcome.summary);
        Ok(())
    }

    fn format(&self, form: &Form<'_>) -> Result<TableFormat> {
        match self.output.format()? {
            Format::Npy if form.verdicts.is_empty() => Ok(TableFormat::Matrix),
            Format::Table(format) => Ok(format),
            Format::Npy | Format::Npz => Err(Failure::BadInput(
                "the result is a table; give -o a .csv, .jsonl, .parquet or .arrow file. Only dedup --survivors writes .npy"
                    .into(),
            )),
        }
    }
}

fn position(file: &TableFile, name: &str) -> Result<usize, String> {
    find_column(name, &Vec::from_iter(file.fields().iter().map(|field| field.name())))
}

/// A column of the first file.
fn source(files: [&TableFile; 2], name: &str, flag: &str) -> Result<Source> {
    let missing = |reason| Failure::BadInput(format!("{}: {reason} with {flag}", files[0].path().display()));
    Ok(Source::new(files, Side::Left, position(files[0], name).map_err(missing)?))
}
