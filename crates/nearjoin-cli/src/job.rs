//! The course of any join of points: open the outputs, read the inputs, join, warn, put the files in place.

use std::io::{self, Write};

use nearjoin::{Batch, Metric, Options, Points, Stats};
use nearjoin_io::{Output, PairWriter};

use crate::failure::{Failure, Result};
use crate::input::{InputFlags, Inputs, Needs};
use crate::output::OutputFlags;
use crate::settings::{LEAST_MEMORY, Settings};
use crate::watch::Watch;

/// The budget is divided by these to give the most for the values of one input, and for the writer's buffers.
const INPUT_PART: u64 = 4;
const WRITER_PART: u64 = 16;

/// The flags that every join of points takes.
#[derive(clap::Args)]
pub struct JobFlags {
    /// The distance: euclidean, cosine, manhattan or chebyshev
    #[arg(long, value_name = "M", default_value = "euclidean")]
    metric: Metric,
    /// Allow the pairs in any order, which makes a range join faster
    #[arg(long)]
    unordered: bool,
    #[command(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

/// Catches the usual slips before a long file is read. The join checks its own limits.
pub fn parse_distance(text: &str) -> Result<f64, &'static str> {
    let distance = text.parse().ok().filter(|&distance| distance >= 0.0);
    distance.ok_or("a distance must be a number that is 0 or more, such as 0.5")
}

/// An output that is complete but not yet in place, and the report on the join that filled it.
pub type Written = (Output, Stats);

impl JobFlags {
    /// Does all that comes before and after `join`, which fills the output.
    pub fn run(&self, join: impl FnOnce(&Job<'_>, Output) -> Result<Written>) -> Result<()> {
        self.output.format()?;
        let console = self.settings.console();
        let watch = Watch::start()?;
        let (output, report) = self.output.open(&self.input.paths(), &watch)?;
        let budget = self.settings.budget();
        let inputs = self.input.read(Needs::default(), budget / INPUT_PART, console)?;
        let job = Job { flags: self, inputs, budget, watch: &watch };

        let (output, stats) = join(&job, output)?;

        console.warn_of(&stats);
        job.inputs.warn_of_skipped(&stats, self.metric, console);
        watch.check()?;
        report.commit_with(output, &stats)
    }
}

/// A join whose inputs have been read.
pub struct Job<'a> {
    flags: &'a JobFlags,
    inputs: Inputs<'a>,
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

    pub fn options(&self) -> Options {
        let JobFlags { metric, unordered, input, settings, .. } = self.flags;
        let held = self.inputs.memory() + self.budget / WRITER_PART;
        settings
            .options()
            .memory(self.budget.saturating_sub(held).max(LEAST_MEMORY))
            .metric(*metric)
            .skip_invalid(input.skip_invalid)
            .unordered(*unordered)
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

    /// Writes the batches, with distances, that `stream` hands to its sink.
    pub fn write_pairs(
        &self,
        output: Output,
        stream: impl FnOnce(&mut dyn FnMut(Batch<'_>) -> io::Result<()>) -> nearjoin::Result<Stats>,
    ) -> Result<Written> {
        let flags = self.flags;
        let name = output.name().to_owned();
        let mut writer = PairWriter::new(output, flags.output.format()?, flags.settings.threads())?;
        writer.limit(self.budget / WRITER_PART);
        let wants_bar = !flags.settings.console().quiet && !flags.output.is_terminal();
        let stats = self.watch.during(wants_bar, || {
            stream(&mut |batch| writer.write(batch.left, batch.right, batch.distance.unwrap_or_default()))
                .map_err(|error| match error {
                    nearjoin::Error::Sink(error) => Failure::writing(&name, error),
                    _ => self.inputs.reword(error),
                })
        })?;
        Ok((writer.finish().map_err(|error| Failure::writing(&name, error))?, stats))
    }
}
