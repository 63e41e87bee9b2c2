//! `nearjoin equi`.

use std::io::Write;
use std::path::PathBuf;

use nearjoin::{How, Side, Stats};
use nearjoin_io::{Input, Output, TableFormat};
use nearjoin_table::equi::{Answer, Prepared, Request, Total};
use nearjoin_table::{Select, Selection};

use crate::failure::{Failure, Result};
use crate::input::{self, Messages, ReadFlags};
use crate::output::{OutputFlags, Writer};
use crate::settings::Settings;
use crate::shard::ShardFlag;
use crate::totals::parse_total;
use crate::watch::Watch;

pub const EXAMPLES: &str = "\
The result is the joined table, in the order of LEFT. RIGHT is held in memory, so make it the smaller file.

Examples:
  nearjoin equi flights.parquet planes.csv --on tailnum --null NA -o joined.parquet
  nearjoin equi flights.parquet airports.csv --on dest --right-on faa --how anti --select dest
  nearjoin equi flights.parquet weather.csv.gz --on origin,time_hour --count
  nearjoin equi flights.parquet planes.csv --on tailnum --group-by manufacturer --aggregate count,sum:distance";

/// The flags of an equi-join.
#[derive(clap::Args)]
#[command(
    mut_arg("output", |flag| flag.help(crate::output::TABLE_HELP)),
    mut_arg("explain", |flag| flag.help("Before joining, print which file is held, the plan and its alternatives")),
    mut_arg("tune", |flag| flag.help("Expert hint, such as build=left; may be repeated"))
)]
pub struct Equi {
    /// A table: CSV, JSON Lines, .xlsx, Parquet, Arrow or an array; a folder or a quoted pattern for several files; - for standard input
    left: PathBuf,
    /// The table to match against
    right: PathBuf,
    /// Key columns
    #[arg(long, value_name = "COLS", value_delimiter = ',', required = true)]
    on: Vec<String>,
    /// Key columns of RIGHT [default: as --on]
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    right_on: Option<Vec<String>>,
    /// The kind of join: inner, left, right, full, semi or anti
    #[arg(long, default_value = "inner")]
    how: How,
    /// Let a null key match a null key
    #[arg(long)]
    nulls_equal: bool,
    /// Columns of the result, or none for the row numbers left,right [default: all]
    #[arg(long, value_name = "all|none|COLS", value_delimiter = ',', conflicts_with_all = ["count", "group_by", "aggregate"])]
    select: Option<Vec<String>>,
    /// Print only the number of rows in the result
    #[arg(long, conflicts_with = "aggregate")]
    count: bool,
    /// Give one row for each group of joined rows that are equal in these columns
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    group_by: Vec<String>,
    /// What to compute for each group: count, sum:COL, min:COL, max:COL or mean:COL [default: count]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_total)]
    aggregate: Vec<Total>,
    /// Allow the rows in any order, so that the smaller file can be the one in memory
    #[arg(long)]
    unordered: bool,
    #[command(flatten)]
    shard: ShardFlag,
    #[command(flatten)]
    reading: ReadFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

impl Equi {
    pub fn run(&self) -> Result<()> {
        let right_on = self.right_on.as_ref().unwrap_or(&self.on);
        let (answer, format) = (self.answer(), self.output.table_format("equi")?);
        if matches!(answer, Answer::Count) {
            self.output.check_for_count()?;
        }
        if matches!(answer, Answer::Groups(..)) && self.shard.shard.is_some() {
            return Err(Failure::BadInput(
                "a group may have rows in every shard, so --shard cannot go with --group-by or --aggregate; leave it out, or \
                 group the shards' rows afterwards"
                    .into(),
            ));
        }
        let (settings, console, watch) = (&self.settings, self.settings.console(), Watch::start()?);
        let messages = Messages::new(console);
        let mut reading = self.reading.options(settings, &messages, &watch)?;
        // Then a row of nulls can match.
        reading.iter_mut().for_each(|options| options.keep_empty_rows = self.nulls_equal);
        let (output, report) = self.output.open(&input::files(&[&self.left, &self.right])?, &watch)?;
        let ([left, right], show) = (reading, |text: &str| console.show(text));
        let block_rows = ["block-rows", "block_rows"].into_iter().find_map(|key| settings.hint(key));
        let request = Request {
            inputs: [Input::file(&self.left, left), Input::file(&self.right, right)],
            keys: [&self.on, right_on],
            how: self.how,
            nulls_equal: self.nulls_equal,
            unordered: self.unordered,
            shard: self.shard.shard,
            answer,
            target: self.output.target()?,
            options: settings.options().monitor(watch.monitor()),
            hold: [Side::Left, Side::Right]
                .into_iter()
                .find(|side| settings.hint("build") == Some(&side.to_string())),
            block_rows: block_rows
                .and_then(|rows| rows.parse().ok())
                .map(|rows: usize| rows.clamp(1, 1 << 30)),
            explain: settings.explain.then_some(&show),
        };
        let join = watch.during(false, || Ok(request.prepare()?))?;
        let (held, has_row_numbers) = (join.held, join.selection().is_some_and(Selection::has_row_numbers));
        let wants_bar =
            !console.quiet && join.has_length() && !(join.selection().is_some() && self.output.is_terminal());

        let (output, stats) = watch.during(wants_bar, || self.write(join, output, format))?;

        messages.finish(has_row_numbers);
        console.warn_of(&stats);
        let mut stats = serde_json::to_value(stats).map_err(|error| Failure::Other(error.to_string()))?;
        if let Some(build) = stats.pointer_mut("/plan/build") {
            *build = held.to_string().into();
        }
        watch.check()?;
        report.commit_with(output, &stats)
    }

    fn write(&self, join: Prepared<'_>, mut output: Output, format: TableFormat) -> Result<(Output, Stats)> {
        if let Some(selection) = join.selection() {
            let mut writer = Writer::new(output, format, selection.schema().clone(), &self.settings)?;
            let stats = join.run(&mut |batch| writer.write(&batch))?;
            return Ok((writer.finish()?, stats));
        }
        let mut groups = None;
        let stats = join.run(&mut |batch| {
            groups = Some(batch);
            Ok(())
        })?;
        match groups {
            Some(groups) => output = Writer::once(output, format, &groups, &self.settings)?,
            None => {
                writeln!(output, "{}", stats.pairs).map_err(|error| Failure::writing(output.name(), error))?
            }
        }
        Ok((output, stats))
    }

    fn answer(&self) -> Answer<'_> {
        match self.select.as_deref() {
            _ if !self.aggregate.is_empty() => Answer::Groups(&self.group_by, self.aggregate.clone()),
            _ if !self.group_by.is_empty() => Answer::Groups(&self.group_by, vec![Total::count()]),
            _ if self.count => Answer::Count,
            words => Answer::Rows(words.map_or(Select::All, Select::of)),
        }
    }
}
