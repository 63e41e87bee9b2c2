//! The time that a join should take. The rates were fitted on a Xeon and an H100; only their ratios matter much.

use super::Search;
use super::crowding::{Crowding, Shares};
use super::overlap::Overlap;
use super::survival::Survival;
use crate::Metric;
use crate::cpu::Level;
use crate::gpu::DEEPEST_RESIDENT;
use crate::index::tree::TREE_COLUMNS;
use crate::prepare::{Format, Problem, TERM_COLUMNS};

/// What the samples showed. The dearer parts are absent for a small join.
pub struct Survey {
    pub crowding: Crowding,
    pub overlap: Option<Overlap>,
    pub survival: Option<Survival>,
}

/// A kernel's shape, and the seconds that a whole device takes for each thing.
pub struct KernelRates {
    /// Left rows in a block under an index, and in a scan.
    blocks: [f64; 2],
    /// The fewest left rows and right rows that it handles at once.
    step: f64,
    tile: f64,
    /// One pair, and then each of its columns.
    pair: f64,
    column: f64,
    /// A group of `group` pairs that holds a pair to keep.
    hit: f64,
    group: f64,
    /// Copying one value into the kernel's form.
    value: f64,
    /// How much longer pairs take under an index, whose smaller blocks and shorter runs use the caches less well.
    scattering: f64,
}

impl KernelRates {
    pub fn block(&self, search: Search) -> f64 {
        self.blocks[usize::from(search == Search::Scan)]
    }
}

pub struct Machine {
    pub format: Format,
    pub start: f64,
    direct: KernelRates,
    matrix: KernelRates,
    /// For each row: sorting it into a grid, and one level of a tree.
    grid_row: f64,
    tree_level: f64,
    /// For each block: finding one cell, and testing one column of one box.
    lookup: f64,
    box_column: f64,
    /// For each pair: writing it out, and re-checking it and each of its columns.
    output: f64,
    recheck: f64,
    recheck_column: f64,
    /// Sending one byte of input.
    byte: f64,
}

/// What an index costs one kernel: its own seconds, and the pairs that it leaves, idle lanes included.
#[derive(Clone, Copy)]
pub struct Reach {
    seconds: f64,
    pairs: f64,
}

impl Machine {
    pub fn cpu(threads: usize, simd: Level) -> Self {
        let ns = 1e-9 / threads as f64;
        let (floats, dots) = match simd.name() {
            "avx512vnni" => (0.8, 0.5),
            "avx512" => (1.0, 1.0),
            "avx2" => (1.6, 1.4),
            "neon" => (2.0, 2.5),
            _ => (4.0, 8.0),
        };
        Self {
            format: Format::Integer,
            start: 0.0,
            direct: KernelRates {
                blocks: [16.0, 16.0],
                step: 8.0,
                tile: 16.0,
                pair: 0.15 * floats * ns,
                column: 0.07 * floats * ns,
                hit: 200.0 * ns,
                group: 256.0,
                value: 3.0 * ns,
                scattering: 1.0,
            },
            matrix: KernelRates {
                blocks: [32.0, 128.0],
                step: 16.0,
                tile: 16.0,
                pair: 0.08 * floats * ns,
                column: 0.024 * dots * ns,
                hit: 330.0 * ns,
                group: 256.0,
                value: 5.0 * ns,
                scattering: 1.45,
            },
            grid_row: 70.0 * ns,
            tree_level: 33.0 * ns,
            lookup: 45.0 * ns,
            box_column: 0.4 * ns,
            output: 15.0 * ns,
            recheck: 120.0 * ns,
            recheck_column: 0.8 * ns,
            byte: 0.0,
        }
    }

    pub fn gpu(started: bool) -> Self {
        const PS: f64 = 1e-12;
        Self {
            format: Format::Half,
            start: if started { 3e-3 } else { 0.6 },
            direct: KernelRates {
                blocks: [32.0, 32.0],
                step: 32.0,
                tile: 32.0,
                pair: 0.25 * PS,
                column: 0.11 * PS,
                hit: 300.0 * PS,
                group: 1024.0,
                value: 10.0 * PS,
                scattering: 1.0,
            },
            matrix: KernelRates {
                blocks: [512.0, 512.0],
                step: 256.0,
                tile: 128.0,
                pair: 0.01 * PS,
                column: 0.003 * PS,
                hit: 300.0 * PS,
                group: 1024.0,
                value: 15.0 * PS,
                scattering: 1.0,
            },
            grid_row: 500.0 * PS,
            tree_level: 400.0 * PS,
            lookup: 200.0 * PS,
            box_column: 1.0 * PS,
            output: 500.0 * PS,
            recheck: 100.0 * PS,
            recheck_column: 4.0 * PS,
            byte: 40.0 * PS,
        }
    }

    pub fn kernel(&self, matrix: bool) -> &KernelRates {
        if matrix { &self.matrix } else { &self.direct }
    }

    fn is_gpu(&self) -> bool {
        self.format == Format::Half
    }

    /// The numbers of leading columns that are worth multiplying: those that fill the product, ever further apart.
    pub fn widths(&self, columns: usize) -> Vec<usize> {
        let next = |&width: &usize| {
            Some(if self.is_gpu() {
                self.depth(width + 1 + width / 16) - TERM_COLUMNS
            } else {
                (width + 1 + width / 16).next_multiple_of(8)
            })
        };
        std::iter::successors(Some(8), next).take_while(|&width| width < columns).chain([columns]).collect()
    }

    /// The columns of the product, padding included.
    fn depth(&self, width: usize) -> usize {
        let depth = (width + TERM_COLUMNS).next_multiple_of(16);
        if depth <= DEEPEST_RESIDENT { depth } else { depth.next_multiple_of(64) }
    }

    /// An index's cost for the direct kernel and for the matrix kernel.
    pub fn reach(&self, problem: &Problem<'_>, survey: &Survey, search: Search, sortidu: bool) -> [Reach; 2] {
        let (left, right) = (problem.left.usable.len() as f64, problem.right().usable.len() as f64);
        let (indexed, share) = if problem.is_self_join() { (right, 0.5) } else { (left + right, 1.0) };
        [&self.direct, &self.matrix].map(|kernel| {
            let (building, each_row) = match (search, &survey.overlap) {
                (Search::Scan, _) => (0.0, Reach { seconds: 0.0, pairs: right }),
                (Search::Grid(axes), _) => {
                    let sorted = sortidu && axes < problem.columns();
                    let rows = &survey.crowding.0;
                    let reaches = rows
                        .iter()
                        .map(|shares| self.grid_reach(kernel, [left, right], shares, axes, sorted));
                    let (seconds, pairs) =
                        reaches.fold((0.0, 0.0), |all, one| (all.0 + one.seconds, all.1 + one.pairs));
                    let count = rows.len().max(1) as f64;
                    (self.grid_row, Reach { seconds: seconds / count, pairs: pairs / count })
                }
                (Search::Tree, overlap) => {
                    let (block, columns) = (kernel.block(search), problem.columns().min(TREE_COLUMNS) as f64);
                    let sampled = overlap
                        .as_ref()
                        .map_or(1.0, |overlap| overlap.share([block * right / left.max(1.0), kernel.tile]));
                    let pairs =
                        (sampled * right + (block + kernel.tile) * 2f64.powf(columns.min(3.0))).min(right);
                    let boxes = 2.0 * pairs / kernel.tile.min(32.0) + 32.0 * right.max(2.0).log(16.0);
                    let seconds = boxes * (columns + 4.0) * self.box_column / block;
                    (self.tree_level * (right / 16.0).max(2.0).log2(), Reach { seconds, pairs })
                }
            };
            // A tree's many small launches cost a fixed time on the card.
            let launches = if self.is_gpu() && search == Search::Tree { 2e-3 } else { 0.0 };
            Reach {
                seconds: launches + indexed * building + left * share * each_row.seconds,
                pairs: left
                    * share
                    * each_row.pairs
                    * if search == Search::Scan { 1.0 } else { kernel.scattering },
            }
        })
    }

    /// A grid's cost for one left row.
    fn grid_reach(
        &self,
        kernel: &KernelRates,
        [left, right]: [f64; 2],
        shares: &[Shares],
        axes: usize,
        sorted: bool,
    ) -> Reach {
        // Without a sorted axis, the last cell axis is searched as one run.
        let runs = if sorted { axes } else { axes.saturating_sub(1) };
        let cell_rows = 1.0 + shares[runs].own * left;
        let blocks = (cell_rows / kernel.blocks[0] + 0.5).max(1.0);
        let block_rows = cell_rows / blocks;
        let nearby = shares[runs].adjacent * right;
        let needed = right * if sorted { shares[axes].sorted } else { shares[axes].adjacent };
        let cells = 3f64.powi(runs as i32);
        // A block reaches along the last axis as far as its rows are spread, and reads whole tiles.
        let found = cells.min(nearby);
        let candidates =
            (needed + (nearby - needed).max(0.0) / blocks + found * kernel.tile).min(right + kernel.tile);
        let lanes = (block_rows / kernel.step).ceil() * kernel.step;
        // The card looks up every adjacent cell, empty or not. In its matrix kernel one warp does so for 16.
        let lookups =
            if self.is_gpu() { cells * kernel.blocks[0] / 32.0 } else { cells.min(nearby + runs as f64) };

        Reach { seconds: lookups * self.lookup / block_rows, pairs: candidates * lanes / block_rows }
    }

    /// The time of the whole join.
    pub fn seconds(
        &self,
        problem: &Problem<'_>,
        survey: &Survey,
        reach: &[Reach; 2],
        multiplied: Option<usize>,
        shortc: bool,
    ) -> f64 {
        let (left, right, columns) =
            (problem.left.usable.len() as f64, problem.right().usable.len() as f64, problem.columns());
        let (rows, all) =
            if problem.is_self_join() { (right, left * right / 2.0) } else { (left + right, left * right) };
        let (kernel, Reach { seconds, pairs }) =
            (self.kernel(multiplied.is_some()), reach[usize::from(multiplied.is_some())]);
        let (survival, candidates) = (survey.survival.as_ref(), (pairs / all).max(1e-18));
        let matches = survival.map_or(0.0, Survival::matches);
        let (depth, [kept, unsure]) = match (multiplied, survival) {
            (Some(width), Some(survival)) => {
                // A product that does not stay in shared memory is bound by the cache instead.
                let streaming = if self.depth(width) > DEEPEST_RESIDENT { 1.6 } else { 1.0 };
                let depth = if self.is_gpu() { self.depth(width) as f64 * streaming } else { width as f64 };
                (depth, survival.kept_and_unsure(self.format, width, columns))
            }
            (None, Some(survival)) if shortc => {
                (survival.columns_needed(columns, kernel.group, candidates), [matches, 0.0])
            }
            _ => (columns as f64, [matches, 0.0]),
        };
        let groups_hit = pairs / kernel.group * (1.0 - (-0.7 * kernel.group * kept / candidates).exp());
        let dividing = if self.is_gpu() && problem.metric == Metric::Cosine { 2.0 } else { 1.0 };
        let recheck = self.recheck + self.recheck_column * dividing * columns as f64;
        let bytes = (problem.left.bytes().len() as f64 / left.max(1.0)) * rows;
        self.start
            + bytes * self.byte
            + rows * multiplied.unwrap_or(columns) as f64 * kernel.value
            + seconds
            + pairs * (kernel.pair + kernel.column * depth)
            + groups_hit * kernel.hit
            + all * (unsure.min(candidates) * recheck + matches * self.output)
    }
}
