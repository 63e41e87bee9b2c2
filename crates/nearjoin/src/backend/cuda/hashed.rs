//! Multi-index hashing on the card. All tables of a layout are built at once, and write into one buffer of records. The kernels are in
//! `hashed.cu`.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Result, Shape, Stream};

use super::filter::{Pass, Records};
use super::layout::TILE;
use super::table::CardTable;
use super::{CudaWorker, Halt, programs};
use crate::backend::worker::Task;
use crate::runtime::Progress;
use crate::space::HashTables;

/// The warps of a block, and the most tiles that one takes at a time.
const WARPS: usize = 4;
const UNIT_TILES: usize = 8;

/// `Probe` in `hashed.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Probe {
    sides: [[u64; 3]; 2],
    masks: u64,
    next: u64,
    number: u32,
    most: u32,
    units: u32,
    unit_tiles: u32,
    mirrored: u32,
    output: u32,
}

/// A layout's positions in each table.
pub struct Hashed {
    masks: Buffer<u32>,
    tables: Vec<(Buffer<u64>, Buffer<u32>, Buffer<u32>)>,
}

/// The leading words that a table has of a row of so many.
pub fn head(words: usize) -> usize {
    if words <= 2 { 2 } else { 4 }
}

impl Hashed {
    /// What a row of so many words takes.
    pub fn row_bytes(tables: &HashTables, words: usize) -> usize {
        tables.masks.len() * (12 + 4 * head(words))
    }

    /// If the `rows` are `in_order`, they count from 0.
    pub fn new(
        stream: &Stream,
        table: &CardTable,
        rows: &Buffer<u32>,
        in_order: bool,
        hashing: &HashTables,
    ) -> Result<Self> {
        let (view, len, count) = (&table.view.table, rows.len(), rows.len() as u32);
        let (words, shape, groups) = (view.columns as usize, Shape::covering(len), table.groups.unwrap_or(0));
        let (module, masks) =
            (stream.card().module(&programs::hashed(words))?, stream.upload(&hashing.masks.concat())?);
        let build = |number: usize| {
            let (mut keys, mut positions) = (stream.allocate(len)?, stream.allocate(len)?);
            let (mask, bits) = (masks.at(number * words), hashing.bits);
            stream.launch(
                module.kernel("hash_rows")?,
                shape,
                &[view, &groups, rows, &count, &mask, &bits, &keys, &positions],
            )?;
            stream.sort(&mut keys, &mut positions, 0..bits + table.group_bits)?;
            let (heads, rows) = (stream.allocate(len * head(words))?, if in_order { 0 } else { rows.at(0) });
            stream.launch(module.kernel("copy_heads")?, shape, &[view, &rows, &positions, &count, &heads])?;
            Ok((keys, positions, heads))
        };
        Ok(Self { tables: (0..hashing.masks.len()).map(build).collect::<Result<_>>()?, masks })
    }

    /// `Hashed` in `hashed.cu`.
    fn view(&self, number: usize) -> [u64; 3] {
        let (keys, positions, heads) = &self.tables[number];
        [keys.at(0), positions.at(0), heads.at(0)]
    }
}

impl CudaWorker<'_> {
    /// What [`filter`](Self::filter) does, through the tables of the pass's two `sides`.
    pub(super) fn probe(
        &self,
        task: &Task,
        pass: &Pass<'_>,
        sides: [&Hashed; 2],
        progress: Progress<'_>,
    ) -> Result<Records, Halt> {
        let (stream, kernel, tables) = (&self.stream, self.filter.kernel("probe")?, sides[0].tables.len());
        let (shape, tiles) = (Shape::new(0, 32 * WARPS), pass.left.len().div_ceil(TILE));
        let resident = self.affordable(kernel.resident_blocks(shape)?, WARPS * tables);
        let unit_tiles = (tiles / (16 * WARPS * resident)).clamp(1, UNIT_TILES);
        let units = tiles.div_ceil(unit_tiles);
        let shape = Shape { blocks: resident.min(units.div_ceil(WARPS)), ..shape };
        self.context.recorder.count("hash-tables", tables as u64);
        self.record(task, pass, shape.blocks * WARPS * tables, progress, |records| {
            (0..tables).take_while(|_| !progress.cancelled()).try_for_each(|number| {
                let next = stream.zeros::<u32>(1)?;
                let probe = Probe {
                    sides: sides.map(|side| side.view(number)),
                    masks: sides[0].masks.at(0),
                    next: next.at(0),
                    number: number as u32,
                    most: self.problem.query.eps as u32,
                    units: units as u32,
                    unit_tiles: unit_tiles as u32,
                    mirrored: task.mirrored.into(),
                    output: task.output as u32,
                };
                let ([own, others], conditions) = (&self.reference.tables, &self.reference.conditions);
                stream.finish()?;
                stream.launch(
                    kernel,
                    shape,
                    &[&probe, &pass.left.view(), &pass.right.view(), own, others, conditions, records],
                )?;
                let [from, to] = [number, number + 1].map(|done| done as f64 / tables as f64);
                self.watch(&next, units, shape.blocks * WARPS, progress.part(from, to))
            })
        })
    }
}
