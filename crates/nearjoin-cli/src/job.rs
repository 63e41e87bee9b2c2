//! The course of any join of points: open the outputs, read the inputs, join, warn, put the files in place.

use std::io::{self, Write};

use nearjoin::{Batch, Column, How, Metric, Options, Points, Stats};
use nearjoin_io::{Format, Output, PairWriter, TableFile};

use crate::equi::values::{self, Values};
use crate::failure::{Failure, Result};
use crate::input::{InputFlags, Inputs, Needs};
use crate::output::{OutputFlags, Writer};
use crate::settings::{LEAST_MEMORY, Settings};
use crate::shape::{Gatherer, Shape, ShapeFlags};
use crate::space::{Limit, SpaceFlags};
use crate::watch::Watch;

/// The budget is divided by these to give the most for the values of one input, and for the writer's buffers.
pub const INPUT_PART: u64 = 4;
pub const WRITER_PART: u64 = 16;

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
    pub output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

/// Takes the batches of a join.
type Sink<'a> = &'a mut dyn FnMut(Batch<'_>) -> io::Result<()>;

/// An output that is complete but not yet in place, and the report on the join that filled it.
pub type Written = (Output, Stats);

impl JobFlags {
    /// Does all that comes before and after `join`, which fills the output.
    pub fn run(
        &self,
        limit: Option<Limit>,
        join: impl FnOnce(&Job<'_>, Output) -> Result<Written>,
    ) -> Result<()> {
        let format = match self.shape.cause_of_table() {
            Some(cause) => Format::Table(self.output.table_format(cause)?),
            None => self.output.format()?,
        };
        let console = self.settings.console();
        self.space.check(limit, console)?;
        let watch = Watch::start()?;
        let (output, report) = self.output.open(&self.input.paths()?, &watch)?;
        let budget = self.settings.budget();
        let mut shape = self.shape.plain();
        let mut choose = |files: [&TableFile; 2]| {
            shape = self.shape.find(files)?;
            Ok(shape.carry())
        };
        let needs = Needs {
            geographic: self.space.metric == Metric::Haversine,
            carry: self.shape.needs_columns().then_some(&mut choose),
        };
        let inputs = self.input.read(needs, budget / INPUT_PART, &self.settings)?;
        let keys = shape.keys(&inputs)?;
        let job = Job { flags: self, inputs, shape, keys, limit, format, budget, watch: &watch };

        let (output, stats) = join(&job, output)?;

        console.warn_of(&stats);
        job.inputs.warn_of_skipped(&stats, self.space.metric, console);
        watch.check()?;
        report.commit_with(output, &stats)
    }
}

/// A join whose inputs have been read.
pub struct Job<'a> {
    flags: &'a JobFlags,
    inputs: Inputs<'a>,
    shape: Shape,
    keys: Option<[Vec<Values>; 2]>,
    limit: Option<Limit>,
    format: Format,
    /// The bytes of memory for the whole command.
    budget: u64,
    watch: &'a Watch,
}

impl Job<'_> {
    pub fn left(&self) -> Result<Points<'_>> {
        self.inputs.left()
    }

    /// `None` in a self-join.
    pub fn right(&self) -> Result<Option<Points<'_>>> {
        self.inputs.right()
    }

    /// The keys of `--by`, for the left side and for the right.
    pub fn keys(&self) -> Result<Option<[Vec<Column<'_>>; 2]>> {
        let Some([left, right]) = &self.keys else { return Ok(None) };
        Ok(Some([values::columns(left)?, values::columns(right)?]))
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
        space
            .apply(settings.options(), self.limit)
            .memory(self.budget.saturating_sub(held).max(LEAST_MEMORY))
            .skip_invalid(input.skip_invalid)
            .unordered(*unordered && self.format != Format::Npz)
            .monitor(self.watch.monitor())
    }

    /// Prints the plan, if `--explain` asks for it.
    pub fn explain(&self, plan: impl FnOnce() -> nearjoin::Result<String>) -> Result<()> {
        if self.flags.settings.explain {
            let text = self.watch.during(false, || plan().map_err(|error| self.inputs.reword(error)))?;
            self.flags.settings.console().show(&text);
        }
        Ok(())
    }

    /// Writes the number of pairs that `count` finds.
    pub fn write_count(
        &self,
        mut output: Output,
        count: impl FnOnce() -> nearjoin::Result<nearjoin::Count>,
    ) -> Result<Written> {
        let wants_bar = !self.flags.settings.console().quiet;
        let count = self.watch.during(wants_bar, || count().map_err(|error| self.inputs.reword(error)))?;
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
        let is_plain = self.how() == How::Inner && flags.shape.cause_of_table().is_none();
        let mut writer = match self.format {
            Format::Npy => PairWriter::npy(output)?,
            Format::Npz => PairWriter::npz(output, rows)?,
            Format::Table(_) if is_plain && flags.output.is_csv()? => PairWriter::csv(output, threads),
            Format::Table(format) => {
                let mut writer = Writer::new(output, format, self.shape.fields(), threads)?;
                let gatherer = Gatherer::new(&self.shape, &self.inputs, rows[1], self.budget);
                let stats = self.drain(stream, |batch| gatherer.write(&batch, &mut writer))?;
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
            let outcome = stream(&mut |batch| {
                failure = write(batch).err();
                failure.as_ref().map_or(Ok(()), |_| Err(io::ErrorKind::Other.into()))
            });
            failure.map_or_else(|| outcome.map_err(|error| self.inputs.reword(error)), Err)
        })
    }
}
