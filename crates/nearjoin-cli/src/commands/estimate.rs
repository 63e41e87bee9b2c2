//! `nearjoin estimate`.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, UInt64Array};
use nearjoin::{Forecast, How, Side};
use nearjoin_table::{Form, Further, Select, Target};

use crate::failure::{Failure, Result};
use crate::input::{InputFlags, Needs, conclude};
use crate::output::{OutputFlags, Writer};
use crate::settings::Settings;
use crate::space::SpaceFlags;
use crate::watch::Watch;

pub const EXAMPLES: &str = "\
The result is eps,neighbors,pairs,low,high,bytes: for round values of eps, the mean neighbours of a left row, the pairs
that `range` would find with the range in which their number lies, and their size in memory.
On a terminal it is an aligned table with a chart.

Examples:
  nearjoin estimate points.npy
  nearjoin estimate airports.csv cities.csv --metric haversine --unit mi -o sizes.csv
  nearjoin estimate model.npz:embeddings --metric cosine --neighbors 4 --plot eps.svg
  nearjoin range points.npy --eps $(nearjoin estimate points.npy --neighbors 10 --only-eps)";

/// The flags of an estimate.
#[derive(clap::Args)]
pub struct Estimate {
    /// Also find the eps that gives a left row N neighbours on average
    #[arg(long, value_name = "N", allow_hyphen_values = true, value_parser = parse_neighbors)]
    neighbors: Option<f64>,
    /// Print only that eps
    #[arg(long, requires = "neighbors", conflicts_with = "output")]
    only_eps: bool,
    /// Draw neighbours against eps, and the k-distance plot for k = N [default: 4]
    #[arg(long, value_name = "FILE.svg", value_parser = parse_plot)]
    plot: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    space: SpaceFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

fn parse_neighbors(text: &str) -> Result<f64, &'static str> {
    let neighbors = text.parse().ok().filter(|&neighbors| neighbors > 0.0);
    neighbors.ok_or("the mean number of neighbours must be above 0, such as 10 or 0.5")
}

fn parse_plot(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let is_svg = path.extension().is_none_or(|extension| extension.eq_ignore_ascii_case("svg"));
    is_svg.then_some(path).ok_or("the plot is in SVG; name a file that ends in .svg")
}

impl Estimate {
    pub fn run(&self) -> Result<()> {
        let Self { input, space, settings, .. } = self;
        let (format, console) = (self.output.table_format("estimate")?, settings.console());
        let unit = space.unit(&[])?;
        if unit.is_some_and(nearjoin::Unit::is_time) {
            return Err(Failure::BadInput(
                "estimate takes no times; count the pairs with histogram instead".into(),
            ));
        }
        let (watch, paths) = (Watch::start()?, input.paths()?);
        let (mut output, report) = self.output.open(&paths, &watch)?;
        let open = |path| report.open_beside(&output, "--plot", path, &paths, &watch);
        let plot = self.plot.as_deref().map(open).transpose()?;
        let (form, select) = (Form::Pairs(How::Inner, None), Select::Nothing);
        let needs = Needs {
            by: None,
            further: Further::default(),
            prefer: None,
            unit,
            form,
            select,
            target: Target::Text,
            shows_rows: false,
        };
        let inputs = input.read(needs, space, settings, &watch)?;

        let options = inputs.apply(space.apply(input.options(settings, inputs.memory(), &watch)));
        let mut estimate =
            nearjoin::Estimate::new(inputs.side(Side::Left).points()?).plot(plot.is_some()).options(options);
        estimate = inputs
            .right()
            .map(|right| right.points())
            .transpose()?
            .into_iter()
            .fold(estimate, nearjoin::Estimate::right);
        estimate = self.neighbors.into_iter().fold(estimate, nearjoin::Estimate::neighbors);
        let found = watch
            .during(!console.quiet, || Ok(estimate.forecasts().map_err(|error| inputs.reword(error))?))?;
        if settings.explain {
            console.show(&found.explain());
        }
        conclude(&inputs, &found.stats, console)?;
        watch.check()?;

        // The plot goes first, so that a reader who closes the pipe still gets it.
        if let Some((mut plot, svg)) = plot.zip(found.svg.as_ref()) {
            let name = plot.name().to_owned();
            let written = plot.write_all(svg.as_bytes()).and_then(|()| plot.commit());
            written.map_err(|error| Failure::writing(&name, error))?;
        }
        let text = match self.neighbors.filter(|_| self.only_eps) {
            Some(neighbors) => format!("{:?}", found.eps_for(neighbors)?),
            None if self.output.is_terminal() => found.to_string(),
            None => {
                return report.commit_with(
                    Writer::once(output, format, &table(&found.table), settings)?,
                    &found.stats,
                );
            }
        };
        writeln!(output, "{text}").map_err(|error| Failure::writing(output.name(), error))?;
        report.commit_with(output, &found.stats)
    }
}

fn table(rows: &[Forecast]) -> RecordBatch {
    let floats =
        |of: fn(&Forecast) -> f64| Arc::new(Float64Array::from_iter_values(rows.iter().map(of))) as _;
    let counts = |of: fn(&Forecast) -> u64| Arc::new(UInt64Array::from_iter_values(rows.iter().map(of))) as _;
    let columns: [(_, ArrayRef); 6] = [
        ("eps", floats(|row| row.eps)),
        ("neighbors", floats(|row| row.neighbors)),
        ("pairs", counts(|row| row.pairs)),
        ("low", counts(|row| row.low)),
        ("high", counts(|row| row.high)),
        ("bytes", counts(|row| row.bytes)),
    ];
    RecordBatch::try_from_iter(columns).expect("the columns are equally long")
}
