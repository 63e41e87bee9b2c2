//! The one or two files of points that a join reads, and errors put in terms of those files.

use std::path::{Path, PathBuf};

use arrow_schema::Field;
use nearjoin::{Flaw, Metric, Points, Side, Stats};
use nearjoin_io::{Layout, Part, Table, TableFile, input_file, with_values};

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

/// What a join asks of its inputs.
#[derive(Default)]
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

/// The columns that were kept from one input.
pub struct Carried {
    /// All the columns of the file.
    pub fields: Vec<Field>,
    /// Every row of those that were kept.
    pub part: Part,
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
    pub fn read(&self, needs: Needs<'_>, room: u64, console: Console) -> Result<Inputs<'_>> {
        let paths = self.paths();
        let mut chosen = [self.columns.clone(), self.right_columns.clone().or(self.columns.clone())];
        let mut carried = Vec::new();
        if needs.carry.is_some() || needs.geographic {
            let files = paths.iter().map(|path| TableFile::open(path, &[])).collect::<Result<Vec<_>, _>>()?;
            let both = [&files[0], &files[files.len() - 1]];
            let mut carry = needs.carry.map(|choose| choose(both)).transpose()?.unwrap_or_default();
            if self.is_self_join() {
                let Carry { columns, keys } = std::mem::take(&mut carry[1]);
                carry[0].columns.extend(columns);
                carry[0].keys.extend(keys);
            }
            for ((file, carry), chosen) in files.into_iter().zip(carry).zip(&mut chosen) {
                let fields = file.fields().to_vec();
                let names = || fields.iter().map(|field| field.name().clone());
                if chosen.is_none() && needs.geographic {
                    let named = |usual: &[&str]| names().find(|name| usual.contains(&&*name.to_lowercase()));
                    let pair =
                        named(&["lat", "latitude", "dec"]).zip(named(&["lon", "lng", "longitude", "ra"]));
                    *chosen = pair.map(|(latitude, longitude)| vec![latitude, longitude]);
                }
                if chosen.is_none() && !carry.keys.is_empty() {
                    let others = names().enumerate().filter(|(position, _)| !carry.keys.contains(position));
                    *chosen = Some(others.map(|(_, name)| name).collect());
                }
                let part = file.read(&[carry.columns, carry.keys].concat())?.whole()?;
                carried.push(Carried { fields, part });
            }
        }
        let left = Input::read(&self.left, chosen[0].as_deref(), "--columns", room, console)?;
        let Some(path) = &self.right else { return Ok(Inputs { left, right: None, carried }) };
        let right = Input::read(path, chosen[1].as_deref(), "--right-columns", room, console)?;
        if chosen[1].is_none() {
            check_column_order(&left, &right)?;
        }
        Ok(Inputs { left, right: Some(right), carried })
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
    carried: Vec<Carried>,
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
    pub fn table(&self, side: Side) -> &Carried {
        &self.carried[(side as usize).min(self.carried.len() - 1)]
    }

    /// The bytes of memory that they take.
    pub fn memory(&self) -> u64 {
        let carried: usize = self.carried.iter().map(|carried| carried.part.bytes()).sum();
        self.left.table.memory()
            + self.right.as_ref().map_or(0, |right| right.table.memory())
            + carried as u64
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
