//! How fast a card is. The rates were fitted on an H100.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::nearest::{LONGEST_SHARED_HEAP, MIRROR_SAMPLE, Nomination};
use super::tiling::{DEEPEST_RESIDENT, STEP_BYTES, Width};
use crate::backend::rates::{BitRates, KernelCosts, KernelRates, Rates, Scan};
use crate::index::TREE_COLUMNS;
use crate::space::{Filter, Format, Problem};

/// Starting a card for the first time in a process, and then for each call.
const STARTS: [f64; 2] = [0.6, 3e-3];

/// The nanoseconds that this process has spent on the host, in calls that a started card would have sped up.
static FORGONE: AtomicU64 = AtomicU64::new(0);

/// Counts such a call's time towards the first start.
pub fn forgo(seconds: f64) {
    FORGONE.fetch_add((seconds * 1e9) as u64, Relaxed);
}

/// Makes the first start as dear as ever, because it was tried and failed.
pub fn reset_start() {
    FORGONE.store(0, Relaxed);
}

/// `started` says that the process has used one before.
pub fn rates(started: bool) -> Rates {
    const PS: f64 = 1e-12;
    Rates {
        format: Format::Half,
        bytes: Format::Byte(127),
        byte_column: 0.42,
        bits: BitRates {
            scanned: [0.08 * PS, 0.012 * PS],
            hashed: [0.4 * PS, 0.15 * PS],
            stops_early: false,
        },
        rotating: 0.07 * PS,
        start: if started {
            STARTS[1]
        } else {
            (STARTS[0] - FORGONE.load(Relaxed) as f64 / 1e9).max(STARTS[1])
        },
        restart: STARTS[1],
        wait: 2e-4,
        threads: 64e3,
        direct: KernelRates {
            blocks: [32.0, 32.0],
            step: 32.0,
            tile: 32.0,
            pair: 0.45 * PS,
            column: 0.11 * PS,
            hit: 300.0 * PS,
            group: 1024.0,
            row: 0.0,
            value: 10.0 * PS,
            scattering: 1.0,
        },
        matrix: KernelRates {
            blocks: [512.0, 512.0],
            step: 256.0,
            tile: 128.0,
            pair: 0.05 * PS,
            column: 0.0027 * PS,
            hit: 300.0 * PS,
            group: 1024.0,
            row: 500.0 * PS,
            value: 15.0 * PS,
            scattering: 1.0,
        },
        doubling: [1.3, 1.6],
        widening: [2.3, 1.3],
        grid_row: 150.0 * PS,
        sorted_row: 0.0,
        tree_level: 50.0 * PS,
        tree_pair: 1.0,
        lookup: 200.0 * PS,
        box_column: 1.0 * PS,
        walk_test: 16.0,
        output: 500.0 * PS,
        recheck: 100.0 * PS,
        recheck_column: 2.0 * PS,
        offer: 40.0 * PS,
        shared_offer: 40.0 * PS,
        neighbour: 300.0 * PS,
        byte: 40.0 * PS,
        serial_row: 0.0,
        normalizing: 2.0,
        measured_column: 10.0 * PS,
        probes_empty_cells: true,
        mirrors_grid: true,
        multiplies_in_tree: false,
        drops_by_widest: false,
        costs: &Warps,
    }
}

/// The bytes of a product's row, padding included.
fn depth(filter: Filter) -> usize {
    let bytes = Width::from(filter).bytes();
    let padded = |steps: usize| bytes.next_multiple_of(steps * STEP_BYTES);
    if bytes <= DEEPEST_RESIDENT { padded(1) } else { padded(4).min(padded(5)) }
}

struct Warps;

impl KernelCosts for Warps {
    fn product_width(&self, least: Filter) -> usize {
        (least.columns..)
            .take_while(|&columns| depth(Filter { columns, ..least }) == depth(least))
            .last()
            .unwrap_or(least.columns)
    }

    /// One that does not stay in shared memory is bound by the cache instead.
    fn product_depth(&self, filter: Filter) -> f64 {
        let columns = depth(filter) / if filter.has_bytes() { 1 } else { 2 };
        columns as f64 * if depth(filter) > DEEPEST_RESIDENT { 1.6 } else { 1.0 }
    }

    /// One warp moves the whole list for each 32 offers that are measured. The matrix kernel's keys spare most of them that.
    fn offering(&self, rates: &Rates, problem: &Problem<'_>, filter: Option<Filter>) -> f64 {
        let (left, k) = (problem.left.usable.len().max(1) as f64, problem.sought() as f64);
        let measuring =
            0.35 * rates.rechecking(problem) + k / 1024.0 * 0.4e-6 * (32.0 / rates.threads).max(1.0 / left);
        if filter.is_some() { 0.15e-9 + 0.2 * measuring } else { measuring }
    }

    fn scan(&self, problem: &Problem<'_>, offers: f64, mirrored: bool, matrix: bool) -> Scan {
        let (right, k, sampled) = (problem.met() as usize, problem.sought().max(1), MIRROR_SAMPLE as f64);
        let (sample, offers, rounds) = match Nomination::new(problem, right).filter(|_| matrix) {
            Some(Nomination { window, groups, candidates }) => {
                (window as f64 / right as f64, (groups as f64 + candidates) / k as f64, 2.0)
            }
            None if mirrored => (1.0 / sampled, offers + sampled, offers / 3.0),
            None => (0.0, offers, offers / 3.0),
        };
        Scan { sample, offers, waits: rounds + if mirrored { 2.0 } else { 0.0 } }
    }

    /// One thread walks for each row, and keeps its heap, which is slow once it is out of shared memory.
    fn walking(&self, rates: &Rates, problem: &Problem<'_>, searching: f64, _: bool) -> f64 {
        let (left, k) = (problem.left.usable.len() as f64, problem.sought() as f64);
        let heap = if problem.sought() > LONGEST_SHARED_HEAP { 0.7 * k.powf(0.42) } else { 0.5 };
        let offer = rates.offer * heap + rates.recheck_column * problem.columns() as f64;
        // In few columns a row's list is soon nearly final, and its radius then rules out most boxes.
        let pruning = (problem.columns() as f64 / 8.0).min(1.0);
        (pruning * searching + left * (32.0 * pruning + 4.0 * k) * offer)
            * (rates.threads / left.max(1.0)).max(1.0)
    }

    /// No box rules out much for a lonely wide row, and one warp reads all right rows for it.
    fn longest_walk(&self, problem: &Problem<'_>) -> f64 {
        if problem.columns() > 2 * TREE_COLUMNS {
            problem.met() * problem.columns() as f64 * 10e-9
        } else {
            0.0
        }
    }
}
