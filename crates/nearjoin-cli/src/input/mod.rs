//! The flags for the one or two files of points that a join reads.

mod messages;
mod reading;

use nearjoin::Options;
use std::path::PathBuf;

use nearjoin::{Metric, Side, Stats, Unit};
use nearjoin_io::{Input, Trajectory};
use nearjoin_table::{Columns, Form, Further, PointRequest, PointTables, Select, Target};

use crate::console::Console;
use crate::failure::{Failure, Result};
use crate::settings::Settings;
use crate::space::SpaceFlags;
use crate::watch::Watch;
pub use messages::Messages;
pub use reading::{ReadFlags, files};

/// The flags that choose the points.
#[derive(clap::Args)]
pub struct InputFlags {
    /// Points, one in each row: CSV, JSON Lines, .xlsx, Parquet, GeoParquet, Arrow, .npy, .npz[:NAME], .safetensors[:NAME], .fits[:NAME], VOTable, LAS, LAZ, PLY or vecs; a folder or a quoted pattern for several files; - for standard input
    left: PathBuf,
    /// Points to match against [default: LEFT against itself]
    right: Option<PathBuf>,
    /// Coordinate columns, by name or, in a file without names, by number from 0; or one column of lists [default: those that leave no doubt]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Input")]
    columns: Option<Vec<String>>,
    /// Coordinate columns of RIGHT [default: as --columns]
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "right", help_heading = "Input")]
    right_columns: Option<Vec<String>>,
    /// Leave out rows with a missing, NaN or infinite coordinate, and zero vectors under cosine; the others keep their numbers
    #[arg(long, help_heading = "Input")]
    pub skip_invalid: bool,
    #[command(flatten)]
    reading: ReadFlags,
}

/// What a command asks of its inputs beside their coordinates.
pub struct Needs<'a> {
    pub by: Option<[&'a [String]; 2]>,
    pub further: Further<'a>,
    pub prefer: Option<&'a str>,
    pub unit: Option<Unit>,
    pub form: Form<'a>,
    pub select: Select<'a>,
    pub target: Target,
    /// Whether the result names rows by their numbers, if its columns do.
    pub shows_rows: bool,
}

impl InputFlags {
    /// The engine's options, while the command itself holds so many bytes.
    pub fn options(&self, settings: &Settings, held: u64, watch: &Watch) -> Options {
        let memory = settings.budget().saturating_sub(held).max(Options::LEAST_MEMORY);
        settings.options().memory(memory).skip_invalid(self.skip_invalid).monitor(watch.monitor())
    }

    /// Refuses a second file, for a command of this name.
    pub fn check_single(&self, command: &str) -> Result<()> {
        let refusal = || Failure::BadInput(format!("{command} takes one input; leave out the second"));
        self.is_self_join().then_some(()).ok_or_else(refusal)
    }

    pub fn is_self_join(&self) -> bool {
        self.right.is_none()
    }

    /// The files that will be read.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        files(&[Some(self.left.as_path()), self.right.as_deref()].into_iter().flatten().collect::<Vec<_>>())
    }

    /// The frames of the first file, if that is an XYZ file.
    pub fn trajectory(&self, settings: &Settings, watch: &Watch) -> Result<Option<Trajectory>> {
        let messages = Messages::new(settings.console());
        let [options, _] = self.reading.options(settings, &messages, watch)?;
        let trajectory = Trajectory::read(&Input::file(&self.left, options));
        watch.check()?;
        messages.finish(false);
        if self.columns.is_some() && matches!(trajectory, Ok(Some(_))) {
            return Err(Failure::BadInput(
                "an XYZ file says where its positions are; leave out --columns".into(),
            ));
        }
        Ok(trajectory?)
    }

    pub fn read(
        &self,
        needs: Needs<'_>,
        space: &SpaceFlags,
        settings: &Settings,
        watch: &Watch,
    ) -> Result<PointTables> {
        let messages = Messages::new(settings.console());
        let [left, right] = self.reading.options(settings, &messages, watch)?;
        let Needs { by, further, prefer, unit, form, select, target, shows_rows } = needs;
        let request = PointRequest {
            left: Input::file(&self.left, left),
            right: self.right.as_ref().map(|path| Input::file(path, right)),
            columns: [
                self.columns.as_deref().map_or(Columns::Unnamed, Columns::Named),
                self.right_columns.as_deref().map_or(Columns::AsLeft, Columns::Named),
            ],
            flags: ["--columns", "--right-columns"],
            metric: space.metric,
            unit,
            width: space.width(),
            packing: None,
            by,
            further,
            prefer,
            form,
            select,
            target,
        };
        let tables = request.read();
        watch.check()?;
        let tables = tables?;
        if tables.metric == Some(Metric::Haversine) && tables.unit.is_none() {
            settings.console().note("distances are in km; --unit chooses another unit");
        }
        messages.finish(shows_rows && tables.selection.has_row_numbers());
        Ok(tables)
    }
}

/// Passes on the warnings of a join, and says how many rows `--skip-invalid` left out. It fails if an input has changed.
pub fn conclude(tables: &PointTables, stats: &Stats, console: Console) -> Result<()> {
    tables.check_unchanged()?;
    console.warn_of(stats);
    let zeros = if tables.metric == Some(Metric::Cosine) { ", or for being all zeros" } else { "" };
    for (side, skipped) in [(Side::Left, stats.skipped_left), (Side::Right, stats.skipped_right)] {
        if skipped > 0 {
            let (name, rows) = (tables.side(side).input.name().display(), tables.side(side).table.rows());
            console.warn(format_args!(
                "{name}: skipped {skipped} of {rows} rows for a missing, NaN or infinite coordinate{zeros}"
            ));
        }
    }
    Ok(())
}
