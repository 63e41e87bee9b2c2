//! Inputs on the card. The kernels that rotate them are in `rotate.cu`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Error, Result, Shape, Stream};

use super::ahead::Sent;
use super::programs;
use crate::data::Table;
use crate::space::{CLAMP, Problem, Rotation};

/// A table that is to be rotated is sent in pieces of about this size, so that each is rotated while the next travels.
const PIECE_BYTES: usize = 256 << 20;

/// `Table` in `common.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct TableView {
    values: u64,
    lengths: u64,
    periods: u64,
    constant: f64,
    pub columns: u32,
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
    pub rows: usize,
    /// The working copy's in each precision, in a box.
    pub periods: Option<(Buffer<f32>, Buffer<f64>)>,
    /// The address of each row's group, if they have any.
    pub groups: Option<u64>,
    pub group_bits: u32,
    /// The words of each condition.
    pub operands: Vec<Buffer<u64>>,
    pub rotated: Option<Rotated>,
    _buffers: (Buffer<u8>, Buffer<[u64; 3]>),
    _numbers: [Option<Buffer<f64>>; 2],
    _groups: Option<Buffer<u32>>,
}

/// The address of a buffer, or null.
pub fn address<T>(buffer: &Option<Buffer<T>>) -> u64 {
    buffer.as_ref().map_or(0, |buffer| buffer.at(0))
}

impl CardTable {
    /// Some of its values may have been `sent` already. Any `rotation` runs on the second stream.
    pub fn upload(
        [stream, beside]: [&Stream; 2],
        table: &Table<'_>,
        sent: Option<Sent>,
        problem: &Problem<'_>,
        rotation: Option<&Rotation>,
    ) -> Result<Self> {
        let (Problem { frame, geometry, .. }, boxed) = (problem, problem.geometry.is_periodic());
        let sides = boxed.then(|| stream.upload(&geometry.periods)).transpose()?;
        let periods = || Ok::<_, Error>((stream.upload(&frame.periods())?, stream.upload(&frame.sides())?));
        let periods = boxed.then(periods).transpose()?;
        let there = table.on_card().and_then(|rows| rows.groups);
        let groups = table.groups.as_ref().filter(|_| there.is_none());
        let groups = groups.map(|groups| stream.upload(&groups.numbers)).transpose()?;
        let operands = table.operands.iter().map(|own| stream.upload(&own.words)).collect::<Result<_>>()?;
        let group_bits = table.group_sizes().bits;
        let (on_card, bytes) = (table.on_card(), table.values.bytes());
        let Sent { values, done } =
            sent.map_or_else(|| stream.allocate(bytes.len()).map(|values| Sent { values, done: 0 }), Ok)?;
        let lengths = (!table.lengths.is_empty()).then(|| stream.upload(&table.lengths)).transpose()?;
        let columns = frame
            .columns
            .iter()
            .map(|column| [column.centre.to_bits(), column.median.to_bits(), column.source as u64]);
        let columns = stream.upload(&columns.collect::<Vec<_>>())?;
        let wide = table.values.is_wide().into();
        let own = TableView {
            values: on_card.map_or(values.at(0), |rows| rows.values),
            lengths: on_card.map_or(address(&lengths), |rows| rows.lengths),
            periods: address(&sides),
            constant: geometry.space.formulas().constant,
            columns: table.columns as u32,
            wide,
        };
        let view = FrameView { table: own, columns: columns.at(0), scale: frame.scale, clamp: CLAMP.into() };
        let rotating =
            rotation.map(|rotation| Rotating::new(stream, rotation, table.rows, problem)).transpose()?;
        let each = values.len() / table.rows.max(1);
        let step = if rotating.is_some() { PIECE_BYTES / each.max(1) } else { table.rows.max(1) };
        let send = |start: usize| {
            let rows = start..table.rows.min(start + step);
            let first = done.clamp(start * each, rows.end * each);
            stream.upload_into(&bytes[first..rows.end * each], &values, first)?;
            rotating.iter().try_for_each(|rotating| rotating.launch(beside, &view, rows.clone()))
        };
        // The buffers must outlive what was launched, even after a failure.
        (0..table.rows)
            .step_by(step)
            .try_for_each(send)
            .and(rotating.as_ref().map_or(Ok(()), |_| beside.finish()))?;
        Ok(Self {
            view,
            rows: table.rows,
            periods,
            groups: there.or(groups.as_ref().map(|groups| groups.at(0))),
            group_bits,
            operands,
            rotated: rotating.map(|rotating| rotating.rotated),
            _buffers: (values, columns),
            _numbers: [lengths, sides],
            _groups: groups,
        })
    }
}

/// A table's rows after a rotation.
pub struct Rotated {
    values: Buffer<f32>,
    errors: Buffer<f32>,
}

/// What is needed until all of them are.
struct Rotating<'a> {
    rotation: &'a Rotation,
    rotated: Rotated,
    width: usize,
    axes: Buffer<f32>,
    medians: Buffer<f64>,
    squares: Buffer<f64>,
}

impl Rotated {
    /// `Rotated` in `encode.cu`.
    pub fn view(own: &Option<Self>) -> [u64; 2] {
        own.as_ref().map_or([0; 2], |own| [own.values.at(0), own.errors.at(0)])
    }
}

impl<'a> Rotating<'a> {
    fn new(stream: &Stream, rotation: &'a Rotation, rows: usize, problem: &Problem<'_>) -> Result<Self> {
        let width = rotation.axes.len() / problem.columns() + 1;
        Ok(Self {
            rotation,
            rotated: Rotated { values: stream.allocate(rows * width)?, errors: stream.allocate(rows)? },
            width,
            axes: stream.upload(&rotation.axes)?,
            medians: stream.upload(&problem.frame.medians())?,
            squares: stream.allocate(rows)?,
        })
    }

    fn launch(&self, stream: &Stream, frame: &FrameView, rows: Range<usize>) -> Result<()> {
        let Self { rotation, rotated: Rotated { values, errors }, axes, medians, squares, .. } = self;
        let (module, [width, first, end]) = (
            stream.card().module(&programs::rotate())?,
            [self.width, rows.start, rows.end].map(|number| number as u32),
        );
        stream.launch(
            module.kernel("find_heads")?,
            Shape::new(rows.len().div_ceil(128) * (self.width - 1).div_ceil(64), 256),
            &[frame, medians, axes, &width, &first, &end, values, squares],
        )?;
        stream.launch(
            module.kernel("find_tails")?,
            Shape::covering(32 * rows.len()),
            &[&rotation.limits, squares, &width, &first, &end, values, errors],
        )
    }
}
