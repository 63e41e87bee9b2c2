//! The sink of a range join: settles the unsure pairs, and counts or records the matches.

use super::binning::Binning;
use super::layout::Layout;
use super::links::Links;
use super::matrix::verdicts;
use super::recheck::Recheck;
use super::scored::{KeySink, key};
use super::screen::Screen;
use super::sink::{ProductSink, Sink, Square, TilePair};
use super::spans::Spans;
use crate::backend::worker::{Output, Task};
use crate::data::{Pairing, Test};
use crate::runtime::{Kernel, Lanes, Level, Line, TILE, ones};
use crate::space::{Bins, Limits, Problem, Slopes};

/// Records are filed by their left position, in buckets of this many positions.
pub const BUCKET: usize = 2048;

/// Some matches of one left row: those of the right positions `first + lane` for the lanes in `mask`.
#[derive(Clone, Copy, Default)]
pub struct Record(u64);

impl Record {
    pub fn mask(self) -> u32 {
        (self.0 as u16).into()
    }

    /// The left position, within its bucket.
    pub fn owner(self) -> usize {
        ((self.0 >> 16) as u16).into()
    }

    pub fn first(self) -> usize {
        (self.0 >> 32) as usize
    }
}

/// A mask of right lanes for each left lane.
pub type Masks = [u32; TILE];

/// What the threads of one range task share.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub problem: &'a Problem<'a>,
    pub task: &'a Task,
    pub left: &'a Layout,
    pub right: &'a Layout,
    pub spans: &'a Spans,
    pub simd: Level,
    /// If rows are being connected. Only the matches that it cannot use yet are recorded then, and only one way.
    pub links: Option<&'a Links>,
    /// If the matches only go into a histogram.
    pub bins: Option<&'a Bins<'a>>,
}

/// One thread's matches.
pub struct Hits<'a> {
    search: Search<'a>,
    /// The direct kernel's, for the current block.
    limits: Limits,
    slopes: Option<Slopes>,
    pub binning: Option<Binning<'a>>,
    pub buckets: Vec<Vec<Record>>,
    /// Only for [`Output::Total`].
    pub pairs: u64,
    pub records: u64,
    pub rechecked: u64,
}

impl<'a> Hits<'a> {
    pub fn new(search: Search<'a>) -> Self {
        let buckets = if search.task.output == Output::Total { 0 } else { search.left.len.div_ceil(BUCKET) };
        let (buckets, limits) = (vec![Vec::new(); buckets], search.problem.bound.limits(0.0));
        let binning = search.bins.map(|bins| Binning::new(bins, search.problem));
        Self { search, limits, slopes: None, binning, buckets, pairs: 0, records: 0, rechecked: 0 }
    }

    pub fn left(&self) -> &'a Layout {
        self.search.left
    }

    /// Readies it for the direct kernel's sums of a block whose rows have at most this length.
    pub fn aim(&mut self, length: f64) {
        self.limits = self.search.problem.bound.limits(length);
        let has_radii = self.search.problem.left.operands.iter().any(|operand| operand.test == Test::Radii);
        self.slopes = has_radii.then(|| self.search.problem.slopes(length)).flatten();
        self.binning.iter_mut().for_each(|binning| binning.aim(length));
    }

    /// `masks` has the pairs that are surely in, and `unsure` all that are not surely out.
    #[inline(always)]
    pub fn take<L: Lanes>(&mut self, lanes: L, pair: TilePair, masks: Masks, unsure: Masks) {
        self.settle(lanes, pair, [masks, unsure], None);
    }

    #[inline(always)]
    fn settle<L: Lanes>(
        &mut self,
        lanes: L,
        pair: TilePair,
        [mut masks, mut unsure]: [Masks; 2],
        sums: Option<&[L::Floats; TILE]>,
    ) {
        let (TilePair { block, right, inside }, Search { problem, task, spans, links, .. }) =
            (pair, self.search);
        let left = block.start;
        let mut allowed: Masks =
            std::array::from_fn(|lane| if (lane as u32) < block.len() as u32 { inside } else { 0 });
        if let Some(own_group) = spans.masks(&block, right) {
            allowed = lanes.store_ints(lanes.and(lanes.load_ints(&allowed), lanes.load_ints(&own_group)));
        }
        if task.mirrored && block.end > right {
            for position in left.max(right)..block.end {
                allowed[position - left] &= !1 << (position - right).min(TILE);
            }
        }
        for lane in 0..TILE {
            masks[lane] &= allowed[lane];
            unsure[lane] &= allowed[lane] & !masks[lane];
        }
        let (left_rows, right_rows) = (self.search.left.rows_from(left), self.search.right.rows_from(right));
        for lane in ones(lanes.above(&unsure, 0)) {
            self.rechecked += u64::from(unsure[lane].count_ones());
            masks[lane] |= lanes.enter(Recheck {
                problem,
                row: left_rows[lane],
                others: right_rows,
                unsure: unsure[lane],
            });
        }
        if problem.has_conditions() {
            let (tiles, mut lines) =
                ([(self.search.left, left), (self.search.right, right)], [Line([0.0; TILE]); TILE]);
            let slopes = self.slopes.filter(|_| sums.is_some());
            for (line, &sums) in lines.iter_mut().zip(sums.filter(|_| slopes.is_some()).into_iter().flatten())
            {
                *line = lanes.store(sums);
            }
            lanes.enter(Screen {
                problem,
                tiles,
                masks: &mut masks,
                sums: slopes.map(|slopes| (&lines, slopes)),
            });
        }
        if let Some(binning) = &mut self.binning {
            return binning.take(lanes, [left_rows, right_rows], &masks, sums);
        }
        if let Some(links) = links {
            links.take(lanes, left, right, &mut masks);
            return self.offer(lanes, left, right, &masks);
        }
        if task.mirrored && task.output == Output::Total {
            self.records += u64::from(lanes.above(&masks, 0).count_ones());
            self.pairs += 2 * count(&masks);
            return;
        }
        let (own, found) = (lanes.load_ints(left_rows), lanes.load_ints(&masks));
        let (mut later, mut earlier) = (lanes.splat_int(0), lanes.splat_int(0));
        let (forward, backward) = match (task.pairing, task.mirrored) {
            (Pairing::Later, _) => {
                for &row in right_rows.iter().rev() {
                    later = lanes.push_above(later, lanes.splat_int(row), own);
                }
                let forward = lanes.and(found, later);
                (forward, lanes.sub_ints(found, forward))
            }
            (Pairing::Others, false) => {
                for &row in right_rows.iter().rev() {
                    later = lanes.push_above(later, lanes.splat_int(row), own);
                    earlier = lanes.push_above(earlier, own, lanes.splat_int(row));
                }
                (lanes.and(found, lanes.add_ints(later, earlier)), found)
            }
            _ => (found, found),
        };
        self.offer(lanes, left, right, &lanes.store_ints(forward));
        if task.mirrored {
            self.offer(lanes, right, left, &lanes.store_ints(lanes.transpose(backward)));
        }
    }

    /// Files the matches of the positions from `owner`, which lie in one bucket, among those from `first`.
    #[inline(always)]
    fn offer<L: Lanes>(&mut self, lanes: L, owner: usize, first: usize, masks: &Masks) {
        let filled = lanes.above(masks, 0);
        self.records += u64::from(filled.count_ones());
        if self.search.task.output == Output::Total {
            self.pairs += count(masks);
            return;
        }
        // Which masks are empty is unpredictable, so write a whole tile of records and take the excess back.
        let mut packed = [0; TILE];
        lanes.compress(
            &std::array::from_fn(|lane| masks[lane] | ((owner % BUCKET + lane) as u32) << 16),
            filled,
            &mut packed,
        );
        let bucket = &mut self.buckets[owner / BUCKET];
        let len = bucket.len() + filled.count_ones() as usize;
        bucket.extend_from_slice(&packed.map(|packed| Record(u64::from(packed) | (first as u64) << 32)));
        bucket.truncate(len);
    }
}

impl Sink for Hits<'_> {
    #[inline(always)]
    fn largest_sum(&self, _: usize) -> f32 {
        self.limits.maybe
    }

    #[inline(always)]
    fn take_sums<L: Lanes>(&mut self, lanes: L, pair: TilePair, sums: &[L::Floats; TILE]) {
        // No sum is negative, so their bits compare as they do. Gathered by right lane, the verdicts never leave the vector.
        let maybe = lanes.splat_int(self.limits.maybe.to_bits());
        let sure = lanes.splat_int(self.limits.sure.to_bits());
        let (mut out, mut not_sure) = (lanes.splat_int(0), lanes.splat_int(0));
        for &sums in sums.iter().rev() {
            let sums = lanes.load_ints(&bytemuck::cast(lanes.store(sums)));
            (out, not_sure) = (lanes.push_above(out, sums, maybe), lanes.push_above(not_sure, sums, sure));
        }
        let (out, mut both) = (lanes.store_ints(out), lanes.store_ints(not_sure));
        for lane in 0..TILE {
            both[lane] = !(both[lane] | out[lane] << TILE);
        }
        let both = lanes.store_ints(lanes.transpose(lanes.load_ints(&both)));
        let (mut masks, mut unsure) = ([0; TILE], [0; TILE]);
        for lane in 0..TILE {
            (masks[lane], unsure[lane]) = (both[lane] & 0xffff, both[lane] >> TILE);
        }
        self.settle(lanes, pair, [masks, unsure], Some(sums));
    }
}

impl KeySink for Hits<'_> {
    fn left_limits(&self, _: usize) -> [i32; TILE] {
        [key(self.search.problem.query.eps); TILE]
    }

    fn take_keys(&mut self, pair: TilePair, _: &Square, kept: Masks, sure: Masks) {
        struct Take<'h, 'a>(&'h mut Hits<'a>, TilePair, [Masks; 2]);
        impl Kernel for Take<'_, '_> {
            type Output = ();

            #[inline(always)]
            fn run<L: Lanes>(self, lanes: L) {
                let Self(hits, pair, [sure, kept]) = self;
                hits.take(lanes, pair, sure, kept);
            }
        }
        self.search.simd.run(Take(self, pair, [sure, kept]));
    }
}

impl ProductSink for Hits<'_> {
    const OWN_RADII: bool = false;

    #[inline(always)]
    fn take_products<L: Lanes>(&mut self, lanes: L, pair: TilePair, products: &Square, gaps: [&Line; 2]) {
        let (masks, unsure) = verdicts(lanes, products, gaps);
        self.take(lanes, pair, masks, unsure);
    }
}

#[inline(always)]
fn count(masks: &Masks) -> u64 {
    masks.iter().map(|mask| mask.count_ones()).sum::<u32>().into()
}
