//! Runs a kernel over the candidates of each block of a task.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::direct::{Direct, lengths};
use super::double::Double;
use super::hits::{Hits, Search};
use super::layout::{Directory, Layout, Wanted};
use super::links::Links;
use super::matrix::Matrix;
use super::scored::Scores;
use super::sink::{ProductSink, Sink};
use super::units::{STRIPE, Scratch, Unit};
use super::{CpuWorker, rounded};
use crate::backend::worker::{Band, Output, Stop};
use crate::runtime::{Level, Line, Progress, TILE};

/// A block with no more candidates than this is not worth looking for runs to pass over.
const FEW_CANDIDATES: usize = 4 * TILE;
/// The most positions that are evaluated between two such looks.
const LONGEST_STEP: usize = 64 * TILE;

impl CpuWorker<'_> {
    /// Joins each block with a band of its candidates. Returns each thread's hits.
    pub(super) fn refine<'t>(
        &self,
        search: Search<'t>,
        band: Band,
        room: u64,
        progress: Progress<'_>,
    ) -> Result<Vec<Hits<'t>>, Stop> {
        let Search { task, left, spans, links, .. } = search;
        let room = if task.output == Output::Total || left.len == 1 { u64::MAX } else { room };
        let (records, start) = (AtomicU64::new(0), || (Hits::new(search), 0));
        let threads = self.units(task, left, task.mirrored).run(
            progress,
            start,
            |(hits, reported), scratch, unit| {
                let (block, mut positions) = (unit.block.clone(), spans.of(&unit.block));
                match band {
                    _ if !task.mirrored => {}
                    Band::Whole => positions.start = positions.start.max(block.start + 1),
                    Band::Near(width) => {
                        positions = block.start + 1..positions.end.min(left.near_end(&block, width))
                    }
                    Band::Far(width) => positions.start = left.near_end(&block, width),
                }
                let set = links.and_then(|links| Some((links, links.set_of(&block)?)));
                let pass_over = set.map(|(links, set)| move |position| links.pass_over(set, position));
                let wanted = Wanted {
                    positions,
                    spans,
                    is_near: matches!(band, Band::Near(_)),
                    pass_over: pass_over.as_ref().map(|pass_over| pass_over as _),
                };
                let pairs = self.find_candidates(left, &unit, wanted, scratch);
                if pairs > 0 {
                    self.load_block(left, &block, scratch, hits);
                    scratch.counters.evaluated += match links {
                        Some(links) if pairs > (block.len() * FEW_CANDIDATES) as u64 => {
                            self.link_block(&block, scratch, links, hits)
                        }
                        _ => self.join_block(&block, scratch, &scratch.ranges, hits),
                    };
                }
                (scratch.counters.records, scratch.counters.rechecked) = (hits.records, hits.rechecked);
                if hits.records - *reported > (room / 1024).min(1 << 16) {
                    records.fetch_add(hits.records - *reported, Relaxed);
                    *reported = hits.records;
                }
                records.load(Relaxed) <= room
            },
        )?;
        let hits: Vec<_> = threads.into_iter().map(|(hits, _)| hits).collect();
        if hits.iter().map(|hits| hits.records).sum::<u64>() <= room { Ok(hits) } else { Err(Stop::Full) }
    }

    /// Copies a block's rows into `scratch`, in the form that the kernel reads.
    fn load_block(&self, left: &Layout, block: &Range<usize>, scratch: &mut Scratch, hits: &mut Hits<'_>) {
        let problem = &self.problem;
        if let Directory::Double(tree) = &left.directory {
            scratch.values.clear();
            return block.clone().for_each(|position| tree.read(position, &mut scratch.values));
        }
        left.gather(block.clone(), &mut scratch.tiles);
        if problem.geometry.scoring().is_some() {
            return;
        }
        if let Some(product) = &self.method.product {
            rounded::aim(&mut scratch.tiles, product, product.aim(problem.radius));
        } else {
            let longest = lengths(problem.geometry.norm, &scratch.tiles).into_iter().fold(0.0, f32::max);
            hits.aim(longest.into());
        }
    }

    /// Returns the number of pairs evaluated.
    fn join_block(
        &self,
        block: &Range<usize>,
        scratch: &Scratch,
        ranges: &[Range<usize>],
        hits: &mut Hits<'_>,
    ) -> u64 {
        let (problem, pairs, block) = (&self.problem, count_pairs(block, ranges), block.clone());
        if let Directory::Double(right) = &self.right.directory {
            self.context.tune.simd.run(Double {
                block,
                values: &scratch.values,
                right,
                ranges,
                problem,
                hits,
            });
            pairs
        } else {
            self.run_kernel(hits.left(), block, &scratch.tiles, ranges, hits)
        }
    }

    /// Joins a block with those of its candidates that are not in its set by then, and returns the number of pairs evaluated.
    fn link_block(&self, block: &Range<usize>, scratch: &Scratch, links: &Links, hits: &mut Hits<'_>) -> u64 {
        let (mut evaluated, mut set) = (0, None);
        for range in &scratch.ranges {
            let (mut start, mut step) = (range.start, TILE);
            while start < range.end {
                set = set.or_else(|| links.set_of(block));
                let next = set.map_or(start, |set| links.pass_over(set, start));
                if next > start {
                    (start, step) = (next, TILE);
                    continue;
                }
                let piece = start..range.end.min(start / TILE * TILE + step);
                (start, step) = (piece.end, (2 * step).min(LONGEST_STEP));
                evaluated += self.join_block(block, scratch, &[piece], hits);
            }
        }
        evaluated
    }

    /// Sets the ranges of `scratch` to a unit's candidates, and returns the number of pairs.
    pub(super) fn find_candidates(
        &self,
        left: &Layout,
        unit: &Unit,
        wanted: Wanted<'_>,
        scratch: &mut Scratch,
    ) -> u64 {
        let Scratch { adjacent, ranges, .. } = scratch;
        ranges.clear();
        left.candidates(unit.block.clone(), wanted, self, adjacent, ranges);
        if unit.parts > 1 {
            *ranges = stripes(ranges, unit.part, unit.parts);
        }
        count_pairs(&unit.block, ranges)
    }

    /// Joins a block, whose rows are in `tiles`, against ranges of right positions. Returns the number of pairs evaluated.
    pub(super) fn run_kernel(
        &self,
        left: &Layout,
        block: Range<usize>,
        tiles: &[Line],
        ranges: &[Range<usize>],
        sink: &mut impl Sink,
    ) -> u64 {
        if let Some(scores) = Scores::new(self, left) {
            return self.run_scored(scores, block, tiles, ranges, sink);
        }
        let (right, tune, pairs) = (&*self.right, self.context.tune, count_pairs(&block, ranges));
        if !self.multiply(block.clone(), tiles, ranges, sink) {
            let norm = self.problem.geometry.norm;
            tune.simd.run(Direct { block, tile: tiles, right, ranges, norm, shortc: tune.shortc, sink });
        }
        pairs
    }

    /// The same with the matrix kernel. Returns false if that is not its method.
    pub(super) fn multiply(
        &self,
        block: Range<usize>,
        tiles: &[Line],
        ranges: &[Range<usize>],
        sink: &mut impl ProductSink,
    ) -> bool {
        let (right, tune) = (&*self.right, self.context.tune);
        let Some((shape, product)) = right.shape.zip(self.method.product.as_ref()) else { return false };
        let shape = if tune.shortc { shape } else { shape.without_looks() };
        // An index may have been built for another level than a query's hint names.
        let suits = |level: &Level| !shape.has_bytes || product.range[1] <= level.most_byte().into();
        let simd = [tune.simd]
            .into_iter()
            .find(suits)
            .or_else(|| Level::supported().find(suits))
            .unwrap_or(Level::Portable);
        simd.run(Matrix { block, tiles, right, ranges, shape, sink });
        true
    }
}

fn count_pairs(block: &Range<usize>, ranges: &[Range<usize>]) -> u64 {
    (block.len() * ranges.iter().map(Range::len).sum::<usize>()) as u64
}

/// The pieces of `ranges` that lie in every `parts`-th stripe, from stripe `part` on.
fn stripes(ranges: &[Range<usize>], part: usize, parts: usize) -> Vec<Range<usize>> {
    let pieces = |range: &Range<usize>| {
        let Range { start, end } = *range;
        let own = (start / STRIPE..end.div_ceil(STRIPE)).filter(move |stripe| stripe % parts == part);
        own.map(move |stripe| start.max(stripe * STRIPE)..end.min((stripe + 1) * STRIPE))
    };
    ranges.iter().flat_map(pieces).collect()
}
