//! `nearjoin equi`.

use std::path::PathBuf;

use nearjoin::{Aggregate, How};

use crate::equi::{Answer, Request, Total};
use crate::failure::{Failure, Result};
use crate::input::ReadFlags;
use crate::job::INPUT_PART;
use crate::output::OutputFlags;
use crate::settings::Settings;
use crate::shard::ShardFlag;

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
    mut_arg("output", |flag| flag.help("Write to a .csv, .jsonl, .parquet or .arrow file [default: CSV on standard output]")),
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

fn parse_total(text: &str) -> Result<Total, &'static str> {
    let measure = |(name, column): (&str, &str)| {
        let aggregate = name.trim().parse::<Aggregate>().ok()?;
        let name = format!("{}_{}", name.trim(), column.trim());
        Some(Total { name, measure: Some((aggregate, column.to_owned())) })
    };
    match text.trim() {
        "count" => Ok(Total::count()),
        _ => text.split_once(':').and_then(measure).ok_or("use count, sum:COL, min:COL, max:COL or mean:COL"),
    }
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
        let mut reading = self.reading.options(&self.settings, self.settings.budget() / INPUT_PART)?;
        // Then a row of nulls can match.
        reading.iter_mut().for_each(|options| options.keep_empty_rows = self.nulls_equal);
        let request = Request {
            paths: [&self.left, &self.right],
            keys: [&self.on, right_on],
            how: self.how,
            nulls_equal: self.nulls_equal,
            reading,
            unordered: self.unordered,
            shard: self.shard.shard,
            answer,
            format,
            output: &self.output,
            settings: &self.settings,
        };
        request.run()
    }

    fn answer(&self) -> Answer<'_> {
        match self.select.as_deref() {
            _ if !self.aggregate.is_empty() => Answer::Groups(&self.group_by, self.aggregate.clone()),
            _ if !self.group_by.is_empty() => Answer::Groups(&self.group_by, vec![Total::count()]),
            _ if self.count => Answer::Count,
            Some([word]) if word == "none" => Answer::RowNumbers,
            Some([word]) if word == "all" => Answer::Rows(None),
            names => Answer::Rows(names),
        }
    }
}
