//! The one or two files of points that a join reads, and errors put in terms of those files.

use std::path::{Path, PathBuf};

use nearjoin::{Flaw, Metric, Points, Side, Stats};
use nearjoin_io::{Layout, Table, input_file, with_values};

use crate::console::Console;
use crate::failure::{Failure, Result};

/// The flags that choose the points.
#[derive(clap::Args)]
pub struct InputFlags {
    /// Points, one in each row: CSV, .npy, .npz[:NAME], .fvecs, .bvecs or .ivecs, gzipped or not
    left: PathBuf,
    /// Points to match against [default: LEFT against itself]
    right: Option<PathBuf>,
    /// Coordinate columns, by name or, in a file without names, by number from 0 [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Input")]
    columns: Option<Vec<String>>,
    /// Coordinate columns of RIGHT [default: as --columns]
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "right", help_heading = "Input")]
    right_columns: Option<Vec<String>>,
    /// Leave out rows with a missing, NaN or infinite coordinate, and zero vectors under cosine; the others keep their numbers
    #[arg(long, help_heading = "Input")]
    pub skip_invalid: bool,
}

impl InputFlags {
    pub fn is_self_join(&self) -> bool {
        self.right.is_none()
    }

    /// The files that will be read.
    pub fn paths(&self) -> Vec<&Path> {
        [Some(self.left.as_path()), self.right.as_deref()].into_iter().flatten().map(input_file).collect()
    }

    /// `room` is the most memory that the values of one file may take.
    pub fn read(&self, room: u64, console: Console) -> Result<Inputs<'_>> {
        let left = Input::read(&self.left, self.columns.as_deref(), "--columns", room, console)?;
        let Some(path) = &self.right else { return Ok(Inputs { left, right: None }) };
        let columns = self.right_columns.as_deref().or(self.columns.as_deref());
        let right = Input::read(path, columns, "--right-columns", room, console)?;
        if columns.is_none() {
            check_column_order(&left, &right)?;
        }
        Ok(Inputs { left, right: Some(right) })
    }
}

/// Columns pair up by position, which is surely a mistake when the same names come in another order.
fn check_column_order(left: &Input<'_>, right: &Input<'_>) -> Result<()> {
    // Only text has names, and an array without rows may claim any width at all.
    if left.table.line(0).is_none() || right.table.line(0).is_none() {
        return Ok(());
    }
    let [mut left_names, mut right_names] = [left, right].map(Input::column_names);
    let same_order = left_names == right_names;
    left_names.sort();
    right_names.sort();
    if same_order || left_names != right_names {
        return Ok(());
    }
    Err(Failure::BadInput(format!(
        "{} and {} have the same columns in different orders; match them by name with --columns",
        left.path.display(),
        right.path.display()
    )))
}

/// One file that has been read.
struct Input<'a> {
    path: &'a Path,
    table: Table,
}

impl<'a> Input<'a> {
    fn read(
        path: &'a Path,
        columns: Option<&[String]>,
        flag: &str,
        room: u64,
        console: Console,
    ) -> Result<Self> {
        let table = nearjoin_io::read_points_within(path, columns, room).map_err(|error| match error {
            nearjoin_io::Error::Columns { .. } => Failure::BadInput(format!("{error} with {flag}")),
            _ => error.into(),
        })?;
        for note in table.notes() {
            console.note(format_args!("{}: {note}", path.display()));
        }
        Ok(Self { path, table })
    }

    fn column_names(&self) -> Vec<String> {
        (0..self.table.columns()).map(|column| self.table.column_name(column)).collect()
    }

    fn points(&self) -> Result<Points<'_>> {
        let columns = self.table.columns();
        let points = with_values!(self.table.values(), values => match self.table.layout() {
            Layout::RowMajor => Points::new(values, columns),
            Layout::ColumnMajor => Points::column_major(values, columns),
        });
        points.map_err(|error| Failure::BadInput(format!("{}: {error}", self.path.display())))
    }

    fn describe_flaw(&self, row: usize, column: usize, flaw: Flaw) -> String {
        let name = self.table.column_name(column);
        let place = match self.table.line(row) {
            Some(line) if flaw == Flaw::ZeroVector => format!("row {row} (line {line})"),
            None if flaw == Flaw::ZeroVector => format!("row {row}"),
            Some(line) => format!("row {row} (line {line}), column {name:?}"),
            None => format!("row {row}, column {name}"),
        };
        let remedy =
            if flaw.can_skip() { "; correct it, or leave such rows out with --skip-invalid" } else { "" };
        format!("{}: {place}: {flaw}{remedy}", self.path.display())
    }
}

/// The files of one join.
pub struct Inputs<'a> {
    left: Input<'a>,
    right: Option<Input<'a>>,
}

impl Inputs<'_> {
    pub fn left(&self) -> Result<Points<'_>> {
        self.left.points()
    }

    /// `None` in a self-join.
    pub fn right(&self) -> Result<Option<Points<'_>>> {
        self.right.as_ref().map(Input::points).transpose()
    }

    /// The bytes of memory that they take.
    pub fn memory(&self) -> u64 {
        self.left.table.memory() + self.right.as_ref().map_or(0, |right| right.table.memory())
    }

    fn side(&self, side: Side) -> &Input<'_> {
        self.right.as_ref().filter(|_| side == Side::Right).unwrap_or(&self.left)
    }

    /// Rewords a join's error with the names of files, columns and flags.
    pub fn reword(&self, error: nearjoin::Error) -> Failure {
        match error {
            nearjoin::Error::InvalidValue { side, row, column, flaw } => {
                Failure::BadInput(self.side(side).describe_flaw(row, column, flaw))
            }
            nearjoin::Error::WidthMismatch { left, right } => Failure::BadInput(format!(
                "the numbers of columns differ: {left} in {} and {right} in {}; \
                 choose as many from each with --columns and --right-columns",
                self.left.path.display(),
                self.side(Side::Right).path.display()
            )),
            _ => error.into(),
        }
    }

    /// Says how many rows `--skip-invalid` left out.
    pub fn warn_of_skipped(&self, stats: &Stats, metric: Metric, console: Console) {
        let zeros = if metric == Metric::Cosine { ", or for being all zeros" } else { "" };
        for (side, skipped) in [(Side::Left, stats.skipped_left), (Side::Right, stats.skipped_right)] {
            if skipped > 0 {
                let Input { path, table } = self.side(side);
                console.warn(format_args!(
                    "{}: skipped {skipped} of {} rows for a missing, NaN or infinite coordinate{zeros}",
                    path.display(),
                    table.rows()
                ));
            }
        }
    }
}
