//! The course of a command that gives a verdict on each row of one file, as `dbscan` and `dedup` do.

use arrow_array::ArrayRef;
use arrow_schema::Field;
use nearjoin::{Column, Options, Points, RangeJoin, Side, Stats};
use nearjoin_io::{Format, TableFormat};
use nearjoin_table::Select;

use crate::failure::{Failure, Result};
use crate::input::{self, InputFlags, Needs};
use crate::output::{OutputFlags, WRITER_PART, Writer};
use crate::settings::{LEAST_MEMORY, Settings};
use crate::space::{Limit, SimilarityFlag, SpaceFlags, parse_limit};
use crate::watch::Watch;

/// The rows whose numbers are listed at once.
const STEP_ROWS: usize = 1 << 15;

/// The flags that both commands take. Each gives the second file of [`InputFlags`] its own meaning.
#[derive(clap::Args)]
pub struct VerdictFlags {
    /// Largest distance of a neighbour, such as 0.5 or, under haversine, 10km; never a squared distance
    #[arg(long, value_name = "E", allow_hyphen_values = true, value_parser = parse_limit, group = "limit", required_unless_present = "min_similarity")]
    eps: Option<Limit>,
    #[command(flatten)]
    similarity: SimilarityFlag,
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
    pub verdicts: &'a [Field],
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
    pub cells: Vec<ArrayRef>,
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
        let limit = self.similarity.or(self.eps);
        space.check(limit, console)?;
        let watch = Watch::start()?;
        let (output, report) = self.output.open(&input.paths()?, &watch)?;

        let whole = if form.verdicts.is_empty() { Select::All } else { Select::Nothing };
        let needs = Needs {
            by: None,
            prefer: form.prefer,
            form: nearjoin_table::Form::Rows(form.verdicts),
            select: self.select.as_deref().map_or(whole, Select::of),
            target: self.output.target()?,
            shows_rows: true,
        };
        let inputs = input.read(needs, space, settings, &watch)?;
        let mut writer = Writer::new(output, format, inputs.selection.schema().clone(), settings)?;

        let options = space
            .apply(settings.options(), limit)
            .memory(budget.saturating_sub(inputs.memory() + budget / WRITER_PART).max(LEAST_MEMORY))
            .skip_invalid(input.skip_invalid)
            .monitor(watch.monitor());
        let (points, eps, reword) = (inputs.side(Side::Left).points()?, space.measure(limit)?, |error| {
            Failure::from(inputs.reword(error))
        });
        if settings.explain {
            let join = RangeJoin::new(points, eps).options(options.clone());
            console.show(&watch.during(false, || join.explain().map_err(reword))?);
        }
        let prefer = inputs.ranks.as_ref().map(|ranks| ranks.column()).transpose()?;
        let against = inputs.right().map(|against| against.points()).transpose()?;
        let case = Case { points, against, prefer, eps, options };
        let outcome = watch.during(!console.quiet, || judge(case).map_err(reword))?;

        for start in (0..points.rows()).step_by(STEP_ROWS) {
            watch.check()?;
            let is_written = |&row: &u32| outcome.only.as_ref().is_none_or(|only| only[row as usize]);
            let rows: Vec<_> =
                (start as u32..points.rows().min(start + STEP_ROWS) as u32).filter(is_written).collect();
            inputs.selection.rows(inputs.carried()[0], &rows, &outcome.cells, budget, &mut |batch| {
                writer.write(&batch)
            })?;
        }
        let output = writer.finish()?;
        input::conclude(&inputs, &outcome.stats, space.metric, console)?;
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
