//! `nearjoin neighbors`.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch};
use nearjoin::{Cell, Column, Entries, How, Metric, NeighborList, Points, RangeJoin, Side, Stats};
use nearjoin_io::{Frame, Output, TableFormat, Trajectory};
use nearjoin_table::{Form, Further, Select, Target, columns};

use crate::failure::{Failure, Result, keep_failure};
use crate::input::{InputFlags, Needs, conclude};
use crate::output::{OutputFlags, WRITER_PART, Writer};
use crate::settings::Settings;
use crate::space::SpaceFlags;
use crate::watch::Watch;

pub const EXAMPLES: &str = "\
The result is left,right,shift_a,shift_b,shift_c,distance,dx,dy,dz, with a line for each image within E of each atom. The vector is
the right position, less the left, plus the shifts times the cell's vectors. An XYZ file adds the frame, and rows count through all frames.

Examples:
  nearjoin neighbors trajectory.xyz --eps 5 --half -o edges.parquet
  nearjoin neighbors atoms.csv --columns x,y,z --by frame --cell 40,40,40 --pbc T,T,F --eps 2.5";

/// The flags of a neighbour list.
#[derive(clap::Args)]
#[command(
    mut_arg("left", |file| file.value_name("FILE").help("Atoms: an XYZ or extended XYZ file of any number of frames, or any file of points in 3 columns")),
    mut_arg("right", |file| file.hide(true)),
    mut_arg("right_columns", |columns| columns.hide(true)),
    mut_arg("explain", |flag| flag.help("Before searching, print the plan for the atoms without their images")),
    mut_arg("output", |flag| flag.help(crate::output::TABLE_HELP))
)]
pub struct Neighbors {
    /// Largest distance of a neighbour, in the unit of the positions
    #[arg(long, value_name = "E", allow_hyphen_values = true)]
    eps: f64,
    /// The cell: three sides, or three vectors one after another [default: each frame's Lattice, or none]
    #[arg(long, value_name = "A,B,C", allow_hyphen_values = true, value_parser = parse_cell)]
    cell: Option<[[f64; 3]; 3]>,
    /// Whether the atoms repeat along each vector, such as T,T,F for a slab [default: each frame's pbc, or along all]
    #[arg(long, value_name = "T,T,T", value_parser = parse_pbc)]
    pbc: Option<[bool; 3]>,
    /// Keep one of each entry and its mirror
    #[arg(long)]
    half: bool,
    /// Rows that are equal in these columns are a structure of their own
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    by: Vec<String>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

fn parse_cell(text: &str) -> Result<[[f64; 3]; 3], &'static str> {
    let items = text.split([',', ' ']).filter(|item| !item.is_empty());
    match items.map(|item| item.parse().ok()).collect::<Option<Vec<f64>>>().as_deref() {
        Some(&[a, b, c]) => Ok([[a, 0.0, 0.0], [0.0, b, 0.0], [0.0, 0.0, c]]),
        Some(all) if all.len() == 9 => Ok([0, 1, 2].map(|row| [0, 1, 2].map(|x| all[3 * row + x]))),
        _ => Err("give 3 sides such as 10,10,12, or the 9 numbers of three vectors"),
    }
}

fn parse_pbc(text: &str) -> Result<[bool; 3], &'static str> {
    Frame::parse_pbc(text).ok_or("give T or F for all three vectors or for each, such as T,T,F")
}

/// The atoms, once they are read.
struct Atoms<'a> {
    positions: Points<'a>,
    keys: Option<Vec<Column<'a>>>,
    cells: Vec<Cell>,
    /// That of each, if they come from an XYZ file.
    frames: Option<&'a [u32]>,
    bytes: u64,
}

impl Neighbors {
    pub fn run(&self) -> Result<()> {
        let Self { input, settings, .. } = self;
        input.check_single("neighbors")?;
        let (format, watch) = (self.output.table_format("neighbors")?, Watch::start()?);
        let paths = input.paths()?;
        let (output, report) = self.output.open(&paths, &watch)?;
        let (output, stats) = match input.trajectory(settings, &watch)? {
            Some(trajectory) => self.of_trajectory(&paths[0], &trajectory, output, format, &watch)?,
            None => self.of_table(output, format, &watch)?,
        };
        watch.check()?;
        report.commit_with(output, &stats)
    }

    fn cell(&self, Frame { lattice, pbc }: Frame) -> Cell {
        let (vectors, pbc) =
            (self.cell.or(lattice), self.pbc.or(pbc.filter(|_| self.cell.is_none() || lattice.is_some())));
        Cell { vectors: vectors.unwrap_or_default(), pbc: pbc.unwrap_or([vectors.is_some(); 3]) }
    }

    fn of_trajectory(
        &self,
        path: &Path,
        trajectory: &Trajectory,
        output: Output,
        format: TableFormat,
        watch: &Watch,
    ) -> Result<(Output, Stats)> {
        let Trajectory { positions, frame_numbers, frames } = trajectory;
        if !self.by.is_empty() {
            return Err(Failure::BadInput(
                "each frame of an XYZ file is a structure already; leave out --by".into(),
            ));
        }
        let atoms = Atoms {
            positions: Points::new(positions, 3)?,
            keys: Some(vec![Column::numbers(frame_numbers)]),
            cells: frames.iter().map(|&frame| self.cell(frame)).collect(),
            frames: Some(frame_numbers),
            bytes: (size_of_val(&positions[..]) + size_of_val(&frame_numbers[..])) as u64,
        };
        let file = path.display();
        let reword = |error: nearjoin::Error| match error.into() {
            Failure::BadInput(reason) => Failure::BadInput(format!(
                "{file}: {reason}. Each frame has a cell, and cells and rows count from 0 through the file"
            )),
            other => other,
        };
        let (output, stats) = self.write(atoms, output, format, watch, reword)?;
        self.settings.console().warn_of(&stats);
        Ok((output, stats))
    }

    fn of_table(&self, output: Output, format: TableFormat, watch: &Watch) -> Result<(Output, Stats)> {
        let needs = Needs {
            by: (!self.by.is_empty()).then_some([&self.by[..]; 2]),
            further: Further::default(),
            prefer: None,
            unit: None,
            form: Form::Pairs(How::Inner, None),
            select: Select::Nothing,
            target: Target::Text,
            shows_rows: true,
        };
        let inputs = self.input.read(needs, &SpaceFlags::of(Metric::Euclidean), &self.settings, watch)?;
        let atoms = Atoms {
            positions: inputs.side(Side::Left).points()?,
            keys: inputs.keys.as_ref().map(|(_, [keys, _])| columns(keys)).transpose()?,
            cells: vec![self.cell(Frame { lattice: None, pbc: None })],
            frames: None,
            bytes: inputs.memory(),
        };
        let (output, stats) =
            self.write(atoms, output, format, watch, |error| inputs.reword(error).into())?;
        conclude(&inputs, &stats, self.settings.console()).map(|()| (output, stats))
    }

    fn write(
        &self,
        Atoms { positions, keys, cells, frames, bytes }: Atoms<'_>,
        output: Output,
        format: TableFormat,
        watch: &Watch,
        reword: impl Fn(nearjoin::Error) -> Failure,
    ) -> Result<(Output, Stats)> {
        let (settings, budget) = (&self.settings, self.settings.budget());
        let options = self.input.options(settings, bytes + budget / WRITER_PART, watch);
        if settings.explain {
            let join = keys
                .iter()
                .fold(RangeJoin::new(positions, self.eps), |join, keys| join.by(keys, keys))
                .options(options.clone());
            settings.console().show(&watch.during(false, || join.explain().map_err(&reword))?);
        }
        let list = NeighborList::new(positions, self.eps).cells(&cells).half(self.half).options(options);
        let list = keys.iter().fold(list, |list, keys| list.by(keys));
        let mut writer = Writer::new(output, format, table(&Entries::default(), frames).schema(), settings)?;
        let stats = watch.during(!settings.console().quiet && !self.output.is_terminal(), || {
            let mut failure = None;
            let outcome = list.stream(|entries| {
                keep_failure(writer.write(&table(entries, frames)).map_err(Failure::from), &mut failure)
            });
            failure.map_or_else(|| outcome.map_err(&reword), Err)
        })?;
        Ok((writer.finish()?, stats))
    }
}

fn table(
    Entries { left, right, shifts, distance, vectors, .. }: &Entries,
    frames: Option<&[u32]>,
) -> RecordBatch {
    let numbers = |rows: &[u32], number: &dyn Fn(u32) -> u32| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(rows.iter().map(|&row| number(row).into())))
    };
    let mut columns =
        Vec::from_iter(frames.map(|frames| ("frame", numbers(left, &|row| frames[row as usize]))));
    columns.extend([("left", numbers(left, &|row| row)), ("right", numbers(right, &|row| row))]);
    for (axis, name) in ["shift_a", "shift_b", "shift_c"].into_iter().enumerate() {
        columns.push((name, Arc::new(Int32Array::from_iter_values(shifts.iter().map(|shift| shift[axis])))));
    }
    columns.push(("distance", Arc::new(Float64Array::from(distance.clone()))));
    for (axis, name) in ["dx", "dy", "dz"].into_iter().enumerate() {
        columns.push((
            name,
            Arc::new(Float64Array::from_iter_values(vectors.iter().map(|vector| vector[axis]))),
        ));
    }
    RecordBatch::try_from_iter(columns).expect("the columns have one length")
}
