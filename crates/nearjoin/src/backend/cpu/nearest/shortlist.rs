//! The candidates of a tile of left rows, and their ranking.
//!
//! A shortlist takes every pair whose key is within its row's limit. When it fills, the k-th smallest upper bound
//! becomes the radius, and what is surely beyond that goes. Ties that no bound can part are settled by the reference
//! distance, so a shortlist never grows and never loses a neighbour.

use std::collections::BinaryHeap;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::radii::RadiusBounds;
use crate::backend::cpu::recheck::Quick;
use crate::backend::cpu::sort::{ListTile, PADDING, sort_list};
use crate::data::{NearestLists, Neighbour};
use crate::runtime::{Kernel, Lanes, Line, TILE, lane_bits, ones};

#[derive(Default)]
pub struct Shortlists {
    /// The left positions.
    pub block: Range<usize>,
    pub radii: [f64; TILE],
    /// Lanes past the block have one that no key is within.
    pub limits: [i32; TILE],
    errors: [f64; TILE],
    lengths: [usize; TILE],
    /// The length at which each is pruned next.
    due: [usize; TILE],
    /// The room for each row in `keys` and `positions`.
    stride: usize,
    keys: Vec<u32>,
    positions: Vec<u32>,
}

/// A thread's room for sorting, and what it has to report.
#[derive(Default)]
pub struct Ranking {
    sorted: Vec<ListTile>,
    rows: Vec<u32>,
    distances: Vec<MaybeUninit<f64>>,
    ranked: Vec<Neighbour>,
    /// Each entry's key, position and least distance, and the bits of the k least upper bounds.
    thinned: Vec<(i32, u32, f64)>,
    nearest: BinaryHeap<u64>,
    /// Distances computed from the input.
    pub measured: u64,
    /// Rows that found too few neighbours, if someone else is to look further.
    pub short: Vec<u32>,
}

impl Shortlists {
    /// A tile of keys may arrive just before a list is full, and whole tiles are read and written.
    pub fn stride(bounds: &RadiusBounds<'_>) -> usize {
        bounds.most + 2 * TILE
    }

    pub fn reset(&mut self, bounds: &RadiusBounds<'_>, block: Range<usize>, tile: &[Line]) {
        self.stride = Self::stride(bounds);
        let room = self.keys.len().max(self.stride * block.len());
        self.keys.resize(room, 0);
        self.positions.resize(room, 0);
        (self.errors, self.lengths, self.due) = (bounds.errors(tile), [0; TILE], [bounds.rank; TILE]);
        (self.radii, self.limits) = ([bounds.radius_for(bounds.problem.query.eps); TILE], [i32::MIN; TILE]);
        for lane in 0..block.len() {
            self.limits[lane] = bounds.limit(self.radii[lane], self.errors[lane]);
        }
        self.block = block;
    }

    #[inline(always)]
    fn positions(&self, lane: usize) -> &[u32] {
        &self.positions[lane * self.stride..][..self.lengths[lane]]
    }

    /// Lowers a row's radius to this, unless it is lower already.
    #[inline(always)]
    pub fn narrow(&mut self, bounds: &RadiusBounds<'_>, lane: usize, radius: f64) {
        if radius < self.radii[lane] {
            (self.radii[lane], self.limits[lane]) = (radius, bounds.limit(radius, self.errors[lane]));
        }
    }

    /// Adds the pairs in `mask` with the right positions from `first`. Returns whether the list is due for pruning.
    #[inline(always)]
    pub fn add<L: Lanes>(
        &mut self,
        lanes: L,
        lane: usize,
        keys: &[u32; TILE],
        first: usize,
        mask: u32,
    ) -> bool {
        let numbers = lanes.load_ints(&const { lane_bits(TILE - 1) }.map(|lane| lane as u32));
        let positions = lanes.store_ints(lanes.add_ints(numbers, lanes.splat_int(first as u32)));
        let end = lane * self.stride + self.lengths[lane];
        lanes.compress(keys, mask, tile_at(&mut self.keys, end));
        lanes.compress(&positions, mask, tile_at(&mut self.positions, end));
        self.lengths[lane] += mask.count_ones() as usize;
        self.lengths[lane] >= self.due[lane]
    }

    /// Shrinks a row's radius to its k-th smallest upper bound, and drops what is beyond. The list has at least k entries.
    #[inline(always)]
    fn shrink<L: Lanes>(&mut self, lanes: L, bounds: &RadiusBounds<'_>, lane: usize, ranking: &mut Ranking) {
        let (start, len) = (lane * self.stride, self.lengths[lane]);
        let sorted = ranking.room(len);
        for (place, tile) in sorted.iter_mut().enumerate() {
            let keys = *tile_at(&mut self.keys, start + place * TILE);
            *tile = std::array::from_fn(|at| {
                if ((place * TILE + at) as u32) < len as u32 { keys[at] } else { PADDING }
            });
        }
        if bounds.product.is_some() {
            let entries = sorted.as_flattened_mut().iter_mut().zip(&self.positions[start..start + len]);
            entries.for_each(|(key, &position)| *key = bounds.upper(*key, self.block.start + lane, position));
        }
        sort_list(lanes, sorted);
        self.narrow(
            bounds,
            lane,
            bounds.radius_at(sorted.as_flattened()[bounds.rank - 1], self.errors[lane]),
        );

        let mut end = start;
        for from in (0..len).step_by(TILE) {
            let keys = *tile_at(&mut self.keys, start + from);
            let positions = *tile_at(&mut self.positions, start + from);
            let mask = !lanes.above(&keys, self.limits[lane]) & !(u32::MAX << (len - from).min(TILE));
            lanes.compress(&keys, mask, tile_at(&mut self.keys, end));
            lanes.compress(&positions, mask, tile_at(&mut self.positions, end));
            end += mask.count_ones() as usize;
        }
        self.lengths[lane] = end - start;
    }

    /// Does the same by [`Quick`] distances, which leave little but ties in doubt. The entries with the least keys go first, and their
    /// radius may rule out others by their keys alone.
    #[inline(always)]
    fn thin(&mut self, quick: Quick<'_>, bounds: &RadiusBounds<'_>, lane: usize, ranking: &mut Ranking) {
        let (start, row, rights) =
            (lane * self.stride, bounds.left.rows()[self.block.start + lane], bounds.right.rows());
        let Ranking { thinned: entries, nearest, measured, .. } = ranking;
        entries.clear();
        entries.extend(
            self.positions(lane)
                .iter()
                .zip(&self.keys[start..])
                .map(|(&position, &key)| (key as i32, position, 0.0)),
        );
        entries.sort_unstable_by_key(|entry| entry.0);
        nearest.clear();
        for place in 0..entries.len() {
            let (key, position, _) = entries[place];
            if key > self.limits[lane] {
                entries.truncate(place);
                break;
            }
            entries
                .get(place + 1)
                .into_iter()
                .for_each(|next| bounds.problem.right.prefetch(rights[next.1 as usize]));
            let [least, most] = quick
                .distance(row, rights[position as usize], f64::INFINITY)
                .map(|distance| distance * bounds.unit);
            (entries[place].2, *measured) = (least, *measured + 1);
            nearest.push(most.to_bits());
            if nearest.len() > bounds.rank {
                nearest.pop();
            }
            if let Some(&furthest) = nearest.peek().filter(|_| nearest.len() == bounds.rank) {
                self.narrow(bounds, lane, bounds.scale.rivals(f64::from_bits(furthest)));
            }
        }
        entries.retain(|entry| entry.2 <= self.radii[lane]);
        for (place, &(key, position, _)) in entries.iter().enumerate() {
            (self.keys[start + place], self.positions[start + place]) = (key as u32, position);
        }
        self.lengths[lane] = entries.len();
    }

    /// Leaves the rows of a shortlist and their reference distances in `ranking`.
    #[inline(always)]
    fn measure<'r>(
        &self,
        bounds: &RadiusBounds<'_>,
        lane: usize,
        ranking: &'r mut Ranking,
    ) -> (&'r [u32], &'r [f64]) {
        let Ranking { rows, distances, measured, .. } = ranking;
        rows.clear();
        rows.extend(self.positions(lane).iter().map(|&position| bounds.right.rows()[position as usize]));
        distances.resize(rows.len(), MaybeUninit::uninit());
        bounds.problem.reference().distances(bounds.left.rows()[self.block.start + lane], rows, distances);
        *measured += rows.len() as u64;
        // SAFETY: all of them were just written.
        (rows, unsafe { std::slice::from_raw_parts(distances.as_ptr().cast(), distances.len()) })
    }

    /// Keeps exactly the k nearest entries of a list that has more.
    #[cold]
    fn settle(&mut self, bounds: &RadiusBounds<'_>, lane: usize, ranking: &mut Ranking) {
        let start = lane * self.stride;
        let (rows, distances) = self.measure(bounds, lane, ranking);
        let entry = |place: usize| {
            (
                Neighbour::new(distances[place], rows[place]),
                self.keys[start + place],
                self.positions[start + place],
            )
        };
        let mut entries: Vec<_> = (0..rows.len()).map(entry).collect();
        let (_, &mut (furthest, ..), _) = entries.select_nth_unstable(bounds.rank - 1);
        for (place, &(_, key, position)) in entries[..bounds.rank].iter().enumerate() {
            (self.keys[start + place], self.positions[start + place]) = (key, position);
        }
        self.lengths[lane] = bounds.rank;
        self.narrow(bounds, lane, bounds.radius_for(furthest.distance()));
    }
}

#[inline(always)]
fn tile_at(values: &mut [u32], start: usize) -> &mut [u32; TILE] {
    &mut values[start..start + TILE].as_chunks_mut().0[0]
}

impl Ranking {
    /// Whole tiles for so many values.
    #[inline(always)]
    fn room(&mut self, len: usize) -> &mut [ListTile] {
        let tiles = len.div_ceil(TILE);
        if self.sorted.len() < tiles {
            self.sorted.resize(tiles, [0; TILE]);
        }
        &mut self.sorted[..tiles]
    }
}

/// Makes room in the shortlists in `due`.
pub struct Prune<'a> {
    pub bounds: &'a RadiusBounds<'a>,
    pub lists: &'a mut Shortlists,
    pub ranking: &'a mut Ranking,
    pub due: u32,
}

impl Kernel for Prune<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { bounds, lists, ranking, due } = self;

        for lane in ones(due) {
            lists.shrink(lanes, bounds, lane, ranking);
            if let Some(quick) = bounds.quick.filter(|_| lists.lengths[lane] + bounds.step > bounds.most) {
                lists.thin(quick, bounds, lane, ranking);
            }
            if lists.lengths[lane] + bounds.step > bounds.most {
                lists.settle(bounds, lane, ranking);
            }
            lists.due[lane] = lists.lengths[lane].max(bounds.rank) + bounds.step;
        }
    }
}

/// Orders finished shortlists by reference distance, and writes them out.
pub struct Rank<'a> {
    pub bounds: &'a RadiusBounds<'a>,
    pub lists: &'a mut Shortlists,
    pub ranking: &'a mut Ranking,
    pub output: &'a NearestLists<'a>,
}

impl Kernel for Rank<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { bounds, lists, ranking, output } = self;
        for lane in 0..lists.block.len() {
            if lists.lengths[lane] > bounds.rank {
                lists.shrink(lanes, bounds, lane, ranking);
            }
            if let Some(quick) = bounds.quick.filter(|_| 2 * lists.lengths[lane] > 3 * bounds.rank + 2) {
                lists.thin(quick, bounds, lane, ranking);
            }
            for &position in lists.positions(lane) {
                bounds.problem.right.prefetch(bounds.right.rows()[position as usize]);
            }
        }
        let mut sorted = std::mem::take(&mut ranking.sorted);
        let mut ranked = std::mem::take(&mut ranking.ranked);
        for (lane, &row) in bounds.left.rows()[lists.block.clone()].iter().enumerate() {
            let (rows, distances) = lists.measure(bounds, lane, ranking);
            // The network sorts by the leading bits of a distance, with its place in the rest. That is nearly always
            // the final order, which the standard sort then only has to confirm.
            let places = rows.len().next_power_of_two() as u32 - 1;
            sorted.clear();
            sorted.resize(rows.len().div_ceil(TILE), [PADDING; TILE]);
            for (place, (key, &distance)) in sorted.as_flattened_mut().iter_mut().zip(distances).enumerate() {
                *key = (distance as f32).to_bits() & !places | place as u32;
            }
            sort_list(lanes, &mut sorted);
            ranked.clear();
            let order = sorted.as_flattened()[..rows.len()].iter().map(|key| (key & places) as usize);
            ranked.extend(order.map(|place| Neighbour::new(distances[place], rows[place])));
            if !ranked.is_sorted_by(Neighbour::is_nearer) {
                ranked.sort_unstable();
            }
            if bounds.drops_own && !bounds.skips_diagonal {
                ranked.retain(|other| other.row != row);
            }
            ranked.truncate(bounds.sought);
            while ranked.pop_if(|last| last.distance() > bounds.problem.query.eps).is_some() {}
            if bounds.reports_short && ranked.len() < bounds.sought {
                ranking.short.push(row);
            }
            // SAFETY: a row is at one position only.
            unsafe { output.write(row, &ranked) };
        }
        (ranking.sorted, ranking.ranked) = (sorted, ranked);
    }
}
