//! The course of an equi-join of two table files.
//!
//! One file is *held* in memory, and is the engine's right side. The other is *streamed* past it, part by part,
//! as the engine's left side. RIGHT is held, which gives the order for free, unless the order does not matter and
//! LEFT is smaller. Unless it is handed to the engine, a [`Side`] means LEFT or RIGHT as the user gave them. A held file
//! that does not fit in memory is read again and again (`blocks`). A shard passes over the other shards' rows as it reads (`share`).

mod blocks;
mod cells;
pub mod columns;
mod groups;
pub mod keys;
mod measures;
mod merge;
mod order;
mod probe;
pub mod rows;
mod share;
pub mod values;

use std::io::Write;
use std::path::Path;

use arrow_schema::{DataType, Field};
use nearjoin::{Aggregate, How, Options, Side, Stats};
use nearjoin_io::{Output, ReadOptions, TableFile, TableFormat};

use crate::failure::{Failure, Result};
use crate::output::{OutputFlags, Writer};
use crate::settings::Settings;
use crate::watch::Watch;
use columns::{Catalog, Joined};
use groups::Summary;
use keys::Keys;
use probe::Probe;

/// A validated command line. Pairs are LEFT's, then RIGHT's.
pub struct Request<'a> {
    pub paths: [&'a Path; 2],
    pub keys: [&'a [String]; 2],
    pub how: How,
    pub nulls_equal: bool,
    pub reading: [ReadOptions; 2],
    pub unordered: bool,
    pub shard: Option<(usize, usize)>,
    pub answer: Answer<'a>,
    pub format: TableFormat,
    pub output: &'a OutputFlags,
    pub settings: &'a Settings,
}

/// What to write.
pub enum Answer<'a> {
    Count,
    RowNumbers,
    /// These columns of the joined table, or all.
    Rows(Option<&'a [String]>),
    /// The totals for each group of equal values in these columns.
    Groups(&'a [String], Vec<Total>),
}

/// One item of `--aggregate`.
#[derive(Clone)]
pub struct Total {
    /// Its column in the result.
    pub name: String,
    /// `None` counts rows.
    pub measure: Option<(Aggregate, String)>,
}

impl Total {
    pub fn count() -> Self {
        Self { name: "count".into(), measure: None }
    }
}

/// An [`Answer`] whose columns have been found.
enum Task {
    Count,
    RowNumbers,
    Rows(Vec<Joined>),
    Groups(Summary),
}

impl Request<'_> {
    pub fn run(&self) -> Result<()> {
        let console = self.settings.console();
        let watch = Watch::start()?;
        let (output, report) = self.output.open(&crate::input::files(&self.paths)?, &watch)?;
        let files = [
            TableFile::open(self.paths[0], &self.reading[0])?,
            TableFile::open(self.paths[1], &self.reading[1])?,
        ];
        let keys = Keys::find(files.each_ref(), self.keys, ["--on", "--right-on"], self.nulls_equal)?;
        let task = self.task(&Catalog::new(files.each_ref(), &keys, self.how, None))?;
        let held = self.side_to_hold(&files, &task);
        let wants_bar = !console.quiet
            && files[other(held) as usize].expected_rows().is_some()
            && (matches!(task, Task::Count | Task::Groups(_)) || !self.output.is_terminal());
        let options = self.settings.options().unordered(self.unordered).monitor(watch.monitor());
        let join = Join { request: self, watch: &watch, files, keys, held, options };

        let (output, stats) = watch.during(wants_bar, || join.answer(&task, output))?;

        console.warn_of(&stats);
        let mut stats = serde_json::to_value(stats).map_err(|error| Failure::Other(error.to_string()))?;
        if let Some(build) = stats.pointer_mut("/plan/build") {
            *build = held.to_string().into();
        }
        watch.check()?;
        report.commit_with(output, &stats)
    }

    fn task(&self, catalog: &Catalog<'_>) -> Result<Task> {
        Ok(match &self.answer {
            Answer::Count => Task::Count,
            Answer::RowNumbers => Task::RowNumbers,
            Answer::Rows(None) => Task::Rows(catalog.all().to_vec()),
            Answer::Rows(Some(names)) => Task::Rows(catalog.choose(names, "--select")?),
            Answer::Groups(by, totals) => Task::Groups(Summary::new(catalog, by, totals)?),
        })
    }

    fn side_to_hold(&self, files: &[TableFile; 2], task: &Task) -> Side {
        let any_order = match task {
            Task::Count => true,
            Task::Groups(summary) => !summary.needs_joined_rows(),
            Task::RowNumbers | Task::Rows(_) => self.unordered,
        };
        let prefers_left = match self.settings.hint("build") {
            Some("left") => true,
            Some("right") => false,
            _ => {
                matches!(files.each_ref().map(TableFile::expected_rows), [Some(left), Some(right)] if left < right)
            }
        };
        if any_order && has_right_columns(self.how) && prefers_left { Side::Left } else { Side::Right }
    }
}

/// A join whose files are open.
struct Join<'a> {
    request: &'a Request<'a>,
    watch: &'a Watch,
    files: [TableFile; 2],
    keys: Keys,
    held: Side,
    options: Options,
}

impl Join<'_> {
    fn answer(self, task: &Task, mut output: Output) -> Result<(Output, Stats)> {
        let request = self.request;
        let writer = |output, fields| Writer::new(output, request.format, fields, request.settings.threads());
        match task {
            Task::Count => {
                let stats = Probe::run(self, &[], |probe| probe.count())?;
                writeln!(output, "{}", stats.pairs)
                    .map_err(|error| Failure::writing(output.name(), error))?;
                Ok((output, stats))
            }
            Task::RowNumbers => {
                let sides = &[Side::Left, Side::Right][..1 + usize::from(has_right_columns(request.how))];
                let fields = sides.iter().map(|side| Field::new(side.to_string(), DataType::Int64, true));
                let mut writer = writer(output, fields.collect())?;
                let stats = Probe::run(self, &[], |probe| {
                    probe.pairs(|pairs| writer.write(sides.iter().map(|&side| pairs.numbers(side)).collect()))
                })?;
                Ok((writer.finish()?, stats))
            }
            Task::Rows(columns) => {
                let fields = columns.iter().map(|column| column.field.clone());
                let mut writer = writer(output, fields.collect())?;
                let stats = Probe::run(self, columns, |probe| {
                    probe.pairs(|pairs| writer.write(pairs.gather(columns)?))
                })?;
                Ok((writer.finish()?, stats))
            }
            Task::Groups(summary) => {
                let (table, stats) = Probe::run(self, &summary.columns(), |probe| summary.compute(probe))?;
                let fields = summary.names().into_iter().zip(&table);
                let fields = fields.map(|(name, array)| Field::new(name, array.data_type().clone(), true));
                let mut writer = writer(output, fields.collect())?;
                writer.write(table)?;
                Ok((writer.finish()?, stats))
            }
        }
    }
}

fn other(side: Side) -> Side {
    if side == Side::Left { Side::Right } else { Side::Left }
}

pub fn has_right_columns(how: How) -> bool {
    !matches!(how, How::Semi | How::Anti)
}

fn keeps_unmatched_right(how: How) -> bool {
    matches!(how, How::Right | How::Full)
}
