//! Inputs on the card, and their rows in index order. The kernels are in `layout.cu`.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Module, Result, Shape, Stream};

use super::programs;
use crate::index::Grid;
use crate::prepare::{CLAMP, Frame, Rows, Stored, Table};

/// Rows in a tile.
pub const TILE: usize = 32;

/// `Table` in `common.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct TableView {
    values: u64,
    columns: u32,
    wide: u32,
}

/// A table's values on the card.
pub struct CardTable {
    pub view: TableView,
    _values: Buffer<u8>,
}

impl CardTable {
    pub fn upload(stream: &Stream, table: &Table<'_>) -> Result<Self> {
        let values = stream.upload(table.bytes())?;
        let wide = matches!(table.values, Stored::F64(_)).into();
        Ok(Self {
            view: TableView { values: values.at(0), columns: table.columns as u32, wide },
            _values: values,
        })
    }
}

/// `Layout` in `common.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LayoutView {
    rows: u64,
    keys: u64,
    tiles: u64,
    count: u64,
}

/// Rows in index order, with their working copy in tiles.
pub struct Layout {
    rows: Buffer<u32>,
    keys: Buffer<u64>,
    tiles: Buffer<f32>,
}

impl Layout {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn view(&self) -> LayoutView {
        LayoutView {
            rows: self.rows.at(0),
            keys: self.keys.at(0),
            tiles: self.tiles.at(0),
            count: self.len() as u64,
        }
    }
}

/// The blocks of a left layout.
pub struct Blocks {
    /// Where each starts, and then the end.
    pub starts: Buffer<u32>,
    /// Heaviest first.
    pub order: Option<Buffer<u32>>,
}

/// Builds layouts in one frame and grid.
pub struct Indexer {
    pub grid: Grid,
    module: Module,
    /// `Column` in `layout.cu`.
    columns: Buffer<[u64; 2]>,
    scale: f64,
}

impl Indexer {
    pub fn new(stream: &Stream, frame: &Frame, grid: Grid) -> Result<Self> {
        let columns: Vec<_> =
            frame.columns.iter().map(|column| [column.centre.to_bits(), column.source as u64]).collect();
        let module = stream.card().module(&programs::layout())?;
        Ok(Self { grid, module, columns: stream.upload(&columns)?, scale: frame.scale })
    }

    pub fn layout(&self, stream: &Stream, table: &CardTable, chosen: &Rows) -> Result<Layout> {
        let (len, count) = (chosen.len(), chosen.len() as u32);
        let list = match chosen {
            Rows::Span(_) => None,
            Rows::List(list) => Some(stream.upload(list)?),
        };
        let (list, first) = (list.as_ref().map_or(0, |list| list.at(0)), chosen.span().start);
        let (mut keys, mut rows) = (stream.allocate(len)?, stream.allocate(len)?);
        let shape = Shape::covering(len);
        stream.launch(
            self.module.kernel("grid_keys")?,
            shape,
            &[&table.view, &self.grid, &list, &first, &count, &keys, &rows],
        )?;
        stream.sort(&mut keys, &mut rows, 0..self.grid.bits)?;
        let tiles = stream.allocate(len.next_multiple_of(TILE) * self.columns.len())?;
        let fill_tiles = self.module.kernel("fill_tiles")?;
        stream.launch(
            fill_tiles,
            shape,
            &[&table.view, &rows, &count, &self.columns, &self.scale, &CLAMP, &tiles],
        )?;
        Ok(Layout { rows, keys, tiles })
    }

    /// Cuts `left` into blocks of at most `size` positions, none of which spans two cells.
    pub fn blocks(&self, stream: &Stream, left: &Layout, size: usize) -> Result<Blocks> {
        let (marks, shape) = (stream.allocate::<u32>(left.len())?, Shape::covering(left.len() + 1));
        stream.launch(
            self.module.kernel("mark_blocks")?,
            shape,
            &[&left.view(), &self.grid.cell_shift(), &(size as u32), &marks],
        )?;
        let before = stream.prefix_sums(&marks)?;
        let [count] = stream.read(&before, left.len())?;
        let starts = stream.allocate(count as usize + 1)?;
        stream.launch(
            self.module.kernel("list_blocks")?,
            shape,
            &[&marks, &before, &(left.len() as u32), &starts],
        )?;
        Ok(Blocks { starts, order: None })
    }

    /// Orders blocks by their number of candidates, so that no heavy one is left to run alone at the end.
    pub fn order(
        &self,
        stream: &Stream,
        blocks: &mut Blocks,
        [left, right]: [&Layout; 2],
        mirrored: bool,
    ) -> Result<()> {
        let count = blocks.starts.len() - 1;
        let (mut keys, mut order) = (stream.allocate(count)?, stream.allocate(count)?);
        stream.launch(
            self.module.kernel("weigh_blocks")?,
            Shape::covering(count * 32),
            &[
                &self.grid,
                &left.view(),
                &right.view(),
                &blocks.starts,
                &(count as u32),
                &u32::from(mirrored),
                &keys,
                &order,
            ],
        )?;
        stream.sort(&mut keys, &mut order, 0..8)?;
        blocks.order = Some(order);
        Ok(())
    }
}
