//! The course of a command that gives a verdict on each row of one file, as `dbscan` and `dedup` do.

use arrow_array::ArrayRef;
use arrow_schema::Field;
use nearjoin::{Column, Options, Points, RangeJoin, Side, Stats};
use nearjoin_io::{Format, Output, TableFormat};
use nearjoin_table::{Further, PointTables, Select, Selection, columns};

use crate::conditions::ByFlags;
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
    by: ByFlags,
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
    /// Those of `--by`, for the points and for the other set.
    pub keys: Option<[Vec<Column<'a>>; 2]>,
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
        let unit = space.unit(limit.as_slice())?;
        space.check(limit)?;
        let watch = Watch::start()?;
        let (output, report) = self.output.open(&input.paths()?, &watch)?;

        let whole = if form.verdicts.is_empty() { Select::All } else { Select::Nothing };
        let needs = Needs {
            by: self.by.names(),
            further: Further::default(),
            prefer: form.prefer,
            unit,
            form: nearjoin_table::Form::Rows(form.verdicts),
            select: self.select.as_deref().map_or(whole, Select::of),
            target: self.output.target()?,
            shows_rows: true,
        };
        let inputs = input.read(needs, space, settings, &watch)?;
        let writer = Writer::new(output, format, inputs.selection.schema().clone(), settings)?;

        let options = inputs
            .apply(space.apply(settings.options()))
            .memory(budget.saturating_sub(inputs.memory() + budget / WRITER_PART).max(LEAST_MEMORY))
            .skip_invalid(input.skip_invalid)
            .monitor(watch.monitor());
        let (points, eps, reword) =
            (inputs.side(Side::Left).points()?, space.measure(limit, inputs.unit)?, |error| {
                Failure::from(inputs.reword(error))
            });
        if settings.explain {
            let join = RangeJoin::new(points, eps).options(options.clone());
            console.show(&watch.during(false, || join.explain().map_err(reword))?);
        }
        let prefer = inputs.ranks.as_ref().map(|ranks| ranks.column()).transpose()?;
        let against = inputs.right().map(|against| against.points()).transpose()?;
        let keys = inputs
            .keys
            .as_ref()
            .map(|(_, [own, others])| Ok::<_, Failure>([columns(own)?, columns(others)?]));
        let case = Case { points, against, prefer, keys: keys.transpose()?, eps, options };
        let outcome = watch.during(!console.quiet, || judge(case).map_err(reword))?;

        let Outcome { cells, only, .. } = &outcome;
        let output =
            write_verdicts(writer, &inputs.selection, &inputs, cells, only.as_deref(), budget, &watch)?;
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

/// Writes the left rows, or `only` some, each with its `cells`.
pub fn write_verdicts(
    mut writer: Writer,
    selection: &Selection,
    inputs: &PointTables,
    cells: &[ArrayRef],
    only: Option<&[bool]>,
    budget: u64,
    watch: &Watch,
) -> Result<Output> {
    let all = inputs.side(Side::Left).table.rows();
    for start in (0..all).step_by(STEP_ROWS) {
        watch.check()?;
        let is_written = |&row: &u32| only.is_none_or(|only| only[row as usize]);
        let rows: Vec<_> = (start as u32..all.min(start + STEP_ROWS) as u32).filter(is_written).collect();
        selection.rows(inputs.carried()[0], &rows, cells, budget, &mut |batch| writer.write(&batch))?;
    }
    writer.finish()
}
