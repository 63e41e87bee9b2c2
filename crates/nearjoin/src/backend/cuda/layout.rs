//! Rows on the card in index order. The kernels are in `layout.cu`, `tree.cu` and `encode.cu`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Result, Shape, Stream};

use super::hashed::Hashed;
use super::programs;
use super::programs::{TREE_BINS, TREE_CHUNK};
use super::scores::{SIZE_BITS, sort_by_size};
use super::table::{CardTable, FrameView, Rotated, address};
use super::tiling::{GROUP_BYTES, RIGHT_ROWS, Tiling};
use crate::data::Rows;
use crate::index::{Grid, Method, Structure, TREE_COLUMNS, golden_stride};
use crate::space::{Aim, Precision, Problem, Product};

/// Rows in a tile.
pub const TILE: usize = 32;

/// `Layout` in `common.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LayoutView {
    rows: u64,
    keys: u64,
    boxes: u64,
    tiles: u64,
    terms: u64,
    periods: u64,
    spans: u64,
    count: u64,
}

impl LayoutView {
    /// The same as a left side with these [`Layout::spans`].
    pub fn with_spans(self, spans: &Option<Buffer<[u32; 2]>>) -> Self {
        Self { spans: address(spans), ..self }
    }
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
    /// Of the grid or the sizes, and of the groups. Those have the bits from `group_shift` on.
    keys: Option<Buffer<u64>>,
    group_shift: Option<u32>,
    /// The words of the tree's boxes.
    boxes: Option<Buffer<f32>>,
    tiles: Buffer<[u32; 4]>,
    rounded: Option<Rounded>,
    /// If rows have sizes: the least and the largest weight in each right tile of the matrix kernel.
    pub weights: Option<Buffer<[f32; 2]>>,
    /// In place of a working copy.
    pub hashed: Option<Hashed>,
    /// The address of its table's periods.
    periods: u64,
}

/// What a working copy for the matrix kernel has besides its tiles.
struct Rounded {
    product: Product,
    terms: Buffer<[f64; 2]>,
    /// `terms` of `Layout` in `common.cuh`.
    aimed: Buffer<[u32; 2]>,
    /// `TermBytes` in `encode.cu`.
    term_bytes: u32,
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

/// The same rows, by their [`golden_stride`].
pub fn shuffled(stream: &Stream, rows: &Buffer<u32>) -> Result<Buffer<u32>> {
    let len = rows.len() as u64;
    let kernel = stream.card().module(&programs::layout())?.kernel("shuffle_rows")?;
    let stride = golden_stride(len);
    let shuffled = stream.allocate(rows.len())?;
    stream.launch(kernel, Shape::covering(rows.len()), &[rows, &(len as u32), &stride, &shuffled])?;
    Ok(shuffled)
}

impl Layout {
    /// A scan leaves the `rows` of each group in their order.
    pub fn new(
        stream: &Stream,
        table: &CardTable,
        mut rows: Buffer<u32>,
        problem: &Problem<'_>,
        method: &Method,
        tiling: Option<Tiling>,
    ) -> Result<Self> {
        let (len, count, frame) = (rows.len(), rows.len() as u32, &table.view);
        let module = stream.card().module(&programs::layout())?;
        let (mut keys, mut boxes, mut weights, mut shift) = (None, None, None, method.index.group_shift());
        if problem.geometry.has_sizes() {
            (keys, weights) = Some(sort_by_size(stream, table, &mut rows, problem)?).unzip();
            shift = SIZE_BITS;
        } else if table.groups.is_some() || !method.index.axes().is_empty() {
            let grid = if let Structure::Grid(grid) = &method.index { **grid } else { Grid::zeroed() };
            let keys = keys.insert(stream.allocate(len)?);
            stream.launch(
                module.kernel("find_keys")?,
                Shape::covering(len),
                &[&frame.table, &grid, &table.groups.unwrap_or(0), &rows, &count, keys],
            )?;
            stream.sort(keys, &mut rows, 0..shift + table.group_bits)?;
        }
        if let Structure::Tree(precision) = method.index {
            split(stream, frame, address(&keys), &mut rows, precision)?;
            boxes = Some(fill_boxes(stream, frame, &rows, precision)?);
        }
        let hash = |tables| Hashed::new(stream, table, &rows, len == table.rows && keys.is_none(), tables);
        let hashed = method.hash_tables.as_deref().map(hash).transpose()?;
        let (tiles, rounded) = match (tiling, method.product) {
            _ if hashed.is_some() => (stream.allocate(0)?, None),
            (Some(tiling), Some(product)) => {
                round(stream, table, &rows, product, tiling).map(|(tiles, own)| (tiles, Some(own)))?
            }
            (Some(tiling), None) => (double_words(stream, frame, &rows, tiling)?, None),
            (None, _) => (fill_tiles(stream, frame, &rows, method.precision())?, None),
        };
        let periods = table.periods.as_ref().map_or(0, |(single, double)| match method.precision() {
            Precision::Single => single.at(0),
            Precision::Double => double.at(0),
        });
        Ok(Self {
            rows,
            keys,
            group_shift: table.groups.is_some().then_some(shift),
            boxes,
            tiles,
            rounded,
            weights,
            hashed,
            periods,
        })
    }

    /// Readies these rows for the matrix kernel's left side, with the `aim` that the product has for all or with `radii`
    /// of their own.
    pub fn aim(
        &self,
        stream: &Stream,
        aim: impl Fn(&Product) -> Aim,
        radii: &Option<Buffer<f32>>,
    ) -> Result<()> {
        let Some(Rounded { product, terms, aimed, term_bytes }) = &self.rounded else { return Ok(()) };
        let columns = self.tiles.at(self.tiles.len() - terms.len());
        stream.launch(
            stream.card().module(&programs::encode(Precision::Single))?.kernel("aim_rows")?,
            Shape::covering(terms.len()),
            &[
                terms,
                &(self.len() as u32),
                product,
                &aim(product),
                &address(radii),
                term_bytes,
                &columns,
                aimed,
            ],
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
            terms: self.rounded.as_ref().map_or(0, |rounded| rounded.aimed.at(0)),
            periods: self.periods,
            spans: 0,
            count: self.len() as u64,
        }
    }

    /// If rows have groups: the right positions that each position may meet. A `window` counts from the first of its group.
    pub fn spans(
        &self,
        stream: &Stream,
        right: &Self,
        window: &Range<usize>,
    ) -> Result<Option<Buffer<[u32; 2]>>> {
        let Some(shift) = self.group_shift else { return Ok(None) };
        let (spans, kernel) =
            (stream.allocate(self.len())?, stream.card().module(&programs::layout())?.kernel("find_spans")?);
        let (from, to) = (window.start as u32, window.end as u32);
        stream.launch(
            kernel,
            Shape::covering(self.len()),
            &[&self.view(), &right.view(), &shift, &from, &to, &spans],
        )?;
        Ok(Some(spans))
    }

    pub fn has_groups(&self) -> bool {
        self.group_shift.is_some()
    }

    /// Blocks of at most `size` positions. None spans two cells.
    pub fn blocks(&self, stream: &Stream, index: &Structure, size: usize) -> Result<Blocks> {
        let starts = match index {
            Structure::Grid(grid) if grid.axes().len() + usize::from(self.has_groups()) > 1 => {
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

/// The 32-bit words in a `real`.
pub fn words(precision: Precision) -> usize {
    if precision == Precision::Double { 2 } else { 1 }
}

/// Puts rows in the tree's order.
fn split(
    stream: &Stream,
    frame: &FrameView,
    groups: u64,
    rows: &mut Buffer<u32>,
    precision: Precision,
) -> Result<()> {
    let (module, len, count) =
        (stream.card().module(&programs::tree(precision))?, rows.len(), rows.len() as u32);
    let (chunks, top) = (len.div_ceil(TREE_CHUNK), len.next_power_of_two().ilog2());
    let (mut parted, bins) = (stream.allocate(len)?, stream.allocate::<u16>(len)?);
    for power in (TREE_CHUNK.ilog2() + 1..=top).rev() {
        let (size, splits, shape) = (1u64 << power, len.div_ceil(1 << power), Shape::new(chunks, 256));
        // `Node` in `tree.cu`. Every level asks for the same size, and so gets the same memory.
        let nodes = stream.zeros::<u32>(chunks.div_ceil(2) * (6 + 32 * words(precision) + TREE_BINS))?;
        stream.launch(
            module.kernel("choose_splits")?,
            Shape::covering(32 * splits),
            &[frame, &groups, rows, &count, &size, &nodes],
        )?;
        stream.launch(module.kernel("bin_rows")?, shape, &[frame, rows, &size, &nodes, &bins])?;
        stream.launch(module.kernel("part_rows")?, shape, &[rows, &count, &size, &nodes, &bins, &parted])?;
        std::mem::swap(rows, &mut parted);
    }
    stream.launch(
        module.kernel("split_chunks")?,
        Shape::new(chunks, TREE_CHUNK / 8),
        &[frame, &groups, rows, &count],
    )
}

/// The nodes in each level of a tree over so many rows, from the tiles up.
pub fn levels(rows: usize) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(rows.div_ceil(TILE)), |&nodes| (nodes > 32).then(|| nodes.div_ceil(32)))
}

/// The boxes of every level, as `tree.cuh` lays them out.
fn fill_boxes(
    stream: &Stream,
    frame: &FrameView,
    rows: &Buffer<u32>,
    precision: Precision,
) -> Result<Buffer<f32>> {
    let kernel = stream.card().module(&programs::tree(precision))?.kernel("fill_boxes")?;
    let levels = levels(rows.len());
    let size = |nodes: usize| {
        nodes.next_multiple_of(32) * 2 * words(precision) * TREE_COLUMNS.min(frame.table.columns as usize)
    };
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

/// `padded_rows` in `common.cuh`.
pub fn padded(rows: usize) -> usize {
    rows.next_multiple_of(RIGHT_ROWS) + 512
}

/// The direct kernel's working copy.
fn fill_tiles(
    stream: &Stream,
    frame: &FrameView,
    rows: &Buffer<u32>,
    precision: Precision,
) -> Result<Buffer<[u32; 4]>> {
    let (kernel, len) =
        (stream.card().module(&programs::encode(precision))?.kernel("fill_tiles")?, rows.len());
    let tiles =
        stream.allocate(len.next_multiple_of(TILE) / 4 * words(precision) * frame.table.columns as usize)?;
    stream.launch(kernel, Shape::covering(len), &[frame, rows, &(len as u32), &tiles]).map(|()| tiles)
}

/// The matrix kernel's, of bits.
fn double_words(
    stream: &Stream,
    frame: &FrameView,
    rows: &Buffer<u32>,
    tiling: Tiling,
) -> Result<Buffer<[u32; 4]>> {
    let kernel = stream.card().module(&programs::encode(Precision::Single))?.kernel("double_words")?;
    let (padded, groups) = (padded(rows.len()), tiling.depth / GROUP_BYTES);
    let (tiles, count) = (stream.allocate(padded * (groups + 1))?, rows.len() as u32);
    stream
        .launch(kernel, Shape::covering(padded), &[&frame.table, rows, &count, &(groups as u32), &tiles])
        .map(|()| tiles)
}

/// The matrix kernel's, of numbers.
fn round(
    stream: &Stream,
    CardTable { view: frame, rotated, .. }: &CardTable,
    rows: &Buffer<u32>,
    product: Product,
    tiling: Tiling,
) -> Result<(Buffer<[u32; 4]>, Rounded)> {
    let (module, count) = (stream.card().module(&programs::encode(Precision::Single))?, rows.len() as u32);
    let (padded, groups) = (padded(rows.len()), tiling.depth / GROUP_BYTES);
    let tiles = stream.allocate(padded * (groups + 1))?;
    let aimed = stream.allocate(padded + padded / RIGHT_ROWS)?;
    let term_bytes =
        if product.has_bytes() { GROUP_BYTES.min(tiling.depth - product.columns as usize) as u32 } else { 0 };
    let (terms, kernel) = (stream.allocate(padded)?, module.kernel("round_rows")?);
    stream.launch(
        kernel,
        Shape::covering(8 * padded),
        &[frame, &Rotated::view(rotated), rows, &count, &product, &(groups as u32), &tiles, &terms],
    )?;
    stream.launch(
        module.kernel("seal_tiles")?,
        Shape::new(padded / RIGHT_ROWS, RIGHT_ROWS),
        &[&terms, &count, &term_bytes, &tiles.at((groups - 1) * padded), &aimed.at(padded)],
    )?;
    Ok((tiles, Rounded { product, terms, aimed, term_bytes }))
}
