//! Points that another library holds on a card. The kernels are in `resident.cu`.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Allowance, Buffer, Card, Module, Shape, Stream};

use super::program;
use crate::backend::{Call, TableView, address};
use crate::data::{MOST_COLUMNS, OnCard, Pairing, Points, Query, Rows, Stored, Table};
use crate::options::Options;
use crate::runtime::{Result, Tune, host};
use crate::space::{Base, EqualRows, Format, Geometry, Islands, Problem, TWINS_TO_TRIM};

/// The values that the planner gets to see, and its rows at least and at most.
const SAMPLED_VALUES: usize = 1 << 21;
const SAMPLED_ROWS: [usize; 2] = [512, 1 << 14];
/// With so large a share of their pairs on islands, rows are worth a trip to the host.
const ISLAND_SHARE: f64 = 2e-3;

/// The types that a card converts by itself. The values are shared with the kernels.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Number {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    U8,
}

/// A matrix that another library holds on a card.
#[derive(Clone, Copy)]
pub struct CardMatrix {
    /// Of its first value.
    pub address: u64,
    /// The type of its values.
    pub number: Number,
    /// Its rows and its columns.
    pub shape: [usize; 2],
    /// The values from one row to the next, and from one column to the next.
    pub steps: [i64; 2],
}

/// The same as the kernels have it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Strided {
    values: u64,
    steps: [i64; 2],
    columns: u32,
    kind: u32,
}

/// Valid points on the first card that some options name. They serve a range join, a search for the nearest rows or DBSCAN,
/// under those options and on that card. The caller keeps the values alive and unchanged.
pub struct CardPoints {
    rows: OnCard,
    shape: [usize; 2],
    _copies: (Option<Buffer<u32>>, Option<Buffer<f64>>),
}

/// Waits for all work on a card, on whatever stream.
pub fn wait_for(gpu: usize) -> Result<()> {
    Ok(Card::attach(gpu)?.finish()?)
}

/// Copies so many bytes from a card. A wrong address can fault the card, but not the host.
pub fn download(gpu: usize, address: u64, bytes: usize) -> Result<Vec<u8>> {
    let call = Call::new(&Options::new(), bytes / 4)?;
    call.context().budget.require(bytes as u64, "the copy of an array from the GPU")?;
    let (stream, mut copy) = (Stream::new(&Allowance::unlimited(Card::attach(gpu)?))?, host::roomy(bytes));
    call.context().pool.run(|| stream.download_from(address, &mut copy.spare_capacity_mut()[..bytes]))?;
    // SAFETY: the download filled them.
    unsafe { copy.set_len(bytes) };
    Ok(copy)
}

impl CardPoints {
    /// Other inputs need `beside` bytes there. Unless they `are_joined` themselves, they are only checked.
    ///
    /// Returns `None` where the host has work to do: on a flaw, a value outside its box, an embedding, masses of equal rows,
    /// islands, or too little room for an index.
    pub fn new(
        CardMatrix { address: values, number: kind, shape, steps }: CardMatrix,
        beside: usize,
        are_joined: bool,
        options: &Options,
    ) -> Result<Option<Self>> {
        let [rows, columns] = shape;
        if !(1..=i32::MAX as usize).contains(&rows) || !(1..=MOST_COLUMNS).contains(&columns) {
            return Ok(None);
        }
        let (call, geometry) = (
            Call::new(options, if are_joined { rows * columns } else { 0 })?,
            Geometry::new(&options.space, columns)?,
        );
        let context = call.context();
        if geometry.space.embedding().is_some()
            || geometry.space.limit().is_some()
            || geometry.scoring().is_some()
            || context.tune.block_rows.is_some()
        {
            return Ok(None);
        }
        let Ok(card) = call.backends.accelerators[0].open() else { return Ok(None) };
        // Rows are read 16 bytes at a time.
        let in_order = steps[0] == columns as i64 && (steps[1] == 1 || columns == 1);
        let usable = matches!(kind, Number::F32 | Number::F64) && in_order && values % 16 == 0;
        let width = if kind == Number::F64 { 2 * columns } else { columns };
        let needed = rows * (4 * (columns + columns.min(64)) + 128 + if usable { 0 } else { 4 * width });
        if needed + beside > card.available()? / 5 * 3 {
            return Ok(None);
        }
        let strided = Strided { values, steps, columns: columns as u32, kind: kind as u32 };
        let reader =
            Reader { stream: Stream::new(card)?, module: card.card().module(&program())?, shape, width };
        let points = context.pool.run(|| reader.read(strided, usable, are_joined, &geometry))?;
        Ok(points.filter(|points| {
            !are_joined || !context.pool.run(|| points.need_sorting_out(geometry, context.tune))
        }))
    }

    /// Whether their sample has masses of equal rows, or islands.
    fn need_sorting_out(&self, geometry: Geometry, tune: &Tune) -> bool {
        let [rows, columns] = self.shape;
        let may_have_islands = Islands::may_matter(&geometry, columns, rows as f64 * rows as f64, tune);
        let has_islands = || {
            let base = Base::new(
                Table::valid(Stored::OnCard(&self.rows), Vec::new(), rows, columns),
                None,
                geometry,
                true,
            );
            let query = Query { eps: 0.0, k: None, pairing: Pairing::All, connects: false };
            Islands::likely_share(&Problem::new(&base.table, &base, query), Format::Half) > ISLAND_SHARE
        };
        EqualRows::are_likely(&self.rows.sample, rows, TWINS_TO_TRIM) || may_have_islands && has_islands()
    }

    /// As the input of a join.
    pub fn points(&self) -> Points<'_> {
        Points::on_card(&self.rows, self.shape[0])
    }
}

struct Reader {
    stream: Stream,
    module: Module,
    shape: [usize; 2],
    /// The words in a row.
    width: usize,
}

impl Reader {
    fn read(
        &self,
        from: Strided,
        usable: bool,
        is_sampled: bool,
        geometry: &Geometry,
    ) -> Result<Option<CardPoints>> {
        let &Self { ref stream, module, shape, width } = self;
        let ([rows, columns], wide) = (shape, width > shape[1]);
        let packed = (!usable).then(|| stream.allocate(rows * width)).transpose()?;
        if let Some(packed) = &packed {
            let count = rows * columns;
            stream.launch(
                module.kernel("pack")?,
                Shape::covering(count),
                &[&from, &(count as u64), packed],
            )?;
        }
        let values = if usable { from.values } else { address(&packed) };
        let lengths = geometry.is_normalized.then(|| stream.allocate(rows)).transpose()?;
        let periods = geometry.is_periodic().then(|| stream.upload(&geometry.periods)).transpose()?;
        let (table, flawed) = (TableView::bare(values, columns, wide), stream.zeros::<u32>(1)?);
        stream.launch(
            module.kernel("check_rows")?,
            Shape::covering(rows),
            &[&table, &(rows as u32), &address(&periods), &address(&lengths), &flawed],
        )?;
        if stream.read(&flawed, 0)? != [0] {
            return Ok(None);
        }

        let count =
            if is_sampled { (SAMPLED_VALUES / columns).clamp(SAMPLED_ROWS[0], SAMPLED_ROWS[1]) } else { 1 };
        let sample = sample_of(stream, values, &lengths, shape, wide, count)?;
        let rows = OnCard { values, lengths: address(&lengths), groups: None, sample };
        Ok(Some(CardPoints { rows, shape, _copies: (packed, lengths) }))
    }
}

/// Brings up to `count` rows of an array of some shape to the host.
pub(super) fn sample_of(
    stream: &Stream,
    values: u64,
    lengths: &Option<Buffer<f64>>,
    [rows, columns]: [usize; 2],
    wide: bool,
    count: usize,
) -> Result<Table<'static>> {
    let chosen = stream.upload(&Rows::Span(0..rows as u32).sample(count, 9))?;
    let sampled = match wide {
        true => Stored::F64(pick(stream, values, columns, &chosen)?.into()),
        false => Stored::F32(pick(stream, values, columns, &chosen)?.into()),
    };
    let lengths =
        lengths.as_ref().map_or(Ok(Vec::new()), |lengths| pick(stream, lengths.at(0), 1, &chosen))?;
    Ok(Table::valid(sampled, lengths, chosen.len(), columns))
}

fn pick<T: Pod>(stream: &Stream, array: u64, columns: usize, rows: &Buffer<u32>) -> Result<Vec<T>> {
    let picked = stream.allocate::<T>(rows.len() * columns)?;
    let width = columns * size_of::<T>() / 4;
    let (kernel, count) = (stream.card().module(&program())?.kernel("pick_rows")?, rows.len() * width);
    stream.launch(
        kernel,
        Shape::covering(count),
        &[&array, &(width as u32), rows, &(count as u64), &picked],
    )?;
    Ok(stream.fetch_into(&picked, Vec::new())?)
}
