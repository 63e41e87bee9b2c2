//! The time that a join should take.

use super::Search;
use super::crowding::{Crowding, Shares};
use super::overlap::Overlap;
use super::rates::{KernelRates, Machine};
use super::survival::Survival;
use crate::Metric;
use crate::gpu::{DEEPEST_RESIDENT, LONGEST_SHARED_HEAP, MIRROR_SAMPLE, Nomination};
use crate::index::tree::TREE_COLUMNS;
use crate::prepare::Problem;
use crate::tune::Tune;

/// What the samples showed, and the hints that bear on the cost. The dearer parts are absent for a small join.
pub struct Survey {
    /// The distance that a typical row searches to, and the one that a grid's cells serve. In a range join both are eps.
    pub usual: f64,
    pub cells: f64,
    /// The share of rows that a grid would hand over to a tree.
    pub sparse: f64,
    pub crowding: Option<Crowding>,
    pub overlap: Option<Overlap>,
    pub survival: Option<Survival>,
    sortidu: bool,
    shortc: bool,
    symmetry: Option<bool>,
}

impl Survey {
    pub fn new(problem: &Problem<'_>, tune: &Tune, crowding: Option<Crowding>) -> Self {
        let (usual, &Tune { sortidu, shortc, symmetry, .. }) = (problem.eps, tune);
        Self {
            usual,
            cells: usual,
            sparse: 0.0,
            crowding,
            overlap: None,
            survival: None,
            sortidu,
            shortc,
            symmetry,
        }
    }

    /// The share of pairs that match. The cells' figure stands in as long as few were seen.
    pub fn matches(&self) -> f64 {
        let from_cells = self.crowding.as_ref().map_or(0.0, |crowding| crowding.matches);
        match &self.survival {
            Some(survival) if from_cells == 0.0 || survival.matches() * survival.pairs >= 16.0 => {
                survival.matches()
            }
            _ => from_cells,
        }
    }
}

/// What an index costs one kernel: its own seconds, and the pairs that it leaves, idle lanes included.
#[derive(Clone, Copy)]
pub struct Reach {
    seconds: f64,
    pairs: f64,
}

/// The left rows, the right rows, and those that have to be indexed.
fn sizes(problem: &Problem<'_>) -> [f64; 3] {
    let (left, right) = (problem.left.usable.len() as f64, problem.right.usable.len() as f64);
    [left, right, if problem.is_self_join() { right } else { left + right }]
}

impl Machine {
    /// Whether a self-join evaluates each pair once. That always pays in a range join.
    pub fn mirrors(
        &self,
        problem: &Problem<'_>,
        survey: &Survey,
        search: Search,
        multiplied: Option<usize>,
    ) -> bool {
        let pays = match search {
            _ if problem.wanted.is_none() => true,
            Search::Tree => return false,
            Search::Grid(_) if !self.is_gpu() => return false,
            Search::Scan => {
                let time = |mirrored| {
                    self.scanning(
                        problem,
                        (mirrored, multiplied.is_some()),
                        sizes(problem)[1] * self.pair(problem, survey, multiplied, 1.0),
                    )
                };
                time(true) < time(false)
            }
            _ => true,
        };
        problem.is_self_join() && survey.symmetry.unwrap_or(pays)
    }

    /// An index's cost for the direct kernel and for the matrix kernel, with every pair evaluated from both sides.
    pub fn reach(&self, problem: &Problem<'_>, survey: &Survey, search: Search) -> Option<[Reach; 2]> {
        let [left, right, _] = sizes(problem);
        let for_kernel = |matrix: bool| {
            let kernel = self.kernel(matrix);
            let each_row = match search {
                Search::Scan => return Some(Reach { seconds: 0.0, pairs: left * right }),
                Search::Grid(axes) => {
                    let (sorted, rows) =
                        (survey.sortidu && axes < problem.columns(), &survey.crowding.as_ref()?.rows);
                    let reaches = rows
                        .iter()
                        .map(|shares| self.grid_reach(kernel, [left, right], shares, axes, sorted));
                    let (seconds, pairs) =
                        reaches.fold((0.0, 0.0), |all, one| (all.0 + one.seconds, all.1 + one.pairs));
                    let count = rows.len().max(1) as f64;
                    Reach { seconds: seconds / count, pairs: pairs / count }
                }
                Search::Tree => self.tree_reach(problem, survey, kernel, self.block(problem, search, matrix)),
            };
            Some(Reach { seconds: left * each_row.seconds, pairs: left * each_row.pairs * kernel.scattering })
        };
        Some([for_kernel(false)?, for_kernel(true)?])
    }

    /// The time to build an index.
    fn building(&self, problem: &Problem<'_>, search: Search) -> f64 {
        let [_, right, indexed] = sizes(problem);
        // On the CPU a tree's first splits leave most threads idle.
        let serial = if self.is_gpu() { 0.0 } else { 50e-9 * (1.0 - 2.0 / self.threads).max(0.0) };
        match search {
            Search::Scan => 0.0,
            Search::Grid(_) => self.wait + indexed * self.grid_row,
            Search::Tree => {
                2.0 * self.wait
                    + indexed * serial
                    + indexed * self.tree_level * (right / 16.0).max(2.0).log2()
            }
        }
    }

    /// A tree's cost for one left row.
    fn tree_reach(&self, problem: &Problem<'_>, survey: &Survey, kernel: &KernelRates, block: f64) -> Reach {
        let ([left, right, _], columns) = (sizes(problem), problem.columns().min(TREE_COLUMNS) as f64);
        let least = (block + kernel.tile + problem.sought() as f64) * 2f64.powf(columns.min(3.0));
        let sampled = match &survey.overlap {
            // A walk tests each row of a block by itself, and the rows mostly reach the same tiles.
            Some(overlap) if problem.wanted.is_some() => {
                let together = overlap.share([block * right / left.max(1.0), kernel.tile]);
                right * together.min(1.5 * overlap.share([1.0, kernel.tile]))
            }
            Some(overlap) => right * overlap.share([block * right / left.max(1.0), kernel.tile]),
            None if problem.wanted.is_some() => least * (1.6f64.powf(columns - 3.0) - 1.0).max(0.0),
            None => right,
        };
        // However rare matches are in a sample, a block's box grows by a cube round them, and by the tiles that it touches.
        let (power, matches) = (columns.min(3.0), right * survey.matches());
        let grown = [block, kernel.tile, 2.0 * matches]
            .map(|rows| rows.powf(1.0 / power))
            .iter()
            .sum::<f64>()
            .powf(power);
        let pairs = (sampled + least).max(if problem.wanted.is_some() { 0.0 } else { grown }).min(right);
        let boxes = 2.0 * pairs / kernel.tile.min(32.0) + 32.0 * right.max(2.0).log(16.0);
        let tests = if problem.wanted.is_some() { self.walk_test } else { 1.0 };
        Reach { seconds: boxes * (columns + 4.0) * self.box_column * tests / block, pairs }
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

        let sorting = if sorted { self.sorted_row } else { 0.0 };
        Reach {
            seconds: lookups * self.lookup / block_rows + sorting,
            pairs: candidates * lanes / block_rows,
        }
    }

    /// The time for one pair, among a share of all pairs.
    fn pair(
        &self,
        problem: &Problem<'_>,
        survey: &Survey,
        multiplied: Option<usize>,
        candidates: f64,
    ) -> f64 {
        let kernel = self.kernel(multiplied.is_some());
        let depth = match (multiplied, &survey.survival) {
            // A product that does not stay in shared memory is bound by the cache instead.
            (Some(width), _) if self.is_gpu() => {
                self.depth(width) as f64 * if self.depth(width) > DEEPEST_RESIDENT { 1.6 } else { 1.0 }
            }
            (Some(width), _) => width as f64,
            (None, Some(survival)) if survey.shortc => {
                let needed = survival.columns_needed(problem.columns(), kernel.group, candidates);
                // The CPU's radii start wide, and it drops a tile only by the widest, not by the usual one.
                if problem.wanted.is_some() && !self.is_gpu() {
                    needed.midpoint(problem.columns() as f64)
                } else {
                    needed
                }
            }
            _ => problem.columns() as f64,
        };
        kernel.pair + kernel.column * depth
    }

    /// The time for one reference distance.
    fn recheck(&self, problem: &Problem<'_>) -> f64 {
        let dividing = if self.is_gpu() && problem.geometry.metric == Metric::Cosine { 2.0 } else { 1.0 };
        self.recheck + self.recheck_column * dividing * problem.columns() as f64
    }

    /// The time of the whole join.
    pub fn seconds(
        &self,
        problem: &Problem<'_>,
        survey: &Survey,
        (search, reach): (Search, &[Reach; 2]),
        multiplied: Option<usize>,
    ) -> f64 {
        let ([left, right, rows], columns) = (sizes(problem), problem.columns());
        let (kernel, reach) = (self.kernel(multiplied.is_some()), reach[usize::from(multiplied.is_some())]);
        let mirrored = self.mirrors(problem, survey, search, multiplied);
        let share = if mirrored { 0.5 } else { 1.0 };
        let (all, pairs) = (left * right * share, reach.pairs * share);
        let (survival, candidates) = (survey.survival.as_ref(), (pairs / all).max(1e-18));
        let matches = survey.matches();
        let [kept, unsure] = match (multiplied, survival) {
            (Some(width), Some(survival)) => survival.kept_and_unsure(self.format, width, columns),
            _ => [matches, 0.0],
        };
        let bytes = problem.left.row_size() as f64 * rows;
        let preparing = self.start
            + bytes * self.byte
            + rows * multiplied.unwrap_or(columns) as f64 * kernel.value
            + self.building(problem, search);
        let searching = reach.seconds * share
            + pairs * self.pair(problem, survey, multiplied, candidates)
            + all * unsure.min(candidates) * self.recheck(problem);
        if problem.wanted.is_some() {
            let selecting = match search {
                Search::Scan => {
                    left * self.scanning(
                        problem,
                        (mirrored, multiplied.is_some()),
                        searching / share / left.max(1.0),
                    )
                }
                Search::Tree => self.walking(problem, searching, multiplied.is_some()),
                Search::Grid(_) => {
                    1.2 * (searching
                        + left * self.offering(problem, 2.0, false)
                        + self.handing_over(problem, survey))
                }
            };
            let measuring = if self.is_gpu() { 0.0 } else { self.recheck_column * columns as f64 };
            return preparing + selecting + left * problem.sought() as f64 * (self.neighbour + measuring);
        }
        let groups_hit =
            pairs / kernel.group * (1.0 - (-0.7 * kernel.group * kept.max(matches) / candidates).exp());
        preparing + searching + groups_hit * kernel.hit + self.writing(problem, survey)
    }

    /// The part of a range join's time that goes into its result.
    pub fn writing(&self, problem: &Problem<'_>, survey: &Survey) -> f64 {
        let ([left, right, _], share) = (sizes(problem), if problem.is_self_join() { 0.5 } else { 1.0 });
        if problem.wanted.is_some() { 0.0 } else { left * right * share * survey.matches() * self.output }
    }

    /// For one left row: the time to offer its list so many pairs for each place.
    fn offering(&self, problem: &Problem<'_>, each: f64, shared: bool) -> f64 {
        let ([left, right, _], k) = (sizes(problem), problem.sought() as f64);
        let (offers, offer) =
            ((16.0 + each * k).min(right), if shared { self.shared_offer } else { self.offer });
        if !self.is_gpu() {
            return offers * offer;
        }
        // The card measures every offer, and one warp moves the whole list for each 32.
        let moving = k / 1024.0 * 0.4e-6 * (32.0 / self.threads).max(1.0 / left.max(1.0));
        offers * (offer + 0.35 * self.recheck(problem) + moving)
    }

    /// For one left row: the time of a scan for its nearest rows, given the kernel's time against all right rows.
    fn scanning(&self, problem: &Problem<'_>, (mirrored, matrix): (bool, bool), kernel: f64) -> f64 {
        let ([left, right, _], k) = (sizes(problem), problem.sought().max(1));
        let each = 2.0 * (right / k as f64).max(1.0).ln();
        let share = if mirrored { 0.5 } else { 1.0 };
        if !self.is_gpu() {
            return kernel * share + self.offering(problem, each, mirrored);
        }
        // The card may find its radii in a sample first, and then has more candidates.
        let (sample, each, rounds) = match Nomination::new(k, right as usize).filter(|_| matrix) {
            Some(Nomination { window, groups, candidates }) => {
                (window as f64 / right, (groups as f64 + candidates) / k as f64, 2.0)
            }
            None if mirrored => (1.0 / MIRROR_SAMPLE as f64, each + MIRROR_SAMPLE as f64, each / 3.0),
            None => (0.0, each, each / 3.0),
        };
        let waits = rounds + if mirrored { 2.0 } else { 0.0 };
        kernel * (share + sample) + self.offering(problem, each, mirrored) + waits * self.wait / left.max(1.0)
    }

    /// The time of a tree search for the nearest rows, given that of the kernel and the boxes.
    fn walking(&self, problem: &Problem<'_>, searching: f64, matrix: bool) -> f64 {
        let (left, k) = (sizes(problem)[0], problem.sought() as f64);
        if !self.is_gpu() {
            // The matrix kernel gains least on single tiles.
            return (searching + left * self.offering(problem, 3.0, false)) * if matrix { 1.9 } else { 1.0 };
        }
        // One thread walks for each row, and keeps its heap, which is slow once it is out of shared memory.
        let heap = if problem.sought() > LONGEST_SHARED_HEAP { 0.7 * k.powf(0.42) } else { 0.5 };
        let offers =
            left * (32.0 + 4.0 * k) * (self.offer * heap + self.recheck_column * problem.columns() as f64);
        (searching + offers) * (self.threads / left.max(1.0)).max(1.0)
    }

    /// The time of the tree search that follows a grid's.
    fn handing_over(&self, problem: &Problem<'_>, survey: &Survey) -> f64 {
        if survey.sparse == 0.0 {
            return 0.0;
        }
        let [left, right, _] = sizes(problem);
        let Reach { seconds, pairs } = self.tree_reach(problem, survey, &self.direct, self.direct.blocks[0]);
        let searching = left * (seconds + pairs * self.pair(problem, survey, None, pairs / right.max(1.0)));
        // Scattered rows share less of their walks.
        self.building(problem, Search::Tree)
            + self.walking(problem, searching, false) * survey.sparse.powf(0.6)
    }
}
