//! Inputs on the card, and their rows in index order. The kernels are in `layout.cu`, `tree.cu` and `encode.cu`.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Result, Shape, Stream};

use super::programs;
use super::programs::{TREE_BINS, TREE_CHUNK};
use super::tiling::{RIGHT_ROWS, Tiling};
use crate::data::{Rows, Table};
use crate::index::{Method, Structure, TREE_COLUMNS};
use crate::space::{Aim, CLAMP, Problem, Product};

/// Rows in a tile.
pub const TILE: usize = 32;

/// `Table` in `common.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct TableView {
    values: u64,
    lengths: u64,
    periods: u64,
    constant: f64,
    columns: u32,
    wide: u32,
}

impl TableView {
    /// Values in no metric.
    pub fn bare(values: u64, columns: usize, wide: bool) -> Self {
        Self { values, columns: columns as u32, wide: wide.into(), ..Self::zeroed() }
    }
}

/// `Frame` in `frame.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FrameView {
    pub table: TableView,
    columns: u64,
    scale: f64,
    clamp: f64,
}

/// A table and its frame on the card.
pub struct CardTable {
    pub view: FrameView,
    /// The working copy's, in a box.
    periods: Option<Buffer<f32>>,
    _buffers: (Buffer<u8>, Buffer<[u64; 3]>),
    _numbers: [Option<Buffer<f64>>; 2],
}

/// The address of a buffer, or null.
pub fn address<T>(buffer: &Option<Buffer<T>>) -> u64 {
    buffer.as_ref().map_or(0, |buffer| buffer.at(0))
}

impl CardTable {
    pub fn upload(stream: &Stream, table: &Table<'_>, problem: &Problem<'_>) -> Result<Self> {
        let (Problem { frame, geometry, .. }, boxed) = (problem, problem.geometry.is_periodic());
        let sides = boxed.then(|| stream.upload(&geometry.periods)).transpose()?;
        let periods = boxed.then(|| stream.upload(&frame.periods())).transpose()?;
        let (on_card, values) = (table.on_card(), stream.upload(table.values.bytes())?);
        let lengths = (!table.lengths.is_empty()).then(|| stream.upload(&table.lengths)).transpose()?;
        let columns = frame
            .columns
            .iter()
            .map(|column| [column.centre.to_bits(), column.median.to_bits(), column.source as u64]);
        let columns = stream.upload(&columns.collect::<Vec<_>>())?;
        let wide = table.values.is_wide().into();
        let table = TableView {
            values: on_card.map_or(values.at(0), |rows| rows.values),
            lengths: on_card.map_or(address(&lengths), |rows| rows.lengths),
            periods: address(&sides),
            constant: geometry.space.formulas().constant,
            columns: table.columns as u32,
            wide,
        };
        let view = FrameView { table, columns: columns.at(0), scale: frame.scale, clamp: CLAMP.into() };
        Ok(Self { view, periods, _buffers: (values, columns), _numbers: [lengths, sides] })
    }
}

/// `Layout` in `common.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LayoutView {
    rows: u64,
    keys: u64,
    boxes: u64,
    tiles: u64,
    gaps: u64,
    periods: u64,
    count: u64,
}

/// `Blocks` in `common.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BlocksView {
    starts: u64,
    size: u32,
    positions: u32,
}

/// A layout's positions, cut into blocks.
pub struct Blocks {
    pub view: BlocksView,
    pub count: usize,
    _starts: Option<Buffer<u32>>,
}

/// Rows in index order, with their working copy.
pub struct Layout {
    rows: Buffer<u32>,
    /// The grid's, or the tree's.
    keys: Option<Buffer<u64>>,
    boxes: Option<Buffer<f32>>,
    tiles: Buffer<[u32; 4]>,
    rounded: Option<Rounded>,
    /// The address of its table's periods.
    periods: u64,
}

/// What a working copy for the matrix kernel has besides its tiles.
struct Rounded {
    product: Product,
    terms: Buffer<[f64; 2]>,
    gaps: Buffer<f32>,
}

/// Row numbers on the card.
pub fn numbered(stream: &Stream, chosen: &Rows) -> Result<Buffer<u32>> {
    let span = match chosen {
        Rows::List(list) => return stream.upload(list),
        Rows::Span(span) => span,
    };
    let rows = stream.allocate(span.len())?;
    let kernel = stream.card().module(&programs::layout())?.kernel("number_rows")?;
    stream.launch(kernel, Shape::covering(span.len()), &[&span.start, &(span.len() as u32), &rows])?;
    Ok(rows)
}

/// The same rows in an order whose every prefix is spread evenly over them: steps of the golden ratio.
pub fn shuffled(stream: &Stream, rows: &Buffer<u32>) -> Result<Buffer<u32>> {
    let len = rows.len() as u64;
    let kernel = stream.card().module(&programs::layout())?.kernel("shuffle_rows")?;
    let coprime = |&stride: &u64| {
        std::iter::successors(Some((stride, len)), |&(a, b)| (b > 0).then(|| (b, a % b))).last()
            == Some((1, 0))
    };
    let stride = ((len as f64 * 0.618_033_988_749_895) as u64..).find(coprime).unwrap_or(1);
    let shuffled = stream.allocate(rows.len())?;
    stream.launch(kernel, Shape::covering(rows.len()), &[rows, &(len as u32), &stride, &shuffled])?;
    Ok(shuffled)
}

impl Layout {
    /// A scan leaves `rows` in their order.
    pub fn new(
        stream: &Stream,
        table: &CardTable,
        mut rows: Buffer<u32>,
        method: &Method,
        tiling: Option<Tiling>,
    ) -> Result<Self> {
        let (len, count, frame) = (rows.len(), rows.len() as u32, &table.view);
        let module = stream.card().module(&programs::layout())?;
        let (keys, boxes) = match &method.index {
            Structure::Grid(grid) => {
                let mut keys = stream.allocate(len)?;
                stream.launch(
                    module.kernel("grid_keys")?,
                    Shape::covering(len),
                    &[&frame.table, &**grid, &rows, &count, &keys],
                )?;
                stream.sort(&mut keys, &mut rows, 0..grid.bits)?;
                (Some(keys), None)
            }
            Structure::Tree => {
                split(stream, frame, &mut rows)?;
                (None, Some(boxes(stream, frame, &rows)?))
            }
        };
        let (tiles, rounded) = encode(stream, frame, &rows, method.product.zip(tiling))?;
        Ok(Self { rows, keys, boxes, tiles, rounded, periods: address(&table.periods) })
    }

    /// Readies these rows for the matrix kernel's left side, with the `aim` that the product has for all or with `radii`
    /// of their own.
    pub fn aim(
        &self,
        stream: &Stream,
        aim: impl Fn(&Product) -> Aim,
        radii: &Option<Buffer<f32>>,
    ) -> Result<()> {
        let Some(Rounded { product, terms, gaps }) = &self.rounded else { return Ok(()) };
        let columns = self.tiles.at(self.tiles.len() - terms.len());
        stream.launch(
            stream.card().module(&programs::encode())?.kernel("aim_rows")?,
            Shape::covering(terms.len()),
            &[terms, &(self.len() as u32), product, &aim(product), &address(radii), &columns, gaps],
        )
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn view(&self) -> LayoutView {
        LayoutView {
            rows: self.rows.at(0),
            keys: address(&self.keys),
            boxes: address(&self.boxes),
            tiles: self.tiles.at(0),
            gaps: self.rounded.as_ref().map_or(0, |rounded| rounded.gaps.at(0)),
            periods: self.periods,
            count: self.len() as u64,
        }
    }

    /// Blocks of at most `size` positions. None spans two cells.
    pub fn blocks(&self, stream: &Stream, index: &Structure, size: usize) -> Result<Blocks> {
        let starts = match index {
            Structure::Grid(grid) if grid.axes().len() > 1 => {
                Some(self.block_starts(stream, grid.cell_shift(), size)?)
            }
            _ => None,
        };
        let view = BlocksView { starts: address(&starts), size: size as u32, positions: self.len() as u32 };
        let count = starts.as_ref().map_or(self.len().div_ceil(size), |starts| starts.len() - 1);
        Ok(Blocks { view, count, _starts: starts })
    }

    /// Where each starts in a grid, and then the end.
    fn block_starts(&self, stream: &Stream, cell_shift: u32, size: usize) -> Result<Buffer<u32>> {
        let module = stream.card().module(&programs::layout())?;
        let (marks, shape) = (stream.allocate::<u32>(self.len())?, Shape::covering(self.len() + 1));
        stream.launch(
            module.kernel("mark_blocks")?,
            shape,
            &[&self.view(), &cell_shift, &(size as u32), &marks],
        )?;
        let before = stream.prefix_sums(&marks)?;
        let [count] = stream.read(&before, self.len())?;
        let starts = stream.allocate(count as usize + 1)?;
        stream.launch(
            module.kernel("list_blocks")?,
            shape,
            &[&marks, &before, &(self.len() as u32), &starts],
        )?;
        Ok(starts)
    }
}

/// Puts rows in the tree's order.
fn split(stream: &Stream, frame: &FrameView, rows: &mut Buffer<u32>) -> Result<()> {
    let (module, len, count) = (stream.card().module(&programs::tree())?, rows.len(), rows.len() as u32);
    let (chunks, top) = (len.div_ceil(TREE_CHUNK), len.next_power_of_two().ilog2());
    let (mut parted, bins) = (stream.allocate(len)?, stream.allocate::<u16>(len)?);
    for power in (TREE_CHUNK.ilog2() + 1..=top).rev() {
        let (size, splits, shape) = (1u64 << power, len.div_ceil(1 << power), Shape::new(chunks, 256));
        // `Node` in `tree.cu`. Every level asks for the same size, and so gets the same memory.
        let nodes = stream.zeros::<u32>(chunks.div_ceil(2) * (36 + TREE_BINS))?;
        stream.launch(
            module.kernel("choose_splits")?,
            Shape::covering(32 * splits),
            &[frame, rows, &count, &size, &nodes],
        )?;
        stream.launch(module.kernel("bin_rows")?, shape, &[frame, rows, &count, &size, &nodes, &bins])?;
        stream.launch(module.kernel("part_rows")?, shape, &[rows, &count, &size, &nodes, &bins, &parted])?;
        std::mem::swap(rows, &mut parted);
    }
    stream.launch(module.kernel("split_chunks")?, Shape::new(chunks, TREE_CHUNK / 8), &[frame, rows, &count])
}

/// The boxes of every level, as `tree.cuh` lays them out.
fn boxes(stream: &Stream, frame: &FrameView, rows: &Buffer<u32>) -> Result<Buffer<f32>> {
    let kernel = stream.card().module(&programs::tree())?.kernel("fill_boxes")?;
    let levels = std::iter::successors(Some(rows.len().div_ceil(TILE)), |&nodes| {
        (nodes > 32).then(|| nodes.div_ceil(32))
    });
    let size = |nodes: usize| nodes.next_multiple_of(32) * 2 * TREE_COLUMNS.min(frame.table.columns as usize);
    let boxes = stream.zeros(levels.clone().map(size).sum())?;
    let (mut children, mut below, mut start) = (rows.len(), 0u64, 0);
    for nodes in levels {
        let level = boxes.at(start);
        stream.launch(
            kernel,
            Shape::covering(32 * nodes),
            &[frame, rows, &(children as u32), &below, &(nodes as u32), &level],
        )?;
        (children, below, start) = (nodes, level, start + size(nodes));
    }
    Ok(boxes)
}

/// The working copy.
fn encode(
    stream: &Stream,
    frame: &FrameView,
    rows: &Buffer<u32>,
    matrix: Option<(Product, Tiling)>,
) -> Result<(Buffer<[u32; 4]>, Option<Rounded>)> {
    let (module, len, count) = (stream.card().module(&programs::encode())?, rows.len(), rows.len() as u32);
    let Some((product, tiling)) = matrix else {
        let tiles = stream.allocate(len.next_multiple_of(TILE) / 4 * frame.table.columns as usize)?;
        stream.launch(module.kernel("fill_tiles")?, Shape::covering(len), &[frame, rows, &count, &tiles])?;
        return Ok((tiles, None));
    };
    // `padded_rows` in `common.cuh`.
    let (padded, groups) = (len.next_multiple_of(RIGHT_ROWS) + 512, tiling.depth / 8);
    let tiles = stream.allocate(padded * (groups + 1))?;
    let gaps = stream.zeros(padded + padded / RIGHT_ROWS)?;
    let (terms, kernel) = (stream.allocate(padded)?, module.kernel("round_rows")?);
    stream.launch(
        kernel,
        Shape::covering(8 * padded),
        &[frame, rows, &count, &product, &(groups as u32), &tiles, &gaps, &terms],
    )?;
    Ok((tiles, Some(Rounded { product, terms, gaps })))
}
