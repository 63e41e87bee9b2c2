//! A histogram on the card. Without weights, the direct kernel counts most pairs by its own sums. The kernel in `bins.cu` measures the rest,
//! batch by batch.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Result, Shape, Stream};

use super::filter::{Pass, Records};
use super::layout::Layout;
use super::lists::SETTLED_PIECE;
use super::programs::Extra;
use super::{CudaWorker, Halt, programs};
use crate::backend::worker::{Output, Size, Task};
use crate::data::Sum;
use crate::runtime::Progress;
use crate::space::{BinTotals, Bins};

/// The most edges whose limits the direct kernel holds.
pub const MOST_EDGES: usize = 256;
/// The slots are copied until they fill so many words, so that few threads meet at one.
const SLOT_WORDS: usize = 1 << 16;

/// `Binning` in `work.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BinningView {
    edges: u64,
    counts: u64,
    count: u64,
}

impl BinningView {
    pub fn extra(self) -> Extra {
        Extra::Bins((self.count as usize).next_power_of_two())
    }

    /// Forgets what an earlier run has counted.
    pub fn clear(&self, stream: &Stream) -> Result<()> {
        stream.copy(&stream.zeros::<u64>(self.count as usize)?, self.counts)
    }
}

/// A histogram's inputs on the card.
struct CardBins {
    edges: Buffer<f64>,
    weights: Option<[Buffer<f64>; 2]>,
}

impl CudaWorker<'_> {
    pub(super) fn bin(
        &self,
        task: &Task,
        left: &Layout,
        bins: &Bins<'_>,
        progress: Progress<'_>,
    ) -> Result<BinTotals, Halt> {
        let (stream, recorder, right) = (&self.stream, self.context.recorder, &self.right.layout);
        let weights =
            bins.weights.map(|[own, others]| Ok::<_, Halt>([stream.upload(own)?, stream.upload(others)?]));
        let (own, mut totals) =
            (CardBins { edges: stream.upload(bins.edges)?, weights: weights.transpose()? }, bins.empty());

        let negative = bins.edges.partition_point(|&edge| edge < 0.0);
        let edges = &bins.edges[negative..];
        let is_direct =
            self.right.tiling.is_none() && bins.weights.is_none() && (1..=MOST_EDGES).contains(&edges.len());
        let bounds = edges.iter().map(|&edge| self.method.bound(&self.problem.within(edge)));
        let bounds = is_direct.then(|| stream.upload(&Vec::from_iter(bounds))).transpose()?;
        let counts = stream.allocate::<u64>(edges.len())?;
        let binning = bounds.as_ref().map(|own| BinningView {
            edges: own.at(0),
            counts: counts.at(0),
            count: own.len() as u64,
        });

        let (mut task, mut progress) = (task.clone(), progress);
        if binning.is_none() {
            // Every pair needs a record, and a count tells how many those are.
            let pass = || Pass::whole(left, right);
            let mut records = 0.0;
            self.in_batches(&task, pass, progress.part(0.0, 0.1), |_, _, found, _| {
                let [totals] = stream.read(&found.totals, 0)?;
                records += totals.records as f64 * if task.mirrored { 2.0 } else { 1.0 };
                Ok(())
            })?;
            (task.output, task.expected) = (Output::Counts, Size { matches: records, records });
            progress = progress.part(0.1, 1.0);
        }
        let pass = || Pass { binning, ..Pass::whole(left, right) };
        self.in_batches(&task, pass, progress, |_, pass, records, _| {
            if binning.is_some() {
                let sure = stream.fetch_into(&counts, Vec::new())?;
                totals.counts[negative..].iter_mut().zip(sure).for_each(|(total, sure)| *total += sure);
            }
            self.totals(&records.totals)?;
            recorder.time("settle", || self.measure_into(&own, pass, &records, &mut totals, progress))
        })?;
        Ok(totals)
    }

    fn measure_into(
        &self,
        CardBins { edges, weights }: &CardBins,
        pass: &Pass<'_>,
        records: &Records,
        totals: &mut BinTotals,
        progress: Progress<'_>,
    ) -> Result<(), Halt> {
        let (stream, problem) = (&self.stream, &self.problem);
        let program = programs::bins(problem.geometry, problem.columns(), self.right.tiling.is_some());
        let kernel = stream
            .card()
            .module(&programs::conditioned(program, self.conditions.is_some()))?
            .kernel("bin")?;
        let words = if weights.is_some() { 2 + Sum::FLOAT_DIGITS } else { 1 };
        let copies = (SLOT_WORDS / (words * edges.len())).clamp(1, 256);
        let [own, others] = weights.as_ref().map_or([0; 2], |both| both.each_ref().map(|own| own.at(0)));
        // No digit can overflow within a piece.
        for start in (0..records.used).step_by(SETTLED_PIECE) {
            let (count, slots) =
                (SETTLED_PIECE.min(records.used - start), stream.zeros::<u64>(copies * edges.len() * words)?);
            // `Bins` in `bins.cu`.
            let view =
                [edges.at(0), own, others, slots.at(0), edges.len() as u64, words as u64, copies as u64];
            stream.launch(
                kernel,
                Shape::covering(count),
                &[
                    &records.slots.at(start),
                    &(count as u64),
                    &pass.left.view(),
                    &pass.right.view(),
                    &self.reference,
                    &view,
                ],
            )?;
            let filled = stream.fetch_into(&slots, Vec::new())?;
            for (words, slot) in
                filled.chunks(words).zip((0..edges.len()).cycle()).filter(|(words, _)| words[0] > 0)
            {
                totals.counts[slot] += words[0];
                if let [_, is_infinite, digits @ ..] = words {
                    let special = if *is_infinite == 0 { 0.0 } else { f64::INFINITY };
                    totals.sums[slot].merge(&Sum::from_digits(digits, Sum::LOWEST_DIGIT, special), 1);
                }
            }
            if progress.cancelled() {
                return Err(Halt::Full);
            }
        }
        Ok(())
    }
}
