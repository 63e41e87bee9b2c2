//! How fast each device does each thing. Only the ratios matter much.

use crate::space::{Filter, Format, Problem};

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
    /// Copying a row into the kernel's form, and then each of its values.
    pub row: f64,
    pub value: f64,
    /// How much longer pairs take under an index, whose smaller blocks and shorter runs use the caches less well.
    pub scattering: f64,
}

/// The seconds for a pair of rows of bits, and then for each word in which the bits that differ are counted.
pub struct BitRates {
    pub scanned: [f64; 2],
    pub hashed: [f64; 2],
    /// Whether a scan drops a pair once too many differ.
    pub stops_early: bool,
}

/// What a backend tells the planner of itself.
pub struct Rates {
    /// The matrix kernel's fine format and its bytes, and the time of a column of those, as a share of a fine one's.
    pub format: Format,
    pub bytes: Format,
    pub byte_column: f64,
    pub bits: BitRates,
    /// One multiplication of a rotation.
    pub rotating: f64,
    /// What is still to pay for starting it, and what each call pays once it is started.
    pub start: f64,
    pub restart: f64,
    /// A step that the host has to wait for, however small.
    pub wait: f64,
    /// The threads that keep it busy.
    pub threads: f64,
    pub direct: KernelRates,
    pub matrix: KernelRates,
    /// How much longer a tree takes to build and to search in double precision.
    pub doubling: [f64; 2],
    /// How much longer each column of a wide row takes in the direct kernel, and then again in double precision.
    pub widening: [f64; 2],
    /// For each row: sorting it into a grid, what a sorted axis adds to that and to the search, and one level of a tree.
    pub grid_row: f64,
    pub sorted_row: f64,
    pub tree_level: f64,
    /// What a range join's direct kernel takes for a pair in a tree's whole tiles, as a share of one in a grid's ragged runs.
    pub tree_pair: f64,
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
    /// For each row of a tree: the part of its first splits that leaves most threads idle.
    pub serial_row: f64,
    /// How much longer a re-check takes if rows are normalized, and each column of a neighbour's distance at the end.
    pub normalizing: f64,
    pub measured_column: f64,
    /// Whether a grid looks up every adjacent cell, even an empty one.
    pub probes_empty_cells: bool,
    /// In a search for the nearest rows: whether a grid can evaluate each pair once, whether a tree can use the matrix kernel,
    /// and whether a tile is dropped only by the widest radius, not by the usual one.
    pub mirrors_grid: bool,
    pub multiplies_in_tree: bool,
    pub drops_by_widest: bool,
    pub costs: &'static dyn KernelCosts,
}

/// The costs that follow from the shape of a device's kernels, and so are no plain rates.
pub trait KernelCosts: Sync {
    /// The next number of leading columns that is worth multiplying, from this filter's on.
    fn product_width(&self, least: Filter) -> usize;

    /// What a product costs, in its columns.
    fn product_depth(&self, filter: Filter) -> f64;

    /// What one offer to a list of nearest rows costs beyond its rate, and in a scan with this filter.
    fn offering(&self, rates: &Rates, problem: &Problem<'_>, filter: Option<Filter>) -> f64;

    /// How a scan for the nearest rows goes, if in one pass it would make so many offers for each place in a list.
    fn scan(&self, _problem: &Problem<'_>, offers: f64, _mirrored: bool, _matrix: bool) -> Scan {
        Scan { sample: 0.0, offers, waits: 0.0 }
    }

    /// The time of a tree search for the nearest rows, given that of the kernel and the boxes.
    fn walking(&self, rates: &Rates, problem: &Problem<'_>, searching: f64, matrix: bool) -> f64;

    /// The least time of such a search, however few rows it has.
    fn longest_walk(&self, _problem: &Problem<'_>) -> f64 {
        0.0
    }
}

pub struct Scan {
    /// The share of the right rows that it searches first, for its radii.
    pub sample: f64,
    pub offers: f64,
    /// The steps that the host has to wait for.
    pub waits: f64,
}

impl Rates {
    pub fn kernel(&self, matrix: bool) -> &KernelRates {
        if matrix { &self.matrix } else { &self.direct }
    }

    /// The time for one reference distance.
    pub fn rechecking(&self, problem: &Problem<'_>) -> f64 {
        let factor = if problem.geometry.is_normalized { self.normalizing } else { 1.0 };
        self.recheck + self.recheck_column * factor * problem.columns() as f64
    }

    /// For one left row: the time to offer its list so many pairs for each place.
    pub fn offering(&self, problem: &Problem<'_>, each: f64, shared: bool, filter: Option<Filter>) -> f64 {
        let offers = (16.0 + each * problem.sought() as f64).min(problem.met());
        offers
            * (if shared { self.shared_offer } else { self.offer }
                + self.costs.offering(self, problem, filter))
    }
}
