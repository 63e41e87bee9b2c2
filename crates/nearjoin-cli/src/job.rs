//! The course of any join of points: open the outputs, read the inputs, join, warn, put the files in place.

use std::io::{self, Write};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::Field;
use nearjoin::{Batch, Column, Conditions, Device, EquiJoin, How, Options, Points, Side, Stats};
use nearjoin_io::{Format, Output, PairWriter, TableFormat};
use nearjoin_table::{Form, Further, PointTables, Select, columns};

use crate::conditions::ConditionFlags;
use crate::failure::{Failure, Result, keep_failure};
use crate::input::{self, InputFlags, Needs};
use crate::output::{OutputFlags, WRITER_PART, Writer};
use crate::settings::Settings;
use crate::space::{Limit, SpaceFlags};
use crate::verdicts::write_verdicts;
use crate::watch::Watch;

/// The flags that every join of points takes.
#[derive(clap::Args)]
pub struct JobFlags {
    /// Allow the pairs in any order, which makes a range join faster
    #[arg(long)]
    unordered: bool,
    #[command(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    pub space: SpaceFlags,
    #[command(flatten)]
    shape: ShapeFlags,
    #[command(flatten)]
    conditions: ConditionFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rows and columns")]
struct ShapeFlags {
    /// Columns of the inputs to write before the distance, such as name,name_right; none gives row numbers [default: none]
    #[arg(long, value_name = "all|none|COLS", value_delimiter = ',')]
    select: Option<Vec<String>>,
    /// inner for the matches; left, right or full to add the rows that have none; semi or anti for the left rows with or without one
    #[arg(long, default_value = "inner")]
    how: How,
}

impl ShapeFlags {
    fn select(&self) -> Select<'_> {
        self.select.as_deref().map_or(Select::Nothing, Select::of)
    }

    /// The flag, if any, that makes the result something other than pairs with distances.
    fn cause_of_table(&self) -> Option<&'static str> {
        match self.how {
            _ if self.select() != Select::Nothing => Some("--select"),
            How::Semi | How::Anti => Some("--how semi or anti"),
            How::Right | How::Full => Some("--how right or full"),
            _ => None,
        }
    }
}

/// Takes the batches of a join.
type Sink<'a> = &'a mut dyn FnMut(Batch<'_>) -> io::Result<()>;

/// An output that is complete but not yet in place, and the report on the join that filled it.
pub type Written = (Output, Stats);

/// What a command writes.
#[derive(Clone, Copy)]
pub enum Answer<'a> {
    Pairs,
    Count,
    /// Each left row with these columns, because of a flag.
    Rows(&'a [Field], &'static str),
    /// A table of its own, for a command of this name.
    Table(&'static str),
}

impl JobFlags {
    /// Does all that comes before and after `join`, which fills the output. The first of the `limits` is that of a pair.
    pub fn run(
        &self,
        limits: &[Limit],
        further: Further<'_>,
        answer: Answer<'_>,
        join: impl FnOnce(&Job<'_>, Output) -> Result<Written>,
    ) -> Result<()> {
        let cause = match answer {
            Answer::Rows(_, cause) | Answer::Table(cause) if self.shape.how != How::Inner => {
                return Err(Failure::BadInput(format!("{cause} lists no pairs; leave out --how")));
            }
            Answer::Table(cause) if self.shape.select.is_some() => {
                return Err(Failure::BadInput(format!("{cause} lists no rows; leave out --select")));
            }
            Answer::Rows(_, cause) | Answer::Table(cause) => Some(cause),
            Answer::Pairs | Answer::Count => self.shape.cause_of_table(),
        };
        let format = match cause {
            Some(cause) => Format::Table(self.output.table_format(cause)?),
            None => self.output.format()?,
        };
        let (console, limit) = (self.settings.console(), limits.first().copied());
        let (unit, within) = (self.space.unit(limits)?, self.conditions.within()?);
        if !matches!(answer, Answer::Table(_)) {
            self.space.check(limit)?;
        }
        let watch = Watch::start()?;
        let (output, report) = self.output.open(&self.input.paths()?, &watch)?;
        let how = self.shape.how;
        let needs = Needs {
            by: self.conditions.by.names(),
            further: Further { not_by: self.conditions.not_by(), within: &within, ..further },
            prefer: None,
            unit,
            form: if let Answer::Rows(fields, _) = answer {
                Form::Rows(fields)
            } else {
                Form::Pairs(how, self.space.similarity(limit))
            },
            select: self.shape.select(),
            target: self.output.target()?,
            shows_rows: matches!(answer, Answer::Pairs | Answer::Rows(..)),
        };
        let inputs = self.input.read(needs, &self.space, &self.settings, &watch)?;
        let job = Job { flags: self, inputs, limit, format, budget: self.settings.budget(), watch: &watch };

        let (output, mut stats) = join(&job, output)?;

        // Where the kind of join keeps a side's rows, each of them is in the result once.
        let [left, right] = [Side::Left, Side::Right].map(|side| job.inputs.side(side).table.rows() as u64);
        let kept = match how {
            How::Left | How::Anti => left,
            How::Right => right,
            How::Full => left + right,
            _ => 0,
        };
        if stats.pairs == kept {
            stats.warnings.extend(job.near_miss()?);
        }
        input::conclude(&job.inputs, &stats, console)?;
        watch.check()?;
        report.commit_with(output, &stats)
    }
}

/// A join whose inputs have been read.
pub struct Job<'a> {
    flags: &'a JobFlags,
    pub inputs: PointTables,
    limit: Option<Limit>,
    format: Format,
    /// The bytes of memory for the whole command.
    budget: u64,
    watch: &'a Watch,
}

impl Job<'_> {
    pub fn left(&self) -> Result<Points<'_>> {
        Ok(self.inputs.side(Side::Left).points()?)
    }

    /// `None` in a self-join.
    pub fn right(&self) -> Result<Option<Points<'_>>> {
        Ok(self.inputs.right().map(|right| right.points()).transpose()?)
    }

    /// The keys of `--by`, for the left side and for the right.
    pub fn keys(&self) -> Result<Option<[Vec<Column<'_>>; 2]>> {
        let Some((_, [left, right])) = &self.inputs.keys else { return Ok(None) };
        Ok(Some([columns(left)?, columns(right)?]))
    }

    /// Those of `--not-by` and `--within`.
    pub fn conditions(&self) -> Result<Conditions<'_>> {
        Ok(self.inputs.further.conditions()?)
    }

    /// The warning for keys of which none are equal, though some nearly are.
    fn near_miss(&self) -> Result<Option<String>> {
        let warning = self.inputs.keys.as_ref().and_then(|(keys, _)| keys.near_miss());
        let Some((warning, [left, right])) = warning.zip(self.keys()?) else { return Ok(None) };
        // It rests on the first rows only.
        let count = EquiJoin::new(&left, &right).options(Options::new().device(Device::Cpu)).count()?;
        Ok((count.pairs == 0).then_some(warning))
    }

    pub fn how(&self) -> How {
        // A matrix has both directions of each pair, as a left join gives them.
        if self.format == Format::Npz && self.flags.input.is_self_join() {
            How::Left
        } else {
            self.flags.shape.how
        }
    }

    pub fn options(&self) -> Options {
        let JobFlags { space, unordered, input, settings, .. } = self.flags;
        let held = self.inputs.memory() + self.budget / WRITER_PART;
        let options = space.apply(input.options(settings, held, self.watch));
        self.inputs.apply(options).unordered(*unordered && self.format != Format::Npz)
    }

    fn reword(&self, error: nearjoin::Error) -> Failure {
        self.inputs.reword(error).into()
    }

    /// Prints the plan, if `--explain` asks for it.
    pub fn explain(&self, plan: impl FnOnce() -> nearjoin::Result<String>) -> Result<()> {
        if self.flags.settings.explain {
            let text = self.watch.during(false, || plan().map_err(|error| self.reword(error)))?;
            self.flags.settings.console().show(&text);
        }
        Ok(())
    }

    /// Runs a join that gives no pairs.
    pub fn reduce<T>(&self, join: impl FnOnce() -> nearjoin::Result<T>) -> Result<T> {
        self.watch.during(!self.flags.settings.console().quiet, || join().map_err(|error| self.reword(error)))
    }

    fn table_format(&self) -> TableFormat {
        let Format::Table(format) = self.format else { unreachable!("its answer is a table") };
        format
    }

    /// Writes an [`Answer::Table`].
    pub fn write_table(&self, output: Output, table: &RecordBatch) -> Result<Output> {
        Writer::once(output, self.table_format(), table, &self.flags.settings)
    }

    /// Writes an [`Answer::Rows`].
    pub fn write_cells(&self, output: Output, cells: &[ArrayRef]) -> Result<Output> {
        let (selection, settings) = (self.inputs.selection.typed_as(cells), &self.flags.settings);
        let writer = Writer::new(output, self.table_format(), selection.schema().clone(), settings)?;
        write_verdicts(writer, &selection, &self.inputs, cells, None, settings.budget(), self.watch)
    }

    /// Writes the number of pairs that `count` finds.
    pub fn write_count(
        &self,
        mut output: Output,
        count: impl FnOnce() -> nearjoin::Result<nearjoin::Count>,
    ) -> Result<Written> {
        let count = self.reduce(count)?;
        writeln!(output, "{}", count.pairs).map_err(|error| Failure::writing(output.name(), error))?;
        Ok((output, count.stats))
    }

    /// Writes the batches that `stream` hands to its sink.
    pub fn write_rows(
        &self,
        output: Output,
        stream: impl FnOnce(Sink<'_>) -> nearjoin::Result<Stats>,
    ) -> Result<Written> {
        let (flags, name) = (self.flags, output.name().to_owned());
        let (left, threads) = (self.left()?, flags.settings.threads());
        let rows = [left.rows(), self.right()?.unwrap_or(left).rows()];
        let is_plain = self.how() == How::Inner
            && flags.shape.cause_of_table().is_none()
            && flags.space.similarity(self.limit).is_none();
        let mut writer = match self.format {
            Format::Npy => PairWriter::npy(output)?,
            Format::Npz => PairWriter::npz(output, rows)?,
            Format::Table(_) if is_plain && flags.output.is_csv()? => PairWriter::csv(output, threads),
            Format::Table(format) => {
                let (selection, carried) = (&self.inputs.selection, self.inputs.carried());
                let mut writer = Writer::new(output, format, selection.schema().clone(), &flags.settings)?;
                let stats = self.drain(stream, |Batch { left, right, distance, .. }| {
                    let sink = &mut |batch| writer.write(&batch);
                    Ok(selection.pairs(
                        carried,
                        [left, right],
                        distance.unwrap_or_default(),
                        self.budget,
                        sink,
                    )?)
                })?;
                return Ok((writer.finish()?, stats));
            }
        };
        writer.limit(self.budget / WRITER_PART);
        let (failure, mut left_out) = (|error| Failure::writing(&name, error), 0);
        let mut stats = self.drain(stream, |batch| {
            if self.format == Format::Npz {
                left_out += batch.right.iter().filter(|&&row| row as usize == rows[1]).count() as u64;
            }
            writer.write(batch.left, batch.right, batch.distance.unwrap_or_default()).map_err(failure)
        })?;
        stats.pairs -= left_out;
        Ok((writer.finish().map_err(failure)?, stats))
    }

    /// Runs `stream` until it ends or `write` fails.
    fn drain(
        &self,
        stream: impl FnOnce(Sink<'_>) -> nearjoin::Result<Stats>,
        mut write: impl FnMut(Batch<'_>) -> Result<()>,
    ) -> Result<Stats> {
        let wants_bar = !self.flags.settings.console().quiet && !self.flags.output.is_terminal();
        self.watch.during(wants_bar, || {
            let mut failure = None;
            let outcome = stream(&mut |batch| keep_failure(write(batch), &mut failure));
            failure.map_or_else(|| outcome.map_err(|error| self.reword(error)), Err)
        })
    }
}
