//! Neighbour lists for atoms in periodic cells.
//!
//! Each atom is moved into its cell, and joined against all images that lie in reach of that: an ordinary range join, whose `eps`
//! allows for the rounding of the moves. The `entries` then get their vectors from the atoms' own positions, and those decide.

mod entries;
mod lattice;

use rayon::prelude::*;

use crate::backend::{Call, Output};
use crate::data::{GroupSizes, How, Query, RowGroups, Rows, Stored, Table, Value, batch_pairs};
use crate::execute::{Request, Sides};
use crate::runtime::{Context, Error, Result, Stats};
use crate::space::{Geometry, SpaceOptions};
pub use entries::Entries;
use entries::Expansion;
pub use lattice::Cell;
use lattice::{Lattice, Shift, Vector};

/// What an atom and an image take, beside their index.
const ATOM_BYTES: u64 = 80;
const IMAGE_BYTES: f64 = 64.0;
/// The atoms or images in one parallel task.
const CHUNK: usize = 1 << 11;
const FEW_ON_CARD: usize = 1 << 17;

#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub eps: f64,
    /// One for all atoms, or one for each group.
    pub cells: &'a [Cell],
    pub half: bool,
}

type Take<'t> = &'t mut dyn FnMut(&Entries) -> std::io::Result<()>;

#[derive(Clone, Copy)]
struct Atom {
    position: Vector,
    /// It takes the atom into its cell.
    home: Shift,
    lattice: u32,
}

/// They are in the order of their atoms, and then of their shifts.
#[derive(Clone, Copy)]
struct Image {
    atom: u32,
    shift: Shift,
}

/// The checked atoms of a request, and their cells.
pub struct Structures<'a> {
    pub call: Call,
    pub geometry: Geometry,
    pub table: Table<'a>,
    pub lattices: Vec<Lattice>,
    /// Each row's cell, if there are several.
    pub numbers: Vec<u32>,
    /// About how many images are in reach.
    pub images: f64,
}

impl<'a> Structures<'a> {
    /// If their keys lie on a card, there are `sizes`: the atoms that have each key from 0 on.
    pub fn new(
        request: &'a Request<'_>,
        &Asked { eps, cells, .. }: &Asked<'_>,
        sizes: Option<&[u32]>,
    ) -> Result<Self> {
        let refuse = |reason: String| Err(Error::InvalidArgument(reason));
        if request.options.space != SpaceOptions::default() {
            return refuse("a neighbour list has Euclidean distances in its cell; leave out the metric, the unit and the box".into());
        }
        if request.left.columns() != 3 {
            return refuse(format!(
                "positions have 3 columns, and these have {}; choose x, y and z",
                request.left.columns()
            ));
        }
        request.options.space.metric.check_radius("eps", eps)?;
        let lattice = |(number, cell)| {
            Lattice::new(cell, eps, &|| {
                if cells.len() == 1 { "the cell".into() } else { format!("cell {number}") }
            })
        };
        let lattices = cells.iter().enumerate().map(lattice).collect::<Result<Vec<_>>>()?;

        // The host has so little to do for few atoms on a card that other threads would only be waited for.
        let is_brief = request.left.is_on_card() && request.left.rows() <= FEW_ON_CARD;
        let call = Call::new(&request.options, if is_brief { 0 } else { 32 * request.left.rows() })?;
        let geometry = Geometry::new(&request.options.space, 3)?;
        let Sides { left: mut table, .. } = request.sides(&geometry, &call)?;
        let keys = request.keys.as_ref().map_or(&[][..], |[keys, _]| keys);
        if keys.iter().any(|key| key.has_nulls(0..table.rows)) {
            table.usable = Rows::List(
                table
                    .usable
                    .iter()
                    .filter(|&row| keys.iter().all(|key| !key.is_null(row as usize)))
                    .collect(),
            );
        }
        let numbers = sizes.map_or_else(|| cell_numbers(request, &table, cells.len()), |_| Ok(Vec::new()))?;
        if let Some(sizes) = sizes {
            let both = Vec::from_iter(sizes.iter().map(|&size| [size; 2]));
            let sizes = GroupSizes::new(&both, both.len() as u32, [table.rows; 2]);
            table.groups = Some(RowGroups { numbers: Vec::new().into(), sizes });
        }
        let each = Vec::from_iter(lattices.iter().map(Lattice::images));
        let images = match (&each[..], sizes) {
            (&[only], _) => only * table.usable.len() as f64,
            (_, Some(sizes)) => each.iter().zip(sizes).map(|(each, &size)| each * f64::from(size)).sum(),
            _ => table.usable.iter().map(|row| each[numbers[row as usize] as usize]).sum(),
        };
        if images > f64::from(1 << 30) {
            return refuse(format!(
                "the atoms have about {images:.1e} images in reach, and the limit is 2^30; lower eps, or give fewer at a time"
            ));
        }
        Ok(Self { call, geometry, table, lattices, numbers, images })
    }
}

/// The join of the moved atoms with their images, given the largest slack of any.
pub fn image_query(eps: f64, slack: f64) -> Query {
    Query::within(eps + 4.0 * slack + 1e-12 * eps + 1e-140, false, How::Inner)
}

/// For a row that has no home.
pub fn too_far(row: u32) -> Error {
    Error::InvalidArgument(format!(
        "row {row} lies too many cells away for 32-bit shifts, or its cell is far too long for its width; wrap the positions into the \
         cell, or switch the long axis off in pbc"
    ))
}

/// Appends to `entries` batch by batch, and hands each batch to any `take`, which then empties them.
pub fn neighbor_list(
    request: &Request<'_>,
    asked @ Asked { eps, half, .. }: Asked<'_>,
    entries: &mut Entries,
    mut take: Option<Take<'_>>,
) -> Result<Stats> {
    let Structures { call, geometry, table, lattices, numbers, images: expected } =
        Structures::new(request, &asked, None)?;
    let context = call.context();
    let mut held = context.budget.reserve(ATOM_BYTES * table.rows as u64, "the place of each atom")?;
    let (atoms, slacks) = context.stage("prepare", || place(&table, &numbers, &lattices))?;
    context.budget.require((IMAGE_BYTES * expected) as u64, "the images of the atoms")?;
    held.add((IMAGE_BYTES * expected) as u64);
    let images = images_of(&table.usable, &atoms, &lattices, &slacks, expected, context)?;
    let (left, right) = tables(&table, &atoms, &images, &lattices, context);
    context.progress.check()?;

    let (expansion, mut count) =
        (Expansion { atoms: &atoms, images: &images, lattices: &lattices, eps, half }, 0);
    Sides::new(left, Some(right), &geometry).run(
        image_query(eps, slacks.iter().copied().fold(0.0, f64::max)),
        &call.backends,
        context,
        &mut |join| {
            let task = join.task(join.rows, Output::SortedLists)?;
            let (mut room, guess) =
                (context.budget.hold(0), task.expected_pairs() / if half { 2.0 } else { 1.0 });
            if take.is_none() && join.guessed(join.rows).is_none() {
                entries.reserve((1.05 * guess) as usize, &mut room)?;
            }
            join.scheduler.reduce(task, |lists| {
                // A stream keeps to a small share of the budget.
                let most = if take.is_some() { batch_pairs(context.budget) / 4 } else { u64::MAX };
                for rows in lists.runs(most) {
                    count +=
                        context.stage("vectors", || expansion.append(&lists, rows, entries, &mut room))?;
                    if let Some(take) = &mut take {
                        take(entries).map_err(Error::Sink)?;
                        entries.truncate(0);
                    }
                }
                Ok(())
            })
        },
    )?;
    Ok(call.finish(count))
}

/// The cell of each row, if there are several: that of its key's number, or else that of its key's rank.
fn cell_numbers(request: &Request<'_>, table: &Table<'_>, cells: usize) -> Result<Vec<u32>> {
    let refuse = |reason: &str| Err(Error::InvalidArgument(format!("there are {cells} cells, {reason}")));
    let keys = match &request.keys {
        _ if cells == 1 => return Ok(Vec::new()),
        None => return refuse("and no keys; give one cell, or say with by which cell each atom is in"),
        Some([keys, _]) => keys,
    };
    let number = |row: usize| match keys[0].value(row) {
        Value::Integer(number) if keys.len() == 1 && (0..cells as i128).contains(&number) => {
            Some(number as u32)
        }
        Value::Null => Some(0),
        _ => None,
    };
    let mut numbers = Vec::with_capacity(table.rows);
    numbers.extend((0..table.rows).map_while(number));
    if numbers.len() == table.rows {
        return Ok(numbers);
    }
    // Groups are numbered as they first appear, which leaves no doubt if that is the order of their keys too.
    let mut firsts = Vec::<u32>::new();
    for row in (0..table.rows as u32).filter(|&row| keys.iter().all(|key| !key.is_null(row as usize))) {
        firsts.extend((table.group(row) as usize == firsts.len()).then_some(row));
    }
    let rises = |&a: &u32, &b: &u32| {
        keys.iter()
            .map(|key| key.falling(b, a))
            .find(|order| order.is_ne())
            .is_some_and(|order| order.is_lt())
    };
    if firsts.len() == cells && firsts.is_sorted_by(rises) {
        return Ok(table.group_numbers().iter().map(|&group| group.min(cells as u32 - 1)).collect());
    }
    refuse(&format!(
        "and {} keys; give each atom the number of its cell as its key, counting from 0, or as many keys as cells in ascending order",
        firsts.len()
    ))
}

/// Also the largest slack in each cell.
fn place(table: &Table<'_>, numbers: &[u32], lattices: &[Lattice]) -> Result<(Vec<Atom>, Vec<f64>)> {
    let (mut atoms, mut slacks) =
        (vec![Atom { position: [0.0; 3], home: [0; 3], lattice: 0 }; table.rows], vec![0.0; lattices.len()]);
    for row in table.usable.iter() {
        let (position, lattice) =
            ([0, 1, 2].map(|x| table.value(row, x)), numbers.get(row as usize).copied().unwrap_or(0));
        let (home, slack) = lattices[lattice as usize].home(position).ok_or_else(|| too_far(row))?;
        atoms[row as usize] = Atom { position, home, lattice };
        slacks[lattice as usize] = slack.max(slacks[lattice as usize]);
    }
    Ok((atoms, slacks))
}

fn images_of(
    rows: &Rows,
    atoms: &[Atom],
    lattices: &[Lattice],
    slacks: &[f64],
    expected: f64,
    context: Context<'_>,
) -> Result<Vec<Image>> {
    let step = ((CHUNK * rows.len()) as f64 / expected) as usize + 1;
    let chunk = |first: usize| {
        let (mut images, mut shifts) = (Vec::new(), Vec::new());
        for atom in (first..rows.len())
            .take(if context.progress.cancelled() { 0 } else { step })
            .map(|place| rows.get(place))
        {
            let Atom { position, home, lattice } = atoms[atom as usize];
            lattices[lattice as usize].add_images(position, home, slacks[lattice as usize], &mut shifts);
            images.extend(shifts.drain(..).map(|shift| Image { atom, shift }));
        }
        images
    };
    let chunks: Vec<_> =
        context.stage("prepare", || (0..rows.len()).into_par_iter().step_by(step).map(chunk).collect());
    context.progress.check().map(|()| chunks.concat())
}

/// The atoms in their cells, and the images.
fn tables(
    table: &Table<'_>,
    atoms: &[Atom],
    images: &[Image],
    lattices: &[Lattice],
    context: Context<'_>,
) -> (Table<'static>, Table<'static>) {
    let moved = |atom: &Atom, shift: Shift| {
        lattices.get(atom.lattice as usize).map_or([0.0; 3], |own| own.moved(atom.position, shift))
    };
    let positions: [Vec<Vector>; 2] = context.stage("prepare", || {
        [
            atoms.par_iter().with_min_len(CHUNK).map(|atom| moved(atom, atom.home)).collect(),
            images
                .par_iter()
                .with_min_len(CHUNK)
                .map(|image| moved(&atoms[image.atom as usize], image.shift))
                .collect(),
        ]
    });
    let [mut left, mut right] = positions.map(|own| {
        let rows = own.len();
        Table::valid(Stored::F64(own.into_flattened().into()), Vec::new(), rows, 3)
    });
    left.usable = table.usable.clone();
    if table.groups.is_some() {
        let of_images = images.iter().map(|image| table.group(image.atom)).collect();
        [left.groups, right.groups] =
            RowGroups::of_numbers([table.group_numbers().to_vec(), of_images]).map(Some);
    }
    (left, right)
}
