//! The time that a join should take.

use super::IndexChoice;
use super::crowding::{Crowding, Shares};
use super::survey::Survey;
use crate::backend::{KernelRates, Quota, Rates, Scan};
use crate::index::TREE_COLUMNS;
use crate::space::{Filter, Precision, Problem};

/// In a crowd a re-check takes this share of its usual time, since its rows are in cache.
const CROWDED_RECHECK: f64 = 0.3;
/// About so many of a row's matches are found before the rest are known to be connected to it.
const CONNECTING_MATCHES: f64 = 32.0;
/// In cells that are long in some column, adjacent positions are seldom near. No pair is then passed over, and keeping the matches
/// until they connect makes each pair take about this much longer.
const LATE_CONNECTING: f64 = 2.0;

/// What an index costs one kernel: its own seconds, and the pairs that it leaves, idle lanes included.
#[derive(Clone, Copy)]
pub struct Reach {
    seconds: f64,
    pairs: f64,
}

/// The left rows, the right rows that each may meet, and the rows that have to be indexed.
fn sizes(problem: &Problem<'_>) -> [f64; 3] {
    let (left, right) = (problem.left.usable.len() as f64, problem.right.usable.len() as f64);
    [left, problem.met(), if problem.is_self_join() { right } else { left + right }]
}

/// The share of its pairs that the direct kernel evaluates for a row with so many matches.
fn share_evaluated(problem: &Problem<'_>, matches: f64) -> f64 {
    if problem.query.connects { (CONNECTING_MATCHES / matches).min(1.0) } else { 1.0 }
}

/// The most pairs that a left row takes part in. Blocks and tiles reach into the groups beside its own.
fn most_pairs(problem: &Problem<'_>, kernel: &KernelRates, block: f64) -> f64 {
    (problem.met() + block + kernel.tile).min(problem.right.usable.len() as f64)
}

impl Rates {
    /// The left rows in a block.
    pub fn block(&self, problem: &Problem<'_>, search: IndexChoice, matrix: bool) -> f64 {
        let walks = matches!(search, IndexChoice::Tree(_)) && problem.query.is_nearest();
        self.kernel(matrix && !walks).blocks[usize::from(search == IndexChoice::Scan)]
    }

    /// Whether a self-join evaluates each pair once. That always pays in a range join.
    pub fn mirrors(
        &self,
        problem: &Problem<'_>,
        survey: &Survey,
        search: IndexChoice,
        multiplied: Option<Filter>,
    ) -> bool {
        let pays = match search {
            _ if !problem.query.is_nearest() => true,
            IndexChoice::Tree(_) => return false,
            IndexChoice::Grid(_) if !self.mirrors_grid => return false,
            IndexChoice::Scan => {
                let time = |mirrored| {
                    self.scanning(
                        problem,
                        survey,
                        mirrored,
                        multiplied,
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
    pub fn reach(&self, problem: &Problem<'_>, survey: &Survey, search: IndexChoice) -> Option<[Reach; 2]> {
        let [left, right, _] = sizes(problem);
        let for_kernel = |matrix: bool| {
            let kernel = self.kernel(matrix);
            let evaluated = |matches: f64| if matrix { 1.0 } else { share_evaluated(problem, matches) };
            let each_row = match search {
                IndexChoice::Hashed(_) => return None,
                IndexChoice::Scan => {
                    return Some(Reach {
                        seconds: 0.0,
                        pairs: left * most_pairs(problem, kernel, kernel.blocks[1]),
                    });
                }
                IndexChoice::Grid(axes) => {
                    let sorted = survey.sortidu && axes < problem.columns();
                    let (crowding, peers) =
                        (survey.crowding.as_ref()?, left * problem.left.group_sizes().share);
                    let is_long = axes + usize::from(sorted) < problem.columns().min(3);
                    let is_late = is_long && problem.query.connects && !matrix;
                    let (rows, evaluated) =
                        (
                            &crowding.rows,
                            |matches: f64| if is_late { LATE_CONNECTING } else { evaluated(matches) },
                        );
                    let reaches = rows.iter().map(|shares| {
                        let reach = self.grid_reach(kernel, peers, right, shares, axes, sorted);
                        Reach {
                            pairs: reach.pairs * evaluated(right * Crowding::matches_of(problem, shares)),
                            ..reach
                        }
                    });
                    let (seconds, pairs) =
                        reaches.fold((0.0, 0.0), |all, one| (all.0 + one.seconds, all.1 + one.pairs));
                    let count = rows.len().max(1) as f64;
                    Reach { seconds: seconds / count, pairs: pairs / count }
                }
                IndexChoice::Tree(_) => {
                    let reach = self.tree_reach(problem, survey, kernel, self.block(problem, search, matrix));
                    let share = evaluated(right * survey.matches());
                    let whole_tiles = if matrix || problem.query.is_nearest() { 1.0 } else { self.tree_pair };
                    Reach { seconds: reach.seconds * share, pairs: reach.pairs * share * whole_tiles }
                }
            };
            Some(Reach { seconds: left * each_row.seconds, pairs: left * each_row.pairs * kernel.scattering })
        };
        Some([for_kernel(false)?, for_kernel(true)?])
    }

    /// The time to build an index.
    fn building(&self, problem: &Problem<'_>, search: IndexChoice) -> f64 {
        let [_, right, indexed] = sizes(problem);
        match search {
            IndexChoice::Scan => 0.0,
            IndexChoice::Grid(_) | IndexChoice::Hashed(_) => self.wait + indexed * self.grid_row,
            IndexChoice::Tree(precision) => {
                let each = self.serial_row + self.tree_level * (right / 16.0).max(2.0).log2();
                2.0 * self.wait
                    + indexed * each * if precision == Precision::Double { self.doubling[0] } else { 1.0 }
            }
        }
    }

    /// A tree's cost for one left row.
    fn tree_reach(&self, problem: &Problem<'_>, survey: &Survey, kernel: &KernelRates, block: f64) -> Reach {
        let ([left, right, _], columns) = (sizes(problem), problem.columns().min(TREE_COLUMNS) as f64);
        let spanned = block * problem.right.usable.len() as f64 / left.max(1.0);
        let least = (block + kernel.tile + problem.sought() as f64) * 2f64.powf(columns.min(3.0));
        let sampled = match &survey.overlap {
            // A walk tests each row of a block by itself, and the rows mostly reach the same tiles.
            Some(overlap) if problem.query.is_nearest() => {
                let together = overlap.share([spanned, kernel.tile]);
                let alone = overlap.share([1.0, kernel.tile]).min(overlap.reached_from_left(kernel.tile));
                right * together.min(1.5 * alone)
            }
            Some(overlap) => right * overlap.share([spanned, kernel.tile]),
            None if problem.query.is_nearest() => least * (1.6f64.powf(columns - 3.0) - 1.0).max(0.0),
            None => right,
        };
        // However rare matches are in a sample, a block's box grows by a cube round them, and by the tiles that it touches.
        let (power, matches) = (columns.min(3.0), right * survey.matches());
        let grown = [block, kernel.tile, 2.0 * matches]
            .map(|rows| rows.powf(1.0 / power))
            .iter()
            .sum::<f64>()
            .powf(power);
        let pairs = (sampled + least).max(if problem.query.is_nearest() { 0.0 } else { grown });
        let pairs = pairs.min(most_pairs(problem, kernel, block));
        let boxes = 2.0 * pairs / kernel.tile.min(32.0) + 32.0 * right.max(2.0).log(16.0);
        let tests = if problem.query.is_nearest() { self.walk_test } else { 1.0 };
        Reach { seconds: boxes * (columns + 4.0) * self.box_column * tests / block, pairs }
    }

    /// A grid's cost for one left row.
    fn grid_reach(
        &self,
        kernel: &KernelRates,
        left: f64,
        right: f64,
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
        // Where empty cells are looked up too, each 32 rows of a block do that for themselves.
        let lookups = if self.probes_empty_cells {
            cells * kernel.blocks[0] / 32.0
        } else {
            cells.min(nearby + runs as f64)
        };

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
        multiplied: Option<Filter>,
        candidates: f64,
    ) -> f64 {
        let kernel = self.kernel(multiplied.is_some());
        let depth = match (multiplied, &survey.survival) {
            (Some(filter), _) => {
                self.costs.product_depth(filter) * if filter.has_bytes() { self.byte_column } else { 1.0 }
            }
            (None, Some(survival)) if survey.shortc && !survey.has_clumps() => {
                let needed = survival.columns_needed(problem.columns(), kernel.group, candidates);
                if problem.query.is_nearest() && self.drops_by_widest {
                    needed.midpoint(problem.columns() as f64)
                } else {
                    needed
                }
            }
            _ => problem.columns() as f64,
        };
        let is_wide = multiplied.is_none() && problem.columns() > TREE_COLUMNS;
        kernel.pair + kernel.column * depth * if is_wide { self.widening[0] } else { 1.0 }
    }

    /// The time of the whole join.
    pub fn seconds(
        &self,
        problem: &Problem<'_>,
        survey: &Survey,
        search: IndexChoice,
        reach: &[Reach; 2],
        multiplied: Option<Filter>,
    ) -> f64 {
        let ([left, right, rows], columns) = (sizes(problem), problem.columns());
        let (kernel, reach) = (self.kernel(multiplied.is_some()), reach[usize::from(multiplied.is_some())]);
        let mirrored = self.mirrors(problem, survey, search, multiplied);
        let share = if mirrored { 0.5 } else { 1.0 };
        let (all, pairs) = (left * right * share, reach.pairs * share);
        let (survival, candidates) = (survey.survival.as_ref(), (pairs / all).max(1e-18));
        let matches = survey.matches();
        let [kept, unsure] = multiplied.zip(survival).map_or([matches, 0.0], |(filter, survival)| {
            // What a fine filter cannot tell apart, no coarse one can.
            let fine = |width: usize| survival.kept_and_unsure(self.format, width, columns);
            match survey.coarse.as_ref().and_then(|coarse| coarse.kept_and_unsure(filter, columns)) {
                _ if problem.query.is_nearest() => fine(columns),
                Some([kept, unsure]) => [kept.max(fine(columns)[0]), unsure.max(fine(columns)[1])],
                None => fine(filter.columns),
            }
        });
        let width = multiplied.map_or(columns, |filter| filter.columns) as f64;
        let rotated = if multiplied.is_some_and(|filter| filter.is_rotated) { columns as f64 } else { 0.0 };
        let preparing = self.start
            + self.moving(problem, survey)
            + rows * (kernel.row + width * kernel.value + rotated * (width + 32.0) * self.rotating)
            + self.building(problem, search);
        let filtering = reach.seconds * share + pairs * self.pair(problem, survey, multiplied, candidates);
        let searching = if search == IndexChoice::Tree(Precision::Double) {
            filtering * self.doubling[1] * if columns > TREE_COLUMNS { self.widening[1] } else { 1.0 }
        } else {
            let blurred = CROWDED_RECHECK * survival.map_or(0.0, |survival| survival.blurred);
            filtering + all * unsure.min(candidates).max(blurred) * self.rechecking(problem)
        };
        if problem.query.is_nearest() {
            let selecting = match search {
                IndexChoice::Scan => {
                    left * self.scanning(
                        problem,
                        survey,
                        mirrored,
                        multiplied,
                        searching / share / left.max(1.0),
                    )
                }
                IndexChoice::Tree(_) => self
                    .costs
                    .walking(self, problem, searching, multiplied.is_some())
                    .max(self.costs.longest_walk(problem)),
                IndexChoice::Grid(_) | IndexChoice::Hashed(_) => {
                    1.2 * (searching
                        + left * self.offering(problem, 2.0, false, None)
                        + self.handing_over(problem, survey))
                }
            };
            let looseness = multiplied.and_then(|filter| survey.looseness(filter)).unwrap_or(1.0);
            let measuring = self.measured_column * columns as f64 * looseness;
            return preparing + selecting + left * problem.sought() as f64 * measuring;
        }
        let groups_hit =
            pairs / kernel.group * (1.0 - (-0.7 * kernel.group * kept.max(matches) / candidates).exp());
        preparing + searching + groups_hit * kernel.hit
    }

    /// The quota of a way that may take so many seconds, beside measuring the rows that any search for the nearest has to.
    pub fn quota(
        &self,
        problem: &Problem<'_>,
        survey: &Survey,
        search: IndexChoice,
        multiplied: Option<Filter>,
        seconds: f64,
    ) -> Quota {
        let rechecking = CROWDED_RECHECK * self.rechecking(problem);
        let measured = if problem.query.is_nearest() { 2.0 * problem.sought() as f64 + 8.0 } else { 0.0 };
        let seconds = seconds + sizes(problem)[0] * measured * rechecking;
        // A scan evaluates what it was predicted to, and another tree would evaluate no less than this one.
        let is_grid = matches!(search, IndexChoice::Grid(_));
        let evaluating = if is_grid { self.pair(problem, survey, multiplied, 1.0) } else { 0.0 };
        Quota { evaluated: (evaluating / seconds) as f32, rechecked: (rechecking / seconds) as f32 }
    }

    /// The time of reading the input and writing the result, which is the same for every way.
    pub fn moving(&self, problem: &Problem<'_>, survey: &Survey) -> f64 {
        let [left, _, rows] = sizes(problem);
        let neighbours = if problem.query.is_nearest() { left * problem.sought() as f64 } else { 0.0 };
        problem.left.row_size() as f64 * rows * self.byte
            + neighbours * self.neighbour
            + self.writing(problem, survey)
    }

    /// The part of a range join's time that goes into its result.
    pub fn writing(&self, problem: &Problem<'_>, survey: &Survey) -> f64 {
        let ([left, right, _], share) = (sizes(problem), if problem.is_self_join() { 0.5 } else { 1.0 });
        if problem.query.is_nearest() || problem.query.connects {
            0.0
        } else {
            left * right * share * survey.matches() * self.output
        }
    }

    /// For one left row: the time of a scan for its nearest rows, given the kernel's time against all right rows.
    fn scanning(
        &self,
        problem: &Problem<'_>,
        survey: &Survey,
        mirrored: bool,
        multiplied: Option<Filter>,
        kernel: f64,
    ) -> f64 {
        let (matrix, looseness) =
            (multiplied.is_some(), multiplied.and_then(|filter| survey.looseness(filter)).unwrap_or(1.0));
        let ([left, right, _], k) = (sizes(problem), problem.sought().max(1));
        let Scan { sample, offers, waits } =
            self.costs.scan(problem, 2.0 * (right / k as f64).max(1.0).ln(), mirrored, matrix);
        let share = sample + if mirrored { 0.5 } else { 1.0 };
        kernel * share
            + self.offering(problem, offers * looseness, mirrored, multiplied)
            + waits * self.wait / left.max(1.0)
    }

    /// The time of the tree search that follows a grid's.
    fn handing_over(&self, problem: &Problem<'_>, survey: &Survey) -> f64 {
        if survey.sparse == 0.0 {
            return 0.0;
        }
        let [left, right, _] = sizes(problem);
        let Reach { seconds, pairs } = self.tree_reach(problem, survey, &self.direct, self.direct.blocks[0]);
        let searching = left * (seconds + pairs * self.pair(problem, survey, None, pairs / right.max(1.0)));
        // Scattered rows share less of their walks. Beside tight clumps, theirs are all the long ones.
        let share = if survey.has_clumps() { survey.sparse.powf(0.2) } else { survey.sparse.powf(0.6) };
        self.building(problem, IndexChoice::Tree(Precision::Single))
            + (self.costs.walking(self, problem, searching, false) * share)
                .max(self.costs.longest_walk(problem))
    }
}
