//! The course of a command that works on the rows of one file as a whole, and mostly gives a verdict on each, as `dbscan` does.

use arrow_array::ArrayRef;
use arrow_schema::Field;
use nearjoin::{Column, How, KnnJoin, Options, Points, RangeJoin, Side, Stats};
use nearjoin_io::{Format, Output, TableFormat};
use nearjoin_table::{Further, PointTables, Select, Selection, columns};

use crate::conditions::ByFlags;
use crate::failure::{Failure, Result};
use crate::input::{self, InputFlags, Needs};
use crate::output::{OutputFlags, WRITER_PART, Writer};
use crate::settings::Settings;
use crate::space::{Limit, SimilarityFlag, SpaceFlags, parse_limit};
use crate::watch::Watch;

/// The rows whose numbers are listed at once.
const STEP_ROWS: usize = 1 << 15;

/// The flags that say which rows are neighbours.
#[derive(clap::Args)]
pub struct NeighbourFlags {
    /// Largest distance of a neighbour, such as 0.5 or, under haversine, 10km; never a squared distance
    #[arg(long, value_name = "E", allow_hyphen_values = true, value_parser = parse_limit, group = "limit", required_unless_present = "min_similarity")]
    eps: Option<Limit>,
    #[command(flatten)]
    similarity: SimilarityFlag,
    #[command(flatten)]
    by: ByFlags,
}

impl NeighbourFlags {
    /// What a command with these verdicts needs.
    pub fn form<'a>(&'a self, verdicts: &'a [Field]) -> Form<'a> {
        Form { limit: self.similarity.or(self.eps), by: self.by.names(), ..Form::new(Some(verdicts), None) }
    }
}

/// The flags that all such commands take. Each gives the second file of [`InputFlags`] its own meaning.
#[derive(clap::Args)]
#[command(
    mut_arg("left", |file| file.value_name("FILE")),
    mut_arg("output", |flag| flag.help(crate::output::TABLE_HELP))
)]
pub struct VerdictFlags {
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
    /// The columns of the verdicts. Without any, the result is rows of the input, by default whole. `None` if it is pairs.
    pub verdicts: Option<&'a [Field]>,
    /// The number of nearest rows that it rests on, unless it rests on a range join.
    pub nearest: Option<usize>,
    pub limit: Option<Limit>,
    pub by: Option<[&'a [String]; 2]>,
    pub prefer: Option<&'a str>,
    pub sample_weight: Option<&'a str>,
}

impl<'a> Form<'a> {
    pub fn new(verdicts: Option<&'a [Field]>, nearest: Option<usize>) -> Self {
        Self { verdicts, nearest, limit: None, by: None, prefer: None, sample_weight: None }
    }

    fn is_of_survivors(&self) -> bool {
        self.verdicts.is_some_and(<[Field]>::is_empty)
    }
}

/// The inputs, as the engine takes them.
pub struct Case<'a> {
    pub points: Points<'a>,
    pub against: Option<Points<'a>>,
    pub prefer: Option<Column<'a>>,
    pub weights: Option<Column<'a>>,
    /// Those of `--by`, for the points and for the other set.
    pub keys: Option<[Vec<Column<'a>>; 2]>,
    pub eps: f64,
    pub options: Options,
}

/// What the engine found.
pub struct Outcome {
    pub lines: Lines,
    pub summary: String,
    pub stats: Stats,
}

pub enum Lines {
    /// A column for each of [`Form::verdicts`].
    Verdicts(Vec<ArrayRef>),
    /// Whether each row is written.
    Only(Vec<bool>),
    /// Their left rows, right rows and distances.
    Pairs([Vec<u32>; 2], Vec<f64>),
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
        let limit = form.limit;
        let unit = space.unit(limit.as_slice())?;
        space.check(limit)?;
        let watch = Watch::start()?;
        let (output, report) = self.output.open(&input.paths()?, &watch)?;

        let whole = if form.is_of_survivors() { Select::All } else { Select::Nothing };
        let needs = Needs {
            by: form.by,
            further: Further { sample_weight: form.sample_weight, ..Further::default() },
            prefer: form.prefer,
            unit,
            form: form
                .verdicts
                .map_or(nearjoin_table::Form::Pairs(How::Inner, None), nearjoin_table::Form::Rows),
            select: self.select.as_deref().map_or(whole, Select::of),
            target: self.output.target()?,
            shows_rows: true,
        };
        let inputs = input.read(needs, space, settings, &watch)?;
        let writer = Writer::new(output, format, inputs.selection.schema().clone(), settings)?;

        let options = inputs.apply(space.apply(input.options(
            settings,
            inputs.memory() + budget / WRITER_PART,
            &watch,
        )));
        let (points, eps, reword) =
            (inputs.side(Side::Left).points()?, space.measure(limit, inputs.unit)?, |error| {
                Failure::from(inputs.reword(error))
            });
        let keys = inputs
            .keys
            .as_ref()
            .map(|(_, [own, others])| Ok::<_, Failure>([columns(own)?, columns(others)?]))
            .transpose()?;
        if settings.explain {
            let explain = || match form.nearest {
                Some(k) => KnnJoin::new(points, k).options(options.clone()).explain(),
                None => keys
                    .iter()
                    .fold(RangeJoin::new(points, eps), |join, [own, _]| join.by(own, own))
                    .options(options.clone())
                    .explain(),
            };
            console.show(&watch.during(false, || explain().map_err(reword))?);
        }
        let prefer = inputs.ranks.as_ref().map(|ranks| ranks.column()).transpose()?;
        let against = inputs.right().map(|against| against.points()).transpose()?;
        let weights = inputs.further.weights[0].as_ref().map(|weights| weights.column()).transpose()?;
        let case = Case { points, against, prefer, weights, keys, eps, options };
        let outcome = watch.during(!console.quiet, || judge(case).map_err(reword))?;

        let (selection, mut writer) = (&inputs.selection, writer);
        let output = match &outcome.lines {
            Lines::Verdicts(cells) => write_verdicts(writer, selection, &inputs, cells, None, budget, &watch),
            Lines::Only(kept) => write_verdicts(writer, selection, &inputs, &[], Some(kept), budget, &watch),
            Lines::Pairs([left, right], distances) => {
                selection.pairs(inputs.carried(), [left, right], distances, budget, &mut |batch| {
                    writer.write(&batch)
                })?;
                writer.finish()
            }
        }?;
        input::conclude(&inputs, &outcome.stats, console)?;
        watch.check()?;
        report.commit_with(output, &outcome.stats)?;
        console.note(outcome.summary);
        Ok(())
    }

    /// Refuses a second file, for a command of this name.
    pub fn check_single(&self, command: &str) -> Result<()> {
        self.input.check_single(command)
    }

    fn format(&self, form: &Form<'_>) -> Result<TableFormat> {
        match self.output.format()? {
            Format::Npy if form.is_of_survivors() => Ok(TableFormat::Matrix),
            Format::Table(format) => Ok(format),
            Format::Npy | Format::Npz => Err(Failure::BadInput(format!(
                "the result is a table; give -o {}. Only dedup --survivors writes .npy",
                crate::output::TABLE_FILES
            ))),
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

pub fn parse_min_samples(text: &str) -> Result<usize, &'static str> {
    let count = text.parse().ok().filter(|&count| count > 0);
    count.ok_or("a row counts itself, so this must be a whole number that is 1 or more, such as 5")
}
