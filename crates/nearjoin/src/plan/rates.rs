//! How fast each device does each thing. The rates were fitted on a Xeon and an H100; only their ratios matter much.

use super::Search;
use crate::cpu::Level;
use crate::gpu::DEEPEST_RESIDENT;
use crate::prepare::{Format, Problem, TERM_COLUMNS};

/// A kernel's shape, and the seconds that a whole device takes for each thing.
pub struct KernelRates {
    /// Left rows in a block under an index, and in a scan.
    pub blocks: [f64; 2],
    /// The fewest left rows and right rows that it handles at once.
    pub step: f64,
    pub tile: f64,
    /// One pair, and then each of its columns.
    pub pair: f64,
    pub column: f64,
    /// A group of `group` pairs that holds a pair to keep.
    pub hit: f64,
    pub group: f64,
    /// Copying one value into the kernel's form.
    pub value: f64,
    /// How much longer pairs take under an index, whose smaller blocks and shorter runs use the caches less well.
    pub scattering: f64,
}

pub struct Machine {
    pub format: Format,
    pub start: f64,
    /// A step that the host has to wait for, however small.
    pub wait: f64,
    /// The threads that keep it busy.
    pub threads: f64,
    pub direct: KernelRates,
    pub matrix: KernelRates,
    /// For each row: sorting it into a grid, what a sorted axis adds to that and to the search, and one level of a tree.
    pub grid_row: f64,
    pub sorted_row: f64,
    pub tree_level: f64,
    /// For each block: finding one cell, and testing one column of one box.
    pub lookup: f64,
    pub box_column: f64,
    /// How much longer that test takes when each row has its own radius.
    pub walk_test: f64,
    /// For each pair: writing it out, and re-checking it and each of its columns.
    pub output: f64,
    pub recheck: f64,
    pub recheck_column: f64,
    /// In a search for the nearest rows: offering one pair to a list, the same in a mirrored scan, whose lists are
    /// not in cache, and ranking and writing one neighbour.
    pub offer: f64,
    pub shared_offer: f64,
    pub neighbour: f64,
    /// Sending one byte of input.
    pub byte: f64,
}

/// The fixed time of a join on the GPU, given whether the process has used it before.
pub fn gpu_start(started: bool) -> f64 {
    if started { 3e-3 } else { 0.6 }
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
            // Each stage wakes the threads again.
            start: 1.5e-4 * (threads.min(16) - 1) as f64,
            wait: 0.0,
            threads: threads as f64,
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
                value: 8.0 * ns,
                scattering: 1.25,
            },
            grid_row: 50.0 * ns,
            sorted_row: 40.0 * ns,
            tree_level: 21.0 * ns,
            lookup: 32.0 * ns,
            box_column: 0.4 * ns,
            walk_test: 4.0,
            output: 15.0 * ns,
            recheck: 120.0 * ns,
            recheck_column: 0.8 * ns,
            offer: 12.0 * ns,
            shared_offer: 60.0 * ns,
            neighbour: 12.0 * ns,
            byte: 0.0,
        }
    }

    pub fn gpu(started: bool) -> Self {
        const PS: f64 = 1e-12;
        Self {
            format: Format::Half,
            start: gpu_start(started),
            wait: 2e-4,
            threads: 64e3,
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
                pair: 0.03 * PS,
                column: 0.003 * PS,
                hit: 300.0 * PS,
                group: 1024.0,
                value: 15.0 * PS,
                scattering: 1.0,
            },
            grid_row: 500.0 * PS,
            sorted_row: 0.0,
            tree_level: 50.0 * PS,
            lookup: 200.0 * PS,
            box_column: 1.0 * PS,
            walk_test: 16.0,
            output: 500.0 * PS,
            recheck: 100.0 * PS,
            recheck_column: 4.0 * PS,
            offer: 40.0 * PS,
            shared_offer: 40.0 * PS,
            neighbour: 300.0 * PS,
            byte: 40.0 * PS,
        }
    }

    pub fn kernel(&self, matrix: bool) -> &KernelRates {
        if matrix { &self.matrix } else { &self.direct }
    }

    /// The left rows in a block.
    pub fn block(&self, problem: &Problem<'_>, search: Search, matrix: bool) -> f64 {
        let walks = search == Search::Tree && problem.wanted.is_some();
        self.kernel(matrix && !walks).blocks[usize::from(search == Search::Scan)]
    }

    pub fn is_gpu(&self) -> bool {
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
    pub fn depth(&self, width: usize) -> usize {
        let depth = (width + TERM_COLUMNS).next_multiple_of(16);
        if depth <= DEEPEST_RESIDENT {
            depth
        } else {
            depth.next_multiple_of(64).min(depth.next_multiple_of(80))
        }
    }
}
