//! The one or two files of points that a join reads, and errors put in terms of those files.

mod reading;

use std::path::{Path, PathBuf};

use nearjoin::{Flaw, Metric, Points, Side, Stats};
use nearjoin_io::{Coordinates, Layout, Part, Table, TableFile, with_values};

use crate::console::Console;
use crate::failure::{Failure, Result};
use crate::settings::Settings;
pub use reading::{ReadFlags, files};

/// The flags that choose the points.
#[derive(clap::Args)]
pub struct InputFlags {
    /// Points, one in each row: CSV, JSON Lines, .xlsx, Parquet, Arrow, .npy, .npz[:NAME] or vecs; a folder or a quoted pattern for several files; - for standard input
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

/// What a join asks of its inputs.
pub struct Needs<'a> {
    /// Whether the coordinates are a latitude and a longitude, which can be found by their names.
    pub geographic: bool,
    /// Chooses the columns to keep beside the coordinates.
    pub carry: Option<&'a mut ChooseCarried<'a>>,
}

/// Is given LEFT and RIGHT, which in a self-join are the same file, before any row is read.
pub type ChooseCarried<'a> = dyn FnMut([&TableFile; 2]) -> Result<[Carry; 2]> + 'a;

/// The positions of the columns to keep from one side.
#[derive(Default)]
pub struct Carry {
    pub columns: Vec<usize>,
    /// Kept too, and never coordinates unless they are named as such.
    pub keys: Vec<usize>,
}

impl InputFlags {
    pub fn is_self_join(&self) -> bool {
        self.right.is_none()
    }

    /// The files that will be read.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        files(&[Some(self.left.as_path()), self.right.as_deref()].into_iter().flatten().collect::<Vec<_>>())
    }

    /// Reads each input once. `room` is the most memory that the coordinates of one may take.
    pub fn read(&self, needs: Needs<'_>, room: u64, settings: &Settings) -> Result<Inputs<'_>> {
        let options = self.reading.options(settings, room)?;
        let left = TableFile::open(&self.left, &options[0])?;
        let right = self.right.as_ref().map(|path| TableFile::open(path, &options[1])).transpose()?;
        let carry = needs.carry.map(|choose| choose([&left, right.as_ref().unwrap_or(&left)]));
        let [mut left_carry, right_carry] = carry.transpose()?.unwrap_or_default();
        let read = |path, file: TableFile, columns, Carry { columns: carried, keys }, flag| {
            let coordinates = Coordinates { columns, geographic: needs.geographic, keys: &keys };
            match file.points(coordinates, &[&carried[..], &keys].concat()) {
                Ok((table, carried)) => Ok(Input { path, table, carried }),
                Err(error @ nearjoin_io::Error::Columns { .. }) => {
                    Err(Failure::BadInput(format!("{error} with {flag}")))
                }
                Err(error) => Err(error.into()),
            }
        };
        let Some((path, right)) = self.right.as_deref().zip(right) else {
            left_carry.columns.extend(right_carry.columns);
            left_carry.keys.extend(right_carry.keys);
            let left = read(self.left.as_path(), left, self.columns.as_deref(), left_carry, "--columns")?;
            return Ok(Inputs { left, right: None });
        };
        let left = read(&self.left, left, self.columns.as_deref(), left_carry, "--columns")?;
        let columns = self.right_columns.as_deref().or(self.columns.as_deref());
        let right = read(path, right, columns, right_carry, "--right-columns")?;
        if columns.is_none() {
            check_column_order(&left, &right)?;
        }
        Ok(Inputs { left, right: Some(right) })
    }
}

/// Columns pair up by position, which is surely a mistake when the same names come in another order.
fn check_column_order(left: &Input<'_>, right: &Input<'_>) -> Result<()> {
    // An array without rows may claim any width at all.
    if left.table.rows() == 0 || right.table.rows() == 0 {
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
    carried: Part,
}

impl Input<'_> {
    fn column_names(&self) -> Vec<String> {
        (0..self.table.columns()).map(|column| self.table.column_name(column).to_lowercase()).collect()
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
        let place = match self.table.place(row) {
            Some(line) if flaw == Flaw::ZeroVector => format!("row {row} ({line})"),
            None if flaw == Flaw::ZeroVector => format!("row {row}"),
            Some(line) => format!("row {row} ({line}), column {name:?}"),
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

    /// What [`Needs::carry`] chose. In a self-join both sides are one table, with the columns of both.
    pub fn table(&self, side: Side) -> &Part {
        &self.side(side).carried
    }

    /// The bytes of memory that they take.
    pub fn memory(&self) -> u64 {
        let memory = |input: &Input<'_>| input.table.memory() + input.carried.bytes() as u64;
        memory(&self.left) + self.right.as_ref().map_or(0, memory)
    }

    fn side(&self, side: Side) -> &Input<'_> {
        self.right.as_ref().filter(|_| side == Side::Right).unwrap_or(&self.left)
    }

    /// Rewords a join's error with the names of files, columns and flags.
    pub fn reword(&self, error: nearjoin::Error) -> Failure {
        match error {
            nearjoin::Error::InvalidValue { side, row, column, flaw, .. } => {
                Failure::BadInput(self.side(side).describe_flaw(row, column, flaw))
            }
            nearjoin::Error::WidthMismatch { left, right, .. } => Failure::BadInput(format!(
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
                let Input { path, table, .. } = self.side(side);
                console.warn(format_args!(
                    "{}: skipped {skipped} of {} rows for a missing, NaN or infinite coordinate{zeros}",
                    path.display(),
                    table.rows()
                ));
            }
        }
    }
}
