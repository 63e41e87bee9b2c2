//! What the matrix kernel needs under a metric that has a [`Scoring`](crate::space::Scoring). The kernels are in `scores.cu`.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Result, Shape, Stream};

use super::filter::Pass;
use super::layout::padded;
use super::table::{CardTable, address};
use super::tiling::RIGHT_ROWS;
use super::{CudaWorker, programs};
use crate::space::Problem;

/// The bits of a key that a row's size takes.
pub const SIZE_BITS: u32 = 32;

/// `Scores` in `index.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ScoresView {
    aims: u64,
    weights: u64,
    base: f32,
    gain: f32,
    cap: f32,
    width: i32,
}

/// The limits of one pass.
pub struct Scores {
    pub view: ScoresView,
    /// If rows have sizes.
    pub spans: Option<Buffer<[u32; 2]>>,
    _aims: Buffer<[f32; 2]>,
}

/// Sorts rows by group and falling size. Returns their keys, and the weights of their tiles.
pub fn sort_by_size(
    stream: &Stream,
    table: &CardTable,
    rows: &mut Buffer<u32>,
    problem: &Problem<'_>,
) -> Result<(Buffer<u64>, Buffer<[f32; 2]>)> {
    let (module, view) = (stream.card().module(&programs::scores(problem.geometry))?, &table.view.table);
    let (count, tiles) = (rows.len() as u32, rows.len().div_ceil(RIGHT_ROWS));
    let (mut keys, weights) = (stream.allocate(rows.len())?, stream.allocate(tiles)?);
    let (kernel, groups) = (module.kernel("find_size_keys")?, table.groups.unwrap_or(0));
    stream.launch(kernel, Shape::covering(rows.len()), &[view, &groups, rows, &count, &keys])?;
    stream.sort(&mut keys, rows, 0..SIZE_BITS + table.group_bits)?;
    stream.launch(
        module.kernel("weigh_tiles")?,
        Shape::covering(32 * tiles),
        &[view, rows, &count, &weights],
    )?;
    Ok((keys, weights))
}

impl CudaWorker<'_> {
    /// `None` under any other metric.
    pub(super) fn scores(&self, pass: &Pass<'_>) -> Result<Option<Scores>> {
        let (stream, Problem { geometry, query, .. }) = (&self.stream, self.problem);
        let Some(scoring) = geometry.scoring() else { return Ok(None) };
        let aims = stream.allocate(padded(pass.left.len()))?;
        let spans = geometry.has_sizes().then(|| stream.allocate(pass.left.len())).transpose()?;
        stream.launch(
            stream.card().module(&programs::scores(geometry))?.kernel("aim_scores")?,
            Shape::covering(aims.len()),
            &[
                &pass.left.view(),
                &pass.right.view(),
                &self.reference,
                &query.eps,
                &address(&pass.radii),
                &(pass.window.end as u32),
                &aims,
                &address(&spans),
            ],
        )?;
        let (width, up) = (32 * self.problem.columns(), |value: f64| (value as f32).next_up());
        let [gain, cap] =
            self.method.product.map_or([1.0, width as f32], |product| product.h_slope().map(up));
        let (base, weights) = (up(scoring.formulas().constant), address(&pass.right.weights));
        let view = ScoresView { aims: aims.at(0), weights, base, gain, cap, width: width as i32 };
        Ok(Some(Scores { view, spans, _aims: aims }))
    }
}
