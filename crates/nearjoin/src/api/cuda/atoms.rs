//! Neighbour lists that stay on a card. The kernels are in `atoms.cu`.
//!
//! Positions that lie there get their images there too, and the ordinary join's lists become entries. So do keys that number
//! the structures. The host sees the cells, some sizes, and a sample for the plan.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Allowance, Buffer, Module, Program, Shape, Stream};

use super::input::sample_of;
use super::keys::CardKeys;
use super::output::{CardArray, CardLists, allocate};
use crate::algorithms::{Asked, Structures, image_query, too_far};
use crate::api::neighbor_list::NeighborList;
use crate::backend::{DeviceLists, Output, TableView, Task, address, programs};
use crate::data::{OnCard, RowGroups, Stored, Table};
use crate::execute::Sides;
use crate::runtime::{Error, Result, Stats};

/// The rows of each side that the planner gets to see.
const SAMPLED_ROWS: usize = 512;
/// As in `atoms.cu`.
const NO_CELL: u32 = u32::MAX;

/// What [`NeighborList::entries`] returns, on the first card that its options name. Shifts and vectors are flat.
#[allow(missing_docs)]
pub struct CardEntries {
    pub left: CardArray<u32>,
    pub right: CardArray<u32>,
    pub shifts: CardArray<i32>,
    pub distance: CardArray<f64>,
    pub vectors: CardArray<f64>,
}

/// `Atoms` in `atoms.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct AtomsView {
    positions: TableView,
    lattices: u64,
    numbers: u64,
    homes: u64,
    moved: u64,
    slacks: u64,
    count: u64,
}

/// `Lists` in `atoms.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ListsView {
    images: u64,
    entries: u64,
    offsets: u64,
    eps: f64,
    first: u32,
    count: u32,
    half: u32,
    padding: u32,
}

pub fn program() -> Program {
    programs::program(include_str!("atoms.cu"), &[])
}

impl CardEntries {
    /// Positions on the host get their entries there. Only those on the card may have `keys` there.
    pub fn of(list: &NeighborList<'_>, keys: Option<&CardKeys>) -> Result<(Self, Stats)> {
        if list.request.left.is_on_card() {
            let structures = Structures::new(&list.request, &list.asked(), keys.map(|keys| &keys.sizes[..]))?;
            return on_card(&structures, keys, list.asked());
        }
        let ((entries, stats), options) = (list.entries()?, &list.request.options);
        let own = Self {
            left: CardLists::upload(&entries.left, options)?,
            right: CardLists::upload(&entries.right, options)?,
            shifts: CardLists::upload(entries.shifts.as_flattened(), options)?,
            distance: CardLists::upload(&entries.distance, options)?,
            vectors: CardLists::upload(entries.vectors.as_flattened(), options)?,
        };
        Ok((own, stats))
    }

    fn allocate(card: &Allowance, len: usize) -> Result<Self> {
        Ok(Self {
            left: allocate(card, len)?,
            right: allocate(card, len)?,
            shifts: allocate(card, 3 * len)?,
            distance: allocate(card, len)?,
            vectors: allocate(card, 3 * len)?,
        })
    }

    /// `Entries` in `atoms.cu`, from some entry on.
    fn view(&self, first: usize) -> [u64; 5] {
        let Self { left, right, shifts, distance, vectors } = self;
        [left.at(first), right.at(first), shifts.at(3 * first), distance.at(first), vectors.at(3 * first)]
    }

    fn concat(mut parts: Vec<Self>, stream: &Stream) -> Result<Self> {
        if let [_] = parts[..] {
            return Ok(parts.remove(0));
        }
        let (all, mut len) =
            (Self::allocate(stream.allowance(), parts.iter().map(|part| part.left.len()).sum())?, 0);
        for part in &parts {
            let [left, right, shifts, distance, vectors] = all.view(len);
            stream
                .copy(&part.left, left)
                .and(stream.copy(&part.right, right))
                .and(stream.copy(&part.shifts, shifts))?;
            stream.copy(&part.distance, distance).and(stream.copy(&part.vectors, vectors))?;
            len += part.left.len();
        }
        stream.finish()?;
        Ok(all)
    }
}

/// The atoms at home, and their images.
struct Placed {
    view: AtomsView,
    images: Buffer<[u32; 4]>,
    /// The two sides of the join.
    sides: [OnCard; 2],
    slack: f64,
    _floats: [Buffer<f64>; 4],
    _homes: Buffer<[i32; 3]>,
    _numbers: [Option<Buffer<u32>>; 3],
}

impl Placed {
    fn new(
        Structures { table, lattices, numbers, .. }: &Structures<'_>,
        keys: Option<&CardKeys>,
        stream: &Stream,
        module: Module,
    ) -> Result<Self> {
        let (rows, shape) = (table.rows, Shape::covering(table.rows));
        let number = |row: u32| {
            if table.usable.contains(row) { numbers.get(row as usize).copied().unwrap_or(0) } else { NO_CELL }
        };
        let own = (table.skipped() > 0).then(|| Vec::from_iter((0..rows as u32).map(number)));
        let upload = |numbers: &[u32]| (!numbers.is_empty()).then(|| stream.upload(numbers)).transpose();
        let (numbers, groups) = (upload(own.as_deref().unwrap_or(numbers))?, upload(table.group_numbers())?);
        let there = keys.map(|keys| keys.numbers.at(0));
        let of_atoms = there.or(groups.as_ref().map(|own| own.at(0)));
        let (cells, slacks) =
            (stream.upload::<f64>(bytemuck::cast_slice(lattices))?, stream.zeros(lattices.len())?);
        let (homes, moved) = (stream.allocate(rows)?, stream.allocate(3 * rows)?);
        let view = AtomsView {
            positions: TableView::bare(
                table.on_card().map_or(0, |own| own.values),
                3,
                table.values.is_wide(),
            ),
            lattices: cells.at(0),
            numbers: there.filter(|_| lattices.len() > 1).unwrap_or(address(&numbers)),
            homes: homes.at(0),
            moved: moved.at(0),
            slacks: slacks.at(0),
            count: rows as u64,
        };
        let (outcome, counts, list) =
            (stream.zeros::<u64>(2)?, stream.allocate(rows)?, module.kernel("list_images")?);
        stream.launch(module.kernel("place_atoms")?, shape, &[&view, &outcome])?;
        stream.launch(list, shape, &[&view, &outcome, &counts, &0u64, &0u64, &0u64, &0u64, &0u64])?;
        let starts = stream.prefix_sums(&counts)?;
        let ([count], [slack, homeless]) =
            (stream.read(&starts, rows)?.map(|count| count as usize), stream.read(&outcome, 0)?);
        if homeless != 0 {
            return Err(too_far(!homeless as u32));
        }
        let (images, positions) = (stream.allocate(count)?, stream.allocate(3 * count)?);
        let image_groups = of_atoms.map(|_| stream.allocate(count)).transpose()?;
        let of_images = image_groups.as_ref().map(|own| own.at(0));
        let numbered = [of_atoms, of_images].map(|groups| groups.unwrap_or(0));
        stream.launch(
            list,
            shape,
            &[&view, &outcome, &counts, &starts, &images, &positions, &numbered[0], &numbered[1]],
        )?;
        let side = |values: &Buffer<f64>, groups: Option<u64>| {
            let sample = sample_of(stream, values.at(0), &None, [values.len() / 3, 3], true, SAMPLED_ROWS)?;
            Ok::<_, Error>(OnCard { values: values.at(0), lengths: 0, groups, sample })
        };
        Ok(Self {
            view,
            images,
            sides: [side(&moved, of_atoms)?, side(&positions, of_images)?],
            slack: f64::from_bits(slack),
            _floats: [cells, slacks, moved, positions],
            _homes: homes,
            _numbers: [numbers, groups, image_groups],
        })
    }

    /// The entries of the atoms from `first` on.
    fn expand(
        &self,
        lists: &DeviceLists<'_>,
        first: u32,
        asked: Asked<'_>,
        module: Module,
    ) -> Result<CardEntries> {
        let (stream, offsets) = (lists.drain(), lists.offsets().expect("they are of a range join"));
        let count = offsets.len() - 1;
        let view = ListsView {
            images: self.images.at(0),
            entries: lists.right.at(0),
            offsets: offsets.at(0),
            eps: asked.eps,
            first,
            count: count as u32,
            half: asked.half.into(),
            padding: 0,
        };
        let (kernel, shape, counts) =
            (module.kernel("expand")?, Shape::covering(16 * count), stream.allocate(count)?);
        stream.launch(kernel, shape, &[&self.view, &view, &counts, &0u64, &[0u64; 5]])?;
        let starts = stream.prefix_sums(&counts)?;
        let [len] = stream.read(&starts, count)?;
        let entries = CardEntries::allocate(stream.allowance(), len as usize)?;
        stream.launch(kernel, shape, &[&self.view, &view, &counts, &starts, &entries.view(0)])?;
        stream.finish()?;
        Ok(entries)
    }
}

fn on_card(
    structures: &Structures<'_>,
    keys: Option<&CardKeys>,
    asked: Asked<'_>,
) -> Result<(CardEntries, Stats)> {
    let Structures { call, geometry, table, .. } = structures;
    let (context, stream) = (call.context(), &Stream::new(call.backends.accelerators[0].open()?)?);
    let mut parts = Vec::new();
    if table.usable.len() > 0 {
        let module = context.recorder.time("compile", || stream.card().module(&program()))?;
        let placed = &context.stage("prepare", || Placed::new(structures, keys, stream, module))?;
        let side = |side: usize, rows: usize| Table {
            groups: table
                .groups
                .as_ref()
                .map(|own| RowGroups { numbers: Vec::new().into(), sizes: own.sizes.unbounded() }),
            ..Table::valid(Stored::OnCard(&placed.sides[side]), Vec::new(), rows, 3)
        };
        let left = Table { usable: table.usable.clone(), ..side(0, table.rows) };
        let sides = Sides::new(left, Some(side(1, placed.images.len())), geometry);
        sides.run(image_query(asked.eps, placed.slack), &call.backends, context, &mut |join| {
            let task = Task { stays_on_device: true, ..join.task(join.rows, Output::SortedLists)? };
            join.scheduler.start(task)?.finish(|slice, context| {
                let lists = slice.lists.as_deref().and_then(|lists| lists.on_device());
                let lists =
                    lists.ok_or_else(|| Error::Device("the GPU failed while it held the result".into()))?;
                let expand = || placed.expand(lists, slice.span.start, asked, module);
                context.recorder.time("vectors", expand).map(|entries| parts.push(entries))
            })?;
            Ok(0)
        })?;
    }
    let entries = CardEntries::concat(parts, stream)?;
    let stats = call.finish(entries.left.len() as u64);
    Ok((entries, stats))
}
