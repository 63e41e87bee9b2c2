//! How fast the CPU is. The rates were fitted on a Xeon.

use crate::backend::rates::{BitRates, KernelCosts, KernelRates, Rates};
use crate::index::TREE_COLUMNS;
use crate::runtime::Level;
use crate::space::{Filter, Format, Problem};

pub fn rates(threads: usize, simd: Level) -> Rates {
    let ns = 1e-9 / threads as f64;
    let (floats, dots, byte_column) = match simd.name() {
        "avx512vnni" => (0.8, 0.5, 0.5),
        "avx512" => (1.0, 1.0, 0.75),
        // Bytes take twice the multiplications of 16-bit integers there, whose products are crossed.
        "avx2" => (1.6, 1.4, 1.0),
        "neondot" => (2.0, 2.5, 0.2),
        "neon" => (2.0, 2.5, 1.0),
        _ => (4.0, 8.0, 1.0),
    };
    // Each stage wakes the threads again.
    let start = 1.5e-4 * (threads.min(16) - 1) as f64;
    Rates {
        format: Format::Short,
        bytes: Format::Byte(simd.most_byte()),
        byte_column,
        bits: BitRates {
            scanned: [0.03, 0.06].map(|share| share * floats * ns),
            hashed: [0.06, 0.12].map(|share| share * floats * ns),
            stops_early: true,
        },
        rotating: 0.035 * floats * ns,
        start,
        restart: start,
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
            row: 0.0,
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
            row: 0.0,
            value: 8.0 * ns,
            scattering: 1.25,
        },
        doubling: [1.4, 2.0],
        widening: [1.0, 3.0],
        grid_row: 50.0 * ns,
        sorted_row: 40.0 * ns,
        tree_level: 21.0 * ns,
        tree_pair: 0.85,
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
        serial_row: 50e-9 * (1.0 - 2.0 / threads as f64).max(0.0),
        normalizing: 1.0,
        measured_column: 0.8 * ns,
        probes_empty_cells: false,
        mirrors_grid: false,
        multiplies_in_tree: true,
        drops_by_widest: true,
        costs: &Tiles,
    }
}

struct Tiles;

impl KernelCosts for Tiles {
    fn product_width(&self, least: Filter) -> usize {
        least.columns.next_multiple_of(8)
    }

    fn product_depth(&self, filter: Filter) -> f64 {
        filter.columns as f64
    }

    /// Without all columns there is no upper bound, and so each offer is measured, and some again. Bytes make for longer shortlists.
    fn offering(&self, rates: &Rates, problem: &Problem<'_>, filter: Option<Filter>) -> f64 {
        match filter {
            Some(filter) if !filter.is_whole(problem.columns()) => 2.0 * rates.rechecking(problem),
            Some(filter) if filter.has_bytes() => rates.shared_offer,
            _ => 0.0,
        }
    }

    fn walking(&self, rates: &Rates, problem: &Problem<'_>, searching: f64, matrix: bool) -> f64 {
        let offering = problem.left.usable.len() as f64 * rates.offering(problem, 3.0, false, None);
        // The matrix kernel gains least on single tiles. Radii shrink soonest where the boxes have all columns.
        let shrinking = if problem.columns() <= TREE_COLUMNS { 0.85 } else { 1.0 };
        (searching + offering) * shrinking * if matrix { 1.9 } else { 1.0 }
    }
}
