//! `nearjoin range`.

use std::io::Write;

use nearjoin::{Metric, RangeJoin, Stats};
use nearjoin_io::{Format, Output, PairWriter};

use crate::failure::{Failure, Result};
use crate::input::{InputFlags, Inputs};
use crate::output::OutputFlags;
use crate::settings::Settings;
use crate::watch::Watch;

pub const EXAMPLES: &str = "\
The result is left,right,distance: two row numbers, counted from 0, and their distance.

Examples:
  nearjoin range airports.csv --columns lat,lon --eps 0.02
  nearjoin range points.npy --eps 0.5 --count
  nearjoin range queries.fvecs base.fvecs --eps 200 -o pairs.npy
  nearjoin range model.npz:embeddings --metric cosine --eps 0.1 --explain";

/// The flags of a range join.
#[derive(clap::Args)]
pub struct Range {
    /// Largest distance that matches; never a squared distance
    #[arg(long, value_name = "E", allow_hyphen_values = true, value_parser = parse_eps)]
    eps: f64,
    /// The distance: euclidean, cosine, manhattan or chebyshev
    #[arg(long, value_name = "M", default_value = "euclidean")]
    metric: Metric,
    /// Print only the number of pairs
    #[arg(long)]
    count: bool,
    /// Allow the pairs in any order, which is faster
    #[arg(long)]
    unordered: bool,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

/// Catches the usual slips before a long file is read. The join checks its own limits.
fn parse_eps(text: &str) -> Result<f64, &'static str> {
    let eps = text.parse().ok().filter(|&eps| eps >= 0.0);
    eps.ok_or("eps is a distance, so it must be a number that is 0 or more, such as 0.5")
}

impl Range {
    pub fn run(&self) -> Result<()> {
        if self.output.format()? != Format::Csv && self.count {
            return Err(Failure::BadInput(
                "--count writes one number as text; give -o a .txt or .csv file".into(),
            ));
        }
        let console = self.settings.console();
        let watch = Watch::start()?;
        let (output, report) = self.output.open(&self.input.paths(), &watch)?;
        let inputs = self.input.read(console)?;

        let options = self
            .settings
            .options()
            .metric(self.metric)
            .skip_invalid(self.input.skip_invalid)
            .unordered(self.unordered);
        let mut join = RangeJoin::new(inputs.left()?, self.eps).options(options.monitor(watch.monitor()));
        if let Some(right) = inputs.right()? {
            join = join.right(right);
        }
        if self.settings.explain {
            console.show(&watch.during(false, || join.explain().map_err(|error| inputs.reword(error)))?);
        }
        let (output, stats) = if self.count {
            self.write_count(join, &inputs, output, &watch)?
        } else {
            self.write_pairs(join, &inputs, output, &watch)?
        };

        console.warn_of(&stats);
        inputs.warn_of_skipped(&stats, self.metric, console);
        watch.check()?;
        report.commit_with(output, &stats)
    }

    fn write_count(
        &self,
        join: RangeJoin<'_>,
        inputs: &Inputs<'_>,
        mut output: Output,
        watch: &Watch,
    ) -> Result<(Output, Stats)> {
        let wants_bar = !self.settings.console().quiet;
        let count = watch.during(wants_bar, || join.count().map_err(|error| inputs.reword(error)))?;
        writeln!(output, "{}", count.pairs).map_err(|error| Failure::writing(output.name(), error))?;
        Ok((output, count.stats))
    }

    fn write_pairs(
        &self,
        join: RangeJoin<'_>,
        inputs: &Inputs<'_>,
        output: Output,
        watch: &Watch,
    ) -> Result<(Output, Stats)> {
        let name = output.name().to_owned();
        let mut writer = PairWriter::new(output, self.output.format()?, self.settings.threads())?;
        let wants_bar = !self.settings.console().quiet && !self.output.is_terminal();
        let stats = watch.during(wants_bar, || {
            join.distances(true)
                .stream(|batch| writer.write(batch.left, batch.right, batch.distance.unwrap_or_default()))
                .map_err(|error| match error {
                    nearjoin::Error::Sink(error) => Failure::writing(&name, error),
                    _ => inputs.reword(error),
                })
        })?;
        Ok((writer.finish().map_err(|error| Failure::writing(&name, error))?, stats))
    }
}
